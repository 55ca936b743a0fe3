"""Fewer triangles within a tolerance.

The fast-simplification library collapses the edges. Its quadric error is no distance, and thin
parts can shrink away under it. So the original triangles that a result misses are simplified again,
more finely, and added to it.
"""

import threading

import numpy as np
from scipy.spatial import KDTree

from manivid3d_core.arrays import Array
from manivid3d_description.model import Mesh

_SHARES = (1.0, 0.5, 0.2)  # of the tolerance, for the first attempt and for each retry
_PASSES = 4  # the library blocks fewer collapses each time that it starts afresh
_QUADRIC_ERROR = 2.0  # tolerances; this error sums over many planes, so it overstates a distance
_AGGRESSIVENESS = 4  # how fast the library raises the error that it allows
_FINAL_ERROR = 1e-9 * 102**_AGGRESSIVENESS  # the library's last limit, in squared units
_SPACING = 5  # tolerances between the points that are sampled on a surface
_MIN_SAMPLES = 2_000  # on a surface, however small
_MAX_SAMPLES = 10  # for each triangle, on average
_NEIGHBOURS = 24  # the nearest samples, whose triangles a point is measured against
_LOCK = threading.Lock()  # the library keeps its mesh in global variables


def simplify(corners: Array, tolerance: float) -> Mesh:
    """A mesh within about `tolerance` of the (F, 3, 3) triangles, both ways."""
    parts, missing = [], _with_area(corners)
    for share in _SHARES:
        if len(missing) and len(simple := _decimate(missing, share * tolerance)):
            parts.append(simple)
            missing = missing[~_covered(missing, np.vstack(parts), tolerance)]
    return weld(np.vstack([*parts, missing]))


def weld(corners: Array, cell: float = 1e-6, shift: float = 0.0) -> Mesh:
    """Join the corners in each cube of side `cell`, and drop faces that collapse or repeat.

    The cubes are moved by `shift` of their side along each axis.
    """
    points = corners.reshape(-1, 3)
    first, groups = _distinct(np.rint(points / cell + shift))
    faces = groups.reshape(-1, 3)
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    return Mesh(points[first], faces[np.sort(_distinct(np.sort(faces))[0])])


def _distinct(rows: Array) -> tuple[Array, Array]:
    """The first of each group of equal rows, and each row's group. `np.unique` is far slower."""
    order = np.lexsort(rows.T)
    fresh = np.diff(rows[order], axis=0, prepend=np.nan).any(axis=1)
    groups = np.empty(len(rows), np.int64)
    groups[order] = np.cumsum(fresh) - 1
    return order[fresh], groups


def _decimate(corners: Array, tolerance: float) -> Array:
    import fast_simplification

    # The library's errors are absolute, so the mesh is scaled to suit them.
    scale = np.sqrt(_FINAL_ERROR) / (_QUADRIC_ERROR * tolerance)
    for attempt in range(_PASSES):
        # Coarse welding closes cracks and removes slivers, which the library would not touch.
        mesh = weld(corners, tolerance, shift=attempt / _PASSES)
        faces = mesh.faces[_areas(mesh.vertices[mesh.faces]) > 0]
        if not len(faces):
            return corners[:0]
        with _LOCK:
            vertices, faces = fast_simplification.simplify(
                mesh.vertices * scale, faces, None, 0, _AGGRESSIVENESS, preserve_border=True
            )
        corners = vertices[faces] / scale
    return _with_area(corners)


def _covered(corners: Array, surface: Array, tolerance: float) -> Array:
    """(F,): whether each triangle's corners and samples all lie near the surface."""
    first, groups = _distinct(points := corners.reshape(-1, 3))
    samples, owners = _sample(corners, tolerance)
    near = _near(np.vstack([points[first], samples]), surface, tolerance)
    covered = np.asarray(near[groups].reshape(-1, 3).all(axis=1))
    covered[owners[~near[len(first) :]]] = False
    return covered


def _near(points: Array, surface: Array, tolerance: float) -> Array:
    """(N,): whether each point lies within `tolerance` of one of the (F, 3, 3) triangles."""
    from trimesh.triangles import closest_point

    samples, owners = _sample(surface, tolerance)
    tree = KDTree(np.vstack([samples, surface.mean(axis=1)]))
    owners = np.append(owners, np.arange(len(surface)))
    far = np.arange(len(points))
    for rank in range(1, _NEIGHBOURS + 1):
        if len(far):
            triangles = surface[owners[tree.query(points[far], [rank])[1][:, 0]]]
            # trimesh has fixed thresholds, which suit units of about a tolerance.
            offsets = (triangles - points[far, None]) / tolerance
            gaps = np.linalg.norm(closest_point(offsets, np.zeros((len(far), 3))), axis=1)
            far = far[~(gaps <= 1)]
    return ~np.isin(np.arange(len(points)), far)


def _sample(corners: Array, tolerance: float) -> tuple[Array, Array]:
    """Points (N, 3) spread over the triangles, and the triangle (N,) of each."""
    spacing, lengths = _SPACING * tolerance, np.ptp(corners, axis=1).max(axis=1)
    ends = np.cumsum(_areas(corners) / spacing**2 + lengths / spacing)  # slivers need samples too
    count = max(int(min(ends[-1], _MAX_SAMPLES * len(corners))), _MIN_SAMPLES)
    owners = np.searchsorted(ends, np.linspace(0, ends[-1], count + 2)[1:-1])
    weights = np.random.default_rng(0).dirichlet((1, 1, 1), count)
    return np.einsum("pc,pcx->px", weights, corners[owners]), owners


def _with_area(corners: Array) -> Array:
    return corners[_areas(corners) > 0]


def _areas(corners: Array) -> Array:
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    return np.asarray(np.linalg.norm(normals, axis=1) / 2)
