"""A pick's plan from one aligned frame, with no memory and no motion."""

from typing import NamedTuple

import numpy as np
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
from manivid3d_policy.pick.moves import Moves, NoPlanError, Room, finished
from manivid3d_policy.pick.pipeline import around, leave_room
from manivid3d_policy.pick.placing import set_down
from manivid3d_policy.pick.planning import Pick, PickPlanner, seen_beside
from manivid3d_policy.pick.pointing import Spot
from manivid3d_policy.pick.table import check_table
from manivid3d_policy.pick.ways import find_way
from manivid3d_policy.pick.whole import make_whole


class Outcome(NamedTuple):
    scene: SceneMap
    track: Track | None
    """The object that was pointed at, if there is one."""
    pick: Pick | None
    carry: Array
    """(N, joints) from the grasp into the air, or to where the fingers may open. They are shut."""
    reason: str
    """Why there is no `pick`; empty if there is one."""


class FramePicker:
    """`at` and `to` are pixels or points."""

    def __init__(
        self,
        robot: Robot,
        model: GraspModel,
        limits: GuardSettings,
        at: ArrayLike,
        to: ArrayLike | None,
    ) -> None:
        self._at, self._to = Pointer.of("pick", at), None if to is None else Pointer.of("place", to)
        self._robot, self._model, self._moves = robot, model, Moves(robot, limits)

    def plan(
        self, seen: Preprocessed, alignment: Alignment, joints: Array, seed: int = 0
    ) -> Outcome:
        moves, track = self._moves, None
        scene, surface = SceneMap(self._robot, moves.limits.table), body_of(self._robot).at(joints)
        scene.update(seen, surface, joints, alignment.fit, alignment.correction)
        leave_room(scene, surface)
        at, to = Spot(self._at), Spot(self._to) if self._to else None
        for spot in filter(None, (at, to)):
            spot.watch(seen.segmented, alignment, scene)
        try:
            check_table(scene, self._robot)
            make_whole(scene, track := at.track(scene))
            place = to.place(scene, seen_beside(scene, track)) if to else None
            room = Room(moves, around(scene, track), joints)
            pick = finished(
                PickPlanner(moves, self._model, seed).plan(scene, track, room, joints, place)
            )
            carry, laden = pick.lift, room.carrying(pick.load.whole, pick.lift[0])
            if place:
                down = finished(set_down(moves, pick.load, carry[-1], place, laden))
                carry = np.vstack(
                    [carry, finished(find_way(moves, carry[-1], down[0], laden))[1:], down[1:]]
                )
        except NoPlanError as fault:
            return Outcome(scene, track, None, np.empty((0, len(joints))), str(fault))
        return Outcome(scene, track, pick, moves.jaws.opened(carry, 0.0), "")
