"""Small networks' layers with their gradients written out, on PyTorch's own memory.

These networks are so small that autograd's bookkeeping takes longer than their arithmetic. Arrays
are float32, with a row for each example.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel

Trace = list[tuple[Array, Array]]
"""Each layer's input, and the slope of the activation that made it."""


def views(weight: torch.Tensor) -> tuple[Array, Array]:
    """A weight and a new gradient for it, which an optimiser then reads."""
    weight.grad = torch.zeros_like(weight)
    return weight.detach().numpy(), weight.grad.numpy()


class Layer(NamedTuple):
    """A weight is (..., inputs, outputs)."""

    weight: Array
    weight_gradient: Array
    bias: Array
    bias_gradient: Array

    @classmethod
    def of(cls, weight: torch.Tensor, bias: torch.Tensor) -> "Layer":
        return cls(*views(weight), *views(bias))

    @classmethod
    def linear(cls, module: nn.Module) -> "Layer":
        assert isinstance(module, nn.Linear)
        weight, gradient, *bias = cls.of(module.weight, module.bias)
        return cls(weight.T, gradient.T, *bias)

    def forward(self, inputs: Array) -> Array:
        outputs: Array = inputs @ self.weight
        outputs += self.bias
        return outputs

    def fill(self, inputs: Array, gradient: Array) -> None:
        """Fill the gradients of a `linear` layer, from that of its output."""
        np.matmul(gradient.T, inputs, out=self.weight_gradient.T)
        np.matmul(np.ones(len(gradient), np.float32), gradient, out=self.bias_gradient)


class Trunk:
    """Stands for a network that `encoder.trunk` made."""

    def __init__(self, network: nn.Sequential) -> None:
        self.layers = [Layer.linear(module) for module in list(network)[::2]]

    def forward(self, inputs: Array) -> tuple[Array, Trace]:
        trace = [(inputs, inputs[:0])]
        for layer in self.layers[:-1]:
            half = layer.forward(trace[-1][0]) / 2
            trace.append(_silu(half, np.tanh(half)))
        return self.layers[-1].forward(trace[-1][0]), trace

    def backward(self, gradient: Array, trace: Trace) -> Array:
        """Fill the gradients from the output's, and give that of the first layer's output."""
        for layer, (inputs, slope) in zip(self.layers[::-1], trace[::-1], strict=True):
            layer.fill(inputs, gradient)
            if slope.size:
                gradient = gradient @ layer.weight.T * slope
        return gradient


@finite_kernel
def _silu(half: Array, tanh: Array) -> tuple[Array, Array]:
    """Its value and its slope, in place of half its input and that half's tanh."""
    one = np.float32(1)
    for row in range(len(half)):
        for k in range(half.shape[1]):
            x, t = half[row, k], tanh[row, k]
            half[row, k] = x * (one + t)
            tanh[row, k] = np.float32(0.5) * (one + t + x * (one - t * t))
    return half, tanh
