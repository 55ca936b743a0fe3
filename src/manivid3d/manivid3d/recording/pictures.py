"""A bag's depth images as demonstrations store them: small, and through a plain pinhole."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.messages import wire
from manivid3d_perception.bags.bag import Bag, Entry
from manivid3d_perception.bags.topics import Topics
from manivid3d_perception.camera import Camera
from manivid3d_perception.io.intake import Intake, IntakeSettings, camera_of
from manivid3d_sim.demonstrations import to_counts

MAX_PIXELS = 1 << 19
"""Of a stored image. A larger one keeps every second row and column, or every third, and so on."""


class Lens(NamedTuple):
    """The undistorted camera that an episode's images are stored for."""

    intrinsics: Array
    """(3, 3), of the stored image."""
    shape: tuple[int, int]
    stride: int

    @classmethod
    def of(cls, camera: Camera) -> "Lens":
        stride = math.ceil(math.sqrt(camera.width * camera.height / MAX_PIXELS))
        shape = -(-camera.height // stride), -(-camera.width // stride)
        return cls(camera.intrinsics / [[stride], [stride], [1]], shape, stride)

    def counts(self, cloud: Array) -> Array:
        """The stored image of a frame's cloud. Without distortion, each point keeps its pixel."""
        x, y, z = cloud.T
        (fx, _, cx), (_, fy, cy), _ = (self.stride * self.intrinsics).tolist()
        height, width = (self.stride * side for side in self.shape)
        with np.errstate(all="ignore"):  # a pixel without depth gives NaN, and is not inside
            u, v = np.rint(fx * x / z + cx), np.rint(fy * y / z + cy)
        inside = (u >= 0) & (u < width) & (v >= 0) & (v < height)
        whole = np.zeros((height, width), np.float32)
        whole[v[inside].astype(int), u[inside].astype(int)] = z[inside]
        return to_counts(whole[:: self.stride, :: self.stride])


class Pictures(Intake):
    """Reads a bag's frames in one pass, with the preprocess node's own decoding and checks."""

    def __init__(self, bag: Bag, topics: Topics, settings: IntakeSettings) -> None:
        super().__init__(settings)
        self._bag, self._topic = bag, topics.info
        self.cameras: dict[tuple[float, ...], Camera] = {}
        """The first two different ones, of the frames that have passed `check`."""
        # The first image is often recorded before the first camera info.
        self.info = bag.decode(next(one for one in bag.entries() if one.topic == topics.info))

    def entries(self) -> Iterator[Entry]:
        """The bag's messages. The camera info is kept up to date with them."""
        for entry in self._bag.entries():
            if entry.topic == self._topic:
                self.info = self._bag.decode(entry)
            yield entry

    def check(self, entry: Entry) -> tuple[float, int]:
        """A frame's stamp and stored pixels, or an `InputError` that says why it is unusable."""
        self.cloud(image := self._bag.decode(entry))
        if (camera := self.camera) and len(self.cameras) < 2:
            numbers = camera.width, camera.height, *camera.intrinsics.flat, *camera.distortion
            self.cameras.setdefault(numbers, camera)
        return wire.stamp_to_seconds(image.header.stamp), math.prod(self.lens().shape)

    def lens(self) -> Lens:
        return Lens.of(camera_of(self.info, "", self._settings.rectified))

    def counts(self, entry: Entry, lens: Lens) -> Array:
        return lens.counts(self.cloud(self._bag.decode(entry)))
