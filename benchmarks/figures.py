"""Runs the commands behind the published figures, and keeps each one's output in results/.

    python benchmarks/figures.py [GROUP ...]

Run it from the repository's root on an idle machine. Trainings go to runs/, which must not hold
them already.
"""

import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

from manivid3d.bench.harness import hardware
from manivid3d.cli.common import RESULT
from manivid3d_core.provenance import commit

RESULTS = Path(__file__).parent / "results"


def train(name: str, options: str) -> dict[str, str]:
    return {f"{name}.train": f"train cube-lift --out runs/{name} {options}"}


def evaluate(name: str, **variants: str) -> dict[str, str]:
    policy = "" if name == "shipped" else f" --policy runs/{name}"
    start = f"eval cube-lift{policy} --episodes 200"
    return {f"{name}.{variant}": f"{start} {options}" for variant, options in variants.items()}


def viewnet(name: str, options: str = "") -> dict[str, str]:
    return {
        f"{name}.train": f"train-viewnet airbot-play --out runs/{name} {options}",
        f"{name}.orbit": f"eval-viewnet airbot-play --viewnet runs/{name}",
    }


VIEWS = {"paper": "--views paper", "orbit": "--views orbit"}
PROTOCOL = {**VIEWS, "blind": "--views paper --blind"}
ON_MANISKILL = {f"maniskill-{name}": f"{view} --backend maniskill" for name, view in VIEWS.items()}
MAKERS_MESHES = "--views orbit --robot-model runs/airbot_play/" + (
    "models/mjcf/manipulator/airbot_play_force/_play_force.urdf"
)
GROUPS = {
    "viewnet": viewnet("viewnet"),
    "chamfer": viewnet("viewnet-chamfer-1", "--set chamfer_weight=1"),
    "sac-0": train("sac-0", "--seed 0"),  # the shipped bundle is a copy of this one
    "shipped": evaluate("shipped", **PROTOCOL),
    "sac-1": train("sac-1", "--seed 1") | evaluate("sac-1", **PROTOCOL),
    "sac-2": train("sac-2", "--seed 2") | evaluate("sac-2", **PROTOCOL),
    "ppo": train("ppo", "--algo ppo") | evaluate("ppo", **VIEWS),
    "maniskill": train("maniskill", "--backend maniskill")
    | evaluate("maniskill", **ON_MANISKILL, **VIEWS),
    "transfer": evaluate("shipped", **ON_MANISKILL),
    "meshes": evaluate("shipped", meshes=MAKERS_MESHES),
    "speed": {"bench": "bench", "bench-scaling": "bench scaling", "bench-kernels": "bench kernels"},
}


def record(name: str, command: str) -> None:
    """Run one command, and store its result with its wall time and peak memory."""
    arguments = ["manivid3d", *shlex.split(command), "--json"]
    print(shlex.join(arguments), file=sys.stderr)
    started = time.monotonic()
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed")
    content = {
        "command": shlex.join(arguments),
        "commit": commit(),
        "hardware": hardware(),
        "wall_seconds": round(time.monotonic() - started, 1),
        "peak_megabytes": usage.ru_maxrss // 1024,
        "output": json.loads(output),
    }
    RESULT.write_json(RESULTS / f"{name}.json", content)


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(GROUPS):
        sys.exit(f"the groups are {', '.join(GROUPS)}")
    for group in sys.argv[1:] or GROUPS:
        for name, command in GROUPS[group].items():
            record(name, command)
