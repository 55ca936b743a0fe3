"""The depth renderer's twin: every camera of every world in one call.

One kernel brings each solid into each camera's frame, and marks the columns and rows of 8×8 tiles
that it can cover. Another casts each pixel's ray at the solids marked for its tile, which are the
same for a whole warp. Meshes are drawn between the two. No kernel has a barrier, and no result
depends on the order of threads.
"""

import math

import numpy as np
from numba import cuda
from torch import Tensor

from manivid3d_core.arrays import Array, Scalar, checked
from manivid3d_core.cuda import THREADS, Kernel, check_tensor, device_function
from manivid3d_core.errors import InputError
from manivid3d_description.cuda.raster import rasterise, span
from manivid3d_description.cuda.solids import CudaSolids
from manivid3d_description.render import FAR, NEAR
from manivid3d_description.solids import BOX, CYLINDER, MESH

_NEAR, _FAR = np.float32(NEAR), np.float32(FAR)
_ZERO, _ONE, _TINY, _HUGE = np.float32(0), np.float32(1), np.float32(1e-12), np.float32(1e9)


def render_depth(
    solids: CudaSolids,
    world_from_camera: Tensor,
    intrinsics: Array,
    shape: tuple[int, int],
    floor: float | None = None,
) -> Tensor:
    """(B, C, H, W) float32 metres along z, 0 where nothing is seen, from (B, C, 4, 4) poses.

    All cameras have the same (3, 3) intrinsics and (H, W) shape. `floor` is the height of an
    endless level plane, if the worlds have one.
    """
    check_tensor("the cameras' poses", world_from_camera, (solids.worlds, None, 4, 4))
    (fx, _, cx), (_, fy, cy), _ = checked("intrinsics", intrinsics, (3, 3)).astype(np.float32)
    if min(fx, fy, *shape) <= 0:
        raise InputError(f"focal lengths and sides must be positive, not {fx}, {fy} and {shape}")
    cameras, kinds, lens = world_from_camera.flatten(0, 1), solids.kinds, (fx, fy, cx, cy)
    images, rows, columns = len(cameras), -(-shape[0] // 8), -(-shape[1] // 8)
    depth = cameras.new_full((images, *shape), FAR)
    forms = cameras.new_empty((images, len(kinds), 3, 4))
    # A bit for each solid, 16 to a word, for each row of tiles and then for each column.
    marks = kinds.new_zeros((images, rows + columns, -(-len(kinds) // 16)))
    poses, halves = solids.world_from_solid, solids.half_sizes
    _set_up(images, len(kinds), kinds, poses, halves, cameras, lens, shape, forms, marks)
    if solids.triangles:
        rasterise(kinds, solids.triangles, forms, depth)
    level = math.inf if floor is None else float(floor)
    _cast(images, rows * THREADS, kinds, forms, marks, cameras, lens, level, depth)
    return depth.view(solids.worlds, -1, *shape)


@Kernel
def _set_up(
    kinds: Array,
    poses: Array,
    halves: Array,
    cameras: Array,
    lens: Scalar,
    shape: tuple[int, int],
    forms: Array,
    marks: Array,
) -> None:
    """A mesh's form takes its vertices to (u·z, v·z, z); a primitive's is for `_hit`."""
    image, (fx, fy, cx, cy), rows = cuda.blockIdx.y, lens, (shape[0] + 7) >> 3
    world, camera = image // (len(cameras) // len(poses)), cameras[image]
    for solid in range(cuda.grid(1), len(kinds), cuda.gridsize(1)):
        pose, half, form = poses[world, solid], halves[world, solid], forms[image, solid]
        a, b, c = pose[0, 3] - camera[0, 3], pose[1, 3] - camera[1, 3], pose[2, 3] - camera[2, 3]
        ox, oy, oz = _turned(camera, a, b, c)
        form[0, 3], form[1, 3], form[2, 3] = fx * ox + cx * oz, fy * oy + cy * oz, oz
        for i in range(3):
            x, y, z = _turned(camera, pose[0, i], pose[1, i], pose[2, i])
            x, y, z = x * half[i], y * half[i], z * half[i]
            form[0, i], form[1, i], form[2, i] = fx * x + cx * z, fy * y + cy * z, z
        if kinds[solid] >= MESH:
            continue
        (left, right), (top, bottom) = _window(form, 0, shape[1]), _window(form, 1, shape[0])
        if left > right or top > bottom:
            continue
        word, bit = solid >> 4, np.int32(1 << (solid & 15))
        for row in range(top >> 3, (bottom >> 3) + 1):
            cuda.atomic.or_(marks, (image, row, word), bit)
        for column in range(left >> 3, (right >> 3) + 1):
            cuda.atomic.or_(marks, (image, rows + column, word), bit)
        for i in range(3):  # in units of the half size, every solid is the unit one
            x, y, z = _turned(camera, pose[0, i], pose[1, i], pose[2, i])
            x, y, z = x / half[i], y / half[i], z / half[i]
            form[i, 0], form[i, 1], form[i, 2], form[i, 3] = x, y, z, -(x * ox + y * oy + z * oz)


@device_function
def _turned(camera: Array, x: Scalar, y: Scalar, z: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """A world vector in the camera's axes."""
    return (
        camera[0, 0] * x + camera[1, 0] * y + camera[2, 0] * z,
        camera[0, 1] * x + camera[1, 1] * y + camera[2, 1] * z,
        camera[0, 2] * x + camera[1, 2] * y + camera[2, 2] * z,
    )


@device_function
def _window(form: Array, axis: int, size: int) -> tuple[int, int]:
    """The first and last column (axis 0) or row (1) that the projected unit cube can cover."""
    low, high, behind = _HUGE, -_HUGE, 0
    for corner in range(8):
        along, z = form[axis, 3], form[2, 3]
        for i in range(3):
            sign = _ONE if corner >> i & 1 else -_ONE
            along, z = along + sign * form[axis, i], z + sign * form[2, i]
        if z < _NEAR:
            behind += 1
        else:
            low, high = min(low, along / z), max(high, along / z)
    return span(-_HUGE, _HUGE, size) if 0 < behind < 8 else span(low, high, size)


@Kernel
def _cast(
    kinds: Array,
    forms: Array,
    marks: Array,
    cameras: Array,
    lens: Scalar,
    floor: float,
    depth: Array,
) -> None:
    """A block takes a row of tiles at a time, and a warp half a tile."""
    image, (_, height, width), (fx, fy, cx, cy) = cuda.blockIdx.y, depth.shape, lens
    rows, columns, camera = (height + 7) >> 3, (width + 7) >> 3, cameras[image]
    above = camera[2, 3] - floor
    for row in range(cuda.blockIdx.x, rows, cuda.gridDim.x):
        for k in range(cuda.threadIdx.x, 64 * columns, cuda.blockDim.x):
            column = k >> 6
            u, v = 8 * column + (k & 7), 8 * row + (k >> 3 & 7)
            if u >= width or v >= height:
                continue
            x, y = (np.float32(np.int32(u)) - cx) / fx, (np.float32(np.int32(v)) - cy) / fy
            nearest = depth[image, v, u]
            fall = -(camera[2, 0] * x + camera[2, 1] * y + camera[2, 2])
            if fall > _TINY and above > _NEAR * fall:
                nearest = min(nearest, above / fall)
            for word in range(marks.shape[2]):
                bits = marks[image, row, word] & marks[image, rows + column, word]
                while bits:
                    solid = 16 * word + cuda.ffs(np.int32(bits)) - 1
                    nearest = min(nearest, _hit(kinds[solid], forms, image, solid, x, y))
                    bits &= bits - 1
            depth[image, v, u] = nearest if nearest < _FAR else _ZERO


@device_function
def _hit(kind: int, forms: Array, image: int, solid: int, x: Scalar, y: Scalar) -> Scalar:
    """The depth at which the ray (x, y, 1) meets a primitive, or `FAR`."""
    form = forms[image, solid]  # unit_solid_from_camera
    ox, dx = form[0, 3], form[0, 0] * x + form[0, 1] * y + form[0, 2]
    oy, dy = form[1, 3], form[1, 0] * x + form[1, 1] * y + form[1, 2]
    oz, dz = form[2, 3], form[2, 0] * x + form[2, 1] * y + form[2, 2]
    if kind == BOX:
        (ax, bx), (ay, by), (az, bz) = _slab(ox, dx), _slab(oy, dy), _slab(oz, dz)
        enter, leave = max(max(ax, ay), az), min(min(bx, by), bz)
    elif kind == CYLINDER:
        (a, b), (az, bz) = _ball(ox, oy, _ZERO, dx, dy, _ZERO), _slab(oz, dz)
        enter, leave = max(a, az), min(b, bz)
    else:
        enter, leave = _ball(ox, oy, oz, dx, dy, dz)
    return enter if _NEAR < enter < leave else _FAR


@device_function
def _slab(origin: Scalar, direction: Scalar) -> tuple[Scalar, Scalar]:
    """Where a ray enters and leaves the interval ±1."""
    inverse = _ONE / (direction if abs(direction) > _TINY else _TINY)
    return -origin * inverse - abs(inverse), -origin * inverse + abs(inverse)


@device_function
def _ball(
    ox: Scalar, oy: Scalar, oz: Scalar, dx: Scalar, dy: Scalar, dz: Scalar
) -> tuple[Scalar, Scalar]:
    """Where a ray enters and leaves the unit ball; the two are equal if it misses."""
    inverse = _ONE / (dx * dx + dy * dy + dz * dz + _TINY)
    middle = -(ox * dx + oy * dy + oz * dz) * inverse
    # Measured from the nearest point, not by the discriminant, which cancels badly in float32.
    x, y, z = ox + middle * dx, oy + middle * dy, oz + middle * dz
    reach = math.sqrt(max(_ONE - x * x - y * y - z * z, _ZERO) * inverse)
    return middle - reach, middle + reach
