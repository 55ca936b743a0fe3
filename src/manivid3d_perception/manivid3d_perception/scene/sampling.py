"""Chooses the points of a frame that make up a small pinhole image, whatever the frame's source."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_perception.camera import Camera
from manivid3d_perception.pose.correction import UNCORRECTED, Correction
from manivid3d_perception.preprocess import Segmented

_MAX_PIXELS = 160_000  # of the small image, which bounds the time for a frame
_POINTS_A_PIXEL = 1.5  # of a cloud with no camera, so that few pixels stay empty


class Sampling(NamedTuple):
    lens: Array
    """(3, 3): the small image's pinhole matrix, for corrected points."""
    sources: Array
    """(H, W) int32: the frame's point that each pixel shows; -1 for none."""


def sample(frame: Segmented, correction: Correction, focal: float) -> Sampling:
    """An image with about that focal length in pixels, or a shorter one if the frame is coarser."""
    found = _uncorrected(frame, correction.other_model, focal)
    if correction is UNCORRECTED:
        return found
    return found._replace(
        lens=found.lens @ np.linalg.inv(correction.matrix) * correction.depth_factor
    )


def _uncorrected(frame: Segmented, other_model: bool, focal: float) -> Sampling:
    camera = frame.camera
    if camera is None or len(frame.frame) != camera.width * camera.height:
        return _of_cloud(frame, focal)
    camera = camera.other if other_model and camera.other else camera
    least = math.ceil(math.sqrt(len(frame.frame) / _MAX_PIXELS))
    stride = max(round(float(camera.intrinsics[0, 0]) / focal), least)
    model = tuple(camera.intrinsics.ravel().tolist()), camera.distortion, camera.distortion_model
    return _of_image(camera.width, camera.height, *model, stride)


@lru_cache(maxsize=4)  # by value, because every frame arrives with a new `Camera`
def _of_image(
    width: int,
    height: int,
    matrix: tuple[float, ...],
    distortion: tuple[float, ...],
    model: str,
    stride: int,
) -> Sampling:
    """Every `stride`th pixel of the undistorted image."""
    intrinsics = np.reshape(matrix, (3, 3))
    lens = intrinsics / [[stride], [stride], [1]] * [[1, 0, 1], [0, 1, 1], [0, 0, 1]]
    if not any(distortion):  # Training has more cameras than the cache holds.
        rows, columns = (np.arange(0, size, stride, dtype=np.int32) for size in (height, width))
        return Sampling(lens, np.add.outer(width * rows, columns))
    v, u = np.mgrid[:height:stride, :width:stride]
    rays = Camera(width, height, intrinsics).rays(np.column_stack([u.ravel(), v.ravel()]))
    x, y = Camera(width, height, intrinsics, distortion, model).pixels(rays).round().T
    sources = np.where((x >= 0) & (x < width) & (y >= 0) & (y < height), y * width + x, -1)
    return Sampling(lens, sources.astype(np.int32).reshape(u.shape))


@np.errstate(all="ignore")
def _of_cloud(frame: Segmented, focal: float) -> Sampling:
    """A cloud's points all come from one viewpoint, so any that falls in a pixel will do."""
    left, right, top, bottom = frame.field_of_view.tolist()
    x, y, z = frame.frame.T
    valid = np.flatnonzero(z > 0)
    density = frame.ray_density * len(valid) / max(len(frame.survey), 1)
    most = _MAX_PIXELS / max((right - left) * (bottom - top), 1e-6)
    # A round number, so that the frames of a still camera give the same image.
    focal = max(8 * (min(focal, np.sqrt(density / _POINTS_A_PIXEL), np.sqrt(most)) // 8), 8)
    first = 8 * np.floor(focal * np.array([left, top]) / 8)
    width, height = (8 * np.ceil(focal * np.array([right, bottom]) / 8) - first + 1).astype(int)
    u, v = np.rint(focal * np.array([x[valid], y[valid]]) / z[valid]) - first[:, None]
    inside = (u >= 0) & (u < width) & (v >= 0) & (v < height)
    sources = np.full((height, width), -1, np.int32)
    sources[v[inside].astype(int), u[inside].astype(int)] = valid[inside]
    lens = np.array([[focal, 0, -first[0]], [0, focal, -first[1]], [0, 0, 1]])
    return Sampling(lens, sources)
