"""How far each CUDA twin is from its CPU kernel. Both get the same input, so errors do not add up.

Rounding can move a pixel across an outline or a point across a threshold, and the two RANSACs draw
different samples. So most errors are shares, and the limits leave room for that alone.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from manivid3d.bench.cuda.trial import Trial
from manivid3d_core.arrays import Array
from manivid3d_core.cuda import upload
from manivid3d_description import render
from manivid3d_description.cuda.render import render_depth
from manivid3d_description.cuda.solids import CudaSolids
from manivid3d_description.solids import Solids
from manivid3d_perception import frames, preprocess
from manivid3d_perception.cuda.clouds import Clouds, deproject
from manivid3d_perception.cuda.outliers import statistical_inliers
from manivid3d_perception.cuda.preprocess import segment
from manivid3d_perception.cuda.sampling import farthest_points, percentile_box
from manivid3d_perception.stages import outliers, sampling
from manivid3d_sim.sensors.cuda import add_noise

Errors = Iterator[tuple[str, float]]

LIMITS = {
    "render": (1e-3, "share of pixels over 0.1 mm off"),
    "meshes": (1e-3, "share of pixels over 0.1 mm off"),
    "noise": (0.1, "relative error of its standard deviation"),
    "deproject": (1e-6, "metres, at worst"),
    "plane": (1e-3, "metres between the planes, in the median frame"),
    "segment": (0.02, "share of points that only one side keeps"),
    "outliers": (1e-3, "share of points that only one side keeps"),
    "percentiles": (1e-5, "metres, at worst"),
    "farthest": (0.01, "share of points that only one side keeps"),
}


def agreement(trial: Trial) -> dict[str, dict[str, Any]]:
    """For each of `LIMITS`: `error`, `limit`, what they `measure`, and whether it `agrees`."""
    errors = dict(_errors(trial))
    return {
        name: {"agrees": errors[name] <= limit, "error": errors[name], "limit": limit}
        | {"measure": measure}
        for name, (limit, measure) in LIMITS.items()
    }


def _errors(trial: Trial) -> Errors:
    sensor, settings = trial.sim.sensor, trial.settings
    yield "meshes", _render(trial, trial.oddities())[1]
    clean, error = _render(trial, trial.sim.solids)
    yield "render", error
    depth = add_noise(upload(clean, trial.device), sensor.noise, trial.generator)
    images = depth.cpu().numpy()
    noise = (images - clean) / sensor.noise
    yield "noise", float(abs(np.sqrt(np.square(noise).sum() / (clean > 0).sum()) - 1))
    clouds = deproject(depth, sensor.intrinsics)
    seen = segment(clouds, settings, trial.generator)
    rng, worst, theirs = np.random.default_rng(0), [], []
    for image, xyz in zip(images, clouds.xyz, strict=True):
        cloud = frames.deproject(image, sensor.intrinsics)
        worst.append(np.abs(xyz.cpu().numpy().T - cloud).max())
        theirs.append(preprocess.segment(cloud, settings, rng))
    yield "deproject", float(np.max(worst))
    ours = seen.download()
    yield "plane", float(np.median(list(map(_between, ours, theirs, seen.drawn.download()))))
    yield "segment", _unshared([s.dense for s in ours], [s.dense for s in theirs])
    yield from _summary_errors(trial, seen.dense)


def _render(trial: Trial, solids: Solids) -> tuple[Array, float]:
    """The twin's (2B, H, W) images, and the share of their pixels that the CPU draws otherwise."""
    sensor, poses, wrong = trial.sim.sensor, trial.sim.base_from_camera, []
    on_card = CudaSolids.upload(solids, trial.device), upload(poses, trial.device)
    ours = render_depth(*on_card, sensor.intrinsics, sensor.shape, floor=0.0).cpu().numpy()
    theirs = np.empty(sensor.shape, np.float32)
    for index in np.ndindex(poses.shape[:2]):
        render.render_depth(solids.world(index[0]), poses[index], sensor.intrinsics, theirs, 0.0)
        wrong.append(1 - np.mean(np.abs(ours[index] - theirs) <= 1e-4))
    return ours.reshape(-1, *sensor.shape), float(np.mean(wrong))


def _summary_errors(trial: Trial, dense: Clouds) -> Errors:
    settings, clouds = trial.settings, [frames.columns(cloud) for cloud in dense.download()]
    rule = settings.neighbours, settings.std_ratio
    kept = dense.select(statistical_inliers(dense, *rule)).download()
    inliers = (xyz.T[outliers.statistical_inliers(xyz, *rule)] for xyz in clouds)
    yield "outliers", _unshared(kept, inliers)
    centres, scales = (part.cpu().numpy() for part in percentile_box(dense, settings.percentile))
    boxes = [np.append(*sampling.percentile_box(xyz, settings.percentile)) for xyz in clouds]
    yield "percentiles", float(np.abs(np.column_stack([centres, scales]) - boxes).max())
    samples = (xyz.T[sampling.farthest_points(xyz, settings.points)] for xyz in clouds)
    yield "farthest", _unshared(farthest_points(dense, settings.points).download(), samples)


def _between(ours: preprocess.Segmented, theirs: preprocess.Segmented, points: Array) -> float:
    """The most by which two planes disagree about the height of some points; 1 if one is none."""
    if ours.plane is None or theirs.plane is None:
        return float(ours.plane is not theirs.plane)
    difference = ours.plane - theirs.plane
    return float(np.abs(points @ difference[:3] + difference[3]).max())


def _unshared(ours: Iterable[Array], theirs: Iterable[Array]) -> float:
    """Over pairs of (n, 3) clouds, the share of points with none within 10 µm on the other side."""
    total = shared = 0
    for a, b in zip(ours, theirs, strict=True):
        total += len(a) + len(b)
        if len(a) and len(b) and np.isfinite(a).all():
            nearest, index = KDTree(b).query(a, distance_upper_bound=1e-5)
            shared += 2 * len(np.unique(index[np.isfinite(nearest)]))
    return 1 - shared / total if total else 1.0  # no points at all would prove nothing
