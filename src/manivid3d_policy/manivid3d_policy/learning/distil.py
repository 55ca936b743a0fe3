"""Soft actor-critic on the simulator's state, then distilled into the actor that sees points.

A step without cameras costs a tenth of one with them, and a sixtieth in a hard scene. So a teacher
does the long search for a behaviour without cameras. The student first copies it on sketches of the
objects, which cost little more, and only then on what the deployed pipeline makes of images.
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
from manivid3d_motion.actions import ToolAction
from manivid3d_policy.learning import hyperparameters as hp
from manivid3d_policy.learning.adam import adam
from manivid3d_policy.learning.learner import Moment
from manivid3d_policy.learning.off_policy import Losses
from manivid3d_policy.learning.point_update import PointUpdate
from manivid3d_policy.learning.replay_buffer import Replay, Transitions
from manivid3d_policy.learning.sac import Sac, SacSettings
from manivid3d_policy.learning.state_update import StateUpdate
from manivid3d_policy.learning.supervised import dagger_actions, imitation_loss
from manivid3d_policy.networks.encoder import gaussian, trunk
from manivid3d_policy.networks.numpy_actor import NumpyActor
from manivid3d_policy.settings import LossSettings, TrainSettings

_STRAY = 0.05  # the chance that a number of the actor's motion is random for some steps


class DistilSettings(SacSettings):
    algo: str = "distil"
    """The learner's name."""
    steps: int = Field(80_000, ge=1)
    """Environment steps, over all worlds."""
    warmup_steps: hp.WarmupSteps = 600
    steps_per_update: hp.UpdatePeriod = 4.0
    batch_size: hp.BatchSize = 64
    discount: hp.Discount = 0.87
    critic_width: int = Field(96, ge=1, le=4096)
    """The width of the two hidden layers of the teacher and of its critics."""
    clean_share: float = Field(0.8, ge=0, le=1)
    """The share of the episodes that are clean all the same: they are cheaper, and teach more."""
    teacher_share: float = Field(0.75, gt=0, lt=1)
    """The share of the steps, the first ones, in which the teacher learns and no camera looks."""
    sketched: float = Field(0.75, ge=0, lt=1)
    """The share of the actor's steps, the first ones, in which it sees sketches of its objects."""
    student_steps_per_update: float = Field(4.0, gt=0.01)
    """Environment steps for each gradient step of the actor."""
    student_batch_size: int = Field(64, ge=2, le=65_536)
    """Observations in a gradient step of the actor."""
    student_noise: float = Field(0.2, ge=0, le=2)
    """The greatest standard deviation of noise on actions, from which the actor must recover."""
    handover: float = Field(0.3, ge=0, le=1)
    """The share of the actor's steps over which it takes the worlds over from the teacher."""
    teacher: Annotated[str, FILE] = ""
    """An earlier run's folder. Its teacher is used, and this run starts at the actor's steps."""
    losses: LossSettings = LossSettings(weight=0)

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
            "actor": adam([*self.teacher.parameters(), self.log_temperature]),
            "student": adam(self.actor.parameters()),
        }
        networks = self.teacher, self.critic, self.target, self.log_temperature
        on_cpu = self.device.type == "cpu"
        self._quick = StateUpdate(*networks, self.optimisers) if on_cpu else None
        plain = on_cpu and NumpyActor.serves(self.actor) and not settings.losses.weight
        self._quick_student = PointUpdate(self.actor) if plain else None
        self._sketch_replay = self.stores["sketched"] = Replay(settings.replay_size)
        self._student_replay = self.stores["seen"] = Replay(settings.replay_size, settings.frames)

    @classmethod
    def looks(cls, settings: Any, step: int) -> bool:
        return bool(step >= settings.teacher_share * settings.steps)

    @classmethod
    def sketches(cls, settings: Any, step: int) -> bool:
        """A sketch shows the task's objects alone, so it suits no actor that sees more."""
        share = settings.teacher_share + settings.sketched * (1 - settings.teacher_share)
        suits = bool(settings.align.sought)
        return suits and cls.looks(settings, step) and step < share * settings.steps

    def progress(self, step: int) -> float:
        """The share of the present stage that is done: the teacher's, or the student's."""
        done, share = super().progress(step), self.settings.teacher_share
        return (done - share) / (1 - share) if self.looks(self.settings, step) else done / share

    def pairs(self, step: int) -> int:
        return super().pairs(step) if self.looks(self.settings, step) else 0

    def privileged(self, moment: Moment) -> Tensor:
        return self.tensor(self._teachers_view(moment))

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
        sketched = self.sketches(settings, step)
        if sketched and not settings.control.joints:
            # Scouting and steering hand the arm to the actor in places that no teacher goes to.
            ToolAction(action).motion = ToolAction(self.wander(action, step, _STRAY)).motion
        (self._sketch_replay if sketched else self._student_replay).add(moment, action)
        return action

    def learn(self, step: int) -> dict[str, float]:
        settings = self.settings
        losses: Losses = {}
        if not self.looks(settings, step):
            return super().learn(step)
        size = settings.student_batch_size
        pairs = min(self.pairs(step), size)
        if replays := [each for each in (self._student_replay, self._sketch_replay) if each.ready]:
            for worlds in self.batches(step, settings.student_steps_per_update, size, pairs):
                # The sketches stay in use, since the images alone are too few.
                shares = zip(replays, np.array_split(worlds, len(replays)), strict=True)
                parts = [replay.moments(own, self.rng) for replay, own in shares]
                losses = self._imitate(Moment.joined(parts), pairs, step)
        return {name: torch.as_tensor(loss).item() for name, loss in losses.items()}

    def update(self, batch: Transitions[Moment], pairs: int, step: int) -> Losses:
        if not (quick := self._quick):
            return super().update(batch, pairs, step)
        start, end = self._teachers_view(batch.start), self._teachers_view(batch.end)
        states = Transitions(start, batch.action, batch.reward, batch.discount, end)
        return quick.step(states, self.settings.target_rate, self._target_entropy, self.rng)

    def adopt(self, state: Mapping[str, Array], source: Path) -> None:
        """Take the teacher of another run's checkpoint, whose actor may have had other inputs."""
        networks = part(state, "networks").items()
        weights = {k.removeprefix("teacher."): w for k, w in networks if k.startswith("teacher.")}
        # The last inputs, one for each of that actor's slots, are always zero.
        first = weights["0.weight"][:, : self.privileged_size - self.slots]
        weights["0.weight"] = np.pad(first, [(0, 0), (0, self.slots)])
        load_weights(self.teacher, weights, source)

    def _teachers_view(self, moment: Moment) -> Array:
        """What the cameras have seen is left out, since the teacher learns without them."""
        state = np.concatenate([moment.state, moment.body], axis=-1, dtype=np.float32)
        state[:, -self.slots :] = 0
        return state

    def _imitate(self, moment: Moment, pairs: int, step: int) -> Losses:
        if self._quick and self._quick_student:
            wanted = self._quick.likeliest(self._teachers_view(moment))
            seen = self.augmented(moment.points), moment.body
            missed = self._quick_student.fill(*seen, wanted, self.asks_actor(moment))
            self.optimisers["student"].step()
            return {"loss/imitation": missed}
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
