"""`manivid3d ros-demo`: the whole graph, in real time, over real topics."""

import math
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from manivid3d_msgs.msg import EpisodeResult

from manivid3d.bringup import RunningGraph, bundle_of, running_graph
from manivid3d.nodes.attendant import Attendant
from manivid3d.nodes.client import Client, client
from manivid3d.nodes.recovery import Witness
from manivid3d_core.bundles import Manifest
from manivid3d_core.errors import InputError
from manivid3d_core.ros import qos
from manivid3d_core.ros.domain import private_domain
from manivid3d_core.ros.processes import installed
from manivid3d_description.stored import bundle_robot
from manivid3d_sim.scenes import scene_parts

_FIRST_RESULT = 600.0  # seconds, in which a slow machine can compile every kernel
_NEXT_RESULT = 60.0
_LAST_WORDS = 1.0


def ros_demo(
    episodes: int = 10,
    seed: int = 0,
    policy: str | Path | None = None,
    scene: str = "clean",
    camera_jump: float = 0.0,
    cover_lens: float = 0.0,
    say: Callable[[str], None] = print,
    task: str | None = None,
    robot: str | None = None,
    ros2_control: bool = False,
) -> dict[str, Any]:
    """`say` each episode's result, and return them all.

    `passed` needs nine successes in ten. If the camera jumps (degrees) or is covered (seconds), an
    episode counts only if alignment returned in time, and the arm must have held in every one.
    """
    if episodes < 1 or not 0 <= seed < 2**32:
        raise InputError(f"give 1 or more episodes and a 32-bit seed, not {episodes} and {seed}")
    if not (math.isfinite(camera_jump) and math.isfinite(cover_lens)):
        raise InputError(f"a jump and a cover are numbers, not {camera_jump} and {cover_lens}")
    disturbed = bool(camera_jump or cover_lens)
    if "moving-camera" in scene_parts(scene) and disturbed:
        raise InputError(
            f"the {scene} scene moves the camera itself; leave out the jump and the cover"
        )
    folder = bundle_of({"task": task or "", "policy": str(policy or ""), "robot": robot or ""})
    manifest = Manifest.read(folder)
    if manifest.sees_colour and disturbed:
        raise InputError("the jump and the cover test alignment, and an image policy has none")
    # The namespace keeps the demo's commands from any real arm in the domain.
    namespace = f"demo_{os.getpid()}"
    trial = {
        "task": manifest.task,
        "seed": seed,
        "episodes": episodes,
        "scene": scene,
        "camera_jump": camera_jump,
        "cover_lens": cover_lens,
        "arm": "ros2_control" if ros2_control else "sim",
    }
    given = trial | {"sim": "true", "policy": folder, "namespace": namespace}
    rows: list[dict[str, Any]] = []
    with ExitStack() as cleanup:
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        cleanup.callback(signal.signal, signal.SIGTERM, previous)
        profile = installed("manivid3d", "share/manivid3d/config/fastdds.xml")
        cleanup.enter_context(private_domain(profile))
        link = cleanup.enter_context(client("ros_demo", namespace))
        witness = Witness(link.node, bundle_robot(folder)) if disturbed else None
        attendant = Attendant(link.node, restarts_task=bool(cover_lens))
        graph = cleanup.enter_context(running_graph([f"{k}:={v}" for k, v in given.items()]))
        for result in _results(graph, link, episodes):
            row = {
                "episode": result.episode,
                "success": result.success,
                "seconds": round(result.duration, 2),
                "moved_other": result.moved_other,
                "touched_other": result.touched_other,
                **attendant.after_episode(),
            }
            rows.append(row | ((witness and witness.judge(result)) or {}))
            say(_describe(result, rows[-1]))
    verdict = _verdict(rows, episodes, disturbed)
    return trial | {"robot": manifest.robot} | verdict | {"results": rows}


def _results(graph: RunningGraph, link: Client, count: int) -> Iterator[EpisodeResult]:
    """`count` results, or fewer if the graph ends or stalls."""
    inbox: list[EpisodeResult] = []
    link.node.create_subscription(EpisodeResult, "episode_result", inbox.append, qos.RECORDED)
    for index in range(count):
        link.until(lambda: inbox or graph.poll(), _NEXT_RESULT if index else _FIRST_RESULT)
        if not link.until(lambda: inbox, _LAST_WORDS):
            ending = graph.poll()
            print(f"error: {ending.reason if ending else 'the graph stalled'}", file=sys.stderr)
            return
        yield inbox.pop(0)


def _verdict(rows: list[dict[str, Any]], episodes: int, disturbed: bool) -> dict[str, Any]:
    counts = {"successes": sum(row["success"] for row in rows)}
    summary = f"{counts['successes']} of {episodes} episodes succeeded"
    good, safe = counts["successes"], len(rows) == episodes
    if not safe:
        summary += f"; only {len(rows)} ran"
    if disturbed:
        counts |= {key: sum(row.get(key, False) for row in rows) for key in ("held", "recovered")}
        summary += "; the arm held in {held}, and alignment returned in time in {recovered}".format(
            **counts
        )
        good = sum(row["success"] and row.get("recovered", False) for row in rows)
        safe &= all(row.get("held", True) for row in rows)
    return {**counts, "passed": safe and 10 * good >= 9 * episodes, "summary": summary}


def _describe(result: EpisodeResult, row: dict[str, Any]) -> str:
    at = result.base_from_camera.translation
    place = ", ".join(f"{metres:+.2f}" for metres in (at.x, at.y, at.z))
    verdict = "success" if result.success else "failure"
    line = f"episode {result.episode}: {verdict} in {result.duration:.1f} s, camera at ({place}) m"
    if result.touched_other or result.moved_other:
        line += f"; another thing was {'moved' if result.moved_other else 'touched'}"
    if row["stopped"]:
        line += f"; the driver stopped: {row['stopped']}"
    if "held" not in row:
        return line
    again = (
        "never realigned"
        if row["realigned_s"] is None
        else f"realigned in {row['realigned_s']:.2f} s"
    )
    held = "held" if row["held"] else f"did not hold, with {row['wrong_poses']} wrong pose(s)"
    line = f"{line}; {again}; {held} after {1000 * row['blind_travel_m']:.0f} mm"
    return f"{line}; waited, and was started again" if row["restarted"] else line
