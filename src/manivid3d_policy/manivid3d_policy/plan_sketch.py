"""A pick's plan as lines, for whatever shows it to a person."""

from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply
from manivid3d_policy.pick.grasps import fork
from manivid3d_policy.pick.picker import Picker

_NONE = np.empty((0, 3))


class Sketch(NamedTuple):
    """Points are (N, 3) metres in the base frame. What is not known has none."""

    grasp: Array = _NONE
    """The fingers at the grasp, as pairs of line ends."""
    path: Array = _NONE
    """The tool's way."""
    place: Array = _NONE


def sketch_of(picker: Picker) -> Sketch:
    """While the picker asks, the path is all the way to the grasp; later, the part in hand."""
    moves, pick, spot = picker.moves, picker.script.pick, picker.pipeline.place
    sketch = Sketch(place=spot.at[None]) if spot and spot.at is not None else Sketch()
    if pick:
        grasp = pick.base_from_tool @ moves.jaws.tool_from_grasp(pick.opening)
        sketch = sketch._replace(grasp=apply(grasp, fork(pick.opening, moves.jaws.gripper)))
    path = picker.arm.path
    if pick and (picker.is_asking or picker.arm.doing == "probing"):
        path = pick.path
    elif picker.arm.doing in ("", "looking", "planning", "probing"):
        path = path[:0]  # The follower still has the path of an earlier motion.
    return sketch._replace(path=moves.trace(path)) if len(path) > 1 else sketch
