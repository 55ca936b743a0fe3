"""Forward and inverse kinematics of a robot description."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import kernel
from manivid3d_core.transforms import from_xyz_rpy
from manivid3d_description.limits import MotionLimiter
from manivid3d_description.model import Joint, Robot

_KINDS = {"fixed": 0, "revolute": 1, "prismatic": 2}
_LEVER = 0.1  # metres of position error that weigh as much as a radian of orientation error
_DAMPING = 1e-4
_ITERATIONS = 6


class Kinematics:
    """Joint vectors are (..., joints), in the order of `Robot.joint_names`."""

    def __init__(self, robot: Robot) -> None:
        root = Joint("", "fixed", robot.links[0].name)
        joints = [link.joint or root for link in robot.links]
        names = robot.joint_names
        self._tree = (
            np.array([robot.link_index(joint.parent) for joint in joints]),
            np.array([_KINDS[joint.kind] for joint in joints]),
            np.array([names.index(j.mimic or j.name) if j.drive else 0 for j in joints]),
            np.array([np.divide(joint.axis, np.linalg.norm(joint.axis)) for joint in joints]),
            np.array([from_xyz_rpy(joint.xyz, joint.rpy) for joint in joints]),
        )
        self._limits = MotionLimiter(robot)
        self._tool = robot.link_index(robot.tool)

    def forward(self, joints: Array) -> Array:
        """`base_from_link`, (..., links, 4, 4), in the order of `Robot.links`."""
        frames = _forward(self._rows(joints), self._tree)
        return frames.reshape(*np.shape(joints)[:-1], *frames.shape[1:])

    def tool(self, joints: Array) -> Array:
        """`base_from_tool`, (..., 4, 4)."""
        return self.forward(joints)[..., self._tool, :, :]

    def inverse(self, base_from_tool: Array, joints: Array) -> Array:
        """The joints near `joints`, within their ranges, that best reach a nearby tool pose."""
        goals = np.ascontiguousarray(base_from_tool, dtype=np.float64).reshape(-1, 4, 4)
        lower, upper = self._limits.lower, self._limits.upper
        rows = np.clip(self._rows(joints), lower, upper)
        for _ in range(_ITERATIONS):
            jacobian, error = _linearise(_forward(rows, self._tree), goals, self._tool, self._tree)
            # A joint that pushes against its limit takes no part, so the others make up for it.
            pull = (error[:, None] @ jacobian)[:, 0]
            jacobian *= ~((rows <= lower) & (pull < 0) | (rows >= upper) & (pull > 0))[:, None]
            gram = jacobian @ jacobian.transpose(0, 2, 1) + _DAMPING * np.eye(6)
            step = np.linalg.solve(gram, error[..., None]).transpose(0, 2, 1) @ jacobian
            rows = np.clip(rows + np.clip(step[:, 0], -0.3, 0.3), lower, upper)
        return rows.reshape(np.shape(joints))

    def _rows(self, joints: Array) -> Array:
        return np.array(joints, dtype=np.float64, order="C").reshape(-1, len(self._limits.lower))


@kernel
def _forward(joints: Array, tree: tuple[Array, ...]) -> Array:
    parents, kinds, slots, axes, origins = tree
    frames = np.zeros((len(joints), len(parents), 4, 4))
    motion, local = np.zeros((4, 4)), np.zeros((4, 4))
    motion[3, 3] = 1.0
    for row in range(len(joints)):
        for i in range(4):
            frames[row, 0, i, i] = 1.0
        for link in range(1, len(parents)):
            value, axis = joints[row, slots[link]], axes[link]
            angle = value if kinds[link] == 1 else 0.0
            cos, sin = np.cos(angle), np.sin(angle)
            for i in range(3):  # Rodrigues' formula
                j, k = (i + 1) % 3, (i + 2) % 3
                motion[i, i] = (1 - cos) * axis[i] * axis[i] + cos
                motion[i, j] = (1 - cos) * axis[i] * axis[j] - sin * axis[k]
                motion[i, k] = (1 - cos) * axis[i] * axis[k] + sin * axis[j]
                motion[i, 3] = value * axis[i] if kinds[link] == 2 else 0.0
            _multiply(origins[link], motion, local)
            _multiply(frames[row, parents[link]], local, frames[row, link])
    return frames


@kernel
def _multiply(a: Array, b: Array, out: Array) -> None:
    for i in range(4):
        for j in range(4):
            out[i, j] = (
                a[i, 0] * b[0, j] + a[i, 1] * b[1, j] + a[i, 2] * b[2, j] + a[i, 3] * b[3, j]
            )


@kernel
def _linearise(
    frames: Array, goals: Array, tool: int, tree: tuple[Array, ...]
) -> tuple[Array, Array]:
    """The tool's (B, 6, joints) Jacobian and its (B, 6) error, position first."""
    parents, kinds, slots, axes, _ = tree
    jacobian = np.zeros((len(frames), 6, slots.max() + 1))
    error, axis = np.zeros((len(frames), 6)), np.zeros(3)
    for row in range(len(frames)):
        now, goal = frames[row, tool], goals[row]
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            error[row, i] = goal[i, 3] - now[i, 3]
            for c in range(3):
                error[row, 3 + i] += _LEVER / 2 * (now[j, c] * goal[k, c] - now[k, c] * goal[j, c])
        link = tool
        while link > 0:
            frame, column = frames[row, link], jacobian[row, :, slots[link]]
            for i in range(3):
                axis[i] = 0.0
                for c in range(3):
                    axis[i] += frame[i, c] * axes[link, c]
            for i in range(3):
                j, k = (i + 1) % 3, (i + 2) % 3
                if kinds[link] == 1:
                    column[i] += axis[j] * (now[k, 3] - frame[k, 3])
                    column[i] -= axis[k] * (now[j, 3] - frame[j, 3])
                    column[3 + i] += _LEVER * axis[i]
                elif kinds[link] == 2:
                    column[i] += axis[i]
            link = parents[link]
    return jacobian, error
