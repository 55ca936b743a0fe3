"""Finds the pieces of a large or jointed object, which the map takes for objects of their own.

Shadows cut such an object up, and a lid or a cap looks like a second thing on top of it.
"""

import numpy as np
from scipy.spatial.distance import cdist

from manivid3d_core.arrays import Array
from manivid3d_perception.scene import view as views
from manivid3d_perception.scene.objects import ObjectKind
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.tracks import Track

_TOUCHING = 0.015  # metres between the nearest points of two pieces that meet
_STEM = 0.08  # metres of a handle's stem, which may be hidden or too thin to show
_HANDLE = 0.1  # metres across the box of a handle, at most
_AT_HAND = 0.08  # metres from a piece within which a tool may be about to take it
_ALOFT = 0.04  # metres over the table from which a piece may be a handle, or lifted
_SLACK = 0.008  # metres by which the pose's error widens an outline
_WIDE = 0.5  # the share of a kind's span from which a piece is too wide to be chance clutter
_MOST_POINTS = 160  # of each piece, among which the nearest pair is sought
_STEPS = np.linspace(0.2, 0.8, 7, dtype=np.float32)  # shares of the way across a gap
_ANGLES = np.arange(24) * np.pi / 12
_HEADINGS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).astype(np.float32)


class Parts:
    """For objects of one kind. A piece is a part if it fits, and no gap has shown between them."""

    def __init__(self, kind: ObjectKind | None) -> None:
        self._kind = kind if kind and kind.is_large else None
        self._apart: set[Track] = set()
        self._found: list[Track] = []

    def of(self, track: Track, scene: SceneMap) -> list[Track]:
        """The object and its likely parts. Those that touch it are joined to it for good.

        So are a long object's, once a hand is near, unless a gap between them has ever shown.
        """
        kind, found = self._kind, [track]
        if not (kind and track.count):
            return found[: bool(track.count)]
        noise, others = scene.view.noise, scene.objects
        self._apart.intersection_update(others)
        widest, top = kind.width + _SLACK + 3 * noise, scene.table + kind.tallest(3 * noise)
        may_be_lifted = track.was_held or (track.was_handled and kind.carried)
        near = [
            other
            for other in others
            # A second hand may have taken hold of a part.
            if not (other.is_chosen or (other.was_held and other not in self._found))
            and (other.box[1, 2] < top or may_be_lifted)
            and np.ptp([*other.box, *track.box], axis=0)[:2].max() < widest + _TOUCHING
        ]
        points = scene.points(track)
        for other in sorted(near, key=lambda other: -other.count):
            own, outline = scene.points(other), _outline(points)
            grown = np.maximum(outline, _outline(own))
            is_within = (grown - outline).max() < _SLACK
            if _diagonal(grown) > max(widest, _diagonal(outline) + _SLACK):
                self._apart.add(other)
                continue
            start, end = _nearest(points, own)
            touches = (gap := np.linalg.norm(end - start)) < _TOUCHING
            if touches and other not in self._apart:
                scene.join(track, other)
            elif (
                is_within
                or (may_be_lifted and other.box[0, 2] > scene.table + _ALOFT)
                or (gap < _STEM and _may_be_handle(other, scene.table))
                or (touches and not other.is_distinct)
                or self._may_meet(other, start, end, scene)
            ):
                found.append(other)
            else:
                continue
            points = np.vstack([points, own])
        # A hand carries one of the map's objects, so a long one must be whole before it is taken.
        if kind.length and any(scene.is_handled(piece, _AT_HAND) for piece in found):
            for piece in found[1:]:
                if not (piece.was_held or piece in self._apart):
                    scene.join(track, piece)
            found = [piece for piece in found if piece.count]
        self._found = found
        return found

    def _may_meet(self, other: Track, start: Array, end: Array, scene: SceneMap) -> bool:
        """Whether something hides the whole gap from `start` to `end`, and always has."""
        assert self._kind
        across = start[:, None] + (end - start)[:, None] * _STEPS
        # A small thing whose whole outline shows is no piece. A lid may hide its own hinge.
        is_whole = not other.is_covered and scene.size(other)[1] < _WIDE * self._kind.span
        if is_whole or (scene.view.judge(across)[0] == views.EMPTY).any():
            self._apart.add(other)
        return other not in self._apart


def _may_be_handle(track: Track, table: float) -> bool:
    """Whether a piece is small, and has not been seen to stand on the table."""
    return bool(track.box[0, 2] > table + _ALOFT and track.size < _HANDLE)


def _outline(points: Array) -> Array:
    """(24,): how far (N, 3) points reach along each heading."""
    return np.asarray((_HEADINGS @ points[:, :2].T).max(1))


def _diagonal(outline: Array) -> float:
    """Of the smallest rectangle around an outline."""
    widths = outline[:12] + outline[12:]
    return float(np.hypot(widths[:6], widths[6:]).min())


def _nearest(first: Array, second: Array) -> tuple[Array, Array]:
    """About the nearest pair of two (N, 3) clouds: that of samples, and then improved."""
    some = [points[:: len(points) // _MOST_POINTS + 1] for points in (first, second)]
    end = some[1][cdist(*some, "sqeuclidean").min(0).argmin()]
    start = first[np.square(first - end).sum(1).argmin()]
    return start, second[np.square(second - start).sum(1).argmin()]
