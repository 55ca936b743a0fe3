"""Signed distance from points to the nearest of some primitives, negative inside."""

import numpy as np

from manivid3d_core.arrays import Array, Scalar
from manivid3d_core.compute import finite_kernel
from manivid3d_core.errors import InputError
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_core.kernels.lanes import inlined
from manivid3d_core.kernels.signatures import Floats2D, Floats3D, Integers32, Points
from manivid3d_description.solids import BOX, CYLINDER, MESH, Solids

_ZERO: Scalar = np.float32(0)


def signed_distance(solids: Solids, xyz: Array) -> Array:
    """(N,) metres, for finite (3, N) float32 points in the world frame."""
    return nearest_solid(*_primitives(solids), xyz)[0]


def surface_normals(solids: Solids, xyz: Array) -> tuple[Array, Array]:
    """The (N,) signed distances, and the (3, N) directions in which they grow."""
    arrays = _primitives(solids)
    distance, nearest = nearest_solid(*arrays, xyz)
    return distance, _gradients(*arrays, xyz, nearest)


def _primitives(solids: Solids) -> tuple[Array, Array, Array]:
    if len(solids.triangles.blocks) and (solids.kinds >= MESH).any():
        raise InputError("distances are measured to primitives, not to meshes")
    return solids.kinds, solids.world_from_solid, solids.half_sizes


@finite_kernel
def nearest_solid(
    kinds: Integers32, poses: Floats3D, halves: Floats2D, xyz: Points
) -> tuple[Array, Array]:
    xs, ys, zs = xyz[0], xyz[1], xyz[2]
    best, nearest = empty(len(xs), np.float32), zeros(len(xs), np.int32)
    for i in range(len(xs)):
        best[i] = 1e9
    for solid in range(len(kinds)):
        pose, kind = poses[solid], kinds[solid]
        hx, hy, hz = halves[solid, 0], halves[solid, 1], halves[solid, 2]
        xx, yx, zx, tx = pose[0, 0], pose[0, 1], pose[0, 2], pose[0, 3]
        xy, yy, zy, ty = pose[1, 0], pose[1, 1], pose[1, 2], pose[1, 3]
        xz, yz, zz, tz = pose[2, 0], pose[2, 1], pose[2, 2], pose[2, 3]
        for i in range(len(xs)):
            a, b, c = xs[i] - tx, ys[i] - ty, zs[i] - tz
            x, y, z = xx * a + xy * b + xz * c, yx * a + yy * b + yz * c, zx * a + zy * b + zz * c
            distance = _distance(kind, x, y, z, hx, hy, hz)
            nearest[i] = np.int32(solid) if distance < best[i] else nearest[i]
            best[i] = min(best[i], distance)
    return best, nearest


@inlined
def _distance(
    kind: int, x: Scalar, y: Scalar, z: Scalar, hx: Scalar, hy: Scalar, hz: Scalar
) -> Scalar:
    if kind == BOX:
        a, b, c = abs(x) - hx, abs(y) - hy, abs(z) - hz
        p, q, r = max(a, _ZERO), max(b, _ZERO), max(c, _ZERO)
        distance = np.sqrt(p * p + q * q + r * r) + min(max(a, b, c), _ZERO)
    elif kind == CYLINDER:
        a, c = np.sqrt(x * x + y * y) - hx, abs(z) - hz
        p, r = max(a, _ZERO), max(c, _ZERO)
        distance = np.sqrt(p * p + r * r) + min(max(a, c), _ZERO)
    else:
        distance = np.sqrt(x * x + y * y + z * z) - hx
    return distance


@finite_kernel
def _gradients(
    kinds: Integers32, poses: Floats3D, halves: Floats2D, xyz: Points, nearest: Integers32
) -> Array:
    normals, step = empty(xyz.shape, np.float32), np.float32(1e-4)
    for i in range(len(nearest)):
        solid = nearest[i]
        pose, kind = poses[solid], kinds[solid]
        hx, hy, hz = halves[solid, 0], halves[solid, 1], halves[solid, 2]
        x = y = z = _ZERO
        for k in range(3):
            offset = xyz[k, i] - pose[k, 3]
            x, y, z = x + pose[k, 0] * offset, y + pose[k, 1] * offset, z + pose[k, 2] * offset
        here = _distance(kind, x, y, z, hx, hy, hz)
        a = _distance(kind, x + step, y, z, hx, hy, hz) - here
        b = _distance(kind, x, y + step, z, hx, hy, hz) - here
        c = _distance(kind, x, y, z + step, hx, hy, hz) - here
        for k in range(3):
            normals[k, i] = (pose[k, 0] * a + pose[k, 1] * b + pose[k, 2] * c) / step
    return normals
