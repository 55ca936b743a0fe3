"""Follows the object that a pointer names, and says when the arm must wait for it."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_perception.pose.aligner import Alignment
from manivid3d_perception.preprocess import Segmented
from manivid3d_perception.scene.finding import Finder, tallest
from manivid3d_perception.scene.goal import Pointer
from manivid3d_perception.scene.objects import ObjectKind
from manivid3d_perception.scene.parts import Parts
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.tracks import Track

_LOOKS = 8  # frames in which a low object may yet rise out of the noise, or a hole may close
_AROUND = 0.7  # the share of its kind's width within which an object lies round the named point
_MISSING = 5  # frames for which the object may have left its place before that is a fault


class Choice:
    """One pointer's object. `kind` is what the policy expects it to be, if it has a notion.

    The policy works within the (2, 3) `box`.
    """

    def __init__(self, pointer: Pointer, kind: ObjectKind | None, box: Array) -> None:
        self.pointer, self._kind = pointer, kind
        self._finder = Finder(pointer.at, kind, box)
        self.track: Track | None = None
        self.tracks: list[Track] = []
        """That object with its parts; none while it is not in the map."""
        self._parts = Parts(kind)
        self.fault = ""
        """Why the arm must wait; empty if it need not."""
        self.is_refused = False
        """Whether that fault is final."""
        self._looks = self._missing = 0

    @property
    def at(self) -> Array:
        """The pixel or the point at which the object is sought."""
        return self._finder.at

    def check(self, frame: Segmented) -> None:
        """Of every frame, aligned or not."""
        if not (self.track or self.is_refused) and (fault := self._finder.pixel_fault(frame)):
            self._refuse(fault)

    def follow(self, scene: SceneMap, frame: Segmented, alignment: Alignment) -> None:
        """Of every aligned frame, once the map has taken it in."""
        if self.is_refused:
            return
        if self.track is None:
            found = self._finder.find(scene, frame, alignment)
            if isinstance(found, Track):
                self._take(found, scene)
            else:
                self.fault = found and f"{self.pointer} {found}"
                self._looks = self._looks + 1 if found else 0
                self.is_refused = self._looks >= _LOOKS or self._finder.is_sure
        if self.track:
            self._shed_neighbours(self.track, scene)
            self.tracks = self._parts.of(self.track, scene)
            # A load that was let go may have fallen out of sight, as the task wants it to.
            there = self.track.count or self.track.was_held
            self._missing = 0 if there else self._missing + 1
            gone = self._missing > _MISSING
            self.fault = f"the object at {self.pointer} has gone" if gone else ""

    def _shed_neighbours(self, track: Track, scene: SceneMap) -> None:
        """The map may take a small object and a thing beside it for one. The kind knows better."""
        if not self._kind or self._kind.is_large or track.was_held or not track.count:
            return
        limit, (height, width) = tallest(self._kind, scene), scene.size(track)
        if height > limit or width > track.widest + 3 * scene.view.noise:
            top = scene.table + limit
            offsets = (points := scene.points(track)) - track.anchor
            others = (np.hypot(*offsets.T[:2]) > _AROUND * self._kind.width) | (points[:, 2] > top)
            if others.any() and not others.all():
                scene.split(track, others)

    def _refuse(self, reason: str) -> None:
        self.fault, self.is_refused = f"{self.pointer} {reason}", True

    def _take(self, track: Track, scene: SceneMap) -> None:
        if track.is_chosen:
            self._refuse("names the same object as pick does")
            return
        self.track = track
        track.choose(self._kind)
