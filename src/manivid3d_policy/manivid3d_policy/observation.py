"""What the actor reads: a fixed number of scene points, and the arm's own state."""

from collections.abc import Sequence

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import Robot
from manivid3d_description.workspace_map import WorkspaceMap
from manivid3d_motion.actions import ARM_ACTIONS, ToolState
from manivid3d_perception.scene import Scene
from manivid3d_perception.scene.memory import ObjectMemory
from manivid3d_perception.scene.workspace import WorkspaceSettings

LENGTH = 0.1
"""Metres to a unit of a tool's position in the body."""


def body_size(arms: int, slots: int) -> int:
    """The tools' states, the previous action, and the share of each slot's points that differ."""
    return 2 * ARM_ACTIONS * arms + slots


class Observer:
    """Builds observations for B cameras, from the objects as each camera remembers them.

    An actor that was `trained_in` another arm's workspace is told its tool's place in that one.
    """

    def __init__(
        self,
        robot: Robot,
        settings: WorkspaceSettings,
        cameras: int = 1,
        trained_in: Sequence[float] | None = None,
    ) -> None:
        known = np.reshape(trained_in or robot.workspace, (2, 3))
        self._middle = known.mean(0)
        self._as_trained = WorkspaceMap(robot.workspace, known) if trained_in else None
        self.memory = ObjectMemory(robot, settings, cameras)

    @property
    def blank(self) -> Array:
        """(B,): there is an object that the camera has not shown since its reset."""
        return np.asarray((self.memory.counts == 0).any(1))

    def reset(self, cameras: Sequence[int]) -> None:
        self.memory.reset(cameras)

    def observe(
        self, scenes: Sequence[Scene | None], tool: Array, previous: Array, joints: Array
    ) -> tuple[Array, Array]:
        """(B, slots × points, 3) metres from the first tool in base axes, and the (B, body) body.

        `scenes` are those of the first cameras; `tool` and `previous` are (B, 5 × arms).
        """
        self.memory.carry(tool, previous)
        self.memory.add(scenes)
        points = self.memory.points.reshape(len(tool), -1, 3) - ToolState(tool, 0).position[:, None]
        return points.astype(np.float32), self._body(tool, previous)

    def imagine(self, tool: Array, previous: Array, carried: Array) -> tuple[Array, Array]:
        """What `observe` would give for the first camera's (5 × arms,) `tool`, with no new frame.

        `carried` is (slots, 3): how far each object would have moved.
        """
        points = self.memory.points[0] + carried[:, None] - ToolState(tool, 0).position
        return points.reshape(-1, 3).astype(np.float32), self._body(tool[None], previous[None])[0]

    def _body(self, tool: Array, previous: Array) -> Array:
        own, seen = ToolState(tool.copy()), self.memory.counts / self.memory.points.shape[2]
        if self._as_trained:
            own.position[..., :2] = self._as_trained.level(own.position[..., :2])
        own.position = (own.position - self._middle) / LENGTH
        return np.column_stack([own.array, previous, seen]).astype(np.float32)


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
        self, scenes: Sequence[Scene | None], tool: Array, previous: Array, joints: Array
    ) -> tuple[Array, Array]:
        """(B, points × frames, 3) metres from the workspace's middle, and the body.

        Frames are interleaved, the newest first, so that any beginning is an even sample. An
        episode's first frame stands in for those before it, and the last for an empty one.
        """
        self.memory.add(scenes, keep_fuller=False)
        newest = (self.memory.points[:, 0, :, None] - self._middle).astype(np.float32)
        self._stack = np.concatenate([newest, self._stack[:, :, :-1]], axis=2)
        self._stack[self._fresh], self._fresh[:] = newest[self._fresh], False
        return self._stack.reshape(len(newest), -1, 3), self._body(tool, previous)
