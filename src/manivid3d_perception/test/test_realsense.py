"""The RealSense reader and node, through the real library and recordings of a software device."""

import itertools
import time

import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_perception.io import realsense
from manivid3d_perception.io.realsense import RealSense, RealSenseSettings

rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)

WIDTH, HEIGHT, FRAMES = 64, 48, 10
SIZE = {"width": WIDTH, "height": HEIGHT}
SEES_L515 = not hasattr(rs, "__full_version__")


def counts(number):
    return (np.arange(WIDTH * HEIGHT).reshape(HEIGHT, WIDTH) + 1000 + number).astype(np.uint16)


def lens(model):
    made = rs.intrinsics()
    made.width, made.height, made.fx, made.fy, made.ppx, made.ppy = WIDTH, HEIGHT, 50, 52, 30.5, 23
    made.model, made.coeffs = getattr(rs.distortion, model), [0.08, -0.02, 0.001, 0.002, 0]
    return made


def record(folder, scale, model="brown_conrady"):
    path = folder / ("depth.bag" if SEES_L515 else "depth.db3")
    device = rs.software_device()
    device.register_info(rs.camera_info.serial_number, "0042")
    sensor, stream = device.add_sensor("Depth"), rs.video_stream()
    stream.type, stream.fmt, stream.bpp, stream.uid = rs.stream.depth, rs.format.z16, 2, 0
    stream.width, stream.height, stream.fps, stream.intrinsics = WIDTH, HEIGHT, 30, lens(model)
    profile = sensor.add_video_stream(stream)
    sensor.add_read_only_option(rs.option.depth_units, scale)
    recorder = rs.recorder(str(path), device)
    sensor.open(profile)
    sensor.start(rs.frame_queue(FRAMES))
    for number in range(FRAMES):
        frame = rs.software_video_frame()
        frame.pixels, frame.stride, frame.bpp = counts(number), 2 * WIDTH, 2
        frame.timestamp, frame.domain = number * 20.0, rs.timestamp_domain.hardware_clock
        frame.frame_number, frame.profile = number, profile.as_video_stream_profile()
        if hasattr(frame, "depth_units"):
            frame.depth_units = scale
        sensor.on_video_frame(frame)
        time.sleep(0.02)  # a recording plays at the pace at which it was made
    sensor.stop()
    sensor.close()
    recorder.pause()
    return str(path)


@pytest.fixture(scope="module")
def l515(tmp_path_factory):
    return record(tmp_path_factory.mktemp("l515"), 0.00025)


class Bench:
    """A reader whose clock the test moves, and a USB bus on which recordings are the devices."""

    def __init__(self, **settings):
        self.bus, self.now = realsense.new_context(), 0.0
        if len(self.bus.query_devices()):
            pytest.skip("a real camera is connected")
        self.camera = RealSense(RealSenseSettings(**settings), self.bus, lambda: self.now)

    def plug(self, file):
        self.device = self.bus.load_device(file)  # the bus lists it only while it is held

    def unplug(self, file):
        self.bus.unload_device(file)
        del self.device

    def until(self, condition, step=1.0):
        for _ in range(200):
            self.now += step
            if condition(frame := self.camera.read()):
                return frame
        pytest.fail(f"gave up; the fault is {self.camera.fault!r}")

    def frame(self):
        return self.until(bool, step=0.01 if self.camera.name else 0.3)

    def fault(self, text):
        self.until(lambda _: text in self.camera.fault)


def test_points_are_the_librarys_own_with_the_devices_scale(l515):
    bench = Bench(file=l515, loop=False)
    frame = bench.frame()
    assert np.array_equal(frame.counts, counts(int(frame.counts[0, 0]) - 1000))
    assert (frame.scale, frame.age) == (pytest.approx(0.00025), None)
    cloud = frame.camera.deproject(frame.counts * frame.scale).reshape(HEIGHT, WIDTH, 3)
    for v, u in itertools.product((0, 20, HEIGHT - 1), (0, 40, WIDTH - 1)):
        metres = int(frame.counts[v, u]) / 4000
        theirs = rs.rs2_deproject_pixel_to_point(lens("brown_conrady"), [u, v], metres)
        assert cloud[v, u] == pytest.approx(theirs, abs=1e-5)
    bench.until(lambda _: bench.camera.ended)


def test_a_recording_loops(l515):
    bench = Bench(file=l515)
    assert len([bench.frame() for _ in range(FRAMES + 2)]) > FRAMES
    assert (bench.camera.ended, bench.camera.fault) == (False, "")
    bench.camera.close()


def test_it_waits_for_a_camera_and_survives_unplugging(l515):
    bench = Bench(serial="0042", **SIZE)
    for _ in range(2):
        bench.fault("no RealSense is connected")
        bench.plug(l515)
        assert bench.until(bool, step=0.2).counts.shape == (HEIGHT, WIDTH)
        assert (bench.camera.fault, bench.camera.name[-4:]) == ("", "0042")
        bench.unplug(l515)
        bench.fault("stopped sending")


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"serial": "7", **SIZE}, "no RealSense has the serial number 7; saw"),
        ({}, "no depth mode 640x480 at 30 Hz (is it on USB 2?); it offers 64x48 at 30 Hz"),
    ],
)
def test_the_wrong_camera_or_mode_is_explained(l515, settings, fault):
    bench = Bench(**settings)
    bench.plug(l515)
    bench.fault(fault)


def test_a_lens_model_that_ros_lacks_is_refused(tmp_path):
    Bench(file=record(tmp_path, 0.001, "ftheta")).fault("'ftheta' is not supported")


def test_a_file_that_is_no_recording_is_refused():
    with pytest.raises(InputError, match="no RealSense depth recording"):
        RealSense(RealSenseSettings(file=__file__))


@pytest.mark.skipif(SEES_L515, reason="this release sees an L515")
def test_an_unseen_l515_is_told_its_release(tmp_path):
    assert "An L515 needs pyrealsense2==2.54.2.5684" in realsense.why_no_camera(tmp_path)
    (tmp_path / "2-1").mkdir()
    (tmp_path / "2-1/idVendor").write_text("8086\n")
    (tmp_path / "2-1/idProduct").write_text("0b64\n")
    assert "an L515 is plugged in, but it needs pyrealsense2==2.54" in realsense.why_no_camera(
        tmp_path
    )


@pytest.mark.parametrize(("scale", "encoding"), [(0.00025, "32FC1"), (0.001, "16UC1")])
def test_the_node_publishes_metric_depth(start_node, probe, tmp_path, scale, encoding):
    from diagnostic_msgs.msg import DiagnosticArray
    from sensor_msgs.msg import CameraInfo, Image

    from manivid3d_core.messages.wire import image_to_depth, stamp_to_seconds

    images, infos = (
        probe.record(Image, "camera/depth"),
        probe.record(CameraInfo, "camera/camera_info"),
    )
    reports, started = probe.record(DiagnosticArray, "/diagnostics"), probe.now()
    node = start_node("manivid3d_perception", "camera", file=record(tmp_path, scale))
    probe.until(lambda: images and infos and reports and reports[-1].status[0].message == "running")
    depth = image_to_depth(images[0])
    assert images[0].encoding == encoding
    assert np.allclose(depth, counts(round(depth[0, 0] / scale) - 1000) * scale, atol=1e-6)
    assert started < stamp_to_seconds(images[0].header.stamp) < probe.now()
    assert list(infos[0].k) == [50, 0, 30.5, 0, 52, 23, 0, 0, 1]
    assert list(infos[0].d) == pytest.approx(lens("brown_conrady").coeffs)
    assert {v.key: v.value for v in reports[-1].status[0].values}["depth_scale"] == str(scale)
    node.process.terminate()
    assert node.wait() == 0
