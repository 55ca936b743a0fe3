"""A box that somebody holds into the arm's way, in scenes that have the part `intruder`."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import compose
from manivid3d_description.model import box
from manivid3d_description.solids import BOX
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.objects import spans
from manivid3d_sim.objects.props import Prop

_EDGE = 0.08  # metres
_BOX = Prop("intruder", (box((_EDGE,) * 3),), mass=0.1)
_CLEAR = 0.005  # metres from the box to the table and to any object
_AHEAD = np.arange(0.0, 0.4, 0.005)  # metres from the tool at which the box may be put
_STILL = 0.01  # metres a second, below which the tool has no way


def put_box(sim: BatchSim, world: int, gap: float = 0.05) -> Array | None:
    """Put an 8 cm box ahead of the first tool as it now moves, `gap` metres or more from the arm.

    Returns the box's (3,) middle, or None if the tool stands still or there is no room.
    """
    velocity = sim.tool_velocity[world]
    if (speed := np.linalg.norm(velocity)) < _STILL:
        return None
    tool, lowest = sim.state.gripper.position[world], sim.task.layout.table.height + _EDGE / 2
    way = tool + np.outer(_AHEAD, velocity / speed)
    places = way[way[:, 2] > lowest - _EDGE / 2]
    places[:, 2] = places[:, 2].clip(lowest + _CLEAR)
    boxes = spans.spans(np.array(BOX), compose(np.eye(3), places), np.full(3, _EDGE / 2))
    seen, objects = sim.seen(world), sim.objects_seen(world)
    taken = spans.spans(seen.kinds, seen.world_from_solid, seen.half_sizes)
    free = spans.gaps(boxes, taken[objects < 0]) >= gap
    free &= spans.gaps(boxes, taken[objects >= 0]) >= _CLEAR
    if not free.any():
        return None
    middle: Array = places[free.argmax()]
    sim.put_thing(world, _BOX, compose(np.eye(3), middle))
    return middle
