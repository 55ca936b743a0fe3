"""Which object each gripper holds or pushes, and what shape a load has."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, invert
from manivid3d_description.grips import Grips
from manivid3d_description.model import Robot
from manivid3d_description.surface import Surface
from manivid3d_perception.scene.tracks import Track

# A gripper's gap is given as a share of its widest.
_WIDE_OPEN = 0.93  # fingers that are wider hold nothing
_SHUT = 0.04  # nor do fingers that are narrower
_LET_GO = 0.1  # fingers that have opened by so much have let go; a hard grip springs back by less
_STALLED = 0.04  # the most that fingers which hold something close in one frame
_THROUGH = 0.5  # the share of a load's least width below which fingers cannot be around it
_OFF_CENTRE = 0.2  # the share of a load's width that may lie on one side of a grasp at its rim
_HEADINGS = np.array([[np.cos(a), np.sin(a)] for a in np.arange(8) * np.pi / 8])
_TOP = 85  # the percentile of a load's heights that stands for its top
_ON_TOP = 0.009  # metres over that top beyond which a tool's fingers are not around it
_FOOT = 0.008  # metres over the table in which a thing cannot be told from it
_NUDGE = 0.002  # metres that a tool must go in a frame, to push anything
_MET = 2  # of a thing's points that must be inside the robot then
_SQUARELY = 0.7  # the least cosine between that way and the direction to the thing's middle
_NOTHING = np.empty((0, 3), np.float32)
_SLACK = 0.01  # metres by which what is seen of a load may fall short of the fingers
_STOUT = 1.15  # the factor on the fingers' gap that a load is taken to measure all round
_STANDING = 0.05  # metres over the table within which a tool takes a thing that stands on it


class Loads:
    """Tells from the joints alone which object each gripper holds."""

    def __init__(self, robot: Robot) -> None:
        self._grips, self._tools = Grips(robot), robot.tools
        self._widest = [arm.max_opening for arm in robot.arms]
        self._loads: list[Track | None] = [None] * len(robot.arms)
        self._gaps = [math.inf] * len(robot.arms)  # the narrowest since each load was taken
        self._base_from_tool: Array | None = None
        self.shapes = [_NOTHING] * len(robot.arms)
        """Each gripper's load as (N, 3) points in its tool's frame. The camera may have lost it."""
        self._taken_at = [math.inf] * len(robot.arms)  # the gap at which each shape was measured
        self._depths = [math.inf] * len(robot.arms)  # the tool's least height with its load

    def update(
        self,
        base_from_link: Array,
        joints: Array,
        tracks: Iterable[Track],
        points_of: Callable[[Track], Array],
    ) -> list[tuple[Track, Array]]:
        """Each load, with its (4, 4) motion since the last call, when the tracks were measured."""
        before, self._base_from_tool = self._base_from_tool, base_from_link[self._tools]
        moves = []
        for arm, gap in enumerate(((self._grips.openings(joints) + 1) / 2).tolist()):
            load, metres = self._loads[arm], gap * self._widest[arm]
            if abs(gap - self._taken_at[arm]) > _LET_GO:
                self.shapes[arm] = _NOTHING
            grips = _SHUT < gap < min(_WIDE_OPEN, self._gaps[arm] + _LET_GO)
            if load and not (grips and load.arm == arm):
                load.arm, load = None if load.arm == arm else load.arm, None
            elif before is not None and grips and not load and gap <= self._gaps[arm] + 1e-3:
                tool = before[arm, :3, 3]
                loose = (track for track in tracks if track.count and not track.is_fixed)
                load = next((t for t in loose if _fills(t, points_of, tool, metres)), None)
            if load and before is not None and gap < self._gaps[arm]:
                load.has_slipped = _surrounds(points_of(load), before[arm, :3, 3], metres)
            if load and before is not None:
                load.arm, load.was_held = arm, True
                if self._gaps[arm] - gap < _STALLED:  # Fingers that still close slide over it.
                    moves.append((load, self._base_from_tool[arm] @ np.linalg.inv(before[arm])))
            self._loads[arm], self._gaps[arm] = load, min(gap, self._gaps[arm]) if load else gap
        return moves

    def measure(self, points_of: Callable[[Track], Array], support: Array) -> None:
        """Take the `shapes` of the loads that the map still has, after it has taken in a frame."""
        assert self._base_from_tool is not None
        for arm, load in enumerate(self._loads):
            tool = self._base_from_tool[arm]
            height = float(support @ tool[:, 3])
            self._depths[arm] = min(self._depths[arm], height) if load else math.inf
            if load and load.count and load.arm == arm:
                whole = completed(points_of(load), load.centre, support)
                if self._depths[arm] < _STANDING:
                    core = _core(self._gaps[arm] * self._widest[arm], self._depths[arm])
                    whole = np.vstack([whole, apply(tool, core)])
                self.shapes[arm] = apply(invert(tool), whole).astype("f4")
                self._taken_at[arm] = self._gaps[arm]


def pushed(xyz: Array, robot: Surface, before: Array, tools: Array) -> Array:
    """(2,) level metres by which a robot has pushed (3, N) points, as its (arms, 3) tools moved."""
    arm = np.linalg.norm(tools - xyz.mean(1), axis=1).argmin()
    way = (tools - before)[arm]
    if (length := math.hypot(*way[:2])) < max(abs(way[2]), _NUDGE):
        return np.zeros(2)
    ahead = way[:2] / length
    is_met = (robot.distances(xyz)[0] < 0) & (ahead @ xyz[:2] > ahead @ before[arm, :2])
    # A hand that brushes past a thing's side does not take it along.
    offset = xyz[:2].mean(1) - tools[arm, :2]
    is_ahead = ahead @ offset > _SQUARELY * np.linalg.norm(offset)
    return np.asarray(way[:2] * (is_ahead and is_met.sum() >= _MET))


def completed(points: Array, centre: Array, support: Array) -> Array:
    """(N, 3) points, the same turned half round the vertical, and the foot that the table hid."""
    both = np.vstack([points, points * (-1, -1, 1) + centre * (2, 2, 0)])
    heights = both @ support[:3] + support[3]
    low = heights < heights.min() + _FOOT
    drop = np.clip(heights.min(), 0, _FOOT)
    return np.vstack([both, both[low] - (0, 0, drop)])


def _core(gap: float, depth: float) -> Array:
    """(N, 3) points in a tool's frame, on the least that its load can be, however little shows.

    It is as wide as the fingers' `gap`, and reaches down to the table from which it was taken.
    """
    ring = _STOUT * gap / 2 * np.vstack([_HEADINGS, -_HEADINGS])
    return np.vstack([np.insert(ring, 2, z, axis=1) for z in np.linspace(0, depth, 4)])


def _surrounds(points: Array, tool: Array, gap: float) -> bool:
    """Whether (N, 3) points lie all round the tool, and much wider than the fingers' gap."""
    along = _HEADINGS @ (points - tool)[:, :2].T
    ahead, behind = along.max(1, initial=0), -along.min(1, initial=0)
    central = (np.minimum(ahead, behind) > _OFF_CENTRE * (ahead + behind)).all()
    return bool(central and gap < _THROUGH * (ahead + behind).min())


def _fills(track: Track, points_of: Callable[[Track], Array], tool: Array, gap: float) -> bool:
    """Whether an object lies between fingers that are `gap` apart, and is as wide."""
    may_be_wider = track.is_covered and not track.alone and gap < track.side
    if not track.encloses(tool, gap / 2 if may_be_wider else _SLACK):
        return False
    points = points_of(track)
    near = np.linalg.norm(points - tool, axis=1).min() < gap / 2 + _SLACK
    # Fingers that have landed on top of a thing stall too.
    is_around = tool[2] < np.percentile(points[:, 2], _TOP) + _ON_TOP
    is_wide = may_be_wider or np.ptp(points, axis=0)[:2].max() > gap - _SLACK
    return bool(near and is_around and is_wide)
