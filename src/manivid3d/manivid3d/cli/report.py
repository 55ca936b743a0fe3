"""`probe` and `report`."""

from typing import Annotated

from typer import Option

from manivid3d.cli.common import Json, Policy, Seed, Views, progress_bar, report
from manivid3d.cli.policies import Task
from manivid3d.report import require


def probe(
    task: Task,
    policy: Policy = None,
    views: Views = "orbit",
    episodes: Annotated[
        int, Option(min=5, max=200, help="Episodes, each seen by four cameras.")
    ] = 30,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Measure how well a linear map reads camera yaw and object position from each head."""
    require("sklearn")
    from manivid3d.report import probe as probing
    from manivid3d_core.bundles import locate_for
    from manivid3d_sim.task import find_task

    find_task(task)
    with progress_bar(episodes, "episode", task) as bar:
        result = probing.probe(locate_for(task, policy), views, episodes, seed, bar.update)
    report(result, as_json, probing.describe(result))
