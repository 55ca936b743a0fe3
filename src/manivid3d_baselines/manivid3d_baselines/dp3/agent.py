"""Runs DP3: it predicts a sequence of actions, and carries out the first few."""

from collections import deque
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import ArrayLike

from manivid3d_baselines.dp3.actor import Dp3Actor
from manivid3d_baselines.dp3.settings import Dp3AgentSettings
from manivid3d_core.arrays import Array
from manivid3d_motion.actions import ARM_ACTIONS
from manivid3d_perception.scene import Scene
from manivid3d_policy.agent import PointCloudAgent
from manivid3d_policy.bundle import Bundle
from manivid3d_policy.settings import AgentSettings


class Dp3Bundle(Bundle):
    agent: ClassVar[str] = "dp3"
    Settings: ClassVar[type[AgentSettings]] = Dp3AgentSettings

    @classmethod
    def new_actor(cls, settings: Any, arms: int) -> Any:
        state = ARM_ACTIONS * arms * settings.proprioception
        return Dp3Actor(settings.diffusion, state, settings.control.action_size(arms))


class Dp3Agent(PointCloudAgent):
    runs = Dp3Bundle

    def reset(self, pick: ArrayLike | None = None, place: ArrayLike | None = None) -> None:
        super().reset(pick, place)
        actor: Any = self.bundle.actor
        self._actor, self._noise = actor, torch.Generator().manual_seed(0)
        self._history: deque[tuple[Array, Array]] = deque(maxlen=actor.settings.observations)
        self._plan: deque[Array] = deque()

    def decide(self, scene: Scene | None, joints: Array) -> Array:
        if scene is None:  # after a hold, the plan is stale
            self._history.clear()
            self._plan.clear()
        return super().decide(scene, joints)

    def _choose(self, points: Array, body: Array) -> Array:
        settings = self._actor.settings
        # The first frame stands in for those before it.
        self._history.extend([(points, body)] * (1 if self._history else settings.observations))
        if not self._plan:
            seen = (torch.tensor(np.stack(part)[None]) for part in zip(*self._history, strict=True))
            with torch.inference_mode():
                actions = self._actor(*seen, self._noise)[0].clamp(-1, 1).numpy()
            self._plan.extend(actions[settings.observations - 1 :][: settings.executed])
        return self._plan.popleft()
