"""Clouds and images, to and from arrays. Lengths are in metres."""

import array
from collections.abc import Sequence

import numpy as np
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from std_msgs.msg import Header

from manivid3d_core.arrays import Array, checked
from manivid3d_core.messages.wire import SCENE_FIELDS, depth_encoding, zero_invalid
from manivid3d_core.messages.wire import cloud_to_points as cloud_to_points


def points_to_cloud(points: Array, header: Header) -> PointCloud2:
    """An unorganised cloud from (N, 3) points, or from (N, 4) with each one's kind."""
    names = SCENE_FIELDS if np.shape(points)[1:] == (4,) else SCENE_FIELDS[:3]
    points = checked("points", points, (None, len(names)), "<f4", finite=False)
    return PointCloud2(
        header=header,
        height=1,
        width=len(points),
        fields=[
            PointField(name=axis, offset=4 * index, datatype=PointField.FLOAT32, count=1)
            for index, axis in enumerate(names)
        ],
        point_step=4 * len(names),
        row_step=points.nbytes,
        data=array.array("B", points.tobytes()),  # any other type is checked byte by byte
        is_dense=bool(np.isfinite(points).all()),
    )


def depth_to_image(depth: Array, header: Header, encoding: str = "32FC1") -> Image:
    """An image from (H, W) metres. No depth is NaN in 32FC1; in 16UC1 it is 0, as is too far."""
    kind, metres = depth_encoding(encoding)
    depth = zero_invalid(checked("depth", depth, (None, None), np.float32, finite=False))
    if kind == "u2":
        counts = np.rint(np.where(depth <= 65535 * metres, depth, 0) / metres)
    else:
        counts = np.where(depth > 0, depth, np.nan)
    return pixels_to_image(counts.astype("<" + kind), encoding, header)


def colour_to_image(colour: Array, header: Header) -> Image:
    """From (H, W, 3) uint8 RGB."""
    return pixels_to_image(colour, "rgb8", header)


def pixels_to_image(pixels: Array, encoding: str, header: Header) -> Image:
    """From (H, W) or (H, W, channels) values that already have the type of `encoding`."""
    height, width = pixels.shape[:2]
    step, data = pixels[:1].nbytes, array.array("B", pixels.tobytes())
    return Image(header=header, height=height, width=width, encoding=encoding, step=step, data=data)


def camera_info(
    width: int,
    height: int,
    intrinsics: Array,
    header: Header,
    distortion: Sequence[float] = (0.0,) * 5,
) -> CameraInfo:
    """For a (3, 3) pinhole matrix, and plumb_bob's five coefficients."""
    matrix = checked("intrinsics", intrinsics, (3, 3))
    return CameraInfo(
        header=header,
        height=height,
        width=width,
        distortion_model="plumb_bob",
        d=[float(coefficient) for coefficient in distortion],
        k=matrix.ravel(),
        r=np.eye(3).ravel(),
        p=np.c_[matrix, np.zeros(3)].ravel(),
    )
