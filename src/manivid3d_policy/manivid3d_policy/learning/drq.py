"""DrQ-v2 on clouds, as the paper trains. Nothing in it sees the simulator's state."""

import copy
from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_policy.learning import hyperparameters as hp
from manivid3d_policy.learning.learner import Moment
from manivid3d_policy.learning.losses import disentanglement_loss
from manivid3d_policy.learning.off_policy import OffPolicyLearner
from manivid3d_policy.learning.replay_buffer import Transitions
from manivid3d_policy.networks.paper_networks import neck, perceptron
from manivid3d_policy.settings import NetworkSettings, TrainSettings

_MAX_GIB = 32  # writing a checkpoint takes three times as much


class DrqSettings(TrainSettings):
    algo: str = "drqv2"
    """The learner's name."""
    warmup_steps: hp.WarmupSteps = 4000
    steps_per_update: hp.UpdatePeriod = 4.0
    batch_size: hp.BatchSize = 64
    learning_rate: hp.LearningRate = 1e-3
    anneal: hp.Anneal = True
    discount: hp.Discount = 0.9
    n_step: hp.NStep = 3
    target_rate: hp.TargetRate = 0.02
    noise_start: float = Field(1.0, gt=0)
    """The standard deviation of exploration, at first."""
    noise_end: float = Field(0.1, gt=0)
    """The standard deviation of exploration, from `noise_steps` on."""
    noise_steps: int = Field(20_000, ge=1)
    """Environment steps over which that deviation falls."""
    noise_clip: float = Field(0.3, ge=0)
    """The most noise on an action that a critic is asked about."""
    saturation: float = Field(0.1, ge=0)
    """Weight of a penalty that keeps the actor off tanh's flat ends, which it could never leave."""
    replay_size: hp.ReplaySize = 200_000
    projection: int = Field(0, ge=0, le=4096)
    """Size of a linear projection of each head, on which Eq. 5 then acts; 0 for none."""
    anchored: bool = False
    """Act and bootstrap from the reference camera, as the authors do. It needs losses.worlds=1."""
    random_share: float = Field(0.25, ge=0, le=1)
    """If anchored: the random view's share of the critics' loss, once Eq. 5 has started."""

    def check(self) -> None:
        super().check()
        if self.anchored and self.losses.worlds < 1:
            raise InputError("anchored=true needs the reference camera everywhere: losses.worlds=1")
        if self.anchored and self.scouts:
            raise InputError("anchored=true needs scout=false: scouting follows the random camera")
        size = 12 * self.replay_size * self.align.slots * self.align.points / 2**30
        if size > _MAX_GIB:
            raise InputError(
                f"the replay would take {size:.0f} GiB, and the limit is {_MAX_GIB}; "
                "lower replay_size or align.points"
            )

    @property
    def paired_worlds(self) -> int:
        return self.worlds if self.anchored else super().paired_worlds


class Critics(nn.Module):
    """Two Q-networks that share their first layer."""

    def __init__(self, settings: NetworkSettings, others: int) -> None:
        super().__init__()
        self.neck = neck(settings)
        self.values = nn.ModuleList(
            perceptron(settings.neck + others, settings.hidden, 1) for _ in range(2)
        )

    def forward(self, embedding: Tensor, *others: Tensor) -> Tensor:
        """(2, B)."""
        inputs = torch.cat([self.neck(embedding), *others], -1)
        return torch.stack([value(inputs)[:, 0] for value in self.values])


class DrqV2(OffPolicyLearner):
    """The critics' loss and Eq. 5 train the encoder; the actor reads it and leaves it alone."""

    Settings: ClassVar[type[TrainSettings]] = DrqSettings
    settings: DrqSettings

    def __init__(self, settings: DrqSettings, example: Moment) -> None:
        super().__init__(settings, example, np.float16)
        network, size = settings.network, settings.projection
        self.critic = Critics(network, self.actor.body_size + self.action_size)
        self.target = copy.deepcopy(self.critic).requires_grad_(False)
        self.projectors = nn.ModuleList(
            nn.Linear(network.features, size) if size else nn.Identity() for _ in range(2)
        )
        self.to(self.device)
        perceiving = nn.ModuleList([self.actor.encoder, self.critic, self.projectors])
        acting = [w for name, w in self.actor.named_parameters() if not name.startswith("encoder")]
        self.optimisers = {
            "critic": torch.optim.Adam(perceiving.parameters(), fused=True),
            "actor": torch.optim.Adam(acting, fused=True),
        }

    def noise(self, step: int) -> float:
        settings = self.settings
        ends = settings.noise_start, settings.noise_end
        return float(np.interp(step, (0, settings.noise_steps), ends))

    def act(self, moment: Moment, step: int) -> Array:
        self.begin_step(step, self.settings.learning_rate, self.settings.anneal)
        if step < self.settings.warmup_steps:
            action = self.rng.uniform(-1, 1, (len(moment.body), self.action_size))
        else:
            mean, _ = self.actor_output(replace(moment, points=self._acting_view(moment)))
            action = self._noisy(mean, step, np.inf).cpu().numpy()
        self.replay.add(moment, action)
        return action

    def update(self, batch: Transitions[Moment], pairs: int, step: int) -> dict[str, Tensor]:
        settings, start, count = self.settings, batch.start, len(batch.action)
        encoder, body_size = self.actor.encoder, self.actor.body_size
        mixed = settings.anchored and self.progress(step) >= settings.losses.start
        twice = count if mixed else pairs
        other = (start.points if settings.anchored else start.reference)[:twice]
        rows = np.r_[:count, :twice]
        body, action = self.tensor(start.body[rows]), self.tensor(batch.action[rows])
        shared = self._encoded(np.concatenate([self._acting_view(start), other]), body)
        embedding = encoder.invariant(shared)
        values = self.critic(embedding, body[:, :body_size], action)
        errors = (values - self._td_target(batch, step)[rows]).square().sum(0)
        loss = errors[:count].mean()
        if mixed:
            loss = loss.lerp(errors[count:].mean(), settings.random_share)
        losses = {"loss/critic": loss}
        if pairs:
            main, second = np.arange(pairs), count + np.arange(pairs)
            both = np.r_[main, second] if settings.anchored else np.r_[second, main]
            heads = embedding[both], encoder.dependent(shared[both])
            invariant, dependent = (f(x) for f, x in zip(self.projectors, heads, strict=True))
            total, terms = disentanglement_loss(
                invariant, dependent, self.progress(step), settings.losses
            )
            loss, losses = loss + settings.losses.weight * total, losses | terms
        self.descend("critic", loss)

        embedding, body = embedding[:count].detach(), body[:count]
        mean = self.actor.distribution(embedding, body)[0]
        chosen = self._noisy(mean, step, settings.noise_clip)
        value = self.critic(embedding, body[:, :body_size], chosen).amin(0).mean()
        excess = (mean.abs() - 1).relu().square().mean()
        self.descend("actor", settings.saturation * excess - value)
        self.soft_update(self.target, self.critic)
        return losses | {"value": value}

    @torch.no_grad()
    def _td_target(self, batch: Transitions[Moment], step: int) -> Tensor:
        """(B,) n-step returns. As in DrQ-v2, the encoder has no target network."""
        encoder, body = self.actor.encoder, self.tensor(batch.end.body)
        embedding = encoder.invariant(self._encoded(self._acting_view(batch.end), body))
        mean = self.actor.distribution(embedding, body)[0]
        action = self._noisy(mean, step, self.settings.noise_clip)
        value: Tensor = self.target(embedding, body[:, : self.actor.body_size], action).amin(0)
        return self.tensor(batch.reward) + self.tensor(batch.discount) * value

    def _acting_view(self, moment: Moment) -> Array:
        return moment.reference if self.settings.anchored else moment.points

    def _encoded(self, clouds: Array, body: Tensor) -> Tensor:
        """The encoder's shared features, of augmented clouds."""
        features: Tensor = self.actor.encoder(self.tensor(self.augmented(clouds)), body)
        return features

    def _noisy(self, mean: Tensor, step: int, clip: float) -> Tensor:
        noise = self.noise(step) * self.rng.standard_normal(mean.shape)
        return noisy(mean, self.tensor(noise), clip)


def noisy(mean: Tensor, noise: Tensor, clip: float) -> Tensor:
    """The action for a mean before tanh, with clipped noise. The gradient ignores the clamp."""
    action = mean.tanh() + noise.clamp(-clip, clip)
    return action + (action.clamp(-1, 1) - action).detach()
