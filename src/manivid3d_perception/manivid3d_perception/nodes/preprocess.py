"""The preprocess node: any camera's depth images or clouds in; `preprocessed` out."""

import numpy as np
from manivid3d_msgs.msg import PreprocessedCloud
from pydantic import Field
from rclpy.clock import Clock
from rclpy.clock_type import ClockType
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from std_msgs.msg import Header

from manivid3d_core.arrays import Array
from manivid3d_core.bundles import Manifest
from manivid3d_core.compute import keep_freed_memory
from manivid3d_core.errors import InputError
from manivid3d_core.messages.wire import stamp_to_seconds
from manivid3d_core.ros import qos
from manivid3d_core.ros.bundle import declare_bundle
from manivid3d_core.ros.health import Health, cause
from manivid3d_core.ros.inbox import Inbox
from manivid3d_core.ros.main import run
from manivid3d_core.ros.parameters import declare
from manivid3d_core.ros.sensors import points_to_cloud
from manivid3d_core.warm_up import warm_up
from manivid3d_perception.io.intake import ColourImages, Intake, IntakeSettings
from manivid3d_perception.nodes.camera_topics import FrameSubscription, SourceSettings, why_silent
from manivid3d_perception.nodes.preprocessed import pack
from manivid3d_perception.preprocess import preprocess

_SILENCE = 0.25  # seconds without a frame that need explaining
_WORTH_LOGGING = 3.0  # the same for the log, which a pause between episodes should not fill
_RAW_POINTS = 80_000


class PreprocessNodeSettings(IntakeSettings, SourceSettings):
    frame: str = Field("estimated_camera", min_length=1)
    """The camera's optical frame from here on. Its driver's own frames have a parent already."""


class PreprocessNode(Node):
    def __init__(self) -> None:
        super().__init__("preprocess")
        folder = declare_bundle(self)
        trained = Manifest.read(folder).settings.get("preprocess", {})
        self._settings = settings = declare(
            self, PreprocessNodeSettings.parse(trained, str(folder))
        )
        self._intake, self._colours = Intake(settings), ColourImages()
        keep_freed_memory()
        warm_up()
        self._out = self.create_publisher(PreprocessedCloud, "preprocessed", qos.NEWEST_RELIABLE)
        self._plain = self.create_publisher(PointCloud2, "preprocessed/points", qos.NEWEST_RELIABLE)
        self._raw = self.create_publisher(PointCloud2, "raw/points", qos.NEWEST_RELIABLE)
        self._health = Health(self)
        self._inbox = Inbox(self, self._health)
        self._heard, self._logged = self._now(), ""
        for kind, topic in settings.info():
            self.create_subscription(kind, topic, self._on_info, qos.NEWEST)
        for kind, topic in settings.colour():  # first, so that it is taken before its depth image
            self.create_subscription(kind, topic, self._colours.add, settings.profile())
        self._frames = FrameSubscription(self, settings, self._on_frame)
        self.create_timer(0.05, self._explain, clock=Clock(clock_type=ClockType.STEADY_TIME))
        self.get_logger().info("ready")

    def _now(self) -> float:
        return float(self.get_clock().now().nanoseconds / 1e9)

    def _on_info(self, info: CameraInfo) -> None:
        self._intake.info = info

    def _on_frame(self, message: Image | CompressedImage | PointCloud2) -> None:
        with self._inbox.dropping("a frame"):
            if self._settings.info() and self._intake.info is None:
                why = self._why_silent(*self._settings.info()[0])
                raise InputError(f"no camera info on {why}")
            image = self._colours.at(stamp_to_seconds(message.header.stamp))
            frame = self._intake.frame(message, image)
            if self._intake.colour_fault:
                self._inbox.warn(self._intake.colour_fault)
            header = Header(stamp=message.header.stamp, frame_id=self._settings.frame)
            result = pack(
                preprocess(frame, self._settings), header, (image or message).header.stamp
            )
            self._out.publish(result)
            self._health.values["colour"] = frame.colour is not None
            self._health.done(stamp_to_seconds(header.stamp))
            if self._plain.get_subscription_count():
                self._plain.publish(result.dense)
            if self._raw.get_subscription_count():
                self._raw.publish(points_to_cloud(_for_display(frame.points), header))
        self._heard, self._logged = self._now(), ""

    def _why_silent(self, kind: type, topic: str) -> str:
        name = self.resolve_topic_name(topic)
        wanted = qos.NEWEST if kind is CameraInfo else self._settings.profile()
        return f"{name}: {why_silent(self, kind, name, wanted)}"

    def _explain(self) -> None:
        if (silent := abs(self._now() - self._heard)) > _SILENCE:
            topic = self._settings.frames()[1]
            reason = f"no frames on {self._why_silent(self._frames.kind, topic)}"
            self._health.hold(reason)
            if silent > _WORTH_LOGGING and cause(reason) != self._logged:
                self._logged = cause(reason)
                self.get_logger().warning(reason)


def _for_display(cloud: Array) -> Array:
    some = cloud[:: len(cloud) // _RAW_POINTS + 1]
    return np.asarray(some[np.isfinite(some).all(1) & (some[:, 2] > 0)])


def main() -> int:
    return run(PreprocessNode)
