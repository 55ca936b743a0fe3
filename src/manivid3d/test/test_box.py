"""A box in the way of the simulated arm, on a clock that moves only as the nodes keep up."""

import sys
import time
from pathlib import Path

import pytest

pytest.importorskip("rclpy")
pytest.importorskip("manivid3d_msgs.msg")
sys.path.append(str(Path(__file__).parent))

from box_trial import Commander
from manivid3d_msgs.msg import AlignedCloud
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, JointState

from manivid3d_core.messages.wire import stamp_to_seconds
from manivid3d_core.ros.messages import seconds_to_stamp
from manivid3d_description.model import find_robot


def test_the_driver_stops_a_commander_that_looks_at_nothing_short_of_a_box(start_node, probe):
    shared = {"use_sim_time": True, "task": "reach"}
    start_node("manivid3d_perception", "preprocess", **shared)
    start_node("manivid3d_perception", "align", joint_wait=60.0, **shared)
    start_node("manivid3d_driver", "driver", **shared)
    box = {"box_gap": 0.06, "disturb_at": 0.25, "views": "reference", "camera_rate": 25.0}
    start_node("manivid3d_sim", "sim", **box, **shared)
    commander = Commander(probe.node, find_robot("airbot-play"))
    frames = probe.record(CameraInfo, "camera/camera_info")
    scenes = probe.record(AlignedCloud, "aligned")
    states = probe.record(JointState, "commanded/joint_states")
    clock = probe.publisher(Clock, "/clock")
    probe.until(lambda: all(map(probe.node.count_publishers, ("preprocessed", "aligned"))))

    def caught_up(stamp):
        return (
            commander.now == stamp_to_seconds(stamp)
            and (states and states[-1].header.stamp == stamp)
            and (frames and scenes and scenes[-1].header.stamp == frames[-1].header.stamp)
        )

    ticks = iter(range(5000, 8000))
    while not commander.results:
        clock.publish(Clock(clock=(stamp := seconds_to_stamp(next(ticks) / 50))))
        enough = time.monotonic() + (5 if scenes else 0.2)  # A message may be lost.
        probe.until(lambda stamp=stamp, end=enough: caught_up(stamp) or time.monotonic() > end)
    result = commander.results[0]
    verdict = commander.judge(stamp_to_seconds(result.box_put), "a thing that the camera sees")
    assert verdict["speed_m_s"] > 0.2 and verdict["travel_m"] < 0.06 and verdict["reason"], verdict
    assert not result.touched_other
