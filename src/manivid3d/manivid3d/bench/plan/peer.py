"""MuJoCo's collision test, which judges every path, and OMPL's RRT-Connect on top of it."""

import time
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from manivid3d.bench.harness import peer
from manivid3d_core.arrays import Array
from manivid3d_core.transforms import quaternion_wxyz
from manivid3d_description.model import Shape

RESOLUTION = 0.01
"""Radians between the configurations of a path that are judged."""

_KINDS = {"box": mujoco.mjtGeom.mjGEOM_BOX, "cylinder": mujoco.mjtGeom.mjGEOM_CYLINDER}


class MujocoScene:
    """The maker's collision meshes, as MuJoCo itself reads them, among a problem's shapes."""

    def __init__(self, urdf: Path, ignored: Iterable[tuple[str, str]]) -> None:
        self._spec = spec = mujoco.MjSpec.from_file(str(urdf))
        spec.compiler.fusestatic, spec.compiler.balanceinertia = False, True
        links = {body.name for body in spec.bodies}
        for first, second in {tuple(sorted(pair)) for pair in ignored if links >= set(pair)}:
            spec.add_exclude(bodyname1=first, bodyname2=second)
        self._geoms: list[Any] = []

    def place(self, shapes: Sequence[Shape]) -> None:
        for geom in self._geoms:
            self._spec.delete(geom)
        self._geoms = [
            self._spec.worldbody.add_geom(
                type=_KINDS[shape.kind],
                size=shape.half_size if shape.kind == "box" else (*shape.half_size[1:], 0),
                pos=shape.xyz,
                quat=quaternion_wxyz(shape.link_from_shape),
            )
            for shape in shapes
        ]
        self.model = self._spec.compile()
        self.data = mujoco.MjData(self.model)
        self._positions = self.data.qpos

    def free(self, joints: Sequence[float] | Array) -> bool:
        self._positions[:] = joints
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_collision(self.model, self.data)
        return not self.data.ncon

    def path_free(self, path: Array) -> bool:
        return all(
            self.free(joints)
            for a, b in pairwise(path)
            for joints in np.linspace(a, b, int(np.linalg.norm(b - a) / RESOLUTION) + 2)
        )


def seed_ompl() -> None:
    util = peer("ompl.util", "ompl")
    util.setLogLevel(util.LOG_NONE)
    util.RNG.setSeed(1)


def plan_with_ompl(
    scene: MujocoScene, start: Array, goal: Array, limit: float, resolution: float | None
) -> tuple[Array | None, float]:
    """The path, if one is found within `limit` seconds, and the CPU seconds of the search.

    Motions are tested every `resolution` radians, or else as OMPL does by default.
    """
    base, geometric = peer("ompl.base", "ompl"), peer("ompl.geometric", "ompl")
    count = len(start)
    space, bounds = base.RealVectorStateSpace(count), base.RealVectorBounds(count)
    for joint, (low, high) in enumerate(scene.model.jnt_range):
        bounds.setLow(joint, low)
        bounds.setHigh(joint, high)
    space.setBounds(bounds)
    setup = geometric.SimpleSetup(space)
    setup.setStateValidityChecker(lambda state: scene.free(state[0:count]))
    information = setup.getSpaceInformation()
    if resolution:
        information.setStateValidityCheckingResolution(resolution / space.getMaximumExtent())
    ends = [space.allocState(), space.allocState()]
    ends[0][0:count], ends[1][0:count] = start.tolist(), goal.tolist()
    setup.setStartAndGoalStates(*ends)
    setup.setPlanner(geometric.RRTConnect(information))
    setup.setup()
    began = time.thread_time()
    setup.solve(base.PlannerTerminationCondition(lambda: time.thread_time() - began > limit))
    seconds = time.thread_time() - began
    if not setup.haveExactSolutionPath():
        return None, seconds
    return np.array([state[0:count] for state in setup.getSolutionPath().getStates()]), seconds
