"""Where and how a load is set down: on the table, on another thing, or into a container."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, compose, from_xyz_rpy
from manivid3d_policy.pick.containers import Container
from manivid3d_policy.pick.load import Load, is_long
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
# The tightest comes first, since each is tried only on the paths that passed the one before.
_MARGINS = {TIGHT: 4.0, 0.005: 2.5, 0.015: 0.8, 0.03: 0.0}
_LEANS = 0.25, 0.5  # radians
_LOW = 0.06  # metres of a load's height, up to which it cannot topple from such a lean
_TIPPED = 0.02  # metres that its middle may then fall
_SPOTS = 13  # in a container that are tried


class Place(NamedTuple):
    at: Array
    """(3,) in the base frame, on the table or on a thing."""
    container: Container | None = None
    """The one that it lies in."""


def set_down(moves: Moves, load: Load, start: Array, place: Place, room: Room) -> Work[Array]:
    """A path straight down to where the fingers may open, for an arm that is now at `start`.

    Beside a tall thing the wrist may have no room, and a low load is then put down leaning.
    """
    try:
        return (yield from _set_down(moves, load, start, place, room, _upright, _BESIDE))
    except NoPlanError:
        is_low = np.ptp(apply(load.base_from_tool, load.whole)[:, 2]) < _LOW
        if place.container or place.at[2] > moves.limits.table + _DROP or not is_low:
            raise
        with suppress(NoPlanError):
            return (yield from _set_down(moves, load, start, place, room, _leaning, _BESIDE[::2]))
        raise


def _upright(body: Array, swing: float, outwards: float) -> Array:
    """(N, 4, 4) motions of a load's (M, 3) points, which are given from its foot as it stood.

    The arm turns by `swing` radians to the place, whose heading from the base is `outwards`.
    """
    yaws = np.append(swing + _TURNS, (0, np.pi))  # As it stood, it may just fit between things.
    return from_xyz_rpy(np.zeros(3), np.outer(yaws, (0, 0, 1)))


def _leaning(body: Array, swing: float, outwards: float) -> Array:
    """As `_upright`, with one edge on the table, and no farther to fall than `_TIPPED`."""
    yaws = from_xyz_rpy(np.zeros(3), np.outer(swing + np.arange(4) * np.pi / 2, (0, 0, 1)))
    headings = outwards + np.arange(6) * np.pi / 3
    axes = np.column_stack([-np.sin(headings), np.cos(headings), 0 * headings])
    leans = Rotation.from_rotvec(np.multiply.outer(_LEANS, axes).reshape(-1, 3)).as_matrix()
    motions = (compose(leans, np.zeros(3))[:, None] @ yaws).reshape(-1, 4, 4)
    motions[:, 2, 3] = np.maximum(-(motions[:, 2, :3] @ body.T).min(1), 0)
    return np.asarray(motions[motions[:, 2, 3] < _TIPPED])


def _set_down(
    moves: Moves,
    load: Load,
    start: Array,
    place: Place,
    room: Room,
    turns: Callable[[Array, float, float], Array],
    beside: Array,
) -> Work[Array]:
    stood = apply(load.base_from_tool, load.foot[None])[0]
    body = apply(load.base_from_tool, load.whole) - stood
    spots, bottom, slack = place.at[:2] + beside, place.at[2] + _DROP, 0.0
    if box := place.container:
        spots = box.spots(place.at, _SPOTS)
        slack = box.rim - bottom + _HIGHER
    elif place.at[2] > moves.limits.table:
        # A load keeps the guard's clearance from a thing, even from the one that it is put on.
        bottom, slack = bottom + moves.clearance, _HIGHER
    near = moves.over(np.append(place.at[:2], bottom + load.base_from_tool[2, 3] - stood[2]), start)
    over, nears = slack + _OVER, moves.swivels(near)
    # The middle of a long thing is known less well, so it has less leeway.
    strayed = 0 if box else 1 + is_long(body) / 2
    best, cheapest, reason = None, np.inf, OUT_OF_REACH
    for tries, spot in enumerate(spots):
        if tries % 5 == 4:
            yield PLANNING
        outwards = np.arctan2(spot[1], spot[0])
        if not len(turned := turns(body, outwards - np.arctan2(stood[1], stood[0]), outwards)):
            continue
        turned = compose(np.eye(3), np.append(spot, bottom + _EASED * tries)) @ turned
        ends, good = moves.postures(
            turned @ compose(np.eye(3), -stood) @ load.base_from_tool,
            nears[0 if best is not None else tries % len(nears)],
        )
        if not good.any():
            continue
        paths, reached = moves.lines(ends[good], np.array([0, 0, over]))
        heights = np.linspace(0, over, paths.shape[1])
        for margin, cramped in _MARGINS.items():
            checker, fitting = room.checker(margin).strict(), []
            free = checker.free(paths, moves.jaws.opened(paths, load.opening))
            if margin == TIGHT and not free[0, 0]:
                opened = moves.jaws.opened(paths[0, 0], load.opening)
                reason = str(checker.contact(paths[0, 0], opened))
            for row, (path, top) in enumerate(zip(paths, reached.sum(1), strict=True)):
                low = int(np.flatnonzero(~free[row, :top]).max(initial=-1)) + 1
                if low + 1 < top and heights[low] <= slack + 1e-6:
                    fitting.append(row)
                    away = np.hypot(*(spot - place.at[:2])) * strayed
                    cost = (
                        100 * heights[low]
                        + 50 * away
                        + 3000 * max(away - 0.02, 0) ** 2
                        + moves.seconds(start, path[top - 1]) / 2
                    )
                    if (cost := cost + cramped) < cheapest:
                        best, cheapest = path[low:top][::-1], cost
            if not fitting:  # What does not fit tightly has no more room either.
                break
            paths, reached = paths[fitting], reached[fitting]
        if cheapest < 1.5 + 0.5 * tries:
            break
    if best is None:
        raise NoPlanError(f"{BAD_PLACE}: {reason}")
    return np.asarray(best)
