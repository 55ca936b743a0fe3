"""RANSAC for the largest plane, from three-point samples, refitted to its inliers."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import zeros
from manivid3d_core.kernels.signatures import OutVector, Points

_MISS_CHANCE = 1e-8  # of stopping before any sample of three inliers was drawn
_MIN_INLIERS = 10  # points; fewer may lie in a plane by chance
_MIN_SHARE = 0.1  # of the points, unless the caller gives another
_MIN_WIDTH = 0.01  # metres of spread along the plane; less is a line, which fixes no plane


def fit_plane(
    xyz: Array,
    threshold: float,
    iterations: int,
    rng: np.random.Generator,
    least: float = _MIN_SHARE,
) -> tuple[Array | None, float]:
    """The plane `[a, b, c, d]` with its unit normal towards the camera, and its RMS roughness.

    The plane is None if none holds the share `least` of the points.
    """
    if xyz.shape[1] < _MIN_INLIERS:
        return None, 0.0
    plane, inliers = _search(xyz, threshold, iterations, int(rng.integers(1 << 62)))
    if inliers < max(_MIN_INLIERS, least * xyz.shape[1]):
        return None, 0.0
    roughness = _refit(xyz, plane, threshold)
    if roughness < 0:
        return None, 0.0
    return (plane if plane[3] > 0 else -plane), roughness


@finite_kernel
def _search(xyz: Points, threshold: float, iterations: int, seed: int) -> tuple[Array, int]:
    xs, ys, zs, limit = xyz[0], xyz[1], xyz[2], np.float32(threshold)
    best, most, needed = zeros(4, np.float64), 0, float(iterations)
    state, picks = np.uint64(seed), zeros(3, np.int64)
    for iteration in range(iterations):
        if iteration >= needed:
            break
        for k in range(3):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            picks[k] = (state >> np.uint64(32)) * np.uint64(len(xs)) >> np.uint64(32)
        p, q, r = picks[0], picks[1], picks[2]
        ux, uy, uz = xs[q] - xs[p], ys[q] - ys[p], zs[q] - zs[p]
        vx, vy, vz = xs[r] - xs[p], ys[r] - ys[p], zs[r] - zs[p]
        a, b, c = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        length = np.sqrt(a * a + b * b + c * c)
        if length < 1e-9:
            continue
        a, b, c = a / length, b / length, c / length
        d, count = -(a * xs[p] + b * ys[p] + c * zs[p]), np.int32(0)
        for i in range(len(xs)):
            count = np.int32(count + (abs(a * xs[i] + b * ys[i] + c * zs[i] + d) < limit))
        if count > most:
            best[0], best[1], best[2], best[3], most = a, b, c, d, int(count)
            needed = np.log(_MISS_CHANCE) / np.log(max(1 - (most / len(xs)) ** 3, 0.3))
    return best, most


@finite_kernel
def _refit(xyz: Points, plane: OutVector, threshold: float) -> float:
    """Least squares in place, on ever closer inliers, so that objects' feet do not lift it.

    Returns the inliers' RMS distance, or -1 if they span no plane.
    """
    gate, roughness = threshold, -1.0
    for _ in range(5):
        a, b, c, d = plane[0], plane[1], plane[2], plane[3]
        n = sx = sy = sz = xx = yy = zz = xy = xz = yz = 0.0
        for i in range(xyz.shape[1]):
            x, y, z = float(xyz[0, i]), float(xyz[1, i]), float(xyz[2, i])
            w = 1.0 if abs(a * x + b * y + c * z + d) < gate else 0.0
            n, sx, sy, sz = n + w, sx + w * x, sy + w * y, sz + w * z
            xx, yy, zz = xx + w * x * x, yy + w * y * y, zz + w * z * z
            xy, xz, yz = xy + w * x * y, xz + w * x * z, yz + w * y * z
        if n < 3:
            break
        sx, sy, sz = sx / n, sy / n, sz / n
        xx, yy, zz = xx / n - sx * sx, yy / n - sy * sy, zz / n - sz * sz
        xy, xz, yz = xy / n - sx * sy, xz / n - sx * sz, yz / n - sy * sz
        # The covariance's adjugate is its inverse but for scale: one step of inverse iteration.
        p, q, r = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
        s, t, u = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
        a, b, c = p * a + s * b + t * c, s * a + q * b + u * c, t * a + u * b + r * c
        length = np.sqrt(a * a + b * b + c * c)
        if length <= (xx + yy + zz) * _MIN_WIDTH**2:
            return -1.0
        a, b, c = a / length, b / length, c / length
        plane[0], plane[1], plane[2], plane[3] = a, b, c, -(a * sx + b * sy + c * sz)
        variance = a * a * xx + b * b * yy + c * c * zz + 2 * (a * b * xy + a * c * xz + b * c * yz)
        roughness = np.sqrt(max(variance, 0.0))
        gate = min(threshold, max(3 * roughness, 1e-3))
    return roughness
