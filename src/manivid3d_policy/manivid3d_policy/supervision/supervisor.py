"""Decides, for an agent of any kind, whether its policy may move the arm; and else holds it."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_motion.actions import ToolAction, ToolControl, ToolState, resting_action
from manivid3d_perception.io.camera_health import REPEATED, Repeats
from manivid3d_perception.scene.objects import ObjectKind
from manivid3d_policy.supervision.finish import SQUEEZE, Finish, FinishMonitor

DONE = "the task is done"

_OVERTIME = 2.0  # times the task's limit, since a real arm is slower than a simulated one
_UNKNOWN_LIMIT = 30.0  # seconds, for a bundle that does not say how long its task may take
_AT_REST = 0.002  # metres in one step, below which a held arm has finished braking
_PLAY = 0.0005  # metres that a held tool may drift, so that noisy readings cause no action
_PUSHED = 0.005  # metres of drift that no sag explains


class Supervisor:
    """Follows one arm. Tool states and tool actions are (5 × arms,)."""

    resumed_by = "reset()"
    """What ends a lasting hold, in the user's words."""
    max_hold = 1.0
    """Seconds of a fault after which an arm that has moved stays held. A camera jump is shorter."""
    max_wait = 10.0
    """The same before the arm has moved, while a camera starts or a person sets the scene."""
    has_time_limit = True
    """False where the actions move no arm, so that no task could ever be finished."""

    def __init__(
        self, control: ToolControl, finish: Finish, kinds: Sequence[ObjectKind] = ()
    ) -> None:
        self._control, self._finish, self._kinds = control, finish, kinds
        self._squeeze: tuple[Array, Array] | None = None
        self.reset()

    def reset(self) -> None:
        """Start an episode. A gripper that is still shut on something keeps its grip."""
        settings = self._control.settings
        self.holding = ""
        """Why the latest action holds the arm; empty if it does not."""
        self.outcome: Literal["succeeded", "failed"] | None = None
        """Once there is one, the arm is held until `reset`."""
        self._monitor = FinishMonitor(self._finish, self._kinds, settings.table, settings.rate)
        self._repeats = Repeats(self._tool_shift)
        self._moving = False
        self._acted_steps = self._held_steps = 0
        self._previous: Array | None = None
        self._hold = _Hold()

    def frozen(self, sample: Array, joints: Array) -> str:
        """The fault, if this sample of a frame repeats an earlier one although it should not."""
        return REPEATED if self._repeats.is_frozen(sample, joints, self._moving) else ""

    def previous(self, tool: Array) -> Array:
        """The latest tool action or, before the first, the one that keeps the arm as it is."""
        if self._previous is not None:
            return self._previous
        action = ToolAction(resting_action(tool))
        if self._squeeze is not None:
            openings, commands = self._squeeze
            unmoved = np.abs(ToolState(tool).opening - openings) < SQUEEZE
            kept = (commands < openings - SQUEEZE) & unmoved
            action.opening[kept] = commands[kept]
        self._previous = action.array
        return action.array

    def gripping(self, tool: Array) -> Array:
        """(arms,): whose fingers are wider than they were told to be."""
        told = ToolAction(self.previous(tool)).opening
        return np.asarray(ToolState(tool).opening - told > SQUEEZE)

    def permits(self, fault: str, tool: Array, objects: Sequence[Array] = ()) -> bool:
        """Whether the policy may act in this step. `fault` is the agent's own reason to hold."""
        if self.outcome:
            return False
        rate, limit = self._control.settings.rate, self._finish.time_limit or _UNKNOWN_LIMIT
        self.holding, self._held_steps = fault, self._held_steps + 1 if fault else 0
        if fault:
            patience = self.max_hold if self._acted_steps else self.max_wait
            if self._held_steps > patience * rate:
                self._stop("failed", f"{fault}; that lasted over {patience:g} s")
        elif self._monitor.update(tool, self.previous(tool), objects):
            self._stop("succeeded", DONE)
        elif self.has_time_limit and self._acted_steps >= _OVERTIME * limit * rate:
            blind = "" if self._monitor.can_tell else ", and has no way to see the task done"
            self._stop("failed", f"the time is up: it has acted for {_OVERTIME * limit:g} s{blind}")
        else:
            self._acted_steps, self._hold = self._acted_steps + 1, _Hold()
        return not self.holding

    def give_up(self, reason: str) -> None:
        """Fail at once, for a fault that no wait will end."""
        if not self.outcome:
            self._stop("failed", reason)

    def hold(self, tool: Array, joints: Array) -> Array:
        """The action that keeps the arm where it is, and its grip as last commanded."""
        control, action = self._control, resting_action(self.previous(tool))
        # An arm that has not moved yet may have wrong readings, or stand outside its box.
        if self._acted_steps and (way := self._hold.way_back(ToolState(tool).position)).any():
            ToolAction(action).step = way / control.settings.step
            return control.nudge(action, joints)
        return control.resting(action)

    def record(self, action: Array, tool: Array, joints: Array) -> Array:
        """Remember the step's action, and return it as the agent gives it."""
        self._previous = previous = np.array(self._control.as_tool_action(action, joints))
        self._squeeze = ToolState(tool).opening.copy(), ToolAction(previous).opening
        way = self._control.settings.step * np.abs(ToolAction(previous).step).max()
        self._moving = not self.holding and way > _PUSHED
        return np.array(action, np.float32)

    def _tool_shift(self, before: Array, after: Array) -> float:
        places = ToolState(self._control.tool_state(np.array([before, after]))).position
        return float(np.abs(places[1] - places[0]).max())

    def _stop(self, outcome: Literal["succeeded", "failed"], reason: str) -> None:
        self.outcome, self.holding = outcome, f"{reason}, so it waits for {self.resumed_by}"


class _Hold:
    """Actions start from the measured pose, so under a load, each zero action would sag further."""

    def __init__(self) -> None:
        self._latest: Array | None = None
        self._rest: Array | None = None
        self._abandoned = False

    def way_back(self, places: Array) -> Array:
        """(arms, 3) metres from the tools' places towards where they came to rest."""
        latest, self._latest = self._latest, places
        if self._rest is None and latest is not None and np.abs(places - latest).max() < _AT_REST:
            self._rest = places
        drift = np.zeros_like(places) if self._rest is None else self._rest - places
        # Either somebody moves the arm, or a reading's sign is wrong and correcting does harm.
        self._abandoned |= bool(np.abs(drift).max() > _PUSHED)
        return np.asarray((drift - drift.clip(-_PLAY, _PLAY)) * (not self._abandoned))
