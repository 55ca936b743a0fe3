"""First estimates of a camera's pose, for a robot that stands upright on a plane in view.

That leaves only its place and its heading, for which single points can vote. So this finds a small
arm that is seen end-on, whose few pairs of points are outvoted in `search`.
"""

import numpy as np
from scipy import ndimage

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, compose, from_xyz_rpy
from manivid3d_description.surface import Surface
from manivid3d_perception.pose.search import normal_frames, oriented, thinned
from manivid3d_perception.preprocess import Segmented

_HEADINGS = 24
_ALIKE = 0.8  # the least cosine between two normals of one surface
_LOWEST = 0.03  # metres over the plane
_PLANES = 2  # of the largest, which are tried
_CELLS = 200  # spacings of those points from under the camera, within which the robot may stand


def propose_standing(
    surface: Surface, segmented: Segmented, table: float, count: int, model_points: int = 900
) -> list[Array]:
    """Up to `count` (4, 4) `base_from_camera` for each plane, which is at the height `table`."""
    model, normals, spacing = thinned(surface, model_points)
    kept = model[:, 2] > table + _LOWEST
    model, normals = model[kept] - (0, 0, table), normals[kept]
    (points, frames), poses = oriented(segmented, spacing), []
    for plane in segmented.planes[:_PLANES] if len(points) and len(model) else ():
        level = compose(normal_frames(plane[None, :3])[0], (0, 0, plane[3]))
        seen = apply(level, points), frames[:, 2] @ level[:3, :3].T
        votes, corner = _votes(*seen, model, normals, spacing)
        for heading, *cell in _peaks(votes, count):
            turn = from_xyz_rpy((0, 0, table), (0, 0, -2 * np.pi * heading / _HEADINGS))
            poses.append(turn @ compose(np.eye(3), (*-spacing * (corner + cell), 0)) @ level)
    return poses


def _votes(
    points: Array, facing: Array, model: Array, normals: Array, spacing: float
) -> tuple[Array, Array]:
    """(headings, X, Y): how well the model fits with its base in each cell; and the first cell."""
    is_level = np.abs(points[:, 2, None] - model[:, 2]) < 0.7 * spacing
    is_level &= np.abs(facing[:, 2, None] - normals[:, 2]) < 0.5
    seen, own = np.nonzero(is_level & (np.hypot(*points.T[:2]) < _CELLS * spacing)[:, None])
    if not len(seen):
        return np.zeros((0, 0, 0)), np.zeros(2)
    # Furniture is low and wide, so a point says less the more there are at its height.
    weights = 1 / np.sqrt(np.bincount(own)[own] + 10.0)
    # As complex numbers, level vectors turn by a product.
    at, ahead, model, outwards = (
        each[:, :2] @ (1, 1j) for each in (points, facing, model, normals)
    )
    product, rise = ahead[seen] * outwards[own].conj(), facing[seen, 2] * normals[own, 2]
    turns = np.exp(2j * np.pi * np.arange(_HEADINGS) / _HEADINGS)
    along = np.column_stack([turns.real, turns.imag]) @ [product.real, product.imag]
    headings, pairs = np.nonzero(along > _ALIKE - rise)
    feet = (at[seen[pairs]] - turns[headings] * model[own[pairs]]) / spacing
    cells = np.rint([feet.real, feet.imag]).astype(int)
    corner = cells.min(1, initial=0)
    shape = _HEADINGS, *(cells.max(1, initial=0) - corner + 1)
    flat = np.ravel_multi_index((headings, *(cells - corner[:, None])), shape)
    return np.bincount(flat, weights[pairs], np.prod(shape)).reshape(shape), corner


def _peaks(votes: Array, count: int) -> list[tuple[int, ...]]:
    """The indices of the best, no two of them neighbours."""
    votes, peaks = ndimage.uniform_filter(votes, (1, 3, 3), np.float32, "constant"), []
    for _ in range(count * votes.any()):
        peaks.append(tuple(map(int, np.unravel_index(votes.argmax(), votes.shape))))
        heading, x, y = peaks[-1]
        beside = (heading + np.arange(-2, 3)) % _HEADINGS
        votes[beside, max(x - 4, 0) : x + 5, max(y - 4, 0) : y + 5] = 0
    return peaks
