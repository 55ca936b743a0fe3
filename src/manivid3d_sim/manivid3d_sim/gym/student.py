"""DAgger: the policy that sees drives, and learns what its teacher would have done."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from manivid3d_core.arrays import Array
from manivid3d_policy.gym.agent import GymPolicy
from manivid3d_policy.learning.base import BaseLearner
from manivid3d_policy.learning.replay_buffer import Ring
from manivid3d_policy.learning.supervised import dagger_actions, imitation_loss
from manivid3d_policy.networks.encoder import FAR
from manivid3d_sim.gym.settings import GymSettings

_HANDOVER, _NOISE = 0.4, 0.3  # see `dagger_actions`
_REMEMBERED = 200_000  # frames
_TELLING = 1.0  # the weight of the things' places beside the action's
_JITTER, _SHIFT = 0.001, 0.002  # metres: the deviation added to each point, and to a whole cloud


@dataclass(frozen=True)
class Lesson:
    """Of B copies."""

    points: Array
    body: Array
    advice: Array
    """(B, actions): the teacher's."""
    offsets: Array
    """(B, ·) metres from the tool to each thing. To tell them teaches the encoder where to look."""
    last: Array


class _Lessons(Ring[Lesson]):
    kind = Lesson


class Pupil(BaseLearner):
    settings: GymSettings

    def __init__(self, settings: GymSettings, policy: GymPolicy) -> None:
        super().__init__(settings)
        self._policy, self.network = policy, policy.network.to(self.device)
        self.optimisers["student"] = torch.optim.Adam(self.network.parameters(), fused=True)
        self._lessons = self.stores["lessons"] = _Lessons(_REMEMBERED)

    def progress(self, step: int) -> float:
        first = self.settings.teacher.steps
        return (step - first) / (self.settings.steps - first)

    def act(self, lesson: Lesson, step: int) -> Array:
        self.begin_step(step, self.settings.learning_rate)
        own = self._policy(lesson.points, lesson.body)
        action = dagger_actions(
            lesson.advice, own, self.progress(step), _HANDOVER, _NOISE, self.rng
        )
        self._lessons.add(lesson, action)
        return action

    def learn(self, step: int) -> dict[str, float]:
        settings, rng, losses = self.settings, self.rng, {}
        for _ in range(self.due(step, settings.steps_per_update) * self._lessons.ready):
            batch = self._lessons.moments(
                rng.integers(settings.worlds, size=settings.batch_size), rng
            )
            xyz, actions = batch.points[..., :3], batch.advice.shape[1]
            xyz += _JITTER * rng.standard_normal(xyz.shape, np.float32)
            xyz += _SHIFT * rng.standard_normal(xyz[:, :1].shape, np.float32)
            output = self.network(self.tensor(batch.points), self.tensor(batch.body))
            loss, error = imitation_loss(output[:, :actions], self.tensor(batch.advice))
            told = functional.smooth_l1_loss(
                output[:, actions:], self.tensor(batch.offsets / FAR), beta=0.1
            )
            self.descend("student", loss + _TELLING * told if batch.offsets.size else loss)
            losses = {"loss/imitation": error.item()}
            if batch.offsets.size:
                losses["loss/places"] = told.item()
        return losses
