"""The dual-head point encoder, and the actor that reads its view-invariant head."""

import torch
from torch import Tensor, nn

from manivid3d_description.control import ACTION_SIZE
from manivid3d_perception.pooling import cloud_max
from manivid3d_policy.observation import BODY_SIZE
from manivid3d_policy.settings import NetworkSettings

FAR, NEAR = 0.1, 0.03  # metres to a unit, for finding an object and for closing in on it
YAW = 3


class Head(nn.Module):
    """The third per-point layer, the maximum over points, and a projection."""

    def __init__(self, inputs: int, features: int) -> None:
        super().__init__()
        self.point = nn.Linear(inputs, features, bias=False)
        self.project = nn.Sequential(nn.Linear(features, features), nn.LayerNorm(features))

    def forward(self, shared: Tensor) -> Tensor:
        return self.project(cloud_max(self.point(shared)))  # type: ignore[no-any-return]


class Encoder(nn.Module):
    """Two shared per-point layers (θ), then an invariant (φ) and a view-dependent (ψ) head."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        width = settings.point_width
        self.shared = nn.Sequential(
            nn.Linear(6, width),
            nn.ReLU(inplace=True),
            nn.Linear(width, width),
            nn.ReLU(inplace=True),
        )
        self.invariant = Head(width, settings.features)
        self.dependent = Head(width, settings.features)

    def forward(self, points: Tensor, body: Tensor) -> Tensor:
        """(B, N, width) features for the heads, from an `Observer`'s points and body."""
        x, y, z = points.unbind(-1)
        cos, sin = body[:, YAW, None].cos(), body[:, YAW, None].sin()
        in_tool = torch.stack([cos * x + sin * y, cos * y - sin * x, z], -1)
        inputs = torch.cat([points / FAR, torch.tanh(in_tool / NEAR)], -1)
        return self.shared(inputs.flatten(0, 1)).unflatten(0, points.shape[:2])  # type: ignore[no-any-return]


class Actor(nn.Module):
    """A Gaussian over actions before they are squashed by tanh."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.encoder = Encoder(settings)
        self.trunk = nn.Sequential(
            nn.Linear(settings.features + BODY_SIZE, settings.hidden),
            nn.SiLU(),
            nn.Linear(settings.hidden, settings.hidden),
            nn.SiLU(),
            nn.Linear(settings.hidden, 2 * ACTION_SIZE),
        )

    def forward(self, points: Tensor, body: Tensor) -> tuple[Tensor, Tensor]:
        """The (B, 5) mean and log standard deviation."""
        return self.distribution(self.encoder.invariant(self.encoder(points, body)), body)

    def distribution(self, embedding: Tensor, body: Tensor) -> tuple[Tensor, Tensor]:
        mean, spread = self.trunk(torch.cat([embedding, body], -1)).chunk(2, -1)
        return mean, 5 * torch.sigmoid(spread + 1) - 4
