"""From a camera's images and the arm's joints to what the networks read."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from manivid3d_baselines.images.settings import ImageSettings
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_description.model import Robot
from manivid3d_motion.actions import ToolState
from manivid3d_policy.observation import LENGTH

_FARTHEST = 2.55  # metres, so that a byte of depth counts centimetres
_SLACK = 1e-3  # pixels by which rounding may put the square outside the image


def framed(
    image: Array, intrinsics: Array, settings: ImageSettings, depth: Array | None = None
) -> Array:
    """(3, size, size) uint8 of (H, W, 3) RGB; with (H, W) metres of `depth`, a fourth channel."""
    box, size = _square(intrinsics, image.shape[:2], settings), (settings.size,) * 2
    planes = np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BILINEAR, box))
    if depth is not None:
        nearest = Image.fromarray(depth).resize(size, Image.Resampling.NEAREST, box)
        counts = np.nan_to_num(np.asarray(nearest)).clip(0, _FARTHEST) * (255 / _FARTHEST)
        planes = np.dstack([planes, np.rint(counts).astype(np.uint8)])
    return planes.transpose(2, 0, 1)


def window(
    intrinsics: Array, shape: Sequence[int], settings: ImageSettings
) -> tuple[tuple[slice, slice], Array]:
    """The rows and columns that `framed` reads, and their own intrinsics; no more need be drawn."""
    box = np.reshape(_square(intrinsics, shape, settings), (2, 2))
    reach = np.ptp(box, axis=0) / settings.size + 2  # of the filter
    left, top = np.maximum(box[0] - reach, 0).astype(int).tolist()
    right, bottom = np.minimum(box[1] + reach, shape[::-1]).astype(int).tolist()
    lens = intrinsics - np.outer((left, top, 0), (0, 0, 1))
    return (slice(top, bottom), slice(left, right)), lens


def stacked(frames: Array) -> Array:
    """(B, channels, S, S) of (B, frames, 3 or 4, S, S): the newest frame, then older colours."""
    older = frames[:, 1:, :3].reshape(len(frames), -1, *frames.shape[-2:])
    return np.concatenate([frames[:, 0], older], 1)


def body_of(robot: Robot, tool: Array, previous: Array) -> Array:
    """(B, 10 × arms): the tools' states, about the workspace's middle, and the previous action."""
    own = ToolState(tool.copy())
    own.position = (own.position - np.mean(robot.workspace, axis=0)) / LENGTH
    return np.hstack([own.array, previous]).astype(np.float32)


class History:
    """The latest frames of B cameras. An episode's first stands in for those before it."""

    def __init__(self, settings: ImageSettings, cameras: int = 1) -> None:
        shape = cameras, settings.frames, 3 + settings.depth, settings.size, settings.size
        self._frames, self._fresh = np.zeros(shape, np.uint8), np.ones(cameras, bool)

    def reset(self, cameras: Sequence[int]) -> None:
        self._fresh[list(cameras)] = True

    def add(self, newest: Array) -> Array:
        """Add each camera's `framed` image, and return the `stacked` ones."""
        self._frames = np.concatenate([newest[:, None], self._frames[:, :-1]], 1)
        self._frames[self._fresh], self._fresh[:] = newest[self._fresh, None], False
        return stacked(self._frames)


def _square(
    intrinsics: Array, shape: Sequence[int], settings: ImageSettings
) -> tuple[float, float, float, float]:
    """Left, top, right and bottom, with the image's corner at 0."""
    focal, middle, ends = np.diag(intrinsics)[:2], intrinsics[:2, 2] + 0.5, np.array(shape[::-1])
    if focal.min() <= 0:
        raise InputError(
            "the intrinsics' focal lengths must be positive; is the camera calibrated?"
        )
    half, room = focal * np.tan(np.radians(settings.fov) / 2), np.minimum(middle, ends - middle)
    if (half > room + _SLACK).any():
        seen = 2 * np.degrees(np.arctan(max((room / focal).min(), 0)))
        raise InputError(
            f"the policy looks at {settings.fov:g}° around the camera's axis, and a "
            f"{ends[0]}×{ends[1]} image with these intrinsics shows {seen:.0f}°"
        )
    (left, top), (right, bottom) = np.maximum(middle - half, 0), np.minimum(middle + half, ends)
    return left, top, right, bottom
