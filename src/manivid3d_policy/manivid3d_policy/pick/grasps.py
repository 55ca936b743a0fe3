"""Proposes grasps on the points that a camera shows of one object.

The proposals are many and loose. They only make sure that the fingers straddle some points and meet
none; the model tells which would hold.
"""

from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import zeros
from manivid3d_core.kernels.signatures import Matrices, Matrix
from manivid3d_core.transforms import compose, from_xyz_rpy
from manivid3d_perception.scene.view import View
from manivid3d_policy.pick.gripper import PALM, Gripper

HALF_TURN = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Of a grasp's frame, after which it is the same grasp."""

_MOST_POINTS = 640  # of an object that are looked at, and of its neighbours
_NEIGHBOURING = 0.04  # metres around an object's box in which other things' points are kept
_TOO_WIDE = 0.004  # metres by which an object may seem wider than it is, without noise
_NUDGE = 0.004, 0.003, 0.004, 0.12, 0.005  # along x, y and z, about z, and of the opening
_COLUMN = 0.008  # metres across the columns of which an object is taken to consist
_NARROWEST = 0.015  # metres of opening
_UPRIGHT = 0.45  # the share of the grasps that come straight down
_LEVEL = 0.7  # the share of the others whose fingers close about level
_SHALLOWEST = 0.006  # metres by which fingertips pass the point that they are aimed at
_SLACK = 0.004  # metres between a finger and the nearest point, at least
_BIN = 0.0025  # metres along the closing axis to which the points' places are rounded
_BINS = 160
_FEWEST = 4  # points between the fingers


class Target(NamedTuple):
    """What a camera shows of one object, in a frame whose z is up."""

    points: Array
    """(N, 3) metres, in random order."""
    others: Array
    """(M, 3): those of the things beside it, likewise."""
    eye: Array
    """(3,): the camera's place."""
    table: float
    """The height of what it stands on."""
    noise: float
    """Metres: the deviation of the camera's depths there."""

    @classmethod
    def of(cls, points: Array, others: Array, view: View, rng: np.random.Generator) -> "Target":
        """From all of an object's points, and all of the other things'."""
        low, high = points.min(0) - _NEIGHBOURING, points.max(0) + _NEIGHBOURING
        both = points, others[((low < others) & (others < high)).all(1)]
        own, near = (rng.permutation(each)[:_MOST_POINTS].astype(np.float64) for each in both)
        eye, middle = view.base_from_camera[:3, 3], (low + high) / 2
        return cls(own, near, eye, view.support_at(middle), view.noise_near(middle))


class Grasps(NamedTuple):
    poses: Array
    """(N, 4, 4): the grasps' frames in the target's."""
    openings: Array
    """(N,) metres between the fingertips as they come."""

    def take(self, indices: Array | slice) -> "Grasps":
        return Grasps(self.poses[indices], self.openings[indices])

    def joined(self, more: "Grasps") -> "Grasps":
        return Grasps(*map(np.concatenate, zip(self, more, strict=True)))


def fork(opening: float, gripper: Gripper) -> Array:
    """(8, 3) ends of four lines that draw a grasp in its frame: two fingers, a palm and a wrist."""
    ends = np.array([(-1, 0), (-1, -1), (1, 0), (1, -1), (-1, -1), (1, -1), (0, -1), (0, -1.6)])
    return np.asarray(np.insert(ends * (opening / 2, gripper.depth), 0, 0, axis=1))


def weight_of(target: Target) -> Array:
    """(2,): over its centre of mass, if it is solid from its top down to the table."""
    points = target.points[np.argsort(-target.points[:, 2])]
    columns = (points[:, :2] - points[:, :2].mean(0)) // _COLUMN
    tops = points[np.unique(columns @ (1, 1e4), return_index=True)[1]]
    return np.asarray(np.average(tops[:, :2], 0, np.maximum(tops[:, 2] - target.table, 1e-3)))


def propose(
    target: Target, gripper: Gripper, count: int, clearance: float, rng: np.random.Generator
) -> Grasps:
    """Those of `count` random grasps that fit, with fingers `clearance` metres over the table."""
    anchors = target.points[rng.integers(len(target.points), size=count)]
    turns = _turns(anchors, rng)
    origins = anchors + turns[..., 2] * rng.uniform(_SHALLOWEST, gripper.depth, (count, 1))
    # Raising a grasp that is too low, and not dropping it, leaves some for flat things.
    corner = gripper.width / 2, gripper.opening / 2 + gripper.thickness
    lowest = target.table + clearance + np.abs(turns[:, 2, :2]) @ corner
    origins[:, 2] = np.maximum(origins[:, 2], lowest)
    poses = compose(turns, origins)
    size = gripper.depth, gripper.width, gripper.thickness
    low, high, left, right = _spans(np.vstack([target.points, target.others]), poses, *size).T
    # The fingers may stand anywhere from just beside the points to just short of other points.
    fits = (low < high) & (high - low < gripper.opening + _TOO_WIDE + target.noise)
    narrowest = np.minimum(high - low + 2 * _SLACK, gripper.opening)
    widest = np.minimum(right - left - 2 * (gripper.thickness + _SLACK), gripper.opening)
    openings = narrowest + (widest - narrowest) * np.minimum(1.5 * rng.random(count), 1)
    inner, outer = openings / 2 - _SLACK, openings / 2 + gripper.thickness + _SLACK
    first, last = np.maximum(high - inner, left + outer), np.minimum(low + inner, right - outer)
    poses[:, :3, 3] += turns[..., 1] * (first + (last - first) * rng.beta(3, 3, count))[:, None]
    grasps = Grasps(poses, openings)
    is_clear = _lowest(grasps, gripper) >= target.table + clearance - 1e-9
    return grasps.take(fits & (narrowest <= widest) & is_clear)


def straddled(target: Target, gripper: Gripper, grasps: Grasps) -> Array:
    """(N,) metres of what each has between its fingers, as far as that shows."""
    return np.asarray(np.ptp(ends_of(target, gripper, grasps.poses), axis=1))


def ends_of(target: Target, gripper: Gripper, poses: Array) -> Array:
    """(N, 2) metres along y at which that begins and ends, for (N, 4, 4) grasps."""
    size = 1.0, gripper.width, gripper.thickness
    return np.asarray(_spans(target.points, np.ascontiguousarray(poses), *size)[:, :2])


def nudged(
    grasps: Grasps, gripper: Gripper, floor: float, scale: float, rng: np.random.Generator
) -> Grasps:
    """Each a little changed at random, and over the height `floor`. It comes the same way."""
    changes = rng.normal(0, scale, (len(grasps.openings), len(_NUDGE))) * _NUDGE
    poses = grasps.poses @ from_xyz_rpy(changes[:, :3], changes[:, 3:4] * (0, 0, 1))
    moved = Grasps(poses, (grasps.openings + changes[:, 4]).clip(_NARROWEST, gripper.opening))
    poses[:, 2, 3] += np.maximum(floor - _lowest(moved, gripper), 0)
    return moved


def _lowest(grasps: Grasps, gripper: Gripper) -> Array:
    """(N,): the height of each hand's lowest corner."""
    up = grasps.poses[:, 2]
    x, y = np.abs(up[:, :2]).T
    fingers = x * gripper.width / 2 + y * (grasps.openings / 2 + gripper.thickness)
    palm = x * PALM + y * (gripper.opening / 2 + gripper.thickness) + up[:, 2] * gripper.depth
    return np.asarray(up[:, 3] - np.maximum(fingers, palm))


def _turns(anchors: Array, rng: np.random.Generator) -> Array:
    """(N, 3, 3) rotations of grasps at (N, 3) points."""
    count = len(anchors)
    tilts = rng.uniform(0, np.pi / 2, count) * (rng.random(count) > _UPRIGHT)
    # An arm of five joints can tilt its hand only away from its base, or towards it.
    outwards = np.arctan2(anchors[:, 1], anchors[:, 0])
    headings = np.where(rng.random(count) < 0.5, outwards, rng.uniform(-np.pi, np.pi, count))
    is_level = (tilts > 0) & (rng.random(count) < _LEVEL)
    rolls = np.where(is_level, rng.normal(0, 0.1, count), rng.uniform(-np.pi, np.pi, count))[
        :, None
    ]
    cos, sin = np.cos(headings), np.sin(headings)
    z = np.column_stack([np.sin(tilts) * cos, np.sin(tilts) * sin, -np.cos(tilts)])
    level = np.column_stack([-sin, cos, np.zeros(count)])
    y = np.cos(rolls) * level + np.sin(rolls) * np.cross(z, level)
    return np.stack([np.cross(y, z), y, z], axis=-1)


@finite_kernel
def _spans(points: Matrix, poses: Matrices, depth: float, width: float, thickness: float) -> Array:
    """(N, 4) metres along each grasp's y: the ends of what it straddles, and the nearest beyond.

    It straddles the points around its origin that leave no gap wide enough for a finger. A row is
    all zeros if there are too few, or if the palm would meet a point.
    """
    spans, counts = zeros((len(poses), 4), np.float64), zeros(_BINS, np.int64)
    room, middle = int((thickness + 3 * _SLACK) / _BIN) + 1, _BINS // 2
    for n in range(len(poses)):
        pose, is_blocked = poses[n], False
        for k in range(_BINS):
            counts[k] = 0
        for i in range(len(points)):
            a, b, c = (
                points[i, 0] - pose[0, 3],
                points[i, 1] - pose[1, 3],
                points[i, 2] - pose[2, 3],
            )
            x = abs(a * pose[0, 0] + b * pose[1, 0] + c * pose[2, 0])
            y = a * pose[0, 1] + b * pose[1, 1] + c * pose[2, 1]
            z = a * pose[0, 2] + b * pose[1, 2] + c * pose[2, 2]
            is_blocked |= x < PALM and abs(y) < 2 * PALM and z < _SLACK - depth
            if x < width / 2 + _SLACK and z < _SLACK:
                counts[min(max(int(y / _BIN + middle + 0.5), 0), _BINS - 1)] += 1
        total = 0
        for side in range(2):
            step, end, beyond = 2 * side - 1, middle, middle * side * 2 - side
            for away in range(side, middle):
                k = middle + step * away
                if counts[k] and abs(k - end) > room:
                    beyond = k
                    break
                end, total = k if counts[k] else end, total + counts[k]
            spans[n, side] = (end - middle + step / 2) * _BIN
            spans[n, 2 + side] = (beyond - middle - step / 2) * _BIN
        if is_blocked or total < _FEWEST:
            for k in range(4):
                spans[n, k] = 0.0
    return spans
