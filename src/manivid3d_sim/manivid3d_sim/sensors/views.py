"""Where cameras stand: the reference view and the protocol's two families of random views."""

import math
from dataclasses import dataclass, replace

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import unknown_name
from manivid3d_core.transforms import compose
from manivid3d_description.model import Robot

VERTICAL_FOV = np.radians(55.0)
REFERENCE_ELEVATION = np.radians(30.0)


@dataclass(frozen=True)
class View:
    """A camera on a sphere around the middle of the workspace. Yaw 0 faces the robot."""

    yaw: float = 0.0
    elevation: float = REFERENCE_ELEVATION
    roll: float = 0.0
    distance: float = 1.0
    """As a multiple of the reference camera's."""
    aim_offset: tuple[float, float, float] = (0.0, 0.0, 0.0)

    @property
    def rotation(self) -> Array:
        """(3, 3): the camera's optical axes in the base frame."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        flat, rise = math.cos(self.elevation), math.sin(self.elevation)
        upright = [
            [-sin, rise * cos, -flat * cos],
            [cos, rise * sin, -flat * sin],
            [0, -flat, -rise],
        ]
        cos, sin = math.cos(self.roll), math.sin(self.roll)
        return np.asarray(np.array(upright) @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]))

    def base_from_camera(self, robot: Robot) -> Array:
        """(4, 4), with optical axes."""
        aim, rotation = np.add(*robot.workspace) / 2 + self.aim_offset, self.rotation
        return compose(rotation, aim - rotation[:, 2] * self.distance * robot.camera_distance)


@dataclass(frozen=True)
class Views:
    """Ranges that views are drawn from: degrees, multiples of the distance, and metres."""

    yaw: float = 0.0
    elevation: tuple[float, float] = (30.0, 30.0)
    roll: float = 0.0
    distance: tuple[float, float] = (1.0, 1.0)
    aim: float = 0.0
    centre: float = 0.0
    """The yaw of its reference camera, around which the others stand."""
    exact: bool = False
    """The yaw is at one end of its range or the other."""

    @property
    def reference(self) -> View:
        return View(np.radians(self.centre))

    def at_yaw(self, degrees: float) -> "Views":
        """These views, but always so many degrees to one side of the reference camera."""
        return replace(self, yaw=degrees, exact=True)

    def draw(self, rng: np.random.Generator) -> View:
        x, y, z = rng.uniform(-self.aim, self.aim, 3)
        # Any yaw takes one draw, so that the rest of an episode is the same at every angle.
        offset = rng.uniform(-self.yaw, self.yaw)
        yaw = self.centre + (np.copysign(self.yaw, offset) if self.exact else offset)
        return View(
            yaw=math.radians(yaw - 360 * (yaw > 180)),
            elevation=math.radians(rng.uniform(*self.elevation)),
            roll=math.radians(rng.uniform(-self.roll, self.roll)),
            distance=rng.uniform(*self.distance),
            aim_offset=(x, y, z),
        )


_PAPER = Views(yaw=60, elevation=(22.5, 37.5), distance=(0.9, 1.1))
VIEWS = {
    "reference": Views(),
    "paper": _PAPER,
    "lateral": replace(_PAPER, centre=60),
    "orbit": Views(yaw=180, elevation=(15, 60), roll=15, distance=(0.7, 1.4), aim=0.05),
}


def find_views(name: str) -> Views:
    if name not in VIEWS:
        raise unknown_name("views", name, VIEWS)
    return VIEWS[name]
