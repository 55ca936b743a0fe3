"""From an object in the scene's map to a grasp that this arm can make, and the way there."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import angle_between
from manivid3d_motion.surroundings import Surroundings
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.tracks import Track
from manivid3d_policy.pick.grasps import Grasps, Target, straddled, weight_of
from manivid3d_policy.pick.gripper import Gripper
from manivid3d_policy.pick.load import Load
from manivid3d_policy.pick.model import GraspModel
from manivid3d_policy.pick.moves import (
    OUT_OF_REACH,
    PLANNING,
    ROOMY,
    Moves,
    NoPlanError,
    Room,
    Work,
)
from manivid3d_policy.pick.placing import BAD_PLACE, Place, set_down
from manivid3d_policy.pick.search import REFINED, Search, ranked
from manivid3d_policy.pick.sieve import Sieve
from manivid3d_policy.pick.ways import find_way

LEAST_SCORE = 0.25
"""The network's own chance, below which a grasp is not tried."""
LIFT = 0.1
"""Metres by which an object is lifted."""

_LEAST_LIFT = 0.04  # metres that will do on the way to a place
_PROMISING = 0.02  # the chance from which a nudge may yet make a grasp good
_LUCK = 0.8  # the share of its score that a search's best keeps when it is scored again
_GLANCE = 400  # grasps that are drawn to tell which thing is the easiest
_CHUNK = 48  # grasps that are tested against the arm and the scene at once
_MOST_CHUNKS = 10
_TRIED = 24  # of the best, for which the whole pick is planned
_ROOM = 0.001  # metres that the fingers keep from the guard's table
_MISPLACED = 0.002  # metres by which alignment alone may make the table seem too high
_LEVER = 0.02  # metres beside a thing's weight at which a grasp has lost half of what it may,
_OFF_WEIGHT = 0.3  # which is this share of its chance
_OVER = 0.003, 0.01  # metres beside a point and above it, at which another lies over it
_PINNING = 0.1  # the share of a thing's points that others must lie over
_THIN = (0.012, 0.025), (0.82, 1.0)  # metres between the fingers, and the factors on the chance
_LOW = (0.5, 1.0), (0.65, 1.0)  # shares of the lift that the arm reaches, and the same factors
_CRAMPED = 0.8  # the factor on the worth of a grasp that leaves the neighbours little room
_TILT_COST, _TIME_COST = 0.1, 0.03  # in chance: of coming level, and of each second on the way
_SAME = 0.015, 0.35  # metres and radians within which a grasp repeats one that has failed


@dataclass(frozen=True)
class Pick:
    """Paths are (N, joints) corners, between which the arm moves straight in joint space."""

    base_from_tool: Array
    """(4, 4) at the grasp."""
    opening: float
    """Metres between the fingertips as they come."""
    chance: float
    way: Array
    """From where the arm is to before the grasp."""
    approach: Array
    """From there straight to the grasp."""
    closing: Array
    """From there until the fingers are at the object. They then squeeze."""
    lift: Array
    load: Load

    @property
    def path(self) -> Array:
        return np.vstack([self.way, self.approach[1:], self.closing[1:]])


class PickPlanner:
    """For one robot, anywhere in its reach."""

    def __init__(self, moves: Moves, model: GraspModel, seed: int = 0) -> None:
        self._moves, self._model, self._rng = moves, model, np.random.default_rng(seed)

    def search(self, scene: SceneMap, track: Track) -> Search:
        points, limits = scene.points(track), self._moves.limits
        target = Target.of(points, seen_beside(scene, track), scene.view, self._rng)
        floor = max(limits.table, target.table - _MISPLACED) + limits.clearance + _ROOM
        gripper = self._moves.jaws.gripper
        return Search(target, gripper, self._worth, floor - target.table, self._rng)

    def _worth(self, target: Target, gripper: Gripper, grasps: Grasps) -> Array:
        """The model's chances, less for what its floating gripper never met.

        On a long way, a thing that is held beside its weight swings down and sweeps the table. And
        a servo that is told to shut squeezes a thin rim only weakly.
        """
        x, y = (weight_of(target) - grasps.poses[:, :2, 3]).T
        lever = x * grasps.poses[:, 1, 1] - y * grasps.poses[:, 0, 1]
        balanced = 1 - _OFF_WEIGHT * lever**2 / (lever**2 + _LEVER**2)
        firm = np.interp(straddled(target, gripper, grasps), *_THIN)
        return np.asarray(self._model.chances(target, gripper, grasps) * balanced * firm)

    def best_chance(self, scene: SceneMap, track: Track) -> float:
        """Roughly, and for a hand with no arm."""
        return float(self.search(scene, track).proposed(_GLANCE)[1].max(initial=0))

    def chance_of(self, pick: Pick, scene: SceneMap, track: Track) -> float:
        """As the thing shows now."""
        pose = pick.base_from_tool @ self._moves.jaws.tool_from_grasp(pick.opening)
        search, grasp = self.search(scene, track), Grasps(pose[None], np.array([pick.opening]))
        return self._model.calibrated(self._model.chances(search.target, search.gripper, grasp)[0])

    def plan(
        self,
        scene: SceneMap,
        track: Track,
        room: Room,
        start: Array,
        place: Place | None,
        failed: Sequence[Array] = (),
        effort: int = 1,
    ) -> Work[Pick]:
        """The best grasp that works, or `NoPlanError`. It avoids the tool's poses that `failed`.

        With more `effort`, it draws so many times more grasps.
        """
        moves, search = self._moves, self.search(scene, track)
        height, width = (f"{100 * length:.1f} cm" for length in scene.size(track))
        size = f"it shows {height} high and {width} across"
        size += f", and the fingers open {100 * search.gripper.opening:.1f} cm"
        lying, shown = Load.of(scene, track), Surroundings(seen_beside(scene, track))
        sieve = Sieve(moves, room, search.target, moves.over(track.centre, start))
        if _is_pinned(search.target):
            raise NoPlanError("it is boxed in: another thing lies on it, or hangs over it")
        grasps, chances = search.proposed()
        for _ in range(effort - 1):
            yield PLANNING
            further, more = search.proposed()
            grasps, chances = ranked(grasps.joined(further), np.append(chances, more))
        if not len(chances):
            raise NoPlanError(f"no part of it fits between the fingers: {size}")
        best, kept = float(chances[0]), np.empty(0, int)
        promising = max(int((chances > _PROMISING).sum()), 1)
        left = np.flatnonzero(sieve.may_pass(grasps.take(slice(promising))))
        for chunk in range(min(-(-len(left) // _CHUNK), _MOST_CHUNKS)):
            if chunk % 2:
                yield PLANNING
            some = left[chunk * _CHUNK :][:_CHUNK]
            kept = np.append(kept, some[np.unique(sieve(grasps.take(some))[0])])[:REFINED]
            if len(kept) == REFINED:
                break
        yield PLANNING
        grasps = search.refined(grasps.take(kept), chances[kept])[0].joined(grasps.take(kept))
        chances = search.rescored(grasps)
        is_likely = chances >= LEAST_SCORE * _LUCK
        if not is_likely.any() and (best := chances.max() if len(chances) else best) < LEAST_SCORE:
            chance = self._model.calibrated(best)
            raise NoPlanError(f"its best grasp has a chance of only {chance:.0%}: {size}")
        grasps, chances = grasps.take(is_likely), chances[is_likely]
        rows, ends = sieve(grasps)
        worth = chances[rows] * np.where(room.checker(ROOMY).strict().free(ends), 1, _CRAMPED)
        for tool in failed:
            is_near = np.linalg.norm(moves.tool(ends)[:, :3, 3] - tool[:3, 3], axis=1) < _SAME[0]
            worth *= np.where(is_near & (angle_between(moves.tool(ends), tool) < _SAME[1]), 0.6, 1)
        rises = moves.lines(ends, np.array([0, 0, LIFT]))[1].mean(1) if len(ends) else 1
        worth *= np.interp(rises, *_LOW)
        worth -= _TILT_COST * grasps.poses[rows, 2, 2] + _TIME_COST * moves.seconds(start, ends)
        faults: Counter[str] = Counter()
        for tries, k in enumerate(np.argsort(-worth)[:_TRIED]):
            if tries % 3 == 2:
                yield PLANNING
            tool, opening = moves.tool(ends[k]), float(grasps.openings[rows[k]])
            try:
                approach, closing = sieve.approach(ends[k]), sieve.closing(ends[k])
                load = lying.taken(moves.tool(closing[-1]), opening)
                lift = moves.rise(closing[-1], LIFT, room, _LEAST_LIFT if place else LIFT)
                if place:  # By then the arm has moved, and the camera has seen what it now hides.
                    there = Room(moves, shown, start).carrying(load.whole, lift[-1])
                    gap = moves.jaws.gap(closing[-1]) / (1 if len(closing) > 1 else 2)
                    narrow = load.held_at(gap, moves.jaws.tool_from_grasp(gap))
                    yield from set_down(moves, narrow, lift[-1], place, there)
                way = yield from find_way(moves, start, approach[0], room)
            except NoPlanError as fault:
                faults[str(fault)] += 1
                misplaced = sum(faults[text] for text in faults if text.startswith(BAD_PLACE))
                if faults.total() - faults[OUT_OF_REACH] + 3 * misplaced > _TRIED // 2:
                    break
            else:
                own = self._model.chances(
                    search.target, search.gripper, grasps.take(rows[k : k + 1])
                )
                return Pick(
                    tool,
                    opening,
                    self._model.calibrated(own[0]),
                    way,
                    approach,
                    closing,
                    lift,
                    load,
                )
        # A grasp that the arm can reach says more about the object than the many that it cannot.
        faults = faults or sieve.faults
        raise NoPlanError(max(faults, key=lambda text: (text != OUT_OF_REACH, faults[text])))


def _is_pinned(target: Target) -> bool:
    """Only what is right over a thing is in its way up. Its hull would seem to meet far more."""
    gaps, under = KDTree(target.points[:, :2]).query(target.others[:, :2])
    is_over = target.others[:, 2] > target.points[under, 2] + _OVER[1] + 2 * target.noise
    return bool((is_over & (gaps < _OVER[0])).sum() > _PINNING * len(target.points) + 5)


def seen_beside(scene: SceneMap, track: Track | None) -> Array:
    """(N, 3): the points of all other objects, with no guesses."""
    others = [scene.points(other) for other in scene.objects if other is not track]
    return np.vstack([np.empty((0, 3), np.float32), *others])
