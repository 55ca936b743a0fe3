"""What the arm does until it has seen an object: it gets out of the camera's way.

The agent knows where the camera is and what the robot looks like. So it can draw the robot at each
of a few lookouts, and visit them in the order that is likely to uncover the object soonest.
"""

import math
from collections.abc import Sequence
from itertools import permutations, product

import numpy as np
from scipy.ndimage import uniform_filter

from manivid3d_core.arrays import Array
from manivid3d_description.model import Robot
from manivid3d_description.surface import body_of
from manivid3d_motion.actions import ToolAction, ToolControl, ToolState, resting_action
from manivid3d_perception.scene.objects import ObjectKind
from manivid3d_perception.scene.occlusion import behind_robot
from manivid3d_policy.supervision.finish import middle_of

_LONGEST = 10.0  # seconds, after which a slow or blocked arm ends its look all the same
_CELL = 0.02  # metres between the places that are checked, which is less than any object's width
_NOTICED = (0.45, 1.0)  # the shares of an object that show when it may be, and is, recognised
_WORTH = 0.5  # places that a lookout must uncover
_FULLER = 0.15  # the gain in that chance that is worth a wait, for an object that was glimpsed
_TOUR = 3  # lookouts that are planned ahead
_THERE = 0.015  # metres from a lookout within which the tool has arrived
_PAUSE = 0.06  # metres that the tool could go in the time that it loses by stopping
_STUCK = 0.6  # seconds without getting nearer, after which a lookout is given up
_MOVED = 0.03  # metres by which a camera must move for the robot to hide other places


class Scout:
    """One episode's look for the task's objects. Several arms move alike, each in its own box."""

    def __init__(
        self, robot: Robot, control: ToolControl, kinds: Sequence[ObjectKind], table: float
    ) -> None:
        self._body, self._control, self._kinds = body_of(robot), control, kinds
        low, high = control.boxes[:, 0].min(0), control.boxes[:, 1].max(0)
        x, y = np.mgrid[low[0] : high[0] + _CELL : _CELL, low[1] : high[1] + _CELL : _CELL]
        middle = table + min((kind.low for kind in kinds), default=0.0) * 3 / 4
        self._places = np.array([x, y, np.full(x.shape, middle)])
        """(3, X, Y): a grid over the workspace, a little under the lowest object's top."""
        low, high = control.boxes.swapaxes(0, 1)
        shares = np.array([*product((0, 0.5, 1), (0, 0.5, 1), (1,))])
        self._lookouts = low + shares[:, None] * (high - low)
        """(lookouts, arms, 3): where the tools go."""
        self._steps_left = round(_LONGEST * control.settings.rate)
        self._eye = np.full(3, np.inf)
        self._views = np.zeros((len(self._lookouts), x.size))
        """The chance of noticing an object at each place from each lookout; 0 after its visit."""
        self._checked, self._weights = np.zeros((2, x.size))
        """The best such chance so far, and how much each place matters."""
        self._goal: int | None = None
        self._gap, self._stalled = math.inf, 0

    def goes_on(
        self, eye: Array | None, tool: Array, joints: Array, sought: Sequence[Array]
    ) -> bool:
        """Whether another `action` may uncover more of some objects to the camera at `eye`.

        `sought` has the (N, 3) points that have shown of each, which may be none.
        """
        if eye is None or self._steps_left <= 0:
            return False
        if math.dist(eye, self._eye) > _MOVED:
            self._survey(eye, tool, joints)
        self._checked = np.maximum(self._checked, self._shown(joints))
        self._weights = np.max([self._weights_for(points) for points in sought], axis=0)
        here = ToolState(tool).position
        if self._goal is not None:
            gap = float(np.linalg.norm(here - self._lookouts[self._goal], axis=1).max())
            if gap < self._gap - _THERE / 5:
                self._gap, self._stalled = gap, 0
            is_over = gap < _THERE or self._stalled > _STUCK * self._control.settings.rate
            if is_over or self._gains()[self._goal] < _WORTH:
                self._views[self._goal], self._goal = 0, None
        if self._goal is None:
            self._goal, self._gap, self._stalled = self._first_of_best_tour(here), math.inf, 0
        return self._goal is not None

    def action(self, tool: Array, previous: Array) -> Array:
        """The (5 × arms,) tool action towards the next lookout. It keeps the grip."""
        self._steps_left, self._stalled = self._steps_left - 1, self._stalled + 1
        action = ToolAction(resting_action(previous))
        way = self._lookouts[self._goal] - ToolState(tool).position
        action.step[:, :2] = way[:, :2] / self._control.settings.step
        action.limit_step()
        action.step[:, 2] = np.clip(way[:, 2] / self._control.settings.step, -1, 1)
        return action.array

    def missing(self, objects: Sequence[Array]) -> str:
        """The reason to hold, once the look has ended without some of the `objects`."""
        unseen = [kind for kind, seen in zip(self._kinds, objects, strict=True) if not len(seen)]
        sought = f" that is {unseen[0].description}" if unseen else ""
        return f"it sees no object{sought} within the arm's reach"

    def _survey(self, eye: Array, tool: Array, joints: Array) -> None:
        self._eye, tools = eye, np.tile(tool, (len(self._lookouts), 1))
        ToolState(tools).position = self._lookouts
        postures = self._control.solve(tools, np.tile(joints, (len(tools), 1)))
        self._views = np.array([self._shown(posture) for posture in postures])
        self._checked, self._goal = 0 * self._checked, None

    def _shown(self, joints: Array) -> Array:
        hidden = behind_robot(self._body.at(joints), self._eye, self._places.reshape(3, -1))
        share = 1 - uniform_filter(hidden.reshape(self._places.shape[1:]), 3, np.float64)
        return np.asarray(np.interp(share.ravel(), _NOTICED, (0, 1)))

    def _weights_for(self, points: Array) -> Array:
        """(places,): an object may be anywhere, unless a glimpse has shown where it is."""
        if not len(points):
            return np.ones(len(self._checked))
        gaps = np.hypot(*(self._places[:2].reshape(2, -1) - middle_of(points)[:, None]))
        is_near = gaps <= max(gaps.min(), _CELL)
        return np.asarray(is_near * _WORTH / _FULLER / is_near.sum())

    def _gains(self) -> Array:
        return np.asarray(np.maximum(self._views - self._checked, 0) @ self._weights)

    def _first_of_best_tour(self, here: Array) -> int | None:
        """The best tour uncovers the most places, each counted less the later it comes."""
        if not len(worth := np.flatnonzero(self._gains() >= _WORTH)):
            return None
        tours = np.array([*permutations(worth, min(_TOUR, len(worth)))])
        stops = np.concatenate([np.tile(here, (len(tours), 1, 1, 1)), self._lookouts[tours]], 1)
        ways = (np.abs(np.diff(stops, axis=1)).max((2, 3)) + _PAUSE).cumsum(1)
        checked = np.maximum.accumulate(np.maximum(self._views[tours], self._checked), 1)
        gains = np.diff(checked @ self._weights, axis=1, prepend=self._checked @ self._weights)
        across = np.ptp(self._lookouts, axis=0).max()
        return int(tours[(gains * np.exp(-ways / (1.5 * across))).sum(1).argmax(), 0])
