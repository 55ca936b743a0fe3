"""Adam for small networks on the CPU, where PyTorch's own spends most of a step on bookkeeping."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.weights import Optimiser

_BETAS = 0.9, 0.999
_EPSILON = 1e-8
_NEGLIGIBLE = 1e-30  # Smaller moments become 0, since denormal numbers are very slow.


def adam(parameters: Iterable[torch.Tensor]) -> Optimiser:
    """With PyTorch's defaults, on the parameters' device."""
    weights = list(parameters)
    if all(weight.is_cpu and weight.is_contiguous() for weight in weights):
        return _CpuAdam(weights)
    return torch.optim.Adam(weights, fused=True)


class _CpuAdam:
    """Its state is that of `torch.optim.Adam`, so a checkpoint suits either."""

    def __init__(self, weights: list[torch.Tensor]) -> None:
        self.param_groups: list[dict[str, Any]] = [{"params": weights, "lr": 1e-3}]
        self._flat = [weight.detach().numpy().reshape(-1) for weight in weights]
        self._moments = [np.zeros((2, len(flat)), np.float32) for flat in self._flat]
        self._steps = [0] * len(weights)

    def step(self) -> None:
        (group,) = self.param_groups
        for index, weight in enumerate(group["params"]):
            if (gradient := weight.grad) is not None:
                self._steps[index] += 1
                arrays = self._flat[index], gradient.numpy().reshape(-1), self._moments[index]
                _step(*arrays, float(group["lr"]), self._steps[index])

    def state_dict(self) -> dict[str, Any]:
        state = {}
        for index, weight in enumerate(self.param_groups[0]["params"]):
            mean, square = torch.tensor(self._moments[index]).reshape(2, *weight.shape)
            if steps := self._steps[index]:
                count = torch.tensor(float(steps))
                state[index] = {"step": count, "exp_avg": mean, "exp_avg_sq": square}
        return {"state": state}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for index, own in state_dict["state"].items():
            self._steps[index] = int(own["step"])
            self._moments[index][:] = [
                own[key].numpy().ravel() for key in ("exp_avg", "exp_avg_sq")
            ]


@finite_kernel
def _step(weight: Array, gradient: Array, moments: Array, rate: float, steps: int) -> None:
    size = np.float32(rate / (1 - _BETAS[0] ** steps))
    unbiased = np.float32(1 / np.sqrt(1 - _BETAS[1] ** steps))
    first, second = np.float32(1 - _BETAS[0]), np.float32(1 - _BETAS[1])
    means, squares, least = moments[0], moments[1], np.float32(_NEGLIGIBLE)
    for i in range(len(weight)):
        mean = means[i] + first * (gradient[i] - means[i])
        square = squares[i] + second * (gradient[i] * gradient[i] - squares[i])
        means[i] = mean if abs(mean) > least else np.float32(0)
        squares[i] = max(square, least)
        weight[i] -= size * mean / (np.sqrt(square) * unbiased + np.float32(_EPSILON))
