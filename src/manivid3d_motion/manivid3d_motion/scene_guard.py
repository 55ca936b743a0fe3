"""Which motions keep a robot and its loads clear of itself, and of what a camera has shown."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array, checked
from manivid3d_description.grips import Grips
from manivid3d_description.model import Robot
from manivid3d_motion.collision.checker import CollisionChecker, Contact, Obstacle
from manivid3d_motion.collision.model import CollisionModel
from manivid3d_motion.guard import GuardSettings
from manivid3d_motion.surroundings import Surroundings

OBSTACLE = "a thing that the camera sees, or a place that it cannot"
TOUCHABLE = "the task's object"
LEAST_CLEARANCE = 0.005
"""Metres; with less, a fingertip could pass between a surface's points."""

_WIDER = (
    0.05  # of the range of openings, -1 to 1, by which a reading must exceed a command to count
)


@lru_cache(maxsize=16)
def shared_model(robot: Robot, limits: GuardSettings | None) -> CollisionModel:
    """It takes seconds to make from a maker's meshes, so a process makes it once."""
    return CollisionModel(robot, limits, loadable=True)


class SceneGuard:
    """Starts with no surroundings, and then guards only against the robot itself.

    Joint vectors are in the order of `Robot.joint_names`, fingers included. A motion is the
    straight line between two of them. A part that starts within a clearance may only retreat.
    Fingers that grip something are wider than their commands, so they are also tested as last read.
    The table and the workspace are left to the `MotionGuard`.
    """

    def __init__(self, robot: Robot, settings: GuardSettings) -> None:
        self.robot, self.settings = robot, settings
        self.clearance = max(settings.clearance, LEAST_CLEARANCE)
        """Metres that the robot and its loads keep from the points of the surroundings."""
        self._model = shared_model(robot, None)
        self._grips = Grips(robot)
        self.see(Surroundings(), np.array(robot.home))

    def see(self, surroundings: Surroundings, joints: ArrayLike) -> None:
        """Replace all that was seen before. `joints` are the robot's readings in that frame.

        Points that lie inside the robot or its load are ghosts, and are left out.
        """
        joints = checked("the joints", joints, (len(self.robot.drives),)).copy()
        guarding = checker_of(surroundings, joints, self._model, self.clearance, True, True)
        self.surroundings, self._readings, self._guarding = surroundings, joints, guarding
        self._narrow = self._grips.openings(joints) - _WIDER

    def allows(self, starts: ArrayLike, ends: ArrayLike) -> Array:
        """(...): whether each motion between (..., joints) vectors is safe. They broadcast."""
        allowed, wide = self._guarding.free(starts, ends), self.widened(ends)
        if wide is not ends:
            allowed &= self._guarding.free(self.widened(starts), wide)
        return allowed

    def contact(self, start: ArrayLike, end: ArrayLike) -> Contact | None:
        """What would come too near what in one motion, if anything would."""
        met = self._guarding.contact(start, end)
        return met or self._guarding.contact(self.widened(start), self.widened(end))

    def reason(self, start: ArrayLike, end: ArrayLike) -> str:
        """Why one motion is not allowed, in words for the user; empty if it is allowed."""
        return str(self.contact(start, end) or "")

    def widened(self, joints: ArrayLike) -> ArrayLike:
        """(..., joints) with no gripper narrower than it was read; `joints` itself if none is."""
        narrow = self._grips.openings(np.asarray(joints)) < self._narrow
        if not narrow.any():
            return joints
        return np.where(narrow[..., self._grips.owners] & self._grips.mask, self._readings, joints)

    @property
    def checker(self) -> CollisionChecker:
        """The test behind `allows`, but with no leave to retreat, and no thought for fingers."""
        return self._guarding.strict()

    def checker_with(
        self,
        limits: GuardSettings | None,
        margin: float = 0.0,
        hands_touch: bool = True,
        lenient: bool = False,
    ) -> CollisionChecker:
        """A new checker of the surroundings, which keeps `margin` metres more from them."""
        model, clearance = shared_model(self.robot, limits), self.clearance + margin
        return checker_of(self.surroundings, self._readings, model, clearance, hands_touch, lenient)


def checker_of(
    seen: Surroundings,
    readings: Array,
    model: CollisionModel,
    clearance: float,
    hands_touch: bool,
    lenient: bool,
) -> CollisionChecker:
    """Points that lie inside the robot or its load at its `readings` are left out."""
    obstacles = [
        Obstacle(OBSTACLE, seen.obstacles, clearance),
        Obstacle(TOUCHABLE, seen.touchable, clearance, model.hands if hands_touch else ()),
    ]
    checker = CollisionChecker(model.carrying(seen.loads), obstacles, lenient)
    checker.sift(readings)
    return checker
