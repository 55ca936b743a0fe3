"""How to subscribe to somebody else's camera, and why it may be silent."""

from collections.abc import Callable
from typing import Any, Literal

from rclpy.clock import Clock
from rclpy.clock_type import ClockType
from rclpy.node import Node
from rclpy.qos import QoSCompatibility, QoSProfile, ReliabilityPolicy, qos_check_compatible
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2

from manivid3d_core.messages.compressed_depth import TRANSPORTS
from manivid3d_core.settings import Settings
from manivid3d_perception.io.intake import OUR_CLOUDS

_ARGUMENTS = {
    "Image": "depth_topic",
    "CompressedImage": "depth_topic",
    "PointCloud2": "cloud_topic",
}
_LOOK = 0.2  # seconds between looks at which type a depth topic carries


class SourceSettings(Settings):
    source: Literal["depth", "cloud"] = "depth"
    """depth: camera/depth with camera/camera_info. cloud: camera/points."""
    camera_qos: Literal["best_effort", "reliable"] = "best_effort"
    """best_effort matches any publisher. reliable loses no large frame, but needs the same."""

    def frames(self) -> tuple[Any, str]:
        """The message type and the topic of the frames."""
        return (Image, "camera/depth") if self.source == "depth" else (PointCloud2, "camera/points")

    def info(self) -> list[tuple[Any, str]]:
        """The same for the calibration, if the frames need one."""
        return [(CameraInfo, "camera/camera_info")] if self.source == "depth" else []

    def colour(self) -> list[tuple[Any, str]]:
        """The same for colour images, which may be missing. A cloud carries its own colour."""
        return [(Image, "camera/image")] if self.source == "depth" else []

    def profile(self, depth: int = 1) -> QoSProfile:
        return QoSProfile(depth=depth, reliability=ReliabilityPolicy[self.camera_qos.upper()])


class FrameSubscription:
    """Subscribes to the camera's frames. Depth images are taken raw or compressed, as they come."""

    def __init__(
        self,
        node: Node,
        source: SourceSettings,
        callback: Callable[[Any], None],
        depth: int = 1,
        raw: bool = False,
        topic: str = "",
    ) -> None:
        """With `raw`, `callback` gets serialised messages. `topic` replaces the source's own."""
        self._node, self._callback, self._raw = node, callback, raw
        self.kind, own = source.frames()
        """The message type that is subscribed to now."""
        self.topic: str = node.resolve_topic_name(topic or own)
        self.profile, self._given = source.profile(depth), topic or own
        if self.kind is Image:
            self.kind = CompressedImage if self.topic.endswith(TRANSPORTS) else Image
            node.create_timer(_LOOK, self._follow, clock=Clock(clock_type=ClockType.STEADY_TIME))
        self._subscribe()

    def _subscribe(self) -> None:
        self._subscription = self._node.create_subscription(
            self.kind, self._given, self._callback, self.profile, raw=self._raw
        )

    def _follow(self) -> None:
        """A remapped topic's name does not tell its type, but its publisher does."""
        offered = {one.topic_type for one in self._node.get_publishers_info_by_topic(self.topic)}
        other = Image if self.kind is CompressedImage else CompressedImage
        if offered == {type_name(other)}:
            self._node.destroy_subscription(self._subscription)
            self.kind = other
            self._subscribe()


def type_name(kind: Any) -> str:
    return f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"


def published(node: Node, kind: Any) -> list[str]:
    """The topics of that type that have a publisher, but for the pipeline's own clouds."""
    return sorted(
        name
        for name, kinds in node.get_topic_names_and_types()
        if type_name(kind) in kinds
        and not name.endswith(OUR_CLOUDS)
        and node.count_publishers(name)
    )


def why_silent(node: Node, kind: Any, topic: str, wanted: QoSProfile) -> str:
    """The likeliest cause that nothing arrives on `topic`, a full name, and its cure."""
    publishers = node.get_publishers_info_by_topic(topic)
    if not publishers:
        if others := published(node, kind):
            return f"nothing publishes it; {kind.__name__} is published on {', '.join(others[:5])}"
        return (
            "nothing publishes it; is its driver running, with this ROS_DOMAIN_ID and DDS profile?"
        )
    same = [one for one in publishers if one.topic_type == type_name(kind)]
    if not same:
        other = publishers[0].topic_type
        argument = _ARGUMENTS.get(other.rpartition("/")[2])
        advice = f"; name it as {argument}" if argument else ""
        return f"it carries {other}, not {type_name(kind)}{advice}"
    for one in same:
        verdict, reason = qos_check_compatible(one.qos_profile, wanted)
        if verdict != QoSCompatibility.ERROR:
            return (
                f"{one.node_name} offers it but sends nothing, or its frames are lost on the way: "
                "give that node our DDS profile, or try camera_qos:=reliable"
            )
    reason = reason.removeprefix("ERROR: ").rstrip("; ")
    return f"incompatible QoS ({reason}); use camera_qos:=best_effort"
