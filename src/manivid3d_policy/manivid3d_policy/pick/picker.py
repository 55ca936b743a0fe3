"""Runs a pick's script on a stream of frames, and holds the arm while they cannot be trusted."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_motion.actions import ToolControl
from manivid3d_motion.scene_guard import SceneGuard
from manivid3d_motion.surroundings import Surroundings
from manivid3d_perception.pipeline import Percept
from manivid3d_policy.pick.bundle import PickBundle
from manivid3d_policy.pick.following import FIRM, Follower
from manivid3d_policy.pick.moves import Moves, NoPlanError, Room
from manivid3d_policy.pick.pipeline import PickPipeline
from manivid3d_policy.pick.planning import PickPlanner
from manivid3d_policy.pick.script import Script
from manivid3d_policy.supervision.supervisor import DONE, Supervisor
from manivid3d_policy.supervision.targets import GuardedTargets

ASKING = "it waits for its plan to be confirmed"

_TIME_LIMIT = 90.0  # seconds for each thing


class Picker:
    """Its owner gives each frame to `pipeline`, and then that frame's percept to `step`."""

    resumed_by = Supervisor.resumed_by
    max_hold, max_wait = Supervisor.max_hold, Supervisor.max_wait

    def __init__(self, bundle: PickBundle, pipeline: PickPipeline) -> None:
        robot, control = bundle.robot, bundle.settings.control
        self.pipeline, self._model, self._rate = pipeline, bundle.model, control.rate
        self.moves, self._scene = Moves(robot, control.guard), SceneGuard(robot, control.guard)
        self._guarded = GuardedTargets(robot, ToolControl(robot, control), self._scene)
        self.arm = Follower(self.moves, self._guarded.guard, control.rate)
        self._is_confirmed = False
        self.begin()

    def begin(
        self,
        pick: ArrayLike | None = None,
        place: ArrayLike | None = None,
        clear: bool = False,
        ask: bool = False,
    ) -> None:
        """Take a new goal, from the next frame on. With `ask`, nothing moves before `confirm`."""
        if clear and (pick is not None or place is None):
            raise InputError("to clear the table, give the box as the place, and no pick")
        self.pipeline.choose(pick, place)
        planner = PickPlanner(self.moves, self._model)
        self.script = Script(
            self.pipeline, self.moves, planner, self.arm, lambda: self._is_confirmed
        )
        self._steps = self.script.run(clear)
        self.holding = ""
        """Why the latest targets hold the arm; empty if they do not."""
        self.fault = ""
        """The same, unless the script itself waits, as it does to look or to plan."""
        self.outcome: Literal["succeeded", "failed"] | None = None
        self.reason = ""
        """For the outcome."""
        self.is_moving = self._has_moved = self._has_begun = False
        self._faults = self._ticks = 0
        self._must_ask = ask
        self._first_motion: Array | None = None  # that waits to be confirmed

    @property
    def is_asking(self) -> bool:
        """`script.pick` is then the plan, or None if the arm must first move aside to see."""
        return self._must_ask and self._first_motion is not None and not self.outcome

    def confirm(self) -> None:
        """Allow the motion that it asks about. Before it asks, there is nothing to allow."""
        self._must_ask &= not self.is_asking

    def warm_up(self) -> None:
        """Do now what would else make the first plan late."""
        self.pipeline.aligner.warm_up()
        self._guarded.warm_up()
        home = np.array(self.moves.model.robot.home)
        room = Room(self.moves, Surroundings(), home)
        self.moves.aside(home, np.ones(3), np.zeros(3), 0.1, room)

    def step(self, percept: Percept, joints: Array) -> Array:
        """The guarded (joints,) targets of one tick. `joints` are the frame's readings."""
        if not self._has_begun:
            self._take_over(joints)
        self.arm.readings, wanted = joints.copy(), None
        if percept.scene:
            self._scene.see(percept.scene.surroundings, joints)
            self._is_confirmed = not percept.alignment.provisional
            if not (self._has_moved or self.pipeline.hand.load):
                self._keep_hold(joints)
        if not self.outcome:
            wanted = self._wanted(percept)
        before = self.arm.command
        targets = self._guarded.next(joints, wanted)
        shift = (self.moves.tool(targets) - self.moves.tool(before))[:3, 3]
        self.is_moving = bool(np.abs(shift).max() > 0.005)
        return targets.copy()

    def _take_over(self, joints: Array) -> None:
        """What the gripper holds, it keeps."""
        hand = self.pipeline.hand
        hand.feel(joints, is_sure=True)
        if hand.load and hand.track:
            hand.take(hand.load, hand.track)  # A lift that was cut short has left it no shape.
        self._guarded.restart(joints, np.array([hand.load is not None]))
        self._has_begun = True

    def _keep_hold(self, joints: Array) -> None:
        """Fingers that are told to stay as they read would drop what another program left there."""
        jaws, command = self.moves.jaws, self.arm.command
        gap = jaws.gap(joints)
        if gap - jaws.gap(command) < FIRM / 2 and self.script.is_something_in_hand():
            self._guarded.guard.reset([0], jaws.opened(command, max(gap - FIRM, 0))[None])

    def _wanted(self, percept: Percept) -> Array | None:
        self.holding = self.fault = percept.alignment.reason
        self._faults = (self._faults + 1) * bool(self.fault)
        self._ticks += not self.is_asking
        patience = self.max_hold if self._has_moved else self.max_wait
        spots = filter(None, (self.pipeline.pick, self.pipeline.place))
        if refused := next((spot.fault for spot in spots if spot.fault), ""):
            self._stop("failed", refused)
        elif self._faults > patience * self._rate:
            self._stop("failed", f"{self.fault}; that lasted over {patience:g} s")
        elif self._ticks > _TIME_LIMIT * self._rate * (1 + self.script.moved):
            self._stop("failed", f"the time is up: it has had {_TIME_LIMIT:g} s for each thing")
        elif not self.fault:
            try:
                wanted = self._next()
            except StopIteration:
                self._stop("succeeded", DONE)
            except NoPlanError as fault:
                self._stop("failed", str(fault))
            except BaseException as error:  # The script has ended, which must not pass for success.
                self._stop("failed", f"it was interrupted by {error!r}")
                raise
            else:
                if not isinstance(wanted, str):
                    self._has_moved = True
                    return wanted
                self.holding = wanted
        return None

    def _next(self) -> Array | str:
        wanted = next(self._steps) if self._first_motion is None else self._first_motion
        self._first_motion = wanted if self._must_ask and not isinstance(wanted, str) else None
        return ASKING if self.is_asking else wanted

    def _stop(self, outcome: Literal["succeeded", "failed"], reason: str) -> None:
        self.outcome, self.reason = outcome, reason
        self.holding = f"{reason}, so it waits for {self.resumed_by}"
