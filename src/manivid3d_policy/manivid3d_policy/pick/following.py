"""Takes the arm along paths, a tick at a time, and notices when it does not get on."""

from collections.abc import Callable, Generator
from enum import Enum, auto
from itertools import pairwise
from typing import TypeAlias, TypeVar

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_motion.guard import MotionGuard
from manivid3d_policy.pick.moves import Moves

T = TypeVar("T")
Steps: TypeAlias = Generator[Array | str, None, T]
"""For each tick, the (joints,) that the arm is to head for, or why it is to wait."""

_PACE = 0.95  # the share of the guard's speeds at which targets run ahead
_LADEN = 0.25  # metres a second of a tool with a load, which a jolt would twist out of the fingers
_PATIENCE = 0.5  # seconds for which the guard may hold the arm back; noise does so for a moment
_ARRIVED = 0.01  # seconds from its target at full speed, within which a command has arrived
_SETTLING = 0.6  # seconds that the arm gets to catch up with its last command
_STILL = 0.001  # metres that a tool at rest moves in a tick
_SHORT = 0.006  # metres by which a tool at rest trails its command, if something stops it
_PRESSES = 0.3  # seconds of that, which no delay explains
_FARTHEST = 0.02  # metres by which a command may lead a tool that is coming down
_FINGERS_STILL = 0.0004  # metres that fingers at rest move in a tick
FIRM = 0.015  # metres by which a command is narrower than fingers that squeeze their hardest
_FINGERS_TIME = 3.0  # seconds that they get


class End(Enum):
    ARRIVED = auto()
    BLOCKED = auto()
    """By the guard."""
    PRESSING = auto()
    """Something that the camera did not show has stopped the hand."""
    CALLED_OFF = auto()


class Follower:
    """Its owner sets `readings` before each tick, and passes each target to the `guard`."""

    def __init__(self, moves: Moves, guard: MotionGuard, rate: float) -> None:
        self._moves, self._guard, self._rate = moves, guard, rate
        self.readings = self.command
        self.obstacle = ""
        """What last held the arm back."""
        self.doing = ""
        """The present stage, in a word or two."""
        self.path = np.empty((0, len(self.readings)))
        """The latest that it was given."""
        self.is_laden = False
        """Then the fingers stay shut, whatever a path says, and the tool goes gently."""
        self.ramp = 0.0
        """Seconds in which it then gathers speed, and loses it."""

    @property
    def command(self) -> Array:
        return np.array(self._guard.commands[0])

    @property
    def posture(self) -> Array:
        """Where a plan starts: the arm as it is told to be, and the fingers as they are."""
        return np.where(self._moves.jaws.fingers, self.readings, self.command)

    def travel(self, path: Array, goes_on: Callable[[], bool] = lambda: True) -> Steps[End]:
        """Only the edges are known to be free, so it rests at each corner."""
        self.path, speed = path, _LADEN if self.is_laden else np.inf
        for edge in pairwise(path):
            end = yield from self._along(np.linspace(*edge, 4), speed, goes_on, False)
            if end != End.ARRIVED:
                return end
        return End.ARRIVED

    def slide(
        self, path: Array, speed: float, goes_on: Callable[[], bool] = lambda: True
    ) -> Steps[End]:
        """Along a straight line of the tool, at so many metres a second."""
        self.path = path
        return self._along(path, speed, goes_on, True)

    def settle(self) -> Steps[End]:
        """Wait until the arm has caught up."""
        target = self.command
        for _ in range(round(_SETTLING * self._rate)):
            before = self._place(self.readings)
            yield target
            now = self._place(self.readings)
            if (
                min(np.linalg.norm(now - before), np.linalg.norm(now - self._place(target)))
                < _STILL
            ):
                break
        # An arm that sags is below its command, and one that has landed on something is above it.
        return End.PRESSING if (now - self._place(target))[2] > _SHORT else End.ARRIVED

    def grip(self, gap: float) -> Steps[None]:
        """Tell the fingertips to be so many metres apart, and wait until they rest."""
        jaws = self._moves.jaws
        target, start = jaws.opened(self.command, gap), jaws.gap(self.readings)
        for tick in range(round(_FINGERS_TIME * self._rate)):
            before, told = jaws.gap(self.readings), jaws.gap(self.command)
            yield target
            now = jaws.gap(self.readings)
            has_set_off = abs(now - start) > _FINGERS_STILL or tick > _PATIENCE * self._rate
            is_told = tick > 1 and told == jaws.gap(self.command)
            # Fingers that are to open rest until their command has passed what they hold.
            squeezes = is_told or (gap < start and now - jaws.gap(self.command) > FIRM)
            if abs(now - gap) < 0.002 < gap or (
                has_set_off and squeezes and abs(now - before) < _FINGERS_STILL
            ):
                return

    def _along(
        self, path: Array, speed: float, goes_on: Callable[[], bool], may_land: bool
    ) -> Steps[End]:
        moves, stuck, pressing = self._moves, 0, 0
        path = moves.jaws.opened(path, 0.0) if self.is_laden else path
        lengths = np.linalg.norm(np.diff(moves.tool(path)[:, :3, 3], axis=0), axis=1)
        times = np.maximum(
            (np.abs(np.diff(path, axis=0)) / moves.speed).max(1) / _PACE, lengths / speed
        )
        times = np.append(0, times.cumsum())
        ticks = _paced(times[-1], self.ramp * self.is_laden, self._rate)
        for tick in ticks:
            target = np.array([np.interp(tick, times, joint) for joint in path.T])
            near = _ARRIVED if tick == ticks[-1] else 0.9 / self._rate
            while True:
                before, command = self._place(self.readings), self.command
                yield target
                if not goes_on():
                    return End.CALLED_OFF
                now = self._place(self.readings)
                above = (now - self._place(command))[2] * may_land
                is_stopped = above > _SHORT and np.linalg.norm(now - before) < _STILL
                if (pressing := (pressing + 1) * bool(is_stopped)) >= _PRESSES * self._rate:
                    return End.PRESSING
                if is_stopped or above > _FARTHEST:  # To go on down would only press harder.
                    continue
                obstacle = self._guard.obstacle()
                if moves.seconds(self.command, target) < (_ARRIVED if obstacle else near):
                    break
                stuck += bool(obstacle or moves.seconds(self.command, command) < _ARRIVED / 10)
                if stuck > _PATIENCE * self._rate:
                    self.obstacle = obstacle or "the arm does not follow its commands"
                    return End.BLOCKED
        return End.ARRIVED

    def _place(self, joints: Array) -> Array:
        return self._moves.tool(joints)[:3, 3]


def _paced(seconds: float, ramp: float, rate: float) -> Array:
    """For each tick, how many `seconds` of a motion at full speed it has covered by then."""
    count = int(np.ceil((seconds + min(ramp, seconds)) * rate - 1e-6))
    middles = (np.arange(count) + 0.5) / rate
    speeds = np.minimum(np.minimum(middles, middles[::-1]) / max(ramp, 1e-6), 1)
    return np.asarray(seconds * speeds.cumsum() / max(speeds.sum(), 1e-6))
