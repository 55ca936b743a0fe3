"""The actions that would make an arm move as it was recorded, and where no action could."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import Robot
from manivid3d_motion.actions import AJAR, ControlSettings, ToolAction, ToolControl, ToolState
from manivid3d_motion.limits import MotionLimiter

# Tool states. A slower change a second, or a smaller range over a whole episode, is no motion.
_STILL = ToolState.of(np.full(3, 0.01), yaw=0.05, opening=0.3).array
_TWITCH = ToolState.of(np.full(3, 0.01), yaw=0.05, opening=0.2).array
# Even an arm that follows our own actions exceeds their limits, by up to these margins.
_OVERSPEED = 1.2  # times a full action, or the guard's speed
_OVERSHOOT = 0.01  # metres beyond the tool's box
_OVERTURN = 0.05  # radians beyond `max_yaw`
_TILT = np.radians(10)  # from pointing down
# These are openings, which run from -1 to 1.
_NOISE = 0.05  # a closing has not begun until the fingers have moved farther
_GIVE = 0.25  # fingers this near the end of their move have arrived
_CLOSES = 0.1  # the least move that counts as closing
_OPENS = 0.2  # the least that counts as opening; a held object can push the fingers apart


class Track(NamedTuple):
    """(N, joints) positions at N rising stamps, in seconds."""

    stamps: Array
    joints: Array

    def at(self, stamps: Array) -> Array:
        """Interpolated positions. A stamp beyond either end gets the positions at that end."""
        return np.column_stack([np.interp(stamps, self.stamps, one) for one in self.joints.T])

    def latest(self, stamps: Array) -> Array:
        """The index of the last row up to each stamp, or else 0."""
        return np.maximum(np.searchsorted(self.stamps, stamps, "right") - 1, 0)


class Motion:
    """Works on one episode: T + 1 stamps or (T + 1, joints) readings, for T steps."""

    def __init__(self, robot: Robot, settings: ControlSettings, lead: float | None) -> None:
        self._robot, self._settings = robot, settings
        self._control = ToolControl(robot, settings)
        self.period = 1 / settings.rate
        self._speeds, guard = MotionLimiter(robot).speed, settings.guard
        grips = self._control.grips
        lags = np.array([drive.damping / drive.stiffness for drive in robot.drives.values()])
        # The guard's command reaches a target after its smoothing, and after some braking (the
        # share is fitted in simulation). The servos trail that command.
        arrival = max(guard.smoothing, self.period) + guard.ramp / 5 + lags[~grips.mask].max()
        self.horizon = float(arrival) if lead is None else self.period + lead
        """Seconds after an action at which an arm in steady motion passes that action's target."""
        ends = [grips.opened(self._control.home, np.full(len(robot.arms), end)) for end in (-1, 1)]
        seconds = np.abs(ends[1] - ends[0]) / self._speeds
        travels = [seconds[grips.owners == arm].max() for arm in range(len(robot.arms))]
        self._grip_steps = 2 * self.period / np.array(travels)  # the most change in one step

    def moving(self, joints: Array) -> Array:
        """The indices of the steps in which a tool or a gripper moves."""
        states = self._states(joints).rows
        quick = np.abs(np.diff(states, axis=0)) > np.multiply(_STILL, self.period)
        return np.flatnonzero(quick.any((1, 2)) & (np.ptp(states, axis=0) > _TWITCH).any())

    def from_readings(self, stamps: Array, readings: Track) -> Array:
        """(T, 5 × arms) tool actions, unclipped, towards where the arm was `horizon` later."""
        joints = readings.at(stamps)
        actions = self._towards(self._ahead(stamps, readings), joints[:-1])
        for arm, openings in enumerate(self._control.grips.openings(joints).T):
            ToolAction(actions, arm).opening = intended_openings(openings, self._grip_steps[arm])
        return actions

    def from_commands(self, stamps: Array, readings: Track, commands: Track, paced: bool) -> Array:
        """(T, 5 × arms) tool actions, unclipped, towards the recorded commands.

        `paced` commands were made as ours are, one for each stamp. An arm may follow other commands
        more closely than our guard does, so that they lie too near its readings. Those are read
        later, by the delay with which they agree best with the motion.
        """
        ahead, arm = self._ahead(stamps, readings), ~self._control.grips.mask
        shifts = [0.0] if paced else np.arange(0, self.horizon, 0.01).tolist()
        goals = (commands.joints[commands.latest(stamps[:-1] + shift)] for shift in shifts)
        best = min(goals, key=lambda goal: np.square(goal - ahead)[:, arm].sum())
        return self._towards(best, readings.at(stamps[:-1]))

    def clipped(self, actions: Array) -> Array:
        """(T, size) float32, in the task's action space. A step too long keeps its direction."""
        fitted = ToolAction(actions.copy())
        fitted.limit_step()
        return fitted.array.clip(-1, 1).astype(np.float32)

    def misfits(self, stamps: Array, joints: Array, actions: Array) -> dict[str, int]:
        """How many steps lie outside the action space, for each cause that any does."""
        control, settings, tools = self._control, self._settings, self._robot.tools
        states, motions = self._states(joints[1:]), ToolAction(actions).motion
        # The base's z axis, as each tool sees it. An arm of five joints must lean in some places,
        # so a tool may also be tilted as our controller would tilt it there.
        postures = joints[1:], control.home, control.solve(states.array)
        up, *allowed = (control.kinematics.forward(one)[..., tools, 2, :3] for one in postures)
        shares = np.abs(np.diff(joints, axis=0)) / np.diff(stamps)[:, None] / self._speeds
        hasty = shares[:, ~control.grips.mask].max(1, keepdims=True) / settings.guard.speed
        lowest, highest = control.boxes.swapaxes(0, 1)
        beyond = np.maximum(lowest - states.position, states.position - highest).max(-1)
        flags = {
            "too_fast": np.maximum(np.abs(motions).max(-1), hasty) > _OVERSPEED,
            "tilted": np.maximum(*((up * one).sum(-1) for one in allowed)) < np.cos(_TILT),
            "outside": beyond > _OVERSHOOT,
            "turned": np.abs(states.yaw) > settings.max_yaw + _OVERTURN,
        }
        return {cause: int(flag.any(1).sum()) for cause, flag in flags.items() if flag.any()}

    def _states(self, joints: Array) -> ToolState:
        return ToolState(self._control.tool_state(joints))

    def _ahead(self, stamps: Array, readings: Track) -> Array:
        return readings.at(np.minimum(stamps[:-1] + self.horizon, stamps[-1]))

    def _towards(self, goals: Array, joints: Array) -> Array:
        goal, now, settings = self._states(goals), self._states(joints), self._settings
        actions = ToolAction(goal.array.copy())
        actions.step = (goal.position - now.position) / settings.step
        turn = (goal.yaw - now.yaw + np.pi) % (2 * np.pi) - np.pi
        actions.turn = turn / settings.turn if settings.turn else 0
        return actions.array


def intended_openings(measured: Array, speed: float) -> Array:
    """(T,) commands for T + 1 openings of a gripper that can move by `speed` in a step.

    Wherever a closing ends, it is taken to have met an object, and so to mean "shut" until the
    fingers open again. A move that is slow, or pauses, is followed until its end is near.
    """
    turns = _reversals(measured)
    ends = np.where(np.abs(measured) > 1 - _CLOSES, np.sign(measured), measured)
    closes_first = len(turns) > 1 and measured[turns[1]] < measured[turns[0]]
    holding = measured[0] < 1 - AJAR and not closes_first
    intended = np.full(len(measured) - 1, -1.0 if holding else ends[0])
    for first, last in pairwise(turns):
        leg = measured[first : last + 1]
        left, opens = np.abs(leg - leg[-1]), leg[-1] > leg[0]
        start = np.flatnonzero(np.abs(leg - leg[0]) <= (_OPENS if opens else _NOISE))[-1]
        arrival = np.argmax(left <= _GIVE)
        intended[first + start :] = ends[last] if opens else -1.0
        for step in range(start, arrival):
            if left[step] - _GIVE < speed * (arrival - step - 2):
                intended[first + step] = leg[step + 1]
        if opens:
            # Squeezing fingers move only once their command has come all the way back from shut.
            early = max(round((leg[start + 1] + 1) / speed) - 1, 0)
            intended[max(first + start - early, 0) : first + start] = intended[first + start]
    return intended


def _reversals(values: Array) -> list[int]:
    """The indices of the extremes between which `values` rise and fall by more than noise."""
    turns: list[int] = []
    low = high = direction = 0
    for index, value in enumerate(values):
        low = index if value < values[low] else low
        high = index if value > values[high] else high
        if direction <= 0 and value - values[low] > _OPENS:
            turns, direction, high = [*turns, low], 1, index
        elif direction >= 0 and values[high] - value > _CLOSES:
            turns, direction, low = [*turns, high], -1, index
    return [*turns, high if direction > 0 else low]
