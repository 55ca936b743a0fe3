"""Any robot's URDF or MJCF file as a body to align to. MuJoCo does its kinematics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np

from manivid3d_core import registry
from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError, unknown_name
from manivid3d_core.storage import read_bytes
from manivid3d_core.transforms import apply, compose, invert
from manivid3d_description.meshes import as_vector, check_count, check_extent
from manivid3d_description.model import Mesh, Shape, find_robot
from manivid3d_description.model_files import (
    MAX_XML_BYTES,
    compile_look,
    geom_mesh,
    is_shown,
    primitives,
    read_spec,
)
from manivid3d_description.surface import Body, body_of

_HINGE, _SLIDE = mujoco.mjtJoint.mjJNT_HINGE.value, mujoco.mjtJoint.mjJNT_SLIDE.value
_SLACK = 0.1  # the share of its range by which a reading may exceed it


@dataclass(frozen=True)
class Target:
    """A robot to be found in a frame."""

    body: Body
    ranges: dict[str, tuple[float, float]]
    """The joints that have readings, in order, and their least and greatest positions."""
    rest: Array
    """(joints,): where those without a reading are taken to be."""
    needed: int
    """So many of the first joints are the arm's, and must have readings."""

    @property
    def root(self) -> str:
        return self.body.names[0]

    def joints(self, readings: Sequence[float] | Mapping[str, float]) -> Array:
        """A whole, checked vector from readings in order or by name, in radians and metres."""
        names = list(self.ranges)
        if not isinstance(readings, Mapping):
            if not self.needed <= len(readings) <= len(names):
                counts = " to ".join(map(str, dict.fromkeys((self.needed, len(names)))))
                raise InputError(
                    f"{len(readings)} joint positions were given, but the robot takes {counts}: "
                    + ", ".join(names)
                )
            readings = dict(zip(names, readings, strict=False))
        if unknown := [name for name in readings if name not in self.ranges]:
            raise unknown_name("joint", unknown[0], names)
        if missing := [name for name in names[: self.needed] if name not in readings]:
            raise InputError(f"no position was given for {', '.join(missing)}")
        values = [readings.get(name, rest) for name, rest in zip(names, self.rest, strict=True)]
        joints = checked("the joint positions", values, (len(names),))
        for name, value in readings.items():
            low, high = self.ranges[name]
            if not low - _SLACK * (high - low) <= value <= high + _SLACK * (high - low):
                raise InputError(
                    f"{name} is {value:g}, but its range is {low:.3g} to {high:.3g}; "
                    "positions are in radians and metres, not degrees"
                )
        return joints


def find_target(robot: str) -> Target:
    """An installed robot by its name, or else a URDF or MJCF file."""
    if robot not in registry.names("robot") and (Path(robot).suffix or Path(robot).exists()):
        return _read_target(Path(robot).expanduser())
    found = find_robot(robot)
    ranges = {name: (drive.lower, drive.upper) for name, drive in found.drives.items()}
    return Target(body_of(found), ranges, np.array(found.home), len(ranges) - 1)


def _read_target(path: Path) -> Target:
    model = compile_look(read_spec(path), path)
    if model.nmeshface:
        check_count(str(path), model.nmeshface)
    moving = np.flatnonzero(np.isin(model.jnt_type, (_HINGE, _SLIDE)))
    if not len(moving):
        raise InputError(f"{path} has no revolute or prismatic joint; is it a robot?")
    root = np.bincount(model.body_rootid[model.jnt_bodyid[moving]]).argmax()
    bodies = np.flatnonzero(model.body_rootid == root)
    moving = moving[np.isin(model.jnt_bodyid[moving], bodies)]
    document = ElementTree.fromstring(read_bytes(path, MAX_XML_BYTES))
    # A URDF's root link is the base even if MuJoCo takes it for its world.
    if document.tag == "robot" and document.find("link[@name='world']") is not None:
        bodies = np.append(0, bodies)
    followers = _followers(model, document)
    driven = [model.joint(joint) for joint in moving if joint not in followers]
    data = mujoco.MjData(model)

    def frames(joints: Array) -> Array:
        data.qpos[[joint.qposadr[0] for joint in driven]] = joints
        for follower, (leader, terms) in followers.items():
            data.joint(follower).qpos = np.polyval(terms[::-1], data.joint(leader).qpos)
        mujoco.mj_kinematics(model, data)
        world_from_link = compose(data.xmat.reshape(-1, 3, 3), data.xpos)[bodies]
        return np.asarray(invert(world_from_link[0]) @ world_from_link)

    shapes = [_shapes(model, body, path) for body in bodies.tolist()]
    if not any(shapes):
        raise InputError(f"{path} has no visual shapes")
    depths = np.zeros(model.nbody, int)
    for body in bodies:
        depths[body] = depths[model.body_parentid[body]] + (body in model.jnt_bodyid[moving])
    ranges = {
        joint.name or f"joint{joint.id}": tuple(joint.range) if joint.limited[0] else (-1e3, 1e3)
        for joint in driven
    }
    # The arm ends where its chain of joints forks into fingers.
    levels = np.bincount(depths[model.jnt_bodyid[moving]])
    needed = sum(levels[: depths[joint.bodyid[0]] + 1].max() == 1 for joint in driven)
    rest = np.array([joint.qpos0[0] for joint in driven])
    names = [model.body(body).name or f"body{body}" for body in bodies]
    flange = driven[needed - 1].bodyid[0] if needed else model.nbody
    tool = (bodies > flange) & (depths[bodies] >= depths[min(flange, model.nbody - 1)])
    whole = Body(names, shapes, depths[bodies].tolist(), frames, tool.tolist())
    return Target(whole, ranges, rest, int(needed))


def _followers(model: Any, document: ElementTree.Element) -> dict[int, tuple[int, Array]]:
    """The joints that copy others: each one's leader, and the polynomial from the constant up."""
    found = {}
    for tie in np.flatnonzero(model.eq_type == mujoco.mjtEq.mjEQ_JOINT.value):
        if min(pair := (int(model.eq_obj1id[tie]), int(model.eq_obj2id[tie]))) >= 0:
            found[pair[0]] = pair[1], model.eq_data[tie, :5]
    for joint in document.findall("joint[mimic]"):
        mimic = joint.findall("mimic")[0]
        try:
            terms = np.array([mimic.get("offset", 0), mimic.get("multiplier", 1)], float)
            found[model.joint(joint.get("name")).id] = model.joint(mimic.get("joint")).id, terms
        except (KeyError, TypeError, ValueError):
            if joint.get("type") != "fixed":
                raise InputError(f"the mimic of joint {joint.get('name')!r} is not valid") from None
    return found


def _shapes(model: Any, body: int, path: Path) -> list[Shape]:
    """Meshes stay as they are, since simplifying takes longer than one alignment saves."""
    shapes, corners = [], []
    for geom in np.flatnonzero(model.geom_bodyid == body).tolist():
        if not is_shown(model, geom):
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
