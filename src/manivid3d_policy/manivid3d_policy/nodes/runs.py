"""One run of the task at a time, which ends for good once it has held for more than a moment."""

from collections.abc import Callable, Sequence

from manivid3d_msgs.action import RunTask
from rclpy.clock import Clock
from rclpy.clock_type import ClockType
from rclpy.node import Node

from manivid3d_core.errors import InputError
from manivid3d_core.ros.health import Health
from manivid3d_policy.nodes.driver_link import DriverLink

TICK = 0.1
"""Seconds between checks of a run, and between a goal's feedback messages."""
_JUMP = 1.0  # seconds; a longer stride of the clock is a jump, and is not the run's time
_IDLE = "no task is running"
_WAITS = "The arm waits for a person: put that right, stand clear, and give `manivid3d arm run`"


class Runs:
    """A run that holds for `max_hold` seconds has failed.

    `on_start` gets each run's `pick`, `place` and `clear`, and may refuse it by `InputError`.
    """

    def __init__(
        self,
        node: Node,
        health: Health,
        on_start: Callable[[Sequence[float], Sequence[float], bool], None],
        max_hold: float,
    ) -> None:
        self.progress = RunTask.Feedback()
        """The latest run's progress. The node fills in `confidence`."""
        self.max_hold = max_hold
        self.is_unconfirmed = False
        """The run may plan, but sends no command and needs no driver, until `confirm`."""
        self.driver = DriverLink(node, self._on_refusal)
        self._node, self._health, self._on_start = node, health, on_start
        self._on_end: Callable[[bool, str], None] | None = None
        self._endless: Callable[[], bool] = lambda: False
        self._seen = self._acted = 0.0
        self._idle, self._failed = _IDLE, False
        node.create_timer(TICK, self._tick, clock=Clock(clock_type=ClockType.STEADY_TIME))

    @property
    def running(self) -> bool:
        return self._on_end is not None

    def now(self) -> float:
        return float(self._node.get_clock().now().nanoseconds / 1e9)

    def begin(
        self,
        on_end: Callable[[bool, str], None],
        pick: Sequence[float],
        place: Sequence[float],
        endless: Callable[[], bool] = lambda: False,
        clear: bool = False,
        ask: bool = False,
    ) -> None:
        """`on_end` gets whether the run succeeded, and why. While `endless`, no hold ends it."""
        self.progress = RunTask.Feedback()
        self._on_end, self._endless, self.is_unconfirmed = on_end, endless, ask
        self._seen = self._acted = self.now()
        try:
            self._on_start(pick, place, clear)
        except InputError as error:
            self.end(str(error), succeeded=False)
            return
        self._health.hold("waiting for a frame")
        self.progress.holding = self._health.holding
        if not ask:
            self.driver.ask()

    def confirm(self) -> None:
        self.is_unconfirmed = self.progress.asking = False
        self._acted = self.now()
        self.driver.ask()

    def may_act(self) -> bool:
        """Whether to command the arm now. If not, the node's health says why."""
        if not self.running:
            self._health.hold(self._idle, error=self._failed)
            return False
        if self.is_unconfirmed:
            return True
        if not self.driver.permits:
            self._health.hold("waiting for the driver's answer")
        elif self._endless():
            self._acted = self.now()
        self._check_hold()
        return self.driver.permits

    def acted(self) -> None:
        """The policy has taken a step that was not a hold."""
        self.progress.steps += not self.is_unconfirmed
        is_followed = not self.driver.waiting and (self.driver.enabled or not self.driver.moves)
        if is_followed or self.is_unconfirmed:
            self._acted = self.now()

    def finish(self) -> None:
        """The task is done."""
        if not self._endless():
            self.end("the task is done")

    def fail(self, reason: str) -> None:
        """End the run, if there is one, and say what a person must do."""
        if self.running:
            message = reason if "manivid3d arm" in reason else f"{reason}. {_WAITS}"
            self._node.get_logger().warning(f"the task is ended: {message}")
            self.end(message, succeeded=False)

    def decline(self, reason: str) -> None:
        """Say why a run that was due has not begun."""
        self._idle, self._failed = f"{_IDLE}; {reason}. {_WAITS}", True
        self._node.get_logger().warning(self._idle)

    def end(self, message: str, succeeded: bool = True) -> None:
        """End the run, if there is one."""
        if (on_end := self._on_end) is None:
            return
        self._on_end, self._failed = None, not succeeded
        self._idle = f"{_IDLE}; the last one ended: {message}"
        self.driver.drop()
        self._health.hold(self._idle, error=self._failed)
        on_end(succeeded, message)

    def _why_holding(self) -> str:
        return self._health.holding or ("" if self.is_unconfirmed else self.driver.holding)

    def _check_hold(self) -> None:
        if abs(self.now() - self._acted) > self.max_hold:
            self._fail_holding(self._why_holding() or "the clock jumped, or the policy was stalled")

    def _on_refusal(self, reason: str) -> None:
        """If the driver waits because this node fell silent, report this node's own reason."""
        if self.driver.permits and self.driver.waiting and self._health.holding:
            self._fail_holding(self._health.holding)
        else:
            self.fail(reason)

    def _fail_holding(self, why: str) -> None:
        self.fail(f"it held for over {self.max_hold:g} s: {why}")

    def _tick(self) -> None:
        if not self.running:
            self._health.hold(self._idle, error=self._failed)
            return
        before, self._seen = self._seen, self.now()
        if 0 < self._seen - before < _JUMP:
            self.progress.elapsed += self._seen - before
        self.progress.holding = self._why_holding()
        self.driver.poll()
        if self.driver.permits and self._endless():
            self._acted = self._seen
        self._check_hold()
