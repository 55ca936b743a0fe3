"""Chooses the map's objects that fit a task's description, where no goal names them."""

import math

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_perception.scene.objects import ObjectKind
from manivid3d_perception.scene.parts import Parts
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.tracks import Track

_IN_HAND = 0.045  # metres from the tool to the centre of a thing that it holds
_HANDFUL = 0.064  # metres of width beyond which that distance grows
_AMPLE = 25  # points with which a sighting has its full weight
_FADING = 0.9  # the share of its weight that a thing keeps from frame to frame
_LOYALTY = 1.5  # the factor by which a rival must outweigh the thing that is chosen
_END = 0.3  # the share of a long object that must show, where the rest may be covered
_MOSTLY = 0.8  # the share that it is then taken to have, so that a whole one still outweighs it
_FAINT = 1e-3  # the likeness below which a thing is not considered


class Described:
    """The objects of one kind, whose centres lie in a (2, 3) box of the base frame.

    Noise makes things of the right size too, but not frame after frame, so sightings add up.
    """

    def __init__(self, kind: ObjectKind, box: Array) -> None:
        self.kind, self._box, self._parts = kind, box, Parts(kind)
        self._in_hand = _IN_HAND + max(kind.width - _HANDFUL, 0) / 2 * kind.is_large
        self._weights: dict[Track, float] = {}
        self._best: list[Track] = []
        self.tracks: list[Track] = []
        """Those that are chosen, with their parts."""

    def forget(self) -> None:
        for track in self._best:
            track.release()
        self._weights, self._best = {}, []

    def follow(self, scene: SceneMap) -> None:
        """Of every aligned frame."""
        tools, noise = scene.base_from_tool[:, :3, 3], scene.view.noise
        weights, is_lost = {}, not all(track.count for track in self._best)
        for track in scene.objects:
            is_best = track in self._best
            if track.is_chosen and not is_best:
                continue
            # What was hidden all through this task may have been taken away.
            if track in self._weights or track.seen == scene.seconds or track.arm is not None:
                lifted = self._is_at(track, tools) and (is_best or is_lost or not self._best)
                if weight := self._weight(track, scene, lifted, noise):
                    weights[track] = weight
        self._weights = weights
        ranked = sorted(weights, key=lambda t: -weights[t] * (_LOYALTY if t in self._best else 1))
        best = ranked[: self.kind.count] or [track for track in self._best if not track.count]
        for track in self._best:
            track.release()
        for track in best:
            track.choose(self.kind)
        self._best = best
        self.tracks = [part for track in best for part in self._parts.of(track, scene)]

    def _weight(self, track: Track, scene: SceneMap, lifted: bool, noise: float) -> float:
        before = self._weights.get(track, 0.0)
        if before and lifted:  # The fingers hide most of it.
            return max(before, 1 / (1 - _FADING) * (track.arm is not None))
        if not ((self._box[0] < track.centre) & (track.centre < self._box[1])).all():
            return 0.0
        height, width = scene.size(track)
        # The tip of a pointed object has so few points that `size` takes them for strays.
        height = max(height, min(track.box[1, 2] - scene.table - 2 * noise, self.kind.low))
        if self.kind.length and track.is_covered and width > _END * self.kind.length:
            width = max(width, _MOSTLY * self.kind.length)
        likeness = self.kind.likeness(None if lifted else height, width, noise)
        likeness *= self.kind.colour_likeness(track.colour.tolist())
        weight = _FADING * before + min(track.count / _AMPLE, 1) * likeness
        return weight if weight > _FAINT else 0.0

    def _is_at(self, track: Track, tools: Array) -> bool:
        if not self.kind.carried:
            return False
        gap = min(math.dist(tool, track.centre) for tool in np.asarray(tools).tolist())
        return track.arm is not None or gap < self._in_hand
