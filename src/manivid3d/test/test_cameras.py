"""One scene as each camera's driver would publish it, and the preprocess node on such topics."""

import array
import itertools
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("manivid3d_msgs.msg")

from diagnostic_msgs.msg import DiagnosticArray
from manivid3d_msgs.msg import PreprocessedCloud
from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField

from manivid3d import graph
from manivid3d_core.bundles import locate
from manivid3d_core.messages.wire import cloud_to_points
from manivid3d_core.ros.messages import make_header
from manivid3d_core.transforms import apply, invert
from manivid3d_description.render import pinhole, render_depth
from manivid3d_perception.io.intake import Intake, IntakeSettings
from manivid3d_perception.pose.aligner import Aligner
from manivid3d_perception.preprocess import preprocess
from manivid3d_policy.bundle import Bundle
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.task import find_task

CONFIG = Path(__file__).parents[3] / "config"
WIDTH, HEIGHT, FINE = 320, 240, 5
K = pinhole(WIDTH, HEIGHT, np.radians(55))
WIDE_LENS = [0.5, -0.02, 1e-4, -1e-4, -0.002, 0.85, 0.08, -0.01]  # a strong barrel


class Scene:
    """The task's scene with 2 mm of noise and a few holes, through a pinhole or a wide lens."""

    def __init__(self, seed):
        self.sim = sim = BatchSim(find_task("cube-lift"), 1, "orbit")
        sim.reset([0], [np.random.default_rng(seed)])
        self.base_from_camera = sim.base_from_camera[0, 0]
        self.rng = np.random.default_rng(seed)
        self._views = {False: self._render([0] * 8), True: self._render(WIDE_LENS)}

    def look(self, wide=False):
        """(H, W, 3) points in optical axes, NaN in holes."""
        x, y, z = self._views[wide]
        z = z + self.rng.normal(0, 0.002, z.shape)
        z[(z < 0.1) | (z > 9) | (self.rng.random(z.shape) < 0.02)] = np.nan
        return np.stack([x * z, y * z, z], -1)

    def _render(self, lens):
        """Each pixel's ray and depth, from a finer and wider pinhole image."""
        v, u = np.indices((HEIGHT, WIDTH))
        x, y = seen_x, seen_y = (u - K[0, 2]) / K[0, 0], (v - K[1, 2]) / K[1, 1]
        k1, k2, p1, p2, k3, k4, k5, k6 = lens
        for _ in range(60 if any(lens) else 0):
            r = x * x + y * y
            gain = (1 + r * (k1 + r * (k2 + r * k3))) / (1 + r * (k4 + r * (k5 + r * k6)))
            x, y = (
                (seen_x - 2 * p1 * x * y - p2 * (r + 2 * x * x)) / gain,
                (seen_y - 2 * p2 * x * y - p1 * (r + 2 * y * y)) / gain,
            )
        focal, fine = (
            K[0, 0] * FINE,
            np.empty((HEIGHT * FINE * 3 // 2, WIDTH * FINE * 3 // 2), "f4"),
        )
        matrix = np.array([[focal, 0, fine.shape[1] / 2], [0, focal, len(fine) / 2], [0, 0, 1]])
        render_depth(self.sim.solids.world(0), self.base_from_camera, matrix, fine, floor=0.0)
        rows, columns = np.rint([y * focal + matrix[1, 2], x * focal + matrix[0, 2]]).astype(int)
        return x, y, fine[rows, columns]


def image(points, encoding, order="<", padding=0):
    z = points[..., 2]
    pixels = z if encoding == "32FC1" else np.nan_to_num(np.rint(z * 1000))
    rows = pixels.astype(order + {"32FC1": "f4", "16UC1": "u2"}[encoding]).view("u1")
    rows = np.pad(rows, [(0, 0), (0, padding)], constant_values=255)
    return Image(
        height=HEIGHT,
        width=WIDTH,
        encoding=encoding,
        is_bigendian=int(order == ">"),
        step=rows.shape[1],
        data=array.array("B", rows.tobytes()),
    )


def cloud(points, step, rgb=None, invalid="drop", code="<f4", offsets=(0, 4, 8), padding=0):
    if invalid == "drop":
        points = points[np.isfinite(points).all(-1)][None]
    else:
        points = np.where(np.isnan(points), invalid, points)
    records = np.full((*points.shape[:2], step), 0xAB, "u1")
    fields = (
        [PointField(name="rgb", offset=rgb, datatype=PointField.FLOAT32, count=1)] if rgb else []
    )
    for axis, (name, offset) in enumerate(zip("xyz", offsets, strict=True)):
        packed = np.ascontiguousarray(points[..., axis : axis + 1], code).view("u1")
        records[..., offset : offset + packed.shape[-1]] = packed
        kind = PointField.FLOAT32 if code[-1] == "4" else PointField.FLOAT64
        fields.append(PointField(name=name, offset=offset, datatype=kind, count=1))
    rows = np.pad(records.reshape(len(records), -1), [(0, 0), (0, padding)])
    return PointCloud2(
        height=points.shape[0],
        width=points.shape[1],
        fields=fields,
        is_bigendian=code[0] == ">",
        point_step=step,
        row_step=rows.shape[1],
        data=array.array("B", rows.tobytes()),
    )


def x_forward(points):
    return np.stack([points[..., 2], -points[..., 0], -points[..., 1]], -1)


def layouts(scene):
    """Launch arguments, and the frame that goes with them."""
    points, rng = scene.look(), scene.rng
    presets = {
        "realsense": image(points, "32FC1"),
        "realsense-ros": image(points, "16UC1"),
        "realsense-ros-cloud": cloud(points, 20, rgb=16),
        "orbbec": image(points, "16UC1"),
        "orbbec-cloud": cloud(points, 16),
        "zed": image(np.where(np.isnan(points), -np.inf, points), "32FC1"),
        "zed-cloud": cloud(x_forward(points), 16, rgb=12, invalid=np.inf),
        "azure-kinect": image(scene.look(wide=True), "16UC1"),
        "azure-kinect-cloud": cloud(scene.look(wide=True), 32, rgb=16, invalid=np.nan),
    }
    assert set(presets) == set(graph.CAMERAS)
    odd = {"invalid": 0.0, "code": ">f8", "offsets": (19, 3, 11), "padding": 7}
    return [
        *(({"camera": name}, frame) for name, frame in presets.items()),
        ({"cloud_topic": "/odd"}, cloud(points, 29, **odd)),
        ({"cloud_topic": "/shuffled"}, cloud(rng.permutation(points.reshape(-1, 3))[None], 12)),
        ({"depth_topic": "/padded"}, image(points, "16UC1", ">", padding=6)),
    ]


def test_every_layout_gives_the_same_alignment_within_2_mm():
    """At the base and at the workspace's corners, after a fifth of a second of frames."""
    scene, bundle = Scene(0), Bundle.load(locate("cube-lift"))
    corners = np.array([*itertools.product(*np.transpose(bundle.robot.workspace)), (0, 0, 0)])
    seen, joints = apply(invert(scene.base_from_camera), corners), scene.sim.state.joints[0]
    aligners = defaultdict(lambda: Aligner(bundle.viewnet, bundle.settings.align))
    for index in range(6):
        errors = {}
        for given, frame in layouts(scene):
            frame.header = make_header(index / 30)
            frame, intake = (
                deserialize_message(serialize_message(frame), type(frame)),
                intake_for(given, bundle),
            )
            found = aligners[str(given)].align(
                preprocess(intake.frame(frame), bundle.settings.preprocess), joints
            )
            assert found.aligned, (given, found.reason)
            errors[str(given)] = (
                apply(found.base_from_camera, found.fit.depth_scale * seen) - corners
            )
    for (one, first), (other, second) in itertools.combinations(errors.items(), 2):
        assert np.linalg.norm(first - second, axis=1).max() < 0.002, (one, other)
    assert np.linalg.norm(list(errors.values()), axis=-1).max() < 0.005


def intake_for(given, bundle):
    axes = graph.nodes(given, CONFIG)[0].parameters.get("cloud_axes", "optical")
    intake = Intake(IntakeSettings(**bundle.settings.preprocess.model_dump(), cloud_axes=axes))
    intake.info = CameraInfo(width=WIDTH, height=HEIGHT, k=K.ravel())
    if given == {"camera": "azure-kinect"}:
        intake.info.d, intake.info.distortion_model = WIDE_LENS, "rational_polynomial"
    return intake


def test_the_node_explains_silence_and_stops_bad_frames(start_node, probe):
    launched = graph.nodes({"camera": "zed-cloud", "camera_qos": "reliable"}, CONFIG)[0]
    node = start_node(launched.package, launched.executable, *launched.ros_arguments())
    reports = probe.record(DiagnosticArray, "/diagnostics")
    topic, scene = graph.CAMERAS["zed-cloud"]["cloud_topic"], Scene(0)
    points, stamps = scene.look(), itertools.count(1)

    def says(text):
        probe.until(lambda: reports and text in reports[-1].status[0].message, text)

    says(f"no frames on {topic}: nothing publishes it; is its driver running")
    for kind, name, profile, text in [
        (PointCloud2, "/elsewhere", 1, "PointCloud2 is published on /elsewhere"),
        (PointCloud2, topic, qos_profile_sensor_data, "incompatible QoS (Best effort publisher"),
        (PointCloud2, topic, 1, "probe offers it but sends nothing"),
    ]:
        publisher = probe.node.create_publisher(kind, name, profile)
        says(text)

    def send_until(make, condition):
        def poll():
            frame = make()
            frame.header = make_header(sent := next(stamps), "zed_left_camera_frame")
            publisher.publish(frame)
            return condition() and sent

        return probe.until(poll)

    def live():
        return cloud(x_forward(points * scene.rng.normal(1, 1e-4)), 16, rgb=12, invalid=np.nan)

    passed, raw = (
        probe.record(PreprocessedCloud, "preprocessed"),
        probe.record(PointCloud2, "raw/points"),
    )
    frozen, bad = live(), []
    send_until(lambda: frozen, lambda: any("frozen" in r.status[0].message for r in reports))
    for make, text in [
        (lambda: frozen, "the camera is frozen"),
        (lambda: cloud(scene.rng.uniform(0.3, 2, points.shape), 16), "the camera sends garbage"),
        (lambda: cloud(points, 16), "is cloud_axes right?"),
        (lambda: PointCloud2(height=5000, width=5000), "the limit is 1 to 16,777,216"),
    ]:
        first = next(stamps)
        reports.clear()
        last = send_until(make, lambda text=text: any(text in r.status[0].message for r in reports))
        bad += range(first, last + 1)
    send_until(live, lambda: raw and passed and passed[-1].header.stamp.sec > bad[-1])
    assert not {message.header.stamp.sec for message in passed} & set(bad)
    assert passed[-1].header.frame_id == raw[-1].header.frame_id == "estimated_camera"
    assert np.allclose(cloud_to_points(raw[-1]), points[np.isfinite(points).all(-1)], rtol=1e-3)
    assert "Traceback" not in node.log
