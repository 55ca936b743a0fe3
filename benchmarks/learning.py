"""How soon training reaches 90%, beside another checkout.

    python benchmarks/learning.py OTHER_CHECKOUT

Each checkout trains each task with its own recipe, on a bare table from `orbit` views, and plays
the result with its own `eval`. A run's schedules depend on its length, so the lengths are a ladder
of shares of that recipe's steps. The quickest run that reaches the mark counts. The checkouts take
turns. It writes results/learning/result.json.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from start import import_paths, publish

TASKS = "reach", "cube-lift", "button-press", "pick-place"
MARK = 0.9
EPISODES = 100
RUNG = 2**0.5  # the factor between two lengths
FIRST, LOWEST, HIGHEST = -2, -8, 2  # powers of that factor
USUAL_STEPS = """
import sys
from manivid3d_sim.training.recipe import train_settings
print(train_settings({"algo": "distil"}, task=sys.argv[1]).steps)
"""


def output(path: str, *arguments: str) -> Any:
    """The JSON that Python prints, with a checkout's `import_path`."""
    env, command = os.environ | {"PYTHONPATH": path}, [sys.executable, *arguments]
    return json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=False).stdout)


def attempt(path: str, task: str, steps: int, out: Path) -> dict[str, float]:
    """The seconds are those that the run itself counts, so they leave the imports out."""
    options = f"--algo distil --scene clean --steps {steps} --json".split()
    trained = output(path, "-m", "manivid3d", "train", task, "--out", str(out), *options)
    options = f"--views orbit --episodes {EPISODES} --seed 4 --json".split()
    played = output(path, "-m", "manivid3d", "eval", task, "--policy", str(out), *options)
    return {"steps": steps, "seconds": trained["seconds"], "rate": played["successes"] / EPISODES}


def ladder(path: str, task: str, folder: Path) -> list[dict[str, float]]:
    """Runs that get shorter until one misses the mark, or longer until one reaches it."""
    usual, runs, power = output(path, "-c", USUAL_STEPS, task), [], FIRST
    while LOWEST <= power <= HIGHEST and len({run["rate"] >= MARK for run in runs}) < 2:
        runs.append(attempt(path, task, round(usual * RUNG**power), folder / f"{task}{power}"))
        print(task, folder.name, runs[-1], file=sys.stderr)
        power += -1 if runs[-1]["rate"] >= MARK else 1
    return runs


def compare(other: Path) -> None:
    runs: dict[str, dict[str, list[dict[str, float]]]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        paths = import_paths(other, Path(scratch))
        for side, path in paths.items():  # This compiles the kernels.
            attempt(path, TASKS[0], 2000, Path(scratch, side, "first"))
        for task in TASKS:
            runs[task] = {side: ladder(paths[side], task, Path(scratch, side)) for side in paths}
    seconds = {
        task: {
            side: min((run["seconds"] for run in tried if run["rate"] >= MARK), default=None)
            for side, tried in sides.items()
        }
        for task, sides in runs.items()
    }
    ratios = [each["ours"] / each["other"] for each in seconds.values() if all(each.values())]
    ratio = math.prod(ratios) ** (1 / len(ratios)) if len(ratios) == len(TASKS) else None
    publish("learning", other, {"ratio": ratio, "seconds": seconds, "runs": runs})


if __name__ == "__main__":
    compare(Path(sys.argv[1]))
