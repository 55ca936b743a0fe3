"""The grasp model on generated things that it has never seen: python benchmarks/grasps.py

A floating gripper tries one grasp on each thing: the model's best, a random proposal, and the best
by a geometric score. It writes results/grasps/generated.json or, with --policy, retrained.json.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from manivid3d.bench.harness import hardware
from manivid3d.cli.common import RESULT
from manivid3d_core.provenance import commit
from manivid3d_policy.pick.bundle import PickBundle
from manivid3d_policy.pick.model import GraspModel
from manivid3d_policy.pick.search import Search, geometric
from manivid3d_sim.batch import Purpose, episode_rng
from manivid3d_sim.grasping.scenes import draw_scene

CHOOSERS = "model", "random", "geometric"
CHANCES = 0, 0.25, 0.5, 0.75, 0.9, 1.01  # the edges of the calibration's bins


def play(model: GraspModel, seed: int, index: int) -> dict[str, Any]:
    kind, trial, gripper, target, clearance = draw_scene(
        rng := episode_rng(Purpose.EVALUATION, seed, index)
    )
    row = {"kind": kind, "chance": 0.0} | dict.fromkeys(CHOOSERS, False)
    if target is None:
        return row
    grasps, _ = Search(target, gripper, geometric, clearance, rng).proposed()
    if len(grasps.openings):
        picks = np.array([0, rng.integers(len(grasps.openings))])
        row["geometric"], row["random"] = map(trial.holds, *grasps.take(picks))
    grasps, chances = Search(target, gripper, model.chances, clearance, rng).best()
    if len(chances):
        row["model"], row["chance"] = (
            trial.holds(*grasps.take(0)),
            round(model.calibrated(chances[0]), 3),
        )
    return row


def summary(rows: list[dict[str, Any]]) -> dict[str, Any]:
    means = {name: np.mean([row[name] for row in rows] or [0]) for name in (*CHOOSERS, "chance")}
    return {"things": len(rows)} | {name: round(float(mean), 3) for name, mean in means.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", type=Path, help="a folder from `train pick`")
    parser.add_argument("--things", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    torch.set_num_threads(1)
    bundle = PickBundle.load(args.policy)
    rows = [play(bundle.model, args.seed, index) for index in range(args.things)]
    bins = np.digitize([row["chance"] for row in rows], CHANCES) - 1
    result = {
        "all": summary(rows),
        "kinds": {
            kind: summary([row for row in rows if row["kind"] == kind])
            for kind in sorted({row["kind"] for row in rows})
        },
        "by_chance": {
            f"from {low}": summary([row for row, own in zip(rows, bins, strict=True) if own == k])
            for k, low in enumerate(CHANCES[:-1])
        },
    }
    print(json.dumps(result, indent=1))
    about = {"commit": commit(), "hardware": hardware(), "seed": args.seed}
    about["training"] = bundle.provenance
    lines = {"columns": list(rows[0]), "rows": [" ".join(map(str, row.values())) for row in rows]}
    name = "retrained" if args.policy else "generated"
    RESULT.write_json(Path(__file__).parent / f"results/grasps/{name}.json", about | result | lines)
