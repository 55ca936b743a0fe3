"""Each kernel's time on one 240×240 frame, beside the least that its work could take.

A floor is the longer of two times: the arithmetic at the rate of a large matrix product, and the
memory traffic at the rate of a plain copy of that size. Both rates are measured in the same run.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from manivid3d.bench.harness import Bench, Result, Results, Work
from manivid3d.bench.scenes import Episodes
from manivid3d_description.distance import signed_distance
from manivid3d_perception.frames import columns, deproject
from manivid3d_perception.preprocess import PreprocessSettings, run_stages, segment
from manivid3d_perception.stages.outliers import statistical_inliers
from manivid3d_perception.stages.sampling import farthest_points, percentile_box
from manivid3d_perception.stages.thinning import thin
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.learning.learner import find_learner
from manivid3d_policy.settings import for_clouds
from manivid3d_sim.task import Task
from manivid3d_sim.training.collector import Collector
from manivid3d_sim.training.recipe import train_settings

_WORLDS = 32  # whose frames are timed
_MATRIX = 384  # rows of the matrix product that measures the peak rate
_DISTANCE = 8  # operations in a squared distance


class Kernel(NamedTuple):
    name: str
    work: Work
    operations: float
    traffic: int
    """Bytes read and written."""


def measure(bench: Bench) -> Results:
    episodes, quick = Episodes(_WORLDS), replace(bench, seconds=bench.seconds / 8)
    episodes.step(10)
    results = {
        f"kernel_{kernel.name}": _beside_floor(quick, kernel) for kernel in _kernels(episodes)
    }
    for name, work, items in _libraries(episodes):
        figures = {"ours": 1e6 * quick.time(work)[0] / items, "baseline": None, "ratio": None}
        results[f"kernel_{name}"] = {**figures, "unit": "µs"}
    return results


def _beside_floor(bench: Bench, kernel: Kernel) -> Result:
    source, target = np.ones((2, kernel.traffic // 2), np.uint8)
    a, b, product = np.ones((3, _MATRIX, _MATRIX), np.float32)
    ours, copying, multiplying = bench.time(
        kernel.work, lambda: np.copyto(target, source), lambda: np.matmul(a, b, out=product)
    )
    rate = 2 * _MATRIX**3 / multiplying
    floor, bound = max((kernel.operations / rate, "arithmetic"), (copying, "memory"))
    figures = {"ours": 1e6 * ours, "baseline": 1e6 * floor, "ratio": floor / ours, "unit": "µs"}
    work = {"operations": kernel.operations, "bytes": kernel.traffic}
    peaks = {"peak_gflops": rate / 1e9, "peak_gb_per_s": kernel.traffic / copying / 1e9}
    return figures | work | peaks | {"peer": f"its {bound} floor"}


def _kernels(episodes: Episodes) -> Iterator[Kernel]:
    """docs/figures/speed.md explains each count."""
    sim, settings, rng = episodes.sim, PreprocessSettings(), np.random.default_rng(0)
    depth, lens, solids = sim.capture(1), sim.sensor.intrinsics, sim.solids.world(1)
    cloud, image = deproject(depth, lens), np.empty_like(depth)
    stages = run_stages(cloud, settings)
    raised, kept = columns(stages.off_plane), columns(stages.filtered)
    pixels, n, m, k = depth.size, raised.shape[1], kept.shape[1], settings.neighbours
    yield Kernel("capture", lambda: sim.capture(1, out=image), 5 * pixels + 40 * n, 8 * pixels)
    yield Kernel("deproject", lambda: deproject(depth, lens), 2 * pixels, 16 * pixels)
    yield Kernel("segment", lambda: segment(cloud, settings, rng), 12 * pixels, 12 * (pixels + n))
    yield Kernel("thin", lambda: thin(raised, n // 5, n // 3), 7 * n, 20 * n)
    for name, group in (("outliers", settings.outlier_group), ("outliers_exact", 1)):
        yield Kernel(
            name,
            lambda g=group: statistical_inliers(raised, k, settings.std_ratio, group=g),  # type: ignore[misc]
            (_DISTANCE + 2) * n * k / group**2,
            13 * n,
        )
    yield Kernel("percentiles", lambda: percentile_box(kept, settings.percentile), 6 * m, 12 * m)
    updates = m * np.log(settings.points)
    yield Kernel(
        "sampling",
        lambda: farthest_points(kept, settings.points),
        (_DISTANCE + 2) * updates,
        20 * m,
    )
    yield Kernel(
        "distance", lambda: signed_distance(solids, kept), 30 * m * len(solids.kinds), 16 * m
    )


def _libraries(episodes: Episodes) -> Iterator[tuple[str, Work, float]]:
    """Work that is mostly MuJoCo's or PyTorch's, with how many of its items a call does."""
    sim = episodes.sim
    viewnet, joints = PoseEstimator.find(sim.robot.name, None), sim.state.joints[1]
    stages = run_stages(deproject(sim.capture(1), sim.sensor.intrinsics), PreprocessSettings())
    plane = stages.segmented.plane
    assert plane is not None
    yield "physics", episodes.step, _WORLDS
    yield "viewnet", lambda: viewnet.estimate(stages.summary, plane, joints), 1

    yield "update", *_updates(sim.task, viewnet, "sac", 0.5, "steps_per_update")
    yield "teacher_update", *_updates(sim.task, viewnet, "distil", 0.3, "steps_per_update")
    yield "student_update", *_updates(sim.task, viewnet, "distil", 0.9, "student_steps_per_update")


def _updates(
    task: Task, viewnet: PoseEstimator, algo: str, done: float, period: str
) -> tuple[Work, float]:
    """A learner's work when that share of its run is `done`, and how many updates that is."""
    options = {"algo": algo, "worlds": 8, "threads": 1, "warmup_steps": 0, "scene": "clean"}
    settings = for_clouds(train_settings(options))
    collector, now = Collector(task, viewnet, settings), int(done * settings.steps)
    learner = find_learner(algo)(settings, collector.moment)
    for step in range(8):
        collector.step(learner.act(collector.moment, now + step * settings.worlds))
    return lambda: learner.learn(now), settings.worlds / settings.model_dump()[period]
