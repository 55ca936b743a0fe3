"""The thing that the hand takes: its shape, and how the scene's map follows it in the hand."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial import KDTree

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, invert
from manivid3d_description.model import Robot
from manivid3d_perception.frames import columns
from manivid3d_perception.scene import view as views
from manivid3d_perception.scene.loads import Loads, completed
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.summaries import first_in_cell
from manivid3d_perception.scene.tracks import Track
from manivid3d_perception.stages.outliers import has_neighbours
from manivid3d_policy.pick.gripper import jaws_of

_CELL = 0.006  # metres between the points of a load
_SQUAT = 0.45  # the share of its width under which a thing's height makes it one that lies
# Metres by which a load is taken to be smaller, without noise. The guard's clearance adds as much
# again, and would else hold down a thing that stands close to another.
_SLACK = 0.003
_STACKED = 0.03  # metres over the table from which a thing may stand on another
_UNDER = 0.02  # metres from its lowest points within which that one then shows
_LOOSE = 0.022  # metres by which fingers open, to let go
_NEW = 0.012  # metres from all that was seen of a load at which a point shows more of it
_NEIGHBOURS = 4  # that such a point needs, to be no noise
_PART = 0.035  # metres from a load within which a new surface is a part of it
_OPENED = 0.015  # metres by which fingers have opened, if they have let go
_ALOFT = 0.02  # metres over the table from which no new thing stands on it
_NOTHING = np.empty((0, 3), np.float32)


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
    hanging: Array = field(default_factory=lambda: _NOTHING)
    """(K, 3): what has swung lower than it stood."""

    @classmethod
    def of(cls, scene: SceneMap, track: Track) -> "Load":
        seen, view = scene.points(track), scene.view
        middle = np.percentile(seen, (1, 99), axis=0).mean(0)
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

    def held_at(self, gap: float) -> "Load":
        """Fingers that open no wider than they must need less room at the place."""
        return replace(self, opening=min(self.opening, gap + _LOOSE), gap=gap)

    def completed_by(self, points: Array, table: float) -> "Load":
        """With those of (N, 3) points, seen in the air, that the table's noise had hidden."""
        gaps = KDTree(self.seen).query(points)[0]
        new = points[(gaps > _NEW) & has_neighbours(columns(points), _NEIGHBOURS, _NEW)]
        if len(new) < _NEIGHBOURS:
            return self
        # A thing that has swung in the fingers swings back as it comes down on the table.
        stood = apply(self.base_from_tool, np.vstack([self.seen, new]))
        hanging = new[stood[len(self.seen) :, 2] < table - _NEW]
        stood[:, 2] = np.maximum(stood[:, 2], table + _NEW / 2)
        middle = np.percentile(stood[:, :2], (1, 99), axis=0).mean(0)
        foot = np.append(middle, apply(self.base_from_tool, self.foot[None])[0, 2])
        *more, foot = apply(invert(self.base_from_tool), np.vstack([stood[len(self.seen) :], foot]))
        return replace(
            self, whole=np.vstack([self.whole, more]).astype(np.float32), foot=foot, hanging=hanging
        )

    @property
    def droop(self) -> float:
        """Metres by which it hangs lower than it stood."""
        heights = apply(self.base_from_tool, np.vstack([self.foot, self.hanging]))[:, 2]
        return float(heights[0] - heights.min())

    def shifted(self, motion: Array) -> "Load":
        seen, whole, foot = (
            apply(motion, each) for each in (self.seen, self.whole, self.foot[None])
        )
        return replace(self, seen=seen, whole=whole.astype(np.float32), foot=foot[0])


def drawn_in(points: Array, metres: float) -> Array:
    """(N, 3) points, each so much nearer to the middle of them all."""
    inwards = (points.min(0) + points.max(0)) / 2 - points
    lengths = np.maximum(np.linalg.norm(inwards, axis=1, keepdims=True), 0.01)
    return np.asarray(points + metres * inwards / lengths)


class Hand(Loads):
    """It is told what it holds. A rim is too thin for the joints alone to tell."""

    def __init__(self, robot: Robot) -> None:
        super().__init__(robot)
        self.load: Load | None = None
        self.track: Track | None = None
        self._since = -np.inf  # the time of the last frame without a load
        self._gap, self._gaps_read = jaws_of(robot).gap, deque[float](maxlen=3)

    def take(self, load: Load, track: Track, has_shape: bool = True) -> None:
        """Unless it `has_shape`, the guard knows of no load."""
        if not self.load:
            self._gaps_read.clear()
        self.load, self.track, self.shapes = load, track, [load.whole if has_shape else _NOTHING]
        track.arm, track.was_held = 0, True

    def let_go(self) -> None:
        if self.track:
            self.track.arm = None
        self.load, self.track, self.shapes = None, None, [_NOTHING]

    def feel(self, joints: Array, is_sure: bool = False) -> None:
        """Somebody else may have opened the fingers. One reading counts only if it `is_sure`."""
        self._gaps_read.append(self._gap(joints))
        gap = self._gaps_read[-1] if is_sure else float(np.median(self._gaps_read))
        if self.load and gap > self.load.gap + _OPENED:
            self.let_go()

    def update(
        self,
        base_from_link: Array,
        joints: Array,
        tracks: Iterable[Track],
        points_of: Callable[[Track], Array],
    ) -> list[tuple[Track, Array]]:
        before, self._base_from_tool = self._base_from_tool, base_from_link[self._tools]
        self.feel(joints)
        if before is None or self.track is None or self.track not in tracks:
            return []
        return [(self.track, self._base_from_tool[0] @ invert(before[0]))]

    def measure(self, points_of: Callable[[Track], Array], support: Array) -> None:
        """The shape stays as it was measured at rest, since a moving thing's depths are noisier."""
        if self.track:
            self.track.arm = 0

    def gather(self, scene: SceneMap) -> None:
        """What turns up at the load is the load, and would else stand in its way."""
        if not (self.load and self.track):
            self._since = scene.seconds
            return
        self._since = min(self._since, scene.seconds - 1e-6)
        new = [t for t in scene.objects if t.born > self._since and t is not self.track]
        new = [t for t in new if t.box[0, 2] > scene.table + _ALOFT]  # Others stand on the table.
        if not new:
            return
        seen = apply(scene.base_from_tool[0], self.load.seen)
        near = KDTree(np.vstack([seen, scene.points(self.track)]))
        for track in new:
            if near.query(scene.points(track))[0].min() < _PART:
                if scene.knows(self.track):
                    scene.join(self.track, track)
                else:
                    self.take(self.load, track)
