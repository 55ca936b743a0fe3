"""Joint positions as people type and paste them, checked against a robot's joints."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import tau

import numpy as np

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError, unknown_name

Readings = Sequence[float] | Mapping[str, float]

_SLACK = 0.1  # the share of its range by which a reading may exceed it
_FIELD = re.compile(r"(?<![\w/])(name|position|velocity|effort)\s*[:=]")
_WRAPPING = re.compile(r"[\w.]+\((?:\s*['\"][df]['\"]\s*,)?|dtype=[\w.]+|^---\s*$", re.MULTILINE)


def parse_readings(text: str) -> Readings:
    """Numbers or NAME=Q pairs, bare or as Python prints them, or a printed `JointState`."""
    head, *parts = _FIELD.split(text.replace("\u2212", "-"))
    if parts[::2].count("position") > 1:
        raise InputError("the joints hold several messages; use `ros2 topic echo --once`")
    fields = dict(zip(parts[::2], parts[1::2], strict=True))
    pairs = [word.rpartition("=") for word in _words(fields.get("position", head))]
    try:
        values = [float(value) for _, _, value in pairs]
    except ValueError:
        raise InputError(f"--joints takes numbers between commas, not {text!r}") from None
    names = _words(fields.get("name", "")) or [name for name, _, _ in pairs if name]
    if names and not len(names) == len(set(names)) == len(values):
        raise InputError("--joints must name every joint once, or name none")
    return dict(zip(names, values, strict=True)) if names else values


def _words(text: str) -> list[str]:
    joined = re.sub(r"['\"]?\s*(=|:\s)\s*|['\"]:", "=", _WRAPPING.sub(" ", text))
    words = re.findall(r"[^\s,;\[\](){}'\"]+", joined)
    # A dash is YAML's bullet only if every item has one; otherwise it may be a stray sign.
    return words[1::2] if set(words[::2]) == {"-"} else words


@dataclass(frozen=True)
class JointList:
    """A robot's joints, depth-first from its base."""

    revolute: dict[str, bool]
    """Every joint that moves, also those that follow others, and whether it turns."""
    ranges: dict[str, tuple[float, float]]
    """Those that follow no other, and their least and greatest positions."""
    rest: Array
    """(joints,): where those without a reading are taken to be."""
    needed: int
    """So many of the first are no fingers, and must have readings."""

    def joints(self, readings: Readings) -> Array:
        """A whole vector from readings in order or by name, in radians and metres."""
        given = self._by_name(readings)
        values = [given.get(name, rest) for name, rest in self.named(self.rest).items()]
        read = checked("the joint positions", values, (len(self.ranges),)).astype(float)
        turns = np.array([self.revolute[name] for name in self.ranges], bool)
        low, high = self._limits()
        beyond = turns & ((read < low) | (read > high))
        joints = read.copy()
        joints[beyond] -= tau * np.rint((read[beyond] - (low[beyond] + high[beyond]) / 2) / tau)
        fits = (low <= joints) & (joints <= high)
        # Whole turns bring most numbers into range, so degrees need other signs.
        large = (beyond | (turns & np.isinf(high))) & (np.abs(read) > tau)
        degrees = large & (~fits | (read == np.rint(read)))
        if (wound := large & beyond & (np.abs(read) > 2 * tau)).sum() > 1:
            degrees |= wound
        if degrees.any():
            name = list(self.ranges)[degrees.argmax()]
            raise InputError(
                f"{name} is {given[name]:g}; positions are in radians and metres, not degrees"
            )
        return np.where(fits, joints, read)

    def named(self, joints: Array) -> dict[str, float]:
        return dict(zip(self.ranges, joints.tolist(), strict=True))

    def misfit(self, joints: Array) -> str:
        """Why this robot cannot take the posture; empty if it can."""
        for (name, value), low, high in zip(
            self.named(joints).items(), *self._limits(), strict=True
        ):
            if not low <= value <= high:
                (least, most), unit = self.ranges[name], "rad" if self.revolute[name] else "m"
                return (
                    f"{name} is {value:g}, but the model's range is {least:.3g} to {most:.3g} "
                    f"{unit}; is this the right robot, and are the joints in its order?"
                )
        return ""

    def _limits(self) -> tuple[Array, Array]:
        low, high = np.array(list(self.ranges.values()), float).reshape(-1, 2).T
        return low - _SLACK * (high - low), high + _SLACK * (high - low)

    def _by_name(self, readings: Readings) -> Mapping[str, float]:
        names, every = list(self.ranges), list(self.revolute)
        if not isinstance(readings, Mapping):
            if self.needed <= len(readings) <= len(names):
                return dict(zip(names, readings, strict=False))
            if len(readings) == len(every):
                return dict(zip(every, readings, strict=True))
            counts = " to ".join(map(str, dict.fromkeys((self.needed, len(names)))))
            raise InputError(
                f"{len(readings)} joint positions were given, but the robot takes {counts}: "
                + ", ".join(names)
                + (f"; or all {len(every)}: {', '.join(every)}" if every != names else "")
            )
        unknown = [name for name in readings if name not in every]
        if missing := [name for name in names[: self.needed] if name not in readings]:
            if unknown:
                raise unknown_name("joint", unknown[0], every)
            raise InputError(f"no position was given for {', '.join(missing)}")
        if unknown:  # a driver also reports the gripper that a model lacks
            logging.getLogger(__name__).warning(
                "warning: ignoring joints that the model lacks: %s", ", ".join(unknown)
            )
        return readings
