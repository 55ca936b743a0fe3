"""Joint targets for a user's own loop, where no driver stands between the agent and the arm."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import Robot
from manivid3d_motion.actions import ToolControl, ToolState
from manivid3d_motion.guard import MotionGuard
from manivid3d_motion.scene_guard import SceneGuard

_GUARD_TICK = 0.02  # seconds between the guard's commands, as in training
_MAX_LAG = 0.2  # seconds of motion at full speed by which an arm may trail its targets
_MAX_SAG = 0.1  # radians by which a joint at rest may miss its target
_UNMOVED = 0.005  # radians by which the readings of a joint at rest may differ
_STALLED = 0.002  # metres; a tool that moves less in one step is standing still
_PRESSING = 0.003  # metres by which a standing tool misses its target, if something stops it


class GuardedTargets:
    """Turns each step's wanted joints into the guard's command at the end of that step.

    A hold brakes and then repeats its command. Holding at the readings would add a loaded arm's
    sag to itself at every step. All joint vectors are (joints,). `scene` must see each new frame
    before `next`.
    """

    def __init__(self, robot: Robot, control: ToolControl, scene: SceneGuard) -> None:
        self._control, self._fingers = control, control.grips.mask
        self.guard = MotionGuard(robot, control.settings.guard, scene=scene)
        self._ticks = round(1 / control.settings.rate / _GUARD_TICK)
        self._max_error = np.maximum(_MAX_LAG * self.guard.speed, _MAX_SAG)
        self._readings = control.home
        self._held = False

    def warm_up(self) -> None:
        self.guard.brake(1, _GUARD_TICK)

    def restart(self, joints: Array, gripping: Array) -> None:
        """Start at the readings, but keep a hold that still stands, and the (arms,) `gripping`."""
        unmoved = np.abs(joints - self._readings)[~self._fingers].max() < _UNMOVED
        kept = np.where(self._fingers, gripping[self._control.grips.owners], self._held and unmoved)
        self.guard.reset([0], np.where(kept, self.guard.commands[0], joints)[None])
        self._readings, self._held = joints.copy(), True

    def next(self, joints: Array, wanted: Array | None) -> Array:
        """The targets on the way from the readings `joints` to those `wanted`, or for a hold."""
        guard, command = self.guard, self.guard.commands[0]
        # An arm that is far from its targets has been moved or blocked, and must not jump to them.
        strayed = (np.abs(joints - command) > self._max_error)[~self._fingers].any()
        if strayed or (wanted is None and not self._held and self._is_pressing(joints)):
            guard.reset([0], np.where(self._fingers, command, joints)[None])
        self._readings, self._held = joints.copy(), wanted is None
        if wanted is None:
            commands = guard.brake(self._ticks, _GUARD_TICK)
        else:
            commands = guard.plan(wanted[None], self._ticks, _GUARD_TICK)
        return np.asarray(commands[0, -1])

    def _is_pressing(self, joints: Array) -> bool:
        """Whether a tool stands short of its target. One that is mostly below it only sags."""
        poses = np.array([self._readings, joints, self.guard.commands[0]])
        before, now, target = ToolState(self._control.tool_state(poses)).position
        miss = now - target
        stalled = np.linalg.norm(now - before, axis=1) < _STALLED
        return bool((stalled & (np.hypot(*miss.T[:2]) + miss[:, 2] > _PRESSING)).any())
