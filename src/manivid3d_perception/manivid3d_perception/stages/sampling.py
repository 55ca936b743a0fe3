"""Exact farthest-point sampling, and percentile normalisation."""

import numpy as np

from manivid3d_core.arrays import Array, Scalar
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_core.kernels.lanes import WIDTH, address, inlined, load, lowest_bit, most, passing
from manivid3d_core.kernels.signatures import Floats, Floats2D, Integers32, Points
from manivid3d_perception.stages.blocks import bounds, build_blocks, ordered

_ZERO = np.float32(0)
_LEAF = 128  # points in a block, at most
_MIN_SCALE = 1e-3  # metres; a cloud of one point must not be divided by zero
_UNREACHED = 0x7F000000  # the bits of a squared distance that is larger than any real one


def percentile_box(
    xyz: Array, percentile: float, counts: Array | None = None
) -> tuple[Array, float]:
    """The centre, and half the longest side, of the box between a percentile and its mirror.

    With `counts`, each point weighs as that many.
    """
    if not xyz.shape[1]:
        return np.zeros(3), 1.0
    weights = np.ones(xyz.shape[1], np.float32) if counts is None else counts
    low, high = _percentiles(xyz, weights, bounds(xyz), percentile / 100)
    return (low + high) / 2, max(float((high - low).max()) / 2, _MIN_SCALE)


def farthest_points(xyz: Array, count: int, first: int = 0) -> Array:
    """The indices of up to `count` points, each the farthest from those before it.

    Every prefix of the result is a farthest-point sample too.
    """
    count = min(count, xyz.shape[1])
    if not count:
        return np.empty(0, np.int32)
    chosen, found = _farthest(xyz, *build_blocks(xyz, _LEAF), count, first)
    return chosen[:found]


@finite_kernel
def _percentiles(xyz: Points, counts: Floats, box: Floats2D, share: float) -> Array:
    """(2, 3): NumPy's quantile and its mirror. A histogram narrows each down to a bin or two."""
    total, ends = len(counts), empty((2, 3), np.float64)
    bins, members = empty(total, np.uint8), empty((2, total), np.float32)
    for axis in range(3):
        least, below = box[0, axis], zeros(257, np.float64)
        rate = np.float32(255 / max(np.float64(box[1, axis] - least), 1e-9))
        for i in range(total):
            bins[i] = np.int32((xyz[axis, i] - least) * rate)
        for i in range(total):
            below[bins[i] + 1] += counts[i]
        for i in range(256):
            below[i + 1] += below[i]
        for side in range(2):
            rank = (below[256] - 1) * abs(side - share)
            inner, outer = np.floor(rank), np.ceil(rank)
            first = last = size = 0
            for i in range(1, 257):
                first, last = first + (below[i] <= inner), last + (below[i] <= outer)
            for i in range(total):
                if np.uint8(bins[i] - first) <= np.uint8(last - first):
                    members[0, size], members[1, size] = xyz[axis, i], counts[i]
                    size += 1
            a = _ranked(members, size, inner - below[first])
            b = _ranked(members, size, outer - below[first])
            ends[side, axis] = a + (b - a) * (rank - inner)
    return ends


@inlined
def _bits(value: Scalar) -> Scalar:
    return np.float32(value).view(np.int32)


@inlined
def _ranked(members: Floats2D, size: int, rank: float) -> float:
    """Of values and their weights, in two rows: the least with more than `rank` at or below it.

    It bisects the values' bits, which vectorises as a sort cannot.
    """
    low, high = -(1 << 31), (1 << 31) - 1
    while low < high:
        half, weight = (low + high) >> 1, np.float32(0)
        for i in range(size):
            passed = ordered(_bits(members[0, i])) <= np.int32(half)
            weight += members[1, i] * np.float32(passed)
        low, high = (low, half) if weight > rank else (half + 1, high)
    return np.float64(np.int32(ordered(np.int32(low))).view(np.float32))


@finite_kernel
def _farthest(
    xyz: Points,
    points: Points,
    order: Integers32,
    starts: Integers32,
    limits: Floats2D,
    count: int,
    first: int,
) -> tuple[Array, int]:
    """A new sample only changes the leaves that are nearer to it than their own farthest point."""
    leaves, size = len(starts) - 1, limits.shape[1]
    blocks, widest = zeros((leaves, 3, _LEAF), np.float32), zeros(size, np.float32)
    # Squared distances to the sample. They sort as their bits do, and integer extremes vectorise.
    gaps = zeros((leaves, _LEAF), np.int32)
    for leaf in range(leaves):
        start, widest[leaf] = np.uint64(starts[leaf]), 1e30
        for i in range(np.uint64(starts[leaf + 1] - starts[leaf])):
            blocks[leaf, 0, i], blocks[leaf, 1, i] = points[0, start + i], points[1, start + i]
            blocks[leaf, 2, i], gaps[leaf, i] = points[2, start + i], _UNREACHED
    chosen, box = empty(count, np.int32), address(limits)
    chosen[0] = first
    for step in range(1, count):
        x, y, z = xyz[0, chosen[step - 1]], xyz[1, chosen[step - 1]], xyz[2, chosen[step - 1]]
        for base in range(0, size, WIDTH):
            a = most(most(load(box, base) - x, x - load(box, 3 * size + base)), 0)
            b = most(most(load(box, size + base) - y, y - load(box, 4 * size + base)), 0)
            c = most(most(load(box, 2 * size + base) - z, z - load(box, 5 * size + base)), 0)
            stale = passing(load(address(widest), base) - (a * a + b * b + c * c))
            while stale:
                near, stale = np.uint64(base + lowest_bit(stale)), stale & (stale - 1)
                top = np.int32(0)
                for i in range(_LEAF):
                    u, v, w = blocks[near, 0, i] - x, blocks[near, 1, i] - y, blocks[near, 2, i] - z
                    gaps[near, i] = gap = min(gaps[near, i], _bits(u * u + v * v + w * w))
                    top = max(top, gap)
                widest[near] = np.int32(top).view(np.float32)
        top, winner, slot = np.int32(0), np.int32(0), np.int32(0)
        for leaf in range(size):
            top = max(top, _bits(widest[leaf]))
        if not top:  # only copies of chosen points are left
            return chosen, step
        for leaf in range(size):
            winner = max(winner, np.int32(leaf) if _bits(widest[leaf]) == top else np.int32(0))
        for i in range(_LEAF):
            slot = max(slot, np.int32(i) if gaps[np.uint32(winner), i] == top else np.int32(0))
        chosen[step] = order[starts[winner] + slot]
    return chosen, count
