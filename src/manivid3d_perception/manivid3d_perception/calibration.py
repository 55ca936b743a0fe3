"""Finds any robot in stored frames: a hand-eye calibration with no marker and no training."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from manivid3d_core.arrays import Array
from manivid3d_description.surface import Surface
from manivid3d_perception.frames import columns
from manivid3d_perception.preprocess import (
    PreprocessSettings,
    Segmented,
    Stages,
    Summary,
    run_stages,
)
from manivid3d_perception.registration import FINE, Fit, refine
from manivid3d_perception.verdict import (
    Verdict,
    VerdictSettings,
    choose,
    judge,
    refusal,
    search,
    settle,
)

MAX_FRAMES = 200
Guesser = Callable[[Segmented, Summary], Iterable[Array]]
"""First estimates of `base_from_camera`, such as a ViewNet's."""

_ROUNDS = 3
_TOO_NEAR = 0.3  # metres


class LocateSettings(VerdictSettings):
    search: int = Field(1000, ge=1, le=6000)
    """The effort of the geometric search: the number of points that collect votes."""
    preprocess: PreprocessSettings = PreprocessSettings(
        max_depth=4.0, backdrops=True, max_dense=120_000
    )


@dataclass(frozen=True)
class Sighting:
    """One frame, and what became of it."""

    surface: Surface
    segmented: Segmented
    verdict: Verdict


@dataclass(frozen=True)
class Calibration:
    fit: Fit
    reason: str
    """Why it is refused; empty if it is not."""
    verdicts: list[Verdict]
    """Each frame's, on that one pose. Those that refuse it took no part."""
    gaps: list[float | None]
    """Metres over the robot from it to each frame's own estimate, if that was accepted."""


def locate(
    surface: Surface,
    cloud: Array,
    settings: LocateSettings,
    seed: int = 0,
    guesser: Guesser = lambda *_: (),
) -> tuple[Stages, Sighting]:
    """Find a posed robot in an (N, 3) cloud in optical axes."""
    stages = run_stages(cloud, settings.preprocess, seed)
    seen = stages.segmented
    if len(stages.cropped):
        verdicts = search(surface, seen, settings, settings.search)
        verdicts += [
            settle(surface, seen, pose, settings) for pose in guesser(seen, stages.summary)
        ]
        verdict = choose(surface, verdicts)
        if verdict.reason and (median := np.median(stages.cropped[:, 2])) < _TOO_NEAR:
            hint = f"; the median depth is only {median:.2f} m, so check the depth scale"
            verdict = replace(verdict, reason=verdict.reason + hint)
    elif not stages.points_in:
        verdict = refusal("the frame has no valid point: it is empty, or all zeros or NaN")
    else:
        limit = settings.preprocess.max_depth
        verdict = refusal(f"the frame has no point within {limit:g} m; check the depth scale")
    return stages, Sighting(surface, replace(seen, frame=seen.survey), verdict)


def calibrate(sightings: Sequence[Sighting], settings: LocateSettings) -> Calibration:
    """The one pose of a still camera that fits most of its frames. It must fit more than half."""

    def on(fit: Fit) -> list[Verdict]:
        return [judge(each.surface, each.segmented, fit, settings) for each in sightings]

    def agreeing(verdicts: list[Verdict]) -> list[Sighting]:
        return [each for each, said in zip(sightings, verdicts, strict=True) if not said.reason]

    alone = sorted((each.verdict for each in sightings), key=lambda v: v.merit, reverse=True)
    starts = alone[:: max(len(alone) // 8, 1)]
    verdicts = max((on(start.fit) for start in starts), key=lambda found: len(agreeing(found)))
    fit = verdicts[0].fit
    for _ in range(_ROUNDS):
        if views := [(s.surface, columns(s.segmented.dense)) for s in agreeing(verdicts)]:
            fit = refine(views, fit.base_from_cloud, FINE * 2, noise=fit.noise)
            verdicts = on(fit)
    count, reason = len(agreeing(verdicts)), ""
    if alone[0].reason:
        reason = f"the robot was found in no frame; in the best, {alone[0].reason}"
    elif 2 * count <= len(sightings):
        reason = (
            f"only {count} of {len(sightings)} frames agree on one pose; did the camera move, and "
            "are the joint angles in the order of the files?"
        )
    gaps = [None if s.verdict.reason else s.verdict.fit.gap(fit, s.surface) for s in sightings]
    return Calibration(fit, reason, verdicts, gaps)
