"""ViewNet as its authors built it. With 1,024 points and a width of 64 it has their sizes."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from manivid3d_perception.viewnet.network import Sim3, ViewNetSettings

UNIT = 0.4
"""Metres in one unit of its clouds."""

_SHIFT = 0.5  # the largest translation, in the cloud's normalised units
_SCALE_RANGE = 0.1  # the largest change of scale
_DROPOUT = 0.4
_FEWEST = 8  # neighbours, however far the cloud is scaled down


def ball_members(xyz: Tensor, centres: int, radius: float, count: int) -> Tensor:
    """(B, centres, count) indices: the first points within `radius` of each of the first points.

    A ball with fewer is filled up with its centre, which changes no maximum.
    """
    order = torch.arange(total := xyz.shape[1], device=xyz.device)
    inside = torch.cdist(xyz[:, :centres], xyz) <= radius
    members = torch.where(inside, order, total).topk(count, largest=False, sorted=False).values
    return torch.where(members < total, members, order[:centres, None])


def rotation_of(xyzw: Tensor) -> Tensor:
    """(B, 3, 3) rotations of (B, 4) unit quaternions."""
    v, w = xyzw[:, None, :3], xyzw[:, None, 3:]
    axes = torch.eye(3, dtype=xyzw.dtype, device=xyzw.device)[None]
    turned = 2 * torch.linalg.cross(v, axes)
    return torch.transpose(axes + w * turned + torch.linalg.cross(v, turned), 1, 2)


def _layers(*sizes: int, dropout: float = 0.0) -> nn.Sequential:
    layers = nn.Sequential()
    for inputs, outputs in pairwise(sizes):
        layers.extend([nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)])
        if dropout:
            layers.append(nn.Dropout(dropout))
    return layers


def _pooled(layers: nn.Module, groups: Tensor) -> Tensor:
    """(..., C): the greatest output over each of (..., members, inputs) groups."""
    outputs: Tensor = layers(groups.flatten(0, -2))
    return outputs.view(*groups.shape[:-1], -1).max(-2).values


class GroupedStage(nn.Module):
    """A PointNet++ level: each member of each ball passes through all the layers."""

    def __init__(self, centres: int, radius: float, neighbours: int, *sizes: int) -> None:
        super().__init__()
        self.centres, self.radius, self.neighbours = centres, radius, max(neighbours, _FEWEST)
        self.layers = _layers(*sizes)

    def forward(self, cloud: Tensor) -> Tensor:
        """From (B, N, 3 + C) points and features, in farthest-point order, to their centres'."""
        members = ball_members(cloud[..., :3].detach(), self.centres, self.radius, self.neighbours)
        rows = members.flatten(1)[..., None].expand(-1, -1, cloud.shape[2])
        groups = cloud.gather(1, rows).view(*members.shape, -1)
        centres = cloud[:, : self.centres, :3]
        groups = groups - functional.pad(centres, (0, cloud.shape[2] - 3))[:, :, None]
        return torch.cat([centres, _pooled(self.layers, groups)], -1)


class PublishedViewNet(nn.Module):
    """Clouds are (B, N, 3) in farthest-point order: in optical axes, centred, and in `UNIT`s."""

    def __init__(self, settings: ViewNetSettings) -> None:
        super().__init__()
        n, w = settings.points, settings.width
        self.fine = GroupedStage(n // 2, 0.2, n // 32, 3, w, w, 2 * w)
        self.coarse = GroupedStage(n // 8, 0.4, n // 16, 3 + 2 * w, 2 * w, 2 * w, 4 * w)
        self.whole = _layers(3 + 4 * w, 4 * w, 8 * w, 16 * w)
        self.head = _layers(16 * w, 8 * w, 4 * w, dropout=_DROPOUT).append(nn.Linear(4 * w, 8))

    def forward(self, points: Tensor, context: Tensor | None = None) -> Sim3:
        """It reads no `context`."""
        out = self.head(_pooled(self.whole, self.coarse(self.fine(points))))
        return Sim3(
            rotation_of(functional.normalize(out[:, :4], dim=-1)),
            _SHIFT * torch.tanh(out[:, 4:7]),
            1 + _SCALE_RANGE * torch.tanh(out[:, 7] / 2),
        )
