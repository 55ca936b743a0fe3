"""Soft actor-critic on an environment's state, from its own reward."""

import copy
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from manivid3d_core.arrays import Array
from manivid3d_policy.learning.adam import adam
from manivid3d_policy.learning.base import BaseLearner
from manivid3d_policy.learning.replay_buffer import Ring, Transitions
from manivid3d_policy.learning.state_update import StateUpdate
from manivid3d_policy.networks.critic import TwinCritic
from manivid3d_policy.networks.encoder import FAR, NEAR, trunk
from manivid3d_sim.gym.environments import Step
from manivid3d_sim.gym.look import Look
from manivid3d_sim.gym.settings import GymSettings

_LEAST_SPREAD = 0.1  # of a number of the state, since a random play moves few things
_TEMPERATURE = 0.05  # at first


class Features:
    """What a teacher reads: the state, and where each thing that moves is from the tool.

    `steps` are those of a random play, which set the state's units.
    """

    def __init__(self, look: Look, steps: Step) -> None:
        self._look, self._bodies = look, look.moving(steps)
        self._mean, self._spread = steps.state.mean(0), steps.state.std(0).clip(_LEAST_SPREAD)

    def offsets(self, step: Step) -> Array:
        """(B, 3 × things) metres."""
        offsets = self._look.places(step, self._bodies) - self._look.tool(step)[:, None]
        return np.asarray(offsets.reshape(len(offsets), -1))

    def __call__(self, step: Step, previous: Array) -> Array:
        state, offsets = (step.state - self._mean) / self._spread, self.offsets(step)
        return np.hstack([state, offsets / FAR, np.tanh(offsets / NEAR), previous], dtype="f4")


@dataclass(frozen=True)
class Moment:
    """Of B copies; see `learner.Moment`."""

    state: Array
    reward: Array
    last: Array
    terminal: Array
    """(B,) bool: no reward follows."""


class _Replay(Ring[Moment]):
    kind = Moment


class Teacher(BaseLearner):
    settings: GymSettings

    def __init__(self, settings: GymSettings, inputs: int, actions: int) -> None:
        super().__init__(settings.updated({"device": "cpu"}))
        self._own, self._actions = settings.teacher, actions
        self.actor = trunk(inputs, self._own.width, actions)
        self.critic = TwinCritic(inputs + actions, self._own.width)
        self.target = copy.deepcopy(self.critic).requires_grad_(False)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(_TEMPERATURE)))
        self.optimisers = {
            "critic": adam(self.critic.parameters()),
            "actor": adam([*self.actor.parameters(), self.log_temperature]),
        }
        networks = self.actor, self.critic, self.target, self.log_temperature
        self._update = StateUpdate(*networks, self.optimisers)
        self._replay = self.stores["replay"] = _Replay(self._own.replay_size)

    def progress(self, step: int) -> float:
        return step / self._own.steps

    def act(self, moment: Moment, step: int) -> Array:
        """Record the moment, and choose exploring actions."""
        self.begin_step(step, self._own.learning_rate)
        if step < self._own.warmup_steps:
            action = self.rng.uniform(-1, 1, (len(moment.state), self._actions))
        else:
            action = self._update.explore(moment.state, self.rng)
        # Without this, a teacher settles for a reward that lies just beside the task's own end.
        action = self.wander(action, step, self._own.wander * (1 - self.progress(step)))
        self._replay.add(moment, action)
        return action

    def learn(self, step: int) -> dict[str, float]:
        own, update, rng, losses = self._own, self._update, self.rng, {}
        ready = step >= own.warmup_steps and self._replay.ready
        for _ in range(self.due(step, own.steps_per_update) * ready):
            worlds = rng.integers(self.settings.worlds, size=own.batch_size)
            batch = self._replay.sample(worlds, own.n_step, own.discount, rng)
            start, end, discount = batch.start.state, batch.end.state, batch.discount
            states = Transitions(
                start, batch.action, batch.reward, discount * ~batch.end.terminal, end
            )
            losses = update.step(states, own.target_rate, own.target_entropy * self._actions, rng)
        return losses

    def advice(self, state: Array) -> Array:
        """(B, actions): its likeliest."""
        return self._update.likeliest(state)
