"""Frozen and garbled cameras are told from working ones, simulated and real."""

import tracemalloc
from types import SimpleNamespace as Fields

import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_perception.frames import deproject
from manivid3d_perception.io.camera_health import CameraHealth
from manivid3d_perception.io.intake import Intake, IntakeSettings
from manivid3d_perception.readers import read_cloud

K = np.array([[100.0, 0, 80], [0, 100, 60], [0, 0, 1]])
SHAPE = (120, 160)


def scene(seed):
    """A sloping table with a box on it, with noise and holes."""
    rng = np.random.default_rng(seed)
    depth = np.linspace(1.4, 0.6, SHAPE[0])[:, None] + rng.normal(0, 0.002, SHAPE)
    depth[40:80, 60:100] -= 0.3
    return np.where(rng.random(SHAPE) < 0.1, 0, depth).astype(np.float32)


def image(pixels, sec=1, **changes):
    header = Fields(stamp=Fields(sec=sec, nanosec=0), frame_id="")
    encoding = {4: "32FC1", 2: "16UC1"}[pixels.itemsize]
    layout = {"height": len(pixels), "width": pixels.shape[1], "step": pixels.strides[0]}
    fields = {"header": header, "encoding": encoding, "is_bigendian": 0, "data": pixels.tobytes()}
    return Fields(**fields | layout | changes)


def intake(**settings):
    made = Intake(IntakeSettings(**settings))
    made.info = Fields(
        header=Fields(frame_id=""),
        height=SHAPE[0],
        width=SHAPE[1],
        k=K.ravel(),
        p=np.c_[K * [[2], [2], [1]], np.zeros(3)].ravel(),
        d=[],
        distortion_model="",
        roi=Fields(x_offset=0, y_offset=0, width=0, height=0),
        binning_x=0,
        binning_y=0,
    )
    return made


def garbage(seed):
    rng = np.random.default_rng(seed)
    torn = scene(seed)
    torn[60:] = rng.uniform(0.3, 2, torn[60:].shape)
    return {
        "noise": rng.uniform(0.3, 2, SHAPE).astype(np.float32),
        "random integers": rng.integers(0, 1 << 16, SHAPE, np.uint16),
        "random bytes": rng.integers(0, 1 << 32, SHAPE, np.uint32).view(np.float32),
        "half noise": torn,
        "zeros": np.zeros(SHAPE, np.uint16),
        "nans": np.full(SHAPE, np.nan, np.float32),
        "millimetres as floats": scene(seed) * 1000,
    }


@pytest.mark.parametrize("kind", garbage(0))
def test_garbage_is_refused_and_the_next_good_frame_passes(kind):
    camera = intake()
    for seed in range(10):
        with pytest.raises(InputError, match="the camera sends garbage"):
            camera.cloud(image(garbage(seed)[kind], 2 * seed))
        assert np.array_equal(
            camera.cloud(image(scene(seed), 2 * seed + 1))[:, 2], scene(seed).flat
        )


def test_a_frozen_camera_is_caught_by_its_stamp_or_by_its_pixels():
    camera = intake()
    for seed in range(3):
        camera.cloud(image(scene(seed), seed))
    with pytest.raises(InputError, match="frozen: its stamp stands still"):
        camera.cloud(image(scene(9), 2))
    for sec in range(10, 40):  # three buffers, over and over, with fresh stamps
        with pytest.raises(InputError, match="frozen: it repeats"):
            camera.cloud(image(scene(sec % 3), sec))
    camera.cloud(image(scene(4), 0))  # a clock that jumps back is no fault of the camera's


def test_a_noiseless_simulator_may_repeat_itself():
    camera = intake(allow_repeats=True)
    assert np.array_equal(camera.cloud(image(scene(0), 1)), camera.cloud(image(scene(0), 2)))


def test_a_shuffled_cloud_is_no_garbage_but_random_points_and_wrong_axes_are():
    rng = np.random.default_rng(0)
    cloud = rng.permutation(deproject(scene(0), K))
    CameraHealth(2.0).check(1, cloud, in_scan_order=False)
    with pytest.raises(InputError, match="nothing to do with each other"):
        CameraHealth(2.0).check(1, rng.uniform([-1, -1, 0.3], [1, 1, 2], (20_000, 3)), False)
    with pytest.raises(InputError, match="cloud_axes"):
        CameraHealth(2.0).check(1, cloud[:, [2, 0, 1]] * [1, -1, -1], False)
    for few in (0, 1, 2):
        with pytest.raises(InputError, match="almost no depth"):
            CameraHealth(2.0).check(1, cloud[:few], False)


@pytest.mark.parametrize(
    ("file", "info", "scale"),
    [
        ("tabletop/milk_cartoon_all_small_clorox.pcd", None, None),
        ("tabletop/table_scene_mug_stereo_textured.pcd", None, None),
        ("xarm/depth_3.png", "xarm/camera_info.yaml", None),
        ("shelf/depth_00.png", "shelf/camera.yaml", 0.0001),
    ],
)
def test_real_frames_pass_in_any_order_and_fail_once_scrambled(reference_data, file, info, scale):
    folder, rng = reference_data / "depth", np.random.default_rng(0)
    cloud = read_cloud(folder / file, info and folder / info, scale)
    CameraHealth(2.0).check(1, cloud, in_scan_order=True)
    CameraHealth(2.0).check(1, rng.permutation(cloud), in_scan_order=False)
    with pytest.raises(InputError, match="garbage"):
        CameraHealth(2.0).check(
            1, cloud * rng.uniform(0.5, 1.5, (len(cloud), 1)), in_scan_order=False
        )


def test_a_frame_past_the_size_limit_is_refused_before_it_is_decoded():
    huge, camera = image(np.ones((4097, 4096), np.uint16)), intake()
    tracemalloc.start()
    with pytest.raises(InputError, match="4096×4097; the limit is 1 to 16,777,216 points"):
        camera.cloud(huge)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000


def test_other_units_and_rectified_images():
    plain = intake().cloud(image(scene(0)))
    quarters = image(np.rint(scene(0) * 4000).astype(np.uint16))
    assert np.abs(intake(depth_scale=0.00025).cloud(quarters) - plain).max() < 0.00013
    row, column = 7, 9
    x, y, z = intake(rectified=True).cloud(image(scene(0)))[row * SHAPE[1] + column]
    assert (x / z, y / z) == pytest.approx(((column - 160) / 200, (row - 120) / 200))


def test_a_camera_that_leaves_k_at_zero_is_read_by_its_p():
    camera = intake()
    camera.info.k, camera.info.p = np.zeros(9), np.c_[K, np.zeros(3)].ravel()
    assert camera.camera is None
    np.testing.assert_array_equal(camera.cloud(image(scene(0))), deproject(scene(0), K))
    np.testing.assert_array_equal(camera.camera.intrinsics, K)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({}, ""),
        ({"header": Fields(frame_id="colour_optical")}, "not registered"),
        ({"height": SHAPE[0] // 2}, "not registered"),
        ({"encoding": "yuv422"}, "unknown colour encoding"),
    ],
)
def test_colour_is_taken_only_if_it_is_registered_and_depth_alone_goes_on(changes, fault):
    bgr = np.random.default_rng(0).integers(256, size=(*SHAPE, 3), dtype=np.uint8)
    layout = {"encoding": "bgr8", "step": 3 * SHAPE[1], "data": bgr.tobytes()}
    frame = (camera := intake()).frame(image(scene(0)), image(scene(0), **layout | changes))
    assert fault in camera.colour_fault and bool(fault) == (frame.colour is None)
    assert fault or frame.colour[SHAPE[1] + 2].tolist() == bgr[1, 2, ::-1].tolist()


def test_a_cloud_gives_the_colour_that_pcl_packs_into_a_float():
    points = deproject(scene(0), K)
    packed = np.full(len(points), 0xC86432, "<u4").view("<f4")
    names = "x", "y", "z", "rgb"
    fields = [Fields(name=name, offset=4 * k, datatype=7) for k, name in enumerate(names)]
    layout = {"fields": fields, "point_step": 16, "row_step": 16 * SHAPE[1]}
    cloud = image(scene(0), data=np.column_stack([points, packed]).tobytes(), **layout)
    assert np.unique(intake().frame(cloud).colour, axis=0).tolist() == [[200, 100, 50]]
