"""Convex meshes, which are the only meshes that physics engines collide."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.metadata import version

import numpy as np
from scipy.spatial import ConvexHull

from manivid3d_core.arrays import Array
from manivid3d_core.cache import cache_folder
from manivid3d_core.errors import InputError
from manivid3d_core.storage import Format
from manivid3d_core.transforms import apply
from manivid3d_description.load.simplify import weld
from manivid3d_description.meshes import as_vector
from manivid3d_description.model import Link, Mesh, Robot, Shape

_PIECES = Format("convex-pieces")
_CORNERS = 60  # that a hull may have beyond its first four; PhysX on a GPU takes 64 in all
_THICKENING = 5e-5 * np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)])  # metres
_NEARLY_CONVEX = 0.05  # the share by which a mesh's volume may differ from that of its one hull
_SLICE = 0.07  # metres of a link's length in one hull, so that hulls follow its bends
_SLICES = 4  # of one link at most, since each costs the engines time
# A mug then has walls within 2 mm of its own, and a hole in its handle.
_SEARCH = {"maxConvexHulls": 32, "resolution": 200_000, "minimumVolumePercentErrorAllowed": 4.0}


def hull(points: Array) -> Shape:
    """The convex hull of (N, 3) points, from the 64 that matter most. Flat ones get an inside."""
    points = (points[:, None] + _THICKENING).reshape(-1, 3)
    found = ConvexHull(points, qhull_options=f"TA{_CORNERS}")
    a, b, c = points[found.simplices.T]
    inwards = (np.cross(b - a, c - a) * found.equations[:, :3]).sum(1, keepdims=True) < 0
    faces = np.where(inwards, found.simplices[:, ::-1], found.simplices)
    corners = points[found.vertices]
    middle, half = (corners.max(0) + corners.min(0)) / 2, np.ptp(corners, axis=0) / 2
    unit = Mesh((corners - middle) / half, np.searchsorted(found.vertices, faces))
    return Shape("mesh", as_vector(half), as_vector(middle), mesh=unit)


def vertices(shape: Shape) -> Array:
    """(V, 3): a mesh's, in its link's frame."""
    assert shape.mesh is not None
    return apply(shape.link_from_shape, shape.mesh.vertices * shape.half_size)


def convex_decomposition(corners: Array, name: str) -> tuple[Shape, ...]:
    """Convex meshes that together fill (F, 3, 3) triangles, in metres. The result is cached."""
    whole = hull(corners.reshape(-1, 3))
    enclosed = abs(np.linalg.det(corners - whole.xyz).sum()) / 6
    if abs(enclosed / ConvexHull(vertices(whole)).volume - 1) < _NEARLY_CONVEX:
        return (whole,)
    recipe = repr((version("vhacdx"), _SEARCH)).encode()
    key = hashlib.sha256(recipe + corners.tobytes()).hexdigest()[:32]
    path = cache_folder("pieces", f"{key}.safetensors")
    try:
        pieces, _ = _PIECES.read_tensors(path)
    except InputError:  # The entry is missing or damaged.
        pieces = {f"{index:03}": piece for index, piece in enumerate(_decomposed(corners))}
        with suppress(InputError):  # Without a cache, the next time is only slower.
            _PIECES.write_tensors(path, pieces, {})
    if not pieces:
        raise InputError(f"{name} encloses nothing; close its surface, or give it a `shape`")
    return tuple(hull(pieces[index]) for index in sorted(pieces))


def _decomposed(corners: Array) -> list[Array]:
    """By V-HACD, which takes seconds on a scan where CoACD takes minutes."""
    import vhacdx

    whole = weld(corners)
    polygons = np.insert(whole.faces, 0, 3, axis=1).ravel()  # each one's count of corners first
    pieces = vhacdx.compute_vhacd(whole.vertices, polygons, asyncACD=False, **_SEARCH)
    # Pieces are made of voxels. One that stuck out below would start inside the table.
    return [points.clip(whole.vertices.min(0), whole.vertices.max(0)) for points, _ in pieces]


def convex_visuals(link: Link) -> tuple[Shape, ...]:
    """The primitives that cameras see of a link, and hulls of a few slices of its meshes."""
    shapes = [shape for shape in link.visuals if not shape.mesh]
    if meshes := [vertices(shape)[shape.mesh.faces] for shape in link.visuals if shape.mesh]:
        corners = np.vstack(meshes)
        along = corners.mean(1)[:, np.ptp(corners, axis=(0, 1)).argmax()]
        count = min(int(np.ptp(along) / _SLICE) + 1, _SLICES)
        slices = np.digitize(along, np.linspace(along.min(), along.max(), count + 1)[1:-1])
        shapes += [hull(corners[slices == each].reshape(-1, 3)) for each in np.unique(slices)]
    return tuple(shapes)


@cache
def solid_all_over(robot: Robot) -> Robot:
    """The robot with collision shapes on every rigid part, and not only on its wrist and hand."""
    parts = [tuple(robot.chain(link.name)) for link in robot.links]
    solid = {part for part, link in zip(parts, robot.links, strict=True) if link.collisions}
    links = (
        link if part in solid else replace(link, collisions=convex_visuals(link))
        for part, link in zip(parts, robot.links, strict=True)
    )
    return replace(robot, links=tuple(links))
