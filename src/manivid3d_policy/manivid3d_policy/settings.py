"""The settings that define an agent, and those that every way of training one shares."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import Field

from manivid3d_core.errors import InputError
from manivid3d_core.settings import RunSettings, Settings
from manivid3d_description.layout import Layout
from manivid3d_motion.actions import ControlSettings
from manivid3d_motion.guard import ToolBox
from manivid3d_perception.pose.aligner import AlignSettings
from manivid3d_perception.preprocess import PreprocessSettings
from manivid3d_policy.supervision.finish import Finish

A = TypeVar("A", bound="ActingSettings")

_SEE_ALL = "set align.show=whole, and enough points for that, such as align.points=128"


class NetworkSettings(Settings):
    point_width: int = Field(32, ge=1, le=1024)
    """Channels of the two per-point layers that the encoder's heads share."""
    features: int = Field(64, ge=1, le=4096)
    """Size of each head's embedding."""
    hidden: int = Field(128, ge=1, le=4096)
    """Width of the actor's two hidden layers."""
    published: bool = False
    """Use the authors' layers, whose per-point widths are 1, 2 and 4 times `point_width`."""
    neck: int = Field(64, ge=1, le=4096)
    """Width of the layer after the embedding, in the published actor and in DrQ-v2's critics."""
    transformer: bool = False
    """Begin with a 3D spatial transformer, which the policy's own losses train."""


class ActingSettings(Settings):
    """What every agent has, whatever it sees."""

    control: ControlSettings = ControlSettings()
    layout: Layout = Layout()
    finish: Finish = Finish()

    def check(self) -> None:
        """Refuse settings that are valid apart, but not together."""


class AgentSettings(ActingSettings):
    """All that a point-cloud agent needs beside the weights."""

    preprocess: PreprocessSettings = PreprocessSettings(points=256, backdrops=True)
    align: AlignSettings = AlignSettings()
    network: NetworkSettings = NetworkSettings()
    scout: bool = True
    """Until each object has been seen, move out of the camera's way. False: ask the actor."""
    frames: int = Field(1, ge=1, le=8)
    """The latest clouds that the actor sees, merged without time labels."""
    proprioception: bool = True
    """Tell the actor the tool's state and the previous action. False: it must see the arm."""

    trained_in: ToolBox | None = None
    """The workspace of the arm that the actor learned on, if it has been carried to another."""

    @property
    def scouts(self) -> bool:
        """An actor that sees the arm too is never told that an object is missing."""
        return self.scout and self.align.show == "objects"

    def check(self) -> None:
        if self.align.pose == "camera" and self.align.show != "whole":
            raise InputError(f"align.pose=camera knows no workspace; {_SEE_ALL}")
        if self.align.show == "whole" and self.align.points > self.preprocess.points:
            raise InputError("with align.show=whole, align.points is at most preprocess.points")
        needy = {
            "frames above 1": self.frames > 1,
            "proprioception=false": not self.proprioception,
            "network.transformer": self.network.transformer,
        }
        for name in (name for name in needy if needy[name] and self.align.show == "objects"):
            raise InputError(f"{name} needs the arm in the cloud; {_SEE_ALL}")


class LossSettings(Settings):
    weight: float = Field(0.02, ge=0)
    """Of the disentanglement loss (Eq. 5), beside the actor's."""
    pairs: int = Field(16, ge=2, le=4096)
    """Moments, each seen from two views, in each gradient step."""
    worlds: float = Field(0.25, gt=0, le=1)
    """The share of the worlds that the reference camera watches, to supply those pairs."""
    temperature: float = Field(0.1, gt=0)
    """τ of Eq. 1."""
    invariance: float = Field(1.0, ge=0)
    """The weight of Eq. 2 within Eq. 5."""
    orthogonality: float = Field(1.0, ge=0)
    """λ of Eq. 5."""
    start: float = Field(0.2, ge=0, le=1)
    """t₀ of Eq. 6, as a share of the run; the loss is off before it."""
    ramp: float = Field(0.067, gt=0, le=1)
    """T of Eq. 6, as a share of the run."""
    beta_min: float = Field(0.0, ge=0)
    """The least β, once the loss is on."""
    beta_max: float = Field(1.0, ge=0)
    """β after the ramp."""


class AugmentSettings(Settings):
    rotation: float = Field(0.087, ge=0, le=0.5)
    """Greatest turn about each axis through the cloud's middle, in radians."""
    shift: float = Field(0.002, ge=0)
    """Greatest shift along each axis, in metres."""
    scale: float = Field(0.05, ge=0, lt=1)
    """Greatest relative change of size."""
    dropout: float = Field(0.1, ge=0, le=1)
    """Greatest share of the points that is dropped."""
    subsample: float = Field(0.1, ge=0, le=1)
    """Share of the clouds that keep only their first half, itself a farthest-point sample."""
    noise: float = Field(0.0005, ge=0)
    """Standard deviation of each coordinate's jitter, in metres."""


class LearnerSettings(ActingSettings, RunSettings):
    """What every way of learning a task has."""

    small: ClassVar[Mapping[str, Any]] = {}
    """If the defaults are a publication's, for a GPU: the changes that suit two cores."""

    robot: str = ""
    """Another arm than the task's own: an installed name, a maker's file, or `robot`'s YAML."""
    algo: str = "sac"
    """The learner's name."""
    steps: int = Field(36_000, ge=1)
    """Environment steps, over all worlds."""
    worlds: int = Field(32, ge=1, le=16_384)
    """Worlds that are simulated at once."""
    views: str = "orbit"
    """The family of the random camera's views."""
    scene: str = "clean"
    """What surrounds the task: clean, hard, or parts of scenes joined by +."""
    clean_share: float = Field(0.5, ge=0, le=1)
    """The share of the episodes that are clean all the same: they are cheaper, and teach more."""
    practice: float = Field(0.0, ge=0, lt=1)
    """The share of a teacher's worlds that start later in the task; see `Task.practise`."""
    lag: bool = True
    """Delay each episode's commands by up to 0.1 s, as a real pipeline does."""
    backend: str = "mujoco"
    """The physics engine."""

    def inputs(self) -> list[Path]:
        """Files that the learner reads, and whose content therefore decides its weights."""
        return []

    def for_agent(self, kind: type[A]) -> A:
        return kind.parse({name: getattr(self, name) for name in kind.model_fields})


class TrainSettings(AgentSettings, LearnerSettings):
    """A learner on point clouds extends these with its own."""

    scene: str = "hard"
    """What surrounds the task: hard for a real room, clean for a bare table, or parts with +."""
    by_size: bool = True
    """Show the policy only things of the size of the task's objects; see `align.kinds`."""
    by_colour: bool = True
    """And only of their colour, where the task or the layout states one."""
    viewnet: str = ""
    """A folder that `train-viewnet` wrote; by default the robot's own, made if there is none."""
    losses: LossSettings = LossSettings()
    augment: AugmentSettings = AugmentSettings()

    @property
    def paired_worlds(self) -> int:
        """How many worlds, the first ones, the reference camera watches."""
        return math.ceil(self.losses.worlds * self.worlds) if self.losses.weight else 0


def for_clouds(settings: LearnerSettings) -> TrainSettings:
    """For the commands that work on depth alone."""
    if not isinstance(settings, TrainSettings):
        raise InputError(f"{settings.algo} learns from colour images, and this works on depth")
    return settings
