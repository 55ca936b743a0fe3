"""Runs training episodes, seen through the same perception that the agent deploys."""

from collections import deque

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import parallel_map
from manivid3d_perception.align import Aligner
from manivid3d_perception.frames import deproject
from manivid3d_perception.preprocess import segment, summarise
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.learner import Moment
from manivid3d_policy.observation import Observer, resting_action
from manivid3d_policy.settings import TrainSettings
from manivid3d_sim.batch import BatchSim, Camera, Purpose, episode_rng
from manivid3d_sim.task import Task

_RECENT_EPISODES = 100


class Collector:
    """No true camera pose is used: each camera is aligned from its frames whenever it has moved."""

    def __init__(
        self, task: Task, viewnet: PoseEstimator, settings: TrainSettings, episodes: int = 0
    ) -> None:
        self.settings, worlds = settings, settings.worlds
        self.sim = BatchSim(
            task,
            worlds,
            settings.views,
            settings.control,
            backend=settings.backend,
            threads=settings.threads,
        )
        self.episodes = episodes
        """How many have been started."""
        self._aligners = [[Aligner(viewnet, settings.align) for _ in Camera] for _ in range(worlds)]
        self._observers = [Observer(self.sim.robot, settings.align.points, worlds) for _ in Camera]
        self._returns = np.zeros(worlds)
        self._recent: deque[tuple[bool, float]] = deque(maxlen=_RECENT_EPISODES)
        self._rngs = [np.random.default_rng(0)] * worlds
        self._restart(list(range(worlds)))
        self.moment = self._observe(resting_action(self.sim.state.tool), np.zeros(worlds))

    def metrics(self) -> dict[str, float]:
        """Of the latest episodes, which include the learner's exploration noise."""
        success, total = np.mean(self._recent, axis=0) if self._recent else (0.0, 0.0)
        finished = self.episodes - self.sim.worlds
        return {"success": float(success), "return": float(total), "episodes": finished}

    def step(self, actions: Array) -> None:
        """Advance `moment`."""
        over = self.moment.last
        self._recent.extend(zip(self.sim.success[over], self._returns[over], strict=True))
        reward = self.sim.step(actions)
        self._returns += reward
        if over.any():
            self._restart(np.flatnonzero(over).tolist())
        previous = np.where(over[:, None], resting_action(self.sim.state.tool), actions)
        self.moment = self._observe(previous, reward * ~over)

    def _restart(self, worlds: list[int]) -> None:
        for world in worlds:
            self._rngs[world] = episode_rng(Purpose.TRAINING, self.settings.seed, self.episodes)
            self._aligners[world][Camera.RANDOM].reset()
            self.episodes += 1
        self.sim.reset(worlds, [self._rngs[world] for world in worlds])
        self._returns[worlds] = 0
        for observer in self._observers:
            observer.reset(worlds)

    def _observe(self, previous: Array, reward: Array) -> Moment:
        sim = self.sim
        scenes = parallel_map(self._look, range(sim.worlds), self.settings.threads)
        (random, body), (reference, _) = (
            observer.observe(views, sim.state.tool, previous)
            for observer, views in zip(self._observers, zip(*scenes, strict=True), strict=True)
        )
        points, state = np.stack([random, reference], axis=1), sim.task.critic_state(sim.state)
        return Moment(points, body, state, reward, sim.success | sim.out_of_time)

    def _look(self, world: int) -> list[Array]:
        sim, rng, preprocess = self.sim, self._rngs[world], self.settings.preprocess
        joints, scenes = sim.state.joints[world], []
        for camera, aligner in enumerate(self._aligners[world]):
            cloud = deproject(sim.capture(world, camera), sim.sensor.intrinsics)
            seen = segment(cloud, preprocess, rng)
            if aligner.base_from_camera is None:
                scenes.append(aligner.align(seen, summarise(seen, preprocess, rng), joints).points)
            else:
                scenes.append(aligner.scene_points(seen, aligner.base_from_camera, joints))
        return scenes
