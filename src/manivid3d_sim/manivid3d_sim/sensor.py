"""The simulated depth camera."""

from functools import cache

import numpy as np

from manivid3d_core.arrays import Array, Scalar
from manivid3d_core.compute import finite_kernel
from manivid3d_core.errors import InputError, unknown_name
from manivid3d_description.render import pinhole, render_depth
from manivid3d_description.solids import Solids
from manivid3d_sim.views import VERTICAL_FOV

MAX_SIDE = 4096
SCENES = ("clean",)
_BANK = 1 << 16


def check_scene(name: str) -> None:
    if name not in SCENES:
        raise unknown_name("scene", name, SCENES)


class DepthSensor:
    """A pinhole camera over a table at z = 0, with Gaussian noise of `noise` metres a depth."""

    def __init__(self, width: int = 240, height: int = 240, noise: float = 0.002) -> None:
        if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
            raise InputError(f"image sides must be 1 to {MAX_SIDE} pixels, not {width}×{height}")
        self.shape = (height, width)
        self.intrinsics = pinhole(width, height, VERTICAL_FOV)
        self.noise = noise

    def capture(
        self,
        solids: Solids,
        base_from_camera: Array,
        rng: np.random.Generator,
        out: Array | None = None,
    ) -> Array:
        """An (H, W) float32 image of one world, in metres, with 0 for no return."""
        depth = np.empty(self.shape, np.float32) if out is None else out
        render_depth(solids, base_from_camera, self.intrinsics, depth, floor=0.0)
        _add_noise(depth, _normal_bank(), rng.random(len(depth)), np.float32(self.noise))
        return depth


@cache
def _normal_bank() -> Array:
    """A fresh normal number a pixel costs ten times the rendering, so rows borrow runs of these."""
    return np.random.default_rng(0).standard_normal(_BANK + MAX_SIDE, dtype=np.float32)


@finite_kernel
def _add_noise(depth: Array, bank: Array, offsets: Array, sigma: Scalar) -> None:
    for v in range(len(depth)):
        row, noise = depth[v], bank[int(offsets[v] * _BANK) :]
        for u in range(len(row)):
            row[u] += sigma * noise[u] if row[u] > 0 else np.float32(0)
