"""The `run_task` action: one goal at a time, which ends on time, on cancel, or with the node."""

from collections.abc import Callable
from typing import Any

from manivid3d_msgs.action import RunTask
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.clock import Clock
from rclpy.clock_type import ClockType
from rclpy.node import Node
from rclpy.task import Future

from manivid3d_core.ros.health import Health

LONGEST_GOAL = 86_400.0
_FEEDBACK = 0.1  # seconds
_JUMP = 1.0  # a longer stride of the clock is a jump, and is not the goal's time


class Goals:
    """`on_start` is called as each goal begins. With `busy`, every goal is rejected."""

    def __init__(
        self, node: Node, task: str, health: Health, on_start: Callable[[], None], busy: bool
    ) -> None:
        self.progress = RunTask.Feedback()
        """The node fills in `steps` and `confidence`."""
        self._node, self._task, self._on_start, self._busy = node, task, on_start, busy
        self._health = health
        self._goal: Any = None
        self._ended, self._seen = Future(), 0.0
        self._server = ActionServer(
            node,
            RunTask,
            "run_task",
            self._execute,
            goal_callback=self._on_goal,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )
        node.create_timer(_FEEDBACK, self._advance, clock=Clock(clock_type=ClockType.STEADY_TIME))

    @property
    def active(self) -> bool:
        return self._goal is not None and not self._goal.is_cancel_requested

    def close(self) -> None:
        if self._goal is not None:
            self._goal.abort()
        self._server.destroy()

    def _now(self) -> float:
        return float(self._node.get_clock().now().nanoseconds / 1e9)

    def _on_goal(self, goal: RunTask.Goal) -> GoalResponse:
        if self._busy:
            fault = "the policy is already running"
        elif goal.task not in ("", self._task):
            fault = f"the policy is for {self._task}, not {goal.task!r:.80}"
        elif not 0 <= goal.seconds <= LONGEST_GOAL:
            fault = f"a goal lasts 0 to {LONGEST_GOAL:g} s, not {goal.seconds}"
        else:
            self._busy = True
            return GoalResponse.ACCEPT
        self._node.get_logger().warning(f"rejected a goal: {fault}")  # a rejection carries no text
        return GoalResponse.REJECT

    async def _execute(self, goal: Any) -> RunTask.Result:
        self.progress = progress = RunTask.Feedback()
        self._goal, self._seen = goal, self._now()
        self._ended = Future(executor=self._node.executor)
        self._on_start()
        await self._ended
        if goal.is_cancel_requested:
            goal.canceled()
            message = "cancelled"
        elif progress.steps:
            goal.succeed()
            message = "the time is up"
        else:
            goal.abort()
            message = f"the policy never acted: {progress.holding}"
        self._busy = False
        return RunTask.Result(steps=progress.steps, elapsed=progress.elapsed, message=message)

    def _advance(self) -> None:
        if (goal := self._goal) is None:
            return
        before, self._seen = self._seen, self._now()
        if 0 < self._seen - before < _JUMP:
            self.progress.elapsed += self._seen - before
        self.progress.holding = self._health.holding
        if goal.is_cancel_requested or 0 < goal.request.seconds <= self.progress.elapsed:
            self._goal = None
            self._ended.set_result(None)
        else:
            goal.publish_feedback(self.progress)
