"""All of a bag's joint states, merged by name, so that any moment can be looked up."""

import bisect
from array import array
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.messages.joint_jumps import DISPUTED, Contradictions
from manivid3d_core.messages.joint_states import (
    MAX_LEAD,
    MAX_SKEW,
    ONE_CLOCK,
    interpolate,
    require_all,
)


class Disputes:
    """The moments at which publishers contradict each other, from readings in recorded order."""

    def __init__(self, ranges: Mapping[str, float] | None = None) -> None:
        self._contradictions = Contradictions(ranges)
        self._stamps: list[float] = []
        self.cause = ""
        """The first contradiction, in words; empty if there is none."""

    def add(self, stamp: float, positions: Mapping[str, float]) -> None:
        if cause := self._contradictions.add(stamp, positions):
            self.cause = self.cause or cause
            bisect.insort(self._stamps, stamp)

    def check(self, stamp: float) -> None:
        """Raise `InputError` if publishers contradict each other around `stamp`."""
        index = bisect.bisect_left(self._stamps, stamp - DISPUTED)
        if index < len(self._stamps) and self._stamps[index] <= stamp + DISPUTED:
            raise InputError(self.cause)


class Readings:
    """`add` every message in recorded order, then `close`, and then look up. Times are seconds."""

    def __init__(self, names: Sequence[str], ranges: Mapping[str, float] | None = None) -> None:
        self.disputes = Disputes(ranges)
        self.stamps = {name: array("d") for name in names}
        self.positions = {name: array("d") for name in names}
        self._delays = array("d")

    def add(self, stamp: float, recorded: float, positions: Mapping[str, float]) -> None:
        self.disputes.add(stamp, positions)
        self._delays.extend([recorded - stamp] * bool(positions))
        for name, position in positions.items():
            self.stamps[name].append(stamp)
            self.positions[name].append(position)

    def close(self, bag: Path, frame_delay: float, max_setback: float) -> None:
        """Sort the readings, or raise `InputError` if they cannot be paired with the frames.

        `frame_delay` is the usual time from a frame's stamp until it was recorded. Stamps may go
        back by `max_setback`, as they do when messages overtake each other.
        """
        require_all(self.stamps)
        if abs(lead := frame_delay - float(np.median(self._delays))) > MAX_LEAD:
            raise InputError(
                f"the joint states in {bag} are stamped {abs(lead):.3g} s "
                f"{'later' if lead > 0 else 'earlier'} than the frames recorded with them; "
                + ONE_CLOCK
            )
        for name, own in self.stamps.items():
            if (back := -np.diff(own).min(initial=0)) > max_setback:
                raise InputError(
                    self.disputes.cause
                    or f"the stamps of {name} in {bag} go back by {back:.3g} s; "
                    "split the bag where its clock was set"
                )
            rising, firsts = np.unique(own, return_index=True)
            self.stamps[name] = array("d", rising)
            self.positions[name] = array("d", np.asarray(self.positions[name])[firsts])

    def at(self, stamp: float, max_skew: float = MAX_SKEW) -> Array:
        """The joint vector at a frame's capture, by the same rules as in the align node."""
        self.disputes.check(stamp)
        return interpolate(self.stamps, self.positions, stamp, max_skew)

    def along(self, stamps: Array) -> Array:
        """(N, joints) at N stamps, interpolated across any gap; beyond the ends, the ends."""
        columns = zip(self.stamps.values(), self.positions.values(), strict=True)
        return np.column_stack([np.interp(stamps, own, values) for own, values in columns])
