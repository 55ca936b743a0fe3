"""What is known of one object over time."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_perception.scene.objects import ObjectKind

ALOFT = 0.02
"""Metres over the table from which a thing does not stand on it."""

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
_LID = 0.01  # metres over its least height from which such an object is all lid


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
    arrived: float = -math.inf
    """The capture time since which it has been in its place, if it was seen to come there."""
    arm: int | None = None
    """The arm that holds it."""
    was_held: bool = False
    appeared_in_hand: bool = False
    """It first showed in the air at a tool, as a thing does that the hand was given."""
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
    side: float = 0.0
    """Metres of width that its kind says it may have between fingers, though less of it shows."""
    length: float = 0.0
    """Metres, if it is carried and so long that only one end may show."""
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
        self.length = kind.length if kind else 0.0
        self.widest = _TOO_WIDE * kind.width if kind and not kind.is_large else math.inf
        self.side = kind.width / math.sqrt(2) if kind and not kind.is_large else 0.0
        if kind and self.is_jointed and kind.high > _FOLDING * kind.low:
            self.folds_above = kind.low + _LID

    def release(self) -> None:
        self.is_chosen = self.is_jointed = self.is_fixed = False
        self.widest = self.folds_above = math.inf
        self.length = self.side = 0.0

    def move(self, seconds: float) -> None:
        """It has been in a new place since that time, so the guesses at its old one are void."""
        self.anchor, self.beyond, self.arrived = self.centre, self.beyond[:, :0], seconds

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


def level_gaps(places: Array, tracks: Collection[Track]) -> Array:
    """(N,) level metres from (2 or 3, N) places to the nearest of some objects' boxes."""
    gaps = [np.hypot(*(places[:2] - places[:2].clip(*t.box[:, :2, None]))) for t in tracks]
    return np.asarray(np.min([np.full(places.shape[1], np.inf), *gaps], axis=0))
