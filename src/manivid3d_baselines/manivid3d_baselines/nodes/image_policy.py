"""The policy node for colour: `camera/image` and `joint_states` in; `joint_command` out."""

from typing import Literal

import numpy as np
import torch
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from manivid3d_baselines.images.agent import ImageAgent
from manivid3d_core.bundles import Manifest
from manivid3d_core.errors import InputError
from manivid3d_core.messages import wire
from manivid3d_core.ros import qos
from manivid3d_core.ros.bundle import declare_bundle
from manivid3d_core.ros.inbox import Inbox
from manivid3d_core.ros.main import run
from manivid3d_core.ros.parameters import declare
from manivid3d_perception.io.intake import colour_frame
from manivid3d_perception.nodes.camera_topics import SourceSettings
from manivid3d_perception.nodes.pairing import Pairing, PairingSettings
from manivid3d_policy.nodes.acting import ActingNode, PolicyNodeSettings
from manivid3d_policy.runner import BaseRunner


class ImagePolicySettings(PairingSettings, PolicyNodeSettings):
    camera_qos: Literal["best_effort", "reliable"] = "best_effort"
    """best_effort matches any publisher. reliable loses no large frame, but needs the same."""
    rectified: bool = False
    """The image is already undistorted, so the CameraInfo's P applies, not K."""
    allow_repeats: bool = False
    """Take identical images for a still scene, not a frozen camera. For noiseless simulators."""


class ImagePolicyNode(ActingNode):
    def __init__(self) -> None:
        super().__init__()
        folder = declare_bundle(self)
        self._settings = settings = declare(self, ImagePolicySettings())
        torch.set_num_threads(1)
        if not Manifest.read(folder).sees_colour:
            raise InputError(f"{folder} holds a policy for depth, which the policy node runs")
        self._agent = agent = ImageAgent.load(folder)
        if (image := agent.bundle.settings.image).depth:
            raise InputError(f"{folder} holds an RGB-D policy, and this node reads colour alone")
        # A trial step loads the kernels, so that the first command is not late.
        blank = np.zeros((3, image.size, image.size), np.uint8)
        BaseRunner(agent.bundle.new_agent(), settings.max_gap).targets(
            0.0, blank, agent.control.home
        )
        runner = BaseRunner(agent, settings.max_gap)
        self._serve(agent.bundle, runner, settings.autostart, "camera/image")
        self._info: CameraInfo | None = None
        self._previous: Image | None = None
        self._inbox = inbox = Inbox(self, self._health)
        self._pairing = Pairing(self, inbox, self._robot, settings, self._on_frame)
        profile = SourceSettings(camera_qos=settings.camera_qos).profile()
        inbox.subscribe(CameraInfo, "camera/camera_info", self._on_info, qos.NEWEST)
        inbox.subscribe(Image, "camera/image", self._pairing.add, profile)
        self.get_logger().info("ready")

    def _on_info(self, info: CameraInfo) -> None:
        self._info = info

    def _on_frame(self, image: Image) -> None:
        before, self._previous, stamp = self._previous, image, image.header.stamp
        if self._idles():
            return
        with self._inbox.dropping("an image"):
            joints = self._pairing.history.at(wire.stamp_to_seconds(stamp))
            frame = self._agent.perceive(colour_frame(image, self._info, self._settings.rectified))
            if frame is None:
                self._health.hold(self._agent.holding)
            elif before and before.data == image.data and not self._settings.allow_repeats:
                raise InputError("it is the same as the last, so the camera is frozen")
            self._command(Header(stamp=stamp, frame_id=self._robot.links[0].name), frame, joints)


def main() -> int:
    return run(ImagePolicyNode)
