"""The align node: `preprocessed`, `joint_states` and `choice` in; `aligned` and `/tf` out."""

from collections.abc import Collection

import numpy as np
import torch
from geometry_msgs.msg import TransformStamped
from manivid3d_msgs.msg import AlignedCloud, Choice, PreprocessedCloud, Surroundings
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from manivid3d_core.arrays import Array
from manivid3d_core.bundles import Manifest
from manivid3d_core.compute import keep_freed_memory
from manivid3d_core.errors import InputError
from manivid3d_core.messages import wire
from manivid3d_core.ros import messages, qos
from manivid3d_core.ros.bundle import declare_bundle
from manivid3d_core.ros.health import Health
from manivid3d_core.ros.inbox import Inbox
from manivid3d_core.ros.main import run
from manivid3d_core.ros.parameters import declare, undeclared
from manivid3d_core.ros.sensors import points_to_cloud
from manivid3d_core.warm_up import warm_up
from manivid3d_perception.io.aligned import choice_fault, named
from manivid3d_perception.nodes.pairing import Pairing, PairingSettings
from manivid3d_perception.nodes.preprocessed import unpack
from manivid3d_perception.pipeline import Percept, Pipeline
from manivid3d_perception.pose.aligner import AlignSettings
from manivid3d_perception.scene import Scene
from manivid3d_perception.scene.goal import pointers
from manivid3d_perception.viewnet.estimator import PoseEstimator


class AlignNodeSettings(PairingSettings, AlignSettings):
    pass


class AlignNode(Node):
    """`foreign` are the parameters of another node in the same process."""

    def __init__(self, foreign: Collection[str] = ()) -> None:
        super().__init__("align")
        folder = declare_bundle(self)
        for name in undeclared(self).keys() & foreign:
            self.declare_parameter(name, descriptor=ParameterDescriptor(dynamic_typing=True))
        stored = Manifest.read(folder).settings.get("align", {})
        trained = AlignNodeSettings.parse(stored, str(folder)).for_arm()
        self._settings = declare(self, trained)
        if self._settings.slots != trained.slots:
            raise InputError(f"kinds must list {trained.slots}, as many as the policy knows")
        if (pose := self._settings.pose) != "viewnet":
            raise InputError(f"align.pose={pose} is an ablation, for `manivid3d eval` only")
        torch.set_num_threads(1)
        keep_freed_memory()
        viewnet = PoseEstimator.load(folder)
        self._pipeline, self._robot = self._new_pipeline(viewnet), viewnet.robot
        warm_up()
        self._pipeline.aligner.warm_up()
        self._out = self.create_publisher(AlignedCloud, "aligned", qos.RECORDED)
        self._plain = self.create_publisher(PointCloud2, "aligned/points", qos.NEWEST_RELIABLE)
        self._obstacles, self._chosen = (
            self.create_publisher(PointCloud2, f"aligned/{name}", qos.NEWEST_RELIABLE)
            for name in ("obstacles", "chosen")
        )
        self._tf = self.create_publisher(TFMessage, "/tf", 100)
        self._health = Health(self, expects="preprocessed")
        self._inbox = Inbox(self, self._health)
        self._pairing = Pairing(self, self._inbox, self._robot, self._settings, self._on_frame)
        self._choice = self._asked = Choice()
        self.create_subscription(Choice, "choice", self._on_choice, qos.NEWEST)
        self._inbox.subscribe(PreprocessedCloud, "preprocessed", self._pairing.add)
        self.get_logger().info("ready")

    def _new_pipeline(self, viewnet: PoseEstimator) -> Pipeline:
        return Pipeline(viewnet, self._settings)

    def _after(self, header: Header, percept: Percept, joints: Array) -> None:
        """For a subclass, once all that a frame gave has been published."""

    def _on_choice(self, choice: Choice) -> None:
        with self._inbox.dropping("a choice"):
            pointers(self._settings, *named(choice.pick, choice.place))
            self._asked = choice

    def _on_frame(self, frame: PreprocessedCloud) -> None:
        with self._inbox.dropping("a preprocessed cloud"):
            self._align(frame)

    def _align(self, frame: PreprocessedCloud) -> None:
        seen = unpack(frame)
        header = Header(stamp=frame.header.stamp, frame_id=self._robot.links[0].name)
        try:
            joints = self._pairing.history.at(seen.seconds)
        except InputError as error:
            self._publish(AlignedCloud(header=header, reason=str(error), choice=self._choice))
            return
        if self._asked.id != self._choice.id:  # Only now, so that a recording shows every change.
            self._choice = self._asked
            self._pipeline.choose(*named(self._choice.pick, self._choice.place))
        found, scene = self._pipeline.perceive(seen, joints)
        self._health.values |= {
            "depth_correction": f"{found.fit.depth_scale * found.correction.depth_factor:.4f}",
            "focal_correction": f"{found.correction.focal_factor:.4f}",
        }
        fault, refused = choice_fault(self._pipeline)
        message = AlignedCloud(
            header=header,
            aligned=found.aligned,
            confidence=float(found.confidence),
            reason=found.reason,
            provisional=found.provisional,
            base_from_camera=messages.matrix_to_transform(found.base_from_camera),
            points=points_to_cloud(scene.rows() if scene else np.empty((0, 3)), header),
            joints=messages.vector_to_joints(joints, self._robot.joint_names, header),
            choice=self._choice,
            choice_fault=fault,
            choice_refused=refused,
            colour_stamp=frame.colour.header.stamp,
        )
        if scene:
            message.surroundings = self._surroundings(scene, header)
        self._publish(message)
        if found.aligned:
            camera = frame.header.frame_id or "camera"
            pose = message.base_from_camera
            link = TransformStamped(header=header, child_frame_id=camera, transform=pose)
            self._tf.publish(TFMessage(transforms=[link]))
            if self._plain.get_subscription_count():
                dense = found.to_base(seen.segmented.dense, seen.segmented.camera)
                self._plain.publish(points_to_cloud(dense, header))
            if self._obstacles.get_subscription_count():
                self._obstacles.publish(message.surroundings.obstacles)
            if self._chosen.get_subscription_count():
                self._chosen.publish(message.points)
        self._after(header, Percept(found, scene), joints)

    def _surroundings(self, scene: Scene, header: Header) -> Surroundings:
        seen = scene.surroundings
        return Surroundings(
            obstacles=points_to_cloud(seen.obstacles, header),
            touchable=points_to_cloud(seen.touchable, header),
            loads=[
                points_to_cloud(load, Header(stamp=header.stamp, frame_id=arm.tool))
                for load, arm in zip(seen.loads, self._robot.arms, strict=False)
            ],
        )

    def _publish(self, message: AlignedCloud) -> None:
        self._out.publish(message)
        self._health.values["confidence"] = f"{message.confidence:.2f}"
        if message.aligned:
            self._health.done(wire.stamp_to_seconds(message.header.stamp))
        else:
            self._health.hold(message.reason)
            self._inbox.warn(f"refused to align: {message.reason}")


def main() -> int:
    return run(AlignNode)
