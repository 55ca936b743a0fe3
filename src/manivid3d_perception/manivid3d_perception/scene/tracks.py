"""What is known of one object over time, and how a gripper is seen to carry it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, invert
from manivid3d_description.grips import Grips
from manivid3d_description.model import Robot
from manivid3d_perception.scene.objects import ObjectKind

_SHRINKING = 0.99  # the share of its size that an object keeps for each frame that shows less
_LEAP = 0.2  # metres that an object may have gone unseen, and keep its id
_NEARBY = 0.05  # metres within which any small part of it will do
_SMALLER = 0.5  # the least factor on its size at which it is recognised farther off
_LARGER = 1.6  # and the greatest
_OTHER_HUE = 0.12  # the distance in shares of red, green and blue at which it is another object
_DISTINCT = 3  # frames in which an object must have stood alone and in full view
_TOO_WIDE = 1.5  # the factor on a kind's width that noise cannot explain
_COMPACT = 0.5  # metres across a box, beyond which it is a wall's or a piece of furniture's
_FOLDING = 2.0  # the factor between a kind's two heights from which it has a lid
# A gripper's gap is given as a share of its widest.
_WIDE_OPEN = 0.93  # fingers that are wider hold nothing
_SHUT = 0.04  # nor do fingers that are narrower
_LET_GO = 0.05  # fingers that have opened by so much no longer hold their load
_STALLED = 0.04  # the most that fingers which hold something close in one frame
_THROUGH = 0.5  # the share of a load's least width below which fingers cannot be around it
_OFF_CENTRE = 0.2  # the share of a load's width that may lie on one side of a grasp at its rim
_HEADINGS = np.array([[np.cos(a), np.sin(a)] for a in np.arange(8) * np.pi / 8])
_TOP = 85  # the percentile of a load's heights that stands for its top
_ON_TOP = 0.009  # metres over that top beyond which a tool's fingers are not around it
_FOOT = 0.008  # metres over the table in which a thing cannot be told from it
_NOTHING = np.empty((0, 3), np.float32)
_SLACK = 0.01  # metres by which what is seen of a load may fall short of the fingers


@dataclass(eq=False)
class Track:
    """One object. Places are (3,) metres in the base frame."""

    id: int
    """It stays the same while the object is followed, and is never given to another."""
    born: float
    """The capture time of the first frame that showed it."""
    seen: float
    """And of the latest."""
    anchor: Array
    """If the object turns out to be two, the one nearer to this place keeps the id."""
    box: Array
    """(2, 3): the lowest and the highest corner of its points, or of the last that it had."""
    count: int
    """Its points, in view or remembered. With none, it has left the place where it was."""
    colour: Array = field(default_factory=lambda: np.zeros(3))
    """Its mean RGB, from 0 to 255; zeros without colour."""
    beyond: Array = field(default_factory=lambda: np.empty((3, 0), np.float32))
    """(3, N) places behind the robot that it may take up too."""
    size: float = 0.0
    """The diagonal of its box, at about its fullest."""
    was_uncovered: bool = False
    """It first showed where the camera had not looked, so it may have stood there all along."""
    arm: int | None = None
    """The arm that holds it."""
    was_held: bool = False
    was_handled: bool = False
    """Whether a hand has been at it as a task's object, and so may have pushed it about unseen."""
    has_slipped: bool = False
    """Whether fingers have just closed through the place where it was thought to be."""
    is_covered: bool = True
    """Whether the robot or a nearer thing borders on it in the latest view."""
    alone: int = 0
    """Frames in which nothing touched or covered it."""
    doubts: int = 0
    """Tests in a row in which it seemed to be two objects."""
    is_chosen: bool = False
    """It is a task's object, so it never takes another's id."""
    is_jointed: bool = False
    """It is known to have parts, so it is never cut."""
    is_fixed: bool = False
    """Its task never picks it up, so fingers that stall at it do not hold it."""
    widest: float = math.inf
    """Metres of width beyond which it must include a neighbour, as its kind is smaller."""
    folds_above: float = math.inf
    """Metres over the table; what is higher is a lid, which moves when a hand is at it."""

    @property
    def centre(self) -> Array:
        return np.asarray((self.box[0] + self.box[1]) / 2)

    @property
    def is_compact(self) -> bool:
        """Whether its box says much of where it is. That of a wall may hold the whole table."""
        return math.dist(*self.box.tolist()) < _COMPACT

    @property
    def is_distinct(self) -> bool:
        """Whether it is known to be a whole object, and no piece of another."""
        return self.alone >= _DISTINCT or self.was_held

    def choose(self, kind: ObjectKind | None) -> None:
        """Make it a task's object, of a kind if that is known."""
        self.is_chosen, self.is_jointed = True, bool(kind and kind.is_large)
        self.is_fixed = bool(kind and not kind.carried)
        self.widest = _TOO_WIDE * kind.width if kind and not kind.is_large else math.inf
        if kind and self.is_jointed and kind.high > _FOLDING * kind.low:
            self.folds_above = kind.low + _SLACK

    def release(self) -> None:
        self.is_chosen = self.is_jointed = self.is_fixed = False
        self.widest = self.folds_above = math.inf

    def measure(self, box: Array, colour: Array) -> None:
        self.box, self.colour = box, colour
        self.size = max(_SHRINKING * self.size, math.dist(*box.tolist()))

    def encloses(self, place: Array, margin: float) -> bool:
        return bool(((self.box[0] - margin < place) & (place < self.box[1] + margin)).all())

    def gap_to(self, later: "Track") -> float:
        """Metres to an object that may be this one in a new place; infinite if it cannot be."""
        if later.born <= self.seen or later.is_chosen:
            return math.inf
        gap = math.dist(self.centre, later.centre)
        fits = _SMALLER * self.size * (gap > _NEARBY) < later.size < _LARGER * self.size
        if self.colour.any() and later.colour.any():
            hues = (colour / colour.sum() for colour in (self.colour, later.colour))
            fits &= math.dist(*hues) < _OTHER_HUE
        return gap if fits and gap < (_NEARBY if later.was_uncovered else _LEAP) else math.inf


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
                near = (
                    t for t in tracks if t.count and not t.is_fixed and t.encloses(tool, _SLACK)
                )
                load = next((t for t in near if _fills(points_of(t), tool, metres)), None)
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
            if load and load.count and load.arm == arm:
                whole = _completed(points_of(load), load.centre, support)
                self.shapes[arm] = apply(invert(self._base_from_tool[arm]), whole).astype("f4")
                self._taken_at[arm] = self._gaps[arm]


def _completed(points: Array, centre: Array, support: Array) -> Array:
    """(N, 3) points, the same turned half round the vertical, and the foot that the table hid."""
    both = np.vstack([points, points * (-1, -1, 1) + centre * (2, 2, 0)])
    heights = both @ support[:3] + support[3]
    low = heights < heights.min() + _FOOT
    drop = np.clip(heights.min(), 0, _FOOT)
    return np.vstack([both, both[low] - (0, 0, drop)])


def _surrounds(points: Array, tool: Array, gap: float) -> bool:
    """Whether (N, 3) points lie all round the tool, and much wider than the fingers' gap."""
    along = _HEADINGS @ (points - tool)[:, :2].T
    ahead, behind = along.max(1, initial=0), -along.min(1, initial=0)
    central = (np.minimum(ahead, behind) > _OFF_CENTRE * (ahead + behind)).all()
    return bool(central and gap < _THROUGH * (ahead + behind).min())


def _fills(points: Array, tool: Array, gap: float) -> bool:
    """Whether (N, 3) points lie between fingers that are `gap` apart, and are as wide."""
    near = np.linalg.norm(points - tool, axis=1).min() < gap / 2 + _SLACK
    # Fingers that have landed on top of a thing stall too.
    is_around = tool[2] < np.percentile(points[:, 2], _TOP) + _ON_TOP
    return bool(near and is_around and np.ptp(points, axis=0)[:2].max() > gap - _SLACK)
