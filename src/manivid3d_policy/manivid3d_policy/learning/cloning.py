"""Behaviour cloning of ManiVID-3D's encoder and actor, with DAgger where an expert is at hand."""

from typing import ClassVar

import numpy as np
import torch
from pydantic import Field

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_policy.learning.dataset import Samples
from manivid3d_policy.learning.imitator import ImitationSettings, Imitator
from manivid3d_policy.learning.learner import Moment
from manivid3d_policy.learning.supervised import dagger_actions, imitation_loss
from manivid3d_policy.learning.variation import (
    VariationSettings,
    move_scene,
    perturb_body,
    twist_tools,
)
from manivid3d_policy.settings import LossSettings, TrainSettings

_HANDOVER = 0.3  # the share of DAgger over which the actor takes the worlds over from the expert
_NOISE = 0.2  # the greatest standard deviation that DAgger adds to actions


class CloningSettings(ImitationSettings):
    algo: str = "bc"
    """The learner's name."""
    dagger: float = Field(0.0, ge=0, le=1)
    """The last share of the steps, in which the actor drives and the expert labels its frames."""
    dagger_frames: float = Field(2.0, gt=0, le=1024)
    """Frames that DAgger adds for each gradient step."""
    vary: VariationSettings = VariationSettings()
    losses: LossSettings = LossSettings(weight=0.002)

    def check(self) -> None:
        super().check()
        if not self.demonstrations and self.dagger < 1:
            raise InputError(
                "bc needs --set demonstrations=DIR, or dagger=1 to learn from the expert alone"
            )


class Cloning(Imitator):
    Settings: ClassVar[type[TrainSettings]] = CloningSettings
    settings: CloningSettings

    def __init__(self, settings: CloningSettings, example: Moment) -> None:
        super().__init__(settings, example)
        self.to(self.device)
        self.optimisers["actor"] = torch.optim.Adam(self.actor.parameters(), fused=True)

    def act(self, moment: Moment, step: int) -> Array:
        """DAgger: record what the expert would do, and drive."""
        assert self.expert is not None
        settings, teacher_action = self.settings, self.expert().astype(np.float32)
        rng = np.random.default_rng([settings.seed, step, len(self.dataset)])
        worlds, asked = len(teacher_action), self.asks_actor(moment)
        # An object that the reference camera has not shown yet is one point, many times over.
        shown = np.ptp(moment.reference.reshape(worlds, self.slots, -1, 3), axis=2).any(2).all(1)
        paired = asked & shown & (np.arange(worlds) < settings.paired_worlds)
        reference = moment.reference if settings.losses.weight else moment.reference[:, :0]
        first = np.ones(worlds, bool)
        self.dataset.add(
            Samples(moment.points, reference, moment.body, teacher_action, asked, paired, first)
        )
        own = self.actor_output(moment)[0].tanh()
        done = 1 - (1 - self.progress(step)) / settings.dagger
        return dagger_actions(teacher_action, own.cpu().numpy(), done, _HANDOVER, _NOISE, rng)

    def learn(self, step: int) -> dict[str, float]:
        settings, samples = self.settings, self.dataset.all
        self.begin_step(step, settings.learning_rate)
        asked, paired = np.flatnonzero(samples.asked), np.flatnonzero(samples.paired)
        if not len(asked):  # DAgger is still scouting
            return {}
        pairs = min(self.pairs(step), settings.batch_size, len(paired))
        pairs *= pairs > 1
        rows = self.rng.choice(asked, settings.batch_size)
        rows[:pairs] = self.rng.choice(paired, pairs, replace=False)
        points, body, action = samples.points[rows], samples.body[rows], samples.action[rows]
        reference = samples.reference[rows] if pairs else points.copy()
        perturb_body(body, self.arms, settings.vary, self.rng)
        # An arm in the cloud, or its joints' increments, would not move as the scene does.
        if settings.align.show == "objects" and not settings.control.joints:
            move_scene([points, reference], body, action, settings.vary, self.rng)
            twist_tools(body, action, settings.control.turn, settings.vary, self.rng)
        unused = np.zeros((len(rows), 0))
        moment = Moment(points, reference, body, unused, unused, unused)
        mean, _, disentangling, terms = self.policy(moment, pairs, step)
        loss, error = imitation_loss(mean, self.tensor(action))
        self.descend("actor", loss + disentangling)
        return {name: value.item() for name, value in {"loss/imitation": error, **terms}.items()}
