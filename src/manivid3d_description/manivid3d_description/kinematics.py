"""Forward kinematics: where a robot's links are for given joint positions."""

from typing import TypeAlias

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import kernel
from manivid3d_core.kernels.allocation import zeros
from manivid3d_core.kernels.lanes import inlined
from manivid3d_core.kernels.signatures import Integers, Matrices, Matrix
from manivid3d_core.transforms import from_xyz_rpy
from manivid3d_description.model import Joint, Robot

REVOLUTE = 1
PRISMATIC = 2
_KINDS = {"fixed": 0, "revolute": REVOLUTE, "prismatic": PRISMATIC}
Tree: TypeAlias = tuple[Integers, Integers, Integers, Matrix, Matrices, Matrix]
"""For each link: its parent, and its joint's kind, leader, axis, origin and `Joint.terms`."""


class Kinematics:
    """Joint vectors are (..., joints), in the order of `Robot.joint_names`."""

    def __init__(self, robot: Robot) -> None:
        root = Joint("", "fixed", robot.links[0].name)
        joints = [link.joint or root for link in robot.links]
        names = robot.joint_names
        degree = max(len(joint.terms) for joint in joints)
        self.tree: Tree = (
            np.array([robot.link_index(joint.parent) for joint in joints]),
            np.array([_KINDS[joint.kind] for joint in joints]),
            np.array([names.index(joint.leader) if joint.drive else 0 for joint in joints]),
            np.array([np.divide(joint.axis, np.linalg.norm(joint.axis)) for joint in joints]),
            from_xyz_rpy([joint.xyz for joint in joints], [joint.rpy for joint in joints]),
            np.array([(*joint.terms, *[0.0] * degree)[:degree] for joint in joints], np.float64),
        )
        self._joints, self._tools = len(names), robot.tools

    def forward(self, joints: Array) -> Array:
        """`base_from_link`, (..., links, 4, 4), in the order of `Robot.links`."""
        rows = np.array(joints, np.float64, order="C").reshape(-1, self._joints)
        frames = link_frames(rows, self.tree)
        return frames.reshape(*np.shape(joints)[:-1], *frames.shape[1:])

    def tool(self, joints: Array, arm: int = 0) -> Array:
        """`base_from_tool`, (..., 4, 4)."""
        return self.forward(joints)[..., self._tools[arm], :, :]


@kernel
def link_frames(joints: Matrix, tree: Tree) -> Array:
    """(N, links, 4, 4) `base_from_link` for (N, joints) positions."""
    parents, kinds, slots, axes, origins, terms = tree
    frames = zeros((len(joints), len(parents), 4, 4), np.float64)
    for row in range(len(joints)):
        for i in range(4):
            frames[row, 0, i, i] = 1.0
        for link in range(1, len(parents)):
            parent, leader = parents[link], joints[row, slots[link]]
            value = terms[link, 0] + terms[link, 1] * leader
            for power in range(2, terms.shape[1]):
                value += terms[link, power] * leader**power
            angle, slide = value * (kinds[link] == REVOLUTE), value * (kinds[link] == PRISMATIC)
            cos, sin = (np.cos(angle), np.sin(angle)) if angle else (1.0, 0.0)
            x, y, z = axes[link, 0], axes[link, 1], axes[link, 2]
            for i in range(3):  # a row of the joint's frame, turned by Rodrigues' formula
                a, b, c, d = (
                    _entry(frames, row, parent, i, origins, link, 0),
                    _entry(frames, row, parent, i, origins, link, 1),
                    _entry(frames, row, parent, i, origins, link, 2),
                    _entry(frames, row, parent, i, origins, link, 3) + frames[row, parent, i, 3],
                )
                along = a * x + b * y + c * z
                frames[row, link, i, 0] = cos * a + (1 - cos) * along * x + sin * (b * z - c * y)
                frames[row, link, i, 1] = cos * b + (1 - cos) * along * y + sin * (c * x - a * z)
                frames[row, link, i, 2] = cos * c + (1 - cos) * along * z + sin * (a * y - b * x)
                frames[row, link, i, 3] = d + slide * along
            frames[row, link, 3, 3] = 1.0
    return frames


@inlined
def _entry(a: Array, row: int, parent: int, i: int, b: Array, link: int, j: int) -> float:
    """Row i of a parent's rotation times column j of a joint's origin."""
    total = 0.0
    for k in range(3):
        total += a[row, parent, i, k] * b[link, k, j]
    return total
