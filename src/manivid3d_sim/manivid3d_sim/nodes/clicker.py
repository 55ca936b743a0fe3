"""Clicks on the task's objects as a person would in rviz, since a scene may hold their twins."""

import math
import time

from geometry_msgs.msg import Point, PointStamped
from manivid3d_msgs.msg import Choice
from rclpy.node import Node
from std_msgs.msg import Header

from manivid3d_core.ros import qos

_AGAIN = 0.5  # seconds after which the clicks count as lost


class Clicker:
    def __init__(self, node: Node, base: str) -> None:
        self._header = Header(frame_id=base)
        self._points: list[list[float]] = []
        self._chosen: list[list[float]] = []
        self._clicked = -math.inf
        self._out = node.create_publisher(PointStamped, "clicked_point", qos.RECENT.depth)
        node.create_subscription(Choice, "choice", self._on_choice, qos.RECENT)

    def aim(self, points: list[list[float]]) -> None:
        """Metres in the base frame, for each object of the next episode."""
        self._points, self._chosen, self._clicked = points, [], -math.inf

    def is_done(self) -> bool:
        """Whether the policy has taken the clicks. Until then, calls repeat them."""
        if not self._points or self._chosen == self._points:
            return True
        if time.monotonic() > self._clicked + _AGAIN:
            self._clicked = time.monotonic()
            # If the policy heard only the first of two clicks, it waits for the second.
            heard = len(self._chosen) % len(self._points)
            for x, y, z in self._points[bool(heard) :]:
                self._out.publish(PointStamped(header=self._header, point=Point(x=x, y=y, z=z)))
        return False

    def _on_choice(self, choice: Choice) -> None:
        self._chosen = [list(at) for at in (choice.pick, choice.place) if len(at)]
