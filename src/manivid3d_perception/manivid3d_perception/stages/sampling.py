"""Exact farthest-point sampling, and percentile normalisation."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_perception.stages.blocks import build_blocks, extent
from manivid3d_perception.stages.crop import flagged, flags

_ZERO = np.float32(0)
_LEAF = 128
_MIN_SCALE = 1e-3


def percentile_box(
    xyz: Array, percentile: float, counts: Array | None = None
) -> tuple[Array, float]:
    """The centre, and half the longest side, of the box between a percentile and its mirror.

    With `counts`, each point weighs as that many.
    """
    if not xyz.shape[1]:
        return np.zeros(3), 1.0
    return _box(xyz, np.ones(xyz.shape[1], np.float32) if counts is None else counts, percentile)


def farthest_points(xyz: Array, count: int, first: int = 0) -> Array:
    """The indices of up to `count` points, each the farthest from those before it.

    Every prefix of the result is a farthest-point sample too.
    """
    count = min(count, xyz.shape[1])
    if not count:
        return np.empty(0, np.int32)
    return _farthest(xyz, *build_blocks(xyz, _LEAF), count, first)


@finite_kernel
def _box(xyz: Array, counts: Array, percentile: float) -> tuple[Array, float]:
    """NumPy's percentiles. A histogram says where each lies, so only a bin or two is sorted."""
    total, centre, scale = len(counts), np.empty(3), _MIN_SCALE
    bins, chosen = np.empty(total, np.uint8), flags(total)
    for axis in range(3):
        (least, most), below = extent(xyz, axis, 0, total), np.zeros(257)
        rate = np.float32(255 / max(most - least, 1e-9))
        for i in range(total):
            bins[i] = np.int32((xyz[axis, i] - least) * rate)
        for i in range(total):
            below[bins[i] + 1] += counts[i]
        below, low, high = below.cumsum(), 0.0, 0.0
        for share in (percentile / 100, 1 - percentile / 100):
            rank = (below[-1] - 1) * share
            inner, outer = np.floor(rank), np.ceil(rank)
            first, last = (below <= inner).sum() - 1, (below <= outer).sum() - 1
            for i in range(total):
                chosen[i] = (bins[i] >= np.uint8(first)) & (bins[i] <= np.uint8(last))
            members, passed, a, b = flagged(chosen), below[first], 0.0, 0.0
            for member in members[xyz[axis][members].argsort()]:
                a = xyz[axis, member] if passed <= inner else a
                b = xyz[axis, member] if passed <= outer else b
                passed += counts[member]
            low, high = high, a + (b - a) * (rank - inner)
        centre[axis], scale = (low + high) / 2, max(scale, (high - low) / 2)
    return centre, scale


@finite_kernel
def _farthest(
    xyz: Array, points: Array, order: Array, starts: Array, limits: Array, count: int, first: int
) -> Array:
    """A new sample only changes the leaves that are nearer to it than their own farthest point."""
    leaves, size = len(starts) - 1, limits.shape[1]
    blocks, widest = np.zeros((leaves, 3, _LEAF), np.float32), np.zeros(size, np.float32)
    # Squared distances to the sample. They sort as their bits do, and integer extremes vectorise.
    gaps = np.zeros((leaves, _LEAF), np.int32)
    for leaf in range(leaves):
        start, widest[leaf] = np.uint64(starts[leaf]), 1e30
        for i in range(np.uint64(starts[leaf + 1] - starts[leaf])):
            blocks[leaf, 0, i], blocks[leaf, 1, i] = points[0, start + i], points[1, start + i]
            blocks[leaf, 2, i], gaps[leaf, i] = points[2, start + i], 0x7F000000
    chosen, stale = np.empty(count, np.int32), np.zeros(size, np.uint8)
    widest_bits, words = widest.view(np.int32), stale.view(np.uint64)
    chosen[0] = first
    for step in range(1, count):
        x, y, z = xyz[0, chosen[step - 1]], xyz[1, chosen[step - 1]], xyz[2, chosen[step - 1]]
        for leaf in range(size):
            a = max(limits[0, leaf] - x, x - limits[3, leaf], _ZERO)
            b = max(limits[1, leaf] - y, y - limits[4, leaf], _ZERO)
            c = max(limits[2, leaf] - z, z - limits[5, leaf], _ZERO)
            stale[leaf] = a * a + b * b + c * c < widest[leaf]
        for word in range(len(words)):
            if not words[word]:
                continue
            for leaf in range(8 * word, 8 * word + 8):
                if stale[leaf]:
                    top = np.int32(0)
                    for i in range(_LEAF):
                        a, b = blocks[leaf, 0, i] - x, blocks[leaf, 1, i] - y
                        c = blocks[leaf, 2, i] - z
                        gaps[leaf, i] = gap = min(
                            gaps[leaf, i], np.float32(a * a + b * b + c * c).view(np.int32)
                        )
                        top = max(top, gap)
                    widest_bits[leaf] = top
        top, winner, slot = np.int32(0), np.int32(0), np.int32(0)
        for leaf in range(size):
            top = max(top, widest_bits[leaf])
        if not top:  # only copies of chosen points are left
            return chosen[:step]
        for leaf in range(size):
            winner = max(winner, np.int32(leaf) if widest_bits[leaf] == top else np.int32(0))
        for i in range(_LEAF):
            slot = max(slot, np.int32(i) if gaps[np.uint32(winner), i] == top else np.int32(0))
        chosen[step] = order[starts[winner] + slot]
    return chosen
