"""Real nodes on compressed depth, and on joint states that are split, slow or disputed."""

import array
import io
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

pytest.importorskip("rclpy")
pytest.importorskip("manivid3d_msgs.msg")

from manivid3d_msgs.msg import AlignedCloud, PreprocessedCloud
from sensor_msgs.msg import CameraInfo, CompressedImage, JointState
from sensor_msgs.msg import Image as RawImage
from visualization_msgs.msg import Marker, MarkerArray

from manivid3d import graph
from manivid3d.nodes.listen import listen
from manivid3d_core.bundles import locate
from manivid3d_core.messages import wire
from manivid3d_core.ros import messages
from manivid3d_core.ros.inbox import Inbox
from manivid3d_core.ros.sensors import colour_to_image
from manivid3d_description.model import find_robot
from manivid3d_perception.bags.bag import COMPRESSED, Bag
from manivid3d_perception.bags.stills import read_stills
from manivid3d_perception.nodes.pairing import Pairing, PairingSettings
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.task import find_task

CONFIG = Path(__file__).parents[3] / "config"
ROBOT = find_robot("airbot-play")
HOME = np.array(ROBOT.home)


def split(seconds, joints):
    """The arm's message, with a joint that the robot lacks, and the gripper's."""
    header, (*arm, gripper) = messages.make_header(seconds), ROBOT.joint_names
    return [
        JointState(header=header, name=[*arm, "wheel"], position=[*joints[:-1].tolist(), np.nan]),
        JointState(header=header, name=[gripper], position=joints[-1:].tolist()),
    ]


def compressed(sim, seconds):
    counts = np.rint(np.minimum(sim.capture(0), 60) * 1000).astype(np.uint16)
    Image.fromarray(counts).save(file := io.BytesIO(), "PNG", compress_level=1)
    return CompressedImage(
        header=messages.make_header(seconds),
        format="16UC1; compressedDepth png",
        data=array.array("B", bytes(12) + file.getvalue()),
    )


@pytest.fixture(scope="module")
def sim():
    made = BatchSim(find_task("cube-lift"), 1, "reference")
    made.reset([0], [np.random.default_rng(0)])
    return made


def test_every_frame_is_paired_with_an_arm_at_10_hz_and_a_gripper_at_5(probe):
    paired = []

    def use(frame):
        paired.append(pairing.history.at(wire.stamp_to_seconds(frame.header.stamp)))

    pairing = Pairing(probe.node, Inbox(probe.node), ROBOT, PairingSettings(joint_wait=600), use)
    publisher = probe.publisher(JointState, "joint_states")
    stamps, speed = 10 + np.arange(1, 12) / 30, np.array([0.5] * 6 + [-0.01])
    for stamp in stamps:
        pairing.add(AlignedCloud(header=messages.make_header(stamp)))
    for tenth in range(5):
        for message in split(10 + tenth / 10, HOME + speed * tenth / 10)[: 2 - tenth % 2]:
            publisher.publish(message)
    probe.until(lambda: len(paired) == len(stamps))
    np.testing.assert_allclose(paired, HOME + np.outer(stamps - 10, speed), atol=1e-6)


def test_the_nodes_align_record_and_play_such_topics_and_refuse_a_second_publisher(
    sim, start_node, probe, tmp_path
):
    """The topic's name does not say that it is compressed, so its publisher has to."""
    given = {"depth_topic": "/cam/packed", "record": str(bag := tmp_path / "run.mcap")}
    wanted = ("preprocess", "align", "record", "display")
    nodes = {
        one.executable: start_node(one.package, one.executable, *one.ros_arguments())
        for one in graph.nodes(given | {"rviz": "true"}, CONFIG)
        if one.executable in wanted
    }
    for name in wanted[:2]:
        probe.until(lambda name=name: "ready" in nodes[name].log)
    images = probe.node.create_publisher(CompressedImage, "/cam/packed", 10)
    infos = probe.publisher(CameraInfo, "/cam/camera_info")
    arm = probe.publisher(JointState, graph.CHECKED_STATES)
    probe.until(lambda: images.get_subscription_count() == 2, "preprocess and record")
    aligned, markers = probe.record(AlignedCloud, "aligned"), probe.record(MarkerArray, "markers")
    joints, ticks = sim.state.joints[0], itertools.count(1000)
    info = CameraInfo(width=240, height=240, k=sim.intrinsics(0).ravel().tolist())

    def send_until(condition, rival=None):
        due = 0.0

        def poll():
            nonlocal due
            if time.monotonic() > due:
                now, due = next(ticks) / 10, time.monotonic() + 0.1
                for message in split(now, joints):
                    arm.publish(message)
                for message in split(now + 0.02, 0 * joints) if rival else ():
                    rival.publish(message)
                infos.publish(info)
                images.publish(compressed(sim, now - 0.05))
            return aligned and condition(aligned[-1])

        probe.until(poll)

    send_until(lambda frame: frame.aligned and markers)
    np.testing.assert_allclose(aligned[-1].joints.position, joints)
    (text,) = (one for one in markers[-1].markers if one.type == Marker.TEXT_VIEW_FACING)
    assert text.scale.x == text.scale.z / 2  # rviz's width of a space
    nodes["record"].process.terminate()
    nodes["record"].wait()
    recorded = next(ticks) / 10
    rival = probe.publisher(JointState, graph.CHECKED_STATES)
    send_until(lambda frame: "is published by probe, probe" in frame.reason, rival)
    assert not aligned[-1].aligned
    assert "two publishers of joint states contradict" in aligned[-1].reason
    probe.node.destroy_publisher(rival)
    send_until(lambda frame: frame.aligned)
    assert "dropped" not in nodes["align"].log

    assert Bag(bag).topics["/cam/packed"] == COMPRESSED
    (still,) = read_stills(bag, ROBOT.joint_names, 1)
    np.testing.assert_allclose(list(still.joints.values()), joints)
    probe.node.destroy_publisher(images)
    probe.node.create_publisher(JointState, "joint_command", 1)  # in place of the policy's
    seen = probe.record(PreprocessedCloud, "preprocessed")
    start_node("manivid3d", "play", "-r", "camera/depth:=/cam/packed", file=bag)
    probe.until(lambda: seen and wire.stamp_to_seconds(seen[-1].header.stamp) < recorded)


def test_a_cause_that_persists_is_logged_once_a_minute(probe, monkeypatch):
    logged, clock = [], SimpleNamespace()
    monkeypatch.setattr("manivid3d_core.ros.inbox.time", clock)
    monkeypatch.setattr(probe.node, "get_logger", lambda: SimpleNamespace(warning=logged.append))
    inbox = Inbox(probe.node)
    for second in [*range(100), 110]:
        clock.monotonic = lambda second=second: second
        inbox.warn(f"at {second}")
    assert logged == ["at 0", "at 60", "at 110"]


@pytest.mark.parametrize(("side", "colour"), [(240, "is registered"), (120, "not registered")])
def test_the_doctor_reads_them_too(sim, probe, side, colour):
    topic, colours = (
        "/cam/image_raw/compressedDepth",
        probe.node.create_publisher(RawImage, "/rgb", 10),
    )
    images = probe.node.create_publisher(CompressedImage, topic, 10)
    infos = probe.node.create_publisher(CameraInfo, "/cam/camera_info", 10)
    arm = probe.node.create_publisher(JointState, "/joint_states", 10)
    given = {"depth_topic": topic, "arm_states_topic": "/joint_states", "use_sim_time": "true"}
    values, bundle = graph.resolve(given | {"image_topic": "/rgb"}), locate("red-cube")

    def send():
        depth = compressed(sim, probe.now())
        colours.publish(colour_to_image(np.zeros((side, side, 3), np.uint8), depth.header))
        infos.publish(CameraInfo(width=240, height=240, k=sim.intrinsics(0).ravel().tolist()))
        images.publish(depth)
        for message in split(probe.now(), HOME):
            arm.publish(message)

    probe.node.create_timer(0.1, send)
    with ThreadPoolExecutor(1) as pool:
        for seconds in (1, 4, 16):  # A busy machine takes longer to connect the doctor's node.
            job = pool.submit(lambda seconds=seconds: list(listen(values, bundle, seconds)))
            probe.until(job.done)
            found = {one.name: one for one in job.result()}
            if found["joints"].status == "ok" and colour in found["colour"].detail:
                break
    assert colour in found["colour"].detail
    assert found["colour"].status == ("ok" if side == 240 else "fail")
    assert "240x240, a live scene" in found["frames"].detail
    assert "with every joint" in found["joints"].detail
    assert topic in found["cameras"].detail
