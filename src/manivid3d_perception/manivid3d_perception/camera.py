"""A calibrated camera, and the cloud that its depth image shows."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_perception import frames

MODELS = ("plumb_bob", "rational_polynomial")


@dataclass(frozen=True, eq=False)
class Camera:
    """What ROS's `CameraInfo` says of an unrectified image. Building one checks it."""

    width: int
    height: int
    intrinsics: Array
    """(3, 3) pinhole matrix, in pixels. As in ROS, its skew is not used."""
    distortion: tuple[float, ...] = ()
    """k1, k2, p1, p2, k3, k4, k5, k6, as far as the model goes. All zero, or empty: none."""
    distortion_model: str = "plumb_bob"

    def __post_init__(self) -> None:
        matrix = checked("the camera matrix", self.intrinsics, (3, 3)).copy()
        distortion = tuple(checked("the distortion", self.distortion, (None,)).tolist())
        object.__setattr__(self, "intrinsics", matrix)
        object.__setattr__(self, "distortion", distortion)
        if min(matrix[0, 0], matrix[1, 1]) <= 0:
            raise InputError(
                f"the camera is uncalibrated: its focal lengths are {matrix[0, 0]:g} and "
                f"{matrix[1, 1]:g}; calibrate it, or use the depth stream's own camera_info"
            )
        if matrix[2].tolist() != [0, 0, 1]:
            raise InputError(
                f"the camera matrix ends in {matrix[2].tolist()}; "
                "write it row by row: fx, 0, cx, 0, fy, cy, 0, 0, 1"
            )
        if min(self.width, self.height) <= 0:
            raise InputError(
                f"the camera's image size is {self.width}x{self.height}; give the calibrated size"
            )
        frames.check_size(self.width * self.height)
        if any(distortion) and self.distortion_model not in MODELS:
            raise InputError(
                f"distortion model {self.distortion_model!r} is not supported; "
                f"rectify the image, or calibrate with {' or '.join(MODELS)}"
            )
        if any(distortion) and (len(distortion) < 4 or any(distortion[8:])):
            raise InputError(
                f"the distortion has {len(distortion)} coefficients; "
                "give 5 for plumb_bob or 8 for rational_polynomial"
            )

    def windowed(self, roi_xywh: tuple[int, int, int, int], binning_xy: tuple[int, int]) -> Self:
        """This camera after `CameraInfo`'s region of interest and binning. Zeros mean neither."""
        left, top, width, height = roi_xywh
        across, down = (max(factor, 1) for factor in binning_xy)
        window = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) / [[across], [down], [1]]
        return replace(
            self,
            width=(width or self.width) // across,
            height=(height or self.height) // down,
            intrinsics=window @ self.intrinsics,
        )

    def check_image(self, image: Array) -> None:
        if image.shape[:2] != (self.height, self.width):
            raise InputError(
                f"the image is {image.shape[1]}x{image.shape[0]}, but the camera info is for "
                f"{self.width}x{self.height}; use that of the same stream and resolution"
            )

    def deproject(self, depth: ArrayLike) -> Array:
        """The (H * W, 3) float32 cloud, in optical axes, of an (H, W) image of metres along z.

        A pixel without depth keeps its 0 or NaN as z. One that no ray reaches, as in the
        corners behind a wide lens, is NaN.
        """
        image = checked("depth", depth, (None, None), np.float32, finite=False)
        self.check_image(image)
        if not any(self.distortion):
            return frames.deproject(image, self.intrinsics)
        rays = _rays(self.width, self.height, tuple(self.intrinsics.flat), self.distortion)
        with np.errstate(invalid="ignore"):  # an infinite depth on the optical axis
            return np.asarray(rays * image.ravel()).T


@lru_cache(maxsize=4)  # by value, because every frame arrives with a fresh CameraInfo
@np.errstate(all="ignore")
def _rays(
    width: int, height: int, matrix: tuple[float, ...], distortion: tuple[float, ...]
) -> Array:
    """Each pixel's point at z = 1, as (3, H * W) float32."""
    fx, _, cx, _, fy, cy, *_ = matrix
    k1, k2, p1, p2, k3, k4, k5, k6, *_ = *distortion, 0.0, 0.0, 0.0, 0.0

    # Invert the radial part by table, as far as it grows: beyond that the polynomial folds back
    # over the image, and an iterative solver may settle on the wrong side of the fold.
    radius = np.tan(np.linspace(0, np.radians(85), 1 << 14))
    gain = polyval(radius**2, (1, k1, k2, k3)) / polyval(radius**2, (1, k4, k5, k6))
    growing = np.logical_and.accumulate(np.diff(radius * gain, prepend=-1) > 0)
    growing[0] = True
    seen_radius, shrink = (radius * gain)[growing], 1 / gain[growing]

    seen_x, seen_y = (np.arange(width) - cx) / fx, (np.arange(height)[:, None] - cy) / fy
    x = y = np.zeros((height, width))
    for _ in range(20):  # the tangential part is small, so substitution converges in a few rounds
        radial_x = seen_x - 2 * p1 * x * y - p2 * (3 * x * x + y * y)
        radial_y = seen_y - 2 * p2 * x * y - p1 * (3 * y * y + x * x)
        factor = np.interp(np.sqrt(radial_x**2 + radial_y**2), seen_radius, shrink, right=np.nan)
        step = np.abs(radial_x * factor - x) + np.abs(radial_y * factor - y)
        x, y = radial_x * factor, radial_y * factor
        if not (step > 1e-6).any():
            break
    solved = step <= 1e-6
    if solved.mean() < 0.5:
        raise InputError(
            f"the distortion {list(distortion)} cannot be undone over most of the image; "
            "check the order (k1, k2, p1, p2, k3, ...), or calibrate again"
        )
    return np.where(solved, [x, y, np.ones_like(x)], np.nan).astype(np.float32).reshape(3, -1)
