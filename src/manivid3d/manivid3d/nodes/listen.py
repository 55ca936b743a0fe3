"""The doctor's look at the ROS graph: the camera's topics, the arm's, and every node's health."""

import os
import time
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.node import Node
from rclpy.qos import QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, JointState, PointCloud2

from manivid3d import graph
from manivid3d.driver_settings import driver_settings
from manivid3d.findings import Finding, check
from manivid3d.nodes.client import Client, client
from manivid3d_core.bundles import Manifest
from manivid3d_core.errors import InputError
from manivid3d_core.messages import wire
from manivid3d_core.messages.compressed_depth import TRANSPORTS
from manivid3d_core.ros import qos
from manivid3d_core.ros.processes import installed
from manivid3d_description.stored import bundle_robot
from manivid3d_driver.arm import ArmError, ArmState
from manivid3d_driver.arms import open_arm
from manivid3d_perception.io.intake import (
    COLOUR_IMAGES,
    ColourImages,
    Intake,
    IntakeSettings,
    colour_frame,
)
from manivid3d_perception.io.joints import RobotJoints
from manivid3d_perception.nodes.camera_topics import (
    FrameSubscription,
    SourceSettings,
    published,
    why_silent,
)
from manivid3d_perception.pipeline import NO_COLOUR
from manivid3d_perception.pose.aligner import AlignSettings
from manivid3d_policy.bundle import load_agent

_MAX_AGE = 0.3  # seconds; the driver refuses commands from older frames
_STATES = 10_000  # joint states that are kept, enough for a slow gripper beside a fast arm
_STATUS: dict[bytes, Any] = {DiagnosticStatus.OK: "ok", DiagnosticStatus.WARN: "note"}


class _TopicMonitor:
    """Counts a topic's messages, and keeps the last few."""

    def __init__(
        self, node: Node, kind: Any, topic: str, profile: QoSProfile, kept: int = 2
    ) -> None:
        self._node, self._kind, self._profile = node, kind, profile
        self.topic = node.resolve_topic_name(topic)
        self._last: deque[Any] = deque(maxlen=kept)
        self._arrivals: list[float] = []
        self._subscribe(topic)

    def _subscribe(self, topic: str) -> None:
        self._node.create_subscription(self._kind, topic, self._receive, self._profile)

    def _receive(self, message: Any) -> None:
        self._last.append(message)
        self._arrivals.append(time.time())

    def messages(self) -> list[Any]:
        if not self._last:
            why = why_silent(self._node, self._kind, self.topic, self._profile)
            raise InputError(f"{self.topic} is silent: {why}")
        return list(self._last)

    def timing(self, wall_clock: bool) -> str:
        age = self._arrivals[-1] - wire.stamp_to_seconds(self._last[-1].header.stamp)
        if wall_clock and abs(age) > _MAX_AGE:
            raise InputError(
                f"{self.topic} is stamped {abs(age):.2f} s {'ago' if age > 0 else 'ahead'}; "
                "the camera and the arm must stamp with this machine's clock"
            )
        span = self._arrivals[-1] - self._arrivals[0]
        rate = f"{(len(self._arrivals) - 1) / span:.0f} Hz" if span else "one message"
        return f"{self.topic}: {rate}" + (f", {1000 * age:.0f} ms old" if wall_clock else "")


class _FrameMonitor(_TopicMonitor):
    """The same for depth images, raw or compressed, and for clouds."""

    def __init__(self, node: Node, source: SourceSettings, topic: str) -> None:
        self._source = source
        super().__init__(node, source.frames()[0], topic, source.profile())

    def _subscribe(self, topic: str) -> None:
        self._frames = FrameSubscription(self._node, self._source, self._receive, topic=topic)

    def messages(self) -> list[Any]:
        self._kind = self._frames.kind
        return super().messages()


def listen(values: Mapping[str, str], folder: Path, seconds: float) -> Iterator[Finding]:
    """Check the graph, and command nothing. `values` are the resolved launch arguments."""
    bundle = Manifest.read(folder)
    needs_colour = AlignSettings.parse(bundle.settings.get("align", {})).needs_colour
    external = values["sim"] == "false" and not values["replay"]
    wall_clock = values["use_sim_time"] == "false"
    source = SourceSettings.parse(
        {
            "source": "cloud" if values["cloud_topic"] else "depth",
            "camera_qos": values["camera_qos"],
        }
    )
    remapped = {topic: values[name] or topic for name, topic in graph.TOPICS.items()}
    reports: dict[str, DiagnosticStatus] = {}

    def on_report(report: DiagnosticArray) -> None:
        reports.update({status.name: status for status in report.status})

    # Only ros2_control is checked through the driver's code. An arm on topics is heard directly.
    moved = graph.own_topics(values) if values["arm"] == "ros2_control" else {}
    with client(f"doctor_{os.getpid()}", values["namespace"], moved) as own:
        node = own.node
        node.create_subscription(DiagnosticArray, "/diagnostics", on_report, qos.RECENT)
        frames = (
            _TopicMonitor(node, Image, remapped["camera/image"], source.profile())
            if bundle.sees_colour
            else _FrameMonitor(node, source, remapped[source.frames()[1]])
        )
        info = _TopicMonitor(node, CameraInfo, remapped["camera/camera_info"], qos.NEWEST)
        joints = _TopicMonitor(node, JointState, remapped["arm/joint_states"], qos.RECENT, _STATES)
        images = [
            _TopicMonitor(node, kind, remapped[topic], source.profile(), COLOUR_IMAGES)
            for kind, topic in source.colour() * needs_colour
        ]
        own.until(lambda: False, seconds)

        def new_intake() -> Intake:
            settings = IntakeSettings.parse(bundle.settings.get("preprocess", {}))
            intake = Intake(settings.updated({"cloud_axes": values["cloud_axes"] or "optical"}))
            intake.info = info.messages()[-1] if source.info() else None
            return intake

        def colour() -> str:
            if values["camera"] == "realsense":
                raise InputError(f"{NO_COLOUR}. Our RealSense node gives depth alone")
            seen, colours, intake = frames.messages(), ColourImages(), new_intake()
            for image in (image for monitor in images for image in monitor.messages()):
                colours.add(image)
            for message in seen:
                image = colours.at(wire.stamp_to_seconds(message.header.stamp))
                if intake.frame(message, image).colour is not None:
                    return "it is registered to the depth"
            raise InputError(intake.colour_fault or NO_COLOUR)

        def camera() -> str:
            seen, intake = frames.messages(), new_intake()
            for message in seen:
                intake.cloud(message)
            size = intake.camera or message  # A compressed image has no size of its own.
            return f"{frames.timing(wall_clock)}, {size.width}x{size.height}, a live scene"

        def colour_camera() -> str:
            message, agent = frames.messages()[-1], load_agent(Path(values["policy"]))
            if agent.perceive(colour_frame(message, info.messages()[-1], False)) is None:
                raise InputError(agent.holding)
            return f"{frames.timing(wall_clock)}, {message.width}x{message.height}, in colour"

        def arm() -> str:
            robot = bundle_robot(folder)
            history = RobotJoints(robot)
            for message in joints.messages():
                history.receive(message)
            history.latest()
            return f"{joints.timing(wall_clock)}, with every joint of {robot.name}"

        if external and values["camera"] != "realsense":
            yield check("camera", "frames", colour_camera if bundle.sees_colour else camera)
        if external and needs_colour:
            yield check("camera", "colour", colour, needed=not values["pick"])
        if external and values["arm"] == "topic":
            yield check("arm", "joints", arm)
        if external and values["arm"] == "ros2_control":
            yield check("arm", "controllers", lambda: _controllers(own, values, folder, seconds))
        yield check("topics", "cameras", lambda: _cameras(node), needed=False)
    for name, status in sorted(reports.items()):
        yield Finding("topics", name, _STATUS.get(status.level, "fail"), status.message)
    if not reports:
        yield Finding("topics", "nodes", "note", "none reports on /diagnostics, so none is running")


def _controllers(own: Client, values: Mapping[str, str], folder: Path, seconds: float) -> str:
    """With ros2_control, taking control only checks that every joint can be commanded."""
    settings = driver_settings(values, installed("manivid3d", "share/manivid3d/config"))
    readings: list[ArmState] = []
    arm, why = open_arm(bundle_robot(folder), settings, time.time, own.node), ""
    arm.listen(readings.append)

    def ready() -> bool:
        nonlocal why
        try:
            arm.poll()
            arm.acquire()
        except ArmError as error:
            why = str(error)
        else:
            why = "" if readings else f"no reading from the arm: {arm.trouble}"
        return not why

    if not own.until(ready, seconds):
        raise ArmError(why)
    joints = " ".join(f"{position:.3f}" for position in readings[-1].positions)
    return f"an active controller has every joint, and they read {joints}"


def _cameras(node: Node) -> str:
    topics = [name for name in published(node, Image) if "depth" in name]
    packed = [name for name in published(node, CompressedImage) if name.endswith(TRANSPORTS[0])]
    # A driver offers every image compressed too, its colour images among them.
    raw = published(node, Image)
    topics += [name for name in packed if name.removesuffix(TRANSPORTS[0]) not in raw]
    topics += published(node, PointCloud2)
    if not topics:
        raise InputError("no depth image or cloud is published")
    presets = {
        preset.get("depth_topic") or preset.get("cloud_topic"): f" (camera:={name})"
        for name, preset in graph.CAMERAS.items()
    }
    return ", ".join(topic + presets.get(topic, "") for topic in topics)
