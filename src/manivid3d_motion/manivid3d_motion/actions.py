"""The action spaces: increments of each downward-pointing tool, or of joints; then the openings."""

from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field, field_validator

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError, unknown_name
from manivid3d_core.settings import Settings, listed
from manivid3d_description.grips import Grips
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import Robot
from manivid3d_motion.envelope import hand_depths
from manivid3d_motion.guard import GuardSettings, ToolBox, tool_boxes

ARM_ACTIONS = 5
"""x, y, z and yaw increments in the base frame, then the opening (-1 shut, 1 open); all in ±1.

A robot's action, and its tool state, hold so many numbers for each arm in turn.
"""

# Metres between the lowest target and the guard's limit. The way to a target is straight in joint
# space, so the tool dips a little, and the guard would stop it rather than let it slide.
_DIP = 0.002


def by_arm(rows: Array) -> Array:
    """A (..., arms, 5) view of actions or tool states."""
    return rows.reshape(*rows.shape[:-1], -1, ARM_ACTIONS)


def resting_action(tool: Array) -> Array:
    """The (..., 5 × arms) tool action that keeps a tool state as it is."""
    return np.asarray(by_arm(np.clip(tool, -1, 1)) * (0, 0, 0, 0, 1)).reshape(tool.shape)


class ControlSettings(Settings):
    rate: float = Field(10.0, ge=1, le=50)
    """Actions per second. It must divide 50, the rate of the simulators' joint commands."""
    step: float = Field(0.03, gt=0, le=0.05)
    """Metres that a full action moves the tool along each axis."""
    turn: float = Field(0.15, ge=0, le=0.5)
    """Radians that a full action turns the tool."""
    max_yaw: float = Field(0.9, ge=0, le=3)
    """Radians that the tool may turn from its home heading."""
    workspace: ToolBox | None = None
    """The box that actions keep the tool in, as x, y, z twice; by default the robot's own."""
    table: float = Field(0.0, ge=-2, le=2)
    """Metres by which that box is raised, for a table at that height in the base frame."""
    start: tuple[float, ...] | None = None
    """Each tool's x, y, z, yaw and opening when a real arm goes home; by default the task's."""
    joints: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    """If any are named, actions are their increments, not the tool's; the others stay at home."""
    joint_step: float = Field(0.1, gt=0, le=0.25)
    """Radians that a full action turns such a joint."""
    guard: GuardSettings = GuardSettings()

    def action_size(self, arms: int) -> int:
        return len(self.joints) + arms if self.joints else ARM_ACTIONS * arms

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
        self.grips = Grips(robot)
        self.size = settings.action_size(len(robot.arms))
        """Of an action."""
        self.boxes = np.add(tool_boxes(robot, settings.workspace), (0, 0, settings.table))
        """(arms, 2, 3): the lowest and highest corner of each tool's box, clear of the table."""
        floors = settings.guard.table + settings.guard.clearance + _DIP + hand_depths(robot)
        self.boxes[..., 2] = np.maximum(self.boxes[..., 2], floors[:, None])
        yaws = np.broadcast_to([[-settings.max_yaw], [settings.max_yaw]], (len(robot.arms), 2, 1))
        self._limits = np.append(self.boxes, yaws, axis=2).swapaxes(0, 1)
        self._reach = np.array([settings.step] * 3 + [settings.turn])
        self._tools = robot.tools
        self._down = self.kinematics.forward(self.home)[self._tools, :3, :3]
        x, y, _ = self._down.swapaxes(0, 1)
        # To twice the yaw's cosine and sine.
        self._heading = np.moveaxis(np.array([[x, y], [-y, x]]), 2, 0)

    def tool_state(self, joints: Array) -> Array:
        """(..., 5 × arms): each tool's position and yaw in the base frame, and opening in ±1."""
        return self.tool_state_at(self.kinematics.forward(joints), joints)

    def tool_state_at(self, base_from_link: Array, joints: Array) -> Array:
        """`tool_state`, for a caller who already has the (..., links, 4, 4) frames."""
        tools = base_from_link[..., self._tools, :, :]
        state = np.empty((*tools.shape[:-2], ARM_ACTIONS))
        state[..., :3] = tools[..., :3, 3]
        heading = (tools[..., None, :2, :3] * self._heading).sum((-2, -1))
        state[..., 3] = np.arctan2(heading[..., 1], heading[..., 0])
        state[..., 4] = self.grips.openings(joints)
        return state.reshape(*joints.shape[:-1], ARM_ACTIONS * len(self._tools))

    def targets(self, joints: Array, action: Array) -> Array:
        """(..., joints) targets for (..., size) actions, taken from the measured `joints`.

        An action with no increment at all leaves the arms as they are, even outside their boxes.
        """
        goal = by_arm(np.clip(action, -1, 1, dtype=np.float64))
        now, moves = by_arm(self.tool_state(joints))[..., :4], goal[..., :4].any((-2, -1))
        # An arm that starts outside the box is drawn into it one step at a time.
        wanted = (now + self._reach * goal[..., :4]).clip(*self._limits)
        goal[..., :4] = wanted.clip(now - self._reach, now + self._reach)
        solved = self.solve(goal.reshape(np.shape(action)), joints)
        return np.where(np.expand_dims(moves, -1) | self.grips.mask, solved, joints)

    def resting(self, tool: Array) -> Array:
        """The action that keeps a tool state as it is."""
        return resting_action(tool)

    def from_tool_action(self, action: Array, joints: Array) -> Array:
        """The action that comes nearest to increments of the tools, as a script gives them."""
        return action

    def as_tool_action(self, action: Array, joints: Array) -> Array:
        """(..., 5 × arms), as rewards and the policy's memory read it."""
        return action

    def action_towards(self, goal: Array, now: Array, gain: float = 1.0) -> Array:
        """The tool action that goes that share of the way between two tool states, if it can."""
        action = by_arm(goal).copy()
        action[..., :4] = gain * by_arm(goal - now)[..., :4] / np.maximum(self._reach, 1e-9)
        action[..., :3] /= np.maximum(np.abs(action[..., :3]).max(-1, keepdims=True), 1)
        return action.clip(-1, 1).reshape(goal.shape)

    def solve(self, tool_state: Array, near: Array | None = None) -> Array:
        """The joints for a `tool_state`, found from the joints `near` it, or else from home."""
        if near is None:
            home = np.broadcast_to(self.home, (*tool_state.shape[:-1], len(self.home)))
            near = self.solve(tool_state, home)
        states = by_arm(tool_state)
        for arm, down in enumerate(self._down):
            cos, sin = np.cos(states[..., arm, 3:4]), np.sin(states[..., arm, 3:4])
            goal = np.zeros((*tool_state.shape[:-1], 4, 4))
            goal[..., 0, :3] = cos * down[0] - sin * down[1]
            goal[..., 1, :3] = sin * down[0] + cos * down[1]
            goal[..., 2, :3] = down[2]
            goal[..., :3, 3] = states[..., arm, :3]
            near = self.kinematics.inverse(goal, near, arm)
        return self.grips.opened(near, states[..., 4])


class JointControl(ToolControl):
    """The paper's actions: an increment of each of `settings.joints`, then each arm's opening.

    No box holds the tool but the guard's. The other joints go home while the named ones move.
    """

    def __init__(self, robot: Robot, settings: ControlSettings) -> None:
        super().__init__(robot, settings)
        names = robot.joint_names
        free = [name for name, grips in zip(names, self.grips.mask, strict=True) if not grips]
        for name in set(settings.joints) - set(free):
            raise unknown_name(f"arm joint of {robot.name} in control.joints:", name, free)
        if len(set(settings.joints)) < len(settings.joints):
            raise InputError("control.joints names a joint twice")
        self._moved = [names.index(name) for name in settings.joints]

    def targets(self, joints: Array, action: Array) -> Array:
        step = self.settings.joint_step
        turns, openings = np.split(np.clip(action, -1, 1), [len(self._moved)], axis=-1)
        change = np.clip(self.home - joints, -step, step) * turns.any(-1, keepdims=True)
        change[..., self._moved] = step * turns
        return self.grips.opened(joints + change, openings)

    def resting(self, tool: Array) -> Array:
        still = np.zeros((*tool.shape[:-1], len(self._moved)))
        return np.concatenate([still, by_arm(tool)[..., 4].clip(-1, 1)], -1)

    def from_tool_action(self, action: Array, joints: Array) -> Array:
        change = super().targets(joints, action) - joints
        turns = change[..., self._moved] / self.settings.joint_step
        turns /= np.maximum(np.abs(turns).max(-1, keepdims=True), 1)
        return np.concatenate([turns, by_arm(action)[..., 4]], -1)

    def as_tool_action(self, action: Array, joints: Array) -> Array:
        goal = self.tool_state(self.targets(joints, action))
        return self.action_towards(goal, self.tool_state(joints))


def control_for(robot: Robot, settings: ControlSettings) -> ToolControl:
    return (JointControl if settings.joints else ToolControl)(robot, settings)
