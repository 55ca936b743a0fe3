"""Checks the observations that a user's loop gives to an agent."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal

import numpy as np

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_description.model import Robot
from manivid3d_description.offsets import read_offsets
from manivid3d_perception.io.joints import plausible

_LATEST_STAMP = 1e10  # seconds; Unix time is below this, and above it in any smaller unit


class ReadingAgent(ABC):
    """The part of `manivid3d.Agent` that faces the user's arm and clock."""

    needs: tuple[str, ...] = ("depth", "intrinsics", "joints")
    """The keys of every observation."""

    def __init__(self, robot: Robot, rate: float) -> None:
        self._robot, self.rate = robot, rate
        self._offsets, self._steps = np.zeros(len(robot.drives)), 0

    @property
    def joint_names(self) -> list[str]:
        return list(self._robot.joint_names)

    @property
    @abstractmethod
    def outcome(self) -> Literal["succeeded", "failed"] | None: ...

    @property
    def done(self) -> bool:
        return self.outcome == "succeeded"

    def apply_offsets(self, file: str | PathLike[str]) -> None:
        """Add a calibration's joint offsets to all readings, and take them from all targets."""
        self._offsets = read_offsets(file, self._robot)

    def _read(self, obs: Mapping[str, Any]) -> tuple[float, Array]:
        """The stamp in seconds, and the true joints in the order of `joint_names`."""
        if missing := [key for key in self.needs if key not in obs]:
            advice = "; give Gymnasium this bundle as policy=" * ("image" in missing)
            raise InputError(f"the observation lacks {', '.join(missing)}{advice}")
        if "depth" in self.needs:
            check_metres(obs["depth"])
        stamp = float(checked("stamp", obs.get("stamp", self._steps / self.rate), ()))
        if abs(stamp) > _LATEST_STAMP:
            raise InputError(f"stamp must be in seconds, and {stamp:.3g} is over 300 years")
        joints = plausible(self._robot, ordered_joints(obs["joints"], self.joint_names))
        return stamp, joints + self._offsets


def check_metres(depth: Any) -> None:
    if np.asarray(depth).dtype.kind in "iu":
        raise InputError("depth must be floats in metres; multiply counts by the depth scale")


def ordered_joints(readings: Any, names: Sequence[str]) -> Array:
    """(J,), from readings that are in the order of `names`, or are given by name."""
    if isinstance(readings, Mapping):
        if missing := [name for name in names if name not in readings]:
            given = ", ".join(map(str, readings)) or "none"
            raise InputError(f"the joints lack {', '.join(missing)}; they name {given}")
        readings = [readings[name] for name in names]
    return checked("joints", readings, (len(names),))
