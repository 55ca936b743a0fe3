"""The depth renderer: a floor, exact primitives and triangle meshes, in one image.

Cameras have optical axes, and pixel centres have whole coordinates, as in ROS. The image itself is
the only buffer: it holds inverse depths until the last pass. The passes check nothing, and are
public only so that they can be timed.
"""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.errors import InputError
from manivid3d_core.kernels.lanes import WIDTH, address, inlined, ramp, store, where
from manivid3d_core.kernels.signatures import Floats2D, Floats3D, Integers32, Matrix, OutImage
from manivid3d_core.kernels.triples import Triple, dot, scaled
from manivid3d_description.render.canvas import (
    FAR,
    NEAR,
    Canvas,
    Window,
    pixel_ray,
    single,
)
from manivid3d_description.render.raster import Projection, Row, rasterise
from manivid3d_description.render.raycast import cast
from manivid3d_description.solids import MESH, Solids

__all__ = [
    "FAR",
    "NEAR",
    "draw_floor",
    "draw_meshes",
    "draw_primitives",
    "pinhole",
    "render_depth",
    "to_depth",
]

_FAINTEST = np.float32(1 / FAR)
_NO_FLOOR = 1e30  # a floor above the camera is not seen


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
    camera = np.ascontiguousarray(world_from_camera, np.float64)
    lens = np.ascontiguousarray(intrinsics, np.float64)
    poses = np.ascontiguousarray(solids.world_from_solid, np.float32)
    halves = np.ascontiguousarray(solids.half_sizes, np.float32)
    kinds, (blocks, starts) = solids.kinds, solids.triangles
    shapes = (camera.shape, lens.shape, poses.shape, halves.shape)
    if shapes != ((4, 4), (3, 3), (len(kinds), 4, 4), (len(kinds), 3)) or out.ndim != 2:
        raise InputError(
            "rendering takes a (4, 4) pose, (3, 3) intrinsics, one world's (S, 4, 4) and (S, 3) "
            f"solids and an (H, W) image, not {', '.join(map(str, (*shapes, out.shape)))}"
        )
    height, width = out.shape
    direct = width >= WIDTH and out.flags.c_contiguous and out.dtype == np.float32
    image = out if direct else np.empty((height, max(width, WIDTH)), np.float32)
    level = _NO_FLOOR if floor is None else float(floor)
    draw_floor(camera, lens, camera[2, 3] - level, image)
    draw_primitives(kinds, poses, halves, camera, lens, image)
    if len(blocks):  # Only those who have meshes wait for this kernel to compile.
        draw_meshes(kinds, poses, halves, blocks, starts, camera, lens, image)
    to_depth(image)
    if not direct:
        out[:] = image[:, :width]
    return out


@finite_kernel
def draw_floor(camera: Matrix, lens: Matrix, height: float, image: OutImage) -> None:
    """Start the image with the plane `height` below the camera; none, if that is not positive."""
    pixels = address(image)
    up = pixel_ray((camera[2, 0], camera[2, 1], camera[2, 2]), lens)
    plane = single(scaled(up, -1 / height if height > 0 else 0.0))
    last = image.shape[1] - WIDTH
    for row in range(image.shape[0]):
        u, v, start = ramp(), np.float32(row), row * image.shape[1]
        level = plane[1] * v + plane[2]
        for column in range(0, last, WIDTH):
            w = plane[0] * u + level
            store(pixels, start + column, where(1 / NEAR - w, w))
            u = u + WIDTH
        w = plane[0] * (ramp() + last) + level
        store(pixels, start + last, where(1 / NEAR - w, w))


@finite_kernel
def draw_primitives(
    kinds: Integers32,
    poses: Floats3D,
    halves: Floats2D,
    camera: Matrix,
    lens: Matrix,
    image: OutImage,
) -> Window:
    """Returns a window around all that it drew."""
    canvas = address(image), image.shape[1], image.shape[0]
    left, right, top, bottom = image.shape[1], -1, image.shape[0], -1
    for solid in range(len(kinds)):
        if kinds[solid] < MESH:
            x, y, z, centre = _in_camera(poses, solid, camera)
            hx, hy, hz = halves[solid, 0], halves[solid, 1], halves[solid, 2]
            window = _window(_projection(x, y, z, centre, (hx, hy, hz), lens), canvas)
            if window[0] <= window[1] and window[2] <= window[3]:
                # In units of the half size, every solid is the unit one.
                x, y, z = scaled(x, 1 / hx), scaled(y, 1 / hy), scaled(z, 1 / hz)
                origin = -dot(x, centre), -dot(y, centre), -dot(z, centre)
                rays = pixel_ray(x, lens), pixel_ray(y, lens), pixel_ray(z, lens)
                cast(kinds[solid], origin, rays, window, canvas)
                left, right = min(left, window[0]), max(right, window[1])
                top, bottom = min(top, window[2]), max(bottom, window[3])
    return left, right, top, bottom


@finite_kernel
def draw_meshes(
    kinds: Array,
    poses: Array,
    halves: Array,
    blocks: Array,
    starts: Array,
    camera: Array,
    lens: Array,
    image: Array,
) -> None:
    """Add the meshes to an image of inverse depths."""
    canvas = address(image), image.shape[1], image.shape[0]
    for solid in range(len(kinds)):
        mesh = kinds[solid] - MESH
        if 0 <= mesh < len(starts) - 1:
            x, y, z, centre = _in_camera(poses, solid, camera)
            half = halves[solid, 0], halves[solid, 1], halves[solid, 2]
            projection = _projection(x, y, z, centre, half, lens)
            window = _window(projection, canvas)
            if window[0] <= window[1] and window[2] <= window[3]:
                first, end = starts[mesh], starts[mesh + 1]
                rasterise(address(blocks), first, end, projection, window, canvas)


@finite_kernel
def to_depth(image: OutImage) -> None:
    pixels = address(image)
    for i in range(image.size):
        pixels[i] = np.float32(1) / pixels[i] if pixels[i] > _FAINTEST else np.float32(0)


@inlined
def _in_camera(poses: Array, solid: int, camera: Array) -> tuple[Triple, Triple, Triple, Triple]:
    """A solid's three axes and its centre, in the camera's frame."""
    x = poses[solid, 0, 3] - camera[0, 3]
    y = poses[solid, 1, 3] - camera[1, 3]
    z = poses[solid, 2, 3] - camera[2, 3]
    return (
        _turned(camera, (poses[solid, 0, 0], poses[solid, 1, 0], poses[solid, 2, 0])),
        _turned(camera, (poses[solid, 0, 1], poses[solid, 1, 1], poses[solid, 2, 1])),
        _turned(camera, (poses[solid, 0, 2], poses[solid, 1, 2], poses[solid, 2, 2])),
        _turned(camera, (x, y, z)),
    )


@inlined
def _turned(camera: Array, vector: Triple) -> Triple:
    return (
        dot((camera[0, 0], camera[1, 0], camera[2, 0]), vector),
        dot((camera[0, 1], camera[1, 1], camera[2, 1]), vector),
        dot((camera[0, 2], camera[1, 2], camera[2, 2]), vector),
    )


@inlined
def _projection(
    x: Triple, y: Triple, z: Triple, centre: Triple, half: Triple, lens: Array
) -> Projection:
    """From the unit cube, for a solid with these axes, centre and half size."""
    columns = scaled(x, half[0]), scaled(y, half[1]), scaled(z, half[2]), centre
    return (
        _row((lens[0, 0], 0.0, lens[0, 2]), columns),
        _row((0.0, lens[1, 1], lens[1, 2]), columns),
        _row((0.0, 0.0, 1.0), columns),
    )


@inlined
def _row(of: Triple, columns: tuple[Triple, Triple, Triple, Triple]) -> Row:
    return dot(of, columns[0]), dot(of, columns[1]), dot(of, columns[2]), dot(of, columns[3])


@inlined
def _window(projection: Projection, canvas: Canvas) -> Window:
    """The pixels that the unit cube can cover; all of them, if it crosses the near plane."""
    _, width, height = canvas
    left, right, top, bottom, behind = 1e9, -1e9, 1e9, -1e9, 0
    for corner in range(8):
        signs = 2.0 * (corner & 1) - 1, 1.0 * (corner & 2) - 1, 0.5 * (corner & 4) - 1
        z = dot(projection[2][:3], signs) + projection[2][3]
        if z < NEAR:
            behind += 1
        else:
            u = (dot(projection[0][:3], signs) + projection[0][3]) / z
            v = (dot(projection[1][:3], signs) + projection[1][3]) / z
            left, right, top, bottom = min(left, u), max(right, u), min(top, v), max(bottom, v)
    if 0 < behind < 8:
        return 0, width - 1, 0, height - 1
    # Clamped as integers, so that even a pose full of NaN cannot lead outside the image.
    return (
        max(int(np.ceil(left)), 0),
        min(int(np.floor(right)), width - 1),
        max(int(np.ceil(top)), 0),
        min(int(np.floor(bottom)), height - 1),
    )
