"""Clouds and depth images, to and from arrays of metres."""

import array

import numpy as np
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import Header

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError, unknown_name

MAX_POINTS = 4096 * 4096
"""The most points or pixels that one message may have."""

_FLOATS = {PointField.FLOAT32: "f4", PointField.FLOAT64: "f8"}
_DEPTH = {"16UC1": ("u2", 0.001), "32FC1": ("f4", 1.0)}  # type and metres per count, by REP 118


def cloud_to_points(message: PointCloud2) -> Array:
    """(N, 3) float32, row by row. Zeros and NaNs stay as the sensor sent them."""
    if message.height * message.width == 0:
        return np.empty((0, 3), np.float32)
    records = _grid("cloud", message, _point_type(message), message.row_step)
    xyz = np.empty((3, *records.shape), np.float32)  # the layout that kernels take without a copy
    with np.errstate(over="ignore", invalid="ignore"):
        xyz[0], xyz[1], xyz[2] = records["x"], records["y"], records["z"]
    return xyz.reshape(3, -1).T


def points_to_cloud(points: Array, header: Header) -> PointCloud2:
    """An unorganised cloud from (N, 3) points."""
    points = checked("points", points, (None, 3), "<f4", finite=False)
    return PointCloud2(
        header=header,
        height=1,
        width=len(points),
        fields=[
            PointField(name=axis, offset=4 * index, datatype=PointField.FLOAT32, count=1)
            for index, axis in enumerate("xyz")
        ],
        point_step=12,
        row_step=12 * len(points),
        data=array.array("B", points.tobytes()),  # any other type is checked byte by byte
        is_dense=bool(np.isfinite(points).all()),
    )


def image_to_depth(message: Image) -> Array:
    """(H, W) float32 metres along z, with 0 where there is no depth."""
    kind, metres = _depth_encoding(message.encoding)
    counts = _grid("depth image", message, np.dtype(_order(message) + kind), message.step)
    with np.errstate(invalid="ignore"):
        depth = counts.astype(np.float32) * np.float32(metres)
    return _zero_invalid(depth)


def depth_to_image(depth: Array, header: Header, encoding: str = "32FC1") -> Image:
    """An image from (H, W) metres. No depth is NaN in 32FC1; in 16UC1 it is 0, as is too far."""
    kind, metres = _depth_encoding(encoding)
    depth = _zero_invalid(checked("depth", depth, (None, None), np.float32, finite=False))
    if encoding == "16UC1":
        counts = np.rint(np.where(depth <= 65535 * metres, depth, 0) / metres)
    else:
        counts = np.where(depth > 0, depth, np.nan)
    pixels = counts.astype("<" + kind)
    return Image(
        header=header,
        height=depth.shape[0],
        width=depth.shape[1],
        encoding=encoding,
        step=depth.shape[1] * pixels.itemsize,
        data=array.array("B", pixels.tobytes()),
    )


def _zero_invalid(depth: Array) -> Array:
    return np.where(np.isfinite(depth) & (depth > 0), depth, np.float32(0))


def _depth_encoding(name: str) -> tuple[str, float]:
    if name not in _DEPTH:
        raise unknown_name("depth encoding", name, _DEPTH)
    return _DEPTH[name]


def _order(message: PointCloud2 | Image) -> str:
    return ">" if message.is_bigendian else "<"


def _point_type(message: PointCloud2) -> np.dtype[np.void]:
    fields = {field.name: field for field in message.fields}
    formats, offsets = [], []
    for axis in "xyz":
        if axis not in fields or fields[axis].datatype not in _FLOATS:
            raise InputError(f"the cloud has no float field {axis!r}; it has {list(fields)}")
        formats.append(_order(message) + _FLOATS[fields[axis].datatype])
        offsets.append(fields[axis].offset)
    step = message.point_step
    try:
        return np.dtype(
            {"names": list("xyz"), "formats": formats, "offsets": offsets, "itemsize": step}
        )
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"the cloud's fields do not fit its point_step of {step}") from None


def _grid(name: str, message: PointCloud2 | Image, item: np.dtype[np.generic], step: int) -> Array:
    """A (height, width) view of the message's data, whose rows are `step` bytes apart."""
    height, width = message.height, message.width
    if not 0 < height * width <= MAX_POINTS:
        raise InputError(f"the {name} is {width}×{height}; the limit is 1 to {MAX_POINTS:,} points")
    row = width * item.itemsize
    if height > 1 and step < row:  # publishers of single rows often leave the step unset
        raise InputError(f"the {name}'s rows need {row} bytes, but are {step} apart")
    if len(message.data) < (needed := (height - 1) * step + row):
        raise InputError(f"the {name} is truncated: {len(message.data)} bytes of {needed}")
    return np.ndarray((height, width), item, message.data, strides=(step, item.itemsize))
