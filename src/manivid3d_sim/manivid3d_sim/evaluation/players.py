"""One agent in each world of a batch, given only what the evaluation protocol allows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import parallel_map
from manivid3d_core.transforms import invert
from manivid3d_perception.pipeline import Percept
from manivid3d_perception.scene import Scene
from manivid3d_perception.scene.goal import roles_for
from manivid3d_policy.agent import agent_for
from manivid3d_policy.bundle import Bundle, ColourBundle
from manivid3d_sim.batch import BatchSim, Camera
from manivid3d_sim.sensors.colour import ColourCamera
from manivid3d_sim.sensors.pointing import goal_for


class Players(ABC):
    def __init__(self, sim: BatchSim) -> None:
        self._sim = sim
        self.actions = np.zeros((sim.worlds, sim.control.size))
        self.percepts: dict[int, Percept] = {}
        """Of the worlds that last acted, if their agents align."""
        self.errors: list[list[float]] = [[] for _ in range(sim.worlds)]
        """Metres by which each accepted camera pose misplaced the tool."""

    @abstractmethod
    def act(self, worlds: Sequence[int]) -> list[bool]:
        """Fill in those worlds' `actions`; whether each agent refused its frame."""


class CloudPlayers(Players):
    """If `blind`, each agent gets the objects of the world before its own."""

    def __init__(self, sim: BatchSim, bundle: Bundle, blind: bool) -> None:
        super().__init__(sim)
        self._agents = [agent_for(bundle) for _ in range(sim.worlds)]
        for world, agent in enumerate(self._agents):
            agent.reset(**goal_for(sim, world, roles_for(bundle.settings.align)))
        self._nothing = Scene((np.empty((0, 3)),) * bundle.settings.align.slots)
        self._scenes = [self._nothing] * sim.worlds
        self._pose, self._blind = bundle.settings.align.pose, blind

    def act(self, worlds: Sequence[int]) -> list[bool]:
        self.percepts = dict(zip(worlds, parallel_map(self._perceive, worlds), strict=True))
        for world, (_, own) in self.percepts.items():
            shown = self._scenes[world - self._blind].objects
            scene = own and replace(own, objects=shown)
            self.actions[world] = self._agents[world].decide(scene, self._sim.state.joints[world])
        return [not found.aligned for found, _ in self.percepts.values()]

    def _perceive(self, world: int) -> Percept:
        sim = self._sim
        frame = sim.frame(world)
        truth = sim.base_from_camera[world, Camera.RANDOM]
        told = truth if self._pose == "true" else None
        found, scene = self._agents[world].perceive(frame, sim.state.joints[world], told)
        if found.aligned and self._pose != "camera":
            tool = np.append(sim.state.gripper.position[world], 1)
            misplaced = found.base_from_camera @ invert(truth) @ tool
            self.errors[world].append(math.dist(misplaced, tool))
        self._scenes[world] = scene or self._nothing
        return Percept(found, scene)


class ColourPlayers(Players):
    """`rngs` are the episodes' own."""

    def __init__(
        self, sim: BatchSim, bundle: ColourBundle, rngs: Sequence[np.random.Generator]
    ) -> None:
        super().__init__(sim)
        self.agents = [bundle.new_agent() for _ in range(sim.worlds)]
        self._camera = ColourCamera(sim)
        self._camera.reset(range(sim.worlds), rngs)

    def observe(self, world: int) -> dict[str, Array]:
        sim = self._sim
        images = {"image": self._camera.capture(world), "depth": sim.capture(world)}
        return images | {"intrinsics": sim.intrinsics(world), "joints": sim.state.joints[world]}

    def act(self, worlds: Sequence[int]) -> list[bool]:
        self.actions[list(worlds)] = parallel_map(self._act, worlds)
        return [bool(self.agents[world].holding) for world in worlds]

    def _act(self, world: int) -> Array:
        return np.asarray(self.agents[world].act(self.observe(world)))
