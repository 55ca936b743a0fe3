"""What the scene and its guard cost: time from frame to command, and memory over an hour.

    python benchmarks/scene_cost.py time OTHER_CHECKOUT    # of a commit without them
    python benchmarks/scene_cost.py memory

They write results/scene/time.json and memory.json. Both checkouts get the same recorded frames,
and take turns, so that a busy machine slows both alike.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from start import import_path

ROOT = Path(__file__).resolve().parents[1]
ROUNDS = 3
EPISODES = 10
SETTLED = 6  # frames after which the camera has been found, and the first small motion is over
SCENE = "d435+room+clutter+anywhere"
HOUR = 36_000  # frames at 10 Hz
SAMPLES = 12  # of the memory
STILL_EPISODES = 20  # after which the camera is moved


def record(folder: Path) -> None:
    """The shipped policy's own episodes, at 640×480."""
    import manivid3d
    from manivid3d_sim.gym_env import TaskEnv

    env = TaskEnv("cube-lift", "paper", SCENE, width=640, height=480)
    agent = manivid3d.load("cube-lift")
    for seed in range(EPISODES):
        frames, over = [env.reset(seed=seed)[0]], False
        agent.reset()
        while not (over or agent.outcome):
            obs, _, terminated, truncated, _ = env.step(agent.act(frames[-1]))
            frames.append(obs)
            over = terminated or truncated
        np.savez(folder / str(seed), **{key: [obs[key] for obs in frames] for key in frames[0]})


def replay(folder: Path) -> dict[str, float]:
    """CPU milliseconds in `targets`, of whichever checkout is on the path."""
    import torch

    import manivid3d
    from manivid3d_core.compute import keep_freed_memory

    torch.set_num_threads(1)
    keep_freed_memory()
    agent, times = manivid3d.load("cube-lift"), []
    for file in sorted(folder.glob("*.npz")):
        stored = dict(np.load(file))
        agent.reset()
        for step, row in enumerate(zip(*stored.values(), strict=True)):
            started = time.thread_time()
            agent.targets(dict(zip(stored, row, strict=True)))
            if step >= SETTLED and not agent.holding:
                times.append(1e3 * (time.thread_time() - started))
    median, high = np.percentile(times, (50, 95)).round(2).tolist()
    mean = round(float(np.mean(times)), 2)
    return {"frames": len(times), "median_ms": median, "mean_ms": mean, "p95_ms": high}


def in_checkout(root: Path, frames: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        env = os.environ | {"PYTHONPATH": import_path(root, Path(scratch))}
        output = subprocess.check_output([sys.executable, __file__, "replay", frames], env=env)
    return dict(json.loads(output))


def compare(other: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        record(frames := Path(scratch))
        rounds = [
            {"ours": in_checkout(ROOT, frames), "other": in_checkout(other, frames)}
            for _ in range(ROUNDS)
        ]
    ratios = {
        name: round(float(np.median([r["ours"][name] / r["other"][name] for r in rounds])), 2)
        for name in ("median_ms", "mean_ms")
    }
    theirs = subprocess.check_output(["git", "-C", other, "rev-parse", "HEAD"], text=True).strip()
    return {"other_commit": theirs, "ratios": ratios, "rounds": rounds}


def memory(frames: int = HOUR) -> dict[str, Any]:
    """One pipeline and one guard, never reset, while the expert works among ever new things."""
    from manivid3d_core.bundles import locate
    from manivid3d_motion.guard import MotionGuard
    from manivid3d_motion.scene_guard import SceneGuard
    from manivid3d_perception.camera import Frame
    from manivid3d_perception.pipeline import Pipeline
    from manivid3d_policy.agent import open_bundle
    from manivid3d_sim.backends.base import TICK
    from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
    from manivid3d_sim.task import find_task

    bundle = open_bundle(locate("cube-lift"))
    sim = BatchSim(find_task("cube-lift"), 1, "paper", threads=1, scene="clutter+anywhere")
    pipeline = Pipeline(bundle.viewnet, bundle.settings.align, bundle.settings.preprocess)
    scene = SceneGuard(sim.robot, sim.control.settings.guard)
    guard = MotionGuard(sim.robot, scene.settings, scene=scene)
    episodes, scenes, peaks, view = 0, 0, [], None
    for step in range(frames):
        if view is None or sim.success[0] or sim.out_of_time[0]:
            sim.reset([0], [episode_rng(Purpose.EVALUATION, 0, episodes)])
            view = view if episodes % STILL_EPISODES else sim.views[0]
            sim.move_camera(0, view)
            guard.reset([0], sim.state.joints)
            pipeline.choose()
            episodes += 1
        joints = sim.state.joints[0].copy()
        frame = Frame.from_depth(sim.capture(0), sim.intrinsics(0), step / 10)
        if seen := pipeline.process(frame, joints).scene:
            scene.see(seen.surroundings, joints)
            scenes += 1
        targets = sim.control.targets(joints, sim.expert_actions()[0])
        commands = guard.plan(targets[None], 1, 0.1, pace=float(bool(seen)))
        sim.servo(commands[:, 0], round(0.1 / TICK))
        if (step + 1) % (frames // SAMPLES) == 0:
            peaks.append(round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, 1))
    return {"frames": frames, "scenes": scenes, "episodes": episodes, "peak_mib": peaks}


def publish(name: str, result: dict[str, Any]) -> None:
    from manivid3d.bench.harness import hardware
    from manivid3d.cli.common import RESULT
    from manivid3d_core.provenance import commit

    print(json.dumps(result, indent=1))
    content = {"commit": commit(), "hardware": hardware(), **result}
    RESULT.write_json(ROOT / f"benchmarks/results/scene/{name}.json", content)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["time", other]:
            publish("time", compare(Path(other)))
        case ["memory"]:
            publish("memory", memory())
        case ["replay", folder]:
            print(json.dumps(replay(Path(folder))))
        case _:
            sys.exit(__doc__)
