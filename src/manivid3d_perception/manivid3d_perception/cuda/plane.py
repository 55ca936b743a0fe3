"""Twins of cropping, RANSAC and plane removal."""

import math

import numpy as np
import torch
from numba import cuda
from torch import Tensor

from manivid3d_core.arrays import Array, Scalar
from manivid3d_core.cuda import Kernel, check_tensor, device_function
from manivid3d_perception.cuda.clouds import Clouds, point
from manivid3d_perception.stages.plane import _MIN_INLIERS, _MIN_SHARE, _MIN_WIDTH, _MISS_CHANCE

NO_PLANE = 1e3
"""A frame without a plane has `[0, 0, 0, NO_PLANE]`, which every point is far from."""

_FIRST_ROUND = 32  # samples that are tried at once, to learn how many more each cloud needs
_ZERO, _TINY, _FAR = np.float32(0), np.float32(1e-9), np.float32(1e3)


def in_range(clouds: Clouds, max_depth: float) -> Tensor:
    """A (B, N) mask of the points that are finite, in front of the camera and near enough."""
    zeros = clouds.xyz.new_zeros((len(clouds), 4))
    return off_plane(clouds, max_depth, zeros, zeros[:, 0] - 1)


def off_plane(clouds: Clouds, max_depth: float, planes: Tensor, margins: Tensor) -> Tensor:
    """A (B, N) mask of the points in range that lie more than (B,) metres from (B, 4) planes."""
    check_tensor("the planes", planes, (len(clouds), 4))
    check_tensor("the margins", margins, (len(clouds),))
    mask = clouds.xyz.new_empty((len(clouds), clouds.capacity), dtype=torch.bool)
    _off_plane(len(clouds), clouds.capacity, clouds.xyz, float(max_depth), planes, margins, mask)
    return mask


def fit_plane(
    clouds: Clouds, threshold: float, iterations: int, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """(B, 4) planes `[a, b, c, d]` with unit normals towards the camera, and (B,) RMS roughness."""
    planes, inliers = _search(clouds, threshold, iterations, generator)
    planes, roughness, wide = _refit(clouds, planes, threshold)
    found = wide & (inliers >= (_MIN_SHARE * clouds.counts).clamp(min=_MIN_INLIERS))
    planes = torch.where(found[:, None], torch.where(planes[:, 3:] > 0, planes, -planes), 0.0)
    planes[:, 3] += NO_PLANE * ~found
    return planes.float(), torch.where(found, roughness, 0.0).float()


def _search(
    clouds: Clouds, threshold: float, iterations: int, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    xyz, counts, batch = clouds.xyz, clouds.counts, len(clouds)
    picks = torch.rand((iterations, 3), generator=generator, device=xyz.device)
    planes, scores = xyz.new_zeros((batch, iterations, 4)), counts.new_zeros((batch, iterations))
    first = min(_FIRST_ROUND, iterations)
    arguments = xyz, counts, picks, float(threshold), planes, scores
    _score(batch, first, 0, torch.full_like(counts, first), *arguments)
    share = scores[:, :first].amax(1) / counts.clamp(min=1)
    needed = math.log(_MISS_CHANCE) / torch.log1p(-(share**3).clamp(1e-9, 0.7))
    _score(batch, iterations - first, first, needed.ceil().clamp(max=iterations).int(), *arguments)
    inliers, best = scores.max(1)
    return planes[torch.arange(batch, device=xyz.device), best], inliers


def _refit(clouds: Clouds, planes: Tensor, threshold: float) -> tuple[Tensor, Tensor, Tensor]:
    """Least squares on ever closer inliers. The planes, their roughness, and which are no line."""
    xyz, filled = clouds.xyz.double(), clouds.filled[:, None]
    normal, offset = planes[:, :3, None].double(), planes[:, 3:, None].double()
    gate, wide = torch.full_like(offset, threshold), torch.ones_like(offset, dtype=torch.bool)
    for _ in range(5):
        inside = filled & ((normal.mT @ xyz + offset).abs() < gate)
        weights = inside.double() / inside.sum(2, keepdim=True)
        centre = xyz @ weights.mT
        spread = xyz - centre
        covariance = (spread * weights) @ spread.mT
        # The covariance's adjugate is its inverse but for scale: one step of inverse iteration.
        normal = torch.linalg.cross(covariance.roll(-1, 1), covariance.roll(-2, 1)) @ normal
        length = normal.norm(dim=1, keepdim=True)
        trace = covariance.diagonal(dim1=1, dim2=2).sum(1)[:, None, None]
        wide &= length > trace * _MIN_WIDTH**2  # false too for the NaN that no inliers give
        normal = normal / length
        offset = -normal.mT @ centre
        roughness = (normal.mT @ covariance @ normal).clamp(min=0).sqrt()
        gate = (3 * roughness).clamp(min=1e-3).clamp(max=threshold)
    return torch.cat([normal, offset], 1)[..., 0], roughness.flatten(), wide.flatten()


@Kernel
def _off_plane(xyz: Array, max_depth: float, planes: Array, margins: Array, mask: Array) -> None:
    cloud = cuda.blockIdx.y
    a, b, c, d = planes[cloud, 0], planes[cloud, 1], planes[cloud, 2], planes[cloud, 3]
    for i in range(cuda.grid(1), xyz.shape[2], cuda.gridsize(1)):
        x, y, z = point(xyz, cloud, i)
        usable = _ZERO < z <= max_depth and abs(x) + abs(y) < _FAR  # padding has z = 0
        mask[cloud, i] = usable and abs(a * x + b * y + c * z + d) > margins[cloud]


@Kernel
def _score(
    start: int,
    stops: Array,
    xyz: Array,
    counts: Array,
    picks: Array,
    threshold: float,
    planes: Array,
    scores: Array,
) -> None:
    """A thread takes a three-point sample, so that a warp reads each point of the cloud once."""
    cloud = cuda.blockIdx.y
    count = counts[cloud]
    if count < 3:
        return
    for sample in range(start + cuda.grid(1), stops[cloud], cuda.gridsize(1)):
        px, py, pz = _picked(xyz, cloud, count, picks[sample, 0])
        qx, qy, qz = _picked(xyz, cloud, count, picks[sample, 1])
        rx, ry, rz = _picked(xyz, cloud, count, picks[sample, 2])
        ux, uy, uz, vx, vy, vz = qx - px, qy - py, qz - pz, rx - px, ry - py, rz - pz
        a, b, c = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        length = math.sqrt(a * a + b * b + c * c)
        if length < _TINY:
            continue
        a, b, c = a / length, b / length, c / length
        d, score = -(a * px + b * py + c * pz), 0
        for i in range(count):
            x, y, z = point(xyz, cloud, i)
            score += 1 if abs(a * x + b * y + c * z + d) < threshold else 0
        plane = planes[cloud, sample]
        plane[0], plane[1], plane[2], plane[3], scores[cloud, sample] = a, b, c, d, score


@device_function
def _picked(xyz: Array, cloud: int, count: int, share: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    return point(xyz, cloud, min(int(share * np.float32(count)), count - 1))
