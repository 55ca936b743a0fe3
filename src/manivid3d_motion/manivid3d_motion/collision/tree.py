"""A binary tree of boxes over a body's convex pieces, or over a cloud's points."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty
from manivid3d_core.kernels.lanes import address, least, load, most, store
from manivid3d_core.kernels.signatures import OutImage
from manivid3d_motion.collision.tables import BRANCH, FIRST, HIGH, KIND, NODE_SIZE

_SPATIAL_DEPTH = 40  # deeper branches are halved by count, which bounds the depth for any input
MAX_DEPTH = _SPATIAL_DEPTH + 24
"""Enough for all the nodes that a float32 can index."""


def leaves(low: Array, high: Array) -> Array:
    """(N, NODE_SIZE) nodes of the kind `BOX`, from their (N, 3) corners."""
    rows = np.zeros((len(low), NODE_SIZE), np.float32)
    rows[:, :3], rows[:, HIGH : HIGH + 3] = low, high
    return rows


@finite_kernel
def box_tree(items: OutImage, root: int) -> Array:
    """(2 N - 1, NODE_SIZE) nodes over N `items`, which it reorders. The first has index `root`."""
    nodes = empty((2 * len(items) - 1, NODE_SIZE), np.float32)
    pending = empty((MAX_DEPTH + 1, 4), np.int64)
    rows, out = address(items), address(nodes)
    pending[0, 0], pending[0, 1], pending[0, 2], pending[0, 3] = 0, 0, len(items), 0
    top = used = 1
    while top:
        top -= 1
        at, start, end, depth = pending[top, 0], pending[top, 1], pending[top, 2], pending[top, 3]
        low = high = load(rows, start * NODE_SIZE)
        for item in range(start + 1, end):
            row = load(rows, item * NODE_SIZE)
            low, high = least(low, row), most(high, row)
        store(out, at, high)
        if end - start == 1:
            continue
        x, y, z = out[at + HIGH], out[at + HIGH + 1], out[at + HIGH + 2]
        store(out, at, low)
        out[at + HIGH], out[at + HIGH + 1], out[at + HIGH + 2] = x, y, z
        out[at + FIRST] = root + used
        out[at + KIND] = BRANCH
        x, y, z = x - out[at], y - out[at + 1], z - out[at + 2]
        axis = 0 if x >= y and x >= z else 1 if y >= z else 2
        middle, split = out[at + axis] + out[at + HIGH + axis], start
        # Swapping every row avoids a branch that is hard to predict.
        for item in range(start, end):
            here = item * NODE_SIZE
            below = rows[here + axis] + rows[here + HIGH + axis] < middle
            row = load(rows, here)
            store(rows, here, load(rows, split * NODE_SIZE))
            store(rows, split * NODE_SIZE, row)
            split += below
        if not start < split < end or depth >= _SPATIAL_DEPTH:
            split = (start + end) // 2
        for child in range(2):
            pending[top, 0], pending[top, 3] = used * NODE_SIZE, depth + 1
            pending[top, 1], pending[top, 2] = (split, end) if child else (start, split)
            top, used = top + 1, used + 1
    return nodes
