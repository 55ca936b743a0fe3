"""The demo: a policy at work while its only camera circles the table, as an animation."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from manivid3d.demo.panels import Painter
from manivid3d_core.bundles import locate_for
from manivid3d_core.storage import write_atomically
from manivid3d_policy.agent import agent_for, open_bundle
from manivid3d_sim.batch import BatchSim, Camera, Purpose, episode_rng
from manivid3d_sim.task import find_task
from manivid3d_sim.views import View

_SECONDS_PER_LAP = 6.5


def circling(seconds: float) -> View:
    """A path through the `orbit` views that also rises, falls and rolls."""
    turn = 2 * np.pi * seconds / _SECONDS_PER_LAP
    elevation, roll = 36 + 12 * np.sin(2 * turn), 12 * np.sin(3 * turn)
    return View(turn, np.radians(elevation), np.radians(roll), distance=1.05)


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
    agent = agent_for(open_bundle(locate_for(task_name, policy)))
    task = find_task(task_name, agent.bundle.settings.layout)
    torch.set_num_threads(1)
    sim = BatchSim(task, 1, control=agent.control.settings, strict=True)
    painter, rate = Painter(sim), agent.control.settings.rate
    frames: list[Any] = []
    successes = 0
    for episode in range(episodes):
        sim.reset([0], [episode_rng(Purpose.EVALUATION, seed, episode)])
        agent.reset()
        while True:
            sim.move_camera(0, circling(len(frames) / rate))
            depth, joints = sim.capture(0), sim.state.joints[0]
            seen = {"depth": depth, "intrinsics": sim.sensor.intrinsics, "joints": joints}
            if agent.bundle.settings.align.pose == "true":
                seen["base_from_camera"] = sim.base_from_camera[0, Camera.RANDOM]
            action = agent.act(seen)
            assert agent.alignment is not None
            successes += bool(sim.success[0])
            frames.append(
                painter.paint(depth, agent.alignment, f"{successes} of {episode + 1} done")
            )
            if sim.success[0] or sim.out_of_time[0]:
                break
            sim.step(action[None])
        on_episode(1)
    gif = io.BytesIO()
    frames[0].save(
        gif, "GIF", save_all=True, append_images=frames[1:], duration=1000 / rate, loop=0
    )
    write_atomically(out, gif.getvalue())
    return {"out": str(out), "episodes": episodes, "successes": successes, "frames": len(frames)}
