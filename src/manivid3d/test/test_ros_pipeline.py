"""The installed preprocess, align and policy nodes, with the test playing camera and driver."""

import copy
import time

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("manivid3d_msgs.msg")

from manivid3d_msgs.msg import AlignedCloud, PreprocessedCloud
from sensor_msgs.msg import CameraInfo, Image, JointState, PointCloud2
from tf2_msgs.msg import TFMessage

from manivid3d_core.messages import wire
from manivid3d_core.ros import messages, sensors
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.task import find_task


def changed(message, **fields):
    message = copy.deepcopy(message)
    for name, value in fields.items():
        setattr(message, name, value)
    return message


class Rig:
    def __init__(self, probe):
        self.probe, self.now = probe, 100.0
        sim = BatchSim(find_task("cube-lift"), 1, "reference")
        sim.reset([0], [np.random.default_rng(0)])
        self.depth, self.joints = sim.capture(0), sim.state.joints[0]
        self.pose = sim.base_from_camera[0, 0]
        self.names = sim.robot.joint_names
        self.info = CameraInfo(width=240, height=240, k=sim.sensor.intrinsics.ravel().tolist())
        self.info.header.frame_id = "lens"
        inputs = {"camera/depth": Image, "camera/camera_info": CameraInfo}
        inputs |= {"joint_states": JointState, "preprocessed": PreprocessedCloud}
        self.inputs = {kind: probe.publisher(kind, topic) for topic, kind in inputs.items()}
        self.inputs[AlignedCloud] = probe.publisher(AlignedCloud, "aligned")
        outputs = {"preprocessed": PreprocessedCloud, "aligned": AlignedCloud, "/tf": TFMessage}
        outputs |= {"joint_command": JointState}
        outputs |= {"preprocessed/points": PointCloud2, "aligned/points": PointCloud2}
        self.heard = {topic: probe.record(kind, topic) for topic, kind in outputs.items()}

    def image(self, depth, frame="lens"):
        return sensors.depth_to_image(depth, messages.make_header(self.now, frame))

    def state(self, joints, offset=0.0):
        return messages.vector_to_joints(
            joints, self.names, messages.make_header(self.now + offset)
        )

    def send_until(self, make, condition):
        """Messages are best effort, so send `make()` again and again, a second apart by stamp."""
        due = 0.0

        def poll():
            nonlocal due
            if time.monotonic() > due:
                self.now, due = self.now + 1, time.monotonic() + 0.2
                for message in make():
                    self.inputs[type(message)].publish(message)
            return condition()

        return self.probe.until(poll)

    def answer(self, topic, depth, offsets=(-0.01, 0.01)):
        """What `topic` says of a new frame. The joints drift, and are true at its capture."""
        first = self.now + 1

        def make():
            states = [self.state(self.joints + offset / 10, offset) for offset in offsets]
            return [self.info, *states, self.image(depth)]

        def fresh():
            heard = self.heard[topic]
            return heard and heard[-1].header.stamp.sec >= first and heard[-1]

        return self.send_until(make, fresh)


@pytest.fixture
def nodes(start_node):
    return {
        "preprocess": start_node(
            "manivid3d_perception", "preprocess", max_dense=2000, frame="eye", allow_repeats=True
        ),
        "align": start_node("manivid3d_perception", "align", joint_wait=1.0),
        "policy": start_node("manivid3d_policy", "policy", autostart=True),
    }


def test_the_nodes_name_a_mirror_and_choose_the_camera_model_that_fits(start_node, probe):
    start_node("manivid3d_perception", "preprocess", allow_repeats=True)
    start_node("manivid3d_perception", "align", joint_wait=1.0)
    probe.record(AlignedCloud, "aligned")  # The rig waits for a subscriber, and no policy runs.
    rig = Rig(probe)
    probe.until(lambda: "mirrored" in rig.answer("aligned", rig.depth[:, ::-1].copy()).reason)
    true = np.reshape(rig.info.k, (3, 3)).copy()
    rig.info.p, rig.info.d = (true @ np.eye(3, 4)).ravel().tolist(), [-0.2, 0.05, 0.0, 0.0, 0.0]
    rig.info.k = (
        true * [[1.08, 1, 1], [1, 1.08, 1], [1, 1, 1]] + [[0, 0, -6], [0, 0, 6], [0] * 3]
    ).ravel()
    rig.info.distortion_model = "plumb_bob"
    found = probe.until(lambda: (said := rig.answer("aligned", rig.depth)).aligned and said)
    place = found.base_from_camera.translation
    assert (place.x, place.y, place.z) == pytest.approx(rig.pose[:3, 3], abs=0.005)
    assert found.provisional


def test_the_pipeline_aligns_refuses_and_outlives_garbage(nodes, probe):
    for node in nodes.values():
        probe.until(lambda node=node: "ready" in node.log)
    rig = Rig(probe)
    # The node may discover the joints' publisher later than the camera's.
    probe.until(lambda: rig.answer("aligned", rig.depth).aligned)
    check_a_good_frame(rig)
    check_refusals(rig)
    for node, garbage, cause in garbage_of(rig):
        log = lambda node=node, cause=cause: cause in nodes[node].log  # noqa: E731
        rig.send_until(lambda garbage=garbage: garbage, log)
    assert rig.answer("aligned", rig.depth).aligned
    assert rig.answer("joint_command", rig.depth).name == rig.names
    for node in nodes.values():
        assert node.process.poll() is None
        assert "Traceback" not in node.log


def check_a_good_frame(rig):
    aligned = rig.answer("aligned", rig.depth, offsets=(-0.005, 0.015))
    assert (aligned.aligned, aligned.reason) == (True, "")
    assert np.allclose(aligned.joints.position, rig.joints, atol=1e-5)
    # Of some 4,000 points, thinned to about the parameter's count and never more.
    assert 1500 < rig.answer("preprocessed/points", rig.depth).width <= 2000
    assert rig.heard["preprocessed"][-1].sample.width == 256  # the bundle's
    heights = wire.cloud_to_points(rig.answer("aligned/points", rig.depth))[:, 2]
    assert -0.02 < heights.min() < 0.02 < 0.2 < heights.max() < 0.6
    assert rig.probe.until(lambda: rig.heard["/tf"])[-1].transforms[0].child_frame_id == "eye"


def check_refusals(rig):
    first = rig.now + 1
    skewed = rig.answer("aligned", rig.depth, offsets=(0.1,))
    assert not skewed.aligned
    assert "0.100 s from the frame" in skewed.reason
    wall = np.ones_like(rig.depth)
    hold = rig.answer("joint_command", wall)
    assert np.allclose(hold.position[:-1], rig.joints[:-1], atol=1e-5)
    assert "almost nothing" in rig.answer("aligned", wall).reason
    assert all(message.transforms[0].header.stamp.sec < first for message in rig.heard["/tf"])
    assert all(
        command.header.stamp != skewed.header.stamp for command in rig.heard["joint_command"]
    )


def garbage_of(rig):
    image, info = rig.image(rig.depth), rig.info
    aligned = next(message for message in rig.heard["aligned"] if message.aligned)
    cloud = rig.heard["preprocessed"][0]
    nan = sensors.points_to_cloud(np.full((300, 3), np.nan), cloud.header)
    return [
        ("preprocess", [changed(image, encoding="rgb8")], "unknown depth encoding 'rgb8'"),
        ("preprocess", [changed(image, data=image.data[:99])], "truncated"),
        ("preprocess", [rig.image(rig.depth[:100])], "the camera info is for 240x240"),
        ("preprocess", [rig.image(rig.depth, "other")], "frame is 'other'"),
        ("preprocess", [CameraInfo(), image], "uncalibrated"),
        ("preprocess", [changed(info, k=[np.nan] * 9), image], "NaN"),
        ("align", [JointState(name=["joint1"], position=[0.0, 0.0])], "1 joint names for 2"),
        ("align", [rig.state(np.degrees(rig.joints))], "give radians"),
        ("align", [changed(cloud, dense=nan)], "the dense cloud holds NaN"),
        ("align", [changed(cloud, dense=PointCloud2())], "and the dense cloud 0"),
        ("align", [changed(cloud, scale=np.inf)], "scale or roughness holds NaN"),
        ("policy", [changed(aligned, points=nan)], "the cloud holds NaN"),
        ("policy", [changed(aligned, joints=JointState())], "no position for joint1"),
        ("policy", [changed(aligned, header=cloud.header)], "its frame is 'eye'"),
    ]


def test_a_missing_bundle_gets_a_message_and_status_2(start_node, tmp_path):
    node = start_node("manivid3d_perception", "preprocess", policy=tmp_path)
    assert node.wait() == 2
    assert "bundle.json" in node.log.splitlines()[-1]
