"""Training episodes as colour images, and the replay that keeps them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from manivid3d_baselines.images.framing import History, body_of, framed, stacked, window
from manivid3d_baselines.images.settings import ImageSettings
from manivid3d_core.arrays import Array
from manivid3d_core.compute import parallel_map
from manivid3d_policy.learning.replay_buffer import Ring
from manivid3d_sim.batch import BatchSim, Camera
from manivid3d_sim.sensors.colour import ColourCamera
from manivid3d_sim.task import Task
from manivid3d_sim.training.collector import Episodes


@dataclass(frozen=True)
class Sight:
    """B worlds at one time: a `Moment`, with images for its clouds."""

    images: Array
    """(B, cameras, channels, S, S) uint8, each `stacked`."""
    body: Array
    state: Array
    reward: Array
    last: Array


class ImageReplay(Ring[Sight]):
    kind, stacks = Sight, ("images",)

    def _newest(self, stacks: Array) -> Array:
        return stacks[:, :, : stacks.shape[2] - 3 * (self._frames - 1)]

    def _stacked(self, frames: Array) -> Array:
        return np.stack([stacked(frames[:, :, camera]) for camera in range(frames.shape[2])], 1)


class FramingCamera(ColourCamera):
    """Gives what an agent would make of the camera's images, but draws only that part."""

    def __init__(self, sim: BatchSim, settings: ImageSettings) -> None:
        super().__init__(sim)
        self._settings = settings

    def frame(self, world: int, pose: Array, rng: np.random.Generator | None = None) -> Array:
        """From a (4, 4) `base_from_camera`. Only depth has noise, for which it needs `rng`."""
        sim, stage, depth = self._sim, self._sim.stages[world], None
        part, lens = window(sim.intrinsics(world), stage.sensor.shape, self._settings)
        if self._settings.depth and rng:
            depth = stage.capture(sim.seen(world), pose, rng)[part]
        return framed(self.capture(world, pose, part), lens, self._settings, depth)

    def circled(self, world: int, degrees: float) -> Array:
        """RL3D's Eq. 6: the pose of the world's camera, that far along its level circle."""
        view = self._sim.views[world]
        return replace(view, yaw=view.yaw + np.radians(degrees)).base_from_camera(self._sim.robot)


class ImageCollector(Episodes[Sight]):
    def __init__(self, task: Task, settings: Any, episodes: int = 0) -> None:
        super().__init__(task, settings, episodes, looks=True)
        self.strength = 1.0
        """The share of the scenes' variety that new episodes get."""
        self._settings, self._camera = settings, FramingCamera(self.sim, settings.image)
        self._histories = [History(settings.image, settings.worlds) for _ in settings.cameras]
        self._rngs: dict[int, np.random.Generator] = {}

    def start(self, strength: float) -> None:
        self.widen(strength)
        self._start()

    def widen(self, strength: float) -> None:
        self.strength = strength
        self.sim.stager.clean_share = 1 - strength * (1 - self._settings.clean_share)

    def _forget(self, worlds: list[int], rngs: list[np.random.Generator]) -> None:
        self._camera.reset(worlds, rngs, self.strength * self._settings.variety)
        self._rngs.update(zip(worlds, rngs, strict=True))
        for history in self._histories:
            history.reset(worlds)

    def _observe(self, previous: Array, reward: Array) -> Sight:
        sim = self.sim
        frames = np.stack(parallel_map(self._look, range(sim.worlds), sim.threads), 1)
        stacks = [history.add(new) for history, new in zip(self._histories, frames, strict=True)]
        body, state = body_of(sim.robot, sim.state.tool, previous), sim.task.critic_state(sim.state)
        return Sight(np.stack(stacks, 1), body, state, reward, self.over)

    def _look(self, world: int) -> Array:
        rng, frames = self._rngs[world], []
        for name in self._settings.cameras:
            if name == "dynamic":
                pose = self._camera.circled(world, rng.uniform(0, self._settings.phi))
            else:
                pose = self.sim.base_from_camera[world, Camera[name.upper()]]
            frames.append(self._camera.frame(world, pose, rng))
        return np.stack(frames)
