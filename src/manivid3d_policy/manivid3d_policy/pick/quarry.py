"""Keeps hold of which object is the chosen one, while it is hidden, moved, dropped or put down.

The map's ids do not suffice. A low thing flickers in the noise, and its id may pass to another.
"""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.tracks import Track
from manivid3d_policy.pick.evidence import has_moved, share_hidden
from manivid3d_policy.pick.pipeline import PickPipeline
from manivid3d_policy.pick.whole import are_joined, make_whole

_FEWEST = 5  # points of an object
_SAME = 0.012  # metres from its last points within which a thing that has stayed shows again
_STAYED = 0.3  # the share of its points, or of the last ones, that must be so near
_NEAR = 0.04  # metres from its way within which any new object is a thing that fell
_LEAP = 0.3  # metres that it may have gone unseen, if it is of the same size
_ALIKE = 0.45, 1.8  # the range of the factor on that size
_MISSING = 0.04  # metres of its length that another view may leave out
_SURE = 25  # points with which a flat thing elsewhere is no noise


class Quarry:
    def __init__(self, pipeline: PickPipeline, track: Track) -> None:
        self._pipeline, self._length = pipeline, 0.0
        self._strangers: KDTree | None = None  # the other things' points, as they first showed
        self._stood_alone = False  # whether all of its own outline showed then
        self._choose(track)

    @property
    def middle(self) -> Array:
        """(3,), of where it should be."""
        return np.asarray((self.points.min(0) + self.points.max(0)) / 2)

    @property
    def radius(self) -> float:
        return float(np.ptp(self.points[:, :2], axis=0).max() / 2)

    @property
    def missing(self) -> float:
        """Metres of its length that have shown before, and do not now."""
        return self._length - _length(self.points)

    @property
    def is_whole(self) -> bool:
        return self.missing < _MISSING

    @property
    def reach(self) -> float:
        """Metres from `middle` within which it lies, with any part that no longer shows."""
        return self.radius + self.missing

    def has_moved(self) -> bool:
        return has_moved(self._pipeline.map, self.points)

    def passed(self, place: Array) -> None:
        """It was carried over a (3,) place, and may have fallen there."""
        self._trail.append(place)

    def expect(self, points: Array, is_sure: bool = False) -> None:
        """It was let go at (N, 3) points. Unless that `is_sure`, the map is to find it anew."""
        if not is_sure:
            self._pipeline.map.forget(self.track)
        self.points, self._was_handled = points, True

    def find(self) -> Track | None:
        """Make what is `sighted` the chosen object."""
        if found := self.sighted():
            self._choose(found)
        return found

    def sighted(self) -> Track | None:
        """Where it was, or else where it has gone. None while the camera does not show that."""
        scene = self._pipeline.map
        things = [t for t in scene.objects if t.count >= _FEWEST and t.is_compact]
        return self._in_place(scene, things) or self._elsewhere(scene, things)

    def _choose(self, track: Track) -> None:
        scene = self._pipeline.map
        scene.release()
        track.choose(None)
        place = self._pipeline.filling
        if not (load := self._pipeline.hand.load):
            make_whole(scene, track, place.container if place else None)
            self._tell_from_strangers(scene, track)
        self._pipeline.target = self.track = track
        self._anchor = track.anchor
        self.points = apply(scene.base_from_tool[0], load.seen) if load else scene.points(track)
        """(N, 3): where it should be."""
        self._length = max(self._length, _length(self.points))
        self._others = {each for each in scene.objects if each is not track}
        self._trail, self._was_handled, self._chosen_at = [self.middle], False, scene.seconds

    def _tell_from_strangers(self, scene: SceneMap, track: Track) -> None:
        """What one view has shown to stand apart is no piece of it, though another merges them."""
        points = scene.points(track)
        if self._strangers and self._stood_alone:
            gaps = self._strangers.query(points)[0]
            if (gaps < _SAME / 2).sum() >= _SURE:
                own = KDTree(self.points).query(points)[0] if not self._was_handled else _NEAR / 2
                theirs, left = points[gaps < own], points[gaps >= own]
                if min(len(theirs), len(left)) >= _FEWEST and not are_joined(left, theirs, scene):
                    scene.split(track, gaps < own)
        elif not self._strangers or not (track.is_covered or track.was_held):
            others = [scene.points(t) for t in scene.objects if t is not track and t.is_compact]
            # A few points beside it may be its own thin end.
            others = [each for each in others if len(each) >= _SURE / 2]
            self._strangers = KDTree(np.vstack([points[:0], *others]))
            self._stood_alone = not track.is_covered

    def _is_stranger(self, scene: SceneMap, track: Track) -> bool:
        """Whether it shows where another thing stood, or is far higher than it can have got."""
        points, top = scene.points(track), self.points[:, 2].min() + self._length + _MISSING
        if points[:, 2].max() > top and not scene.is_handled(track, 2 * _NEAR):
            return True
        return bool(self._strangers and (self._strangers.query(points)[0] < _SAME / 2).mean() > 0.6)

    def _is_new(self, track: Track) -> bool:
        return track not in self._others or track.arrived > self._chosen_at

    def _in_place(self, scene: SceneMap, things: list[Track]) -> Track | None:
        tree, counts = KDTree(self.points), {}
        for track in (t for t in things if t.encloses(self.middle, self.radius + _SAME)):
            if len(self._trail) > 1 and self._is_stranger(scene, track):
                continue  # It has fallen onto or beside that.
            near = int((tree.query(scene.points(track))[0] < _SAME + scene.view.noise).sum())
            if near > _STAYED * (
                track.count if track in self._others else min(track.count, len(self.points))
            ):
                counts[track] = near
        best = max(counts, key=counts.__getitem__, default=None)
        if best:
            own = scene.points(best)
            gaps = tree.query(own)[0]
            # If it has swallowed a neighbour, the old anchor is still on its own part.
            if not self._was_handled:
                gaps += np.linalg.norm(own - self._anchor, axis=1)
            best.anchor = own[gaps.argmin()]
        return best

    def _elsewhere(self, scene: SceneMap, things: list[Track]) -> Track | None:
        has_left = self._was_handled or self.has_moved()
        if not has_left and share_hidden(scene, self.points) > 0.5:
            return None
        size, trail = (
            np.linalg.norm(np.ptp(self.points, axis=0)),
            np.array([*self._trail, self.middle]),
        )
        gaps = {}
        for track in (t for t in things if self._is_new(t) and (has_left or t.count >= _SURE)):
            gap = float(cdist(scene.points(track)[:, :2], trail[:, :2]).min())
            # What the arm has only uncovered stood there all along, and may be the thing's twin.
            is_alike = _ALIKE[0] * size < track.size < _ALIKE[1] * size and (
                track is self.track or not track.was_uncovered
            )
            if gap < (_LEAP if is_alike else _NEAR) and not self._is_stranger(scene, track):
                gaps[track] = gap
        return max(gaps, key=lambda track: track.count / (_NEAR + gaps[track]), default=None)


def _length(points: Array) -> float:
    return float(pdist(points[:: len(points) // 100 + 1]).max(initial=0))
