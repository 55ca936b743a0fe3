"""The evaluation protocol. The agent gets one frame, its intrinsics and the joints."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field

from manivid3d_core.bundles import locate_for
from manivid3d_core.compute import keep_freed_memory
from manivid3d_core.errors import InputError
from manivid3d_core.settings import Settings
from manivid3d_description.layout import Layout
from manivid3d_description.model import Robot
from manivid3d_description.render import render_depth
from manivid3d_description.stored import fingerprint
from manivid3d_perception.pipeline import Percept
from manivid3d_policy.agent import open_policy
from manivid3d_policy.bundle import AnyBundle, Bundle
from manivid3d_sim.batch import BatchSim, Camera, Purpose, episode_rng
from manivid3d_sim.evaluation.players import CloudPlayers, ColourPlayers
from manivid3d_sim.evaluation.rates import success_rate
from manivid3d_sim.scenes import scene_parts
from manivid3d_sim.sensors.views import find_views
from manivid3d_sim.task import Task, find_task

MISHAPS = ("moved_other", "touched_other", "touched_itself")
"""The flags of `BatchSim` that an evaluation reports, in scenes that have other objects."""

_BATCH = 20
_SECTORS = (0, 30, 60, 90, 120, 150, 180)


class EvalSettings(Settings):
    views: str = "paper"
    yaw: float | None = Field(None, ge=0, le=180)
    """Degrees to either side of the reference camera, in place of the family's range."""
    scene: str = "clean"
    instances: bool = False
    """Use the task's other objects, which training never sees, one for each batch in turn."""
    blind: bool = False
    """After alignment, swap the points that are not the robot's for another episode's."""
    episodes: int = Field(100, ge=1, le=1_000_000)
    seed: int = Field(0, ge=0, lt=2**32)
    backend: str = "mujoco"
    robot_model: Path | None = None
    """A URDF or MJCF file whose visual shapes the camera sees in place of the robot's own."""


@dataclass
class Episode:
    index: int
    yaw_degrees: float
    """Of the camera's last place."""
    success: bool = False
    seconds: float = 0.0
    refused_frames: int = 0
    object_seen: bool = False
    frames: int = 0
    pose_error: float | None = None
    """Metres by which accepted camera poses misplace the tool, on average."""
    moved_other: bool | None = None
    touched_other: bool | None = None
    touched_itself: bool | None = None

    def judge(self, sim: BatchSim, world: int) -> None:
        """Take the outcome so far from the world in which the episode runs."""
        self.success = bool(sim.success[world])
        self.seconds = round(float(sim.seconds[world]), 2)
        for name in MISHAPS if any(sim.extras) else ():
            setattr(self, name, bool(getattr(sim, name)[world]))


def evaluate(
    task: str,
    policy: Path | None,
    settings: EvalSettings,
    on_episodes: Callable[[int], object] = lambda _: None,
    layout: Layout | None = None,
) -> dict[str, Any]:
    """Run the episodes of a seed with a bundle, or with the shipped one, and count them all.

    A `layout` takes the place of the one that the policy was trained with.
    """
    _task_of(task, None, None, settings, 0)
    scene_parts(settings.scene)
    bundle = open_policy(locate_for(task, policy))
    if layout:
        layout = layout.for_policy(bundle.settings.layout, str(policy or task))
        bundle = replace(bundle, settings=bundle.settings.model_copy(update={"layout": layout}))
    episodes: list[Episode] = []
    for indices in batches(settings):
        episodes += run_batch(bundle, settings, indices)
        on_episodes(len(indices))
    return outcome(task, settings, episodes)


def batches(settings: EvalSettings) -> list[range]:
    """The episodes that run side by side. Batches may run in any order, on any machine."""
    every = range(settings.episodes)
    return [every[first : first + _BATCH] for first in every[::_BATCH]]


def run_batch(bundle: AnyBundle, settings: EvalSettings, indices: range) -> list[Episode]:
    """One of `batches`."""
    keep_freed_memory()
    torch.set_num_threads(1)
    # A blind episode borrows from its batch, which is therefore always whole.
    played = range(indices.start, indices.start + _BATCH) if settings.blind else indices
    return run_episodes(bundle, settings, played)[: len(indices)]


def outcome(task: str, settings: EvalSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
    """An evaluation's result, from the episodes of all its batches in order."""
    return {"task": task, **settings.model_dump(mode="json"), **summary(episodes)}


def run_episodes(
    bundle: AnyBundle,
    settings: EvalSettings,
    indices: Sequence[int],
    on_step: Callable[[BatchSim, Mapping[int, Percept]], object] | None = None,
) -> list[Episode]:
    """Some episodes, side by side. Each depends on its index and the seed, not on the others."""
    objects = isinstance(bundle, Bundle) and bundle.settings.align.show == "objects"
    if settings.blind and not objects:
        raise InputError("the blind control swaps objects, and this policy sees the arm with them")
    worlds, views = range(len(indices)), find_views(settings.views)
    task = _task_of(bundle.task, bundle.settings.layout, bundle.robot, settings, indices[0])
    sim = BatchSim(
        task,
        len(worlds),
        views if settings.yaw is None else views.at_yaw(settings.yaw),
        bundle.settings.control,
        backend=settings.backend,
        robot_model=settings.robot_model,
        strict=True,
        scene=settings.scene,
    )
    rngs = [episode_rng(Purpose.EVALUATION, settings.seed, index) for index in indices]
    sim.reset(worlds, rngs)
    players = (
        CloudPlayers(sim, bundle, settings.blind)
        if isinstance(bundle, Bundle)
        else ColourPlayers(sim, bundle, rngs)
    )
    episodes, running = [Episode(index, 0.0) for index in indices], list(worlds)
    while running:
        for world, refused in zip(running, players.act(running), strict=True):
            episode = episodes[world]
            episode.object_seen = episode.object_seen or _object_in_sight(sim, world)
            episode.refused_frames += refused
            episode.frames += 1
        if on_step:
            on_step(sim, players.percepts)
        sim.step(players.actions)
        for world in running:
            episodes[world].yaw_degrees = round(math.degrees(sim.views[world].yaw), 1)
            episodes[world].judge(sim, world)
        running = [w for w in running if not (episodes[w].success or sim.out_of_time[w])]
    for episode, known in zip(episodes, players.errors, strict=True):
        episode.pose_error = round(float(np.mean(known)), 4) if known else None
    return episodes


def summary(episodes: Sequence[Episode]) -> dict[str, Any]:
    """Counts, the 95% Wilson interval, success by absolute yaw, and every failed episode."""
    successes = [episode for episode in episodes if episode.success]
    everyone, winners = (
        np.histogram([abs(episode.yaw_degrees) for episode in group], _SECTORS)[0].tolist()
        for group in (episodes, successes)
    )
    return {
        "episodes": len(episodes),
        **success_rate(len(successes), len(episodes)),
        "median_seconds": float(np.median([e.seconds for e in successes])) if successes else None,
        "never_visible": sum(not episode.object_seen for episode in episodes) / len(episodes),
        **{name: _share([getattr(e, name) for e in episodes]) for name in MISHAPS},
        "by_yaw": [
            {"degrees": list(_SECTORS[i : i + 2]), "episodes": count, "successes": winners[i]}
            for i, count in enumerate(everyone)
            if count
        ],
        "failures": [asdict(episode) for episode in episodes if not episode.success],
    }


def _share(flags: Sequence[bool | None]) -> float | None:
    return None if None in flags else sum(map(bool, flags)) / len(flags)


def _task_of(
    name: str, layout: Layout | None, robot: Robot | None, settings: EvalSettings, episode: int
) -> Task:
    task = find_task(name, layout, robot)
    if not settings.instances:
        return task
    if not (others := task.instances()):
        raise InputError(f"{name} has no other object instances")
    other = others[episode // _BATCH % len(others)]
    # A user's task may make its instances on its own robot.
    on_robot = fingerprint(other.robot_model) == fingerprint(task.robot_model)
    return other if on_robot else type(other)(other.layout, task.robot_model)


def _object_in_sight(sim: BatchSim, world: int) -> bool:
    solids, pose = sim.seen(world), sim.base_from_camera[world, Camera.RANDOM]
    own = np.isin(sim.objects_seen(world), range(len(sim.task.props)))
    stage, lens = sim.stages[world], sim.intrinsics(world)
    whole, bare = (
        render_depth(
            stage.around(part), pose, lens, np.empty(stage.sensor.shape, np.float32), stage.floor
        )
        for part in (solids, solids.only(~own))
    )
    return bool((whole != bare).any())
