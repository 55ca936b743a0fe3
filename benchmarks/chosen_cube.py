"""The shipped cube-lift policy among three identical cubes, one of which is pointed at.

    python benchmarks/chosen_cube.py

It writes results/scene/chosen-cube.json.
"""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

import manivid3d
from manivid3d_core.arrays import Array
from manivid3d_core.compute import keep_freed_memory
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.sensors.depth import DepthSensor
from manivid3d_sim.sensors.pointing import point_at
from manivid3d_sim.task import Start
from manivid3d_sim.tasks.cube_lift import CubeLift

ROOT = Path(__file__).resolve().parents[1]
EPISODES = 60  # in each scene
SEED = 2  # The map was tuned on the seeds 0 and 7.
SCENES = ("clean", "d435+l515+room+dynamics+delay+moving-camera")
GAP = 0.01  # metres between the circles around two cubes, at least
LIFTED = 0.02  # metres off the table at which another cube counts as lifted
SHOVED = 0.02  # metres after which it counts as moved


class ThreeCubes(CubeLift):
    """Success is the first cube's, which is the one that is pointed at."""

    props = tuple(replace(CubeLift.props[0], name=name) for name in ("cube", "second", "third"))

    def draw(self, rng: np.random.Generator) -> Start:
        while True:
            start = super().draw(rng)
            scale = start.props["cube"].scale
            places = [placed.base_from_prop[:2, 3] for placed in start.props.values()]
            if pdist(places).min() > 0.04 * np.sqrt(2) * scale + GAP:
                break
        for name, placed in start.props.items():
            placed.base_from_prop[2, 3] = 0.02 * scale
            start.props[name] = replace(placed, scale=scale)
        return start


def pointer(sim: BatchSim) -> Array:
    """The pixel in the middle of what shows of the cube or, if it is hidden, its true centre."""
    found = point_at(sim, 0)
    return np.array(found[0]) if found else sim.state.props["cube"].position[0]


def measure(scene: str, episodes: range = range(EPISODES), seed: int = SEED) -> dict[str, Any]:
    agent, sensor = manivid3d.load("cube-lift"), DepthSensor(640, 480)
    control = agent.control.settings
    sim = BatchSim(ThreeCubes(), 1, "orbit", control, sensor, threads=1, strict=True, scene=scene)
    sums, failures = Counter[str](), []
    for episode in episodes:
        sim.reset([0], [episode_rng(Purpose.EVALUATION, seed, episode)])
        agent.reset(pick=(at := pointer(sim)))
        wrong = touched = False
        while not (sim.success[0] or sim.out_of_time[0]):
            obs = {"depth": sim.capture(0), "intrinsics": sim.intrinsics(0)}
            sim.step(agent.act(obs | {"joints": sim.state.joints[0].copy()})[None])
            _, *others = sim.state.props.values()
            wrong |= any(other.clearance[0] > LIFTED for other in others)
            touched |= any(other.touched.any() for other in others)
        shoved = any(other.moved[0] > SHOVED for other in others)
        sums.update(chosen=int(sim.success[0]), wrong=int(wrong), shoved=int(shoved))
        sums.update(touched=int(touched), by_point=int(len(at) == 3))
        if not sim.success[0]:
            failures.append({"episode": episode, "holding": agent.holding, "touched": touched})
    return {"scene": scene, "episodes": len(episodes), **sums, "failures": failures}


if __name__ == "__main__":
    from manivid3d.bench.harness import hardware
    from manivid3d.cli.common import RESULT
    from manivid3d_core.provenance import commit

    keep_freed_memory()
    content = {"commit": commit(), "hardware": hardware(), "rows": list(map(measure, SCENES))}
    print(json.dumps(content, indent=1))
    RESULT.write_json(ROOT / "benchmarks/results/scene/chosen-cube.json", content)
