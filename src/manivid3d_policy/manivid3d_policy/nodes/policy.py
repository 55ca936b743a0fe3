"""The policy node: `aligned` in; `joint_command` out, with the frame's capture stamp."""

import numpy as np
import torch
from manivid3d_msgs.msg import AlignedCloud
from pydantic import Field
from rclpy.node import Node
from sensor_msgs.msg import JointState

from manivid3d_core.errors import InputError
from manivid3d_core.ros import messages, qos
from manivid3d_core.ros.bundle import declare_bundle
from manivid3d_core.ros.inbox import Inbox
from manivid3d_core.ros.main import run
from manivid3d_core.ros.parameters import declare
from manivid3d_core.ros.sensors import cloud_to_points
from manivid3d_core.settings import Settings
from manivid3d_perception.joints import plausible
from manivid3d_perception.nodes.preprocessed import bounded
from manivid3d_policy.agent import PointCloudAgent
from manivid3d_policy.pilot import Pilot


class PolicyNodeSettings(Settings):
    max_gap: float = Field(0.5, gt=0)
    """Seconds between frames after which the agent forgets the scene; at least two actions."""


class PolicyNode(Node):
    def __init__(self) -> None:
        super().__init__("policy")
        folder = declare_bundle(self)
        settings = declare(self, PolicyNodeSettings())
        torch.set_num_threads(1)
        agent = PointCloudAgent.load(folder)
        self._robot = agent.bundle.robot
        # A rehearsal loads the kernels, so that the first command is not late.
        scene = np.array(self._robot.workspace, np.float32)
        Pilot(agent, settings.max_gap).targets(0.0, scene, agent.control.home)
        self._pilot = Pilot(agent, settings.max_gap)
        self._commands = self.create_publisher(JointState, "joint_command", qos.NEWEST_RELIABLE)
        Inbox(self).subscribe(AlignedCloud, "aligned", self._on_frame)
        self.get_logger().info("ready")

    def _on_frame(self, frame: AlignedCloud) -> None:
        if not (frame.aligned or frame.joints.name):
            return  # nothing says where the arm is, so leave the hold to the driver
        robot, header = self._robot, frame.header
        if header.frame_id != robot.links[0].name:
            raise InputError(f"its frame is {header.frame_id!r}, not {robot.links[0].name!r}")
        joints = plausible(robot, messages.joints_to_vector(frame.joints, robot.joint_names))
        scene = bounded("the cloud", cloud_to_points(frame.points)) if frame.aligned else None
        targets = self._pilot.targets(messages.stamp_to_seconds(header.stamp), scene, joints)
        if targets is not None:
            self._commands.publish(messages.vector_to_joints(targets, robot.joint_names, header))


def main() -> int:
    return run(PolicyNode)
