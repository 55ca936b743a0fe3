"""Tells a working camera from one that is frozen or sends garbage, on a sample of each frame."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from manivid3d_core.arrays import Array
from manivid3d_core.compute import kernel
from manivid3d_core.errors import InputError
from manivid3d_core.kernels.signatures import Floats2D

FROZEN = "the camera is frozen"
REPEATED = f"{FROZEN}: it repeats a frame exactly, though the arm was told to move"
GARBAGE = "the camera sends garbage"

_SPOTS = np.sort(np.random.default_rng(0).random(4096))
_NEAREST = 0.02  # metres; no depth camera sees nearer, and random bytes are often tiny floats
_MIN_IN_RANGE = 0.01
_MAX_BEHIND = 0.1
_MIN_SMOOTH = 0.75  # real frames score over 0.95, and noise under 0.2
_BUFFERS = 8  # a stuck driver may cycle through its buffers, and not repeat just one
_VISIBLE = 0.003  # metres; no camera gives the same frame after the tool has moved this far
_UNRELATED = 0.1  # the correlation of neighbouring pixels; photographs score over 0.8


def stamp_fault(previous: float | None, stamp: float) -> str:
    """What is wrong, if anything, with a frame's stamp after the `previous` frame's."""
    advice = "" if stamp else "; its driver must stamp frames with their capture time"
    return f"{FROZEN}: its stamp stands still{advice}" if stamp == previous else ""


class CameraHealth:
    """Follows one camera. No verdict is latched: the first good frame passes."""

    def __init__(self, max_depth: float, allow_repeats: bool = False) -> None:
        self._max_depth, self._allow_repeats = max_depth, allow_repeats
        self._stamp: float | None = None
        self._recent: deque[bytes] = deque(maxlen=_BUFFERS)

    def check(self, stamp: float, cloud: Array, in_scan_order: bool) -> None:
        """Raise `InputError` unless the (N, 3) cloud, in optical axes, is a new view of a scene."""
        previous, self._stamp = self._stamp, stamp
        if fault := stamp_fault(previous, stamp):
            raise InputError(fault)
        depth = self.sample(cloud, in_scan_order)
        if not self._allow_repeats:
            if depth.tobytes() in self._recent:
                raise InputError(
                    f"{FROZEN}: it repeats a frame exactly; for a simulator without noise, "
                    "set allow_repeats"
                )
            self._recent.append(depth.tobytes())

    def sample(self, cloud: Array, in_scan_order: bool) -> Array:
        """Depths at the same spots of every frame. Raises `InputError` if they show no scene."""
        spots = _spots(len(cloud))
        depths: Array = cloud[:, 2][spots]
        seen, behind, near, smooth = _counted(depths, self._max_depth, 0.03)
        if behind > _MAX_BEHIND * seen:
            raise InputError(f"{GARBAGE}: many points lie behind it; is cloud_axes right?")
        if near < max(_MIN_IN_RANGE * len(spots), 2):
            cause = "are its units right?" if seen > 2 * near else "is it covered?"
            raise InputError(f"{GARBAGE}: almost no depth within {self._max_depth:g} m; {cause}")
        if not (smooth or (not in_scan_order and self._smooth_in_any_order(cloud, spots[:, 0]))):
            raise InputError(f"{GARBAGE}: neighbouring depths have nothing to do with each other")
        return depths[:, 0]

    def _smooth_in_any_order(self, cloud: Array, spots: Array) -> bool:
        """For clouds that a filter has reordered: neighbours are those on the nearest ray."""
        points = cloud[np.unique(spots)]
        in_range = (points[:, 2] > _NEAREST) & (points[:, 2] <= self._max_depth)
        points = points[in_range & np.isfinite(points).all(1)]
        if len(points) < 2:
            return False
        rays = points[:, :2] / points[:, 2:].astype(np.float64)
        nearest = KDTree(rays).query(rays, k=2)[1][:, 1]
        pairs = np.column_stack([points[:, 2], points[nearest, 2]])
        return _counted(pairs, self._max_depth, 0.1)[3]


class Repeats:
    """Finds a frozen camera among frames that have no stamps.

    A noiseless simulator repeats its frames while the arm rests, so a repeat alone proves nothing.
    """

    def __init__(self, tool_shift: Callable[[Array, Array], float]) -> None:
        """`tool_shift` gives the metres that the tools move between two joint vectors."""
        self._tool_shift = tool_shift
        self._recent: deque[_Frame] = deque(maxlen=_BUFFERS)

    def is_frozen(self, sample: Array, joints: Array, told_to_move: bool) -> bool:
        """For a sample of a frame, and the joint readings that came with it."""
        content = sample.tobytes()
        first = next((frame for frame in self._recent if frame.content == content), None)
        if first is None:
            self._recent.append(_Frame(content, joints.copy()))
            return False
        # The readings may have frozen with the frame. One repeat may be a command's delay.
        first.unheeded += told_to_move
        return self._tool_shift(first.joints, joints) > _VISIBLE or first.unheeded > 1


@dataclass
class _Frame:
    content: bytes
    joints: Array
    unheeded: int = 0
    """How often it has come again after a command to move."""


def is_noise(image: Array) -> bool:
    """Whether the neighbouring pixels of an (H, W, C) image that is not blank are unrelated."""
    rows = image[:: max(len(image) // 64, 1)].astype(np.float32)
    rows -= rows.mean((0, 1))
    alike = np.abs((rows[:, 1:] * rows[:, :-1]).sum((0, 1))).sum()
    return bool(alike < _UNRELATED * np.square(rows).sum())


@lru_cache(maxsize=8)
def _spots(points: int) -> Array:
    """(N, 2): the indices of some pairs of successive points."""
    pairs = max(points - 1, 0)
    firsts = np.arange(pairs) if pairs < len(_SPOTS) else (_SPOTS * pairs).astype(int)
    return np.column_stack([firsts, firsts + 1])


@kernel
def _counted(pairs: Floats2D, max_depth: float, slope: float) -> tuple[int, int, int, bool]:
    """Of the first depths of (N, 2) pairs: how many are valid, are behind the camera, and are in
    range; and whether most of those lie near their neighbour, where that has a depth.
    """
    seen = behind = near = both = close = 0
    for i in range(len(pairs)):
        depth, beside = pairs[i, 0], pairs[i, 1]
        valid = (abs(depth) > _NEAREST) & (abs(depth) < np.inf)
        in_range = (depth > _NEAREST) & (depth <= np.float32(max_depth))
        seen, behind, near = seen + valid, behind + (valid & (depth < 0)), near + in_range
        both += in_range & (abs(beside) < np.inf) & (beside != 0)
        close += in_range & (abs(depth - beside) < 0.01 + slope * depth)
    return seen, behind, near, close >= max(_MIN_SMOOTH * both, 1.0)
