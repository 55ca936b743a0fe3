"""`train` and `train-viewnet`."""

import signal
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from manivid3d.cli.arguments import check_preset, check_resumable, check_simulation
from manivid3d.cli.common import (
    Config,
    Json,
    Overrides,
    Robot,
    RobotArgument,
    TaskOrPick,
    progress_bar,
    report,
)
from manivid3d_core import registry
from manivid3d_core.errors import InputError, unknown_name

if TYPE_CHECKING:
    from manivid3d_sim.training.run import Progress

Out = Annotated[Path, Option(help="The run's folder: new or empty, unless it is resumed.")]
Resume = Annotated[bool, Option("--resume", help="Go on from the folder's checkpoint.")]
Seed = Annotated[int | None, Option(help="The same seed gives the same weights.  [default: 0]")]
Device = Annotated[str | None, Option(help="cpu or cuda.  [default: cpu]")]

_SHOWN = ("success", "return", "viewnet", "rendered", "error_mm")


def train(
    task: TaskOrPick,
    out: Out,
    robot: Robot = None,
    preset: Annotated[str, Option(help="fast, paper or paper-small.")] = "fast",
    algo: Annotated[str | None, Option(help="The learner.  [default: the task's]")] = None,
    seed: Seed = None,
    steps: Annotated[int | None, Option(help="Environment steps, over all worlds.")] = None,
    resume: Resume = False,
    backend: Annotated[str | None, Option(help="mujoco or maniskill.  [default: mujoco]")] = None,
    scene: Annotated[
        str | None,
        Option(help="hard, clean, or parts.  [default: hard; clean for the paper's and on images]"),
    ] = None,
    device: Device = None,
    config: Config = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Learn a task, from reward or from demonstrations. The folder becomes the policy's bundle."""
    if algo is not None:
        registry.known("learner", algo)
    check_resumable(out, resume)
    if task == "pick":
        if robot or algo or backend or scene or preset != "fast":
            raise InputError(
                "one grasp model serves every gripper, and is trained one way; `train pick` takes "
                "no --robot, --preset, --algo, --backend or --scene"
            )
        given = {"seed": seed, "steps": steps, "device": device}
        return _train_grasps(out, resume, given, config, overrides or (), as_json)
    check_preset(preset)
    check_simulation(scene=scene, backend=backend)
    from manivid3d_sim.training import diagnosis, policy, recipe

    options = {"algo": algo, "seed": seed, "steps": steps, "backend": backend, "device": device}
    options |= {"scene": scene, "robot": robot}
    settings = recipe.train_settings(
        options, config, overrides or (), preset, out if resume else None, task
    )
    result = watch(
        partial(policy.train, task, out, settings, resume), settings.steps, task, out, as_json
    )
    advice = f"manivid3d eval {task} --policy {out}"
    advice += f" --views {settings.views}" * (settings.views in ("reference", "lateral"))
    why = diagnosis.why_unlearned(task, out, settings, result["metrics"])
    report_training(result, task, why, advice, as_json)


def report_training(
    result: dict[str, Any], task: str, why: str | None, advice: str, as_json: bool
) -> None:
    """`why` it did not learn is empty if it did, and None if the run cannot tell."""
    text = f"Trained in {result['seconds']:.0f} s. Try: {advice}"
    if why:
        text = f"Trained for {result['seconds']:.0f} s, but did not learn {task}: {why}"
    verdict = {"learned": None if why is None else not why, "reason": why or ""}
    report(result | verdict, as_json, text)


def _train_grasps(
    out: Path,
    resume: bool,
    options: dict[str, Any],
    config: Path | None,
    overrides: Sequence[str],
    as_json: bool,
) -> None:
    from manivid3d_sim.grasping.training import GraspRunSettings, train_grasps
    from manivid3d_sim.training.run import stored_settings

    stored = stored_settings(out, "scenes_at_once") if resume else {}
    given = {name: value for name, value in options.items() if value is not None}
    settings = GraspRunSettings.parse(stored, str(out)).configured(config)
    settings = settings.updated(given, "options").configured(None, overrides)
    run = partial(train_grasps, out, settings, resume)
    result = watch(run, settings.steps, "pick", out, as_json)
    report(
        result,
        as_json,
        f"Trained in {result['seconds']:.0f} s. Try: manivid3d eval pick --policy {out}",
    )


def train_viewnet(
    robot: RobotArgument,
    out: Out,
    preset: Annotated[str, Option(help="fast, or paper for the published network.")] = "fast",
    seed: Seed = None,
    steps: Annotated[int | None, Option(help="Gradient steps.")] = None,
    resume: Resume = False,
    device: Device = None,
    config: Config = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Train the network that finds a robot in a cloud from any side."""
    check_resumable(out, resume)
    from manivid3d_description.load.robot_files import load_robot
    from manivid3d_sim.training import viewnet
    from manivid3d_sim.training.run import stored_settings

    options = {"seed": seed, "steps": steps, "device": device}
    if preset not in viewnet.PRESETS:
        raise unknown_name("preset", preset, viewnet.PRESETS)
    if resume:
        settings = viewnet.ViewNetRunSettings.parse(stored_settings(out, "scenes"), str(out))
    else:
        settings = viewnet.ViewNetRunSettings().updated(viewnet.PRESETS[preset])
    given = {name: value for name, value in options.items() if value is not None}
    settings = (
        settings.configured(config).updated(given, "options").configured(None, overrides or ())
    )
    result = watch(
        partial(viewnet.train_viewnet, load_robot(robot), out, settings, resume),
        settings.steps,
        robot,
        out,
        as_json,
    )
    text = (
        f"Trained in {result['seconds']:.0f} s. Try: manivid3d eval-viewnet {robot} --viewnet {out}"
    )
    report(result, as_json, text)


def watch(
    run: Callable[..., "Progress"], steps: int, name: str, out: Path, as_json: bool
) -> dict[str, Any]:
    """Run with a progress bar. The first Ctrl-C or SIGTERM stops it at a checkpoint."""
    stop, bar = threading.Event(), None

    def request_stop(number: int, _: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    def show(progress: "Progress") -> None:
        nonlocal bar
        bar = progress_bar(steps, "step", name) if bar is None else bar
        bar.set_postfix({k: v for k, v in progress.metrics.items() if k in _SHOWN}, refresh=False)
        bar.update(min(progress.step, steps) - bar.n)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, request_stop)
    try:
        end = run(on_progress=show, cancelled=stop.is_set)
        show(end)
    finally:
        if bar is not None:
            bar.close()
    result = {"out": str(out), "finished": end.finished, "steps": end.step}
    result |= {"seconds": round(end.seconds, 1), "metrics": dict(end.metrics)}
    if not end.finished:
        report(result, as_json, f"Stopped at step {end.step}; add --resume to go on.")
        raise Exit(130)
    return result
