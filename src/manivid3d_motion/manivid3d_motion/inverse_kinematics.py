"""Joint positions that bring a tool to a nearby pose, by damped least squares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import kernel
from manivid3d_core.kernels.allocation import empty
from manivid3d_core.kernels.linear import solve_in_place
from manivid3d_core.transforms import angle_between
from manivid3d_description.kinematics import PRISMATIC, REVOLUTE, Kinematics, Tree, link_frames
from manivid3d_description.model import Robot
from manivid3d_motion.limits import MotionLimiter

_LEVER = 0.1  # metres of position error that weigh as much as a radian of orientation error
_REACHED_DISTANCE = 0.001  # metres, about what the arms repeat to
_REACHED_ANGLE = _REACHED_DISTANCE / _LEVER  # radians
_DAMPING = 1e-4  # square metres; keeps the steps finite near a singularity
_ITERATIONS = 6  # enough for a goal that is one control step away
_LONGEST_STEP = 0.3  # radians; the linearisation holds no further
_SETTLED = 1e-3  # radians; the error that is left after so small a step is far smaller


@dataclass(frozen=True)
class Solution:
    """The joints that came nearest to some goals. The residuals are computed when first read."""

    joints: Array
    """(..., joints), always within their ranges."""
    base_from_goal: Array
    """(..., 4, 4)."""
    _kinematics: Kinematics
    _arm: int

    @cached_property
    def base_from_tool(self) -> Array:
        """(..., 4, 4): where the joints put the tool."""
        return self._kinematics.tool(self.joints, self._arm)

    @property
    def position_error(self) -> Array:
        """(...) metres from the tool to its goal."""
        offsets = (self.base_from_tool - self.base_from_goal)[..., :3, 3]
        return np.asarray(np.linalg.norm(offsets, axis=-1))

    @property
    def orientation_error(self) -> Array:
        """(...) radians from the tool to its goal."""
        return angle_between(self.base_from_tool, self.base_from_goal)

    @property
    def reached(self) -> Array:
        """(...): False where a goal is out of reach, or too far from the start to be found."""
        near = self.position_error <= _REACHED_DISTANCE
        return np.asarray(near & (self.orientation_error <= _REACHED_ANGLE))


class InverseKinematics:
    def __init__(self, robot: Robot) -> None:
        self._kinematics, self._limits = Kinematics(robot), MotionLimiter(robot)
        self._tools = robot.tools

    def solve(self, base_from_goal: Array, start: Array, arm: int = 0) -> Solution:
        """Bring an arm's tool to (..., 4, 4) goals, each from its own (..., joints) `start`."""
        goals, joints = (np.array(each, np.float64, order="C") for each in (base_from_goal, start))
        if goals.shape != (*joints.shape[:-1], 4, 4):
            raise ValueError(f"goals of shape {goals.shape} do not match joints of {joints.shape}")
        lower, upper = self._limits.lower, self._limits.upper
        rows, tree = joints.reshape(-1, len(lower)), self._kinematics.tree
        _inverse(rows, goals.reshape(-1, 4, 4), lower, upper, self._tools[arm], tree)
        return Solution(joints, goals, self._kinematics, arm)


@kernel
def _inverse(
    joints: Array, goals: Array, lower: Array, upper: Array, tool: int, tree: Tree
) -> None:
    """Move (N, joints) `joints`, in place, towards (N, 4, 4) `goals`."""
    count = joints.shape[1]
    jacobian, system = empty((6, count), np.float64), empty((6, 7), np.float64)
    for row in range(len(joints)):
        for j in range(count):
            joints[row, j] = min(max(joints[row, j], lower[j]), upper[j])
        for _ in range(_ITERATIONS):
            frames = link_frames(joints[row : row + 1], tree)[0]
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
    frames: Array, goal: Array, tool: int, tree: Tree, jacobian: Array, error: Array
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
        for i in range(3):  # Each component of the axis enters three entries of the Jacobian.
            j, k, axis = (i + 1) % 3, (i + 2) % 3, 0.0
            for c in range(3):
                axis += frames[link, i, c] * axes[link, c]
            axis *= terms[link, 1]  # A mimic joint moves faster than its leader by its multiplier.
            if kinds[link] == REVOLUTE:
                jacobian[k, slots[link]] += axis * (frames[tool, j, 3] - frames[link, j, 3])
                jacobian[j, slots[link]] -= axis * (frames[tool, k, 3] - frames[link, k, 3])
                jacobian[3 + i, slots[link]] += _LEVER * axis
            elif kinds[link] == PRISMATIC:
                jacobian[i, slots[link]] += axis
        link = parents[link]
