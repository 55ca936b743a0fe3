"""A robot as plain data, with URDF's conventions. Metres, radians, kilograms and seconds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from manivid3d_core import registry
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.transforms import compose, from_xyz_rpy

Vector = tuple[float, float, float]
ZERO: Vector = (0.0, 0.0, 0.0)
PIVOT = ":pivot"
"""Ends the name of a link that was added for a file's joint which is not at its body's origin."""
SITE = ":site"
"""Ends the name of a link that stands for an MJCF site, on which a gripper may be mounted."""
ORIGIN = ":origin"
"""Ends the name of a link that stands for the origin of an MJCF file."""


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles, each seen from the side on which its corners run anticlockwise."""

    vertices: Array
    """(V, 3)."""
    faces: Array
    """(F, 3) indices of vertices."""


@dataclass(frozen=True)
class Shape:
    """A primitive or a mesh, placed in its link's frame. A cylinder's axis is its own z."""

    kind: Literal["box", "cylinder", "sphere", "mesh"]
    half_size: Vector
    xyz: Vector = ZERO
    rpy: Vector = ZERO
    mesh: Mesh | None = None
    """In units of `half_size`, so within ±1. `meshes.mesh` makes such a shape from a file."""

    @property
    def link_from_shape(self) -> Array:
        return from_xyz_rpy(self.xyz, self.rpy)


def box(size: Vector, xyz: Vector = ZERO, rpy: Vector = ZERO) -> Shape:
    """A box with the full edge lengths `size`."""
    return Shape("box", (size[0] / 2, size[1] / 2, size[2] / 2), xyz, rpy)


def cylinder(radius: float, length: float, xyz: Vector = ZERO, rpy: Vector = ZERO) -> Shape:
    return Shape("cylinder", (radius, radius, length / 2), xyz, rpy)


def sphere(radius: float, xyz: Vector = ZERO) -> Shape:
    return Shape("sphere", (radius, radius, radius), xyz)


@dataclass(frozen=True)
class Drive:
    """A joint's limits, and the position servo that simulators give it.

    A limit that a file leaves out is infinite, and a robot from a file has no servo gains yet.
    """

    lower: float
    upper: float
    speed: float
    effort: float
    stiffness: float
    damping: float
    armature: float


@dataclass(frozen=True)
class Joint:
    """What attaches a link to its parent. Every joint that moves has a `drive`."""

    name: str
    kind: Literal["revolute", "prismatic", "fixed"]
    parent: str
    xyz: Vector = ZERO
    rpy: Vector = ZERO
    axis: Vector = (0.0, 0.0, 1.0)
    drive: Drive | None = None
    mimic: str | None = None
    """The driven joint that this one follows, at `offset` + `multiplier` × its position."""
    multiplier: float = 1.0
    offset: float = 0.0
    curve: tuple[float, ...] = ()
    """Coefficients of the leader's square and higher powers, which only MJCF can state."""

    @property
    def leader(self) -> str:
        """The driven joint that moves this one, which may be itself."""
        return self.mimic or self.name

    @property
    def terms(self) -> tuple[float, ...]:
        """The polynomial that gives its position from its leader's, from the constant up."""
        return (self.offset, self.multiplier, *self.curve) if self.mimic else (0.0, 1.0)

    @property
    def is_scaled(self) -> bool:
        """Whether its position differs from its leader's."""
        return self.terms != (0, 1)


@dataclass(frozen=True)
class Inertial:
    """Mass, centre of mass, and inertia about it in link axes as xx, yy, zz, xy, xz, yz."""

    mass: float
    centre: Vector
    inertia: tuple[float, float, float, float, float, float]


@dataclass(frozen=True)
class Link:
    """A rigid body. Cameras see `visuals`; `collisions` touch the table and the objects."""

    name: str
    joint: Joint | None = None
    inertial: Inertial | None = None
    visuals: tuple[Shape, ...] = ()
    collisions: tuple[Shape, ...] = ()


Box = tuple[Vector, Vector]
"""The lowest and the highest corner."""


@dataclass(frozen=True)
class Grip:
    """One driven joint of a gripper or a hand, and where it stands at each end of a grasp."""

    joint: str
    shut: float
    open: float


@dataclass(frozen=True)
class Arm:
    """What a policy steers: a tool, and the gripper or hand around it."""

    tool: str
    """The link whose origin is the grasp point; its z points out of the gripper."""
    grip: tuple[Grip, ...]
    """One opening moves all of these together: for a hand, a grasp synergy."""
    fingers: tuple[str, ...]
    """Each finger's first link that grasps; the later ones count with it. A thumb comes last."""
    workspace: Box
    """The box in which the tool works, in the base frame."""
    max_opening: float = 0.0
    """Metres between the pads when open. If it is 0, the `Robot` takes the fingers' travel."""


@dataclass(frozen=True)
class Robot:
    """One of ours, or a maker's file. The first link is the base; parents precede children."""

    name: str
    links: tuple[Link, ...]
    arms: tuple[Arm, ...] = ()
    """A file states none. Such a robot can be posed, drawn and aligned to, but not steered."""
    home: tuple[float, ...] = ()
    """Positions of the driven joints, with each arm's tool pointing down over its workspace."""
    camera_distance: float = 1.0
    """From the reference camera to the middle of the workspace."""

    def __post_init__(self) -> None:
        if not all(arm.max_opening for arm in self.arms):
            arms = (replace(a, max_opening=a.max_opening or _travel(self, a)) for a in self.arms)
            object.__setattr__(self, "arms", tuple(arms))

    @cached_property
    def workspace(self) -> Box:
        """The box around the workspaces of all the arms."""
        if not self.arms:
            raise InputError(f"{self.name} has no workspace, since its description states no `Arm`")
        x, y, z = zip(*(corner for arm in self.arms for corner in arm.workspace), strict=True)
        return (min(x), min(y), min(z)), (max(x), max(y), max(z))

    @property
    def max_depth(self) -> float:
        """Metres within which the farthest simulated camera sees all of the robot."""
        return max(2.0, round(2.1 * self.camera_distance, 1))

    @property
    def fingers(self) -> tuple[str, ...]:
        return tuple(finger for arm in self.arms for finger in arm.fingers)

    @property
    def tools(self) -> list[int]:
        """The index of each arm's tool among the links."""
        return [self.link_index(arm.tool) for arm in self.arms]

    def carried_by(self, name: str) -> list[str]:
        """The named link, and all the links beyond it."""
        found = [name]
        for link in self.links:
            if link.joint and link.joint.parent in found:
                found.append(link.name)
        return found

    def moved_with(self, name: str) -> list[str]:
        """The links from the last joint that moves the named one. For a tool, that is its hand."""
        return self.carried_by(self.links[self.chain(name)[-1]].name)

    def chain(self, name: str) -> list[int]:
        """The indices of the links whose joints move the named link, from the base on."""
        index = self.link_index(name)
        joint = self.links[index].joint
        return [*self.chain(joint.parent), *[index] * bool(joint.drive)] if joint else []

    @cached_property
    def moving_joints(self) -> list[Joint]:
        """The driven joints and the mimic joints, in the order of their links."""
        return [link.joint for link in self.links if link.joint and link.joint.drive]

    @cached_property
    def drives(self) -> dict[str, Drive]:
        """The driven joints, in the order of every joint vector."""
        joints = self.moving_joints
        return {joint.name: joint.drive for joint in joints if joint.drive and not joint.mimic}

    @property
    def joint_names(self) -> list[str]:
        return list(self.drives)

    def positions(self, joints: Array) -> dict[str, Array]:
        """Every moving joint's (...) position by name, for (..., joints) of the driven ones."""
        driven = dict(zip(self.drives, np.moveaxis(joints, -1, 0), strict=True))
        return {j.name: np.polyval(j.terms[::-1], driven[j.leader]) for j in self.moving_joints}

    def link_index(self, name: str) -> int:
        return [link.name for link in self.links].index(name)


def _travel(robot: Robot, arm: Arm) -> float:
    """How much further apart the first and the last finger end when open than when shut."""

    def end(finger: str, driven: dict[str, float]) -> Array:
        positions = robot.positions(np.array([driven.get(name, 0.0) for name in robot.drives]))
        link = robot.links[robot.link_index(robot.carried_by(finger)[-1])]
        point = np.append(np.mean([shape.xyz for shape in link.collisions] or [ZERO], axis=0), 1)
        while joint := link.joint:
            move = positions.get(joint.name, 0) * np.divide(joint.axis, np.linalg.norm(joint.axis))
            turn = Rotation.from_rotvec(move * (joint.kind == "revolute")).as_matrix()
            moved = compose(turn, move * (joint.kind == "prismatic"))
            point = from_xyz_rpy(joint.xyz, joint.rpy) @ moved @ point
            link = robot.links[robot.link_index(joint.parent)]
        return point

    if not arm.fingers:
        return 0.0
    ends = ({g.joint: g.open for g in arm.grip}, {g.joint: g.shut for g in arm.grip})
    wide, narrow = (np.linalg.norm(end(arm.fingers[0], q) - end(arm.fingers[-1], q)) for q in ends)
    return round(float(wide - narrow), 4)


def find_robot(name: str) -> Robot:
    """The installed robot of that name."""
    robot: Robot = registry.find("robot", name)
    return robot
