"""One of our robots with the visual shapes of its maker's file."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.transforms import angle_between, apply, invert
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.load.documents import split_arguments
from manivid3d_description.load.geoms import file_triangles, xyz_rpy
from manivid3d_description.load.robot_files import read_robot
from manivid3d_description.meshes import TOLERANCE, mesh_shape
from manivid3d_description.model import PIVOT, Link, Robot, Shape

_FRAME_DISTANCE = 0.002  # metres by which a link's frame may differ, as files round their numbers
_FRAME_ANGLE = 0.01  # radians, likewise


def with_look(robot: Robot, path: Path, tolerance: float = TOLERANCE) -> Robot:
    """`robot` with the visual shapes of a file that has the same links, and no other change."""
    try:
        version = split_arguments(path)[0].stat().st_mtime_ns
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return _with_look(robot, path.absolute(), tolerance, version)


@lru_cache(maxsize=8)
def _with_look(robot: Robot, path: Path, tolerance: float, _version: int) -> Robot:
    maker = read_robot(path, physics=False)
    frames = _frames_at_zero(maker)
    _check_links(robot, frames, path)
    shapes: dict[str, list[Shape]] = defaultdict(list)
    corners = defaultdict(list)
    for link, owner in _owners(robot, maker, path):
        owner_from_link = invert(frames[owner]) @ frames[link.name]
        for shape in link.visuals:
            if shape.mesh:
                corners[owner].append(apply(owner_from_link, file_triangles(shape).reshape(-1, 3)))
            else:
                xyz, rpy = xyz_rpy(owner_from_link @ shape.link_from_shape)
                shapes[owner].append(replace(shape, xyz=xyz, rpy=rpy))
    for owner, parts in corners.items():  # As one mesh, so that the parts hide one another.
        triangles = np.vstack(parts).reshape(-1, 3, 3)
        shapes[owner].append(mesh_shape(triangles, f"{owner} in {path}", tolerance))
    if not shapes:
        raise InputError(f"{path} has no visual or collision shapes on the links of {robot.name}")
    links = tuple(replace(link, visuals=tuple(shapes[link.name])) for link in robot.links)
    return replace(robot, links=links)


def _frames_at_zero(robot: Robot) -> dict[str, Array]:
    frames = Kinematics(robot).forward(np.zeros(len(robot.drives)))
    return {link.name: frame for link, frame in zip(robot.links, frames, strict=True)}


def _check_links(robot: Robot, frames: dict[str, Array], path: Path) -> None:
    """Shapes are given in their links' frames, so the file's `frames` must be the robot's."""
    needed = [link.name for link in robot.links if not link.joint or link.joint.kind != "fixed"]
    if missing := [name for name in needed if name not in frames]:
        raise InputError(f"{path} lacks links that {robot.name} has: {', '.join(missing)}")
    for name, ours in _frames_at_zero(robot).items():
        if name in frames:
            theirs = invert(frames[needed[0]]) @ frames[name]
            distance, angle = np.linalg.norm((theirs - ours)[:3, 3]), angle_between(theirs, ours)
            if distance > _FRAME_DISTANCE or angle > _FRAME_ANGLE:
                raise InputError(
                    f"with all joints at zero, {name} in {path} is {1000 * distance:.1f} mm "
                    f"and {np.degrees(angle):.1f}° from {robot.name}'s; is it the same robot?"
                )


def _owners(robot: Robot, maker: Robot, path: Path) -> Iterator[tuple[Link, str]]:
    """Each of the maker's links that has visual shapes, and the link of ours that carries it."""
    ours = {link.name for link in robot.links}
    joints = {link.name: link.joint for link in maker.links}
    for link in (link for link in maker.links if link.visuals):
        owner, moving = link.name, ""
        while owner not in ours and (joint := joints[owner]):
            moving = owner.partition(PIVOT)[0] if joint.drive else moving
            owner = joint.parent
        if owner not in ours:  # This link belongs to the scene around the robot.
            continue
        if moving:
            raise InputError(f"{path} has a moving link {moving!r}, which {robot.name} lacks")
        yield link, owner
