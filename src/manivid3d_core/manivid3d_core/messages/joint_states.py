"""Joint states from any number of messages, merged by name and interpolated joint by joint.

An arm and its gripper often have a driver each, with its own messages and rate. Positions are in
radians or metres, and stamps in seconds. Nothing here needs ROS.
"""

import bisect
from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.messages.joint_jumps import DISPUTED, Contradictions, too_fast

MAX_INTERVAL = 0.3
"""The most seconds between two readings to interpolate between: 5 Hz, with room for jitter."""
MAX_SKEW = 0.02
"""The most seconds for which a reading holds when no other lies beyond the moment asked for."""
MAX_LEAD = 1.0
"""The most seconds between the stamps of a frame and of a joint state that arrive together."""
ONE_CLOCK = "the camera and the arm must stamp with one clock"

_KEPT = 2000  # readings of each joint, which is 2 s at 1 kHz
_DISPUTES = 8  # disputes that are kept, since each publisher may stamp with its own clock


class JointHistory:
    """The latest readings of the joints in `names`. Vectors are in that order."""

    def __init__(
        self,
        names: Sequence[str],
        max_skew: float = MAX_SKEW,
        ranges: Mapping[str, float] | None = None,
    ) -> None:
        """`ranges` holds any joint's length of travel, by which a gripper's jumps are judged."""
        self._max_skew = max_skew
        self._stamps: dict[str, list[float]] = {name: [] for name in names}
        self._positions: dict[str, list[float]] = {name: [] for name in names}
        self._contradictions = Contradictions(ranges)
        self._disputes: deque[tuple[float, str]] = deque(maxlen=_DISPUTES)

    def add(self, stamp: float, positions: Mapping[str, float]) -> None:
        """Take some joints' positions, as `wire.joint_positions` gives them.

        A stamp that goes back overrules those joints' later ones, as after a jump of the clock.
        """
        if contradiction := self._contradictions.add(stamp, positions):
            self._disputes.append((stamp, contradiction))
        for name, position in positions.items():
            stamps, values = self._stamps[name], self._positions[name]
            place = bisect.bisect_left(stamps, stamp)
            stamps[place:], values[place:] = [stamp], [position]
            if len(stamps) > 2 * _KEPT:
                del stamps[:_KEPT], values[:_KEPT]

    def reaches(self, stamp: float) -> bool:
        """Whether every joint has a reading from that moment or later."""
        return all(stamps and stamps[-1] >= stamp for stamps in self._stamps.values())

    @property
    def interval(self) -> float:
        """Seconds within which the slowest joint's next reading is due, at most `MAX_INTERVAL`."""
        latest = [stamps[-4:] for stamps in self._stamps.values()]
        if any(len(stamps) < 2 for stamps in latest):
            return MAX_INTERVAL
        gaps = (s[i] - s[i - 1] for s in latest for i in range(1, len(s)))
        return min(max(gaps, default=0.0), MAX_INTERVAL)

    def contradiction(self, stamp: float) -> str:
        """Why the readings around that moment cannot be trusted, or an empty string."""
        return next((why for at, why in self._disputes if abs(stamp - at) <= DISPUTED), "")

    def latest(self, max_lag: float = MAX_INTERVAL) -> tuple[float, Array]:
        """The newest stamp, and each joint's last reading.

        Raises `InputError` if a joint has no reading, if its last is over `max_lag` seconds older
        than the newest, or if publishers contradict each other.
        """
        require_all(self._stamps)
        last = {name: stamps[-1] for name, stamps in self._stamps.items()}
        newest = max(last.values())
        if why := self.contradiction(newest):
            raise InputError(why)
        if late := [name for name, stamp in last.items() if newest - stamp > max_lag]:
            raise InputError(
                f"the last reading of {', '.join(late)} is {newest - last[late[0]]:.3f} s older "
                "than the other joints'; all must be published at 5 Hz or more, on one clock"
            )
        return newest, np.array([values[-1] for values in self._positions.values()])

    def at(self, stamp: float) -> Array:
        """Interpolated, but never extrapolated. `InputError` says why there is no answer."""
        if why := self.contradiction(stamp):
            raise InputError(why)
        return interpolate(self._stamps, self._positions, stamp, self._max_skew)


def require_all(stamps: Mapping[str, Sequence[float]]) -> None:
    """Raise an `InputError` that names the joints without a reading, if there are any."""
    if missing := [name for name, own in stamps.items() if not len(own)]:
        start = "no joint state has arrived with a" if len(missing) == len(stamps) else "no"
        raise InputError(f"{start} position for {', '.join(missing)}")


def interpolate(
    stamps: Mapping[str, Sequence[float]],
    positions: Mapping[str, Sequence[float]],
    stamp: float,
    max_skew: float,
) -> Array:
    """The joint vector at `stamp`, from each joint's rising stamps and its positions at them."""
    require_all(stamps)
    vector, stale = [], {}
    for name, own in stamps.items():
        index = bisect.bisect_left(own, stamp)
        after = min(index, len(own) - 1)
        before = after if own[after] == stamp else max(index - 1, 0)
        span, change = own[after] - own[before], positions[name][after] - positions[name][before]
        skew = min(abs(stamp - own[before]), abs(own[after] - stamp))
        if skew > max_skew and not 0 < span <= MAX_INTERVAL:
            stale[name] = skew
        elif too_fast(change, span):
            raise InputError(f"{name} jumped as the frame was taken, so its position is unknown")
        share = (stamp - own[before]) / span if span else 0.0
        vector.append(positions[name][before] + share * change)
    if stale:
        which = "joint state" if len(stale) == len(stamps) else f"reading of {', '.join(stale)}"
        raise InputError(
            f"the nearest {which} is {max(stale.values()):.3f} s from the frame, and max_skew is "
            f"{max_skew}; joints must be published at 5 Hz or more, and {ONE_CLOCK}"
        )
    return np.array(vector)
