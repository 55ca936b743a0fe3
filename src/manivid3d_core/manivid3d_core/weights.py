"""PyTorch state as plain arrays, so that storing it needs no pickle."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError


def weights_of(module: torch.nn.Module) -> dict[str, Array]:
    return {name: tensor.detach().cpu().numpy() for name, tensor in module.state_dict().items()}


def load_weights(module: torch.nn.Module, weights: Mapping[str, Array], source: Path) -> None:
    """Fill `module`, or say why the file `source` does not fit it."""
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise InputError(f"{source} holds NaN or infinity")
    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    except RuntimeError as error:
        fault = str(error).splitlines()[1].strip()
        raise InputError(f"{source} does not match its settings: {fault:.200}") from None


class Optimiser(Protocol):
    """What training asks of a `torch.optim.Optimizer`."""

    param_groups: list[dict[str, Any]]

    def step(self) -> object: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state_dict: dict[str, Any]) -> None: ...


def moments_of(optimiser: Optimiser) -> dict[str, Array]:
    state = optimiser.state_dict()["state"]
    return {f"{i}.{name}": value.cpu().numpy() for i in state for name, value in state[i].items()}


def load_moments(optimiser: Optimiser, moments: Mapping[str, Array]) -> None:
    state: dict[int, dict[str, torch.Tensor]] = {}
    weights = [weight for group in optimiser.param_groups for weight in group["params"]]
    for key, array in moments.items():
        index, name = key.split(".")
        state.setdefault(int(index), {})[name] = laid_out(torch.tensor(array), weights[int(index)])
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})


def laid_out(tensor: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """In the memory order of a weight of its shape, which a fused optimiser silently assumes."""
    if tensor.shape != weight.shape or tensor.stride() == weight.stride():
        return tensor
    return torch.empty_like(weight).copy_(tensor)


def nest(**parts: Mapping[str, Array]) -> dict[str, Array]:
    """Several sets of arrays as one."""
    return {f"{part}/{name}": array for part in parts for name, array in parts[part].items()}


def part(arrays: Mapping[str, Array], name: str) -> dict[str, Array]:
    """One of the sets that `nest` joined."""
    prefix = f"{name}/"
    return {key[len(prefix) :]: array for key, array in arrays.items() if key.startswith(prefix)}


def find_device(name: str) -> torch.device:
    """The PyTorch device of that name, if this machine has it."""
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device {name!r} cannot be used: {str(error).splitlines()[0]}") from None
