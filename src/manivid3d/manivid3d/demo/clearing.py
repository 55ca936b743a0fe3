"""`demo pick`: the arm clears a table into a box, while its only camera circles it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from manivid3d.demo.panels import Painter, circling, write_gif
from manivid3d_policy.pick.agent import PickAgent
from manivid3d_sim.backends.base import TICK
from manivid3d_sim.batch import Purpose, episode_rng
from manivid3d_sim.grasping.clearing import in_box, table_to_clear
from manivid3d_sim.sensors.depth import DepthSensor

_THINGS = 4
_SLOWER = 4  # than the other demos' camera, since a look is better from one place
_FASTER = 4  # than real time, at which the animation plays
_LONGEST = 100.0  # seconds of an episode


def make_clearing(
    policy: Path, out: Path, episodes: int, seed: int, on_episode: Callable[[int], object]
) -> dict[str, Any]:
    """Run episodes, and write them to the GIF file `out`."""
    torch.set_num_threads(1)
    agent, frames, cleared, successes = PickAgent.load(policy), [], 0, 0
    for episode in range(episodes):
        rng = episode_rng(Purpose.EVALUATION, seed, episode)
        sim = table_to_clear(agent.bundle.robot, _THINGS, DepthSensor(320, 320), rng)
        painter, tick = Painter(sim, own_colours=True), 0
        agent.reset(place=sim.state.props["0-box"].position[0] * (1, 1, 0), clear=True)
        while agent.outcome is None and sim.seconds[0] < _LONGEST:
            sim.move_camera(0, circling(sim.seconds[0] / _SLOWER))
            obs = {"depth": sim.capture(0), "intrinsics": sim.intrinsics(0)}
            targets = agent.targets(obs | {"joints": sim.state.joints[0]})
            if agent.percept and (tick % _FASTER == 0 or agent.outcome):
                said = f"{agent.outcome or agent.picker.arm.doing} ({_FASTER}x speed)"
                frames.append(painter.paint(obs["depth"], agent.percept, said))
            sim.glide(targets[None], round(1 / agent.rate / TICK))
            tick += 1
        cleared, successes = cleared + int(np.sum(in_box(sim))), successes + bool(in_box(sim).all())
        on_episode(1)
    write_gif(out, frames, agent.rate)
    counts = {"episodes": episodes, "successes": successes, "things": _THINGS * episodes}
    return {"out": str(out), **counts, "cleared": cleared, "frames": len(frames)}
