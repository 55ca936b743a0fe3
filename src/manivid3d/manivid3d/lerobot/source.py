"""What episodes to export have in common, whether they are demonstrations or come from a bag."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydantic import Field

from manivid3d.lerobot.info import (
    ACTION,
    DISTORTION,
    INTRINSICS,
    NOTE,
    SIZE,
    STATE,
    JointUnits,
    Note,
)
from manivid3d.lerobot.units import Units, UnitSettings
from manivid3d.lerobot.writer import Column, Take
from manivid3d_core.arrays import Array
from manivid3d_description.model import Robot
from manivid3d_perception.camera import Camera

_TERMS = ["k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"]


class ExportSettings(UnitSettings):
    joint_units: JointUnits = "radians"
    robot: str | None = None
    instruction: str = ""
    with_reference: bool = False
    from_motion: bool = False
    fps: int | None = Field(None, ge=1)
    depth_scale: float | None = Field(None, gt=0, le=1)
    colour: bool = True
    rectified: bool | None = None
    allow_repeats: bool | None = None


class Source(ABC):
    fps: float
    shape: tuple[int, int]
    """The greatest height and the greatest width of its depth images."""
    paced: bool
    """As in `Note`."""
    actions_from = "commands"

    def __init__(self, path: Path, robot: Robot, settings: ExportSettings) -> None:
        self.path, self.robot, self._settings = path, robot, settings
        self._units = Units(robot, settings)
        self.notes: list[str] = []
        """What the user should know of its episodes, once they are written."""

    @abstractmethod
    def takes(self, shape: tuple[int, int], paced: bool) -> Iterator[Take]:
        """Its episodes, for a data set with that shape of depth and that `paced`."""

    def _columns(
        self, joints: Array, targets: Array, camera: Camera, paced: bool
    ) -> dict[str, Column]:
        """The features of every export, from (N, joints) readings and targets."""
        units, settings = self._units, self._settings
        about = settings.model_dump(include={"joint_units", "gripper"})
        note = Note.parse(about | {"robot": self.robot.name, "paced": paced})
        names, info = [f"{name}.pos" for name in self.robot.joint_names], {"units": units.names}
        ours = {"manivid3d": NOTE.stamp(note.model_dump(mode="json"))}
        (fx, _, cx), (_, fy, cy), _ = camera.intrinsics
        fixed = {
            INTRINSICS: ([fx, fy, cx, cy], ["fx", "fy", "cx", "cy"]),
            DISTORTION: ([*camera.distortion, *[0] * len(_TERMS)][: len(_TERMS)], _TERMS),
            SIZE: ([camera.width, camera.height], ["width", "height"]),
        }
        return {
            STATE: Column(units.to_values(joints), names, info | ours),
            ACTION: Column(units.to_values(targets), names, info),
        } | {key: Column(np.tile(row, (len(joints), 1)), own) for key, (row, own) in fixed.items()}


def padded(counts: Array, shape: tuple[int, int]) -> Array:
    """A data set has one size of image. Holes below and to the right keep the intrinsics true."""
    return np.pad(
        counts, [(0, want - have) for want, have in zip(shape, counts.shape, strict=True)]
    )
