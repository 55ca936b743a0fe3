"""Joint positions that bring a tool to a nearby pose, by damped least squares.

An arm of five joints cannot have every pose. Its tool gets the goal's position and its yaw about
the vertical, and tilts as little as it can.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import kernel, subroutine
from manivid3d_core.kernels.allocation import empty
from manivid3d_core.kernels.linear import solve_in_place
from manivid3d_core.transforms import angle_between
from manivid3d_description.grips import Grips
from manivid3d_description.kinematics import PRISMATIC, REVOLUTE, Kinematics, Tree, link_frames
from manivid3d_description.model import Robot

FREEDOMS = 6
"""Of a pose. An arm with fewer joints lets its tool tilt, and one with more can move its elbow."""

_LEVER = 0.1  # metres of position error that weigh as much as a radian of orientation error
REACHED_DISTANCE = 0.001  # metres, about what the arms repeat to
REACHED_ANGLE = REACHED_DISTANCE / _LEVER  # radians
_DAMPING = 1e-4  # square metres; keeps the steps finite near a singularity
_ITERATIONS = 6  # enough for a goal that is one control step away
_LONGEST_STEP = 0.3  # radians; the linearisation holds no further
_SETTLED = 1e-3  # radians; the error that is left after so small a step is far smaller
# The weights of tilt in such an arm's passes: first a compromise, then position and yaw alone.
_TILT_WEIGHTS = (0.3, 0.0)
_ROUNDS = 8  # of `_ITERATIONS` each, which bring most starts to a goal that is far away
_LEAST_BEND = 0.35  # radians; to spare some tilt, such an arm would else straighten its elbow
_INSET = 0.03  # radians; and it would else rest its wrist against the end of its range


class _Limits(NamedTuple):
    lower: Array
    upper: Array
    elbow: int
    """The joint that keeps `_LEAST_BEND` from being straight, or -1."""
    straight: float
    """Its position when straight."""


@dataclass(frozen=True)
class Solution:
    """The joints that came nearest to some goals. The residuals are computed when first read."""

    joints: Array
    """(..., joints), always within their ranges."""
    base_from_goal: Array
    """(..., 4, 4)."""
    _kinematics: Kinematics
    _arm: int
    _tilts: bool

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
        """(...): False where a goal is out of reach, or too far from the start to be found.

        The tilt of a five-joint arm's tool does not count.
        """
        near = self.position_error <= REACHED_DISTANCE
        if self._tilts:
            turn = self.base_from_tool[..., :2, :3] @ self.base_from_goal[..., :2, :3].swapaxes(
                -1, -2
            )
            yaw = np.arctan2(turn[..., 1, 0] - turn[..., 0, 1], turn[..., 0, 0] + turn[..., 1, 1])
            return np.asarray(near & (np.abs(yaw) <= REACHED_ANGLE))
        return np.asarray(near & (self.orientation_error <= REACHED_ANGLE))


class InverseKinematics:
    def __init__(self, robot: Robot) -> None:
        self._kinematics, self._tools = Kinematics(robot), robot.tools
        lower = np.array([drive.lower for drive in robot.drives.values()], np.float64)
        upper = np.array([drive.upper for drive in robot.drives.values()], np.float64)
        chains = [robot.chain(arm.tool) for arm in robot.arms]
        turning = [j.name for j in robot.moving_joints if j.kind == "revolute"]
        inset = _INSET * (np.isin(robot.joint_names, turning) & ~Grips(robot).mask)
        self._tilts = [len(chain) < FREEDOMS for chain in chains]
        self._ranges = _Limits(lower, upper, -1, 0.0)
        self._limits = [
            _Limits(lower + inset, upper - inset, *_elbow(robot, chain)) if tilts else self._ranges
            for chain, tilts in zip(chains, self._tilts, strict=True)
        ]

    def solve(self, base_from_goal: Array, start: Array, arm: int = 0) -> Solution:
        """Bring an arm's tool to (..., 4, 4) goals, each from its own (..., joints) `start`."""
        goals, joints = (np.array(each, np.float64, order="C") for each in (base_from_goal, start))
        if goals.shape != (*joints.shape[:-1], 4, 4):
            raise ValueError(f"goals of shape {goals.shape} do not match joints of {joints.shape}")
        limits, tilts = self._limits[arm], self._tilts[arm]
        rows, tree = joints.reshape(-1, len(limits.lower)), self._kinematics.tree
        for weight in _TILT_WEIGHTS if tilts else (1.0,):
            _inverse(rows, goals.reshape(-1, 4, 4), limits, weight, self._tools[arm], tree)
        return Solution(joints, goals, self._kinematics, arm, tilts)

    def converge(self, base_from_goal: Array, starts: Array, arm: int = 0) -> Solution:
        """Bring an arm's tool to ([N,] 4, 4) goals of any direction, from (N, joints) far `starts`.

        An arm of five joints gets the goal's position, and the nearest orientation that it can.
        """
        joints, tool = np.array(starts, np.float64, order="C"), self._tools[arm]
        goals = np.array(
            np.broadcast_to(base_from_goal, (len(joints), 4, 4)), np.float64, order="C"
        )
        aims = goals.copy()
        for turn in range(2 * _ROUNDS if self._tilts[arm] else _ROUNDS):
            if turn >= _ROUNDS:  # Least squares gave up some position, so aim that much beyond.
                aims[:, :3, 3] += (goals - self._kinematics.tool(joints, arm))[:, :3, 3]
            _inverse(joints, aims, self._ranges, 1.0, tool, self._kinematics.tree)
        return Solution(joints, goals, self._kinematics, arm, False)


def levelled(base_from_tool: Array) -> Array:
    """(..., 3, 3): the rotations that point tools straight down, with no change of yaw."""
    turns = base_from_tool[..., :3, :3]
    yaw = np.arctan2(turns[..., 1, 0] + turns[..., 0, 1], turns[..., 0, 0] - turns[..., 1, 1])
    return pointing_down(yaw)


def pointing_down(heading: Array) -> Array:
    """(..., 3, 3) rotations whose z is down, and whose x is (...) radians from the base's."""
    cos, sin, zero = np.cos(heading), np.sin(heading), np.zeros_like(heading)
    entries = [cos, sin, zero, sin, -cos, zero, zero, zero, zero - 1]
    return np.stack(entries, -1).reshape(*np.shape(heading), 3, 3)


def _elbow(robot: Robot, chain: list[int]) -> tuple[int, float]:
    """The middle one of three parallel joints, and where it lines them up; or -1."""
    kinematics = Kinematics(robot)
    frames = kinematics.forward(np.zeros(len(robot.drives)))[chain]
    _, kinds, slots, own_axes, _, _ = kinematics.tree
    axes = np.einsum("nij,nj->ni", frames[:, :3, :3], own_axes[chain])
    for j in range(1, len(chain) - 1):
        parallel = np.abs(axes[j - 1 : j + 2] @ axes[j]).min() > np.cos(REACHED_ANGLE)
        if parallel and (kinds[chain[j - 1 : j + 2]] == REVOLUTE).all():
            upper_arm, forearm = np.cross(axes[j], np.diff(frames[j - 1 : j + 2, :3, 3], axis=0))
            straight = np.arctan2(np.cross(forearm, upper_arm) @ axes[j], forearm @ upper_arm)
            return int(slots[chain[j]]), float(straight)
    return -1, 0.0


@kernel
def _inverse(
    joints: Array, goals: Array, limits: _Limits, tilt: float, tool: int, tree: Tree
) -> None:
    """Move (N, joints) `joints`, in place, towards (N, 4, 4) `goals`. `tilt` is a weight."""
    count = joints.shape[1]
    lower, upper = empty(count, np.float64), empty(count, np.float64)
    jacobian, system = empty((6, count), np.float64), empty((6, 7), np.float64)
    for row in range(len(joints)):
        for j in range(count):
            lower[j], upper[j] = limits.lower[j], limits.upper[j]
            if j == limits.elbow:  # It stays bent the way that it is.
                turns = np.rint((joints[row, j] - limits.straight) / (2 * np.pi))
                straight = limits.straight + 2 * np.pi * turns
                if joints[row, j] > straight:
                    lower[j] = min(max(lower[j], straight + _LEAST_BEND), upper[j])
                else:
                    upper[j] = max(min(upper[j], straight - _LEAST_BEND), lower[j])
            joints[row, j] = min(max(joints[row, j], lower[j]), upper[j])
        for _ in range(_ITERATIONS):
            frames = link_frames(joints[row : row + 1], tree)[0]
            _linearise(frames, goals[row], tool, tree, jacobian, system[:, 6])
            for i in range(3, 5):  # the turns about the base's x and y
                system[i, 6] *= tilt
                for j in range(count):
                    jacobian[i, j] *= tilt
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


@subroutine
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
