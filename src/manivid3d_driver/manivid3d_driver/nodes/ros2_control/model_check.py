"""Tells whether the arm that ros2_control runs is the model that the driver was given.

Arms of one family have the same joint names, so a UR10e would obey commands meant for a UR5e.
Files place their links' frames as they like. So the joints' axes are compared, as lines in space.
"""

from collections.abc import Sequence
from itertools import combinations
from xml.etree.ElementTree import Element

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import from_xyz_rpy
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.meshes import parse_xml
from manivid3d_description.model import Robot

_TOLERANCE = 0.01  # metres; a factory's calibration moves an axis by a few millimetres
_PARALLEL = 0.1  # the sine of the angle below which two axes count as parallel

Axis = tuple[Array, Array]
"""A point and a unit direction, in the root link's frame with all joints at zero."""


def mismatch(robot: Robot, their_names: Sequence[str], urdf: str) -> str:
    """How the URDF's arm differs from `robot`; empty if it does not, or if it cannot be read.

    `their_names` are the URDF's, in the order of `robot.joint_names`.
    """
    try:
        theirs = _published_axes(parse_xml(urdf.encode()))
    except (ValueError, RecursionError):  # A controller manager would not start with such a file.
        return ""
    frames = Kinematics(robot).forward(np.zeros(len(robot.joint_names)))
    renamed = dict(zip(robot.joint_names, their_names, strict=True))
    for tool in (arm.tool for arm in robot.arms):
        ours = {}
        for link in robot.chain(tool):
            joint = robot.links[link].joint
            if joint and joint.kind == "revolute" and renamed.get(joint.name) in theirs:
                ours[renamed[joint.name]] = _axis(frames[link], joint.axis)
        for a, b in combinations(ours, 2):
            given, found = _distance(ours[a], ours[b]), _distance(theirs[a], theirs[b])
            if abs(given - found) > _TOLERANCE:
                return (
                    f"the axes of {a} and {b} are {1000 * found:.0f} mm apart in the arm's "
                    f"robot_description, but {1000 * given:.0f} mm in {robot.name}; give this "
                    "arm's own model as `robot`"
                )
    return ""


def _published_axes(document: Element) -> dict[str, Axis]:
    """Of the joints that turn, by name."""
    joints = {_attribute(joint, "child", "link"): joint for joint in document.findall("joint")}

    def frame(joint: Element | None) -> Array:
        if joint is None:
            return np.eye(4)
        origin = from_xyz_rpy(_vector(joint, "origin", "xyz"), _vector(joint, "origin", "rpy"))
        return np.asarray(frame(joints.get(_attribute(joint, "parent", "link"))) @ origin)

    return {
        joint.get("name", ""): _axis(frame(joint), _vector(joint, "axis", "xyz", "1 0 0"))
        for joint in joints.values()
        if joint.get("type") in ("revolute", "continuous")
    }


def _attribute(joint: Element, tag: str, name: str) -> str:
    return next((element.get(name, "") for element in joint.findall(tag)), "")


def _vector(joint: Element, tag: str, name: str, default: str = "0 0 0") -> Sequence[float]:
    x, y, z = map(float, (_attribute(joint, tag, name) or default).split())
    return x, y, z


def _axis(frame: Array, direction: Sequence[float]) -> Axis:
    return frame[:3, 3], frame[:3, :3] @ direction / np.linalg.norm(direction)


def _distance(first: Axis, second: Axis) -> float:
    between, across = second[0] - first[0], np.cross(first[1], second[1])
    if (sine := np.linalg.norm(across)) < _PARALLEL:
        return float(np.linalg.norm(np.cross(between, first[1])))
    return float(abs(between @ across) / sine)
