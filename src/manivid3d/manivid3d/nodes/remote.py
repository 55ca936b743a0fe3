"""`manivid3d arm`: the driver's services and the policy's action, with no need for `ros2`."""

import math
import os
import signal
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from action_msgs.msg import GoalStatus
from diagnostic_msgs.msg import DiagnosticArray
from manivid3d_msgs.action import RunTask
from rclpy.action import ActionClient
from rclpy.clock import Clock
from rclpy.clock_type import ClockType
from std_msgs.msg import String
from std_srvs.srv import Trigger
from unique_identifier_msgs.msg import UUID

from manivid3d.nodes.client import Client, client
from manivid3d_core.errors import InputError, ManividError
from manivid3d_core.ros import health, qos

_PATIENCE = 10.0
_IN_FLIGHT = 0.3  # seconds in which messages that were sent before an order arrive
_ROUND = 1.5  # seconds in which every node reports
_QUEUED = 50  # reports that may wait to be read
_HEARTBEAT = 0.05  # seconds between the signs that `run` is still there
_TASK_SECONDS = 10.0
_SERVICES = (
    "stop",
    "disable",
    "enable",
    "resume",
    "home",
    "home_blind",
    "release",
    "freedrive",
    "reset",
)


class Remote:
    """What a node refuses, or does not answer, raises `ManividError`."""

    def __init__(self, link: Client) -> None:
        self._link, self._node = link, link.node
        self._reports: dict[str, dict[str, str]] = {}
        self._prefix = self._node.get_namespace().rstrip("/")
        self.interrupted = False
        """Set by a signal. Whatever moves is then stopped before the command ends."""
        self._node.create_subscription(DiagnosticArray, health.TOPIC, self._on_report, _QUEUED)
        # Made now, so that stopping never waits for discovery.
        self._services = {
            name: self._node.create_client(Trigger, f"driver/{name}") for name in _SERVICES
        }

    def status(self) -> dict[str, dict[str, str]]:
        """Each node's message and values, by its name."""
        self._driver()
        self._link.until(lambda: self.interrupted, _ROUND)
        return dict(sorted(self._reports.items()))

    def call(self, service: str) -> str:
        """Call one of the driver's services, and return the driver's state afterwards."""
        caller = self._services[service]
        self._wait(caller.service_is_ready, f"{self._prefix}/driver")
        reply = self._answer(caller.call_async(Trigger.Request()), "the driver")
        if not reply.success:
            raise ManividError(f"the driver refused: {reply.message}")
        return str(reply.message)

    def home(self, blind: bool = False) -> str:
        return self._own_motion("home_blind" if blind else "home", "at the start pose")

    def release(self) -> str:
        return self._own_motion("release", "the gripper is open")

    def run(
        self,
        seconds: float | None,
        pick: Sequence[float] = (),
        place: Sequence[float] = (),
        clear: bool = False,
    ) -> dict[str, Any]:
        if seconds is not None and not 0 <= seconds < math.inf:
            raise InputError(f"--seconds must be 0 or more, not {seconds}")
        if (report := self._driver())["state"] != "holding":
            raise ManividError(f"the driver is not ready for a task; it is {report['message']}")
        runner, said, goal_id = ActionClient(self._node, RunTask, "run_task"), [""], uuid.uuid4()
        heart = self._node.create_publisher(String, "run_task/heartbeat", qos.NEWEST_RELIABLE)
        steady = Clock(clock_type=ClockType.STEADY_TIME)

        def beat() -> None:
            """Without heartbeats, as when this process is killed, the policy ends the goal."""
            heart.publish(String(data=goal_id.hex))

        def is_heard() -> bool:
            return self._reports.get("policy", {}).get("heartbeat") == goal_id.hex

        def show(message: Any) -> None:
            progress, driver = message.feedback, self._reports.get("driver", {}).get("message", "")
            policy = f"holding: {progress.holding}" if progress.holding else "acting"
            line = f"policy {policy}; driver {driver}"
            if progress.holding.startswith("the driver"):
                line = progress.holding
            if health.cause(line) != said[-1]:
                print(f"{progress.elapsed:5.1f} s  {line}", file=sys.stderr)
                said[-1] = health.cause(line)

        timer = self._node.create_timer(_HEARTBEAT, beat, clock=steady)
        try:
            self._wait(
                lambda: runner.server_is_ready() and is_heard(),
                f"{self._prefix}/policy",
            )
            self._leave_if_interrupted()
            if seconds is None:  # A pick ends by itself, and a time limit could strand its load.
                seconds = 0 if self._reports["policy"].get("task") == "pick" else _TASK_SECONDS
            request = RunTask.Goal(
                seconds=float(seconds), pick=list(pick), place=list(place), clear=clear
            )
            sent = runner.send_goal_async(request, show, UUID(uuid=list(goal_id.bytes)))
            if not (goal := self._answer(sent, "the policy")).accepted:
                raise ManividError(
                    "the policy rejected the goal; is it running already? Its log says why"
                )
            ended = goal.get_result_async()
            try:
                while not (ended.done() or self.interrupted) and runner.server_is_ready():
                    self._link.executor.spin_once(timeout_sec=0.05)
            finally:  # however this ends, no goal is left to move the arm
                if not ended.done():
                    goal.cancel_goal_async()
                answer = self._answer(ended, "the policy")
        finally:
            self._node.destroy_timer(timer)
            self._node.destroy_publisher(heart)
            runner.destroy()
        if answer.status == GoalStatus.STATUS_ABORTED:
            why = answer.result.message or "the policy has stopped"
            raise ManividError(f"the task is ended: {why}{self._first_fault(why)}")
        return {key: getattr(answer.result, key) for key in ("message", "steps", "elapsed")}

    def _own_motion(self, service: str, arrival: str) -> str:
        """Have the driver move the arm, and return its report of the `arrival`."""
        self._driver()
        self.call(service)
        try:
            self._link.until(lambda: self.interrupted, _IN_FLIGHT)
            while (report := self._driver())["state"] == "homing":
                pass
        except KeyboardInterrupt:
            self.call("disable")
            raise
        if report["state"] == "following":  # The arm arrived, and has been given new work since.
            return arrival
        if arrival not in report["message"]:
            raise ManividError(f"the arm did not get there; it is {report['message']}")
        return report["message"].removeprefix("holding: ")

    def _first_fault(self, known: str) -> str:
        """The fault of the first holding node. The policy itself only sees its input stop."""
        for name in ("preprocess", "align"):
            message = self._reports.get(name, {}).get("message", "")
            if (reason := message.removeprefix("holding: ")) != message:
                return "" if reason in known else f". {name} says: {reason}"
        return ""

    def _on_report(self, report: DiagnosticArray) -> None:
        for status in report.status:
            prefix, _, name = status.name.rpartition("/")
            if prefix == self._prefix and status.name.startswith("/"):
                values = {pair.key: pair.value for pair in status.values}
                self._reports[name] = {"message": status.message, **values}

    def _driver(self) -> dict[str, str]:
        """The driver's next report, which may take a second to come."""
        for _ in range(_QUEUED):  # reports that came before now may be outdated
            self._link.executor.spin_once(timeout_sec=0)
        known, name = self._reports.get("driver"), f"{self._prefix}/driver"
        self._wait(lambda: self.interrupted or self._reports.get("driver") is not known, name)
        self._leave_if_interrupted()
        return self._reports["driver"]

    def _leave_if_interrupted(self) -> None:
        if self.interrupted:
            raise KeyboardInterrupt

    def _wait(self, ready: Any, name: str) -> None:
        if not self._link.until(ready, _PATIENCE):
            raise ManividError(
                f"{name} does not answer; is `manivid3d bringup` running, with this namespace and "
                "this ROS_DOMAIN_ID?"
            )

    def _answer(self, future: Any, name: str) -> Any:
        self._wait(future.done, name)
        return future.result()


@contextmanager
def remote(namespace: str, moves: bool) -> Iterator[Remote]:
    """With `moves`, signals set `interrupted`, so that a closed terminal also stops the arm."""
    with client(f"arm_{os.getpid()}", namespace) as link:
        arm = Remote(link)
        numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if moves else ()
        before = [signal.signal(n, lambda *_: setattr(arm, "interrupted", True)) for n in numbers]
        try:
            yield arm
        finally:
            for number, handler in zip(numbers, before, strict=True):
                signal.signal(number, handler)
