"""Cuts out of a room the things that may be the robot, so that ViewNet sees one at a time."""

from collections.abc import Iterator

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_perception.frames import columns
from manivid3d_perception.preprocess import Summary
from manivid3d_perception.stages.clusters import clusters
from manivid3d_perception.stages.outliers import has_neighbours
from manivid3d_perception.stages.sampling import farthest_points, percentile_box

_POINTS = 4000  # the most that are clustered
_MIN_POINTS = 32  # in a cluster that may be the robot
_FOOT = 0.025  # metres over the plane; lower things would join everything up
_CELL = 0.05  # of the robot's size: the side of a cell, by which points are clustered
_LOWEST = 0.25  # of the robot's size: the least height of a thing that may be the robot
_TALLEST = 1.6  # of the robot's size: the height above which points are ignored
_SPREAD = 0.8  # of the robot's size: how far apart the pieces of a partly hidden arm may lie


def robot_regions(dense: Array, plane: Array, size: float, points: int) -> Iterator[Summary]:
    """Samples of the tall things on a plane, the most prominent first. `size` is the robot's."""
    xyz = columns(dense)
    height = plane[:3] @ xyz + plane[3]
    chosen = np.flatnonzero((height > _FOOT) & (height < _TALLEST * size))
    chosen = chosen[:: max(-(-len(chosen) // _POINTS), 1)]
    xyz, height = xyz.take(chosen, axis=1), height[chosen]
    solid = has_neighbours(xyz, 4, _CELL * size * 0.7)  # flying pixels would bridge the gaps
    xyz, height = xyz.compress(solid, axis=1), height[solid]
    labels, count = clusters(xyz, _CELL * size)
    sizes, tops = np.bincount(labels, minlength=count), np.zeros(count)
    np.maximum.at(tops, labels, height)
    centres = np.array([np.bincount(labels, row, count) for row in xyz]) / np.maximum(sizes, 1)
    prominence = np.sqrt(sizes) * np.exp(-np.square(centres[:2] / centres[2]).sum(0) / 0.15)
    prominence *= np.minimum(tops / size, 0.7) * np.where(tops > 0.95 * _TALLEST * size, 0.2, 1)
    open_ = (sizes >= _MIN_POINTS) & (tops > _LOWEST * size)
    for label in np.argsort(-prominence):
        if open_[label]:
            # Something in front may have cut the arm in pieces.
            near = np.linalg.norm(centres - centres[:, label, None], axis=0) < _SPREAD * size
            pieces = near & (tops > 0.5 * tops[label]) & (sizes >= _MIN_POINTS // 2)
            part = xyz.compress(pieces[labels], axis=1)
            centre, scale = percentile_box(part, 5.0)
            sample = part.take(farthest_points(part, points), axis=1).T
            yield Summary(((sample - centre) / scale).astype(np.float32), centre, scale)
