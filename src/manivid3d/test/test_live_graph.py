"""One run of the whole simulated graph: recorded, displayed and examined, and then replayed."""

import itertools
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml

pytest.importorskip("rclpy")
pytest.importorskip("manivid3d_msgs.msg")

from manivid3d_msgs.msg import AlignedCloud
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosbags.highlevel import AnyReader
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage
from typer.testing import CliRunner
from visualization_msgs.msg import MarkerArray

from manivid3d.bringup import running_graph
from manivid3d.cli import app
from manivid3d.graph import resolve
from manivid3d.nodes.listen import listen
from manivid3d_core.bundles import locate
from manivid3d_core.messages.wire import stamp_to_seconds
from manivid3d_core.ros.messages import transform_to_matrix
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import find_robot
from manivid3d_perception.bags.bag import Bag

ROOT = Path(__file__).parents[3]
COMMANDS = 10


def replay(*arguments):
    result = CliRunner().invoke(app, ["replay", *map(str, arguments), "--json"])
    assert result.exit_code == 0, result.exception
    return json.loads(result.stdout)


def test_a_run_is_shown_examined_and_replays_to_the_same_commands(start_node, probe, tmp_path):
    whole, killed, tuned = (tmp_path / name for name in ("whole.mcap", "killed.mcap", "tuned.yaml"))
    tuned.write_text("/**/preprocess:\n  ros__parameters:\n    max_dense: 3000\n")
    scope = ["-r", "__ns:=/left"]
    commands = probe.record(JointState, "/left/joint_command")
    victim = start_node("manivid3d", "record", *scope, file=killed, camera_qos="reliable")
    probe.until(lambda: "recording to" in victim.log)
    start_node("manivid3d", "display", *scope)
    arguments = ["namespace:=left", "camera_qos:=reliable", f"params_file:={tuned}"]
    with running_graph([*arguments, f"record:={whole}"]):
        probe.until(lambda: probe.node.count_publishers("/left/camera/depth"))
        check_the_doctor(probe)  # while the policy is still loading
        check_the_display(probe)
        probe.until(lambda: len(commands) >= COMMANDS)
        probe.until(lambda: saved_commands(killed) >= COMMANDS)
        victim.process.kill()

    player = start_node("manivid3d", "play", "-r", "__ns:=/again", file=killed, speed=50.0)
    live = {stamp_to_seconds(command.header.stamp): command.position for command in commands}
    for bag in (whole, killed):
        result = replay(bag, "--out", tmp_path / "steps.json")
        assert (result["same"], result["missing"], result["dropped"]) == (True, 0, {})
        assert result["cut_short"] == (bag == killed)
        steps = json.loads((tmp_path / "steps.json").read_text())["steps"]
        heard = [step for step in steps if step["stamp"] in live]
        assert len(heard) >= COMMANDS // 2
        for step in heard:
            assert step["command"] == pytest.approx(live[step["stamp"]], abs=1e-5)
    assert replay(whole, "--set", "align.points=8")["same"] is False
    check_another_reader(whole)
    check_playing(player, probe, killed)


def saved_commands(path):
    bag = Bag(path)
    commands = sum(entry.topic == "/left/joint_command" for entry in bag.entries())
    return commands if "preprocess" in bag.notes else 0


def check_the_display(probe):
    """Every topic in rviz's file is offered, and shows the robot and the camera where they are."""
    shown = yaml.safe_load((ROOT / "config/manivid3d.rviz").read_text())["Visualization Manager"]
    displays = [d.get("Topic") or d.get("Description Topic") for d in shown["Displays"]]
    for topic in filter(None, displays):
        name = f"/left/{topic['Value']}"
        if name != "/left/pick/markers":  # test_pick_graph.py runs the policy that has it.
            probe.until(lambda name=name: probe.node.count_publishers(name), name)
    kept = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    model = probe.record(String, "/left/robot_description", kept)
    markers, tf = probe.record(MarkerArray, "/left/markers"), probe.record(TFMessage, "/tf")
    states, aligned = (
        probe.record(JointState, "/left/joint_states"),
        probe.record(AlignedCloud, "/left/aligned"),
    )

    def links_and_joints():
        for message, state in itertools.product(tf[-5:], states[-20:]):
            if (
                len(message.transforms) > 1
                and message.transforms[0].header.stamp == state.header.stamp
            ):
                return message.transforms, state

    transforms, state = probe.until(links_and_joints)
    poses = {shown["Global Options"]["Fixed Frame"]: np.eye(4)}
    for link in transforms:
        poses[link.child_frame_id] = poses[link.header.frame_id] @ transform_to_matrix(
            link.transform
        )
    urdf, robot = ElementTree.fromstring(probe.until(model.copy)[0].data), find_robot("airbot-play")
    assert set(poses) == {link.get("name") for link in urdf.findall("link")}
    assert np.allclose(poses[robot.arms[0].tool], Kinematics(robot).tool(np.array(state.position)))

    def camera_drawn_where_found():
        apexes = [m.markers[0].points[0] for m in markers[-5:] if m.markers[0].points]
        found = [frame.base_from_camera.translation for frame in aligned[-5:] if frame.aligned]
        return {(p.x, p.y, p.z) for p in apexes} & {(p.x, p.y, p.z) for p in found}

    probe.until(camera_drawn_where_found)


def check_the_doctor(probe):
    given = {"namespace": "left", "depth_topic": "camera/depth", "use_sim_time": "true"}
    seen, bundle = {}, locate("cube-lift")

    def heard_all():
        seen.update({finding.name: finding for finding in listen(resolve(given), bundle, 1.2)})
        return seen["frames"].status == "ok" and "/left/preprocess" in seen

    probe.until(heard_all)
    assert "/left/camera/depth" in seen["cameras"].detail
    assert "240x240, a live scene" in seen["frames"].detail
    assert seen["joints"].status == "fail"
    assert "/left/arm/joint_states is silent: nothing publishes it" in seen["joints"].detail


def check_another_reader(path):
    """It knows no types but those in the file, and checks the file's index and footer."""
    with AnyReader([path]) as reader:
        first = {}
        for connection, _, data in reader.messages():
            if connection.topic not in first:
                first[connection.topic] = reader.deserialize(data, connection.msgtype)
    assert first["/left/camera/depth"].width == first["/left/camera/camera_info"].width == 240
    assert first["/left/aligned"].header.frame_id == "base_link"
    assert first["/left/joint_command"].name == first["/left/joint_states"].name


def check_playing(player, probe, path):
    frames = probe.record(Image, "/again/camera/depth")
    for topic in ("preprocessed", "aligned", "joint_command"):  # what the player waits for
        probe.node.create_publisher(String, f"/again/{topic}", 1)
    probe.until(lambda: frames and player.process.poll() is not None)
    bag = Bag(path)
    recorded = (bag.decode(e) for e in bag.entries() if e.topic == "/left/camera/depth")
    assert bytes(frames[-1].data) in (frame.data.tobytes() for frame in recorded)
    assert player.wait() == 0


def test_the_latency_benchmark_times_real_nodes(ros):
    command = [sys.executable, "-m", "manivid3d", "bench", "latency", "--seconds", "2", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)["latency"]
    assert 0 < result["median_ms"] <= result["p99_ms"] <= result["max_ms"]
    assert result["aligned_hz"] > 0
    assert set(result["memory_over_time"]["mib"]) == {"preprocess", "align", "policy", "driver"}
    assert min(result["memory_over_time"]["mib"]["align"]) > 10
