"""The way in to the ManiSkill3 back end. Importing it registers an environment for every task."""

import logging
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout

import torch

from manivid3d_core.errors import MissingDependencyError
from manivid3d_description.model import Robot
from manivid3d_sim.backends.base import NO_EXTRAS, Extras, Physics
from manivid3d_sim.objects.props import Prop

try:
    with redirect_stdout(sys.stderr), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sapien")  # about Vulkan, which we rarely need
        from manivid3d_sim.backends.maniskill_env import register_tasks
        from manivid3d_sim.backends.maniskill_physics import BatchedPhysics, CpuPhysics
        from manivid3d_sim.backends.maniskill_scene import why_no_gpu
except ImportError as error:
    raise MissingDependencyError(
        f"the ManiSkill back end needs the maniskill extra, manivid3d[maniskill]: {error}"
    ) from None

__all__ = ["CpuPhysics", "best_physics", "why_no_gpu"]

register_tasks()


def best_physics(
    robot: Robot, props: Sequence[Prop], worlds: int, threads: int, extras: Extras = NO_EXTRAS
) -> Physics:
    """PhysX on the GPU where it can run, and otherwise on the CPU."""
    reason = why_no_gpu()
    if reason is None and any(extras):
        reason = "PhysX on a GPU cannot change its objects between episodes"
    if reason is None:
        return BatchedPhysics(robot, props, worlds)
    if torch.cuda.is_available():
        logging.getLogger(__name__).warning("using CPU physics: %s", reason)
    return CpuPhysics(robot, props, worlds, threads, extras)
