"""`arm` and `ros-demo`."""

import sys
from enum import StrEnum
from typing import Annotated

from typer import Argument, Exit, Option

from manivid3d.cli.arguments import check_simulation
from manivid3d.cli.common import Json, Pick, Place, Policy, Robot, Seed, report
from manivid3d.graph import pixel_or_point
from manivid3d_core.errors import InputError


class Order(StrEnum):
    STATUS = "status"
    ENABLE = "enable"
    HOME = "home"
    RUN = "run"
    RESUME = "resume"
    RELEASE = "release"
    FREEDRIVE = "freedrive"
    DISABLE = "disable"
    STOP = "stop"
    RESET = "reset"


def arm(
    order: Annotated[
        Order,
        Argument(
            help="home and run move the arm; resume lets a commander of your own move it; release "
            "opens the gripper; freedrive lets you move it by hand, and makes an SO-101 limp."
        ),
    ] = Order.STATUS,
    seconds: Annotated[
        float | None,
        Option(help="The longest that run lasts; 0 for no limit.", show_default="10; 0 for pick"),
    ] = None,
    pick: Pick = "",
    place: Place = "",
    clear: Annotated[
        bool, Option("--clear", help="For pick: put every thing into the box at --place.")
    ] = False,
    blind: Annotated[
        bool, Option("--blind", help="Let home move without a fresh scene, and so into things.")
    ] = False,
    namespace: Annotated[str, Option(help="The one given to bringup.")] = "",
    as_json: Json = False,
) -> None:
    """Operate a running graph: enable the arm, take it to the start pose, run the task, stop."""
    objects = pixel_or_point("--pick", pick), pixel_or_point("--place", place)
    if (any(objects) or clear) and order is not Order.RUN:
        raise InputError("--pick, --place and --clear are for `arm run`")
    if blind and order is not Order.HOME:
        raise InputError("--blind is for `arm home`; for all motion, give bringup blind:=true")
    from manivid3d.nodes.remote import remote

    with remote(namespace, moves=order in (Order.HOME, Order.RUN, Order.RELEASE)) as graph:
        if order is Order.STATUS:
            nodes = graph.status()
            lines = [
                f"{name:<12}{node.get('rate_hz', ''):>6} Hz "
                f"{node.get('latency_ms') or '-':>6} ms  {node['message']}"
                for name, node in nodes.items()
            ]
            report({"nodes": nodes}, as_json, "\n".join(lines))
        elif order is Order.RUN:
            result = graph.run(seconds, *objects, clear)
            report(result, as_json, "{message}: {steps} steps in {elapsed:.1f} s".format(**result))
        else:
            special = {Order.HOME: lambda: graph.home(blind), Order.RELEASE: graph.release}
            state = special[order]() if order in special else graph.call(order.value)
            report({"state": state}, as_json, state)


def ros_demo(
    task: Annotated[str | None, Argument(help="[default: the policy's, or cube-lift]")] = None,
    episodes: Annotated[int, Option(min=1, max=10_000, help="Episodes to run.")] = 10,
    seed: Seed = 0,
    policy: Policy = None,
    robot: Robot = None,
    ros2_control: Annotated[
        bool, Option("--ros2-control", help="Drive the arm through a stand-in for ros2_control.")
    ] = False,
    scene: Annotated[str, Option(help="clean or hard.")] = "clean",
    camera_jump: Annotated[
        float, Option(min=0, max=180, help="Degrees by which the camera jumps mid-episode.")
    ] = 0.0,
    cover_lens: Annotated[
        float, Option(min=0, max=60, help="Seconds for which the lens is covered mid-episode.")
    ] = 0.0,
    as_json: Json = False,
) -> None:
    """Run episodes over ROS 2 topics, each from a new camera pose; fail under nine in ten."""
    from manivid3d_core.selection import select

    select(task, policy)
    check_simulation(scene=scene)
    from manivid3d.nodes.ros_demo import ros_demo

    log = sys.stderr if as_json else sys.stdout
    result = ros_demo(
        episodes,
        seed,
        policy,
        scene,
        camera_jump,
        cover_lens,
        lambda line: print(line, file=log, flush=True),
        task,
        robot,
        ros2_control,
    )
    report(result, as_json, result["summary"])
    raise Exit(0 if result["passed"] else 1)
