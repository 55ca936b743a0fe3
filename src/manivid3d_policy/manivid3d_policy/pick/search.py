"""Finds the likeliest grasps of an object: many loose ones first, and then better ones nearby."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_policy.pick.grasps import HALF_TURN, Grasps, Target, nudged, propose
from manivid3d_policy.pick.gripper import Gripper

PROPOSALS = 1500
"""Grasps that are drawn on an object."""
REFINED = 20
"""Of the best of them, which are then nudged."""

_SCALES = 1.0, 0.5  # of the nudges, in each round
_EITHER_WAY = np.eye(4), HALF_TURN
_NUDGES = 8  # of each grasp, in each round

Score = Callable[[Target, Gripper, Grasps], Array]
"""Gives (N,) numbers, of which the highest is the best. `GraspModel.chances` is one."""
Scored = tuple[Grasps, Array]


@dataclass(frozen=True)
class Search:
    """The fingers keep `clearance` metres over the table."""

    target: Target
    gripper: Gripper
    score: Score
    clearance: float
    rng: np.random.Generator

    def proposed(self, count: int = PROPOSALS) -> Scored:
        """Those that fit, the best first. There may be none."""
        grasps = propose(self.target, self.gripper, count, self.clearance, self.rng)
        return ranked(grasps, self.score(self.target, self.gripper, grasps))

    def best(self) -> Scored:
        """For a hand with no arm: one grasp, or none."""
        grasps, scores = self.proposed()
        grasps, scores = self.refined(grasps.take(slice(REFINED)), scores[:REFINED])
        return grasps.take(slice(1)), scores[:1]

    def rescored(self, grasps: Grasps) -> Array:
        """(N,) means over other samples of the points, with the hand either way round.

        A search's best are so partly by the luck of one sample.
        """
        points, others, scores = self.target.points, self.target.others, []
        for turn in _EITHER_WAY * 2:
            points, others = self.rng.permutation(points), self.rng.permutation(others)
            target = self.target._replace(points=points, others=others)
            scores.append(
                self.score(target, self.gripper, grasps._replace(poses=grasps.poses @ turn))
            )
        return np.asarray(np.mean(scores, axis=0))

    def refined(self, grasps: Grasps, scores: Array) -> Scored:
        """The best that is found near each, and the best of those first."""
        count, floor = len(scores), self.target.table + self.clearance
        for scale in _SCALES:
            copies = grasps.take(np.tile(np.arange(count), _NUDGES))
            near = nudged(copies, self.gripper, floor, scale, self.rng)
            scores = np.append(scores, self.score(self.target, self.gripper, near))
            best = count * scores.reshape(1 + _NUDGES, count).argmax(0) + np.arange(count)
            grasps, scores = grasps.joined(near).take(best), scores[best]
        return ranked(grasps, scores)


def ranked(grasps: Grasps, scores: Array) -> Scored:
    order = np.argsort(-scores, kind="stable")
    return grasps.take(order), scores[order]


def geometric(target: Target, gripper: Gripper, grasps: Grasps) -> Array:
    """A score with no network, to compare with: a wide, upright grasp around the middle."""
    poses, middle = grasps.poses, np.percentile(target.points, (2, 98), axis=0).mean(0)
    off = np.linalg.norm(poses[:, :3, 3] - 0.01 * poses[:, :3, 2] - middle, axis=1)
    return np.asarray(0.3 * grasps.openings - off - 0.02 * poses[:, 2, 2])
