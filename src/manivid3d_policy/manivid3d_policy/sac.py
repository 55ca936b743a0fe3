"""Soft actor-critic from reward. The actor sees points; the critics see the simulator's state."""

import copy
import math
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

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
from manivid3d_description.control import ACTION_SIZE
from manivid3d_policy.augment import augment
from manivid3d_policy.encoder import Actor
from manivid3d_policy.learner import Moment
from manivid3d_policy.losses import disentanglement_loss
from manivid3d_policy.replay import Replay, Transitions
from manivid3d_policy.settings import TrainSettings


class SacSettings(TrainSettings):
    warmup_steps: int = Field(1500, ge=0)
    """Steps of random actions before learning starts."""
    steps_per_update: float = Field(4.0, gt=0.01)
    """Environment steps for each gradient step."""
    batch_size: int = Field(128, ge=2, le=65_536)
    """Transitions in a gradient step."""
    learning_rate: float = Field(1e-3, gt=0, le=1)
    """Adam's, until it falls to a tenth over the run's second half."""
    discount: float = Field(0.9, gt=0, lt=1)
    """γ, for each step."""
    n_step: int = Field(2, ge=1, le=20)
    """Rewards in a return, before the critics' estimate takes over."""
    target_rate: float = Field(0.02, gt=0, le=1)
    """How far the target critics move towards the critics at each update."""
    temperature: float = Field(0.02, gt=0)
    """The entropy bonus's first weight."""
    target_entropy: float = -4.0
    """The weight is tuned to hold the policy's entropy here, in nats."""
    critic_width: int = Field(128, ge=1, le=4096)
    """Of the critics' two hidden layers."""
    replay_size: int = Field(200_000, ge=2, le=5_000_000)
    """Steps that are remembered."""


class TwinCritic(nn.Module):
    """Two networks, evaluated as one batched product."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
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


class Sac(nn.Module):
    """See `Learner`."""

    Settings: ClassVar[type[TrainSettings]] = SacSettings

    def __init__(self, settings: SacSettings, example: Moment) -> None:
        super().__init__()
        self.settings, self.device = settings, find_device(settings.device)
        self.actor = Actor(settings.network)
        inputs = example.state.shape[1] + example.body.shape[1] + ACTION_SIZE
        self.critic = TwinCritic(inputs, settings.critic_width)
        self.target = copy.deepcopy(self.critic).requires_grad_(False)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(settings.temperature)))
        self.to(self.device)
        self._critic_weights = list(self.critic.parameters())
        self._target_weights = list(self.target.parameters())
        self._actor_weights = [*self.actor.parameters(), self.log_temperature]
        self._critic_optimiser = torch.optim.Adam(self._critic_weights, fused=True)
        self._actor_optimiser = torch.optim.Adam(self._actor_weights, fused=True)
        self._replay = Replay(settings.replay_size)
        self._rng = np.random.default_rng(settings.seed)

    def act(self, moment: Moment, step: int) -> Array:
        self._rng = np.random.default_rng([self.settings.seed, step])  # so none need be stored
        if step < self.settings.warmup_steps:
            action = self._rng.uniform(-1, 1, (len(moment.body), ACTION_SIZE))
        else:
            with torch.no_grad():
                action = self._explore(moment)[0].cpu().numpy()
        self._replay.add(moment, action)
        return action

    def learn(self, step: int) -> dict[str, float]:
        settings, progress = self.settings, step / self.settings.steps
        if step < settings.warmup_steps:
            return {}
        for optimiser in (self._critic_optimiser, self._actor_optimiser):
            optimiser.param_groups[0]["lr"] = settings.learning_rate * min(1, 1.9 - 1.8 * progress)
        due = (
            step + settings.worlds
        ) // settings.steps_per_update - step // settings.steps_per_update
        losses: dict[str, Tensor] = {}
        for _ in range(int(due)):
            batch = self._replay.sample(
                settings.batch_size, settings.n_step, settings.discount, self._rng
            )
            if batch is not None:
                losses = self._update_critic(batch) | self._update_actor(batch.start, progress)
        return {name: loss.item() for name, loss in losses.items()}

    def state(self) -> dict[str, Array]:
        return nest(
            networks=weights_of(self),
            actor_moments=moments_of(self._actor_optimiser),
            critic_moments=moments_of(self._critic_optimiser),
            replay=self._replay.state(),
        )

    def restore(self, state: Mapping[str, Array], source: Path) -> None:
        load_weights(self, part(state, "networks"), source)
        load_moments(self._actor_optimiser, part(state, "actor_moments"))
        load_moments(self._critic_optimiser, part(state, "critic_moments"))
        self._replay.restore(part(state, "replay"))

    def _update_critic(self, batch: Transitions) -> dict[str, Tensor]:
        with torch.no_grad():
            action, log_density = self._explore(batch.end)
            value = self.target(self._privileged(batch.end), action).amin(0)
            value -= self.log_temperature.exp() * log_density
            wanted = self._tensor(batch.reward) + self._tensor(batch.discount) * value
        values = self.critic(self._privileged(batch.start), self._tensor(batch.action))
        loss = (values - wanted).square().mean()
        _descend(self._critic_optimiser, loss, self._critic_weights)
        with torch.no_grad():
            for target, weight in zip(self._target_weights, self._critic_weights, strict=True):
                target.lerp_(weight, self.settings.target_rate)
        return {"loss/critic": loss}

    def _update_actor(self, moment: Moment, progress: float) -> dict[str, Tensor]:
        settings, encoder, count = self.settings, self.actor.encoder, len(moment.body)
        disentangle = settings.losses.weight > 0 and progress >= settings.losses.start
        pairs = min(settings.losses.pairs, count) if disentangle else 0
        clouds = np.concatenate([moment.points[:, 0], moment.points[:pairs, 1]])
        body = self._tensor(np.concatenate([moment.body, moment.body[:pairs]]))
        shared = encoder(self._tensor(augment(clouds, settings.augment, self._rng)), body)
        random, reference = shared.split([count, pairs])
        action, log_density = self._draw(
            *self.actor.distribution(encoder.invariant(random), body[:count])
        )
        value = self.critic(self._privileged(moment), action).mean()
        entropy, temperature = -log_density.mean(), self.log_temperature.detach().exp()
        loss = -value - temperature * entropy
        loss += self.log_temperature * (entropy.detach() - settings.target_entropy)
        terms = {"value": value, "entropy": entropy, "temperature": temperature}
        if pairs:
            extra, parts = disentanglement_loss(
                encoder, reference, random[:pairs], progress, settings.losses
            )
            loss, terms = loss + settings.losses.weight * extra, terms | parts
        _descend(self._actor_optimiser, loss, self._actor_weights)
        return terms

    def _explore(self, moment: Moment) -> tuple[Tensor, Tensor]:
        return self._draw(*self.actor(self._tensor(moment.points[:, 0]), self._tensor(moment.body)))

    def _draw(self, mean: Tensor, log_std: Tensor) -> tuple[Tensor, Tensor]:
        """An action, and the logarithm of its density."""
        noise = self._tensor(self._rng.standard_normal(mean.shape))
        action = torch.tanh(mean + log_std.exp() * noise)
        log_density = -noise.square() / 2 - log_std - torch.log(1 + 1e-6 - action.square())
        return action, log_density.sum(-1) - ACTION_SIZE * math.log(2 * math.pi) / 2

    def _privileged(self, moment: Moment) -> Tensor:
        return self._tensor(np.concatenate([moment.state, moment.body], axis=1))

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.device)


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor, weights: list[nn.Parameter]) -> None:
    for weight, slope in zip(
        weights, torch.autograd.grad(loss, weights, allow_unused=True), strict=True
    ):
        weight.grad = slope
    optimiser.step()
