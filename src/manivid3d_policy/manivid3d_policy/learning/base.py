"""What every learner has, whatever it sees: optimisers, schedules, noise and a checkpoint."""

import math
from abc import ABC
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from manivid3d_core.arrays import Array
from manivid3d_core.errors import ManividError
from manivid3d_core.weights import (
    Optimiser,
    find_device,
    laid_out,
    load_moments,
    load_weights,
    moments_of,
    nest,
    part,
    weights_of,
)

_WANDER_STEPS = 6  # for which a random value lasts; about as long as a gripper takes to open


class BaseLearner(nn.Module, ABC):
    tuned_as: ClassVar[str] = ""
    """The learner whose `Task.tuning` also suits this one."""

    def __init__(self, settings: Any) -> None:
        super().__init__()
        self.settings, self.device = settings, find_device(settings.device)
        self.optimisers: dict[str, Optimiser] = {}
        """By checkpoint key. A group of weights may state its `share` of the learning rate."""
        self.stores: dict[str, Any] = {}
        """Replay buffers and datasets, by checkpoint key. Each has `state` and `restore`."""
        self.rng = np.random.default_rng(settings.seed)

    def progress(self, step: int) -> float:
        """The share of the training that is done, which the schedules follow."""
        return float(step / self.settings.steps)

    def due(self, step: int, period: float) -> int:
        """How many updates are due in this step of all worlds, at one for each `period` steps."""
        return int((step + self.settings.worlds) / period) - int(step / period)

    def state(self) -> dict[str, Array]:
        """All that a checkpoint must hold. A diverged run is refused, to keep the last one."""
        if not all(weight.isfinite().all() for weight in self.parameters()):
            raise ManividError("training diverged; lower learning_rate, or turn bfloat16 off")
        moments = {name: moments_of(optimiser) for name, optimiser in self.optimisers.items()}
        stored = {name: store.state() for name, store in self.stores.items()}
        return nest(networks=weights_of(self), **moments, **stored)

    def restore(self, state: Mapping[str, Array], source: Path) -> None:
        """Go on from a checkpoint. The worlds start new episodes."""
        load_weights(self, part(state, "networks"), source)
        for name, optimiser in self.optimisers.items():
            load_moments(optimiser, part(state, name))
        for name, store in self.stores.items():
            store.restore(part(state, name))

    def begin_step(self, step: int, learning_rate: float, anneal: bool = True) -> None:
        """Set the learning rate, and reseed `rng`, so that a checkpoint need not store it."""
        self.rng = np.random.default_rng([self.settings.seed, step])
        share = min(1, 1.9 - 1.8 * self.progress(step)) if anneal else 1
        for optimiser in self.optimisers.values():
            for group in optimiser.param_groups:
                group["lr"] = learning_rate * share * group.get("share", 1)

    def descend(self, optimiser: str, loss: Tensor, max_norm: float | None = None) -> None:
        """One step of one optimiser; no other weights get gradients."""
        weights = [w for group in self.optimisers[optimiser].param_groups for w in group["params"]]
        gradients = torch.autograd.grad(loss, weights, allow_unused=True)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient if gradient is None else laid_out(gradient, weight)
        if max_norm is not None:
            nn.utils.clip_grad_norm_(weights, max_norm, foreach=True)
        self.optimisers[optimiser].step()

    @torch.no_grad()
    def soft_update(self, target: nn.Module, source: nn.Module) -> None:
        """Move a target network towards its source by `settings.target_rate` (Polyak averaging)."""
        for old, new in zip(target.parameters(), source.parameters(), strict=True):
            old.lerp_(new, self.settings.target_rate)

    def draw(self, mean: Tensor, log_std: Tensor) -> tuple[Tensor, Tensor]:
        """A sample of the tanh-squashed Gaussian, and the logarithm of its density."""
        noise = self.rng.standard_normal(mean.shape, np.float32)
        action = torch.tanh(mean + log_std.exp() * self.tensor(noise))
        standard = self.tensor(-(noise**2 + math.log(2 * math.pi)).sum(-1) / 2)
        return action, standard - (log_std + torch.log(1 + 1e-6 - action * action)).sum(-1)

    def wander(self, action: Array, step: int, chance: float) -> Array:
        """Noise that lasts: a hand takes several steps to open, and an arm to leave the table."""
        settings = self.settings
        rng = np.random.default_rng([settings.seed, step // (_WANDER_STEPS * settings.worlds), 1])
        held = rng.random(action.shape) < chance
        return np.where(held, rng.uniform(-1, 1, action.shape), action)

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(np.asarray(array, np.float32)).to(self.device)
