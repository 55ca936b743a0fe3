"""The preprocess node: `camera/depth` and `camera/camera_info` in; `preprocessed` out."""

import numpy as np
from manivid3d_msgs.msg import PreprocessedCloud
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header

from manivid3d_core.bundles import Manifest
from manivid3d_core.compute import keep_freed_memory
from manivid3d_core.errors import InputError
from manivid3d_core.ros import qos
from manivid3d_core.ros.bundle import declare_bundle
from manivid3d_core.ros.inbox import Inbox
from manivid3d_core.ros.main import run
from manivid3d_core.ros.parameters import declare
from manivid3d_core.ros.sensors import depth_to_image, image_to_depth
from manivid3d_perception.camera import Camera
from manivid3d_perception.nodes.preprocessed import pack
from manivid3d_perception.preprocess import PreprocessSettings, segment, summarise


class PreprocessNode(Node):
    def __init__(self) -> None:
        super().__init__("preprocess")
        folder = declare_bundle(self)
        trained = Manifest.read(folder).settings.get("preprocess", {})
        self._settings = declare(self, PreprocessSettings.parse(trained, str(folder)))
        self._rng = np.random.default_rng(0)
        self._info: CameraInfo | None = None
        keep_freed_memory()
        self._warm_up()
        self._out = self.create_publisher(PreprocessedCloud, "preprocessed", qos.NEWEST_RELIABLE)
        self._plain = self.create_publisher(PointCloud2, "preprocessed/points", qos.NEWEST_RELIABLE)
        inbox = Inbox(self)
        inbox.subscribe(CameraInfo, "camera/camera_info", self._on_info)
        inbox.subscribe(Image, "camera/depth", self._on_depth)
        self.get_logger().info("ready")

    def _on_info(self, info: CameraInfo) -> None:
        self._info = info

    def _on_depth(self, image: Image) -> None:
        if self._info is None:
            raise InputError("no camera info has arrived yet")
        taken, described = image.header.frame_id, self._info.header.frame_id
        if taken and described and taken != described:
            raise InputError(f"its frame is {taken!r}, but the camera info's is {described!r}")
        message = self._process(image, _camera(self._info), self._settings)
        self._out.publish(message)
        if self._plain.get_subscription_count():
            self._plain.publish(message.dense)

    def _process(
        self, image: Image, camera: Camera, settings: PreprocessSettings
    ) -> PreprocessedCloud:
        segmented = segment(camera.deproject(image_to_depth(image)), settings, self._rng)
        return pack(segmented, summarise(segmented, settings, self._rng), image.header)

    def _warm_up(self) -> None:
        """Compile every kernel, thinning too, on a block in front of a wall."""
        self.get_logger().info("loading kernels; the first time, compiling takes about a minute")
        depth = np.ones((64, 64), np.float32)
        depth[16:48, 16:48] = 0.8
        camera = Camera(64, 64, np.array([[64, 0, 32], [0, 64, 32], [0, 0, 1]]))
        self._process(depth_to_image(depth, Header()), camera, PreprocessSettings(max_dense=512))


def _camera(info: CameraInfo) -> Camera:
    whole = Camera(
        info.width, info.height, np.reshape(info.k, (3, 3)), tuple(info.d), info.distortion_model
    )
    roi = info.roi
    window = (roi.x_offset, roi.y_offset, roi.width, roi.height)
    return whole.windowed(window, (info.binning_x, info.binning_y))


def main() -> int:
    return run(PreprocessNode)
