"""Depth cropping and plane removal: the only passes over a whole frame."""

import numpy as np

from manivid3d_core.arrays import Array, Scalar
from manivid3d_core.compute import finite_kernel, kernel
from manivid3d_perception.stages.blocks import extent, lowest_bit

_NEAR, _FAR = np.float32(1e-6), np.float32(1e3)
_COLLECT = np.uint64(0x0102040810204080)


@kernel
def _usable(x: Scalar, y: Scalar, z: Scalar, max_depth: Scalar) -> Scalar:
    return (z > 0) & (z <= max_depth) & (abs(x) + abs(y) < _FAR)


@kernel
def count_cropped(xyz: Array, max_depth: float) -> tuple[int, int]:
    """How many points are finite and in front of the camera, and how many of those are in range."""
    xs, ys, zs, limit = xyz[0], xyz[1], xyz[2], np.float32(max_depth)
    valid = cropped = np.int32(0)
    for i in range(len(xs)):
        valid = np.int32(valid + _usable(xs[i], ys[i], zs[i], _FAR))
        cropped = np.int32(cropped + _usable(xs[i], ys[i], zs[i], limit))
    return int(valid), int(cropped)


def draw_cropped(xyz: Array, max_depth: float, jitter: Array) -> Array:
    """The points in range among one drawn from each of `len(jitter)` equal runs of the cloud."""
    return take_cropped(xyz, max_depth, spread(xyz.shape[1], jitter))


@kernel
def spread(total: int, jitter: Array) -> Array:
    """An index from each of `len(jitter)` equal runs of so many."""
    picks, length = np.empty(len(jitter), np.uint32), total / max(len(jitter), 1)
    for run in range(len(jitter)):
        start, stop = int(run * length + 1e-7), int((run + 1) * length + 1e-7)
        picks[run] = start + int(jitter[run] * (stop - start))
    return picks


@kernel
def take_cropped(xyz: Array, max_depth: float, indices: Array) -> Array:
    """Those of the indexed points that are in range."""
    some, keep, limit = take(xyz, indices), flags(len(indices)), np.float32(max_depth)
    for i in range(len(indices)):
        keep[i] = _usable(some[0, i], some[1, i], some[2, i], limit)
    return some if keep.sum() == len(indices) else take(some, flagged(keep))


@kernel
def off_planes(xyz: Array, max_depth: float, planes: Array, margins: Array) -> Array:
    """The indices of the points in range that are clear of K ≥ 1 planes by their (K,) margins."""
    xs, ys, zs, limit = xyz[0], xyz[1], xyz[2], np.float32(max_depth)
    keep = flags(len(xs))
    for k in range(len(planes)):
        a, b, c = np.float32(planes[k, 0]), np.float32(planes[k, 1]), np.float32(planes[k, 2])
        d, least, first = np.float32(planes[k, 3]), np.float32(margins[k]), np.uint8(k == 0)
        for i in range(len(xs)):
            x, y, z = xs[i], ys[i], zs[i]
            clear = _usable(x, y, z, limit) & (abs(a * x + b * y + c * z + d) > least)
            keep[i] = (keep[i] | first) & clear
    return flagged(keep)


def off_plane(xyz: Array, max_depth: float, plane: Array, margin: float) -> Array:
    """`off_planes`, for one."""
    return off_planes(xyz, max_depth, plane[None], np.array([margin]))


@kernel
def flags(count: int) -> Array:
    """At least `count` zero bytes, for `flagged`."""
    return np.zeros((count + 63) // 64 * 64, np.uint8)


@kernel
def flagged(keep: Array) -> Array:
    """`np.flatnonzero`, 64 flags at a time: most of a frame is plane, and is skipped whole."""
    words, total = keep.view(np.uint64), np.int32(0)
    for i in range(len(keep)):
        total = np.int32(total + keep[i])
    indices, count = np.empty(total, np.uint32), np.uint64(0)
    for run in range(len(keep) // 64):
        bits = np.uint64(0)
        for word in range(8):  # the product's top byte collects a bit from each of eight bytes
            bits |= words[8 * run + word] * _COLLECT >> np.uint64(56) << np.uint64(8 * word)
        while bits:
            indices[count] = 64 * run + np.int64(lowest_bit(bits))
            count, bits = count + np.uint64(1), bits & (bits - np.uint64(1))
    return indices


@kernel
def take(xyz: Array, indices: Array) -> Array:
    """`xyz[:, indices]`, several times quicker."""
    out = np.empty((3, len(indices)), np.float32)
    for i in range(len(indices)):
        j = np.uint32(indices[i])
        out[0, i], out[1, i], out[2, i] = xyz[0, j], xyz[1, j], xyz[2, j]
    return out


@finite_kernel
def field_of_view(xyz: Array) -> Array:
    """The least and greatest x/z, then y/z, of some valid points; zeros for none."""
    bounds, slopes = np.zeros(4), np.empty((2, xyz.shape[1]), np.float32)
    for axis in range(2 if xyz.shape[1] else 0):
        for i in range(xyz.shape[1]):
            slopes[axis, i] = xyz[axis, i] / max(xyz[2, i], _NEAR)
        bounds[2 * axis], bounds[2 * axis + 1] = extent(slopes, axis, 0, xyz.shape[1])
    return bounds


@finite_kernel
def ray_density(xyz: Array, bounds: Array) -> float:
    """Of valid points within their `field_of_view`: the median over the cells that hold any."""
    side = max(min(int(np.sqrt(xyz.shape[1] / 24)), 32), 1)
    across, down = side / max(bounds[1] - bounds[0], 1e-6), side / max(bounds[3] - bounds[2], 1e-6)
    a, b, left, top = (
        np.float32(across),
        np.float32(down),
        np.float32(bounds[0]),
        np.float32(bounds[2]),
    )
    cells, counts = np.empty(xyz.shape[1], np.uint32), np.zeros(side * side, np.int32)
    last = np.int32(side - 1)
    for i in range(len(cells)):
        near = np.float32(1) / max(xyz[2, i], _NEAR)
        u = min(max(np.int32((xyz[0, i] * near - left) * a), np.int32(0)), last)
        v = min(max(np.int32((xyz[1, i] * near - top) * b), np.int32(0)), last)
        cells[i] = np.int32(v * np.int32(side)) + u
    for cell in cells:
        counts[cell] += 1
    return np.median(counts[counts > 0]) * across * down if len(cells) else 0.0
