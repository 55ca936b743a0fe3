"""Where are the camera and the objects? A client built from ROS's standard packages alone.

    scripts/ros-env manivid3d bringup &
    scripts/ros-env python examples/client.py

It needs sensor_msgs_py, tf2_ros and tf_transformations, and prints one JSON line a frame.
"""

import argparse
import json
from collections import deque
from contextlib import suppress

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from sensor_msgs.msg import PointCloud2
from sensor_msgs_py.point_cloud2 import read_points_numpy
from tf2_ros import Buffer, TransformException, TransformListener
from tf_transformations import euler_from_quaternion, quaternion_matrix


class Client(Node):
    """Moves each preprocessed cloud into the base frame, with the pose found for that frame."""

    def __init__(self, base: str) -> None:
        super().__init__("client")
        self.reported, self._base = 0, base
        self._buffer = Buffer()
        self._listener = TransformListener(self._buffer, self)
        self._waiting: deque[PointCloud2] = deque(maxlen=30)  # a pose comes after its cloud
        topic = "preprocessed/points"
        self.create_subscription(PointCloud2, topic, self._on_cloud, qos_profile_sensor_data)
        self.create_timer(0.1, self._report_newest)

    def _on_cloud(self, cloud: PointCloud2) -> None:
        self._waiting.append(cloud)

    def _report_newest(self) -> None:
        for cloud in reversed(self._waiting):
            with suppress(TransformException):  # not aligned yet, or refused
                self._report(cloud)
                self._waiting.clear()
                return

    def _report(self, cloud: PointCloud2) -> None:
        captured = Time.from_msg(cloud.header.stamp)
        pose = self._buffer.lookup_transform(self._base, cloud.header.frame_id, captured).transform
        at, turn = pose.translation, pose.rotation
        position, xyzw = [at.x, at.y, at.z], [turn.x, turn.y, turn.z, turn.w]
        points = read_points_numpy(cloud, field_names=["x", "y", "z"], skip_nans=True)
        in_base = points @ quaternion_matrix(xyzw)[:3, :3].T + position
        result = {
            "camera_xyz": position,
            "camera_rpy": euler_from_quaternion(xyzw),
            "points": len(in_base),
            "centre": np.mean(in_base, axis=0).tolist(),
        }
        print(json.dumps(result), flush=True)
        self.reported += 1


def main() -> None:
    parser = argparse.ArgumentParser(description="Print the camera's pose and the cloud's centre.")
    parser.add_argument("--base", default="base_link", help="the robot's root link")
    parser.add_argument("--frames", type=int, default=0, help="stop after so many; 0 for never")
    options, ros_arguments = parser.parse_known_args()
    rclpy.init(args=ros_arguments)
    client = Client(options.base)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        while not options.frames or client.reported < options.frames:
            rclpy.spin_once(client)
    rclpy.try_shutdown()


if __name__ == "__main__":
    main()
