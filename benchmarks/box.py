"""A box in the moving arm's way, and a lost scene: scripts/ros-env python benchmarks/box.py

The whole simulated graph runs in real time, from a new camera pose in each trial. A commander that
looks at nothing swings the arm at full speed, so only the driver can stop it. It takes about three
minutes, wants an idle machine, and exits 1 if the arm is late or touches the box in any trial.
"""

import os
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from manivid3d.bringup import running_graph
from manivid3d.cli.common import RESULT
from manivid3d.nodes.client import client
from manivid3d_core.compute import cores
from manivid3d_core.messages.wire import stamp_to_seconds
from manivid3d_core.provenance import command_line, commit
from manivid3d_core.ros.domain import private_domain
from manivid3d_description.model import find_robot
from manivid3d_driver.settings import DriverSettings

ROOT = Path(__file__).resolve().parents[1]
DEADLINE = 0.3  # seconds from the box's arrival, or the end of the wait for a scene, to rest
_STRUCK_AT = 0.25  # seconds into the episode, by when the arm has reached its full speed
_PATIENCE = 600.0  # seconds, in which a slow machine can compile every kernel


def run(
    episodes: int, seed: int, disturbance: str, stamp: str, words: str, wait: float = 0.0
) -> list[dict[str, Any]]:
    """`stamp` is the field of an episode's result that says when the disturbance came."""
    from box_trial import Commander

    arguments = ["task:=reach", "autostart:=false", f"episodes:={episodes}", f"seed:={seed}"]
    arguments += [disturbance, f"disturb_at:={_STRUCK_AT}"]
    with client("commander", "") as link, running_graph(arguments) as graph:
        commander = Commander(link.node, find_robot("airbot-play"))
        link.until(graph.poll, _PATIENCE)
        link.until(lambda: len(commander.results) == episodes, 1.0)
    rows = []
    for result in commander.results:
        row = {"episode": result.episode, "touched": result.touched_other, "hold_s": None}
        if struck := stamp_to_seconds(getattr(result, stamp)):
            row |= commander.judge(struck, words)
        row["ok"] = bool(
            struck and row["hold_s"] <= wait + DEADLINE and row["reason"] and not row["touched"]
        )
        rows.append(row)
        print(disturbance, row, flush=True)
    return rows


def main(
    boxes: Annotated[int, typer.Option(min=1, help="Trials with a box.")] = 16,
    covers: Annotated[int, typer.Option(min=1, help="Trials with a covered lens.")] = 4,
    gap: Annotated[float, typer.Option(min=0.01, max=0.3, help="Metres from arm to box.")] = 0.06,
    seed: int = 0,
    out: Path = ROOT / "benchmarks/results/faults/box.json",
) -> None:
    sys.path.append(str(ROOT / "src" / "manivid3d" / "test"))
    with tempfile.TemporaryDirectory() as folder, private_domain(ROOT / "config" / "fastdds.xml"):
        os.environ["ROS_LOG_DIR"] = folder
        box = run(boxes, seed, f"box_gap:={gap}", "box_put", "a thing that the camera sees")
        wait = DriverSettings().command_timeout
        lost = run(covers, seed, "cover_lens:=2", "covered", "no fresh scene", wait)
    passed = sum(row["ok"] for row in box + lost) == boxes + covers
    about = {"command": command_line(), "commit": commit(), "cores": cores(), "gap_m": gap}
    trials = {"box": box, "lost_scene": lost}
    RESULT.write_json(out, about | {"deadline_s": DEADLINE, "passed": passed, **trials})
    raise typer.Exit(0 if passed else 1)


if __name__ == "__main__":
    typer.run(main)
