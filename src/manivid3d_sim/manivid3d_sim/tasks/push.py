"""Push."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import cylinder
from manivid3d_motion.actions import SHUT
from manivid3d_policy.supervision.finish import Finish
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.task import State, Task
from manivid3d_sim.tasks import shaping

_GAP = 0.02  # metres that may be left between the puck and the post
_UNMOVED = 0.01  # metres that the post may slide
_AT_REST = 0.02  # metres a second, below which the puck counts as still
_BRISK = 0.08  # metres a second
_FINGERS = 0.012  # metres from the tool out to the side of the shut fingers, where they are widest
_TAPER = 0.006  # metres by which the fingers' tips, which push, are narrower


class Push(Task):
    """Slide a puck, which is too wide to grasp, across the table and up to a post.

    The puck lies anywhere in 12×5 cm and the post in 16×4 cm, 17 to 30 cm apart. Success needs the
    puck flat and at rest within 2 cm of the post, and the post within 1 cm of where it stood.
    """

    name = "push"
    robot = "airbot-play"
    seconds = 7.0
    props = (
        Prop(
            "puck",
            (cylinder(0.04, 0.03),),
            mass=0.12,
            friction=0.6,
            x=(0.25, 0.37),
            y=(0.03, 0.08),
            margin=0.07,  # The tool must get behind it.
        ),
        Prop(
            "post",
            (cylinder(0.02, 0.06),),
            mass=0.6,
            carried=False,
            x=(0.23, 0.39),
            y=(-0.18, -0.14),
        ),
    )
    tool_starts = (0.26, -0.03, 0.13, 0, SHUT), (0.32, 0.03, 0.16, 0, SHUT)
    settings = {"algo": "distil", "control.max_yaw": 0.0, "align.reach": 0.08, "align.points": 24}
    tuning = {"distil": {"steps": 180_000, "teacher_share": 0.4, "sketched": 0.9}}
    finish = Finish(target=1, dwell=0.5, aside=0.13, above=(-0.06, -0.025), gap=0.023)

    def achieved(self, state: State) -> Array:
        puck, post = state.props.values()
        still = (shaping.length(puck.velocity) < _AT_REST) & (puck.base_from_prop[:, 2, 2] > 0.99)
        return np.asarray((self._gap(state) <= _GAP) & still & (post.moved <= _UNMOVED))

    def reward(self, state: State, action: Array) -> Array:
        _, post = state.props.values()
        left = np.abs(self._gap(state) - _GAP / 2)
        earned = shaping.nearness(shaping.length(self._to_far_side(state)))
        earned += 2 * np.clip(1 - left / 0.25, 0, 1) + 1 - np.tanh(left / 0.015)
        earned *= 1 - 0.5 * np.tanh(post.moved / _UNMOVED)
        earned += 0.2 * (1 - shaping.openness(state.tool))
        return np.asarray((earned - 0.1 * shaping.effort(action)) / 4.2)

    def risk(self, state: State) -> Array:
        """A puck that is struck outruns the camera, and open fingers hide more of it."""
        puck, _ = state.props.values()
        struck = np.clip(shaping.length(puck.velocity) / _BRISK - 1, 0, 1)
        offset, (_, (radius, _, top)) = puck.position - state.gripper.position, puck.prop.bounds
        skims = np.clip((offset[:, 2] + top + 0.035) / 0.02, 0, 1) * (
            shaping.aside(offset) < radius
        )
        return np.asarray(0.3 * (struck + skims + shaping.openness(state.tool)))

    def critic_state(self, state: State) -> Array:
        (puck, post), gap = state.props.values(), self._gap(state)
        features = [
            shaping.offset_features(self._way(state)),
            (puck.position - state.gripper.position) / 0.05,
            self._ahead(state)[:, :2],
            *(gap / 0.1, np.tanh(gap / _GAP), np.tanh(post.moved / _UNMOVED)),
        ]
        return np.column_stack(features)

    def expert(self, state: State) -> Array:
        way = self._way(state)
        poised = np.clip(1.5 - shaping.length(way) / 0.015, 0, 1)
        stride = poised * np.clip(0.6 * (self._gap(state) - _GAP / 2) + _TAPER, -0.01, 0.022)
        goal = state.gripper.position + way + stride[:, None] * self._ahead(state)
        return shaping.tool_goal(goal, 0, SHUT)

    def _gap(self, state: State) -> Array:
        puck, post = state.props.values()
        radii = sum(thing.prop.bounds[1, 0] * thing.scale for thing in (puck, post))
        return np.asarray(shaping.aside(post.position - puck.position) - radii)

    def _ahead(self, state: State) -> Array:
        """(B, 3): the level direction from the puck to the post."""
        puck, post = state.props.values()
        offset = (post.position - puck.position) * (1, 1, 0)
        return np.asarray(offset / np.maximum(shaping.length(offset), 1e-6)[:, None])

    def _to_far_side(self, state: State) -> Array:
        """From the tool to where it would touch the puck, on the side away from the post."""
        puck, _ = state.props.values()
        out = (puck.prop.bounds[1, 0] * puck.scale + _FINGERS)[:, None] * self._ahead(state)
        return np.asarray(puck.position - out + (0, 0, 0.008) - state.gripper.position)

    def _way(self, state: State) -> Array:
        """`_to_far_side`, but over the puck for as long as the tool is not behind it."""
        (puck, _), ahead = state.props.values(), self._ahead(state)
        _, (radius, _, top) = puck.prop.bounds
        offset = puck.position - state.gripper.position
        short = radius * puck.scale - (offset * ahead).sum(1)
        rise = np.clip(3 * short, 0, top + 0.02)
        way = self._to_far_side(state) - rise[:, None] / 3 * ahead
        way[:, 2] += rise
        return np.asarray(way)
