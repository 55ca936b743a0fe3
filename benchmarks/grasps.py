"""The grasp model on generated things that it has never seen: python benchmarks/grasps.py

A floating gripper tries one grasp on each thing: the model's best, a random proposal, and the best
by a geometric score. It writes results/grasps/generated.json.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from manivid3d_policy.pick.planning import LEAST_CHANCE, PROPOSALS

from manivid3d.bench.harness import hardware
from manivid3d.cli.common import RESULT
from manivid3d_core.arrays import Array
from manivid3d_core.provenance import commit
from manivid3d_policy.pick.model import GraspModel, Sights
from manivid3d_sim.batch import Purpose, episode_rng
from manivid3d_sim.grasping.scenes import GraspScene, draw_scene

CHOOSERS = "model", "random", "geometric"
CHANCES = 0, 0.25, 0.5, 0.75, 0.9, 1.01  # the edges of the calibration's bins


def geometric(scene: GraspScene) -> Array:
    """It prefers a wide, upright grasp around the middle of the object."""
    poses, openings = scene.grasps
    middle = np.percentile(scene.target.points, (2, 98), axis=0).mean(0)
    off = np.linalg.norm(poses[:, :3, 3] - 0.01 * poses[:, :3, 2] - middle, axis=1)
    return np.asarray(0.3 * openings - off - 0.02 * poses[:, 2, 2])


def play(model: GraspModel, seed: int, index: int) -> dict[str, Any]:
    scene = draw_scene(episode_rng(Purpose.EVALUATION, seed, index), PROPOSALS)
    row = {"kind": scene.kind, "chance": 0.0} | dict.fromkeys(CHOOSERS, False)
    if len(scene.grasps.openings):
        chances = model.chances(Sights.of(scene.target, scene.gripper, scene.grasps))
        picks = np.array([chances.argmax(), 0, geometric(scene).argmax()])
        row |= zip(CHOOSERS, map(scene.trial.holds, *scene.grasps.take(picks)), strict=True)
        row["chance"] = round(float(chances.max()), 3)
    return row


def summary(rows: list[dict[str, Any]]) -> dict[str, Any]:
    means = {name: np.mean([row[name] for row in rows] or [0]) for name in (*CHOOSERS, "chance")}
    return {"things": len(rows)} | {name: round(float(mean), 3) for name, mean in means.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="a folder from `train pick`")
    parser.add_argument("--things", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    torch.set_num_threads(1)
    model = GraspModel.load(args.model)
    rows = [play(model, args.seed, index) for index in range(args.things)]
    bins = np.digitize([row["chance"] for row in rows], CHANCES) - 1
    result = {
        "all": summary(rows),
        "offered": summary([row for row in rows if row["chance"] >= LEAST_CHANCE]),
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
    lines = {"columns": list(rows[0]), "rows": [" ".join(map(str, row.values())) for row in rows]}
    RESULT.write_json(
        Path(__file__).parent / "results/grasps/generated.json", about | result | lines
    )
