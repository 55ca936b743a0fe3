"""A path as joint targets at a fixed rate, which the motion guard follows without holding back."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_motion.guard import MotionGuard


def timed(path: ArrayLike, guard: MotionGuard, rate: float = 10.0) -> Array:
    """(ticks, joints) targets, one for each tick of `rate` Hz, along (N, joints) corners.

    Each edge has a trapezoid of speed within the guard's limits. Only the edges are known to be
    free, so the targets rest at each corner until the guard's smoothed commands have arrived.
    """
    corners = checked("the path", path, (None, len(guard.speed)))
    if not (len(corners) and 1 <= rate <= 1000):
        raise InputError(f"timing needs a path, and a rate from 1 to 1,000 Hz, not {rate}")
    ramp, targets = guard.settings.ramp, [corners[:1]]
    rest = int(np.ceil((ramp + guard.settings.smoothing) * rate))
    for start, end in pairwise(corners):
        cruise = (np.abs(end - start) / guard.speed).max()  # seconds, if it were all at full speed
        if cruise > 0:
            rise = min(ramp, np.sqrt(cruise * ramp))
            seconds = rise + cruise * ramp / rise
            # Rounding up to whole ticks slows the edge evenly.
            times = np.linspace(0, seconds, int(np.ceil(seconds * rate)) + 1)[1:]
            shares = _ramped(times, rise) - _ramped(times - (seconds - rise), rise)
            targets.append(start + np.outer(shares[:-1] / shares[-1], end - start))
            targets.append(np.tile(end, (1 + rest, 1)))
    return np.concatenate(targets)


def _ramped(times: Array, rise: float) -> Array:
    """The distance covered at a speed that rises evenly from 0 at time 0 to 1 at time `rise`."""
    return np.asarray(times.clip(0, rise) ** 2 / (2 * rise) + np.maximum(times - rise, 0))
