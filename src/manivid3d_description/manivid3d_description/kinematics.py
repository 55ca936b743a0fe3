"""Forward and inverse kinematics of a robot description."""

from typing import TypeAlias

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import kernel
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_core.kernels.lanes import inlined
from manivid3d_core.kernels.linear import solve_in_place
from manivid3d_core.kernels.signatures import Integers, Matrices, Matrix
from manivid3d_core.transforms import from_xyz_rpy
from manivid3d_description.limits import MotionLimiter
from manivid3d_description.model import Joint, Robot

_KINDS = {"fixed": 0, "revolute": 1, "prismatic": 2}
_LEVER = 0.1  # metres of position error that weigh as much as a radian of orientation error
_DAMPING = 1e-4
_ITERATIONS = 6
_LONGEST_STEP, _SETTLED = 0.3, 1e-3  # radians; what is left after so small a step is far smaller

_Tree: TypeAlias = tuple[Integers, Integers, Integers, Matrix, Matrices, Matrix]


class Kinematics:
    """Joint vectors are (..., joints), in the order of `Robot.joint_names`."""

    def __init__(self, robot: Robot) -> None:
        root = Joint("", "fixed", robot.links[0].name)
        joints = [link.joint or root for link in robot.links]
        names = robot.joint_names
        degree = max(len(joint.terms) for joint in joints)
        self._tree = (
            np.array([robot.link_index(joint.parent) for joint in joints]),
            np.array([_KINDS[joint.kind] for joint in joints]),
            np.array([names.index(joint.leader) if joint.drive else 0 for joint in joints]),
            np.array([np.divide(joint.axis, np.linalg.norm(joint.axis)) for joint in joints]),
            from_xyz_rpy([joint.xyz for joint in joints], [joint.rpy for joint in joints]),
            np.array([(*joint.terms, *[0.0] * degree)[:degree] for joint in joints], np.float64),
        )
        self._limits = MotionLimiter(robot)
        self._tools = robot.tools

    def forward(self, joints: Array) -> Array:
        """`base_from_link`, (..., links, 4, 4), in the order of `Robot.links`."""
        frames = _forward(self._rows(joints), self._tree)
        return frames.reshape(*np.shape(joints)[:-1], *frames.shape[1:])

    def tool(self, joints: Array, arm: int = 0) -> Array:
        """`base_from_tool`, (..., 4, 4)."""
        return self.forward(joints)[..., self._tools[arm], :, :]

    def inverse(self, base_from_tool: Array, joints: Array, arm: int = 0) -> Array:
        """The joints near `joints`, within their ranges, that best reach a nearby tool pose."""
        goals = np.ascontiguousarray(base_from_tool, dtype=np.float64).reshape(-1, 4, 4)
        rows = self._rows(joints)
        _inverse(rows, goals, self._limits.lower, self._limits.upper, self._tools[arm], self._tree)
        return rows.reshape(np.shape(joints))

    def _rows(self, joints: Array) -> Array:
        return np.array(joints, dtype=np.float64, order="C").reshape(-1, len(self._limits.lower))


@kernel
def _forward(joints: Matrix, tree: _Tree) -> Array:
    parents, kinds, slots, axes, origins, terms = tree
    frames = zeros((len(joints), len(parents), 4, 4), np.float64)
    for row in range(len(joints)):
        for i in range(4):
            frames[row, 0, i, i] = 1.0
        for link in range(1, len(parents)):
            parent, leader, value = parents[link], joints[row, slots[link]], 0.0
            for power in range(terms.shape[1] - 1, -1, -1):
                value = value * leader + terms[link, power]
            angle, slide = value * (kinds[link] == 1), value * (kinds[link] == 2)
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


@kernel
def _inverse(
    joints: Array, goals: Array, lower: Array, upper: Array, tool: int, tree: _Tree
) -> None:
    """Damped least squares, in place."""
    count = joints.shape[1]
    jacobian, system = empty((6, count), np.float64), empty((6, 7), np.float64)
    for row in range(len(joints)):
        for j in range(count):
            joints[row, j] = min(max(joints[row, j], lower[j]), upper[j])
        for _ in range(_ITERATIONS):
            frames = _forward(joints[row : row + 1], tree)[0]
            _linearise(frames, goals[row], tool, tree, jacobian, system[:, 6])
            # A joint that pushes against its limit takes no part, so the others make up for it.
            for j in range(count):
                pull, at = 0.0, joints[row, j]
                for i in range(6):
                    pull += system[i, 6] * jacobian[i, j]
                if (at <= lower[j] and pull < 0) or (at >= upper[j] and pull > 0):
                    jacobian[:, j] = 0.0
            for a in range(6):
                for b in range(6):
                    system[a, b] = _DAMPING * (a == b)
                    for j in range(count):
                        system[a, b] += jacobian[a, j] * jacobian[b, j]
            solve_in_place(system)
            longest = 0.0
            for j in range(count):
                step = 0.0
                for i in range(6):
                    step += system[i, 6] * jacobian[i, j]
                step = min(max(step, -_LONGEST_STEP), _LONGEST_STEP)
                joints[row, j] = min(max(joints[row, j] + step, lower[j]), upper[j])
                longest = max(longest, abs(step))
            if longest < _SETTLED:
                break


@kernel
def _linearise(
    frames: Array, goal: Array, tool: int, tree: _Tree, jacobian: Array, error: Array
) -> None:
    """Fill in the tool's (6, joints) Jacobian and its (6,) error, position first."""
    parents, kinds, slots, axes, _, terms = tree
    jacobian[:] = 0.0
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        error[i], error[3 + i] = goal[i, 3] - frames[tool, i, 3], 0.0
        for c in range(3):
            turn = frames[tool, j, c] * goal[k, c] - frames[tool, k, c] * goal[j, c]
            error[3 + i] += _LEVER / 2 * turn
    link = tool
    while link > 0:
        for i in range(3):  # the axis's i-th component, and all that it enters
            j, k, axis = (i + 1) % 3, (i + 2) % 3, 0.0
            for c in range(3):
                axis += frames[link, i, c] * axes[link, c] * terms[link, 1]
            if kinds[link] == 1:
                jacobian[k, slots[link]] += axis * (frames[tool, j, 3] - frames[link, j, 3])
                jacobian[j, slots[link]] -= axis * (frames[tool, k, 3] - frames[link, k, 3])
                jacobian[3 + i, slots[link]] += _LEVER * axis
            elif kinds[link] == 2:
                jacobian[i, slots[link]] += axis
        link = parents[link]
