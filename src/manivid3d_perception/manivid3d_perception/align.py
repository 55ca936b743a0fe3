"""Alignment: find the camera from the robot that it sees, then pick out the policy's points."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from manivid3d_core.arrays import Array
from manivid3d_core.settings import Settings
from manivid3d_description.distance import signed_distance
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.solids import Figure, Solids
from manivid3d_perception.frames import columns
from manivid3d_perception.preprocess import Segmented, Summary
from manivid3d_perception.registration import agreement, moved_by, refine
from manivid3d_perception.stages.outliers import has_neighbours
from manivid3d_perception.stages.sampling import farthest_points
from manivid3d_perception.viewnet.estimator import PoseEstimator

_MIN_POINTS = 32
_STRAY_NEIGHBOURS, _STRAY_RADIUS = 3, 0.015


class AlignSettings(Settings):
    refine: bool = True
    """Register against the robot's shape, from ViewNet's estimate and from the last pose."""
    tolerance: float = Field(0.008, gt=0, le=0.1)
    """Metres from the robot's model within which a point is the robot's."""
    min_confidence: float = Field(0.7, ge=0, le=1)
    """The share of the robot that must appear where expected; below it, the arm holds."""
    track_confidence: float = Field(0.9, ge=0, le=2)
    """While the last pose scores this, ViewNet is not asked. Above 1, it runs on every frame."""
    max_tilt: float = Field(0.15, ge=0, le=3.15)
    """Radians by which the base's z may differ from the table's normal."""
    reach: float = Field(0.05, ge=0, le=1)
    """Metres around the tool's workspace that the policy also sees."""
    points: int = Field(32, ge=1, le=4096)
    """Points that the policy gets."""


@dataclass(frozen=True)
class Alignment:
    base_from_camera: Array
    """(4, 4); the best guess, even if it is refused."""
    confidence: float
    reason: str
    """Why the pose is refused; empty if it is not."""
    points: Array
    """(at most `points`, 3): what is in the workspace and is not the robot, in the base frame."""

    @property
    def aligned(self) -> bool:
        return not self.reason


class Aligner:
    """Follows one camera. Joints are the readings at the frame's capture time."""

    def __init__(self, estimator: PoseEstimator, settings: AlignSettings) -> None:
        self.estimator, self.settings = estimator, settings
        robot = estimator.robot
        self._kinematics = Kinematics(robot)
        self._figure = Figure([link.visuals for link in robot.links])
        box = np.array(robot.workspace) + [[-settings.reach], [settings.reach]]  # noqa: RUF005
        self._low, self._high = box.astype(np.float32)[:, :, None]
        self.base_from_camera: Array | None = None
        """The last pose that was accepted."""

    def reset(self) -> None:
        self.base_from_camera = None

    def align(self, segmented: Segmented, summary: Summary, joints: Array) -> Alignment:
        """Follow the last pose or, if the camera has moved, find it afresh."""
        return self.track(segmented, joints) or self.search(segmented, summary, joints)

    def track(self, segmented: Segmented, joints: Array) -> Alignment | None:
        """The last pose, refined, if it still fits this frame well."""
        if self.base_from_camera is None or not self.settings.refine:
            return None
        robot = self._robot(joints)
        pose = refine(robot, segmented.dense, self.base_from_camera, close=True)
        confidence = agreement(robot, segmented, pose, self.settings.tolerance)
        if confidence < self.settings.track_confidence:
            return None
        found = self._judge(robot, segmented, pose, confidence)
        return found if found.aligned else None

    def search(self, segmented: Segmented, summary: Summary, joints: Array) -> Alignment:
        """The better of ViewNet's estimate and the last pose, both refined."""
        if len(summary.sample) < min(_MIN_POINTS, self.estimator.settings.points):
            seen = "in range; is depth in metres?" if segmented.plane is None else "but a plane"
            return _refused(np.eye(4), 0.0, f"the camera sees almost nothing {seen}")
        robot, guesses = self._robot(joints), []
        if segmented.plane is not None:
            guesses.append(self.estimator.estimate(summary, segmented.plane, joints))
        if self.settings.refine and self.base_from_camera is not None:
            guesses.append(self.base_from_camera)
        if not guesses:
            return _refused(np.eye(4), 0.0, "the camera sees no table")
        if self.settings.refine:
            guesses = [refine(robot, segmented.dense, guess) for guess in guesses]
        scores = [agreement(robot, segmented, guess, self.settings.tolerance) for guess in guesses]
        return self._judge(robot, segmented, guesses[int(np.argmax(scores))], max(scores))

    def _judge(
        self, robot: Solids, segmented: Segmented, pose: Array, confidence: float
    ) -> Alignment:
        if confidence < self.settings.min_confidence:
            return _refused(
                pose, confidence, f"only {confidence:.0%} of the robot is where expected"
            )
        # Part of the arm can fit well at a wrong pose, as when a joint reading is wrong.
        up = 1.0 if segmented.plane is None else pose[2, :3] @ segmented.plane[:3]
        if up < np.cos(self.settings.max_tilt):
            tilt = np.degrees(np.arccos(max(up, -1)))
            return _refused(pose, confidence, f"the robot would lean {tilt:.0f}° on the table")
        self.base_from_camera = pose
        return Alignment(pose, confidence, "", self._scene_points(robot, segmented, pose))

    def scene_points(self, segmented: Segmented, base_from_camera: Array, joints: Array) -> Array:
        """`Alignment.points`, for a camera that is known not to have moved."""
        return self._scene_points(self._robot(joints), segmented, base_from_camera)

    def _robot(self, joints: Array) -> Solids:
        return self._figure.place(self._kinematics.forward(joints))

    def _scene_points(self, robot: Solids, segmented: Segmented, base_from_camera: Array) -> Array:
        xyz = moved_by(np.ascontiguousarray(base_from_camera), columns(segmented.dense))
        xyz = xyz.compress(((xyz > self._low) & (xyz < self._high)).all(0), axis=1)
        xyz = xyz.compress(signed_distance(robot, xyz) > self.settings.tolerance, axis=1)
        # Farthest-point sampling would seek out the stray points that noise leaves.
        xyz = xyz.compress(has_neighbours(xyz, _STRAY_NEIGHBOURS, _STRAY_RADIUS), axis=1)
        return xyz.take(farthest_points(xyz, self.settings.points), axis=1).T


def _refused(base_from_camera: Array, confidence: float, reason: str) -> Alignment:
    return Alignment(base_from_camera, confidence, reason, np.empty((0, 3), np.float32))
