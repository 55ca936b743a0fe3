"""Which places the robot hides from the camera."""

import numpy as np
from scipy.spatial.transform import Rotation

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty
from manivid3d_core.kernels.signatures import Floats2D, Matrix, Points
from manivid3d_core.transforms import compose, invert
from manivid3d_description.render import render_depth
from manivid3d_description.surface import Surface
from manivid3d_perception.pose.registration import moved_by
from manivid3d_perception.stages.crop import field_of_view

_PIXEL = 0.003  # metres that one pixel of the robot's silhouette covers
_MAX_SIDE = 256  # pixels of that silhouette's image
_NEAREST = 0.035  # metres in front of the camera at which a place can be seen


def behind_robot(surface: Surface, eye: Array, xyz: Array) -> Array:
    """An (N,) mask of the (3, N) places that the robot hides from a camera at the (3,) `eye`.

    All are in the base frame. A place beside the robot's outline counts as hidden.
    """
    ahead = xyz.mean(1) - eye
    facing = Rotation.align_vectors(ahead, (0, 0, 1))[0].as_matrix()
    pose = compose(facing, eye)
    seen = moved_by(invert(pose), np.ascontiguousarray(xyz, np.float32))
    hidden: Array = seen[2] > _NEAREST
    if hidden.any():
        seen = seen.compress(hidden, axis=1)
        left, right, top, bottom = field_of_view(seen)
        focal = min(
            np.linalg.norm(ahead) / _PIXEL, _MAX_SIDE / max(right - left, bottom - top, 1e-3)
        )
        lens = np.array([[focal, 0, 2 - focal * left], [0, focal, 2 - focal * top], [0, 0, 1]])
        size = int(focal * (bottom - top)) + 6, int(focal * (right - left)) + 8
        image = render_depth(surface.solids, pose, lens, np.empty(size, np.float32))
        hidden[hidden] = ~_before(seen, lens, image)
    return hidden


@finite_kernel
def _before(xyz: Points, lens: Matrix, depth: Floats2D) -> Array:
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
            clear[i] &= (robot == 0) | (xyz[2, i] < robot)
    return clear
