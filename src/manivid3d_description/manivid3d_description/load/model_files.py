"""A URDF, xacro or MJCF file as a MuJoCo model, with the geoms chosen that a camera would see."""

from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_description.load.documents import read_document, split_arguments
from manivid3d_description.load.mujoco_log import disable_log_file
from manivid3d_description.load.packages import FileFinder
from manivid3d_description.load.urdf_shapes import (
    choose_shapes,
    warn_of_collisions,
    warn_of_empty_shape,
)

disable_log_file()

SCENERY = (mujoco.mjtGeom.mjGEOM_PLANE.value, mujoco.mjtGeom.mjGEOM_HFIELD.value)
_SHOWN_GROUPS = 3  # MuJoCo shows the first three groups of geoms
_DIMENSIONS = {"sphere": 1, "capsule": 2, "cylinder": 2, "box": 3, "ellipsoid": 3}
# MuJoCo drops a URDF's visuals while it parses, unless the document says otherwise.
_URDF_OPTIONS = '<mujoco><compiler discardvisual="false" fusestatic="false"/></mujoco>'


def read_spec(path: Path) -> Any:
    """A robot file as an `MjSpec`. Of a URDF, only the shapes to draw are kept."""
    return document_spec(read_document(path), path)


def document_spec(root: ElementTree.Element, path: Path, physics: bool = False) -> Any:
    """As `read_spec`, for the document that was read from `path`. See `choose_shapes`."""
    file = split_arguments(path)[0].absolute()
    try:
        return urdf_spec(root, file.parent, physics) if root.tag == "robot" else _mjcf_spec(file)
    except InputError:
        raise
    except (LookupError, ValueError) as error:
        raise _unusable(path, error) from None


def _mjcf_spec(path: Path) -> Any:
    spec = mujoco.MjSpec.from_file(str(path))
    meshes = [mesh for mesh in spec.meshes if mesh.file and not spec.strippath]
    references = [str(Path(spec.meshdir, mesh.file)) for mesh in meshes]
    finder = FileFinder(path.parent, references)
    for mesh, reference in zip(meshes, references, strict=True):
        with suppress(InputError):  # MuJoCo then searches too, and names a file that it lacks.
            mesh.file = str(finder.file(reference))
    return spec


def urdf_spec(root: ElementTree.Element, folder: Path, physics: bool = False) -> Any:
    """The links, joints and shapes of a URDF document that lies in `folder`."""
    meshes = choose_shapes(root, folder, physics)
    plain = ElementTree.Element("robot", name=root.get("name", "robot"))
    plain.extend(child for child in root if child.tag in ("link", "joint", "material"))
    plain.append(ElementTree.fromstring(_URDF_OPTIONS))
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(plain, encoding="unicode"))
    for mesh in spec.meshes:  # our reader takes more formats and larger files than MuJoCo's
        read = meshes[mesh.name]
        mesh.file, mesh.uservert, mesh.userface = "", read.vertices.ravel(), read.faces.ravel()
    for geom in [geom for geom in spec.geoms if geom.contype]:
        geom.group = _SHOWN_GROUPS
    return spec


def compile_look(spec: Any, name: object = "the model") -> Any:
    """An `MjModel` for looking at: it keeps every link, and needs no sound masses or hulls.

    Nothing collides in it, but `geom_contype` marks the geoms that collide in the file.
    """
    options = spec.compiler
    options.fusestatic, options.discardvisual, options.balanceinertia = False, False, True
    options.boundmass = options.boundinertia = 1e-12
    for geom in [geom for geom in spec.geoms if _has_no_size(geom)]:
        warn_of_empty_shape(geom.parent.name)
        spec.delete(geom)
    colliding = [geom for geom in spec.geoms if geom.contype or geom.conaffinity]
    for geom in colliding:
        geom.contype = geom.conaffinity = 0
    for mesh in spec.meshes:
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
    try:
        model = spec.compile()
    except ValueError as error:
        raise _unusable(name, error) from None
    model.geom_contype[[geom.id for geom in colliding]] = 1
    _choose_geoms(model, model.geom_contype > 0)
    return model


def _has_no_size(geom: Any) -> bool:
    dimensions = _DIMENSIONS.get(kind_name(geom.type), 0)
    if not np.isnan(geom.fromto[0]):  # its ends give its length
        dimensions = min(dimensions, 1)
    return not geom.meshname and bool((geom.size[:dimensions] <= 0).any())


def kind_name(kind: int) -> str:
    return str(mujoco.mjtGeom(kind).name).removeprefix("mjGEOM_").lower()


def _choose_geoms(model: Any, collides: Array) -> None:
    """Hide collision shapes that visual ones stand for, and show the best of a link that has none.

    A transparent shape beside visible ones is a marker or a margin. Where a rigid part has nothing
    else, its colour is an exporter's mistake, and a depth camera sees the part all the same.
    """

    def span(geoms: Array) -> float:
        centres, radii = model.geom_pos[geoms], model.geom_rbound[geoms, None]
        return float(np.ptp([*(centres - radii), *(centres + radii)], axis=0).max())

    solid = ~np.isin(model.geom_type, SCENERY)
    shown = solid & np.array([is_shown(model, geom) for geom in range(model.ngeom)], bool)
    parts = model.body_weldid[model.geom_bodyid]
    clear = solid & (model.geom_group < _SHOWN_GROUPS) & ~np.isin(parts, parts[shown])
    model.geom_matid[clear], model.geom_rgba[clear, 3] = -1, 1
    shown |= clear
    for body in np.intersect1d(*(model.geom_bodyid[shown & of] for of in (collides, ~collides))):
        own = shown & (model.geom_bodyid == body)
        if span(own & ~collides) > span(own & collides) / 2:  # Smaller visuals are only markers.
            model.geom_group[own & collides] = _SHOWN_GROUPS
    bare = solid & collides & ~np.isin(parts, parts[shown]) & (model.geom_group >= _SHOWN_GROUPS)
    model.geom_group[bare], model.geom_matid[bare], model.geom_rgba[bare, 3] = 0, -1, 1
    warn_of_collisions([model.body(body).name for body in np.unique(model.geom_bodyid[bare])])


def geom_mesh(model: Any, geom: int) -> tuple[Array, Array]:
    """A mesh geom's vertices (V, 3) in its own frame, and its faces (F, 3)."""
    mesh = model.geom_dataid[geom]
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    return vertices, model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]


def is_shown(model: Any, geom: int) -> bool:
    material = model.geom_matid[geom]
    colour = model.mat_rgba[material] if material >= 0 else model.geom_rgba[geom]
    return bool(model.geom_group[geom] < _SHOWN_GROUPS and colour[3] > 0)


def _unusable(name: object, error: Exception) -> InputError:
    return InputError(f"cannot use {name}: {' '.join(str(error).removeprefix('Error:').split())}")
