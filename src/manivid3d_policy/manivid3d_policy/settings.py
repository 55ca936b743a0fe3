"""The settings that define an agent, and those that every way of training one shares."""

import math

from pydantic import Field

from manivid3d_core.settings import RunSettings, Settings
from manivid3d_description.control import ControlSettings
from manivid3d_description.layout import Layout
from manivid3d_perception.align import AlignSettings
from manivid3d_perception.preprocess import PreprocessSettings


class NetworkSettings(Settings):
    point_width: int = Field(32, ge=1, le=1024)
    """Channels of the two per-point layers that the encoder's heads share."""
    features: int = Field(64, ge=1, le=4096)
    """Size of each head's embedding."""
    hidden: int = Field(128, ge=1, le=4096)
    """Width of the actor's two hidden layers."""


class AgentSettings(Settings):
    """All that deployment needs beside the weights."""

    preprocess: PreprocessSettings = PreprocessSettings(points=256, backdrops=True)
    align: AlignSettings = AlignSettings()
    control: ControlSettings = ControlSettings()
    network: NetworkSettings = NetworkSettings()
    layout: Layout = Layout()
    scout: bool = True
    """Until each object has been seen, circle high over the workspace. False: ask the actor."""


class LossSettings(Settings):
    weight: float = Field(0.02, ge=0)
    """Of the disentanglement loss (Eq. 5), beside the actor's."""
    pairs: int = Field(16, ge=2, le=4096)
    """Moments, each seen from two views, in each gradient step."""
    worlds: float = Field(0.25, gt=0, le=1)
    """The share of the worlds that the reference camera watches, to supply those pairs."""
    temperature: float = Field(0.1, gt=0)
    """τ of Eq. 1."""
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


class TrainSettings(AgentSettings, RunSettings):
    """A learner extends these with its own."""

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
    lag: bool = True
    """Delay each episode's commands by up to 0.1 s, as a real pipeline does."""
    by_size: bool = True
    """Show the policy only things of the size of the task's objects; see `align.kinds`."""
    viewnet: str = ""
    """A folder that `train-viewnet` wrote; empty for the robot's shipped ViewNet."""
    backend: str = "mujoco"
    """The physics engine."""
    losses: LossSettings = LossSettings()
    augment: AugmentSettings = AugmentSettings()

    @property
    def paired_worlds(self) -> int:
        """How many worlds, the first ones, the reference camera watches."""
        return math.ceil(self.losses.worlds * self.worlds) if self.losses.weight else 0

    def for_agent(self) -> AgentSettings:
        return AgentSettings.parse(
            {name: getattr(self, name) for name in AgentSettings.model_fields}
        )
