"""What the actor reads: a fixed number of scene points, and the arm's own state."""

from collections.abc import Sequence

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import Robot
from manivid3d_motion.actions import ARM_ACTIONS, by_arm
from manivid3d_perception.scene.workspace import WorkspaceSettings, of_kind

LENGTH = 0.1
"""Metres to a unit of a tool's position in the body."""
_UNMOVED, _GRASP_RADIUS = 0.012, 0.06  # metres


def body_size(arms: int, slots: int) -> int:
    """The tools' states, the previous action, and the share of each slot's points that differ."""
    return 2 * ARM_ACTIONS * arms + slots


class Observer:
    """Builds observations for B cameras, and remembers each kind of object while it is hidden."""

    def __init__(self, robot: Robot, settings: WorkspaceSettings, cameras: int = 1) -> None:
        self._middle, self._whole = np.mean(robot.workspace, axis=0), bool(settings.kinds)
        self._carried = np.array([kind.carried for kind in settings.kinds] or [True])
        self._scene = np.empty((cameras, settings.slots, settings.points, 3), np.float32)
        self._count = np.zeros(self._scene.shape[:2], int)  # of distinct points in each slot
        self._tools = np.zeros((cameras, len(robot.arms), ARM_ACTIONS))
        self.reset(range(cameras))

    @property
    def blank(self) -> Array:
        """(B,): there is an object that the camera has not shown since its reset."""
        return np.asarray((self._count == 0).any(1))

    def objects(self, camera: int) -> list[Array]:
        """The (N, 3) points of each kind in the base frame, as last seen or carried since."""
        slots = zip(self._scene[camera], self._count[camera], strict=True)
        return [points[:count] for points, count in slots]

    def reset(self, cameras: Sequence[int]) -> None:
        self._scene[list(cameras)], self._count[list(cameras)] = self._middle, 0

    def observe(
        self, scenes: Sequence[Array], tool: Array, previous: Array, joints: Array
    ) -> tuple[Array, Array]:
        """(B, slots × points, 3) metres from the first tool in base axes, and the (B, body) body.

        `scenes` are the first cameras' `Alignment.points`; `tool` and `previous` are (B, 5 × arms).
        """
        self._carry(by_arm(tool), by_arm(previous))
        cameras, slots, size, _ = self._scene.shape
        for camera, scene in enumerate(scenes):
            for slot in range(slots):
                points = of_kind(scene, slot)[:size]
                if len(points) and not self._is_glimpse(camera, slot, points):
                    self._scene[camera, slot] = points[np.arange(size) % len(points)]
                    self._count[camera, slot] = len(points)
        points = self._scene.reshape(cameras, -1, 3) - tool[:, None, :3]
        return points.astype(np.float32), self._body(tool, previous)

    def _body(self, tool: Array, previous: Array) -> Array:
        own, seen = by_arm(tool).copy(), self._count / self._scene.shape[2]
        own[..., :3] = (own[..., :3] - self._middle) / LENGTH
        return np.column_stack([own.reshape(tool.shape), previous, seen]).astype(np.float32)

    def _is_glimpse(self, camera: int, slot: int, points: Array) -> bool:
        """Whether this is only a part of what is remembered, and so tells less than it."""
        if len(points) >= self._count[camera, slot]:
            return False
        gaps = np.square(points[:, None] - self._scene[camera, slot]).sum(-1).min(1)
        return bool(gaps.max() < _UNMOVED**2)

    def _carry(self, tools: Array, previous: Array) -> None:
        """A gripper that is told to shut and cannot holds something, which moves with it."""
        opening, moves = tools[..., 4], tools - self._tools
        stalled = (np.abs(moves[..., 4]) < 0.15) & (previous[..., 4] < opening - 0.2)
        loose = (self._carried & (self._count > 0))[..., None]
        for arm in np.flatnonzero(stalled.any(0)):
            gaps = np.linalg.norm(self._scene - self._tools[:, arm, None, None, :3], axis=-1)
            held = (gaps < _GRASP_RADIUS) & loose & stalled[:, arm, None, None]
            if self._whole:  # each slot is one rigid thing
                held = held.any(-1, keepdims=True)
            self._scene += held[..., None] * moves[:, arm, None, None, :3]
            loose = loose & ~held
        self._tools = tools.copy()


class CloudObserver(Observer):
    """For clouds that hold the arm too: the latest few, with no other memory."""

    def __init__(
        self, robot: Robot, settings: WorkspaceSettings, cameras: int = 1, frames: int = 1
    ) -> None:
        self._stack = np.zeros((cameras, settings.points, frames, 3), np.float32)
        self._fresh = np.ones(cameras, bool)
        super().__init__(robot, settings, cameras)

    def reset(self, cameras: Sequence[int]) -> None:
        super().reset(cameras)
        self._fresh[list(cameras)] = True

    def observe(
        self, scenes: Sequence[Array], tool: Array, previous: Array, joints: Array
    ) -> tuple[Array, Array]:
        """(B, points × frames, 3) metres from the workspace's middle, and the body.

        Frames are interleaved, the newest first, so that any beginning is an even sample. An
        episode's first frame stands in for those before it, and the last for an empty one.
        """
        size = self._stack.shape[1]
        for camera, scene in enumerate(scenes):
            if len(scene):
                self._scene[camera, 0] = np.resize(scene, (size, 3))
                self._count[camera] = min(len(scene), size)
        newest = (self._scene[:, 0, :, None] - self._middle).astype(np.float32)
        self._stack = np.concatenate([newest, self._stack[:, :, :-1]], axis=2)
        self._stack[self._fresh], self._fresh[:] = newest[self._fresh], False
        return self._stack.reshape(len(newest), -1, 3), self._body(tool, previous)
