"""The geoms of a body in a model from `compile_look`, as our shapes."""

import warnings
from collections.abc import Iterable
from typing import Any

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.transforms import apply, compose
from manivid3d_description.load.model_files import SCENERY, geom_mesh, is_shown, kind_name
from manivid3d_description.meshes import as_vector, check_extent
from manivid3d_description.model import Mesh, Shape, Vector, sphere

_MARGIN = 1e-5  # metres around a mesh, so that a flat one has a size to divide by


def visuals_of(model: Any, body: int, name: str) -> tuple[Shape, ...]:
    """What cameras see, with all meshes as one. Errors call the body by `name`."""
    return _shapes(model, [geom for geom in _geoms(model, body) if is_shown(model, geom)], name)


def collisions_of(model: Any, body: int, name: str) -> tuple[Shape, ...]:
    """What collides. The meshes stay apart, since each stands for its own convex hull."""
    geoms = [geom for geom in _geoms(model, body) if model.geom_contype[geom]]
    return tuple(shape for geom in geoms for shape in _shapes(model, [geom], name))


def file_triangles(shape: Shape) -> Array:
    """(F, 3, 3) in the link's frame: the triangles of a mesh from this module, each only once."""
    assert shape.mesh is not None
    faces = shape.mesh.faces[: len(shape.mesh.faces) // 2]
    return np.asarray((shape.mesh.vertices * shape.half_size + shape.xyz)[faces])


def xyz_rpy(parent_from_child: Array) -> tuple[Vector, Vector]:
    """A (4, 4) transform as the position and angles that place a shape or a joint."""
    with warnings.catch_warnings(action="ignore"):  # In gimbal lock, any of the answers serves.
        rpy = Rotation.from_matrix(parent_from_child[:3, :3]).as_euler("xyz")
    return as_vector(parent_from_child[:3, 3]), as_vector(rpy)


def _geoms(model: Any, body: int) -> Iterable[int]:
    own = np.flatnonzero(model.geom_bodyid == body).tolist()
    return (geom for geom in own if model.geom_type[geom] not in SCENERY)


def _shapes(model: Any, geoms: list[int], name: str) -> tuple[Shape, ...]:
    """Meshes stay as they are, since simplifying them takes longer than one alignment saves."""
    shapes, corners = [], []
    for geom in geoms:
        turn = np.empty(9)
        mujoco.mju_quat2Mat(turn, model.geom_quat[geom])
        link_from_geom = compose(turn.reshape(3, 3), model.geom_pos[geom])
        if (kind := kind_name(model.geom_type[geom])) == "mesh":
            vertices, faces = geom_mesh(model, geom)
            corners.append(apply(link_from_geom, vertices)[faces].reshape(-1, 3))
        else:
            shapes += _primitives(kind, model.geom_size[geom], link_from_geom)
    if corners:
        vertices = np.vstack(corners)
        low, high = vertices.min(0), vertices.max(0)
        check_extent(name, (high - low).max())
        middle, half = (low + high) / 2, (high - low) / 2 + _MARGIN
        faces = np.arange(len(vertices)).reshape(-1, 3)
        # Files wind their triangles either way, so each triangle gets two sides.
        mesh = Mesh((vertices - middle) / half, np.vstack([faces, faces[:, ::-1]]))
        shapes.append(Shape("mesh", as_vector(half), as_vector(middle), mesh=mesh))
    return tuple(shapes)


def _primitives(kind: str, size: Array, link_from_geom: Array) -> list[Shape]:
    radius, length, _ = half = as_vector(size)
    xyz, rpy = xyz_rpy(link_from_geom)
    tube = Shape("cylinder", (radius, radius, length), xyz, rpy)
    match kind:
        case "box":
            return [Shape("box", half, xyz, rpy)]
        case "ellipsoid":
            return [Shape("sphere", half, xyz, rpy)]
        case "sphere":
            return [sphere(radius, xyz)]
        case "cylinder":
            return [tube]
        case "capsule":
            ends = (xyz + end * link_from_geom[:3, 2] for end in (length, -length))
            return [tube, *(sphere(radius, as_vector(end)) for end in ends)]
    raise InputError(f"a link cannot be drawn with a shape of type {kind}")
