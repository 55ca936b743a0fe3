"""The whole installed graph, on a clock that the test moves only as fast as the nodes keep up."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("manivid3d_msgs.msg")

from manivid3d_msgs.msg import EpisodeResult
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, JointState
from tf2_msgs.msg import TFMessage

from manivid3d.bringup import running_graph
from manivid3d.nodes.ros_demo import ros_demo
from manivid3d_core.bundles import locate
from manivid3d_core.errors import InputError
from manivid3d_core.ros.messages import stamp_to_seconds, transform_to_matrix
from manivid3d_core.transforms import angle_between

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
    def __init__(self, probe):
        self.probe, self.ticks = probe, 5000
        self.frames = probe.record(CameraInfo, "camera/camera_info")
        self.states = probe.record(JointState, "joint_states")
        self.commands = probe.record(JointState, "joint_command")
        self.sent = probe.record(JointState, "arm/joint_command")
        self.clock = probe.publisher(Clock, "/clock")

    def step(self):
        """One tick of the simulator. A message may be lost, so the wait for it has an end."""
        self.ticks += 1
        self.clock.publish(Clock(clock=Time(nanoseconds=self.ticks * 20_000_000).to_msg()))
        enough = time.monotonic() + (5 if self.sent else 0.2)
        self.probe.until(lambda: self.caught_up(self.ticks / 50) or time.monotonic() > enough)

    def caught_up(self, now):
        following = latest(self.commands) > now - 0.2
        return (
            latest(self.states) > now - 0.01
            and latest(self.commands) > latest(self.frames) - 0.09
            and (latest(self.sent) > now - 0.05 or not following)
        )


def test_the_graph_finds_each_camera_and_lifts_the_cube(probe, tmp_path):
    (tmp_path / "clocked.yaml").write_text(PARAMETERS)
    results = probe.record(EpisodeResult, "episode_result")
    poses = probe.record(TFMessage, "/tf")
    with running_graph(["episodes:=3", f"params_file:={tmp_path}/clocked.yaml"]) as graph:
        conductor = Conductor(probe)
        while len(results) < 3 and graph.poll() is None:  # the simulator's patience ends this
            conductor.step()
        assert probe.until(graph.poll).reason == "sim finished"
    probe.until(lambda: len(results) == 3)
    assert [result.episode for result in results] == [0, 1, 2]
    assert any(result.success for result in results[1:])  # after a teleport, too

    links = [link for message in poses for link in message.transforms]
    assert {(link.header.frame_id, link.child_frame_id) for link in links} == {
        (results[0].header.frame_id, "camera_optical_frame")
    }
    for result in results:
        during = lambda message, r=result: 0 < stamp(r) - stamp(message) < r.duration  # noqa: E731
        true = transform_to_matrix(result.base_from_camera)
        found = np.array([transform_to_matrix(link.transform) for link in filter(during, links)])
        assert np.median(np.linalg.norm(found[:, :3, 3] - true[:3, 3], axis=1)) < 0.02
        assert np.median(angle_between(found, true)) < np.radians(1.5)
        commands = [stamp(command) for command in filter(during, conductor.commands)]
        assert set(commands) <= {stamp(frame) for frame in conductor.frames}
        assert np.median(np.diff(commands)) == pytest.approx(0.1, abs=0.021)
    assert len({result.base_from_camera.translation.x for result in results}) == 3


def test_the_simulator_gives_up_on_a_graph_that_never_acts(start_node):
    sim = start_node("manivid3d_sim", "sim", episodes=1, patience=0.2)
    assert sim.wait() == 2
    assert "no command has arrived" in sim.log
    assert "episode 0" not in sim.log


def test_the_demo_fails_and_cleans_up_when_a_node_dies(ros, tmp_path):
    bundle = shutil.copytree(locate("cube-lift"), tmp_path / "broken")
    (bundle / "actor.safetensors").write_bytes(b"")
    code = f"from {ros_demo.__module__} import *; raise SystemExit(ros_demo(policy='{bundle}'))"
    demo = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert demo.returncode == 1
    assert "policy exited with status 2" in demo.stderr
    assert demo.stdout == "0 of 10 episodes succeeded; only 0 ran\n"
    search = ["grep", "-lsaf", "-", *Path("/proc").glob("[0-9]*/cmdline")]
    assert not subprocess.run(search, input=bytes(bundle), capture_output=True).stdout


@pytest.mark.parametrize("arguments", [{"episodes": 0}, {"seed": -1}, {"policy": "absent"}])
def test_the_demo_refuses_bad_arguments(arguments):
    with pytest.raises(InputError):
        ros_demo(**arguments)
