"""A data set's depth in metres, whether it is stored as images, as arrays or as 12-bit video."""

import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import av
import numpy as np
from PIL import Image
from pydantic import ConfigDict, Field, model_validator

from manivid3d.lerobot.info import INFO_FILE, Info
from manivid3d.lerobot.tables import Rows, numbers_of, read_cells, read_clips, reading
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError, unknown_name
from manivid3d_core.settings import Settings
from manivid3d_perception.frames import check_size

_METRES = {"m": 1.0, "mm": 0.001}
_KINDS = ("video", "image", "uint16", "int16", "uint32", "int32", "int64", "float32", "float64")
_PIXELS = "gray12le"
_TOP = 4095  # the highest code of a depth video


class _Codes(Settings):
    """How a depth video's codes stand for metres."""

    model_config = ConfigDict(extra="ignore")

    low: float = Field(alias="video.depth_min", ge=0)
    high: float = Field(alias="video.depth_max", le=10_000)
    shift: float = Field(alias="video.shift")
    logarithmic: bool = Field(alias="video.use_log")

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.low >= self.high or (self.logarithmic and self.low + self.shift <= 0):
            raise ValueError("depth_min must be below depth_max, and above -shift")
        return self

    def table(self) -> Array:
        """Each code's metres. Holes and all that was out of range were clipped to the two ends."""
        spaced = np.geomspace if self.logarithmic else np.linspace
        shift = self.shift * self.logarithmic
        metres = spaced(self.low + shift, self.high + shift, _TOP + 1) - shift
        metres[[0, -1]] = 0
        return np.asarray(metres, np.float32)


class Depth:
    """One feature's images. `scale` is the metres in a unit that the camera gave, if known.

    `counts_scale` is the same, but applies only if those units were integer counts.
    """

    def __init__(
        self, info: Info, key: str, scale: float | None = None, counts_scale: float | None = None
    ) -> None:
        self._info, self._key, feature = info, key, info.features[key]
        self.shape = feature.image_shape
        source, unit = f"{info.root / INFO_FILE}: {key}", feature.facts.get("depth_unit")
        if unit not in (None, *_METRES):
            raise InputError(f"{source}: depth_unit must be m or mm, not {unit!r:.40}")
        if feature.dtype not in _KINDS:
            raise InputError(f"{source}: {unknown_name('dtype', feature.dtype, _KINDS)}")
        self._stated, self._given, self._counts = _METRES.get(unit or ""), scale, counts_scale
        self._kind, self._table = feature.dtype, np.empty(0, np.float32)
        self.scale = scale or self._stated or 1.0
        """The one that was applied to the latest image."""
        if self._kind == "video":
            if "video.depth_max" not in feature.facts:
                raise InputError(f"{source} is a video that does not say how it encodes depth")
            # LeRobot took the camera's integers for millimetres, though a D405's are not.
            self.scale = self._scale(is_integer=self._stated != 1)
            if self._stated is None and (scale or counts_scale):
                raise InputError(f"{source} lacks depth_unit, so no other scale can be applied")
            factor = self.scale / (self._stated or self.scale)
            self._table = _Codes.parse(feature.facts, source).table() * np.float32(factor)
            self._clips = read_clips(info, key)

    def images(self, rows: Rows, chosen: Array) -> Iterator[Array]:
        """(H, W) float32 metres, 0 or NaN for none, for each of an episode's `chosen` rows."""
        if self._kind == "video":
            if rows.number not in self._clips:
                raise InputError(f"{self._info.root}/meta/episodes lacks episode {rows.number}")
            path, start = self._clips[rows.number]
            for codes in _video_frames(path, start + rows.stamps[chosen], 0.5 / self._info.fps):
                yield self._table[self._checked(codes, path)]
            return
        for cell in read_cells(rows, self._key, chosen):
            with reading(rows.file):
                stored = self._checked(self._decoded(cell), rows.file)
            self.scale = self._scale(stored.dtype.kind != "f")
            yield (stored * self.scale).astype(np.float32)

    def _scale(self, is_integer: bool) -> float:
        """With nothing stated, integers are millimetres and floats are metres, as in LeRobot."""
        counts = self._counts if is_integer else None
        return self._given or counts or self._stated or (0.001 if is_integer else 1.0)

    def _decoded(self, cell: Any) -> Array:
        if self._kind != "image":
            return numbers_of(cell, math.prod(self.shape)).reshape(self.shape)
        if not (data := cell[0].as_py()["bytes"]):
            raise ValueError(f"{self._key} names an image, but does not hold it")
        try:
            with Image.open(io.BytesIO(data), formats=("PNG", "TIFF")) as image:
                check_size(image.width * image.height)
                return np.asarray(image)
        except (Image.DecompressionBombError, SyntaxError) as error:
            raise ValueError(error) from None

    def _checked(self, image: Array, path: Path) -> Array:
        if image.dtype.itemsize == 1:
            raise InputError(f"{self._key} in {path} has 8 bits a pixel, too few to hold depth")
        if image.shape != self.shape:
            raise InputError(
                f"{self._key} in {path} has the shape {image.shape}, and {INFO_FILE} says "
                f"{self.shape}"
            )
        return image


def _video_frames(path: Path, times: Array, tolerance: float) -> Iterator[Array]:
    """The codes of the frame at each of the rising `times`."""
    done = 0
    try:
        # As an open file of one format, it cannot be a playlist that leads to other files or hosts.
        with path.open("rb") as file, av.open(file, format="mp4") as container:
            stream = container.streams.video[0]
            check_size(stream.width * stream.height)
            container.seek(max(int((times[0] - tolerance) / stream.time_base), 0), stream=stream)
            for frame in container.decode(stream):
                if frame.time > times[done] + tolerance:
                    break
                if frame.time < times[done] - tolerance:
                    continue
                if frame.format.name != _PIXELS:
                    raise InputError(f"{path} is {frame.format.name}, and depth must be {_PIXELS}")
                yield np.minimum(frame.to_ndarray(), _TOP)
                if (done := done + 1) == len(times):
                    return
    except (av.FFmpegError, OSError, IndexError, TypeError) as error:
        cause = getattr(error, "strerror", None) or "it holds no video"
        raise InputError(f"cannot read {path}: {cause}; was its download finished?") from None
    raise InputError(f"{path} has no frame at {times[done]:.3f} s")
