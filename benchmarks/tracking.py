"""The agent's time for a frame while it tracks a still camera, beside another checkout's.

    python benchmarks/tracking.py OTHER_CHECKOUT

It writes results/tracking/result.json. The two take turns, so that a busy machine slows both alike.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from start import ROOT, import_path, publish

ROUNDS = 5
EPISODES = 6
SETTLED = 6  # frames after which the camera has been found, and the first small motion is over


def measure() -> dict[str, float]:
    """Milliseconds in `act`, on 640×480 frames of whichever checkout is on the path."""
    import torch

    import manivid3d
    from manivid3d_core.compute import keep_freed_memory
    from manivid3d_sim.gym_env import TaskEnv

    torch.set_num_threads(1)
    keep_freed_memory()
    env = TaskEnv("cube-lift", "paper", "d435+room+clutter", width=640, height=480)
    agent, times = manivid3d.load("cube-lift"), []
    for seed in range(EPISODES):
        obs, episode, over = env.reset(seed=seed)[0], [], False
        agent.reset()
        while not over:
            started = time.perf_counter()
            action = agent.act(obs)
            episode.append(1e3 * (time.perf_counter() - started))
            obs, _, terminated, truncated, _ = env.step(action)
            over = terminated or truncated
        times.append(episode)
    tracked = [ms for episode in times for ms in episode[SETTLED:]]
    first = [episode[0] for episode in times]
    return {"tracked_ms": float(np.median(tracked)), "first_ms": float(np.median(first))}


def in_checkout(root: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        path = import_path(root, Path(scratch))
        output = subprocess.check_output(
            [sys.executable, __file__], env=os.environ | {"PYTHONPATH": path}
        )
    return {name: round(ms, 2) for name, ms in json.loads(output).items()}


def compare(other: Path) -> None:
    rounds = [{"ours": in_checkout(ROOT), "other": in_checkout(other)} for _ in range(ROUNDS)]
    ratio = np.median([each["ours"]["tracked_ms"] / each["other"]["tracked_ms"] for each in rounds])
    publish("tracking", other, {"ratio": round(float(ratio), 3), "rounds": rounds})


if __name__ == "__main__":
    if sys.argv[1:]:
        compare(Path(sys.argv[1]))
    else:
        print(json.dumps(measure()))
