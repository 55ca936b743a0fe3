"""A robot among obstacles: which configurations and motions are free, and what touches what."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_core.transforms import from_xyz_rpy
from manivid3d_description.model import Shape
from manivid3d_motion.collision import tables as t
from manivid3d_motion.collision.kernels import LENIENT, SIFT, STRICT, check
from manivid3d_motion.collision.model import ROUNDING, CollisionModel, check_clearance
from manivid3d_motion.collision.tree import box_tree, leaves
from manivid3d_motion.envelope import LIMITS
from manivid3d_motion.guard import tool_boxes

MAX_POINTS = 1_000_000
"""Within the robot's reach, in all the clouds together."""
MAX_POSITION = 100.0
"""Radians or metres. Beyond this, float32 holds a joint's position too coarsely."""

_SLAB = 20.0  # metres; the half size of the box that stands for the table or a wall
_ONES = np.ones(3, np.float32)
_RESTING = 0.003  # metres by which an object that stands on the table may seem to be below it
_GUARDS_SAG = 0.0005  # metres that the guard may want beyond a limit, as it bounds its own sag


@dataclass(frozen=True, eq=False)
class Obstacle:
    """Something that stands still, in the base frame."""

    name: str
    geometry: Shape | Array
    """A box, a cylinder, a sphere, or (N, 3) points. Points that are not finite are left out."""
    clearance: float = 0.005
    """Metres that the robot keeps from it. For points, also allow for the space between them."""
    touchable: Collection[str] = ()
    """Links that may touch it, each with all that is rigidly joined to it; or `CARRIED`."""


def table(
    height: float = 0.0, clearance: float = 0.005, touchable: Collection[str] = ()
) -> Obstacle:
    """All that lies below a height. The body that only turns on the base may touch it."""
    return Obstacle(LIMITS[0], _slab(2, height, -1), clearance, touchable)


class Contact(NamedTuple):
    """A link or `CARRIED`, and the link or obstacle that it is nearer to than the clearance."""

    part: str
    other: str

    def __str__(self) -> str:
        return f"{self.part} is too near {self.other}"


class CollisionChecker:
    """Make a new one whenever the obstacles change. Threads may share one.

    Joint vectors are in the order of `Robot.joint_names`. A motion is the straight line between
    two of them, and all of it is tested, not samples of it. If `lenient`, parts that are too near
    at a motion's start do not refuse it, as long as they come no nearer.
    """

    def __init__(
        self, model: CollisionModel, obstacles: Sequence[Obstacle] = (), lenient: bool = False
    ) -> None:
        self._mode = LENIENT if lenient else STRICT
        self.model, self._joints = model, len(model.robot.drives)
        placed = [(each, self._meeting(each)) for each in obstacles] + _guards_limits(model)
        self._names, self._roots = [each.name for each, _ in placed], []
        bodies = np.zeros((len(placed), t.BODY_SIZE), np.float32)
        nodes, count, gaps = [model.nodes], len(model.nodes), np.zeros(len(placed))
        for index, (obstacle, _) in enumerate(placed):
            items, radius = self._items(obstacle)
            if count + 2 * len(items) > 2 * MAX_POINTS + len(model.nodes):
                raise InputError(f"the obstacles have over {MAX_POINTS:,} points; thin them out")
            self._roots.append(count)
            gaps[index] = obstacle.clearance + radius + ROUNDING if len(items) else -np.inf
            # A cloud with no points gets one node, which no pair refers to.
            nodes.append(
                box_tree(items, count) if len(items) > 1 else np.resize(items, (1, t.NODE_SIZE))
            )
            count += len(nodes[-1])
        all_nodes = np.concatenate(nodes)
        meets = np.array([mask for _, mask in placed], bool).reshape(-1, len(model.bodies))
        meets[gaps < 0] = False
        bodies[:, :12:5], bodies[:, t.ROOT] = 1, self._roots  # A cloud is in the base frame.
        shapes = {i: o.geometry for i, (o, _) in enumerate(placed) if isinstance(o.geometry, Shape)}
        if rows := list(shapes):
            places = [(*shape.xyz, *shape.rpy) for shape in shapes.values()]
            xyz_rpy = checked("an obstacle's xyz or rpy", places, (None, 6))
            poses = from_xyz_rpy(xyz_rpy[:, :3], xyz_rpy[:, 3:])
            bodies[rows, :12] = poses[:, :3].reshape(-1, 12)
            roots = all_nodes[np.take(self._roots, rows)]
            meets[rows] &= _within_reach(model, poses, roots, gaps[rows])
        body, other = (each[::-1] for each in np.nonzero(meets.T))  # The hand touches most often.
        pairs = np.column_stack([body, len(model.bodies) + other, body, gaps[other]])
        self.tables: t.Tables = (
            np.concatenate([model.bodies, bodies]),
            all_nodes,
            model.vertices,
            np.concatenate([pairs, model.pairs], dtype=np.float32),
            model.chains,
            len(model.bodies),
        )

    def strict(self) -> Self:
        """The same, but not `lenient`. It shares the obstacles, which cost most to prepare."""
        other = copy(self)
        other._mode = STRICT
        return other

    def sift(self, joints: Array) -> None:
        """Drop the points that lie inside the robot at (joints,), where nothing can really be.

        Call it before any other thread has the checker.
        """
        row = np.array([joints], np.float32)
        check(self.tables, row, row[:0], SIFT, np.zeros(2, np.int64))

    def free(self, joints: ArrayLike, ends: ArrayLike | None = None) -> Array:
        """(...): whether each of (..., joints) is free or, with `ends`, each motion to its end."""
        return self._check(joints, ends)[0]

    def contact(self, joints: ArrayLike, end: ArrayLike | None = None) -> Contact | None:
        """One contact at (joints,) or, with `end`, on the motion to there; None if it is free."""
        free, touched = self._check(joints, end)
        return None if free.all() else self.named(touched)

    def named(self, touched: Array) -> Contact:
        """The contact between the two nodes that a kernel has reported."""
        part, other = map(int, touched)
        name = self.model.labels.get(other) or self._names[bisect_right(self._roots, other) - 1]
        return Contact(self.model.labels[part], name)

    def _check(self, joints: ArrayLike, ends: ArrayLike | None) -> tuple[Array, Array]:
        both = [np.asarray(each) for each in ((joints,) if ends is None else (joints, ends))]
        for each in both:
            checked("the joints", each, (*each.shape[:-1], self._joints))
            if np.abs(each).max(initial=0) > MAX_POSITION:
                raise InputError(f"joints must be within ±{MAX_POSITION:g}, in radians or metres")
        if both[0].shape != both[-1].shape:
            both = list(np.broadcast_arrays(*both))
        rows = [np.array(each, np.float32, order="C").reshape(-1, self._joints) for each in both]
        touched = np.zeros(2, np.int64)
        last = rows[0][:0] if ends is None else rows[1]
        free = check(self.tables, rows[0], last, self._mode, touched)
        return free.reshape(both[0].shape[:-1]), touched

    def _meeting(self, obstacle: Obstacle) -> Array:
        """(bodies,): those that must keep clear of it."""
        check_clearance(obstacle.clearance)
        mask = self.model.solid & (self.model.lifts | (obstacle.name != LIMITS[0]))
        if obstacle.touchable:
            mask[self.model.holding(obstacle.touchable)] = False
        return np.asarray(mask)

    def _items(self, obstacle: Obstacle) -> tuple[Array, float]:
        """Its leaves, and the radius by which they are rounded."""
        shape = obstacle.geometry
        if not isinstance(shape, Shape):
            points = checked(f"the points of {obstacle.name}", shape, (None, 3), np.float32, False)
            near = np.square(points) @ _ONES <= (self.model.reach + obstacle.clearance) ** 2
            points = points if near.all() else points.compress(near, axis=0)
            return leaves(points, points), 0.0
        if shape.mesh or not all(0 <= size <= _SLAB for size in shape.half_size):
            raise InputError(
                f"{obstacle.name} must be a box, a cylinder or a sphere from 0 to {2 * _SLAB:g} m "
                "across; give a mesh as points on it"
            )
        x, y, z = shape.half_size
        if shape.kind == "sphere":
            return np.zeros((1, t.NODE_SIZE), np.float32), max(x, y, z)
        kind = t.BOX if shape.kind == "box" else t.CYLINDER
        if kind == t.CYLINDER:
            x = y = max(x, y)
        return np.array([[-x, -y, -z, 0, x, y, z, kind]], np.float32), 0.0


def _within_reach(model: CollisionModel, poses: Array, roots: Array, gaps: Array) -> Array:
    """(obstacles, bodies): False where no joints could bring the body to the obstacle's box."""
    centres = (model.bounds[:, :3] - poses[:, None, :3, 3]) @ poses[:, :3, :3]
    nearest = centres.clip(roots[:, None, :3], roots[:, None, t.HIGH : t.HIGH + 3])
    distances = np.linalg.norm(centres - nearest, axis=2)
    return np.asarray(distances <= model.bounds[:, 3] + gaps[:, None])


def _slab(axis: int, level: float, side: int) -> Shape:
    """All that lies to one side of a level."""
    x, y, z = np.eye(3)[axis] * (level + side * _SLAB)
    return Shape("box", (_SLAB, _SLAB, _SLAB), (x, y, z))


def _guards_limits(model: CollisionModel) -> list[tuple[Obstacle, Array]]:
    """The guard's table and the walls of each tool's box, with the bodies that each holds back."""
    if (guard := model.guard) is None:
        return []
    gap = guard.clearance + _GUARDS_SAG
    limits = [(table(guard.table, gap), model.with_role("envelope"))]
    if (carried := model.with_role("carried") & model.solid).any():
        limits.append((table(guard.table - _RESTING - model.sink, 0.0), carried))
    boxes = tool_boxes(model.robot, guard.workspace, guard.margin)
    for tool, box in zip(np.flatnonzero(model.with_role("tool")), boxes, strict=True):
        for wall, (name, level) in enumerate(zip(LIMITS[1:7], box.ravel(), strict=True)):
            slab = _slab(wall % 3, level, -1 if wall < 3 else 1)
            limits.append((Obstacle(name, slab, _GUARDS_SAG), np.arange(len(model.bodies)) == tool))
    return limits
