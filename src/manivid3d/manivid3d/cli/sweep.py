"""`sweep`. The command line imports this module, so its helpers are imported late."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from manivid3d.cli.arguments import check_preset, existing_file, installed_task
from manivid3d.cli.common import progress_bar, report
from manivid3d_core.errors import InputError


def sweep(
    tasks: Annotated[
        list[str], Argument(help="Tasks from `manivid3d list`. TASK:0,1 gives one its own seeds.")
    ],
    out: Annotated[Path, Option(help="The sweep's folder; on a cluster, a shared one.")],
    seeds: Annotated[str, Option(help="Training seeds, like 0,1,2.")] = "0",
    grid: Annotated[
        list[str] | None,
        Option(metavar="KEY=V1,V2", help="Try each value; repeat it for every combination."),
    ] = None,
    variant: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=V,KEY=V", help="Try these settings together, or 'default'; repeatable."
        ),
    ] = None,
    evaluations: Annotated[
        list[str] | None,
        Option("--eval", metavar="KEY=V,KEY=V", help="Like views=orbit,blind=true; repeatable."),
    ] = None,
    episodes: Annotated[int, Option(help="Of each evaluation that does not set its own.")] = 100,
    preset: Annotated[str, Option(help="The training settings to start from.")] = "fast",
    config: Annotated[Path | None, Option(help="A YAML file of settings for every run.")] = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change a setting in every run; repeatable."),
    ] = None,
    address: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="A Ray cluster's head, or auto.  [default: this machine]"),
    ] = None,
    cores: Annotated[int, Option(min=1, max=1024, help="Cores for each job.")] = 1,
    gpus: Annotated[float, Option(help="The share of a GPU for each run with device=cuda.")] = 1,
    dry_run: Annotated[bool, Option("--dry-run", help="Check and list the runs.")] = False,
    as_json: Annotated[
        bool, Option("--json", help="Print one JSON object on standard output.")
    ] = False,
) -> None:
    """Train and evaluate tasks × settings × seeds over Ray. Run it again to go on."""
    if not 0.01 <= gpus <= 1:
        raise InputError(f"--gpus must be from 0.01 to 1, not {gpus}")
    for task in tasks:
        installed_task(task.partition(":")[0])
    existing_file(config)
    check_preset(preset)
    from manivid3d_sim.sweep.index import recognise
    from manivid3d_sim.sweep.plan import make_plan
    from manivid3d_sim.sweep.results import RESULTS_FILE, gather, table
    from manivid3d_sim.sweep.schedule import Sweep

    lists = grid or (), variant or (), evaluations or ()
    plan = make_plan(tasks, seeds, *lists, episodes, preset, config, overrides or ())
    out, bar = out.expanduser().absolute(), None
    plan = recognise(plan, out)
    if dry_run:
        results = gather(plan, out, {})
        line = "{status:<10}  {task}, {variant}, seed {seed}: {policy}"
        report(results, as_json, "\n".join(line.format(**run) for run in results["runs"]))
        return

    def show(remaining: int) -> None:
        nonlocal bar
        bar = progress_bar(remaining, "job", "sweep") if bar is None else bar
        bar.update(bar.total - remaining - bar.n)

    def notice(text: str) -> None:
        if bar is not None:
            bar.write(text, sys.stderr)

    try:
        with redirect_stdout(sys.stderr):  # Ray prints its warnings
            results = Sweep(plan, out, cores, gpus).run(address, show, notice)
    except KeyboardInterrupt:
        report({"complete": False}, as_json, "Stopped; run the same command again to go on.")
        raise Exit(130) from None
    finally:
        if bar is not None:
            bar.close()
    report(results, as_json, f"{table(results)}\nWrote {out / RESULTS_FILE}")
    if not results["complete"]:
        raise Exit(1)
