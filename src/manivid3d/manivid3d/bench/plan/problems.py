"""MotionBenchMaker's robots and problems (Chamzas et al., 2022), from MoveIt's files."""

import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ElementTree

import numpy as np
import yaml
from numpy.typing import ArrayLike

from manivid3d.bench.harness import data_file
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.transforms import apply, from_xyz_wxyz
from manivid3d_description.load.geoms import xyz_rpy
from manivid3d_description.meshes import parse_xml
from manivid3d_description.model import Shape, box, cylinder

ARCHIVE = "motion/motionbench.tar.xz"


@dataclass(frozen=True)
class Problem:
    scene: str
    start: Array
    goal: Array
    shapes: list[Shape]


def unpack(folder: Path) -> Path:
    """The folder that holds each robot's own."""
    with tarfile.open(data_file(ARCHIVE)) as archive:
        archive.extractall(folder, filter="data")
    return folder / "motionbench"


def collision_urdf(folder: Path) -> Path:
    """A copy of the robot's file with no visual shapes, whose meshes the archive leaves out.

    The UR5's file names the gripper's fine meshes, of which the archive has the coarse ones.
    """
    root = parse_xml((folder / f"{folder.name}.urdf").read_bytes())
    for link in root.findall("link"):
        link[:] = [child for child in link if child.tag != "visual"]
    for mesh in root.iter("mesh"):
        name = mesh.attrib["filename"].removeprefix("package://").replace("_fine.", "_coarse.")
        mesh.set("filename", str(folder / name))
    ElementTree(root).write(path := folder / "collision.urdf")
    return path


def ignored_pairs(folder: Path) -> list[tuple[str, str]]:
    """The links that the SRDF says need not be tested against each other."""
    root = parse_xml((folder / f"{folder.name}.srdf").read_bytes())
    return [(e.attrib["link1"], e.attrib["link2"]) for e in root.iter("disable_collisions")]


def problems(folder: Path, joints: list[str]) -> Iterator[Problem]:
    with tarfile.open(folder / "problems.tar.bz2") as archive:
        files = {m.name: f.read() for m in archive if (f := archive.extractfile(m))}
    for name in sorted(name for name in files if Path(name).name.startswith("request")):
        request, scene = (_parsed(files[name.replace("request", k)]) for k in ("request", "scene"))
        state = request["start_state"]["joint_state"]
        start = dict(zip(state["name"], state["position"], strict=True))
        wanted = request["goal_constraints"][0]["joint_constraints"]
        goal = {each["joint_name"]: each["position"] for each in wanted}
        yield Problem(
            Path(name).parent.name.removesuffix(f"_{folder.name}"),
            np.array([start[joint] for joint in joints], np.float64),
            np.array([goal[joint] for joint in joints], np.float64),
            [shape for thing in scene["world"]["collision_objects"] for shape in _shapes(thing)],
        )


def surface_points(shapes: list[Shape], spacing: float) -> Array:
    """(N, 3) float32 on all sides of boxes and cylinders, on grids no coarser than `spacing`."""

    def steps(first: float, last: float) -> Array:
        return np.linspace(first, last, int((last - first) / spacing) + 2)

    def grid(*axes: ArrayLike) -> Array:
        return np.stack(np.meshgrid(*map(np.asarray, axes)), -1).reshape(-1, 3)

    clouds = []
    for shape in shapes:
        x, y, z = (steps(-half, half) for half in shape.half_size)
        if shape.kind == "box":
            ends = [0, -1]
            points = np.vstack([grid(x[ends], y, z), grid(x, y[ends], z), grid(x, y, z[ends])])
        else:
            turns = steps(0, 2 * np.pi * x[-1]) / x[-1]
            sides = [grid(x[-1], turns, z), grid(steps(0, x[-1]), turns, z[[0, -1]])]
            radii, angles, heights = np.vstack(sides).T
            points = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])
        clouds.append(apply(shape.link_from_shape, points))
    return np.concatenate(clouds, dtype=np.float32)


def _parsed(data: bytes) -> Any:
    """The C parser is ten times quicker than the one that reads users' files."""
    return yaml.load(data, yaml.CSafeLoader)


def _pose(pose: dict[str, Any]) -> Array:
    x, y, z, w = pose["orientation"]
    return from_xyz_wxyz(np.array([*pose["position"], w, x, y, z], np.float64))


def _shapes(thing: dict[str, Any]) -> Iterator[Shape]:
    base_from_thing = _pose(thing["pose"]) if "pose" in thing else np.eye(4)
    for primitive, pose in zip(thing["primitives"], thing["primitive_poses"], strict=True):
        place = xyz_rpy(base_from_thing @ _pose(pose))
        match primitive["type"], [float(size) for size in primitive["dimensions"]]:
            case "box", [x, y, z]:
                yield box((x, y, z), *place)
            case "cylinder", [length, radius]:
                yield cylinder(radius, length, *place)
            case kind, _:
                raise InputError(f"{ARCHIVE} holds a {kind}, which is no box or cylinder")
