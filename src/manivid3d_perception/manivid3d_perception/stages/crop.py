"""Depth cropping and plane removal: the only passes over a whole frame."""

import math

import numpy as np

from manivid3d_core.arrays import Array, Scalar
from manivid3d_core.compute import finite_kernel, kernel, subroutine
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_core.kernels.lanes import inlined
from manivid3d_core.kernels.signatures import Bytes, Floats, Indices, Matrix, Points, Vector, Words
from manivid3d_perception.stages.blocks import extent, lowest_bit

NO_PLANE = np.array([0.0, 0.0, 0.0, 1e3])
"""Stands in where there is no plane to remove: every point is far from it."""

_NEAR = np.float32(1e-6)  # metres; the least depth by which a kernel divides
_FAR = np.float32(1e3)  # metres; a larger coordinate is garbage
_RUN = 2048  # points that stay in the nearest cache while each plane is tested
_COLLECT = np.uint64(0x0102040810204080)  # a product's top byte gets a bit from each of 8 bytes


@subroutine
def _usable(x: Scalar, y: Scalar, z: Scalar, max_depth: Scalar) -> Scalar:
    return (z > 0) & (z <= max_depth) & (abs(x) + abs(y) < _FAR)


@kernel
def count_in_range(depths: Floats, max_depth: float) -> int:
    count, limit = np.int32(0), np.float32(max_depth)
    for i in range(len(depths)):
        count = np.int32(count + ((depths[i] > 0) & (depths[i] <= limit)))
    return count  # type: ignore[return-value]


def draw_cropped(xyz: Array, max_depth: float, jitter: Array) -> Array:
    """The points in range among one drawn from each of `len(jitter)` equal runs of the cloud."""
    return take_cropped(xyz, max_depth, spread(xyz.shape[1], jitter))


@kernel
def spread(total: int, jitter: Vector) -> Array:
    """An index from each of `len(jitter)` equal runs of so many."""
    picks, length = empty(len(jitter), np.uint32), total / max(len(jitter), 1)
    for run in range(len(jitter)):
        start, stop = int(run * length + 1e-7), int((run + 1) * length + 1e-7)
        picks[run] = start + int(jitter[run] * (stop - start))
    return picks


def take_cropped(xyz: Array, max_depth: float, indices: Array) -> Array:
    """Those of the indexed points that are in range."""
    some = take(xyz, indices)
    kept = off_plane(some, max_depth, NO_PLANE, 0.0)
    return some if len(kept) == len(indices) else take(some, kept)


def off_plane(xyz: Array, max_depth: float, plane: Array, margin: float) -> Array:
    """The indices of the points in range that are clear of a plane by `margin`."""
    return off_planes(xyz, max_depth, plane[None], np.array([margin]))


def off_planes(xyz: Array, max_depth: float, planes: Array, margins: Array) -> Array:
    """As `off_plane`, for (K, 4) planes and their (K,) margins. K is at least 1."""
    return flagged(_flag_clear(xyz, max_depth, planes, margins))


@kernel
def _flag_clear(xyz: Points, max_depth: float, planes: Matrix, margins: Vector) -> Array:
    total, limit = xyz.shape[1], np.float32(max_depth)
    keep = flags(total)
    for start in range(0, total, _RUN):
        for k in range(len(planes)):
            a, b, c = np.float32(planes[k, 0]), np.float32(planes[k, 1]), np.float32(planes[k, 2])
            d, least, first = np.float32(planes[k, 3]), np.float32(margins[k]), np.uint8(k == 0)
            for i in range(np.uint64(start), np.uint64(min(start + _RUN, total))):
                x, y, z = xyz[0, i], xyz[1, i], xyz[2, i]
                clear = _usable(x, y, z, limit) & (abs(a * x + b * y + c * z + d) > least)
                keep[i] = (keep[i] | first) & clear
    return keep


@inlined
def flags(count: int) -> Array:
    """At least `count` zero bytes, for `flagged`."""
    return zeros((count + 63) // 64 * 64, np.uint8)


def flagged(keep: Array) -> Array:
    """`np.flatnonzero`, 64 flags at a time: most of a frame is plane, and is skipped whole."""
    return _flagged(keep, keep.view(np.uint64))


@kernel
def _flagged(keep: Bytes, words: Words) -> Array:
    total = np.int32(0)
    for i in range(len(keep)):
        total = np.int32(total + keep[i])
    indices, count = empty(total, np.uint32), np.uint64(0)
    for run in range(len(keep) // 64):
        bits = np.uint64(0)
        for word in range(8):
            bits |= words[8 * run + word] * _COLLECT >> np.uint64(56) << np.uint64(8 * word)
        while bits:
            indices[count] = 64 * run + np.int64(lowest_bit(bits))
            count, bits = count + np.uint64(1), bits & (bits - np.uint64(1))
    return indices


@kernel
def take(xyz: Points, indices: Indices) -> Array:
    """`xyz[:, indices]`, several times quicker."""
    out = empty((3, len(indices)), np.float32)
    for i in range(len(indices)):
        j = indices[i]
        out[0, i], out[1, i], out[2, i] = xyz[0, j], xyz[1, j], xyz[2, j]
    return out


@finite_kernel
def field_of_view(xyz: Points) -> Array:
    """The least and greatest x/z, then y/z, of some valid points; zeros for none."""
    bounds, slopes = zeros(4, np.float64), empty((2, xyz.shape[1]), np.float32)
    for axis in range(2 if xyz.shape[1] else 0):
        for i in range(xyz.shape[1]):
            slopes[axis, i] = xyz[axis, i] / max(xyz[2, i], _NEAR)
        bounds[2 * axis], bounds[2 * axis + 1] = extent(slopes, axis, 0, xyz.shape[1])
    return bounds


def ray_density(xyz: Array, bounds: Array) -> float:
    """Of valid points within their `field_of_view`: the median over the cells that hold any."""
    left, right, top, bottom = bounds.tolist()
    side = max(min(int(math.sqrt(xyz.shape[1] / 24)), 32), 1)
    across, down = side / max(right - left, 1e-6), side / max(bottom - top, 1e-6)
    counts = _count_rays(xyz, side, left, top, across, down)
    held = np.sort(counts[counts > 0]).tolist() or [0]  # `np.median` takes longer than the kernel.
    return float((held[len(held) // 2] + held[(len(held) - 1) // 2]) / 2 * across * down)


@finite_kernel
def _count_rays(
    xyz: Points, side: int, left: float, top: float, across: float, down: float
) -> Array:
    """The points in each cell of a square grid, with `across` and `down` cells a unit of slope."""
    cells, counts = empty(xyz.shape[1], np.uint32), zeros(side * side, np.int32)
    zero, last = np.int32(0), np.int32(side - 1)
    for i in range(len(cells)):
        near = np.float32(1) / max(xyz[2, i], _NEAR)
        u = np.int32((xyz[0, i] * near - np.float32(left)) * np.float32(across))
        v = np.int32((xyz[1, i] * near - np.float32(top)) * np.float32(down))
        cells[i] = np.int32(min(max(v, zero), last) * np.int32(side)) + min(max(u, zero), last)
    for i in range(len(cells)):
        counts[cells[i]] += 1
    return counts
