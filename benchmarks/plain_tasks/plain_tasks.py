"""Two tasks without a part of their shaping, for the group `recipe` of figures.py."""

from unittest.mock import patch

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_sim.task import State, Task
from manivid3d_sim.tasks import shaping
from manivid3d_sim.tasks.button_press import ButtonPress
from manivid3d_sim.tasks.cube_lift import CubeLift


class WithoutFunnel(Task):
    """The reward pays for the straight distance to the goal, and not for coming from above."""

    def reward(self, state: State, action: Array) -> Array:
        with patch.object(shaping, "from_above", lambda offset, *_: offset):
            return super().reward(state, action)


class WithoutRisk(Task):
    def risk(self, state: State) -> Array:
        return np.zeros(len(state.tool))


class CubeLiftWithoutFunnel(WithoutFunnel, CubeLift):
    name = "cube-lift-without-funnel"


class CubeLiftWithoutRisk(WithoutRisk, CubeLift):
    name = "cube-lift-without-risk"


class ButtonPressWithoutFunnel(WithoutFunnel, ButtonPress):
    name = "button-press-without-funnel"


class ButtonPressWithoutRisk(WithoutRisk, ButtonPress):
    name = "button-press-without-risk"
