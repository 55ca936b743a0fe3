"""A pick's plan from one aligned frame, with no memory and no motion."""

from typing import NamedTuple

from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array
from manivid3d_description.model import Robot
from manivid3d_description.surface import body_of
from manivid3d_motion.guard import GuardSettings
from manivid3d_perception.pose.aligner import Alignment
from manivid3d_perception.preprocess import Preprocessed
from manivid3d_perception.scene.goal import Pointer
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.tracks import Track
from manivid3d_policy.pick.model import GraspModel
from manivid3d_policy.pick.planning import NoPlanError, Pick, PickPlanner
from manivid3d_policy.pick.pointing import object_at, place_at


class Outcome(NamedTuple):
    scene: SceneMap
    track: Track | None
    """The object that was pointed at, if there is one."""
    pick: Pick | None
    reason: str
    """Why there is no `pick`; empty if there is one."""


class FramePicker:
    """`at` and `to` are pixels or points. `table` is the height of its top in the base frame."""

    def __init__(
        self, robot: Robot, model: GraspModel, table: float, at: ArrayLike, to: ArrayLike | None
    ) -> None:
        self._at, self._to = Pointer.of("pick", at), None if to is None else Pointer.of("place", to)
        self._robot, self._table = robot, table
        self._planner = PickPlanner(robot, model, GuardSettings(table=table))

    def plan(
        self, seen: Preprocessed, alignment: Alignment, joints: Array, seed: int = 0
    ) -> Outcome:
        scene, frame, track = SceneMap(self._robot, self._table), seen.segmented, None
        surface = body_of(self._robot).at(joints)
        scene.update(seen, surface, joints, alignment.fit, alignment.correction)
        try:
            track = object_at(self._at, scene, frame, alignment)
            place = place_at(self._to, track, scene, frame, alignment) if self._to else None
            return Outcome(scene, track, self._planner.plan(scene, track, joints, place, seed), "")
        except NoPlanError as fault:
            return Outcome(scene, track, None, str(fault))
