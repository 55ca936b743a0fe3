"""The policy node: `aligned` in; `joint_command` out, with the frame's capture stamp."""

import numpy as np
import torch
from manivid3d_msgs.msg import AlignedCloud

from manivid3d_core.errors import InputError
from manivid3d_core.messages import wire
from manivid3d_core.messages.wire import cloud_to_scene
from manivid3d_core.ros.bundle import declare_bundle
from manivid3d_core.ros.inbox import Inbox
from manivid3d_core.ros.main import run
from manivid3d_core.ros.parameters import declare
from manivid3d_perception.io.joints import plausible
from manivid3d_perception.nodes.preprocessed import bounded
from manivid3d_perception.scene import Scene
from manivid3d_policy.agent import agent_for, open_bundle
from manivid3d_policy.nodes.acting import ActingNode, PolicyNodeSettings
from manivid3d_policy.runner import Runner


class CloudPolicySettings(PolicyNodeSettings):
    replay: bool = False
    """The frames are a bag's, so no arm answers the commands. `bringup replay:=BAG` sets it."""


class PolicyNode(ActingNode):
    def __init__(self) -> None:
        super().__init__()
        folder = declare_bundle(self)
        settings = declare(self, CloudPolicySettings())
        self._replays = settings.replay
        torch.set_num_threads(1)
        self._agent = agent = agent_for(open_bundle(folder))
        # A rehearsal loads the kernels, so that the first command is not late.
        self._kinds = agent.bundle.settings.align.slots
        scene = Scene((np.array(agent.bundle.robot.workspace, np.float32),) * self._kinds)
        Runner(agent_for(agent.bundle), settings.max_gap).targets(0.0, scene, agent.control.home)
        self._serve(agent.bundle, Runner(agent, settings.max_gap), settings.autostart, "aligned")
        Inbox(self, self._health).subscribe(AlignedCloud, "aligned", self._on_frame)
        self.get_logger().info("ready")

    def _on_frame(self, frame: AlignedCloud) -> None:
        if self._idles():
            return
        if not frame.aligned:
            self._health.hold(f"alignment is refused: {frame.reason}")
        self._act(frame)
        self._runs.progress.confidence = frame.confidence

    def _act(self, frame: AlignedCloud) -> None:
        if not (frame.aligned or frame.joints.name):
            return  # nothing says where the arm is, so leave the hold to the driver
        robot, header = self._robot, frame.header
        if header.frame_id != robot.links[0].name:
            raise InputError(f"its frame is {header.frame_id!r}, not {robot.links[0].name!r}")
        joints = plausible(robot, wire.joints_to_vector(frame.joints, robot.joint_names))
        scene = None
        if frame.aligned:
            scene = Scene.from_rows(bounded("the cloud", cloud_to_scene(frame.points)), self._kinds)
        self._agent.expect(frame.provisional, not (self._replays or self._runs.driver.is_dry_run))
        self._command(header, scene, joints)


def main() -> int:
    return run(PolicyNode)
