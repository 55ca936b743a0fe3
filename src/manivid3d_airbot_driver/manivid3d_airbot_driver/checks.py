"""Two things that no single message shows: an arm that does not follow, and a second commander."""

import math
from collections import deque

import numpy as np

from manivid3d_core.arrays import Array

QUIET = 1.0
"""Seconds for which one node must be the only one that commands."""
_MOST_LOST = 4  # messages in a row; a longer gap in the numbering is another publisher's


class Trail:
    """The commands of the last `memory` seconds. Times are seconds that never jump."""

    def __init__(self, memory: float) -> None:
        self._memory = memory
        self._sent: deque[tuple[float, Array]] = deque()

    @property
    def last(self) -> float:
        """When the latest was sent."""
        return self._sent[-1][0] if self._sent else -math.inf

    def clear(self) -> None:
        self._sent.clear()

    def add(self, at: float, command: Array) -> None:
        self._sent.append((at, command.copy()))
        while self._sent[0][0] < at - self._memory:
            self._sent.popleft()

    def nearest(self, positions: Array, since: float = -math.inf) -> Array:
        """`positions`, clipped to the span of the commands that were in force from `since` on."""
        commands = []
        for at, command in reversed(self._sent):
            commands.append(command)
            if at <= since:
                break
        span = np.array(commands)
        return np.asarray(np.clip(positions, span.min(0), span.max(0)))


class Commanders:
    """Tells publishers apart by their own numbering of messages.

    Counting them would not do: DDS lists a killed one for many seconds after its restart.
    """

    def __init__(self) -> None:
        self._number, self._heard, self._clashed = 0, -math.inf, -math.inf

    def hear(self, at: float, number: int) -> None:
        if at - self._heard < QUIET and not 0 < number - self._number <= _MOST_LOST + 1:
            self.clash(at)
        self._number, self._heard = number, at

    def clash(self, at: float) -> None:
        self._clashed = at

    def several(self, at: float) -> bool:
        return at - self._clashed < QUIET
