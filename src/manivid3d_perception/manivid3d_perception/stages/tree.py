"""A k-d tree with large leaves, so that its users scan runs of points with vector instructions."""

from typing import Any

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel

START, STOP, CHILD = range(3)


@finite_kernel
def build_tree(xyz: Array, leaf_size: int) -> tuple[Array, Array, Array, Array]:
    """Split finite (3, N) points at the middle of their longest side until runs are short.

    Returns the reordered (3, N) points, their (N,) original indices, (nodes, 3) rows of START,
    STOP and CHILD (the first of two, or 0 in a leaf), and the nodes' (nodes, 2, 3) bounding boxes.
    """
    total = xyz.shape[1]
    points, order = xyz.copy(), np.arange(total).astype(np.int32)
    xs, ys, zs, bits = points[0], points[1], points[2], points.view(np.int32)
    nodes, boxes = (
        np.empty((2 * total + 1, 3), np.int32),
        np.empty((2 * total + 1, 2, 3), np.float32),
    )
    nodes[0, START], nodes[0, STOP], node, count = 0, total, 0, 1
    while node < count:
        start, stop, axis, widest = nodes[node, START], nodes[node, STOP], 0, np.float32(0)
        for k in range(3):
            least, most = np.int32(0x7FFFFFFF), np.int32(-0x7FFFFFFF)
            for i in range(np.uint64(start), np.uint64(stop)):  # unsigned indices need no wrapping
                least, most = min(least, _rank(bits[k, i])), max(most, _rank(bits[k, i]))
            low, high = (
                np.int32(_rank(least)).view(np.float32),
                np.int32(_rank(most)).view(np.float32),
            )
            boxes[node, 0, k], boxes[node, 1, k] = low, high
            if high - low > widest:
                axis, widest = k, high - low
        nodes[node, CHILD] = 0
        if stop - start > leaf_size:
            middle = boxes[node, 0, axis] + widest / np.float32(2)
            split = np.uint64(start)
            for i in range(np.uint64(start), np.uint64(stop)):
                below = points[axis, i] < middle  # always swapping avoids an unpredictable branch
                xs[i], xs[split], ys[i], ys[split] = xs[split], xs[i], ys[split], ys[i]
                zs[i], zs[split], order[i], order[split] = zs[split], zs[i], order[split], order[i]
                split += np.uint64(below)
            cut = int(split) if start < int(split) < stop else (start + stop) // 2
            nodes[node, CHILD] = count
            nodes[count, START], nodes[count, STOP] = start, cut
            nodes[count + 1, START], nodes[count + 1, STOP] = cut, stop
            count += 2
        node += 1
    return points, order, nodes[:count], boxes[:count]


@finite_kernel
def _rank(bits: Any) -> Any:
    """A float's bits as an integer that sorts as it does, and back. Only integer extremes vectorise."""
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))
