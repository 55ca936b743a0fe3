"""Follows joint commands through the motion guard, and holds when they cannot be trusted."""

import math
from collections.abc import Callable
from enum import StrEnum

import numpy as np

from manivid3d_airbot_driver.arm import Arm, ArmError, ArmState
from manivid3d_airbot_driver.checks import Commanders, Trail
from manivid3d_airbot_driver.contact import Contact
from manivid3d_airbot_driver.fingers import resumed, squeezing, unmoved
from manivid3d_airbot_driver.homing import Homing
from manivid3d_airbot_driver.interlock import RestartInterlock
from manivid3d_airbot_driver.own_motion import LET_GO, OwnMotion
from manivid3d_airbot_driver.settings import DriverSettings
from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_description.grips import Grips
from manivid3d_description.model import find_robot
from manivid3d_motion.guard import MotionGuard

LONGEST_STEP = 0.05
"""Seconds of motion in one command, however late its tick."""
CLOCK_SKEW = 0.05
"""Seconds by which another machine's stamps may run ahead of our clock."""
SETTLING = 0.5
"""Seconds for which commands are refused after the clock has jumped under a moving arm."""
_IMPLAUSIBLE = 0.1  # the share of its range by which a reading may lie outside it
_RETREAT_PACE = 0.5  # the share of the speed limits at which a blocked arm backs off
_AT_STOP = 0.01  # radians by which an arm that rests at a joint's stop may read beyond its range
_RIVALS = "more than one node is sending commands"
_WAITS = (
    "it waits for a person: `manivid3d arm run` starts the task, "
    "and `manivid3d arm resume` follows a commander of your own"
)
_HOME = "at the start pose"
_BACKED_OFF = "; the arm was pressing on something, and has backed off"


class State(StrEnum):
    DISABLED = "disabled"
    HOLDING = "holding"
    FOLLOWING = "following"
    HOMING = "homing"
    FREEDRIVE = "freedrive"
    STOPPED = "stopped"


class Driver:
    """Feed it with `observe` and `command`, and call `tick` at the settings' rate.

    To hold, it brakes and then falls silent, so an arm that something else moves in the meantime,
    such as a simulator between episodes, is not dragged back. What it refuses raises `InputError`.
    """

    def __init__(self, arm: Arm, settings: DriverSettings, clock: Callable[[], float]) -> None:
        self.robot = robot = find_robot(settings.robot)
        self.guard = MotionGuard(robot, settings.guard)
        self.state = State.DISABLED
        self.target: Array | None = None
        """Where the arm is going, if anywhere."""
        self.own_motion: OwnMotion | None = None
        """The latest `home` or `release`, which is under way while the state is `HOMING`."""
        self._arm, self._settings, self._clock = arm, settings, clock
        self._grips, self._homing = Grips(robot), Homing(robot, settings)
        self._range = self.guard.upper - self.guard.lower
        memory = 2 * (settings.max_press + settings.max_lag)  # back to before any contact began
        self._trail, self._commanders = Trail(memory), Commanders()
        self._contact = Contact(robot, settings.max_offset, settings.max_lag, memory)
        self._max_hold = max(settings.max_hold, settings.command_timeout)
        self._interlock = RestartInterlock(math.inf if settings.dry_run else self._max_hold)
        self._interrupted = False  # the interlock has cut work short since a person's last order
        self._reading: ArmState | None = None
        self._rested: Array | None = None  # the reading when the arm last came to rest
        self._driving = self._in_control = self._halt_due = self._halted = False
        self._delivered = True  # as far as is known, the arm got the last command
        self._gripped_by_command = False  # a commander has set the fingers since the last `home`
        self._let_go = False  # control was given up since then, so anyone may have moved the arm
        self._reason = "the driver is disabled"
        self._captured = self._received = self._jumped = -math.inf
        self._seen = clock()
        self._time = self._ticked = 0.0  # the clock, with its jumps taken out

    @property
    def holding(self) -> str | None:
        """Why the arm holds or is braking, or None while it follows commands or goes home."""
        if self.state in (State.FOLLOWING, State.HOMING):
            return None
        fault = self._arm_fault(self._clock())
        if self.state is State.HOLDING:
            return (fault or self._reason) + (f"; {_WAITS}" if self._interrupted else "")
        return f"{self._reason}; {fault}" if fault else self._reason

    @property
    def waiting(self) -> bool:
        """Whether it has control, and refuses commands until a person's `resume`."""
        return self.state is State.HOLDING and self._interlock.engaged(self._time)

    @property
    def commanded(self) -> Array | None:
        """The guard's latest output; before there is one, the reading."""
        if self._driving or self._rested is not None:
            return np.array(self.guard.commands[0])
        return self._reading.positions if self._reading else None

    def observe(self, state: ArmState) -> None:
        self._reading = state

    def enable(self, blind: bool = False) -> None:
        """Take control, which moves nothing. With `blind`, do not wait for the arm's readings.

        Once any command has been heard, later ones are followed only after `resume`.
        """
        self._refuse_if_stopped()
        if self.state is State.FREEDRIVE:
            self.disable()
            self._settle()
        if self.state is not State.DISABLED:
            return
        if not blind and (fault := self._arm_fault(self._clock())):
            raise InputError(fault)
        if not (self._in_control or self._settings.dry_run):
            self._arm.acquire()
            self._in_control = True
        self.state, self._reason = State.HOLDING, "no command has arrived"
        self._end_work()

    def resume(self) -> None:
        """A person's order to follow commands again, which must come within `max_hold`."""
        self._refuse_unless_ready(self._watch())
        if self.waiting:
            self._reason = "no command has arrived"
        self._interlock.extend(self._time)
        self._interrupted = False

    def disable(self, reason: str = "the driver is disabled") -> None:
        """Brake, then give up control."""
        if self.state is not State.STOPPED:
            self.state, self._reason = State.DISABLED, reason
        self.target = None

    def stop(self, reason: str) -> None:
        """Brake, engage the arm's own emergency stop, and refuse everything until `reset`."""
        if self.state is not State.STOPPED:
            self.state, self._reason = State.STOPPED, reason
        self.target, self._halt_due = None, True

    def reset(self) -> None:
        """Clear a stop, which leaves the driver disabled."""
        if self.state is not State.STOPPED:
            raise InputError("the driver is not stopped")
        if self._driving:
            raise InputError("the arm has not come to rest yet")
        if self._halted:
            self._arm.halt(False)
        self._halted = self._halt_due = False
        self.state, self._reason = State.DISABLED, "the driver is disabled"
        self._settle()

    def home(self) -> None:
        """Go slowly to the start pose, by a way that is checked first, and drop nothing."""
        self._refuse_unless_ready(self._watch())
        self._refuse_if_moving()
        start = self._start(self._fingers_at(-1))  # a grip lasts until the way says otherwise
        own_motion = OwnMotion(
            self._grips, self._homing.way(start), "going to the start pose", _HOME
        )
        # What a task that carries nothing has gripped is fixed, like a knob. What was in the
        # gripper before we commanded it could be anything.
        ours = unmoved(self._grips, self._measured(), self.guard.commands[0], self._rested).all()
        if self._settings.release_first and ours and self._gripped_by_command:
            own_motion.let_go()
        elif self._settings.release_first:
            own_motion.end_if_gripping()
        self._set_out(start, own_motion)

    def release(self) -> None:
        """Open every gripper where it is."""
        self._refuse_unless_ready(self._watch())
        self._refuse_if_moving()
        start = self._start(opened := self._fingers_at(1))
        way = [self._with_grip(start, opened).clip(self.guard.lower, self.guard.upper)]
        own_motion = OwnMotion(self._grips, way, "opening the gripper", "the gripper is open")
        own_motion.let_go()
        self._set_out(start, own_motion)

    def freedrive(self) -> None:
        """Let a person move the arm, in its gravity compensation, until `enable` or `disable`."""
        self._refuse_if_stopped()
        self._refuse_if_moving()
        if self._settings.dry_run or self._settings.arm in ("sim", "topic"):
            raise InputError("freedrive needs arm_sdk or airbot_py, and no dry run")
        if fault := self._arm_fault(self._watch()):
            raise InputError(fault)
        measured, last = self._measured(), self.guard.commands[0]
        ours = unmoved(self._grips, measured, last, self._rested)
        if (ours & squeezing(self._grips, measured, last)).any():
            raise InputError(f"it might drop what it holds; {LET_GO}")
        self._in_control = True  # so that the mode is left again, even if the reply is lost
        try:
            self._arm.freedrive()
        except ArmError as error:
            self._lose(error)
            self._settle()
            raise
        self._trail.clear()
        self.state, self._reason = State.FREEDRIVE, "the arm can be moved by hand, until `enable`"

    def hear(self, number: int | None) -> None:
        """Note a command message, valid or not, by its publisher's own count. None: a rival's."""
        self._watch()
        self._interlock.hear(self._time)
        if number is None:
            self._commanders.clash(self._time)
        else:
            self._commanders.hear(self._time, number)
        if self._commanders.several(self._time) and self.state in (State.FOLLOWING, State.HOLDING):
            self.state, self._reason, self.target = State.HOLDING, _RIVALS, None

    def command(self, captured: float, target: Array) -> None:
        """Follow `target`, which was made from the frame captured at that time."""
        now, limit = self._watch(), self._settings.max_command_age
        self._interlock.hear(self._time)
        target = checked("the target", target, self._range.shape)
        age = now - captured
        if age < -CLOCK_SKEW:
            raise InputError(f"it is stamped {-age:.2f} s in the future")
        if not age <= limit:
            raise InputError(f"it is {age:.2f} s old; the limit is {limit}")
        if captured <= self._captured:
            raise InputError("it is out of order: its stamp is no later than the last one's")
        self._refuse_unless_ready(now)
        if self._commanders.several(self._time):
            raise InputError(_RIVALS)
        if self._time - self._jumped < SETTLING:
            raise InputError("the clock has just jumped")
        if self.waiting:
            self._interrupted = True
            raise InputError(_WAITS)
        self._interlock.extend(self._time)
        self._captured, self._received, self._gripped_by_command = captured, self._time, True
        self._go(State.FOLLOWING, np.clip(target, self.guard.lower, self.guard.upper))

    def tick(self) -> None:
        """Check the arm and the deadlines, and take one step."""
        try:
            self._arm.poll()
        except ArmError as error:
            self._lose(error)
        self._check_following(self._watch())
        if (seconds := self._time - self._ticked) > 1e-4:  # a simulated clock may stand still
            self._ticked = self._time
            self._step(min(seconds, LONGEST_STEP))
        if not self._driving:
            self._settle()

    def shut_down(self, wait: Callable[[float], None]) -> None:
        """Brake, whatever the clock does, and let go of the arm. `wait` sleeps for some seconds."""
        self.disable("the driver is shutting down")
        while self._driving:
            wait(1 / self._settings.rate)
            self._step(1 / self._settings.rate)
            try:
                self._arm.poll()
            except ArmError as error:
                self._lose(error)
        self._settle()
        self._arm.close()

    def _watch(self) -> float:
        """Read the clock, and hold if it has jumped or a deadline has passed."""
        now, timeout = self._clock(), self._settings.command_timeout
        passed, self._seen, waited = now - self._seen, now, self._interlock.engaged(self._time)
        if abs(passed) > self._max_hold:  # nothing says how much time has really gone by
            self._interlock.engage()
        if passed < 0:
            self._after_jump("the clock jumped back")
            self._captured, passed = -math.inf, 1 / self._settings.rate
        elif passed > timeout:
            self._after_jump("the clock jumped forward, or the driver was stalled")
            passed = 1 / self._settings.rate if self._driving else passed
        self._time += passed
        if fault := self._arm_fault(now):
            self._delivered &= not self._driving
            self._hold(f"no command has arrived since this fault: {fault}")
        elif self.state is State.FOLLOWING and self._time - self._received > timeout - 1e-6:
            self._hold(f"no valid command for {timeout} s")
        self._interrupted |= not waited and self._interlock.engaged(self._time)
        return now

    def _after_jump(self, reason: str) -> None:
        if self._driving:
            self._hold(reason)
            self._jumped = self._time
            if self.state is State.HOLDING:  # a reading from beyond the jump may have come first
                self._reason = reason

    def _hold(self, reason: str) -> None:
        if self.state in (State.FOLLOWING, State.HOMING):
            self.state, self._reason = State.HOLDING, reason
        self.target = None

    def _lose(self, error: ArmError) -> None:
        """Nothing gets through to the arm any more, so there is no braking to do."""
        self.disable(f"{error}; the driver is disabled")
        self._trail.clear()
        self._delivered = False
        if self._driving:
            self._rest()

    def _end_work(self) -> None:
        self._interlock.engage()
        self._interrupted = False

    def _set_out(self, start: Array, own_motion: OwnMotion) -> None:
        self.own_motion, self._gripped_by_command = own_motion, False
        self._end_work()
        self._go(State.HOMING, start, start)
        self._take_next_leg(own_motion)

    def _take_next_leg(self, own_motion: OwnMotion) -> None:
        command, lag = self.guard.commands[0], self._settings.max_lag
        self.target = own_motion.next_leg(self._time, command, self._measured(), lag)
        if self.target is None:
            self._hold(own_motion.arrival)
            self._rest()
            self._end_work()

    def _go(self, state: State, target: Array, start: Array | None = None) -> None:
        if not self._driving:
            start = self._start(target) if start is None else start
            self.guard.reset([0], start[None])
            if not (self._delivered and self._following_up()):
                self._trail.clear()
                self._contact.clear()
            self._trail.add(self._time, start)
            self._ticked, self._delivered, self._let_go = self._time, True, False
        self.state, self.target, self._driving = state, target, True

    def _step(self, seconds: float) -> None:
        if not self._driving:
            return
        guard, target = self.guard, self.target
        own_motion = self.own_motion if self.state is State.HOMING else None
        if target is None or (own_motion and own_motion.pausing):
            command = guard.brake(1, seconds)[0, 0]
        else:
            paces = {State.HOMING: self._settings.home_pace, State.FOLLOWING: 1.0}
            pace = paces.get(self.state, _RETREAT_PACE)
            command = guard.plan(target[None], 1, seconds, pace)[0, 0]
        self._trail.add(self._time, command)
        if self._in_control:
            self._arm.send(command)
        if guard.moving[0] or self.state is State.FOLLOWING:
            return
        if target is None:
            self._rest()
        elif own_motion and own_motion.pausing:
            self._take_next_leg(own_motion)
        elif limit := guard.obstacle():
            self._hold(f"the way is blocked by {limit}")
        elif np.allclose(command, guard.admitted(target), atol=1e-6):
            if own_motion:
                self._take_next_leg(own_motion)
            else:
                self.target = None

    def _rest(self) -> None:
        self._driving, self._rested = False, self._measured().copy()

    def _settle(self) -> None:
        if self._in_control and self._halt_due:
            self._halt_due = False
            try:
                self._halted = True  # even if the reply is lost, it may have been engaged
                self._arm.halt(True)
            except ArmError as error:
                self._reason += f"; {error}"
        elif self._in_control and self.state is State.DISABLED:
            self._in_control, self._let_go = False, True
            self._arm.release()

    def _following_up(self) -> bool:
        """Whether the arm may still be on its way to the last command."""
        return self._time - self._trail.last < self._settings.max_lag + 2 * LONGEST_STEP

    def _check_following(self, now: float) -> None:
        """Stop an arm that is far from its commands, or that has pressed on something for long."""
        if not (self._in_control and self._following_up()) or self.state is State.STOPPED:
            return
        if self._reading is None or self._arm_fault(now):
            return
        measured, read = self._reading.positions, self._time - (now - self._reading.stamp)
        errors = np.abs(self._trail.nearest(measured, read - self._settings.max_lag) - measured)
        errors[self._grips.mask] = 0  # an object is meant to stop them
        presses = self._contact.presses(self._time, self.guard.commands[0], measured)
        if errors.max() > self._settings.max_error:
            name = self.robot.joint_names[errors.argmax()]
            self._stop_blocked(f"{name} is {errors.max():.2f} rad from its commands")
        elif self._contact.seconds > self._settings.max_press:
            self._stop_blocked(f"the tool has pressed for {self._settings.max_press:g} s in vain")
        elif presses and self.state is State.HOLDING and not self._driving:
            self._reason = self._reason.removesuffix(_BACKED_OFF) + _BACKED_OFF
            self._back_off()

    def _stop_blocked(self, how: str) -> None:
        self.state = State.STOPPED
        self._reason = f"{how}; is the arm blocked? Free it, then `manivid3d arm reset`"
        self._back_off()

    def _back_off(self) -> None:
        """Stop pushing. A false reading cannot draw the arm anywhere that it has not just been."""
        guard = self.guard
        back = self._with_grip(self._trail.nearest(self._measured()), guard.commands[0])
        ranged = back.clip(guard.lower, guard.upper)  # the guard leads nowhere else
        self.target = ranged if np.abs(ranged - back).max() < _AT_STOP else None
        self._driving = True
        self._contact.clear()

    def _refuse_if_stopped(self) -> None:
        if self.state is State.STOPPED:
            raise InputError(f"the driver is stopped until it is reset: {self._reason}")

    def _refuse_if_moving(self) -> None:
        if self._driving:
            raise InputError("the arm is moving; cancel the task first")

    def _refuse_unless_ready(self, now: float) -> None:
        self._refuse_if_stopped()
        if self.state is State.DISABLED:
            raise InputError("the driver is disabled; enable it first")
        if self.state is State.FREEDRIVE:
            raise InputError("the arm is in freedrive; enable it first")
        if self.state is State.HOMING:
            raise InputError("the arm is on its way to the start pose")
        if fault := self._arm_fault(now):
            raise InputError(fault)

    def _arm_fault(self, now: float) -> str | None:
        reading, why = self._reading, self._arm.trouble and f" ({self._arm.trouble})"
        if reading is None:
            return f"no joint state has arrived from the arm{why}"
        if reading.stamp - now > CLOCK_SKEW:
            return "the arm's joint states are stamped in the future"
        if now - reading.stamp > self._settings.arm_timeout:
            return f"no fresh joint state from the arm for {self._settings.arm_timeout} s{why}"
        outside = np.maximum(
            self.guard.lower - reading.positions, reading.positions - self.guard.upper
        )
        if (wild := outside > _IMPLAUSIBLE * self._range).any():
            name, value = self.robot.joint_names[wild.argmax()], reading.positions[wild.argmax()]
            return f"{name} reads {value:.3g}, far outside its range; is it in radians or metres?"
        return None

    def _measured(self) -> Array:
        assert self._reading is not None  # nothing moves before a reading
        return self._reading.positions

    def _start(self, target: Array) -> Array:
        """The last command, unless the arm or its gripper has been moved since."""
        measured = self._measured()
        ranged = self._with_grip(measured, measured.clip(self.guard.lower, self.guard.upper))
        start = resumed(self._grips, ranged, target, self.guard.commands[0], self._rested)
        start = self._with_grip(start, start.clip(self.guard.lower, self.guard.upper))
        if self._rested is None or not self._delivered:
            return start
        # Starting from a reading would add a loaded arm's sag to itself at every hold.
        kept = self._with_grip(self.guard.commands[0], start)
        sagged = not self._let_go and np.abs(kept - start).max() <= self._settings.max_error / 2
        return kept if sagged or self._following_up() else start

    def _fingers_at(self, opening: float) -> Array:
        return self._grips.opened(self._measured(), np.full(len(self.robot.arms), opening))

    def _with_grip(self, pose: Array, source: Array) -> Array:
        return np.where(self._grips.mask, source, pose)
