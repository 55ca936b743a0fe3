"""Checks that a command makes before its imports, which take seconds.

Each raises the error that the work itself would have raised later.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from manivid3d_core import registry
from manivid3d_core.errors import unknown_name
from manivid3d_core.registry import PICK
from manivid3d_core.storage import read_bytes

_IMAGE_SUFFIXES = (".png", ".tif", ".tiff", ".exr")


def existing_file(path: Path | None) -> Path | None:
    """A file that exists is left unopened, because a pipe can be read only once."""
    if path is not None and not os.path.exists(path):  # noqa: PTH110 (Path's own may raise)
        read_bytes(path, 0)
    return path


def existing_robot_file(path: Path | None) -> None:
    """A name that xacro arguments follow is left to the loader, which splits them off."""
    if ":=" not in str(path):
        existing_file(path)


def installed_task(name: str | None) -> str | None:
    return name if name is None else registry.known("task", name)


def task_or_pick(name: str) -> str | None:
    return name if name == PICK else installed_task(name)


def existing_robot(robot: str | None) -> str | None:
    """An installed robot's name, or a file. The loader tells apart two files that `+` joins."""
    if robot is not None and robot not in registry.names("robot") and "+" not in robot:
        path = Path(os.path.expanduser(robot))  # noqa: PTH111 (Path's own may raise)
        if not (path.suffix or os.path.exists(path)):  # noqa: PTH110
            registry.known("robot", robot)
        existing_robot_file(path)
    return robot


def check_frames(files: Sequence[Path], camera_info: Path | None, robot: str | None = None) -> None:
    existing_robot(robot)
    for file in files:
        existing_file(file)
        if file.suffix.lower() in _IMAGE_SUFFIXES:  # A cloud needs no camera info.
            existing_file(camera_info)


def check_resumable(folder: Path, resume: bool) -> None:
    if resume:
        from manivid3d_sim.training.run import stored_step

        stored_step(folder)


def check_preset(preset: str) -> None:
    from manivid3d_sim.training.presets import PRESETS

    if preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)


def check_simulation(
    views: str | None = None, scene: str | None = None, backend: str | None = None
) -> None:
    """The modules that hold these names load without PyTorch and without an engine."""
    from manivid3d_sim.backends.base import BACKENDS
    from manivid3d_sim.scenes import scene_parts
    from manivid3d_sim.sensors.views import find_views

    if views is not None:
        find_views(views)
    if scene is not None:
        scene_parts(scene)
    if backend is not None and backend not in BACKENDS:
        raise unknown_name("backend", backend, BACKENDS)
