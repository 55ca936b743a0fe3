"""A 3D spatial transformer: the alignment that the policy's own losses must find (Table IV)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from manivid3d_perception.pooling import cloud_max
from manivid3d_perception.viewnet.network import Sim3

_UNIT = 0.1  # metres to a unit of the network's inputs and of its shift
_GAIN = 0.1  # on the output; without it, one gradient step could turn the cloud by tens of degrees
_READ = 64  # the first points, themselves a farthest-point sample


class Transformer(nn.Module):
    """Warps (B, N, 3) clouds, in metres, by a SIM(3) transform. It starts as the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.point = nn.Sequential(nn.Linear(3, width), nn.ReLU(), nn.Linear(width, 2 * width))
        self.hidden = nn.Sequential(
            nn.Linear(2 * width, 2 * width), nn.LayerNorm(2 * width), nn.SiLU()
        )
        self.output = nn.Linear(2 * width, 10)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, points: Tensor) -> Tensor:
        out = _GAIN * self.output(self.hidden(cloud_max(self.point(points[:, :_READ] / _UNIT))))
        # Two free axes, made orthonormal: continuous over all rotations.
        axes = out[:, :6].unflatten(1, (2, 3)) + torch.eye(2, 3, device=out.device)
        x = functional.normalize(axes[:, 0], dim=-1)
        z = functional.normalize(torch.linalg.cross(x, axes[:, 1]), dim=-1)
        rotation = torch.stack([x, torch.linalg.cross(z, x), z], 1)
        return Sim3(rotation, _UNIT * out[:, 6:9], 1 + 0.1 * out[:, 9].tanh()).warp(points)
