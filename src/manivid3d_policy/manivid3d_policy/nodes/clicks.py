"""rviz's `clicked_point`, brought into the base frame from whichever frame it arrives in."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from geometry_msgs.msg import PointStamped
from rclpy.clock import Clock
from rclpy.clock_type import ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.ros import messages, qos
from manivid3d_core.transforms import invert

_TICK = 0.1  # seconds between checks of a click that waits for its transform
_PATIENCE = 30  # such checks, in which the publishers of transforms are discovered
_STATIC = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Clicks:
    """`on_click` gets each click's (3,) metres in `base`, or the reason why they are unknown.

    Transforms are followed only while a click waits for one, since an arm may send hundreds a
    second. The latest are used: rviz's fixed frame and the base stand still.
    """

    def __init__(self, node: Node, base: str, on_click: Callable[[Array | str], None]) -> None:
        self._node, self._base, self._on_click = node, base, on_click
        self.waiting: list[PointStamped] = []
        """The clicks that have not been handed on yet."""
        self._parents: dict[str, tuple[str, Array]] = {}  # with parent_from_child, by child
        self._subscriptions: list[Any] = []
        self._checks = 0
        node.create_subscription(PointStamped, "clicked_point", self._add, qos.RECENT)
        node.create_timer(_TICK, self._check, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def _add(self, click: PointStamped) -> None:
        self.waiting.append(click)
        self._checks = 0
        self._check()

    def _check(self) -> None:
        self._checks += 1
        while self.waiting:
            at, frame = self.waiting[0].point, self.waiting[0].header.frame_id.lstrip("/")
            root, root_from_frame = self._root(frame or self._base)
            own_root, root_from_base = self._root(self._base)
            if root != own_root and self._checks <= _PATIENCE:
                self._subscriptions = self._subscriptions or [
                    self._node.create_subscription(TFMessage, topic, self._on_transforms, profile)
                    for topic, profile in (("/tf", qos.RECENT), ("/tf_static", _STATIC))
                ]
                return
            self.waiting.pop(0)
            point = (invert(root_from_base) @ root_from_frame)[:3] @ (at.x, at.y, at.z, 1)
            unknown = f"no transform leads from its frame {frame!r:.60} to {self._base!r}"
            self._on_click(point if root == own_root else unknown)
        while self._subscriptions:
            self._node.destroy_subscription(self._subscriptions.pop())
        self._parents.clear()

    def _on_transforms(self, message: TFMessage) -> None:
        for link in message.transforms:
            with suppress(InputError):  # Another node's bad transform is no fault of the click's.
                pose = messages.transform_to_matrix(link.transform)
                self._parents[link.child_frame_id] = link.header.frame_id, pose

    def _root(self, frame: str) -> tuple[str, Array]:
        """The top of a frame's tree, and `root_from_frame`."""
        pose, unused = np.eye(4), dict(self._parents)
        while frame in unused:  # Each is used once, so a loop among the transforms ends.
            frame, parent_from_child = unused.pop(frame)
            pose = parent_from_child @ pose
        return frame, pose
