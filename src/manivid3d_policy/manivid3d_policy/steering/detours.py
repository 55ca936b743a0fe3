"""Another way to where an actor is going: a heading at which its hand fits, and a route there.

Actions keep the tool pointing down, so routes are sought among tool states, and not among joints.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_motion.actions import ToolControl, ToolState
from manivid3d_motion.scene_guard import SceneGuard

_ABOVE = 0.07  # metres over the end of its way at which the actor takes over again
_AROUND = np.array([(np.cos(a), np.sin(a)) for a in np.arange(6) * np.pi / 3])
# Metres from the forecast's end at which the hand is tried. An actor may miss it by the nearer
# ones, and some tasks can still be done from the farther ones.
_SHIFTS = np.vstack([(0, 0), 0.005 * _AROUND, 0.013 * _AROUND])
_WORTH = np.repeat([0.2, 0.1, 0.033], (1, 6, 6))  # of room at each of those; all are worth 1
_TURN_COST = 0.1  # the room that is worth a turn of one radian
_ROUTES = 96  # that are drawn
_TRIED = (4, 16, 48)  # how many of the shortest have been tried, before each further batch
_LEAVING = 3  # the most steps in which a path may still be leaving a clearance
_PIECES = 3  # of each level leg, whose joints would otherwise take the tool in an arc
_MISSED = np.array([0.005, 0.005, 0.005, 0.05])  # metres and radians off a pose that is reached


class Approach(NamedTuple):
    heading: float
    """Radians that are added to the actor's yaw."""
    above: Array
    """(5,): the tool state from which the hand can come straight down."""


class Detours:
    """For one arm at `joints`, among what `guard` has seen. Tool states are (..., 5)."""

    def __init__(self, control: ToolControl, guard: SceneGuard, joints: Array) -> None:
        self._control, self._guard, self._joints = control, guard, joints
        self._checker = guard.checker

    def is_open(self, paths: Array) -> Array:
        """(...): whether the arm may follow each of (..., N, 5) paths, which start where it is."""
        joints, reached = self._solve(paths)
        joints[..., 0, :] = self._joints
        starts, ends = joints[..., :-1, :], joints[..., 1:, :]
        free = self._checker.free(starts, ends)
        # The guard's own test is slow deep within a thing, so it gets only the first steps.
        leaving = ~free & free[..., _LEAVING:].all(-1, keepdims=True)
        leaving &= ~self._checker.free(self._joints)
        free[leaving] = self._guard.allows(starts[leaving], ends[leaving])
        return np.asarray((free & reached[..., 1:]).all(-1))

    def stays_open(self, route: Array) -> bool:
        """Whether the rest of a route, (N, 5), is still clear. The tool may be a little off it."""
        joints, _ = self._solve(route)
        return bool(self._checker.free(joints[1:]).all())

    def approach(self, end: Array, heading: float, keep: bool) -> Approach | None:
        """The roomiest way down to the actor's `end`, or None if the hand fits nowhere.

        With `keep`, the present `heading` stays if the hand fits at the very end.
        """
        headings = np.array([0.0, *self._control.settings.headings])
        ends = ToolState(np.tile(end, (len(headings), len(_SHIFTS), 1)), 0)
        ends.yaw += headings[:, None]
        ends.position[..., :2] += _SHIFTS
        above = ToolState(ends.array.copy(), 0)
        above.position[..., 2] = (above.position[..., 2] + _ABOVE).clip(max=self._box[1, 2])
        (upper, lower), reached = self._solve(np.array([above.array, ends.array]))
        fits = self._checker.free(upper, lower) & reached.all(0)
        if not fits.any():
            return None
        scores = fits @ _WORTH + fits.any(1) - _TURN_COST * np.abs(headings - heading)
        best = np.argmax(scores + keep * (headings == heading) * fits[:, 0])
        return Approach(float(headings[best]), above.array[best, fits[best].argmax()])

    def route(
        self, start: Array, goal: Array, lowest: float, rng: np.random.Generator
    ) -> Array | None:
        """(N, 5) states that rise to the height `lowest` or more, cross and come down; or None."""
        (low, high), shares = self._box, rng.random((_ROUTES, 4, 2))
        # Each route has four corners, and each corner a share of the way and of the turn.
        shares[:, 1:3] = (shares[:, 1:3] + [[0], [1]]) / 2
        shares[:, 1:3, 0] = (3 * shares[:, 1:3, 0] - 1).clip(0, 1)
        shares[:2, 1:3] = [[1 / 3], [2 / 3]]
        shares[:, 0], shares[:, 3] = 0, 1
        corners = ToolState(start + shares[..., :1] * (goal - start), 0)
        first, last = ToolState(start, 0), ToolState(goal, 0)
        corners.yaw = first.yaw + shares[..., 1] * (last.yaw - first.yaw)
        least = np.clip(max(lowest, last.position[2]), low[2], high[2])
        heights = corners.position[..., 2]
        heights[:] = np.where(np.arange(_ROUTES) % 2, high[2], least)[:, None]
        heights[:, 0] = heights[:, 0].clip(min=first.position[2])
        # The first two routes are straight. The others stray farther and farther from that line.
        spread = np.linspace(0.1, 0.5, _ROUTES - 2)[:, None, None] * (high - low)[:2]
        middle = corners.position[2:, 1:3, :2]
        middle[:] = (middle + spread * rng.standard_normal(spread.shape)).clip(low[:2], high[:2])
        ends = corners.array.swapaxes(0, 1)
        legs = [np.linspace(a, b, _PIECES, False, axis=1) for a, b in pairwise(ends)]
        before, after = (np.tile(state, (_ROUTES, 1, 1)) for state in (start, goal))
        routes = np.concatenate([before, *legs, corners.array[:, 3:], after], axis=1)
        ToolState(routes, 0).opening = first.opening
        steps = np.abs(np.diff(ToolState(routes, 0).pose, axis=1)) / self.full_motion
        for some in np.split(steps.max(2).sum(1).argsort(kind="stable"), _TRIED):
            if (found := self.is_open(routes[some])).any():
                return np.asarray(routes[some[found.argmax()]])
        return None

    @property
    def full_motion(self) -> Array:
        return np.asarray(np.maximum(self._control.full_motion, 1e-9))

    @property
    def _box(self) -> Array:
        return np.asarray(self._control.boxes[0])

    def _solve(self, states: Array) -> tuple[Array, Array]:
        """The joints for some tool states, and whether they reach them."""
        control = self._control
        near = np.broadcast_to(self._joints, (*states.shape[:-1], len(self._joints)))
        joints = control.solve(states, control.solve(states, near))
        missed = np.abs(ToolState(control.tool_state(joints) - states, 0).pose)
        return joints, np.asarray((missed < _MISSED).all(-1))
