"""The networks of the authors' code. `presets` has their sizes."""

import torch
from torch import Tensor, nn

from manivid3d_policy.networks.encoder import Actor, Encoder, Head, Senses
from manivid3d_policy.settings import NetworkSettings


class PublishedEncoder(Encoder):
    """Coordinates alone, through layers that double in width, each with a LayerNorm."""

    unit = 0.3  # metres, so that an arm spans about ±1: the first LayerNorm hides larger distances

    def __init__(self, settings: NetworkSettings, arms: int, slots: int, senses: Senses) -> None:
        super().__init__(settings, arms, slots, senses)
        self.tools, width = 0, settings.point_width
        self.shared = nn.Sequential(*_layer(3, width), *_layer(width, 2 * width))
        self.invariant = Head(2 * width, settings.features, slots, 4 * width)
        self.dependent = Head(2 * width, settings.features, slots, 4 * width)


class PublishedActor(Actor):
    """DrQ-v2's: a narrow `neck`, then two hidden layers."""

    def __init__(
        self, settings: NetworkSettings, arms: int, slots: int, senses: Senses, actions: int
    ) -> None:
        super().__init__(settings, arms, slots, senses, actions)
        self.encoder = PublishedEncoder(settings, arms, slots, senses)
        self.neck = neck(settings)
        self.trunk = perceptron(settings.neck + self.body_size, settings.hidden, actions)
        self.log_std = nn.Parameter(torch.zeros(actions))
        """For the learners that tune their own noise; DrQ-v2 has a schedule."""

    def distribution(self, embedding: Tensor, body: Tensor) -> tuple[Tensor, Tensor]:
        mean = self.trunk(torch.cat([self.neck(embedding), body[:, : self.body_size]], -1))
        return mean, self.log_std.expand_as(mean)


def neck(settings: NetworkSettings) -> nn.Sequential:
    """What DrQ-v2 calls a trunk."""
    return nn.Sequential(
        nn.Linear(settings.features, settings.neck), nn.LayerNorm(settings.neck), nn.Tanh()
    )


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    layers = nn.Linear(inputs, hidden), nn.Linear(hidden, hidden), nn.Linear(hidden, outputs)
    for layer in layers:
        nn.init.orthogonal_(layer.weight)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])


def _layer(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.ReLU(inplace=True)]
