"""Follows joint commands through the motion guard, and holds when they cannot be trusted."""

import math
from collections.abc import Callable
from enum import StrEnum

import numpy as np

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_description.grips import Grips
from manivid3d_description.model import Robot
from manivid3d_driver.arm import Arm, ArmError, ArmState
from manivid3d_driver.commanders import Commanders
from manivid3d_driver.fingers import resumed, squeezing, unmoved
from manivid3d_driver.home_motion import HomeMotion
from manivid3d_driver.homing import Homing
from manivid3d_driver.interlock import RestartInterlock
from manivid3d_driver.own_motion import LET_GO, OwnMotion
from manivid3d_driver.readings import CLOCK_SKEW, Readings
from manivid3d_driver.settings import DriverSettings
from manivid3d_driver.sight import Sight
from manivid3d_driver.tracking import Tracking
from manivid3d_motion.actions import AJAR, OPEN, SHUT
from manivid3d_motion.guard import MotionGuard
from manivid3d_motion.surroundings import Surroundings

LONGEST_STEP = 0.05
"""Seconds of motion in one command, however late its tick."""
SETTLING = 0.5
"""Seconds for which commands are refused after the clock has jumped under a moving arm."""
_RETREAT_PACE = 0.5  # the share of the speed limits at which a blocked arm backs off
_AT_STOP = 0.01  # radians by which an arm that rests at a joint's stop may read beyond its range
_STANDING = 0.01  # radians or metres within which a target asks the arm to stay where it is
_SEVERAL_COMMANDERS = "more than one node is sending commands"
_WAITS = (
    "it waits for a person: `manivid3d arm run` starts the task, "
    "and `manivid3d arm resume` follows a commander of your own"
)
_NO_SCENE = "no command has arrived since the scene was lost"
_BACKED_OFF = "; the arm was pressing on something, and has backed off"


class State(StrEnum):
    DISABLED = "disabled"
    HOLDING = "holding"
    FOLLOWING = "following"
    HOMING = "homing"
    FREEDRIVE = "freedrive"
    STOPPED = "stopped"


class Driver:
    """Feed it with `observe`, `see` and `command`, and call `tick` at the settings' rate.

    To hold, it brakes and then falls silent, so an arm that something else moves in the meantime,
    such as a simulator between episodes, is not dragged back. What it refuses raises `InputError`.
    """

    def __init__(
        self, arm: Arm, robot: Robot, settings: DriverSettings, clock: Callable[[], float]
    ) -> None:
        self.robot = robot
        self.sight = Sight(robot, settings)
        self.guard = MotionGuard(robot, settings.guard, scene=self.sight.guard)
        self.state = State.DISABLED
        self.target: Array | None = None
        """Where the arm is going, if anywhere."""
        self.own_motion: OwnMotion | None = None
        """The latest `home` or `release`, which is under way while the state is `HOMING`."""
        self._arm, self._settings, self._clock = arm, settings, clock
        self._grips, self._homing = Grips(robot), Homing(robot, settings)
        self._readings = Readings(arm, robot.joint_names, self.guard, settings.arm_timeout)
        self._tracking, self._commanders = Tracking(robot, settings), Commanders()
        self._max_hold = max(settings.max_hold, settings.command_timeout)
        self._interlock = RestartInterlock(math.inf if settings.dry_run else self._max_hold)
        self._interrupted = False  # the interlock has cut work short since a person's last order
        self._rested: Array | None = None  # the reading when the arm last came to rest
        self._driving = False  # each tick makes a command
        self._in_control = False  # the arm has granted control, so those commands are sent
        self._halt_due = self._halted = False  # the arm's own emergency stop: to engage; engaged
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
        fault = self._readings.fault(self._clock())
        if self.state is State.HOLDING:
            reasons = (
                fault or self._reason,
                self.sight.fault(self._time),
                _WAITS * self._interrupted,
            )
            return "; ".join(filter(None, reasons))
        return f"{self._reason}; {fault}" if fault else self._reason

    @property
    def doing(self) -> str:
        """What the arm does while it is not `holding`, and any limit that holds it back."""
        own_motion = self.own_motion if self.state is State.HOMING else None
        doing, limit = (
            own_motion.doing if own_motion else "following commands",
            self.guard.obstacle(),
        )
        return f"{doing}, but held back by {limit}" if limit else doing

    @property
    def waiting(self) -> bool:
        """Whether it has control, and refuses commands until a person's `resume`."""
        return self.state is State.HOLDING and self._interlock.engaged(self._time)

    @property
    def commanded(self) -> Array | None:
        """The guard's latest output or, before there is one, the arm's reading."""
        if self._driving or self._rested is not None:
            return np.array(self.guard.commands[0])
        return self._readings.positions if self._readings.latest else None

    def observe(self, state: ArmState) -> None:
        self._readings.latest = state

    def see(self, captured: float, surroundings: Surroundings, joints: Array) -> None:
        """Take the scene of the frame that was captured at that time, with the joints then."""
        age = self._read_clock() - captured
        self.sight.see(self._time, age, surroundings, joints)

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
        if not blind and (fault := self._readings.fault(self._clock())):
            raise InputError(fault)
        if not (self._in_control or self._settings.dry_run):
            self._arm.acquire()
            self._in_control = True
        self.state, self._reason = State.HOLDING, "no command has arrived"
        self._end_work()

    def resume(self) -> None:
        """A person's order to follow commands again, which must come within `max_hold`."""
        self._refuse_unless_ready(self._read_clock())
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

    def home(self, blind: bool = False) -> None:
        """Go slowly to the start pose, round what is in the way, and drop nothing.

        With `blind`, go even without a fresh scene.
        """
        self._refuse_unless_ready(self._read_clock())
        self._refuse_if_moving()
        if not blind and (fault := self.sight.fault(self._time)):
            raise InputError(fault)
        start = self._start(self._fingers_at(SHUT))  # a grip lasts until the way says otherwise
        own_motion = HomeMotion(self._grips, self._homing, self.sight.guard, start)
        own_motion.needs_scene = not blind
        # If a task that carries nothing has gripped something, that thing is fixed, like a knob,
        # and is safe to let go. A thing that was gripped before our commands could be anything.
        measured, last = self._readings.positions, self.guard.commands[0]
        ours = unmoved(self._grips, measured, last, self._rested).all()
        if self._settings.release_first:
            own_motion.lets_go = bool(ours) and self._gripped_by_command
            own_motion.ends_if_gripping = not own_motion.lets_go
        self._start_own_motion(start, own_motion)

    def release(self) -> None:
        """Open every gripper where it is."""
        self._refuse_unless_ready(self._read_clock())
        self._refuse_if_moving()
        start = self._start(opened := self._fingers_at(OPEN))
        way = [self._in_range(self._with_grip(start, opened))]
        own_motion = OwnMotion(self._grips, way, "opening the gripper", "the gripper is open")
        own_motion.lets_go = True
        self._start_own_motion(start, own_motion)

    def cancel(self) -> None:
        """End a `home` or a `release` under way. The arm brakes, and keeps control and its grip."""
        if self.state is State.HOMING:
            self._hold("its motion was cancelled")
            self._end_work()

    def freedrive(self) -> None:
        """Let a person move the arm, until `enable` or `disable`."""
        self._refuse_if_stopped()
        self._refuse_if_moving()
        if not self._arm.has_freedrive:
            raise InputError(f"arm:={self._settings.arm} has no freedrive; use the arm's own tools")
        if self._settings.dry_run:
            raise InputError("a dry run has no freedrive, since it takes no control")
        if fault := self._readings.fault(self._read_clock()):
            raise InputError(fault)
        measured, last = self._readings.positions, self.guard.commands[0]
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
        self._tracking.forget_commands()
        self.state, self._reason = State.FREEDRIVE, "the arm can be moved by hand, until `enable`"

    def hear(self, number: int | None) -> None:
        """Note a command, valid or not, by its sequence number; None if there are two senders."""
        self._read_clock()
        self._interlock.hear(self._time)
        if number is None:
            self._commanders.clash(self._time)
        else:
            self._commanders.hear(self._time, number)
        if self._commanders.several(self._time) and self.state in (State.FOLLOWING, State.HOLDING):
            self.state, self._reason, self.target = State.HOLDING, _SEVERAL_COMMANDERS, None

    def command(self, captured: float, target: Array) -> None:
        """Follow `target`, which was made from the frame captured at that time."""
        now, limit = self._read_clock(), self._settings.max_command_age
        self._interlock.hear(self._time)
        target = checked("the target", target, self.guard.lower.shape)
        age = now - captured
        if age < -CLOCK_SKEW:
            raise InputError(f"it is stamped {-age:.2f} s in the future")
        if not age <= limit:
            raise InputError(f"it is {age:.2f} s old; the limit is {limit}")
        if captured <= self._captured:
            raise InputError("it is out of order: its stamp is no later than the last one's")
        self._refuse_unless_ready(now)
        if self._commanders.several(self._time):
            raise InputError(_SEVERAL_COMMANDERS)
        if self._time - self._jumped < SETTLING:
            raise InputError("the clock has just jumped")
        if self.waiting:
            self._interrupted = True
            raise InputError(_WAITS)
        target = self._in_range(target)
        if (fault := self.sight.fault(self._time)) and self._would_move(target):
            self._hold(_NO_SCENE)
            raise InputError(fault)
        self._interlock.extend(self._time)
        self._captured, self._received, self._gripped_by_command = captured, self._time, True
        self._go(State.FOLLOWING, target)

    def tick(self) -> None:
        """Check the arm and the deadlines, and take one step."""
        self._poll()
        self._check_following(self._read_clock())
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
            self._poll()
        self._settle()
        self._homing.close()
        self._arm.close()

    def _poll(self) -> None:
        try:
            self._arm.poll()
        except ArmError as error:
            self._lose(error)

    def _read_clock(self) -> float:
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
        if fault := self._readings.fault(now):
            self._delivered &= not self._driving
            self._hold(f"no command has arrived since this fault: {fault}")
        elif self.state is State.FOLLOWING and self._time - self._received > timeout - 1e-6:
            self._hold(f"no valid command for {timeout} s")
        self._check_sight()
        self._interrupted |= not waited and self._interlock.engaged(self._time)
        return now

    def _check_sight(self) -> None:
        """A commander's next target may end a hold. `home` has none, so it waits for a moment."""
        if self.state is State.FOLLOWING and self.target is not None:
            if self._is_blinded() and self._would_move(self.target):
                self._hold(_NO_SCENE)
        elif self._is_blinded() and self.sight.unseen(self._time) > self._max_hold:
            self._hold("the scene was lost on the way to the start pose")
        self.sight.forget_if_stale(self._time)

    def _is_blinded(self) -> bool:
        """Whether the present work needs a scene, and there is no fresh one."""
        homing = self.state is State.HOMING and self.own_motion and self.own_motion.needs_scene
        return bool((homing or self.state is State.FOLLOWING) and self.sight.fault(self._time))

    def _would_move(self, target: Array) -> bool:
        """A commander that cannot see may go on asking the arm to stay where it is."""
        here, gripped = self._readings.positions, self.commanded
        assert gripped is not None
        here = gripped if self._driving else here
        # Fingers that grip stay wider than their command, so theirs is compared with the last.
        regrips = np.abs(self._grips.openings(target) - self._grips.openings(gripped))
        return bool(
            np.abs(target - here)[~self._grips.mask].max() > _STANDING or regrips.max() > AJAR
        )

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
        self._tracking.forget_commands()
        self._delivered = False
        if self._driving:
            self._rest()

    def _end_work(self) -> None:
        """Refuse commands from now on, until a person's `resume`."""
        self._interlock.engage()
        self._interrupted = False

    def _start_own_motion(self, start: Array, own_motion: OwnMotion) -> None:
        self.own_motion, self._gripped_by_command = own_motion, False
        self._end_work()
        self._go(State.HOMING, start, start)
        self._take_next_leg(own_motion)

    def _take_next_leg(self, own_motion: OwnMotion) -> None:
        command, lag = self.guard.commands[0], self._settings.max_lag
        self.target = own_motion.next_leg(self._time, command, self._readings.positions, lag)
        if self.target is None:
            self._hold(own_motion.arrival)
            self._rest()
            self._end_work()

    def _go(self, state: State, target: Array, start: Array | None = None) -> None:
        if not self._driving:
            start = self._start(target) if start is None else start
            self.guard.reset([0], start[None])
            if not (self._delivered and self._catching_up()):
                self._tracking.forget_commands()
                self._tracking.contact.clear()
            self._tracking.add(self._time, start)
            self._ticked, self._delivered, self._let_go = self._time, True, False
        self.state, self.target, self._driving = state, target, True

    def _step(self, seconds: float) -> None:
        if not self._driving:
            return
        guard, target = self.guard, self.target
        own_motion = self.own_motion if self.state is State.HOMING else None
        home = own_motion if isinstance(own_motion, HomeMotion) else None
        # Opening the fingers and backing off undo a contact, so no scene may prevent them.
        guarded = self.state is State.FOLLOWING or home
        guard.scene, blinded = self.sight.guard if guarded else None, self._is_blinded()
        if home and target is not None and not blinded:
            home.watch(self._time, guard.commands[0], target, guard.obstacle())
        if target is None or blinded or (own_motion and own_motion.pausing):
            command = guard.brake(1, seconds)[0, 0]
        else:
            paces = {State.HOMING: self._settings.home_pace, State.FOLLOWING: 1.0}
            pace = paces.get(self.state, _RETREAT_PACE)
            command = guard.plan(target[None], 1, seconds, pace)[0, 0]
        self._tracking.add(self._time, command)
        if self._in_control:
            self._arm.send(command)
        if guard.moving[0] or self.state is State.FOLLOWING:
            return
        if target is None:
            self._rest()
        elif blinded:
            return
        elif own_motion and own_motion.pausing:
            self._take_next_leg(own_motion)
        elif limit := guard.obstacle():
            if not home:  # `home` looks for another way.
                self._hold(f"the way is blocked by {limit}")
        elif np.allclose(command, guard.admitted(target), atol=1e-6):
            if own_motion:
                self._take_next_leg(own_motion)
            else:
                self.target = None

    def _rest(self) -> None:
        self._driving, self._rested = False, self._readings.positions.copy()

    def _settle(self) -> None:
        """Do what had to wait for the arm to rest: engage its own stop, or give up control."""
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

    def _catching_up(self) -> bool:
        """Whether the arm may still be on its way to the last command."""
        return self._time - self._tracking.last < self._settings.max_lag + 2 * LONGEST_STEP

    def _check_following(self, now: float) -> None:
        """Stop an arm that is far from its commands, or that has pressed on something for long."""
        if not (self._in_control and self._catching_up()) or self.state is State.STOPPED:
            return
        reading, tracking = self._readings.latest, self._tracking
        if reading is None or self._readings.fault(now):
            return
        command, age = self.guard.commands[0], now - reading.stamp
        if sign := tracking.blockage(self._time, command, reading.positions, age):
            self.state = State.STOPPED
            self._reason = f"{sign}; is the arm blocked? Free it, then `manivid3d arm reset`"
            self._back_off()
        elif tracking.pressing and self.state is State.HOLDING and not self._driving:
            self._reason = self._reason.removesuffix(_BACKED_OFF) + _BACKED_OFF
            self._back_off()

    def _back_off(self) -> None:
        """Stop pushing. A false reading cannot draw the arm anywhere that it has not just been."""
        nearest = self._tracking.nearest(self._readings.positions)
        back = self._with_grip(nearest, self.guard.commands[0])
        ranged = self._in_range(back)  # the guard admits no other target
        self.target = ranged if np.abs(ranged - back).max() < _AT_STOP else None
        self._driving = True
        self._tracking.contact.clear()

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
        if self.state is State.HOMING and self.own_motion:
            raise InputError(f"the arm is busy {self.own_motion.doing}")
        if fault := self._readings.fault(now):
            raise InputError(fault)

    def _start(self, target: Array) -> Array:
        """The last command, unless the arm or its gripper has been moved since."""
        measured = self._readings.positions
        ranged = self._with_grip(measured, self._in_range(measured))
        start = resumed(self._grips, ranged, target, self.guard.commands[0], self._rested)
        start = self._with_grip(start, self._in_range(start))
        if self._rested is None or not self._delivered:
            return start
        # Starting from a reading would add a loaded arm's sag to itself at every hold.
        kept = self._with_grip(self.guard.commands[0], start)
        sagged = not self._let_go and np.abs(kept - start).max() <= self._settings.max_error / 2
        return kept if sagged or self._catching_up() else start

    def _in_range(self, pose: Array) -> Array:
        return np.asarray(np.clip(pose, self.guard.lower, self.guard.upper))

    def _fingers_at(self, opening: float) -> Array:
        return self._grips.opened(self._readings.positions, np.full(len(self.robot.arms), opening))

    def _with_grip(self, pose: Array, source: Array) -> Array:
        return np.where(self._grips.mask, source, pose)
