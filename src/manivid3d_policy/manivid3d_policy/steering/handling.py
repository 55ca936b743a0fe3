"""A two-fingered hand's reflexes: it closes only round its object, and lifts a load over a rim.

An actor cuts corners, and counts on its usual speed to get away with it. When the guard or a camera
fault slows the arm, its fingers land on top of the object, or its load catches the vessel.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_motion.actions import OPEN, ToolAction, ToolControl, ToolState, resting_action
from manivid3d_perception.scene.objects import ObjectKind
from manivid3d_policy.supervision.finish import middle_of

_TOP = 85  # the percentile of an object's heights that stands for its top
_NEAR = 0.05  # metres aside from the object within which fingers may land on it
_CLEAR = 0.002  # metres under its top from which they may close
_UNDER_TOP = 0.008  # metres under its top down to which they may be standing on it
_OVER_TOP = 0.02  # and over it, since the top is measured roughly and the object may be tipped
_NO_TURN = 0.012  # metres over the least height of its kind under which they do not turn
_PRESSED_SECONDS = 0.3  # for which a tool must stay at one height though it is told to sink
_SINKING = -0.3  # the share of a full step down from which it is told to
_STALLED = 0.005  # metres; such a tool sinks less in all that time
_SHUTTING = 0.15  # by which a command must be under the opening, to ask the fingers to close
_CLOSING = 0.06  # the least by which their opening then falls in a step, even as they set off
_WIDE = 0.85  # the opening above which they have yet to start
_DELAY = 3  # steps after which fingers that have not started are around a thing that is as wide
_RISE = 0.025  # metres by which a hand that has landed backs off
_INSIDE = 0.8  # the share of a vessel's radius within which a load is over its opening
_AHEAD = 0.07  # metres outside that radius from which a load could reach the rim in two steps
_OVER_RIM = 0.005  # metres by which it must then be higher


class Handling:
    """For one arm, with its fingertips `depth` metres under the tool. Its actions are (5,).

    It grasps the first of the `kinds`, and takes it to the second if there is one.
    """

    def __init__(self, control: ToolControl, depth: float, kinds: Sequence[ObjectKind]) -> None:
        self._depth, self._tops = depth, [control.settings.table + kind.low for kind in kinds]
        self._highest = control.boxes[0, 1, 2] - _STALLED
        steps = max(round(_PRESSED_SECONDS * control.settings.rate), 1)
        self._heights: deque[float] = deque(maxlen=steps + 1)
        self._back_to, self._steps_back = 0.0, 0
        self._opening, self._steps_due = OPEN, 0

    def amended(
        self, action: Array, tool: Array, previous: Array, objects: Sequence[Array], load: Array
    ) -> Array:
        """`objects` are each kind's (N, 3) points, and `load` those in the hand, in its frame."""
        place, asked = ToolState(tool, 0).position, ToolAction(action.copy(), 0)
        self._steps_back -= 1
        if place[2] < self._back_to and self._steps_back >= 0:
            asked.array[:] = resting_action(previous)
            asked.step, asked.opening = (0, 0, 1), OPEN
            return asked.array
        self._steps_back = 0
        if len(load) or not len(objects[0]) or _aside(objects[0], place).min() > _NEAR:
            self._heights.clear()
        else:
            self._land(asked, place, ToolAction(previous, 0), objects[0])
        opening = float(ToolState(tool, 0).opening)
        is_due = opening > _WIDE and asked.opening < opening - _SHUTTING
        self._steps_due = self._steps_due + 1 if is_due else 0
        starts = 0 < self._steps_due <= _DELAY
        closes, self._opening = starts or self._opening - opening > _CLOSING, opening
        if closes and place[2] - self._depth < self._tops[0] and asked.step[2] > 0:
            asked.step = 0, 0, 0  # A hand that leaves while it closes catches only a corner.
        if place[2] - self._depth < self._tops[0] + _NO_TURN:
            asked.turn = 0  # Fingers that twist as they close catch a cube by its corners.
        if len(load) and len(objects) > 1 and self._would_catch(asked, place, load, objects[1]):
            asked.step = 0, 0, 1
        return asked.array

    def _land(self, asked: ToolAction, place: Array, previous: ToolAction, points: Array) -> None:
        tips, top = place[2] - self._depth, max(np.percentile(points[:, 2], _TOP), self._tops[0])
        if tips > top - _CLEAR:
            asked.opening = max(asked.opening, previous.opening)
        if previous.step[2] > _SINKING or not -_UNDER_TOP < tips - top < _OVER_TOP:
            self._heights.clear()
        self._heights.append(place[2])
        if len(self._heights) == self._heights.maxlen and self._heights[0] - place[2] < _STALLED:
            self._back_to = min(place[2] + _RISE, self._highest)
            self._steps_back = 2 * len(self._heights)
            self._heights.clear()

    def _would_catch(self, asked: ToolAction, place: Array, load: Array, vessel: Array) -> bool:
        if not len(vessel) or place[2] > self._highest:
            return False
        way = (middle := middle_of(vessel)) - place[:2]
        radius = np.median(np.sort(_aside(vessel, middle))[-len(vessel) // 3 :])
        is_beside = _INSIDE * radius < np.hypot(*way) < radius + _AHEAD
        is_low = place[2] - load[:, 2].max() < self._tops[1] + _OVER_RIM
        return bool(is_beside and is_low and way @ asked.step[:2] > 0)


def _aside(points: Array, place: Array) -> Array:
    return np.asarray(np.hypot(*(points[:, :2] - place[:2]).T))
