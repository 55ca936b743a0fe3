"""A maker's URDF, xacro or MJCF file as a `Robot`. MuJoCo parses the file."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from manivid3d_core import registry
from manivid3d_core.bundles import is_bundle
from manivid3d_core.errors import InputError
from manivid3d_core.settings import absolute
from manivid3d_core.transforms import compose, from_xyz_rpy, from_xyz_wxyz, invert
from manivid3d_description.infer.robot import assembled, complete_robot, with_arm
from manivid3d_description.infer.settings import RobotSettings
from manivid3d_description.load.cache import INFERRING, READING, cached, file_digest
from manivid3d_description.load.documents import read_document, split_arguments
from manivid3d_description.load.geoms import collisions_of, file_triangles, visuals_of, xyz_rpy
from manivid3d_description.load.linkages import closed_linkages
from manivid3d_description.load.mimics import read_mimics
from manivid3d_description.load.model_files import compile_look, document_spec
from manivid3d_description.meshes import as_vector, check_count, mesh_shape
from manivid3d_description.model import (
    ORIGIN,
    PIVOT,
    SITE,
    Drive,
    Inertial,
    Joint,
    Link,
    Robot,
    find_robot,
)
from manivid3d_description.stored import bundle_robot, fingerprint

_HINGE = mujoco.mjtJoint.mjJNT_HINGE.value
_SLIDE = mujoco.mjtJoint.mjJNT_SLIDE.value


def load_robot(robot: str, physics: bool = True) -> Robot:
    """A robot that can be steered: an installed one, a bundle's, or see `robot_settings`.

    Without `physics`, a single maker's file is only read, as by `read_robot`, and needs no gripper.
    """
    # Path's own methods raise for an unknown user, and for a long list of xacro arguments.
    path = Path(os.path.expanduser(robot))  # noqa: PTH111
    if robot in registry.names("robot") or not (path.suffix or os.path.exists(path)):  # noqa: PTH110
        return find_robot(robot)
    if os.path.isdir(path):  # noqa: PTH112
        if not is_bundle(path):
            raise InputError(
                f"{path} is a folder with no bundle.json; name the arm's URDF, xacro or MJCF file"
            )
        return bundle_robot(path)
    settings = robot_settings(robot)
    if physics or settings.gripper or _is_yaml(path):
        return build_robot(settings)
    document = read_document(path)
    digest = file_digest(document, path, needs_meshes=False)
    return cached(lambda: _read(document, path, physics=False), READING, digest)


def robot_settings(robot: str) -> RobotSettings:
    """For a maker's file, for `ARM_FILE+GRIPPER_FILE`, or from a robot's YAML."""

    def is_file(name: str) -> bool:
        file = split_arguments(absolute(name, Path()))[0]
        return os.path.isfile(file)  # noqa: PTH113 (Path's own raises for a long name)

    if _is_yaml(path := Path(os.path.expanduser(robot))):  # noqa: PTH111
        return RobotSettings.read(path)
    pairs = [(robot[:i].strip(), robot[i + 1 :].strip()) for i, c in enumerate(robot) if c == "+"]
    # A plus may also be part of a file's name or of a xacro argument.
    for arm, gripper in pairs:
        if is_file(arm) and (is_file(gripper) or not is_file(robot)):
            return RobotSettings(model=arm, gripper=gripper)
    return RobotSettings(model=robot)


def build_robot(settings: RobotSettings) -> Robot:
    """The files' robot, with all that they leave unsaid worked out. See `complete_robot`."""
    arm, gripper = parts_of(settings)
    corrections = settings.model_dump(exclude={"model", "gripper"})
    sources = fingerprint(arm), gripper and fingerprint(gripper), corrections
    return cached(lambda: complete_robot(arm, gripper, settings), INFERRING, *sources)


def parts_of(settings: RobotSettings) -> tuple[Robot, Robot | None]:
    """The arm's file and the gripper's, with their meshes simplified."""
    if settings.gripper:
        return _part(Path(settings.model)), _part(Path(settings.gripper))
    return _part(Path(settings.model), settings), None


def _part(path: Path, settings: RobotSettings | None = None) -> Robot:
    def make() -> Robot:
        robot = _read(document, path, physics=True, frames=True)
        if settings:  # Simplifying is slow, so a file that cannot be used is refused before it.
            with_arm(assembled(robot, None, settings), settings)
        return replace(robot, links=tuple(_simplified(link, path) for link in robot.links))

    document = read_document(path)
    return cached(make, READING, file_digest(document, path, needs_meshes=True), "simplified")


def read_look(path: Path) -> Robot:
    """As `read_robot` without physics, and with meshes that are quick to draw."""

    def make() -> Robot:
        robot = _read(document, path, physics=False)
        return replace(robot, links=tuple(_simplified(link, path) for link in robot.links))

    document = read_document(path)
    return cached(make, READING, file_digest(document, path, needs_meshes=True), "look")


def _simplified(link: Link, path: Path) -> Link:
    """The engines are given boxes, so the maker's collision shapes are dropped."""
    visuals = (
        mesh_shape(file_triangles(shape), f"{link.name} in {path}") if shape.mesh else shape
        for shape in link.visuals
    )
    return replace(link, visuals=tuple(visuals), collisions=())


def _is_yaml(path: Path) -> bool:
    return split_arguments(path)[0].suffix.lower() in (".yaml", ".yml")


def read_robot(path: Path, physics: bool = True) -> Robot:
    """What a file says of its robot. Xacro arguments may follow the file's name.

    A file names no tool or workspace, so the robot has no `arms`, and its `home` is the posture in
    which the file draws it. Without `physics`, collision shapes and inertias are left out: that is
    quicker, and works where they are missing or unsound.
    """
    return _read(read_document(path), path, physics)


def _read(document: Element, path: Path, physics: bool, frames: bool = False) -> Robot:
    """With `frames`, links are added for what mounting needs of an MJCF file."""
    spec = document_spec(document, path, physics)
    model = compile_look(spec, path)
    if model.nmeshface:
        check_count(str(path), model.nmeshface)
    bodies, moving = _robot_parts(model, document, path)
    joints = _joints(model, moving, document)
    names = _link_names(model, bodies)
    weighed = {body.id for body in spec.bodies if body.explicitinertial and physics}
    links: list[Link] = []
    for body, name in names.items():
        link = Link(
            name,
            inertial=_inertial(model, body) if body in weighed else None,
            visuals=visuals_of(model, body, f"{name} in {path}"),
            collisions=collisions_of(model, body, f"{name} in {path}") if physics else (),
        )
        own = {index: joints[index] for index in moving if model.jnt_bodyid[index] == body}
        parent = names.get(model.body_parentid[body], names[bodies[0]])
        links += _attached(link, parent, own, model, body) if links else [link]
    if frames and document.tag == "mujoco":
        links += _frames(model, names)
    if not any(link.visuals for link in links):
        raise InputError(f"{path} has no visual or collision shapes")
    home = [
        float(np.clip(_rest(model, index), joint.drive.lower, joint.drive.upper))
        for index, joint in joints.items()
        if joint.drive and not joint.mimic
    ]
    return Robot(spec.modelname, tuple(links), home=tuple(home))


def _frames(model: Any, names: dict[int, str]) -> Iterator[Link]:
    """The sites for attaching a tool, and the file's origin."""
    base = next(iter(names))
    pose = from_xyz_wxyz(np.append(model.body_pos[base], model.body_quat[base]))
    found = {f"{names[base]}{ORIGIN}": (base, invert(pose))}
    for site in map(model.site, range(model.nsite)):
        if site.bodyid[0] in names and re.search("attach|flange", site.name, re.IGNORECASE):
            found[site.name + SITE] = site.bodyid[0], from_xyz_wxyz(np.append(site.pos, site.quat))
    for name, (body, pose) in found.items():
        yield Link(name, Joint(name, "fixed", names[body], *xyz_rpy(pose)))


def _robot_parts(model: Any, document: Element, path: Path) -> tuple[list[int], list[int]]:
    """The robot's bodies, with the base first, and its revolute and prismatic joints."""
    moving = np.flatnonzero(np.isin(model.jnt_type, (_HINGE, _SLIDE)))
    if not len(moving):
        raise InputError(f"{path} has no revolute or prismatic joint; is it a robot?")
    owners = model.jnt_bodyid[moving]
    if document.tag == "robot":  # MuJoCo takes a link named `world` for its own world body.
        bodies = np.arange(document.find("link[@name='world']") is None, model.nbody)
    else:  # An MJCF scene may hold other things. The robot is the one with the most joints.
        root = np.bincount(model.body_rootid[owners]).argmax()
        # If the first body moves, the base has been merged into the world, as in a converted URDF.
        roots = [0, *owners[model.body_parentid[owners] == 0]] if root in owners else [root]
        bodies = np.flatnonzero(np.isin(model.body_rootid, roots))
    return bodies.tolist(), moving[np.isin(owners, bodies)].tolist()


def _link_names(model: Any, bodies: list[int]) -> dict[int, str]:
    """MJCF allows a body without a name, but links refer to their parents by name."""
    names = {body: model.body(body).name for body in bodies}
    for body in [body for body in bodies if not names[body]]:
        name = f"body{body}"
        names[body] = f"#{body}" if name in names.values() else name
    return names


def _joints(model: Any, moving: list[int], document: Element) -> dict[int, Joint]:
    """By MuJoCo's index, and as yet with no parent or origin."""
    names = {index: model.joint(index).name or f"#{index + 1}" for index in moving}
    speeds = {}
    for element in document.findall("joint[limit]"):  # MuJoCo does not read a URDF's speeds.
        with suppress(ValueError):
            speeds[element.get("name")] = float(element.findall("limit")[0].get("velocity", ""))
    joints = {}
    for index, name in names.items():
        lower, upper = model.jnt_range[index].tolist() if model.jnt_limited[index] else (-inf, inf)
        armature = float(model.dof_armature[model.jnt_dofadr[index]])
        drive = Drive(lower, upper, speeds.get(name) or inf, _effort(model, index), 0, 0, armature)
        kind: Any = "revolute" if model.jnt_type[index] == _HINGE else "prismatic"
        joints[index] = Joint(name, kind, "", axis=as_vector(model.jnt_axis[index]), drive=drive)
    mimics = closed_linkages(model, read_mimics(model, document), moving)
    for follower, (leader, terms) in mimics.items():
        if follower in joints and leader in joints:
            offset, multiplier, *curve = terms
            joint = replace(joints[follower], mimic=names[leader], curve=tuple(curve))
            joints[follower] = replace(joint, multiplier=multiplier, offset=offset)
    return joints


def _effort(model: Any, joint: int) -> float:
    """The lower of the joint's own limit and its actuators'. Exporters write 0 for none."""
    on_joints = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT.value
    own = on_joints & (model.actuator_trnid[:, 0] == joint)
    actuators = np.abs(model.actuator_forcerange[own, 1] * model.actuator_gear[own, 0]).sum()
    return float(min(model.jnt_actfrcrange[joint, 1] or inf, actuators or inf))


def _rest(model: Any, joint: int) -> float:
    """The position at which the file draws a joint."""
    return float(model.qpos0[model.jnt_qposadr[joint]])


def _attached(
    link: Link, parent: str, joints: dict[int, Joint], model: Any, body: int
) -> Iterator[Link]:
    """A body's link with its joint, after any extra links that its `joints` need.

    A link has one joint, at its origin. An MJCF body may have several, anywhere. Each of those then
    moves a link of its own, with no shapes, and the body's link is fixed to the last.
    """
    parent_from_body = from_xyz_wxyz(np.append(model.body_pos[body], model.body_quat[body]))
    for order, (index, joint) in enumerate(joints.items(), 1):
        anchor, drawn = model.jnt_pos[index], np.multiply(joint.axis, _rest(model, index))
        if joint.kind == "revolute":
            body_from_joint = compose(Rotation.from_rotvec(-drawn).as_matrix(), anchor)
        else:
            body_from_joint = from_xyz_rpy(anchor - drawn)
        xyz, rpy = xyz_rpy(parent_from_body @ body_from_joint)
        placed, last = replace(joint, parent=parent, xyz=xyz, rpy=rpy), order == len(joints)
        if last and not anchor.any():
            yield replace(link, joint=placed)
            return
        parent = f"{link.name}{PIVOT}{'' if last else order}"
        parent_from_body = from_xyz_rpy(-anchor)
        yield Link(parent, placed)
    fixed = Joint(f"{link.name}:fixed", "fixed", parent, *xyz_rpy(parent_from_body))
    yield replace(link, joint=fixed)


def _inertial(model: Any, body: int) -> Inertial:
    axes = Rotation.from_quat(np.roll(model.body_iquat[body], -1)).as_matrix()
    (xx, xy, xz), (_, yy, yz), (_, _, zz) = (axes * model.body_inertia[body] @ axes.T).tolist()
    mass, centre = float(model.body_mass[body]), as_vector(model.body_ipos[body])
    return Inertial(mass, centre, (xx, yy, zz, xy, xz, yz))
