"""Runs training episodes, one after another in each world."""

import logging
from abc import ABC, abstractmethod
from collections import deque
from typing import Generic, TypeVar

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_motion.actions import resting_action
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.learning.learner import Moment, find_learner
from manivid3d_policy.settings import LearnerSettings, TrainSettings
from manivid3d_policy.supervision.scouting import Scout
from manivid3d_sim.batch import BatchSim, Camera, Purpose, episode_rng
from manivid3d_sim.scenes import PHYSICAL_PARTS, scene_parts
from manivid3d_sim.task import Task
from manivid3d_sim.training.cameras import Cameras
from manivid3d_sim.training.sketches import Sketches

M = TypeVar("M")

_RECENT_EPISODES = 100
_RECENT_STEPS = 100
# The success rates at which a teacher pays none of a task's `risk`, and all of it. Paid from the
# start, it would keep the arm away from the object.
_CAUTION = (0.5, 0.9)


class Episodes(ABC, Generic[M]):
    """An episode ends at its success or its time limit. `episodes` counts those ever started.

    If no camera `looks`, the learner is a teacher, and the task's `risk` is taken off the reward.
    Its scenes have only the parts that change the physics, as do those that are `sketched`.
    """

    moment: M

    def __init__(
        self,
        task: Task,
        settings: LearnerSettings,
        episodes: int,
        looks: bool,
        sketched: bool = False,
    ) -> None:
        self.episodes, self.looks, self.sketched = episodes, looks, sketched
        self._seed, staged = settings.seed, looks and not sketched
        parts = scene_parts(settings.scene + "+delay" * settings.lag)
        if not staged:  # The agent's steering goes round things, so a teacher knows none.
            parts &= PHYSICAL_PARTS - {"clutter"}
        self.sim = BatchSim(
            task,
            settings.worlds,
            settings.views,
            settings.control.updated({"headings": ()}),  # An actor is never told of those.
            backend=settings.backend,
            threads=settings.threads,
            scene="+".join(["clean", *parts]),
            clean_share=settings.clean_share * staged,
        )
        self._practising = 0 if looks else int(settings.practice * settings.worlds)
        self._returns = np.zeros(settings.worlds)
        self._recent: deque[tuple[bool, float]] = deque(maxlen=_RECENT_EPISODES)

    def metrics(self) -> dict[str, float]:
        """Of the latest whole episodes, which include the learner's exploration noise."""
        success, total = np.mean(self._recent, axis=0) if self._recent else (0.0, 0.0)
        finished = self.episodes - self.sim.worlds
        counts = {"episodes": finished, "recent_episodes": len(self._recent)}
        return {"success": float(success), "return": float(total), **counts}

    def continues(self, earlier: "Episodes[M]") -> None:
        """Count the latest episodes of an earlier stage too, until there are enough of its own."""
        self._recent.extend(earlier._recent)

    @property
    def over(self) -> Array:
        """(B,): the episode is cut off at this moment."""
        return np.asarray(self.sim.success | self.sim.out_of_time)

    def step(self, actions: Array) -> None:
        """Advance `moment`."""
        over, joints = self.over, self.sim.state.joints
        whole = over & (np.arange(len(over)) >= self._practising)
        self._recent.extend(zip(self.sim.success[whole], self._returns[whole], strict=True))
        reward = self.sim.step(actions)
        if not self.looks:
            rate = sum(success for success, _ in self._recent) / _RECENT_EPISODES
            reward = reward - np.interp(rate, _CAUTION, (0, 1)) * self.sim.task.risk(self.sim.state)
        self._returns += reward
        if over.any():
            self._restart(np.flatnonzero(over).tolist())
        taken = self.sim.control.as_tool_action(actions, joints)
        previous = np.where(over[:, None], resting_action(self.sim.state.tool), taken)
        self.moment = self._observe(previous, reward * ~over)

    def _start(self) -> None:
        self._restart(list(range(self.sim.worlds)))
        self.moment = self._observe(resting_action(self.sim.state.tool), np.zeros(self.sim.worlds))

    def _restart(self, worlds: list[int]) -> None:
        indices = range(self.episodes, self.episodes + len(worlds))
        rngs = [episode_rng(Purpose.TRAINING, self._seed, index) for index in indices]
        self.episodes += len(worlds)
        self.sim.reset(worlds, rngs, self._practising)
        self._forget(worlds, rngs)
        self._returns[worlds] = 0

    @abstractmethod
    def _forget(self, worlds: list[int], rngs: list[np.random.Generator]) -> None:
        """These worlds have begun new episodes, with those generators."""

    @abstractmethod
    def _observe(self, previous: Array, reward: Array) -> M:
        """The moment that follows those tool actions."""


class Collector(Episodes[Moment]):
    """For point clouds. Without a `viewnet` no camera looks, and moments hold no points."""

    def __init__(
        self,
        task: Task,
        viewnet: PoseEstimator | None,
        settings: TrainSettings,
        episodes: int = 0,
        sketched: bool = False,
    ) -> None:
        super().__init__(task, settings, episodes, viewnet is not None, sketched)
        self.settings = settings
        self._cameras: Cameras | Sketches | None = None
        if sketched:
            self._cameras = Sketches(self.sim, settings)
        elif viewnet:
            self._cameras = _cameras_for(settings)(self.sim, viewnet, settings)
        kind = find_learner(settings.algo).Bundle
        self._random = kind.new_observer(settings, self.sim.robot, settings.worlds)
        self._reference = kind.new_observer(settings, self.sim.robot, settings.worlds)
        self._sight: deque[tuple[float, float]] = deque(maxlen=_RECENT_STEPS)
        self._scouts: dict[int, Scout] = {}
        self._start()

    def metrics(self) -> dict[str, float]:
        """Also the shares of the latest frames that were aligned, and whose objects were known."""
        if not self._sight:
            return super().metrics()
        aligned, seen = np.mean(self._sight, axis=0).tolist()
        return super().metrics() | {"aligned": aligned, "seen": seen}

    def step(self, actions: Array) -> None:
        control, state = self.sim.control, self.sim.state
        actions = actions.copy()
        # To a learner, no action matters at these moments.
        for world in np.flatnonzero(
            self._random.blank & self.settings.scouts & self.looks
        ).tolist():
            scene, tool, joints = self._scenes[world], state.tool[world], state.joints[world]
            if world not in self._scouts:
                align = self.settings.align
                self._scouts[world] = Scout(self.sim.robot, control, align.sought, align.table)
            scout, action = self._scouts[world], resting_action(self._previous[world])
            if scene and scout.goes_on(scene.eye, tool, joints, [scene.points[:0]]):
                action = scout.action(tool, action)
            actions[world] = control.from_tool_action(action, joints)
        super().step(actions)

    def _forget(self, worlds: list[int], rngs: list[np.random.Generator]) -> None:
        if self._cameras:
            self._cameras.reset(worlds, rngs)
        self._scouts = {w: scout for w, scout in self._scouts.items() if w not in worlds}
        self._random.reset(worlds)
        self._reference.reset(worlds)

    def _observe(self, previous: Array, reward: Array) -> Moment:
        sim, scenes = self.sim, self._cameras.scenes() if self._cameras else []
        self._scenes = random = [own[Camera.RANDOM] for own in scenes]
        reference = [own[Camera.REFERENCE] for own in scenes if len(own) > 1]
        self._previous, robot = previous, (sim.state.tool, previous, sim.state.joints)
        points, body = self._random.observe(random, *robot)
        if self._cameras:
            paired, _ = self._reference.observe(reference, *robot)
            aligned = sum(scene is not None for scene in random) / len(random)
            self._sight.append((aligned, 1 - self._random.blank.mean()))
        else:
            points = paired = points[:, :0]
        state = sim.task.critic_state(sim.state)
        return Moment(points, paired, body, state, reward, self.over)


def _cameras_for(settings: TrainSettings) -> type[Cameras]:
    if not settings.device.startswith("cuda"):
        return Cameras
    if scene_parts(settings.scene) or settings.align.table or settings.align.needs_colour:
        logging.getLogger(__name__).warning(
            "The learner runs on CUDA, but the cameras on the CPU. CUDA draws only a bare table "
            "(--scene clean) at the base's height, and no colour."
        )
        return Cameras
    from manivid3d_sim.training.cuda_cameras import CudaCameras  # It loads Numba's CUDA target.

    return CudaCameras
