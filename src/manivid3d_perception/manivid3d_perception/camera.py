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

_SAME_RAY = 0.002
"""Metres at a depth of 1 m. Two models whose rays all lie closer than this count as one."""


@dataclass(frozen=True, eq=False)
class Camera:
    """What ROS's `CameraInfo` says of an image. Building one checks it."""

    width: int
    height: int
    intrinsics: Array
    """(3, 3) pinhole matrix, in pixels. As in ROS, its skew is not used."""
    distortion: tuple[float, ...] = ()
    """k1, k2, p1, p2, k3, k4, k5, k6, as far as the model goes. All zero, or empty: none."""
    distortion_model: str = "plumb_bob"
    other: "Camera | None" = None
    """The same camera info read the other way (as P, or as K and D), if that moves the points."""
    cropped: bool = False
    """Whether a region of interest applies, so that the principal point may be off the middle."""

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

    @staticmethod
    def from_info(
        width: int,
        height: int,
        k: ArrayLike,
        d: ArrayLike,
        distortion_model: str,
        p: ArrayLike | None,
        rectified: bool = False,
    ) -> "Camera":
        """The camera of `CameraInfo`'s fields: 9 numbers of K, those of D, and 12 of P or None.

        It is K and D, unless the image is `rectified` or K is zero: then it is the pinhole of P.
        Without P, a rectified image is taken to have K. `other` holds the model not chosen.
        """
        matrix = checked("the camera matrix", np.ravel(k), (9,))
        distortion = checked("the distortion", np.ravel(d), (None,))
        projection = checked("the projection matrix", np.ravel([0] * 12 if p is None else p), (12,))
        return _from_info(
            (width, height),
            tuple(matrix.tolist()),
            tuple(distortion.tolist()),
            distortion_model,
            tuple(projection.tolist()),
            rectified,
        )

    def windowed(self, roi_xywh: tuple[int, int, int, int], binning_xy: tuple[int, int]) -> Self:
        """This camera after `CameraInfo`'s region of interest and binning. Zeros mean neither."""
        left, top, width, height = roi_xywh
        across, down = (max(factor, 1) for factor in binning_xy)
        window = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) / [[across], [down], [1]]
        size = (width or self.width, height or self.height)
        return replace(
            self,
            width=size[0] // across,
            height=size[1] // down,
            intrinsics=window @ self.intrinsics,
            other=self.other and self.other.windowed(roi_xywh, binning_xy),
            cropped=self.cropped or (left, top, *size) != (0, 0, self.width, self.height),
        )

    @np.errstate(all="ignore")
    def pixels(self, points: ArrayLike) -> Array:
        """The (N, 2) column and row at which (N, 3) points in optical axes appear.

        A point behind the camera, or further out than the lens model holds, gives NaN.
        """
        x, y, z = checked("points", points, (None, 3), finite=False).T
        x, y = np.where(z > 0, [x / z, y / z], np.nan)
        if any(self.distortion):
            gain = np.interp(np.hypot(x, y), *_radial_table(self.distortion), right=np.nan)
            shift_x, shift_y = _tangential(x, y, self.distortion)
            x, y = x * gain + shift_x, y * gain + shift_y
        (fx, _, cx), (_, fy, cy), _ = self.intrinsics
        return np.stack([fx * x + cx, fy * y + cy], axis=1)

    @np.errstate(all="ignore")
    def rays(self, pixels: ArrayLike) -> Array:
        """The (N, 3) points at z = 1 that (N, 2) columns and rows show; NaN where none does."""
        u, v = checked("pixels", pixels, (None, 2), finite=False).T
        (fx, _, cx), (_, fy, cy), _ = self.intrinsics
        x, y = (u - cx) / fx, (v - cy) / fy
        if any(self.distortion):
            return _undistorted(x, y, self.distortion).T
        return np.stack([x, y, np.ones_like(x)], axis=1)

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


@dataclass(frozen=True, eq=False)
class Frame:
    """What a depth camera saw at one moment."""

    points: Array
    """(N, 3) float32 metres in optical axes. A pixel without depth has 0 or NaN as z."""
    camera: Camera | None = None
    """The model by which a depth image became these points; None for a ready-made cloud."""
    nanoseconds: int = 0
    """The capture time, on any clock that the camera's frames share."""
    colour: Array | None = None
    """(N, 3) uint8: each point's RGB, if the camera gives it."""

    @classmethod
    def from_depth(
        cls,
        depth: ArrayLike,
        intrinsics: ArrayLike,
        seconds: float = 0.0,
        image: ArrayLike | None = None,
    ) -> Self:
        """From (H, W) metres along z, a (3, 3) pinhole matrix, and any (H, W, 3) uint8 RGB."""
        points, (height, width) = frames.deproject(depth, intrinsics), np.shape(depth)
        camera, colour = Camera(width, height, np.asarray(intrinsics)), None
        if image is not None:
            colour = np.asarray(image)
            if not is_registered(colour, depth):
                raise InputError(
                    f"the image must be ({height}, {width}, 3) uint8 RGB, registered to the depth, "
                    f"not {colour.shape} {colour.dtype}; or leave it out"
                )
            colour = colour.reshape(-1, 3)
        return cls(points, camera, round(1e9 * seconds), colour)


def is_registered(image: object, depth: ArrayLike) -> bool:
    """Whether `image` is an array with a uint8 RGB for each pixel of `depth`."""
    if not isinstance(image, np.ndarray):
        return False
    return bool(image.dtype == np.uint8 and image.shape == (*np.shape(depth), 3))


@lru_cache(maxsize=8)  # by value, because every frame arrives with a fresh CameraInfo
def _from_info(
    size: tuple[int, int],
    k: tuple[float, ...],
    d: tuple[float, ...],
    model: str,
    p: tuple[float, ...],
    rectified: bool,
) -> Camera:
    has_k, has_p = any(k[:2]), any(p[:2])  # A driver that leaves one unset may still end it in 1.
    k_matrix, p_matrix = np.reshape(k, (3, 3)), np.reshape(p, (3, 4))[:, :3]

    def raw() -> Camera:
        return Camera(*size, k_matrix if has_k else p_matrix, d, model)

    def pinhole() -> Camera:
        return Camera(*size, p_matrix if has_p else k_matrix)

    chosen, alternative = (pinhole, raw) if rectified or not has_k else (raw, pinhole)
    camera = chosen()
    try:
        other = alternative()
    except InputError:  # Only the model in use has to be valid.
        return camera
    grid = np.indices((5, 5)).reshape(2, -1).T / 4 * np.subtract(size, 1)
    agree = np.abs(camera.rays(grid) - other.rays(grid)).max() < _SAME_RAY
    return camera if agree else replace(camera, other=other)


@lru_cache(maxsize=4)
def _rays(
    width: int, height: int, matrix: tuple[float, ...], distortion: tuple[float, ...]
) -> Array:
    """Each pixel's point at z = 1, as (3, H * W) float32."""
    fx, _, cx, _, fy, cy, *_ = matrix
    rays = _undistorted(
        (np.arange(width) - cx) / fx, (np.arange(height)[:, None] - cy) / fy, distortion
    )
    if np.isnan(rays[2]).mean() > 0.5:
        raise InputError(
            f"the distortion {list(distortion)} cannot be undone over most of the image; "
            "check the order (k1, k2, p1, p2, k3, ...), or calibrate again"
        )
    return rays.astype(np.float32).reshape(3, -1)


@np.errstate(all="ignore")
def _undistorted(seen_x: Array, seen_y: Array, distortion: tuple[float, ...]) -> Array:
    """The (3, ...) points at z = 1 that the lens moves to `seen_x` and `seen_y`, or else NaN."""
    radius, gain = _radial_table(distortion)
    seen_radius, shrink = radius * gain, 1 / gain
    x = y = np.zeros(np.broadcast_shapes(seen_x.shape, seen_y.shape))
    for _ in range(20):  # the tangential part is small, so substitution converges in a few rounds
        shift_x, shift_y = _tangential(x, y, distortion)
        radial_x, radial_y = seen_x - shift_x, seen_y - shift_y
        factor = np.interp(np.sqrt(radial_x**2 + radial_y**2), seen_radius, shrink, right=np.nan)
        step = np.abs(radial_x * factor - x) + np.abs(radial_y * factor - y)
        x, y = radial_x * factor, radial_y * factor
        if not (step > 1e-6).any():
            break
    return np.where(step <= 1e-6, [x, y, np.ones_like(x)], np.nan)


@lru_cache(maxsize=8)
@np.errstate(all="ignore")
def _radial_table(distortion: tuple[float, ...]) -> tuple[Array, Array]:
    """Radii at z = 1, and the factor by which the lens stretches each.

    The table ends where the stretched radius stops growing. Beyond that the polynomial folds back
    over the image, and an iterative solver may settle on the wrong side of the fold.
    """
    k1, k2, _, _, k3, k4, k5, k6, *_ = *distortion, *[0.0] * 8
    radius = np.tan(np.linspace(0, np.radians(85), 1 << 14))
    gain = polyval(radius**2, (1, k1, k2, k3)) / polyval(radius**2, (1, k4, k5, k6))
    growing = np.logical_and.accumulate(np.diff(radius * gain, prepend=-1) > 0)
    growing[0] = True
    return radius[growing], gain[growing]


def _tangential(x: Array, y: Array, distortion: tuple[float, ...]) -> tuple[Array, Array]:
    p1, p2 = distortion[2:4]
    return 2 * p1 * x * y + p2 * (3 * x * x + y * y), 2 * p2 * x * y + p1 * (3 * y * y + x * x)
