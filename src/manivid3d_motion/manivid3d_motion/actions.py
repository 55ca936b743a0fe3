"""Tool states and actions, and the controllers that turn actions into joint targets.

Both travel as flat arrays of five numbers an arm. `ToolState` and `ToolAction` name those numbers.
"""

from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BeforeValidator, Field, field_validator

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError, unknown_name
from manivid3d_core.settings import Settings, listed
from manivid3d_core.transforms import from_xyz_rpy
from manivid3d_description.grips import Grips
from manivid3d_description.inverse_kinematics import FREEDOMS, InverseKinematics, levelled
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import Robot
from manivid3d_motion.envelope import hand_depths
from manivid3d_motion.guard import GuardSettings, ToolBox, tool_boxes

ARM_ACTIONS = 5
"""How many numbers each arm has in a tool state, and in a tool action."""
POSITION = slice(0, 3)
YAW = 3
OPENING = 4
OPEN = 1.0
SHUT = -1.0
SLIP = 0.1
"""The change of opening by which a gripper may give way and still be gripping."""
AJAR = 0.2
"""A gripper whose opening is farther than this from both ends may be holding something."""

# Metres between the lowest target and the guard's limit. The way to a target is straight in joint
# space, so the tool dips a little, and the guard would stop it rather than let it slide.
_DIP = 0.002
# A tool that goes round in circles winds a seven-joint arm's elbow into the joints' limits.
_FREE_DRIFT = 0.5  # radians of such motion, away from home, that are left alone
_RETURN = 0.05  # the share of a drift twice as large that each action takes back
_WIDEST_YAW = 3.0  # radians, short of the half turn at which a yaw changes its sign


class _Columns:
    """A named field of `_PerArm`. Reading it gives a view, and assigning writes into the array."""

    def __init__(self, columns: int | slice) -> None:
        self._columns = columns

    def __get__(self, owner: "_PerArm", _: type) -> Array:
        return owner.rows[..., self._columns]

    def __set__(self, owner: "_PerArm", value: ArrayLike) -> None:
        owner.rows[..., self._columns] = value


class _PerArm:
    """A view of a (..., 5 × arms) array, whose fields are (..., arms) or (..., arms, 3).

    With an `arm`, it is a view of that arm's numbers alone, and the fields have no axis of arms.
    """

    opening = _Columns(OPENING)
    """From `SHUT` to `OPEN`."""

    def __init__(self, array: Array, arm: int | None = None) -> None:
        self.array = self.rows = array
        if arm is None:
            self.rows = array.reshape(*array.shape[:-1], -1, ARM_ACTIONS)
        else:
            self.array = self.rows = array[..., ARM_ACTIONS * arm : ARM_ACTIONS * (arm + 1)]


class ToolState(_PerArm):
    """Where each downward-pointing tool is, and how far its gripper is open."""

    position = _Columns(POSITION)
    """Metres, in the base frame."""
    yaw = _Columns(YAW)
    """Radians about the vertical, from the tool's home heading."""
    pose = _Columns(slice(0, OPENING))
    """The position, then the yaw."""

    @classmethod
    def of(cls, position: Array, yaw: ArrayLike, opening: ArrayLike) -> Self:
        """One arm's states, from (..., 3) positions. The other fields are broadcast."""
        state = cls(np.empty((*position.shape[:-1], ARM_ACTIONS)), arm=0)
        state.position, state.yaw, state.opening = position, yaw, opening
        return state


class ToolAction(_PerArm):
    """How each tool is to move, and the opening that its gripper is to have. All are within ±1."""

    step = _Columns(POSITION)
    """Along the base frame's axes, in units of `ControlSettings.step`."""
    turn = _Columns(YAW)
    """About the vertical, in units of `ControlSettings.turn`."""
    motion = _Columns(slice(0, OPENING))
    """The step, then the turn."""

    def limit_step(self) -> None:
        """Shorten each step that exceeds ±1 on some axis. Unlike clipping, keep its direction."""
        self.step /= np.maximum(np.abs(self.step).max(-1, keepdims=True), 1)


def resting_action(tool: Array) -> Array:
    """The (..., 5 × arms) tool action that keeps a tool state as it is."""
    action = ToolAction(np.clip(tool, -1, 1, dtype=np.float64))
    action.motion = 0
    return action.array


_Heading = Annotated[float, Field(ge=-2, le=2)]


class ControlSettings(Settings):
    rate: float = Field(10.0, ge=1, le=50)
    """Actions per second. It must divide 50, the rate of the simulators' joint commands."""
    step: float = Field(0.03, gt=0, le=0.05)
    """Metres that a full action moves the tool along each axis."""
    turn: float = Field(0.15, ge=0, le=0.5)
    """Radians that a full action turns the tool."""
    max_yaw: float = Field(0.9, ge=0, le=_WIDEST_YAW)
    """Radians that the tool may turn from its home heading."""
    headings: Annotated[tuple[_Heading, ...], BeforeValidator(listed)] = Field((), max_length=16)
    """Radians by which the hand may also be turned, to fit beside things, and still do the task."""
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
        self.inverse = InverseKinematics(robot)
        self.home = np.array(robot.home)
        self.grips = Grips(robot)
        self.size = settings.action_size(len(robot.arms))
        """How many numbers an action has."""
        self.boxes = np.add(tool_boxes(robot, settings.workspace), (0, 0, settings.table))
        """(arms, 2, 3): the lowest and highest corner of each tool's box, clear of the table."""
        floors = settings.guard.table + settings.guard.clearance + _DIP + hand_depths(robot)
        self.boxes[..., 2] = np.maximum(self.boxes[..., 2], floors[:, None])
        yaw = min(settings.max_yaw + max(map(abs, settings.headings), default=0), _WIDEST_YAW)
        yaws = np.broadcast_to([[-yaw], [yaw]], (len(robot.arms), 2, 1))
        self._limits = np.append(self.boxes, yaws, axis=2).swapaxes(0, 1)
        self.full_motion = np.array([settings.step] * 3 + [settings.turn])
        """The change in a `ToolState.pose` that a `ToolAction.motion` of ones asks for."""
        self._tools = robot.tools
        chains = [[robot.links[i].joint for i in robot.chain(arm.tool)] for arm in robot.arms]
        self._own = [np.isin(robot.joint_names, [j.leader for j in c if j]) for c in chains]
        self._down = levelled(self.kinematics.forward(self.home)[self._tools])
        x, y, _ = self._down.swapaxes(0, 1)
        # Multiplied by a tool's rotation and summed, these give twice its yaw's cosine and sine.
        self._heading = np.moveaxis(np.array([[x, y], [-y, x]]), 2, 0)

    def tool_state(self, joints: Array) -> Array:
        """(..., 5 × arms): each tool's position and yaw in the base frame, and opening in ±1."""
        return self.tool_state_at(self.kinematics.forward(joints), joints)

    def tool_state_at(self, base_from_link: Array, joints: Array) -> Array:
        """`tool_state`, for a caller who already has the (..., links, 4, 4) frames."""
        tools = base_from_link[..., self._tools, :, :]
        heading = (tools[..., None, :2, :3] * self._heading).sum((-2, -1))
        yaw = np.arctan2(heading[..., 1], heading[..., 0])
        state = ToolState.of(tools[..., :3, 3], yaw, self.grips.openings(joints))
        return state.array.reshape(*joints.shape[:-1], ARM_ACTIONS * len(self._tools))

    def targets(self, joints: Array, action: Array, tool: Array | None = None) -> Array:
        """(..., joints) targets for (..., size) actions, taken from the measured `joints`.

        A caller who has their `tool_state` may give it.
        An action with no increment at all leaves the arms as they are, even outside their boxes.
        """
        asked = ToolAction(np.clip(action, -1, 1, dtype=np.float64))
        tool = self.tool_state(joints) if tool is None else tool
        now, moves = ToolState(tool).pose, asked.motion.any((-2, -1))
        # An arm that starts outside the box is drawn into it one step at a time.
        wanted = (now + self.full_motion * asked.motion).clip(*self._limits)
        goal = ToolState(asked.array)  # it keeps the opening that was asked for
        goal.pose = wanted.clip(now - self.full_motion, now + self.full_motion)
        solved = self.solve(goal.array, joints)
        return np.where(np.expand_dims(moves, -1) | self.grips.mask, solved, joints)

    def resting(self, tool: Array) -> Array:
        """The action that keeps a tool state as it is."""
        return resting_action(tool)

    def from_tool_action(self, action: Array, joints: Array) -> Array:
        """The action that comes nearest to increments of the tools, as a script gives them."""
        return action

    def nudge(self, action: Array, joints: Array) -> Array:
        """`from_tool_action` for one small motion, in which a tool that may lean keeps its lean."""
        return action

    def as_tool_action(self, action: Array, joints: Array) -> Array:
        """(..., 5 × arms), as rewards and the policy's memory read it."""
        return action

    def action_towards(self, goal: Array, now: Array, gain: float = 1.0) -> Array:
        """The tool action that goes a share `gain` of the way between two tool states, at most."""
        action = ToolAction(goal.copy())
        action.motion = gain * ToolState(goal - now).pose / np.maximum(self.full_motion, 1e-9)
        action.limit_step()
        return action.array.clip(-1, 1)

    def solve(self, tool_state: Array, near: Array | None = None) -> Array:
        """The joints for a `tool_state`, found from the joints `near` it, or else from home."""
        if near is None:
            home = np.broadcast_to(self.home, (*tool_state.shape[:-1], len(self.home)))
            near = self.solve(tool_state, home)
        states = ToolState(tool_state)
        for arm, down in enumerate(self._down):
            cos, sin = np.cos(states.yaw[..., arm, None]), np.sin(states.yaw[..., arm, None])
            goal = np.zeros((*tool_state.shape[:-1], 4, 4))
            goal[..., 0, :3] = cos * down[0] - sin * down[1]
            goal[..., 1, :3] = sin * down[0] + cos * down[1]
            goal[..., 2, :3] = down[2]
            goal[..., :3, 3] = states.position[..., arm, :]
            near = self.inverse.solve(goal, near, arm).joints
            if self._own[arm].sum() > FREEDOMS:
                near = near + self._drift_back(goal, near, arm)
        return self.grips.opened(near, states.opening)

    def _drift_back(self, goal: Array, joints: Array, arm: int) -> Array:
        """A change of `joints` towards home that leaves the tool at its `goal`."""
        drawn = joints + _RETURN * (self.home - joints) * self._own[arm]
        change = self.inverse.solve(goal, drawn, arm).joints - joints
        drift = np.linalg.norm(change, axis=-1, keepdims=True) / _RETURN
        return np.asarray(change * np.clip(drift / _FREE_DRIFT - 1, 0, 1))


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

    def targets(self, joints: Array, action: Array, tool: Array | None = None) -> Array:
        step = self.settings.joint_step
        turns, openings = np.split(np.clip(action, -1, 1), [len(self._moved)], axis=-1)
        change = np.clip(self.home - joints, -step, step) * turns.any(-1, keepdims=True)
        change[..., self._moved] = step * turns
        return self.grips.opened(joints + change, openings)

    def resting(self, tool: Array) -> Array:
        still = np.zeros((*tool.shape[:-1], len(self._moved)))
        return np.concatenate([still, ToolState(tool).opening.clip(-1, 1)], -1)

    def from_tool_action(self, action: Array, joints: Array) -> Array:
        return self._action_for(super().targets(joints, action) - joints, action)

    def nudge(self, action: Array, joints: Array) -> Array:
        motions = self.full_motion * ToolAction(np.clip(action, -1, 1)).motion
        tools, solved = self.kinematics.forward(joints)[self._tools], joints
        for arm, (goal, (*step, turn)) in enumerate(zip(tools, motions, strict=True)):
            goal[:3, :3] = from_xyz_rpy((0, 0, 0), (0, 0, turn))[:3, :3] @ goal[:3, :3]
            goal[:3, 3] += step
            solved = self.inverse.solve(goal, solved, arm).joints
        return self._action_for((solved - joints) * motions.any(), action)

    def _action_for(self, change: Array, action: Array) -> Array:
        """The action in the direction of a `change` of all joints, with a tool action's grips."""
        turns = change[..., self._moved] / self.settings.joint_step
        turns /= np.maximum(np.abs(turns).max(-1, keepdims=True), 1)
        return np.concatenate([turns, ToolAction(action).opening], -1)

    def as_tool_action(self, action: Array, joints: Array) -> Array:
        goal = self.tool_state(self.targets(joints, action))
        return self.action_towards(goal, self.tool_state(joints))


def control_for(robot: Robot, settings: ControlSettings) -> ToolControl:
    return (JointControl if settings.joints else ToolControl)(robot, settings)
