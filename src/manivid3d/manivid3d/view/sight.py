"""What a cell shows of one moment."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, invert
from manivid3d_motion.surroundings import Surroundings
from manivid3d_perception.camera import Camera, Frame
from manivid3d_policy.plan_sketch import Sketch

_CLOUD_WIDTH = 320  # pixels of the image that is made of a cloud
_WIDEST = 2.0  # the tangent of the greatest angle from the optical axis that such an image holds


@dataclass(frozen=True, eq=False)
class Sight:
    frame: Frame | None = None
    joints: Array | None = None
    """(joints,), in the robot's order."""
    base_from_camera: Array | None = None
    """(4, 4): the estimate, or None if alignment is refused."""
    confidence: float = 0.0
    reason: str = "no frame has been aligned yet"
    """Why alignment is refused; empty if it is not."""
    corrections: tuple[float, float] = (1.0, 1.0)
    """The factors that alignment has put on the depths and on the focal length."""
    surroundings: Surroundings = field(default_factory=Surroundings)
    sketch: Sketch = field(default_factory=Sketch)
    offsets_note: str = ""
    """How the driver says which offsets it has added to `joints`."""

    @property
    def is_laden(self) -> bool:
        return any(len(load) for load in self.surroundings.loads)

    @cached_property
    def image(self) -> Frame | None:
        """The frame, with a point for each pixel even if the camera gives only clouds."""
        return self.frame if self.frame is None or self.frame.camera else _as_image(self.frame)

    def to_base(self, points: Array) -> Array:
        """(N, 3) of the frame's points, in the base frame."""
        assert self.base_from_camera is not None
        return apply(self.base_from_camera, points * self._stretch)

    def to_pixels(self, points: Array) -> Array:
        """(N, 2) columns and rows of `image` for (N, 3) points of the base frame; NaN for none."""
        assert self.base_from_camera is not None and self.image and self.image.camera
        return self.image.camera.pixels(
            apply(invert(self.base_from_camera), points) / self._stretch
        )

    @property
    def _stretch(self) -> Array:
        depth, focal = self.corrections
        return np.array([depth / focal, depth / focal, depth], np.float32)


def _as_image(cloud: Frame) -> Frame | None:
    x, y, z = cloud.points.T
    kept = np.flatnonzero(np.isfinite(z) & (np.maximum(np.abs(x), np.abs(y)) < _WIDEST * z))
    if not len(kept):
        return None
    kept = kept[np.argsort(-z[kept])]  # The nearest is written last.
    slopes = cloud.points[kept, :2] / z[kept, None]
    # Rounded, so that the image keeps its size from frame to frame.
    half = np.ceil(10 * np.abs(slopes).max(0) + 1e-3) / 10
    focal = min(_CLOUD_WIDTH, np.sqrt(len(kept))) / 2 / half.max()
    width, height = np.ceil(2 * focal * half).astype(int).tolist()
    lens = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
    u, v = np.rint(slopes * focal + lens[:2, 2]).astype(int).clip(0, (width - 1, height - 1)).T
    points, colour = np.zeros((width * height, 3), np.float32), None
    points[v * width + u] = cloud.points[kept]
    if cloud.colour is not None:
        colour = np.zeros((width * height, 3), np.uint8)
        colour[v * width + u] = cloud.colour[kept]
    return Frame(points, Camera(width, height, lens), cloud.nanoseconds, colour)
