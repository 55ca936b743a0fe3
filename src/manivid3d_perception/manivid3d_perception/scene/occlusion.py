"""Which places the robot hides from the camera."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty
from manivid3d_core.kernels.signatures import Floats2D, Matrix, Points
from manivid3d_description.render import render_depth
from manivid3d_description.surface import Surface
from manivid3d_perception.pose.registration import Fit, moved_by
from manivid3d_perception.stages.crop import field_of_view

_PIXEL = 0.003  # metres that one pixel of the robot's silhouette covers
_MAX_SIDE = 256  # pixels of that silhouette's image
_NEAREST = 0.035  # metres in front of the camera at which a place can be seen


def behind_robot(surface: Surface, fit: Fit, xyz: Array) -> Array:
    """An (N,) mask of the (3, N) places in the base frame that the robot hides."""
    seen = _in_camera(xyz, fit)
    hidden: Array = seen[2] > _NEAREST
    if hidden.any():
        hidden[hidden] = ~unshaded(surface, seen.compress(hidden, axis=1), fit, 0.0)
    return hidden


def _in_camera(xyz: Array, fit: Fit) -> Array:
    return moved_by(np.linalg.inv(fit.base_from_cloud), np.ascontiguousarray(xyz, np.float32))


def unshaded(surface: Surface, seen: Array, fit: Fit, margin: float) -> Array:
    """An (N,) mask of the camera's points that are not on or behind the robot's outline.

    Points there are the robot's own flying pixels and noise, which scatter along the rays.
    """
    left, right, top, bottom = field_of_view(seen)
    focal = min(
        float(seen[2, len(seen[2]) // 2]) / _PIXEL,
        _MAX_SIDE / max(right - left, bottom - top, 1e-3),
    )
    lens = np.array([[focal, 0, 2 - focal * left], [0, focal, 2 - focal * top], [0, 0, 1]])
    image = np.empty((int(focal * (bottom - top)) + 6, int(focal * (right - left)) + 8), np.float32)
    render_depth(surface.solids, fit.base_from_camera, lens, image)
    return _before(seen, lens, image, fit.depth_scale, margin)


@finite_kernel
def _before(xyz: Points, lens: Matrix, depth: Floats2D, scale: float, margin: float) -> Array:
    clear = empty(xyz.shape[1], np.bool_)
    for i in range(len(clear)):
        u = min(
            max(int(lens[0, 0] * xyz[0, i] / xyz[2, i] + lens[0, 2] + 0.5), 1), depth.shape[1] - 2
        )
        v = min(
            max(int(lens[1, 1] * xyz[1, i] / xyz[2, i] + lens[1, 2] + 0.5), 1), depth.shape[0] - 2
        )
        clear[i] = True
        for step in range(9):
            robot = depth[v + step // 3 - 1, u + step % 3 - 1]
            clear[i] &= (robot == 0) | (xyz[2, i] * scale < robot - margin)
    return clear
