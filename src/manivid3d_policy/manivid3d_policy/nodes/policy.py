"""The policy node: `aligned` in; `joint_command` out, with the frame's capture stamp."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from manivid3d_msgs.msg import AlignedCloud

from manivid3d_core.errors import InputError
from manivid3d_core.messages import wire
from manivid3d_core.ros.bundle import declare_bundle
from manivid3d_core.ros.inbox import Inbox
from manivid3d_core.ros.main import run
from manivid3d_core.ros.parameters import declare
from manivid3d_perception.io.aligned import named, scene_of
from manivid3d_perception.io.joints import plausible
from manivid3d_perception.scene import Scene
from manivid3d_perception.scene.goal import pointers, roles_for
from manivid3d_policy.agent import agent_for, open_bundle
from manivid3d_policy.nodes.acting import ActingNode, PolicyNodeSettings
from manivid3d_policy.nodes.choosing import Choosing
from manivid3d_policy.runner import Runner


class CloudPolicySettings(PolicyNodeSettings):
    replay: bool = False
    """The frames are a bag's, so no arm answers the commands. `bringup replay:=BAG` sets it."""
    pick: tuple[float, ...] = ()
    """For `autostart`, the task's first object: a pixel [u, v], or [x, y, z] in the base frame."""
    place: tuple[float, ...] = ()
    """The same for its second object."""


class PolicyNode(ActingNode):
    def __init__(self) -> None:
        super().__init__()
        folder = declare_bundle(self)
        settings = declare(self, CloudPolicySettings())
        self._replays = settings.replay
        torch.set_num_threads(1)
        self._agent = agent = agent_for(open_bundle(folder))
        align, pick, place = agent.bundle.settings.align, settings.pick, settings.place
        pointers(align, *named(pick, place))
        # A rehearsal loads the kernels, so that the first command is not late.
        self._kinds = align.slots
        objects = (np.array(agent.bundle.robot.workspace, np.float32),) * self._kinds
        for eye in None, np.array([-1.0, 0, 1]):  # From behind the arm, the agent scouts.
            rehearsal = Runner(agent_for(agent.bundle), settings.max_gap)
            rehearsal.targets(0.0, Scene(objects, eye=eye), agent.control.home)
        self._serve(
            agent.bundle,
            Runner(agent, settings.max_gap),
            settings.autostart,
            "aligned",
            pick,
            place,
        )
        base = self._robot.links[0].name
        self._choosing = Choosing(
            self, len(roles_for(align)), partial(pointers, align), base, lambda: self._runs.running
        )
        Inbox(self, self._health).subscribe(AlignedCloud, "aligned", self._on_frame)
        self.get_logger().info("ready")

    def _choose(self, pick: Sequence[float], place: Sequence[float]) -> None:
        self._choosing.begin(pick, place)

    def _on_frame(self, frame: AlignedCloud) -> None:
        idles, choosing = self._idles(), self._choosing  # `autostart` may make a new choice here.
        is_ours = choosing.is_answered_by(frame)
        if idles:
            return
        if not is_ours:
            self._health.hold("waiting for align to choose the goal's objects")
            return
        self._runs.progress.confidence = frame.confidence
        if frame.choice_refused:
            self._runs.fail(frame.choice_fault)
        else:
            if not frame.aligned:
                self._health.hold(f"alignment is refused: {frame.reason}")
            elif frame.choice_fault:
                self._health.hold(frame.choice_fault)
            self._act(frame)
        # A run that is merely interrupted leaves the clicked objects to the next.
        choosing.keeps = choosing.by_click and not (frame.choice_fault or self._runner.done)

    def _act(self, frame: AlignedCloud) -> None:
        if not (frame.aligned or frame.joints.name):
            return  # nothing says where the arm is, so leave the hold to the driver
        robot, header = self._robot, frame.header
        if header.frame_id != robot.links[0].name:
            raise InputError(f"its frame is {header.frame_id!r}, not {robot.links[0].name!r}")
        joints = plausible(robot, wire.joints_to_vector(frame.joints, robot.joint_names))
        scene = scene_of(frame, self._kinds)
        if scene is None and self._starting and (frame.choice.pick or frame.choice.place):
            return  # The goal may yet be refused, and even a hold can make the fingers squeeze.
        self._agent.expect(frame.provisional, not (self._replays or self._runs.driver.is_dry_run))
        self._command(header, scene, joints)


def main() -> int:
    return run(PolicyNode)
