"""The frames' path for `pick`, which knows no kinds of object and is told what the hand holds."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array
from manivid3d_description.surface import Surface
from manivid3d_motion.surroundings import Surroundings
from manivid3d_perception.pipeline import Percept, Pipeline
from manivid3d_perception.pose.aligner import Alignment, AlignSettings
from manivid3d_perception.preprocess import Preprocessed
from manivid3d_perception.scene import Scene
from manivid3d_perception.scene.goal import ROLES, Pointer
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.surroundings import surroundings_of
from manivid3d_perception.scene.tracks import Track
from manivid3d_perception.scene.view import Acuity
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.pick.hand import Hand
from manivid3d_policy.pick.placing import Place
from manivid3d_policy.pick.planning import seen_beside
from manivid3d_policy.pick.pointing import Spot

ACUITY = Acuity(24, 0.0045)
"""The arm waits for a good look, so it can average more than a policy that never rests."""
STARING = Acuity(80, ACUITY.lowest)
"""For a thing that is so flat that it has not shown."""

_AT_START = 0.2  # radians or metres from its first posture within which an arm has not set off
_FIRST_ROOM = 0.025  # metres around it that then hold no guesses
_SHOWN = 64  # points of the chosen object in a scene, which is only for a person to see


class PickPipeline(Pipeline):
    _bears_noise = True

    def __init__(self, viewnet: PoseEstimator, align: AlignSettings, retries: bool) -> None:
        self.hand = Hand(viewnet.robot)
        self._whole: dict[Track, float] = {}  # those seen in full, and since when they stood there
        super().__init__(viewnet, align, retries=retries)

    def choose(self, pick: ArrayLike | None = None, place: ArrayLike | None = None) -> None:
        self.pick, self.place = spots(pick, place)
        super().choose()
        self.map.viewer.acuity = ACUITY
        self._start: tuple[Array, Surface] | None = None
        self.target: Track | None = None
        """The object that the hand may touch."""
        self.filling: Place | None = None
        """The place, once it is known to be in a container, which what is put there may hide."""
        self.vouched: tuple[Array, float] | None = None
        """A (3,) place that a person has called free, and metres around it that hold no guesses."""

    def around(self) -> Surroundings:
        seen = around(self.map, self.target)
        if self.vouched is None:
            return seen
        shown = seen_beside(self.map, self.target)
        is_near = [
            np.hypot(*(each - self.vouched[0]).T[:2]) < self.vouched[1]
            for each in (seen.obstacles, shown)
        ]
        return replace(seen, obstacles=np.vstack([seen.obstacles[~is_near[0]], shown[is_near[1]]]))

    def _percept(self, seen: Preprocessed, joints: Array, alignment: Alignment) -> Percept:
        scene = self.map
        if alignment.aligned:
            scene.graspable = [self.hand.track] if self.hand.track else []
            scene.update(seen, self.aligner.surface, joints, alignment.fit, alignment.correction)
            self.hand.gather(scene)
            self._drop_guesses()
            self._leave_room(joints)
        for spot in filter(None, (self.pick, self.place)):
            spot.watch(seen.segmented, alignment, scene)
        if not alignment.aligned:
            return Percept(alignment)
        chosen = [self.target] if self.target else []
        points = np.vstack([np.empty((0, 3), np.float32), *map(scene.points, chosen)])
        shown = points[:: len(points) // _SHOWN + 1]
        return Percept(alignment, Scene((shown,), self.around()))

    def _drop_guesses(self) -> None:
        """A thing that has once been in full view does not go on behind the arm.

        The map forgets that when the camera keeps moving, and its guesses then shut the hand in.
        """
        things = self.map.objects
        self._whole = {t: self._whole[t] for t in things if self._whole.get(t) == t.arrived}
        self._whole |= {t: t.arrived for t in things if not t.is_covered and t.born < t.seen}
        for track in self._whole:
            track.beyond = track.beyond[:, :0]

    def _leave_room(self, joints: Array) -> None:
        start, robot = self._start = self._start or (joints.copy(), self.map.robot)
        if np.abs(joints - start).max() < _AT_START:
            leave_room(self.map, robot)

    def _new_map(self) -> SceneMap:
        table, tolerance = self._align.table, self._align.tolerance
        return SceneMap(self._robot, table, tolerance, acuity=ACUITY, loads=self.hand)


def spots(pick: ArrayLike | None, place: ArrayLike | None) -> list[Spot | None]:
    given = zip(ROLES, (pick, place), strict=True)
    return [None if at is None else Spot(Pointer.of(role, at)) for role, at in given]


def leave_room(scene: SceneMap, robot: Surface) -> None:
    """Guesses that hug the arm where a goal finds it would keep it from ever setting off."""
    for track in (track for track in scene.objects if track.beyond.size):
        gaps = robot.distances(np.ascontiguousarray(track.beyond))[0]
        track.beyond = track.beyond.compress(gaps > _FIRST_ROOM, axis=1)


def around(scene: SceneMap, target: Track | None) -> Surroundings:
    """The hand comes down only at its object and at the place, so it needs no floor of noise."""
    return surroundings_of(scene, [target] if target else [], floor=False)
