"""Turns guesses of a camera's pose into one that is trusted, or into the reason why none is."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from manivid3d_core.arrays import Array
from manivid3d_core.settings import Settings
from manivid3d_description.surface import Surface
from manivid3d_perception.frames import columns
from manivid3d_perception.pose.evidence import Evidence, weigh
from manivid3d_perception.pose.registration import FINE, Fit, inside, moved_by, refine
from manivid3d_perception.pose.search import propose
from manivid3d_perception.pose.standing import propose_standing
from manivid3d_perception.preprocess import Segmented
from manivid3d_perception.stages.clusters import clusters
from manivid3d_perception.stages.crop import take

CONVINCING = 0.7
"""A confidence that ends a search."""
FULL_EFFORT = 1000
"""Of a search for which there is a second to spare."""
TWO_PLACES = "the robot fits in two places"
TRY_OFFSETS = " (`manivid3d calibrate --joint-offsets` measures readings that are some degrees off)"
"""Ends each reason that may be due to a joint's zero."""

# Each kind of evidence gives no confidence at its first figure, and full confidence at its second.
_SEEN = (0.1, 0.6)
_CONSISTENT = (0.7, 0.94)
_WEAKEST = (0.3, 0.8)
_FLAWLESS = (0.96, 0.99)  # consistencies at which none, and half, of a cropped part is forgiven
_DOUBT = 0.015  # metres of uncertainty that halve the confidence
_ROUNDS = 4  # the most fine registrations of one guess
_SETTLED = 0.001  # metres that a pose moves in its last one
_FINALISTS = 4
_STANDING = 6  # places on each plane at which the robot is tried
_SLIVERS = 2500  # points on the robot that match the thin parts which show beside a screen
_APART = 0.06  # metres between two poses that are different answers
_ELSEWHERE = 0.15  # metres between two fits that are of different things
_TWIN = 0.55  # a merit that furniture does not reach
_ON_ROBOT = 0.03  # metres
_LEVEL = math.cos(math.radians(2))
_ON_TABLE = 0.015  # metres by which the plane under the camera may be off the table's height
_UNDERFOOT = 0.15  # metres from the base within which a plane may be the robot's table


class VerdictSettings(Settings):
    tolerance: float = Field(0.008, gt=0, le=0.1)
    """Metres from the robot's model within which a point is the robot's; noise widens it."""
    min_confidence: float = Field(0.5, ge=0, le=1)
    """Below it the pose is refused, and the arm holds."""
    max_tilt: float = Field(0.15, ge=0, le=3.15)
    """Radians by which the base may lean on the table that it stands on."""


@dataclass(frozen=True)
class Verdict:
    fit: Fit
    confidence: float
    """From 0 to 1: that of the weakest piece of evidence."""
    reason: str
    """Why the pose is refused; empty if it is not."""
    evidence: Evidence = Evidence()  # noqa: RUF009 (frozen)
    is_misfit: bool = False
    """It is refused for the rays that contradict it, and for nothing else."""
    is_scant: bool = False
    """It is refused only because so little of the robot shows."""

    @property
    def merit(self) -> tuple[bool, float]:
        """Orders the verdicts on one frame."""
        return not self.reason, self.evidence.merit


def refusal(reason: str) -> Verdict:
    return Verdict(Fit(np.eye(4)), 0.0, reason)


def judge(
    surface: Surface,
    segmented: Segmented,
    fit: Fit,
    settings: VerdictSettings,
    tracked: bool = False,
) -> Verdict:
    found = weigh(surface, segmented, fit, settings.tolerance, tracked)
    tilt = _tilt(segmented.planes, fit.base_from_camera, settings.max_tilt)
    # A near camera crops a tall arm. Only a fit that no furniture gives may count that for less.
    shown = found.merit / (1 - _ramp(found.consistent, _FLAWLESS) * (1 - found.framed) / 2)
    scant = f"only {found.seen:.0%} of the robot shows where expected"
    doubts = [
        (min(found.seen / _SEEN[0] / 3, 1), "the robot is hidden, or out of the picture"),
        (
            _ramp(found.consistent, _CONSISTENT),
            f"{1 - found.consistent:.0%} of the rays towards the best match contradict it; is this "
            "the robot in the picture, and are its joint angles right?" + TRY_OFFSETS,
        ),
        (
            _ramp(found.weakest, _WEAKEST),
            f"{found.link} is not where the joint angles put it; are they, and the model, right?"
            + TRY_OFFSETS,
        ),
        (_ramp(shown, _SEEN), scant),
        (
            1 / (1 + fit.uncertainty / _DOUBT),
            f"what shows of the robot fixes the pose only to {1e3 * fit.uncertainty:.0f} mm; move "
            "the camera nearer, or bend the arm",
        ),
        # Most of an arm can fit well at a wrong pose, as when the shoulder's reading is wrong.
        (float(not tilt), f"the robot would lean {math.degrees(tilt):.0f}° on the table"),
    ]
    confidence = min(value for value, _ in doubts)
    reasons = [text for value, text in doubts if value < settings.min_confidence] or [""]
    is_misfit = all(text.endswith(TRY_OFFSETS) for text in reasons)
    return Verdict(fit, confidence, reasons[0], found, is_misfit, reasons == [scant])


def settle(
    surface: Surface, segmented: Segmented, guess: Array, settings: VerdictSettings
) -> Verdict:
    """Refine a (4, 4) `base_from_camera` until it stops moving, and judge it."""
    view = [(surface, columns(segmented.dense))]
    fit = refine(view, guess)
    for _ in range(_ROUNDS):
        last, fit = fit, refine(view, fit.base_from_cloud, FINE, noise=fit.noise)
        if fit.gap(last, surface) < _SETTLED:
            break
    return judge(surface, segmented, fit, settings)


def search(
    surface: Surface, segmented: Segmented, settings: VerdictSettings, effort: int
) -> list[Verdict]:
    """The best few poses from the robot's shape alone. `effort` is the number of voting points."""
    guesses = propose(surface, segmented, effort, 4 + effort // 25)
    return _best_of(surface, segmented, settings, guesses)


def search_standing(
    surface: Surface, segmented: Segmented, settings: VerdictSettings, table: float = 0.0
) -> list[Verdict]:
    """The best few poses of a robot that stands on a plane at the height `table` of its base."""
    guesses = propose_standing(surface, segmented, table, _STANDING)
    return _best_of(surface, segmented, settings, guesses)


def search_behind(
    surface: Surface, segmented: Segmented, settings: VerdictSettings, table: float = 0.0
) -> list[Verdict]:
    """`search_standing` behind a thing that has most of the points, and so draws the votes."""
    xyz = columns(segmented.dense)
    labels, count = clusters(xyz, _ON_ROBOT)
    if count < 2 or (is_screen := labels == np.bincount(labels).argmax()).mean() < 0.5:
        return []
    if np.median(xyz[2, is_screen]) > np.median(xyz[2, ~is_screen]) - _ELSEWHERE:
        return []
    rest = _with_only(segmented, ~is_screen)
    guesses = propose_standing(surface, rest, table, 2 * _STANDING, _SLIVERS)
    return _best_of(surface, rest, settings, guesses)


def _best_of(
    surface: Surface, segmented: Segmented, settings: VerdictSettings, guesses: Iterable[Array]
) -> list[Verdict]:
    """The best few distinct poses to which rough (4, 4) `base_from_camera` lead."""
    view, rough = [(surface, columns(segmented.dense))], []
    for guess in guesses:
        rough.append(judge(surface, segmented, refine(view, guess, points=192), settings))
    finalists: list[Fit] = []
    for verdict in sorted(rough, key=lambda verdict: verdict.merit, reverse=True):
        if len(finalists) < _FINALISTS and all(
            verdict.fit.gap(f, surface) > _APART for f in finalists
        ):
            finalists.append(verdict.fit)
    return [settle(surface, segmented, fit.base_from_cloud, settings) for fit in finalists]


def choose(surface: Surface, verdicts: Iterable[Verdict]) -> Verdict:
    """The best, unless another pose fits about as well."""
    ranked = sorted(verdicts, key=lambda verdict: verdict.merit, reverse=True)
    if not ranked:
        return refusal("nothing in the frame has the robot's size and shape")
    best = ranked[0]
    for other in ranked[1:]:
        gap = other.fit.gap(best.fit, surface)
        # A twin is no less likely to be the robot because less of it shows.
        apart = np.linalg.norm(_middle(surface, other.fit) - _middle(surface, best.fit))
        twin = apart > _ELSEWHERE and other.evidence.merit > _TWIN
        if not other.reason and gap > _APART and (twin or other.merit[1] > 0.85 * best.merit[1]):
            reason = f"{TWO_PLACES}, {gap:.2f} m apart; move it to another posture"
            return Verdict(best.fit, 0.0, reason, best.evidence)
    return best


def without_robot(surface: Surface, segmented: Segmented, fit: Fit) -> Segmented:
    """The frame, with the points on a robot that was found left out of its dense cloud."""
    xyz, keep = columns(segmented.dense), np.ones(len(segmented.dense), bool)
    near = inside(fit.base_from_cloud, xyz, surface.bounds, _ON_ROBOT)
    keep[near] = surface.distances(moved_by(fit.base_from_cloud, take(xyz, near)))[0] > _ON_ROBOT
    return _with_only(segmented, keep)


def _with_only(segmented: Segmented, keep: Array) -> Segmented:
    """Every ray still counts as evidence; only the points that are searched are fewer."""
    dense = columns(segmented.dense).compress(keep, axis=1).T
    return replace(segmented, dense=dense, frame=segmented.survey, thinning=None)


def stands_on_table(segmented: Segmented, fit: Fit, table: float) -> bool:
    """Whether the frame has a level plane at the height `table` of the robot's base."""
    up, planes = fit.base_from_camera[2], segmented.planes
    is_level = planes[:, :3] @ up[:3] > _LEVEL
    return bool(
        (is_level & (np.abs(fit.depth_scale * planes[:, 3] - up[3] + table) < _ON_TABLE)).any()
    )


def _middle(surface: Surface, fit: Fit) -> Array:
    """Where the camera would see the middle of the robot."""
    pose = fit.base_from_camera
    return np.asarray((surface.bounds.mean(0) - pose[:3, 3]) @ pose[:3, :3])


def _ramp(value: float, span: tuple[float, float]) -> float:
    return min(max((value - span[0]) / (span[1] - span[0]), 0.0), 1.0)


def _tilt(planes: Array, base_from_camera: Array, limit: float) -> float:
    """The base's angle to the support, if that is under it and no plane is level; else 0."""
    if not len(planes):
        return 0.0
    cosines = (planes[:, :3] @ base_from_camera[2, :3]).tolist()
    angles = [math.acos(min(max(cosine, -1), 1)) for cosine in cosines]
    if min(angles) <= limit or abs(angles[0] - np.pi / 2) < limit:  # The second is a wall.
        return 0.0
    height = planes[0, 3] - planes[0, :3] @ base_from_camera[:3, :3].T @ base_from_camera[:3, 3]
    return 0.0 if abs(height) > _UNDERFOOT else angles[0]
