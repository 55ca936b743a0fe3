"""Button Press."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import box, cylinder
from manivid3d_motion.actions import SHUT
from manivid3d_policy.supervision.finish import Finish
from manivid3d_sim.objects.props import Part, Prop
from manivid3d_sim.task import State, Task
from manivid3d_sim.tasks import shaping

_PRESSED = 0.8  # the share of the cap's travel that counts as a press
_APPROACH = 0.025  # metres over the cap from which the fingers should be above its middle
_RIM = 0.015  # metres from that middle at which they are about to slide off
BUTTON = Prop(
    "button",
    (box((0.12, 0.12, 0.08), (0, 0, 0.04)),),
    mass=1.0,
    carried=False,
    # The cap's frame is at its top. The spring gives 1 N at first, and 2.5 N at the end.
    part=Part(
        "prismatic",
        xyz=(0, 0, 0.114),
        axis=(0, 0, -1),
        travel=0.03,
        shapes=(cylinder(0.0215, 0.04, (0, 0, -0.02)),),
        mass=0.05,
        damping=2.0,
        stiffness=50.0,
        rest=-0.03,
    ),
    x=(0.225, 0.375),
    y=(-0.12, 0.12),
)


class ButtonPress(Task):
    """Press the sprung cap of a 12×12×8 cm box, which stands anywhere in 15×24 cm at any yaw.

    The cap is 4.3 cm across. Success needs it pressed by 80% of its 3 cm travel.
    """

    name = "button-press"
    robot = "airbot-play"
    seconds = 5.0
    props = (BUTTON,)
    tool_starts = (0.26, -0.03, 0.155, 0, SHUT), (0.32, 0.03, 0.17, 0, SHUT)
    settings = {
        "algo": "distil",
        "control.max_yaw": 0.0,
        "control.headings": shaping.ANY_HEADING,
        "align.reach": 0.08,
    }
    tuning = {"distil": {"steps": 70_000, "teacher_share": 0.45, "sketched": 0.85}}
    finish = Finish(aside=0.02, above=(0, 0.019))
    tips = 0.015
    """Metres from the tool down to the shut fingers' tips."""

    def achieved(self, state: State) -> Array:
        return np.asarray(self._pressed(state) >= _PRESSED)

    def reward(self, state: State, action: Array) -> Array:
        near = shaping.nearness(shaping.length(self._way(state)))
        near *= np.where(state.props["button"].moved < 0.01, 1, 0.7)
        earned = near + self._pressed(state) + 0.2 * (1 - shaping.openness(state.tool))
        return np.asarray((earned - 0.08 * shaping.effort(action)) / 2.2)

    def risk(self, state: State) -> Array:
        """Fingers that come down on the cap's rim slide off it, or shove the box."""
        button, offset = state.props["button"], self._offset(state)
        over_cap = -offset[:, 2] - button.part.travel
        is_low = np.clip(1 - over_cap / _APPROACH, 0, 1)
        return np.asarray(0.4 * is_low * np.clip(shaping.aside(offset) / _RIM - 0.25, 0, 1))

    def critic_state(self, state: State) -> Array:
        moved = np.tanh(state.props["button"].moved / 0.01)
        offset = shaping.offset_features(self._offset(state))
        return np.column_stack([offset, self._pressed(state), moved])

    def expert(self, state: State) -> Array:
        return shaping.tool_goal(state.gripper.position + self._way(state), 0, SHUT)

    def _pressed(self, state: State) -> Array:
        button = state.props["button"]
        return np.asarray(np.clip(button.travel / button.part.travel, 0, 1))

    def _offset(self, state: State) -> Array:
        """From the fingers' tips to a little under the top of the cap when it is right down."""
        button = state.props["button"]
        to_top = button.point(button.part.xyz) - state.gripper.position
        return np.asarray(to_top + np.array([0, 0, self.tips - button.part.travel - 0.003]))

    def _way(self, state: State) -> Array:
        return shaping.from_above(self._offset(state), 0.01, 0.055)
