"""The VGN benchmark of clearing a table. docs/figures/grasps.md gives its method."""

import os
import tarfile
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from manivid3d.bench.grasp.choosing import choose
from manivid3d.bench.grasp.world import World
from manivid3d.bench.harness import data_file, hardware, peer
from manivid3d_core.compute import keep_freed_memory
from manivid3d_policy.pick.bundle import PickBundle
from manivid3d_policy.pick.search import Score, geometric

ARCHIVE = "objects/vgn.tar.xz"
SCENES = "packed", "pile"
SCORES = "model", "geometric"
PUBLISHED = {
    "OrbitGrasp": {"packed": (98.4, 98.8), "pile": (96.3, 97.7)},
    "ICGNet": {"packed": (97.7, 97.5), "pile": (92.0, 94.1)},
    "Edge Grasp Network": {"packed": (92.5, 94.3), "pile": (91.5, 92.5)},
    "GIGA": {"packed": (89.9, 87.6), "pile": (76.3, 80.9)},
}
"""Percentages of the grasps that succeeded, and of the objects that were cleared."""


class Round(NamedTuple):
    objects: int
    tries: list[tuple[float, str]]
    """Each one's score, and why it failed; empty if it did not."""


def measure(
    rounds: int,
    seeds: list[int],
    processes: int,
    on_round: Callable[[int], object] = lambda _: None,
) -> dict[str, Any]:
    """So many rounds of each scene, for each seed and each score."""
    peer("pybullet", "pybullet")
    results: dict[str, Any] = {"rounds": rounds, "seeds": seeds, "hardware": hardware()}
    with (
        tempfile.TemporaryDirectory() as scratch,
        tarfile.open(data_file(ARCHIVE)) as archive,
        ProcessPoolExecutor(processes, get_context("spawn"), _prepare) as pool,
    ):
        archive.extractall(scratch, filter="data")
        for score, scene in product(SCORES, SCENES):
            jobs = [
                (Path(scratch, "vgn"), score, scene, *each)
                for each in product(seeds, range(rounds))
            ]
            played = []
            for each in pool.map(play, *zip(*jobs, strict=True)):
                played.append(each)
                on_round(1)
            by_seed = [_rates(played[k : k + rounds]) for k in range(0, len(played), rounds)]
            results.setdefault(score, {})[scene] = _rates(played) | {"by_seed": by_seed}
    return results


def describe(results: dict[str, Any]) -> str:
    ours = {
        f"ours, {score}": {
            s: (100 * r["success"], 100 * r["cleared"]) for s, r in results[score].items()
        }
        for score in SCORES
    }
    lines = [f"{'success / cleared, %':<30}" + "".join(f"{scene:>14}" for scene in SCENES)]
    for name, row in (
        ours | {f"{name}, published": row for name, row in PUBLISHED.items()}
    ).items():
        lines.append(f"{name:<30}" + "".join("{:>7.1f} / {:>4.1f}".format(*row[s]) for s in SCENES))
    return "\n".join(lines)


def play(folder: Path, score: str, scene: str, seed: int, index: int) -> Round:
    """It ends when the table is clear, when no grasp is offered, or when two fail in a row."""
    world, (rng, own) = _world(folder), np.random.default_rng([seed, index]).spawn(2)
    world.reset(scene, rng)
    played = Round(len(world.objects), [])
    while world.objects and sum(bool(fault) for _, fault in played.tries[-2:]) < 2:
        if not (offer := choose(*world.look(rng), _score(score), own)):
            break
        played.tries.append((offer[2], world.grasp(*offer[:2])))
    return played


def _prepare() -> None:
    os.dup2(2, 1)  # PyBullet prints its warnings to standard output.
    torch.set_num_threads(1)
    keep_freed_memory()


_world = cache(World)


@cache
def _score(name: str) -> Score:
    return PickBundle.load().model.chances if name == "model" else geometric


def _rates(played: list[Round]) -> dict[str, Any]:
    faults = Counter(fault for each in played for _, fault in each.tries)
    grasps, objects, held = faults.total(), sum(each.objects for each in played), faults.pop("", 0)
    rates = {"success": held / max(grasps, 1), "cleared": held / max(objects, 1)}
    return {"objects": objects, "grasps": grasps, "held": held, **rates, "faults": dict(faults)}
