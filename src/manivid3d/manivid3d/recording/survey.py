"""What a bag holds of a demonstration, but for the images; and the episodes that this makes."""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from manivid3d.recording.motion import Track
from manivid3d.recording.pictures import Pictures
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.messages import wire
from manivid3d_description.model import Robot
from manivid3d_perception.bags.bag import Bag, Entry
from manivid3d_perception.bags.readings import Readings
from manivid3d_perception.bags.topics import Topics
from manivid3d_perception.io.joints import check_ranges, travels

MAX_STATES = 2_000_000
"""The most joint states, or commands, in one bag."""

_MAX_SKEW = 0.05  # seconds from a frame to its nearest joint state, unless two enclose it
_CAUSES = 100  # distinct causes that are counted; a cause that quotes a number has many forms


class Shot(NamedTuple):
    """The frames of one episode, one for each observation."""

    stamps: Array
    numbers: Array
    """Their places among the messages of the frames' topic."""


class Survey:
    """Reads a bag once. `max_gap` seconds without a frame, or without a command, end an episode."""

    def __init__(
        self,
        bag: Bag,
        topics: Topics,
        pictures: Pictures,
        robot: Robot,
        max_gap: float,
        on_frame: Callable[[], object],
    ) -> None:
        self._bag, self._robot, self._max_gap = bag, robot, max_gap
        self.dropped: Counter[str] = Counter()
        """How many messages were unusable, by cause."""
        self.frames, self.pixels = 0, 0
        """The count of frames, usable or not, and the most pixels that one of them is stored in."""
        self._starts: list[float] = []
        self._readings = Readings(robot.joint_names, travels(robot))
        self._targets: dict[str, float] = {}
        rows = {topic: array("d") for topic in (topics.frames, topics.commands)}
        delays, counts = array("d"), Counter[str]()
        for entry in pictures.entries():
            try:
                if entry.topic == topics.frames:
                    on_frame()
                    self.frames += 1
                    stamp, pixels = pictures.check(entry)
                    self.pixels = max(self.pixels, pixels)
                    rows[entry.topic].extend((stamp, self.frames - 1))
                    delays.append(entry.time / 1e9 - stamp)
                elif entry.topic == topics.commands:
                    counts[entry.topic] += 1
                    rows[entry.topic].extend(self._command(entry))
                elif entry.topic in topics.joint_topics:
                    counts[entry.topic] += 1
                    stamp, positions = self._state(entry)
                    self._readings.add(stamp, entry.time / 1e9, positions)
            except (ValueError, ArithmeticError) as error:
                # The live nodes drop such a message too.
                self._drop(f"{entry.topic}: {error!s:.300}")
            if counts[entry.topic] > MAX_STATES:
                raise InputError(
                    f"{bag.path} has more than {MAX_STATES:,} messages on {entry.topic}; split it"
                )
        self._frames = self._track(topics.frames, rows, 2)
        self.commands = self._track(topics.commands, rows, 1 + len(robot.joint_names))
        unread = [name for name, stamps in self._readings.stamps.items() if not stamps]
        if unread or not delays:
            lacking = f"joint state for {', '.join(unread)}" if delays else "depth image"
            causes = "; ".join(cause for cause, _ in self.dropped.most_common(2))
            raise InputError(f"{bag.path} has no usable {lacking}" + (causes and f": {causes}"))
        self._readings.close(bag.path, float(np.median(delays)), max_gap)
        stamps = np.unique(np.concatenate(list(self._readings.stamps.values())))
        self.readings = Track(stamps, self._readings.along(stamps))

    def paced(self, period: float) -> bool:
        """Whether the commands are like a policy's: one each period, stamped as its frame is."""
        stamps = self.commands.stamps
        answered = np.isin(stamps, self._frames.stamps).sum() > len(stamps) / 2
        return bool(answered and abs(self._interval(stamps) / period - 1) < 0.25)

    def rate(self) -> float:
        """Frames a second: those that a policy answered, if one did, or else the camera's."""
        period = self._interval(self.commands.stamps)
        if not (period and self.paced(period)):
            period = self._interval(self._frames.stamps)
        return max(round(1 / period), 1) if period else 1

    def shots(
        self, period: float, commanded: bool, setting: str = "control.rate"
    ) -> Iterator[Shot]:
        """With `commanded`, only the frames that a command was in force for.

        `setting` is the name by which the user knows the rate.
        """
        stamps, numbers = self._frames.stamps, self._frames.joints[:, 0].astype(int)
        if (interval := self._interval(stamps)) > 1.1 * period:
            raise InputError(
                f"{self._bag.path} has {1 / interval:.1f} usable frames a second, and actions come "
                f"at {1 / period:g}; record faster, or lower {setting}"
                + "".join(f" (dropped: {cause})" for cause, _ in self.dropped.most_common(1))
            )
        usable = np.array([self._has_joints(stamp) for stamp in stamps.tolist()])
        if commanded:
            age = stamps - self.commands.stamps[self.commands.latest(stamps)]
            recent = (age >= 0) & (age <= self._max_gap)
            cause = "frames with no recent command; --from-motion needs none"
            self.dropped += Counter({cause: int((~recent).sum())})
            usable &= recent
        if paced := commanded and self.paced(period):
            usable &= np.isin(stamps, self.commands.stamps)
        kept = np.flatnonzero(usable)
        gaps = np.flatnonzero(np.diff(stamps[kept]) > max(self._max_gap, 2 * period)) + 1
        for run in np.split(kept, np.union1d(gaps, stamps[kept].searchsorted(self._starts))):
            if len(run) > 1:
                chosen = run if paced else run[nearest_to_ticks(stamps[run], period)]
                yield Shot(stamps[chosen], numbers[chosen])

    def _state(self, entry: Entry) -> tuple[float, dict[str, float]]:
        message = self._bag.decode(entry)
        stamp = wire.stamp_to_seconds(message.header.stamp)
        if message.header.frame_id == "start":
            self._starts.append(stamp)
        check_ranges(self._robot, positions := wire.joint_positions(message, self._robot.drives))
        return stamp, positions

    def _command(self, entry: Entry) -> list[float]:
        """A row of the stamp and every target. A joint that the message omits keeps its last."""
        stamp, targets = self._state(entry)
        self._targets |= targets
        if missing := [name for name in self._robot.drives if name not in self._targets]:
            raise InputError(f"no target yet for {', '.join(missing)}")
        return [stamp, *(self._targets[name] for name in self._robot.drives)] if targets else []

    def _has_joints(self, stamp: float) -> bool:
        try:
            self._readings.at(stamp, _MAX_SKEW)
        except InputError as error:  # Without its distance, one cause covers many frames.
            self._drop(
                re.sub(r"[\d.]+ s from the frame, [^;]*", "too far from a frame", str(error))
            )
            return False
        return True

    def _drop(self, cause: str) -> None:
        known = cause in self.dropped or len(self.dropped) < _CAUSES
        self.dropped[cause if known else "other causes"] += 1

    def _track(self, topic: str, rows: dict[str, "array[float]"], width: int) -> Track:
        table = np.array(rows[topic]).reshape(-1, width)
        if (back := -np.diff(table[:, 0]).min(initial=0)) > self._max_gap:
            raise InputError(
                f"the stamps on {topic} in {self._bag.path} go back by {back:.3g} s; "
                "split the bag where its clock was set"
            )
        table = table[::-1]  # Of commands with one stamp, the last holds all their targets.
        stamps, lasts = np.unique(table[:, 0], return_index=True)
        return Track(stamps, table[lasts, 1:])

    def _interval(self, stamps: Array) -> float:
        """The mean time between stamps, gaps aside."""
        steps = np.diff(stamps)
        steps = steps[steps <= max(self._max_gap, 2 * np.median(steps))] if len(steps) else steps
        return float(steps.mean()) if len(steps) else 0.0


def nearest_to_ticks(stamps: Array, period: float) -> Array:
    """The index of the stamp nearest to each period. Where frames were lost, none counts twice."""
    since = stamps - stamps[0]
    ticks = period * np.arange(int(since[-1] / period + 0.25) + 1)
    return np.unique(np.searchsorted(since[:-1] + np.diff(since) / 2, ticks))
