"""A robot's rated joint ranges and speeds. The motion guard adds the limits of a safe run."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import Robot


class MotionLimiter:
    """Keeps joint commands inside the robot's ranges and speeds. Arrays are (..., joints)."""

    def __init__(self, robot: Robot) -> None:
        drives = robot.drives.values()
        self.lower = np.array([drive.lower for drive in drives])
        self.upper = np.array([drive.upper for drive in drives])
        self.speed = np.array([drive.speed for drive in drives])

    def advance(self, command: Array, target: Array, seconds: float) -> Array:
        """The next command: `command` moved towards `target` as far as `seconds` allow."""
        reach = self.speed * seconds
        change = np.clip(target, self.lower, self.upper) - command
        return np.asarray(command + np.clip(change, -reach, reach))
