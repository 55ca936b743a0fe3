"""Subscriptions that outlive bad messages, and that say when nothing arrives."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile

from manivid3d_core.ros.health import Health, cause
from manivid3d_core.ros.qos import NEWEST

_PERIOD = 5.0  # seconds of silence that need explaining, or after which a cause counts as new
_REPEAT = 60.0  # seconds between warnings of a cause that persists
_MAX_CAUSES = 20


class Inbox:
    def __init__(self, node: Node, health: Health | None = None) -> None:
        """Why a message was dropped also becomes `health`'s reason for holding."""
        self._node, self._health = node, health
        self._topics: set[str] = set()
        self._heard: set[str] = set()
        self._silent: set[str] = set()
        # By cause: when it was last logged, and when it last occurred.
        self._warned: dict[str, tuple[float, float]] = {}
        node.create_timer(_PERIOD, self._explain_silence)

    def subscribe(
        self, kind: Any, topic: str, callback: Callable[[Any], None], qos: QoSProfile = NEWEST
    ) -> None:
        """A message for which `callback` raises `InputError` is logged and dropped."""
        name = self._node.resolve_topic_name(topic)
        self._topics.add(name)

        def receive(message: Any) -> None:
            self._heard.add(name)
            with self.dropping(f"a message on {name}"):
                callback(message)

        self._node.create_subscription(kind, topic, receive, qos)

    @contextmanager
    def dropping(self, what: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, ArithmeticError) as error:
            # NumPy also raises these for absurd numbers.
            self.warn(f"dropped {what}: {error}")
            if self._health is not None:
                self._health.hold(f"dropped {what}: {error}")

    def warn(self, text: str) -> None:
        """Log each cause at most once in a while. rclpy's throttle would let one hide the rest."""
        now, kind = time.monotonic(), cause(text)
        self._warned = {
            key: (logged, met)
            for key, (logged, met) in self._warned.items()
            if now - logged < _REPEAT and now - met < _PERIOD
        }
        if kind in self._warned:
            self._warned[kind] = self._warned[kind][0], now
        elif len(self._warned) < _MAX_CAUSES:
            self._warned[kind] = now, now
            self._node.get_logger().warning(f"{text:.500}")

    def _explain_silence(self) -> None:
        silent, self._heard = self._topics - self._heard, set()
        for name in sorted(silent - self._silent):
            publishers = self._node.count_publishers(name)
            self.warn(f"waiting for {name}, which has {publishers} publisher(s)")
        self._silent = silent
