"""The command line. Commands import their heavy parts late, so that help and errors are quick."""

import atexit
import gc
import json
import sys
from importlib import metadata
from typing import Annotated

import typer

from manivid3d.cli import (
    alignment,
    arm,
    calibration,
    exchange,
    frames,
    gym,
    images,
    picking,
    policies,
    recording,
    robots,
    sweep,
    system,
    tasks,
    training,
    view,
)
from manivid3d.cli import report as reports
from manivid3d.cli.common import RESULT
from manivid3d_core.errors import ManividError

app = typer.Typer(
    help="Robot manipulation from one uncalibrated depth camera.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _version(asked: bool) -> None:
    if asked:
        print(metadata.version("manivid3d"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_version, help="Print the release.")
    ] = False,
) -> None:
    pass


app.command()(policies.demo)
app.command()(view.view)
app.command("list")(system.list_installed)
app.command()(system.settings)
app.command()(robots.robot)
app.command()(tasks.check)
app.command()(tasks.expert)
app.command()(training.train)
app.command()(training.train_viewnet)
app.command()(gym.train_gym)
app.command()(images.pretrain)
app.command()(sweep.sweep)
app.command("eval")(policies.evaluate)
app.command("eval-viewnet")(policies.evaluate_viewnet)
app.command("eval-gym")(gym.evaluate_gym)
app.command()(images.novel_views)
app.command()(reports.probe)
app.command("report")(reports.make_report)
app.command()(frames.preprocess)
app.command()(alignment.align)
app.command()(calibration.calibrate)
app.command()(alignment.inspect)
app.command()(picking.pick)
app.command()(system.bench)
app.command()(system.doctor)
app.command()(system.bringup)
app.command()(arm.arm)
app.command()(recording.replay)
app.command()(recording.import_demos)
app.command()(exchange.import_lerobot)
app.command()(exchange.export_lerobot)
app.command()(exchange.export)
app.command()(arm.ros_demo)


def main() -> None:
    atexit.register(gc.freeze)  # The last collection would spend a second on PyTorch's objects.
    try:
        app(prog_name="manivid3d")
    except ManividError as error:
        print(f"error: {error}", file=sys.stderr)
        _report_error(str(error))
        sys.exit(error.exit_status)
    except SystemExit as stop:
        if stop.code == ManividError.exit_status:  # Typer's own refusals
            _report_error("bad arguments; standard error names the fault")
        raise


def _report_error(text: str) -> None:
    if "--json" in sys.argv:
        print(json.dumps(RESULT.stamp({"error": text})))
