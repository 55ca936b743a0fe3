"""Random rooms, distractors and occluders, as primitives, with heights from the table's top."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.layout import TableSettings
from manivid3d_description.model import Robot, Shape, box, cylinder, sphere
from manivid3d_description.solids import Figure
from manivid3d_perception.scene.objects import ObjectKind
from manivid3d_sim.task import Task

_TRIES = 20  # draws of a distractor's shape or place, before giving up
_FLAT = 0.03  # metres of height below which a distractor is flat
_FLAT_CLEARANCE = 0.065  # metres from a flat distractor's side to the tool's straight path
_TALL_CLEARANCE = 0.1  # metres from a taller one's
_BASE_CLEARANCE = 0.12  # metres from the robot's base
_GRIPPER = 0.08  # metres: the largest radius of a hand for which those clearances are enough
_OBJECT = 0.035  # metres: the largest radius of a carried object for which they are
_REACHING = 0.1  # metres over the tool within which a robot may meet a distractor


@dataclass(frozen=True)
class Clearances:
    """What distractors keep clear of, and the metres that a wide hand and wide objects add."""

    hand: float = 0.0
    objects: tuple[float, ...] = (0.0,)
    kinds: tuple[ObjectKind, ...] = ()
    """No distractor is like these."""

    @classmethod
    def of(cls, robot: Robot, task: Task) -> "Clearances":
        links = Kinematics(robot).forward(np.array(robot.home))
        solids = Figure([link.collisions for link in robot.links]).place(links)
        offsets = solids.world_from_solid[:, None, :3, 3] - links[robot.tools, :3, 3]
        low = offsets[..., 2].min(1) < _REACHING
        aside = np.linalg.norm(offsets[..., :2], axis=-1).min(1) + solids.half_sizes.max(1)
        radii = [p.sizes[1] * np.hypot(*np.abs(p.outlines).max((0, 1))[:2]) for p in task.props]
        objects = tuple(max(radius - _OBJECT, 0.0) for radius in radii)
        return cls(max(aside[low].max(initial=0) - _GRIPPER, 0.0), objects, task.kinds)


def room(
    rng: np.random.Generator, robot: Robot, eyes: Array, table: TableSettings
) -> tuple[list[Shape], float]:
    """A table, walls and things beside the table, and the floor's height.

    Nothing stands between any of the (N, 3) camera positions and the robot.
    """
    low, high = np.array(robot.workspace)[:, :2]
    low = np.minimum(low, 0) - rng.uniform(0.15, 0.6, 2)
    high = high + rng.uniform(0.15, 0.6, 2)
    for axis, edges in enumerate((table.x, table.y)):
        low[axis], high[axis] = edges or (low[axis], high[axis])
    middle, size, floor = (low + high) / 2, high - low, -rng.uniform(0.4, 0.9)
    shapes = [box((size[0], size[1], 0.04), (middle[0], middle[1], -0.02))]
    for x in (low[0] + 0.05, high[0] - 0.05):
        for y in (low[1] + 0.05, high[1] - 0.05):
            shapes.append(box((0.05, 0.05, -floor - 0.04), (x, y, floor / 2 - 0.02)))
    skew = rng.uniform(-0.3, 0.3)
    for heading in skew + np.pi / 2 * np.arange(4):
        out = np.array([np.cos(heading), np.sin(heading)])
        nearest = max(np.abs(out) @ size / 2, ((eyes[:, :2] - middle) @ out).max() + 0.1)
        x, y = middle + out * (nearest + rng.exponential(0.6) + 0.05)
        shapes.append(box((0.1, 12, 3), (x, y, floor + 1.5), (0, 0, heading)))
    ends = np.array([[0, 0], np.mean(robot.workspace, axis=0)[:2]])
    for _ in range(rng.integers(2, 9)):  # shelves, chairs, lamps and people
        width, depth, height = rng.uniform((0.05, 0.05, 0.3), (0.6, 0.6, 1.9))
        radius, side = np.hypot(width, depth) / 2, rng.uniform(-1, 1, 2)
        side[rng.integers(2)] = rng.choice((-1, 1))
        at = middle + side * (size / 2 + radius + rng.exponential(0.15))
        paths = [_to_segment(at, eye[:2], end) for eye in eyes for end in ends]
        if min(paths) > radius + 0.15 or floor + height < 0:
            place = (*at, floor + height / 2)
            upright = box((width, depth, height), place, (0, 0, rng.uniform(0, np.pi)))
            shapes.append(upright if rng.random() < 0.6 else cylinder(width / 2, height, place))
    return shapes, floor


def distractors(
    rng: np.random.Generator, robot: Robot, tools: Array, objects: Array, clearances: Clearances
) -> list[Shape]:
    """Up to five things in and near the workspace, clear of the tools' ways to the objects."""
    low, high = np.array(robot.workspace)[:, :2]
    around = 0.1 + max(clearances.hand, *clearances.objects)
    shapes: list[Shape] = []
    taken = [(np.zeros(2), _BASE_CLEARANCE)]
    ways = [(a[:2], b[:2]) for a, b in combinations([*tools, *objects], 2)]
    for _ in range(rng.integers(1, 6)):
        kind, (x, y, z) = _thing(rng, clearances.kinds)
        radius = np.hypot(x, y) / 2 if kind == "box" else x / 2
        clearance = radius + (_FLAT_CLEARANCE if z < _FLAT else _TALL_CLEARANCE)
        for _ in range(_TRIES):
            at = rng.uniform(low - around, high + around)
            way = min(_to_segment(at, *ends) for ends in ways) - clearances.hand
            way = min(way, *(np.hypot(*(at - objects[:, :2]).T) - clearances.objects))
            if way > clearance and all(np.hypot(*at - other) > radius + r for other, r in taken):
                taken.append((at, radius))
                place = (*at, z / 2)
                if kind == "box":
                    shapes.append(box((x, y, z), place, (0, 0, rng.uniform(0, np.pi))))
                elif kind == "ball":
                    shapes.append(sphere(x / 2, place))
                else:
                    shapes.append(cylinder(x / 2, z, place))
                break
    return shapes


def post_before(
    rng: np.random.Generator, eye: Array, target: Array, edge_on: bool = False
) -> Shape:
    """A 5 cm post halfway from a camera to a target. With `edge_on`, it hides half the target."""
    way = (target - eye)[:2]
    across = np.array([-way[1], way[0]]) / np.linalg.norm(way)
    x, y = eye[:2] + 0.5 * way + edge_on * rng.choice((-0.025, 0.025)) * across
    return box((0.005, 0.05, 3), (x, y, 0.5), (0, 0, float(np.arctan2(way[1], way[0]))))


def _thing(rng: np.random.Generator, unlike: tuple[ObjectKind, ...]) -> tuple[str, Array]:
    """The kind and the three sizes of something that is found on desks, and is no task's object."""
    for _ in range(_TRIES):
        _, (x, y, z) = thing = _any_thing(rng)
        if not any(other.admits(z, max(x, y)) for other in unlike):
            break
    return thing


def _any_thing(rng: np.random.Generator) -> tuple[str, Array]:
    kind, least, most = (
        ("can", (0.03, 0, 0.07), (0.08, 0, 0.16)),
        ("can", (0.09, 0, 0.02), (0.14, 0, 0.06)),  # a dish, or a roll of tape
        ("ball", (0.07, 0, 0.07), (0.1, 0, 0.1)),
        ("box", (0.03, 0.05, 0.07), (0.08, 0.12, 0.15)),  # a carton
        ("box", (0.06, 0.11, 0.008), (0.12, 0.18, 0.05)),  # a phone or a book
        ("box", (0.012, 0.11, 0.012), (0.04, 0.16, 0.045)),  # a pen or a stapler
        ("box", (0.02, 0.03, 0.008), (0.04, 0.06, 0.018)),  # an eraser
    )[rng.integers(7)]
    sizes = rng.uniform(least, most)
    return kind, sizes[[0, 0, 0]] if kind == "ball" else sizes


def _to_segment(point: Array, start: Array, end: Array) -> float:
    way = end - start
    share = min(max((point - start) @ way / max(way @ way, 1e-12), 0), 1)
    return float(np.hypot(*(start + share * way - point)))
