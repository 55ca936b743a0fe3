"""Frames that wait for the joint states around their capture."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from pydantic import Field
from rclpy.node import Node
from sensor_msgs.msg import JointState

from manivid3d_core.ros import messages, qos
from manivid3d_core.ros.inbox import Inbox
from manivid3d_core.settings import Settings
from manivid3d_description.model import Robot
from manivid3d_perception.joints import JointHistory, plausible


class PairingSettings(Settings):
    max_skew: float = Field(0.02, gt=0)
    """The most seconds from a frame's capture to the nearest joint state."""
    joint_wait: float = Field(0.1, ge=0)
    """The most seconds that a frame waits for a joint state from after its capture."""


class Pairing:
    """Follows `joint_states`. `use` gets the newest frame whose wait is over; the rest are lost."""

    def __init__(
        self,
        node: Node,
        inbox: Inbox,
        robot: Robot,
        settings: PairingSettings,
        use: Callable[[Any], None],
    ) -> None:
        self.history = JointHistory(settings.max_skew)
        self._robot, self._wait, self._use = robot, settings.joint_wait, use
        self._waiting: deque[tuple[float, Any]] = deque(maxlen=32)
        inbox.subscribe(JointState, "joint_states", self._on_joints, qos.RECENT)
        node.create_timer(0.1, self._advance)

    def add(self, frame: Any) -> None:
        """Any message with a header."""
        self._waiting.append((time.monotonic() + self._wait, frame))
        self._advance()

    def _on_joints(self, message: JointState) -> None:
        joints = plausible(self._robot, messages.joints_to_vector(message, self._robot.joint_names))
        self.history.add(messages.stamp_to_seconds(message.header.stamp), joints)
        self._advance()

    def _advance(self) -> None:
        newest = None
        while self._waiting:
            deadline, frame = self._waiting[0]
            captured = messages.stamp_to_seconds(frame.header.stamp)
            full = len(self._waiting) == self._waiting.maxlen
            if not (self.history.reaches(captured) or time.monotonic() >= deadline or full):
                break
            newest = self._waiting.popleft()[1]
        if newest is not None:
            self._use(newest)
