"""The action space: increments of a downward-pointing tool, and the gripper's opening."""

import numpy as np
from pydantic import Field, field_validator

from manivid3d_core.arrays import Array
from manivid3d_core.settings import Settings
from manivid3d_description.guard import GuardSettings
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import Robot

ACTION_SIZE = 5
"""x, y, z and yaw increments in the base frame, then the opening (-1 shut, 1 open); all in ±1."""


class ControlSettings(Settings):
    rate: float = Field(10.0, ge=1, le=50)
    """Actions per second. It must divide 50, the rate of the simulators' joint commands."""
    step: float = Field(0.03, gt=0, le=0.05)
    """Metres that a full action moves the tool along each axis."""
    turn: float = Field(0.15, ge=0, le=0.5)
    """Radians that a full action turns the tool."""
    max_yaw: float = Field(0.9, ge=0, le=3)
    """Radians that the tool may turn from its home heading."""
    guard: GuardSettings = GuardSettings()

    @field_validator("rate")
    @classmethod
    def _whole_ticks(cls, rate: float) -> float:
        if abs(50 / rate - round(50 / rate)) > 0.01:
            raise ValueError("must divide 50, as 5, 10, 12.5 and 25 do")
        return rate


class ToolControl:
    """Turns actions into joint targets. It keeps no state, so a late frame cannot wind it up."""

    def __init__(self, robot: Robot, settings: ControlSettings) -> None:
        self.settings = settings
        self.kinematics = Kinematics(robot)
        self.home = np.array(robot.home)
        self.gripper = robot.joint_names.index(robot.gripper_joint)
        drive = robot.drives[robot.gripper_joint]
        self._shut, self._travel = drive.lower, drive.upper - drive.lower
        self._box = np.append(robot.workspace, [[-settings.max_yaw], [settings.max_yaw]], axis=1)
        self._reach = np.array([settings.step] * 3 + [settings.turn])
        self._tool = robot.link_index(robot.tool)
        x, y, _ = self._down = self.kinematics.tool(self.home)[:3, :3]
        self._heading = np.array([[x, y], [-y, x]])  # to twice the yaw's cosine and sine

    def tool_state(self, joints: Array) -> Array:
        """(..., 5): the tool's position and yaw in the base frame, and the opening in ±1."""
        return self.tool_state_at(self.kinematics.forward(joints), joints)

    def tool_state_at(self, base_from_link: Array, joints: Array) -> Array:
        """`tool_state`, for a caller who already has the (..., links, 4, 4) frames."""
        tool = base_from_link[..., self._tool, :, :]
        state = np.empty((*joints.shape[:-1], ACTION_SIZE))
        state[..., :3] = tool[..., :3, 3]
        heading = (tool[..., None, :2, :3] * self._heading).sum((-2, -1))
        state[..., 3] = np.arctan2(heading[..., 1], heading[..., 0])
        state[..., 4] = 2 * (joints[..., self.gripper] - self._shut) / self._travel - 1
        return state

    def targets(self, joints: Array, action: Array) -> Array:
        """(..., joints) targets for (..., 5) actions, taken from the measured `joints`."""
        goal, now = np.clip(action, -1, 1, dtype=np.float64), self.tool_state(joints)[..., :4]
        # An arm that starts outside the box is drawn into it one step at a time.
        wanted = (now + self._reach * goal[..., :4]).clip(*self._box)
        goal[..., :4] = wanted.clip(now - self._reach, now + self._reach)
        return self.solve(goal, joints)

    def solve(self, tool_state: Array, near: Array | None = None) -> Array:
        """The joints for a `tool_state`, found from the joints `near` it, or else from home."""
        if near is None:
            home = np.broadcast_to(self.home, (*tool_state.shape[:-1], len(self.home)))
            near = self.solve(tool_state, home)
        cos, sin = np.cos(tool_state[..., 3, None]), np.sin(tool_state[..., 3, None])
        goal = np.zeros((*tool_state.shape[:-1], 4, 4))
        goal[..., 0, :3] = cos * self._down[0] - sin * self._down[1]
        goal[..., 1, :3] = sin * self._down[0] + cos * self._down[1]
        goal[..., 2, :3] = self._down[2]
        goal[..., :3, 3] = tool_state[..., :3]
        joints = self.kinematics.inverse(goal, near)
        joints[..., self.gripper] = self._shut + self._travel * (tool_state[..., 4] + 1) / 2
        return joints
