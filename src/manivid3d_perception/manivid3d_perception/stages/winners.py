"""The kernels of `pooling`, apart so that a process which compiles them need not import PyTorch."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_core.kernels.signatures import Floats3D


@finite_kernel
def ball_winners(clouds: Floats3D, values: Floats3D, centres: int, radius: float) -> Array:
    """(B, centres, C): where each ball has its greatest (B, N, C) value; clouds are (B, 3, N)."""
    batch, total, channels = values.shape
    winners = zeros((batch, centres, channels), np.int32)
    best, squares = empty(channels, np.float32), empty(total, np.float32)
    members, limit = empty(total, np.int32), np.float32(radius * radius)
    for b in range(batch):
        for centre in range(centres):
            x, y, z = clouds[b, 0, centre], clouds[b, 1, centre], clouds[b, 2, centre]
            found, count = winners[b, centre], np.uint64(0)
            for i in range(total):
                u, v, w = clouds[b, 0, i] - x, clouds[b, 1, i] - y, clouds[b, 2, i] - z
                squares[i] = u * u + v * v + w * w
            for i in range(total):
                members[count] = i
                count += np.uint64(squares[i] <= limit)
            for c in range(channels):
                best[c] = -1e30
            for k in range(count):
                member = members[k]
                row = values[b, member]
                for c in range(channels):
                    found[c] = member if row[c] > best[c] else found[c]
                    best[c] = max(best[c], row[c])
    return winners


@finite_kernel
def nearest_indices(queries: Array, clouds: Array) -> Array:
    """(B, M): the nearest of (B, N, 3) points to each of (B, 3, M) queries."""
    nearest = empty((len(queries), queries.shape[2]), np.int32)
    best = empty(queries.shape[2], np.float32)
    for b in range(len(queries)):
        xyz, found = queries[b], nearest[b]
        xs, ys, zs = xyz[0], xyz[1], xyz[2]
        for i in range(len(xs)):
            best[i] = 1e30
        for j in range(clouds.shape[1]):
            x, y, z = clouds[b, j, 0], clouds[b, j, 1], clouds[b, j, 2]
            for i in range(len(xs)):
                square = (xs[i] - x) ** 2 + (ys[i] - y) ** 2 + (zs[i] - z) ** 2
                found[i] = np.int32(j) if square < best[i] else found[i]
                best[i] = min(best[i], square)
    return nearest
