"""Proximal policy optimisation, for many worlds. Only the value network sees simulator state."""

from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from manivid3d_core.arrays import Array
from manivid3d_policy.learning import hyperparameters as hp
from manivid3d_policy.learning.learner import Learner, Moment
from manivid3d_policy.settings import TrainSettings


class PpoSettings(TrainSettings):
    algo: str = "ppo"
    """The learner's name."""
    steps: int = Field(80_000, ge=1)
    """Environment steps, over all worlds."""
    worlds: int = Field(64, ge=1, le=16_384)
    """Worlds that are simulated at once. On a GPU, use thousands."""
    rollout: int = Field(16, ge=1, le=1000)
    """Steps of every world between updates."""
    epochs: int = Field(6, ge=1, le=100)
    """Passes over each rollout."""
    minibatches: int = Field(4, ge=1, le=1024)
    """Gradient steps in each pass."""
    learning_rate: float = Field(1e-3, gt=0, le=1)
    """Adam's learning rate, which falls to a tenth over the run's second half."""
    discount: hp.Discount = 0.9
    gae_lambda: float = Field(0.7, ge=0, le=1)
    """λ of generalised advantage estimation."""
    clip: float = Field(0.3, gt=0)
    """How far a probability ratio may leave 1 and still be rewarded."""
    entropy_bonus: float = Field(0.01, ge=0)
    """The weight of the policy's entropy."""
    critic_width: int = Field(128, ge=1, le=4096)
    """The width of the value network's two hidden layers."""


def advantages(reward: Array, value: Array, last: Array, discount: float, decay: float) -> Array:
    """Generalised advantages for all but the final row of (T + 1, B) moments' fields.

    A `last` moment has no advantage. Its value only bootstraps the step before it.
    """
    result = np.zeros(value.shape)
    for t in reversed(range(len(value) - 1)):
        td_error = reward[t + 1] + discount * value[t + 1] - value[t]
        result[t] = (td_error + discount * decay * result[t + 1]) * ~last[t]
    return result[:-1]


class Ppo(Learner):
    Settings: ClassVar[type[TrainSettings]] = PpoSettings
    settings: PpoSettings

    def __init__(self, settings: PpoSettings, example: Moment) -> None:
        super().__init__(settings, example)
        width = settings.critic_width
        self.critic = nn.Sequential(
            *(nn.Linear(self.privileged_size, width), nn.LayerNorm(width), nn.SiLU()),
            *(nn.Linear(width, width), nn.LayerNorm(width), nn.SiLU()),
            nn.Linear(width, 1),
        )
        self.to(self.device)
        self.optimisers = {
            "critic": torch.optim.Adam(self.critic.parameters(), fused=True),
            "actor": torch.optim.Adam(self.actor.parameters(), fused=True),
        }
        self._moments: list[Moment] = []
        self._draws: list[tuple[Tensor, Tensor]] = []  # before tanh, with their log densities

    def act(self, moment: Moment, step: int) -> Array:
        self.begin_step(step, self.settings.learning_rate)
        mean, log_std = self.actor_output(moment)
        draw = self._sample(mean, log_std)
        self._moments.append(moment)
        self._draws.append((draw, _log_density(draw, mean, log_std)))
        return np.asarray(draw.tanh().cpu())

    def learn(self, step: int) -> dict[str, float]:
        settings = self.settings
        if len(self._moments) <= settings.rollout:
            return {}
        fields = {name: [vars(m)[name] for m in self._moments] for name in vars(self._moments[0])}
        moments = Moment(**{name: np.concatenate(parts) for name, parts in fields.items()})
        draws, densities = (torch.cat(parts) for parts in zip(*self._draws, strict=True))
        del self._moments[:-1], self._draws[:-1]  # the final moment starts the next rollout
        usable = np.flatnonzero(~moments.last[: -settings.worlds])
        paired = usable[usable % settings.worlds < settings.paired_worlds]
        if len(usable) < 2:
            return {}
        losses: dict[str, Tensor] = {}
        for _ in range(settings.epochs):
            columns = draws, densities, *self._targets(moments, usable)
            parts = min(settings.minibatches, len(usable))
            for rows in np.array_split(self.rng.permutation(usable), parts):
                pairs = self.rng.permutation(paired)[: self.pairs(step)]
                batch = moments.rows(np.concatenate([pairs, rows]))
                losses = self._update(batch, [column[rows] for column in columns], len(pairs), step)
        return {name: loss.item() for name, loss in losses.items()}

    def _update(
        self, batch: Moment, columns: list[Tensor], pairs: int, step: int
    ) -> dict[str, Tensor]:
        """One gradient step of each network. The batch's first `pairs` rows serve only Eq. 5."""
        settings, (draws, densities, advantage, returns) = self.settings, columns
        mean, log_std, view_loss, terms = self.policy(batch, pairs, step, augment_all=False)
        mean, log_std = mean[pairs:], log_std[pairs:]
        ratio = (_log_density(draws, mean, log_std) - densities).exp()
        clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
        gain = torch.minimum(ratio * advantage, clipped * advantage).mean()
        # The entropy is the squashed action's, so that its bonus keeps tanh out of saturation too.
        squashed = self._sample(mean, log_std).tanh()
        entropy = (log_std + torch.log(1 + 1e-6 - squashed * squashed)).sum(-1).mean()
        self.descend("actor", view_loss - gain - settings.entropy_bonus * entropy, max_norm=1.0)
        value = self.critic(self.privileged(batch)[pairs:])[:, 0]
        error = (value - returns).square().mean()
        self.descend("critic", error)
        return terms | {"loss/critic": error, "value": value.mean(), "spread": log_std.exp().mean()}

    def _sample(self, mean: Tensor, log_std: Tensor) -> Tensor:
        return mean + log_std.exp() * self.tensor(self.rng.standard_normal(mean.shape))

    @torch.no_grad()
    def _targets(self, moments: Moment, usable: Array) -> tuple[Tensor, Tensor]:
        """Standardised advantages and value targets, from the value network as it is now."""
        settings = self.settings
        value = self.critic(self.privileged(moments))[:, 0].cpu().numpy()
        columns = moments.reward, value, moments.last
        rewards, values, lasts = (column.reshape(-1, settings.worlds) for column in columns)
        gain = advantages(rewards, values, lasts, settings.discount, settings.gae_lambda).ravel()
        standard = (gain - gain[usable].mean()) / (gain[usable].std() + 1e-6)
        return self.tensor(standard), self.tensor(gain + value[: len(gain)])


def _log_density(draw: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    """A Gaussian's log density, without the terms that cancel in a ratio."""
    return (-((draw - mean) / log_std.exp()).square() / 2 - log_std).sum(-1)
