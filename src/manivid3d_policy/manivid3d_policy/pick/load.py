"""The thing that the hand takes: its shape, and how it stood."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial import KDTree

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, compose, invert
from manivid3d_perception.frames import columns
from manivid3d_perception.scene import view as views
from manivid3d_perception.scene.loads import completed
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.summaries import first_in_cell
from manivid3d_perception.scene.tracks import Track
from manivid3d_perception.stages.outliers import has_neighbours

_CELL = 0.006  # metres between the points of a load
_SQUAT = 0.45  # the share of its width under which a thing's height makes it one that lies
# Metres by which a load is taken to be smaller, without noise. The guard's clearance adds as much
# again, and would else hold down a thing that stands close to another.
_SLACK = 0.003
_STACKED = 0.03  # metres over the table from which a thing may stand on another
_UNDER = 0.02  # metres from its lowest points within which that one then shows
_LOOSE = 0.022  # metres by which fingers open, to let go
_PAD = 0.01  # metres from their tips at which fingers press
_NEW = 0.012  # metres from all that was seen of a load at which a point shows more of it
_FARTHEST = 0.15  # and beyond which it shows something else
_NEIGHBOURS = 4  # that such a point needs, to be no noise
_LONG = 0.1  # metres
_HEADINGS = np.array([(np.cos(a), np.sin(a)) for a in np.arange(8) * np.pi / 8])


@dataclass(frozen=True)
class Load:
    """Points are in the tool's frame, and until it is `taken`, in the base frame."""

    seen: Array
    """(N, 3)."""
    whole: Array
    """(M, 3): with its likely other side."""
    foot: Array
    """(3,): under its middle, on what it stood on."""
    base_from_tool: Array
    """(4, 4) at the grasp, which says how it stood."""
    opening: float = 0.0
    """Metres between the fingertips at which they let it go."""
    gap: float = np.inf
    """And at which they hold it."""
    pivot: Array = field(default_factory=lambda: np.eye(4))
    """(4, 4): between the fingertips, which close along its y."""

    @classmethod
    def of(cls, scene: SceneMap, track: Track) -> "Load":
        seen, view = scene.points(track), scene.view
        middle = np.append(middle_of(seen), 0)
        whole, (height, width) = seen, scene.size(track)
        if height > _SQUAT * width:  # A camera sees nearly all the outline of a thing that lies.
            whole = completed(seen, middle, view.support)
            is_likely = view.judge(columns(whole))[0] != views.EMPTY
            whole = np.vstack([seen, whole[is_likely]])
        whole = drawn_in(whole[first_in_cell(columns(whole), _CELL)], _SLACK + view.noise)
        whole[:, 2] = np.maximum(whole[:, 2], scene.table)
        low, foot = track.box[0, 2], scene.table
        if low > scene.table + _STACKED:
            under = (middle[0], middle[1], low - _UNDER / 2)
            others = (
                each
                for each in scene.objects
                if each is not track and each.box[1, 2] < low + _UNDER
            )
            foot = low if any(each.encloses(np.array(under), 0) for each in others) else foot
        return cls(seen, whole, np.append(middle[:2], foot), np.eye(4))

    def taken(self, base_from_tool: Array, opening: float) -> "Load":
        moved = self.shifted(invert(base_from_tool))
        return replace(moved, base_from_tool=base_from_tool, opening=opening)

    def held_at(self, gap: float, tool_from_grasp: Array) -> "Load":
        """Fingers that open no wider than they must need less room at the place."""
        pivot = tool_from_grasp @ compose(np.eye(3), (0, 0, -_PAD))
        return replace(self, opening=min(self.opening, gap + _LOOSE), gap=gap, pivot=pivot)

    def completed_by(self, points: Array, table: float) -> "Load":
        """With those of (N, 3) points, seen in the air, that the table's noise had hidden."""
        gaps = KDTree(self.seen).query(points)[0]
        new = points[
            (gaps > _NEW) & (gaps < _FARTHEST) & has_neighbours(columns(points), _NEIGHBOURS, _NEW)
        ]
        if len(new) < _NEIGHBOURS:
            return self
        stood = apply(self.base_from_tool, np.vstack([self.seen, new]))
        stood[:, 2] = np.maximum(stood[:, 2], table + _NEW / 2)
        foot = np.append(middle_of(stood), apply(self.base_from_tool, self.foot[None])[0, 2])
        *more, foot = apply(invert(self.base_from_tool), np.vstack([stood[len(self.seen) :], foot]))
        return replace(self, whole=np.vstack([self.whole, more]).astype(np.float32), foot=foot)

    def shifted(self, motion: Array) -> "Load":
        seen, whole, foot = (
            apply(motion, each) for each in (self.seen, self.whole, self.foot[None])
        )
        return replace(self, seen=seen, whole=whole.astype(np.float32), foot=foot[0])


def middle_of(points: Array) -> Array:
    """(2,): the mean middle of the boxes around (N, 3) points, however those are turned."""
    middles = np.percentile(points[:, :2] @ _HEADINGS.T, (1, 99), axis=0).mean(0)
    return np.asarray(2 * middles @ _HEADINGS / len(_HEADINGS))


def level_axes(points: Array) -> Array:
    """(2, 2): the level directions across (N, 2 or 3) points, and along them."""
    level = points[:, :2] - points[:, :2].mean(0)
    return np.asarray(np.linalg.eigh(level.T @ level)[1].T)


def is_long(points: Array) -> bool:
    """Whether a thing with (N, 3) points may have a thin end, which a view easily misses."""
    width, length = np.ptp(points[:, :2] @ level_axes(points).T, axis=0)
    return bool(length > max(_LONG, 1.5 * width))


def drawn_in(points: Array, metres: float) -> Array:
    """(N, 3) points, each so much nearer to the middle of them all."""
    inwards = (points.min(0) + points.max(0)) / 2 - points
    lengths = np.maximum(np.linalg.norm(inwards, axis=1, keepdims=True), 0.01)
    return np.asarray(points + metres * inwards / lengths)
