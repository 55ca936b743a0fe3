"""The play node: a bag's camera and joints, and its clock, in place of a camera and a driver."""

import time
from pathlib import Path

from pydantic import Field
from rclpy.clock import Clock
from rclpy.clock_type import ClockType
from rclpy.node import Node
from rclpy.time import Time
from rosgraph_msgs.msg import Clock as ClockMessage
from sensor_msgs.msg import CompressedImage, JointState

from manivid3d_core.errors import InputError
from manivid3d_core.ros import qos
from manivid3d_core.ros.bundle import declare_choice
from manivid3d_core.ros.health import Health
from manivid3d_core.ros.main import request_stop, run
from manivid3d_core.ros.parameters import declare
from manivid3d_perception.bags.bag import CLOUD, COMPRESSED, Bag
from manivid3d_perception.bags.topics import Topics, find_topics
from manivid3d_perception.nodes.camera_topics import SourceSettings, type_name

_SETTLE = 1.0  # seconds: for the nodes to find each other, and to answer the last frame
_LONGEST_GAP = 2.0
# Seconds; playback does not catch up after a longer stall, as the nodes would skip frames.
_MOST_LATE = 0.05


class PlaySettings(SourceSettings):
    file: str = ""
    """An MCAP or SQLite bag, or a bag's folder."""
    speed: float = Field(1.0, gt=0, le=100)
    """Seconds of the bag per second."""
    frames_topic: str = ""
    """The bag's depth images or clouds. Empty: the only likely ones."""
    info_topic: str = ""
    """The bag's CameraInfo. Empty: the one beside the images."""
    image_topic: str = ""
    """The bag's colour images. Empty: those that our recorder noted, if any."""
    joints_topic: str = ""
    """The bag's joint states, with commas between several topics. Empty: the only likely ones."""
    awaits: str = ""
    """A node that must appear before the bag starts. The live page's does when a page opens."""


class PlayNode(Node):
    def __init__(self) -> None:
        super().__init__("play")
        task, policy = declare_choice(self, default="")
        self._settings = settings = declare(self, PlaySettings())
        bag = Bag(Path(settings.file).expanduser())
        if task or policy:
            self._warn_of_another_bundle(bag, {"task": task, "policy": policy})
        given = Topics(
            settings.frames_topic,
            settings.info_topic,
            settings.joints_topic,
            image=settings.image_topic,
        )
        topics = find_topics(bag, given)
        kind, topic = settings.frames()
        if bag.topics[topics.frames] == COMPRESSED and settings.source == "depth":
            kind = CompressedImage
        if bag.topics[topics.frames] != type_name(kind):
            argument = "cloud_topic" if bag.topics[topics.frames] == CLOUD else "depth_topic"
            raise InputError(f"replay this bag with {argument}:={topics.frames}")
        self._frames = topics.frames
        joints = self.create_publisher(JointState, "joint_states", qos.RECENT.depth)
        self._out = dict.fromkeys(topics.joint_topics, joints)
        self._out[topics.frames] = self.create_publisher(kind, topic, qos.NEWEST_RELIABLE)
        for kind, topic in settings.info():
            self._out[topics.info] = self.create_publisher(kind, topic, qos.NEWEST_RELIABLE)
        for kind, topic in settings.colour() if topics.image else ():
            self._out[topics.image] = self.create_publisher(kind, topic, qos.NEWEST_RELIABLE)
        self._time = self.create_publisher(ClockMessage, "/clock", 10)
        self._entries = (entry for entry in bag.entries() if entry.topic in self._out)
        self._next = next(self._entries, None)
        self._due: float | None = None
        self._health = Health(self)
        self.create_timer(0.002, self._tick, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def _warn_of_another_bundle(self, bag: Bag, ours: dict[str, str]) -> None:
        noted = {name: bag.notes.get("policy", ours).get(name, "") for name in ours}
        if any(noted[name] != value for name, value in ours.items() if value or name == "policy"):
            arguments = " ".join(f"{name}:={value}" for name, value in noted.items() if value)
            self.get_logger().warning(f"the bag was recorded with other arguments: {arguments}")

    def _tick(self) -> None:
        now = time.monotonic()
        if self._due is None:
            if not self._pipeline_is_up():
                self._health.hold("waiting for preprocess, align and policy")
            elif (awaited := self._settings.awaits) and not self._is_up(awaited):
                self._health.hold(f"waiting for the node {awaited}")
            else:
                self._due = now + _SETTLE
            return
        while now >= self._due:
            if (entry := self._next) is None:
                request_stop()
                return
            self._time.publish(ClockMessage(clock=Time(nanoseconds=entry.time).to_msg()))
            self._out[entry.topic].publish(entry.data)
            if entry.topic == self._frames:
                self._health.done(message="playing")
            self._next = next(self._entries, None)
            if self._next is None:
                self._due = time.monotonic() + _SETTLE
            else:
                gap = min(max((self._next.time - entry.time) / 1e9, 0.0), _LONGEST_GAP)
                self._due = max(self._due, now - _MOST_LATE) + gap / self._settings.speed

    def _is_up(self, name: str) -> bool:
        return (name, self.get_namespace()) in self.get_node_names_and_namespaces()

    def _pipeline_is_up(self) -> bool:
        # Each node advertises its output once it is ready.
        outputs = ("preprocessed", "aligned", "joint_command")
        ready = all(self.count_publishers(self.resolve_topic_name(name)) for name in outputs)
        return ready and bool(self._out[self._frames].get_subscription_count())


def main() -> int:
    return run(PlayNode)
