"""The shipped cube-lift policy, with a bottle between the hand and its cube.

    python benchmarks/bottle.py

It writes results/scene/bottle.json. The agent runs as in a user's own loop, through `targets`.
"""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import manivid3d
from manivid3d_core.compute import keep_freed_memory
from manivid3d_description.layout import Layout
from manivid3d_motion.actions import OPEN
from manivid3d_sim.backends.base import TICK
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.sensors.pointing import goal_for
from manivid3d_sim.tasks.cube_lift import CubeLift

ROOT = Path(__file__).resolve().parents[1]
EPISODES = 15  # with each bottle
SEED = 1  # The steering was tuned on the seeds 10 to 19.
SCENE = "d435+l515+room+dynamics+delay+moving-camera"
BOTTLES = {"short": (0.05, 0.05, 0.15), "usual": (0.06, 0.06, 0.2), "tall": (0.07, 0.07, 0.27)}
MASS = 0.05  # kilograms: nearly empty, so a touch would topple it


class Across(CubeLift):
    """The hand starts to the right of the table's middle, and the cube lies to the left."""

    tool_starts = (0.26, -0.15, 0.1, -0.1, OPEN), (0.32, -0.12, 0.16, 0.1, OPEN)


def measure(name: str, episodes: range = range(EPISODES), seed: int = SEED) -> dict[str, Any]:
    bottle = {"size": BOTTLES[name], "mass": MASS, "x": (0.27, 0.33), "y": (-0.01, 0.03)}
    cube = {"x": (0.26, 0.34), "y": (0.11, 0.16)}
    layout = Layout.parse({"objects": {"cube": cube}, "others": {"bottle": bottle}})
    agent = manivid3d.load("cube-lift")
    sim = BatchSim(Across(layout), 1, "orbit", threads=1, strict=True, scene=SCENE)
    sums, failures = Counter[str](), []
    for episode in episodes:
        sim.reset([0], [episode_rng(Purpose.EVALUATION, seed, episode)])
        agent.reset(**goal_for(sim, 0))
        while not (sim.success[0] or agent.outcome):
            obs = {"depth": sim.capture(0), "intrinsics": sim.intrinsics(0)}
            targets = agent.targets(obs | {"joints": sim.state.joints[0].copy()})
            sim.servo(targets[None], round(1 / agent.rate / TICK))
        sums.update(lifted=int(sim.success[0]), touched=int(sim.touched_other[0]))
        sums.update(toppled=int(sim.state.others.toppled.any()))
        if not sim.success[0]:
            failures.append({"episode": episode, "holding": agent.holding})
    return {"bottle": name, "episodes": len(episodes), **sums, "failures": failures}


if __name__ == "__main__":
    from manivid3d.bench.harness import hardware
    from manivid3d.cli.common import RESULT
    from manivid3d_core.provenance import commit

    keep_freed_memory()
    content = {"commit": commit(), "hardware": hardware(), "rows": list(map(measure, BOTTLES))}
    print(json.dumps(content, indent=1))
    RESULT.write_json(ROOT / "benchmarks/results/scene/bottle.json", content)
