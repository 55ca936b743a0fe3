"""What the hand holds, and how the scene's map follows that."""

from collections import deque
from collections.abc import Callable, Iterable

import numpy as np
from scipy.spatial import KDTree

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, invert
from manivid3d_description.model import Robot
from manivid3d_perception.scene.loads import Loads
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.tracks import Track
from manivid3d_policy.pick import swing
from manivid3d_policy.pick.gripper import jaws_of
from manivid3d_policy.pick.load import Load

_PART = 0.035  # metres from a load within which a new surface in the air is a part of it
_TRAILING = 0.015  # and within which most of one on the table must lie
_OPENED = 0.015  # metres by which fingers have opened, if they have let go
_ALOFT = 0.02  # metres over the table from which no new thing stands on it
_NOTHING = np.empty((0, 3), np.float32)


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
        new = [t for t in new if t.is_compact]
        if not new:
            return
        tool, angle = scene.base_from_tool[0], swing.measure(scene, self.load)
        swung = apply(tool @ swing.turn(self.load, angle), self.load.whole)
        near = KDTree(np.vstack([apply(tool, self.load.seen), swung, scene.points(self.track)]))
        for track in new:
            gaps = near.query(scene.points(track))[0]
            is_aloft = track.box[0, 2] > scene.table + _ALOFT
            if gaps.min() < _PART if is_aloft else angle and np.median(gaps) < _TRAILING:
                if scene.knows(self.track):
                    scene.join(self.track, track)
                else:
                    self.take(self.load, track)
