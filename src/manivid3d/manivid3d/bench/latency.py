"""The latency benchmark's frames and its statistics. `manivid3d.nodes.latency` runs the graph."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from manivid3d.bench.harness import hardware
from manivid3d_core.arrays import Array
from manivid3d_core.errors import ManividError

WIDTH = 640  # pixels
HEIGHT = 480  # pixels
RATE = 30  # frames a second
MOVE_EVERY = 10.0
"""Seconds between the camera's jumps to another side of the table."""

_LOOP = 60  # frames in one loop of the arm's sway
_VIEWS = 3  # between which the camera jumps
_WINDOWS = 10  # parts of the run, each with its own percentiles


class Clip(NamedTuple):
    """One loop of the arm's motion, filmed from a few places."""

    millimetres: Array
    """(views, frames, H, W) uint16."""
    joints: Array
    """(frames, joints)."""
    names: list[str]
    intrinsics: Array


@dataclass
class Trace:
    """What was seen. Times are seconds from the start of the measurement."""

    frames: int = 0
    aligned: int = 0
    refused: int = 0
    commands: list[tuple[float, float]] = field(default_factory=list)
    """When each one's frame was published, and the seconds until the command was back."""
    memory: list[tuple[float, dict[str, float]]] = field(default_factory=list)
    """MiB, by node."""


def film() -> Clip:
    """Rendered beforehand, so that the simulator takes no share of the cores."""
    from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
    from manivid3d_sim.sensors.depth import DepthSensor
    from manivid3d_sim.sensors.views import find_views
    from manivid3d_sim.task import find_task

    sim = BatchSim(find_task("cube-lift"), 1, "orbit", sensor=DepthSensor(WIDTH, HEIGHT))
    rng = episode_rng(Purpose.EVALUATION, 0, 0)
    sim.reset([0], [rng])
    views = [find_views("orbit").draw(rng) for _ in range(_VIEWS)]
    start, sway = sim.state.joints.copy(), np.zeros(sim.state.joints.shape)
    sway[0, [0, 5]] = 0.15, 0.3
    images, joints = np.empty((_VIEWS, _LOOP, HEIGHT, WIDTH), np.uint16), []
    for frame in range(-_LOOP, _LOOP):  # the first pass only settles the motion into a loop
        sim.servo(start + sway * np.sin(2 * np.pi * frame / _LOOP), 2)
        if frame >= 0:
            joints.append(sim.state.joints[0].copy())
            for index, view in enumerate(views):
                sim.move_camera(0, view)
                images[index, frame] = np.rint(np.minimum(sim.capture(0), 65.0) * 1000)
    return Clip(images, np.array(joints), sim.robot.joint_names, sim.intrinsics(0))


def memory_of(pid: int) -> float:
    """A process's own resident MiB. Libraries and DDS's fixed shared segments are left out."""
    found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0.0


def summarise(trace: Trace, seconds: float) -> dict[str, Any]:
    if len(trace.commands) < 2:
        raise ManividError(f"{len(trace.commands)} commands came back for {trace.frames} frames")
    sent, latency = np.transpose(trace.commands) * [[1], [1000]]
    window = np.minimum(sent * _WINDOWS // seconds, _WINDOWS - 1)
    by_window = [
        {"until_s": (n + 1) * seconds / _WINDOWS, **_percentiles(latency[window == n])}
        for n in range(_WINDOWS)
        if (window == n).any()
    ]
    times = [at for at, _ in trace.memory]
    total = [sum(nodes.values()) for _, nodes in trace.memory]
    by_node = {name: [nodes[name] for _, nodes in trace.memory] for name in trace.memory[0][1]}
    return {
        "ours": float(np.median(latency)),
        "baseline": None,
        "ratio": None,
        "unit": "ms",
        "hardware": hardware(),
        "width": WIDTH,
        "height": HEIGHT,
        "seconds": seconds,
        "camera_hz": trace.frames / seconds,
        "aligned_hz": trace.aligned / seconds,
        "refused_hz": trace.refused / seconds,
        "command_hz": len(latency) / seconds,
        **_percentiles(latency),
        "max_ms": float(latency.max()),
        "lag_trend_ms_per_min": _per_minute(sent, latency),
        "latency_over_time": by_window,
        "memory_trend_mib_per_min": _per_minute(times, total),
        "memory_over_time": {"at_s": times, "total_mib": total, "mib": by_node},
    }


def describe(result: Mapping[str, Any]) -> str:
    total = result["memory_over_time"]["total_mib"]
    medians = " ".join(f"{part['median_ms']:.0f}" for part in result["latency_over_time"])
    return (
        "{width}×{height} at {camera_hz:.1f} Hz for {seconds:g} s: {aligned_hz:.1f} aligned, "
        "{refused_hz:.1f} refused and {command_hz:.1f} commands a second\n"
        "frame to command: median {median_ms:.1f} ms, 99th percentile {p99_ms:.1f}, "
        "most {max_ms:.1f}\n"
        "lag: {lag_trend_ms_per_min:+.2f} ms a minute; median by tenth of the run: {medians}\n"
        "memory: {first:.0f} MiB, then {last:.0f}; {memory_trend_mib_per_min:+.2f} MiB a minute\n"
        "{hardware}"
    ).format(**result, medians=medians, first=total[0], last=total[-1])


def _percentiles(latency: Array) -> dict[str, float]:
    return {"median_ms": float(np.median(latency)), "p99_ms": float(np.percentile(latency, 99))}


def _per_minute(times: Sequence[float] | Array, values: Sequence[float] | Array) -> float:
    """The least-squares slope."""
    return 60 * float(np.polyfit(times, values, 1)[0])
