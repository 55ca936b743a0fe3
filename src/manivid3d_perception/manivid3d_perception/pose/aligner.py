"""Alignment: find the camera from the robot that it sees, and follow it."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from pydantic import Field

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_core.transforms import apply
from manivid3d_description.surface import Surface, body_of
from manivid3d_perception.camera import Camera
from manivid3d_perception.frames import columns
from manivid3d_perception.pose.checks.audit import Audit
from manivid3d_perception.pose.checks.chain import chain_of
from manivid3d_perception.pose.checks.monitor import Monitor
from manivid3d_perception.pose.checks.motion import MotionCheck
from manivid3d_perception.pose.correction import UNCORRECTED, Correction
from manivid3d_perception.pose.registration import CLOSE, Fit, refine
from manivid3d_perception.pose.verdict import (
    CONVINCING,
    FULL_EFFORT,
    Verdict,
    VerdictSettings,
    choose,
    judge,
    refusal,
    search,
    search_behind,
    search_standing,
    settle,
    stands_on_table,
    without_robot,
)
from manivid3d_perception.preprocess import (
    Preprocessed,
    Segmented,
    Summary,
)
from manivid3d_perception.scene.workspace import WorkspaceSettings
from manivid3d_perception.viewnet.estimator import PoseEstimator

_MIN_POINTS = 32  # in a frame's sample, below which nothing is searched for
_FUSED = 12  # frames in the running mean
_STILL = 0.0015  # metres; a smaller change of the pose is noise
_STILL_SIGMAS = 2.5  # the same, as a multiple of the pose's uncertainty
_TUG = 0.006  # metres by which a large object against the hand can pull a still camera's fit
_SLUMP = 0.2  # a fall in confidence that starts a search
_GLIMPSED = 0.12  # the share of the robot that must show, for a pose to be kept
_AGREES = 0.85  # and of the rays towards it that must agree
_IN_PLACE = 0.55  # and of the rays towards each link
_NOISY = 0.12  # the share of the rays that may agree less, with a noisy camera
_PLAIN = 0.65  # the share of the robot that must show, for that to hold of a new pose too
_USUAL_CONFIDENCE = VerdictSettings().min_confidence
_PART = 0.15  # the share that must show for a new pose, if that is flawless
_FLAWLESS = 0.97  # the share of the rays that then agree, in all and on each link
_SLIGHT = 0.25  # the share under which a pose after a jump must pass the start-up motion again
_NEAR_MISS = 0.35  # the merit from which a refused pose is taken to be of the robot
_RESEARCH = 5  # such frames in a row, after which the whole frame is searched all the same
_JUMP = 0.05  # metres between two poses, beyond which the camera has been moved
_MOVED = "the camera has moved; waiting for a second frame from its new place"
# Of a camera that faces the robot from about 37° up.
_USUAL_ROTATION = np.array([[0, 1, 0], [0.6, 0, -0.8], [-0.8, 0, -0.6]]).T


class AlignSettings(WorkspaceSettings, VerdictSettings):
    pose: Literal["viewnet", "camera", "true"] = "viewnet"
    """For ablations, in simulation only: `camera` leaves the cloud unaligned; `true` is told."""
    refine: bool = True
    """Register against the robot's shape and track. False: ViewNet alone, on every frame."""
    search: int = Field(150, ge=0, le=5000)
    """The effort of the geometric search that follows if ViewNet fails; 0 for none."""

    def for_arm(self) -> Self:
        """The paper's recipe trusts every pose. An arm gets the usual checks all the same."""
        if self.show == "objects" or self.min_confidence:
            return self
        usual = AlignSettings()
        return self.updated({"refine": usual.refine, "min_confidence": usual.min_confidence})


@dataclass(frozen=True)
class Alignment:
    fit: Fit
    """The best guess, even if it is refused."""
    confidence: float
    reason: str
    """Why the pose is refused; empty if it is not."""
    correction: Correction = UNCORRECTED
    """Of the camera's model. It applies to a frame's points before `fit` does."""
    provisional: bool = False
    """The image has not yet been seen to follow the readings, so only a small motion is safe."""

    @property
    def aligned(self) -> bool:
        return not self.reason

    @property
    def base_from_camera(self) -> Array:
        return self.fit.base_from_camera

    def to_base(self, points: Array, camera: Camera | None) -> Array:
        """The frame's (N, 3) points in the base frame."""
        return apply(self.fit.base_from_cloud, self.correction.points(points, camera))


class Aligner:
    """Follows one camera. Joints are the readings at the frame's capture time.

    Without `checks`, it takes the readings and the camera's model on trust, as training can.
    It keeps a pose that still fits while little of the arm shows, or while a load hides the hand.
    If it `bears_noise`, it also forgives the rays that a noisy camera gets wrong, which suits an
    agent that stands still to look.
    """

    def __init__(
        self,
        estimator: PoseEstimator,
        settings: AlignSettings,
        checks: bool = True,
        bears_noise: bool = False,
    ) -> None:
        self.estimator, self.settings = estimator, settings
        judges = settings.refine and settings.min_confidence and settings.pose == "viewnet"
        self._checks = checks and bool(judges)
        robot = estimator.robot
        self._excused = {link for arm in robot.arms for link in robot.moved_with(arm.tool)}
        self._bears_noise = bears_noise
        self._body = body_of(estimator.robot)
        self._chain = chain_of(estimator.robot)
        self.surface = self._body.at(np.zeros(len(self._chain.names)))
        """The robot in the latest frame."""
        self.reset()

    def reset(self) -> None:
        """Forget the camera."""
        self._monitor = Monitor(self._chain, self.settings) if self._checks else None
        self._motion = MotionCheck(self._chain)
        self.fit: Fit | None = None
        """The last pose that was accepted, as a mean over the frames since the camera moved."""
        self.correction = UNCORRECTED
        """Of the camera's model, as the audits have found it."""
        self._frames, self._confidence, self._lost = 0, 0.0, False
        self._near_miss: Fit | None = None  # the last frame's refused pose, if that fitted fairly
        self._misses = 0  # such frames in a row

    @property
    def audit(self) -> Audit | None:
        """The latest that accepted a pose."""
        return self._monitor.passed if self._monitor else None

    @property
    def has_given_up(self) -> bool:
        """Whether no frame will be accepted until `reset`, with the arm where it is."""
        return bool(self._motion.reason or (self._monitor and self._monitor.sees_twin))

    def align(self, seen: Preprocessed, joints: Array, true_pose: Array | None = None) -> Alignment:
        """Follow the last pose, or search if the camera has moved.

        Only the ablation `pose=true` reads `true_pose`, a (4, 4) `base_from_camera`.
        """
        self.surface = self._body.at(joints)
        if self.settings.pose == "camera":
            return Alignment(self._assumed(seen.summary), 1.0, "")
        if self.settings.pose == "true":
            if true_pose is None:
                raise InputError(
                    "this policy was trained with align.pose=true, so it needs the true "
                    "base_from_camera, which only the simulator knows"
                )
            return Alignment(Fit(checked("base_from_camera", true_pose, (4, 4)).copy()), 1.0, "")
        if self._motion.reason and self.fit:
            return Alignment(self.fit, 0.0, self._motion.reason)
        found = self._track(self.correction.frame(seen.segmented))
        found = found or self._search(seen.segmented, seen.summary, joints)
        self._lost = not found.aligned
        return self._checked_by_motion(found, seen, joints)

    def _track(self, segmented: Segmented) -> Alignment | None:
        """The last pose, improved by this frame, if the camera has hardly moved."""
        if self.fit is None or not self.settings.refine or (self._monitor and self._monitor.doubts):
            return None
        last, surface = self.fit, self.surface
        view = [(surface, columns(segmented.dense))]
        fit = refine(view, last.base_from_cloud, CLOSE, noise=last.noise)
        gap = fit.gap(last, surface)
        if gap >= max(_STILL, _STILL_SIGMAS * last.uncertainty):
            verdict = settle(surface, segmented, fit.base_from_cloud, self.settings)
            if self._holds(verdict):
                return self._conclude(surface, verdict)
            if gap > _TUG and not (self._is_noisy(last) and gap < _STILL_SIGMAS * last.noise):
                return None
        frames = min(self._frames + 1, _FUSED)
        mean = last.towards(fit, 1 / frames)
        verdict = judge(surface, segmented, mean, self.settings, tracked=True)
        if self._holds(verdict):
            return self._conclude(surface, verdict, frames)
        return (
            Alignment(last, self._confidence, "", self.correction)
            if self._excuses(verdict)
            else None
        )

    def _excuses(self, verdict: Verdict) -> bool:
        """Whether all that is wrong with a tracked pose is how little shows, or the hand."""
        found, lower = verdict.evidence, _NOISY * self._is_noisy(verdict.fit)
        if found.seen < _GLIMPSED or found.consistent < _AGREES - lower:
            return False
        return found.weakest > _IN_PLACE - 2 * lower or found.link in self._excused

    def _is_noisy(self, fit: Fit) -> bool:
        """Whether it bears with a camera whose noise alone makes many rays contradict a pose."""
        return self._bears_noise and fit.noise > self.settings.tolerance

    def _search(self, segmented: Segmented, summary: Summary, joints: Array) -> Alignment:
        """Find the camera anew in an uncorrected frame, and audit the pose.

        It tries the last pose, ViewNet's estimates and then the geometric search.
        """
        # That search costs a hundred frames' time, and seldom succeeds at a second try.
        thorough = self._checks or not self._lost
        surface, monitor = self.surface, self._monitor
        if monitor and (standing := monitor.standing(joints)):
            return self._conclude(surface, standing)
        if len(summary.sample) < min(_MIN_POINTS, self.estimator.settings.points):
            seen = "in range; is depth in metres?" if segmented.plane is None else "but a plane"
            verdicts = [refusal(f"the camera sees almost nothing {seen}")]
        else:
            verdicts = self._anywhere(segmented, summary, joints, thorough)
        if monitor is None:
            return self._conclude(surface, choose(surface, verdicts))
        applied = UNCORRECTED
        if all(verdict.reason for verdict in verdicts) and self.correction is not UNCORRECTED:
            # A camera that is far off its stated model shows the robot only once it is corrected.
            corrected = self.correction.frame(segmented)
            again = self._candidates(surface, corrected, summary, joints, thorough)
            if not all(verdict.reason for verdict in again):
                segmented, verdicts, applied = corrected, again, self.correction
        if all(verdict.reason for verdict in verdicts) and monitor.due and self.settings.search:
            verdicts += search(surface, segmented, self.settings, FULL_EFFORT)
        if not (first := choose(surface, verdicts)).reason:  # It may be the fit of a twin.
            rest = without_robot(surface, segmented, first.fit)
            verdicts += self._candidates(surface, rest, summary, joints, thorough)
        new = self.audit is None  # Then the arm has not set off, and there is time to search.

        def find(readings: Array, frame: Segmented) -> list[Verdict]:
            return self._candidates(self._body.at(readings), frame, summary, readings, new)

        found = monitor.review(joints, segmented, verdicts, find)
        if not found.verdict.reason:
            self.correction = applied.then(found.correction)
        return self._conclude(surface, found.verdict)

    def _anywhere(
        self, segmented: Segmented, summary: Summary, joints: Array, thorough: bool
    ) -> list[Verdict]:
        """`_candidates`, and if none will do, the places where the robot could stand."""
        surface, settings, last = self.surface, self.settings, self._near_miss or self.fit
        # A near miss is most likely the robot, which a search would only find again.
        thorough &= not self._near_miss or not self._misses % _RESEARCH
        verdicts = self._candidates(surface, segmented, summary, joints, thorough, last)
        for look in (search_standing, search_behind):
            searches = thorough and settings.refine and settings.search
            if searches and all(verdict.reason for verdict in verdicts):
                verdicts += look(surface, segmented, settings, settings.table)
            verdicts = [self._pardoned(verdict, segmented) for verdict in verdicts]
        return verdicts

    def _pardoned(self, verdict: Verdict, segmented: Segmented) -> Verdict:
        """Accept a pose that a stream's later frames can confirm, though one frame cannot."""
        found, fit, settings = verdict.evidence, verdict.fit, self.settings
        # Most of the robot shows, and the camera's noise explains the rays that disagree.
        is_plain = found.seen > _PLAIN and self._is_noisy(fit) and self._excuses(verdict)
        # Something stands in front, but the rest is flawless and puts the base on the table.
        is_flawless = found.seen > _PART and min(found.consistent, found.weakest) > _FLAWLESS
        is_flawless &= settings.min_confidence <= _USUAL_CONFIDENCE
        if (verdict.is_misfit and is_plain) or (
            verdict.is_scant and is_flawless and stands_on_table(segmented, fit, settings.table)
        ):
            return Verdict(fit, settings.min_confidence, "", found)
        return verdict

    def _candidates(
        self,
        surface: Surface,
        segmented: Segmented,
        summary: Summary,
        joints: Array,
        thorough: bool,
        last: Fit | None = None,
    ) -> list[Verdict]:
        settings = self.settings
        guesses = self.estimator.guesses(segmented, summary, joints, settings.table)
        if not settings.refine:
            guess = next(guesses, None)
            found = None if guess is None else judge(surface, segmented, Fit(guess), settings)
            return [found or refusal("the camera sees no table with a robot on it")]
        verdicts = []
        if last is not None:
            verdicts.append(settle(surface, segmented, last.base_from_cloud, settings))
        for guess in guesses:
            verdicts.append(settle(surface, segmented, guess, settings))
            if verdicts[-1].confidence >= CONVINCING:
                break
        if thorough and settings.search and all(verdict.reason for verdict in verdicts):
            verdicts += search(surface, segmented, settings, settings.search)
        return verdicts

    def warm_up(self) -> None:
        """Scan the robot's surface now, not in the first frame. That compiles any mesh kernel."""
        surface = self._body.at(np.array(self.estimator.robot.home))
        surface.distances(columns(surface.skin.points[:1]))

    def _assumed(self, summary: Summary) -> Fit:
        """No alignment: a fixed rotation, and the cloud's centre in the middle of the workspace."""
        pose, middle = np.eye(4), np.mean(self.estimator.robot.workspace, axis=0)
        pose[:3] = np.column_stack([_USUAL_ROTATION, middle - _USUAL_ROTATION @ summary.centre])
        return Fit(pose)

    def _checked_by_motion(self, found: Alignment, seen: Preprocessed, joints: Array) -> Alignment:
        if not ((passed := self.audit) and found.aligned):
            return found
        motion = self._motion
        if not motion.finished:
            corrected = self.correction.frame(seen.segmented)
            motion.add(seen.seconds, joints, corrected, found.base_from_camera, passed.noise)
        if motion.reason:
            return Alignment(found.fit, 0.0, motion.reason)
        return found if motion.confirmed else replace(found, provisional=True)

    def _holds(self, verdict: Verdict) -> bool:
        return not verdict.reason and verdict.confidence >= self._confidence - _SLUMP

    def _conclude(self, surface: Surface, verdict: Verdict, frames: int = 1) -> Alignment:
        """`frames` is the number that the verdict's pose is the mean of."""
        is_near = self._bears_noise and verdict.evidence.merit > _NEAR_MISS
        self._near_miss = verdict.fit if verdict.reason and is_near else None
        self._misses = self._misses + 1 if self._near_miss else 0
        if verdict.reason:
            return Alignment(verdict.fit, verdict.confidence, verdict.reason, self.correction)
        # A frame that was taken while the camera swung may be skewed, so the next must agree.
        jumped = self.settings.refine and self.fit and verdict.fit.gap(self.fit, surface) > _JUMP
        self.fit, self._frames, self._confidence = verdict.fit, frames, verdict.confidence
        if jumped and verdict.evidence.seen < _SLIGHT:
            self._motion = MotionCheck(self._chain)
        if jumped:
            return Alignment(verdict.fit, 0.0, _MOVED, self.correction)
        return Alignment(verdict.fit, verdict.confidence, "", self.correction)
