"""`home` under way: it follows a way while that is clear, and has another planned when not."""

import math
from concurrent.futures import Future

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_description.grips import Grips
from manivid3d_driver.homing import Homing
from manivid3d_driver.own_motion import OwnMotion
from manivid3d_motion.scene_guard import OBSTACLE, SceneGuard

_CLOSED = 0.15  # seconds for which the way ahead must be closed, since noise closes it for a frame
_RETRY = 0.3  # seconds after which a plan that failed is tried again, on a later scene
_PLANS = 5  # after which it gives up


class HomeMotion(OwnMotion):
    """The arm stands still while a way is planned. `scene` is the driver's, and keeps changing."""

    def __init__(self, grips: Grips, homing: Homing, scene: SceneGuard, start: Array) -> None:
        super().__init__(grips, homing.way(start), "going to the start pose", "at the start pose")
        self._homing, self._scene, self._plans = homing, scene, 0
        self._plan: Future[list[Array]] | None = None
        self._closed_at, self._failure = math.inf, ""
        # When to plan, or infinity while the way serves.
        self._due = math.inf if homing.is_clear(start, self._way, scene) else -math.inf

    @property
    def pausing(self) -> bool:
        return super().pausing or self._due < math.inf

    def watch(self, at: float, command: Array, target: Array, limit: str | None) -> None:
        """Call at every tick, with the end of the present leg and what holds the guard back."""
        poses = np.array([command, target, *self._way])
        # No detour helps the fingers, so they are left as they are.
        starts, ends = poses[:-1], np.where(self._grips.mask, poses[:-1], poses[1:])
        if self.pausing or (not limit and self._scene.allows(starts, ends).all()):
            self._closed_at = math.inf
            return
        self._closed_at = min(self._closed_at, at)
        if at - self._closed_at >= _CLOSED:
            self._due, self._failure = at, f"the way is blocked by {limit or OBSTACLE}"

    def next_leg(self, at: float, command: Array, measured: Array, lag: float) -> Array | None:
        if self._plan and self._plan.done():
            try:
                self._way, self._due = self._plan.result(), math.inf
            except InputError as error:
                self._due, self._failure = at + _RETRY, str(error)
            self._plan = None
        if self._due == math.inf:
            return super().next_leg(at, command, measured, lag)
        if self._plan is None and self._plans == _PLANS:
            self.arrival = self._failure
            return None
        if self._plan is None and at >= self._due:
            self._plans += 1
            self._plan = self._homing.detour(command.copy(), self._scene.surroundings)
        return command.copy()
