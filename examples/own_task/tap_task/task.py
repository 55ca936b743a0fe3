"""Turn Tap."""

from typing import ClassVar

import numpy as np

from manivid3d.extend import Array, Part, Prop, State, Task, box, cylinder, shaping

_TURNED = np.radians(50)
_HANDLE = Part(
    "revolute",
    xyz=(0, 0, 0.055),
    axis=(0, 0, 1),
    travel=np.radians(90),
    shapes=(box((0.08, 0.016, 0.03)),),
    mass=0.05,
    drag=0.02,
)


class TurnTap(Task):
    """Hold a tap's handle in both fingers, turned anticlockwise by 50°, with the tap unmoved."""

    name = "turn-tap"
    robot = "airbot-long"
    seconds = 6.0
    props = (
        Prop(
            "tap",
            (cylinder(0.035, 0.04, (0, 0, 0.02)),),
            mass=2.0,
            part=_HANDLE,
            carried=False,
            x=(0.24, 0.36),
            y=(-0.1, 0.1),
            yaw=(-0.7, -0.3),
        ),
    )
    tool_starts = (0.26, -0.03, 0.12, -0.1, shaping.OPEN), (0.32, 0.03, 0.135, 0.1, shaping.OPEN)
    settings: ClassVar = {"algo": "distil", "steps": 50_000}

    def achieved(self, state: State) -> Array:
        tap = state.props["tap"]
        return (tap.travel >= _TURNED) & tap.touched.all(1) & (tap.moved < 0.01)

    def reward(self, state: State, action: Array) -> Array:
        tap, (offset, twist) = state.props["tap"], _errors(state)
        near = shaping.nearness(shaping.length(shaping.from_above(offset, 0.01, 0.05)))
        near *= 0.7 + 0.3 * np.cos(2 * twist)
        opened = shaping.openness(state.tool)
        ready = np.where(shaping.length(offset) < 0.02, 2 - shaping.openness(action), opened)
        turned = np.clip(tap.travel / (1.2 * _TURNED), 0, 1)
        earned = near + 0.2 * ready + turned + tap.touched.all(1) * (0.3 + turned)
        earned -= np.tanh(tap.moved / 0.02)
        return (earned - 0.05 * shaping.effort(action)) / 3.7

    def expert(self, state: State) -> Array:
        tap, (offset, twist) = state.props["tap"], _errors(state)
        way = shaping.from_above(offset, 0.008, 0.05)
        opening = np.where(shaping.length(offset) < 0.012, shaping.SHUT, shaping.OPEN)
        yaw = np.where(tap.touched.all(1), tap.yaw + 1.2 * _TURNED, state.tool[:, 3] + twist)
        return shaping.tool_goal(state.tool[:, :3] + way, yaw, opening)


def _errors(state: State) -> tuple[Array, Array]:
    """From the tool to the handle: (B, 3) metres, and (B,) radians."""
    tap = state.props["tap"]
    return tap.part_point((0, 0, 0)) - state.tool[:, :3], tap.yaw + tap.travel - state.tool[:, 3]
