"""`list`, `settings`, `bench`, `bringup` and `ros-demo`."""

import sys
from functools import partial
from typing import Annotated, Any

from typer import Argument, Exit, Option

from manivid3d.cli.common import Json, Policy, Seed, report
from manivid3d_core import registry
from manivid3d_core.errors import InputError, unknown_name


def list_installed(as_json: Json = False) -> None:
    """Show the installed tasks, robots, learners and policies."""
    from manivid3d_core.bundles import shipped

    result = {
        "tasks": registry.names("task"),
        "robots": registry.names("robot"),
        "learners": registry.names("learner"),
        "policies": sorted(shipped()),
    }
    report(result, as_json, "\n".join(f"{k:<10}{', '.join(v)}" for k, v in result.items()))


def settings(
    name: Annotated[str, Argument(help="A learner, viewnet or preprocess.")] = "sac",
    as_json: Json = False,
) -> None:
    """List what --set and --config can change, with defaults and meanings."""
    from manivid3d_perception.preprocess import PreprocessSettings
    from manivid3d_policy.learner import find_learner
    from manivid3d_sim.training.viewnet import ViewNetRunSettings

    kinds: dict[str, Any] = {"viewnet": ViewNetRunSettings, "preprocess": PreprocessSettings}
    kinds |= {learner: find_learner(learner).Settings for learner in registry.names("learner")}
    if name not in kinds:
        raise unknown_name("kind of settings", name, kinds)
    leaves = list(kinds[name]().leaves())
    result = {key: {"default": value, "meaning": field.description} for key, value, field in leaves}
    lines = [f"{f'{key}={value}':<34} {field.description}" for key, value, field in leaves]
    report({"settings": result}, as_json, "\n".join(lines))


def bench(
    names: Annotated[
        list[str] | None,
        Argument(help="render, preprocess, env, inference (the default); scaling, kernels; cuda."),
    ] = None,
    threads: Annotated[int, Option(help="For each side.")] = 1,
    seconds: Annotated[float, Option(help="Roughly how long each comparison is timed.")] = 4.0,
    as_json: Json = False,
) -> None:
    """Time our kernels against MuJoCo's renderer, Open3D and fpsample, on equal threads."""
    from manivid3d import bench

    if names == ["cuda"]:
        from manivid3d.bench import cuda

        check = cuda.check()
        report(check, as_json, cuda.describe(check))
        raise Exit(0 if check["agrees"] else 1)
    if names and "cuda" in names:
        raise InputError("cuda has no peer, so run it alone: manivid3d bench cuda")
    result = bench.run(names, threads, seconds, on_start=partial(print, "timing", file=sys.stderr))
    report(result, as_json, bench.describe(result))


def bringup(
    arguments: Annotated[
        list[str] | None, Argument(metavar="[NAME:=VALUE]...", help="As for bringup.launch.py.")
    ] = None,
) -> None:
    """Start the ROS 2 graph where there is no `ros2` command."""
    from manivid3d.bringup import bringup

    raise Exit(bringup(arguments or []))


def ros_demo(
    episodes: Annotated[int, Option(min=1, max=10_000, help="Episodes to run.")] = 10,
    seed: Seed = 0,
    policy: Policy = None,
) -> None:
    """Run episodes over ROS 2 topics, each from a new camera pose; fail under nine in ten."""
    from manivid3d.nodes.ros_demo import ros_demo

    raise Exit(ros_demo(episodes, seed, policy))
