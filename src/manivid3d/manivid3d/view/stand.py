"""Where the simulated camera stands, and where a person has dragged it to."""

from dataclasses import replace

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import Robot
from manivid3d_sim.sensors.views import VIEWS, View

FIRST_VIEW = View(np.radians(25), np.radians(40))

_RANGES = VIEWS["orbit"]  # Policies are trained within these.
_TURN = np.radians(45)  # a second, as a hand would carry a camera
_ZOOM = 0.5  # multiples of the reference distance a second


class CameraStand:
    """Any thread may say where the camera is wanted. It always faces the workspace."""

    def __init__(self, robot: Robot, view: View = FIRST_VIEW) -> None:
        self._robot = robot
        self.view = self.wanted = view

    @property
    def position(self) -> Array:
        """(3,) in the base frame: where it is wanted."""
        return np.asarray(self.wanted.base_from_camera(self._robot)[:3, 3])

    def turn_to(self, yaw: float, elevation: float) -> None:
        """Radians around the workspace, and over the table."""
        elevation = float(np.clip(elevation, *np.radians(_RANGES.elevation)))
        self.wanted = replace(self.wanted, yaw=_wrapped(yaw), elevation=elevation)

    def drag_to(self, position: Array) -> None:
        x, y, z = away = position - np.mean(self._robot.workspace, axis=0)
        distance = np.clip(np.linalg.norm(away) / self._robot.camera_distance, *_RANGES.distance)
        self.wanted = replace(self.wanted, distance=float(distance))
        self.turn_to(np.arctan2(y, x), np.arctan2(z, np.hypot(x, y)))

    def advance(self, seconds: float) -> View:
        now, wanted = self.view, self.wanted
        turn = _wrapped(wanted.yaw - now.yaw), wanted.elevation - now.elevation
        way = np.array([*turn, wanted.distance - now.distance])
        needs = float(np.linalg.norm(way / (_TURN, _TURN, _ZOOM)))
        yaw, up, out = (way * seconds / max(needs, seconds)).tolist()
        self.view = View(now.yaw + yaw, now.elevation + up, distance=now.distance + out)
        return self.view


def _wrapped(angle: float) -> float:
    return float((angle + np.pi) % (2 * np.pi) - np.pi)
