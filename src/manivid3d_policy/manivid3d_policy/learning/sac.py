"""Soft actor-critic from reward. The actor sees points; the critics, usually, simulator state."""

import copy
import math
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from manivid3d_core.arrays import Array
from manivid3d_policy.learning import hyperparameters as hp
from manivid3d_policy.learning.adam import adam
from manivid3d_policy.learning.learner import Moment
from manivid3d_policy.learning.off_policy import Losses, OffPolicyLearner
from manivid3d_policy.learning.replay_buffer import Transitions
from manivid3d_policy.networks.critic import TwinCritic
from manivid3d_policy.networks.encoder import Encoder
from manivid3d_policy.settings import TrainSettings

_OWN_SHARE = 0.15  # of the steps in the expert's worlds that the learner takes instead
_EXPERT_NOISE = 0.15  # the standard deviation that is added to the expert's actions


class SacSettings(TrainSettings):
    warmup_steps: hp.WarmupSteps = 1500
    steps_per_update: hp.UpdatePeriod = 8.0
    batch_size: hp.BatchSize = 128
    learning_rate: float = Field(2e-3, gt=0, le=1)
    """Adam's learning rate, which falls to a tenth over the run's second half."""
    discount: hp.Discount = 0.9
    n_step: hp.NStep = 2
    target_rate: hp.TargetRate = 0.04
    temperature: float = Field(0.02, gt=0)
    """The entropy bonus's first weight."""
    target_entropy: float = -4.0
    """The weight is tuned to hold the policy's entropy here, in nats for each arm."""
    critic_width: int = Field(128, ge=1, le=4096)
    """The width of the critics' two hidden layers."""
    privileged: bool = True
    """The critics see the simulator's state. False: the points, through an encoder of their own."""
    replay_size: hp.ReplaySize = 200_000
    wander: hp.Wander = 0.0
    demonstrated: float = Field(0.0, ge=0, le=1)
    """The share of the worlds that the task's expert drives at first; none do after half-time."""


class Sac(OffPolicyLearner):
    Settings: ClassVar[type[TrainSettings]] = SacSettings
    settings: SacSettings

    def __init__(self, settings: SacSettings, example: Moment) -> None:
        super().__init__(settings, example)
        read = settings.network.features + example.body.shape[1]
        inputs = (self.privileged_size if settings.privileged else read) + self.action_size
        encoder = None if settings.privileged else copy.deepcopy(self.actor.encoder)
        self.critic = TwinCritic(inputs, settings.critic_width, encoder)
        self.target = copy.deepcopy(self.critic).requires_grad_(False)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(settings.temperature)))
        self.to(self.device)
        self.optimisers = {
            "critic": adam(self.critic.parameters()),
            "actor": adam([*self.actor.parameters(), self.log_temperature]),
        }
        self._target_entropy = settings.target_entropy * self.arms

    def act(self, moment: Moment, step: int) -> Array:
        self.begin_step(step, self.settings.learning_rate)
        if step < self.settings.warmup_steps:
            action = self.rng.uniform(-1, 1, (len(moment.body), self.action_size))
        else:
            action = self._explore(moment)[0].cpu().numpy()
        if self.settings.wander:
            action = self.wander(action, step, self.settings.wander)
        if self.settings.demonstrated and self.expert:
            action = self._demonstrate(self.expert(), action, step)
        self.replay.add(moment, action)
        return action

    def update(self, batch: Transitions[Moment], pairs: int, step: int) -> Losses:
        return self._update_critic(batch) | self._update_actor(batch.start, pairs, step)

    def _demonstrate(self, shown: Array, own: Array, step: int) -> Array:
        """Let the expert drive some worlds. A few own actions show the critics what is worse."""
        share = self.settings.demonstrated * min(1, 4 - 8 * self.progress(step))
        led = np.linspace(0, 1, len(own), endpoint=False) < share
        led &= self.rng.random(len(own)) > _OWN_SHARE
        noisy = np.clip(shown + _EXPERT_NOISE * self.rng.standard_normal(own.shape), -1, 1)
        return np.where(led[:, None], noisy, own)

    def _state(self, moment: Moment, reader: Encoder | None) -> Tensor:
        """What the critics see: the simulator's state, or else what that encoder reads."""
        if reader is None:
            return self.privileged(moment)
        body = self.tensor(moment.body)
        return torch.cat([reader.invariant(reader(self.tensor(moment.points), body)), body], -1)

    def _update_critic(self, batch: Transitions[Moment]) -> dict[str, Tensor]:
        with torch.no_grad():
            action, log_density = self._explore(batch.end)
            value = self.target(self._state(batch.end, self.target.encoder), action).amin(0)
            value -= self.log_temperature.exp() * log_density
            td_target = self.tensor(batch.reward) + self.tensor(batch.discount) * value
        state = self._state(batch.start, self.critic.encoder)
        values = self.critic(state, self.tensor(batch.action))
        loss = (values - td_target).square().mean()
        self.descend("critic", loss)
        self.soft_update(self.target, self.critic)
        return {"loss/critic": loss}

    def _update_actor(self, moment: Moment, pairs: int, step: int) -> dict[str, Tensor]:
        mean, log_std, disentangling, terms = self.policy(moment, pairs, step)
        return self._improve(moment, mean, log_std, disentangling) | terms

    def _improve(
        self, moment: Moment, mean: Tensor, log_std: Tensor, extra: Tensor | float = 0.0
    ) -> dict[str, Tensor]:
        """One step of the network that gave this `gaussian`, with an `extra` loss."""
        action, log_density = self.draw(mean, log_std)
        with torch.no_grad():
            state = self._state(moment, self.critic.encoder)
        value = self.critic(state, action).mean()
        entropy, temperature = -log_density.mean(), self.log_temperature.detach().exp()
        tuning = self.log_temperature * (entropy.detach() - self._target_entropy)
        self.descend("actor", extra + tuning - value - temperature * entropy)
        return {"value": value, "entropy": entropy, "temperature": temperature}

    @torch.no_grad()
    def _explore(self, moment: Moment) -> tuple[Tensor, Tensor]:
        return self.draw(*self.actor_output(moment))
