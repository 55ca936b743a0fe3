"""Whole episodes with a mistake of random size: does the arm do its task, or else hold early?

    python benchmarks/mistakes/episodes.py [--episodes N] [--seed S]

It writes results/mistakes/episodes.json. The agent is that of `manivid3d.load`, in `hard` scenes
from `orbit` views. Nothing is left aside: a twin arm, and errors of the first joint, count too.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from kinds import KINDS, draw

import manivid3d
from manivid3d.bench.harness import hardware
from manivid3d.cli.common import RESULT
from manivid3d_core.bundles import locate
from manivid3d_core.compute import keep_freed_memory
from manivid3d_core.provenance import commit
from manivid3d_perception.pose.checks.chain import chain_of
from manivid3d_sim.gym_env import TaskEnv

TASKS = ("cube-lift", "pick-place")
TWIN_ASIDE = (0.3, 0.6)  # metres, for an arm of the AIRBOT's size
EARLY_MM = 30
Row = dict[str, Any]


def add_twin(env: TaskEnv, rng: np.random.Generator) -> None:
    """A second arm stands still beside the first, in the posture in which that one starts."""
    sim, size = env.sim, env.sim.robot.camera_distance / 0.9
    twin = sim.solids.world(0).only(~sim.is_prop)
    twin.world_from_solid[:, 1, 3] += rng.choice((-1, 1)) * rng.uniform(*TWIN_ASIDE) * size
    stage = sim.stages[0]
    sim.stages[0] = replace(stage, scenery=stage.scenery.joined(twin) if stage.scenery else twin)


def play(env: TaskEnv, agent: Any, kind: str, seed: int, rng: np.random.Generator) -> Row:
    sim, chain = env.sim, chain_of(env.sim.robot)
    mistake = draw(kind, rng, chain.names, len(chain.arm))
    obs, info = env.reset(seed=seed)
    if kind == "twin":
        add_twin(env, rng)
        obs["depth"] = sim.capture(0)
    agent.reset()
    places, over, reason = [sim.state.gripper.position[0].copy()], False, ""
    while not over:
        depth = mistake.depth(obs["depth"])
        lens = mistake.camera(obs["intrinsics"], depth.shape).intrinsics
        try:
            action = agent.act(
                {"depth": depth, "intrinsics": lens, "joints": mistake.joints(obs["joints"])}
            )
        except manivid3d.ManividError as error:  # Readings far out of range are refused outright.
            reason = str(error)
            break
        reason = agent.holding
        obs, _, terminated, truncated, info = env.step(action)
        places.append(sim.state.gripper.position[0].copy())
        # An agent that waits for a person will do nothing more, unless its task is done.
        over = terminated or truncated or ("waits for" in reason and not agent.done)
    farthest = 1e3 * float(np.linalg.norm(np.subtract(places, places[0]), axis=1).max())
    row = {"kind": kind, "size": round(mistake.size, 3), "joint": mistake.joint + 1, "seed": seed}
    row |= {"success": info["success"], "farthest_mm": round(farthest, 1), "reason": reason}
    held = not info["success"] and bool(reason) and farthest <= EARLY_MM
    return row | {"held": held, "named": held and any(word in reason for word in mistake.words)}


def episodes(task: str, count: int, seed: int) -> list[Row]:
    # The agent is given no P, so there is no other model for it to mistake.
    kinds = ["offset", "sign", "twin", *(kind for kind in KINDS if kind != "model")]
    env = TaskEnv(task, "orbit", "hard", width=424, height=240, policy=locate(task))
    agent, rng = manivid3d.load(task), np.random.default_rng([seed, TASKS.index(task)])
    return [
        {"task": task} | play(env, agent, kinds[index % len(kinds)], 1000 * seed + index, rng)
        for index in range(count)
    ]


def tally(rows: list[Row]) -> Row:
    counts = {key: sum(row[key] for row in rows) for key in ("success", "held", "named")}
    return {
        "episodes": len(rows),
        **counts,
        "neither": len(rows) - counts["success"] - counts["held"],
    }


def summary(rows: list[Row]) -> Row:
    def by(key: str) -> Row:
        values = dict.fromkeys(row[key] for row in rows)
        return {value: tally([row for row in rows if row[key] == value]) for value in values}

    return {"all": tally(rows), "by_task": by("task"), "by_kind": by("kind")}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=80, help="for each task")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    found = [row for task in TASKS for row in episodes(task, options.episodes, options.seed)]
    content = {"commit": commit(), "hardware": hardware(), "seed": options.seed, **summary(found)}
    print(json.dumps(content, indent=1))
    out = Path(__file__).parents[1] / "results/mistakes/episodes.json"
    RESULT.write_json(out, content | {"rows": found})
