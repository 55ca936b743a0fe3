"""Turns what people click into orders. All open pages share its marks and its plan."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from manivid3d.view.captures import Captures
from manivid3d.view.cell import Cell, Goal, Order, Outfit
from manivid3d.view.guide import Guide
from manivid3d.view.pointing import Mark, mark_along, mark_in_image
from manivid3d.view.sight import Sight
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.registry import PICK

_Share = Annotated[float, Field(ge=0, le=1)]
_Index = Annotated[int, Field(ge=0)]
_Degrees = Annotated[float, Field(ge=-360, le=360)]


class _Request(BaseModel):
    """What a page sends. It names nothing but what the page was offered."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
    order: Literal[
        "stop", "cancel", "reset", "enable", "disable", "home", "release", "freedrive", "click",
        "run", "clear", "confirm", "shuffle", "choose", "camera", "capture",
    ]  # fmt: skip
    at: tuple[_Share, _Share] = (0.5, 0.5)
    plan: _Index = 0
    choice: tuple[_Index, _Index] = (0, 0)
    degrees: tuple[_Degrees, _Degrees] = (0, 0)


class Desk:
    """Any thread may call it. `anyone` says whether some page is there."""

    def __init__(self, cell: Cell, captures: Path, anyone: Callable[[], bool]) -> None:
        self.cell, self.sight, self.guide = cell, Sight(), Guide()
        self.captures = Captures(captures)
        self._anyone, self._lock = anyone, threading.RLock()
        self._marks: list[Mark] = []
        self._goals, self._is_ordered, self._scene = 0, False, cell.status.scene

    @property
    def marks(self) -> list[Mark]:
        """They last until their goal has ended, or the table is another."""
        with self._lock:
            status = self.cell.status
            if status.scene != self._scene or (self._is_ordered and status.ended == self._goals):
                self._scene = status.scene
                self._forget()
            return list(self._marks)

    @property
    def is_free(self) -> bool:
        """Whether a new goal may be marked out."""
        status, _ = self.cell.status, self.marks
        is_busy = status.busy or status.phase != "idle" or status.driver == "homing"
        return not (is_busy or self._is_ordered or self.cell.is_replay)

    def see(self, outfit: Outfit, sight: Sight) -> None:
        self.guide.see(outfit.robot, sight, time.monotonic())
        self.sight = sight

    def vacate(self) -> None:
        """The last page has closed. The next must not act on what this one left."""
        with self._lock:
            self.sight, self.cell.notice = Sight(), ""
            self._forget()

    def take(self, message: str | bytes, is_attended: Callable[[], bool]) -> None:
        """A page's message. What is refused becomes the cell's notice."""
        try:
            request = _Request.model_validate_json(message)
        except ValidationError:
            self.cell.notice = "the page sent an order that makes no sense; reload it"
        else:
            self._try(lambda: self._follow(request, is_attended))

    def click_along(self, origin: Array, direction: Array) -> None:
        """A click in the cloud. It can only ever lead to a plan, and never to a motion."""
        sight = self.sight
        self._try(lambda: self._mark(lambda: mark_along(sight, origin, direction)))

    def _try(self, act: Callable[[], None]) -> None:
        with self._lock:
            self.cell.notice = ""
            try:
                act()
            except InputError as error:
                self.cell.notice = str(error)

    def _follow(self, request: _Request, is_attended: Callable[[], bool]) -> None:
        cell, name = self.cell, request.order
        if name == "capture":
            self.captures.add(cell.outfit, self.sight, self.guide.is_still)
        elif cell.is_replay:
            raise InputError("this is a recording, so there is no arm to command")
        elif name == "click":
            self._mark(lambda: mark_in_image(self.sight, *request.at))
        elif name in ("run", "clear"):
            self._run(is_attended, clear=name == "clear")
        elif name == "camera":
            if not cell.stand:
                raise InputError("only the camera of `manivid3d view` can be moved from here")
            cell.stand.turn_to(*np.radians(request.degrees).tolist())
        else:
            task, arm = request.choice
            if name == "choose" and not (task < len(cell.tasks) and arm < len(cell.arms)):
                raise InputError("there is no such task or arm to choose")
            cell.submit(Order(name, is_attended, Goal(request.plan), request.choice))
            if name in ("stop", "cancel"):
                self._forget()

    def _mark(self, find: Callable[[], Mark]) -> None:
        outfit = self.cell.outfit
        self._require_free()
        if not outfit.roles:
            raise InputError(f"{outfit.task} finds its objects by itself; press Run")
        self._marks = [*self._marks[: len(self._marks) % len(outfit.roles)], find()]
        if outfit.task == PICK and (len(self._marks) == 2 or self.sight.is_laden):
            self._run(self._anyone, clear=False)

    def _run(self, is_attended: Callable[[], bool], clear: bool) -> None:
        self._require_free()
        pick, place, *_ = *(mark.pointer(self.sight) for mark in self._marks), (), ()
        if self.cell.outfit.task == PICK:
            is_attended = self._anyone  # It only plans. Whoever confirms must then stay.
            if clear or self.sight.is_laden:
                pick, place = (), pick
        self.cell.submit(Order("run", is_attended, Goal(self._goals + 1, pick, place, clear)))
        self._goals, self._is_ordered = self._goals + 1, True

    def _require_free(self) -> None:
        if self.cell.is_replay:
            raise InputError("this is a recording, so there is no arm to command")
        if not self.is_free:
            raise InputError("there is a plan or a motion already; press Cancel first")

    def _forget(self) -> None:
        self._marks, self._is_ordered = [], False
