"""What the actor reads: a fixed number of scene points, and the arm's own state."""

from collections.abc import Sequence

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.control import ACTION_SIZE
from manivid3d_description.model import Robot

BODY_SIZE = 2 * ACTION_SIZE + 1
"""The tool's state, the previous action, and how much of the scene is in sight."""

_LENGTH = 0.1  # metres to a unit of the tool's position


class Observer:
    """Builds observations for B cameras, and remembers the scene while the arm hides it."""

    def __init__(self, robot: Robot, points: int, cameras: int = 1) -> None:
        self._middle = np.mean(robot.workspace, axis=0)
        self._scene = np.empty((cameras, points, 3), np.float32)
        self._sight = np.empty(cameras, np.float32)
        self.reset(range(cameras))

    def reset(self, cameras: Sequence[int]) -> None:
        self._scene[list(cameras)], self._sight[list(cameras)] = self._middle, -1

    def observe(self, scenes: Sequence[Array], tool: Array, previous: Array) -> tuple[Array, Array]:
        """(B, points, 3) metres from the tool in base axes, and the (B, BODY_SIZE) body.

        `scenes` are the first cameras' (N, 3) base-frame points; `tool` and `previous` are (B, 5).
        Sight is the share of a full sample, 0 for a remembered scene, and -1 if none was ever seen.
        """
        self._sight = np.minimum(self._sight, 0)
        for camera, scene in enumerate(scenes):
            if len(scene):
                self._scene[camera] = scene[np.arange(self._scene.shape[1]) % len(scene)]
                self._sight[camera] = len(scene) / self._scene.shape[1]
        place = (tool[:, :3] - self._middle) / _LENGTH
        body = np.column_stack([place, tool[:, 3:], previous, self._sight])
        return (self._scene - tool[:, None, :3]).astype(np.float32), body.astype(np.float32)


def resting_action(tool: Array) -> Array:
    """The (..., 5) action that keeps a tool state as it is."""
    return np.asarray(np.clip(tool, -1, 1) * (0, 0, 0, 0, 1))
