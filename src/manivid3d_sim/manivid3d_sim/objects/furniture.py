"""Random rooms, occluders and things that stand still, with heights from the table's top."""

import math

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import from_xyz_rpy
from manivid3d_description.layout import TableSettings
from manivid3d_description.model import Robot, Shape, box, cylinder
from manivid3d_description.solids import Solids
from manivid3d_sim.objects.generator import FEWEST_THINGS, MAX_THINGS, generate
from manivid3d_sim.objects.things import NO_SHAPE, Things

_TRIES = 20  # places that are drawn for a thing, before it is left out
_AROUND = 0.1  # metres around the workspace in which things stand too
_BASE_RADIUS = 0.12  # metres that the robot's base is taken to fill
_ARM_RADIUS = 0.05  # metres that the arm is taken to fill, around the line from base to tool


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


def still_things(rng: np.random.Generator, robot: Robot, tools: Array) -> Solids:
    """Generated things for a scene without physics, apart and clear of the (arms, 3) tools."""
    count = rng.integers(FEWEST_THINGS, MAX_THINGS + 1)
    things = Things.of([generate(rng) for _ in range(count)])
    used, centres = things.kinds != NO_SHAPE, things.thing_from_solid[..., :3, 3]
    extents = (np.abs(things.thing_from_solid[..., :3, :3]) @ things.half_sizes[..., None])[..., 0]
    bounds = (np.abs(centres) + extents).max(1)
    low, high = np.array(robot.workspace)[:, :2]
    places, taken = np.zeros((count, 3)), [(np.zeros(2), _BASE_RADIUS)]
    for index, (x, y, z) in enumerate(bounds.tolist()):
        radius = math.hypot(x, y)
        reached = [tool[:2] for tool in tools if tool[2] < 2 * z + _ARM_RADIUS]
        for at in rng.uniform(low - _AROUND, high + _AROUND, (_TRIES, 2)):
            if all(math.dist(at, other) > radius + r for other, r in taken) and all(
                _to_segment(at, np.zeros(2), tool) > radius + _ARM_RADIUS for tool in reached
            ):
                places[index] = *at, z
                taken.append((at, radius))
                break
        else:
            used[index] = False
    base_from_thing = from_xyz_rpy(places, rng.uniform(-np.pi, np.pi, (count, 1)) * (0, 0, 1))
    poses = base_from_thing[used.nonzero()[0]] @ things.thing_from_solid[used]
    halves = things.half_sizes[used]
    return Solids(things.kinds[used], poses.astype(np.float32), halves.astype(np.float32))


def post_before(
    rng: np.random.Generator, eye: Array, target: Array, edge_on: bool = False
) -> Shape:
    """A 5 cm post halfway from a camera to a target. With `edge_on`, it hides half the target."""
    way = (target - eye)[:2]
    across = np.array([-way[1], way[0]]) / np.linalg.norm(way)
    x, y = eye[:2] + 0.5 * way + edge_on * rng.choice((-0.025, 0.025)) * across
    return box((0.005, 0.05, 3), (x, y, 0.5), (0, 0, float(np.arctan2(way[1], way[0]))))


def _to_segment(point: Array, start: Array, end: Array) -> float:
    way = end - start
    share = min(max((point - start) @ way / max(way @ way, 1e-12), 0), 1)
    return float(np.hypot(*(start + share * way - point)))
