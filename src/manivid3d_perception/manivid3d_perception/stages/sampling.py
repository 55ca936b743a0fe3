"""Exact farthest-point sampling, and percentile normalisation."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_perception.stages.tree import CHILD, START, STOP, build_tree

_ZERO = np.float32(0)
_LEAF = 128
_MIN_SCALE = 1e-3


def percentile_box(xyz: Array, percentile: float) -> tuple[Array, float]:
    """The centre, and half the longest side, of the box between a percentile and its mirror."""
    if not xyz.shape[1]:
        return np.zeros(3), 1.0
    ordered = np.sort(xyz, axis=1)  # several times quicker than np.percentile on these sizes
    index, share = divmod((xyz.shape[1] - 1) * percentile / 100, 1)
    inner, outer = min(int(index) + 1, xyz.shape[1] - 1), int(index)
    low = (1 - share) * ordered[:, outer] + share * ordered[:, inner]
    high = (1 - share) * ordered[:, -1 - outer] + share * ordered[:, -1 - inner]
    return (low + high).astype(np.float64) / 2, max(float((high - low).max()) / 2, _MIN_SCALE)


def farthest_points(xyz: Array, count: int, first: int = 0) -> Array:
    """The indices of up to `count` points, each the farthest from those before it.

    Every prefix of the result is a farthest-point sample too.
    """
    count = min(count, xyz.shape[1])
    if not count:
        return np.empty(0, np.int32)
    return _farthest(xyz, *build_tree(xyz, _LEAF), count, first)


@finite_kernel
def _farthest(
    xyz: Array, points: Array, order: Array, nodes: Array, boxes: Array, count: int, first: int
) -> Array:
    """A new sample only changes the leaves that are nearer to it than their own farthest point."""
    leaves = np.flatnonzero(nodes[:, CHILD] == 0)
    size = (len(leaves) + 31) // 32 * 32
    blocks = np.zeros((len(leaves), 3, _LEAF), np.float32)
    # Squared distances to the sample. They sort as their bits do, and integer extremes vectorise.
    gaps = np.zeros((len(leaves), _LEAF), np.int32)
    limits, widest = np.zeros((6, size), np.float32), np.zeros(size, np.float32)
    for leaf, node in enumerate(leaves):
        for axis in range(3):
            limits[axis, leaf], limits[3 + axis, leaf] = boxes[node, 0, axis], boxes[node, 1, axis]
            for i in range(nodes[node, STOP] - nodes[node, START]):
                blocks[leaf, axis, i] = points[axis, nodes[node, START] + i]
                gaps[leaf, i], widest[leaf] = 0x7F000000, 1e30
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
        chosen[step] = order[nodes[leaves[winner], START] + slot]
    return chosen
