"""Twins of outlier removal. Each point searches outwards from its own place in the cloud.

Clouds keep their image's order, so neighbours come soon, and a warp's reads stay side by side.
"""

import math

import numpy as np
from numba import cuda, float32
from torch import Tensor

from manivid3d_core.arrays import Array
from manivid3d_core.cuda import Kernel, device_function
from manivid3d_core.errors import InputError
from manivid3d_perception.cuda.clouds import Clouds, point, squared_distance

MAX_NEIGHBOURS = 256

_ZERO, _AWAY = np.float32(0), np.float32(1e30)


def statistical_inliers(clouds: Clouds, neighbours: int, std_ratio: float) -> Tensor:
    """A (B, N) mask of the points whose neighbours are not unusually far away."""
    distance, filled = mean_neighbour_distance(clouds, neighbours), clouds.filled
    counts = clouds.counts[:, None]
    excess = (distance - distance.sum(1, keepdim=True) / counts.clamp(min=1)) * filled
    variance = excess.square().sum(1, keepdim=True) / (counts - 1).clamp(min=1)
    return filled & (excess <= std_ratio * variance.sqrt())


def mean_neighbour_distance(clouds: Clouds, neighbours: int) -> Tensor:
    """(B, N) metres, exact, and 0 for padding. A point is the first of its own neighbours."""
    if not 1 <= neighbours <= MAX_NEIGHBOURS:
        raise InputError(f"neighbours must be from 1 to {MAX_NEIGHBOURS}, not {neighbours}")
    means = clouds.xyz.new_zeros((len(clouds), clouds.capacity))
    _mean_distances(len(clouds), clouds.capacity, clouds.xyz, clouds.counts, neighbours, means)
    return means


@device_function
def _outwards(query: int, step: int, count: int) -> int:
    """Steps 0 to count - 1 visit every point once: +0, +1, -1, +2 and so on, in a ring."""
    index = query + ((step + 1) >> 1) if step & 1 else query - (step >> 1)
    return index + count if index < 0 else index - count if index >= count else index


@Kernel
def _mean_distances(xyz: Array, counts: Array, neighbours: int, means: Array) -> None:
    cloud, nearest = cuda.blockIdx.y, cuda.local.array(MAX_NEIGHBOURS, float32)
    count = counts[cloud]
    k = min(neighbours, count)
    for query in range(cuda.grid(1), count, cuda.gridsize(1)):
        here, worst, total = point(xyz, cloud, query), _AWAY, _ZERO
        for slot in range(k):
            nearest[slot] = _AWAY
        for step in range(count):
            square = squared_distance(xyz, cloud, _outwards(query, step, count), here)
            if square < worst:  # `nearest` is kept in order
                slot = k - 1
                while slot > 0 and nearest[slot - 1] > square:
                    nearest[slot] = nearest[slot - 1]
                    slot -= 1
                nearest[slot] = square
                worst = nearest[k - 1]
        for slot in range(k):
            total += math.sqrt(nearest[slot])
        means[cloud, query] = total / np.float32(k)
