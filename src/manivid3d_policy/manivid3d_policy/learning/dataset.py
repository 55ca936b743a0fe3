"""What an imitating learner learns from: observations, each with the action that was shown."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from manivid3d_core.arrays import Array


@dataclass(frozen=True)
class Samples:
    """T frames. Those of one demonstration are in the order of time."""

    points: Array
    """(T, N, 3) float32: an `Observer`'s points."""
    reference: Array
    """(T, N, 3): those from the reference camera; (T, 0, 3) if no loss needs pairs."""
    body: Array
    """(T, body), of the same `Observer` as `points`."""
    action: Array
    """(T, actions) float32."""
    asked: Array
    """(T,) bool: the agent would ask its actor here, and neither hold nor scout."""
    paired: Array
    """(T,) bool: an agent behind the reference camera would ask its actor too."""
    first: Array
    """(T,) bool: the row does not follow on from the one before it."""

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in vars(self).values())


class Dataset:
    """All the samples so far, in arrays that grow."""

    def __init__(self) -> None:
        self._columns: dict[str, Array] = {}
        self._rows = 0

    def __len__(self) -> int:
        return self._rows

    @property
    def all(self) -> Samples:
        """A view of every sample. The dataset must not be empty."""
        return Samples(**self.state())

    def add(self, samples: Samples) -> None:
        end = self._rows + len(samples.action)
        for name, rows in vars(samples).items():
            column = self._columns.get(name, rows[:0])
            if name not in self._columns or len(column) < end:
                self._columns[name] = np.empty((end + end // 2, *rows.shape[1:]), rows.dtype)
                self._columns[name][: self._rows] = column[: self._rows]
            self._columns[name][self._rows : end] = rows
        self._rows = end

    def state(self) -> dict[str, Array]:
        return {name: column[: self._rows] for name, column in self._columns.items()}

    def restore(self, state: Mapping[str, Array]) -> None:
        if state:
            self.add(Samples(*(state[field.name] for field in fields(Samples))))
