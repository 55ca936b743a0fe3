"""The network: a PointNet++ backbone and a head that regresses a SIM(3) transform."""

from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from manivid3d_core.settings import Settings
from manivid3d_perception.pooling import ball_max, cloud_max

_SCALE_RANGE = 0.1


class ViewNetSettings(Settings):
    points: int = Field(256, ge=64, le=4096)
    """Points that the network reads. Its levels keep a quarter, then an eighth, as centres."""
    width: int = Field(32, ge=4, le=256)
    """Channels of the first level. The second has 3 times as many, and the global one 8."""
    published: bool = False
    """The authors' network, on the camera's own cloud. Their size is 1,024 points and width 64."""


class Sim3(NamedTuple):
    """B similarity transforms: `scale * rotation @ point + translation`."""

    rotation: Tensor
    translation: Tensor
    scale: Tensor

    def warp(self, points: Tensor) -> Tensor:
        """Apply to (B, N, 3) points."""
        return self.scale[:, None, None] * points @ self.rotation.mT + self.translation[:, None]


class SetAbstraction(nn.Module):
    """One PointNet++ level: features of each point relative to a centre, pooled over its ball.

    The layer before the pooling is linear in the point and in the centre. So each passes through
    it once, not once for every pair, and the other layer comes after the pooling.
    """

    def __init__(self, inputs: int, outputs: int, radius: float, stride: int) -> None:
        super().__init__()
        self.radius, self.stride = radius, stride
        self.offset = nn.Linear(3, outputs, bias=False)
        self.feature = nn.Linear(inputs, outputs, bias=False) if inputs else None
        self.output = nn.Sequential(
            nn.Linear(outputs + 3, outputs), nn.LayerNorm(outputs), nn.SiLU()
        )

    def forward(self, xyz: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
        """The first of (B, N, 3) points in farthest-point order, and their features."""
        count = xyz.shape[1] // self.stride
        offsets = self.offset(xyz / self.radius)
        values = offsets if self.feature is None else offsets + self.feature(features)
        pooled = ball_max(xyz, values, count, self.radius) - offsets[:, :count]
        return xyz[:, :count], self.output(torch.cat([pooled, 2 * xyz[:, :count]], -1))


class ViewNet(nn.Module):
    """Clouds are (B, N, 3) in farthest-point order, in units that make the robot about 2 across."""

    def __init__(self, settings: ViewNetSettings, context: int) -> None:
        super().__init__()
        width = settings.width
        self.fine = SetAbstraction(0, width, radius=0.2, stride=4)
        self.coarse = SetAbstraction(width, 3 * width, radius=0.45, stride=2)
        self.whole = nn.Sequential(
            nn.Linear(3 + 3 * width, 4 * width), nn.SiLU(), nn.Linear(4 * width, 8 * width)
        )
        self.context = nn.Sequential(nn.Linear(context, 2 * width), nn.SiLU())
        self.head = nn.Sequential(
            nn.Linear(10 * width, 8 * width),
            nn.LayerNorm(8 * width),
            nn.SiLU(),
            nn.Linear(8 * width, 8 * width),
            nn.LayerNorm(8 * width),
            nn.SiLU(),
            nn.Linear(8 * width, 8),
        )

    def forward(self, points: Tensor, context: Tensor) -> Sim3:
        """The transform for levelled clouds, given (B, context) numbers for the robot's posture."""
        centres, features = self.coarse(*self.fine(points, None))
        whole = cloud_max(self.whole(torch.cat([4 * centres, features], -1)))
        out = self.head(torch.cat([whole, self.context(context)], -1))
        # A free heading and an up vector that starts near z: continuous over all yaws, which a
        # quaternion is not.
        up = functional.normalize(functional.pad(0.02 * out[:, 2:4], (0, 1), value=1.0), dim=-1)
        left = functional.normalize(
            torch.linalg.cross(up, functional.pad(out[:, :2], (0, 1))), dim=-1
        )
        rotation = torch.stack([torch.linalg.cross(left, up), left, up], 1)
        return Sim3(rotation, out[:, 4:7] / 2, 1 + _SCALE_RANGE * torch.tanh(out[:, 7] / 10))
