"""Starts and stops the ROS graph from Python, with no `ros2` command."""

import os
import re
import signal
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from manivid3d import graph
from manivid3d.view import require_viser
from manivid3d_core.errors import InputError, MissingDependencyError
from manivid3d_core.ros import processes
from manivid3d_core.selection import select

_DESCRIPTION_TOPIC = re.compile(r"/?([A-Za-z_]\w*/)*robot_description", re.ASCII)


@dataclass(frozen=True)
class Ending:
    status: int
    """0 if the job was done; otherwise the status of the node that died, or 1."""
    reason: str


@dataclass(frozen=True)
class RunningGraph:
    members: list[tuple[graph.Node, processes.Process]]

    def poll(self) -> Ending | None:
        """How the graph ended, or None while every node that it needs runs."""
        endings = [
            _ending(node, status)
            for node, process in self.members
            if (status := process.poll()) is not None and not node.optional
        ]
        return max(endings, key=lambda ending: ending.status, default=None)

    def wait(self) -> Ending:
        while (ending := self.poll()) is None:
            time.sleep(0.05)
        return ending


@contextmanager
def running_graph(arguments: Sequence[str]) -> Iterator[RunningGraph]:
    """Start the graph with `NAME:=VALUE` launch arguments, and stop every node on leaving."""
    given = parse(arguments)
    config = processes.installed("manivid3d", "share/manivid3d/config")
    environment = graph.environment(config)
    running = RunningGraph([])
    os.environ.update(environment)  # A robot's topic is read with the nodes' DDS profile.
    graph.resolve(given)
    folder = bundle_of(given)  # A bad choice is refused once here, rather than by every node.
    if given.get("robot"):
        given |= {"robot": "", "policy": str(folder)}
    nodes = graph.nodes(given, config)
    if any(node.package == "rviz2" for node in nodes):
        require_rviz()
    if any(node.executable == "view" for node in nodes):
        require_viser()
    try:
        for node in nodes:
            ros_arguments = [*node.ros_arguments(), "--", *node.arguments]
            process = processes.start(node.package, node.executable, ros_arguments, environment)
            running.members.append((node, process))
        yield running
    finally:
        processes.stop([process for _, process in running.members])


def bringup(arguments: list[str]) -> int:
    """Run the graph until it ends, or until Ctrl-C or SIGTERM, and return the exit status."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with running_graph(arguments) as running:
            ending = running.wait()
            print(f"{ending.reason}; stopping the graph", file=sys.stderr)
            return ending.status
    except KeyboardInterrupt:
        return 0
    finally:
        signal.signal(signal.SIGTERM, previous)


def bundle_of(given: Mapping[str, str]) -> Path:
    """The one bundle for every node: that of `task` and `policy`, carried over to any `robot`."""
    folder = select(given.get("task"), given.get("policy"))
    if not (robot := given.get("robot")):
        return folder
    from manivid3d_policy.retarget import bundle_for

    if _DESCRIPTION_TOPIC.fullmatch(robot):
        from manivid3d.nodes.description import published_robot

        robot = str(published_robot(robot))
    return bundle_for(folder, robot)


def require_rviz() -> None:
    try:
        processes.installed("rviz2", "lib/rviz2/rviz2")
    except MissingDependencyError:
        raise MissingDependencyError(
            "rviz2 is not installed; it comes with a full ROS 2 Jazzy (ros-jazzy-rviz2), or docker/"
        ) from None


def parse(arguments: Sequence[str]) -> dict[str, str]:
    """`NAME:=VALUE` pairs, by name."""
    pairs = [argument.partition(":=") for argument in arguments]
    for name, separator, _ in pairs:
        if not separator:
            raise InputError(f"a launch argument is NAME:=VALUE, not {name!r}")
    return {name: value for name, _, value in pairs}


def _ending(node: graph.Node, status: int) -> Ending:
    if status == 0 and node.finishes:
        return Ending(0, f"{node.executable} finished")
    how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
    return Ending(max(status, 1), f"{node.executable} {how}")
