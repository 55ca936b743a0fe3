"""The whole agent in moving 640×480 episodes, against Open3D finding and following the camera."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from manivid3d.bench.harness import Bench, Result, Results
from manivid3d.bench.open3d_tracking import Open3DTracker
from manivid3d.bench.scenes import TASK
from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, invert
from manivid3d_description.surface import body_of
from manivid3d_policy.bundle import load_agent
from manivid3d_sim.backends.base import TICK
from manivid3d_sim.batch import BatchSim, Camera, Purpose, episode_rng
from manivid3d_sim.sensors.depth import DepthSensor
from manivid3d_sim.sensors.views import find_views
from manivid3d_sim.task import find_task

_FRAMES, _JUMP = 30, 15  # of an episode, and the one before which its camera is moved
_EPISODES = 3  # for each of the benchmark's seconds
_NAMES = {0: "inference_first", _JUMP: "inference_jump"}
_FOUND = 0.03  # metres by which a pose may misplace the robot


class _Timed(NamedTuple):
    """One side's work on one frame."""

    seconds: float
    error: float
    """Metres by which its pose misplaces the robot's surface, on the mean."""


def measure(bench: Bench) -> Results:
    """The first frame and the one after a jump search for the robot, so each is given apart."""
    agent, clock = load_agent(TASK), time.process_time if bench.cpu_time else time.perf_counter
    frames: dict[str, list[list[_Timed]]] = defaultdict(list)
    peer = Open3DTracker(agent.bundle.robot, np.inf).name
    for episode in range(2 + round(_EPISODES * bench.seconds)):
        for index, sides in enumerate(_played(agent, episode, clock)):
            frames[_NAMES.get(index, "inference")] += [sides] * bool(episode)  # One warms up.
    return {
        name: _compared(np.array(each)) | {"peer": peer} for name, each in sorted(frames.items())
    }


def _played(agent: Any, episode: int, clock: Callable[[], float]) -> Iterator[list[_Timed]]:
    """For each frame, ours and the peer's. Our agent moves the arm, until it has an outcome."""
    sim = BatchSim(find_task(TASK), 1, "orbit", sensor=DepthSensor(640, 480), threads=1)
    sim.reset([0], [rng := episode_rng(Purpose.EVALUATION, 0, episode)])
    tracker = Open3DTracker(sim.robot, agent.bundle.settings.preprocess.max_depth)
    agent.reset()
    for index in range(_FRAMES):
        if index == _JUMP:
            sim.move_camera(0, find_views("orbit").draw(rng))
        obs = {"depth": sim.capture(0), "intrinsics": sim.intrinsics(0)}
        obs["joints"] = joints = sim.state.joints[0]
        times = [clock()]
        targets = agent.targets(obs)
        times.append(clock())
        theirs = tracker.align(**obs)
        times.append(clock())
        poses, truth = (agent.percept.alignment.base_from_camera, theirs), sim.base_from_camera[0]
        skin = body_of(sim.robot).at(joints).skin.points
        shifts = (apply(pose @ invert(truth[Camera.RANDOM]) - np.eye(4), skin) for pose in poses)
        errors = (float(np.linalg.norm(each, axis=1).mean()) for each in shifts)
        yield list(map(_Timed, np.diff(times), errors))
        if agent.outcome:
            return
        sim.glide(targets[None], round(1 / agent.rate / TICK))


def _compared(frames: Array) -> Result:
    """From (frames, 2 sides, seconds and error). Rates are of the median frame."""
    ours, theirs = np.median(frames[..., 0], axis=0).tolist()
    found, found_by_peer = (frames[..., 1] < _FOUND).mean(0).tolist()
    return {
        "ours": 1 / ours,
        "baseline": 1 / theirs,
        "ratio": theirs / ours,
        "unit": "frames/s",
        "frames": len(frames),
        "aligned": found,
        "baseline_aligned": found_by_peer,
        "note": f"within 3 cm: {found:.0%} of {len(frames)} frames, against {found_by_peer:.0%}",
    }
