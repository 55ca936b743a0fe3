"""`list`, `bench`, `bringup` and `ros-demo`."""

from typing import Annotated

from typer import Argument, Exit, Option

from manivid3d.cli.common import Json, Policy, Seed, report
from manivid3d_core import registry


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


def bench(
    names: Annotated[
        list[str] | None,
        Argument(help="render, preprocess, env, inference (the default), scaling, kernels, cuda."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Time our kernels against MuJoCo's renderer, Open3D and fpsample, on equal threads."""
    from manivid3d import bench

    result = bench.run(names or [])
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
