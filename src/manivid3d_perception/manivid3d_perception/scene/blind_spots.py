"""The space over the table that the robot has hidden from the camera in every frame so far.

A whole cup can stand there, so the guard keeps out of it. Things stand on the table, so a place
is also known to be free once any place under it is. A small move aside uncovers most of it.
"""

from collections.abc import Collection
from functools import cache

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, invert
from manivid3d_description.grips import Grips
from manivid3d_description.model import Robot
from manivid3d_description.surface import Surface, body_of
from manivid3d_perception.scene.tracks import Track, level_gaps
from manivid3d_perception.scene.view import BEHIND_ROBOT, EMPTY, NO_DEPTH, View

_SPACING = 0.0125  # metres between places, at least
_MOST_COLUMNS = 80  # along either side; a larger workspace gets a wider spacing
_BEYOND = 0.1  # metres by which a hand may reach past the sides of its workspace
# The share of the workspace's height that is watched. The rest leaves an arm room to move aside.
_HEIGHT = 0.65
_TALLEST = 0.12  # metres; a taller thing seldom hides whole, and `Shadow` guesses at its top
_FIRST_ROOM = 0.03  # metres around the robot in the first frame that are taken to be free
_SLACK = 0.025  # metres by which a hand may stand farther out than its object is seen to reach


class BlindSpots:
    """Follows one camera. Places are (3, N) float32 metres in the base frame."""

    def __init__(self, robot: Robot, table: float) -> None:
        boxes = np.reshape([arm.workspace for arm in robot.arms], (-1, 3))
        low, high = boxes.min(0) - _BEYOND, boxes.max(0) + _BEYOND
        spacing = max(_SPACING, (high - low)[:2].max() / _MOST_COLUMNS)
        # A workspace is measured from the table.
        top = table + min(_HEIGHT * boxes[:, 2].max(), _TALLEST)
        x, y = (np.arange(low[axis], high[axis], spacing) for axis in (0, 1))
        z = np.arange(top, table + spacing, -spacing)[::-1]
        grid = np.array(np.meshgrid(x, y, z, indexing="ij"), np.float32)
        self.places = grid.reshape(3, -1)
        self._columns = np.repeat(np.arange(len(x) * len(y)), len(z))
        self._is_first, self._table, self._hand = True, table, _hand_outline(robot)

    def away_from(self, targets: Collection[Track]) -> Array:
        """The `places`, but for the room that a hand needs around some objects."""
        return self.places.compress(self._is_away(targets), axis=1)

    def give_up_around(self, target: Track) -> None:
        """A hand is at that object, and must not be shut in there if the object is lost.

        A long object may itself fill the blind spots as far as its length.
        """
        self._keep(self._is_away([target], target.length))

    def update(self, view: View, robot: Surface) -> None:
        verdicts = view.judge(self.places)[0]
        hidden, free = verdicts == BEHIND_ROBOT, verdicts == EMPTY
        if not self._is_first:  # A later frame that has no depth there says nothing new.
            hidden |= verdicts >= NO_DEPTH
        # Nothing is where the robot is.
        gaps = robot.distances(self.places.compress(hidden, axis=1))[0]
        free[hidden], self._is_first = gaps < _FIRST_ROOM * self._is_first, False
        # Each column's places run upwards, so this marks all from its lowest free place on.
        cleared = np.maximum.accumulate(np.where(free, self._columns, -1)) == self._columns
        self._keep(hidden & ~cleared)

    def _is_away(self, targets: Collection[Track], more: float = 0.0) -> Array:
        room = np.interp(self.places[2] - self._table, *self._hand) + _SLACK
        return np.asarray(level_gaps(self.places, targets) > room + more)

    def _keep(self, kept: Array) -> None:
        self.places, self._columns = self.places.compress(kept, axis=1), self._columns[kept]


@cache
def _hand_outline(robot: Robot) -> tuple[Array, Array]:
    """Heights over an open hand's fingertips, and its greatest radius up to each, in metres."""
    surface = body_of(robot).at(Grips(robot).opened(np.array(robot.home), np.ones(len(robot.arms))))
    heights, radii = np.linspace(0, _TALLEST, 13), np.zeros(13)
    for arm, tool in zip(robot.arms, robot.tools, strict=True):
        own = np.isin(surface.skin.links, [robot.link_index(n) for n in robot.moved_with(arm.tool)])
        x, y, down = apply(invert(surface.base_from_link[tool]), surface.skin.points[own]).T
        is_lower = down.max(initial=0) - down <= heights[:, None]
        radii = np.maximum(radii, (np.hypot(x, y) * is_lower).max(1, initial=0))
    return heights, radii
