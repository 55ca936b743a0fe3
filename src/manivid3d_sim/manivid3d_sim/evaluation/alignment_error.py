"""How far the estimated camera pose is from the simulator's true one."""

import copy
import time
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import keep_freed_memory, parallel_map
from manivid3d_core.transforms import angle_between, apply, invert
from manivid3d_description.surface import body_of
from manivid3d_perception.pose.aligner import Aligner, AlignSettings
from manivid3d_perception.preprocess import Preprocessed, summarise
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_sim.batch import Purpose, episode_rng
from manivid3d_sim.scenes import scene_parts
from manivid3d_sim.sensors.views import find_views
from manivid3d_sim.training.viewnet_data import SceneMaker

METHODS = {
    "viewnet": AlignSettings(refine=False),
    "unsearched": AlignSettings(search=0),
    "refined": AlignSettings(),
    "search": AlignSettings(),
}
"""The last has no ViewNet."""
_CONFIDENCES = (0, 0.5, 0.8, 0.87, 0.93, 1.01)


def measure_alignment(
    estimator: PoseEstimator,
    frames: int = 500,
    views: str = "orbit",
    seed: int = 0,
    scene: str = "clean",
    robot_model: Path | None = None,
) -> dict[str, Any]:
    """Single-frame errors on evaluation seeds, of each of `METHODS`. Refused frames count too.

    Millimetres are the mean, over the robot's surface, of how far `base_from_camera` misplaces it,
    with no credit for the depth scale; degrees are of the whole rotation. The camera sees the
    shapes of `robot_model`, if there is one, while alignment keeps the robot's own.
    """
    scene_parts(scene)
    keep_freed_memory()
    family = find_views(views)
    maker = SceneMaker(estimator.robot, estimator.settings.points, robot_model)
    scenes = maker.draw(frames, episode_rng(Purpose.EVALUATION, seed, 0))

    untrained = copy.copy(estimator)
    untrained.is_trained = False

    def errors(index: int) -> list[tuple[float, float, bool, float, float]]:
        rng, drawn, rows = episode_rng(Purpose.EVALUATION, seed, 1 + index), scenes[index], []
        view = family.draw(rng)
        truth = view.base_from_camera(estimator.robot)
        segmented = maker.look(drawn, maker.stage(scene, drawn, view, rng), truth, rng)
        seen = Preprocessed(segmented, partial(summarise, segmented, maker.preprocess, rng))
        skin = body_of(estimator.robot).at(drawn.joints).skin.points
        _ = seen.summary  # All the methods share it, so none is timed with it.
        for name, settings in METHODS.items():
            aligner = Aligner(untrained if name == "search" else estimator, settings, checks=False)
            started = time.thread_time()
            found = aligner.align(seen, drawn.joints)
            ms = 1e3 * (time.thread_time() - started)
            shifts = apply(found.base_from_camera @ invert(truth) - np.eye(4), skin)
            turn = np.degrees(angle_between(found.base_from_camera, truth))
            mm = 1e3 * np.linalg.norm(shifts, axis=1).mean()
            rows.append((mm, float(turn), found.aligned, found.confidence, ms))
        return rows

    table = np.array(parallel_map(errors, range(frames))).transpose(1, 2, 0)
    result = {name: _statistics(*columns) for name, columns in zip(METHODS, table, strict=True)}
    stated = {"frames": frames, "views": views, "scene": scene, "seed": seed}
    return {**stated, "robot_model": robot_model and str(robot_model), **result}


def _statistics(
    mm: Array, degrees: Array, accepted: Array, confidence: Array, ms: Array
) -> dict[str, Any]:
    bands = {(a, b): mm[(a <= confidence) & (confidence < b)] for a, b in pairwise(_CONFIDENCES)}
    return {
        **_spread(mm),
        "median_degrees": round(float(np.median(degrees)), 3),
        "median_ms": round(float(np.median(ms)), 1),
        "accepted": int(accepted.sum()),
        "accepted_over_30_mm": int((accepted * (mm > 30)).sum()),
        "by_confidence": [
            {"confidence": [low, min(high, 1)], "frames": len(band), **_spread(band)}
            for (low, high), band in bands.items()
            if len(band)
        ],
    }


def _spread(mm: Array) -> dict[str, float]:
    median, p95 = np.quantile(mm, (0.5, 0.95)).round(2).tolist()
    return {"median_mm": median, "p95_mm": p95}
