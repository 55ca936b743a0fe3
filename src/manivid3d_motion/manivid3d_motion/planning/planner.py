"""Collision-free paths to joint positions or to a tool's pose, or the reason why there is none."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_description.inverse_kinematics import (
    FREEDOMS,
    REACHED_ANGLE,
    REACHED_DISTANCE,
    InverseKinematics,
)
from manivid3d_description.model import Robot
from manivid3d_motion.collision.checker import MAX_POSITION, CollisionChecker, Contact
from manivid3d_motion.collision.model import tool_of
from manivid3d_motion.limits import MotionLimiter
from manivid3d_motion.planning.search import search

MAX_GOALS = 1000
MAX_TRIES = 10_000_000
"""Of each of a `Planner`'s kinds."""

_START_SLACK = 0.01  # radians or metres by which a reading may lie beyond its joint's range
_SEEDS = (1 << 48) - 1  # the bits of a seed that are used, so that any integer serves
_NEAREST_SHARE = 0.1  # of the samples are first spent on a pose's nearest solution alone
_SAME = 0.05  # radians within which two solutions count as one
_TILT_SLACK = 0.02  # radians by which a five-joint arm's solutions may be worse than its best

Failure = Literal["out of limits", "start collides", "goal collides", "unreachable", "no path"]


@dataclass(frozen=True)
class Plan:
    joints: Array
    """(N, joints): a path's corners, or the solutions for a pose. A failure has no rows."""
    failure: Failure | None = None
    reason: str = ""
    """The failure, in words for the user."""
    contact: Contact | None = None
    position_error: float = 0.0
    """For a pose, the most metres by which the tool misses it; if it is unreachable, the least."""
    orientation_error: float = 0.0
    """Likewise, in radians. An arm of five joints may succeed with any such error."""

    def __bool__(self) -> bool:
        return self.failure is None


class Planner:
    """Moves the joints that carry the tool of `arm`, or all of them if the robot has no tool.

    Other joints, such as the fingers, stay between their start and their goal. A search gives up
    after `samples` random configurations, and tries `shortcuts` on the path that it finds. Inverse
    kinematics starts from `restarts` configurations. The same seed gives the same plan.
    """

    def __init__(
        self,
        robot: Robot,
        arm: int = 0,
        samples: int = 50_000,
        shortcuts: int = 30,
        restarts: int = 48,
    ) -> None:
        if not all(0 <= count <= MAX_TRIES for count in (samples, shortcuts, restarts)):
            raise InputError(f"samples, shortcuts and restarts must be from 0 to {MAX_TRIES:,}")
        self.robot, self._arm, self._names = robot, arm, robot.joint_names
        self._samples, self._shortcuts, self._restarts = samples, shortcuts, restarts
        rated = MotionLimiter(robot)
        limits = np.array([rated.lower, rated.upper], np.float64)
        self._lower, self._upper = limits.clip(-MAX_POSITION, MAX_POSITION)
        chain = robot.chain(tool_of(robot, arm)) if robot.arms else range(len(robot.links))
        joints = [joint for link in chain if (joint := robot.links[link].joint) and joint.drive]
        self._moved = np.isin(self._names, [joint.leader for joint in joints])
        turns = np.array([[-np.pi], [np.pi]])
        ranges = np.where(np.isinf(limits), turns, limits)
        self._ranges = np.where(self._moved, ranges, [[MAX_POSITION], [-MAX_POSITION]])
        odd = [j.leader for j in robot.moving_joints if j.kind == "prismatic" or j.is_scaled]
        self._periodic = self._moved & ~np.isin(self._names, odd)

    def to_joints(
        self, checker: CollisionChecker, start: ArrayLike, goals: ArrayLike, seed: int = 0
    ) -> Plan:
        """A path from (joints,) to a goal: (joints,), or any one of (N, joints)."""
        self._check_robot(checker)
        return self._path(checker, self._ends(start, goals), self._samples, seed)

    def to_pose(
        self, checker: CollisionChecker, start: ArrayLike, base_from_tool: ArrayLike, seed: int = 0
    ) -> Plan:
        """A path from (joints,) to where the tool has a (4, 4) pose. See `inverse`."""
        goals = self.inverse(checker, start, base_from_tool, seed)
        if not goals:
            return goals
        # Any solution would do for the search, so the nearest is first tried by itself.
        ends = self._ends(start, goals.joints[:MAX_GOALS])
        plan = self._path(checker, ends[:2], int(_NEAREST_SHARE * self._samples), seed)
        if plan.failure == "no path":
            plan = self._path(checker, ends, self._samples, seed)
        return replace(
            plan, position_error=goals.position_error, orientation_error=goals.orientation_error
        )

    def inverse(
        self, checker: CollisionChecker, near: ArrayLike, base_from_tool: ArrayLike, seed: int = 0
    ) -> Plan:
        """Free configurations that give the tool a (4, 4) pose, the nearest to `near` first.

        An arm of five joints gets the position, and the nearest orientation that it can.
        """
        self._check_robot(checker)
        near, goal = checked("the joints", near, (len(self._names),)), _pose(base_from_tool)
        tool_of(self.robot, self._arm)
        starts = np.tile(near, (self._restarts + 1, 1))
        low, high = self._ranges[:, self._moved]
        rng = np.random.default_rng(seed & _SEEDS)
        starts[1:, self._moved] = rng.uniform(low, high, (self._restarts, len(low)))
        found = self._solver.converge(goal, starts, self._arm)
        distances, angles = found.position_error, found.orientation_error
        good, allowed = distances <= REACHED_DISTANCE, REACHED_ANGLE
        if self._moved.sum() < FREEDOMS:
            allowed = angles[good].min(initial=np.pi) + _TILT_SLACK
        good &= angles <= allowed
        if not good.any():
            best = np.argmin(distances / REACHED_DISTANCE + angles / REACHED_ANGLE)
            metres, radians = float(distances[best]), float(angles[best])
            missed = f"{metres * 1000:.0f} mm and {np.degrees(radians):.0f}°"
            plan = self._failed("unreachable", f"the tool misses that pose by {missed} at best")
            return replace(plan, position_error=metres, orientation_error=radians)
        joints = self._nearest_turn(found.joints[good], near)
        order = np.argsort(np.linalg.norm(joints - near, axis=1))
        kept = order[checker.free(joints[order])]
        if not len(kept):
            contact = checker.contact(joints[order[0]])
            return self._failed("goal collides", f"at the goal, {contact}", contact)
        kept = kept[np.sort(np.unique((joints[kept] / _SAME).round(), True, axis=0)[1])]
        metres, radians = float(distances[good][kept].max()), float(angles[good][kept].max())
        return Plan(joints[kept], position_error=metres, orientation_error=radians)

    def _path(self, checker: CollisionChecker, ends: Array, samples: int, seed: int) -> Plan:
        if not ((self._lower <= ends) & (ends <= self._upper)).all():
            inside = [goal for goal in ends[1:] if not self._beyond(goal, "the goal")]
            fault = self._beyond(ends[0], "the start", _START_SLACK)
            if fault or not inside:
                return self._failed("out of limits", fault or self._beyond(ends[1], "the goal"))
            ends = np.array([ends[0], *inside])
        path = search(checker.tables, ends, self._ranges, samples, self._shortcuts, seed & _SEEDS)
        if len(path):
            return Plan(path)
        if contact := checker.contact(ends[0]):
            return self._failed("start collides", f"at the start, {contact}", contact)
        if not checker.free(ends[1:]).any():
            contact = checker.contact(ends[1])
            return self._failed("goal collides", f"at the goal, {contact}", contact)
        contact = checker.contact(ends[0], ends[1:][checker.free(ends[1:])][0])
        reason = f"no path was found within {samples:,} samples; on the direct way, {contact}"
        return self._failed("no path", reason, contact)

    @cached_property
    def _solver(self) -> InverseKinematics:
        return InverseKinematics(self.robot)

    def _nearest_turn(self, joints: Array, near: Array) -> Array:
        """The same postures, less any whole turns that the joints' ranges let them spare."""
        turn = 2 * np.pi
        fewest, most = np.ceil((self._lower - joints) / turn), (self._upper - joints) // turn
        turns = np.rint((near - joints) / turn).clip(fewest, most)
        return np.asarray((joints + turn * turns * self._periodic).clip(self._lower, self._upper))

    def _check_robot(self, checker: CollisionChecker) -> None:
        other = checker.model.robot
        if other is not self.robot and other.joint_names != self._names:
            raise InputError(f"the checker is for {other.name}, not for {self.robot.name}")

    def _ends(self, start: ArrayLike, goals: ArrayLike) -> Array:
        """(1 + goals, joints), which may yet hold NaN."""
        count = len(self._names)
        with suppress(TypeError, ValueError):  # The checks below take a tenth of a plan's time.
            if (ends := np.array((start, goals), np.float64)).shape == (2, count):
                return ends
        first = checked("the start", start, (count,), finite=False)
        shape = (count,) if np.ndim(goals) < 2 else (None, count)
        ends = np.concatenate((first, checked("the goal", goals, shape, finite=False).ravel()))
        if not 1 < len(ends) // count <= 1 + MAX_GOALS:
            raise InputError(f"give from 1 to {MAX_GOALS:,} goals, not {len(ends) // count - 1:,}")
        return ends.reshape(-1, count)

    def _beyond(self, joints: Array, which: str, slack: float = 0.0) -> str:
        """Which joint is out of its range, if any is."""
        checked(which, joints, (None,))
        for name, at, low, high in zip(self._names, joints, self._lower, self._upper, strict=True):
            if not low - slack <= at <= high + slack:
                return f"at {which}, {name} is {at:.4g}, but its range is {low:.4g} to {high:.4g}"
        return ""

    def _failed(self, failure: Failure, reason: str, contact: Contact | None = None) -> Plan:
        return Plan(np.empty((0, len(self._names))), failure, reason, contact)


def _pose(base_from_tool: ArrayLike) -> Array:
    pose = checked("the tool's pose", base_from_tool, (4, 4))
    turn = pose[:3, :3]
    if np.abs(turn @ turn.T - np.eye(3)).max() > 1e-3 or np.linalg.det(turn) < 0:
        raise InputError("the upper left 3 × 3 of the tool's pose is not a rotation")
    return pose
