"""A way to a joint goal round all that a `SceneGuard` has seen, which the guard will let pass."""

from copy import copy
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array, checked
from manivid3d_description.grips import Grips
from manivid3d_description.inverse_kinematics import InverseKinematics
from manivid3d_description.kinematics import Kinematics
from manivid3d_motion.collision.checker import CollisionChecker
from manivid3d_motion.guard import MotionGuard
from manivid3d_motion.planning.planner import Plan, Planner
from manivid3d_motion.scene_guard import SceneGuard

# Metres kept beyond the guard's clearance, so that the next frame's noise does not block the way.
_MARGINS = (0.02, 0.005, 0.0)
_SAMPLES = 5000  # of each search; one that fails takes about a tenth of a second
_RETREATS = (0.01, 0.02, 0.04, 0.08, 0.14)  # metres that a tool may move to leave a clearance
_TURNS = (0.02, 0.05, 0.1, 0.2, 0.4)  # radians; the deviations of random moves that may do so too
_RANDOM_MOVES = 60  # of each size
_STEP = 0.05  # seconds between the commands with which a retreat is rehearsed
_LONGEST = 60  # seconds that a retreat may take


@dataclass(frozen=True)
class Route:
    corners: Array
    """(N, joints), from the start to the goal, to be passed at rest. A failure has no rows."""
    reason: str = ""
    """Why there is no way, in words for the user."""

    def __bool__(self) -> bool:
        return not self.reason


def route(scene: SceneGuard, start: ArrayLike, goal: ArrayLike) -> Route:
    """Plan between two (joints,) commands. `timed` turns the corners into targets.

    The way keeps as much room as it can, and avoids the task's objects unless a hand cannot leave
    them. The fingers move last. `scene` may go on to `see` in another thread meanwhile.
    """
    scene, fingers = copy(scene), Grips(scene.robot).mask
    first, last = (checked("a route's end", each, fingers.shape) for each in (start, goal))
    arrived = np.where(fingers, first, last)
    if reason := scene.reason(arrived, last):
        return Route(np.empty((0, len(first))), f"as the fingers move at the goal, {reason}")
    ends = np.asarray(scene.widened(np.array([first, arrived])))
    for hands_touch, margin in product((False, True), _MARGINS):
        checker = scene.checker_with(scene.settings, margin, hands_touch)
        lenient = scene.checker_with(scene.settings, margin, hands_touch, lenient=True)
        clear = _retreat(scene, checker, lenient, ends[0])
        if plan := _search(checker, clear, ends[1]):
            corners = np.vstack([np.where(fingers, first, [first, *plan.joints]), last])
            return Route(corners[np.append(True, np.diff(corners, axis=0).any(1))])
    if plan.failure == "no path" and _search(scene.checker_with(None), clear, ends[1]):
        return Route(plan.joints, "each way that was found meets the table or leaves the workspace")
    return Route(plan.joints, plan.reason)


def _search(checker: CollisionChecker, start: Array, goal: Array) -> Plan:
    """A search steers one arm, and only lets the others go from their start to their goal."""
    robot = checker.model.robot
    for arm in range(len(robot.arms)):
        if plan := Planner(robot, arm, _SAMPLES).to_joints(checker, start, goal):
            break
    return plan


def _retreat(
    scene: SceneGuard, checker: CollisionChecker, lenient: CollisionChecker, start: Array
) -> Array:
    """The nearest free joints that a straight move away reaches; `start` if it is free or stuck."""
    guard = MotionGuard(scene.robot, scene.settings, scene=scene)
    inside = start.clip(guard.lower, guard.upper)
    if checker.free(start) and (inside == start).all():
        return start
    ends = np.vstack([inside, _moves(scene, inside).clip(guard.lower, guard.upper)])
    ends = ends[checker.free(ends)]
    ends = ends[np.argsort(np.linalg.norm(ends - start, axis=1))]
    for end in ends:
        if lenient.free(start, end) and _arrives(guard, start, end):
            return np.asarray(end)
    return start


def _moves(scene: SceneGuard, start: Array) -> Array:
    """(N, joints) near `start`: each tool shifted in 26 directions, and random turns."""
    robot, directions = scene.robot, np.array([d for d in product((-1, 0, 1), repeat=3) if any(d)])
    directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    shifts = np.multiply.outer(_RETREATS, directions).reshape(-1, 3)
    sizes = np.repeat(_TURNS, _RANDOM_MOVES)[:, None] * ~Grips(robot).mask
    moves = [start + np.random.default_rng(0).normal(0, sizes)]
    kinematics, inverse = Kinematics(robot), InverseKinematics(robot)
    for arm in range(len(robot.arms)):
        goals = np.tile(kinematics.tool(start, arm), (len(shifts), 1, 1))
        goals[:, :3, 3] += shifts
        moves.append(inverse.solve(goals, np.tile(start, (len(goals), 1)), arm).joints)
    return np.vstack(moves)


def _arrives(guard: MotionGuard, start: Array, end: Array) -> bool:
    guard.reset([0], start[None])
    for _ in range(round(_LONGEST / _STEP)):
        guard.plan(end[None], 1, _STEP)
        if guard.obstacle() or not guard.moving[0]:
            break
    return bool(np.allclose(guard.commands[0], guard.admitted(end), atol=1e-4))
