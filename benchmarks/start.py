"""How long a user waits at the start, beside another checkout.

    python benchmarks/start.py OTHER_CHECKOUT

It times a new process from an empty kernel cache to its first action, the same with the cache
full, and commands that name a missing file. It writes results/start/result.json. The two checkouts
take turns, so that a busy machine slows both alike.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
COLD_ROUNDS = 1  # It takes about two minutes.
REFUSAL_ROUNDS = 3
REFUSALS = {
    "align": "align missing.png --robot airbot-play --joints=0,0,0,0,0,0",
    "eval": "eval cube-lift --policy missing",
    "train": "train cube-lift --out run --config missing.yaml",
    "preprocess": "preprocess missing.pcd",
}
FIRST_ACTION = """
import manivid3d, numpy
manivid3d.load("cube-lift").act(dict(numpy.load("frame.npz")))
"""


def save_frame(folder: Path) -> None:
    """A 640×480 frame of a cluttered room, so that neither checkout's simulator is timed."""
    from manivid3d_sim.gym_env import TaskEnv

    env = TaskEnv("cube-lift", "paper", "d435+room+clutter", width=640, height=480)
    np.savez(folder / "frame.npz", **env.reset(seed=0)[0])


def import_path(root: Path, folder: Path) -> str:
    """A checkout's sources, after metadata that puts its entry points before the installed ones."""
    project = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    lines = []
    for group, entries in project["entry-points"].items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
    packages = sorted(path.parent for path in root.glob("src/*/setup.py"))
    # A colcon build registers each package apart, so each of those names must be hidden too.
    for name in {package.name for package in [*packages, *(ROOT / "src").iterdir()]}:
        info = folder / f"{name}-{project['version']}.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {project['version']}\n")
        (info / "entry_points.txt").write_text("\n".join(lines) * (name == project["name"]))
    return os.pathsep.join(map(str, [folder, *packages]))


def import_paths(other: Path, folder: Path) -> dict[str, str]:
    """The `import_path` of each side, "ours" and "other"."""
    roots = {"ours": ROOT, "other": other.resolve()}
    return {side: import_path(root, folder / side) for side, root in roots.items()}


def seconds(arguments: list[str], path: str, cache: Path, status: int = 0) -> float:
    """Of one Python process, which runs in the folder that holds `cache`."""
    env = os.environ | {"PYTHONPATH": path, "NUMBA_CACHE_DIR": str(cache)}
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments], env=env, cwd=cache.parent, capture_output=True, check=False
    )
    if done.returncode != status:
        sys.exit(f"{arguments} ended with status {done.returncode}:\n{done.stderr.decode()}")
    return round(time.perf_counter() - started, 3)


def measure(other: Path, folder: Path) -> dict[str, dict[str, list[float]]]:
    """By what is timed and then by checkout, each round's seconds."""
    paths = import_paths(other, folder)
    names = ["empty_cache", "full_cache", *(f"refuse_{name}" for name in REFUSALS)]
    times: dict[str, dict[str, list[float]]] = {
        name: {side: [] for side in paths} for name in names
    }
    for _ in range(REFUSAL_ROUNDS):
        for name, line in REFUSALS.items():
            for side, path in paths.items():
                command = ["-m", "manivid3d", *line.split()]
                times[f"refuse_{name}"][side].append(seconds(command, path, folder / "cache", 2))
    for index in range(COLD_ROUNDS):
        for side, path in paths.items():
            cache = folder / f"cache-{side}-{index}"
            for name in ("empty_cache", "full_cache"):
                times[name][side].append(seconds(["-c", FIRST_ACTION], path, cache))
    return times


def publish(group: str, other: Path, result: dict[str, Any]) -> None:
    """Print a result, and store it with both checkouts' commits."""
    from manivid3d.bench.harness import hardware
    from manivid3d.cli.common import RESULT
    from manivid3d_core.provenance import commit

    theirs = subprocess.check_output(["git", "-C", other, "rev-parse", "HEAD"], text=True).strip()
    content = {"commit": commit(), "other_commit": theirs, "hardware": hardware()}
    print(json.dumps(result, indent=1))
    RESULT.write_json(ROOT / f"benchmarks/results/{group}/result.json", content | result)


def compare(other: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        save_frame(Path(scratch))
        times = measure(other, Path(scratch))
    ratios = {
        name: round(float(np.median(sides["ours"]) / np.median(sides["other"])), 3)
        for name, sides in times.items()
    }
    publish("start", other, {"ratios": ratios, "seconds": times})


if __name__ == "__main__":
    compare(Path(sys.argv[1]))
