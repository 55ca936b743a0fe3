"""Frames that wait for the joint states around their capture."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from pydantic import Field
from rclpy.node import Node
from sensor_msgs.msg import JointState

from manivid3d_core.messages import wire
from manivid3d_core.messages.joint_states import MAX_SKEW
from manivid3d_core.ros import qos
from manivid3d_core.ros.inbox import Inbox
from manivid3d_core.settings import Settings
from manivid3d_description.model import Robot
from manivid3d_perception.io.joints import RobotJoints

_BUSY = 0.05  # seconds spent on older frames, after which only the newest is still worth using


class PairingSettings(Settings):
    max_skew: float = Field(MAX_SKEW, gt=0)
    """The most seconds from a frame to its nearest joint state, unless two enclose it in 0.3 s."""
    joint_wait: float = Field(0.1, ge=0)
    """The most seconds that a frame waits for a later joint state, beyond the time between two."""


class Pairing:
    """Follows `joint_states`. `use` gets each frame when its wait is over, unless it is busy."""

    def __init__(
        self,
        node: Node,
        inbox: Inbox,
        robot: Robot,
        settings: PairingSettings,
        use: Callable[[Any], None],
    ) -> None:
        self.history = _LiveJoints(node, robot, settings.max_skew)
        self._wait, self._use = settings.joint_wait, use
        self._waiting: deque[tuple[float, Any]] = deque(maxlen=64)
        inbox.subscribe(JointState, "joint_states", self._on_joints, qos.RECENT)
        node.create_timer(0.1, self._advance)

    def add(self, frame: Any) -> None:
        """Any message with a header."""
        self._waiting.append((time.monotonic() + self.history.interval + self._wait, frame))
        self._advance()

    def _on_joints(self, message: JointState) -> None:
        self.history.receive(message)
        self._advance()

    def _advance(self) -> None:
        ready, now = [], time.monotonic()
        while self._waiting:
            deadline, frame = self._waiting[0]
            captured = wire.stamp_to_seconds(frame.header.stamp)
            full = len(self._waiting) == self._waiting.maxlen
            if not (self.history.reaches(captured) or now >= deadline or full):
                break
            ready.append(self._waiting.popleft()[1])
        for frame in ready:  # Joint states that are slower than the camera release several at once.
            if frame is ready[-1] or time.monotonic() - now < _BUSY:
                self._use(frame)


class _LiveJoints(RobotJoints):
    """Names the nodes that contradict each other, which only a live graph can tell."""

    def __init__(self, node: Node, robot: Robot, max_skew: float) -> None:
        super().__init__(robot, max_skew)
        self._node, self._topic = node, node.resolve_topic_name("joint_states")

    def contradiction(self, stamp: float) -> str:
        if not (why := super().contradiction(stamp)):
            return ""
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        names = ", ".join(sorted(publisher.node_name for publisher in publishers))
        return f"{why} ({self._topic} is published by {names})" if len(publishers) > 1 else why
