"""Decides at each step whether the actor drives, or a detour does."""

from collections import deque
from collections.abc import Callable

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_motion.actions import ARM_ACTIONS, ToolAction, ToolControl, ToolState
from manivid3d_motion.envelope import hand_depths
from manivid3d_motion.scene_guard import SceneGuard
from manivid3d_motion.surroundings import Surroundings
from manivid3d_policy.steering.detours import Detours
from manivid3d_policy.steering.sliding import hold_joints, slide

_LOOK_EVERY = 3  # steps between two forecasts
_PASSED = 1.0  # full actions from a route's state at which the tool heads for the next
_OVER = 0.03  # metres aside from the end of its way within which the tool is over it
_ASTRAY = 0.07  # metres aside from every object of the task, beyond which no way should end
_STEADY = 0.1  # the most that the opening of fingers at rest changes in a step
_SLIP = 0.25  # by which fingers that close on a detour have lost their load
_HEADROOM = 0.015  # metres by which a route passes over the task's own objects
_STUCK_SECONDS = 1.5  # for which a hindered tool may stay in one place
_ASKEW = 3  # hindered steps in a row after which a hand tries its approach again
_RETRIES = 2  # of those in one task
_SAME_PLACE = 0.01  # metres


class Pilot:
    """Follows one robot. Tool states and tool actions are (5 × arms,)."""

    def __init__(self, control: ToolControl, guard: SceneGuard) -> None:
        self._control, self._guard = control, guard
        self.depth = float(hand_depths(guard.robot)[0])
        """Metres from the first tool down to its fingertips."""
        self.reset()

    def reset(self) -> None:
        self.heading = 0.0
        """Radians by which the first tool is turned from where the actor believes it to be."""
        self.fault = ""
        """Why `amended` has last found no action."""
        self._route = np.empty((0, ARM_ACTIONS))  # the states of a detour that lie ahead
        self._turns: Array | None = None  # that the actor has just asked for, before `follow`
        self._opening, self._fingers_move = np.nan, False
        self._retries = _RETRIES
        self._steps_to_look, self._rng = 0, np.random.default_rng(0)
        self._hindered: deque[Array] = deque(
            maxlen=round(_STUCK_SECONDS * self._control.settings.rate)
        )

    def believed(self, tool: Array, previous: Array) -> tuple[Array, Array]:
        """The tool state and the previous action as the actor is told them."""
        state, before = ToolState(tool.copy()), ToolAction(previous.copy())
        state.yaw[0] -= self.heading
        if self._turns is not None:
            before.turn = self._turns
        return state.array, before.array

    def see(self, surroundings: Surroundings, tool: Array, joints: Array, previous: Array) -> None:
        """Begin a step."""
        self.surroundings = surroundings
        self._tool, self._joints, self._previous = tool, joints, previous
        self._told, self._turns = self.believed(tool, previous), None
        opening = float(ToolState(tool, 0).opening)
        self._opening, self._fingers_move = opening, abs(opening - self._opening) > _STEADY
        self._guard.see(surroundings, joints)

    def rest(self) -> None:
        """The step has ended in a hold, whatever the actor may have asked for."""
        self._turns = None

    def follow(self, action: Array) -> Array:
        """The actor's action, which must not use the room that the control has for headings."""
        settings = self._control.settings
        if settings.joints or not settings.turn:
            return action
        asked, yaw = ToolAction(action.copy()), ToolState(self._told[0]).yaw
        room = np.subtract.outer((-settings.max_yaw, settings.max_yaw), yaw) / settings.turn
        self._turns, asked.turn = asked.turn.copy(), asked.turn.clip(*room).clip(-1, 1)
        return asked.array

    def detour(self, forecast: Callable[[Array, Array], Array]) -> Array | None:
        """A single arm's action along a detour, or None if the actor is to drive.

        `forecast` gives the actor's (N, 5) way, from a tool state and a previous action.
        """
        tool, ways = self._tool, Detours(self._control, self._guard, self._joints)
        slipped = len(self._route) and ToolState(self._route[0], 0).opening - self._opening > _SLIP
        if slipped or (len(self._route) and not ways.stays_open(self._route)):
            self._route, self._steps_to_look = self._route[:0], 0
        if not len(self._route) and len(self.surroundings.obstacles):
            self._steps_to_look -= 1
            # Until the fingers rest, nobody knows whether they will hold something.
            if self._steps_to_look < 0 and not self._fingers_move:
                self._steps_to_look = _LOOK_EVERY - 1
                self._look_ahead(ways, forecast(*self._told))
        gaps = np.abs(ToolState(self._route - tool, 0).pose / ways.full_motion).max(1)
        self._route = self._route[np.flatnonzero(gaps < _PASSED).max(initial=-1) + 1 :]
        if not len(self._route):
            return None
        action = ToolAction(self._control.action_towards(self._route[0], tool), 0)
        action.opening = ToolAction(self._previous, 0).opening
        return action.array

    def allows(self, tool_action: Array) -> bool:
        control, joints = self._control, self._joints
        target = control.targets(joints, control.nudge(tool_action, joints))
        return bool(self._guard.allows(joints, target))

    def amended(self, action: Array) -> Array | None:
        """The action itself if the guard allows it, or the most like it; or else None."""
        control, tool, joints = self._control, self._tool, self._joints
        target = control.targets(joints, action)
        if self._guard.allows(joints, target):
            self._hindered.clear()
            return action
        self.fault = f"its way is blocked: {self._guard.reason(joints, target)}"
        self._hindered.append(ToolState(tool).position.copy())
        stays = np.ptp(self._hindered, axis=0).max() < _SAME_PLACE
        if stays and len(self._hindered) == self._hindered.maxlen:
            return None
        likest = hold_joints if control.settings.joints else slide
        found = likest(control, self._guard, joints, action, control.resting(self._previous))
        if found is None:
            self._route, self._steps_to_look = self._route[:0], 0
        return found

    def _look_ahead(self, ways: Detours, believed: Array) -> None:
        """Start a detour, if the actor's own way is blocked and another is open."""
        path = ToolState(believed.copy(), 0)
        path.yaw += self.heading
        if ways.is_open(path.array):
            return
        end = ToolState(believed[-1].copy(), 0)
        end.opening = path.opening.max()
        if self._strays(end):
            return
        is_over = bool(np.linalg.norm((end.position - path.position[0])[:2]) < _OVER)
        approach = ways.approach(end.array, self.heading, keep=is_over)
        if approach is None:
            return
        if is_over and approach.heading == self.heading:
            # A hand that came down askew cannot turn there, so it rises and comes down again.
            if len(self._hindered) < _ASKEW or not self._retries:
                return
            self._retries -= 1
        route = ways.route(self._tool, approach.above, self._lowest_crossing(), self._rng)
        if route is not None:
            self._route, self.heading = route[1:], approach.heading

    def _strays(self, end: ToolState) -> bool:
        """Whether an empty hand's way ends far from all objects, as a confused actor's does."""
        gaps = np.hypot(*(self.surroundings.touchable - end.position).T[:2])
        return len(gaps) > 0 and gaps.min() > _ASTRAY and not any(map(len, self.surroundings.loads))

    def _lowest_crossing(self) -> float:
        """The tool's height at which its hand and its load pass over the task's own objects."""
        below = max([self.depth, *(load[:, 2].max(initial=0) for load in self.surroundings.loads)])
        return float(self.surroundings.touchable[:, 2].max(initial=-np.inf) + below + _HEADROOM)
