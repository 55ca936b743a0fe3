"""A motion that the driver makes by itself, leg by leg: `home` or `release`."""

import math

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.grips import Grips
from manivid3d_driver.fingers import squeezing

LET_GO = "`manivid3d arm release` opens the gripper"


class OwnMotion:
    """Follows a `way` of joint vectors. Fingers that squeeze something stay shut on it."""

    def __init__(self, grips: Grips, way: list[Array], doing: str, arrival: str) -> None:
        self.doing, self.arrival = doing, arrival
        """What to report on the way, and at its end."""
        self._grips, self._way = grips, way
        self.lets_go = False
        """Open the fingers where the way says so, whatever they hold."""
        self.ends_if_gripping = False
        """Go no farther with anything in the fingers, since it may be fixed, like a knob."""
        self.needs_scene = False
        """Move only while there is a fresh scene."""
        self._paused_at = math.inf

    @property
    def pausing(self) -> bool:
        """Whether the arm is to stand still, while the fingers show what they hold."""
        return self._paused_at < math.inf

    def next_leg(self, at: float, command: Array, measured: Array, lag: float) -> Array | None:
        """The next target for an arm at rest, or None at the end. `lag` is the arm's longest."""
        if not self._way:
            return None
        grips, pose = self._grips, self._way[0]
        opens = squeezing(grips, pose, command)
        if opens.any() and not self.lets_go:
            self._paused_at = min(self._paused_at, at)
            if at - self._paused_at < lag:  # empty fingers need that long to reach their command
                return command.copy()
            if (held := opens & squeezing(grips, measured, command)).any():
                if self.ends_if_gripping:
                    self.arrival = f"the gripper holds something, which may be fixed; {LET_GO}"
                    return None
                pose = np.where(grips.mask & held[grips.owners], command, pose)
                self.arrival += f", and still gripping; {LET_GO}"
        self._way, self._paused_at = self._way[1:], math.inf
        return pose
