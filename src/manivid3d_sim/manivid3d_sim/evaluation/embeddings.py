"""Embeddings from a policy's two heads, of the same motions seen by several cameras at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from manivid3d_core.arrays import Array
from manivid3d_core.compute import keep_freed_memory, parallel_map
from manivid3d_core.errors import InputError
from manivid3d_motion.actions import resting_action
from manivid3d_perception.camera import Frame
from manivid3d_policy.agent import agent_for
from manivid3d_policy.bundle import Bundle
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.sensors.views import View
from manivid3d_sim.task import find_task

HEADS = ("invariant", "dependent")
_NOISE = 0.3  # share of a full action; without noise the tool's position would reveal the object's
_CHUNK_POINTS = 50_000  # points in one pass through the encoder


@dataclass(frozen=True)
class Embeddings:
    """A row for each frame on which the agent would have asked its actor."""

    driver: str
    """What moved the arm: `expert`, or `random` in a task that has none."""
    frames: int
    """The number of frames taken, including those that were refused or showed no object yet."""
    heads: dict[str, Array]
    """(F, features) embeddings."""
    episode: Array
    step: Array
    yaw: Array
    """(F,) radians."""
    object: Array
    """(F, 3) metres in the base frame, of the task's first object."""
    tool: Array
    """(F, 3), likewise."""

    @classmethod
    def joined(cls, parts: Sequence["Embeddings"]) -> "Embeddings":
        heads = {head: np.concatenate([part.heads[head] for part in parts]) for head in HEADS}
        names = ("episode", "step", "yaw", "object", "tool")
        columns = (np.concatenate([getattr(part, name) for part in parts]) for name in names)
        return cls(parts[0].driver, sum(part.frames for part in parts), heads, *columns)


def has_heads(bundle: Bundle) -> bool:
    return all(hasattr(getattr(bundle.actor, "encoder", None), head) for head in HEADS)


class _Camera:
    """One still camera, with the bundle's own perception and memory."""

    def __init__(self, bundle: Bundle, world: int, view: View, rng: np.random.Generator) -> None:
        self.world, self.view, self._rng = world, view, rng
        self._pose = view.base_from_camera(bundle.robot)
        self._agent = agent_for(bundle)

    def look(self, sim: BatchSim, previous: Array) -> tuple[Array, Array] | None:
        """The actor's points and body, unless the agent would hold or scout."""
        agent, world, state, own = self._agent, self.world, sim.state, [self.world]
        depth = sim.stages[world].capture(sim.seen(world), self._pose, self._rng)
        image = sim.image(world, self._pose)
        frame = Frame.from_depth(depth, sim.intrinsics(world), sim.seconds[world], image)
        if not (scene := agent.perceive(frame, state.joints[world], self._pose).scene):
            return None
        seen = agent.observer.observe([scene], state.tool[own], previous[own], state.joints[own])
        return None if agent.must_scout else (seen[0][0], seen[1][0])


def embed_episodes(
    bundle: Bundle,
    seed: int,
    indices: Sequence[int],
    views: Callable[[np.random.Generator], Sequence[View]],
) -> Embeddings:
    """Embed some evaluation episodes. The policy never acts, so all policies see the same states.

    `views` gives an episode's cameras, from a generator of that episode's.
    """
    if not has_heads(bundle):
        raise InputError(f"a {bundle.agent} policy has no invariant and view-dependent heads")
    keep_freed_memory()
    torch.set_num_threads(1)
    task, running = (
        find_task(bundle.task, bundle.settings.layout, bundle.robot),
        list(range(len(indices))),
    )
    rate = bundle.settings.control.rate  # The rate sets the time between stacked frames.
    sim = BatchSim(task, len(indices), control=task.control.updated({"rate": rate}))
    rngs = [episode_rng(Purpose.EVALUATION, seed, index) for index in indices]
    sim.reset(running, rngs)
    cameras = [
        _Camera(bundle, world, view, rng.spawn(1)[0])
        for world, rng in enumerate(rngs)
        for view in views(rng.spawn(1)[0])
    ]
    actions, frames, step = resting_action(sim.state.tool), 0, 0
    inputs: list[tuple[Array, Array]] = []
    truths: list[list[float]] = []
    while cameras:
        places = np.hstack(
            [sim.state.props[task.props[0].name].position, sim.state.gripper.position]
        )
        looks = parallel_map(lambda camera, previous=actions: camera.look(sim, previous), cameras)  # type: ignore[misc]
        for camera, seen in zip(cameras, looks, strict=True):
            if seen:
                inputs.append(seen)
                truths.append([indices[camera.world], step, camera.view.yaw, *places[camera.world]])
        noise = np.array([rng.normal(size=sim.control.size) for rng in rngs])
        actions = np.clip(
            sim.expert_actions() + _NOISE * noise if task.has_expert else noise, -1, 1
        )
        sim.step(actions)
        frames, step = frames + len(cameras), step + 1
        cameras = [
            camera for camera in cameras if not (sim.success | sim.out_of_time)[camera.world]
        ]
    rows, driver = np.reshape(truths, (-1, 9)), "expert" if task.has_expert else "random"
    episode, steps = rows[:, :2].astype(int).T
    heads = _embed(bundle, inputs)
    return Embeddings(driver, frames, heads, episode, steps, rows[:, 2], rows[:, 3:6], rows[:, 6:])


def _embed(bundle: Bundle, inputs: Sequence[tuple[Array, Array]]) -> dict[str, Array]:
    encoder, none = bundle.actor.encoder, np.empty((0, bundle.settings.network.features), "float32")
    parts = {head: [none] for head in HEADS}
    size = max(_CHUNK_POINTS // len(inputs[0][0]), 1) if inputs else 1
    for first in range(0, len(inputs), size):
        points, body = map(np.stack, zip(*inputs[first : first + size], strict=True))
        with torch.inference_mode():
            shared = encoder(torch.from_numpy(points), torch.from_numpy(body))
            for head in HEADS:
                parts[head].append(getattr(encoder, head)(shared).numpy())
    return {head: np.concatenate(parts[head]) for head in HEADS}
