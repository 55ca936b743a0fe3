"""`list`, `settings`, `bench`, `doctor` and `bringup`."""

import sys
from functools import partial
from typing import Annotated, Any

from typer import Argument, Exit, Option

from manivid3d.cli.common import Json, progress_bar, report
from manivid3d_core import registry
from manivid3d_core.errors import InputError, unknown_name

LaunchArguments = Annotated[
    list[str] | None, Argument(metavar="[NAME:=VALUE]...", help="As for bringup.launch.py.")
]


def list_installed(as_json: Json = False) -> None:
    """Show the installed tasks, robots, arms, learners and policies."""
    from manivid3d_core.bundles import shipped

    result = {
        "tasks": registry.names("task"),
        "robots": registry.names("robot"),
        "arms": registry.names("arm"),
        "learners": registry.names("learner"),
        "policies": sorted(shipped()),
    }
    report(result, as_json, "\n".join(f"{k:<10}{', '.join(v)}" for k, v in result.items()))


def settings(
    name: Annotated[
        str, Argument(help="A learner, viewnet, pick, pretrain, preprocess or align.")
    ] = "sac",
    as_json: Json = False,
) -> None:
    """List what --set and --config can change, with defaults and meanings."""
    choices = [
        "viewnet",
        registry.PICK,
        "preprocess",
        "align",
        "pretrain",
        *registry.names("learner"),
    ]
    if name not in choices:
        raise unknown_name("kind of settings", name, choices)
    from manivid3d_perception.pose.calibration import LocateSettings
    from manivid3d_perception.preprocess import PreprocessSettings
    from manivid3d_policy.learning.learner import find_learner
    from manivid3d_sim.grasping.training import GraspRunSettings
    from manivid3d_sim.training.viewnet import ViewNetRunSettings

    kinds: dict[str, Any] = {"viewnet": ViewNetRunSettings, "preprocess": PreprocessSettings}
    kinds |= {"align": LocateSettings, registry.PICK: GraspRunSettings}
    kinds["pretrain"] = lambda: registry.find("learner", "rl3d").Pretraining()
    leaves = list((kinds.get(name) or find_learner(name).Settings)().listing())
    result = {key: {"default": value, "meaning": field.description} for key, value, field in leaves}
    lines = [f"{f'{key}={value}':<34} {field.description}" for key, value, field in leaves]
    report({"settings": result}, as_json, "\n".join(lines))


def bench(
    names: Annotated[
        list[str] | None,
        Argument(
            help="render, preprocess, env, inference (the default); scaling, kernels, paper, "
            "plan; or alone, grasp, cuda or latency."
        ),
    ] = None,
    threads: Annotated[int, Option(help="For each side.")] = 1,
    seconds: Annotated[
        float | None,
        Option(
            help="Roughly how long each is timed; for plan, OMPL's limit for one problem.  "
            "[default: 4; for latency, 60]"
        ),
    ] = None,
    rounds: Annotated[int, Option(min=1, max=10_000, help="For grasp: of each seed.")] = 100,
    seeds: Annotated[int, Option(min=1, max=100, help="For grasp: how many.")] = 3,
    as_json: Json = False,
) -> None:
    """Time our kernels against MuJoCo's renderer, Open3D, fpsample and OMPL, on equal threads.

    `grasp` is the VGN benchmark in PyBullet, on as many processes as there are threads.
    """
    from manivid3d import bench
    from manivid3d.bench.harness import Results

    if names == ["grasp"]:
        bench.check_threads(threads)
        from manivid3d.bench import grasp

        with progress_bar(4 * rounds * seeds, "round", "grasp") as bar:
            cleared = grasp.measure(rounds, list(range(seeds)), threads, bar.update)
        report({"grasp": cleared}, as_json, grasp.describe(cleared))
        return
    if names == ["cuda"]:
        from manivid3d.bench import cuda

        check = cuda.check()
        report(check, as_json, cuda.describe(check))
        raise Exit(0 if check["agrees"] else 1)
    if names == ["latency"]:
        from manivid3d.bench import latency
        from manivid3d.nodes.latency import measure

        timed = measure(60.0 if seconds is None else seconds, partial(print, file=sys.stderr))
        report({"latency": timed}, as_json, latency.describe(timed))
        return
    for alone in {"grasp", "cuda", "latency"}.intersection(names or ()):
        raise InputError(f"{alone} has no peer, so run it alone: manivid3d bench {alone}")
    seconds = 4.0 if seconds is None else seconds
    announce, done = partial(print, "timing", file=sys.stderr), Results()
    try:
        bench.run(names, threads, seconds, on_start=announce, on_end=done.update)
    except KeyboardInterrupt:  # What has been measured took minutes.
        report(done, as_json, bench.describe(done))
        raise Exit(130) from None
    report(done, as_json, bench.describe(done))


def doctor(
    arguments: LaunchArguments = None,
    seconds: Annotated[float, Option(min=0.1, max=600, help="How long to listen.")] = 3.0,
    as_json: Json = False,
) -> None:
    """Check the install, the camera, the arm and the topics that these launch arguments need."""
    from manivid3d.bringup import parse
    from manivid3d.doctor import examine

    findings = list(examine(parse(arguments or []), seconds))
    healthy = all(finding.status != "fail" for finding in findings)
    lines = [f"{f.status:<5}{f.area:<8}{f.name:<12} {f.detail}" for f in findings]
    report({"ok": healthy, "checks": [f._asdict() for f in findings]}, as_json, "\n".join(lines))
    raise Exit(0 if healthy else 1)


def bringup(arguments: LaunchArguments = None) -> None:
    """Start the ROS 2 graph where there is no `ros2` command."""
    from manivid3d.bringup import bringup

    raise Exit(bringup(arguments or []))
