"""How well the map keeps a task's named objects among clutter, while the expert does the task.

    python benchmarks/task_objects.py

It writes results/scene/task-objects.json. Each aligned frame is judged by the simulator's shapes.
"""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.bundles import shipped
from manivid3d_description.distance import signed_distance
from manivid3d_description.solids import Solids
from manivid3d_perception.camera import Frame
from manivid3d_perception.frames import columns
from manivid3d_perception.pipeline import Pipeline
from manivid3d_perception.scene import Scene
from manivid3d_perception.scene.goal import roles_for
from manivid3d_policy.agent import open_bundle
from manivid3d_policy.supervision.scouting import scouting_action
from manivid3d_sim.backends.base import TICK
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.sensors.pointing import goal_for
from manivid3d_sim.task import find_task

ROOT = Path(__file__).resolve().parents[1]
TASKS = ("reach", "cube-lift", "pick-place", "button-press", "laptop-close")
SCENE = "hard"
EPISODES = 20
SEED = 1  # The map was tuned on the seed 0.
ON = 0.012  # metres from a true surface within which a point lies on it
OFF = 0.025  # metres from every true surface beyond which a point is a ghost
BY_ROBOT = 0.04  # metres from the robot within which a ghost may stop it
AROUND = 0.1  # metres around the workspace within which other ghosts are counted
FEW = 5  # points below which a piece is not counted
PURE = 0.7  # the share of a policy's points that must lie on its object
WAIT = 0.3  # seconds before the expert sets off, as an agent first tries a small motion


def gaps(solids: Solids | None, points: Array) -> Array:
    if solids is None or not (len(solids.kinds) and len(points)):
        return np.full(len(points), np.inf)
    return np.asarray(signed_distance(solids, columns(points)))


def faults(sim: BatchSim, pipeline: Pipeline, scene: Scene) -> dict[str, Array]:
    """The points of each fault that this frame has."""
    solids, owners, slots = sim.seen(0), sim.objects_seen(0), len(scene.objects)
    own, others = solids.only((owners >= 0) & (owners < slots)), solids.only(owners >= slots)
    taken, found = pipeline.selection.tracks, dict[str, Array]()
    chosen, rest = (
        np.vstack([np.empty((0, 3), np.float32), *map(pipeline.map.points, tracks)])
        for tracks in (taken, [track for track in pipeline.map.objects if track not in taken])
    )
    to_own, to_others = gaps(own, rest), gaps(others, rest)
    ghost = np.min([to_own, to_others, gaps(sim.stages[0].scenery, rest)], axis=0) > OFF
    by_robot = gaps(solids.only(owners < 0), rest) < BY_ROBOT
    low, high = np.add(sim.robot.workspace, [[-AROUND], [AROUND]])
    pieces = {
        "piece_is_obstacle": rest[(to_own < OFF) & (to_own < to_others)],
        "neighbour_is_taken": chosen[(gaps(others, chosen) < ON) & (gaps(own, chosen) > ON)],
        "ghost": rest[ghost & ((low < rest) & (rest < high)).all(1)],
        "ghost_by_robot": rest[ghost & by_robot],
    }
    for slot, points in enumerate(scene.objects):
        if not len(points):
            found["not_shown"] = points
        elif (gaps(solids.only(owners == slot), points) < ON).mean() < PURE:
            found["misplaced"] = points
    return found | {name: points for name, points in pieces.items() if len(points) >= FEW}


def play(sim: BatchSim, pipeline: Pipeline, goal: dict[str, Any]) -> Iterator[dict[str, Array]]:
    pipeline.reset(**goal)
    unseen = set(range(len(sim.task.props)))
    while not (sim.success[0] or sim.out_of_time[0]):
        frame = Frame.from_depth(sim.capture(0), sim.intrinsics(0), sim.seconds[0])
        if scene := pipeline.process(frame, sim.state.joints[0]).scene:
            unseen -= {slot for slot, points in enumerate(scene.objects) if len(points)}
            yield faults(sim, pipeline, scene)
        tool, control = sim.state.tool, sim.control
        if not scene or sim.seconds[0] < WAIT:
            sim.servo(sim.state.joints, round(1 / control.settings.rate / TICK))
        elif unseen:  # as an agent would
            lap = scouting_action(control.boxes[0], tool, tool)
            sim.step(control.from_tool_action(lap, sim.state.joints))
        else:
            sim.step(sim.expert_actions())


def measure(task: str, episodes: range = range(EPISODES), seed: int = SEED) -> dict[str, Any]:
    bundle = open_bundle(shipped()[task])
    settings, frames, sums = bundle.settings, 0, Counter[str]()
    sim = BatchSim(find_task(task), 1, "orbit", settings.control, threads=1, scene=SCENE)
    pipeline = Pipeline(bundle.viewnet, settings.align, settings.preprocess, checks=False)
    for episode in episodes:
        sim.reset([0], [episode_rng(Purpose.EVALUATION, seed, episode)])
        for found in play(sim, pipeline, goal_for(sim, 0, roles_for(settings.align))):
            frames += 1
            sums.update(found.keys())
        sums["episodes_refused"] += any(choice.is_refused for choice in pipeline.choices)
    return {"task": task, "episodes": len(episodes), "frames": frames, **sums}


if __name__ == "__main__":
    from manivid3d.cli.common import RESULT
    from manivid3d_core.provenance import commit

    content = {"commit": commit(), "scene": SCENE, "rows": list(map(measure, TASKS))}
    print(json.dumps(content, indent=1))
    RESULT.write_json(ROOT / "benchmarks/results/scene/task-objects.json", content)
