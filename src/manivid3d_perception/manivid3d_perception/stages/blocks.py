"""Cuts a cloud into compact blocks, which searches skip whole or scan with vector instructions."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from manivid3d_core.arrays import Array, Scalar
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_core.kernels.lanes import inlined
from manivid3d_core.kernels.signatures import Floats2D, Integers, Points

PADDING = 32
"""Boxes come in a multiple of this, and so many spare points follow the last: whole vectors."""
AWAY = np.float32(1e6)
"""Where spare points and boxes lie."""
lowest_bit: Scalar = trailing_zeros
"""In a kernel, the place of an integer's lowest set bit."""

_BITS = 10  # of each coordinate on the curve, and of each of the sort's three digits
_CELLS = 1 << _BITS


def build_blocks(xyz: Array, size: int) -> tuple[Array, Array, Array, Array]:
    """Sort finite (3, N) points along Morton's curve, and cut it where it jumps farthest.

    Returns the sorted points, their (N,) original indices, the (B + 1,) starts of the blocks, none
    longer than `size`, and their boxes as six rows: the least x, y and z, then the greatest.
    """
    points, order, starts, boxes, count = _cut(xyz, _sorted_keys(xyz, bounds(xyz)), size)
    return points, order, starts[: count + 1], boxes


@finite_kernel
def bounds(xyz: Points) -> Array:
    """(2, 3) float32: the least and the greatest coordinates of one or more finite points."""
    box = empty((2, 3), np.float32)
    for axis in range(3):
        box[0, axis], box[1, axis] = extent(xyz, axis, 0, xyz.shape[1])
    return box


@finite_kernel
def _cut(xyz: Points, keys: Integers, size: int) -> tuple[Array, Array, Array, Array, int]:
    total = xyz.shape[1]
    points, order = empty((3, total + PADDING), np.float32), empty(total, np.int32)
    for i in range(total):
        order[i] = j = np.uint32(keys[i])
        points[0, i], points[1, i], points[2, i] = xyz[0, j], xyz[1, j], xyz[2, j]
    for i in range(total, total + PADDING):
        points[0, i] = points[1, i] = points[2, i] = AWAY
    starts, count = zeros(total // (size // 4) + 2, np.int32), 0
    while starts[count] + size < total:
        best = 0  # how high a bit changes, then where
        for i in range(np.uint64(starts[count] + size // 4), np.uint64(starts[count] + size + 1)):
            best = max(best, (keys[i] ^ keys[i - np.uint64(1)]) >> 32 << 32 | np.int64(i))
        count += 1
        starts[count] = best & 0xFFFFFFFF
    count += 1
    starts[count] = total
    boxes = empty((6, (count + PADDING - 1) // PADDING * PADDING), np.float32)
    for axis in range(3):
        for block in range(count):
            low, high = extent(points, axis, starts[block], starts[block + 1])
            boxes[axis, block], boxes[3 + axis, block] = low, high
        for block in range(count, boxes.shape[1]):
            boxes[axis, block] = boxes[3 + axis, block] = AWAY
    return points, order, starts, boxes, count


@inlined
def extent(xyz: Points, axis: int, start: int, stop: int) -> tuple[Scalar, Scalar]:
    """The least and greatest of a run of one coordinate."""
    low, high = np.int32(0x7FFFFFFF), np.int32(-0x7FFFFFFF)
    for i in range(np.uint64(start), np.uint64(stop)):  # unsigned indices need no wrapping
        rank = ordered(np.float32(xyz[axis, i]).view(np.int32))
        low, high = min(low, rank), max(high, rank)
    return np.int32(ordered(low)).view(np.float32), np.int32(ordered(high)).view(np.float32)


@inlined
def ordered(bits: Scalar) -> Scalar:
    """A float's bits as an integer that sorts alike, and back. Only integer extremes vectorise."""
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))


@finite_kernel
def _sorted_keys(xyz: Points, box: Floats2D) -> Array:
    """Each point's place on the curve, above its index in the low 32 bits; by radix sort."""
    total = xyz.shape[1]
    x0, y0, z0 = box[0, 0], box[0, 1], box[0, 2]
    side = max(max(box[1, 0] - x0, box[1, 1] - y0), box[1, 2] - z0)
    scale = np.float32((_CELLS - 1) / max(np.float64(side), 1e-6))
    keys, spare = empty(total, np.int64), empty(total, np.int64)
    for i in range(total):
        x, y, z = (xyz[0, i] - x0) * scale, (xyz[1, i] - y0) * scale, (xyz[2, i] - z0) * scale
        keys[i] = np.int64(np.int32(_spread(x) | _spread(y) << 1 | _spread(z) << 2)) << 32 | i
    places = zeros((3, _CELLS), np.uint32)
    for i in range(total):
        for digit in range(3):
            places[digit, keys[i] >> (32 + _BITS * digit) & (_CELLS - 1)] += 1
    for digit in range(3):
        place = 0
        for value in range(_CELLS):
            places[digit, value], place = place, place + places[digit, value]
        for i in range(total):
            value = keys[i] >> (32 + _BITS * digit) & (_CELLS - 1)
            spare[places[digit, value]] = keys[i]
            places[digit, value] += 1
        keys, spare = spare, keys
    return keys


@inlined
def _spread(cell: Scalar) -> Scalar:
    """Ten bits, with two zeros after each."""
    bits = np.int32(cell) & (_CELLS - 1)
    bits = (bits | bits << 16) & 0x030000FF
    bits = (bits | bits << 8) & 0x0300F00F
    bits = (bits | bits << 4) & 0x030C30C3
    return (bits | bits << 2) & 0x09249249
