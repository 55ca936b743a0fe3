"""A table with a box and varied things, which are all to go into the box."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, invert
from manivid3d_description.model import Robot, box
from manivid3d_policy.pick.gripper import jaws_of
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.grasping.episodes import PickTask, Stock
from manivid3d_sim.grasping.fit import fits
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.sensors.depth import DepthSensor

_BOX = 0.23, 0.04  # metres across and high, for an arm whose workspace is 36 cm wide
_WALL = 0.006
_EASE = 0.01  # metres more by which a thing is narrower than the fingers
_HEAVIEST = 0.4  # kilograms of a thing
_LONGEST = 0.45  # the share of the box's side that a thing may measure


def table_to_clear(
    robot: Robot, count: int, sensor: DepthSensor, rng: np.random.Generator, scene: str = "clean"
) -> BatchSim:
    """One world at its start. Its first prop is the box, and the things are of different kinds."""
    side = _BOX[0] * min(np.ptp(robot.workspace, axis=0)[1] / 0.36, 1.2)
    opening = jaws_of(robot).gripper.opening
    stock, things = Stock(robot, payload=_HEAVIEST), dict[str, Prop]()
    while len(things) < count:
        thing = stock.target(rng)
        if np.ptp(thing.bounds, axis=0).max() < _LONGEST * side and fits(thing, opening - _EASE):
            things.setdefault(thing.name, thing)
    task = PickTask(None, robot)
    task.arrange([_open_box(side, _BOX[1]), *things.values()], rng, around=0.1)
    sim = BatchSim(task, 1, "orbit", sensor=sensor, threads=1, scene=scene)
    sim.reset([0], [rng])
    return sim


def in_box(sim: BatchSim) -> Array:
    """(things,): whose middles are in or over the box, and no higher than a heap in it."""
    (crate,) = sim.state.props.values()
    middles = apply(invert(crate.base_from_prop[0]), sim.state.others.base_from_thing[0, :, :3, 3])
    return np.asarray((np.abs(middles) < (*crate.prop.bounds[1, :2], 2.5 * _BOX[1])).all(1))


def _open_box(side: float, height: float) -> Prop:
    out, shapes = (side - _WALL) / 2, [box((side, side, _WALL), (0, 0, (_WALL - height) / 2))]
    shapes += [box((_WALL, side, height), (way * out, 0, 0)) for way in (-1, 1)]
    shapes += [box((side, _WALL, height), (0, way * out, 0)) for way in (-1, 1)]
    return Prop("box", tuple(shapes), 1.5, yaw=(-0.3, 0.3), colour=(0.75, 0.58, 0.38))
