"""Any camera's messages, live or from a bag, to checked frames."""

from collections import deque
from typing import Literal

import numpy as np
from pydantic import Field

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.messages import wire
from manivid3d_perception.camera import Camera, Frame
from manivid3d_perception.io.camera_health import GARBAGE, CameraHealth
from manivid3d_perception.preprocess import (
    PreprocessSettings,
)

OUR_CLOUDS = (
    "raw/points",
    "preprocessed/points",
    "aligned/points",
    "aligned/obstacles",
    "aligned/chosen",
)
"""The topics on which the pipeline shows its work, and which are no camera's."""
CAMERA_SETTINGS = ("cloud_axes", "depth_scale", "rectified", "allow_repeats")
"""Those of `IntakeSettings` that describe the camera, whichever policy it serves."""
COLOUR_IMAGES = 4
"""So many are kept, since depth may take longer to arrive."""

_COLOUR_SKEW = 0.05  # seconds by which a colour image may be older or newer than its depth image


class IntakeSettings(PreprocessSettings):
    cloud_axes: Literal["optical", "x-forward"] = "optical"
    """A cloud's axes: optical (z forward, y down), or x-forward (z up)."""
    depth_scale: float = Field(0.0, ge=0, le=1)
    """Metres per count of a depth image. 0: millimetres for integers and metres for floats."""
    rectified: bool = False
    """The depth image is already undistorted, so the CameraInfo's P applies, not K and D."""
    allow_repeats: bool = False
    """Take identical frames for a still scene, not a frozen camera. For noiseless simulators."""


class ColourImages:
    """A camera's latest colour images."""

    def __init__(self) -> None:
        self._images: deque[wire.Message] = deque(maxlen=COLOUR_IMAGES)

    def add(self, image: wire.Message) -> None:
        self._images.append(image)

    def at(self, seconds: float) -> wire.Message:
        """The one that was captured nearest to that time, or None if none is near."""
        gaps = [abs(wire.stamp_to_seconds(image.header.stamp) - seconds) for image in self._images]
        near = min(gaps, default=np.inf) <= _COLOUR_SKEW
        return self._images[int(np.argmin(gaps))] if near else None


class Intake:
    """Follows one camera. Each method raises `InputError` for a frame that must not go on."""

    def __init__(self, settings: IntakeSettings) -> None:
        self._settings = settings
        self._camera_health = CameraHealth(settings.max_depth, settings.allow_repeats)
        self.info: wire.Message = None
        """The latest `CameraInfo`, which depth images need."""
        self.camera: Camera | None = None
        """The camera of the latest frame that passed; None if that was a cloud."""
        self.colour_fault = ""
        """Why the latest frame's colour image was left out, if it was."""

    def cloud(self, message: wire.Message) -> Array:
        """The (N, 3) float32 cloud, in optical axes, of a depth image or a `PointCloud2`."""
        is_image = not hasattr(message, "point_step")
        try:
            decoded = (
                wire.image_to_depth(message, self._settings.depth_scale)
                if is_image
                else self._optical(wire.cloud_to_points(message))
            )
        except InputError as error:
            raise InputError(f"{GARBAGE}: {error}") from None
        cloud, camera = decoded, None
        if is_image:
            camera = camera_of(self.info, message.header.frame_id, self._settings.rectified)
            cloud = camera.deproject(decoded)
        self._camera_health.check(wire.stamp_to_seconds(message.header.stamp), cloud, is_image)
        self.camera = camera
        return cloud

    def frame(self, message: wire.Message, image: wire.Message = None) -> Frame:
        """That cloud with its camera, its capture time, and its own colour or that of `image`."""
        points, stamp = self.cloud(message), message.header.stamp
        colour, self.colour_fault = None, ""
        if self.camera is None:
            colour = wire.cloud_to_colour(message)
        elif image is not None:
            try:
                colour = _registered(image, self.camera, message.header.frame_id)
            except InputError as error:  # Depth alone is enough.
                self.colour_fault = f"colour is not used: {error}"
        return Frame(points, self.camera, stamp.sec * 10**9 + stamp.nanosec, colour)

    def _optical(self, points: Array) -> Array:
        if self._settings.cloud_axes == "optical":
            return points
        forward, left, up = points.T
        return np.stack([-left, -up, forward]).T


def _registered(image: wire.Message, camera: Camera, frame: str) -> Array:
    """(N, 3) RGB, if the image shares the size and the optical frame of the depth."""
    theirs = f"{image.width}x{image.height} in {image.header.frame_id!r}"
    if theirs != (ours := f"{camera.width}x{camera.height} in {frame!r}"):
        raise InputError(f"it is {theirs}, and so not registered to the depth, which is {ours}")
    return wire.image_to_colour(image).reshape(-1, 3)


def camera_of(info: wire.Message, frame: str, rectified: bool) -> Camera:
    """What the latest `CameraInfo`, or None, says of an image in that frame."""
    if info is None:
        raise InputError("no camera info has arrived yet")
    if frame and info.header.frame_id not in ("", frame):
        raise InputError(
            f"the image's frame is {frame!r}, but the camera info's is {info.header.frame_id!r}"
        )
    whole = Camera.from_info(
        info.width, info.height, info.k, info.d, info.distortion_model, info.p, rectified
    )
    roi = info.roi
    window = (roi.x_offset, roi.y_offset, roi.width, roi.height)
    return whole.windowed(window, (info.binning_x, info.binning_y))


def colour_frame(image: wire.Message, info: wire.Message, rectified: bool) -> dict[str, Array]:
    """An agent's `image` and `intrinsics`. The lens's distortion is left in."""
    colour, camera = wire.image_to_colour(image), camera_of(info, image.header.frame_id, rectified)
    camera.check_image(colour)
    return {"image": colour, "intrinsics": camera.intrinsics}
