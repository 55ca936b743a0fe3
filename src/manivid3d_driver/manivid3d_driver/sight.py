"""The latest scene, and whether it is fresh enough for the arm to move by it."""

import math

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_description.model import Robot
from manivid3d_driver.readings import CLOCK_SKEW
from manivid3d_driver.settings import DriverSettings
from manivid3d_motion.scene_guard import SceneGuard
from manivid3d_motion.surroundings import Surroundings

_BLIND = "to move without one, give bringup `blind:=true`, or `manivid3d arm home --blind`"


class Sight:
    """Scenes must come as often and as promptly as commands. Times are seconds that never jump."""

    def __init__(self, robot: Robot, settings: DriverSettings) -> None:
        self.guard = SceneGuard(robot, settings.guard)
        """It knows the robot itself, and the latest scene until that is forgotten."""
        self._settings, self._home = settings, np.array(robot.home)
        self._received, self._remembers = -math.inf, False
        self._why = "none has come from the align node"

    def see(self, at: float, age: float, surroundings: Surroundings, joints: Array) -> None:
        """Take a scene from a frame that is `age` seconds old, or raise `InputError`."""
        if age < -CLOCK_SKEW:
            raise InputError(f"the latest is stamped {-age:.2f} s in the future")
        if not age <= (limit := self._settings.max_command_age):
            raise InputError(f"the latest is {age:.2f} s old; the limit is {limit}")
        self.guard.see(surroundings, joints)
        self._received, self._remembers = at, True
        self._why = f"none has come for {self._settings.command_timeout} s"

    def miss(self, why: str) -> None:
        """Note why a frame gave no scene."""
        self._why = why

    def fault(self, at: float) -> str:
        """Why the arm may not move, unless a person lets it move blind; empty if it may."""
        if self._settings.blind or self.unseen(at) < self._settings.command_timeout - 1e-6:
            return ""
        return f"there is no fresh scene ({self._why:.160}); {_BLIND}"

    def unseen(self, at: float) -> float:
        """Seconds since the latest scene came."""
        return at - self._received

    def forget_if_stale(self, at: float) -> None:
        """An arm that moves blind obeys a scene through a short gap, but not for ever."""
        patience = max(self._settings.max_hold, self._settings.command_timeout)
        if self._remembers and self.unseen(at) > patience:
            self.guard.see(Surroundings(), self._home)
            self._remembers = False
