"""The driver node: `joint_command` and `aligned` in; guarded motion and `joint_states` out."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from geometry_msgs.msg import Point, Pose, PoseStamped
from manivid3d_msgs.msg import AlignedCloud
from rclpy.clock import Clock
from rclpy.clock_type import ClockType
from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.node import Node
from rclpy.qos import QoSProfile
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError, ManividError
from manivid3d_core.messages import wire
from manivid3d_core.messages.applied_offsets import to_note
from manivid3d_core.ros import messages, qos
from manivid3d_core.ros.health import Health, cause
from manivid3d_core.ros.main import run
from manivid3d_core.warm_up import warm_up
from manivid3d_description.kinematics import Kinematics
from manivid3d_driver.arm import ArmState
from manivid3d_driver.arms import open_arm
from manivid3d_driver.arms.corrected import CorrectedArm
from manivid3d_driver.driver import Driver, State
from manivid3d_driver.nodes.configuration import configure
from manivid3d_motion.surroundings import Surroundings

_FLUSH = 0.05  # seconds in which the last command and report can leave the process
_STOP_BUTTON_QOS = (
    qos.NEWEST,  # matches any publisher
    QoSProfile(depth=10),  # loses no short press
    qos.LATCHED,  # a press before our start
)


class DriverNode(Node):
    def __init__(self) -> None:
        super().__init__("driver")
        robot, settings = configure(self)
        warm_up()  # The guard's and the planner's kernels must never compile under a moving arm.
        self._arm = open_arm(robot, settings, self._now, self)  # it may refuse our joint_states
        self._note = to_note(self._arm.offsets) if isinstance(self._arm, CorrectedArm) else ""
        self._states = self.create_publisher(JointState, "joint_states", qos.RECENT.depth)
        self._driver = driver = Driver(self._arm, robot, settings, self._now)
        self._names, self._kinematics = driver.robot.joint_names, Kinematics(driver.robot)
        self._kinematics.tool(driver.guard.commands[0])  # loads the kernel
        self._health = Health(self, f"{driver.robot.name} via {settings.arm}", latched="~/status")
        self._health.values |= {
            "arm": settings.arm,
            "simulated": self._arm.simulated,
            "dry_run": settings.dry_run,
            "blind": settings.blind,
            "rejected_commands": 0,
            "last_rejection": "",
        }
        self._rejected, self._pressed, self._logged = 0, False, ""
        self._forwarded = self._shown = -1.0
        self._drawn: Array | None = None
        self._commanded = self.create_publisher(
            JointState, "commanded/joint_states", qos.NEWEST_RELIABLE
        )
        self._target = self.create_publisher(PoseStamped, "commanded/target", qos.NEWEST_RELIABLE)
        self._arm.listen(self._on_state)
        # This comes first, so that a scene is taken before the command that was made from it.
        self.create_subscription(AlignedCloud, "aligned", self._on_scene, qos.NEWEST)
        # Commands are queued. If only the newest were kept, one node's could hide another's.
        with_info: Any = self._on_command  # rclpy's annotations omit that kind of callback
        self.create_subscription(JointState, "joint_command", with_info, qos.RECENT)
        for profile in _STOP_BUTTON_QOS:
            quiet = SubscriptionEventCallbacks(use_default_callbacks=False)  # one of them matches
            self.create_subscription(
                Bool, "emergency_stop", self._on_button, profile, event_callbacks=quiet
            )
        self._serve("enable", driver.enable)
        self._serve("disable", driver.disable)
        self._serve("resume", driver.resume)
        self._serve("home", driver.home)
        self._serve("home_blind", lambda: driver.home(blind=True))
        self._serve("release", driver.release)
        self._serve("cancel", driver.cancel)
        self._serve("freedrive", driver.freedrive)
        self._serve("stop", lambda: driver.stop("emergency stop"))
        self._serve("reset", self._reset)
        self._enables_itself = self._arm.simulated or settings.dry_run
        self._enable_if_due()
        self._report()
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # the watchdog must outlive a time jump
        self.create_timer(1 / settings.rate, self._tick, clock=steady)

    def destroy_node(self) -> None:
        self._driver.disable("the driver is shutting down")
        self._report()
        self._driver.shut_down(time.sleep)
        time.sleep(_FLUSH)
        super().destroy_node()

    def _now(self) -> float:
        return float(self.get_clock().now().nanoseconds / 1e9)

    def _enable_if_due(self) -> None:
        """Once, where nothing real can move. A stand-in's controllers may appear late."""
        if self._enables_itself:
            with suppress(ManividError):
                self._driver.enable(blind=True)
            self._enables_itself = self._driver.state is State.DISABLED

    def _serve(self, name: str, act: Callable[[], None]) -> None:
        def answer(_: Trigger.Request, reply: Trigger.Response) -> Trigger.Response:
            try:
                act()
            except ManividError as error:
                reply.success, reply.message = False, str(error)
            else:
                reply.success, reply.message = True, self._driver.state.value
            self._report()
            return reply

        self.create_service(Trigger, f"~/{name}", answer)

    def _on_button(self, message: Bool) -> None:
        self._pressed = message.data
        if self._pressed:
            self._driver.stop("emergency stop")
            self._report()  # before the SDK's own stop, which blocks

    def _reset(self) -> None:
        if self._pressed:
            raise InputError("emergency_stop is still true; release the button, or publish false")
        self._driver.reset()

    def _on_state(self, state: ArmState) -> None:
        self._driver.observe(state)
        if state.stamp != self._forwarded:
            self._forwarded, header = state.stamp, messages.make_header(state.stamp, self._note)
            self._states.publish(messages.vector_to_joints(state.positions, self._names, header))

    def _on_scene(self, frame: AlignedCloud) -> None:
        driver, base = self._driver, self._driver.robot.links[0].name
        try:
            if not frame.aligned:
                raise InputError(f"alignment is refused: {frame.reason}")
            # A publisher that leaves the surroundings out has not shown that the way is clear.
            if (given := frame.surroundings.obstacles.header.frame_id) != base:
                raise InputError(f"the obstacles' frame is {given!r}, not {base!r}")
            seen = Surroundings(*wire.surroundings_to_points(frame.surroundings))
            joints = wire.joints_to_vector(frame.joints, self._names)
            driver.see(wire.stamp_to_seconds(frame.header.stamp), seen, joints)
        except InputError as error:
            driver.sight.miss(str(error))

    def _on_command(self, message: JointState, info: Mapping[str, Any]) -> None:
        number = info.get("publication_sequence_number")  # not every middleware has it
        if number is not None or self.count_publishers("joint_command") > 1:
            self._driver.hear(number)
        captured = wire.stamp_to_seconds(message.header.stamp)
        try:
            self._driver.command(captured, wire.joints_to_vector(message, self._names))
        except InputError as error:
            self._rejected += 1
            self._health.values |= {
                "rejected_commands": self._rejected,
                "last_rejection": f"{error!s:.500}",
            }
            self.get_logger().warning(
                f"rejected a command: {error!s:.500}", throttle_duration_sec=5.0
            )
        else:
            self._health.count(captured)

    def _tick(self) -> None:
        now = self._now()
        self._driver.tick()
        self._enable_if_due()
        self._report()
        if now != self._shown:
            self._shown = now
            self._show(now)

    def _show(self, now: float) -> None:
        driver = self._driver
        if self._commanded.get_subscription_count() and (commanded := driver.commanded) is not None:
            header = messages.make_header(now)
            self._commanded.publish(messages.vector_to_joints(commanded, self._names, header))
        target, watched = driver.target, self._target.get_subscription_count()
        if watched and target is not None and target is not self._drawn:
            self._drawn, tool = target, messages.matrix_to_transform(self._kinematics.tool(target))
            at = tool.translation
            pose = Pose(position=Point(x=at.x, y=at.y, z=at.z), orientation=tool.rotation)
            header = messages.make_header(now, driver.robot.links[0].name)
            self._target.publish(PoseStamped(header=header, pose=pose))

    def _report(self) -> None:
        driver, health = self._driver, self._health
        now = {"state": driver.state.value, "waiting": driver.waiting}
        changed = any(health.values.get(key) != value for key, value in now.items())
        health.values |= now
        if reason := driver.holding:
            health.hold(reason, error=driver.state is State.STOPPED)
            if driver.state is not State.HOLDING and cause(reason) != self._logged:
                self._logged = cause(reason)
                self.get_logger().warning(reason)
        else:
            self._logged = ""
            health.ok(driver.doing)
        if changed:
            health.publish()


def main() -> int:
    return run(DriverNode)
