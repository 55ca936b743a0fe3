"""From an object in the scene's map to a grasp that this arm can make, and the way there."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import ManividError
from manivid3d_core.transforms import apply, compose, from_xyz_rpy, invert
from manivid3d_description.inverse_kinematics import InverseKinematics
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import Robot
from manivid3d_motion.collision.checker import CollisionChecker, Obstacle
from manivid3d_motion.guard import GuardSettings
from manivid3d_motion.planning.planner import Planner
from manivid3d_motion.scene_guard import SceneGuard
from manivid3d_motion.surroundings import Surroundings
from manivid3d_perception.frames import columns
from manivid3d_perception.scene.loads import completed
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.surroundings import surroundings_of
from manivid3d_perception.scene.tracks import Track
from manivid3d_policy.pick.grasps import Target, propose
from manivid3d_policy.pick.gripper import jaws_of
from manivid3d_policy.pick.model import GraspModel, Sights

PROPOSALS = 1500
"""Grasps that are drawn on an object."""
LEAST_CHANCE = 0.5
"""Of holding, below which a grasp is not offered."""
LIFT = 0.1
"""Metres by which an object is lifted."""

_TRIED = 150  # of the likeliest grasps, which are tested against the arm and the scene
_PATHS = 6  # searches for a path, before the way counts as blocked
_BACK = 0.06  # metres before a grasp from which the hand comes straight, at least
_STEP = 0.02  # metres between the corners of a straight motion of the tool
_MISSED = 0.002, 0.1  # metres and radians by which an arm of five joints may miss a pose
_JUMP = 0.6  # radians between two such corners, beyond which the arm would change its posture
_SAMPLES = 10_000  # of each search
_ROOM = 0.003  # metres that the fingers keep from the guard's table, for the arm's sag
_DROP = 0.005  # metres over its place at which an object is let go
_OVER = 0.04  # metres over that from which it comes straight down
_TURNS = np.radians([0, 45, -45, 90, -90])  # about the vertical, with which it may be set down
_LEEWAY = 0.02  # metres around the arm as it stands, in which only what is seen counts
_SNUG = 0.001  # metres that the open hand keeps from what shows of its object
_HALF_TURN = np.diag([-1.0, -1.0, 1.0, 1.0])
_OUT_OF_REACH = "the arm cannot reach it"


class NoPlanError(ManividError):
    """No safe way was found; the text says why."""

    exit_status = 4


@dataclass(frozen=True)
class Pick:
    """Paths are (N, joints) corners, between which the arm moves straight in joint space."""

    base_from_tool: Array
    """(4, 4) at the grasp."""
    opening: float
    """Metres between the fingertips as they come."""
    chance: float
    path: Array
    """From where the arm is to the grasp. The fingers then close."""
    carry: Array
    """From the grasp up into the air, or to where they may open. They are told to shut fully."""


class PickPlanner:
    """For one robot, anywhere in its reach. `limits` give the table, and the clearance."""

    def __init__(self, robot: Robot, model: GraspModel, limits: GuardSettings) -> None:
        self._jaws, self._model = jaws_of(robot), model
        self._limits = limits.updated({"margin": 2.0})
        self._guard, self._inverse = SceneGuard(robot, self._limits), InverseKinematics(robot)
        self._kinematics = Kinematics(robot)
        self._planner, self._home = Planner(robot, samples=_SAMPLES), np.array(robot.home)

    def plan(
        self, scene: SceneMap, track: Track, joints: Array, place: Array | None, seed: int = 0
    ) -> Pick:
        """The likeliest grasp that works, or `NoPlanError`. `place` is (3,) in the base frame."""
        whole = completed(scene.points(track), track.centre, scene.view.support)
        around = Surroundings(_obstacles(scene, track), whole.astype(np.float32))
        self._guard.see(around, joints)
        near = self._guard.checker_with(self._limits)
        clear = self._guard.checker_with(self._limits, hands_touch=False)
        snug = CollisionChecker(near.model, [Obstacle("the object", scene.points(track), _SNUG)])
        if contact := clear.contact(joints):
            raise NoPlanError(f"the arm cannot set off, since {contact}")
        faults: Counter[str] = Counter()
        searches = 0
        for goal, opening, chance in self._grasps(scene, track, np.random.default_rng(seed)):
            try:
                approach = self._approach(goal, joints, opening, near, clear, snug)
                tool = self._kinematics.tool(approach[-1])
                load = apply(invert(tool), whole)
                self._guard.see(Surroundings(around.obstacles, loads=(load,)), approach[-1])
                laden = self._guard.checker_with(self._limits, lenient=True)
                carry = self._line(approach[-1], tool, np.array([0, 0, LIFT]))
                _check(carry, laden, "it is boxed in: as it is lifted")
                searches += 1
                way = self._way(joints, approach[0], clear, seed)
                if place is not None:
                    foot = np.append(track.centre[:2], whole[:, 2].min())
                    carry = np.vstack([carry, self._set_down(carry[-1], tool, foot, place, laden)])
            except NoPlanError as fault:
                faults[str(fault)] += 1
                if searches == _PATHS:
                    raise
            else:
                path = np.vstack([way, approach[1:]])
                return Pick(tool, opening, chance, path, self._jaws.opened(carry, 0.0))
        # A grasp that the arm can reach says more about the object than the many that it cannot.
        raise NoPlanError(max(faults, key=lambda text: (text != _OUT_OF_REACH, faults[text])))

    def _grasps(
        self, scene: SceneMap, track: Track, rng: np.random.Generator
    ) -> list[tuple[Array, float, float]]:
        """Each with its (4, 4) `base_from_tool`, its opening and its chance; the best first."""
        eye, gripper = scene.view.base_from_camera[:3, 3], self._jaws.gripper
        noise = scene.view.noise_at(float(np.linalg.norm(eye - track.centre)))
        target = Target.of(scene.points(track), eye, scene.table, noise, rng)
        grasps = propose(target, gripper, PROPOSALS, self._limits.clearance + _ROOM, rng)
        height, width = (f"{100 * length:.1f} cm" for length in scene.size(track))
        size = f"it shows {height} high and {width} across"
        size += f", and the fingers open {100 * gripper.opening:.1f} cm"
        if not len(grasps.openings):
            raise NoPlanError(f"no part of it fits between the fingers: {size}")
        chances = self._model.chances(Sights.of(target, gripper, grasps))
        if chances.max() < LEAST_CHANCE:
            raise NoPlanError(f"its best grasp has a chance of only {chances.max():.0%}: {size}")
        best = np.argsort(-chances)[: min(_TRIED, (chances >= LEAST_CHANCE).sum())]
        return [
            (
                pose @ turn @ invert(self._jaws.tool_from_grasp(opening)),
                float(opening),
                float(chance),
            )
            for pose, opening, chance in zip(*grasps.take(best), chances[best], strict=True)
            for turn in (np.eye(4), _HALF_TURN)
        ]

    def _approach(
        self,
        goal: Array,
        joints: Array,
        opening: float,
        near: CollisionChecker,
        clear: CollisionChecker,
        snug: CollisionChecker,
    ) -> Array:
        """(N, joints) straight to a tool's pose, from where the fingers are clear of the object.

        `near` lets the hand touch the object, `clear` does not, and `snug` knows only the object.
        """
        end = self._solve(goal, self._jaws.opened(joints, opening))
        _check(
            np.array([end, self._jaws.opened(end, opening / 2)]), near, "it is boxed in: at a grasp"
        )
        back = max(self._jaws.gripper.depth + _STEP, _BACK)
        line = self._line(end, goal, -back * goal[:3, 2])[::-1]
        _check(line, near, "it is boxed in: as the hand comes")
        _check(line, snug, "the hand does not fit round it")
        _check(line[[0, 0]], clear, "it is boxed in: before a grasp")
        return line

    def _solve(self, goal: Array, joints: Array) -> Array:
        """The posture for a tool's pose that is nearest to `joints`, with the same fingers."""
        starts = np.array([joints, np.where(self._jaws.fingers, joints, self._home)])
        found = self._inverse.converge(goal, starts)
        good = (found.position_error < _MISSED[0]) & (found.orientation_error < _MISSED[1])
        if not good.any():
            raise NoPlanError(_OUT_OF_REACH)
        return np.asarray(min(found.joints[good], key=lambda each: np.abs(each - joints).max()))

    def _line(self, start: Array, pose: Array, shift: Array) -> Array:
        """(N, joints) from `start`, where the tool has a pose, as it moves straight by (3,)."""
        corners = [start]
        for share in np.linspace(0, 1, round(float(np.linalg.norm(shift)) / _STEP) + 1)[1:]:
            found = self._inverse.converge(
                compose(np.eye(3), share * shift) @ pose, corners[-1][None]
            )
            is_steady = np.abs(found.joints - corners[-1]).max() < _JUMP
            # Towards the edge of its reach, an arm tilts its hand a little.
            is_near = found.position_error < _MISSED[0] and found.orientation_error < 3 * _MISSED[1]
            if not (is_steady and is_near):
                raise NoPlanError(_OUT_OF_REACH)
            corners.append(found.joints[0])
        return np.array(corners)

    def _way(self, start: Array, end: Array, checker: CollisionChecker, seed: int) -> Array:
        if not (plan := self._planner.to_joints(checker.strict(), start, end, seed)):
            raise NoPlanError(f"the way is blocked: {plan.reason}")
        return plan.joints

    def _set_down(
        self, start: Array, tool: Array, foot: Array, place: Array, laden: CollisionChecker
    ) -> Array:
        """(N, joints) after `start`, which bring a load's (3,) `foot` over a place.

        `tool` and `foot` are as they were at the grasp.
        """
        # A load keeps the guard's clearance from a thing, even from the one that it is put on.
        drop = _DROP + self._guard.clearance * (place[2] > self._limits.table)
        # The hand turns with the arm, as far as it can.
        swing, reason = np.arctan2(place[1], place[0]) - np.arctan2(foot[1], foot[0]), ""
        for yaw in swing + _TURNS:
            there = from_xyz_rpy(place + np.array([0, 0, drop]), (0, 0, yaw))
            goal = there @ compose(np.eye(3), -foot) @ tool
            try:
                down = self._line(self._solve(goal, start), goal, np.array([0, 0, _OVER]))[::-1]
                _check(down, laden.strict(), "over it")
                return np.vstack([self._way(start, down[0], laden, 0)[1:], down[1:]])
            except NoPlanError as fault:
                reason = reason or str(fault)
        raise NoPlanError(f"the place will not do: {reason}")


def _check(path: Array, checker: CollisionChecker, where: str) -> None:
    for first, second in pairwise(path):
        if contact := checker.contact(first, second):
            raise NoPlanError(f"{where}, {contact}")


def _obstacles(scene: SceneMap, target: Track) -> Array:
    """(N, 3), but for the guesses just beside the arm, from which no path could start."""
    every = surroundings_of(scene, [target]).obstacles
    seen = np.vstack([every[:0], *(scene.points(t) for t in scene.objects if t is not target)])
    all_gaps, seen_gaps = (scene.robot.distances(columns(each))[0] for each in (every, seen))
    return np.vstack([every[all_gaps > _LEEWAY], seen[seen_gaps <= _LEEWAY]])
