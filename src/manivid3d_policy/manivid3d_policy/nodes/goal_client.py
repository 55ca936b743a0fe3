"""Tells whether the client that sent a goal is still there."""

from collections import deque

from rclpy.node import Node
from std_msgs.msg import String

from manivid3d_core.ros import qos
from manivid3d_core.ros.health import Health

_DISCOVERY = 10  # checks, in which a new client's subscription may still be on its way to us
_MISSED = 4  # checks in a row without a heartbeat, from a client that sends them
_REMEMBERED = 16  # goals whose heartbeats have been heard


class GoalClient:
    """Call `watch` as a goal begins, and `gone` every 0.1 s.

    ROS does not say who sent a goal. But every action client subscribes to the feedback, so the
    sender is gone once all who did so at the start are. DDS takes seconds to notice a killed
    process, so a client may also publish its goal's id, in hex, on `run_task/heartbeat`. It
    sends the goal once the node's diagnostics give that id as `heartbeat`. Otherwise it could be
    killed before any heartbeat had arrived, and none would ever be missed.

    Checks are counted, and not seconds, so that a stall of this process is not blamed on a client.
    """

    def __init__(self, node: Node, health: Health) -> None:
        self._node, self._health, self._goal = node, health, ""
        self._feedback = node.resolve_topic_name("run_task") + "/_action/feedback"
        self._clients: set[bytes] = set()
        self._earlier: set[bytes] = set()  # the subscribers as the goal before this one began
        self._killed: set[bytes] = set()  # those that fell silent, and that DDS may still list
        self._checks = 0
        self._missed: int | None = None
        self._heard: deque[str] = deque(maxlen=_REMEMBERED)
        node.create_subscription(String, "run_task/heartbeat", self._on_heartbeat, qos.RECENT)

    def watch(self, goal_id: bytes) -> None:
        self._earlier = self._clients
        self._goal, self._clients, self._checks = goal_id.hex(), self._subscribers(), 0
        self._missed = 0 if self._goal in self._heard else None

    def gone(self) -> bool:
        if self._missed is not None:
            self._missed += 1
            if self._missed > _MISSED and len(newcomers := self._clients - self._earlier) == 1:
                self._killed = newcomers
            return self._missed > _MISSED
        self._checks += 1
        present = self._subscribers()
        if self._checks <= _DISCOVERY:
            self._clients |= present
            return bool(self._clients) and not present
        return not self._clients & present

    def _on_heartbeat(self, message: String) -> None:
        if message.data not in self._heard:
            self._heard.append(message.data)
            self._health.values["heartbeat"] = f"{message.data:.32}"
            self._health.publish()
        if message.data == self._goal:
            self._missed = 0

    def _subscribers(self) -> set[bytes]:
        found = self._node.get_subscriptions_info_by_topic(self._feedback)
        return {bytes(subscriber.endpoint_gid) for subscriber in found} - self._killed
