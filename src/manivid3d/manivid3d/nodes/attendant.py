"""Does an operator's job in the demo, where the arm would otherwise wait for good after a fault."""

from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.node import Node
from std_srvs.srv import SetBool, Trigger

from manivid3d_core.ros import health


class Attendant:
    """Resets a stopped driver between episodes.

    With `restarts_task`, it also starts a task that a fault has ended, once an episode, as soon as
    the camera is aligned again.
    """

    def __init__(self, node: Node, restarts_task: bool) -> None:
        self._prefix, self._restarts_task = node.get_namespace().rstrip("/"), restarts_task
        self._reports: dict[str, DiagnosticStatus] = {}
        self._restarted = False
        self._autostart = node.create_client(SetBool, "policy/autostart")
        self._reset = node.create_client(Trigger, "driver/reset")
        self._enable = node.create_client(Trigger, "driver/enable")
        node.create_subscription(DiagnosticArray, health.TOPIC, self._on_report, 50)

    def after_episode(self) -> dict[str, Any]:
        """Whether the task was `restarted` in it, and why the driver `stopped`, if it did."""
        restarted, self._restarted, stopped = self._restarted, False, ""
        if self._level("driver") == DiagnosticStatus.ERROR:
            stopped = self._reports["driver"].message.removeprefix("holding: ")
            reset = self._reset.call_async(Trigger.Request())
            reset.add_done_callback(lambda _: self._enable.call_async(Trigger.Request()))
        self._reports.pop("policy", None)  # This episode's fault must not carry over to the next.
        return {"restarted": restarted, "stopped": stopped}

    def _level(self, name: str) -> bytes | None:
        return self._reports[name].level if name in self._reports else None

    def _on_report(self, report: DiagnosticArray) -> None:
        self._reports |= {s.name.removeprefix(f"{self._prefix}/"): s for s in report.status}
        waits = self._level("policy") == DiagnosticStatus.ERROR
        sees = self._level("align") == self._level("preprocess") == DiagnosticStatus.OK
        if self._restarts_task and waits and sees and not self._restarted:
            self._restarted = True
            self._autostart.call_async(SetBool.Request(data=True))
