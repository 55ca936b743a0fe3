"""One goal of the live page on `run_task`, which never waits for an answer."""

import time
import uuid
from typing import Any

from action_msgs.msg import GoalStatus
from manivid3d_msgs.action import RunTask
from rclpy.action import ActionClient
from rclpy.node import Node
from std_msgs.msg import String
from unique_identifier_msgs.msg import UUID

from manivid3d.view.cell import CANCELLED, Goal
from manivid3d_core.ros import qos

_PATIENCE = 10.0  # seconds for which the policy may be silent


class PageGoal:
    """Its client lasts only as long as it does. A lasting one would hide that another had died.

    Call `advance` at 20 Hz until there is an `ending`, and then `close`.
    """

    def __init__(self, node: Node, goal: Goal, ask: bool) -> None:
        self.progress = RunTask.Feedback()
        self.ending: str | None = None
        self.is_confirmed, self.is_cancelled, self.succeeded = not ask, False, False
        self._node, self._id, self._heard_at = node, uuid.uuid4(), time.monotonic()
        self._request = RunTask.Goal(
            pick=list(goal.pick), place=list(goal.place), clear=goal.clear, ask=ask
        )
        self._client = ActionClient(node, RunTask, "run_task")
        self._heart = node.create_publisher(String, "run_task/heartbeat", qos.NEWEST_RELIABLE)
        self._is_sent = False
        self._handle: Any = None

    def advance(self, heartbeat: str) -> None:
        """`heartbeat` is the one that the policy says it has heard."""
        if not self.is_cancelled:  # Silence ends the goal even if the cancel is lost.
            self._heart.publish(String(data=self._id.hex))
        if self.ending is not None:
            return
        if time.monotonic() - self._heard_at > _PATIENCE:
            self.ending = "the policy does not answer; it may still be loading"
        elif not self._is_sent and heartbeat == self._id.hex and self._client.server_is_ready():
            self._is_sent, name = True, UUID(uuid=list(self._id.bytes))
            sent = self._client.send_goal_async(self._request, self._on_feedback, name)
            sent.add_done_callback(self._on_answer)

    def cancel(self) -> None:
        self.is_cancelled = True
        if self._handle:
            self._handle.cancel_goal_async()
        elif not self._is_sent:
            self.ending = CANCELLED

    def close(self) -> None:
        self._node.destroy_publisher(self._heart)
        self._client.destroy()

    def _on_answer(self, sent: Any) -> None:
        if not sent.result().accepted:
            self.ending = "the policy is running another task; press Cancel to end that"
            return
        self._handle = sent.result()
        self._handle.get_result_async().add_done_callback(self._on_result)
        if self.is_cancelled:
            self.cancel()

    def _on_feedback(self, message: Any) -> None:
        self.progress, self._heard_at = message.feedback, time.monotonic()

    def _on_result(self, ended: Any) -> None:
        self.succeeded = ended.result().status == GoalStatus.STATUS_SUCCEEDED
        self.ending = ended.result().result.message or "the policy has stopped"
