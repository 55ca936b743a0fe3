"""From a click, in the image or in the cloud, to what it names."""

from typing import NamedTuple

import numpy as np

from manivid3d.view.sight import Sight
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError

_PATCH = 2  # pixels on each side of a click, whose median depth is taken
_CONE = 0.008  # radians from a click's ray within which a point is hit
_SURFACE = 0.02  # metres behind the nearest hit within which others belong to the same surface
_MOVED = 0.005  # metres by which the camera may seem to move, for a pixel to keep its meaning


class Mark(NamedTuple):
    point: Array
    """(3,) in the base frame."""
    pixel: tuple[int, int] | None = None
    eye: Array | None = None
    """(3,): where the camera was, if there is a pixel."""

    def pointer(self, sight: Sight) -> tuple[float, ...]:
        """The pixel while it means the same, since a policy averages its depth. Else the point."""
        pose = sight.base_from_camera
        if self.pixel and pose is not None and np.linalg.norm(pose[:3, 3] - self.eye) < _MOVED:
            return tuple(map(float, self.pixel))
        return tuple(self.point.tolist())


def mark_in_image(sight: Sight, across: float, down: float) -> Mark:
    """`across` and `down` are shares of the image's width and height."""
    _require_pose(sight)
    assert sight.frame and sight.image and sight.image.camera
    camera = sight.image.camera
    u = min(int(across * camera.width), camera.width - 1)
    v = min(int(down * camera.height), camera.height - 1)
    rows, columns = (slice(max(at - _PATCH, 0), at + _PATCH + 1) for at in (v, u))
    depths = sight.image.points[:, 2].reshape(camera.height, camera.width)[rows, columns]
    ray = camera.rays([(u, v)])
    if not len(depths := depths[(depths > 0) & (depths < np.inf)]) or np.isnan(ray).any():
        raise InputError("the camera has no depth there; click another part of it")
    point = sight.to_base(ray * np.quantile(depths, 0.5, method="lower"))[0]
    assert sight.base_from_camera is not None
    return Mark(point, (u, v), sight.base_from_camera[:3, 3]) if sight.frame.camera else Mark(point)


def mark_along(sight: Sight, origin: Array, direction: Array) -> Mark:
    """The first surface that a ray of the base frame meets: in the frame, or a remembered one."""
    _require_pose(sight)
    assert sight.image
    seen = sight.image.points[:: len(sight.image.points) // 100_000 + 1]
    seen = seen[np.isfinite(seen).all(1) & (seen[:, 2] > 0)]
    around = sight.surroundings
    points = np.vstack([sight.to_base(seen), around.obstacles, around.touchable])
    offsets, direction = points - origin, direction / np.linalg.norm(direction)
    ahead = offsets @ direction
    aside = np.linalg.norm(offsets - np.outer(ahead, direction), axis=1)
    if not (is_hit := aside < _CONE * ahead).any():
        raise InputError("the camera shows nothing there; click on the points")
    is_hit &= ahead < ahead[is_hit].min() + _SURFACE
    return Mark(np.median(points[is_hit], axis=0))


def _require_pose(sight: Sight) -> None:
    if sight.base_from_camera is None or sight.image is None:
        raise InputError("the camera has not found the robot, so a click means nothing; see Set-up")
