"""Soft actor-critic on the simulator's state, then distilled into the actor that sees points.

A step without cameras costs a tenth of one with them, and a sixtieth in a hard scene. So a teacher
does the long search for a behaviour without cameras, and images serve only to train the student.
The teacher learns from the reward alone, unless `demonstrated` puts expert steps in its replay.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.settings import FILE
from manivid3d_core.weights import load_weights, part
from manivid3d_policy.learning.learner import Moment
from manivid3d_policy.learning.replay_buffer import Replay
from manivid3d_policy.learning.sac import Sac, SacSettings
from manivid3d_policy.learning.supervised import dagger_actions, imitation_loss
from manivid3d_policy.networks.encoder import gaussian, trunk
from manivid3d_policy.settings import LossSettings, TrainSettings


class DistilSettings(SacSettings):
    algo: str = "distil"
    """The learner's name."""
    steps: int = Field(80_000, ge=1)
    """Environment steps, over all worlds."""
    clean_share: float = Field(0.8, ge=0, le=1)
    """The share of the episodes that are clean all the same: they are cheaper, and teach more."""
    teacher_share: float = Field(0.75, gt=0, lt=1)
    """The share of the steps, the first ones, in which the teacher learns and no camera looks."""
    student_steps_per_update: float = Field(4.0, gt=0.01)
    """Environment steps for each gradient step of the actor."""
    student_batch_size: int = Field(96, ge=2, le=65_536)
    """Observations in a gradient step of the actor."""
    student_noise: float = Field(0.2, ge=0, le=2)
    """The greatest standard deviation of noise on actions, from which the actor must recover."""
    handover: float = Field(0.3, ge=0, le=1)
    """The share of the actor's steps over which it takes the worlds over from the teacher."""
    teacher: Annotated[str, FILE] = ""
    """An earlier run's folder. Its teacher is used, and this run starts at the actor's steps."""
    losses: LossSettings = LossSettings(weight=0.002)

    def check(self) -> None:
        super().check()
        if not self.privileged:
            raise InputError("a teacher sees the simulator's state; privileged=false is for sac")

    def inputs(self) -> list[Path]:
        return [Path(self.teacher, "checkpoint.safetensors")] if self.teacher else []


class Distil(Sac):
    """The second stage is DAgger: the actor drives, and the teacher says what it would do."""

    Settings: ClassVar[type[TrainSettings]] = DistilSettings
    settings: DistilSettings

    def __init__(self, settings: DistilSettings, example: Moment) -> None:
        super().__init__(settings, example)
        self.teacher = trunk(self.privileged_size, settings.critic_width, self.action_size)
        self.to(self.device)
        self.optimisers |= {
            "actor": torch.optim.Adam(
                [*self.teacher.parameters(), self.log_temperature], fused=True
            ),
            "student": torch.optim.Adam(self.actor.parameters(), fused=True),
        }
        self._student_replay = self.stores["seen"] = Replay(settings.replay_size, settings.frames)

    @classmethod
    def looks(cls, settings: Any, step: int) -> bool:
        return bool(step >= settings.teacher_share * settings.steps)

    def progress(self, step: int) -> float:
        """The share of the present stage that is done: the teacher's, or the student's."""
        done, share = super().progress(step), self.settings.teacher_share
        return (done - share) / (1 - share) if self.looks(self.settings, step) else done / share

    def pairs(self, step: int) -> int:
        return super().pairs(step) if self.looks(self.settings, step) else 0

    def privileged(self, moment: Moment) -> Tensor:
        """What the cameras have seen is left out, since the teacher learns without them."""
        state = super().privileged(moment)
        state[:, -self.slots :] = 0
        return state

    def act(self, moment: Moment, step: int) -> Array:
        settings = self.settings
        if not self.looks(settings, step):
            return super().act(moment, step)
        self.begin_step(step, settings.learning_rate)
        own = self.actor_output(moment)[0].tanh()
        choices = self._teacher_action(moment).cpu().numpy(), own.cpu().numpy()
        action = dagger_actions(
            *choices, self.progress(step), settings.handover, settings.student_noise, self.rng
        )
        self._student_replay.add(moment, action)
        return action

    def learn(self, step: int) -> dict[str, float]:
        settings, losses = self.settings, {}
        if not self.looks(settings, step):
            return super().learn(step)
        size = settings.student_batch_size
        pairs = min(self.pairs(step), size)
        if self._student_replay.ready:
            for worlds in self.batches(step, settings.student_steps_per_update, size, pairs):
                losses = self._imitate(self._student_replay.moments(worlds, self.rng), pairs, step)
        return {name: loss.item() for name, loss in losses.items()}

    def adopt(self, state: Mapping[str, Array], source: Path) -> None:
        """Take the teacher of another run's checkpoint, whose actor may have had other inputs."""
        networks = part(state, "networks").items()
        weights = {k.removeprefix("teacher."): w for k, w in networks if k.startswith("teacher.")}
        # The last inputs, one for each of that actor's slots, are always zero.
        first = weights["0.weight"][:, : self.privileged_size - self.slots]
        weights["0.weight"] = np.pad(first, [(0, 0), (0, self.slots)])
        load_weights(self.teacher, weights, source)

    def _imitate(self, moment: Moment, pairs: int, step: int) -> dict[str, Tensor]:
        mean, _, disentangling, terms = self.policy(moment, pairs, step)
        asked = self.tensor(self.asks_actor(moment))
        loss, error = imitation_loss(mean, self._teacher_action(moment), asked)
        self.descend("student", loss + disentangling)
        return {"loss/imitation": error, **terms}

    @torch.no_grad()
    def _teacher_action(self, moment: Moment) -> Tensor:
        return self._teacher_output(moment)[0].tanh()

    def _teacher_output(self, moment: Moment) -> tuple[Tensor, Tensor]:
        return gaussian(self.teacher(self.privileged(moment)))

    def _update_actor(self, moment: Moment, pairs: int, step: int) -> dict[str, Tensor]:
        return self._improve(moment, *self._teacher_output(moment))

    @torch.no_grad()
    def _explore(self, moment: Moment) -> tuple[Tensor, Tensor]:
        return self.draw(*self._teacher_output(moment))
