"""A robot's shapes as convex pieces with few vertices, which together hold the shapes."""

from functools import lru_cache
from itertools import product

import numpy as np
from scipy.spatial import ConvexHull

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply
from manivid3d_description.model import Shape

TOLERANCE = 0.0003
"""Metres by which a piece may stand out from the convex hull that it replaces."""

_CUBE = np.array(list(product((-1.0, 1.0), repeat=3)))
_ROOM = 1e-6  # metres of thickness that give a flat set of points an inside
_SIDES = 32  # of the prism around a cylinder, which is then 0.5% wider
_MOST_PIECES = 6  # for one mesh; enough to free the space between a palm and a fixed jaw
_SAVING = 0.04  # the share of a mesh's convex volume that one more piece must save
_CUTS = (0.2, 0.35, 0.5, 0.65, 0.8)  # shares of a piece's length at which it may be cut
_SAMPLES = 1500  # points on a piece by which its cuts are compared


@lru_cache(maxsize=1024)
def convex_pieces(shape: Shape, concave: bool) -> list[Array]:
    """(V, 3) vertices of each piece, in the link's frame. A `concave` mesh may give several."""
    if shape.mesh is None:
        pieces = [_around_primitive(shape)]
    else:
        vertices = shape.mesh.vertices.astype(np.float64) * shape.half_size
        parts = _cut_up(vertices[shape.mesh.faces]) if concave else [vertices]
        pieces = [hull_around(part.reshape(-1, 3)) for part in parts]
    return [apply(shape.link_from_shape, piece) for piece in pieces]


def hull_around(points: Array) -> Array:
    """(V, 3) vertices whose hull holds (N, 3) points, and is within `TOLERANCE` of theirs."""
    if len(points) < 4 or np.linalg.svd(points - points.mean(0), compute_uv=False)[2] < _ROOM:
        points = (points[:, None] + _ROOM * _CUBE).reshape(-1, 3)
    points = points[ConvexHull(points, qhull_options="Q12").vertices]
    evened = np.linalg.svd(points - points.mean(0), full_matrices=False)[0]
    chosen = np.unique(np.argmax(evened @ np.vstack([_CUBE, np.eye(3), -np.eye(3)]).T, axis=0))
    for _ in range(
        2
    ):  # A few far points may be all that were chosen, and lie in a line or a plane.
        across = points @ np.linalg.svd(points[chosen] - points[chosen].mean(0))[2][2]
        chosen = np.union1d(chosen, [across.argmin(), across.argmax()])
    while True:  # Vertices are added until a slight scaling makes their hull hold the others.
        centre = points[chosen].mean(0)
        offsets = points - centre
        planes = ConvexHull(offsets[chosen], qhull_options="Q12").equations
        scales = offsets @ (planes[:, :3] / -planes[:, 3:]).T
        excess = scales.max(0) - 1
        more = np.union1d(chosen, scales.argmax(0)[excess > excess.max() / 2])
        error = excess.max() * np.linalg.norm(offsets, axis=1).max()
        if error <= TOLERANCE or len(more) == len(chosen):
            return np.asarray(offsets[chosen] * (1 + excess.max()) + centre)
        chosen = more


def _around_primitive(shape: Shape) -> Array:
    if shape.kind == "box":
        return np.asarray(_CUBE * shape.half_size)
    angles = 2 * np.pi * np.arange(_SIDES) / _SIDES
    if shape.kind == "cylinder":
        ring = np.column_stack([np.cos(angles), np.sin(angles)]) / np.cos(np.pi / _SIDES)
        return np.asarray(np.array([(x, y, z) for x, y in ring for z in (-1, 1)]) * shape.half_size)
    count = 8 * _SIDES  # points of a Fibonacci spiral, whose hull must grow by 2% to hold a sphere
    z, turns = (2 * np.arange(count) + 1) / count - 1, np.arange(count) * np.pi * (3 - 5**0.5)
    ball = np.column_stack(
        [np.cos(turns) * np.sqrt(1 - z * z), np.sin(turns) * np.sqrt(1 - z * z), z]
    )
    return np.asarray(ball / -ConvexHull(ball).equations[:, 3].max() * shape.half_size)


def _cut_up(triangles: Array) -> list[Array]:
    """Cut (F, 3, 3) triangles across an axis, again and again, where that saves most volume."""
    enough = _SAVING * _volume(triangles.reshape(-1, 3))
    parts = [(*_best_cut(triangles), triangles)]
    while len(parts) < _MOST_PIECES:
        parts.sort(key=lambda part: part[0])
        saving, axis, level, part = parts[-1]
        if saving <= enough:
            break
        halves = [_clipped(part, axis, level, side) for side in (-1, 1)]
        parts[-1:] = [(*_best_cut(half), half) for half in halves if len(half)]
    return [part[-1] for part in parts]


def _best_cut(triangles: Array) -> tuple[float, int, float]:
    """The volume that the best cut saves, its axis and its place on that."""
    rng = np.random.default_rng(0)
    edges = triangles[:, 1:] - triangles[:, :1]
    areas = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1) + _ROOM**2
    chosen = triangles[rng.choice(len(triangles), _SAMPLES, p=areas / areas.sum())]
    points = np.einsum("nc,nci->ni", rng.dirichlet((1, 1, 1), _SAMPLES), chosen)
    whole, cuts = _volume(points), []
    for axis, along in enumerate(points.T):
        for level in along.min() + np.multiply(_CUTS, np.ptp(along)):
            left = _volume(points[along < level]) + _volume(points[along >= level])
            cuts.append((whole - left, axis, level))
    return max(cuts)


def _clipped(triangles: Array, axis: int, level: float, side: int) -> Array:
    from trimesh.intersections import slice_faces_plane

    normal, faces = np.eye(3)[axis], np.arange(triangles.size // 3).reshape(-1, 3)
    kept = slice_faces_plane(triangles.reshape(-1, 3), faces, side * normal, level * normal)
    return np.asarray(kept[0][kept[1]])


def _volume(points: Array) -> float:
    return float(ConvexHull(points, qhull_options="QJ").volume) if len(points) > 3 else 0.0
