"""Laptop Close."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import box
from manivid3d_motion.actions import SHUT
from manivid3d_policy.supervision.finish import Finish
from manivid3d_sim.objects.props import Part, Prop
from manivid3d_sim.task import State, Task
from manivid3d_sim.tasks import shaping

_SHUT_ANGLE = np.radians(5)  # the widest at which the lid counts as shut
_UNMOVED = 0.02  # metres that the laptop's base may slide
_LEVER = 0.55  # the share of the lid's length at which to push it
_TIPS = 0.015  # metres from the tool down to the fingers' tips


class LaptopClose(Task):
    """Shut a 31×20 cm laptop from behind its lid, which stands open at 90 to 110°.

    It lies within ±5 cm and ±15°, and its hinge holds the lid at any angle by friction. Success
    needs the lid within 5° of shut, and the base less than 2 cm from where it lay.
    """

    name = "laptop-close"
    robot = "airbot-play"
    seconds = 6.0
    props = (
        Prop(
            "laptop",
            (box((0.2, 0.31, 0.016), (0, 0, 0.008)),),
            mass=1.0,
            friction=0.6,
            carried=False,
            part=Part(
                "revolute",
                xyz=(-0.1, 0, 0.016),
                axis=(0, -1, 0),
                travel=np.radians(120),
                shapes=(box((0.2, 0.31, 0.008), (0.1, 0, 0.004)),),
                mass=0.2,
                drag=0.3,
                damping=0.02,
            ),
            x=(0.37, 0.47),
            y=(-0.05, 0.05),
            yaw=(-np.pi / 12, np.pi / 12),
            travel=(np.radians(90), np.radians(110)),
        ),
    )
    tool_starts = (0.135, -0.03, 0.12, 0, SHUT), (0.15, 0.03, 0.14, 0, SHUT)
    settings = {
        "algo": "distil",
        "control.max_yaw": 0.0,
        "control.workspace": (0.13, -0.18, 0.03, 0.49, 0.18, 0.16),
        "align.reach": 0.12,
    }
    tuning = {"distil": {"steps": 56_000, "teacher_share": 0.7}}
    finish = Finish(aside=0.1, above=(0, 0.02), flat=0.012)

    def achieved(self, state: State) -> Array:
        laptop = state.props["laptop"]
        return np.asarray((laptop.travel <= _SHUT_ANGLE) & (laptop.moved < _UNMOVED))

    def reward(self, state: State, action: Array) -> Array:
        laptop = state.props["laptop"]
        closed = 1 - np.clip(laptop.travel / np.radians(110), 0, 1)
        earned = shaping.nearness(shaping.length(self._offset(state))) + 2 * closed
        earned += 0.6 * (1 - np.tanh(np.abs(laptop.travel) / 0.15))
        earned *= 1 - 0.6 * np.tanh(laptop.moved / _UNMOVED)
        earned += 0.2 * (1 - shaping.openness(state.tool))
        return np.asarray((earned - 0.1 * shaping.effort(action)) / 3.8)

    def critic_state(self, state: State) -> Array:
        laptop = state.props["laptop"]
        angles = laptop.travel - 1, np.tanh(laptop.travel / 0.2), laptop.yaw / 0.2
        moved = np.tanh(laptop.moved / _UNMOVED)
        return np.column_stack([shaping.offset_features(self._offset(state)), *angles, moved])

    def expert(self, state: State) -> Array:
        ahead = np.clip(state.props["laptop"].travel - 0.25, -0.03, None)
        return shaping.tool_goal(self._spot(state, ahead), 0, SHUT)

    def _offset(self, state: State) -> Array:
        return np.asarray(self._spot(state, state.props["laptop"].travel) - state.gripper.position)

    def _spot(self, state: State, angle: Array) -> Array:
        """(B, 3): where the tool is when it touches the back of a lid at that angle."""
        laptop = state.props["laptop"]
        back = 2 * np.multiply(laptop.part.shapes[0].half_size, (_LEVER, 0, 1))
        on_lid = (laptop.part.prop_from_part(angle)[:, :3] * np.append(back, 1)).sum(2)
        return np.asarray(laptop.point(on_lid) + np.array([0, 0, _TIPS]))
