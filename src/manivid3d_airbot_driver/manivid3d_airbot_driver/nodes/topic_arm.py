"""An arm behind two topics: the simulator's, or any other that takes joint positions."""

from collections.abc import Callable

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Header

from manivid3d_airbot_driver.arm import ArmState
from manivid3d_airbot_driver.settings import DriverSettings
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.ros import qos
from manivid3d_core.ros.messages import joints_to_vector, stamp_to_seconds, vector_to_joints
from manivid3d_description.grips import Grips
from manivid3d_description.limits import MotionLimiter
from manivid3d_description.model import find_robot


class TopicArm:
    """Reads `PREFIX/joint_states` and writes `PREFIX/joint_command`, with joints matched by name.

    The simulator has a prefix of its own, so a driver that enables itself cannot reach a real arm.
    """

    def __init__(self, node: Node, settings: DriverSettings) -> None:
        robot, topic = find_robot(settings.robot), settings.topic
        self._node, self._names = node, list(topic.joint_names or robot.joint_names)
        if not len(set(self._names)) == len(self._names) == len(robot.joint_names):
            raise InputError(f"topic.joint_names needs one name for each of {robot.joint_names}")
        grippers = [arm.grip[0].joint for arm in robot.arms if len(arm.grip) == 1]
        if topic.gripper_scale != 1 and not grippers:
            raise InputError(f"topic.gripper_scale is for a gripper, and {robot.name} has a hand")
        self._scales = np.where(np.isin(robot.joint_names, grippers), topic.gripper_scale, 1.0)
        speeds = MotionLimiter(robot).speed * np.where(Grips(robot).mask, 1, settings.guard.speed)
        self._speeds = (speeds * self._scales).tolist() if topic.send_speeds else []
        prefix = "sim" if settings.arm == "sim" else "arm"
        self._states = node.resolve_topic_name(f"{prefix}/joint_states")
        self.trouble = f"nothing on {self._states}"
        self._out = node.create_publisher(
            JointState, f"{prefix}/joint_command", qos.NEWEST_RELIABLE
        )

    def listen(self, callback: Callable[[ArmState], None]) -> None:
        def receive(message: JointState) -> None:
            try:
                positions = joints_to_vector(message, self._names) / self._scales
            except InputError as error:
                self.trouble = f"on {self._states}, {error}"
            else:
                self.trouble = f"on {self._states}"
                callback(ArmState(stamp_to_seconds(message.header.stamp), positions))

        self._node.create_subscription(JointState, self._states, receive, qos.RECENT)

    def send(self, positions: Array) -> None:
        header = Header(stamp=self._node.get_clock().now().to_msg())
        message = vector_to_joints(positions * self._scales, self._names, header)
        message.velocity = self._speeds
        self._out.publish(message)

    def poll(self) -> None:
        """Topics have no link to lose, no lease and no emergency stop."""

    def acquire(self) -> None: ...

    def halt(self, engaged: bool) -> None: ...

    def release(self) -> None: ...

    def close(self) -> None: ...
