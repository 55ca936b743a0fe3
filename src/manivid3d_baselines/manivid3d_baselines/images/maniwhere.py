"""Maniwhere (Yuan et al., 2024): DrQ-v2 on RGB-D, taught by a second camera to ignore the view."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from torch import Tensor, nn

from manivid3d_baselines.images.learner import ImageLearner
from manivid3d_baselines.images.settings import (
    SMALL,
    EncoderSettings,
    ImageSettings,
    ImageTrainSettings,
    JitterSettings,
)
from manivid3d_baselines.maniwhere3d import maniwhere_loss
from manivid3d_core.settings import Settings
from manivid3d_policy.learning import hyperparameters as hp
from manivid3d_policy.learning.drq import noisy


class ContrastSettings(Settings):
    weight: float = Field(500.0, ge=0)
    """The weight of the symmetric InfoNCE loss between the two cameras."""
    feature_weight: float = Field(0.4, ge=0)
    """The weight, relative to InfoNCE, of the squared difference of their last two maps."""
    temperature: float = Field(0.1, gt=0)
    """InfoNCE's temperature."""
    projection: int = Field(256, ge=1, le=4096)
    """Size of the linear projection on which InfoNCE acts."""
    start: float = Field(0.25, ge=0, le=1)
    """The share of the run before the second camera is used."""


class CurriculumSettings(Settings):
    start: int = Field(300, ge=0)
    """Episodes with plain scenes and no change of colours."""
    rate: float = Field(0.995, ge=0, lt=1)
    """After n more episodes, scenes and colours vary over 1 - rateⁿ of their range."""


class ManiwhereSettings(ImageTrainSettings):
    small: ClassVar[Mapping[str, Any]] = {
        **SMALL,
        "image.frames": 1,
        "encoder.width": 16,
        "features": 0,
        "proprioception": True,
        "batch_size": 24,
        "warmup_steps": 1000,
        "noise_end": 0.2,
        "noise_steps": 12_000,
        "saturation": 0.1,
        "random_share": 0.5,
        "contrast.weight": 0.01,
        "contrast.projection": 32,
        "contrast.start": 0.15,
        "curriculum.start": 50,
        "curriculum.rate": 0.99,
    }

    algo: str = "maniwhere"
    """The learner's name."""
    image: ImageSettings = ImageSettings(size=128, frames=3, depth=True)
    encoder: EncoderSettings = EncoderSettings(
        model="resnet18", width=64, stages=2, transformers=True
    )
    augment: JitterSettings = JitterSettings(hue=0, spectrum=0.5)
    contrast: ContrastSettings = ContrastSettings()
    curriculum: CurriculumSettings = CurriculumSettings()
    features: int = Field(1024, ge=0, le=4096)
    """Size of a linear layer after the encoder's map; 0 for none."""
    neck: int = Field(256, ge=1, le=4096)
    """Width of the actor's first layer, and of the critics'."""
    proprioception: bool = False
    """Tell the actor the tool's state and the previous action."""
    views: str = "paper"
    """The family of the second camera's views. The reference camera acts."""
    steps: int = Field(800_000, ge=1)
    """Environment steps, over all worlds."""
    warmup_steps: hp.WarmupSteps = 4000
    steps_per_update: hp.UpdatePeriod = 2.0
    batch_size: hp.BatchSize = Field(256, le=4096)
    learning_rate: hp.LearningRate = 1e-4
    n_step: hp.NStep = 3
    replay_size: hp.ReplaySize = 200_000
    random_share: float = Field(0.25, ge=0, le=1)
    """The second camera's share of the critics' and the actor's losses."""
    noise_end: float = Field(0.1, gt=0, le=1)
    """The standard deviation to which exploration falls from 1."""
    noise_steps: int = Field(200_000, ge=1)
    """Environment steps over which that deviation falls."""
    noise_clip: float = Field(0.3, ge=0)
    """The most noise on an action that a critic is asked about."""
    saturation: float = Field(0.0, ge=0)
    """Weight of a penalty that keeps the actor off tanh's flat ends."""

    @property
    def cameras(self) -> tuple[str, ...]:
        return "reference", "random"


class Maniwhere(ImageLearner):
    Settings: ClassVar[type[ImageTrainSettings]] = ManiwhereSettings
    settings: ManiwhereSettings

    def __init__(self, settings: ManiwhereSettings, arms: int, state_size: int) -> None:
        super().__init__(settings, arms, state_size)
        self.projector = nn.Linear(self.actor.features, settings.contrast.projection)

    def reading(self) -> list[nn.Parameter]:
        return [*super().reading(), *self.projector.parameters()]

    def choose(
        self, mean: Tensor, log_std: Tensor, step: int, exploring: bool
    ) -> tuple[Tensor, Any]:
        settings = self.settings
        deviation = np.interp(step, (0, settings.noise_steps), (1, settings.noise_end))
        noise = deviation * self.rng.standard_normal(mean.shape)
        action = noisy(mean, self.tensor(noise), np.inf if exploring else settings.noise_clip)
        # The penalty is for the actor's gradient alone, and no part of a return.
        excess = (mean.abs() - 1).relu().square().mean(-1)
        return action, settings.saturation * (excess.detach() - excess)

    def curriculum(self, episodes: int) -> float:
        own = self.settings.curriculum
        return 1 - own.rate ** max(episodes - own.start, 0)

    def both_views(self, step: int) -> bool:
        return self.progress(step) >= self.settings.contrast.start

    def view_loss(self, maps: list[Tensor], features: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        own, matched = self.settings.contrast, [each.float() for each in maps[-2:]]
        projected = self.projector(features)
        loss, terms = maniwhere_loss(projected, own.temperature, own.feature_weight, matched)
        return own.weight * loss, terms
