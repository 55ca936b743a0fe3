"""What a camera has shown around the robot, as the guard and the planner need it."""

from dataclasses import dataclass, field

import numpy as np

from manivid3d_core.arrays import Array


def _no_points() -> Array:
    return np.empty((0, 3), np.float32)


@dataclass(frozen=True, eq=False)
class Surroundings:
    """Points are (N, 3) float32 metres. Neither the robot nor the table is among them."""

    obstacles: Array = field(default_factory=_no_points)
    """In the base frame: the surfaces of all that must not be touched, with their likely backs."""
    touchable: Array = field(default_factory=_no_points)
    """In the base frame: the task's objects that no gripper holds. Only a hand may touch them."""
    loads: tuple[Array, ...] = ()
    """What each arm's gripper holds, in that arm's tool frame."""
