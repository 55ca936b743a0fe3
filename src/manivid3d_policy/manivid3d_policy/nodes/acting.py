"""What every policy node does, whatever it sees: goals in, and `joint_command` out."""

from pydantic import Field
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Header

from manivid3d_core.arrays import Array
from manivid3d_core.ros import messages, qos
from manivid3d_core.ros.health import Health
from manivid3d_core.settings import Settings
from manivid3d_policy.bundle import AnyBundle
from manivid3d_policy.nodes.goals import Goals
from manivid3d_policy.pilot import BasePilot

_IDLE = "no task is running"


class PolicyNodeSettings(Settings):
    max_gap: float = Field(0.5, gt=0)
    """Seconds between frames after which the agent forgets the scene; at least two actions."""
    autostart: bool = False
    """Act from the start, and for good, rather than while a goal on run_task lasts."""


class ActingNode(Node):
    def __init__(self) -> None:
        super().__init__("policy")

    def destroy_node(self) -> None:
        self._goals.close()
        super().destroy_node()

    def _serve(self, bundle: AnyBundle, pilot: BasePilot, autostart: bool, frames: str) -> None:
        """Call it once. `frames` is the topic that silence is blamed on."""
        self._robot, self._pilot = bundle.robot, pilot
        self._commands = self.create_publisher(JointState, "joint_command", qos.RECORDED)
        self._autostart, self._starting = autostart, False
        self._health = Health(self, expects=frames)
        self._goals = Goals(self, bundle.task, self._health, self._on_start, busy=autostart)

    def _on_start(self) -> None:
        self._pilot.restart()
        self._starting = True
        self._health.hold("waiting for a frame")

    def _idles(self) -> bool:
        if idle := not (self._autostart or self._goals.active):
            self._health.hold(_IDLE)
        return idle

    def _command(self, header: Header, scene: Array | None, joints: Array) -> None:
        """Act on a frame, if an action is due. No scene means hold."""
        captured = messages.stamp_to_seconds(header.stamp)
        if (targets := self._pilot.targets(captured, scene, joints)) is None:
            return
        if self._starting:  # so that a recording shows where the agent forgot the scene
            self._starting, header = False, Header(stamp=header.stamp, frame_id="start")
        self._commands.publish(messages.vector_to_joints(targets, self._robot.joint_names, header))
        if scene is not None:
            self._goals.progress.steps += 1
            self._health.done(captured)
