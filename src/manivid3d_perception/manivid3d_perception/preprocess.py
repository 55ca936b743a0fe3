"""The paper's five preprocessing stages, in two steps.

`segment` crops the frame and removes its support. `summarise` filters, normalises and samples what
is left. Clouds are (N, 3) float32 metres in the camera's optical axes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from manivid3d_core.arrays import Array, checked
from manivid3d_core.settings import Settings
from manivid3d_perception.camera import Camera, Frame
from manivid3d_perception.frames import check_size, columns
from manivid3d_perception.stages import crop
from manivid3d_perception.stages.outliers import statistical_inliers
from manivid3d_perception.stages.sampling import farthest_points, percentile_box
from manivid3d_perception.stages.structure import find_planes, is_backdrop
from manivid3d_perception.stages.thinning import Thinning, thin

_PLANE_SAMPLE = 1024  # points in range among which planes are sought
_SURVEY = np.arange(24_576) * 0.6180339887 % 1  # even jitter, which aliases with no row length
_ANYWHERE = 1e6  # x/z or y/z, beyond any lens
_ANY_DEPTH = 1e3  # metres; a crop that keeps every valid point
_NOISE_MARGIN = 5.0  # times the plane's roughness; the dense cloud keeps what stands farther off
_MIN_MARGIN = 0.006  # metres; the least such margin, for a camera with hardly any noise
_PLENTY = 32  # candidates for each point of the sample, beyond which they are thinned
_FEWEST = 15  # candidates for each point after thinning, at least
_MOST = 21  # and at most


class PreprocessSettings(Settings):
    max_depth: float = Field(2.0, gt=0, le=100)
    """Metres along the optical axis beyond which points are cropped."""
    plane_threshold: float = Field(0.02, gt=0, le=1)
    """Metres from the plane within which points belong to it."""
    plane_iterations: int = Field(1000, ge=1, le=100_000)
    """The most RANSAC samples; the search stops once a better plane is improbable."""
    planes: int = Field(5, ge=1, le=16)
    """The most planes among which the support is sought; 1 takes the largest, as the paper does."""
    backdrops: bool = False
    """Also remove walls and floors: the planes that have nothing behind them."""
    neighbours: int = Field(30, ge=2, le=256)
    """Neighbours over which outlier removal averages distances."""
    std_ratio: float = Field(2.0, gt=0)
    """Standard deviations above the mean neighbour distance that make an outlier."""
    outlier_group: int = Field(6, ge=1, le=16)
    """About so many close points may be kept on one verdict; 1 judges each, as Open3D does."""
    percentile: float = Field(5.0, ge=0, lt=50)
    """This percentile and its mirror set the centre and the scale."""
    points: int = Field(1024, ge=1, le=65_536)
    """Points in the sample."""
    max_dense: int = Field(32_768, ge=64, le=2_000_000)
    """More points off the plane than this are thinned on a grid to about as many."""


@dataclass(frozen=True)
class Segmented:
    """A frame after cropping and plane removal."""

    dense: Array
    """What stands clear of the plane's own noise, so that small objects survive."""
    planes: Array
    """(K, 4) `[a, b, c, d]` with unit normals towards the camera, the likeliest support first."""
    roughness: float
    """The RMS distance of the support's own points from it, which measures the sensor's noise."""
    frame: Array
    """The whole cloud, invalid points and all, or its `survey`. It is not a copy."""
    thinning: Thinning | None = None
    """What `dense` stands for, if there were more than `max_dense` points."""
    camera: Camera | None = None
    """The model by which a depth image became these points; None for a ready-made cloud."""

    @property
    def plane(self) -> Array | None:
        """The support, or None if there is no plane."""
        return self.planes[0] if len(self.planes) else None

    @cached_property
    def corrected(self) -> dict[object, "Segmented"]:
        """What each `Correction` has made of this frame, since several stages ask for that."""
        return {}

    @cached_property
    def survey(self) -> Array:
        """An even sample of the frame's valid points at any range: what each ray met."""
        return crop.take_cropped(columns(self.frame), _ANY_DEPTH, _surveyed(len(self.frame))).T

    @cached_property
    def boundaries(self) -> Array:
        """(K, 4): the support, walls and floor. Other planes may be an arm's own flat sides."""
        some = self.survey[:: len(self.survey) // _PLANE_SAMPLE + 1]
        closed = [is_backdrop(columns(some), plane) for plane in self.planes[1:]]
        return np.asarray(self.planes[[True, *closed][: len(self.planes)]])

    @cached_property
    def field_of_view(self) -> Array:
        """The least and greatest x/z, then y/z, at which the camera saw anything."""
        return crop.field_of_view(columns(self.survey))

    @property
    def picture(self) -> tuple[float, float, float, float]:
        """The same bounds of the whole image. A ready-made cloud may have seen anywhere."""
        if self.camera is None:
            return -_ANYWHERE, _ANYWHERE, -_ANYWHERE, _ANYWHERE
        (fx, _, cx), (_, fy, cy), _ = self.camera.intrinsics.tolist()
        return -cx / fx, (self.camera.width - cx) / fx, -cy / fy, (self.camera.height - cy) / fy

    @cached_property
    def ray_density(self) -> float:
        """Surveyed rays to a unit of x/z × y/z, where the camera gave depth at all."""
        return crop.ray_density(columns(self.survey), self.field_of_view)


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
class Preprocessed:
    """A frame, ready to be aligned."""

    segmented: Segmented
    summarise: Callable[[], Summary]
    seconds: float = 0.0
    """The capture time."""
    colour: Array | None = None
    """(N, 3) uint8: the RGB of each point of `segmented.frame`, if the camera gives it."""

    @cached_property
    def summary(self) -> Summary:
        """Made only when it is asked for, since tracking needs none."""
        return self.summarise()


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


def preprocess(frame: Frame, settings: PreprocessSettings) -> Preprocessed:
    """The capture time is the seed, so a frame gives the same whichever others were skipped."""
    seconds, nanoseconds = divmod(frame.nanoseconds, 10**9)
    rng = np.random.default_rng([abs(seconds), nanoseconds])
    segmented = segment(frame.points, settings, rng, frame.camera)
    summary = partial(summarise, segmented, settings, rng)
    return Preprocessed(segmented, summary, seconds + nanoseconds / 1e9, frame.colour)


def segment(
    cloud: ArrayLike,
    settings: PreprocessSettings,
    rng: np.random.Generator,
    camera: Camera | None = None,
) -> Segmented:
    """Crop a cloud, which may hold zeros and NaNs, then find its planes and remove the support."""
    xyz, threshold = _columns(cloud), settings.plane_threshold
    total, cropped = xyz.shape[1], crop.count_in_range(xyz[2], settings.max_depth)
    draws = min(total, _PLANE_SAMPLE * total // cropped) if cropped else 0
    some = crop.draw_cropped(xyz, _ANY_DEPTH, rng.random(draws))
    limits = settings.max_depth, threshold, settings.plane_iterations, settings.planes
    found = find_planes(some, *limits, rng)
    gone = found[:1] + [
        plane for plane in found[1:] if settings.backdrops and is_backdrop(some, plane.equation)
    ]
    margins = [min(threshold, max(_NOISE_MARGIN * plane.roughness, _MIN_MARGIN)) for plane in gone]
    removed = np.array([plane.equation for plane in gone] or [crop.NO_PLANE])
    kept = crop.off_planes(xyz, settings.max_depth, removed, np.array(margins or [0.0]))
    dense, thinning = crop.take(xyz, kept), None
    if len(kept) > settings.max_dense:
        dense, thinning, _ = thin(dense, settings.max_dense * 5 // 6, settings.max_dense)
    planes = np.array([plane.equation for plane in found]).reshape(-1, 4)
    roughness = found[0].roughness if found else 0.0
    return Segmented(dense.T, planes, roughness, xyz.T, thinning, camera)


def summarise(
    segmented: Segmented, settings: PreprocessSettings, rng: np.random.Generator
) -> Summary:
    """Apply the full plane threshold, remove outliers, normalise and sample."""
    return _sample(*_filter(*_clear_of_plane(segmented, settings), settings), settings, rng)


def run_stages(
    cloud: ArrayLike, settings: PreprocessSettings, seed: int = 0, camera: Camera | None = None
) -> Stages:
    """`segment` and `summarise`, keeping every stage's output."""
    xyz, rng = _columns(cloud), np.random.default_rng(seed)
    segmented = segment(xyz.T, settings, rng, camera)
    off_plane, thinning = _clear_of_plane(segmented, settings)
    filtered, counts = _filter(off_plane, thinning, settings)
    return Stages(
        points_in=len(crop.off_plane(xyz, _ANY_DEPTH, crop.NO_PLANE, 0.0)),
        cropped=crop.take(xyz, crop.off_plane(xyz, settings.max_depth, crop.NO_PLANE, 0.0)).T,
        segmented=segmented,
        off_plane=off_plane.T,
        filtered=filtered.T,
        summary=_sample(filtered, counts, settings, rng),
    )


@lru_cache(maxsize=16)
def _surveyed(points: int) -> Array:
    return crop.spread(points, _SURVEY[:points])


def _columns(cloud: ArrayLike) -> Array:
    points = checked("the cloud", cloud, (None, 3), np.float32, finite=False)
    check_size(len(points))
    return columns(points)


def _clear_of_plane(
    segmented: Segmented, settings: PreprocessSettings
) -> tuple[Array, Thinning | None]:
    xyz = columns(segmented.dense)
    plane = crop.NO_PLANE if segmented.plane is None else segmented.plane
    kept = crop.off_plane(xyz, settings.max_depth, plane, settings.plane_threshold)
    xyz, thinning = crop.take(xyz, kept), segmented.thinning and segmented.thinning.take(kept)
    points = max(settings.points, 256)
    if len(kept) > _PLENTY * points:
        return thin(xyz, _FEWEST * points, _MOST * points, thinning)[:2]
    return xyz, thinning


def _filter(
    xyz: Array, thinning: Thinning | None, settings: PreprocessSettings
) -> tuple[Array, Array | None]:
    rule = settings.neighbours, settings.std_ratio
    group = min(settings.outlier_group, 4) if thinning else settings.outlier_group  # errors add up
    inliers = statistical_inliers(xyz, *rule, thinning, group)
    kept = inliers.nonzero()[0].astype(np.uint32)
    return crop.take(xyz, kept), thinning.counts.take(kept) if thinning else None


def _sample(
    xyz: Array, counts: Array | None, settings: PreprocessSettings, rng: np.random.Generator
) -> Summary:
    centre, scale = percentile_box(xyz, settings.percentile, counts)
    # Isotropic normalisation changes no ranking of distances, so only the sample need be scaled.
    chosen = farthest_points(xyz, settings.points, int(rng.integers(max(xyz.shape[1], 1))))
    sample = (xyz.take(chosen, axis=1) - centre[:, None]) / scale
    return Summary(sample.astype(np.float32).T, centre, scale)
