"""The interface between the training loop and a learner on point clouds."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from manivid3d_core import registry
from manivid3d_core.arrays import Array
from manivid3d_motion.actions import ARM_ACTIONS
from manivid3d_policy.bundle import Bundle
from manivid3d_policy.learning.augment import augment
from manivid3d_policy.learning.base import BaseLearner
from manivid3d_policy.learning.losses import disentanglement_loss
from manivid3d_policy.networks.encoder import Actor
from manivid3d_policy.settings import TrainSettings


@dataclass(frozen=True)
class Moment:
    """B worlds at one time."""

    points: Array
    """(B, N, 3): an `Observer`'s points, from the random camera."""
    reference: Array
    """(B, N, 3): those from the reference camera, in the first `paired_worlds` only."""
    body: Array
    """(B, body): the tools' states and the previous action, from the `Observer` of `points`."""
    state: Array
    """(B, S): the simulator's state, for critics alone."""
    reward: Array
    """(B,): earned on the way to this moment."""
    last: Array
    """(B,) bool: the episode is cut off here, so the action is unused and a new episode follows."""

    def rows(self, index: Any) -> "Moment":
        return Moment(**{name: array[index] for name, array in vars(self).items()})

    @staticmethod
    def joined(parts: Sequence["Moment"]) -> "Moment":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Moment(*map(np.concatenate, columns))


class Learner(BaseLearner):
    """Trains an `Actor` from reward. Subclasses register in the group `manivid3d.learners`."""

    Settings: ClassVar[type[TrainSettings]]
    Bundle: ClassVar[Any] = Bundle
    """The kind of bundle that the learner's actor goes into."""
    imitates: ClassVar[bool] = False
    """Whether it learns from demonstrations, in a loop of its own."""
    learns_every_step: ClassVar[bool] = False
    """Whether learning is slower than the simulation, which then leaves a core free for it."""

    def __init__(self, settings: Any, example: Moment) -> None:
        super().__init__(settings)
        self.slots = settings.align.slots
        self.arms = (example.body.shape[1] - self.slots) // (2 * ARM_ACTIONS)
        self.action_size: int = settings.control.action_size(self.arms)
        self.actor: Actor = self.Bundle.new_actor(settings, self.arms)
        self.privileged_size = example.state.shape[1] + example.body.shape[1]
        self.expert: Callable[[], Array] | None = None
        """Gives the scripted actions for the moment that `act` is shown, if the task has any."""

    @classmethod
    def looks(cls, settings: Any, step: int) -> bool:
        """Whether it needs the cameras at this step. Without them, moments hold no points."""
        return True

    @classmethod
    def sketches(cls, settings: Any, step: int) -> bool:
        """Whether sketches of the objects will do at a step at which it `looks`."""
        return False

    @abstractmethod
    def act(self, moment: Moment, step: int) -> Array:
        """Record the moment, and choose exploring actions. `step` counts earlier steps."""

    @abstractmethod
    def learn(self, step: int) -> dict[str, float]:
        """Learn from what is recorded, and return the losses. The worlds step meanwhile."""

    def pairs(self, step: int) -> int:
        """How many of a batch's rows must come from paired worlds at this step."""
        losses = self.settings.losses
        return losses.pairs if losses.weight and self.progress(step) >= losses.start else 0

    def batches(self, step: int, period: float, size: int, pairs: int) -> Iterator[Array]:
        """For each update that is due, the worlds to sample from; the first `pairs` are paired."""
        limits = np.full(size, self.settings.worlds)
        limits[:pairs] = self.settings.paired_worlds
        for _ in range(self.due(step, period)):
            yield self.rng.integers(limits)

    def actor_output(self, moment: Moment) -> tuple[Tensor, Tensor]:
        """The mean and the log deviation of the actor's actions, before tanh, with no gradient."""
        with torch.no_grad():
            mean, log_std = self.actor(self.tensor(moment.points), self.tensor(moment.body))
        return mean, log_std

    def asks_actor(self, moment: Moment) -> Array:
        """(B,) bool: an agent would ask its actor here. It scouts until it has seen each object."""
        return np.asarray((moment.body[:, -self.slots :] > 0).all(1) | (not self.settings.scouts))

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

    def privileged(self, moment: Moment) -> Tensor:
        """(B, privileged_size): what a critic sees."""
        return self.tensor(np.concatenate([moment.state, moment.body], axis=-1))


def find_learner(name: str) -> type[Learner]:
    learner: type[Learner] = registry.find("learner", name)
    return learner
