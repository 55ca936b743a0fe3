"""Standard ROS messages as plain numbers. It needs no ROS, so it reads those in a bag too."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError, unknown_name
from manivid3d_core.messages.compressed_depth import decompress
from manivid3d_core.settings import Settings

Message: TypeAlias = Any
"""Anything with the fields of the ROS message in question."""

MAX_POINTS = 4096 * 4096
"""The most points or pixels that one message may have."""
SCENE_FIELDS = ("x", "y", "z", "kind")

_LARGEST = 1e4  # no number in a true message of our own types is larger
_FLOATS = {7: "f4", 8: "f8"}  # PointField.FLOAT32 and FLOAT64
# Type and metres per count, by REP 118.
_DEPTH = {"16UC1": ("u2", 0.001), "mono16": ("u2", 0.001), "32FC1": ("f4", 1.0)}
# Where red, green and blue are in a pixel, and its bytes.
_COLOUR = {
    "rgb8": ((0, 1, 2), 3),
    "bgr8": ((2, 1, 0), 3),
    "rgba8": ((0, 1, 2), 4),
    "bgra8": ((2, 1, 0), 4),
}


def stamp_to_seconds(stamp: Message) -> float:
    """Seconds, accurate to a microsecond. Copy the message where a stamp must match exactly."""
    return float(stamp.sec + stamp.nanosec / 1e9)


def joints_to_vector(message: Message, names: Sequence[str]) -> Array:
    """The finite positions of `names`, in that order. Other joints are ignored."""
    if len(message.name) != len(message.position):
        raise InputError(f"{len(message.name)} joint names for {len(message.position)} positions")
    positions = dict(zip(message.name, message.position, strict=True))
    if len(positions) != len(message.name):
        raise InputError("a joint is named twice")
    if missing := [name for name in names if name not in positions]:
        raise InputError(f"no position for {', '.join(missing)}")
    return checked("the joint vector", [positions[name] for name in names], (len(names),))


def joint_positions(message: Message, names: Collection[str]) -> dict[str, float]:
    """The positions that a `JointState` gives of any of `names`. It may give none.

    A driver that has no position for a joint sends NaN, or no positions at all.
    """
    wanted = [name for name in message.name if name in names]
    if not wanted or not len(message.position):
        return {}
    if len(message.name) != len(message.position):
        raise InputError(f"{len(message.name)} joint names for {len(message.position)} positions")
    if len(set(wanted)) != len(wanted):
        raise InputError("a joint is named twice")
    given = dict(zip(message.name, message.position, strict=True))
    return {name: float(given[name]) for name in wanted if math.isfinite(given[name])}


def parameters_to_values(parameters: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """`parameters`, with the lists and mappings decoded that ROS can hold only as JSON text."""
    values = dict(parameters)
    for name, default, _ in settings.leaves():
        if isinstance(values.get(name), str) and isinstance(default, tuple | list | dict | None):
            with suppress(ValueError, RecursionError):  # validation names what is wrong with it
                if isinstance(decoded := json.loads(values[name]), list | dict):
                    values[name] = decoded
    return values


def cloud_to_points(message: Message, names: Sequence[str] = "xyz") -> Array:
    """(N, fields) float32, row by row. Zeros and NaNs stay as the sensor sent them."""
    if message.height * message.width == 0:
        return np.empty((0, len(names)), np.float32)
    _check_size("cloud", message.width, message.height)
    records = _grid("cloud", message, _point_type(message, names), message.row_step)
    # Kernels take this layout without a copy.
    rows = np.empty((len(names), *records.shape), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        for row, name in zip(rows, names, strict=True):
            row[:] = records[name]
    return rows.reshape(len(names), -1).T


def cloud_to_scene(message: Message) -> Array:
    """The points of an `AlignedCloud`: (N, 3), or (N, 4) if each has its object's kind."""
    sorted_out = any(field.name == SCENE_FIELDS[3] for field in message.fields)
    return cloud_to_points(message, SCENE_FIELDS[: 3 + sorted_out])


def cloud_to_colour(message: Message) -> Array | None:
    """(N, 3) uint8 RGB, if a cloud has PCL's field for that: 0xRRGGBB in four bytes."""
    field = next((field for field in message.fields if field.name in ("rgb", "rgba")), None)
    if field is None or field.offset + 4 > message.point_step or not message.height * message.width:
        return None
    points = _grid("cloud", message, np.dtype((np.uint8, message.point_step)), message.row_step)
    order = np.add((1, 2, 3) if message.is_bigendian else (2, 1, 0), field.offset)
    return np.asarray(points.take(order, 2)).reshape(-1, 3)


def surroundings_to_points(message: Message) -> tuple[Array, Array, tuple[Array, ...]]:
    """The (N, 3) obstacles, touchable points and loads of a `Surroundings`."""
    obstacles, touchable, *loads = (
        np.ascontiguousarray(bounded("a cloud of the surroundings", cloud_to_points(cloud)))
        for cloud in (message.obstacles, message.touchable, *message.loads)
    )
    return obstacles, touchable, tuple(loads)


def bounded(name: str, values: Array) -> Array:
    if not (np.abs(values) <= _LARGEST).all():
        raise InputError(f"{name} holds NaN, or a number beyond ±{_LARGEST:g}")
    return values


def image_to_depth(message: Message, scale: float = 0.0) -> Array:
    """(H, W) float32 metres along z, 0 for none, of an `Image` or a `CompressedImage`.

    `scale` is metres a count, or 0 for the encoding's own.
    """
    if hasattr(message, "format"):
        check = partial(_check_size, "depth image")
        counts = decompress(message.format, memoryview(message.data), check)
        kind, metres = depth_encoding("16UC1" if counts.dtype == np.uint16 else "32FC1")
    else:
        _check_size("depth image", message.width, message.height)
        kind, metres = depth_encoding(message.encoding)
        counts = _grid("depth image", message, np.dtype(_order(message) + kind), message.step)
    depth = np.empty(counts.shape, np.float32)
    with np.errstate(invalid="ignore", over="ignore"):  # Rounded once, as an image file's are.
        np.multiply(counts, scale or metres, out=depth, dtype=np.float64)
    return depth if kind == "u2" else zero_invalid(depth)


def image_to_colour(message: Message) -> Array:
    """(H, W, 3) uint8 RGB."""
    _check_size("colour image", message.width, message.height)
    if message.encoding not in _COLOUR:
        raise unknown_name("colour encoding", message.encoding, _COLOUR)
    order, size = _COLOUR[message.encoding]
    return _grid("colour image", message, np.dtype((np.uint8, size)), message.step).take(order, 2)


def zero_invalid(depth: Array) -> Array:
    return np.where(np.isfinite(depth) & (depth > 0), depth, np.float32(0))


def depth_encoding(name: str) -> tuple[str, float]:
    """NumPy's code for a pixel, and the metres that one count stands for."""
    if name not in _DEPTH:
        raise unknown_name("depth encoding", name, _DEPTH)
    return _DEPTH[name]


def _check_size(name: str, width: int, height: int) -> None:
    if not 0 < height * width <= MAX_POINTS:
        raise InputError(f"the {name} is {width}×{height}; the limit is 1 to {MAX_POINTS:,} points")


def _order(message: Message) -> str:
    return ">" if message.is_bigendian else "<"


def _point_type(message: Message, names: Sequence[str]) -> np.dtype[np.void]:
    fields = {field.name: field for field in message.fields}
    formats, offsets = [], []
    for axis in names:
        if axis not in fields or fields[axis].datatype not in _FLOATS:
            raise InputError(f"the cloud has no float field {axis!r}; it has {list(fields)}")
        formats.append(_order(message) + _FLOATS[fields[axis].datatype])
        offsets.append(fields[axis].offset)
    step = message.point_step
    try:
        return np.dtype(
            {"names": list(names), "formats": formats, "offsets": offsets, "itemsize": step}
        )
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"the cloud's fields do not fit its point_step of {step}") from None


def _grid(name: str, message: Message, item: np.dtype[np.generic], step: int) -> Array:
    """A (height, width) view of the message's data, whose rows are `step` bytes apart."""
    height, width = message.height, message.width
    row = width * item.itemsize
    if height > 1 and step < row:  # publishers of single rows often leave the step unset
        raise InputError(f"the {name}'s rows need {row} bytes, but are {step} apart")
    if len(message.data) < (needed := (height - 1) * step + row):
        raise InputError(f"the {name} is truncated: {len(message.data)} bytes of {needed}")
    return np.ndarray((height, width), item, message.data, strides=(step, item.itemsize))
