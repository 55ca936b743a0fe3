"""Stamps, transforms and joint states, to and from plain numbers.

Every number is cast on its way in: an int or a NumPy float in a float field arrives as garbage.
"""

from collections.abc import Sequence

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Quaternion, Transform, Vector3
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import JointState
from std_msgs.msg import Header

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_core.transforms import compose, quaternion_xyzw


def seconds_to_stamp(seconds: float) -> Time:
    whole, fraction = divmod(float(seconds), 1.0)
    carry, nanosec = divmod(round(fraction * 1e9), 1_000_000_000)
    return Time(sec=int(whole) + carry, nanosec=nanosec)


def make_header(seconds: float, frame: str = "") -> Header:
    return Header(stamp=seconds_to_stamp(seconds), frame_id=frame)


def transform_to_matrix(message: Transform) -> Array:
    """The (4, 4) matrix of a transform."""
    t, q = message.translation, message.rotation
    values = checked("the transform", [t.x, t.y, t.z, q.x, q.y, q.z, q.w], (7,))
    if abs((norm := np.linalg.norm(values[3:])) - 1) > 0.01:
        raise InputError(f"the transform's quaternion has length {norm:.3g}, not 1")
    return compose(Rotation.from_quat(values[3:]).as_matrix(), values[:3])


def matrix_to_transform(a_from_b: Array) -> Transform:
    a_from_b = checked("the transform", a_from_b, (4, 4))
    x, y, z = a_from_b[:3, 3].tolist()
    qx, qy, qz, qw = quaternion_xyzw(a_from_b).tolist()
    return Transform(
        translation=Vector3(x=x, y=y, z=z), rotation=Quaternion(x=qx, y=qy, z=qz, w=qw)
    )


def vector_to_joints(positions: Array, names: Sequence[str], header: Header) -> JointState:
    values = checked("the joint vector", positions, (len(names),))
    return JointState(header=header, name=list(names), position=values.tolist())
