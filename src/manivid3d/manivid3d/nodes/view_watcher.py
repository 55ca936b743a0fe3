"""The graph's streams as sights for the live page, at no cost to the graph while none is open."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from manivid3d_msgs.msg import AlignedCloud, PreprocessedCloud
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState
from visualization_msgs.msg import MarkerArray

from manivid3d.graph import WATCHER
from manivid3d.view.sight import Sight
from manivid3d_core.errors import InputError
from manivid3d_core.messages import wire
from manivid3d_core.ros import messages, qos
from manivid3d_description.model import Robot
from manivid3d_motion.surroundings import Surroundings
from manivid3d_perception.camera import Frame
from manivid3d_perception.io.joints import RobotJoints
from manivid3d_perception.nodes.preprocessed import unpack
from manivid3d_policy.plan_sketch import Sketch

_STALE = 1.5  # seconds after which a stream's latest message is no longer shown
_FEW = QoSProfile(depth=8, reliability=ReliabilityPolicy.BEST_EFFORT)  # Joints may come in parts.


class Watcher:
    """Its node is spun only in `look`, so DDS drops all but the newest messages before Python."""

    def __init__(self, parent: Node, robot: Robot, rate: float) -> None:
        self._context, self._robot, self._period = parent.context, robot, 1 / rate
        self._lock, self._looked_at = threading.Lock(), -math.inf
        self._node: Node | None = None
        self.joints_fault = ""
        """Why the latest sight has no joints."""

    def look(self, corrections: tuple[float, float], align_says: str) -> Sight:
        """`corrections` and `align_says` are from the align node's diagnostics."""
        time.sleep(max(self._looked_at + self._period - time.monotonic(), 0))
        self._looked_at = time.monotonic()
        with self._lock:
            node = self._node = self._node or self._subscribe()
            for _ in range(_FEW.depth + 4):
                self._executor.spin_once(timeout_sec=0)
            topic = node.resolve_topic_name("joint_states")
        reason = align_says.partition("holding: ")[2] or "the align node has sent nothing yet"
        sight = Sight(self._frame(), reason=reason, corrections=corrections, sketch=self._sketch())
        if states := self._fresh("joint_states"):
            sight = replace(sight, offsets_note=states.header.frame_id)
        try:
            if not states:
                raise InputError(f"no reading comes on {topic}")
            sight, fault = replace(sight, joints=self._joints.latest()[1]), ""
        except InputError as error:
            fault = self._refusal or str(error)
        is_new = time.monotonic() - self._subscribed_at < _STALE  # Discovery takes a moment.
        self.joints_fault = "" if is_new else fault
        return self._aligned(sight)

    def rest(self) -> None:
        """Unsubscribe, unless a look is under way."""
        is_idle = time.monotonic() - self._looked_at > self._period + _STALE
        if self._node and is_idle and self._lock.acquire(blocking=False):
            try:
                self.close()
            finally:
                self._lock.release()

    def close(self) -> None:
        if self._node:
            self._executor.shutdown()
            self._node.destroy_node()
            self._node, self.joints_fault = None, ""

    def _subscribe(self) -> Node:
        node = Node(WATCHER, context=self._context, start_parameter_services=False)
        self._latest: dict[str, tuple[float, Any]] = {}
        self._joints, self._refusal = RobotJoints(self._robot), ""
        self._subscribed_at = time.monotonic()
        streams = {"preprocessed": PreprocessedCloud, "aligned": AlignedCloud}
        for topic, kind in (streams | {"pick/markers": MarkerArray}).items():
            node.create_subscription(kind, topic, self._keeper(topic), qos.NEWEST)
        node.create_subscription(JointState, "joint_states", self._on_joints, _FEW)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(node)
        return node

    def _keeper(self, topic: str) -> Callable[[Any], None]:
        return lambda message: self._latest.update({topic: (time.monotonic(), message)})

    def _on_joints(self, message: JointState) -> None:
        self._keeper("joint_states")(message)
        try:
            self._joints.receive(message)
            self._refusal = ""
        except InputError as error:
            self._refusal = str(error)

    def _fresh(self, topic: str) -> Any:
        at, message = self._latest.get(topic, (-math.inf, None))
        return message if time.monotonic() - at < _STALE + self._period else None

    def _frame(self) -> Frame | None:
        if not (message := self._fresh("preprocessed")):
            return None
        seen = unpack(message)
        return Frame(seen.segmented.frame, seen.segmented.camera, colour=seen.colour)

    def _sketch(self) -> Sketch:
        shown = self._fresh("pick/markers")
        parts = {
            marker.ns: np.reshape([(at.x, at.y, at.z) for at in marker.points], (-1, 3))
            for marker in (shown.markers if shown else ())
            if marker.ns in Sketch._fields
        }
        return Sketch(**parts)

    def _aligned(self, sight: Sight) -> Sight:
        if not (frame := self._fresh("aligned")):
            return sight
        sight = replace(sight, confidence=frame.confidence, reason=frame.reason)
        if not frame.aligned:
            return sight
        return replace(
            sight,
            joints=wire.joints_to_vector(frame.joints, self._robot.joint_names),
            base_from_camera=messages.transform_to_matrix(frame.base_from_camera),
            surroundings=Surroundings(*wire.surroundings_to_points(frame.surroundings)),
        )
