"""Episodes of an environment, one after another in each copy."""

from collections import deque

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_sim.gym.environments import Environments, Step

_RECENT = 100  # episodes
_SURVEY = 3, 20  # random episodes in each copy, and their actions


def survey(envs: Environments) -> Step:
    """The joined steps of a short random play, which is the same for the same seed."""
    rng, steps = np.random.default_rng(0), []
    for _ in range(_SURVEY[0]):
        steps.append(envs.reset())
        heading = rng.uniform(-0.5, 0.5, (envs.copies, envs.actions))
        for _ in range(_SURVEY[1]):
            actions = heading + rng.uniform(-0.5, 0.5, heading.shape)
            envs.begin(actions, steps[-1].terminated | steps[-1].truncated)
            steps.append(envs.finish())
    return Step(*map(np.concatenate, zip(*steps, strict=True)))


class Play:
    """An episode is cut off after `horizon` actions, or at its success if it `stops`.

    The action that is given at an episode's `last` step is unused, and a new episode follows.
    """

    def __init__(self, envs: Environments, horizon: float, stops: bool) -> None:
        self._envs, self._horizon, self._stops = envs, horizon, stops
        self.episodes = envs.episodes + np.arange(envs.copies)
        """(B,): the number of each copy's."""
        self.step = envs.reset()
        self.previous = np.zeros((envs.copies, envs.actions))
        self.ages, self.returns = np.zeros(envs.copies, int), np.zeros(envs.copies)
        self.succeeded, self.last = np.zeros((2, envs.copies), bool)
        self._recent: deque[tuple[bool, float]] = deque(maxlen=_RECENT)

    def metrics(self, has_test: bool) -> dict[str, float]:
        success, total = np.mean(self._recent, axis=0) if self._recent else (0.0, 0.0)
        return {"return": float(total)} | ({"success": float(success)} if has_test else {})

    def begin(self, actions: Array) -> None:
        """The copies then work until `finish`."""
        self.previous = np.where(self.last[:, None], 0, actions)
        self.episodes[self.last] = self._envs.episodes + np.arange(self.last.sum())
        self._envs.begin(actions, self.last)

    def finish(self) -> None:
        step, going = self._envs.finish(), ~self.last
        self.step, self.ages = step, (self.ages + 1) * going
        self.returns = self.returns * going + step.reward
        self.succeeded = self.succeeded & going | step.success
        self.last = step.terminated | step.truncated | (self.ages >= self._horizon)
        self.last |= self.succeeded & self._stops
        self._recent.extend(zip(self.succeeded[self.last], self.returns[self.last], strict=True))
