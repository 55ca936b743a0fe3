"""Soft actor-critic's gradients for networks that read the state, written out for the CPU.

`Sac` has the same losses under autograd, which a GPU uses and the tests compare with.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from manivid3d_core.arrays import Array, Scalar
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty
from manivid3d_core.weights import Optimiser
from manivid3d_policy.learning.layers import Layer, Trace, Trunk, views
from manivid3d_policy.learning.replay_buffer import Transitions
from manivid3d_policy.networks.critic import TwinCritic
from manivid3d_policy.networks.encoder import LOG_STD_RANGE

_EPSILON = 1e-5  # as in PyTorch's layer normalisation
_SQUASHED = 1 + 1e-6  # keeps the logarithm of tanh's slope finite


class _Draw(NamedTuple):
    action: Array
    log_density: Array
    scaled_noise: Array
    spread: Array
    """The sigmoid that gives the log deviation."""
    trace: Trace


class StateUpdate:
    """Trains a `trunk`, its critics and the temperature. Arrays are (B, ·) float32."""

    def __init__(
        self,
        actor: nn.Sequential,
        critic: TwinCritic,
        target: TwinCritic,
        log_temperature: torch.Tensor,
        optimisers: Mapping[str, Optimiser],
    ) -> None:
        """The `optimisers` are those of the `critic`, and of the `actor` with the temperature."""
        self._actor, self._optimisers = Trunk(actor), optimisers
        self._critic, self._target = (
            list(map(Layer.of, each.weights, each.biases)) for each in (critic, target)
        )
        self._log_temperature, self._temperature_gradient = views(log_temperature)

    @property
    def temperature(self) -> float:
        return math.exp(self._log_temperature)

    def explore(self, state: Array, rng: np.random.Generator) -> Array:
        return self._draw(state, rng).action

    def likeliest(self, state: Array) -> Array:
        output, _ = self._actor.forward(state)
        return np.asarray(np.tanh(output[:, : output.shape[1] // 2]))

    def step(
        self, batch: Transitions[Array], rate: float, entropy: float, rng: np.random.Generator
    ) -> dict[str, float]:
        """One update of all. The target critics follow at that `rate`; `entropy` is the aim."""
        loss, temperature = self._criticise(batch, rng), self.temperature
        self._optimisers["critic"].step()
        self._follow(rate)
        value, entropy = self._improve(batch.start, entropy, rng)
        self._optimisers["actor"].step()
        return {"loss/critic": loss, "value": value, "entropy": entropy, "temperature": temperature}

    def _criticise(self, batch: Transitions[Array], rng: np.random.Generator) -> float:
        drawn = self._draw(batch.end, rng)
        value = _values(self._target, batch.end, drawn.action)[0].min(0)
        wanted = batch.reward + batch.discount * (value - self.temperature * drawn.log_density)
        values, trace = _values(self._critic, batch.start, batch.action)
        errors = values - wanted.astype(np.float32)
        gradient = errors[..., None] * np.float32(2 / errors.size)
        for layer, (inputs, *norm) in zip(self._critic[::-1], trace[::-1], strict=True):
            np.matmul(inputs.swapaxes(-1, -2), gradient, out=layer.weight_gradient)
            gradient.sum(1, out=layer.bias_gradient, keepdims=True)
            if norm:
                gradient = _back(layer, gradient, *norm)
        return float(np.square(errors).mean())

    def _improve(
        self, state: Array, entropy: float, rng: np.random.Generator
    ) -> tuple[float, float]:
        """The mean value and the entropy of its actions. `entropy` is the one that is wanted."""
        drawn, share = self._draw(state, rng), np.float32(1 / len(state))
        values, trace = _values(self._critic, state, action := drawn.action)
        gradient = np.full((*values.shape, 1), -share / 2)
        for layer, (_, *norm) in zip(self._critic[:0:-1], trace[:0:-1], strict=True):
            gradient = _back(layer, gradient, *norm)
        gradient = (gradient @ self._critic[0].weight[:, state.shape[1] :].swapaxes(1, 2)).sum(0)
        bonus, squares = np.float32(self.temperature) * share, action * action
        mean = (gradient + 2 * bonus * action / (_SQUASHED - squares)) * (1 - squares)
        slope = (LOG_STD_RANGE[1] - LOG_STD_RANGE[0]) * drawn.spread * (1 - drawn.spread)
        gradient = np.hstack([mean, (mean * drawn.scaled_noise - bonus) * slope])
        self._actor.backward(gradient, drawn.trace)
        found = -float(drawn.log_density.mean())
        self._temperature_gradient[...] = found - entropy
        return float(values.mean()), found

    def _follow(self, rate: float) -> None:
        """Move the target critics towards the critics (Polyak averaging)."""
        for old, new in zip(self._target, self._critic, strict=True):
            for own, goal in (old.weight, new.weight), (old.bias, new.bias):
                _approach(own.reshape(-1), goal.reshape(-1), np.float32(rate))

    def _draw(self, state: Array, rng: np.random.Generator) -> _Draw:
        output, trace = self._actor.forward(state)
        mean, spread = output[:, : output.shape[1] // 2], output[:, output.shape[1] // 2 :]
        spread = (1 + np.tanh((spread + 1) / 2)) / 2
        log_std = LOG_STD_RANGE[0] + (LOG_STD_RANGE[1] - LOG_STD_RANGE[0]) * spread
        noise = rng.standard_normal(mean.shape, np.float32)
        action = np.tanh(mean + (scaled := np.exp(log_std) * noise))
        terms = (noise * noise + math.log(2 * math.pi)) / 2 + log_std
        log_density = -(terms + np.log(_SQUASHED - action * action)).sum(1)
        return _Draw(action, log_density, scaled, spread, trace)


def _values(
    layers: list[Layer], state: Array, action: Array
) -> tuple[Array, list[tuple[Array, ...]]]:
    """(2, B) values; and each layer's input, with what its normalisation needs on the way back."""
    trace: list[tuple[Array, ...]] = [(np.hstack([state, action]),)]
    for layer in layers[:-1]:
        trace.append(_normalise(trace[-1][0] @ layer.weight, layer.bias))
    return (trace[-1][0] @ layers[-1].weight + layers[-1].bias)[..., 0], trace


def _back(layer: Layer, gradient: Array, normalised: Array, scales: Array) -> Array:
    """From a critic's layer's output to the output of the layer before."""
    weight = layer.weight.swapaxes(1, 2)
    gradient = gradient * weight if weight.shape[1] == 1 else gradient @ weight
    _normalise_back(gradient, normalised, scales)
    return gradient


@finite_kernel
def _approach(own: Array, goal: Array, rate: Scalar) -> None:
    for i in range(len(own)):
        own[i] += rate * (goal[i] - own[i])


@finite_kernel
def _normalise(sums: Array, bias: Array) -> tuple[Array, Array, Array]:
    """Adds the bias, and normalises in place. It gives the ReLU of that, that, and the factors."""
    twins, rows, width = sums.shape
    active, scales = empty((twins, rows, width), np.float32), empty((twins, rows), np.float32)
    for twin in range(twins):
        for row in range(rows):
            mean = variance = np.float32(0)
            for k in range(width):
                sums[twin, row, k] += bias[twin, 0, k]
                mean += sums[twin, row, k]
            mean /= np.float32(width)
            for k in range(width):
                offset = sums[twin, row, k] - mean
                variance += offset * offset
            scale = scales[twin, row] = np.float32(1 / math.sqrt(variance / width + _EPSILON))
            for k in range(width):
                sums[twin, row, k] = (sums[twin, row, k] - mean) * scale
                active[twin, row, k] = max(sums[twin, row, k], np.float32(0))
    return active, sums, scales


@finite_kernel
def _normalise_back(gradient: Array, normalised: Array, scales: Array) -> None:
    twins, rows, width = gradient.shape
    for twin in range(twins):
        for row in range(rows):
            mean = along = np.float32(0)
            for k in range(width):
                value = gradient[twin, row, k] * np.float32(normalised[twin, row, k] > 0)
                gradient[twin, row, k] = value
                mean += value
                along += value * normalised[twin, row, k]
            mean, along = mean / np.float32(width), along / np.float32(width)
            scale = scales[twin, row]
            for k in range(width):
                centred = gradient[twin, row, k] - mean - along * normalised[twin, row, k]
                gradient[twin, row, k] = centred * scale
