"""`view`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from manivid3d.cli.common import Policy, Robot, Seed
from manivid3d.view import CAPTURES, PORT, require_viser
from manivid3d_core.registry import PICK


def view(
    task: Annotated[
        str | None,
        Argument(help="pick, or a task from `manivid3d list`.  [default: the policy's, or pick]"),
    ] = None,
    robot: Robot = None,
    port: Annotated[
        int, Option(min=0, max=65535, help="On 127.0.0.1; 0 for any that is free.")
    ] = PORT,
    policy: Policy = None,
    seed: Seed = 0,
    captures: Annotated[
        Path, Option(help="The folder under which the page stores frames for `calibrate`.")
    ] = Path(CAPTURES),
) -> None:
    """Watch and drive a simulated arm in a browser, with no ROS. It prints the link to open."""
    from manivid3d_core.selection import select

    folder = select(task or (None if policy else PICK), policy)
    require_viser()
    from manivid3d.view.standalone import serve

    serve(folder, robot, port, seed, captures)
