"""Finds any robot in stored frames: a hand-eye calibration with no marker and no training."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pydantic import Field

from manivid3d_core.arrays import Array
from manivid3d_description.surface import Surface
from manivid3d_perception.camera import Camera
from manivid3d_perception.frames import columns
from manivid3d_perception.pose.checks.audit import Audit, audit
from manivid3d_perception.pose.checks.chain import Chain
from manivid3d_perception.pose.checks.fitting import Shot
from manivid3d_perception.pose.checks.series import Series
from manivid3d_perception.pose.correction import UNCORRECTED, Correction
from manivid3d_perception.pose.registration import FINE, Fit, refine
from manivid3d_perception.pose.verdict import (
    FULL_EFFORT,
    TRY_OFFSETS,
    Verdict,
    VerdictSettings,
    judge,
    refusal,
    search,
    search_standing,
    settle,
)
from manivid3d_perception.preprocess import (
    PreprocessSettings,
    Segmented,
    Stages,
    Summary,
    run_stages,
)

MAX_FRAMES = 200
Guesser = Callable[[Segmented, Summary, Array], Iterable[Array]]
"""First estimates of `base_from_camera`, such as a ViewNet's, for some joint readings."""

_ROUNDS = 3  # of fitting the pose, then choosing the frames that accept it
_STARTS = 8  # about how many frames' own poses are tried on all the other frames
_SERIES = 12  # the most frames that are fitted together to test the joints
_RIVAL_EFFORT = 200  # voting points in each search for the robot under one of the usual mistakes
_DOUBTFUL = 0.02  # metres of uncertainty, beyond which a correction's cause is a guess
_TOO_NEAR = 0.3  # metres; a smaller median depth suggests a wrong depth scale


class LocateSettings(VerdictSettings):
    search: int = Field(FULL_EFFORT, ge=1, le=6000)
    """The effort of the geometric search: the number of points that collect votes."""
    preprocess: PreprocessSettings = PreprocessSettings(
        max_depth=4.0, backdrops=True, max_dense=120_000
    )


@dataclass(frozen=True)
class Sighting:
    """One frame, and what became of it."""

    chain: Chain
    joints: Array
    segmented: Segmented
    """The frame as it was read, with no correction."""
    audit: Audit

    @cached_property
    def surface(self) -> Surface:
        return self.chain.body.at(self.joints)

    @property
    def verdict(self) -> Verdict:
        return self.audit.verdict


@dataclass(frozen=True)
class Calibration:
    fit: Fit
    reason: str
    """Why the pose is refused; empty if it is accepted."""
    verdicts: list[Verdict]
    """Each frame's verdict on this pose. Frames that refuse the pose took no part in the fit."""
    gaps: list[float | None]
    """Metres, over the robot, from this pose to each frame's own; None for a refused frame."""
    correction: Correction = UNCORRECTED
    uncertainty: float = 0.0
    """As `Audit.uncertainty`."""
    unchecked: Sequence[str] = ()
    """The mistakes that these frames would not have shown."""


def locate(
    chain: Chain,
    joints: Array,
    cloud: Array,
    camera: Camera | None,
    settings: LocateSettings,
    seed: int = 0,
    guesser: Guesser = lambda *_: (),
) -> tuple[Stages, Sighting]:
    """Find a robot at those readings in an (N, 3) cloud in optical axes, and audit the pose."""
    stages = run_stages(cloud, settings.preprocess, seed, camera)
    seen = stages.segmented

    def find(readings: Array, frame: Segmented, effort: int = _RIVAL_EFFORT) -> list[Verdict]:
        guesses = guesser(frame, stages.summary, readings)
        return candidates(chain.body.at(readings), frame, guesses, settings, effort)

    if len(stages.cropped):
        verdicts = find(joints, seen, settings.search)
        if all(verdict.reason for verdict in verdicts):
            verdicts += search_standing(chain.body.at(joints), seen, settings)
    elif not stages.points_in:
        verdicts = [refusal("the frame has no valid point: it is empty, or all zeros or NaN")]
    else:
        limit = settings.preprocess.max_depth
        verdicts = [refusal(f"the frame has no point within {limit:g} m; check the depth scale")]
    found = audit(chain, joints, seen, verdicts, settings, find)
    unexplained = found.verdict.reason and not found.cause and len(stages.cropped)
    if unexplained and (median := np.median(stages.cropped[:, 2])) < _TOO_NEAR:
        hint = f"; the median depth is only {median:.2f} m, so check the depth scale"
        found = replace(found, verdict=replace(found.verdict, reason=found.verdict.reason + hint))
    return stages, Sighting(chain, joints, replace(seen, frame=seen.survey), found)


def candidates(
    surface: Surface,
    frame: Segmented,
    guesses: Iterable[Array],
    settings: LocateSettings,
    effort: int,
) -> list[Verdict]:
    """The verdicts on each guessed pose, and on those of a search with at most that effort."""
    verdicts = [settle(surface, frame, pose, settings) for pose in guesses]
    return verdicts + search(surface, frame, settings, min(effort, settings.search))


def unchecked(sighting: Sighting) -> list[str]:
    """The mistakes that an accepted frame would not have shown."""
    found = sighting.audit
    series = _series([sighting], found.correction, found.verdict.fit)
    return _unchecked(series, found.correction, found.uncertainty)


def calibrate(sightings: Sequence[Sighting], settings: LocateSettings) -> Calibration:
    """The one pose of a still camera that fits most of its frames. It must fit more than half."""
    ranked = sorted(sightings, key=lambda each: each.verdict.merit, reverse=True)
    found = [each for each in ranked if not each.verdict.reason]
    if not found:
        best = next((each for each in ranked if each.audit.cause), ranked[0]).verdict
        reason = f"the robot was found in no frame; in the best, {best.reason}"
        return Calibration(
            best.fit, reason, [s.verdict for s in sightings], [None] * len(sightings)
        )
    corrections = (each.audit.correction for each in found)
    correction = sorted(corrections, key=lambda c: (c.other_model, c.matrix[1, 1]))[len(found) // 2]
    starts = [_fit_under(correction, each) for each in found[:: max(len(found) // _STARTS, 1)]]
    fit, verdicts = _fuse(sightings, correction, starts, settings)
    used = [each for each, said in zip(sightings, verdicts, strict=True) if not said.reason]
    gaps = _gaps(sightings, correction, fit)
    # Every frame has a say in a joint's direction, since a flipped one is what makes them disagree.
    anchor = next((each for each in found if any(each is other for other in used)), found[0])
    everyone = [anchor, *(each for each in ranked if each is not anchor and _shows_robot(each))]
    reason = _series(everyone, correction, _fit_under(correction, anchor)).reversed_joint()
    if not (reason := reason or _disagreement(sightings, len(used))):
        series = _series(used, correction, fit)
        if not (reason := series.wrong_zero() if len(used) > 1 else ""):
            uncertainty = min(each.audit.uncertainty for each in found)
            left_open = _unchecked(series, correction, uncertainty)
            return Calibration(fit, "", verdicts, gaps, correction, uncertainty, left_open)
    return Calibration(fit, reason, verdicts, gaps, correction)


def extended(
    found: Calibration, sightings: Sequence[Sighting], settings: LocateSettings
) -> Calibration:
    """A calibration from some of these frames, with its pose refined on all of them."""
    if found.reason:
        verdicts = [each.verdict for each in sightings]
        return replace(found, verdicts=verdicts, gaps=[None] * len(sightings))
    fit, verdicts = _fuse(sightings, found.correction, [found.fit], settings)
    reason = _disagreement(sightings, sum(not said.reason for said in verdicts))
    gaps = _gaps(sightings, found.correction, fit)
    return replace(found, fit=fit, reason=reason, verdicts=verdicts, gaps=gaps)


def _gaps(sightings: Sequence[Sighting], correction: Correction, fit: Fit) -> list[float | None]:
    return [
        None if each.verdict.reason else _fit_under(correction, each).gap(fit, each.surface)
        for each in sightings
    ]


def _unchecked(series: Series, correction: Correction, uncertainty: float) -> list[str]:
    guessed = correction.depth_factor != 1 and uncertainty > _DOUBTFUL
    return series.unchecked() + ["whether the depth scale was wrong, or the focal length"] * guessed


def _fuse(
    sightings: Sequence[Sighting],
    correction: Correction,
    starts: list[Fit],
    settings: LocateSettings,
) -> tuple[Fit, list[Verdict]]:
    """Refine the start that most frames accept, on those frames."""
    frames = [correction.frame(each.segmented) for each in sightings]

    def on(fit: Fit) -> list[Verdict]:
        return [
            each.verdict if _is_mistaken(each) else judge(each.surface, frame, fit, settings)
            for each, frame in zip(sightings, frames, strict=True)
        ]

    tried = ((start, on(start)) for start in starts)
    fit, verdicts = max(tried, key=lambda pair: sum(not said.reason for said in pair[1]))
    for _ in range(_ROUNDS):
        views = [
            (each.surface, columns(frame.dense))
            for each, frame, said in zip(sightings, frames, verdicts, strict=True)
            if not said.reason
        ]
        if views:
            fit = refine(views, fit.base_from_cloud, FINE * 2, noise=fit.noise)
            verdicts = on(fit)
    return fit, verdicts


def _disagreement(sightings: Sequence[Sighting], agreeing: int) -> str:
    # A mistake is in every frame, though it may show only in some postures.
    mistaken = [each.verdict.reason for each in sightings if _is_mistaken(each)]
    if 3 * len(mistaken) > len(sightings):
        return f"in {len(mistaken)} of {len(sightings)} frames, {mistaken[0]}"
    if 2 * agreeing > len(sightings):
        return ""
    return (
        f"only {agreeing} of {len(sightings)} frames agree on one pose; did the camera move, and "
        "are the joint angles in the order of the files?" + TRY_OFFSETS
    )


def _is_mistaken(sighting: Sighting) -> bool:
    """A twin is no mistake here: frames in other postures tell which arm is the robot."""
    return bool(sighting.verdict.reason) and sighting.audit.cause not in ("", "twin")


def _shows_robot(sighting: Sighting) -> bool:
    return not sighting.verdict.reason or bool(sighting.audit.cause)


def _fit_under(correction: Correction, sighting: Sighting) -> Fit:
    """A frame's own fit, for that frame under the correction that all of them share."""
    fit, scale = (
        sighting.verdict.fit,
        sighting.audit.correction.depth_factor / correction.depth_factor,
    )
    return replace(fit, base_from_cloud=fit.base_from_cloud * [scale, scale, scale, 1])


def _series(sightings: Sequence[Sighting], correction: Correction, fit: Fit) -> Series:
    some = sightings[:: -(-len(sightings) // _SERIES)]
    shots = [Shot.of(s.chain.body, s.joints, correction.frame(s.segmented)) for s in some]
    noise = max(each.audit.noise for each in some) or 1.5 * fit.noise
    return Series(some[0].chain, shots, fit.base_from_camera, noise)
