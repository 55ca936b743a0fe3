"""The demo: a policy at work while its only camera circles the table, as an animation."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Image

from manivid3d.demo.colour import colour_episode
from manivid3d.demo.panels import Painter, circling, write_gif
from manivid3d_core.bundles import locate_for
from manivid3d_policy.agent import agent_for, open_policy
from manivid3d_policy.bundle import Bundle
from manivid3d_sim.batch import BatchSim, Camera, Purpose, episode_rng
from manivid3d_sim.task import find_task


def make_demo(
    task_name: str,
    policy: Path | None,
    out: Path,
    episodes: int,
    seed: int,
    on_episode: Callable[[int], object] = lambda _: None,
) -> dict[str, Any]:
    """Run episodes in real time, and write them to the GIF file `out`."""
    find_task(task_name)
    bundle = open_policy(locate_for(task_name, policy))
    task = find_task(task_name, bundle.settings.layout, bundle.robot)
    control = bundle.settings.control
    torch.set_num_threads(1)
    views = "orbit" if isinstance(bundle, Bundle) else bundle.views
    sim = BatchSim(task, 1, views, control, strict=True)
    frames: list[Image] = []
    painter, successes = Painter(sim, all(prop.colour for prop in sim.props)), 0
    for episode in range(episodes):
        sim.reset([0], [rng := episode_rng(Purpose.EVALUATION, seed, episode)])
        if isinstance(bundle, Bundle):
            frames += _cloud_episode(sim, bundle, painter, len(frames), successes, episode)
        else:
            frames += colour_episode(sim, bundle, rng, successes, episode)
        successes += bool(sim.success[0])
        on_episode(1)
    write_gif(out, frames, control.rate)
    return {"out": str(out), "episodes": episodes, "successes": successes, "frames": len(frames)}


def _cloud_episode(
    sim: BatchSim, bundle: Bundle, painter: Painter, shown: int, successes: int, episode: int
) -> list[Image]:
    """The camera goes on from where it stood after the `shown` frames."""
    agent, frames = agent_for(bundle), list[Image]()
    while True:
        sim.move_camera(0, circling((shown + len(frames)) / bundle.settings.control.rate))
        depth, joints = sim.capture(0), sim.state.joints[0]
        seen = {"depth": depth, "intrinsics": sim.sensor.intrinsics, "joints": joints}
        seen |= {} if (image := sim.image(0)) is None else {"image": image}
        if bundle.settings.align.pose == "true":
            seen["base_from_camera"] = sim.base_from_camera[0, Camera.RANDOM]
        action = agent.act(seen)
        assert agent.percept is not None
        score = f"{successes + bool(sim.success[0])} of {episode + 1} done"
        frames.append(painter.paint(depth, agent.percept, score))
        if sim.success[0] or sim.out_of_time[0]:
            return frames
        sim.step(action[None])
