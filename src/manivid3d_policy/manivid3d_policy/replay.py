"""A ring of moments from B worlds, sampled as n-step transitions."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_policy.learner import Moment

_MIN_ROWS = 4


@dataclass(frozen=True)
class Transitions:
    start: Moment
    action: Array
    reward: Array
    """The discounted sum from `start` to `end`."""
    discount: Array
    """Of the value of `end`. Episodes are only ever cut off, so it is never zero."""
    end: Moment


class Replay:
    def __init__(self, capacity: int) -> None:
        self._capacity, self._written = capacity, 0
        self._columns: dict[str, Array] = {}

    @property
    def ready(self) -> bool:
        """Whether every world has a step that can be sampled."""
        if self._written < 2:
            return False
        last = self._columns["last"]
        recent = np.arange(max(self._written - _MIN_ROWS, 0), self._written - 1) % len(last)
        return not last[recent].all(0).any()

    def add(self, moment: Moment, action: Array) -> None:
        for name, value in {**vars(moment), "action": action}.items():
            if name not in self._columns:
                self._allocate(name, value)
            self._columns[name][self._written % len(self._columns[name])] = value
        self._written += 1

    def sample(
        self, worlds: Array, steps: int, gamma: float, rng: np.random.Generator
    ) -> Transitions:
        """From each of `worlds`, up to `steps` steps within an episode. It needs `ready`."""
        last, count, start = self._columns["last"], len(worlds), self._starts(worlds, rng)
        rows, newest = len(last), self._written - 1
        end, reward, discount = start, np.zeros(count), np.ones(count)
        for _ in range(steps):
            going = ~last[end % rows, worlds] & (end < newest)
            end = end + going
            reward += going * discount * self._columns["reward"][end % rows, worlds]
            discount[going] *= gamma
        action = self._columns["action"][start % rows, worlds]
        first, final = self._moment(start % rows, worlds), self._moment(end % rows, worlds)
        return Transitions(first, action, reward, discount, final)

    def moments(self, worlds: Array, rng: np.random.Generator) -> Moment:
        """From each of `worlds`, one at which an action was taken. It needs `ready`."""
        return self._moment(self._starts(worlds, rng) % len(self._columns["last"]), worlds)

    def state(self) -> dict[str, Array]:
        """Oldest first. The newest moment ends its episodes, since their worlds are not stored."""
        rows = len(self._columns.get("last", ()))
        order = np.arange(max(self._written - rows, 0), self._written) % max(rows, 1)
        state = {name: column[order] for name, column in self._columns.items()}
        if state:
            state["last"][-1] = True
        return state

    def restore(self, state: Mapping[str, Array]) -> None:
        for name, column in state.items():
            self._allocate(name, column[0])
            newest = column[-len(self._columns[name]) :]
            self._columns[name][: len(newest)], self._written = newest, len(newest)

    def _starts(self, worlds: Array, rng: np.random.Generator) -> Array:
        last = self._columns["last"]
        oldest, newest = max(self._written - len(last), 0), self._written - 1
        start, redraw = np.empty(len(worlds), int), np.ones(len(worlds), bool)
        while redraw.any():
            start[redraw] = rng.integers(oldest, newest, redraw.sum())
            redraw = last[start % len(last), worlds]
        return start

    def _allocate(self, name: str, row: Array) -> None:
        shape = (max(self._capacity // len(row), _MIN_ROWS), *row.shape)
        self._columns[name] = np.zeros(shape, bool if row.dtype == bool else np.float32)

    def _moment(self, row: Array, worlds: Array) -> Moment:
        columns = self._columns.items()
        return Moment(**{name: column[row, worlds] for name, column in columns if name != "action"})
