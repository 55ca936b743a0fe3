"""Which motions keep a robot and its loads clear of itself, and of what a camera has shown."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array, checked
from manivid3d_description.model import Robot
from manivid3d_motion.collision.checker import CollisionChecker, Obstacle
from manivid3d_motion.collision.model import CollisionModel
from manivid3d_motion.guard import GuardSettings
from manivid3d_motion.surroundings import Surroundings

OBSTACLE = "a thing that the camera sees"
TOUCHABLE = "the task's object"

_LEAST_CLEARANCE = 0.005  # metres; with less, a fingertip could pass between a surface's points


@lru_cache(maxsize=16)
def shared_model(robot: Robot, limits: GuardSettings | None = None) -> CollisionModel:
    """It takes seconds to make from a maker's meshes, so a process makes it once."""
    return CollisionModel(robot, limits, loadable=True)


class SceneGuard:
    """Starts with no surroundings, and then guards only against the robot itself.

    Joint vectors are in the order of `Robot.joint_names`, fingers included. A motion is the
    straight line between two of them. A part that starts within a clearance may only retreat.
    The table and the workspace are left to the `MotionGuard`.
    """

    def __init__(self, robot: Robot, settings: GuardSettings) -> None:
        self.robot, self.settings = robot, settings
        self.clearance = max(settings.clearance, _LEAST_CLEARANCE)
        """Metres that the robot and its loads keep from the points of the surroundings."""
        self._model = shared_model(robot)
        self._hands = self._model.hands
        self.see(Surroundings(), np.array(robot.home))

    def see(self, surroundings: Surroundings, joints: ArrayLike) -> None:
        """Replace all that was seen before. `joints` are the robot's readings."""
        checked("the joints", joints, (len(self.robot.drives),))
        model = self._model.carrying(surroundings.loads)
        self._guarding = CollisionChecker(model, self._obstacles(surroundings), lenient=True)
        self.surroundings = surroundings

    def allows(self, starts: ArrayLike, ends: ArrayLike) -> Array:
        """(...): whether each motion between (..., joints) vectors is safe. They broadcast."""
        return self._guarding.free(starts, ends)

    def reason(self, start: ArrayLike, end: ArrayLike) -> str:
        """Why one motion is not allowed, in words for the user; empty if it is allowed."""
        return str(self._guarding.contact(start, end) or "")

    @property
    def checker(self) -> CollisionChecker:
        """A new one for the planner, which also knows the table and the workspace."""
        surroundings = self.surroundings
        model = shared_model(self.robot, self.settings).carrying(surroundings.loads)
        return CollisionChecker(model, self._obstacles(surroundings))

    def _obstacles(self, surroundings: Surroundings) -> list[Obstacle]:
        return [
            Obstacle(OBSTACLE, surroundings.obstacles, self.clearance),
            Obstacle(TOUCHABLE, surroundings.touchable, self.clearance, self._hands),
        ]
