"""First estimates of a camera's pose from the robot's shape alone, with nothing learnt.

Pairs of oriented points vote for poses (Drost et al., CVPR 2010), each distinct pair only once
(Hinterstoisser et al., ECCV 2016), so that flat clutter cannot outvote the robot.
"""

import numpy as np
from scipy.spatial import KDTree

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_core.kernels.lanes import inlined
from manivid3d_core.kernels.signatures import Indices, Integers, Matrices, Matrix
from manivid3d_description.surface import Surface, pooled
from manivid3d_perception.pose.registration import evenly
from manivid3d_perception.preprocess import Segmented

_MODEL_POINTS = 600  # on the robot; the table of pairs grows with the square of this
_SCENE_POINTS = 6000  # the most that are taken from a frame, the nearest first
_ANGLES = 9  # bins of each angle in a pair
_TURNS = 24  # bins of the turn about a normal
_NEIGHBOURS = 18  # points to which a normal is fitted
_ON_PLANE = 0.02  # metres within which a point belongs to the table or a wall


def propose(surface: Surface, segmented: Segmented, references: int, count: int) -> list[Array]:
    """Up to `count` distinct (4, 4) `base_from_camera`, the best supported first.

    The time taken grows with `references`, the number of the frame's points that collect votes.
    """
    points, normals, spacing = thinned(surface, _MODEL_POINTS)
    model = points, normal_frames(normals)
    scene = oriented(segmented, spacing)
    if min(len(scene[0]), len(model[0])) < _NEIGHBOURS:
        return []
    steps = int(np.linalg.norm(np.ptp(model[0], axis=0)) / spacing) + 1
    chosen = evenly(np.arange(len(scene[0])), references)
    starts, entries, size = _table(*model, spacing, steps)
    votes, matches, turns = _vote(*scene, chosen, starts, entries, size, spacing, steps)
    cos, sin, zero = np.cos(turns), np.sin(turns), np.zeros_like(turns)
    about = np.array([[cos, -sin, zero], [sin, cos, zero], [zero, zero, zero + 1]])
    poses = np.tile(np.eye(4), (len(chosen), 1, 1))
    poses[:, :3, :3] = (
        model[1][matches].swapaxes(1, 2) @ about.transpose(2, 0, 1) @ scene[1][chosen]
    )
    poses[:, :3, 3] = model[0][matches] - (poses[:, :3, :3] @ scene[0][chosen, :, None])[..., 0]
    return _distinct(poses, votes, model[0][:: len(model[0]) // 8], 2.5 * spacing, count)


def thinned(surface: Surface, count: int) -> tuple[Array, Array, float]:
    """About `count` points on the robot, their unit normals, and the metres between them."""
    spacing = float(np.sqrt(surface.body.area / count))
    points, normals = pooled(*surface.skin[:2], spacing)
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    firm = lengths[:, 0] > 0.4  # the two sides of a thin part cancel
    return points[firm], normals[firm] / lengths[firm], spacing


def oriented(segmented: Segmented, spacing: float) -> tuple[Array, Array]:
    """Points off the table and the walls, about `spacing` apart, and their normals' frames."""
    dense, planes = segmented.dense, segmented.boundaries
    dense = dense[(np.abs(dense @ planes[:, :3].T + planes[:, 3]) > _ON_PLANE).all(1)]
    if len(dense) < _NEIGHBOURS:
        return np.empty((0, 3)), np.empty((0, 3, 3))
    fine = pooled(dense, dense, spacing / 2)[0]
    points = pooled(fine, fine, spacing)[0]
    gaps, nearest = KDTree(fine).query(points, _NEIGHBOURS, distance_upper_bound=1.6 * spacing)
    weights = np.isfinite(gaps)[..., None]
    patches = fine[np.minimum(nearest, len(fine) - 1)]
    patches -= (patches * weights).sum(1, keepdims=True) / weights.sum(1, keepdims=True).clip(1)
    normals = np.linalg.eigh((patches * weights).swapaxes(1, 2) @ patches)[1][..., 0]
    facing = -(normals * points).sum(1) / np.linalg.norm(points, axis=1)
    # Sparse points, and surfaces seen edge-on, are mostly flying pixels.
    good = np.flatnonzero((weights.sum((1, 2)) >= 6) & (np.abs(facing) > 0.2))
    good = np.sort(good[np.argsort(points[good, 2])[:_SCENE_POINTS]])
    return points[good], normal_frames(normals[good] * np.sign(facing[good, None]))


def normal_frames(normals: Array) -> Array:
    """(N, 3, 3) rotations whose last rows are the normals."""
    first = np.cross(normals, np.eye(3)[np.abs(normals).argmin(1)])
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    return np.stack([first, np.cross(normals, first), normals], axis=1)


def _distinct(poses: Array, votes: Array, anchors: Array, radius: float, count: int) -> list[Array]:
    seen = ((anchors - poses[:, None, :3, 3]) @ poses[:, :3, :3]).reshape(len(poses), -1)
    groups = KDTree(seen).query_ball_point(seen, radius * np.sqrt(len(anchors)))
    support = np.array([np.square(votes[group]).sum() for group in groups])
    taken = np.zeros(len(poses), bool)
    best: list[Array] = []
    for index in np.lexsort([-votes, -support]):
        if not taken[index] and len(best) < count:
            best.append(poses[index])
            taken[groups[index]] = True
    return best


@inlined
def _pair(
    points: Array, frames: Array, i: int, j: int, spacing: float, steps: int
) -> tuple[int, float]:
    """A pair's cell in the table, or -1 if it is too long or short, and its turn in bins."""
    a, b, c = points[j, 0] - points[i, 0], points[j, 1] - points[i, 1], points[j, 2] - points[i, 2]
    length = np.sqrt(a * a + b * b + c * c)
    if not spacing <= length < steps * spacing:
        return -1, 0.0
    x = frames[i, 0, 0] * a + frames[i, 0, 1] * b + frames[i, 0, 2] * c
    y = frames[i, 1, 0] * a + frames[i, 1, 1] * b + frames[i, 1, 2] * c
    first = (frames[i, 2, 0] * a + frames[i, 2, 1] * b + frames[i, 2, 2] * c) / length
    second = (frames[j, 2, 0] * a + frames[j, 2, 1] * b + frames[j, 2, 2] * c) / length
    between = 0.0
    for k in range(3):
        between += frames[i, 2, k] * frames[j, 2, k]
    key = int(length / spacing)
    for cosine in (first, second, between):
        angle = np.arccos(np.float32(min(max(cosine, -1.0), 1.0)))
        key = key * _ANGLES + min(int(angle * _ANGLES / np.pi), _ANGLES - 1)
    return key, (np.arctan2(np.float32(y), np.float32(x)) / (2 * np.pi) + 0.5) * _TURNS


@finite_kernel
def _table(
    points: Matrix, frames: Matrices, spacing: float, steps: int
) -> tuple[Array, Array, int]:
    """Where each cell's entries start, each pair's first point and turn in one number, and N."""
    total = len(points)
    keys, values = empty(total * total, np.int32), empty(total * total, np.uint32)
    starts = zeros(steps * _ANGLES**3 + 2, np.int64)
    for i in range(total):
        for j in range(total):
            key, turn = _pair(points, frames, i, j, spacing, steps)
            keys[i * total + j], values[i * total + j] = key, 2 * _TURNS * i + int(turn) % _TURNS
            starts[key + 2] += key >= 0
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    entries = empty(starts[-1], np.uint32)
    for pair in range(len(keys)):
        if keys[pair] >= 0:
            entries[starts[keys[pair] + 1]] = values[pair]
            starts[keys[pair] + 1] += 1
    return starts, entries, total


@finite_kernel
def _vote(
    points: Matrix,
    frames: Matrices,
    references: Integers,
    starts: Integers,
    entries: Indices,
    model_points: int,
    spacing: float,
    steps: int,
) -> tuple[Array, Array, Array]:
    """For each reference: the most votes, the model's point that got them, and the turn."""
    votes, turns = zeros(len(references), np.float64), zeros(len(references), np.float64)
    matches = zeros(len(references), np.int64)
    for row in range(len(references)):
        voted = zeros(len(starts), np.uint32)
        ballots = zeros(model_points * 2 * _TURNS, np.uint16)  # twice round, so nothing wraps
        for other in range(len(points)):
            key, exact = _pair(points, frames, references[row], other, spacing, steps)
            turn = int(exact) % _TURNS
            if key >= 0 and not voted[key] >> turn & 1:
                voted[key] |= 1 << turn
                for entry in range(np.uint64(starts[key]), np.uint64(starts[key + 1])):
                    ballots[np.uint32(entries[entry] + (_TURNS - turn))] += 1
        for point in range(model_points):
            at = 2 * _TURNS * point
            before = ballots[at + _TURNS - 1] + ballots[at + 2 * _TURNS - 1]
            for turn in range(_TURNS):  # neighbouring bins share what rounding split
                now = ballots[at + turn] + ballots[at + turn + _TURNS]
                if now + before > votes[row]:
                    votes[row], matches[row] = now + before, point
                    turns[row] = (turn - before / (now + before)) * 2 * np.pi / _TURNS
                before = now
    return votes, matches, turns
