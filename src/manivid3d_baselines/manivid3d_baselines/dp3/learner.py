"""Trains DP3 on demonstrations."""

import copy
import math
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch.optim.swa_utils import get_ema_multi_avg_fn

from manivid3d_baselines.dp3.agent import Dp3Bundle
from manivid3d_baselines.dp3.settings import Dp3AgentSettings
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_policy.learning.dataset import Samples
from manivid3d_policy.learning.imitator import ImitationSettings, Imitator
from manivid3d_policy.learning.learner import Moment
from manivid3d_policy.settings import LossSettings, TrainSettings

_WARMUP = 500  # steps, or a tenth of a short run


class Dp3Settings(Dp3AgentSettings, ImitationSettings):
    algo: str = "dp3"
    """The learner's name."""
    steps: int = Field(6000, ge=1)
    """Gradient steps."""
    batch_size: int = Field(32, ge=2, le=65_536)
    """Action sequences in a gradient step."""
    losses: LossSettings = LossSettings(weight=0)

    def check(self) -> None:
        super().check()
        if not self.demonstrations:
            raise InputError("dp3 needs --set demonstrations=DIR")
        if self.losses.weight:
            raise InputError("dp3 has no disentanglement losses, so losses.weight must be 0")


class Dp3(Imitator):
    """The bundle's actor is a running average of the weights that are trained."""

    Settings: ClassVar[type[TrainSettings]] = Dp3Settings
    Bundle: ClassVar[Any] = Dp3Bundle
    settings: Dp3Settings
    actor: Any

    def __init__(self, settings: Dp3Settings, example: Moment) -> None:
        super().__init__(settings, example)
        self.trained = copy.deepcopy(self.actor)
        self.to(self.device)
        self.optimisers["actor"] = torch.optim.AdamW(
            self.trained.parameters(), betas=(0.95, 0.999), weight_decay=1e-6, fused=True
        )

    def learn(self, step: int) -> dict[str, float]:
        settings, own, samples = self.settings, self.settings.diffusion, self.dataset.all
        if step == 0:
            seen = samples.points[samples.asked], samples.body[samples.asked], samples.action
            for actor in (self.actor, self.trained):
                actor.fit(*map(self.tensor, seen))
        rising = (step + 1) / min(_WARMUP, settings.steps / 10)
        falling = (1 + math.cos(math.pi * self.progress(step))) / 2
        self.begin_step(step, settings.learning_rate * min(rising, falling), anneal=False)
        rows = self.rng.choice(np.flatnonzero(samples.asked), settings.batch_size)
        past, planned = windows(samples, rows, own.observations, own.horizon)
        batch = samples.points[past], samples.body[past], samples.action[planned]
        noise = torch.Generator().manual_seed(int(self.rng.integers(2**63)))
        loss = self.trained.loss(*map(self.tensor, batch), noise)
        self.descend("actor", loss)
        average = get_ema_multi_avg_fn(min(1 - (1 + step) ** -0.75, 0.9999))
        average(list(self.actor.parameters()), list(self.trained.parameters()), step)
        return {"loss/diffusion": loss.item()}


def windows(samples: Samples, rows: Array, observations: int, horizon: int) -> tuple[Array, Array]:
    """For (B,) rows, those of their (B, observations) and their (B, horizon) actions.

    An episode's ends are repeated. As in the agent, no history reaches back over a hold.
    """
    past, ahead = [rows], [rows]
    for _ in range(observations - 1):
        past.append(past[-1] - (~samples.first[past[-1]] & samples.asked[past[-1] - 1]))
    for _ in range(horizon - observations):
        ahead.append(ahead[-1] + ~samples.first[(ahead[-1] + 1) % len(samples.first)])
    return np.stack(past[::-1], 1), np.stack(past[::-1] + ahead[1:], 1)
