"""Tells from joint readings alone that two publishers contradict each other.

Their messages interleave, so a joint seems to jump to another value and back. A simulator's reset
jumps once and stays, and noise is small beside the joint's usual scatter. Positions are in radians
or metres, and stamps in seconds.
"""

import math
from collections import deque
from collections.abc import Mapping

DISPUTED = 1.5
"""Seconds around a contradiction in which no reading is trusted. It outlasts a 1 Hz publisher."""

_MAX_SPEED = 10.0  # rad/s, which no arm's joint reaches
_MAX_ACCELERATION = 50.0  # rad/s², which only an impact exceeds
_IMPACTS = 3  # impacts within DISPUTED seconds, which are too many to be real
_LEAST_JUMP = 0.02  # rad; a coarse encoder flickers by up to a degree
_LEAST_SHARE = 0.1  # share of a joint's range, for grippers that travel only centimetres
_SCATTERS = 14  # a jump exceeds the median scatter by this factor, about 8 sigma of white noise
_FIRST_SCATTER = 0.004  # rad, assumed until the readings show their own
_MOST_SCATTER = 0.02  # rad, so that a jump of 0.3 rad always counts
_SCATTER_GAIN = 1.05  # factor by which each reading moves the running median


def too_fast(distance: float, seconds: float) -> bool:
    """Whether no joint can go that far in that time, whatever its noise."""
    return abs(distance) > _SCATTERS * _MOST_SCATTER + _MAX_SPEED * abs(seconds)


class Contradictions:
    """Follows readings in their order of arrival. `ranges` holds any joint's length of travel."""

    def __init__(self, ranges: Mapping[str, float] | None = None) -> None:
        self._ranges = ranges or {}
        self._joints: dict[str, _Joint] = {}

    def add(self, stamp: float, positions: Mapping[str, float]) -> str:
        """The contradiction that this message completes, in words, or an empty string."""
        found = ""
        for name, position in positions.items():
            if (joint := self._joints.get(name)) is None:
                least = min(_LEAST_JUMP, _LEAST_SHARE * self._ranges.get(name, math.inf))
                self._joints[name] = _Joint(stamp, position, least or _LEAST_JUMP)
            elif joint.jumped_back(stamp, position) and not found:
                found = name
        return found and (
            f"two publishers of joint states contradict each other: {found} jumps to and fro "
            "faster than an arm can move; stop the one that is not the arm's driver, which is "
            "often a joint_state_publisher"
        )


class _Joint:
    def __init__(self, stamp: float, position: float, least_jump: float) -> None:
        self._stamp, self._last, self._before_last = stamp, position, position
        self._least_jump, self._scatter = least_jump, _FIRST_SCATTER
        self._left_at, self._left_from, self._left_by = stamp, position, 0.0  # the latest jump
        self._impacts: deque[float] = deque(maxlen=4 * _IMPACTS)

    def jumped_back(self, stamp: float, position: float) -> bool:
        step, back = position - self._last, False
        noise = max(self._least_jump, _SCATTERS * self._scatter)
        if abs(step) > noise:
            height = min(abs(step), abs(self._left_by))
            if step * self._left_by < 0 and abs(position - self._left_from) < height / 2:
                # Both stamps are one publisher's, so the other's clock does not matter.
                back = self._impossible(stamp, height - noise, abs(stamp - self._left_at))
            self._left_at, self._left_from, self._left_by = self._stamp, self._last, step
        # Where two publishers take turns, one of the last two readings is from the same one.
        if min(abs(step), abs(position - self._before_last)) > self._scatter:
            self._scatter = min(self._scatter * _SCATTER_GAIN, _MOST_SCATTER)
        else:
            self._scatter = max(self._scatter / _SCATTER_GAIN, self._least_jump / _SCATTERS)
        self._stamp, self._last, self._before_last = stamp, position, self._last
        return back

    def _impossible(self, stamp: float, height: float, seconds: float) -> bool:
        """Whether a joint cannot have gone `height` away and come back within `seconds`."""
        if height <= _MAX_ACCELERATION * seconds**2 / 8:
            return False
        self._impacts.append(stamp)
        recent = sum(abs(stamp - earlier) <= DISPUTED for earlier in self._impacts)
        return recent >= _IMPACTS or height > _MAX_SPEED * seconds / 2
