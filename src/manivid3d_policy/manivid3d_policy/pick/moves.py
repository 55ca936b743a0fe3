"""The motions that a pick is made of: postures, straight lines of the tool, and moves aside."""

from collections.abc import Generator
from dataclasses import replace
from typing import TypeAlias, TypeVar

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import ManividError
from manivid3d_core.transforms import compose
from manivid3d_description.inverse_kinematics import InverseKinematics
from manivid3d_description.model import Robot
from manivid3d_description.surface import body_of
from manivid3d_motion.collision.checker import CollisionChecker
from manivid3d_motion.guard import GuardSettings, MotionGuard
from manivid3d_motion.planning.planner import Planner
from manivid3d_motion.scene_guard import LEAST_CLEARANCE, checker_of, shared_model
from manivid3d_motion.surroundings import Surroundings
from manivid3d_policy.pick.gripper import jaws_of

T = TypeVar("T")
Work: TypeAlias = Generator[str, None, T]
"""A computation that pauses, and says what it is, so that no part takes longer than a tick."""

PLANNING = "it is planning"
OUT_OF_REACH = "the arm cannot reach it"
TIGHT, ROOMY = 0.001, 0.01
"""Metres that a plan keeps from things beyond the guard's clearance: at least, and if it can."""
TILTED = 0.45
"""Radians by which an arm of five joints may miss a pose on a line, near the edge of its reach."""

_STEP = 0.02  # metres between the corners of a straight motion of the tool
_MISSED = 0.002, 0.1  # metres and radians by which an arm of five joints may miss a pose
_JUMP = 0.6  # radians between two corners of a line, beyond which the arm would change its posture
_AT_HAND = 0.13  # metres from a place within which the arm keeps the posture that it has
_SAMPLES = 2000  # of a search for a way
# Ways upwards for each metre of rise: towards the base, to either side, and away from it.
_SLANTS = np.array([(0, 0), (-0.4, 0), (0, 0.3), (0, -0.3), (0.3, 0), (-1, 0)])
_ESCAPE = 0.08  # metres that the tool may go to get clear of things, in these directions:
_ESCAPES = (
    np.array([(x, y, z) for z in (1, 0.3, -0.2) for x in (0, -1, 1) for y in (0, -1, 1)]) / 1.4
)
_SWINGS = 0, 0.3, -0.3, 0.6, -0.6, 0.9, -0.9, 1.3, -1.3  # radians about the base, to move aside
_SWIVELS = 1.0, -1.0  # radians about the base from which other postures of the elbow are sought
_SKIN_POINTS = 200  # by which the arm's distance from a line of sight is measured


class NoPlanError(ManividError):
    """No safe way was found; the text says why."""

    exit_status = 4


def finished(work: Work[T]) -> T:
    """Do all of it now."""
    try:
        while True:
            next(work)
    except StopIteration as end:
        result: T = end.value
        return result


class Room:
    """Checkers of one frame's surroundings. Each is made once, when it is first needed."""

    def __init__(
        self, moves: "Moves", seen: Surroundings, readings: Array, sink: float = 0.0
    ) -> None:
        self.seen, self._moves, self._readings = seen, moves, readings
        self._model = moves.model.sinking(sink)
        self._checkers: dict[tuple[float, bool], CollisionChecker] = {}

    def checker(self, margin: float = TIGHT, hands_touch: bool = True) -> CollisionChecker:
        """A lenient one, so that what starts too near may leave."""
        if (key := (margin, hands_touch)) not in self._checkers:
            model, clearance = self._model, self._moves.clearance + margin
            made = checker_of(self.seen, self._readings, model, clearance, hands_touch, True)
            self._checkers[key] = made
        return self._checkers[key]

    def carrying(self, load: Array, readings: Array, sink: float = 0.0) -> "Room":
        """With (N, 3) points in the tool's frame, in place of what the hand might touch.

        They may `sink` so many metres into the table.
        """
        seen = replace(self.seen, touchable=self.seen.touchable[:0], loads=(load,))
        return Room(self._moves, seen, readings, sink)


class Moves:
    """For one robot. Paths are (N, joints) corners, between which the joints move straight."""

    def __init__(self, robot: Robot, limits: GuardSettings) -> None:
        self.jaws, self.limits, self.model = jaws_of(robot), limits, shared_model(robot, limits)
        self.clearance = max(limits.clearance, LEAST_CLEARANCE)
        """Metres that the guard keeps from things."""
        self.speed, self._home = MotionGuard(robot, limits).speed, np.array(robot.home)
        self._inverse, self.planner = InverseKinematics(robot), Planner(robot, samples=_SAMPLES)
        self._body, self._tool = body_of(robot), robot.tools[0]
        chain = [robot.links[link].joint for link in robot.chain(robot.arms[0].tool)]
        self.chain = [robot.joint_names.index(joint.leader) for joint in chain if joint]
        """The arm's joints, from the base to the wrist."""

    def tool(self, joints: Array) -> Array:
        """(..., 4, 4) `base_from_tool`."""
        return np.asarray(self._body.frames(joints)[..., self._tool, :, :])

    def trace(self, path: Array) -> Array:
        """(N, 3) places of the tool along a path, which takes it in arcs."""
        return self.tool(np.linspace(path[:-1], path[1:], 8, axis=1))[..., :3, 3].reshape(-1, 3)

    def seconds(self, starts: Array, ends: Array) -> Array:
        """(...): the least that the arm needs between (..., joints)."""
        return np.asarray((np.abs(ends - starts) / self.speed)[..., self.chain].max(-1))

    def over(self, place: Array, joints: Array) -> Array:
        """A posture from which those near a (3,) place are found, with the fingers of `joints`."""
        home = np.where(self.jaws.fingers, joints, self._home)
        starts = home + np.outer(np.linspace(-3, 3, 13), np.eye(len(home))[self.chain[0]])
        start = starts[np.linalg.norm(self.tool(starts)[:, :3, 3] - place, axis=1).argmin()]
        goal = compose(self.tool(start)[:3, :3], place)
        if np.linalg.norm(self.tool(joints)[:3, 3] - place) < _AT_HAND:
            start, goal = joints, compose(self.tool(joints)[:3, :3], place)
        return np.asarray(self._inverse.converge(goal, start[None]).joints[0])

    def swivels(self, posture: Array) -> Array:
        """(N, joints): that posture and, for an arm with a joint to spare, others at its pose."""
        if len(self.chain) <= 6:
            return posture[None]
        starts = posture + np.outer(_SWIVELS, np.eye(len(posture))[self.chain[0]])
        others, good = self.postures(np.tile(self.tool(posture), (len(starts), 1, 1)), starts)
        return np.vstack([posture, others[good]])

    def postures(
        self, goals: Array, starts: Array, tilt: float = _MISSED[1]
    ) -> tuple[Array, Array]:
        """(N, joints) for (N, 4, 4) poses of the tool, from ([N,] joints); and which get there."""
        starts = np.broadcast_to(starts, (len(goals), len(self._home)))
        found = self._inverse.converge(goals, starts)
        return found.joints, (found.position_error < _MISSED[0]) & (found.orientation_error < tilt)

    def lines(self, starts: Array, shifts: Array) -> tuple[Array, Array]:
        """(N, K, joints) paths on which tools move straight by ([N,] 3), from (N, joints).

        Also (N, K): whether the arm gets as far as each corner.
        """
        poses, corners, reached = self.tool(starts), [starts], [np.ones(len(starts), bool)]
        steps = max(round(float(np.linalg.norm(shifts, axis=-1).max()) / _STEP), 1)
        for share in np.arange(1, steps + 1) / steps:
            goals = compose(np.eye(3), share * shifts) @ poses
            joints, good = self.postures(goals, corners[-1], TILTED)
            reached.append(reached[-1] & good & (np.abs(joints - corners[-1]).max(1) < _JUMP))
            corners.append(joints)
        return np.stack(corners, 1), np.stack(reached, 1)

    def rise(self, start: Array, height: float, room: Room, least: float = np.inf) -> Array:
        """A path on which the tool gets so many metres higher, as straight up as it can.

        Where the arm does not get so high, the `least` will do.
        """
        x, y = (out := self.tool(start)[:2, 3]) / np.linalg.norm(out)
        shifts = height * np.column_stack([_SLANTS @ [[x, y], [-y, x]], np.ones(len(_SLANTS))])
        reason = OUT_OF_REACH
        for some in shifts[:1], shifts[1:]:
            paths, reached = self.lines(np.tile(start, (len(some), 1)), some)
            for path in paths[reached[:, -1]]:
                if not (met := first_contact(path, room.checker())):
                    return np.asarray(path)
                reason = f"it is boxed in: on the way up, {met}"
        if least < height:
            return self.rise(start, least, room)
        raise NoPlanError(reason)

    def escape(self, start: Array, room: Room) -> Array:
        """A posture nearby that is clear of all things; `start` if that is, or if none is."""
        clear = room.checker(hands_touch=False).strict()
        if clear.free(start):
            return start
        shifts = np.vstack([-self.tool(start)[:3, 2], _ESCAPES])
        paths, reached = self.lines(np.tile(start, (len(shifts), 1)), _ESCAPE * shifts)
        ends = paths.swapaxes(0, 1)[reached.T]
        good = clear.free(ends) & room.checker(0.0).free(start, ends)
        return ends[good.argmax()] if good.any() else start

    def aside(self, start: Array, eye: Array, place: Array, radius: float, room: Room) -> Array:
        """A path after which the arm hides least of the ball around a (3,) place from the `eye`."""
        first, start = start, self.escape(start, room)
        inwards = -0.4 * self.tool(start)[:3, 3] * (1, 1, 0)
        shifts = np.array([(0, 0, 0.06), (0, 0, 0.14), inwards + np.array([0, 0, 0.08])])
        lines, reached = self.lines(np.tile(start, (len(shifts), 1)), shifts)
        ups = np.vstack([start, lines[np.arange(len(lines)), reached.sum(1) - 1]])
        checker = room.checker(ROOMY, hands_touch=False)
        ups = ups[checker.free(start, ups)].repeat(len(_SWINGS), axis=0)
        ends = ups.copy()
        ends[:, self.chain[0]] += np.resize(_SWINGS, len(ends))
        base = self.model.robot.drives[self.model.robot.joint_names[self.chain[0]]]
        ends[:, self.chain[0]] = ends[:, self.chain[0]].clip(base.lower, base.upper)
        hidden = np.maximum(radius - self._from_sight(ends, eye, place), 0) / radius
        costs = 4 * hidden + self.seconds(start, ups) + self.seconds(ups, ends)
        best = np.where(checker.free(ups, ends), costs, np.inf).argmin()
        return np.array([first, start, ups[best], ends[best]])

    def wiggle(self, start: Array, changes: Array, room: Room) -> Array:
        """(2, joints) between which the arm can go to and fro, by the best of (N, 2, joints).

        A hand that is too near a thing for any of them first moves one step away.
        """
        lines, reached = self.lines(np.tile(start, (len(_ESCAPES), 1)), _STEP * _ESCAPES)
        ends = np.vstack([start, lines.swapaxes(0, 1)[1:][reached.T[1:]]])[:, None, None] + changes
        checker = room.checker(0.0)
        free = checker.strict().free(ends[..., 0, :], ends[..., 1, :])
        free &= checker.free(start, ends[..., 0, :])
        if not free.any():
            raise NoPlanError("it is boxed in: the hand has no room for its first small motion")
        return np.asarray(ends.reshape(-1, 2, len(start))[free.argmax()])

    def _from_sight(self, joints: Array, eye: Array, place: Array) -> Array:
        """(N,) metres from the robot in each posture to the line from the eye to the place."""
        points, _, links = (part[:: len(part) // _SKIN_POINTS + 1] for part in self._body.skin)
        frames = self._body.frames(joints)[:, links]
        away = np.einsum("nmij,mj->nmi", frames[..., :3, :3], points) + frames[..., :3, 3] - place
        ray = (eye - place) / np.linalg.norm(eye - place)
        gaps = np.linalg.norm(away - np.maximum(away @ ray, 0)[..., None] * ray, axis=2)
        # The base stays wherever the arm goes, so it would make all postures seem alike.
        moves = np.ptp(away, axis=0).max(1) > 0.05
        return np.asarray(gaps[:, moves].min(1, initial=np.inf))


def first_contact(path: Array, checker: CollisionChecker) -> str:
    """What comes too near what on a path; empty if nothing does."""
    if (free := checker.free(path[:-1], path[1:])).all():
        return ""
    return str(checker.contact(path[free.argmin()], path[free.argmin() + 1]))
