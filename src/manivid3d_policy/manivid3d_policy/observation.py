"""What the actor reads: a fixed number of scene points, and the arm's own state."""

from collections.abc import Sequence

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.control import ACTION_SIZE
from manivid3d_description.model import Robot

BODY_SIZE = 2 * ACTION_SIZE + 1
"""The tool's state, the previous action, and the share of the points that are distinct."""

_LENGTH = 0.1  # metres to a unit of the tool's position
_UNMOVED, _GRASP_RADIUS = 0.012, 0.06  # metres


class Observer:
    """Builds observations for B cameras, and remembers the scene while the arm hides it."""

    def __init__(self, robot: Robot, points: int, cameras: int = 1) -> None:
        self._middle = np.mean(robot.workspace, axis=0)
        self._scene = np.empty((cameras, points, 3), np.float32)
        self._count = np.zeros(cameras, int)  # of distinct points in each remembered scene
        self._tool = np.zeros((cameras, ACTION_SIZE))
        self.reset(range(cameras))

    @property
    def blank(self) -> Array:
        """(B,): the camera has shown no object since its reset."""
        return np.asarray(self._count == 0)

    def reset(self, cameras: Sequence[int]) -> None:
        self._scene[list(cameras)], self._count[list(cameras)] = self._middle, 0

    def observe(self, scenes: Sequence[Array], tool: Array, previous: Array) -> tuple[Array, Array]:
        """(B, points, 3) metres from the tool in base axes, and the (B, BODY_SIZE) body.

        `scenes` are the first cameras' (N, 3) base-frame points; `tool` and `previous` are (B, 5).
        """
        self._carry(tool, previous)
        size = self._scene.shape[1]
        for camera, scene in enumerate(scenes):
            if len(scene) and not self._is_glimpse(camera, scene):
                self._scene[camera] = scene[np.arange(size) % len(scene)]
                self._count[camera] = len(scene)
        place = (tool[:, :3] - self._middle) / _LENGTH
        body = np.column_stack([place, tool[:, 3:], previous, self._count / size])
        return (self._scene - tool[:, None, :3]).astype(np.float32), body.astype(np.float32)

    def _is_glimpse(self, camera: int, scene: Array) -> bool:
        """Whether this is only a part of the remembered scene, and so tells less than it."""
        if len(scene) >= self._count[camera]:
            return False
        gaps = np.square(scene[:, None] - self._scene[camera]).sum(-1).min(1)
        return bool(gaps.max() < _UNMOVED**2)

    def _carry(self, tool: Array, previous: Array) -> None:
        """A gripper that is told to shut and cannot holds something, which moves with it."""
        opening = tool[:, 4]
        stalled = (np.abs(opening - self._tool[:, 4]) < 0.15) & (previous[:, 4] < opening - 0.2)
        if stalled.any():
            held = np.linalg.norm(self._scene - self._tool[:, None, :3], axis=-1) < _GRASP_RADIUS
            held &= (stalled & (self._count > 0))[:, None]
            self._scene += held[..., None] * (tool - self._tool)[:, None, :3]
        self._tool = tool.copy()


def resting_action(tool: Array) -> Array:
    """The (..., 5) action that keeps a tool state as it is."""
    return np.asarray(np.clip(tool, -1, 1) * (0, 0, 0, 0, 1))
