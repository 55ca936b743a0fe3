"""Depth cropping, plane removal and thinning: the only passes over a whole frame."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import kernel

_FAR = np.float32(1e3)


@kernel
def _usable(x: float, y: float, z: float, max_depth: float) -> bool:
    return (z > 0) & (z <= max_depth) & (abs(x) + abs(y) < _FAR)  # type: ignore[return-value]


@kernel
def count_cropped(xyz: Array, max_depth: float) -> tuple[int, int]:
    """How many points are finite and in front of the camera, and how many of those are in range."""
    xs, ys, zs, limit = xyz[0], xyz[1], xyz[2], np.float32(max_depth)
    valid = cropped = np.int32(0)
    for i in range(len(xs)):
        valid = np.int32(valid + _usable(xs[i], ys[i], zs[i], _FAR))
        cropped = np.int32(cropped + _usable(xs[i], ys[i], zs[i], limit))
    return int(valid), int(cropped)


@kernel
def draw_cropped(xyz: Array, max_depth: float, jitter: Array) -> Array:
    """The points in range among one drawn from each of `len(jitter)` equal runs of the cloud."""
    out, count = np.empty((len(jitter), 3), np.float32), 0
    for run in range(len(jitter)):
        i = _pick(run, len(jitter), xyz.shape[1], jitter[run])
        out[count, 0], out[count, 1], out[count, 2] = xyz[0, i], xyz[1, i], xyz[2, i]
        count += _usable(xyz[0, i], xyz[1, i], xyz[2, i], np.float32(max_depth))
    return out[:count].T.copy()


@kernel
def _pick(run: int, runs: int, total: int, jitter: float) -> int:
    start, stop = run * total // runs, (run + 1) * total // runs
    return start + int(jitter * (stop - start))


@kernel
def off_plane(xyz: Array, max_depth: float, plane: Array, margin: float) -> Array:
    """The indices of the points in range that lie more than `margin` from a plane."""
    xs, ys, zs = xyz[0], xyz[1], xyz[2]
    a, b, c = np.float32(plane[0]), np.float32(plane[1]), np.float32(plane[2])
    d, limit, least = np.float32(plane[3]), np.float32(max_depth), np.float32(margin)
    keep = np.zeros((len(xs) + 7) // 8 * 8, np.uint8)
    total = np.int32(0)
    for i in range(len(xs)):
        x, y, z = xs[i], ys[i], zs[i]
        kept = _usable(x, y, z, limit) & (abs(a * x + b * y + c * z + d) > least)
        keep[i], total = kept, np.int32(total + kept)
    indices, count = np.empty(total + 1, np.int32), 0
    words = keep.view(np.uint64)  # most of a frame is plane, so skip it eight points at a time
    for word in range(len(words)):
        if words[word]:
            for i in range(8 * word, 8 * word + 8):
                indices[count] = i
                count += keep[i]
    return indices[:count]


@kernel
def thin(indices: Array, jitter: Array) -> Array:
    """One of each of `len(jitter)` equal runs: even like a stride, but with no pattern to alias."""
    out = np.empty(len(jitter), np.int32)
    for run in range(len(jitter)):
        out[run] = indices[_pick(run, len(jitter), len(indices), jitter[run])]
    return out


@kernel
def field_of_view(first: Array, second: Array) -> Array:
    """The least and greatest x/z, then y/z, over two clouds of cropped points."""
    bounds = np.zeros(4)
    for axis in range(2):
        low, high = _FAR, -_FAR
        for xyz in (first, second):
            for i in range(xyz.shape[1]):
                slope = xyz[axis, i] / xyz[2, i]
                low, high = min(low, slope), max(high, slope)
        bounds[2 * axis], bounds[2 * axis + 1] = low, high
    return bounds
