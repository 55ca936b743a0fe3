"""Any robot's URDF, xacro or MJCF file as a body to align to. MuJoCo does its kinematics."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np

from manivid3d_core import registry
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.transforms import apply, compose, invert
from manivid3d_description.grips import Grips
from manivid3d_description.load.documents import read_document
from manivid3d_description.load.joint_lists import JointList
from manivid3d_description.load.model_files import (
    SCENERY,
    compile_look,
    document_spec,
    geom_mesh,
    is_shown,
    primitives,
)
from manivid3d_description.meshes import as_vector, check_count, check_extent
from manivid3d_description.model import Mesh, Shape, find_robot
from manivid3d_description.solids import Figure
from manivid3d_description.surface import Body, body_of, bounding_box

_HINGE, _SLIDE = mujoco.mjtJoint.mjJNT_HINGE.value, mujoco.mjtJoint.mjJNT_SLIDE.value
_FINGER_SHARE, _FINGER_SIZE = 0.3, 0.3  # the most that a finger spans: of the robot, and in metres
Tie = tuple[int, Array]
"""A joint's leader, and the polynomial that gives its position, from the constant up."""


@dataclass(frozen=True)
class Target(JointList):
    """A robot to be found in a frame."""

    body: Body

    @property
    def root(self) -> str:
        return self.body.names[0]


def find_target(robot: str) -> Target:
    """An installed robot by its name, or else a file, which xacro arguments may follow."""
    if robot not in registry.names("robot") and (Path(robot).suffix or Path(robot).exists()):
        return _read_target(Path(robot).expanduser())
    found = find_robot(robot)
    ranges = {name: (drive.lower, drive.upper) for name, drive in found.drives.items()}
    kinds = {link.joint.name: link.joint.kind for link in found.links if link.joint}
    moving = {name: kind != "prismatic" for name, kind in kinds.items() if kind != "fixed"}
    needed = int(np.flatnonzero(~Grips(found).mask)[-1]) + 1
    return Target(moving, ranges, np.array(found.home), needed, body_of(found))


def _read_target(path: Path) -> Target:
    document = read_document(path)
    model = compile_look(document_spec(document, path), path)
    if model.nmeshface:
        check_count(str(path), model.nmeshface)
    moving = np.flatnonzero(np.isin(model.jnt_type, (_HINGE, _SLIDE)))
    if not len(moving):
        raise InputError(f"{path} has no revolute or prismatic joint; is it a robot?")
    bodies = _robot_bodies(model, moving, document)
    moving = moving[np.isin(model.jnt_bodyid[moving], bodies)]
    followers = _mimics(model, document) if document.tag == "robot" else _equalities(model)
    driven = [joint for joint in moving.tolist() if joint not in followers]
    passes = 1 + sum(leader in followers for leader, _ in followers.values())
    data, places, zero = mujoco.MjData(model), model.jnt_qposadr, model.qpos0[model.jnt_qposadr]

    def frames(joints: Array) -> Array:
        data.qpos[places[driven]] = joints
        for follower, (leader, terms) in [*followers.items()] * passes:
            moved = np.polyval(terms[::-1], data.qpos[places[leader]] - zero[leader])
            data.qpos[places[follower]] = zero[follower] + moved
        mujoco.mj_kinematics(model, data)
        world_from_link = compose(data.xmat.reshape(-1, 3, 3), data.xpos)[bodies]
        return np.asarray(invert(world_from_link[0]) @ world_from_link)

    shapes = [_shapes(model, body, path) for body in bodies.tolist()]
    if not any(shapes):
        raise InputError(f"{path} has no visual or collision shapes")
    limits = np.where(model.jnt_limited[:, None], model.jnt_range, (-np.inf, np.inf))
    rest = zero[driven].clip(*limits[driven].T)
    carries = np.eye(model.nbody, dtype=bool)  # whether the row's body carries the column's
    for body in range(1, model.nbody):
        carries[:, body] |= carries[:, model.body_parentid[body]]
    owners = model.jnt_bodyid[moving]
    arm = _arm(carries[owners][:, bodies], shapes, frames(rest))
    needed = len(set(driven) & set(moving[: arm or None].tolist()))
    flange = owners[arm - 1]
    tool = carries[flange, bodies] & (bodies != flange) & bool(arm)
    names = [model.body(body).name or f"body{body}" for body in bodies]
    whole = Body(names, shapes, carries[owners].sum(0)[bodies].tolist(), frames, tool.tolist())
    labels = {joint: model.joint(joint).name or f"#{joint + 1}" for joint in moving.tolist()}
    revolute = {name: model.jnt_type[joint] == _HINGE for joint, name in labels.items()}
    ranges = {labels[joint]: (limits[joint, 0], limits[joint, 1]) for joint in driven}
    return Target(revolute, ranges, rest, needed, whole)


def _robot_bodies(model: Any, moving: Array, document: ElementTree.Element) -> Array:
    """The base first. An MJCF scene may hold other things, and the robot has the most joints."""
    if document.tag == "robot":  # MuJoCo takes a link named `world` for its own
        return np.arange(document.find("link[@name='world']") is None, model.nbody)
    owners = model.jnt_bodyid[moving]
    root = np.bincount(model.body_rootid[owners]).argmax()
    # If the first body moves, the base has been merged into the world, as in a converted URDF.
    roots = [0, *owners[model.body_parentid[owners] == 0]] if root in owners else [root]
    return np.flatnonzero(np.isin(model.body_rootid, roots))


def _arm(moves: Array, shapes: list[list[Shape]], frames: Array) -> int:
    """How many joints form a chain that ends, or forks into fingers; 0 if it forks into limbs.

    `moves` is (joints, links): whether each joint, in depth-first order, moves each link.
    """
    count = next((i for i, own in enumerate(moves) if (moves[i:] & ~own).any()), len(moves))
    figure = Figure(shapes)
    solids = figure.place(frames)

    def span(links: Array) -> float:
        own = links[figure.owners]
        box = bounding_box(solids.only(own)) if own.any() else np.zeros((2, 3))
        return float(np.linalg.norm(box[1] - box[0]))

    limit = min(_FINGER_SHARE * span(np.ones(len(shapes), bool)), _FINGER_SIZE)
    return count if all(span(links) < limit for links in moves[count:]) else 0


def _equalities(model: Any) -> dict[int, Tie]:
    """The joints of an MJCF file that copy others."""
    found: dict[int, Tie] = {}
    ties = np.flatnonzero((model.eq_type == mujoco.mjtEq.mjEQ_JOINT.value) & model.eq_active0)
    for tie in sorted(ties, key=lambda tie: min(model.eq_obj1id[tie], model.eq_obj2id[tie])):
        follower, leader = int(model.eq_obj1id[tie]), int(model.eq_obj2id[tie])
        terms = model.eq_data[tie, :5]
        if leader < 0 or _driver(found, leader) == _driver(found, follower):
            continue
        # An equality has no direction, and drivers report the first of two fingers.
        reverse = leader not in found and (follower < leader or follower in found)
        if reverse and terms[1] and not terms[2:].any():
            follower, leader, terms = leader, follower, np.array([-terms[0], 1]) / terms[1]
        found[follower] = leader, terms
    return found


def _mimics(model: Any, document: ElementTree.Element) -> dict[int, Tie]:
    """The joints of a URDF that copy others."""
    found: dict[int, Tie] = {}
    for joint in document.findall("joint[mimic]"):
        name, mimic = joint.get("name"), joint.findall("mimic")[0]
        if joint.get("type") == "fixed":
            continue
        try:
            terms = np.array([mimic.get("offset", 0), mimic.get("multiplier", 1)], float)
            follower, leader = model.joint(name).id, model.joint(mimic.get("joint")).id
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"the mimic of joint {name!r} is not valid; it needs a joint that moves"
            ) from None
        if _driver(found, leader) == follower:
            raise InputError(f"joint {name!r} mimics itself, directly or through other joints")
        found[follower] = leader, terms
    return found


def _driver(followers: dict[int, Tie], joint: int) -> int:
    """The joint at the head of a chain of followers."""
    while joint in followers:
        joint = followers[joint][0]
    return joint


def _shapes(model: Any, body: int, path: Path) -> list[Shape]:
    """Meshes stay as they are, since simplifying takes longer than one alignment saves."""
    shapes, corners = [], []
    for geom in np.flatnonzero(model.geom_bodyid == body).tolist():
        if not is_shown(model, geom) or model.geom_type[geom] in SCENERY:
            continue
        turn = np.empty(9)
        mujoco.mju_quat2Mat(turn, model.geom_quat[geom])
        pose = compose(turn.reshape(3, 3), model.geom_pos[geom])
        if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH.value:
            vertices, faces = geom_mesh(model, geom)
            corners.append(apply(pose, vertices)[faces].reshape(-1, 3))
        else:
            shapes += primitives(model.geom_type[geom], model.geom_size[geom], pose)
    if corners:
        vertices = np.vstack(corners)
        low, high = vertices.min(0), vertices.max(0)
        check_extent(f"{model.body(body).name} in {path}", (high - low).max())
        middle, half = (low + high) / 2, (high - low) / 2 + 1e-5
        faces = np.arange(len(vertices)).reshape(-1, 3)
        both = Mesh((vertices - middle) / half, np.vstack([faces, faces[:, ::-1]]))  # any winding
        shapes.append(Shape("mesh", as_vector(half), as_vector(middle), mesh=both))
    return shapes
