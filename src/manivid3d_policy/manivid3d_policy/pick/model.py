"""The chance that a grasp lifts its object and holds it firmly.

The network sees the object from the grasp's own frame, so it knows no viewpoint and no arm.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor, nn

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_core.kernels.signatures import Matrices, Matrix, Vector
from manivid3d_policy.pick.grasps import Grasps, Target, weight_of
from manivid3d_policy.pick.gripper import LARGEST, SMALLEST, Gripper

_NEAR, _BESIDE, _FAR = 32, 8, 16  # points: from around the fingers, of other things, and of all
_AROUND = 0.025  # metres from the space between the fingers within which a point is near
_UNIT = 0.03  # metres in one unit of the network's input
_ACROSS, _ALONG = 5, 8  # cells of a finger's face, along x and along z
_CELL = 0.008  # metres along each side of one
_PAST = 0.006  # metres behind a finger's face within which a point is still in its way
_CLOSE = 0.015  # metres of a gap at which it matters less and less
_NO_GAP = 1.5  # what a cell holds that faces no point
_VECTORS, _NUMBERS = 4, 8


class Sights(NamedTuple):
    """The network's input for N grasps, as float32. Lengths are in `_UNIT`s."""

    points: Array
    """(N, 56, 3) in the grasp's frame. Zeros stand in for other things' where none is near."""
    gaps: Array
    """(N, 2, 5, 8): from each cell of each finger's face to the first point that it would meet.

    So few `points` miss the very edges, which decide whether a wide thing fits.
    """
    vectors: Array
    """(N, 4, 3) in that frame: up, the way to the camera, the object's middle and its weight's."""
    numbers: Array
    """(N, 8): the opening and the grasp's height, and the gripper's, object's and noise's sizes."""

    @classmethod
    def of(cls, target: Target, gripper: Gripper, grasps: Grasps) -> "Sights":
        poses, points = np.ascontiguousarray(grasps.poses), target.points
        _, depth, width, thickness = np.clip(gripper, SMALLEST, LARGEST).tolist()
        both = np.vstack([points, target.others])
        near = _neighbourhoods(both, len(points), poses, grasps.openings, depth, thickness)
        low, high = np.percentile(points, (2, 98), axis=0)
        middle, origins = (low + high) / 2, poses[:, :3, 3]
        ray = (target.eye - middle) / np.linalg.norm(target.eye - middle)
        weight = np.append(weight_of(target), (high[2] + target.table) / 2)
        places = ((each - origins) / _UNIT for each in (middle, weight))
        vectors = np.stack(np.broadcast_arrays((0, 0, 1.0), ray, *places), 1)
        across = 2 * np.percentile(np.hypot(*(points - middle).T[:2]), 95)
        sizes = depth, 3 * width, 3 * thickness, (high[2] - target.table) / 2, across / 2
        own = grasps.openings, (origins[:, 2] - target.table) / 2
        numbers = np.column_stack(np.broadcast_arrays(*own, *sizes, 5 * target.noise)) / _UNIT
        return cls(*near, (vectors @ poses[:, :3, :3]).astype("f4"), numbers.astype("f4"))


class GraspModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.points = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 48), nn.ReLU())
        inputs = 4 * 48 + 2 * _ACROSS * _ALONG + 3 * _VECTORS + _NUMBERS
        self.head = nn.Sequential(
            nn.Linear(inputs, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 1)
        )
        self.calibration = nn.Parameter(torch.tensor([1.0, 0.0]), requires_grad=False)
        """The slope and the offset with which `calibrated` takes a logit."""

    def forward(self, points: Tensor, gaps: Tensor, vectors: Tensor, numbers: Tensor) -> Tensor:
        """(N,) logits, from `Sights` as tensors."""
        to_finger = points[..., 1:2].abs() - numbers[:, None, :1] / 2
        features = self.points(torch.cat([points, 2 * to_finger], -1))
        near, beside, far = features.split([_NEAR, _BESIDE, _FAR], 1)
        pooled = near.max(1).values, near.mean(1), beside.mean(1), far.mean(1)
        inputs = torch.cat([*pooled, gaps.flatten(1) - 1, vectors.flatten(1), numbers], 1)
        logits: Tensor = self.head(inputs)
        return logits[:, 0]

    def chances(self, target: Target, gripper: Gripper, grasps: Grasps) -> Array:
        """(N,), from 0 to 1."""
        with torch.inference_mode():
            sights = map(torch.from_numpy, Sights.of(target, gripper, grasps))
            return np.asarray(self(*sights).sigmoid())

    def calibrated(self, chance: float) -> float:
        """For the best grasp of a search, which is so partly because the network overrates it."""
        slope, offset = self.calibration.tolist()
        return float(expit(slope * logit(np.clip(chance, 1e-6, 1 - 1e-6)) + offset))


@finite_kernel
def _neighbourhoods(
    points: Matrix, own: int, poses: Matrices, openings: Vector, depth: float, thickness: float
) -> tuple[Array, Array]:
    """`Sights.points` and `gaps`. The first `own` points are the object's. Too few repeat."""
    seen = zeros((len(poses), _NEAR + _BESIDE + _FAR, 3), np.float32)
    gaps = empty((len(poses), 2, _ACROSS, _ALONG), np.float32)
    flat, counts = gaps.reshape(-1), zeros(2, np.int64)
    for k in range(len(flat)):
        flat[k] = _NO_GAP
    for n in range(len(poses)):
        pose, half = poses[n], openings[n] / 2
        counts[0] = counts[1] = 0
        for i in range(len(points) + _FAR):
            at = i if i < len(points) else (i - len(points)) % own
            a = points[at, 0] - pose[0, 3]
            b = points[at, 1] - pose[1, 3]
            c = points[at, 2] - pose[2, 3]
            x = a * pose[0, 0] + b * pose[1, 0] + c * pose[2, 0]
            y = a * pose[0, 1] + b * pose[1, 1] + c * pose[2, 1]
            z = a * pose[0, 2] + b * pose[1, 2] + c * pose[2, 2]
            slot = _NEAR + _BESIDE + i - len(points)
            if i < len(points):
                if (
                    abs(x) > _AROUND
                    or abs(y) > half + _AROUND
                    or not -depth - _AROUND < z < _AROUND
                ):
                    continue
                across, along = x / _CELL + _ACROSS / 2, 1 - z / _CELL
                if (
                    0 <= across < _ACROSS
                    and 0 <= along < _ALONG
                    and abs(y) < half + thickness + _PAST
                ):
                    for side in range(2):
                        gap = half - (2 * side - 1) * y
                        cell = n, side, int(across), int(along)
                        gaps[cell] = min(gaps[cell], gap / (abs(gap) + _CLOSE))
                other = int(i >= own)
                if counts[other] == (_BESIDE if other else _NEAR):
                    continue
                slot = _NEAR * other + counts[other]
                counts[other] += 1
            seen[n, slot, 0], seen[n, slot, 1], seen[n, slot, 2] = x / _UNIT, y / _UNIT, z / _UNIT
        for i in range(counts[0], _NEAR):
            for axis in range(3):
                seen[n, i, axis] = seen[n, i % counts[0] if counts[0] else _NEAR + _BESIDE, axis]
    return seen, gaps
