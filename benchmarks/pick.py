"""`manivid3d pick`'s plans, followed by a simulated arm: python benchmarks/pick.py ROBOT

In each scene it points at the thing that is nearest to the middle of the workspace, whether or not
that can be picked. It writes results/grasps/NAME.json, by the robot's name.
"""

import argparse
import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from manivid3d.bench.harness import hardware
from manivid3d.cli.common import RESULT
from manivid3d_core.compute import keep_freed_memory
from manivid3d_core.provenance import commit
from manivid3d_description.load.robot_files import load_robot
from manivid3d_policy.pick.model import GraspModel
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.grasping.execution import pick_thing
from manivid3d_sim.task import find_task

SCENE = "d435+l515+room+clutter+anywhere+dynamics+delay"  # `hard`, with a camera that stays


def cause(reason: str) -> str:
    """A reason without its particulars."""
    return re.sub(r"the pick pixel \(.*?\) |:.*|, since.*|[\d.]+", "", reason)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robot")
    parser.add_argument("--model", type=Path, help="a folder from `train pick`")
    parser.add_argument("--scenes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    robot, model, rows = load_robot(args.robot), GraspModel.load(args.model), []
    sim = BatchSim(find_task("cube-lift", robot=robot), 1, "orbit", threads=1, scene=SCENE)
    for index in tqdm(range(args.scenes), disable=None):
        sim.reset([0], [episode_rng(Purpose.EVALUATION, args.seed, index)])
        things = sim.state.others
        gaps = np.hypot(*(things.start[0, :, :3, 3] - np.mean(robot.workspace, axis=0)).T[:2])
        slot = int(np.where(things.present[0], gaps, np.inf).argmin())
        rows.append({"kind": sim.clutter.things[0][slot].name} | pick_thing(sim, model, slot))
    planned = [row for row in rows if not row["reason"]]
    result = {"scenes": len(rows), "planned": len(planned)}
    result |= {
        key: sum(row[key] for row in rows) for key in ("lifted", "touched_other", "moved_other")
    }
    result["mean_chance"] = round(float(np.mean([row["chance"] for row in planned])), 3)
    result["median_plan_ms"] = float(np.median([row["plan_ms"] for row in planned]))
    result["refusals"] = dict(
        Counter(cause(row["reason"]) for row in rows if row["reason"]).most_common()
    )
    print(json.dumps(result, indent=1))
    about = {"commit": commit(), "hardware": hardware(), "seed": args.seed, "scene": SCENE}
    path = Path(__file__).parent / f"results/grasps/{robot.name}.json"
    RESULT.write_json(path, about | result | {"rows": rows})
