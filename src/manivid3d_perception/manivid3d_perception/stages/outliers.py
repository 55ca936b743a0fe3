"""Outlier removal."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import zeros
from manivid3d_core.kernels.signatures import Floats, Points
from manivid3d_perception.stages.neighbours import least_mean_distances, mean_distances
from manivid3d_perception.stages.thinning import Thinning, thin

_EXACT = 1e-5  # the tolerance of a mean distance, as a share of the farthest neighbour's
_ROUGH = 0.1  # the same for a thinned cloud, whose distances are rough anyway
_WORTH_GROUPING = 1024  # points; fewer are judged sooner one by one
_RUN = 128  # points that are counted between two tests for an early end


def statistical_inliers(
    xyz: Array, neighbours: int, std_ratio: float, thinning: Thinning | None = None, group: int = 1
) -> Array:
    """An (N,) mask of the points whose neighbours are not unusually far away.

    With `thinning`, it judges as if on the original cloud. With a `group` above 1, cells of about
    that many points are judged first, and only the points of suspect cells on their own. Both
    shortcuts err towards keeping.
    """
    total = xyz.shape[1]
    if total < 2:
        return np.ones(total, bool)
    thinning = thinning or Thinning(np.ones(total, np.float32), 0.0)
    k = min(neighbours, int(thinning.counts.sum()))
    if group == 1 or total < _WORTH_GROUPING:
        distance, limit = _distances_and_limit(xyz, thinning, k, std_ratio)
        return distance <= limit
    cells, merged, owners = thin(xyz, int(0.8 * total / group), int(1.2 * total / group), thinning)
    distance, limit = _distances_and_limit(cells, merged, k, std_ratio)
    inliers: Array = (distance <= limit).take(owners)
    suspects = (~inliers).nonzero()[0]
    inliers[suspects] = least_mean_distances(xyz, thinning.counts, suspects, k, 2 * limit) <= limit
    return inliers


def mean_neighbour_distance(xyz: Array, neighbours: int) -> Array:
    """(N,) metres. As in Open3D, a point counts as the first of its own neighbours."""
    return mean_distances(
        xyz, np.ones(xyz.shape[1], np.float32), min(neighbours, xyz.shape[1]), _EXACT
    )


def _distances_and_limit(
    xyz: Array, thinning: Thinning, k: int, std_ratio: float
) -> tuple[Array, float]:
    distance = mean_distances(xyz, thinning.counts, k, _ROUGH if thinning.cell else _EXACT)
    return distance, _limit(distance, thinning.counts, thinning.cell, k, std_ratio)


@finite_kernel
def _limit(distance: Floats, counts: Floats, cell: float, k: int, std_ratio: float) -> float:
    total = first = second = 0.0
    for i in range(len(distance)):
        # Thinning put a cell's points in one place. Spread over it, k of them lie this far off.
        hidden = (0.5 * cell) ** 2 * min(counts[i] / k, k / counts[i])
        square = np.float64(distance[i]) ** 2 + hidden
        total, second = total + counts[i], second + counts[i] * square
        first += counts[i] * np.sqrt(square)
    variance = max(second - first * first / total, 0.0) / (total - 1)
    # The first term allows for rounding where all are alike, the second for what thinning moved.
    return float((first / total + std_ratio * np.sqrt(variance)) * (1 + 1e-6) + 0.15 * cell)


@finite_kernel
def has_neighbours(xyz: Points, neighbours: int, radius: float) -> Array:
    """An (N,) mask of the points with that many others within `radius`.

    Statistics fail on the few points of a half-hidden object, so the policy's points use this.
    """
    total, limit = xyz.shape[1], np.float32(radius * radius)
    mask, runs = zeros(total, np.bool_), (total + _RUN - 1) // _RUN
    for query in range(total):
        x, y, z, count = xyz[0, query], xyz[1, query], xyz[2, query], np.int32(0)
        for step in range(runs):  # onwards in image order, where neighbours come soonest
            start = (query // _RUN + step) % runs * _RUN
            for i in range(np.uint64(start), np.uint64(min(start + _RUN, total))):
                square = (xyz[0, i] - x) ** 2 + (xyz[1, i] - y) ** 2 + (xyz[2, i] - z) ** 2
                count = np.int32(count + (square <= limit))
            if count > neighbours:  # it has counted itself
                mask[query] = True
                break
    return mask
