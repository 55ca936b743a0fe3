"""The policy node: `aligned` in; `joint_command` out, with the frame's capture stamp."""

import numpy as np
import torch
from manivid3d_msgs.msg import AlignedCloud
from pydantic import Field
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Header

from manivid3d_core.errors import InputError
from manivid3d_core.ros import messages, qos
from manivid3d_core.ros.bundle import declare_bundle
from manivid3d_core.ros.health import Health
from manivid3d_core.ros.inbox import Inbox
from manivid3d_core.ros.main import run
from manivid3d_core.ros.parameters import declare
from manivid3d_core.settings import Settings
from manivid3d_core.wire import cloud_to_scene
from manivid3d_perception.joints import plausible
from manivid3d_perception.nodes.preprocessed import bounded
from manivid3d_policy.agent import agent_for, open_bundle
from manivid3d_policy.nodes.goals import Goals
from manivid3d_policy.pilot import Pilot

_IDLE = "no task is running"


class PolicyNodeSettings(Settings):
    max_gap: float = Field(0.5, gt=0)
    """Seconds between frames after which the agent forgets the scene; at least two actions."""
    autostart: bool = False
    """Act from the start, and for good, rather than while a goal on run_task lasts."""


class PolicyNode(Node):
    def __init__(self) -> None:
        super().__init__("policy")
        folder = declare_bundle(self)
        settings = declare(self, PolicyNodeSettings())
        torch.set_num_threads(1)
        agent = agent_for(open_bundle(folder))
        self._robot = agent.bundle.robot
        # A rehearsal loads the kernels, so that the first command is not late.
        slots = agent.bundle.settings.align.slots
        rows = [(*corner, slot) for corner in self._robot.workspace for slot in range(slots)]
        scene = np.array(rows, np.float32)[:, : 3 + (slots > 1)]
        Pilot(agent, settings.max_gap).targets(0.0, scene, agent.control.home)
        self._pilot = Pilot(agent, settings.max_gap)
        self._commands = self.create_publisher(JointState, "joint_command", qos.RECORDED)
        self._autostart, self._starting = settings.autostart, False
        self._health = Health(self, expects="aligned")
        task = agent.bundle.task
        self._goals = Goals(self, task, self._health, self._on_start, busy=settings.autostart)
        Inbox(self, self._health).subscribe(AlignedCloud, "aligned", self._on_frame)
        self.get_logger().info("ready")

    def destroy_node(self) -> None:
        self._goals.close()
        super().destroy_node()

    def _on_start(self) -> None:
        self._pilot.restart()
        self._starting = True
        self._health.hold("waiting for a frame")

    def _on_frame(self, frame: AlignedCloud) -> None:
        if not (self._autostart or self._goals.active):
            self._health.hold(_IDLE)
            return
        if not frame.aligned:
            self._health.hold(f"alignment is refused: {frame.reason}")
        self._act(frame)
        self._goals.progress.confidence = frame.confidence

    def _act(self, frame: AlignedCloud) -> None:
        if not (frame.aligned or frame.joints.name):
            return  # nothing says where the arm is, so leave the hold to the driver
        robot, header = self._robot, frame.header
        if header.frame_id != robot.links[0].name:
            raise InputError(f"its frame is {header.frame_id!r}, not {robot.links[0].name!r}")
        joints = plausible(robot, messages.joints_to_vector(frame.joints, robot.joint_names))
        scene = bounded("the cloud", cloud_to_scene(frame.points)) if frame.aligned else None
        captured = messages.stamp_to_seconds(header.stamp)
        if (targets := self._pilot.targets(captured, scene, joints)) is None:
            return
        if self._starting:  # so that a recording shows where the agent forgot the scene
            self._starting, header = False, Header(stamp=header.stamp, frame_id="start")
        self._commands.publish(messages.vector_to_joints(targets, robot.joint_names, header))
        if frame.aligned:
            self._goals.progress.steps += 1
            self._health.done(captured)


def main() -> int:
    return run(PolicyNode)
