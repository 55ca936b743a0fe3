"""Keeps a two-fingered hand from closing on top of the thing that it is to grasp.

An actor closes its fingers on the way down, and counts on its speed to get them round the object
first. If the guard or a camera fault slows the arm, they land on the object instead.
"""

from collections import deque

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_motion.actions import OPEN, ToolAction, ToolControl, ToolState, resting_action
from manivid3d_perception.scene.objects import ObjectKind

_TOP = 85  # the percentile of an object's heights that stands for its top
_NEAR = 0.05  # metres aside from the object within which fingers may land on it
_PRESSED_SECONDS = 0.3  # for which a tool must stay at one height though it is told to sink
_SINKING = -0.3  # the share of a full step down from which it is told to
_STALLED = 0.005  # metres; such a tool sinks less in all that time
_ON_TOP = 0.008  # metres under the object's top down to which fingertips may be standing on it
_CLEAR = 0.002  # metres under that top from which they may close
_RISE = 0.025  # metres by which a hand that has landed backs off


class Landing:
    """For one arm, with its fingertips `depth` metres under the tool. Its actions are (5,)."""

    def __init__(self, control: ToolControl, depth: float, kind: ObjectKind) -> None:
        self._depth, self._lowest_top = depth, control.settings.table + kind.low
        self._highest = control.boxes[0, 1, 2] - _STALLED
        steps = max(round(_PRESSED_SECONDS * control.settings.rate), 1)
        self._heights: deque[float] = deque(maxlen=steps + 1)
        self._back_to = -np.inf

    def amended(self, action: Array, tool: Array, previous: Array, points: Array) -> Array:
        """An empty hand's action, given the (N, 3) points of its object."""
        place, asked = ToolState(tool, 0).position, ToolAction(action.copy(), 0)
        if place[2] < self._back_to:
            asked.array[:] = resting_action(previous)
            asked.step, asked.opening = (0, 0, 1), OPEN
            return asked.array
        self._back_to, tips = -np.inf, place[2] - self._depth
        if not len(points) or np.hypot(*(points - place).T[:2]).min() > _NEAR:
            self._heights.clear()
            return action
        top = max(np.percentile(points[:, 2], _TOP), self._lowest_top)
        if tips > top - _CLEAR:
            asked.opening = max(asked.opening, ToolAction(previous, 0).opening)
        if ToolAction(previous, 0).step[2] > _SINKING or tips < top - _ON_TOP:
            self._heights.clear()
        self._heights.append(place[2])
        if len(self._heights) == self._heights.maxlen and self._heights[0] - place[2] < _STALLED:
            self._back_to = min(place[2] + _RISE, self._highest)
            self._heights.clear()
        return asked.array
