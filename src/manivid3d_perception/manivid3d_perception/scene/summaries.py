"""Quick summaries of the map's points, which are (3 or more, N) float32 metres."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_core.kernels.signatures import Floats2D, Integers32, Vector
from manivid3d_perception.scene.segments import LABELS

_ABOVE_TOP = 0.12  # the share of an object's points that may lie above its measured top
_LEVEL = 0.002  # metres to which that top is measured
_LEVELS = 1024  # of which there are so many


@finite_kernel
def first_in_cell(xyz: Floats2D, cell: float) -> Array:
    """An (N,) mask. Cells that share a slot of its table may keep more than one point."""
    first, table = empty(xyz.shape[1], np.bool_), zeros(1 << 14, np.uint32)
    for k in range(len(first)):
        name = 1 << 30
        for axis in range(3):
            name += (int(np.floor(xyz[axis, k] / np.float32(cell))) & 1023) << (10 * axis)
        slot = np.uint32(name * 0x9E3779B1) >> np.uint32(18)
        first[k], table[slot] = table[slot] != name, name
    return first


@finite_kernel
def tally_labels(points: Floats2D, labels: Integers32, shown: int) -> tuple[Array, Array, Array]:
    """For each label: its points and those in view, its (2, 3) box, and its mean colour."""
    counts, boxes = zeros((LABELS, 2), np.int64), empty((LABELS, 2, 3), np.float64)
    colours = zeros((LABELS, 3), np.float64)
    for k in range(len(labels)):
        own = np.uint32(labels[k])
        for axis in range(3):
            at = np.float64(points[axis, k])
            boxes[own, 0, axis] = min(boxes[own, 0, axis], at) if counts[own, 0] else at
            boxes[own, 1, axis] = max(boxes[own, 1, axis], at) if counts[own, 0] else at
            colours[own, axis] += points[3 + axis, k]
        counts[own, 0] += 1
        counts[own, 1] += k < shown
    for label in range(LABELS):
        for axis in range(3):
            colours[label, axis] /= max(counts[label, 0], 1)
    return counts, boxes, colours


@finite_kernel
def upright_size(xyz: Floats2D, support: Vector) -> tuple[float, float]:
    """The height over the support and the width of (3, N) points, in metres."""
    heights, total = zeros(_LEVELS, np.int32), max(xyz.shape[1], 1)
    x = y = xx = yy = xy = 0.0
    for k in range(xyz.shape[1]):
        a, b = np.float64(xyz[0, k]), np.float64(xyz[1, k])
        x, y, xx, yy, xy = x + a, y + b, xx + a * a, yy + b * b, xy + a * b
        height = support[0] * a + support[1] * b + support[2] * xyz[2, k] + support[3]
        heights[min(max(int(height / _LEVEL), 0), _LEVELS - 1)] += 1
    level, above = _LEVELS, 0
    while level and above < _ABOVE_TOP * total:
        level -= 1
        above += heights[level]
    x, y = x / total, y / total
    xx, yy, xy = xx / total - x * x, yy / total - y * y, xy / total - x * y
    longest = (xx + yy) / 2 + np.sqrt((xx - yy) ** 2 / 4 + xy * xy)
    return (level + 0.5) * _LEVEL, np.sqrt(12 * max(longest, 0.0))  # of a bar with that variance
