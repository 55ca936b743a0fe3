"""Signed distance to the nearest of one world's primitives, for kernels to call."""

import math

import numpy as np

from manivid3d_core.arrays import Array, Scalar
from manivid3d_core.cuda import device_function
from manivid3d_description.solids import BOX, CYLINDER

_ZERO, _AWAY = np.float32(0), np.float32(1e9)


@device_function
def signed_distance(kinds: Array, poses: Array, halves: Array, world: int, point: Scalar) -> Scalar:
    """Metres, negative inside, from a world-frame (x, y, z). The arrays are a `CudaSolids`'s."""
    best = _AWAY
    for solid in range(len(kinds)):
        pose, half = poses[world, solid], halves[world, solid]
        a, b, c = point[0] - pose[0, 3], point[1] - pose[1, 3], point[2] - pose[2, 3]
        x = pose[0, 0] * a + pose[1, 0] * b + pose[2, 0] * c
        y = pose[0, 1] * a + pose[1, 1] * b + pose[2, 1] * c
        z = pose[0, 2] * a + pose[1, 2] * b + pose[2, 2] * c
        # How far the point is outside each of the solid's bounds; a missing bound is never near.
        if kinds[solid] == BOX:
            a, b, c = abs(x) - half[0], abs(y) - half[1], abs(z) - half[2]
        elif kinds[solid] == CYLINDER:
            a, b, c = math.sqrt(x * x + y * y) - half[0], -_AWAY, abs(z) - half[2]
        else:
            a, b, c = math.sqrt(x * x + y * y + z * z) - half[0], -_AWAY, -_AWAY
        p, q, r = max(a, _ZERO), max(b, _ZERO), max(c, _ZERO)
        distance: Scalar = math.sqrt(p * p + q * q + r * r) + min(max(max(a, b), c), _ZERO)
        best = min(best, distance)
    return best
