"""Convex meshes, which are the only meshes that physics engines collide."""

import hashlib
import logging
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
from manivid3d_description.model import Mesh, Robot, Shape

MAX_PIECES = 24
"""Of one mesh. Each piece costs MuJoCo a test against every shape of the hand."""

_PIECES = Format("convex-pieces")
_CORNERS = 60  # that a hull may have beyond its first four; PhysX on a GPU takes 64 in all
_THICKENING = 5e-5 * np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)])  # metres
# CoACD's options. Its own search is several times as long, for about as many pieces.
_SEARCH = {"threshold": 0.05, "mcts_nodes": 8, "mcts_iterations": 30, "mcts_max_depth": 2}

_log = logging.getLogger(__name__)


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


def convex_pieces(corners: Array, name: str) -> tuple[Shape, ...]:
    """Convex meshes that together fill (F, 3, 3) triangles, in metres. The result is cached."""
    recipe = repr((version("coacd"), MAX_PIECES, _SEARCH)).encode()
    key = hashlib.sha256(recipe + corners.tobytes()).hexdigest()[:32]
    path = cache_folder("pieces", f"{key}.safetensors")
    try:
        pieces, _ = _PIECES.read_tensors(path)
    except InputError:  # The entry is missing or damaged.
        _log.warning("splitting %s into convex pieces, once; that can take a minute", name)
        pieces = {f"{index:03}": piece for index, piece in enumerate(_decomposed(corners))}
        with suppress(InputError):  # Without a cache, the next time is only slower.
            _PIECES.write_tensors(path, pieces, {})
    if not pieces:
        raise InputError(f"{name} encloses nothing; close its surface, or give it a `shape`")
    return tuple(hull(pieces[index]) for index in sorted(pieces))


def _decomposed(corners: Array) -> list[Array]:
    import coacd

    whole = weld(corners)
    coacd.set_log_level("off")
    pieces = coacd.run_coacd(
        coacd.Mesh(whole.vertices, whole.faces), max_convex_hull=MAX_PIECES, **_SEARCH
    )
    # CoACD thickens a mesh that has holes, which would then hover over the table.
    return [points.clip(whole.vertices.min(0), whole.vertices.max(0)) for points, _ in pieces]


@cache
def solid_all_over(robot: Robot) -> Robot:
    """The robot with collision shapes on every rigid part, and not only on its wrist and hand.

    A part that has none gets the primitives that cameras see, and a hull of each link's meshes.
    """
    parts = [tuple(robot.chain(link.name)) for link in robot.links]
    solid = {part for part, link in zip(parts, robot.links, strict=True) if link.collisions}
    links = list(robot.links)
    for index, link in enumerate(robot.links):
        if parts[index] not in solid:
            meshes = [vertices(shape) for shape in link.visuals if shape.mesh]
            shapes = [shape for shape in link.visuals if not shape.mesh]
            shapes += [hull(np.vstack(meshes))] if meshes else []
            links[index] = replace(link, collisions=tuple(shapes))
    return replace(robot, links=tuple(links))
