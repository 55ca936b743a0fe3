"""Depth cameras with the faults of real ones. docs/reference/tasks.md describes them."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.ndimage import gaussian_filter

from manivid3d_core.arrays import Array, Scalar
from manivid3d_core.compute import finite_kernel
from manivid3d_description.solids import Solids
from manivid3d_sim.sensors.depth import DepthSensor, frame_seed, normal_bank, row_offset

_FIELD = 256  # pixels, after which a smooth random field repeats
_EDGE = np.float32(0.03)  # a step in depth, as a share of it, at which a pixel may mix both sides
_FOV_SPREAD = 0.1  # the share by which a camera's field of view may differ from its family's
_SCALE_ERROR = 0.01  # the share by which all of a camera's depths may be too long or too short


@dataclass(frozen=True)
class SensorModel:
    """A family of cameras."""

    sizes: tuple[tuple[int, int], ...]
    """Widths and heights."""
    vertical_fov: float
    """Degrees."""
    noise: tuple[float, float]
    """The least and most RMS error at 1 m, in metres. Each camera draws its own, log-uniformly."""
    stereo: bool
    """Whether the error grows with the square of the range, or else in proportion to it."""
    blur: float
    """Degrees: the σ of the Gaussian that correlates the error."""
    speckle: float
    """The share of the error that is independent from pixel to pixel."""
    baseline: float
    """Metres between the two views, whose parallax casts a shadow beside every edge."""
    holes: float
    """Standard deviations of a smooth field above which there is no return."""
    flying: float
    """Standard deviations of white noise above which an edge's pixel lands between its sides."""

    def draw(self, rng: np.random.Generator, size: tuple[int, int] | None = None) -> "RealSensor":
        """One camera. With `size`, its images have that width and height."""
        drawn = self.sizes[rng.integers(len(self.sizes))]
        fov, scale = 1 + rng.uniform(-1, 1, 2) * (_FOV_SPREAD, _SCALE_ERROR)
        noise = float(np.exp(rng.uniform(*np.log(self.noise))))
        return RealSensor(self, *(size or drawn), noise, np.radians(self.vertical_fov * fov), scale)


MODELS = {
    "d435": SensorModel(
        sizes=((424, 240), (480, 270), (640, 360), (848, 480)),
        vertical_fov=58,
        noise=(0.0025, 0.015),
        stereo=True,
        blur=0.7,
        speckle=0.1,
        baseline=0.05,
        holes=1.8,
        flying=0.5,
    ),
    "l515": SensorModel(
        sizes=((320, 240), (640, 480)),
        vertical_fov=55,
        noise=(0.002, 0.004),
        stereo=False,
        blur=0.2,
        speckle=0.7,
        baseline=0.01,
        holes=2.1,
        flying=0.0,
    ),
}


class RealSensor(DepthSensor):
    """`noise` is the RMS error at 1 m, and every depth is too long by the factor `scale`."""

    def __init__(
        self,
        model: SensorModel,
        width: int,
        height: int,
        noise: float,
        vertical_fov: float,
        scale: float = 1.0,
    ) -> None:
        super().__init__(width, height, noise, vertical_fov)
        self.model, self.scale = model, scale

    def fuses(self, solids: Solids) -> bool:
        return False

    def degrade(self, depth: Array, rng: np.random.Generator) -> None:
        model, focal = self.model, self.intrinsics[0, 0]
        field = _smooth_field(max(round(2 * focal * np.radians(model.blur)), 1) / 2, self.shape[1])
        bank, seed = normal_bank(), np.uint64(frame_seed(rng))
        _mix_edges(depth, bank, seed, np.float32(model.flying))
        _cast_shadows(depth, np.float32(focal * model.baseline))
        smooth, white = self.noise * np.sqrt(1 - model.speckle**2), self.noise * model.speckle
        levels = tuple(
            np.float32(x) for x in (smooth, white, model.stereo, model.holes, self.scale)
        )
        _measure(depth, field, rng.integers(_FIELD, size=4), bank, seed, levels)


@lru_cache(maxsize=64)
def _smooth_field(blur: float, width: int) -> Array:
    """A periodic field of unit variance, tiled so that any shift of a row is one run of memory."""
    white = np.random.default_rng(0).standard_normal((_FIELD, _FIELD))
    field = gaussian_filter(white - white.mean(), blur, mode="wrap")
    return np.tile(field / field.std(), 2 + width // _FIELD).astype(np.float32)


@finite_kernel
def _mix_edges(depth: Array, bank: Array, seed: Scalar, threshold: Scalar) -> None:
    """Flying pixels: anywhere between a depth and its right or lower neighbour's."""
    height, width = depth.shape
    mixed = np.empty(width, np.float32)
    for v in range(height - 1):
        row, below = depth[v], depth[v + 1]
        chance, share = (
            bank[row_offset(seed, height + v) :],
            bank[row_offset(seed, 2 * height + v) :],
        )
        for u in range(width - 1):
            z, beside, under = row[u], row[u + 1], below[u]
            other = beside if abs(beside - z) > abs(under - z) else under
            near = min(z, other)
            flies = (near > 0) & (abs(other - z) > _EDGE * near) & (chance[u] > threshold)
            part = min(abs(share[u]) * np.float32(0.5), np.float32(1))
            mixed[u] = z + part * (other - z) if flies else z
        for u in range(width - 1):
            row[u] = mixed[u]


@finite_kernel
def _cast_shadows(depth: Array, parallax: Scalar) -> None:
    """Drop what a second view to the right cannot see. `parallax` is the disparity at 1 m."""
    width = depth.shape[1]
    columns = np.empty(width, np.int32)  # in sixteenths of a pixel; integer minima are quick
    for row in depth:
        for u in range(width):
            shift = parallax / row[u] if row[u] > 0 else np.float32(0)
            columns[u] = np.int32(np.float32(16) * (np.float32(u) - shift))
        leftmost = np.int32(1 << 30)
        for step in range(width):
            at = np.uint64(width - 1 - step)
            column = columns[at]
            columns[at], leftmost = column - leftmost, min(leftmost, column)
        for u in range(width):
            row[u] = row[u] if columns[u] <= 0 else np.float32(0)


@finite_kernel
def _measure(
    depth: Array, field: Array, shifts: Array, bank: Array, seed: Scalar, levels: Scalar
) -> None:
    smooth, white, stereo, holes, scale = levels
    for v in range(len(depth)):
        row, speckle = depth[v], bank[row_offset(seed, v) :]
        error = field[(v + shifts[0]) % _FIELD, shifts[1] :]
        gaps = field[(shifts[2] + len(depth) - v) % _FIELD, shifts[3] :]
        for u in range(len(row)):
            z = row[u]
            growth = z * z if stereo else z
            measured = scale * (z + growth * (smooth * error[u] + white * speckle[u]))
            row[u] = measured if gaps[u] < holes else np.float32(0)
