"""The `run_task` action: a run that also ends on time, on cancel, and with its client."""

from collections.abc import Callable
from typing import Any

from manivid3d_msgs.action import RunTask
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.clock import Clock
from rclpy.clock_type import ClockType
from rclpy.node import Node
from rclpy.task import Future

from manivid3d_core.registry import PICK
from manivid3d_core.ros.health import Health
from manivid3d_policy.nodes.goal_client import GoalClient
from manivid3d_policy.nodes.runs import TICK, Runs

LONGEST_GOAL = 86_400.0  # seconds


class Goals:
    """Goals are rejected while there is a run, or while one is `due` to begin."""

    def __init__(
        self, node: Node, health: Health, task: str, runs: Runs, due: Callable[[], bool]
    ) -> None:
        self._node, self._task, self._runs, self._due = node, task, runs, due
        self._client = GoalClient(node, health)
        self._goal: Any = None
        self._accepted = False
        self._server = ActionServer(
            node,
            RunTask,
            "run_task",
            self._execute,
            goal_callback=self._on_goal,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )
        node.create_timer(TICK, self._advance, clock=Clock(clock_type=ClockType.STEADY_TIME))

    @property
    def cancelled(self) -> bool:
        return self._goal is not None and self._goal.is_cancel_requested

    def close(self) -> None:
        if self._goal is not None:
            self._goal.abort()
        self._server.destroy()

    def _on_goal(self, goal: RunTask.Goal) -> GoalResponse:
        if self._accepted or self._runs.running or self._due():
            fault = "the policy is already running"
        elif goal.task not in ("", self._task):
            fault = f"the policy is for {self._task}, not {goal.task!r:.80}"
        elif not 0 <= goal.seconds <= LONGEST_GOAL:
            fault = f"a goal lasts 0 to {LONGEST_GOAL:g} s, not {goal.seconds}"
        else:
            self._accepted = True
            return GoalResponse.ACCEPT
        self._node.get_logger().warning(f"rejected a goal: {fault}")  # a rejection carries no text
        return GoalResponse.REJECT

    async def _execute(self, goal: Any) -> RunTask.Result:
        ended = Future(executor=self._node.executor)

        def on_end(succeeded: bool, message: str) -> None:
            self._goal = None
            ended.set_result((succeeded, message))

        self._runs.end("a goal has come")  # autostart may have begun since the goal was accepted
        self._goal = goal
        self._client.watch(bytes(goal.goal_id.uuid))
        asked = goal.request
        self._runs.begin(on_end, asked.pick, asked.place, clear=asked.clear, ask=asked.ask)
        progress = self._runs.progress
        succeeded, message = await ended
        if goal.is_cancel_requested:
            goal.canceled()
        elif succeeded:
            goal.succeed()
        else:
            goal.abort()
        self._accepted = False
        return RunTask.Result(steps=progress.steps, elapsed=progress.elapsed, message=message)

    def _advance(self) -> None:
        if (goal := self._goal) is None:
            return
        runs, progress = self._runs, self._runs.progress
        if goal.is_cancel_requested:
            runs.end("cancelled")
        elif self._client.gone():
            runs.fail("the goal's client is gone")
        elif not 0 < goal.request.seconds <= progress.elapsed:
            goal.publish_feedback(progress)
        elif self._task == PICK:  # A pick that is half done has done no good.
            runs.fail("the time is up")
        elif progress.steps:
            runs.end("the time is up")
        else:
            runs.fail(f"the policy never acted: {progress.holding}")
