"""An arm behind two topics, as the simulator's is."""

from collections.abc import Callable, Sequence

from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Header

from manivid3d_airbot_driver.arm import ArmState
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.ros import qos
from manivid3d_core.ros.messages import joints_to_vector, stamp_to_seconds, vector_to_joints


class TopicArm:
    """Reads `arm/joint_states` and writes `arm/joint_command`, with joints matched by name."""

    def __init__(self, node: Node, names: Sequence[str]) -> None:
        self._node, self._names = node, names
        self._commands = node.create_publisher(JointState, "arm/joint_command", qos.NEWEST_RELIABLE)

    def listen(self, callback: Callable[[ArmState], None]) -> None:
        def receive(message: JointState) -> None:
            try:
                positions = joints_to_vector(message, self._names)
            except InputError as error:
                logger = self._node.get_logger()
                logger.warning(f"ignored a state of the arm: {error}", throttle_duration_sec=5.0)
            else:
                callback(ArmState(stamp_to_seconds(message.header.stamp), positions))

        self._node.create_subscription(JointState, "arm/joint_states", receive, qos.RECENT)

    def send(self, positions: Array) -> None:
        header = Header(stamp=self._node.get_clock().now().to_msg())
        self._commands.publish(vector_to_joints(positions, self._names, header))
