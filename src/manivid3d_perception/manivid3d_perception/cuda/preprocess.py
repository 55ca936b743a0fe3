"""The twin of `preprocess`: its two steps, for a batch of clouds in their cameras' optical axes."""

from dataclasses import dataclass

import torch
from torch import Tensor

from manivid3d_perception.cuda.clouds import Clouds
from manivid3d_perception.cuda.outliers import statistical_inliers
from manivid3d_perception.cuda.plane import fit_plane, in_range, off_plane
from manivid3d_perception.cuda.sampling import farthest_points, percentile_box
from manivid3d_perception.preprocess import (
    _MIN_MARGIN,
    _NOISE_MARGIN,
    _PLANE_SAMPLE,
    PreprocessSettings,
    Segmented,
    Summary,
)


@dataclass(frozen=True)
class SegmentedBatch:
    """B frames after cropping and plane removal."""

    dense: Clouds
    planes: Tensor
    """(B, 4) `[a, b, c, d]`. The unit normal faces the camera, or is zero if there is no plane."""
    roughness: Tensor
    """(B,) metres."""
    drawn: Clouds
    """The even sample of each cropped frame that its plane was fitted to."""
    frames: Clouds

    def download(self) -> list[Segmented]:
        """This waits for the card."""
        planes = [row[None][: int(row[:3].any())] for row in self.planes.double().cpu().numpy()]
        parts = self.dense.download(), planes, self.roughness.tolist(), self.frames.download()
        return list(map(Segmented, *parts))


@dataclass(frozen=True)
class SummaryBatch:
    """ViewNet's input for B frames: samples as `(metres - centre) / scale`."""

    samples: Clouds
    centres: Tensor
    """(B, 3) metres."""
    scales: Tensor
    """(B,) metres."""

    def download(self) -> list[Summary]:
        """This waits for the card."""
        centres = self.centres.double().cpu().numpy()
        return list(map(Summary, self.samples.download(), centres, self.scales.tolist()))


def segment(
    clouds: Clouds, settings: PreprocessSettings, generator: torch.Generator
) -> SegmentedBatch:
    """Crop clouds, which may hold zeros and NaNs, then find and remove each one's largest plane."""

    def thinned(mask: Tensor, most: int) -> Clouds:
        size = min(most, clouds.capacity)
        return clouds.select(mask, torch.rand(size, generator=generator, device=mask.device))

    threshold = settings.plane_threshold
    drawn = thinned(in_range(clouds, settings.max_depth), _PLANE_SAMPLE)
    planes, noise = fit_plane(drawn, threshold, settings.plane_iterations, generator)
    margins = (_NOISE_MARGIN * noise).clamp(min=_MIN_MARGIN).clamp(max=threshold)
    dense = thinned(off_plane(clouds, settings.max_depth, planes, margins), settings.max_dense)
    return SegmentedBatch(dense, planes, noise, drawn, clouds)


def summarise(
    segmented: SegmentedBatch, settings: PreprocessSettings, generator: torch.Generator
) -> SummaryBatch:
    """Apply the full plane threshold, remove outliers, normalise and sample."""
    dense, planes = segmented.dense, segmented.planes
    margins = planes.new_full((len(dense),), settings.plane_threshold)
    clear = dense.select(off_plane(dense, settings.max_depth, planes, margins))
    kept = clear.select(statistical_inliers(clear, settings.neighbours, settings.std_ratio))
    centres, scales = percentile_box(kept, settings.percentile)
    first = torch.rand(len(kept), generator=generator, device=planes.device) * kept.counts
    sample = farthest_points(kept, settings.points, first.int())
    xyz = (sample.xyz - centres[:, :, None]) / scales[:, None, None] * sample.filled[:, None]
    return SummaryBatch(Clouds(xyz, sample.counts), centres, scales)
