"""Our messages against ROS's own Python packages, wherever those are installed."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("manivid3d_msgs.msg")

from manivid3d_msgs.msg import EpisodeResult
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointField

from manivid3d.bringup import running_graph
from manivid3d_core.messages import wire
from manivid3d_core.ros import messages, sensors
from manivid3d_core.transforms import from_xyz_rpy

POINTS = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
HEADER = messages.make_header(1.0, "camera")


def test_sensor_msgs_py_and_we_read_each_others_clouds():
    theirs = pytest.importorskip("sensor_msgs_py.point_cloud2")
    assert np.array_equal(theirs.read_points_numpy(sensors.points_to_cloud(POINTS, HEADER)), POINTS)
    assert np.array_equal(wire.cloud_to_points(theirs.create_cloud_xyz32(HEADER, POINTS)), POINTS)
    fields = [
        PointField(name=name, offset=8 * index, datatype=PointField.FLOAT64, count=1)
        for index, name in enumerate(["z", "intensity", "x", "y"])
    ]
    cloud = theirs.create_cloud(HEADER, fields, [(z, 7.0, x, y) for x, y, z in POINTS.tolist()])
    assert np.array_equal(wire.cloud_to_points(cloud), POINTS)


def test_tf_transformations_reads_our_quaternions():
    theirs = pytest.importorskip("tf_transformations")
    for rpy in np.random.default_rng(0).uniform(-1.5, 1.5, (20, 3)):
        turn = messages.matrix_to_transform(from_xyz_rpy([0, 0, 0], rpy)).rotation
        assert theirs.euler_from_quaternion([turn.x, turn.y, turn.z, turn.w]) == pytest.approx(rpy)


def test_the_example_client_finds_the_simulated_camera(probe):
    for package in ("sensor_msgs_py", "tf2_ros", "tf_transformations"):
        pytest.importorskip(package)
    kept = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    results = probe.record(EpisodeResult, "episode_result", kept)
    example = [sys.executable, Path(__file__).parents[3] / "examples/client.py", "--frames", "2"]
    with (
        subprocess.Popen(example, stdout=subprocess.PIPE) as client,
        running_graph(["views:=reference"]),
    ):
        try:
            probe.until(lambda: results and client.poll() is not None)
        finally:
            client.kill()
        seen = json.loads(client.stdout.readline())
    assert client.returncode == 0
    truth = messages.transform_to_matrix(results[0].base_from_camera)
    assert np.allclose(from_xyz_rpy(seen["camera_xyz"], seen["camera_rpy"]), truth, atol=0.01)
    assert np.allclose(seen["centre"], [0.1, 0, 0.2], atol=0.2)  # the arm, above the table
