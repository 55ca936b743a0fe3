"""The depth renderer: exact ray casting of primitives, over the image tiles that each can cover.

Cameras have optical axes, and pixel centres have whole coordinates, as in ROS. A tile is 8×8
pixels in a row of memory, which keeps every inner loop long enough for vector instructions however
small the shape.
"""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_description.solids import BOX, CYLINDER, Solids

NEAR, FAR = 0.02, 10.0
"""Surfaces are seen between these depths, in metres."""

_MISS = np.float32(FAR)
_NEAR = np.float32(NEAR)
_ZERO, _ONE, _TINY = np.float32(0), np.float32(1), np.float32(1e-12)


def pinhole(width: int, height: int, vertical_fov: float) -> Array:
    """The (3, 3) intrinsics of a centred camera with square pixels; the angle is in radians."""
    focal = height / 2 / np.tan(vertical_fov / 2)
    return np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])


def render_depth(
    solids: Solids,
    world_from_camera: Array,
    intrinsics: Array,
    out: Array,
    floor: float | None = None,
) -> Array:
    """Fill the (H, W) float32 image `out` with metres along z, 0 where nothing is seen.

    `floor` is the height of an endless level plane, if the world has one.
    """
    camera = np.ascontiguousarray(world_from_camera, dtype=np.float64)
    lens = (intrinsics[0, 0], intrinsics[1, 1], intrinsics[0, 2], intrinsics[1, 2])
    lens = (float(lens[0]), float(lens[1]), float(lens[2]), float(lens[3]))
    _draw_floor(camera, lens, 0.0 if floor is None else camera[2, 3] - floor, out)
    _draw_solids(solids.kinds, solids.world_from_solid, solids.half_sizes, camera, lens, out)
    return out


@finite_kernel
def _draw_floor(camera: Array, lens: tuple[float, ...], height: float, out: Array) -> None:
    fx, fy, cx, cy = lens
    above, slope = np.float32(height), np.float32(-camera[2, 0] / fx)
    for v in range(out.shape[0]):
        start = np.float32(camera[2, 0] * cx / fx - camera[2, 1] * (v - cy) / fy - camera[2, 2])
        row = out[v]
        for u in range(len(row)):
            depth = above / max(start + slope * np.float32(np.int32(u)), _TINY)
            row[u] = depth if (depth > _NEAR) & (depth < _MISS) else _ZERO


@finite_kernel
def _draw_solids(
    kinds: Array, poses: Array, halves: Array, camera: Array, lens: tuple[float, ...], out: Array
) -> None:
    height, width = out.shape
    fx, fy, cx, cy = lens
    rows, columns = (height + 7) // 8, (width + 7) // 8
    tiles = np.empty((rows, columns, 64), np.float32)
    touched = np.zeros((rows, columns), np.bool_)
    local, ray = np.empty((3, 4)), np.empty((3, 4), np.float32)
    for solid in range(len(kinds)):
        pose, half = poses[solid], halves[solid]
        for i in range(3):  # solid_from_camera
            for j in range(4):
                local[i, j] = 0.0
                for k in range(3):
                    local[i, j] += pose[k, i] * (camera[k, j] - (pose[k, 3] if j == 3 else 0.0))
        left, right, top, bottom = _bounds(local, half, lens, width, height)
        if left > right or top > bottom:
            continue
        for i in range(3):  # in units of the half size, every solid is the unit one
            ray[i, 0], ray[i, 1] = local[i, 0] / half[i] / fx, local[i, 1] / half[i] / fy
            ray[i, 2] = local[i, 2] / half[i] - ray[i, 0] * cx - ray[i, 1] * cy
            ray[i, 3] = local[i, 3] / half[i]
        for row in range(top // 8, bottom // 8 + 1):
            for column in range(left // 8, right // 8 + 1):
                tile = tiles[row, column]
                if not touched[row, column]:
                    touched[row, column] = True
                    for k in range(64):
                        tile[k] = _MISS
                _cast(kinds[solid], ray, np.int32(8 * column), np.int32(8 * row), tile)
    for row in range(rows):
        for column in range(columns):
            if touched[row, column]:
                for v in range(min(8, height - 8 * row)):
                    line, tile = out[8 * row + v, 8 * column :], tiles[row, column, 8 * v :]
                    for u in range(min(8, len(line))):
                        behind = line[u] if line[u] > 0 else _MISS
                        line[u] = tile[u] if tile[u] < behind else line[u]


@finite_kernel
def _bounds(
    local: Array, half: Array, lens: tuple[float, ...], width: int, height: int
) -> tuple[int, int, int, int]:
    """The first and last column and row that a solid's bounding box can cover."""
    fx, fy, cx, cy = lens
    left, right, top, bottom, behind = 1e9, -1e9, 1e9, -1e9, 0
    for corner in range(8):
        x = y = z = 0.0
        for i in range(3):
            offset = (half[i] if corner >> i & 1 else -half[i]) - local[i, 3]
            x, y, z = x + local[i, 0] * offset, y + local[i, 1] * offset, z + local[i, 2] * offset
        if z < NEAR:
            behind += 1
        else:
            u, v = fx * x / z + cx, fy * y / z + cy
            left, right, top, bottom = min(left, u), max(right, u), min(top, v), max(bottom, v)
    if 0 < behind < 8:
        return 0, width - 1, 0, height - 1
    return (
        max(int(np.ceil(left)), 0),
        min(int(np.floor(right)), width - 1),
        max(int(np.ceil(top)), 0),
        min(int(np.floor(bottom)), height - 1),
    )


@finite_kernel
def _cast(kind: int, ray: Array, u0: int, v0: int, tile: Array) -> None:
    """Keep, in one tile, the nearer of what is there and a unit solid."""
    xu, xv, x0, ox = ray[0, 0], ray[0, 1], ray[0, 2], ray[0, 3]
    yu, yv, y0, oy = ray[1, 0], ray[1, 1], ray[1, 2], ray[1, 3]
    zu, zv, z0, oz = ray[2, 0], ray[2, 1], ray[2, 2], ray[2, 3]
    for k in range(64):
        u, v = np.float32(np.int32(u0 + (k & 7))), np.float32(np.int32(v0 + (k >> 3)))
        dx, dy, dz = xu * u + xv * v + x0, yu * u + yv * v + y0, zu * u + zv * v + z0
        if kind == BOX:
            (ax, bx), (ay, by), (az, bz) = _slab(ox, dx), _slab(oy, dy), _slab(oz, dz)
            enter, leave = max(ax, ay, az), min(bx, by, bz)
        elif kind == CYLINDER:
            (a, b), (az, bz) = _ball(ox, oy, _ZERO, dx, dy, _ZERO), _slab(oz, dz)
            enter, leave = max(a, az), min(b, bz)
        else:
            enter, leave = _ball(ox, oy, oz, dx, dy, dz)
        tile[k] = min(tile[k], enter if (enter < leave) & (enter > _NEAR) else _MISS)


@finite_kernel
def _slab(origin: float, direction: float) -> tuple[float, float]:
    """Where a ray enters and leaves the interval ±1."""
    inverse = _ONE / (direction if abs(direction) > _TINY else _TINY)
    return -origin * inverse - abs(inverse), -origin * inverse + abs(inverse)


@finite_kernel
def _ball(ox: float, oy: float, oz: float, dx: float, dy: float, dz: float) -> tuple[float, float]:
    """Where a ray enters and leaves the unit ball; the two are equal if it misses."""
    inverse = _ONE / (dx * dx + dy * dy + dz * dz + _TINY)
    middle = -(ox * dx + oy * dy + oz * dz) * inverse
    # Measured from the nearest point, not by the discriminant, which cancels badly in float32.
    x, y, z = ox + middle * dx, oy + middle * dy, oz + middle * dz
    reach = np.sqrt(max(_ONE - x * x - y * y - z * z, _ZERO) * inverse)
    return middle - reach, middle + reach
