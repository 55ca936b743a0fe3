"""What training needs of a learner, and what it hands to one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from manivid3d_core import registry
from manivid3d_core.arrays import Array
from manivid3d_core.weights import (
    find_device,
    load_moments,
    load_weights,
    moments_of,
    nest,
    part,
    weights_of,
)
from manivid3d_description.control import ARM_ACTIONS
from manivid3d_policy.augment import augment
from manivid3d_policy.bundle import Bundle
from manivid3d_policy.encoder import Actor
from manivid3d_policy.losses import disentanglement_loss
from manivid3d_policy.settings import TrainSettings


@dataclass(frozen=True)
class Moment:
    """B worlds at one time."""

    points: Array
    """(B, N, 3): an `Observer`'s points, from the random camera."""
    reference: Array
    """(B, N, 3): the same from the reference camera, in the first `paired_worlds` only."""
    body: Array
    """(B, body), of the same `Observer`."""
    state: Array
    """(B, S): the simulator's state, for critics alone."""
    reward: Array
    """(B,): earned on the way to this moment."""
    last: Array
    """(B,) bool: the episode is cut off here, so the action is unused and a new episode follows."""

    def rows(self, index: Any) -> "Moment":
        return Moment(**{name: array[index] for name, array in vars(self).items()})


class Learner(nn.Module, ABC):
    """Trains an `Actor` from reward. Subclasses register in the group `manivid3d.learners`."""

    Settings: ClassVar[type[TrainSettings]]
    Bundle: ClassVar[Any] = Bundle
    """The kind that it makes."""
    tuned_as: ClassVar[str] = ""
    """The learner whose `Task.tuning` also suits this one."""
    imitates: ClassVar[bool] = False
    """If so, it learns from demonstrations, in a loop of its own."""
    learns_every_step: ClassVar[bool] = False
    """If so, it is the slower side, and the simulation leaves a core to it."""

    def __init__(self, settings: Any, example: Moment) -> None:
        super().__init__()
        self.settings, self.device = settings, find_device(settings.device)
        self.slots = settings.align.slots
        self.arms = (example.body.shape[1] - self.slots) // (2 * ARM_ACTIONS)
        self.action_size: int = settings.control.action_size(self.arms)
        self.actor: Actor = self.Bundle.new_actor(settings, self.arms)
        self.privileged_size = example.state.shape[1] + example.body.shape[1]
        self.optimisers: dict[str, torch.optim.Optimizer] = {}
        self.rng = np.random.default_rng(settings.seed)
        self.expert: Callable[[], Array] | None = None
        """Gives the scripted actions for the moment that `act` is shown, if the task has any."""

    @classmethod
    def looks(cls, settings: Any, step: int) -> bool:
        """Whether it needs the cameras at this step. Without them, moments hold no points."""
        return True

    def progress(self, step: int) -> float:
        """The share of the training that is done, which the schedules follow."""
        return float(step / self.settings.steps)

    @abstractmethod
    def act(self, moment: Moment, step: int) -> Array:
        """Record the moment, and choose exploring actions. `step` counts earlier steps."""

    @abstractmethod
    def learn(self, step: int) -> dict[str, float]:
        """Learn from what is recorded; the losses. It runs while the worlds are stepped."""

    def state(self) -> dict[str, Array]:
        """All that a checkpoint must hold."""
        moments = {name: moments_of(optimiser) for name, optimiser in self.optimisers.items()}
        return nest(networks=weights_of(self), **moments)

    def restore(self, state: Mapping[str, Array], source: Path) -> None:
        """Go on from a checkpoint. The worlds start new episodes."""
        load_weights(self, part(state, "networks"), source)
        for name, optimiser in self.optimisers.items():
            load_moments(optimiser, part(state, name))

    def begin_step(self, step: int, learning_rate: float, anneal: bool = True) -> None:
        """Reseed, so that no generator need be stored, and let the rate fall in the second half."""
        self.rng = np.random.default_rng([self.settings.seed, step])
        share = min(1, 1.9 - 1.8 * self.progress(step)) if anneal else 1
        for optimiser in self.optimisers.values():
            optimiser.param_groups[0]["lr"] = learning_rate * share

    def pairs(self, step: int) -> int:
        """How many of a batch's rows must come from paired worlds at this step."""
        losses = self.settings.losses
        return losses.pairs if losses.weight and self.progress(step) >= losses.start else 0

    def batches(self, step: int, period: float, size: int, pairs: int) -> Iterator[Array]:
        """For each update that is due, the worlds to sample from; the first `pairs` are paired."""
        limits = np.full(size, self.settings.worlds)
        limits[:pairs] = self.settings.paired_worlds
        for _ in range(int((step + self.settings.worlds) / period) - int(step / period)):
            yield self.rng.integers(limits)

    def augmented(self, clouds: Array) -> Array:
        """New (B, N, 3) clouds, in which each slot is changed on its own."""
        objects = clouds.reshape(-1, clouds.shape[1] // self.slots, 3)
        return augment(objects, self.settings.augment, self.rng).reshape(clouds.shape)

    def policy(
        self, moment: Moment, pairs: int, step: int, augment_all: bool = True
    ) -> tuple[Tensor, Tensor, Tensor, dict[str, Tensor]]:
        """The actor's mean and log deviation, and the weighted loss of Eq. 5 with its terms.

        The first `pairs` rows supply that loss, and are always augmented.
        """
        settings, encoder, count = self.settings, self.actor.encoder, len(moment.body)
        clouds = np.concatenate([moment.reference[:pairs], moment.points])
        changed = len(clouds) if augment_all else 2 * pairs
        clouds[:changed] = self.augmented(clouds[:changed])
        body = self.tensor(np.concatenate([moment.body[:pairs], moment.body]))
        shared = encoder(self.tensor(clouds), body)
        invariant = encoder.invariant(shared)
        mean, log_std = self.actor.distribution(invariant[-count:], body[-count:])
        if not pairs:
            return mean, log_std, mean.new_zeros(()), {}
        loss, terms = self.view_loss(invariant[: 2 * pairs], shared[: 2 * pairs], step)
        return mean, log_std, settings.losses.weight * loss, terms

    def view_loss(
        self, invariant: Tensor, shared: Tensor, step: int
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Eq. 5 and its terms. The rows are reference views, then as many random ones."""
        dependent = self.actor.encoder.dependent(shared)
        return disentanglement_loss(invariant, dependent, self.progress(step), self.settings.losses)

    def descend(self, optimiser: str, loss: Tensor, max_norm: float | None = None) -> None:
        """One step of one optimiser; no other weights get gradients."""
        weights = self.optimisers[optimiser].param_groups[0]["params"]
        slopes = torch.autograd.grad(loss, weights, allow_unused=True)
        for weight, slope in zip(weights, slopes, strict=True):
            weight.grad = slope
        if max_norm is not None:
            nn.utils.clip_grad_norm_(weights, max_norm, foreach=True)
        self.optimisers[optimiser].step()

    def privileged(self, moment: Moment) -> Tensor:
        """(B, privileged_size): what a critic sees."""
        return self.tensor(np.concatenate([moment.state, moment.body], axis=-1))

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(np.asarray(array, np.float32)).to(self.device)


def find_learner(name: str) -> type[Learner]:
    learner: type[Learner] = registry.find("learner", name)
    return learner
