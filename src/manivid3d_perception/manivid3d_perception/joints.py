"""Joint readings, and what they were at the moment of a frame's capture."""

import bisect
from collections import deque
from operator import itemgetter

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_description.model import Robot


def plausible(robot: Robot, joints: Array) -> Array:
    """`joints`, unless one lies outside its range by more than the range itself."""
    for (name, drive), position in zip(robot.drives.items(), joints, strict=True):
        if not 2 * drive.lower - drive.upper <= position <= 2 * drive.upper - drive.lower:
            raise InputError(
                f"{name} reads {position:.3g}, and its range is {drive.lower:.3g} to "
                f"{drive.upper:.3g}; give radians and metres"
            )
    return joints


class JointHistory:
    """The latest readings. Stamps are in seconds."""

    def __init__(self, max_skew: float) -> None:
        self._max_skew = max_skew
        self._readings: deque[tuple[float, Array]] = deque(maxlen=2000)

    def add(self, stamp: float, joints: Array) -> None:
        """A stamp that goes back overrules later ones, as after a jump of the clock."""
        while self.reaches(stamp):
            self._readings.pop()
        self._readings.append((stamp, joints))

    def reaches(self, stamp: float) -> bool:
        """Whether there is a reading from that moment or later."""
        return bool(self._readings) and self._readings[-1][0] >= stamp

    def at(self, stamp: float) -> Array:
        """Interpolated, but never extrapolated. `InputError` if no reading is near enough."""
        if not self._readings:
            raise InputError("no joint state has arrived")
        index = bisect.bisect_left(self._readings, stamp, key=itemgetter(0))
        early, before = self._readings[max(index - 1, 0)]
        late, after = self._readings[min(index, len(self._readings) - 1)]
        if (skew := min(abs(stamp - early), abs(late - stamp))) > self._max_skew:
            raise InputError(
                f"the nearest joint state is {skew:.3f} s from the frame, and max_skew is "
                f"{self._max_skew}; the camera and the arm must stamp with the same clock"
            )
        share = (stamp - early) / (late - early) if late > early else 0.0
        return np.asarray(before + (after - before) * share)
