"""Remembers where each object is while the camera cannot see it."""

from collections.abc import Sequence

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import Robot
from manivid3d_motion.actions import ARM_ACTIONS, ToolAction, ToolState
from manivid3d_perception.scene import Scene
from manivid3d_perception.scene.workspace import WorkspaceSettings

_UNMOVED = 0.012  # metres from a remembered point within which a new one shows the same place
_GRASP_RADIUS = 0.06  # metres from the tool within which points can be in its grasp
# An opening runs from -1, shut, to 1, open.
_STALLED = 0.15  # the most that fingers which hold something move in one step
_SQUEEZE = 0.2  # by how much such fingers stay wider than their command


class ObjectMemory:
    """For B cameras. It needs the gripper's commands, so it runs beside the policy."""

    def __init__(self, robot: Robot, settings: WorkspaceSettings, cameras: int) -> None:
        self._middle = np.mean(robot.workspace, axis=0)
        self._rigid = np.array([kind.count == 1 for kind in settings.sought] or [False])
        self._carried = np.array([kind.carried for kind in settings.sought] or [True])
        self.points = np.empty((cameras, settings.slots, settings.points, 3), np.float32)
        """(B, kinds, N, 3) in the base frame. A kind with fewer than N points repeats them."""
        self.counts = np.zeros(self.points.shape[:2], int)
        """(B, kinds): how many of those points differ; 0 for a kind that was never seen."""
        self._tools = ToolState(np.zeros((cameras, len(robot.arms) * ARM_ACTIONS)))
        self.reset(range(cameras))

    def reset(self, cameras: Sequence[int]) -> None:
        self.points[list(cameras)], self.counts[list(cameras)] = self._middle, 0

    def scene(self, camera: int) -> Scene:
        """Each object as it was last seen, or as it has been carried since."""
        kinds = zip(self.points[camera], self.counts[camera], strict=True)
        return Scene(tuple(points[:count] for points, count in kinds))

    def add(self, scenes: Sequence[Scene | None], keep_fuller: bool = True) -> None:
        """The first cameras' new scenes. With `keep_fuller`, a partial view replaces nothing."""
        size = self.points.shape[2]
        for camera, scene in enumerate(scenes):
            for kind, seen in enumerate(scene.objects if scene else ()):
                points = seen[:size]
                if len(points) and not (keep_fuller and self._is_partial(camera, kind, points)):
                    self.points[camera, kind] = points[np.arange(size) % len(points)]
                    self.counts[camera, kind] = len(points)

    def carry(self, tool: Array, previous: Array) -> None:
        """A gripper that is told to shut and cannot holds something, which moves with it."""
        before, now = self._tools, ToolState(tool.copy())
        squeezing = ToolAction(previous).opening < now.opening - _SQUEEZE
        stalled = squeezing & (np.abs(now.opening - before.opening) < _STALLED)
        loose = (self._carried & (self.counts > 0))[..., None]
        for arm in np.flatnonzero(stalled.any(0)):
            gaps = np.linalg.norm(self.points - before.position[:, arm, None, None], axis=-1)
            held = (gaps < _GRASP_RADIUS) & loose & stalled[:, arm, None, None]
            # Where a kind is one thing, all of it moves.
            held |= held.any(-1, keepdims=True) & self._rigid[:, None]
            self.points += held[..., None] * (now.position - before.position)[:, arm, None, None]
            loose = loose & ~held
        self._tools = now

    def _is_partial(self, camera: int, kind: int, points: Array) -> bool:
        """Whether the points are only a part of what is remembered."""
        if len(points) >= self.counts[camera, kind]:
            return False
        gaps = np.square(points[:, None] - self.points[camera, kind]).sum(-1).min(1)
        return bool(gaps.max() < _UNMOVED**2)
