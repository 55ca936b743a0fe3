"""`manivid3d ros-demo`: the whole graph, in real time, over real topics."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import rclpy
from manivid3d_msgs.msg import EpisodeResult
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile

from manivid3d.bringup import RunningGraph, running_graph
from manivid3d_core.bundles import Manifest, locate
from manivid3d_core.errors import InputError
from manivid3d_core.ros.domain import private_domain
from manivid3d_core.ros.processes import installed

_FIRST_RESULT = 600.0  # seconds, in which a slow machine can compile every kernel
_NEXT_RESULT = 60.0
_LAST_WORDS = 1.0


def ros_demo(episodes: int = 10, seed: int = 0, policy: str | Path | None = None) -> int:
    """Print each episode's result and the count. 0 only if at least nine in ten succeed."""
    if episodes < 1 or not 0 <= seed < 2**32:
        raise InputError(f"give 1 or more episodes and a 32-bit seed, not {episodes} and {seed}")
    folder = locate(policy or "cube-lift")
    namespace = f"demo_{os.getpid()}"  # no arm that happens to share the domain hears its commands
    given = {"task": Manifest.read(folder).task, "policy": folder, "namespace": namespace}
    arguments = [f"{k}:={v}" for k, v in (given | {"seed": seed, "episodes": episodes}).items()]
    verdicts: list[bool] = []
    try:
        with ExitStack() as cleanup:
            previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
            cleanup.callback(signal.signal, signal.SIGTERM, previous)
            profile = installed("manivid3d", "share/manivid3d/config/fastdds.xml")
            cleanup.enter_context(private_domain(profile))
            executor, inbox = _listen(cleanup, namespace)
            graph = cleanup.enter_context(running_graph(arguments))
            for result in _results(graph, executor, inbox, episodes):
                verdicts.append(result.success)
                print(_describe(result), flush=True)
    except KeyboardInterrupt:
        return 130
    unfinished = f"; only {len(verdicts)} ran" if len(verdicts) < episodes else ""
    print(f"{sum(verdicts)} of {episodes} episodes succeeded{unfinished}")
    return 0 if not unfinished and 10 * sum(verdicts) >= 9 * episodes else 1


def _listen(
    cleanup: ExitStack, namespace: str
) -> tuple[SingleThreadedExecutor, list[EpisodeResult]]:
    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=rclpy.SignalHandlerOptions.NO)
    cleanup.callback(context.try_shutdown)
    node = rclpy.create_node("ros_demo", namespace=namespace, context=context)
    cleanup.callback(node.destroy_node)
    inbox: list[EpisodeResult] = []
    kept = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    node.create_subscription(EpisodeResult, "episode_result", inbox.append, kept)
    executor = SingleThreadedExecutor(context=context)
    executor.add_node(node)
    cleanup.callback(executor.shutdown)
    return executor, inbox


def _results(
    graph: RunningGraph, executor: SingleThreadedExecutor, inbox: list[EpisodeResult], count: int
) -> Iterator[EpisodeResult]:
    """`count` results, or fewer if the graph ends or stalls."""
    deadline = time.monotonic() + _FIRST_RESULT
    while count:
        ending = graph.poll()
        executor.spin_once(timeout_sec=_LAST_WORDS if ending else 0.2)
        if inbox:
            yield inbox.pop(0)
            count, deadline = count - 1, time.monotonic() + _NEXT_RESULT
        elif ending or time.monotonic() > deadline:
            print(f"error: {ending.reason if ending else 'the graph stalled'}", file=sys.stderr)
            return


def _describe(result: EpisodeResult) -> str:
    at = result.base_from_camera.translation
    place = ", ".join(f"{metres:+.2f}" for metres in (at.x, at.y, at.z))
    verdict = "success" if result.success else "failure"
    return f"episode {result.episode}: {verdict} in {result.duration:.1f} s, camera at ({place}) m"
