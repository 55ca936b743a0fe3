"""A U-Net along the time axis of an action sequence, conditioned through FiLM."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

GROUPS = 8
"""The groups of each normalisation. Every width must be a multiple of this."""


class ShortConv(nn.Conv1d):
    """A convolution as one matrix product, which halves a CPU's time over so few steps."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, stride, kernel // 2)

    def forward(self, input: Tensor) -> Tensor:
        kernel = self.kernel_size[0]
        windows = functional.pad(input, [kernel // 2] * 2).unfold(2, kernel, self.stride[0])
        rows = windows.transpose(1, 2).flatten(2)
        return functional.linear(rows, self.weight.flatten(1), self.bias).transpose(1, 2)


def _convolution(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(
        ShortConv(inputs, outputs, kernel), nn.GroupNorm(GROUPS, outputs), nn.Mish()
    )


class Residual(nn.Module):
    """Two convolutions, between which the condition scales and shifts each channel."""

    def __init__(self, inputs: int, outputs: int, condition: int, kernel: int) -> None:
        super().__init__()
        self.first = _convolution(inputs, outputs, kernel)
        self.film = nn.Linear(condition, 2 * outputs)
        self.second = _convolution(outputs, outputs, kernel)
        self.shortcut = nn.Identity() if inputs == outputs else ShortConv(inputs, outputs, 1)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.film(condition)[..., None].chunk(2, 1)
        return self.second(scale * self.first(x) + shift) + self.shortcut(x)  # type: ignore[no-any-return]


class Level(nn.Module):
    """Two residual blocks at one resolution."""

    def __init__(self, inputs: int, outputs: int, condition: int, kernel: int) -> None:
        super().__init__()
        self.first = Residual(inputs, outputs, condition, kernel)
        self.second = Residual(outputs, outputs, condition, kernel)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        return self.second(self.first(x, condition), condition)  # type: ignore[no-any-return]


class UNet(nn.Module):
    """Each width after the first halves the sequence, whose length must allow that."""

    def __init__(
        self, actions: int, features: int, widths: Sequence[int], kernel: int, embedding: int
    ) -> None:
        super().__init__()
        waves = torch.exp(torch.linspace(0, -math.log(10_000), embedding // 2))
        self.waves: Tensor
        self.register_buffer("waves", waves, persistent=False)
        self.clock = nn.Sequential(
            nn.Linear(2 * len(waves), 4 * embedding), nn.Mish(), nn.Linear(4 * embedding, embedding)
        )
        sizes, rising = (features + embedding, kernel), list(itertools.pairwise(widths[::-1]))
        self.down = nn.ModuleList(
            Level(a, b, *sizes) for a, b in itertools.pairwise([actions, *widths])
        )
        self.halve = nn.ModuleList(ShortConv(w, w, 3, 2) for w in widths[:-1])
        self.bottom = Level(widths[-1], widths[-1], *sizes)
        self.up = nn.ModuleList(Level(2 * a, b, *sizes) for a, b in rising)
        self.stretch = nn.ModuleList(nn.ConvTranspose1d(b, b, 4, 2, 1) for _, b in rising)
        self.out = nn.Sequential(
            _convolution(widths[0], widths[0], kernel), ShortConv(widths[0], actions, 1)
        )

    def forward(self, noisy: Tensor, level: Tensor, features: Tensor) -> Tensor:
        """Clean (B, horizon, actions), from noisy ones, their (B,) noise levels and (B, F)."""
        angles = level[:, None] * self.waves
        clock = self.clock(torch.cat([angles.sin(), angles.cos()], 1))
        condition = functional.mish(torch.cat([clock, features], 1))
        x, skips = self.down[0](noisy.transpose(1, 2), condition), []
        for halve, down in zip(self.halve, self.down[1:], strict=True):
            skips.append(x := down(halve(x), condition))
        x = self.bottom(x, condition)
        for up, stretch in zip(self.up, self.stretch, strict=True):
            x = stretch(up(torch.cat([x, skips.pop()], 1), condition))
        return self.out(x).transpose(1, 2)  # type: ignore[no-any-return]
