"""Follows joint commands within the robot's limits, and holds when they cannot be trusted."""

import math
from collections.abc import Callable

from pydantic import Field

from manivid3d_airbot_driver.arm import Arm, ArmState
from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_core.settings import Settings
from manivid3d_description.limits import MotionLimiter
from manivid3d_description.model import find_robot

LONGEST_STEP = 0.05
"""Seconds of motion in one command, however late its tick."""
CLOCK_SKEW = 0.05
"""Seconds by which another machine's stamps may run ahead of our clock."""
GRIP_SLIP = 0.05
"""The share of its range by which a gripper may give way and still count as gripping."""


class DriverSettings(Settings):
    robot: str = "airbot-play"
    """The robot whose joint names and limits apply."""
    rate: float = Field(100.0, ge=50, le=1000)
    """Commands to the arm per second, while it follows."""
    command_timeout: float = Field(0.3, gt=0)
    """Seconds without a valid command before the arm holds."""
    arm_timeout: float = Field(0.3, gt=0)
    """Seconds without a reading from the arm before it holds."""
    max_command_age: float = Field(0.3, gt=0)
    """The most seconds from a frame's capture to its command's arrival."""


class Driver:
    """Feed it with `observe` and `command`, and call `tick` at the settings' rate.

    A hold is one last command and then silence, so an arm that something else moves in the
    meantime, such as a simulator between episodes, is not dragged back.
    """

    def __init__(self, arm: Arm, settings: DriverSettings, clock: Callable[[], float]) -> None:
        robot = find_robot(settings.robot)
        self._arm, self._settings, self._clock = arm, settings, clock
        self._limiter = MotionLimiter(robot)
        self._gripper = robot.joint_names.index(robot.gripper_joint)
        self._state: ArmState | None = None
        self._motion: tuple[Array, Array] | None = None  # the last command sent, and its target
        self._grip: tuple[float, float] | None = None  # commanded and measured, as the hold began
        self._captured = self._received = -math.inf
        self._ticked = clock()
        self._reason = "no command has arrived"

    @property
    def holding(self) -> str | None:
        """Why the arm holds, or None while it follows commands."""
        if self._motion is not None:
            return None
        return self._arm_fault(self._clock()) or self._reason

    def observe(self, state: ArmState) -> None:
        self._state = state

    def command(self, captured: float, target: Array) -> None:
        """Follow `target`, made from the frame captured at that time, or raise `InputError`."""
        now = self._clock()
        self._watch(now)
        target = checked("the target", target, self._limiter.lower.shape)
        age = now - captured
        if age < -CLOCK_SKEW:
            raise InputError(f"it is stamped {-age:.2f} s in the future")
        if not age <= self._settings.max_command_age:
            raise InputError(
                f"it is {age:.2f} s old; the limit is {self._settings.max_command_age}"
            )
        if captured <= self._captured:
            raise InputError("it is out of order: its stamp is no later than the last one's")
        if fault := self._arm_fault(now):
            raise InputError(fault)
        self._captured, self._received = captured, now
        self._motion = (self._motion[0] if self._motion else self._start(), target.copy())

    def tick(self) -> None:
        """Move the arm one step towards the target, unless it holds."""
        now = self._clock()
        self._watch(now)
        seconds, self._ticked = min(now - self._ticked, LONGEST_STEP), now
        if self._motion is not None:
            sent, target = self._motion
            self._motion = (self._limiter.advance(sent, target, seconds), target)
            self._arm.send(self._motion[0])

    def hold(self, reason: str) -> None:
        """Stop where the arm is, until the next valid command."""
        if self._motion is None:
            return
        sent, measured = self._motion[0], self._measured()
        # An old reading would pull the arm back. The gripper squeezes only while its command lies
        # inside the object, so that one stays as it was.
        stop = (sent if self._arm_fault(self._clock()) else measured).copy()
        stop[self._gripper] = sent[self._gripper]
        self._grip = (sent[self._gripper], measured[self._gripper])
        self._motion, self._reason = None, reason
        self._arm.send(self._limiter.advance(stop, stop, LONGEST_STEP))

    def _watch(self, now: float) -> None:
        if now < self._ticked:
            self.hold("the clock jumped back")
            self._captured, self._ticked = -math.inf, now
        elif fault := self._arm_fault(now):
            self.hold(f"no command has arrived since this fault: {fault}")
        elif now - self._received > self._settings.command_timeout:
            self.hold(f"no valid command for {self._settings.command_timeout} s")

    def _arm_fault(self, now: float) -> str | None:
        if self._state is None:
            return "no joint state has arrived from the arm"
        if self._state.stamp - now > CLOCK_SKEW:
            return "the arm's joint states are stamped in the future"
        if now - self._state.stamp > self._settings.arm_timeout:
            return f"no fresh joint state from the arm for {self._settings.arm_timeout} s"
        return None

    def _measured(self) -> Array:
        assert self._state is not None  # no command is accepted before a reading
        return self._state.positions

    def _start(self) -> Array:
        """The measured pose, but a gripper that has not opened since the hold keeps its squeeze."""
        start, gripper = self._measured().copy(), self._gripper
        if self._grip is not None:
            commanded, measured = self._grip
            slip = GRIP_SLIP * (self._limiter.upper[gripper] - self._limiter.lower[gripper])
            if start[gripper] <= measured + slip:
                start[gripper] = min(start[gripper], commanded)
        return start
