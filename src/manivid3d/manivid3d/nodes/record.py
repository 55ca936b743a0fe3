"""The record node: the camera, the joints, the alignment and the commands into one MCAP file."""

from collections import deque
from functools import partial
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from manivid3d_msgs.msg import AlignedCloud
from pydantic import Field
from rcl_interfaces.srv import GetParameters, ListParameters
from rclpy.clock import Clock
from rclpy.clock_type import ClockType
from rclpy.node import Node
from rclpy.parameter import parameter_value_to_python
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState

from manivid3d_core.ros.health import Health
from manivid3d_core.ros.main import run
from manivid3d_core.ros.parameters import declare
from manivid3d_core.ros.processes import installed
from manivid3d_core.ros.qos import RECORDED
from manivid3d_perception.bags.bag import BagWriter, Entry
from manivid3d_perception.nodes.camera_topics import FrameSubscription, SourceSettings, type_name

_FLUSH = 0.2  # seconds; what a kill can lose
_FRAMES = 30  # frames that may queue while the disk stalls
_ANYONES = QoSProfile(depth=500, reliability=ReliabilityPolicy.BEST_EFFORT)


class RecordSettings(SourceSettings):
    file: str = Field("recording.mcap", pattern=r"\.mcap$")
    """The file to make. One that exists is never overwritten."""


class RecordNode(Node):
    def __init__(self) -> None:
        super().__init__("record")
        settings = declare(self, RecordSettings())
        definitions = {
            f"manivid3d_msgs/msg/{name}": installed(
                "manivid3d_msgs", f"share/manivid3d_msgs/msg/{name}.msg"
            ).read_text()
            for name in ("Choice", "Surroundings", "AlignedCloud")
        }
        self._bag = BagWriter(Path(settings.file).expanduser(), definitions)
        self._health = Health(self, expects=settings.frames()[1], timeout=2.0)
        self._health.values["file"] = settings.file
        self._frames = FrameSubscription(self, settings, self._on_frame, _FRAMES, raw=True)
        topics = {
            "frames": self._frames.topic,
            "joints": self._record(JointState, "joint_states", _ANYONES),
            "aligned": self._record(AlignedCloud, "aligned", RECORDED),
            "commands": self._record_commands(),
        }
        for kind, topic in settings.info():
            topics["info"] = self._record(kind, topic, _ANYONES)
        for kind, topic in settings.colour():
            colour = QoSProfile(depth=_FRAMES, reliability=ReliabilityPolicy.BEST_EFFORT)
            topics["image"] = self._record(kind, topic, colour)
        self._record(JointState, "commanded/joint_states", _ANYONES)
        self._record(DiagnosticArray, "/diagnostics", _ANYONES)
        self._bag.note({"topics": topics})
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(_FLUSH, self._bag.flush, clock=steady)
        for name in ("preprocess", "align", "policy", "driver"):
            self.create_timer(1.0, _Parameters(self, name, self._bag).ask, clock=steady)
        self.get_logger().info(f"recording to {settings.file}")

    def destroy_node(self) -> None:
        self._bag.close()
        super().destroy_node()

    def _record(self, kind: Any, topic: str, profile: QoSProfile) -> str:
        name: str = self.resolve_topic_name(topic)
        write = partial(self._write, name, type_name(kind))
        self.create_subscription(kind, topic, write, profile, raw=True)
        return name

    def _record_commands(self) -> str:
        """Record the commands: all our policy's, and those of publishers that keep no history."""
        name: str = self.resolve_topic_name("joint_command")
        latest: deque[bytes] = deque(maxlen=2 * RECORDED.depth)

        def write(data: bytes) -> None:
            if data not in latest:  # Our policy's commands arrive on both subscriptions.
                latest.append(data)
                self._write(name, type_name(JointState), data)

        for profile in (RECORDED, _ANYONES):
            self.create_subscription(JointState, name, write, profile, raw=True)
        return name

    def _write(self, topic: str, kind: str, data: bytes) -> None:
        self._bag.write(Entry(topic, kind, self.get_clock().now().nanoseconds, data))

    def _on_frame(self, data: bytes) -> None:
        self._write(self._frames.topic, type_name(self._frames.kind), data)
        self._health.done(message="recording")


class _Parameters:
    """Copies one node's parameters into the bag, so that a replay needs none of them again."""

    def __init__(self, node: Node, name: str, bag: BagWriter) -> None:
        self._name, self._bag, self._done = name, bag, False
        self._list = node.create_client(ListParameters, f"{name}/list_parameters")
        self._get = node.create_client(GetParameters, f"{name}/get_parameters")

    def ask(self) -> None:
        """Ask again until the node answers, since one that is loading kernels drops requests."""
        if not self._done and self._list.service_is_ready():
            self._list.call_async(ListParameters.Request()).add_done_callback(self._on_names)

    def _on_names(self, reply: Any) -> None:
        names = list(reply.result().result.names)
        request = GetParameters.Request(names=names)
        self._get.call_async(request).add_done_callback(partial(self._on_values, names))

    def _on_values(self, names: list[str], reply: Any) -> None:
        values = [parameter_value_to_python(value) for value in reply.result().values]
        if not self._done and len(values) == len(names):
            self._done = True
            self._bag.note({self._name: dict(zip(names, values, strict=True))})


def main() -> int:
    return run(RecordNode)
