"""A robot's look from its maker's URDF, xacro or MJCF file, which MuJoCo parses."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.transforms import angle_between, apply, compose, invert
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.load.documents import read_document, split_arguments
from manivid3d_description.load.mujoco_log import disable_log_file
from manivid3d_description.load.packages import FileFinder
from manivid3d_description.load.urdf_shapes import (
    choose_shapes,
    warn_of_collisions,
    warn_of_empty_shape,
)
from manivid3d_description.meshes import TOLERANCE, as_vector, check_count, mesh_shape
from manivid3d_description.model import Robot, Shape, sphere

disable_log_file()

_FRAME_DISTANCE, _FRAME_ANGLE = 0.002, 0.01
_SHOWN_GROUPS = 3  # MuJoCo shows the first three
SCENERY = (mujoco.mjtGeom.mjGEOM_PLANE.value, mujoco.mjtGeom.mjGEOM_HFIELD.value)
_DIMENSIONS = {"sphere": 1, "capsule": 2, "cylinder": 2, "box": 3, "ellipsoid": 3}
# MuJoCo drops a URDF's visuals while it parses, unless the document says otherwise.
_URDF_OPTIONS = '<mujoco><compiler discardvisual="false" fusestatic="false"/></mujoco>'


def with_look(robot: Robot, path: Path, tolerance: float = TOLERANCE) -> Robot:
    """`robot` with the visual shapes of a file that has the same links, and no other change."""
    try:
        version = split_arguments(path)[0].stat().st_mtime_ns
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return _with_look(robot, path.absolute(), tolerance, version)


def read_spec(path: Path) -> Any:
    """A robot file as an `MjSpec`. Of a URDF, only the shapes to draw are kept."""
    return document_spec(read_document(path), path)


def document_spec(root: ElementTree.Element, path: Path) -> Any:
    """As `read_spec`, for the document that was read from `path`."""
    file = split_arguments(path)[0].absolute()
    try:
        return urdf_spec(root, file.parent) if root.tag == "robot" else _mjcf_spec(file)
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
        with suppress(InputError):  # MuJoCo has places of its own to look, and names what it lacks
            mesh.file = str(finder.file(reference))
    return spec


def urdf_spec(root: ElementTree.Element, folder: Path) -> Any:
    """The links, joints and shapes to draw of a URDF document that lies in `folder`."""
    meshes = choose_shapes(root, folder)
    plain = ElementTree.Element("robot", name=root.get("name", "robot"))
    plain.extend(child for child in root if child.tag in ("link", "joint", "material"))
    plain.append(ElementTree.fromstring(_URDF_OPTIONS))
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(plain, encoding="unicode"))
    for mesh in spec.meshes:  # our reader takes more formats and larger files than MuJoCo's
        read = meshes[mesh.name]
        mesh.file, mesh.uservert, mesh.userface = "", read.vertices.ravel(), read.faces.ravel()
    return spec


def compile_look(spec: Any, name: object = "the model") -> Any:
    """An `MjModel` for looking at: it keeps every link, and needs no sound masses or hulls."""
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
    _choose_geoms(model, np.isin(np.arange(model.ngeom), [geom.id for geom in colliding]))
    return model


def _has_no_size(geom: Any) -> bool:
    dimensions = _DIMENSIONS.get(_kind_name(geom.type), 0)
    if not np.isnan(geom.fromto[0]):  # its ends give its length
        dimensions = min(dimensions, 1)
    return not geom.meshname and bool((geom.size[:dimensions] <= 0).any())


def _kind_name(kind: int) -> str:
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
        if span(own & ~collides) > span(own & collides) / 2:  # or else it is a mere marker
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


@lru_cache(maxsize=8)
def _with_look(robot: Robot, path: Path, tolerance: float, _version: int) -> Robot:
    model = compile_look(read_spec(path), path)
    if model.nmeshface:
        check_count(str(path), model.nmeshface)
    data = mujoco.MjData(model)
    data.qpos[model.jnt_qposadr[model.jnt_type >= mujoco.mjtJoint.mjJNT_SLIDE.value]] = 0
    mujoco.mj_kinematics(model, data)
    frames = compose(data.xmat.reshape(-1, 3, 3), data.xpos)
    _check_links(robot, model, frames, path)
    shapes: dict[str, list[Shape]] = defaultdict(list)
    corners = defaultdict(list)
    for geom, body in _shown_geoms(robot, model, path):
        link = model.body(body).name
        pose = invert(frames[body]) @ compose(
            data.geom_xmat[geom].reshape(3, 3), data.geom_xpos[geom]
        )
        if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH.value:
            vertices, faces = geom_mesh(model, geom)
            corners[link].append(apply(pose, vertices.astype(float))[faces])
        else:
            shapes[link] += primitives(model.geom_type[geom], model.geom_size[geom], pose)
    for link, parts in corners.items():  # as one mesh, so that parts hide one another
        shapes[link].append(mesh_shape(np.vstack(parts), f"{link} in {path}", tolerance))
    if not shapes:
        raise InputError(f"{path} has no visual or collision shapes")
    links = tuple(replace(link, visuals=tuple(shapes[link.name])) for link in robot.links)
    return replace(robot, links=links)


def _check_links(robot: Robot, model: Any, frames: Array, path: Path) -> None:
    """Shapes are given in their links' frames, so the file's frames must be the robot's."""
    bodies = {model.body(body).name: frames[body] for body in range(model.nbody)}
    needed = [link.name for link in robot.links if not link.joint or link.joint.kind != "fixed"]
    if missing := [name for name in needed if name not in bodies]:
        raise InputError(f"{path} lacks links that {robot.name} has: {', '.join(missing)}")
    ours = Kinematics(robot).forward(np.zeros(len(robot.drives)))
    for link, expected in zip(robot.links, ours, strict=True):
        if link.name in bodies:
            found = invert(bodies[needed[0]]) @ bodies[link.name]
            distance, angle = (
                np.linalg.norm((found - expected)[:3, 3]),
                angle_between(found, expected),
            )
            if distance > _FRAME_DISTANCE or angle > _FRAME_ANGLE:
                raise InputError(
                    f"with all joints at zero, {link.name} in {path} is {1000 * distance:.1f} mm "
                    f"and {np.degrees(angle):.1f}° from {robot.name}'s; is it the same robot?"
                )


def _shown_geoms(robot: Robot, model: Any, path: Path) -> Iterator[tuple[int, int]]:
    """Each visible geom of the robot, with the body of the link that carries it."""
    names = {link.name for link in robot.links}
    for geom in range(model.ngeom):
        if not is_shown(model, geom):
            continue
        body, moving = model.geom_bodyid[geom], None
        while body and model.body(body).name not in names:
            moving = model.body(body).name if model.body_jntnum[body] else moving
            body = model.body_parentid[body]
        if body and moving is not None:
            raise InputError(f"{path} has a moving link {moving!r}, which {robot.name} lacks")
        if body:  # the rest is the scene around the robot
            yield geom, body


def primitives(kind: int, size: Array, link_from_geom: Array) -> list[Shape]:
    """A MuJoCo geom that is no mesh, as our shapes."""
    radius, length, _ = half = as_vector(size)
    xyz, axis = link_from_geom[:3, 3], link_from_geom[:3, 2]
    with warnings.catch_warnings(action="ignore"):  # of gimbal lock, where any answer serves
        rpy = as_vector(Rotation.from_matrix(link_from_geom[:3, :3]).as_euler("xyz"))
    tube = Shape("cylinder", (radius, radius, length), as_vector(xyz), rpy)
    match name := _kind_name(kind):
        case "box":
            return [Shape("box", half, as_vector(xyz), rpy)]
        case "ellipsoid":
            return [Shape("sphere", half, as_vector(xyz), rpy)]
        case "sphere":
            return [sphere(radius, as_vector(xyz))]
        case "cylinder":
            return [tube]
        case "capsule":
            return [
                tube,
                *(sphere(radius, as_vector(xyz + end * axis)) for end in (length, -length)),
            ]
    raise InputError(f"a link cannot be drawn with a shape of type {name}")


def _unusable(name: object, error: Exception) -> InputError:
    return InputError(f"cannot use {name}: {' '.join(str(error).removeprefix('Error:').split())}")
