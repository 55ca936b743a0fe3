"""Keeps each open page up to date, at the pace at which that page answers."""

import asyncio
import json
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Self

from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed

from manivid3d.view.cell import Cell
from manivid3d.view.desk import Desk
from manivid3d.view.gate import Gate
from manivid3d.view.hosting import start_viser, stop_viser
from manivid3d.view.picture import draw_picture
from manivid3d.view.scene import Scene
from manivid3d.view.wording import state_of

SILENCE = 2.0
"""Seconds without an answer after which a page counts as gone."""

_PERIOD = 0.1  # seconds between the states that a page is sent


class _Page:
    """It answers each state. A browser slows a hidden tab's timers, but not its answers."""

    def __init__(self, silence: float) -> None:
        self._silence, self.is_open = silence, True
        self.answered_at, self.has_answered = time.monotonic(), asyncio.Event()

    def is_there(self) -> bool:
        return self.is_open and time.monotonic() - self.answered_at < self._silence


class Server:
    """It serves from threads of its own until it is closed. Nothing is queued for a slow page."""

    def __init__(self, cell: Cell, gate: Gate, captures: Path, silence: float = SILENCE) -> None:
        self._cell, self._silence = cell, silence
        self._pages: tuple[_Page, ...] = ()  # replaced whole, since other threads read it
        self._picture, self._is_closed, self._is_due = b"", False, threading.Event()
        self.desk = Desk(cell, captures, lambda: any(page.is_there() for page in self._pages))
        self._viser = start_viser(gate, self._serve)
        self._scene = Scene(self._viser, cell, self.desk.click_along)
        self._painter = threading.Thread(target=self._paint, name="painter", daemon=True)
        self._painter.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._is_closed = True
        self._is_due.set()
        self._painter.join()
        stop_viser(self._viser)

    async def _serve(self, connection: ServerConnection) -> None:
        page = _Page(self._silence)
        self._pages, self._cell.is_watched = (*self._pages, page), True
        telling = asyncio.create_task(self._tell(connection, page))
        try:
            with suppress(ConnectionClosed):
                async for message in connection:
                    if message == "seen":
                        page.answered_at = time.monotonic()
                        page.has_answered.set()
                    else:
                        self.desk.take(message, page.is_there)
        finally:
            page.is_open = False
            self._pages = tuple(each for each in self._pages if each is not page)
            self._cell.is_watched = bool(self._pages)
            telling.cancel()
            if not self._pages:
                self._picture = b""
                self.desk.vacate()

    async def _tell(self, connection: ServerConnection, page: _Page) -> None:
        shown = b""
        with suppress(ConnectionClosed):
            while True:
                self._is_due.set()
                if (picture := self._picture) and picture is not shown:
                    await connection.send(shown := picture)
                page.has_answered.clear()
                await connection.send(json.dumps(state_of(self.desk)))
                await asyncio.gather(page.has_answered.wait(), asyncio.sleep(_PERIOD))

    def _paint(self) -> None:
        """It draws only when a page is ready for more, so a stuck one costs nothing."""
        logged = ""
        while self._is_due.wait() and not self._is_closed:
            self._is_due.clear()
            try:
                self._draw()
            except Exception as error:  # The stop button must outlive a frame that cannot be drawn.
                if logged != (logged := type(error).__name__):
                    traceback.print_exception(error)
                self._cell.notice = f"a frame could not be drawn: {error}"

    def _draw(self) -> None:
        outfit = self._cell.outfit
        sight = self._cell.look()
        if sight and self._pages and outfit is self._cell.outfit:
            self.desk.see(outfit, sight)
            marks = [mark.point for mark in self.desk.marks]
            self._picture = draw_picture(outfit.robot, sight, marks)
            self._scene.draw(outfit, sight, marks)
