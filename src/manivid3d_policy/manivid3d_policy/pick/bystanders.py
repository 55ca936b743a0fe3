"""The things that a pick is to leave alone, and whether it has."""

import numpy as np
from scipy.spatial import KDTree

from manivid3d_core.arrays import Array
from manivid3d_perception.scene import view as views
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.tracks import Track
from manivid3d_policy.pick.evidence import count_verdicts

_TALL = 0.12  # metres; what begins higher over the table does not stand on it
_BESIDE = 0.03  # metres from the chosen thing within which another may be a piece of it
_WITNESSES = 20  # points of a thing that must have gone, for it to have moved
_NUDGED = 0.18  # and the share of those in view
_BLANK = 0.7  # the share of a tall thing's points that have no depth once it has toppled


class Bystanders:
    """Points are (N, 3) metres in the base frame."""

    def __init__(self) -> None:
        self._things: list[Array] = []
        self._is_noted = False

    def note(self, scene: SceneMap, chosen: Track) -> None:
        """Where they stand before any motion. Later calls change nothing."""
        if not self._is_noted:
            others = (t for t in scene.objects if t is not chosen and t.is_compact)
            self._things = [scene.points(t) for t in others if t.box[0, 2] < scene.table + _TALL]
        self._is_noted = True

    def review(self, scene: SceneMap, chosen: Array) -> None:
        """Before the fingers close: drop the chosen thing's own pieces, and what gives no depth."""
        own = KDTree(chosen)
        self._things = [
            each
            for each in self._things
            if np.median(own.query(each)[0]) > _BESIDE
            and not _is_blank(each, count_verdicts(scene, each))
        ]

    def have_moved(self, scene: SceneMap, height: float = 0.0) -> bool:
        """Whether any has that is at least so many metres high, if only by a part of its width."""
        things = (each for each in self._things if each[:, 2].max() > scene.table + height)
        judged = ((each, count_verdicts(scene, each)) for each in things)
        return any(_is_nudged(*each) or _is_blank(*each) for each in judged)


def _is_nudged(points: Array, counts: Array) -> bool:
    empty, shown = counts[views.EMPTY], counts[views.EMPTY] + counts[views.SEEN]
    return bool(empty > max(_WITNESSES, _NUDGED * shown, _NUDGED / 3 * len(points)))


def _is_blank(points: Array, counts: Array) -> bool:
    """A tall thing that has toppled often leaves a view of what is out of the camera's range."""
    blank = counts[views.NO_DEPTH]
    return bool(blank > max(_BLANK * len(points), 5 * _WITNESSES) and np.ptp(points[:, 2]) > _TALL)
