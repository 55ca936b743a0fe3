"""Laptop Close."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import box
from manivid3d_motion.actions import SHUT
from manivid3d_policy.supervision.finish import Finish
from manivid3d_sim.objects.props import Part, Prop
from manivid3d_sim.task import Placement, State, Task
from manivid3d_sim.tasks import shaping

_SHUT_ANGLE = np.radians(5)  # the widest at which the lid counts as shut
_UNMOVED = 0.02  # metres that the laptop's base may slide
_TURNED = np.radians(70)  # the most by which it faces to one side
_LEVER = 0.65  # the share of the lid's length at which to push it
_WIDE_BERTH = 0.09  # metres from the lid's side at which the wrist clears it
_TIPS = 0.015  # metres from the tool down to the fingers' tips


class LaptopClose(Task):
    """Shut a 31×20 cm laptop from behind its lid, which stands open at 90 to 110°.

    It lies up to 18 cm to either side, turned by up to 70°, and friction holds its lid at any
    angle. Success needs the lid within 5° of shut, and the base less than 2 cm from where it lay.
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
                drag=0.5,
                damping=0.02,
            ),
            x=(0.37, 0.47),
            y=(-0.18, 0.18),
            yaw=(-_TURNED, _TURNED),
            travel=(np.radians(90), np.radians(110)),
            margin=0.16,  # The tool must get behind it.
        ),
    )
    tool_starts = (0.135, -0.03, 0.12, 0, SHUT), (0.15, 0.03, 0.14, 0, SHUT)
    settings = {
        "algo": "distil",
        "control.max_yaw": 0.0,
        "control.workspace": (0.13, -0.34, 0.03, 0.5, 0.34, 0.16),
        "align.reach": 0.12,
    }
    tuning = {"distil": {"steps": 180_000, "teacher_share": 0.6, "sketched": 0.85}}
    # A hand that is any lower lies on the keyboard, before a lid that the camera may have missed.
    finish = Finish(aside=0.1, above=(0.008, 0.02), flat=0.012)

    def draw_placement(
        self, rng: np.random.Generator, prop: Prop, scale: float | None = None
    ) -> Placement:
        """A laptop that is turned lies farther off, or its lid's corner would be in the hand."""
        place = super().draw_placement(rng, prop, scale)
        turned = np.interp(abs(place.base_from_prop[1, 0]), (0.26, 0.45), (0, 0.6))
        place.base_from_prop[0, 3] += turned * (prop.x[1] - place.base_from_prop[0, 3])
        return place

    def achieved(self, state: State) -> Array:
        laptop = state.props["laptop"]
        return np.asarray((laptop.travel <= _SHUT_ANGLE) & (laptop.moved < _UNMOVED))

    def reward(self, state: State, action: Array) -> Array:
        laptop = state.props["laptop"]
        closed = 1 - np.clip(laptop.travel / np.radians(110), 0, 1)
        # From in front, a hand that is near the lid can only open it.
        near = shaping.nearness(shaping.length(self._offset(state)))
        earned = near - np.tanh(self._in_front(state) / 0.1) + 2 * closed
        earned += 0.6 * (1 - np.tanh(np.abs(laptop.travel) / 0.15))
        earned *= 1 - 0.6 * np.tanh(laptop.moved / _UNMOVED)
        earned += 0.2 * (1 - shaping.openness(state.tool))
        return np.asarray((earned - 0.1 * shaping.effort(action)) / 3.8)

    def risk(self, state: State) -> Array:
        """A hand that passes close by the open lid's side catches it with the wrist."""
        laptop = state.props["laptop"]
        lid, half = laptop.base_from_part, laptop.prop.bounds[1, 1]
        _, aside, behind = np.einsum(
            "bi,bij->jb", state.gripper.position - lid[:, :3, 3], lid[:, :3, :3]
        )
        gap = np.hypot(np.abs(aside) - half, behind)
        is_passing = (laptop.travel > 1.2) & (np.abs(aside) > half - 0.06)
        shoved = np.clip(shaping.length(laptop.velocity) / 0.02, 0, 1)
        return np.asarray(0.4 * (is_passing * np.clip((_WIDE_BERTH - gap) / 0.04, 0, 1) + shoved))

    def critic_state(self, state: State) -> Array:
        laptop = state.props["laptop"]
        angles = laptop.travel - 1, np.tanh(laptop.travel / 0.2), laptop.yaw / 0.2
        moved = np.tanh(laptop.moved / _UNMOVED)
        return np.column_stack([shaping.offset_features(self._offset(state)), *angles, moved])

    def expert(self, state: State) -> Array:
        laptop, here = state.props["laptop"], state.gripper.position
        push = self._spot(state, np.clip(laptop.travel - 0.25, -0.03, None))
        (ahead, along, _), offset = np.moveaxis(laptop.base_from_prop[:, :3, :3], 2, 0), push - here
        # It gets behind the lid before it comes in from the side.
        aside = (offset * along).sum(1)
        back = np.clip(2 * (np.abs(aside) - 0.03), 0, 0.1)
        waits = np.clip((offset * ahead).sum(1) / -0.03 + 3, 0, 1) * (np.abs(aside) > 0.15)
        goal = push - back[:, None] * ahead - (waits * aside)[:, None] * along
        return shaping.tool_goal(goal, 0, SHUT)

    def _in_front(self, state: State) -> Array:
        """(B,) metres by which the tool is on the screen's side of the lid."""
        lid = state.props["laptop"].base_from_part
        offset = lid[:, :3, 3] - state.gripper.position
        return np.asarray((offset * lid[:, :3, 2]).sum(1).clip(0))

    def _offset(self, state: State) -> Array:
        return np.asarray(self._spot(state, state.props["laptop"].travel) - state.gripper.position)

    def _spot(self, state: State, angle: Array) -> Array:
        """(B, 3): where the tool is when it touches the back of a lid at that angle."""
        laptop = state.props["laptop"]
        back = 2 * np.multiply(laptop.part.shapes[0].half_size, (_LEVER, 0, 1))
        on_lid = (laptop.part.prop_from_part(angle)[:, :3] * np.append(back, 1)).sum(2)
        return np.asarray(laptop.point(on_lid) + np.array([0, 0, _TIPS]))
