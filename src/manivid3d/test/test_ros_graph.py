"""The whole installed graph, on a clock that the test moves only as fast as the nodes keep up."""

import json
import shutil
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("manivid3d_msgs.msg")

from diagnostic_msgs.msg import DiagnosticArray
from manivid3d_msgs.msg import AlignedCloud, EpisodeResult
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, JointState
from tf2_msgs.msg import TFMessage

from manivid3d.bringup import running_graph
from manivid3d.nodes.recovery import Witness
from manivid3d.nodes.ros_demo import ros_demo
from manivid3d_core.bundles import locate
from manivid3d_core.errors import InputError
from manivid3d_core.messages.wire import image_to_depth, stamp_to_seconds
from manivid3d_core.ros.messages import (
    make_header,
    matrix_to_transform,
    seconds_to_stamp,
    transform_to_matrix,
    vector_to_joints,
)
from manivid3d_core.transforms import angle_between
from manivid3d_description.model import find_robot

ROBOT = find_robot("airbot-play")
PARAMETERS = """
/**:
  ros__parameters: {use_sim_time: true}
/align:
  ros__parameters: {joint_wait: 60.0}
"""


def stamp(message):
    return stamp_to_seconds(message.header.stamp)


def latest(messages):
    return stamp(messages[-1]) if messages else -np.inf


class Conductor:
    def __init__(self, probe, ended):
        self.probe, self.ended, self.ticks = probe, ended, 5000
        self.frames = probe.record(CameraInfo, "camera/camera_info")
        self.states = probe.record(JointState, "joint_states")
        self.commands = probe.record(JointState, "joint_command")
        self.sent = probe.record(JointState, "sim/joint_command")
        self.reports = probe.record(DiagnosticArray, "/diagnostics")
        self.clock = probe.publisher(Clock, "/clock")

    def step(self):
        """One tick of the simulator. A message may be lost, so the wait for it has an end."""
        self.ticks += 1
        self.clock.publish(Clock(clock=Time(nanoseconds=self.ticks * 20_000_000).to_msg()))
        enough = time.monotonic() + (5 if self.sent else 0.2)
        self.probe.until(
            lambda: self.caught_up(self.ticks / 50) or self.ended() or time.monotonic() > enough
        )

    def caught_up(self, now):
        following = latest(self.commands) > now - 0.15
        policy = (r.status[0] for r in reversed(self.reports) if r.status[0].name == "/policy")
        idle = any("no task" in status.message for status in islice(policy, 1))
        return (
            latest(self.states) > now - 0.01
            and (latest(self.commands) > latest(self.frames) - 0.09 or idle)
            and (latest(self.sent) > now - 0.05 or not following)
        )


def test_the_graph_finds_each_camera_again_after_a_jump_and_lifts_the_cube(probe, tmp_path):
    (tmp_path / "clocked.yaml").write_text(PARAMETERS)
    results = probe.record(EpisodeResult, "episode_result")
    poses = probe.record(TFMessage, "/tf")
    witness = Witness(probe.node, ROBOT)
    trial = ["episodes:=2", "camera_jump:=90"]
    with running_graph([*trial, f"params_file:={tmp_path}/clocked.yaml"]) as graph:
        conductor = Conductor(probe, graph.poll)
        while len(results) < 2 and graph.poll() is None:  # the simulator's patience ends this
            conductor.step()
        assert probe.until(graph.poll).reason == "sim finished"
    probe.until(lambda: len(results) == 2)
    assert [result.episode for result in results] == [0, 1]
    assert results[1].success  # after a teleport, too
    reporting = {status.name for report in conductor.reports for status in report.status}
    assert reporting == {"/sim", "/preprocess", "/align", "/policy", "/driver"}

    links = [link for message in poses for link in message.transforms]
    assert {(link.header.frame_id, link.child_frame_id) for link in links} == {
        (results[0].header.frame_id, "estimated_camera")
    }
    for result in results:
        verdict = witness.judge(result)
        assert verdict["held"] and verdict["recovered"], verdict
        since = stamp_to_seconds(result.jumped)
        assert stamp(result) - result.duration < since < stamp(result)
        during = lambda message, r=result, s=since: s <= stamp(message) < stamp(r)  # noqa: E731
        true = transform_to_matrix(result.base_from_camera)
        found = np.array([transform_to_matrix(link.transform) for link in filter(during, links)])
        assert np.median(np.linalg.norm(found[:, :3, 3] - true[:3, 3], axis=1)) < 0.02
        assert np.median(angle_between(found, true)) < np.radians(1.5)
        commands = [stamp(command) for command in filter(during, conductor.commands)]
        assert set(commands) <= {stamp(frame) for frame in conductor.frames}
        assert np.median(np.diff(commands)) == pytest.approx(0.1, abs=0.021)
    assert len({result.base_from_camera.translation.x for result in results}) == 2


@pytest.mark.parametrize(
    ("creep", "stale", "found", "held", "recovered"),
    [(0, False, 10.8, True, True), (0.1, False, 10.8, False, True), (0, True, 11.2, False, False)],
)
def test_the_demo_notices_a_creeping_arm_a_stale_pose_and_a_slow_return(
    creep, stale, found, held, recovered
):
    feeds, before, after = {}, np.eye(4), np.eye(4)[[1, 2, 0, 3]]
    node = SimpleNamespace(
        create_subscription=lambda _, topic, feed, __: feeds.update({topic: feed})
    )
    witness = Witness(node, ROBOT)
    for at in np.arange(9, 12, 0.1):
        header, pose = make_header(at), matrix_to_transform(before if at < found else after)
        aligned = bool(stale or not 9.95 < at < found)
        feeds["aligned"](AlignedCloud(header=header, aligned=aligned, base_from_camera=pose))
        joints = np.add(ROBOT.home, np.eye(7)[0] * creep * at)
        feeds["sim/joint_states"](vector_to_joints(joints, ROBOT.joint_names, header))
    result = EpisodeResult(
        header=make_header(12),
        jumped=seconds_to_stamp(10),
        base_from_camera=matrix_to_transform(after),
    )
    verdict = witness.judge(result)
    assert (verdict["held"], verdict["recovered"]) == (held, recovered)


def test_the_simulator_covers_the_lens_of_a_hard_scene_for_as_long_as_asked(start_node, probe):
    start_node(
        "manivid3d_sim",
        "sim",
        use_sim_time=True,
        scene="hard",
        camera_rate=50,
        disturb_at=0.1,
        cover_lens=0.2,
    )
    frames = probe.record(Image, "camera/depth")
    clock, driver = (
        probe.publisher(Clock, "/clock"),
        probe.publisher(JointState, "sim/joint_command"),
    )
    seen = []
    for tick in range(5000, 6000):
        header = make_header(tick / 50)
        driver.publish(vector_to_joints(np.array(ROBOT.home), ROBOT.joint_names, header))
        clock.publish(Clock(clock=header.stamp))
        enough = time.monotonic() + (5 if frames else 0.2)
        probe.until(
            lambda h=header, end=enough: (
                latest(frames) > stamp_to_seconds(h.stamp) - 0.01 or time.monotonic() > end
            )
        )
        seen += [image_to_depth(frames[-1]).any()] if frames else []
        if not all(seen) and seen[-1]:
            break
    assert seen[0] and seen[-1] and seen.count(False) == 10


def test_the_simulator_gives_up_on_a_graph_that_never_acts(start_node):
    sim = start_node("manivid3d_sim", "sim", episodes=1, patience=0.2)
    assert sim.wait() == 2
    assert "no command has arrived" in sim.log
    assert "episode 0" not in sim.log


def test_the_demo_fails_and_cleans_up_when_a_node_dies(ros, tmp_path):
    bundle = shutil.copytree(locate("cube-lift"), tmp_path / "broken")
    manifest = json.loads((bundle / "bundle.json").read_text())
    manifest["settings"]["control"]["guard"] = {"speed": 9}  # the driver is the quickest to start
    (bundle / "bundle.json").write_text(json.dumps(manifest))
    command = [sys.executable, "-m", "manivid3d", "ros-demo", "--policy", bundle, "--json"]
    demo = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert demo.returncode == 1
    assert "exited with status 2" in demo.stderr
    assert json.loads(demo.stdout)["summary"] == "0 of 10 episodes succeeded; only 0 ran"
    search = ["grep", "-lsaf", "-", *Path("/proc").glob("[0-9]*/cmdline")]
    assert not subprocess.run(search, input=bytes(bundle), capture_output=True).stdout


@pytest.mark.parametrize(
    "arguments",
    [
        {"episodes": 0},
        {"seed": -1},
        {"policy": "absent"},
        {"scene": "messy"},
        {"scene": "hard", "camera_jump": 90},
    ],
)
def test_the_demo_refuses_bad_arguments(arguments):
    with pytest.raises(InputError):
        ros_demo(**arguments)
