"""Statistical outlier removal, with exact nearest neighbours."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_perception.stages.tree import CHILD, START, STOP, build_tree

_ZERO, _AWAY = np.float32(0), np.float32(1e6)
_BLOCK = 32  # candidates are padded to whole vector loops


def statistical_inliers(xyz: Array, neighbours: int, std_ratio: float) -> Array:
    """An (N,) mask of the points whose neighbours are not unusually far away."""
    if xyz.shape[1] < 2:
        return np.ones(xyz.shape[1], bool)
    distance = mean_neighbour_distance(xyz, neighbours)
    return np.asarray(distance <= distance.mean() + std_ratio * distance.std(ddof=1))


def mean_neighbour_distance(xyz: Array, neighbours: int) -> Array:
    """(N,) metres. As in Open3D, a point counts as the first of its own neighbours."""
    return _mean_distances(*build_tree(xyz, 32), min(neighbours, xyz.shape[1]))


@finite_kernel
def _mean_distances(points: Array, order: Array, nodes: Array, boxes: Array, k: int) -> Array:
    """Each leaf gathers the points within a radius of it, and widens that until all are served."""
    total = points.shape[1]
    means, done = np.empty(total), np.zeros(total, np.bool_)
    near, squares = np.empty((3, total + _BLOCK), np.float32), np.empty(total + _BLOCK, np.float32)
    stack, xs, ys, zs = np.empty(len(nodes) + 1, np.int32), near[0], near[1], near[2]
    for leaf in range(len(nodes)):
        if nodes[leaf, CHILD]:
            continue
        start, stop, box = nodes[leaf, START], nodes[leaf, STOP], boxes[leaf]
        diagonal = _ZERO
        for axis in range(3):
            diagonal += (box[1, axis] - box[0, axis]) ** 2
        # The squared radius that holds k points, were the leaf a square patch of surface.
        guess = max(diagonal * np.float32(k / (6.0 * (stop - start))), np.float32(1e-6))
        reach, waiting = np.float32(1.6) * guess, stop - start
        while waiting:
            count = _gather(points, nodes, boxes, leaf, reach, stack, near)
            for query in range(start, stop):
                if done[query]:
                    continue
                x, y, z, within = points[0, query], points[1, query], points[2, query], np.int32(0)
                for i in range(count):
                    a, b, c = xs[i] - x, ys[i] - y, zs[i] - z
                    squares[i] = square = a * a + b * b + c * c
                    within = np.int32(within + (square <= reach))
                if within >= k:
                    means[order[query]] = _mean_of_smallest(squares, count, k, reach, within)
                    done[query], waiting = True, waiting - 1
            reach *= np.float32(2.5)
    return means


@finite_kernel
def _gather(
    points: Array, nodes: Array, boxes: Array, leaf: int, reach: float, stack: Array, near: Array
) -> int:
    """Copy to `near` every point within a squared distance of a leaf's box; the padded count."""
    x0, y0, z0 = boxes[leaf, 0, 0], boxes[leaf, 0, 1], boxes[leaf, 0, 2]
    x1, y1, z1 = boxes[leaf, 1, 0], boxes[leaf, 1, 1], boxes[leaf, 1, 2]
    stack[0], depth, count = 0, 1, np.uint64(0)
    while depth:
        depth -= 1
        node = stack[depth]
        a = max(x0 - boxes[node, 1, 0], boxes[node, 0, 0] - x1, _ZERO)
        b = max(y0 - boxes[node, 1, 1], boxes[node, 0, 1] - y1, _ZERO)
        c = max(z0 - boxes[node, 1, 2], boxes[node, 0, 2] - z1, _ZERO)
        if a * a + b * b + c * c > reach:
            continue
        if nodes[node, CHILD]:
            stack[depth], stack[depth + 1] = nodes[node, CHILD], nodes[node, CHILD] + 1
            depth += 2
            continue
        for i in range(np.uint64(nodes[node, START]), np.uint64(nodes[node, STOP])):
            x, y, z = points[0, i], points[1, i], points[2, i]
            a, b = max(x0 - x, x - x1, _ZERO), max(y0 - y, y - y1, _ZERO)
            c = max(z0 - z, z - z1, _ZERO)
            near[0, count], near[1, count], near[2, count] = x, y, z
            count += np.uint64(a * a + b * b + c * c <= reach)
    padded = (int(count) + _BLOCK - 1) // _BLOCK * _BLOCK
    for i in range(int(count), padded):
        near[0, i] = near[1, i] = near[2, i] = _AWAY
    return padded


@finite_kernel
def _mean_of_smallest(squares: Array, size: int, k: int, high: float, above: int) -> float:
    """The mean root of the k smallest of `size` squares, of which `above` ≥ k are at most `high`.

    It searches for a level with k values under it, because counting vectorises and sorting does
    not. On a surface the count grows in line with the level, so interpolation needs few passes.
    """
    low, below = _ZERO, 0
    for attempt in range(40):
        if above == k or high - low <= np.float32(1e-5) * high:
            break
        share = (k + 0.25 - below) / (above - below) if attempt < 5 else 0.5
        level, count = np.float32(low + (high - low) * share), np.int32(0)
        for i in range(size):
            count = np.int32(count + (squares[i] <= level))
        if count < k:
            low, below = level, int(count)
        else:
            high, above = level, int(count)
    edge, shortfall = np.sqrt(high), _ZERO
    for i in range(size):
        shortfall += max(edge - np.sqrt(squares[i]), _ZERO)
    return float(edge - shortfall / k)  # ties at the edge add nothing, however many


@finite_kernel
def has_neighbours(xyz: Array, neighbours: int, radius: float) -> Array:
    """An (N,) mask of the points with that many others within `radius`.

    Statistics fail on the few points of a half-hidden object, so the policy's points use this.
    """
    total, limit = xyz.shape[1], np.float32(radius * radius)
    mask = np.zeros(total, np.bool_)
    for query in range(total):
        x, y, z, count = xyz[0, query], xyz[1, query], xyz[2, query], 0
        for step in range(1, total):  # onwards in image order, where neighbours come soonest
            i = query + step if query + step < total else query + step - total
            count += (xyz[0, i] - x) ** 2 + (xyz[1, i] - y) ** 2 + (xyz[2, i] - z) ** 2 <= limit
            if count == neighbours:
                mask[query] = True
                break
    return mask
