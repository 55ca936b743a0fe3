"""A task's scripted expert, and two controls, under the evaluation protocol. None sees an image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.settings import Settings
from manivid3d_description.solids import Solids
from manivid3d_motion.actions import ControlSettings
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.evaluation.protocol import MISHAPS, Episode, summary
from manivid3d_sim.scenes import Stage
from manivid3d_sim.task import Task

BATCH = 20  # episodes that run side by side
_REPORTED = ("episodes", "successes", "success_rate", "ci95", "median_seconds", *MISHAPS)


class ExpertSettings(Settings):
    driver: Literal["expert", "idle", "random"] = "expert"
    """The task's script; no motion, with the grip as it began; or uniform actions."""
    episodes: int = Field(100, ge=1, le=100_000)
    seed: int = Field(0, ge=0, lt=2**32)
    views: str = "orbit"
    scene: str = "clean"
    backend: str = "mujoco"


class Snapshot(NamedTuple):
    """One world between two actions: enough to draw it later."""

    solids: Solids
    base_from_camera: Array
    """(2, 4, 4), indexed by `Camera`."""
    joints: Array


@dataclass
class Rollout:
    """One episode of T actions and rewards, between T + 1 instants."""

    outcome: Episode
    stage: Stage
    rng: np.random.Generator
    """The episode's own generator, from which its cameras' noise has yet to be drawn."""
    instants: list[Snapshot] = field(default_factory=list)
    actions: list[Array] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)


def measure(
    task: Task,
    control: ControlSettings,
    settings: ExpertSettings,
    on_episodes: Callable[[int], object] = lambda _: None,
) -> dict[str, Any]:
    """The driver's rate on the episodes that `eval` would run with that seed."""
    outcomes: list[Episode] = []
    every = range(settings.episodes)
    for first in every[::BATCH]:
        played = play(task, control, settings, Purpose.EVALUATION, every[first : first + BATCH])
        outcomes += [rollout.outcome for rollout in played]
        on_episodes(len(played))
    return tally(task, settings, outcomes)


def tally(task: Task, settings: ExpertSettings, outcomes: Sequence[Episode]) -> dict[str, Any]:
    """A result with `eval`'s counts, and the indices of the episodes that failed."""
    counts = summary(outcomes)
    return {
        "task": task.name,
        **settings.model_dump(),
        **{key: counts[key] for key in _REPORTED},
        "failures": [outcome.index for outcome in outcomes if not outcome.success],
    }


def play(
    task: Task,
    control: ControlSettings,
    settings: ExpertSettings,
    purpose: Purpose,
    indices: Sequence[int],
) -> list[Rollout]:
    """Some episodes, side by side. Each depends on its index and the seed, not on the others."""
    if settings.driver == "expert" and not task.has_expert:
        raise InputError(f"{task.name} has no scripted expert; its class can define `expert`")
    running = list(range(len(indices)))
    sim = BatchSim(
        task,
        len(running),
        settings.views,
        control,
        backend=settings.backend,
        strict=True,
        scene=settings.scene,
    )
    rngs = [episode_rng(purpose, settings.seed, index) for index in indices]
    sim.reset(running, rngs)
    drive = _driver(settings.driver, sim, rngs)
    rollouts = [
        Rollout(Episode(index, 0.0), sim.stages[world], rngs[world], [_snapshot(sim, world)])
        for world, index in enumerate(indices)
    ]
    while running:
        actions = drive().astype(np.float32)  # as they are stored, so that a replay is exact
        rewards = sim.step(actions)
        for world in running:
            rollout = rollouts[world]
            rollout.instants.append(_snapshot(sim, world))
            rollout.actions.append(actions[world])
            rollout.rewards.append(float(rewards[world]))
            rollout.outcome.judge(sim, world)
        running = [w for w in running if not (sim.success[w] or sim.out_of_time[w])]
    return rollouts


def _driver(name: str, sim: BatchSim, rngs: Sequence[np.random.Generator]) -> Callable[[], Array]:
    if name == "expert":
        return sim.expert_actions
    if name == "idle":
        resting = sim.control.resting(sim.state.tool)
        return lambda: resting
    own = [rng.spawn(1)[0] for rng in rngs]
    return lambda: np.array([rng.uniform(-1, 1, sim.control.size) for rng in own])


def _snapshot(sim: BatchSim, world: int) -> Snapshot:
    cameras, joints = sim.base_from_camera[world], sim.state.joints[world]
    return Snapshot(sim.seen(world), cameras.copy(), joints.copy())
