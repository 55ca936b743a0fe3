"""Reach."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import box
from manivid3d_motion.actions import OPEN
from manivid3d_policy.supervision.finish import Finish
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.task import State, Task
from manivid3d_sim.tasks import shaping

_WITHIN = 0.02  # metres from its goal at which the tool has arrived
_UNMOVED = 0.005  # metres that the cube may slide


class Reach(Task):
    """Bring the tool to the point 3 cm above a 3 cm cube, which lies anywhere in 18×24 cm.

    Success needs the tool within 2 cm of that point, and the cube within 5 mm of where it lay.
    """

    name = "reach"
    robot = "airbot-play"
    seconds = 4.0
    props = (
        Prop(
            "cube", (box((0.03,) * 3),), mass=0.02, carried=False, x=(0.21, 0.39), y=(-0.12, 0.12)
        ),
    )
    tool_starts = (0.26, -0.03, 0.13, 0, OPEN), (0.32, 0.03, 0.16, 0, OPEN)
    settings = {"algo": "distil", "control.max_yaw": 0.0, "control.headings": shaping.ANY_HEADING}
    tuning = {"distil": {"steps": 28_000, "teacher_share": 0.55, "sketched": 0.9}}
    finish = Finish(aside=0.015, above=(0.018, 0.042))
    above = 0.03
    """Metres from the cube's top to the tool's goal."""

    def achieved(self, state: State) -> Array:
        there = shaping.length(self._offset(state)) <= _WITHIN
        return np.asarray(there & (state.props["cube"].moved <= _UNMOVED))

    def reward(self, state: State, action: Array) -> Array:
        near = shaping.nearness(shaping.length(self._offset(state)))
        near *= np.where(state.props["cube"].moved <= _UNMOVED, 1, 0.5)
        return np.asarray(
            0.9 * near + 0.1 * shaping.openness(state.tool) - 0.04 * shaping.effort(action)
        )

    def critic_state(self, state: State) -> Array:
        moved = np.tanh(state.props["cube"].moved / _UNMOVED)
        return np.column_stack([shaping.offset_features(self._offset(state)), moved])

    def expert(self, state: State) -> Array:
        way = shaping.from_above(self._offset(state), 0.02, 0.04)
        return shaping.tool_goal(state.gripper.position + way, 0, OPEN)

    def _offset(self, state: State) -> Array:
        cube = state.props["cube"]
        goal = cube.start.copy()
        goal[:, 2] += cube.prop.bounds[1, 2] * cube.scale + self.above
        return np.asarray(goal - state.gripper.position)
