"""What every policy node does, whatever it sees: goals in, and `joint_command` out."""

from collections.abc import Sequence
from typing import Any, Protocol

from pydantic import Field
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Header

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.messages import wire
from manivid3d_core.ros import messages, qos
from manivid3d_core.ros.health import Health
from manivid3d_core.settings import Settings
from manivid3d_policy.bundle import AnyBundle
from manivid3d_policy.nodes.autostart import Autostart
from manivid3d_policy.nodes.goals import Goals
from manivid3d_policy.nodes.runs import Runs
from manivid3d_policy.pick.bundle import PickBundle


class Running(Protocol):
    """See `BaseRunner`."""

    @property
    def done(self) -> bool: ...

    @property
    def holding(self) -> str: ...

    def restart(self) -> None: ...

    def targets(self, stamp: float, scene: Any, joints: Array) -> Array | None: ...


class PolicyNodeSettings(Settings):
    max_gap: float = Field(0.5, gt=0)
    """Seconds between frames after which the agent forgets the scene; at least two actions."""
    max_hold: float = Field(1.0, gt=0, le=10)
    """Seconds of holding after which the task is ended; at least two actions."""
    autostart: bool = False
    """Start the task once without a goal, as soon as the driver is enabled."""


class ActingNode(Node):
    def __init__(self) -> None:
        super().__init__("policy")

    def destroy_node(self) -> None:
        self._goals.close()
        super().destroy_node()

    def _serve(
        self,
        bundle: AnyBundle | PickBundle,
        runner: Running,
        autostart: bool,
        frames: str,
        pick: Sequence[float] = (),
        place: Sequence[float] = (),
    ) -> None:
        """Call this once, after declaring the settings.

        `frames` names the topic to wait for. `pick` and `place` are those of `autostart`.
        """
        self._robot, self._runner, self._starting = bundle.robot, runner, False
        self._commands = self.create_publisher(JointState, "joint_command", qos.RECORDED)
        self._health = Health(self, expects=frames)
        max_hold = max(self.get_parameter("max_hold").value, 2 / bundle.settings.control.rate)
        self._runs = Runs(self, self._health, self._on_start, max_hold)
        self._autostart = auto = Autostart(self, self._runs, pick, place) if autostart else None
        self._goals = Goals(
            self, self._health, bundle.task, self._runs, lambda: bool(auto and auto.due)
        )

    def _choose(self, pick: Sequence[float], place: Sequence[float]) -> None:
        """Take a new run's objects, each of which may be empty, or raise `InputError`."""
        if len(pick) or len(place):
            raise InputError(
                "this policy does not tell objects apart, so it takes no pick or place"
            )

    def _on_start(self, pick: Sequence[float], place: Sequence[float], clear: bool) -> None:
        if clear:
            raise InputError("only the pick policy clears a table; give bringup task:=pick")
        if self._runs.is_unconfirmed:
            raise InputError("only the pick policy has a plan to ask about; leave out `ask`")
        self._choose(pick, place)
        self._runner.restart()
        self._starting = True

    def _idles(self) -> bool:
        """Whether to ignore a frame, since no run may act now. Call this for each frame."""
        if self._autostart:
            self._autostart.on_frame()
        return self._goals.cancelled or not self._runs.may_act()

    def _command(self, header: Header, scene: object, joints: Array) -> None:
        """Act on a frame, if an action is due. No scene means hold, and the caller says why."""
        captured, runner = wire.stamp_to_seconds(header.stamp), self._runner
        if (targets := runner.targets(captured, scene, joints)) is None:
            return
        if not self._runs.is_unconfirmed:
            self._publish(header, targets)
        if scene is None:
            return
        self._health.count(captured)
        if runner.done:
            self._health.hold(runner.holding)
            self._runs.finish()
        elif runner.holding:
            self._health.hold(runner.holding)
        else:
            self._health.ok()
            self._runs.acted()

    def _publish(self, header: Header, targets: Array) -> None:
        if self._starting:  # so that a recording shows where the agent forgot the scene
            self._starting, header = False, Header(stamp=header.stamp, frame_id="start")
        self._commands.publish(messages.vector_to_joints(targets, self._robot.joint_names, header))
