"""The actor that reads an unsegmented cloud of the workspace."""

import torch
from pydantic import Field
from torch import Tensor, nn

from manivid3d_core.settings import Settings
from manivid3d_perception.pooling import cloud_winners
from manivid3d_policy.networks.encoder import FAR, NEAR
from manivid3d_policy.observation import LENGTH

_INPUTS = 10  # numbers of each point


class StudentSettings(Settings):
    points: int = Field(128, ge=1, le=4096)
    """That the policy gets. They lie closer together near the tool."""
    point_width: int = Field(64, ge=2, le=1024)
    """Channels of the last layer that each point passes before pooling."""
    features: int = Field(128, ge=1, le=4096)
    """Channels that are pooled over the points."""
    hidden: int = Field(256, ge=1, le=4096)
    """Width of the actor's two hidden layers."""


class Student(nn.Module):
    """Its `outputs` are the action before tanh, and then what training also asks it to tell."""

    def __init__(self, settings: StudentSettings, body: int, outputs: int) -> None:
        super().__init__()
        width, hidden = settings.point_width, settings.hidden
        self.shared = nn.Sequential(
            nn.Linear(_INPUTS, width // 2),
            nn.ReLU(inplace=True),
            nn.Linear(width // 2, width),
            nn.ReLU(inplace=True),
        )
        self.point = nn.Linear(width, settings.features, bias=False)
        self.norm = nn.LayerNorm(settings.features)
        self.trunk = nn.Sequential(
            nn.Linear(settings.features + body, hidden),
            nn.SiLU(),
            nn.Linear(hidden, hidden),
            nn.SiLU(),
            nn.Linear(hidden, outputs),
        )

    def forward(self, points: Tensor, body: Tensor) -> Tensor:
        """(B, outputs), for a `Sight`'s (B, N, 4) points and (B, body) body."""
        around, hidden = points[..., :3], points[..., 3:]
        placed = around + LENGTH * body[:, None, :3]
        inputs = torch.cat([around / FAR, torch.tanh(around / NEAR), placed / FAR, hidden], -1)
        shared = self.shared(inputs.flatten(0, 1))
        # Only each channel's winner has a gradient, so autograd need not know of the others.
        with torch.no_grad():
            winners = cloud_winners(self.point(shared).unflatten(0, points.shape[:2]))
            winners += points.shape[1] * torch.arange(len(points), device=points.device)[:, None]
        chosen = shared.index_select(0, winners.flatten()).unflatten(0, winners.shape)
        pooled = (chosen * self.point.weight).sum(-1)
        return self.trunk(torch.cat([self.norm(pooled), body], -1))  # type: ignore[no-any-return]
