"""The dual-head point encoder, and the actor that reads its view-invariant head."""

from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from manivid3d_motion.actions import ARM_ACTIONS, POSITION, YAW
from manivid3d_perception.pooling import cloud_max
from manivid3d_policy.networks.transformer import Transformer
from manivid3d_policy.observation import LENGTH, body_size
from manivid3d_policy.settings import NetworkSettings

FAR = 0.1  # metres to a unit of the input with which an object is found
NEAR = 0.03  # the same, of the input with which the tool closes in on it
LOG_STD_RANGE = -4, 1  # of an action's Gaussian


class Senses(NamedTuple):
    """What an actor is told, beside the points."""

    body: bool = True
    origin: str = "tool"
    """Of the points: the `tool`, the workspace's `middle`, or `unknown` if they are not aligned."""


_USUAL = Senses()


class Head(nn.Module):
    """The third per-point layer, the maximum over each slot's points, and a projection."""

    def __init__(self, inputs: int, features: int, slots: int, pooled: int = 0) -> None:
        super().__init__()
        self.slots, pooled = slots, pooled or features
        self.point = nn.Linear(inputs, pooled, bias=False)
        self.project = nn.Sequential(nn.Linear(slots * pooled, features), nn.LayerNorm(features))

    def forward(self, shared: Tensor) -> Tensor:
        pooled = cloud_max(self.point(shared).unflatten(1, (self.slots, -1)).flatten(0, 1))
        return self.project(pooled.reshape(len(shared), -1))  # type: ignore[no-any-return]


class Encoder(nn.Module):
    """Two shared per-point layers (θ), then an invariant (φ) and a view-dependent (ψ) head."""

    unit = FAR
    labels = 0
    """Numbers that `describe` adds to each point, in a subclass."""

    def __init__(
        self, settings: NetworkSettings, arms: int = 1, slots: int = 1, senses: Senses = _USUAL
    ) -> None:
        super().__init__()
        self.arms, self.slots, width = arms, slots, settings.point_width
        self.transformer = Transformer(width) if settings.transformer else None
        placed = senses.body and (senses.origin != "unknown" or settings.transformer)
        self.recentres = placed and senses.origin != "tool"
        self.tools = arms * placed
        """How many tools each point is also seen from."""
        self.shared = nn.Sequential(
            nn.Linear(3 + 3 * self.tools + self.labels, width),
            nn.ReLU(inplace=True),
            nn.Linear(width, width),
            nn.ReLU(inplace=True),
        )
        self.invariant = Head(width, settings.features, slots)
        self.dependent = Head(width, settings.features, slots)

    def forward(self, points: Tensor, body: Tensor) -> Tensor:
        """(B, N, width) features for the heads, from an `Observer`'s points and body."""
        inputs = torch.cat(self.describe(points, body), -1)
        return self.shared(inputs.flatten(0, 1)).unflatten(0, points.shape[:2])  # type: ignore[no-any-return]

    def describe(self, points: Tensor, body: Tensor) -> list[Tensor]:
        """The (B, N, ·) parts of the first layer's input."""
        if self.transformer is not None:
            points = self.transformer(points)
        return self.geometry(points, body, torch)

    def geometry(self, points: Any, body: Any, library: ModuleType) -> list[Any]:
        """Each point from afar, and in each tool's own axes. `library` is PyTorch or NumPy."""
        if self.recentres:
            points = points - LENGTH * body[:, None, POSITION]
        inputs = [points / self.unit]
        for arm in range(self.tools):
            tool = body[:, None, ARM_ACTIONS * arm :]
            around = points - LENGTH * (tool[..., POSITION] - body[:, None, POSITION])
            x, y, z = around[..., 0], around[..., 1], around[..., 2]
            cos, sin = library.cos(tool[..., YAW]), library.sin(tool[..., YAW])
            in_tool = library.stack([cos * x + sin * y, cos * y - sin * x, z], -1)
            inputs.append(library.tanh(in_tool / NEAR))
        return inputs


def trunk(inputs: int, hidden: int, actions: int) -> nn.Sequential:
    """Two hidden layers, whose output `gaussian` reads."""
    return nn.Sequential(
        nn.Linear(inputs, hidden),
        nn.SiLU(),
        nn.Linear(hidden, hidden),
        nn.SiLU(),
        nn.Linear(hidden, 2 * actions),
    )


def gaussian(output: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the log standard deviation of actions, before tanh squashes them."""
    mean, spread = output.chunk(2, -1)
    low, high = LOG_STD_RANGE
    return mean, (high - low) * torch.sigmoid(spread + 1) + low


class Actor(nn.Module):
    """For a robot with so many arms, which is shown so many kinds of object."""

    def __init__(
        self,
        settings: NetworkSettings,
        arms: int = 1,
        slots: int = 1,
        senses: Senses = _USUAL,
        actions: int = 0,
    ) -> None:
        """`actions` is their size, if they are not the tools' increments."""
        super().__init__()
        self.encoder = Encoder(settings, arms, slots, senses)
        self.body_size = body_size(arms, slots) * senses.body
        """How much of the body it reads: all, or none."""
        inputs = settings.features + self.body_size
        self.trunk = trunk(inputs, settings.hidden, actions or ARM_ACTIONS * arms)

    def forward(self, points: Tensor, body: Tensor) -> tuple[Tensor, Tensor]:
        """The (B, actions) `gaussian`."""
        return self.distribution(self.encoder.invariant(self.encoder(points, body)), body)

    def distribution(self, embedding: Tensor, body: Tensor) -> tuple[Tensor, Tensor]:
        return gaussian(self.trunk(torch.cat([embedding, body[:, : self.body_size]], -1)))
