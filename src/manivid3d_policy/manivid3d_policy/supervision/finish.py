"""When a task is done, as far as an agent can tell from its camera and its joints."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, Field
from scipy.spatial.distance import cdist

from manivid3d_core.arrays import Array
from manivid3d_core.settings import Settings, listed
from manivid3d_motion.actions import ToolAction, ToolState
from manivid3d_perception.scene.objects import ObjectKind

# An opening runs from -1, shut, to 1, open.
SQUEEZE = 0.15  # fingers that stay this much wider than their command have met something
_STALLED = 0.05  # the most that fingers which have met something move in one step
_STALLED_STEPS = 2  # a command may take a whole step to arrive, so one step proves nothing
_SHUTTING_STEPS = 15  # the most that lie between a first touch and a stall
_TOUCHING = 0.5  # fingers that are this near their final opening may already take the load along
_LET_GO = 0.25  # fingers that have moved this far since a grasp no longer hold anything
_OPEN = 0.5  # fingers that are wider than this are clear of what they held
_AT_HAND = 0.06  # metres from the tool within which a grasped object must have been seen
_FLAT_SHARE = 0.9  # An open lid that is seen edge-on has few of a laptop's points.
_SIGHTINGS = 30  # frames over which the middle of an object is averaged, if it stands still


class Finish(Settings):
    """The signs that a task is done. All that are stated must hold, and lengths are in metres."""

    time_limit: float = Field(0.0, ge=0, le=3600)
    """Seconds that the task may take; the agent gives up after twice that. 0: the task's own."""
    dwell: float = Field(0.7, ge=0, le=10)
    """Seconds for which the signs must hold, while the policy goes on."""
    arm: int = Field(0, ge=0)
    """The arm that the signs apply to, counted from 0."""
    target: int = Field(0, ge=0)
    """The object that the signs apply to, counted from 0 among the task's objects."""
    grip: Literal["any", "holding", "released", "grasped"] = "any"
    """holding: only this arm holds something. released: it has let go. grasped: either."""
    lifted: float | None = Field(None, ge=0)
    """The least rise of the tool since its grasp."""
    moved: float | None = Field(None, ge=0)
    """The least level distance that the tool has taken its load."""
    aside: float | None = Field(None, ge=0)
    """The greatest level distance from the target's middle to the tool, or to where it let go."""
    above: Annotated[tuple[float, float] | None, BeforeValidator(listed)] = None
    """The least and the greatest height of the tool, over the least height of the target."""
    flat: float | None = Field(None, ge=0)
    """Nine tenths of the target are seen within this of its least height, as a shut lid is."""
    gap: float | None = Field(None, ge=0)
    """The greatest level gap between the target and the first object."""

    @property
    def needs_objects(self) -> bool:
        return any(sign is not None for sign in (self.aside, self.above, self.flat, self.gap))

    @property
    def has_signs(self) -> bool:
        return self.needs_objects or self._needs_grasp

    @property
    def may_need_grasp(self) -> bool:
        """False only if there are signs, and none is of a grasp."""
        return self._needs_grasp or not self.needs_objects

    @property
    def _needs_grasp(self) -> bool:
        return self.grip != "any" or bool(self.lifted or self.moved)


@dataclass
class _Grasp:
    opening: float
    start: Array
    """(3,): where the tool was when its fingers met the load."""
    end: Array
    """(3,): where it last had its load."""
    released: bool = False


class FinishMonitor:
    """Follows one episode. `kinds` is empty for an agent that does not tell objects apart."""

    def __init__(
        self, finish: Finish, kinds: Sequence[ObjectKind], table: float, rate: float
    ) -> None:
        self._finish, self._kinds, self._table = finish, kinds, table
        self._needed_steps = max(round(finish.dwell * rate), 1)
        self._steps = self._stalled_steps = 0
        self._recent: deque[ToolState] = deque(maxlen=_SHUTTING_STEPS)
        self._grasp: _Grasp | None = None
        self._middles: deque[Array] = deque(maxlen=_SIGHTINGS)
        self.can_tell = finish.has_signs and bool(kinds or not finish.needs_objects)
        """Whether the agent is able to see the signs at all."""

    def update(self, tool: Array, previous: Array, objects: Sequence[Array]) -> bool:
        """Whether the task is done.

        The `tool` state and the `previous` tool action are (5 × arms,). `objects` has the (N, 3)
        points of each kind, in the base frame.
        """
        finish, openings = self._finish, ToolState(tool).opening
        if not self.can_tell or finish.arm >= len(openings):
            return False
        own = ToolState(tool.copy(), finish.arm)
        self._follow_grasp(own, float(ToolAction(previous, finish.arm).opening), objects)
        shown = [self._grip_fits(openings), self._objects_fit(own.position, objects)]
        self._steps = self._steps + 1 if all(shown) else 0
        return self._steps >= self._needed_steps

    def _follow_grasp(self, tool: ToolState, command: float, objects: Sequence[Array]) -> None:
        place, opening, grasp = tool.position, float(tool.opening), self._grasp
        before = float(self._recent[-1].opening) if self._recent else np.inf
        stalled = command < opening - SQUEEZE and abs(opening - before) < _STALLED
        self._stalled_steps = self._stalled_steps + 1 if stalled else 0
        self._recent.append(tool)
        if grasp and not grasp.released:
            # A load that shifts may wedge the fingers apart, or let them close for a moment.
            grasp.end = place
            grasp.released = opening > grasp.opening + _LET_GO and command > grasp.opening
            if max(opening, before) < grasp.opening - _LET_GO:  # the load has slipped out
                self._grasp = None
        elif self._stalled_steps >= _STALLED_STEPS:
            # The points of a large object lie far apart.
            near = any(
                (cdist(points, [place]) < _AT_HAND + kind.span / 2).any()
                for kind, points in zip(self._kinds, objects, strict=True)
            )
            if near or (not self._kinds and opening < 1 - SQUEEZE):
                # A policy sets off with its load before the fingers have come to rest.
                start = next(past for past in self._recent if past.opening < opening + _TOUCHING)
                self._grasp = _Grasp(opening, start.position, place)

    def _grip_fits(self, openings: Array) -> bool:
        finish, grasp = self._finish, self._grasp
        if grasp is None:
            return finish.grip == "any" and not (finish.lifted or finish.moved)
        is_open = openings > _OPEN
        if finish.grip == "holding" and (
            grasp.released or not np.delete(is_open, finish.arm).all()
        ):
            return False
        if finish.grip == "released" and not (grasp.released and is_open[finish.arm]):
            return False
        # An agent that began with its load in the air counts from the top of a standing one.
        tallest = max((kind.high for kind in self._kinds), default=np.inf)
        rise = grasp.end[2] - min(grasp.start[2], self._table + tallest)
        way = np.linalg.norm((grasp.end - grasp.start)[:2])
        return bool(rise >= (finish.lifted or -np.inf) and way >= (finish.moved or 0))

    def _objects_fit(self, position: Array, objects: Sequence[Array]) -> bool:
        finish = self._finish
        if not finish.needs_objects:
            return True
        if finish.target >= len(objects) or not all(map(len, objects)):
            return False
        points, kind = objects[finish.target], self._kinds[finish.target]
        if kind.carried:
            self._middles.clear()
        self._middles.append(middle_of(points))
        place = self._grasp.end if self._grasp and finish.grip != "any" else position
        middle, first = np.median(self._middles, axis=0), objects[0]
        aside = np.linalg.norm(middle - place[:2])
        # A load that was let go counts where it has landed. If hidden, it is remembered in the air.
        if finish.grip == "released" and np.median(first[:, 2]) < self._table + self._kinds[0].high:
            aside = np.linalg.norm(middle - middle_of(first))
        level, (lowest, highest) = self._table + kind.low, finish.above or (-np.inf, np.inf)
        measured = (
            (aside, finish.aside),
            (np.quantile(points[:, 2], _FLAT_SHARE) - level, finish.flat),
            (cdist(points[:, :2], first[:, :2]).min(), finish.gap),
        )
        within = all(limit is None or value <= limit for value, limit in measured)
        return within and bool(lowest <= position[2] - level <= highest)


def middle_of(points: Array) -> Array:
    """(2,): x and y. Unlike the mean, the middle of the outline does not lean to the near side."""
    return np.asarray((points[:, :2].min(0) + points[:, :2].max(0)) / 2)
