"""Which grasps of an object this arm can make, with its own hand, among the other things."""

from collections import Counter

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import compose, invert
from manivid3d_motion.collision.checker import CollisionChecker, Obstacle
from manivid3d_policy.pick.grasps import HALF_TURN, Grasps, Target, ends_of
from manivid3d_policy.pick.load import drawn_in
from manivid3d_policy.pick.moves import OUT_OF_REACH, Moves, NoPlanError, Room, first_contact

_BACK = 0.06, 0.015  # metres from which the hand comes straight: at least, and beyond its depth
_FEWEST = 2  # steps of that line which will do, if the arm gets no farther
_SHRUNK = 0.002  # metres by which an object's points may lie outside it, without noise
_CELL, _CELLS = (
    0.01,
    64,
)  # metres and count, of the grid around an object on which things are marked
_DRIFT = 0.003  # metres by which closing fingers may shift their middle, unaided
_NO_ROOM = "the hand does not fit round it"


class Sieve:
    """For one object, from a posture `near` it."""

    def __init__(self, moves: Moves, room: Room, target: Target, near: Array) -> None:
        self._moves, self._room, self._target = moves, room, target
        self._nears = moves.swivels(near)
        self.faults = Counter({OUT_OF_REACH: 0})
        """Why grasps have not passed, each with a weight."""
        # The model knows a box of a hand. This tests the real one, against what surely is there.
        core = drawn_in(target.points, _SHRUNK + 2 * target.noise)
        self._snug = CollisionChecker(moves.model, [Obstacle("the object", core, 0.0)])
        self._corner = np.append(core.mean(0)[:2] - _CELL * _CELLS / 2, target.table - _CELL)
        self._taken = np.zeros((_CELLS,) * 3, bool)
        self._taken.flat[self._cells(room.seen.obstacles)] = True
        self._taken[[0, -1]] = self._taken[:, [0, -1]] = self._taken[..., -1] = False
        self._taken[..., 0] = True

    def may_pass(self, grasps: Grasps) -> Array:
        """(N,): a quick, rough test of the hand's body, which spares most tests of the arm."""
        body, poses = self._moves.jaws.body.astype(np.float32), grasps.poses.astype(np.float32)
        free = np.zeros(len(poses), bool)
        for side in body, body * HALF_TURN.diagonal()[:3].astype(np.float32):
            points = side @ poses[~free, :3, :3].swapaxes(1, 2) + poses[~free, None, :3, 3]
            free[~free] = self._taken.take(self._cells(points)).sum(1) < 2
        if not free.any():
            self.faults["it is boxed in: the hand has no room beside it"] += 1
        return free

    def __call__(self, grasps: Grasps) -> tuple[Array, Array]:
        """The (N,) indices of those that pass, and their (N, joints). Some pass two ways round."""
        rows, ends = self._from(self._nears[0], grasps)
        for near in self._nears[1:]:
            if len(rows) < len(grasps.openings) / 4:  # The elbow may be what is in the way.
                rows, ends = map(
                    np.concatenate, zip((rows, ends), self._from(near, grasps), strict=True)
                )
        return rows, ends

    def _from(self, near: Array, grasps: Grasps) -> tuple[Array, Array]:
        moves, jaws, checker = self._moves, self._moves.jaws, self._room.checker().strict()
        if not len(grasps.openings):
            return np.empty(0, int), np.empty((0, len(near)))
        rows = np.arange(len(grasps.openings)).repeat(2)
        turns, gaps = (
            np.tile([np.eye(4), HALF_TURN], (len(rows) // 2, 1, 1)),
            grasps.openings[rows],
        )
        goals = grasps.poses[rows] @ turns @ invert(jaws.tool_from_grasp(gaps))
        ends, good = moves.postures(goals, jaws.opened(near, gaps))
        rows, ends = rows[good], ends[good]
        if not (fits := self._snug.free(ends)).all():
            self.faults[_NO_ROOM] += 1
        rows, ends = rows[fits], ends[fits]
        shut = jaws.opened(ends, 0.0)
        if not (free := checker.free(ends, shut)).all():
            met = checker.contact(ends[free.argmin()], shut[free.argmin()])
            self.faults[f"it is boxed in: at a grasp, {met}"] += 2
        return rows[free], ends[free]

    def approach(self, end: Array) -> Array:
        """A path straight to a grasp's posture, from where the fingers are clear of the object."""
        moves, room = self._moves, self._room
        back = -max(moves.jaws.gripper.depth + _BACK[1], _BACK[0]) * moves.tool(end)[:3, 2]
        (path,), reached = moves.lines(end[None], back)
        if reached.sum() <= _FEWEST:
            raise NoPlanError(OUT_OF_REACH)
        path = path[reached[0]]
        if met := first_contact(path, room.checker().strict()):
            raise NoPlanError(f"it is boxed in: as the hand comes, {met}")
        is_clear = room.checker(hands_touch=False).strict().free(path[-1])
        if first_contact(path, self._snug) or not is_clear:
            raise NoPlanError(_NO_ROOM)
        return np.asarray(path[::-1])

    def closing(self, end: Array) -> Array:
        """A path from a grasp's posture, on which the fingers come up to the object.

        A jaw that swings would sweep the object over the table, up to the fixed one. So the arm
        moves that one in too. The path is that posture alone if both fingers move by themselves.
        """
        moves, jaws, target = self._moves, self._moves.jaws, self._target
        grasp = moves.tool(end) @ jaws.tool_from_grasp(opening := jaws.gap(end))
        ((low, high),) = ends_of(target, jaws.gripper, grasp[None])
        gap = high - low + 2 * (_SHRUNK + target.noise)
        if low == high or gap > opening or jaws.drift(opening, gap) < _DRIFT:
            return end[None]
        goal = grasp @ compose(np.eye(3), (0, (low + high) / 2, 0))
        goal = goal @ invert(jaws.tool_from_grasp(gap))
        goal[2, 3] = max(goal[2, 3], moves.tool(end)[2, 3])
        (snug,), good = moves.postures(goal[None], jaws.opened(end, gap))
        path = np.array([end, snug, jaws.opened(snug, 0.0)])
        return path[: 1 + bool(good[0] and not first_contact(path, self._room.checker(0.0)))]

    def _cells(self, points: Array) -> Array:
        """(...) flat indices of (..., 3) places. Those outside the grid are on its faces."""
        cells = ((points - self._corner.astype(np.float32)) / _CELL).clip(0, _CELLS - 1)
        return np.asarray(cells.astype(np.int32) @ np.array([_CELLS**2, _CELLS, 1], np.int32))
