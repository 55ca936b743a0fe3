"""How far the estimated camera pose is from the simulator's true one."""

from typing import Any

import numpy as np

from manivid3d_core.transforms import angle_between, apply
from manivid3d_perception.align import Aligner, AlignSettings
from manivid3d_perception.preprocess import PreprocessSettings, summarise
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_sim.batch import Purpose, episode_rng
from manivid3d_sim.training.viewnet_data import Scene, SceneMaker
from manivid3d_sim.views import find_views


def measure_alignment(
    estimator: PoseEstimator, frames: int = 500, views: str = "orbit", seed: int = 0
) -> dict[str, Any]:
    """Single-frame errors of ViewNet alone and after refinement, on evaluation seeds.

    Millimetres are the mean displacement of the seen points; degrees are of the whole rotation.
    """
    maker = SceneMaker(estimator.robot, PreprocessSettings(points=estimator.settings.points))
    rng, family = episode_rng(Purpose.EVALUATION, seed, 0), find_views(views)
    aligners = {
        "viewnet": Aligner(estimator, AlignSettings(refine=False)),
        "refined": Aligner(estimator, AlignSettings()),
    }

    def errors(scene: Scene) -> list[tuple[Any, float, bool]]:
        truth = family.draw(rng).base_from_camera(estimator.robot)
        seen = maker.look(scene, truth, rng)
        summary, rows = summarise(seen, maker.preprocess, rng), []
        for aligner in aligners.values():
            aligner.reset()
            found = aligner.align(seen, summary, scene.joints)
            shift = np.linalg.norm(apply(found.base_from_camera - truth, summary.metric), axis=1)
            turn = np.degrees(angle_between(found.base_from_camera, truth))
            rows.append((1e3 * shift.mean(), float(turn), found.aligned))
        return rows

    table = np.array([errors(scene) for scene in maker.draw(frames, rng)])
    result: dict[str, Any] = {"frames": frames, "views": views, "seed": seed}
    for name, (mm, degrees, accepted) in zip(aligners, table.transpose(1, 2, 0), strict=True):
        result[name] = {
            "median_mm": round(float(np.median(mm)), 2),
            "median_degrees": round(float(np.median(degrees)), 3),
            "p95_mm": round(float(np.quantile(mm, 0.95)), 2),
            "accepted": int(accepted.sum()),
            "accepted_over_30_mm": int((accepted * (mm > 30)).sum()),
        }
    return result
