"""The plug-in for `arm:=ros2_control`."""

from collections.abc import Callable
from posixpath import dirname, join

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64, String

from manivid3d_core.arrays import Array
from manivid3d_core.ros import qos
from manivid3d_description.model import Robot
from manivid3d_driver.arm import Arm, ArmError, ArmState
from manivid3d_driver.nodes.joint_reader import JointReader
from manivid3d_driver.nodes.ros2_control.gripper import Gripper
from manivid3d_driver.nodes.ros2_control.manager import Controller, Manager
from manivid3d_driver.nodes.ros2_control.model_check import mismatch
from manivid3d_driver.nodes.ros2_control.polled import Polled
from manivid3d_driver.nodes.ros2_control.settings import (
    Ros2ControlArmSettings,
    gripper_ends,
    gripper_slot,
    joint_map,
)
from manivid3d_driver.nodes.ros2_control.streams import ForwardStream, Stream, TrajectoryStream

_RENAME = "set the driver's ros2_control.prefix, .renames or .gripper_joint, or give an arm_preset"


class Ros2ControlArm(Arm):
    """Finds the active controllers that command the robot's joints, and never switches any.

    Control is lost as soon as any of them changes, because a controller drops commands silently.
    """

    Settings = Ros2ControlArmSettings

    def __init__(self, robot: Robot, settings: Ros2ControlArmSettings, node: Node) -> None:
        self._robot, self._node, self._rate = robot, node, settings.rate
        self._settings = own = settings.ros2_control
        self.simulated = own.simulated
        self._joints, self._slot = joint_map(robot, own), gripper_slot(robot)
        topics = [own.located(topic) for topic in own.states]
        gripper_topics = [own.located(topic) for topic in own.gripper_states] or topics
        self._reader = JointReader(
            node, robot, self._joints, topics, gripper_topics, settings.arm_timeout, True
        )
        self._manager = Manager(node, own.located(own.manager), own.controllers)
        self._streams: dict[tuple[str, bool, tuple[str, ...]], Stream] = {}
        self._grippers: dict[str, Gripper] = {}
        self._route: list[tuple[Stream, list[int]]] = []  # each with its joints' places in ours
        self._gripper: Gripper | None = None
        self._in_control = False
        self._speed_scaling: float | None = None
        self._states = {topic: Polled(node, JointState, topic) for topic in self._reader.topics}
        scaling = own.speed_scaling
        self._scalings = Polled(node, Float64, own.located(scaling)) if scaling else None
        self._callback: Callable[[ArmState], None] = lambda _: None
        self._mismatch: str | None = None
        self._description = join(dirname(own.located(own.manager)), "robot_description")
        node.create_subscription(String, self._description, self._compare_model, qos.LATCHED)

    def listen(self, callback: Callable[[ArmState], None]) -> None:
        self._callback = callback

    def poll(self) -> None:
        self._read()
        self._manager.poll()
        try:
            # Looking before `acquire` gives the two ends time to discover each other.
            if self._find() != (self._route, self._gripper):
                raise ArmError("the arm's controllers have been switched")
            if self._gripper and self._in_control:
                self._gripper.poll(self._now())
        except ArmError:
            if self._in_control:
                self.release()
                raise

    def acquire(self) -> None:
        self._route, self._gripper = self._find()
        self.halt(True)
        self._in_control = True

    def send(self, positions: Array) -> None:
        if not self._in_control:
            return
        now, theirs = self._now(), self._joints.to_arm(positions)
        for stream, slots in self._route:
            stream.send(now, theirs[slots])
        if self._gripper:
            self._gripper.command(now, float(theirs[self._slot]))

    def halt(self, engaged: bool) -> None:
        """ros2_control has no emergency stop, but a gripper's goal may still be waiting."""
        if self._gripper:
            self._gripper.reset()

    def release(self) -> None:
        self._in_control = False

    def _now(self) -> float:
        return float(self._node.get_clock().now().nanoseconds / 1e9)

    def _compare_model(self, urdf: String) -> None:
        self._mismatch = mismatch(self._robot, self._joints.names, urdf.data)

    def _read(self) -> None:
        for message in self._scalings.take() if self._scalings else ():
            self._speed_scaling = message.data
        state = None
        for topic, states in self._states.items():
            for message in states.take():
                state = self._reader.read(topic, message) or state
        self.trouble = self._reader.trouble
        if state:
            for gripper in self._grippers.values():
                gripper.reading = float(self._joints.to_arm(state.positions)[self._slot])
            self._callback(state)

    def _find(self) -> tuple[list[tuple[Stream, list[int]]], Gripper | None]:
        """The way to every joint. `ArmError` says why there is none."""
        if not self._manager.present:
            raise ArmError(
                f"nothing publishes {self._manager.topic}; start the arm's driver, which needs "
                "ros2_control 4.28 or later"
            )
        if self._mismatch is None and self._node.count_publishers(self._description):
            raise ArmError(f"the arm's model has not yet arrived on {self._description}")
        if self._mismatch:
            raise ArmError(self._mismatch)
        if self._settings.speed_scaling and not self._speed_scaling:
            topic = self._settings.located(self._settings.speed_scaling)
            raise ArmError(
                f"nothing has arrived on {topic}; is this the right preset?"
                if self._speed_scaling is None
                else "the arm is in a protective stop, or its program is not running"
            )
        names, controllers = self._joints.names, list((self._manager.controllers or {}).values())
        chosen = [c for c in controllers if c.active and c.takes_positions and c.known]
        chosen = [each for each in chosen if set(each.joints) & set(names)]
        commanded = [joint for each in chosen for joint in each.joints]
        if sorted(commanded) != sorted(set(commanded) & set(names)):
            raise ArmError(
                f"{_listed(chosen)}, but the robot has {', '.join(names)}, each of which needs "
                f"one controller; {_RENAME}"
            )
        missing = [name for name in names if name not in commanded]
        action = ""
        if self._slot is not None and (joint := names[self._slot]) in missing:
            action = self._gripper_action(joint, controllers)
            missing = [name for name in missing if name != joint or not action]
        if missing:
            raise ArmError(_why_not_commanded(missing, controllers))
        route = [(self._stream(c), [names.index(joint) for joint in c.joints]) for c in chosen]
        gripper = self._gripper_at(action) if action else None
        if deaf := [s.publisher.topic_name for s, _ in route if not _is_heard(s)]:
            raise ArmError(f"no controller listens on {', '.join(deaf)}")
        if gripper and not gripper.ready:
            raise ArmError(f"the gripper's action {gripper.name} has no server; start its driver")
        return route, gripper

    def _gripper_action(self, joint: str, controllers: list[Controller]) -> str:
        """An inactive controller still accepts goals, so its action does not count."""
        if given := self._settings.gripper_action:
            action = self._settings.located(given)
            for each in controllers:
                if each.path == dirname(action) and not each.active:
                    raise ArmError(_inactive([each]))
            return action
        own = [c for c in controllers if c.active and c.parameters.get("joint") == joint]
        return f"{own[0].path}/gripper_cmd" if own else ""

    def _stream(self, controller: Controller) -> Stream:
        node, path, joints = self._node, controller.path, controller.joints
        if (key := (path, controller.follows_trajectories, tuple(joints))) not in self._streams:
            self._streams[key] = (
                TrajectoryStream(node, path, joints, self._rate)
                if controller.follows_trajectories
                else ForwardStream(node, path)
            )
        return self._streams[key]

    def _gripper_at(self, action: str) -> Gripper:
        if action not in self._grippers:
            assert self._slot is not None
            ours = np.array(gripper_ends(self._robot))[:, None]
            shut, opened = self._joints.to_arm(ours)[:, self._slot].tolist()
            joint = self._joints.names[self._slot]
            gripper = Gripper(self._node, action, joint, (shut, opened), self._settings)
            self._grippers[action] = gripper
        return self._grippers[action]


def _is_heard(stream: Stream) -> bool:
    return bool(stream.publisher.get_subscription_count())


def _claims(controller: Controller) -> list[str]:
    return controller.joints or [joint for joint in [controller.parameters.get("joint")] if joint]


def _listed(controllers: list[Controller]) -> str:
    return "; ".join(f"{each.name} commands {', '.join(_claims(each))}" for each in controllers)


def _inactive(controllers: list[Controller]) -> str:
    return (
        f"{' or '.join(each.name for each in controllers)} is inactive, as after a protective "
        "stop or an error of the hardware; put that right, and activate it"
    )


def _why_not_commanded(missing: list[str], controllers: list[Controller]) -> str:
    related = [each for each in controllers if set(_claims(each)) & set(missing)]
    if other := [each.name for each in related if each.active and not each.takes_positions]:
        return (
            f"{other[0]} takes no positions; switch to a joint_trajectory_controller or a forward "
            "position controller"
        )
    if inactive := [c for c in related if not c.active and (c.takes_positions or not c.joints)]:
        return _inactive(inactive)
    if silent := [each.name for each in controllers if not each.known]:
        return f"{', '.join(silent)} has not yet said which joints it commands"
    found = _listed([each for each in controllers if _claims(each)]) or "none commands any joint"
    return f"no controller commands {', '.join(missing)} ({found}); {_RENAME}"
