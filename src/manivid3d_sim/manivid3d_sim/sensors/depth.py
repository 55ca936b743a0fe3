"""The simulated depth camera of clean scenes."""

from functools import cache

import numpy as np

from manivid3d_core.arrays import Array, Scalar
from manivid3d_core.compute import finite_kernel
from manivid3d_core.errors import InputError
from manivid3d_core.kernels.lanes import (
    WIDTH,
    address,
    aligned_zeros,
    inlined,
    load,
    most,
    store,
    where,
)
from manivid3d_description.render import (
    FAR,
    NEAR,
    draw_primitives,
    pinhole,
    render_depth,
)
from manivid3d_description.render.canvas import pixel_ray
from manivid3d_description.solids import Solids
from manivid3d_sim.sensors.views import VERTICAL_FOV

MAX_SIDE = 4096  # pixels
_BANK_BITS = 14  # of the offset at which a row's noise starts in `normal_bank`
_FAINTEST = np.float32(1 / FAR)  # the least inverse depth that gives a return, in 1 / metres
_NEAREST = np.float32(1 / NEAR)  # the greatest


class DepthSensor:
    """A pinhole camera with Gaussian noise of `noise` metres on each depth."""

    def __init__(
        self,
        width: int = 240,
        height: int = 240,
        noise: float = 0.002,
        vertical_fov: float = VERTICAL_FOV,
    ) -> None:
        if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
            raise InputError(f"image sides must be 1 to {MAX_SIDE} pixels, not {width}×{height}")
        self.shape = (height, width)
        self.intrinsics = pinhole(width, height, vertical_fov)
        self.noise = noise

    def capture(
        self,
        solids: Solids,
        base_from_camera: Array,
        rng: np.random.Generator,
        out: Array | None = None,
        floor: float = 0.0,
    ) -> Array:
        """An (H, W) float32 image of one world over an endless floor; metres, 0 for no return."""
        depth = np.empty(self.shape, np.float32) if out is None else out
        render_depth(solids, base_from_camera, self.intrinsics, depth, floor)
        self.degrade(depth, rng)
        return depth

    def degrade(self, depth: Array, rng: np.random.Generator) -> None:
        """Turn an exact image into a measured one, in place."""
        _add_noise(depth, normal_bank(), np.uint64(frame_seed(rng)), np.float32(self.noise))

    def fuses(self, solids: Solids) -> bool:
        """Whether `clouds` can draw these solids at this image width."""
        return self.shape[1] % WIDTH == 0 and not len(solids.triangles.blocks)

    def clouds(
        self, solids: Solids, first: int, base_from_camera: Array, seeds: Array, out: Array
    ) -> None:
        """`capture` and `deproject` in one pass, for n of a batch's worlds from `first` on.

        It fills (n, C, 3, H, W) float32, from at least (n, C) poses and `frame_seed`s.
        """
        world = solids.kinds, solids.world_from_solid[first:], solids.half_sizes[first:]
        noise = normal_bank(), seeds, np.float32(self.noise)
        _clouds(*world, base_from_camera, self.intrinsics, *noise, out)


def frame_seed(rng: np.random.Generator) -> int:
    """All of one frame's randomness."""
    return int(rng.bit_generator.random_raw())


@cache
def normal_bank() -> Array:
    """Normal numbers that rows reuse, since drawing new ones costs ten times the rendering."""
    bank = np.random.default_rng(0).standard_normal((1 << _BANK_BITS) + MAX_SIDE, dtype=np.float32)
    return np.asarray((bank - bank.mean()) / bank.std())


@inlined
def row_offset(seed: Scalar, row: int) -> Scalar:
    """Where in the bank a row's run starts."""
    mixed = (seed + np.uint64(row)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return np.int64(mixed >> np.uint64(64 - _BANK_BITS))


@finite_kernel
def _add_noise(depth: Array, bank: Array, seed: Scalar, sigma: Scalar) -> None:
    for v in range(len(depth)):
        row, noise = depth[v], bank[row_offset(seed, v) :]
        for u in range(len(row)):
            row[u] += sigma * noise[u] if row[u] > 0 else np.float32(0)


@finite_kernel
def _clouds(
    kinds: Array,
    poses: Array,
    halves: Array,
    cameras: Array,
    lens: Array,
    bank: Array,
    seeds: Array,
    sigma: Scalar,
    out: Array,
) -> None:
    height, width = out.shape[-2:]
    # Inverse depths of the solids alone; the last pass adds the floor, and wipes it for the next.
    image, right = aligned_zeros(height * width), aligned_zeros(width)
    for u in range(width):
        right[u] = (u - lens[0, 2]) / lens[0, 0]
    drawn, across, noise, xyz = address(image), address(right), address(bank), address(out)
    canvas, pixels, at = image.reshape(height, width), height * width, 0
    for world in range(out.shape[0]):
        for view in range(out.shape[1]):
            camera = cameras[world, view]
            left, far, top, bottom = draw_primitives(
                kinds, poses[world], halves[world], camera, lens, canvas
            )
            a, b, c = pixel_ray((camera[2, 0], camera[2, 1], camera[2, 2]), lens)
            gain = -1 / camera[2, 3] if camera[2, 3] > 0 else 0.0
            slope = np.float32(a * gain * lens[0, 0])
            for v in range(height):
                down = np.float32((v - lens[1, 2]) / lens[1, 1])
                level = np.float32((a * lens[0, 2] + b * v + c) * gain)
                start, row = row_offset(seeds[world, view], v), v * width
                # A run that is painted may reach past its solid's window.
                first, last = (left - 2 * WIDTH, far + WIDTH) if top <= v <= bottom else (0, 0)
                for u in range(0, width, WIDTH):
                    x = load(across, u)
                    w = x * slope + level
                    w = where(_NEAREST - w, w)
                    if first <= u < last:
                        w = most(w, load(drawn, row + u))
                        store(drawn, row + u, x * 0)
                    z = 1 / most(w, _FAINTEST) + load(noise, start + u) * sigma
                    z = where(w - _FAINTEST, z)
                    store(xyz, at + row + u, x * z)
                    store(xyz, at + row + u + pixels, z * down)
                    store(xyz, at + row + u + 2 * pixels, z)
            at += 3 * pixels
    canvas[0, 0] = right[0] + image[0]  # pointers alone do not keep their arrays alive
