"""A ring buffer of the steps of B worlds, sampled as n-step transitions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_policy.learning.learner import Moment

M = TypeVar("M")

_MIN_ROWS = 4  # steps of each world that are kept, however small the capacity


@dataclass(frozen=True)
class Transitions(Generic[M]):
    start: M
    action: Array
    reward: Array
    """The discounted sum from `start` to `end`."""
    discount: Array
    """The weight of `end`'s value. Episodes are only ever truncated, so it is never zero."""
    end: M


class Ring(Generic[M]):
    kind: ClassVar[Any]
    """The dataclass of its moments, which have a `reward` and a `last`."""
    stacks: ClassVar[tuple[str, ...]] = ()
    """The moments' fields that hold several frames."""

    def __init__(self, capacity: int, frames: int = 1, precision: type = np.float32) -> None:
        """Each frame of a stack is kept once, at that precision."""
        self._capacity, self._written = capacity, 0
        self._frames, self._precision = frames, precision
        self._columns: dict[str, Array] = {}

    @property
    def ready(self) -> bool:
        """Whether every world has a step that can be sampled."""
        if self._written < 2:
            return False
        last = self._columns["last"]
        recent = np.arange(max(self._written - _MIN_ROWS, 0), self._written - 1) % len(last)
        return not last[recent].all(0).any()

    def add(self, moment: M, action: Array) -> None:
        for name, value in {**vars(moment), "action": action}.items():
            value = self._newest(value) if name in self.stacks else value
            if name not in self._columns:
                self._allocate(name, value)
            self._columns[name][self._written % len(self._columns[name])] = value
        self._written += 1

    def sample(
        self, worlds: Array, steps: int, gamma: float, rng: np.random.Generator
    ) -> Transitions[M]:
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
        first, final = self._moment(start, worlds), self._moment(end, worlds)
        return Transitions(first, action, reward, discount, final)

    def moments(self, worlds: Array, rng: np.random.Generator) -> M:
        """From each of `worlds`, a moment at which an action was taken. It needs `ready`."""
        return self._moment(self._starts(worlds, rng), worlds)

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
        kind: type = bool if row.dtype == bool else np.float32
        kind = self._precision if name in self.stacks else kind
        self._columns[name] = np.zeros(shape, kind)

    def _moment(self, time: Array, worlds: Array) -> M:
        last, times = self._columns["last"], [time]
        for _ in range(1, self._frames):
            stored = times[-1] > max(self._written - len(last), 0)
            same_episode = ~last[(times[-1] - 1) % len(last), worlds]
            times.append(times[-1] - (stored & same_episode))
        rows = np.array(times).T % len(last)

        def take(name: str) -> Array:
            if name not in self.stacks:
                return np.asarray(self._columns[name][rows[:, 0], worlds])
            return self._stacked(self._columns[name][rows, worlds[:, None]])

        moment: M = self.kind(**{name: take(name) for name in self._columns if name != "action"})
        return moment

    def _newest(self, stacks: Array) -> Array:
        """The newest frame of each stack. Only a subclass that has `stacks` is asked."""
        raise NotImplementedError

    def _stacked(self, frames: Array) -> Array:
        """The stacks of (B, frames, …), which come newest first."""
        raise NotImplementedError


class Replay(Ring[Moment]):
    """For clouds, as a `CloudObserver` stacks them."""

    kind, stacks = Moment, ("points", "reference")

    def _newest(self, stacks: Array) -> Array:
        return stacks[:, :: self._frames]

    def _stacked(self, frames: Array) -> Array:
        return np.asarray(frames.swapaxes(1, 2).reshape(len(frames), -1, 3), np.float32)
