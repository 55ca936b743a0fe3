"""RL3D's baselines: SAC on images, from scratch or on a pretrained ResNet."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from manivid3d_baselines.images.collector import Sight
from manivid3d_baselines.images.encoders import imagenet_weights
from manivid3d_baselines.images.learner import ImageLearner
from manivid3d_baselines.images.settings import (
    SMALL,
    EncoderSettings,
    ImageSacSettings,
    ImageTrainSettings,
)
from manivid3d_core.errors import InputError
from manivid3d_policy.learning.replay_buffer import Transitions


class ImageSac(ImageLearner):
    Settings: ClassVar[type[ImageTrainSettings]] = ImageSacSettings

    def __init__(self, settings: Any, arms: int, state_size: int) -> None:
        super().__init__(settings, arms, state_size)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(settings.temperature)))
        self._entropy = torch.zeros(())

    def prepare(self) -> None:
        super().prepare()
        self.optimisers["temperature"] = torch.optim.Adam([self.log_temperature])

    def choose(
        self, mean: Tensor, log_std: Tensor, step: int, exploring: bool
    ) -> tuple[Tensor, Any]:
        action, log_density = self.draw(mean, log_std)
        self._entropy = -log_density.detach().mean()
        return action, -self.log_temperature.detach().exp() * log_density

    def update(self, batch: Transitions[Sight], step: int) -> dict[str, Tensor]:
        losses = super().update(batch, step)
        self.descend("temperature", self.log_temperature * (self._entropy + self.actor.actions))
        return losses | {"entropy": self._entropy, "temperature": self.log_temperature.exp()}


class ImagenetSacSettings(ImageSacSettings):
    small: ClassVar[Mapping[str, Any]] = {
        **SMALL,
        "temperature": 0.02,
        "encoder.stages": 2,
        "encoder_share": 0.5,
    }

    algo: str = "sac-imagenet"
    """The learner's name."""
    encoder: EncoderSettings = EncoderSettings(model="resnet18", width=64)

    def check(self) -> None:
        super().check()
        if self.encoder.model == "plain" or (self.encoder.width, self.image.channels) != (64, 3):
            raise InputError("ImageNet's weights need a ResNet of width 64, on one colour frame")


class ImagenetSac(ImageSac):
    """Its ResNet starts from `timm`'s ImageNet weights, unless `weights` names others."""

    Settings: ClassVar[type[ImageTrainSettings]] = ImagenetSacSettings

    def initialise(self) -> None:
        if self.settings.weights:
            super().initialise()
        else:
            self.encoder.start_from(imagenet_weights(self.settings.encoder.model))
