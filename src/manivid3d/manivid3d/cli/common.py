"""Options and output that the commands share."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from manivid3d.cli.arguments import existing_file, existing_robot, installed_task, task_or_pick
from manivid3d_core.storage import Format

RESULT = Format("result")

Json = Annotated[bool, Option("--json", help="Print one JSON object on standard output.")]
Config = Annotated[Path | None, Option(callback=existing_file, help="A YAML file of settings.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")
]
Policy = Annotated[Path | None, Option(help="A bundle's folder.  [default: the shipped one]")]
Robot = Annotated[
    str | None,
    Option(
        "--robot",
        metavar="ROBOT",
        callback=existing_robot,
        help="Another arm: its name, its URDF, xacro or MJCF file, or the YAML of `robot --out`.",
    ),
]
RobotArgument = Annotated[
    str, Argument(callback=existing_robot, help="A robot from `manivid3d list`, or its file.")
]
Scene = Annotated[str, Option(help="clean, hard, or parts of scenes joined by +.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]
Task = Annotated[
    str, Argument(metavar="TASK", callback=installed_task, help="A task from `manivid3d list`.")
]
TaskOrPick = Annotated[
    str,
    Argument(metavar="TASK", callback=task_or_pick, help="pick, or a task from `manivid3d list`."),
]
Views = Annotated[str, Option(help="Where the camera stands: paper, orbit, reference or lateral.")]


Pick = Annotated[
    str, Option(help="The task's first object: a pixel U,V, or X,Y,Z metres in the base frame.")
]
Place = Annotated[str, Option(help="The same for its second object.")]


def report(result: Mapping[str, Any], as_json: bool, text: str) -> None:
    """Print a command's result, for a program or for a person."""
    print(json.dumps(RESULT.stamp(result)) if as_json else text)


def progress_bar(total: int, unit: str, description: str) -> Any:
    """On standard error. A log file gets a line every few seconds rather than a flood."""
    from tqdm import tqdm

    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(total=total, unit=unit, desc=description, mininterval=interval, dynamic_ncols=True)
