"""Tells a working camera from one that is frozen or sends garbage, on a sample of each frame."""

from collections import deque

import numpy as np
from scipy.spatial import KDTree

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError

FROZEN, GARBAGE = "the camera is frozen", "the camera sends garbage"

_SPOTS = np.sort(np.random.default_rng(0).random(4096))
_NEAREST = 0.02  # metres; no depth camera sees nearer, and random bytes are often tiny floats
_MIN_IN_RANGE = 0.01
_MAX_BEHIND = 0.1
_MIN_SMOOTH = 0.75  # real frames score over 0.95, and noise under 0.2
_BUFFERS = 8  # a stuck driver may cycle through its buffers, and not repeat just one


class Watch:
    """Follows one camera. No verdict is latched: the first good frame passes."""

    def __init__(self, max_depth: float, allow_repeats: bool = False) -> None:
        self._max_depth, self._allow_repeats = max_depth, allow_repeats
        self._stamp: float | None = None
        self._recent: deque[bytes] = deque(maxlen=_BUFFERS)

    @np.errstate(all="ignore")
    def check(self, stamp: float, cloud: Array, in_scan_order: bool) -> None:
        """Raise `InputError` unless the (N, 3) cloud, in optical axes, is a new view of a scene."""
        previous, self._stamp = self._stamp, stamp
        if stamp == previous:
            advice = "" if stamp else "; its driver must stamp frames with their capture time"
            raise InputError(f"{FROZEN}: its stamp stands still{advice}")
        pairs = max(len(cloud) - 1, 0)
        spots = np.arange(pairs) if pairs < len(_SPOTS) else (_SPOTS * pairs).astype(int)
        depth = cloud[spots, 2]
        near = spots[self._in_range(depth)]
        smooth = _smooth(cloud[near, 2], cloud[near + 1, 2], 0.03)
        if not (smooth or (not in_scan_order and _smooth_in_any_order(cloud[np.unique(near)]))):
            raise InputError(f"{GARBAGE}: neighbouring depths have nothing to do with each other")
        if not self._allow_repeats:
            if depth.tobytes() in self._recent:
                raise InputError(
                    f"{FROZEN}: it repeats a frame exactly; for a simulator without noise, "
                    "set allow_repeats"
                )
            self._recent.append(depth.tobytes())

    def _in_range(self, depth: Array) -> Array:
        seen = np.isfinite(depth) & (np.abs(depth) > _NEAREST)
        if (seen & (depth < 0)).sum() > _MAX_BEHIND * seen.sum():
            raise InputError(f"{GARBAGE}: many points lie behind it; is cloud_axes right?")
        near: Array = (depth > _NEAREST) & (depth <= self._max_depth)
        if near.sum() < max(_MIN_IN_RANGE * len(depth), 2):
            cause = "are its units right?" if seen.sum() > 2 * near.sum() else "is it covered?"
            raise InputError(f"{GARBAGE}: almost no depth within {self._max_depth:g} m; {cause}")
        return near


def _smooth(depth: Array, beside: Array, slope: float) -> bool:
    """Whether most depths lie near their neighbour's, where that has one."""
    both = np.isfinite(beside) & (beside != 0)
    close = np.abs(depth - beside) < 0.01 + slope * depth
    return bool(close.sum() >= max(_MIN_SMOOTH * both.sum(), 1))


def _smooth_in_any_order(points: Array) -> bool:
    """For clouds that a filter has reordered: neighbours are those on the nearest ray."""
    points = points[np.isfinite(points).all(1)].astype(np.float64)
    if len(points) < 2:
        return False
    rays = points[:, :2] / points[:, 2:]
    nearest = KDTree(rays).query(rays, k=2)[1][:, 1]
    return _smooth(points[:, 2], points[nearest, 2], 0.1)
