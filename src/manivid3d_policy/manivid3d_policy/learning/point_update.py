"""The gradients with which an `Actor` imitates a teacher, written out for the CPU.

`supervised.imitation_loss` is the same loss under autograd, which the tests compare with.
"""

import numpy as np
from torch import nn

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_policy.learning.layers import Layer, Trunk, views
from manivid3d_policy.learning.supervised import FLAT, FLAT_COST, SMOOTH
from manivid3d_policy.networks.encoder import Actor


class PointUpdate:
    """For an actor that `NumpyActor` serves."""

    def __init__(self, actor: Actor) -> None:
        head, self._actor = actor.encoder.invariant, actor
        project, norm = head.project
        assert isinstance(norm, nn.LayerNorm)
        self._shared = [Layer.linear(module) for module in list(actor.encoder.shared)[::2]]
        self._point, self._point_gradient = views(head.point.weight)
        self._project, self._norm = Layer.linear(project), Layer.of(norm.weight, norm.bias)
        self._epsilon, self._trunk = np.float32(norm.eps), Trunk(actor.trunk)

    def fill(self, points: Array, body: Array, wanted: Array, asked: Array) -> float:
        """Fill the actor's `grad` for (B, actions) that are `wanted`, and give the mean error.

        The (B, N, 3) points and the body are an `Observer`'s. Only rows that are `asked` count.
        """
        encoder, norm = self._actor.encoder, self._norm
        described = np.concatenate(encoder.geometry(points, body, np), -1)
        layers = [described.reshape(-1, described.shape[-1])]
        for layer in self._shared:
            layers.append(_relu(layers[-1] @ layer.weight, layer.bias))
        features = (layers[-1] @ self._point.T).reshape(
            len(body) * encoder.slots, -1, len(self._point)
        )
        pooled, winners = _pool(features)
        pooled = pooled.reshape(len(body), -1)
        centred = self._project.forward(pooled)
        centred -= centred.mean(1, keepdims=True)
        scales = 1 / np.sqrt(np.square(centred).mean(1, keepdims=True) + self._epsilon)
        normalised = centred * scales
        read = np.hstack([normalised * norm.weight + norm.bias, body[:, : self._actor.body_size]])
        output, trace = self._trunk.forward(read)

        error, gradient = _imitation(output, wanted, asked)
        gradient = (
            self._trunk.backward(gradient, trace) @ self._trunk.layers[0].weight[: len(norm.bias)].T
        )
        (gradient * normalised).sum(0, out=norm.weight_gradient)
        gradient.sum(0, out=norm.bias_gradient)
        gradient *= norm.weight
        along = (gradient * normalised).mean(1, keepdims=True)
        gradient = (gradient - gradient.mean(1, keepdims=True) - along * normalised) * scales
        self._project.fill(pooled, gradient)
        gradient = (gradient @ self._project.weight.T).reshape(winners.shape)
        gradient = _unpool(gradient, winners, layers[2], self._point, self._point_gradient)
        self._shared[1].fill(layers[1], _mask(gradient, layers[2]))
        self._shared[0].fill(layers[0], _mask(gradient @ self._shared[1].weight.T, layers[1]))
        return error


def _imitation(output: Array, wanted: Array, asked: Array) -> tuple[float, Array]:
    """The error, and the loss's gradient at the trunk's output."""
    mean, gradient = output[:, : wanted.shape[1]], np.zeros_like(output)
    action = np.tanh(mean)
    slopes = np.clip((action - wanted) / SMOOTH, -1, 1) * asked[:, None]
    errors = slopes * (action - wanted - SMOOTH / 2 * slopes)
    beyond = 2 * FLAT_COST * (mean - mean.clip(-FLAT, FLAT))
    gradient[:, : wanted.shape[1]] = (slopes * (1 - action * action) + beyond) / wanted.size
    return float(errors.mean()), gradient


@finite_kernel
def _relu(sums: Array, bias: Array) -> Array:
    for row in range(len(sums)):
        for k in range(len(bias)):
            sums[row, k] = max(sums[row, k] + bias[k], np.float32(0))
    return sums


@finite_kernel
def _mask(gradient: Array, active: Array) -> Array:
    """Back through a ReLU, in place."""
    for row in range(len(gradient)):
        for k in range(gradient.shape[1]):
            gradient[row, k] *= np.float32(active[row, k] > 0)
    return gradient


@finite_kernel
def _pool(features: Array) -> tuple[Array, Array]:
    """The greatest of (clouds, N, C) features, and the points that have them: both (clouds, C)."""
    clouds, count, width = features.shape
    pooled, winners = empty((clouds, width), np.float32), zeros((clouds, width), np.int32)
    for cloud in range(clouds):
        best, where = pooled[cloud], winners[cloud]
        for k in range(width):
            best[k] = features[cloud, 0, k]
        for point in range(1, count):
            row = features[cloud, point]
            for k in range(width):
                where[k] = max(where[k], np.int32(point) * np.int32(row[k] > best[k]))
                best[k] = max(best[k], row[k])
    return pooled, winners


@finite_kernel
def _unpool(gradient: Array, winners: Array, inputs: Array, weight: Array, filled: Array) -> Array:
    """Back through `_pool` and the (C, width) layer before it, of which only winners need work."""
    back, count = zeros(inputs.shape, np.float32), len(inputs) // len(winners)
    for k in range(len(weight)):
        for i in range(weight.shape[1]):
            filled[k, i] = 0
    for cloud in range(len(winners)):
        for k in range(len(weight)):
            row, share = np.uint32(cloud * count + winners[cloud, k]), gradient[cloud, k]
            for i in range(weight.shape[1]):
                back[row, i] += share * weight[k, i]
            for i in range(weight.shape[1]):
                filled[k, i] += share * inputs[row, i]
    return back
