"""The parts of stored results that a report reads, checked. Later releases may add keys."""

from pathlib import PurePath
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from manivid3d_core.arrays import Array
from manivid3d_core.migrations import has_clutter
from manivid3d_core.settings import Settings

Seconds = Annotated[float, Field(ge=0)]
STILL_CLUTTER = "clutter without physics"
"""Marks the scenes of an earlier release, which are not pooled with today's."""


class _Record(Settings):
    model_config = ConfigDict(extra="ignore")


class Condition(NamedTuple):
    """All that decides an evaluation's episodes. Under equal conditions, they pair by index."""

    views: str
    extras: tuple[str, ...] = ()
    """What differs from `eval`'s defaults."""
    yaw: float | None = None

    def __str__(self) -> str:
        yaw = [] if self.yaw is None else [f"yaw {self.yaw:g}°"]
        return ", ".join([self.views, *self.extras, *yaw])


class Failure(_Record):
    index: int = Field(ge=0)
    seconds: Seconds = 0.0
    refused_frames: int = Field(0, ge=0)
    object_seen: bool = True
    frames: int = Field(0, ge=0)
    pose_error: float | None = None


class Sector(_Record):
    degrees: tuple[int, int]
    episodes: int = Field(ge=1, le=1_000_000)
    successes: int = Field(ge=0)


class Outcome(_Record):
    """The result of one evaluation of one policy."""

    task: str
    views: str
    scene: str = "clean"
    instances: bool = False
    blind: bool = False
    seed: int = 0
    backend: str = "mujoco"
    robot_model: str | None = None
    yaw: float | None = None
    episodes: int = Field(ge=1, le=1_000_000)
    successes: int = Field(ge=0)
    by_yaw: list[Sector]
    failures: list[Failure]
    moved_other: float | None = None

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        listed = {failure.index for failure in self.failures if failure.index < self.episodes}
        if not len(listed) == len(self.failures) == self.episodes - self.successes:
            raise ValueError("its failures are not the episodes that did not succeed")
        if any(sector.successes > sector.episodes for sector in self.by_yaw):
            raise ValueError("by_yaw has more successes than episodes")
        return self

    @property
    def still_clutter(self) -> bool:
        """Its clutter had no physics, or else the result would say how often that was moved."""
        return has_clutter(self.scene) and self.moved_other is None

    @property
    def condition(self) -> Condition:
        parts = sorted({part.strip() for part in self.scene.split("+")} - {"clean"})
        extras = ["+".join(parts), STILL_CLUTTER * self.still_clutter]
        extras += ["instances" * self.instances, "blind" * self.blind]
        extras += [self.backend * (self.backend != "mujoco"), PurePath(self.robot_model or "").name]
        extras += [f"seed {self.seed}" * bool(self.seed)]
        yaw = None if self.yaw is None else abs(self.yaw)  # the camera takes both sides
        return Condition(self.views, tuple(filter(None, extras)), yaw)

    @property
    def succeeded(self) -> Array:
        """(episodes,) booleans."""
        return ~np.isin(np.arange(self.episodes), [failure.index for failure in self.failures])


class Provenance(_Record):
    settings: dict[str, Any] | None = None
    seconds: Seconds | None = None
    cpu_seconds: Seconds | None = None
    still_clutter: bool = False


class Score(_Record):
    r2: float | None
    r2_ci95: tuple[float, float] | None = None
    median_degrees: float | None = None
    median_mm: float | None = None


class Probe(_Record):
    task: str
    policy: str
    views: str
    episodes: int
    seed: int
    frames: int = Field(ge=1)
    frames_probed: int = Field(ge=0, le=1 << 40)
    probes: dict[str, dict[str, Score]]
    provenance: Provenance


class SweepRun(_Record):
    task: str
    variant: str
    status: str
    error: str | None = None
    policy: str
    training_seconds: Seconds | None = None
    training_cpu_seconds: Seconds | None = None
    settings: dict[str, Any]
    evaluations: dict[str, Outcome]

    @property
    def still_clutter(self) -> bool:
        """It trained among clutter without physics: only settings of that time name no robot."""
        return has_clutter(self.settings.get("scene")) and "robot" not in self.settings


class SweepResults(_Record):
    command: str = ""
    runs: list[SweepRun]
