"""Where an actor would take its tool if nothing were in the way."""

from collections.abc import Callable

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_motion.actions import ToolAction, ToolControl, ToolState

Actor = Callable[[Array, Array], Array]
"""Gives the action for one arm's (5,) tool state and previous action, with the scene as it is."""

_HORIZON = 24  # steps, in which a tool crosses its workspace
_FOLLOWS = 0.35  # the share of each of its last two actions by which an arm moves in a step
_FINGERS = 0.35  # the most that an opening changes in a step
_GRIPS = 0.5  # the change of opening at which the hand has begun to grasp or to let go
_TIP = 0.01  # metres aside within which a point above the tool means that the tool has met it
_ARRIVED = 0.002  # metres; a tool that moves less in two steps has arrived


def forecast(
    actor: Actor, control: ToolControl, tool: Array, previous: Array, gripping: bool, fixed: Array
) -> Array:
    """(N, 5) tool states from `tool` on, until the tool rests, grasps, lets go or presses.

    What comes after that depends on contact, of which this knows nothing. `fixed` has the (M, 3)
    points of the objects that the tool may press on.
    """
    yaw = control.settings.max_yaw
    low, high = np.column_stack([control.boxes[0], (-yaw, yaw)])
    path = [ToolState(tool.copy(), 0)]
    path[0].yaw = path[0].yaw.clip(-yaw, yaw)
    first = float(path[0].opening)
    for _ in range(_HORIZON):
        now = path[-1]
        before, asked = ToolAction(previous, 0), ToolAction(actor(now.array, previous), 0)
        after = ToolState(now.array.copy(), 0)
        after.pose += _FOLLOWS * (before.motion + asked.motion) * control.full_motion
        after.pose = after.pose.clip(low, high)
        after.opening += (asked.opening - now.opening).clip(-_FINGERS, _FINGERS)
        after.opening = max(float(after.opening), first if gripping else -1)
        path, previous = [*path, after], asked.array
        rests = len(path) > 2 and np.linalg.norm(after.position - path[-3].position) < _ARRIVED
        offsets = fixed - after.position
        presses = ((np.hypot(*offsets.T[:2]) < _TIP) & (offsets[:, 2] > 0)).any()
        if rests or presses or abs(after.opening - first) > _GRIPS:
            break
    return np.array([state.array for state in path])
