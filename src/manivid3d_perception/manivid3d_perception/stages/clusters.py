"""Connected parts of a cloud."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_core.kernels.signatures import Points, Vector
from manivid3d_perception.stages.blocks import bounds

_SIDE = 126  # cells along each axis at most; a larger cloud gets larger cells


def clusters(xyz: Array, cell: float) -> tuple[Array, int]:
    """An (N,) label for each of some finite (3, N) points, and the number of labels.

    Points share a label if a chain of occupied cells, touching at least at corners, joins them.
    """
    if not xyz.size:
        return np.empty(0, np.int64), 0
    low, high = bounds(xyz)
    span = (high - low).tolist()
    cell = max(cell, max(span) / _SIDE)
    nx, ny, nz = (int(length / cell) + 4 for length in span)
    return _flood(xyz, low.astype(np.float64), cell, nx, ny, nz)


@finite_kernel
def _flood(xyz: Points, low: Vector, cell: float, nx: int, ny: int, nz: int) -> tuple[Array, int]:
    total = xyz.shape[1]
    grid, cells = zeros(nx * ny * nz, np.int32), empty(total, np.int64)
    for i in range(total):
        x, y = int((xyz[0, i] - low[0]) / cell), int((xyz[1, i] - low[1]) / cell)
        cells[i] = ((x + 1) * ny + y + 1) * nz + int((xyz[2, i] - low[2]) / cell) + 1
        grid[cells[i]] = -1
    stack, labels, count = empty(total + 1, np.int64), empty(total, np.int64), 0
    for i in range(total):
        if grid[cells[i]] < 0:
            count += 1
            grid[cells[i]], stack[0], depth = count, cells[i], 1
            while depth:
                depth -= 1
                here = stack[depth]
                for step in range(27):
                    other = here + ((step // 9 - 1) * ny + step // 3 % 3 - 1) * nz + step % 3 - 1
                    if grid[other] < 0:
                        grid[other], stack[depth], depth = count, other, depth + 1
        labels[i] = grid[cells[i]] - 1
    return labels, count
