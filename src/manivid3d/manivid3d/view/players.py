"""The two kinds of policy that the simulated cell runs, each with the scenes that suit it."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from manivid3d.view.cell import Goal, Outfit
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.registry import PICK
from manivid3d_perception.camera import Frame
from manivid3d_perception.io.aligned import named
from manivid3d_perception.pipeline import Percept
from manivid3d_perception.preprocess import preprocess
from manivid3d_policy.agent import agent_for, open_bundle
from manivid3d_policy.pick.bundle import PickBundle
from manivid3d_policy.pick.picker import Picker
from manivid3d_policy.pick.pipeline import PickPipeline
from manivid3d_policy.plan_sketch import Sketch, sketch_of
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.grasping.clearing import table_to_clear
from manivid3d_sim.sensors.depth import DepthSensor
from manivid3d_sim.task import find_task

_THINGS = 4  # on the table beside the box
_DRAWS = 10  # of a table, since a small arm's reach may have no room for the first
_RETRY = 10.0  # seconds of refused frames after which an idle agent starts afresh


class Progress(NamedTuple):
    outcome: str | None
    holding: str
    """Why the arm holds or, with an outcome, the reason for that."""
    doing: str = ""
    is_asking: bool = False
    chance: float = 0.0


class Player(ABC):
    """It gets only frames and joints. It perceives every frame, and acts during a goal."""

    rate: float

    @abstractmethod
    def stage(self, sensor: DepthSensor, rng: np.random.Generator) -> BatchSim:
        """A new world, whose clock starts at 0. The player forgets the one before."""

    @abstractmethod
    def perceive(self, frame: Frame, joints: Array) -> Percept: ...

    @abstractmethod
    def begin(self, goal: Goal) -> None: ...

    @abstractmethod
    def act(self, percept: Percept, joints: Array) -> tuple[Array, Progress]:
        """The (joints,) targets of one tick."""

    @abstractmethod
    def end(self) -> None: ...

    def confirm(self) -> None:
        """Allow the plan that it asks about."""

    def sketch(self) -> Sketch:
        return Sketch()


class _Picking(Player):
    def __init__(self, outfit: Outfit) -> None:
        bundle = PickBundle.load(outfit.bundle)
        self._bundle = bundle = replace(bundle, settings=bundle.settings.on_table(0.0))
        self._pipeline = PickPipeline(bundle.viewnet, bundle.settings.align, retries=True)
        self._picker, self.rate = Picker(bundle, self._pipeline), bundle.settings.control.rate
        self._picker.warm_up()

    def stage(self, sensor: DepthSensor, rng: np.random.Generator) -> BatchSim:
        for _ in range(_DRAWS):
            with suppress(InputError):
                sim = table_to_clear(self._bundle.robot, _THINGS, sensor, rng)
                break
        else:
            sim = table_to_clear(self._bundle.robot, 1, sensor, rng)
        self._pipeline.hand.let_go()
        self._pipeline.reset()
        return sim

    def perceive(self, frame: Frame, joints: Array) -> Percept:
        return self._pipeline.perceive(preprocess(frame, self._bundle.settings.preprocess), joints)

    def begin(self, goal: Goal) -> None:
        pick, place = named(goal.pick, goal.place)
        self._picker.begin(pick, place, goal.clear, ask=True)

    def act(self, percept: Percept, joints: Array) -> tuple[Array, Progress]:
        picker = self._picker
        targets, plan = picker.step(percept, joints), picker.script.pick
        why, chance = picker.reason or picker.fault, plan.chance if plan else 0.0
        return targets, Progress(picker.outcome, why, picker.arm.doing, picker.is_asking, chance)

    def end(self) -> None:
        self._pipeline.choose()

    def confirm(self) -> None:
        self._picker.confirm()

    def sketch(self) -> Sketch:
        return sketch_of(self._picker)


class _Learned(Player):
    def __init__(self, outfit: Outfit) -> None:
        self._agent = agent = agent_for(open_bundle(outfit.bundle))
        self._task = find_task(outfit.task, agent.bundle.settings.layout, outfit.robot)
        self.rate, self._refused = agent.rate, 0
        agent.warm_up()

    def stage(self, sensor: DepthSensor, rng: np.random.Generator) -> BatchSim:
        control = self._agent.bundle.settings.control
        sim = BatchSim(self._task, 1, "orbit", control, sensor, threads=1)
        sim.reset([0], [rng])
        self._agent = agent_for(self._agent.bundle)
        return sim

    def perceive(self, frame: Frame, joints: Array) -> Percept:
        if self._refused > _RETRY * self.rate and not self._agent.holding:
            self.end()
        percept = self._agent.perceive(frame, joints)
        self._refused = (self._refused + 1) * (percept.scene is None)
        return percept

    def begin(self, goal: Goal) -> None:
        self._agent.reset(*named(goal.pick, goal.place))
        self._refused = 0

    def act(self, percept: Percept, joints: Array) -> tuple[Array, Progress]:
        agent = self._agent
        targets = agent.control.targets(joints, agent.decide(percept.scene, joints))
        return targets, Progress(agent.outcome, agent.holding)

    def end(self) -> None:
        self.begin(Goal(0))


def player_for(outfit: Outfit) -> Player:
    return _Picking(outfit) if outfit.task == PICK else _Learned(outfit)
