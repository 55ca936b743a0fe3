"""A node's line on `/diagnostics`: its rate, its latency, and why it holds."""

import re
import statistics
import time
from collections import deque

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock
from rclpy.clock_type import ClockType
from rclpy.node import Node

from manivid3d_core.ros import qos

TOPIC = "/diagnostics"
_WINDOW = 2.0  # seconds over which rate and latency are taken
_PERIOD = 1.0


class Health:
    """Publishes every second, and at once when the cause changes. It starts out holding.

    With `expects`, `timeout` seconds without `done` or `hold` are blamed on that topic. With
    `latched`, each report also goes to that topic, for a node that acts on it.
    """

    def __init__(
        self,
        node: Node,
        hardware: str = "",
        expects: str = "",
        timeout: float = 0.25,
        latched: str = "",
    ) -> None:
        self.values: dict[str, object] = {}
        """Published beside `rate_hz`, `latency_ms` and `max_latency_ms`."""
        self._node, self._hardware = node, hardware
        self._work: deque[tuple[float, float | None]] = deque(maxlen=4096)
        self._level, self._message = DiagnosticStatus.WARN, "holding: starting"
        self._called = self._now()
        self._out = node.create_publisher(DiagnosticArray, TOPIC, 10)
        self._latched = latched and node.create_publisher(DiagnosticStatus, latched, qos.LATCHED)
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # a stopped /clock needs explaining too
        node.create_timer(_PERIOD, self.publish, clock=steady)
        if expects:
            topic = node.resolve_topic_name(expects)
            node.create_timer(timeout / 4, lambda: self._watch(topic, timeout), clock=steady)

    @property
    def holding(self) -> str:
        """The reason why the node holds, or an empty string."""
        return "" if self._level == DiagnosticStatus.OK else self._message.removeprefix("holding: ")

    def done(self, captured: float | None = None, message: str = "running") -> None:
        """`count`, and end any hold."""
        self.count(captured)
        self.ok(message)

    def count(self, captured: float | None = None) -> None:
        """Count one output, made from data with the stamp `captured`, in seconds of ROS time."""
        self._work.append((time.monotonic(), None if captured is None else self._now() - captured))

    def ok(self, message: str = "running") -> None:
        self._set(DiagnosticStatus.OK, message)

    def hold(self, reason: str, error: bool = False) -> None:
        """Report that the node has no useful output. With `error`, a person has to intervene."""
        self._set(DiagnosticStatus.ERROR if error else DiagnosticStatus.WARN, f"holding: {reason}")

    def publish(self) -> None:
        since = time.monotonic() - _WINDOW
        # Other threads may append meanwhile.
        recent = [latency for at, latency in self._work.copy() if at > since]
        known = [1000 * latency for latency in recent if latency is not None]
        values = {
            "rate_hz": f"{len(recent) / _WINDOW:.1f}",
            "latency_ms": f"{statistics.median(known):.1f}" if known else "",
            "max_latency_ms": f"{max(known):.1f}" if known else "",
            **self.values,
        }
        status = DiagnosticStatus(
            level=self._level,
            name=self._node.get_fully_qualified_name(),
            message=self._message,
            hardware_id=self._hardware,
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        report = DiagnosticArray(status=[status])
        report.header.stamp = self._node.get_clock().now().to_msg()
        self._out.publish(report)
        if self._latched:
            self._latched.publish(status)

    def _now(self) -> float:
        return float(self._node.get_clock().now().nanoseconds / 1e9)

    def _set(self, level: bytes, message: str) -> None:
        before, self._called = (self._level, self._message), self._now()
        self._level, self._message = level, f"{message:.500}"
        if before != (level, self._message) and (
            level != before[0] or cause(self._message) != cause(before[1])
        ):
            self.publish()

    def _watch(self, topic: str, timeout: float) -> None:
        if abs(self._now() - self._called) > timeout:
            publishers = self._node.count_publishers(topic)
            self.hold(f"waiting for {topic}, which has {publishers} publisher(s)")


def cause(text: str) -> str:
    """The text without its figures, which differ from one message to the next."""
    return re.sub(r"\d+", "", text)
