"""Finds the box or the bowl around a place, as the basin in which water would stand.

It goes by all points and not by objects, since the map may take each wall for an object.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from manivid3d_core.arrays import Array

_CELL = 0.01  # metres
_CELLS = 40  # to each side of the place; so a container is under 80 cm across
_LOWEST = 0.02  # metres over the table of a rim
_LEVELS = 0.01  # metres between the heights at which one is sought
_WALL = 3  # cells outside a basin that its wall may take
_SECTORS = 24  # directions in which a wall is sought around a place
_WIDEST_GAP = 7  # of them in a row that may have none
_FARTHER = 1.7  # the factor on the wall's usual distance beyond which a thing is outside
_SMALLEST = 6  # cells of a basin


class Container(NamedTuple):
    inside: Array
    """(N, 2) metres: the middles of the basin's cells, in the base frame."""
    rim: float
    """The height up to which its wall is closed."""

    @property
    def middle(self) -> Array:
        return np.asarray(self.inside.mean(0))

    def holds(self, points: Array, walls: bool = True) -> Array:
        """(N,): which of (N, 3) points lie in it or over it, or else in its `walls`."""
        gaps = np.abs(points[:, None, :2] - self.inside).max(2).min(1)
        return np.asarray(gaps <= _CELL * (0.5 + _WALL * walls))

    def spots(self, place: Array, count: int) -> Array:
        """(count, 2): a (3,) place, the middle, and then others that are spread around that."""
        spots, inner = [place[:2], self.middle], (self.inside + self.middle) / 2
        while len(spots) < count:
            spots.append(inner[np.square(inner[:, None] - spots).sum(2).min(1).argmax()])
        return np.array(spots)


def container_at(place: Array, points: Array, table: float) -> Container | None:
    """That whose inside or whose wall is at a (3,) place, among all things' (N, 3) points."""
    cells = np.rint((points[:, :2] - place[:2]) / _CELL).astype(int) + _CELLS
    near = ((cells >= 0) & (cells <= 2 * _CELLS)).all(1)
    tops = np.full((2 * _CELLS + 1,) * 2, table)
    np.maximum.at(tops, tuple(cells[near].T), points[near, 2])
    tops = ndimage.grey_dilation(tops, 3)  # Depth has holes.
    around = slice(_CELLS - _WALL, _CELLS + _WALL + 1)
    for rim in np.arange(
        tops.max() - _LEVELS / 2, max(table + _LOWEST, place[2] - 3 * _LEVELS), -_LEVELS
    ):
        walls = tops > rim
        basins, _ = ndimage.label(ndimage.binary_fill_holes(walls) & ~walls)
        own = basins[around, around].max() if walls[_CELLS, _CELLS] else basins[_CELLS, _CELLS]
        if own and (basins == own).sum() >= _SMALLEST:
            return Container(
                place[:2] + _CELL * (np.argwhere(basins == own) - _CELLS),
                float(rim),
            )
    return None


def container_around(place: Array, points: Array, table: float) -> Container | None:
    """As `container_at`, for a (3,) place that is said to be in one, whose wall need not all show.

    A thin wall that runs towards the camera is lost among the pixels at edges.
    """
    points = points[points[:, 2] > table + _LOWEST]
    x, y = (points - place).T[:2]
    sectors, distances = (
        (np.arctan2(y, x) / (2 * np.pi) * _SECTORS).round() % _SECTORS,
        np.hypot(x, y),
    )
    order = np.argsort(distances)
    hit, firsts = np.unique(sectors[order], return_index=True)
    if len(hit) < _SECTORS / 2:
        return None
    nearest = order[firsts]
    is_wall = distances[nearest] < min(_FARTHER * np.median(distances[nearest]), _CELL * _CELLS)
    hit, wall = hit[is_wall], points[nearest[is_wall]]
    if len(hit) < _SECTORS / 2 or np.diff(hit, append=hit[0] + _SECTORS).max() > _WIDEST_GAP:
        return None
    cells = place[:2] + _CELL * (np.argwhere(np.ones((2 * _CELLS + 1,) * 2)) - _CELLS)
    sides = ConvexHull(wall[:, :2], qhull_options="QJ").equations
    inside = cells[(cells @ sides[:, :2].T + sides[:, 2]).max(1) < -_CELL / 2]
    rim = np.median([points[np.hypot(*(points - each).T[:2]) < _CELL, 2].max() for each in wall])
    return Container(inside, float(rim)) if len(inside) >= _SMALLEST else None
