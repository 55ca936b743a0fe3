"""What the learners that learn from a replay buffer share."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from manivid3d_policy.learning.learner import Learner, Moment
from manivid3d_policy.learning.replay_buffer import Replay, Transitions

Losses = Mapping[str, Tensor | float]


class OffPolicyLearner(Learner):
    learns_every_step = True

    def __init__(self, settings: Any, example: Moment, precision: type = np.float32) -> None:
        super().__init__(settings, example)
        self.replay = Replay(settings.replay_size, settings.frames, precision)
        self.stores["replay"] = self.replay

    @abstractmethod
    def update(self, batch: Transitions[Moment], pairs: int, step: int) -> Losses:
        """One gradient step of each network. The first `pairs` rows are seen from both cameras."""

    def learn(self, step: int) -> dict[str, float]:
        settings = self.settings
        losses: Losses = {}
        if step < settings.warmup_steps or not self.replay.ready:
            return {}
        pairs = min(self.pairs(step), settings.batch_size)
        for worlds in self.batches(step, settings.steps_per_update, settings.batch_size, pairs):
            batch = self.replay.sample(worlds, settings.n_step, settings.discount, self.rng)
            losses = self.update(batch, pairs, step)
        return {name: torch.as_tensor(loss).item() for name, loss in losses.items()}
