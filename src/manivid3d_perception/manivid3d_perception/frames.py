"""Depth images to clouds. A cloud is (N, 3) float32 metres in optical axes: x right, y down."""

import numpy as np
from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array, checked
from manivid3d_core.compute import kernel
from manivid3d_core.errors import InputError
from manivid3d_core.kernels.allocation import empty
from manivid3d_core.kernels.signatures import Floats2D

MAX_POINTS = 4096 * 4096
"""The most pixels or points that one frame may have."""


def check_size(points: int) -> None:
    if points > MAX_POINTS:
        raise InputError(f"the frame has {points:,} points; the limit is {MAX_POINTS:,}")


def columns(cloud: Array) -> Array:
    """The (3, N) contiguous layout that kernels take. Our own clouds give it without a copy."""
    return np.ascontiguousarray(cloud.T, dtype=np.float32)


def deproject(depth: ArrayLike, intrinsics: ArrayLike) -> Array:
    """One point per pixel of an (H, W) image of metres along z, through a (3, 3) pinhole matrix.

    Pixel centres have whole coordinates. A pixel without depth keeps its 0 or NaN as z.
    """
    image = checked("depth", depth, (None, None), np.float32, finite=False)
    check_size(image.size)
    (fx, _, cx), (_, fy, cy), _ = checked("intrinsics", intrinsics, (3, 3)).tolist()
    if min(fx, fy) <= 0:
        raise InputError(f"the intrinsics' focal lengths must be positive, not {fx} and {fy}")
    return _deproject(np.ascontiguousarray(image), fx, fy, cx, cy).reshape(3, image.size).T


@kernel
def _deproject(depth: Floats2D, fx: float, fy: float, cx: float, cy: float) -> Array:
    height, width = depth.shape
    xyz = empty((3, height, width), np.float32)
    right = empty(width, np.float32)
    for u in range(width):
        right[u] = (u - cx) / fx
    for v in range(height):
        down = np.float32((v - cy) / fy)
        for u in range(width):
            z = depth[v, u]
            xyz[0, v, u], xyz[1, v, u], xyz[2, v, u] = right[u] * z, down * z, z
    return xyz
