"""The dual-head point encoder, and the actor that reads its view-invariant head."""

import torch
from torch import Tensor, nn

from manivid3d_description.control import ARM_ACTIONS
from manivid3d_perception.pooling import cloud_max
from manivid3d_policy.observation import LENGTH, body_size
from manivid3d_policy.settings import NetworkSettings

FAR, NEAR = 0.1, 0.03  # metres to a unit, for finding an object and for closing in on it
YAW = 3


class Head(nn.Module):
    """The third per-point layer, the maximum over each slot's points, and a projection."""

    def __init__(self, inputs: int, features: int, slots: int) -> None:
        super().__init__()
        self.slots = slots
        self.point = nn.Linear(inputs, features, bias=False)
        self.project = nn.Sequential(nn.Linear(slots * features, features), nn.LayerNorm(features))

    def forward(self, shared: Tensor) -> Tensor:
        pooled = cloud_max(self.point(shared).unflatten(1, (self.slots, -1)).flatten(0, 1))
        return self.project(pooled.reshape(len(shared), -1))  # type: ignore[no-any-return]


class Encoder(nn.Module):
    """Two shared per-point layers (θ), then an invariant (φ) and a view-dependent (ψ) head."""

    def __init__(self, settings: NetworkSettings, arms: int = 1, slots: int = 1) -> None:
        super().__init__()
        self.arms, self.slots, width = arms, slots, settings.point_width
        self.shared = nn.Sequential(
            nn.Linear(3 + 3 * arms, width),
            nn.ReLU(inplace=True),
            nn.Linear(width, width),
            nn.ReLU(inplace=True),
        )
        self.invariant = Head(width, settings.features, slots)
        self.dependent = Head(width, settings.features, slots)

    def forward(self, points: Tensor, body: Tensor) -> Tensor:
        """(B, N, width) features for the heads, from an `Observer`'s points and body."""
        inputs = [points / FAR]
        for arm in range(self.arms):
            tool = body[:, None, ARM_ACTIONS * arm :]
            apart = LENGTH * (tool[..., :3] - body[:, None, :3])
            x, y, z = (points - apart).unbind(-1)
            cos, sin = tool[..., YAW].cos(), tool[..., YAW].sin()
            in_tool = torch.stack([cos * x + sin * y, cos * y - sin * x, z], -1)
            inputs.append(torch.tanh(in_tool / NEAR))
        return self.shared(torch.cat(inputs, -1).flatten(0, 1)).unflatten(0, points.shape[:2])  # type: ignore[no-any-return]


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
    return mean, 5 * torch.sigmoid(spread + 1) - 4


class Actor(nn.Module):
    """For a robot with so many arms, which is shown so many kinds of object."""

    def __init__(self, settings: NetworkSettings, arms: int = 1, slots: int = 1) -> None:
        super().__init__()
        self.encoder = Encoder(settings, arms, slots)
        inputs = settings.features + body_size(arms, slots)
        self.trunk = trunk(inputs, settings.hidden, ARM_ACTIONS * arms)

    def forward(self, points: Tensor, body: Tensor) -> tuple[Tensor, Tensor]:
        """The (B, 5 × arms) `gaussian`."""
        return self.distribution(self.encoder.invariant(self.encoder(points, body)), body)

    def distribution(self, embedding: Tensor, body: Tensor) -> tuple[Tensor, Tensor]:
        return gaussian(self.trunk(torch.cat([embedding, body], -1)))
