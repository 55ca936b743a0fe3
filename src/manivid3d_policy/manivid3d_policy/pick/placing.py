"""Where and how a load is set down: on the table, on another thing, or into a container."""

from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, compose, from_xyz_rpy
from manivid3d_policy.pick.containers import Container
from manivid3d_policy.pick.load import Load
from manivid3d_policy.pick.moves import (
    OUT_OF_REACH,
    PLANNING,
    TIGHT,
    Moves,
    NoPlanError,
    Room,
    Work,
)

BAD_PLACE = "the place will not do"

_DROP = 0.002  # metres over its place at which a load is let go
_OVER = 0.06  # metres over that from which it comes straight down, if the arm reaches so high
_HIGHER = 0.02  # metres by which it may be let go higher, over a thing or a rim
# About the vertical, after the arm's own swing. A tilted hand of five joints needs the small ones.
_TURNS = np.radians([0, 8, -8, 20, -20, 40, -40, 65, -65, 90, -90, 120, -120, 150, -150, 180])
_EASED = 0.0008  # metres higher at each further spot, since five joints tilt a wide load a little
_RING = np.array([(np.cos(a), np.sin(a)) for a in np.arange(6) * np.pi / 3])
_BESIDE = np.vstack(
    [(0, 0), 0.015 * _RING, 0.026 * _RING[:, ::-1], 0.034 * _RING]
)  # metres from the place
# Metres of room, and what it costs to have no more. A thin end of a load may not have shown.
_MARGINS = {0.03: 0.0, 0.015: 0.8, 0.005: 2.5, TIGHT: 4.0}
_SPOTS = 13  # in a container that are tried


class Place(NamedTuple):
    at: Array
    """(3,) in the base frame, on the table or on a thing."""
    container: Container | None = None
    """The one that it lies in."""


def set_down(moves: Moves, load: Load, start: Array, place: Place, room: Room) -> Work[Array]:
    """A path straight down to where the fingers may open, for an arm that is now at `start`."""
    stood = apply(load.base_from_tool, load.foot[None])[0]
    spots, bottom, slack = place.at[:2] + _BESIDE, place.at[2] + _DROP, 0.0
    if box := place.container:
        spots = box.spots(place.at, _SPOTS)
        slack = box.rim - bottom + _HIGHER
    elif place.at[2] > moves.limits.table:
        # A load keeps the guard's clearance from a thing, even from the one that it is put on.
        bottom, slack = bottom + moves.clearance, _HIGHER
    near = moves.over(np.append(place.at[:2], bottom + load.base_from_tool[2, 3] - stood[2]), start)
    over = slack + _OVER
    best, cheapest, reason = None, np.inf, OUT_OF_REACH
    for tries, spot in enumerate(spots):
        if tries % 3 == 2:
            yield PLANNING
        yaws = np.arctan2(spot[1], spot[0]) - np.arctan2(stood[1], stood[0]) + _TURNS
        yaws = np.append(yaws, (0, np.pi))  # As it stood, it may just fit between the same things.
        turned = from_xyz_rpy(np.append(spot, bottom + _EASED * tries), np.outer(yaws, (0, 0, 1)))
        ends, good = moves.postures(turned @ compose(np.eye(3), -stood) @ load.base_from_tool, near)
        if not good.any():
            continue
        paths, reached = moves.lines(ends[good], np.array([0, 0, over]))
        heights = np.linspace(0, over, paths.shape[1])
        for margin, cramped in _MARGINS.items():
            checker = room.checker(margin).strict()
            free = checker.free(paths, moves.jaws.opened(paths, load.opening))
            if not free[0, 0]:
                opened = moves.jaws.opened(paths[0, 0], load.opening)
                reason = str(checker.contact(paths[0, 0], opened))
            for path, clear, top in zip(paths, free, reached.sum(1), strict=True):
                low = int(np.flatnonzero(~clear[:top]).max(initial=-1)) + 1
                if low + 1 < top and heights[low] <= slack + 1e-6:
                    away = np.hypot(*(spot - place.at[:2])) * (not box)
                    cost = (
                        100 * heights[low]
                        + 50 * away
                        + 3000 * max(away - 0.02, 0) ** 2
                        + moves.seconds(start, path[top - 1]) / 2
                    )
                    if (cost := cost + cramped) < cheapest:
                        best, cheapest = path[low:top][::-1], cost
        if cheapest < 1.5 + 0.5 * tries:
            break
    if best is None:
        raise NoPlanError(f"{BAD_PLACE}: {reason}")
    return np.asarray(best)
