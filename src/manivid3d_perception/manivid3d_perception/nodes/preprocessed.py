"""`PreprocessedCloud`, to and from the arrays that it carries."""

import numpy as np
from geometry_msgs.msg import Point
from manivid3d_msgs.msg import PreprocessedCloud
from shape_msgs.msg import Plane
from std_msgs.msg import Header

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_core.ros.sensors import cloud_to_points, points_to_cloud
from manivid3d_perception.preprocess import Segmented, Summary

_LARGEST = 1e4


def pack(segmented: Segmented, summary: Summary, header: Header) -> PreprocessedCloud:
    x, y, z = summary.centre.tolist()
    return PreprocessedCloud(
        header=header,
        dense=points_to_cloud(segmented.dense, header),
        planes=[] if segmented.plane is None else [Plane(coef=segmented.plane.tolist())],
        field_of_view=segmented.field_of_view.astype(np.float32),
        sample=points_to_cloud(summary.sample, header),
        centre=Point(x=x, y=y, z=z),
        scale=float(summary.scale),
    )


def unpack(message: PreprocessedCloud) -> tuple[Segmented, Summary]:
    """Checks every number, because the kernels that take them assume that they are finite."""
    dense = bounded("the dense cloud", cloud_to_points(message.dense))
    sample = bounded("the sample", cloud_to_points(message.sample))
    if len(sample) > len(dense):
        raise InputError(f"the sample has {len(sample)} points, and the dense cloud {len(dense)}")
    if (dense[:, 2] <= 0).any():
        raise InputError("the dense cloud has points behind the camera; give optical axes")
    plane = checked("the plane", message.planes[0].coef, (4,)) if message.planes else None
    if plane is not None and abs(np.linalg.norm(bounded("the plane", plane)[:3]) - 1) > 0.01:
        raise InputError("the plane's normal must have unit length")
    view = bounded("the field of view", np.array(message.field_of_view, np.float64))
    at = message.centre
    place = bounded("the centre and scale", np.array([at.x, at.y, at.z, message.scale]))
    return Segmented(dense, plane, view), Summary(sample, place[:3], float(place[3]))


def bounded(name: str, values: Array) -> Array:
    if not (np.abs(values) <= _LARGEST).all():
        raise InputError(f"{name} holds NaN, or a number beyond ±{_LARGEST:g}")
    return values
