"""All that stands in a robot's reach: its points, the objects that they form, and the free space.

The points are those of the latest view, and the earlier ones of which that view says nothing. So a
thing that moves leaves no trail, and a thing that is hidden stays as it was last seen.
"""

import math
from collections.abc import Collection
from enum import IntEnum
from functools import cache
from itertools import count

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from manivid3d_core.arrays import Array, checked
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import Robot
from manivid3d_description.surface import Surface
from manivid3d_perception.pose.correction import UNCORRECTED, Correction
from manivid3d_perception.pose.registration import Fit, moved_by
from manivid3d_perception.preprocess import Preprocessed
from manivid3d_perception.scene import view as views
from manivid3d_perception.scene.blind_spots import BlindSpots
from manivid3d_perception.scene.cuts import CUTS, cut
from manivid3d_perception.scene.loads import Loads, pushed
from manivid3d_perception.scene.ownership import owner_of
from manivid3d_perception.scene.segments import LABELS, STRAY, Segments, segment
from manivid3d_perception.scene.shadow import Shadow
from manivid3d_perception.scene.space import FreeSpace
from manivid3d_perception.scene.summaries import first_in_cell, tally_labels, upright_size
from manivid3d_perception.scene.tracks import ALOFT, Track
from manivid3d_perception.scene.view import Reach, View, Viewer

MAX_REMEMBERED = 40_000
"""Hidden points. Past this, those that have been hidden longest are forgotten."""

_OCCUPIED = 0.009  # metres from a point within which space is taken
_BEYOND_LINKS = 0.1  # metres by which the hand and its load may reach past the last link's origin
_POSTURES = 512  # that are tried to find the reach
_MEMORY_CELL = 0.004  # metres; one hidden point is kept for each such cell
_GUESS_CELL = 0.006  # the same for guesses
_MOVED = 0.3  # the share of an object's points whose places must be empty, for it to have moved
_MIN_POINTS = 5  # of a hidden object, below which it has gone
_FLEETING = 40  # points that a thing needs to be remembered, if only one frame has shown it
_AT_TOOL = 0.012  # metres around a thing's box within which a tool is at it
_SKIN = 0.006  # metres past the tolerance within which a whole new surface is the robot's own
_ARM_DEPTH = 0.12  # metres behind the robot's outline within which a point may be inside it
_HANDLED = 0.04  # metres from a tool within which its hand may move an object
_UNCOVERED = 2  # pixels of an object's outline that may be covered while it is in full view
_DOUBTS = 2  # tests in a row in which a known object must seem to be two
_LENIENT = 0.7  # the strictness below which two pieces must pass for one, to be joined
_LOST = 2.0  # seconds for which an object that has left its place may turn up elsewhere
_FOOT = 0.006  # metres over the table at which the points of a standing thing begin
_BLANK = 3.0  # seconds after which an object has gone, if its place gives no depth at all


class Space(IntEnum):
    UNSEEN = 0
    FREE = 1
    OCCUPIED = 2


class SceneMap:
    """Follows one camera's aligned frames. Points are (N, 3) float32 metres in the base frame.

    `table` is the height of the table's top, and `tolerance` how far the robot may be from its
    model. Things count within `reach`, which by default is as far as the robot gets. Only a
    guard needs the `guesses` at what the robot hides. Unless it is given other `loads`, it
    tells from the joints what the grippers hold.
    """

    view: View
    """The latest, which also gives the `support`."""
    robot: Surface
    """As that view shows it."""

    def __init__(
        self,
        robot: Robot,
        table: float = 0.0,
        tolerance: float = 0.008,
        reach: Reach | None = None,
        guesses: bool = True,
        acuity: views.Acuity = views.QUICK,
        loads: Loads | None = None,
    ) -> None:
        reach, self._tolerance = reach or reach_of(robot), tolerance
        self.table, self.reach, self._guesses = table, reach, guesses
        self.viewer = Viewer(np.mean(robot.workspace, axis=0), reach, table, tolerance, acuity)
        self._space, self._loads = FreeSpace(reach, table), loads or Loads(robot)
        self.shadow, self.blind_spots = Shadow(), BlindSpots(robot, table)
        self.graspable: Collection[Track] | None = None
        """The objects that a hand may take; by default, all."""
        self._tracks: dict[int, Track] = {}  # by their labels, which are used again, unlike ids
        self._ids, self._turn, self._is_in_doubt = count(1), 0, False
        self.seconds = 0.0
        """The latest frame's capture time."""
        self._points, self._labels = np.empty((6, 0), np.float32), np.empty(0, np.int32)
        self._tools, self.base_from_tool = robot.tools, np.empty((0, 4, 4))
        """(arms, 4, 4): the tools at the latest frame's capture."""
        self._pixels = np.empty(0, np.int32)  # of the points in view, which come first

    @property
    def objects(self) -> list[Track]:
        return [track for track in self._tracks.values() if track.count]

    @property
    def loads(self) -> list[Array]:
        """What each gripper holds, as (N, 3) points in its tool's frame."""
        return self._loads.shapes

    def points(self, track: Track, hidden: bool = True) -> Array:
        """An object's points, about 5 mm apart: those in view, then any that are `hidden`."""
        labels = self._labels if hidden else self._labels[: len(self._pixels)]
        return self._points[:3].compress(labels == self._label(track), axis=1).T

    def knows(self, track: Track) -> bool:
        """Whether it still follows an object, though that may have no points just now."""
        return self._label(track) != STRAY

    def size(self, track: Track) -> tuple[float, float]:
        """An object's height over the support and its width. A few strays change neither much."""
        xyz = self._points.compress(self._labels == self._label(track), axis=1)
        return upright_size(xyz, self.view.support)

    def is_handled(self, track: Track, within: float) -> bool:
        """Whether a tool is within so many metres of an object."""
        tools = self.base_from_tool[:, None, :3, 3]
        return bool((np.square(self.points(track) - tools).sum(2) < within**2).any())

    def space(self, places: ArrayLike) -> Array:
        """The (N,) `Space` of some places. The support and all under it are occupied."""
        places = checked("places", places, (None, 3))
        verdicts = self.view.judge(np.ascontiguousarray(places.T, np.float32))[0]
        free = (verdicts == views.EMPTY) | self._space.is_free(places)
        taken = places @ self.view.support[:3] + self.view.support[3] < 0
        gaps = KDTree(self._points[:3].T).query(places, distance_upper_bound=_OCCUPIED)[0]
        return np.where(taken | np.isfinite(gaps), Space.OCCUPIED, free * Space.FREE)

    def ids(self) -> Array:
        """The view's (H, W) image of the objects' ids; 0 where it shows none."""
        table, image = np.zeros(LABELS, int), np.zeros(len(self.view.shows), int)
        table[list(self._tracks)] = [track.id for track in self._tracks.values()]
        image[self._pixels] = table[self._labels[: len(self._pixels)]]
        return image.reshape(-1, self.view.width)

    def note_handling(self, tracks: Collection[Track]) -> None:
        """Mark those of a task's objects that a hand has come to, and leave it room there."""
        for track in tracks:
            if not track.was_handled and self.is_handled(track, _HANDLED):
                track.was_handled = True
                self.blind_spots.give_up_around(track)

    def release(self) -> None:
        """Forget which objects a task has chosen."""
        for track in self._tracks.values():
            track.release()
            track.was_held = track.was_handled = track.arm is not None

    def doubt(self) -> None:
        """Frames were missed. If the next shows that most things have gone, the hidden ones go."""
        self._is_in_doubt = True

    def join(self, track: Track, piece: Track) -> None:
        """Make a piece's points another object's."""
        label = self._label(piece)
        self._labels[self._labels == label] = self._label(track)
        del self._tracks[label]
        piece.count = 0
        self._measure()

    def forget(self, track: Track) -> None:
        """It is not where it was thought to be. What shows of it next is a new object."""
        kept = self._labels != (label := self._label(track))
        self._pixels = self._pixels[kept[: len(self._pixels)]]
        self._points, self._labels = self._points.compress(kept, axis=1), self._labels[kept]
        self._tracks.pop(label, None)
        track.count = 0

    def split(self, track: Track, others: Array) -> None:
        """Make a new object of those of an object's `points` that a mask picks."""
        own = np.flatnonzero(self._labels == self._label(track))[others]
        if label := self._start(self._points[:3].take(own, axis=1)):
            self._labels[own], track.size = label, 0.0
            self._measure()

    def update(
        self,
        seen: Preprocessed,
        surface: Surface,
        joints: Array,
        fit: Fit,
        correction: Correction = UNCORRECTED,
    ) -> None:
        """`surface` and `joints` are the robot's at the frame's capture, and `fit` the camera's."""
        self.seconds = seen.seconds
        view = self.viewer.look(seen.segmented, seen.colour, fit, correction, surface.solids)
        before, self.base_from_tool = self.base_from_tool, surface.base_from_link[self._tools]
        self.view, self.robot = view, surface
        self._carry(surface, joints)
        self._push(surface, before)
        verdicts, pixels = view.judge(self._points[:3])
        if self._is_in_doubt:
            verdicts[self._gone_meanwhile(verdicts)], self._is_in_doubt = views.EMPTY, False
        found = segment(view, self._labels, verdicts, pixels)
        kept, moved = self._still_hidden(verdicts, pixels, found, surface)
        labels, new = self._name_new(found, surface)
        shown = np.flatnonzero(labels != STRAY)
        self._pixels = view.things.take(shown)
        self._points = np.hstack([view.points.take(shown, axis=1), self._points.take(kept, axis=1)])
        self._labels = np.concatenate([labels.take(shown), self._labels.take(kept)])
        for label in new:
            self._cut_apart(label, CUTS)
        self._review(found)
        self._measure()
        for label in moved:
            if track := self._tracks.get(label):
                track.move(self.seconds)
        self._follow_lost()
        self.note_handling([track for track in self.objects if track.is_chosen])
        self._space.update(view)
        if self._guesses:
            self._guess_beyond()
            self.blind_spots.update(view, surface)
        self._loads.measure(self.points, self.view.support)

    def _guess_beyond(self) -> None:
        """A guess stays until it is seen, so that an arm cannot creep up to it and into it."""
        self.shadow.update(self.view, self.seconds)
        shown, arrivals = slice(len(self._pixels)), np.full(LABELS, -np.inf)
        arrivals[list(self._tracks)] = [track.arrived for track in self._tracks.values()]
        xyz, since = self._points[:3, shown], arrivals.take(self._labels[shown])
        places, starts = self.shadow.beyond(self._pixels, xyz, since, self.robot)
        owners = self._labels.take(starts)
        growing = set(owners.tolist())
        for label, track in self._tracks.items():
            if label in growing or track.beyond.size:
                xyz = np.hstack([track.beyond, places.compress(owners == label, axis=1)])
                unseen = self.view.judge(xyz)[0] >= views.BEHIND_ROBOT
                track.beyond = xyz.compress(unseen & first_in_cell(xyz, _GUESS_CELL), axis=1)

    def _label(self, track: Track) -> int:
        return next((label for label, own in self._tracks.items() if own is track), STRAY)

    def _carry(self, surface: Surface, joints: Array) -> None:
        """Move what a gripper holds to where this frame should show it."""
        # Fingers that are half shut beside an obstacle must not turn it into their load.
        tracks = [
            track
            for track in self._tracks.values()
            if self.graspable is None or track in self.graspable or track.appeared_in_hand
        ]
        for load, motion in self._loads.update(surface.base_from_link, joints, tracks, self.points):
            own = np.flatnonzero(self._labels == self._label(load))
            # Fingers that sink while they shut slide down a thing that stands on the table.
            motion[2, 3] = max(motion[2, 3], self._least_rise(load, motion))
            self._points[:3, own] = moved_by(motion, self._points[:3].take(own, axis=1))
            load.anchor = motion[:3] @ (*load.centre, 1)
            load.box = load.box + (load.anchor - load.centre)

    def _push(self, surface: Surface, before: Array) -> None:
        """Move a task's object ahead of a hand that has come into it, and may hide all of it."""
        for track in self.objects:
            if track.is_chosen and track.was_handled and not (track.is_fixed or track.was_held):
                own = np.flatnonzero(self._labels == self._label(track))
                xyz, tools = self._points[:3].take(own, axis=1), self.base_from_tool[:, :3, 3]
                way = pushed(xyz, surface, before[:, :3, 3], tools)
                self._points[:2, own] += way[:, None]

    def _least_rise(self, load: Track, motion: Array) -> float:
        """The upward part of a (4, 4) motion with which a load would come down on the table."""
        turned = motion[2, :3] @ load.centre - load.centre[2]
        return float(min(self.table + _FOOT - load.box[0, 2], 0) - turned)

    def _gone_meanwhile(self, verdicts: Array) -> Array:
        """A mask of the points that cannot be trusted, in the first view after missed frames."""
        if (verdicts == views.EMPTY).sum() > (verdicts == views.SEEN).sum():
            return np.asarray(verdicts != views.SEEN)
        # A load that was let go in the air has not stayed there.
        dropped = [
            label
            for label, track in self._tracks.items()
            if track.was_held and track.arm is None and track.box[0, 2] > self.table + ALOFT
        ]
        # From another side most of a thing's points are hidden, so only the others can tell.
        gone, there = (
            np.bincount(self._labels[verdicts == verdict], minlength=LABELS)
            for verdict in (views.EMPTY, views.SEEN)
        )
        shifted = (gone >= _FLEETING) & (gone > _MOVED * (gone + there))
        shifted[dropped] = True
        return np.asarray(shifted.take(self._labels) & (verdicts != views.SEEN))

    def _still_hidden(
        self, verdicts: Array, pixels: Array, found: Segments, surface: Surface
    ) -> tuple[Array, list[int]]:
        """The indices of the points to remember, and the labels of the objects that have moved."""
        labels, last = self._labels, slice(len(self._pixels))
        if self.view.is_still:  # Only noise or motion puts an object in front of its own points.
            own = (verdicts[last] == views.BEHIND_THING) & (found.behind[last] == labels[last])
            verdicts[last][own] = views.EMPTY
        tally = np.bincount(labels * views.VERDICTS + verdicts, minlength=LABELS * views.VERDICTS)
        tally, stays, moved = tally.reshape(LABELS, -1), np.ones(LABELS, bool), []
        for label, track in self._tracks.items():
            row = tally[label].tolist()
            if track.has_slipped or row[views.EMPTY] > _MOVED * sum(row):
                if track.has_slipped or not track.length:  # A long load swings between the fingers.
                    track.arm = None
                stays[label] = track.has_slipped = False
                moved.append(label)
            elif track.born == track.seen and track.count < _FLEETING:
                stays[label] = False
            elif self.seconds - track.seen > _BLANK and track.arm is None:
                stays[label] = row[views.NO_DEPTH] < (1 - _MOVED) * sum(row)
        hidden = (verdicts >= views.BEHIND_ROBOT) & stays.take(labels)
        for label, track in self._tracks.items():
            if track.folds_above < math.inf and self.is_handled(track, _HANDLED):
                hidden &= (labels != label) | (self._points[2] < self.table + track.folds_above)
        kept = np.flatnonzero(hidden)
        xyz = self._points[:3].take(kept, axis=1)
        wanted = first_in_cell(xyz, _MEMORY_CELL)
        # Nothing is where the robot is. It may have pushed a hidden thing aside.
        depths = self.view.pixel_from_base[2]
        behind = depths[:3] @ xyz + depths[3] - self.view.layers[views.DEPTH].take(pixels[kept])
        near = np.flatnonzero((verdicts[kept] == views.BEHIND_ROBOT) & (behind < _ARM_DEPTH))
        if len(near):
            wanted[near] &= surface.distances(xyz.take(near, axis=1))[0] > -self._tolerance / 2
        return kept[wanted][:MAX_REMEMBERED], moved

    def _name_new(self, found: Segments, surface: Surface) -> tuple[Array, list[int]]:
        """The view's labels with those of its new surfaces settled, and the new objects' labels."""
        labels, new = found.labels, []
        sizes = np.bincount(labels[labels >= LABELS] - LABELS) if found.new else np.empty(0)
        for each in LABELS + np.argsort(-sizes):  # A crumb may then join a new object.
            own = np.flatnonzero(labels == each)
            xyz = self.view.points[:3].take(own, axis=1)
            known = (t for t in self._tracks.values() if t.count or t.arm is not None)
            gaps = np.sort(
                surface.distances(np.ascontiguousarray(xyz[:, :: len(own) // 64 + 1]))[0]
            )
            if gaps[len(gaps) * 9 // 10] < self._tolerance + _SKIN + 2 * self.view.noise:
                labels[own] = STRAY
            elif owner := owner_of(xyz, known, self.view, self.table, self.seconds):
                labels[own] = self._label(owner)
            else:
                labels[own] = label = self._start(xyz)
                if label:
                    # The cells that touch the table are seldom seen to be free.
                    free = self._space.is_free(xyz.T + np.array([0, 0, self._space.cell / 2]))
                    track = self._tracks[label]
                    track.was_uncovered = bool(free.mean() < 0.5)
                    track.arrived = -math.inf if track.was_uncovered else self.seconds
                    new.append(label)
        return labels, new

    def _start(self, xyz: Array) -> int:
        """The label of a new object with (3, N) points, or 0 if none is left."""
        if label := next((label for label in range(1, LABELS) if label not in self._tracks), 0):
            box, now = np.array([xyz.min(1), xyz.max(1)]), self.seconds
            track = Track(next(self._ids), now, now, box.mean(0), box, len(xyz.T))
            at_tool = any(track.encloses(tool, _AT_TOOL) for tool in self.base_from_tool[:, :3, 3])
            track.appeared_in_hand = bool(at_tool and box[0, 2] > self.table + ALOFT)
            self._tracks[label] = track
        return label

    def _cut_apart(self, label: int, cuts: int, doubts: int = 1) -> None:
        track, own = self._tracks[label], np.flatnonzero(self._labels == label)
        points = self._points.take(own, axis=1)
        piece = cut(points, self.view) if cuts else None
        track.doubts = 0 if piece is None else track.doubts + 1
        if piece is not None and track.doubts >= doubts:
            piece ^= piece[np.square(points[:3].T - track.anchor).sum(1).argmin()]
            track.doubts, track.size = 0, 0.0
            if other := self._start(points[:3, piece]):
                self._labels[own[piece]], self._tracks[other].arrived = other, track.arrived
                self._cut_apart(label, cuts - 1)
                self._cut_apart(other, cuts - 1)

    def _review(self, found: Segments) -> None:
        """Ask of one object a frame whether it is two, or is one with another that it touches."""
        for label, track in self._tracks.items():
            if track.born < self.seconds:  # A new object's label is not among those found.
                track.is_covered = bool(found.covered[label] > _UNCOVERED or not found.shown[label])
                track.alone += not (track.is_covered or found.partners[label])
        if not (labels := sorted(self._tracks)):
            return
        self._turn = label = next((label for label in labels if label > self._turn), labels[0])
        track, other = self._tracks[label], self._tracks.get(int(found.partners[label]))
        if other and _may_be_one(track, other):
            both = (self._labels == label) | (self._labels == found.partners[label])
            points = self._points.compress(both, axis=1)
            fits = upright_size(points, self.view.support)[1] < min(track.widest, other.widest)
            if fits and cut(points, self.view, _LENIENT) is None:
                self.join(*sorted([track, other], key=lambda t: (not t.is_chosen, t.id)))
                return
        # What is remembered of an object that was pushed does not fit what shows of it.
        if track.arm is None and not (track.is_jointed or track.was_handled):
            self._cut_apart(label, CUTS, _DOUBTS)

    def _measure(self) -> None:
        counts, boxes, colours = tally_labels(self._points, self._labels, len(self._pixels))
        for label, track in self._tracks.items():
            total, shown = counts[label].tolist()
            if 0 < total < _MIN_POINTS and not shown:
                self._labels[self._labels == label], total = 0, 0
            track.count, track.seen = total, self.seconds if shown else track.seen
            if total:
                track.measure(boxes[label], colours[label])

    def _follow_lost(self) -> None:
        """An object that has left its place is the nearest like one that has appeared since."""
        lost = [track for track in self._tracks.values() if not track.count]
        young = (
            [track for track in self.objects if track.born > self.seconds - _LOST] if lost else []
        )
        pairs = [(old.gap_to(new), old, new) for old in lost for new in young]
        for gap, old, new in sorted(pairs, key=lambda pair: pair[0]):
            if gap < math.inf and new.count and not old.count:
                self.join(old, new)
                old.move(new.born)
        for track in lost:
            patience = _LOST if track.born < track.seen or track.is_chosen else 0
            if not track.count and track.arm is None and abs(self.seconds - track.seen) > patience:
                del self._tracks[self._label(track)]


def _may_be_one(first: Track, second: Track) -> bool:
    pair = first, second
    known = all(t.is_distinct for t in pair) or all(t.is_chosen for t in pair)
    return not (known or any(t.was_held for t in pair))


@cache
def reach_of(robot: Robot) -> Reach:
    """The ball in which the robot and its load stay."""
    lower, upper = np.transpose([(drive.lower, drive.upper) for drive in robot.drives.values()])
    postures = np.random.default_rng(0).uniform(lower, upper, (_POSTURES, len(lower)))
    origins = Kinematics(robot).forward(postures)[..., :3, 3]
    height = max(float(origins[..., 2].max() - np.hypot(*origins.T[:2]).max()), 0.0)
    radius = np.linalg.norm(origins - (0, 0, height), axis=-1).max()
    return Reach(height, float(radius + _BEYOND_LINKS))
