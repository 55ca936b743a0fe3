"""Camera files of both layouts, and undistortion against the forward lens model."""

import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_perception import frames
from manivid3d_perception.camera import Camera, _rays
from manivid3d_perception.readers import read_cloud
from manivid3d_perception.readers.camera import read_camera, read_frame_id

K = np.array([[60, 0, 31.5], [0, 62, 24], [0, 0, 1]])
D = (-0.2, 0.05, 0.001, -0.002, 0.0)
CALIBRATION = """\
image_width: 64
image_height: 48
camera_name: depth  # left
camera_matrix:
  rows: 3
  cols: 3
  data: [60.,  0., 31.5,
          0., 62., 24. ,
          0.,  0.,  1. ]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.2, 0.05, 1e-3, -2E-3, 0]
"""
ROS1 = """\
header:
  seq: 7
  stamp:
    secs: 1700000000
    nsecs:  33000000
  frame_id: "depth_optical_frame"
height: 48
width: 64
distortion_model: "plumb_bob"
D: [-0.2, 0.05, 0.001, -0.002, 0.0]
K: [60.0, 0.0, 31.5, 0.0, 62.0, 24.0, 0.0, 0.0, 1.0]
binning_x: 0
binning_y: 0
roi:
  x_offset: 0
  y_offset: 0
  height: 0
  width: 0
  do_rectify: False
---
"""
ROS2 = "height: 48\nwidth: 64\ndistortion_model: plumb_bob\nd:\n{}k:\n{}---\n".format(
    *("".join(f"- {number}\n" for number in numbers) for numbers in (D, K.flat))
)


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "camera.yaml").write_bytes(text.encode(encoding))
        return read_camera(tmp_path / "camera.yaml")

    return read


def project(points, matrix, distortion):
    """Pixels by the equations of OpenCV's camera model."""
    k1, k2, p1, p2, k3, k4, k5, k6 = (*distortion, 0, 0, 0, 0)[:8]
    x, y = points[:, :2].T.astype(float) / points[:, 2]
    s = x * x + y * y
    gain = (1 + k1 * s + k2 * s**2 + k3 * s**3) / (1 + k4 * s + k5 * s**2 + k6 * s**3)
    seen_x = x * gain + 2 * p1 * x * y + p2 * (s + 2 * x * x)
    seen_y = y * gain + p1 * (s + 2 * y * y) + 2 * p2 * x * y
    return (matrix @ [seen_x, seen_y, np.ones_like(x)])[:2].T


PIXELS = np.indices((48, 64))[::-1].reshape(2, -1).T


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [CALIBRATION, CALIBRATION.replace("\n", "\r\n"), ROS1, ROS2, "---\n" + ROS1 * 3 + ROS1[:170]],
    ids=["calibration", "crlf", "ros1", "ros2", "interrupted-echo"],
)
def test_every_layout_gives_the_same_camera(read, text, encoding):
    camera = read(text, encoding)
    assert (camera.width, camera.height, camera.distortion) == (64, 48, D)
    np.testing.assert_array_equal(camera.intrinsics, K)


def test_binning_and_region_of_interest_keep_each_ray(read):
    text = ROS1.replace("_x: 0", "_x: 2").replace("_y: 0", "_y: 3").replace("t: 0", "t: 12")
    window = read(text.replace("width: 0", "width: 20")).deproject(np.ones((4, 10)))
    whole = read(ROS1).deproject(np.ones((48, 64))).reshape(48, 64, 3)
    np.testing.assert_allclose(window.reshape(4, 10, 3), whole[12:24:3, 12:32:2], atol=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("[60.0, 0.0, 31.5, 0.0, 62.0, 24.0, 0.0, 0.0, 1.0]", str([0] * 9), "uncalibrated"),
        ("31.5, 0.0, 62.0, 24.0, 0.0, 0.0", "0, 0, 62, 0, 31.5, 24", "row by row"),
        ("31.5", "31,5", "10 numbers, not 9"),
        ("31.5", ".nan", "NaN"),
        ("31.5", "cx", "array of numbers"),
        ("K:", "Q:", "lack camera_matrix or k"),
        ("D:", "Q:", "lack distortion_coefficients or d"),
        ("K:", "k: []\nK:", "'k' is given twice"),
        ("plumb_bob", "equidistant", "'equidistant' is not supported"),
        (", 0.001, -0.002, 0.0]", "]", "2 coefficients"),
        ("width: 64", "width: 0", "size is 0x48"),
        ("width: 64", "width: 64.5", "width must be a whole number"),
        ("width: 64", "width: 640000", "the limit is"),
        (ROS1, "", "lack camera_matrix or k"),
    ],
)
def test_a_faulty_camera_is_refused_by_cause(read, old, new, expected):
    with pytest.raises(InputError, match=rf"camera\.yaml.*{expected}"):
        read(ROS1.replace(old, new))


@pytest.mark.parametrize("text", [CALIBRATION, ROS1, ROS2], ids=["calibration", "ros1", "ros2"])
def test_damage_gives_a_camera_or_a_message(read, text):
    rng = np.random.default_rng(0)
    for at in rng.integers(len(text), size=100):
        for damaged in (
            text[:at],
            text[:at] + rng.choice(list("\0\n\t :-[{&*!e9")) + text[at + 1 :],
        ):
            try:
                assert read(damaged).intrinsics.shape == (3, 3)
            except InputError as error:
                assert "camera.yaml" in str(error)


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("plumb_bob", D),
        ("plumb_bob", (0.15, -0.1, 0.01, 0.008, 0.02)),
        ("plumb_bob", (0, 0, 0.01, 0)),
        ("rational_polynomial", (5.2, 3.4, 1e-4, -1e-4, 0.17, 5.5, 5.1, 0.92)),
    ],
)
def test_points_project_back_onto_their_pixels(model, distortion):
    depth = np.random.default_rng(0).uniform(0.5, 2, (48, 64)).astype(np.float32)
    cloud = Camera(64, 48, K, distortion, model).deproject(depth)
    assert cloud.dtype == np.float32
    np.testing.assert_array_equal(cloud[:, 2], depth.ravel())
    np.testing.assert_allclose(project(cloud, K, distortion), PIXELS, atol=1e-3)


def test_pixels_beyond_the_lens_fold_are_invalid():
    distortion = (-0.5, 0, 0, 0, 0)  # r - r^3 / 2 peaks at r = sqrt(2/3)
    cloud = Camera(64, 48, K, distortion).deproject(np.ones((48, 64)))
    reached = np.hypot(*((PIXELS - K[:2, 2]) / (60, 62)).T) < (2 / 3) ** 1.5
    assert np.isnan(cloud[~reached]).all() and not reached.all()
    np.testing.assert_allclose(project(cloud[reached], K, distortion), PIXELS[reached], atol=1e-3)


@pytest.mark.parametrize("distortion", [(-50, 0, 0, 0, 0), (1e308, 1e308, 1e308, 0, 0)])
def test_a_lens_that_cannot_be_inverted_is_refused(distortion):
    with pytest.raises(InputError, match="cannot be undone"):
        Camera(64, 48, K, distortion).deproject(np.ones((48, 64)))


def test_zero_coefficients_are_a_pinhole_in_any_model():
    depth = np.ones((48, 64))
    cloud = Camera(64, 48, K, np.zeros(4), "equidistant").deproject(depth)
    np.testing.assert_array_equal(cloud, frames.deproject(depth, K))


def test_equal_cameras_share_one_ray_table():
    _rays.cache_clear()
    for _ in range(3):
        Camera(64, 48, K.copy(), list(D)).deproject(np.ones((48, 64)))
    assert _rays.cache_info().misses == 1


def test_read_cloud_undoes_distortion(tmp_path):
    (tmp_path / "camera.yaml").write_text(CALIBRATION)
    np.save(tmp_path / "depth.npy", np.ones((48, 64)))
    cloud = read_cloud(tmp_path / "depth.npy", tmp_path / "camera.yaml")
    np.testing.assert_allclose(project(cloud, K, D), PIXELS, atol=1e-3)


@pytest.mark.parametrize(
    ("text", "frame"),
    [("header: {frame_id: /a}", "a"), ("frame_id: b", "b"), ("header: 3", ""), ("width: 2", "")],
)
def test_a_camera_file_may_name_its_frame(tmp_path, text, frame):
    (tmp_path / "camera.yaml").write_text(text)
    assert read_frame_id(tmp_path / "camera.yaml") == frame


P = np.array([[55, 0, 30, -2.5], [0, 56, 23, 0], [0, 0, 1, 0]])


def test_camera_info_is_read_both_ways():
    raw = Camera.from_info(64, 48, K, D, "plumb_bob", P)
    rectified = Camera.from_info(64, 48, K, D, "plumb_bob", P, rectified=True)
    for lens, pinhole in [(raw, raw.other), (rectified.other, rectified)]:
        assert (lens.intrinsics.tolist(), lens.distortion) == (K.tolist(), D)
        assert (pinhole.intrinsics.tolist(), pinhole.distortion) == (P[:, :3].tolist(), ())
    undistorted = Camera.from_info(64, 48, K, D, "plumb_bob", np.zeros(12)).other
    assert (undistorted.intrinsics.tolist(), undistorted.distortion) == (K.tolist(), ())


def test_there_is_no_other_model_where_it_is_the_same_or_unusable():
    assert (
        Camera.from_info(64, 48, K, [1e-4, 0, 0, 0], "plumb_bob", np.c_[K, [0] * 3]).other is None
    )
    assert Camera.from_info(64, 48, K, D, "equidistant", P, rectified=True).other is None
    only_p = Camera.from_info(64, 48, np.zeros(9), [], "", P)
    assert (only_p.intrinsics.tolist(), only_p.other) == (P[:, :3].tolist(), None)
    assert Camera.from_info(64, 48, np.zeros(9), D, "plumb_bob", P).other.distortion == D


def test_a_window_applies_to_both_models():
    camera = Camera.from_info(64, 48, K, D, "plumb_bob", P)
    window = camera.windowed((10, 4, 40, 30), (2, 2))
    assert window.cropped and (window.other.width, window.other.height) == (20, 15)
    assert window.other.intrinsics.tolist() == [[27.5, 0, 10], [0, 28, 9.5], [0, 0, 1]]
    assert not any(camera.windowed(roi, (2, 2)).cropped for roi in [(0,) * 4, (0, 0, 64, 48)])


@pytest.mark.parametrize("distortion", [(), D])
def test_pixels_and_rays_follow_the_lens_model(distortion):
    camera = Camera(64, 48, K, distortion)
    points = np.random.default_rng(0).uniform([-0.5, -0.4, 1], [0.5, 0.4, 2], (100, 3))
    truth = project(points, K, (*distortion, 0, 0, 0, 0))
    np.testing.assert_allclose(camera.pixels(points), truth, atol=1e-4)
    np.testing.assert_allclose(camera.rays(truth), points / points[:, 2:], atol=1e-5)
    assert np.isnan(camera.pixels(-points)).all()


def test_nothing_is_seen_beyond_the_lens_fold():
    camera = Camera(64, 48, K, (-0.5, 0, 0, 0))
    assert np.isnan(camera.pixels([[1.4, 0, 1]])).all() and np.isnan(camera.rays([[99, 24]])).all()
