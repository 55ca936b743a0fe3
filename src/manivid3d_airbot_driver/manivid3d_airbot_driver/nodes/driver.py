"""The driver node: `joint_command` in; `joint_states` and `/diagnostics` out."""

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock
from rclpy.clock_type import ClockType
from rclpy.node import Node
from sensor_msgs.msg import JointState

from manivid3d_airbot_driver.arm import Arm, ArmState
from manivid3d_airbot_driver.driver import Driver, DriverSettings
from manivid3d_airbot_driver.nodes.topic_arm import TopicArm
from manivid3d_core.errors import InputError
from manivid3d_core.ros import messages, qos
from manivid3d_core.ros.main import run
from manivid3d_core.ros.parameters import declare
from manivid3d_description.model import find_robot


class DriverNode(Node):
    def __init__(self) -> None:
        super().__init__("driver")
        settings = declare(self, DriverSettings())
        self._robot = find_robot(settings.robot)
        arm: Arm = TopicArm(self, self._robot.joint_names)
        self._driver = Driver(arm, settings, self._now)
        self._rejected, self._last_rejection = 0, ""
        self._reported: str | None = ""
        self._states = self.create_publisher(JointState, "joint_states", qos.RECENT.depth)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        arm.listen(self._on_state)
        self.create_subscription(JointState, "joint_command", self._on_command, qos.NEWEST)
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # the watchdog must outlive a time jump
        self.create_timer(1 / settings.rate, self._tick, clock=steady)
        self.create_timer(1.0, self._report, clock=steady)

    def destroy_node(self) -> None:
        self._driver.hold("the driver is shutting down")
        self._report()
        super().destroy_node()

    def _now(self) -> float:
        return float(self.get_clock().now().nanoseconds / 1e9)

    def _on_state(self, state: ArmState) -> None:
        self._driver.observe(state)
        header = messages.make_header(state.stamp)
        names = self._robot.joint_names
        self._states.publish(messages.vector_to_joints(state.positions, names, header))

    def _on_command(self, message: JointState) -> None:
        try:
            target = messages.joints_to_vector(message, self._robot.joint_names)
            self._driver.command(messages.stamp_to_seconds(message.header.stamp), target)
        except InputError as error:
            self._rejected, self._last_rejection = self._rejected + 1, str(error)
            self.get_logger().warning(f"rejected a command: {error}", throttle_duration_sec=5.0)

    def _tick(self) -> None:
        self._driver.tick()
        if self._driver.holding != self._reported:
            self._report()

    def _report(self) -> None:
        self._reported = reason = self._driver.holding
        status = DiagnosticStatus(
            level=DiagnosticStatus.WARN if reason else DiagnosticStatus.OK,
            name=self.get_fully_qualified_name(),
            message=f"holding: {reason}" if reason else "following commands",
            hardware_id=self._robot.name,
            values=[
                KeyValue(key="rejected_commands", value=str(self._rejected)),
                KeyValue(key="last_rejection", value=self._last_rejection),
            ],
        )
        header = messages.make_header(self._now())
        self._diagnostics.publish(DiagnosticArray(header=header, status=[status]))


def main() -> int:
    return run(DriverNode)
