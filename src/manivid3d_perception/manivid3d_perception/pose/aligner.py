"""Alignment: find the camera from the robot that it sees, and follow it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, Self

import numpy as np
from pydantic import Field

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.transforms import apply
from manivid3d_description.render import pinhole, render_depth
from manivid3d_description.surface import Surface, body_of
from manivid3d_perception.frames import columns, deproject
from manivid3d_perception.pose.checks.audit import Audit, audit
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
    settle,
    without_robot,
)
from manivid3d_perception.preprocess import (
    PreprocessSettings,
    Segmented,
    Summary,
    segment,
    summarise,
)
from manivid3d_perception.scene.workspace import Workspace, WorkspaceSettings
from manivid3d_perception.viewnet.estimator import PoseEstimator

_MIN_POINTS = 32
_FUSED = 12  # frames in the running mean
_STILL, _STILL_SIGMAS = 0.0015, 2.5  # a smaller change, in metres or uncertainties, is noise
_TUG = 0.006  # metres by which a large object against the hand can pull a still camera's fit
_SLUMP = 0.2  # a fall in confidence that starts a search
_JUMP = 0.05  # metres
_NO_POINTS = np.empty((0, 3), np.float32)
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
    base_from_camera: Array
    """(4, 4); the best guess, even if it is refused."""
    confidence: float
    reason: str
    """Why the pose is refused; empty if it is not."""
    points: Array
    """What `show` asks for, in the base frame: see `Workspace.points`."""
    depth_scale: float = 1.0
    """The factor on the points after `correction`, before `base_from_camera` moves them."""
    correction: Correction = UNCORRECTED
    """Of the camera's model."""
    provisional: bool = False
    """The image has not yet been seen to follow the readings, so only a small motion is safe."""

    @property
    def aligned(self) -> bool:
        return not self.reason


class Aligner:
    """Follows one camera. Joints are the readings at the frame's capture time.

    Without `checks`, it takes the readings and the camera's model on trust, as training can.
    """

    def __init__(
        self, estimator: PoseEstimator, settings: AlignSettings, checks: bool = True
    ) -> None:
        self.estimator, self.settings = estimator, settings
        judges = settings.refine and settings.min_confidence and settings.pose == "viewnet"
        self._checks = checks and bool(judges)
        self._body = body_of(estimator.robot)
        self.reset()

    def reset(self) -> None:
        """Forget the camera and the scene."""
        self.forget_scene()
        chain = chain_of(self.estimator.robot)
        self._monitor = Monitor(chain, self.settings) if self._checks else None
        self._motion = MotionCheck(chain)
        self._count = 0
        self.fit: Fit | None = None
        """The last pose that was accepted, as a mean over the frames since the camera moved."""
        self._frames, self._confidence = 0, 0.0

    def forget_scene(self) -> None:
        self._workspace = Workspace(self.estimator.robot, self.settings, self.settings.tolerance)

    @property
    def audit(self) -> Audit | None:
        """The latest that accepted a pose."""
        return self._monitor.passed if self._monitor else None

    @property
    def correction(self) -> Correction:
        return self.audit.correction if self.audit else UNCORRECTED

    @property
    def has_given_up(self) -> bool:
        """Whether no frame will be accepted until `reset`, with the arm where it is."""
        return bool(self._motion.reason or (self._monitor and self._monitor.sees_twin))

    def align(
        self,
        segmented: Segmented,
        summary: Summary | Callable[[], Summary],
        joints: Array,
        known: Fit | None = None,
        thorough: bool = True,
        stamp: float | None = None,
    ) -> Alignment:
        """Take the `known` pose, or follow the last, or `search` if the camera has moved.

        Most frames need no summary, so it may be given as a function. Without a `stamp`, in
        seconds, frames are taken to be evenly spaced.
        """
        settings = self.settings
        summarised = cache(lambda: summary() if callable(summary) else summary)
        if settings.pose == "camera":
            known = self._assumed(summarised())
        elif settings.pose == "true" and known is None:
            raise InputError(
                "this policy was trained with align.pose=true, so it needs the true "
                "base_from_camera, which only the simulator knows"
            )
        if known is not None:
            points = self.scene_points(segmented, known, joints)
            found = Alignment(known.base_from_camera, 1.0, "", points, known.depth_scale)
        elif self._motion.reason and self.fit:
            found = Alignment(self.fit.base_from_camera, 0.0, self._motion.reason, _NO_POINTS)
        else:
            corrected, before = self.correction.frame(segmented), self.correction
            found = self.track(corrected, joints) or self.search(
                segmented, summarised(), joints, thorough
            )
            if self.correction is not before:
                corrected = self.correction.frame(segmented)
            found = self._checked_by_motion(found, corrected, joints, stamp)
        if settings.show != "whole" or not found.aligned:
            return found
        sample = found.correction.points(summarised().metric[: settings.points], segmented.camera)
        sample *= np.float32(found.depth_scale)
        return replace(found, points=apply(found.base_from_camera, sample))

    def track(self, segmented: Segmented, joints: Array) -> Alignment | None:
        """The last pose, improved by this frame, if the camera has hardly moved."""
        if self.fit is None or not self.settings.refine or (self._monitor and self._monitor.doubts):
            return None
        last, surface = self.fit, self._body.at(joints)
        view = [(surface, columns(segmented.dense))]
        fit = refine(view, last.base_from_cloud, CLOSE, noise=last.noise)
        gap = fit.gap(last, surface)
        if gap >= max(_STILL, _STILL_SIGMAS * last.uncertainty):
            verdict = settle(surface, segmented, fit.base_from_cloud, self.settings)
            if self._holds(verdict):
                return self._conclude(surface, segmented, verdict, 1)
            if gap > _TUG:
                return None
        frames = min(self._frames + 1, _FUSED)
        mean = last.towards(fit, 1 / frames)
        verdict = judge(surface, segmented, mean, self.settings, tracked=True)
        return self._conclude(surface, segmented, verdict, frames) if self._holds(verdict) else None

    def search(
        self, segmented: Segmented, summary: Summary, joints: Array, thorough: bool = True
    ) -> Alignment:
        """Find the camera anew in an uncorrected frame, and audit the pose.

        It tries the last pose, ViewNet's estimates and then, if `thorough`, the geometric search.
        """
        surface, monitor = self._body.at(joints), self._monitor
        if monitor and (standing := monitor.standing(joints)):
            return self._conclude(surface, segmented, standing, 1)
        if len(summary.sample) < min(_MIN_POINTS, self.estimator.settings.points):
            seen = "in range; is depth in metres?" if segmented.plane is None else "but a plane"
            verdicts = [refusal(f"the camera sees almost nothing {seen}")]
        else:
            verdicts = self._candidates(surface, segmented, summary, joints, thorough, self.fit)
        if monitor is None:
            return self._conclude(surface, segmented, choose(surface, verdicts), 1)
        if all(verdict.reason for verdict in verdicts) and monitor.due and self.settings.search:
            verdicts += search(surface, segmented, self.settings, FULL_EFFORT)
        if not (first := choose(surface, verdicts)).reason:  # It may be the fit of a twin.
            rest = without_robot(surface, segmented, first.fit)
            verdicts += self._candidates(surface, rest, summary, joints, thorough)
        new = self.audit is None  # Then the arm has not set off, and there is time to search.

        def find(readings: Array, frame: Segmented) -> list[Verdict]:
            return self._candidates(self._body.at(readings), frame, summary, readings, new)

        verdict = monitor.review(joints, segmented, verdicts, find).verdict
        return self._conclude(surface, self.correction.frame(segmented), verdict, 1)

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

    def scene_points(self, segmented: Segmented, fit: Fit, joints: Array) -> Array:
        """`Alignment.points`, for a camera that is known not to have moved."""
        return self._workspace.points(self._body.at(joints), segmented, fit)

    def warm_up(self) -> None:
        """Load every kernel on a drawn frame, so that the first real one is not late. Resets."""
        robot, rng = self.estimator.robot, np.random.default_rng(0)
        home, lens = np.array(robot.home), pinhole(160, 160, 1.0)
        surface, pose = self._body.at(home), np.eye(4)
        pose[:3, :3] = _USUAL_ROTATION
        pose[:3, 3] = np.mean(robot.workspace, axis=0) - robot.camera_distance * pose[:3, 2]
        depth = render_depth(surface.solids, pose, lens, np.empty((160, 160), np.float32), 0.0)
        settings = PreprocessSettings(points=self.estimator.settings.points)
        seen = segment(deproject(depth, lens), settings, rng)
        list(self.estimator.guesses(seen, summarise(seen, settings, rng), home))
        search(surface, seen, self.settings, 1)
        if self._checks:
            drawn = [settle(surface, seen, pose, self.settings)]
            audit(chain_of(robot), home, seen, drawn, self.settings, lambda *_: ())
            without_robot(surface, seen, drawn[0].fit)
        self.fit = Fit(pose)
        self.track(seen, home)
        near = np.mean(robot.workspace, axis=0) + rng.uniform(-0.02, 0.02, (256, 3))
        blob = ((near - pose[:3, 3]) @ pose[:3, :3]).astype(np.float32)
        self.scene_points(replace(seen, dense=blob), Fit(pose), home)
        self.reset()

    def _assumed(self, summary: Summary) -> Fit:
        """No alignment: a fixed rotation, and the cloud's centre in the middle of the workspace."""
        pose, middle = np.eye(4), np.mean(self.estimator.robot.workspace, axis=0)
        pose[:3] = np.column_stack([_USUAL_ROTATION, middle - _USUAL_ROTATION @ summary.centre])
        return Fit(pose)

    def _checked_by_motion(
        self, found: Alignment, segmented: Segmented, joints: Array, stamp: float | None
    ) -> Alignment:
        self._count += 1
        if not ((passed := self.audit) and found.aligned):
            return found
        motion, time = self._motion, self._count if stamp is None else stamp
        motion.add(time, joints, segmented, found.base_from_camera, passed.noise)
        if motion.reason:
            return Alignment(found.base_from_camera, 0.0, motion.reason, _NO_POINTS)
        return found if motion.confirmed else replace(found, provisional=True)

    def _holds(self, verdict: Verdict) -> bool:
        return not verdict.reason and verdict.confidence >= self._confidence - _SLUMP

    def _conclude(
        self, surface: Surface, segmented: Segmented, verdict: Verdict, frames: int
    ) -> Alignment:
        fit, reason, points = verdict.fit, verdict.reason, _NO_POINTS
        if not reason:
            # A frame that was taken while the camera swung may be skewed, so the next must agree.
            if self.settings.refine and self.fit and fit.gap(self.fit, surface) > _JUMP:
                reason = "the camera has moved; waiting for a second frame from its new place"
            else:
                points = self._workspace.points(surface, segmented, fit)
            self.fit, self._frames, self._confidence = fit, frames, verdict.confidence
        confidence = 0.0 if reason and not verdict.reason else verdict.confidence
        return Alignment(
            fit.base_from_camera, confidence, reason, points, fit.depth_scale, self.correction
        )
