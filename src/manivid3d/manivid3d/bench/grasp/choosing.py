"""The grasp that a floating Panda hand makes on one frame from a known pose."""

from itertools import product

import numpy as np

from manivid3d.bench.grasp.world import LENS, OPENING, SIZE
from manivid3d_core.arrays import Array
from manivid3d_perception.camera import Frame
from manivid3d_perception.frames import columns
from manivid3d_perception.pose.registration import Fit
from manivid3d_perception.preprocess import PreprocessSettings, preprocess
from manivid3d_perception.scene import view as views
from manivid3d_perception.scene.separation import lone_view, things_in
from manivid3d_policy.pick.grasps import Grasps, Target
from manivid3d_policy.pick.gripper import Gripper
from manivid3d_policy.pick.search import Score, Search, geometric

HAND = Gripper(OPENING, 0.046, 0.018, 0.0145)

# The hand's body in a grasp's frame, from where it starts to where it ends: its two corners.
_BODY = np.array([(-0.034, -0.106, -0.19), (0.034, 0.106, -0.044)])
_FACE = np.array(list(product((-0.03, 0.03), np.linspace(-0.1, 0.1, 5), (-0.046, -0.1))))
_CLEARANCE = 0.002  # metres over the table
_PROPOSALS, _TESTED, _REFINED = 5000, 150, 10  # in all, and of those for each thing
_FEWEST = 8  # points of a thing
_BEHIND = 0.06  # metres behind a surface in which the thing that it belongs to may be
_HIGH = 6.0  # the gain for each metre of a thing's height, as one at the bottom flings others
_HEAP = 0.09  # metres of height beyond which a thing stands, and lies on no other
_LEANING = 0.08  # metres from a grasp within which a higher thing may lean on what it holds
_BURIED = 4.0  # the cost of each metre by which that is higher
_UNSEEN = 0.03  # the cost, in chance, of each point of the hand's face that is there


def choose(
    depth: Array, pose: Array, score: Score, rng: np.random.Generator
) -> tuple[Array, float, float] | None:
    """The best grasp's (4, 4) pose, its opening and its score; None if no grasp is clear."""
    frame = preprocess(Frame.from_depth(depth, LENS), PreprocessSettings()).segmented
    view = lone_view(frame, Fit(pose), np.array([SIZE / 2, SIZE / 2, 0.05]), 2.5 * SIZE)
    things, every, offers = things_in(view), view.points[:3].T, []
    for index, points in enumerate(things):
        if len(points) < _FEWEST:
            continue
        others = np.vstack([points[:0], *things[:index], *things[index + 1 :]])
        search = Search(Target.of(points, others, view, rng), HAND, score, _CLEARANCE, rng)
        grasps, scores = search.proposed(max(_PROPOSALS // len(things), _PROPOSALS // 4))
        kept = np.empty(0, int)
        for first in range(0, len(scores), _TESTED):
            costs = _costs(grasps.take(slice(first, first + _TESTED)), every, view)
            kept = (
                first
                + np.argsort(costs - scores[first : first + _TESTED])[
                    : min(_REFINED, np.isfinite(costs).sum())
                ]
            )
            if len(kept):
                break
        if len(kept):
            better = grasps.take(kept)
            if score is not geometric:  # That would nudge the fingers onto the thing.
                better, _ = search.refined(better, scores[kept])
            grasps = better.joined(grasps.take(kept))
            scores = search.rescored(grasps) - _costs(grasps, every, view)
            best = scores.argmax()
            offers.append(
                (
                    grasps.poses[best],
                    float(grasps.openings[best]),
                    float(scores[best]) + _HIGH * min(float(points[:, 2].max()), _HEAP),
                )
            )
    return max(offers, key=lambda offer: offer[2], default=None)


def _costs(grasps: Grasps, points: Array, view: views.View) -> Array:
    """(N,): infinite where the hand's body meets the table or some of (M, 3) points."""
    turns, origins = grasps.poses[:, :3, :3].astype("f4"), grasps.poses[:, None, :3, 3].astype("f4")
    points = points[:: len(points) // 1500 + 1]
    local = (offsets := points - origins) @ turns
    hits = ((_BODY[0] < local) & (local < _BODY[1])).all(2).any(1)
    lowest = origins[:, 0, 2] + (turns[:, None, 2] * _BODY).min(1).sum(1)
    face = columns((_FACE @ turns.swapaxes(1, 2) + origins).reshape(-1, 3))
    verdicts, pixels = view.judge(face)
    depths = view.pixel_from_base[2, :3] @ face + view.pixel_from_base[2, 3]
    unseen = (verdicts == views.BEHIND_THING) & (
        depths - view.layers[views.DEPTH, pixels] < _BEHIND
    )
    x, y, z = np.moveaxis(local, 2, 0)
    is_held = (np.abs(x) < HAND.width) & (np.abs(y) < grasps.openings[:, None] / 2) & (z < 0)
    is_near = np.hypot(offsets[..., 0], offsets[..., 1]) < _LEANING
    buried = (points[:, 2] * is_near).max(1) - (points[:, 2] * is_held).max(1)
    costs = _UNSEEN * unseen.reshape(len(hits), -1).sum(1) + _BURIED * buried.clip(0, _LEANING / 2)
    return np.where(hits | (lowest < 0), np.inf, costs)
