"""Free ways through the air between two postures, with a load or without."""

from itertools import product

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_motion.collision.checker import CollisionChecker
from manivid3d_policy.pick.moves import (
    PLANNING,
    ROOMY,
    TIGHT,
    TILTED,
    Moves,
    NoPlanError,
    Room,
    Work,
)

# Metres that a way keeps from things if it can: with a load, which may swing, and without.
_WIDE = 0.045, 0.025
_DETOUR = 0.25  # metres by which the tool may leave the box around the two ends of a searched way
# Metres by which either end of a way may first be left upwards. The last is for a load that hangs.
_RISES = 0.0, 0.06, 0.15, 0.28
_ASIDE = -0.08, -0.16, 0.08, 0.16  # metres outwards from the direct way at which a load may pass
_LEVEL = 0.35  # radians by which a searched way may tilt a load, unless no other is found


def find_way(moves: Moves, start: Array, end: Array, room: Room) -> Work[Array]:
    """Straight or over the top if it can be, since a search may turn a load upside down."""
    if (out := moves.escape(start, room)) is not start:
        return np.vstack([start, (yield from _way(moves, out, end, room))])
    return (yield from _way(moves, start, end, room))


def _way(moves: Moves, start: Array, end: Array, room: Room) -> Work[Array]:
    is_laden, reason = any(map(len, room.seen.loads)), "the arm is too near a thing to set off"
    heights = _RISES if is_laden else _RISES[:-1]
    paths, reached = moves.lines(np.array([start, end]), np.array([0, 0, heights[-1]]))
    rises = np.rint(np.divide(heights, heights[-1]) * (reached.shape[1] - 1)).astype(int)
    ups = [
        path[np.unique(rises.clip(0, good.sum() - 1))]
        for path, good in zip(paths, reached, strict=True)
    ]
    ways = [
        np.vstack([start, *[ups[0][a]] * bool(a), *[ups[1][b]] * bool(b), end])
        for a, b in product(range(len(ups[0])), range(len(ups[1])))
    ]
    if is_laden:
        ways += _ways_round(moves, start, end, ups)
    ways.sort(key=lambda way: moves.seconds(way[:-1], way[1:]).sum() + 0.2 * len(way))
    near, tilted = room.checker(hands_touch=False), []
    for margins in ((_WIDE, (ROOMY,)) if is_laden else ((_WIDE[-1], ROOMY),)) + ((TIGHT,),):
        for checker in (room.checker(margin, hands_touch=False) for margin in margins):
            for way in ways:
                if _is_clear(way, checker) and _is_clear(way, near, False):
                    return way
        # A search comes as near to things as it may, so it too is first asked to keep away.
        strict = checker.strict()
        free = [each[strict.free(each) & near.free(each[0], each)] for each in ups]
        for seed in range(2 * all(map(len, free))):
            yield PLANNING
            plan = moves.planner.to_joints(strict, free[0][0], free[1][0], seed)
            reason = plan.reason or "it would swing far out"
            if plan and _stays_near(moves, plan.joints):
                way = np.vstack([start, plan.joints, end])
                if not is_laden or (tilt := _tilt(moves, way)) < _LEVEL:
                    return way
                tilted.append((tilt, way))
    if tilted:
        return min(tilted, key=lambda each: each[0])[1]
    raise NoPlanError(f"the way is blocked: {reason}")


def _ways_round(moves: Moves, start: Array, end: Array, ups: list[Array]) -> list[Array]:
    """Ways that pass a tall thing on its near or far side, with the tool as level as it is.

    `ups` are the postures over either end.
    """
    first, last = (each[min(2, len(each) - 1)] for each in ups)
    middles = np.linspace(first, last, 5)[1:-1].repeat(len(_ASIDE), axis=0)
    goals = moves.tool(middles)
    outwards = goals[:, :2, 3] / np.linalg.norm(goals[:, :2, 3], axis=1, keepdims=True)
    goals[:, :2, 3] += np.resize(_ASIDE, len(goals))[:, None] * outwards
    vias, good = moves.postures(goals, middles, TILTED)
    vias, good = vias.reshape(3, len(_ASIDE), -1), good.reshape(3, -1)
    return [
        np.vstack([start, first, vias[some, k], last, end])
        for k, some in product(range(len(_ASIDE)), ([1], [0, 2]))
        if good[some, k].all()
    ]


def _tilt(moves: Moves, path: Array) -> float:
    """Radians by which the tool, and so its load, turns from how the start has it level."""
    ups = moves.tool(np.linspace(path[:-1], path[1:], 4))[..., 2, :3]
    return float(np.arccos((ups @ ups[0, 0]).min().clip(-1, 1)))


def _stays_near(moves: Moves, path: Array) -> bool:
    """The camera may not show what stands farther off."""
    places = moves.trace(path)
    ends = np.sort(places[[0, -1]], axis=0)
    return bool(np.abs(places - places.clip(*ends)).max() < _DETOUR)


def _is_clear(way: Array, checker: CollisionChecker, backwards: bool = True) -> bool:
    """The end may be nearer to things than the rest, so the last edge may be tested `backwards`."""
    free = checker.free(way[:-1], way[1:])
    return bool(free[:-1].all() and (free[-1] or (backwards and checker.free(way[-1], way[-2]))))
