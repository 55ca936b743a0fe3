"""Soft actor-critic's pair of critics."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from manivid3d_policy.networks.encoder import Encoder


class TwinCritic(nn.Module):
    """Two networks, evaluated as one batched product."""

    def __init__(self, inputs: int, width: int, encoder: Encoder | None = None) -> None:
        super().__init__()
        self.encoder = encoder
        sizes = [(inputs, width), (width, width), (width, 1)]
        self.weights = nn.ParameterList([(2 * torch.rand(2, i, o) - 1) / i**0.5 for i, o in sizes])
        self.biases = nn.ParameterList([torch.zeros(2, 1, o) for _, o in sizes])

    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        """(2, B) values."""
        hidden = torch.cat([state, action], -1).expand(2, -1, -1)
        *layers, (weight, bias) = zip(self.weights, self.biases, strict=True)
        for inner, shift in layers:
            hidden = functional.layer_norm(
                torch.baddbmm(shift, hidden, inner), inner.shape[2:]
            ).relu()
        return torch.baddbmm(bias, hidden, weight)[..., 0]
