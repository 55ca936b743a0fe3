"""Pictures of solids and of clouds, as (H, W, 3) bytes, with no graphics driver."""

import numpy as np
from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, invert
from manivid3d_description.distance import nearest_solid, surface_normals
from manivid3d_description.render import render_depth
from manivid3d_description.solids import Solids
from manivid3d_perception.frames import columns, deproject

BACKGROUND = np.array([22, 26, 34], np.uint8)
_TABLE, _GRID = np.array([46, 54, 68], np.uint8), np.array([62, 72, 90], np.uint8)
_LIGHT = np.array([0.35, -0.45, 0.82])


def shade(
    picture: Array, solids: Solids, colours: Array, base_from_eye: Array, lens: Array
) -> None:
    """Draw lit solids, with (S, 3) `colours`."""
    depth = render_depth(solids, base_from_eye, lens, np.empty(picture.shape[:2], np.float32))
    xyz = columns(apply(base_from_eye, deproject(depth, lens)[depth.ravel() > 0]))
    nearest = nearest_solid(solids.kinds, solids.world_from_solid, solids.half_sizes, xyz)[1]
    light = 0.62 + 0.38 * np.clip(_LIGHT @ surface_normals(solids, xyz)[1], -1, 1)
    picture[depth > 0] = colours[nearest] * light[:, None]


def outline(
    picture: Array, solids: Solids, colour: ArrayLike, base_from_eye: Array, lens: Array
) -> None:
    """Draw the edge of the solids' silhouette."""
    drawn = render_depth(solids, base_from_eye, lens, np.empty(picture.shape[:2], np.float32)) > 0
    picture[(drawn != np.roll(drawn, 1, 0)) | (drawn != np.roll(drawn, 1, 1))] = colour


def table(base_from_eye: Array, lens: Array, size: int, scale: float = 1.0) -> Array:
    """A disc at z = 0, ruled every 10 cm, and `scale` times the size that suits the AIRBOT."""
    rays = deproject(np.ones((size, size)), lens) @ base_from_eye[:3, :3].T
    reach = -base_from_eye[2, 3] / np.minimum(rays[:, 2:], -1e-6)
    xy = base_from_eye[:2, 3] + reach * rays[:, :2]
    ruled = (np.abs((xy + 0.05) % 0.1 - 0.05) < 0.6 * reach / lens[0, 0]).any(1, keepdims=True)
    inside = np.linalg.norm(xy / scale - (0.2, 0), axis=1, keepdims=True) < 0.55
    return np.where(inside, np.where(ruled, _GRID, _TABLE), BACKGROUND).reshape(size, size, 3)


def project(points: Array, world_from_eye: Array, lens: Array) -> Array:
    """(N, 3) column, row and depth."""
    seen = apply(invert(world_from_eye), points) @ lens.T
    seen[:, :2] /= np.maximum(seen[:, 2:], 1e-6)
    return np.asarray(seen)


def splat(picture: Array, pixels: Array, colours: Array, dot: int) -> None:
    """Draw `project`ed points as squares of `dot` pixels, the nearest on top."""
    inside = ((pixels >= 0) & (pixels < [len(picture) - dot, len(picture) - dot, np.inf])).all(1)
    order = np.flatnonzero(inside)[np.argsort(-pixels[inside, 2])]
    rows, cols = np.divmod(np.arange(dot * dot), dot)
    u, v = pixels[order, :2].astype(int).T
    picture[v[:, None] + rows, u[:, None] + cols] = np.broadcast_to(colours, pixels.shape)[
        order, None
    ]


def ramp(values: Array, low: float, high: float) -> Array:
    """(N, 3) colours from blue through teal to pale yellow."""
    stops = np.array([[70, 105, 220], [50, 190, 200], [215, 240, 170]])
    return np.stack([np.interp(values, np.linspace(low, high, 3), c) for c in stops.T], axis=1)
