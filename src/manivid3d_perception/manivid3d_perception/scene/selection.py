"""Picks a task's objects out of the scene's map, and gives a policy their points."""

from collections.abc import Sequence

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import Robot
from manivid3d_perception.frames import columns
from manivid3d_perception.pose.aligner import Alignment
from manivid3d_perception.preprocess import Preprocessed
from manivid3d_perception.scene.choice import Choice
from manivid3d_perception.scene.description import Described
from manivid3d_perception.scene.goal import Pointer
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.tracks import Track
from manivid3d_perception.scene.workspace import WorkspaceSettings, all_in_box
from manivid3d_perception.stages.sampling import farthest_points

_NOTHING = np.empty((0, 3), np.float32)


class Selection:
    """For one task. A `goal` names some of its objects, and the others are found by their kinds."""

    def __init__(
        self, robot: Robot, settings: WorkspaceSettings, goal: Sequence[Pointer] = ()
    ) -> None:
        self._settings, self._box = settings, settings.box(robot)
        kinds = settings.sought or (None,)
        self.choices = [Choice(each, kinds[each.slot], self._box) for each in goal]
        named = {each.slot for each in goal}
        # The smallest first, or a large thing would take one beside it for a piece of itself.
        by_width = sorted(enumerate(settings.sought), key=lambda pair: pair[1].width)
        self._described = {k: Described(kind, self._box) for k, kind in by_width if k not in named}
        # A policy that is shown everything must still be let near its own large object.
        unsought = () if settings.sought else settings.kinds
        self._large = [Described(kind, self._box) for kind in unsought if kind.is_large]
        self.tracks: list[Track] = []
        """The task's objects or, for a policy that knows no kinds, all that stands in its box."""

    @property
    def needs_colour(self) -> bool:
        return any(described.kind.colour for described in self._described.values())

    def describe_anew(self) -> None:
        """Choose again each object that the goal does not name."""
        for described in (*self._described.values(), *self._large):
            described.forget()

    def update(
        self, scene: SceneMap, seen: Preprocessed, alignment: Alignment
    ) -> tuple[Array, ...]:
        """Each kind's (N, 3) points, once the map has taken in the frame."""
        if not (self.choices or self._described):
            return (self._all_in_reach(scene, seen, alignment),)
        shown: list[list[Track]] = [[] for _ in range(self._settings.slots)]
        self.tracks = []
        for choice in self.choices:
            choice.follow(scene, seen.segmented, alignment)
            self.tracks += choice.tracks
            shown[choice.pointer.slot] = choice.tracks
        for slot, described in self._described.items():
            described.follow(scene)
            self.tracks += described.tracks
            shown[slot] = described.tracks
        self.tracks = [track for track in dict.fromkeys(self.tracks) if track.count]
        return tuple(self._sample(self._points(scene, tracks)) for tracks in shown)

    def _all_in_reach(self, scene: SceneMap, seen: Preprocessed, alignment: Alignment) -> Array:
        settings, (low, high) = self._settings, self._box
        for described in self._large if scene.objects else ():
            described.follow(scene)
        large = [track for described in self._large for track in described.tracks if track.count]
        shown = [t for t in scene.objects if ((low < t.box[1]) & (t.box[0] < high)).all()]
        # What only reaches in, as a person's arm does, is not the task's to touch.
        within = (t for t in shown if ((low < t.centre) & (t.centre < high)).all())
        self.tracks = list(dict.fromkeys([*large, *(t for t in within if t.is_compact)]))
        scene.note_handling(self.tracks)
        if settings.show == "whole":
            return alignment.to_base(seen.summary.metric[: settings.points], seen.segmented.camera)
        if settings.show == "workspace":
            frame = alignment.correction.frame(seen.segmented)
            return self._sample(all_in_box(frame, alignment.fit, self._box, settings.table))
        points = self._points(scene, shown)
        return self._sample(points[((low < points) & (points < high)).all(1)])

    def _sample(self, points: Array) -> Array:
        return np.asarray(points[farthest_points(columns(points), self._settings.points)])

    def _points(self, scene: SceneMap, tracks: Sequence[Track]) -> Array:
        clouds = [_NOTHING]
        for track in (track for track in tracks if track.count):
            may_have_moved = track.was_handled and not track.is_fixed and track.arm is None
            clouds.append(scene.points(track, self._settings.hidden or not may_have_moved))
        return np.vstack(clouds)
