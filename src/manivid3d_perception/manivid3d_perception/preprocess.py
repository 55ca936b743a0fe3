"""The paper's five preprocessing stages, in two steps.

`segment` crops the frame and removes its plane. `summarise` filters, normalises and samples what
is left. Clouds are (N, 3) float32 metres in the camera's optical axes.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from manivid3d_core.arrays import Array, checked
from manivid3d_core.settings import Settings
from manivid3d_perception.frames import check_size, columns
from manivid3d_perception.stages import crop
from manivid3d_perception.stages.outliers import statistical_inliers
from manivid3d_perception.stages.plane import fit_plane
from manivid3d_perception.stages.sampling import farthest_points, percentile_box

_PLANE_SAMPLE = 1024
_NOISE_MARGIN, _MIN_MARGIN = 5.0, 0.006  # the dense cloud keeps what stands this far off the plane
_NO_PLANE = np.array([0.0, 0.0, 0.0, 1e3])  # every point is far from it


class PreprocessSettings(Settings):
    max_depth: float = Field(2.0, gt=0, le=100)
    """Metres along the optical axis beyond which points are cropped."""
    plane_threshold: float = Field(0.02, gt=0, le=1)
    """Metres from the plane within which points belong to it."""
    plane_iterations: int = Field(1000, ge=1, le=100_000)
    """The most RANSAC samples; the search stops once a better plane is improbable."""
    neighbours: int = Field(30, ge=2, le=256)
    """Neighbours over which outlier removal averages distances."""
    std_ratio: float = Field(2.0, gt=0)
    """Standard deviations above the mean neighbour distance that make an outlier."""
    percentile: float = Field(5.0, ge=0, lt=50)
    """This percentile and its mirror set the centre and the scale."""
    points: int = Field(1024, ge=1, le=65_536)
    """Points in the sample."""
    max_dense: int = Field(16_384, ge=64, le=2_000_000)
    """More points off the plane than this are evenly thinned to it."""


@dataclass(frozen=True)
class Segmented:
    """A frame after cropping and plane removal."""

    dense: Array
    """What stands clear of the plane's own noise, so that small objects survive."""
    plane: Array | None
    """`[a, b, c, d]` with the unit normal towards the camera, or None if there is no plane."""
    field_of_view: Array
    """The least and greatest x/z, then y/z, at which the camera saw anything."""


@dataclass(frozen=True)
class Summary:
    """ViewNet's input: a sample of the cloud, as `(metres - centre) / scale`."""

    sample: Array
    centre: Array
    scale: float

    @property
    def metric(self) -> Array:
        """The sample in metres, in the camera frame."""
        return np.asarray(self.sample * self.scale + self.centre, dtype=np.float32)


@dataclass(frozen=True)
class Stages:
    """What each stage made of one frame."""

    points_in: int
    """Points that are finite and in front of the camera."""
    cropped: Array
    segmented: Segmented
    off_plane: Array
    filtered: Array
    summary: Summary

    @property
    def normalised(self) -> Array:
        return np.asarray((self.filtered - self.summary.centre) / self.summary.scale, np.float32)


def segment(cloud: ArrayLike, settings: PreprocessSettings, rng: np.random.Generator) -> Segmented:
    """Crop a cloud, which may hold zeros and NaNs, then find and remove its largest plane."""
    xyz = _columns(cloud)
    total, cropped = xyz.shape[1], crop.count_cropped(xyz, settings.max_depth)[1]
    draws = min(total, _PLANE_SAMPLE * total // cropped) if cropped else 0
    some = crop.draw_cropped(xyz, settings.max_depth, rng.random(draws))
    plane, noise = fit_plane(some, settings.plane_threshold, settings.plane_iterations, rng)
    margin = min(settings.plane_threshold, max(_NOISE_MARGIN * noise, _MIN_MARGIN))
    kept = crop.off_plane(xyz, settings.max_depth, _NO_PLANE if plane is None else plane, margin)
    if len(kept) > settings.max_dense:
        kept = crop.thin(kept, rng.random(settings.max_dense))
    dense = xyz.take(kept, axis=1)
    return Segmented(dense.T, plane, crop.field_of_view(some, dense))


def summarise(
    segmented: Segmented, settings: PreprocessSettings, rng: np.random.Generator
) -> Summary:
    """Apply the full plane threshold, remove outliers, normalise and sample."""
    return _sample(_filter(_clear_of_plane(segmented, settings), settings), settings, rng)


def run_stages(cloud: ArrayLike, settings: PreprocessSettings, seed: int = 0) -> Stages:
    """`segment` and `summarise`, keeping every stage's output."""
    xyz, rng = _columns(cloud), np.random.default_rng(seed)
    segmented = segment(xyz.T, settings, rng)
    off_plane = _clear_of_plane(segmented, settings)
    filtered = _filter(off_plane, settings)
    return Stages(
        points_in=crop.count_cropped(xyz, settings.max_depth)[0],
        cropped=xyz[:, crop.off_plane(xyz, settings.max_depth, _NO_PLANE, 0.0)].T,
        segmented=segmented,
        off_plane=off_plane.T,
        filtered=filtered.T,
        summary=_sample(filtered, settings, rng),
    )


def _columns(cloud: ArrayLike) -> Array:
    points = checked("the cloud", cloud, (None, 3), np.float32, finite=False)
    check_size(len(points))
    return columns(points)


def _clear_of_plane(segmented: Segmented, settings: PreprocessSettings) -> Array:
    xyz = columns(segmented.dense)
    plane = _NO_PLANE if segmented.plane is None else segmented.plane
    return xyz.take(crop.off_plane(xyz, settings.max_depth, plane, settings.plane_threshold), 1)


def _filter(xyz: Array, settings: PreprocessSettings) -> Array:
    return xyz.compress(statistical_inliers(xyz, settings.neighbours, settings.std_ratio), 1)


def _sample(xyz: Array, settings: PreprocessSettings, rng: np.random.Generator) -> Summary:
    centre, scale = percentile_box(xyz, settings.percentile)
    # Isotropic normalisation changes no ranking of distances, so only the sample need be scaled.
    chosen = farthest_points(xyz, settings.points, int(rng.integers(max(xyz.shape[1], 1))))
    sample = (xyz.take(chosen, axis=1) - centre[:, None]) / scale
    return Summary(sample.astype(np.float32).T, centre, scale)
