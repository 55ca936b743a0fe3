"""Conversions, checked against bytes packed with `struct` and through real serialisation."""

import array
import struct

import numpy as np
import pytest

pytest.importorskip("rclpy")

from builtin_interfaces.msg import Time
from geometry_msgs.msg import Quaternion, Transform, Vector3
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Image, JointState, PointCloud2, PointField

from manivid3d_core.errors import InputError
from manivid3d_core.messages import wire
from manivid3d_core.ros import messages, sensors
from manivid3d_core.transforms import from_xyz_rpy

POINTS = np.arange(18, dtype=np.float32).reshape(6, 3) / 8
HEADER = messages.make_header(12.5, "camera")


def sent(message):
    return deserialize_message(serialize_message(message), type(message))


def changed(message, **fields):
    for name, value in fields.items():
        setattr(message, name, value)
    return message


def packed_cloud(code="<f", offsets=(0, 4, 8), step=12, height=2, padding=0):
    width = len(POINTS) // height
    row_step = width * step + padding
    data = bytearray(b"\xff" * height * row_step)
    for index, point in enumerate(POINTS):
        start = index // width * row_step + index % width * step
        for offset, value in zip(offsets, point, strict=True):
            struct.pack_into(code, data, start + offset, value)
    kind = PointField.FLOAT32 if code[1] == "f" else PointField.FLOAT64
    fields = [
        PointField(name=name, offset=offset, datatype=kind, count=1)
        for name, offset in sorted(zip("xyz", offsets, strict=True), key=lambda pair: pair[1])
    ]
    return PointCloud2(
        height=height,
        width=width,
        fields=[PointField(name="ring", offset=step - 1, datatype=PointField.UINT8), *fields],
        is_bigendian=code[0] == ">",
        point_step=step,
        row_step=row_step,
        data=array.array("B", data),
    )


@pytest.mark.parametrize(("height", "padding"), [(1, 0), (2, 0), (3, 5)])
@pytest.mark.parametrize(
    ("code", "offsets", "step"),
    [("<f", (0, 4, 8), 32), (">f", (9, 1, 5), 15), ("<d", (16, 8, 0), 25), (">d", (3, 11, 19), 28)],
)
def test_any_cloud_layout_gives_the_same_points(code, offsets, step, height, padding):
    points = wire.cloud_to_points(sent(packed_cloud(code, offsets, step, height, padding)))
    assert points.dtype == np.float32
    np.testing.assert_array_equal(points, POINTS)


@pytest.mark.parametrize("points", [POINTS, np.asfortranarray(POINTS), POINTS[:0], POINTS * np.nan])
def test_clouds_survive_the_wire(points):
    message = sent(sensors.points_to_cloud(points, HEADER))
    assert (message.header, message.is_dense) == (HEADER, np.isfinite(points).all())
    np.testing.assert_array_equal(wire.cloud_to_points(message), points)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"fields": []}, "no float field 'x'"),
        ({"point_step": 8}, "do not fit"),
        ({"point_step": 2**32 - 1}, "do not fit|rows need"),
        ({"row_step": 20}, "rows need 36 bytes"),
        ({"height": 3}, "truncated"),
        ({"width": 2**31}, "the limit"),
    ],
)
def test_a_broken_cloud_is_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        wire.cloud_to_points(changed(packed_cloud(), **fields))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("encoding", "code", "rows"),
    [
        ("16UC1", "3H", [(500, 0, 0), (1250, 2000, 0)]),
        ("32FC1", "3f", [(0.5, np.nan, np.inf), (1.25, 2.0, -np.inf)]),
    ],
)
def test_padded_depth_images_become_metres(order, encoding, code, rows):
    data = b"".join(struct.pack(order + code, *row) + b"\xff" * 3 for row in rows)
    image = Image(height=2, width=3, encoding=encoding, is_bigendian=int(order == ">"))
    depth = wire.image_to_depth(changed(image, step=len(data) // 2, data=list(data)))
    assert depth.dtype == np.float32
    np.testing.assert_allclose(depth, [[0.5, 0, 0], [1.25, 2, 0]], rtol=1e-6)


@pytest.mark.parametrize(("encoding", "far"), [("16UC1", 0), ("32FC1", 70)])
def test_depth_survives_the_wire(encoding, far):
    image = sent(sensors.depth_to_image(np.array([[0.731, 0], [np.nan, 70]]), HEADER, encoding))
    np.testing.assert_allclose(wire.image_to_depth(image), [[0.731, 0], [0, far]], rtol=1e-6)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"encoding": "rgb8"}, "rgb8"), ({"height": 7}, "truncated"), ({"width": 0}, "0×6")],
)
def test_a_broken_image_is_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        wire.image_to_depth(changed(sensors.depth_to_image(POINTS, HEADER), **fields))


def test_transforms_use_ros_quaternion_order():
    quarter_turn = Quaternion(z=0.5**0.5, w=0.5**0.5)
    message = Transform(translation=Vector3(x=1.0), rotation=quarter_turn)
    np.testing.assert_allclose(messages.transform_to_matrix(message) @ [1, 0, 0, 1], [1, 1, 0, 1])


def test_float32_transforms_survive_the_wire():
    a_from_b = from_xyz_rpy([1, 2, 3], [0.3, -2.0, 1.0]).astype(np.float32)
    message = sent(messages.matrix_to_transform(a_from_b))
    np.testing.assert_allclose(messages.transform_to_matrix(message), a_from_b, atol=1e-6)


def test_a_zero_quaternion_is_refused():
    with pytest.raises(InputError, match="length 0"):
        messages.transform_to_matrix(Transform(rotation=Quaternion(w=0.0)))


def test_joints_are_matched_by_name():
    message = sent(messages.vector_to_joints(np.array([1, 2, 3]), ["c", "other", "a"], HEADER))
    assert wire.joints_to_vector(message, ["a", "c"]).tolist() == [3, 1]


@pytest.mark.parametrize(
    ("names", "positions", "cause"),
    [
        ("ab", [0.0], "2 joint names for 1"),
        ("aab", [0.0, 1.0, 2.0], "twice"),
        ("a", [0.0], "no position for b"),
        ("ab", [0.0, np.nan], "NaN"),
    ],
)
def test_broken_joints_are_refused(names, positions, cause):
    with pytest.raises(InputError, match=cause):
        wire.joints_to_vector(JointState(name=list(names), position=positions), ["a", "b"])


def test_stamps():
    assert messages.seconds_to_stamp(np.float32(2.25)) == Time(sec=2, nanosec=250_000_000)
    assert messages.seconds_to_stamp(1.9999999999) == Time(sec=2)
    seconds = wire.stamp_to_seconds(Time(sec=1_800_000_000, nanosec=123_456_789))
    assert seconds == pytest.approx(1_800_000_000.123457, abs=1e-6)
    assert wire.stamp_to_seconds(messages.seconds_to_stamp(seconds)) == seconds
