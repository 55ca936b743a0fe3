"""Which of the space in reach the camera has seen to be free, on a coarse grid."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.signatures import Bytes, Floats, Matrix, OutBytes
from manivid3d_perception.scene.view import BLANK, DEPTH, THING, Reach, View

_SIDE = 64  # cells along x and along y, across twice the reach
_TURNS = 8  # frames over which every cell is looked at once
_INSIDE = 2.5  # cells behind a thing's surface that are taken for its inside


class FreeSpace:
    """A cell stays free while it is hidden, unless a thing appears right in front of it."""

    def __init__(self, reach: Reach, table: float) -> None:
        self.cell = 2 * reach.radius / _SIDE
        """Metres."""
        self._corner = np.array([-reach.radius, -reach.radius, table])
        levels = max(int((reach.height + reach.radius - table) / self.cell), 1)
        self._free = np.zeros((_SIDE, _SIDE, levels), np.uint8)
        self._turn = 0

    def update(self, view: View) -> None:
        first = self._corner + self.cell / 2
        projection = view.pixel_from_base
        from_cell = np.column_stack([self.cell * projection[:, :3], projection @ (*first, 1)])
        self._turn = (self._turn + 1) % _TURNS
        turn = (0, 1) if view.is_new else (self._turn, _TURNS)
        image = view.layers[DEPTH], view.shows, view.width
        _carve(self._free.reshape(-1), from_cell, *image, self.cell, 3 * view.noise, *turn)

    def is_free(self, points: Array) -> Array:
        """(N,), for (N, 3) places in the base frame."""
        cells = np.floor((points - self._corner) / self.cell)
        inside = ((cells >= 0) & (cells < self._free.shape)).all(1)
        inside[inside] = self._free[tuple(cells[inside].astype(int).T)]
        return np.asarray(inside)


@finite_kernel
def _carve(
    free: OutBytes,
    from_cell: Matrix,
    depths: Floats,
    shows: Bytes,
    width: int,
    cell: float,
    noise: float,
    first: int,
    step: int,
) -> None:
    p, levels, height, half = from_cell, len(free) // _SIDE**2, len(shows) // width, _SIDE / 2
    for x in range(first, _SIDE, step):
        for y in range(_SIDE):
            within = np.sqrt(max(half**2 - (x + 0.5 - half) ** 2 - (y + 0.5 - half) ** 2, 0.0))
            for z in range(levels - int(half - within) if within else 0):
                depth = p[2, 0] * x + p[2, 1] * y + p[2, 2] * z + p[2, 3]
                near = 1 / max(depth, 1e-6)
                u = (p[0, 0] * x + p[0, 1] * y + p[0, 2] * z + p[0, 3]) * near + 0.5
                v = (p[1, 0] * x + p[1, 1] * y + p[1, 2] * z + p[1, 3]) * near + 0.5
                if depth > 0 and 0 <= u < width and 0 <= v < height:
                    i = np.uint64(int(v) * width + int(u))
                    beyond, own = depths[i] - depth, np.uint64((x * _SIDE + y) * levels + z)
                    if shows[i] != BLANK and beyond > cell / 2 + noise:
                        free[own] = 1
                    elif shows[i] >= THING and beyond > -_INSIDE * cell:
                        free[own] = 0
