"""The network that an image agent runs."""

import torch
from torch import Tensor, nn

from manivid3d_baselines.images.encoders import Encoder
from manivid3d_baselines.images.settings import ImageAgentSettings
from manivid3d_motion.actions import ARM_ACTIONS
from manivid3d_policy.networks.encoder import gaussian, trunk


class Keypoints(nn.Module):
    """A spatial softmax: (B, C, H, W) to K positions, as (B, 2K) within ±1."""

    def __init__(self, channels: int, count: int) -> None:
        super().__init__()
        self.scores = nn.Conv2d(channels, count, 1)

    def forward(self, features: Tensor) -> Tensor:
        axes = [torch.linspace(-1, 1, side, device=features.device) for side in features.shape[2:]]
        weights: Tensor = self.scores(features).flatten(2).softmax(-1)
        return (weights @ torch.cartesian_prod(*axes)).flatten(1)


class ImageActor(nn.Module):
    def __init__(self, settings: ImageAgentSettings, arms: int) -> None:
        super().__init__()
        self.encoder = Encoder(settings.encoder, settings.image.channels)
        shape, count = self.encoder.shape(settings.image.size), settings.keypoints
        read = 2 * count or shape.numel()
        self.readout = nn.Sequential(Keypoints(shape[0], count) if count else nn.Flatten())
        if settings.features:
            self.readout.append(nn.Linear(read, settings.features))
        self.features = settings.features or read
        self.body_size = 2 * ARM_ACTIONS * arms * settings.proprioception
        self.actions = settings.control.action_size(arms)
        self.neck = neck(self.features, settings.neck)
        self.trunk = trunk(settings.neck + self.body_size, settings.hidden, self.actions)

    def forward(self, images: Tensor, body: Tensor) -> tuple[Tensor, Tensor]:
        """For (B, C, S, S) from 0 to 1: the mean and log deviation of actions, before tanh."""
        return self.distribution(self.readout(self.encoder(images)[-1]), body)

    def distribution(self, features: Tensor, body: Tensor) -> tuple[Tensor, Tensor]:
        return gaussian(self.trunk(torch.cat([self.neck(features), body[:, : self.body_size]], -1)))


def neck(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.Tanh())
