"""What the arm does until it has seen an object: it may itself be in the camera's way.

The actor cannot learn this. Its critic knows where the object is, and so sees no worth in looking.
"""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.control import resting_action

_RADII = np.array([0.9, 1.0])  # shares of the workspace's half depth and half width
_LEAD = 0.7  # radians
_FULL = 0.03  # metres from its goal at which the tool goes at full speed


def scouting_action(box: Array, tool: Array, previous: Array) -> Array:
    """The action that takes the first tool round the top of its (2, 3) box, with its grip."""
    low, high = box
    middle, radii = (low + high)[:2] / 2, _RADII * (high - low)[:2] / 2
    x, y = ((tool[:, :2] - middle) / radii).T
    ahead = np.arctan2(y, x) + _LEAD
    way = middle + radii * np.column_stack([np.cos(ahead), np.sin(ahead)]) - tool[:, :2]
    action = resting_action(previous)
    action[:, :2] = way / np.maximum(np.abs(way).max(1, keepdims=True), _FULL)
    action[:, 2] = np.clip((high[2] - tool[:, 2]) / _FULL, -1, 1)
    return action
