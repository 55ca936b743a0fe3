"""Drawer Open."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import box
from manivid3d_motion.actions import OPEN, SHUT
from manivid3d_policy.supervision.finish import Finish
from manivid3d_sim.objects.props import Part, Prop
from manivid3d_sim.task import State, Task
from manivid3d_sim.tasks import shaping

_PULLED = 10 / 14  # the share of the drawer's travel that counts as open
_CASE = (
    *(box((0.2, 0.24, 0.01), (0, 0, z)) for z in (0.165, 0.075)),
    *(box((0.2, 0.01, 0.16), (0, y, 0.09)) for y in (-0.115, 0.115)),
    box((0.2, 0.24, 0.07), (0, 0, 0.035)),
    box((0.01, 0.22, 0.08), (-0.095, 0, 0.12)),
)
# The drawer's frame is the middle of the knob.
_DRAWER = (
    box((0.024, 0.03, 0.03)),
    box((0.045, 0.014, 0.014), (-0.0325, 0, 0)),
    box((0.012, 0.216, 0.076), (-0.061, 0, 0)),
    box((0.175, 0.216, 0.006), (-0.1545, 0, -0.035)),
    *(box((0.175, 0.006, 0.06), (-0.1545, y, -0.004)) for y in (-0.105, 0.105)),
)


class DrawerOpen(Task):
    """Take a drawer by its knob and pull it out. Its 24×20×17 cm cabinet is within ±8 cm and ±15°.

    The drawer faces away from the robot. Success needs it out by 10 cm of its 14.
    """

    name = "drawer-open"
    robot = "ur5e-2f85"
    seconds = 7.0
    props = (
        Prop(
            "cabinet",
            _CASE,
            mass=6.0,
            carried=False,
            part=Part(
                "prismatic",
                xyz=(0.155, 0, 0.12),
                axis=(1, 0, 0),
                travel=0.14,
                shapes=_DRAWER,
                mass=0.4,
                drag=3.0,
                damping=5.0,
            ),
            x=(0.34, 0.5),
            y=(-0.08, 0.08),
            yaw=(-np.pi / 12, np.pi / 12),
        ),
    )
    tool_starts = (0.54, -0.04, 0.23, -0.1, OPEN), (0.62, 0.04, 0.27, 0.1, OPEN)
    settings = {
        "algo": "distil",
        "preprocess.max_depth": 3.0,
        "control.max_yaw": 0.4,
        "align.reach": 0.12,
        "align.points": 48,
    }
    tuning = {"distil": {"steps": 140_000, "teacher_share": 0.5, "sketched": 0.88, "wander": 0.08}}
    finish = Finish(grip="grasped", moved=0.105)

    def achieved(self, state: State) -> Array:
        return np.asarray(self._pulled(state) >= _PULLED)

    def reward(self, state: State, action: Array) -> Array:
        cabinet, offset, grasped = state.props["cabinet"], _offset(state), _grasped(state)
        near = shaping.nearness(shaping.length(shaping.from_above(offset, 0.012, 0.08)))
        near *= 0.85 + 0.15 * np.cos(4 * (cabinet.yaw - state.gripper.yaw))
        ready = shaping.readiness(grasped | (shaping.length(offset) < 0.02), state.tool, action)
        pulled = np.minimum(self._pulled(state) / 0.9, 1)
        earned = near + 0.3 * ready + 0.3 * pulled + grasped * (0.5 + 1.5 * pulled)
        earned -= 0.5 * np.tanh(cabinet.moved / 0.02) + 0.05 * shaping.effort(action)
        return np.asarray(earned / 3.9)

    def critic_state(self, state: State) -> Array:
        cabinet = state.props["cabinet"]
        angles = cabinet.yaw / 0.2, (cabinet.yaw - state.gripper.yaw) / 0.2
        rest = 2 * self._pulled(state), _grasped(state), np.tanh(cabinet.moved / 0.02)
        return np.column_stack([shaping.offset_features(_offset(state)), *angles, *rest])

    def expert(self, state: State) -> Array:
        cabinet, offset, here = state.props["cabinet"], _offset(state), state.gripper.position
        left = np.minimum(cabinet.part.travel * (0.9 - self._pulled(state)), 0.03)
        pull = offset + left[:, None] * cabinet.base_from_prop[:, :3, 0]
        way = shaping.choose(_grasped(state), pull, shaping.from_above(offset, 0.01, 0.09))
        shut = _grasped(state) | (shaping.length(offset) < 0.015)
        return shaping.tool_goal(here + way, cabinet.yaw, np.where(shut, SHUT, OPEN))

    def _pulled(self, state: State) -> Array:
        """(B,): the share of its travel by which the drawer is out."""
        cabinet = state.props["cabinet"]
        return np.asarray(cabinet.travel / cabinet.part.travel)


def _offset(state: State) -> Array:
    """From the tool to the knob."""
    return np.asarray(state.props["cabinet"].part_point((0, 0, 0)) - state.gripper.position)


def _grasped(state: State) -> Array:
    """Both fingers touch, at the knob, and are nearly shut."""
    at_knob = (shaping.length(_offset(state)) < 0.035) & (state.gripper.opening < 0)
    return np.asarray(state.props["cabinet"].touched.all(1) & at_knob)
