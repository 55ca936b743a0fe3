"""The chance that a grasp lifts its object and holds it firmly.

The network sees the object from the grasp's own frame, so it knows no viewpoint and no arm.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty
from manivid3d_core.kernels.signatures import Matrices, Matrix, Vector
from manivid3d_core.storage import Format
from manivid3d_core.weights import load_weights, weights_of
from manivid3d_policy.pick.grasps import Grasps, Target
from manivid3d_policy.pick.gripper import LARGEST, SMALLEST, Gripper

GRASP_MODEL = Format("grasp-model")
FILE_NAME = "grasps.safetensors"

_NEAR, _FAR = 48, 16  # points from around the fingers, and from all of the object
_AROUND = 0.025  # metres from the space between the fingers within which a point is near
_UNIT = 0.03  # metres in one unit of the network's input
_VECTORS, _NUMBERS = 3, 8


class Sights(NamedTuple):
    """The network's input for N grasps, as float32. Lengths are in `_UNIT`s."""

    points: Array
    """(N, 64, 3) in the grasp's frame."""
    vectors: Array
    """(N, 3, 3) in that frame: up, the way to the camera, and the middle of the object."""
    numbers: Array
    """(N, 8): the opening and the grasp's height, and the gripper's, object's and noise's sizes."""

    @classmethod
    def of(cls, target: Target, gripper: Gripper, grasps: Grasps) -> "Sights":
        poses, points = grasps.poses, target.points
        _, depth, width, thickness = np.clip(gripper, SMALLEST, LARGEST).tolist()
        near = _neighbourhoods(points, poses, grasps.openings, depth)
        low, high = np.percentile(points, (2, 98), axis=0)
        middle, origins = (low + high) / 2, poses[:, :3, 3]
        ray = (target.eye - middle) / np.linalg.norm(target.eye - middle)
        vectors = np.stack(np.broadcast_arrays((0, 0, 1.0), ray, (middle - origins) / _UNIT), 1)
        across = 2 * np.percentile(np.hypot(*(points - middle).T[:2]), 95)
        sizes = depth, 3 * width, 3 * thickness, (high[2] - target.table) / 2, across / 2
        own = grasps.openings, (origins[:, 2] - target.table) / 2
        numbers = np.column_stack(np.broadcast_arrays(*own, *sizes, 5 * target.noise)) / _UNIT
        return cls(near, (vectors @ poses[:, :3, :3]).astype("f4"), numbers.astype("f4"))


class GraspModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.points = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 64), nn.ReLU())
        inputs = 3 * 64 + 3 * _VECTORS + _NUMBERS
        self.head = nn.Sequential(
            nn.Linear(inputs, 192), nn.ReLU(), nn.Linear(192, 128), nn.ReLU(), nn.Linear(128, 1)
        )

    def forward(self, points: Tensor, vectors: Tensor, numbers: Tensor) -> Tensor:
        """(N,) logits, from `Sights` as tensors."""
        to_finger = points[..., 1:2].abs() - numbers[:, None, :1] / 2
        features = self.points(torch.cat([points, 2 * to_finger], -1))
        near, far = features[:, :_NEAR], features[:, _NEAR:]
        pooled = near.max(1).values, near.mean(1), far.mean(1)
        logits: Tensor = self.head(torch.cat([*pooled, vectors.flatten(1), numbers], 1))
        return logits[:, 0]

    def chances(self, sights: Sights) -> Array:
        """(N,), from 0 to 1."""
        with torch.inference_mode():
            return np.asarray(self(*map(torch.from_numpy, sights)).sigmoid())

    def save(self, folder: Path, provenance: dict[str, Any]) -> None:
        GRASP_MODEL.write_tensors(folder / FILE_NAME, weights_of(self), {"provenance": provenance})

    @classmethod
    def load(cls, folder: Path | None = None) -> "GraspModel":
        """From a folder that `train pick` wrote, or else the shipped one."""
        model, path = cls(), (folder or Path(__file__).parent) / FILE_NAME
        load_weights(model, GRASP_MODEL.read_tensors(path)[0], path)
        return model


@finite_kernel
def _neighbourhoods(points: Matrix, poses: Matrices, openings: Vector, depth: float) -> Array:
    """`Sights.points`. Where too few are near, they repeat."""
    seen = empty((len(poses), _NEAR + _FAR, 3), np.float32)
    local = empty(3, np.float64)
    for n in range(len(poses)):
        pose, count = poses[n], 0
        for i in range(max(len(points), _FAR)):
            at = i % len(points)
            for axis in range(3):
                local[axis] = 0.0
                for k in range(3):
                    local[axis] += (points[at, k] - pose[k, 3]) * pose[k, axis]
            is_near = abs(local[0]) < _AROUND and abs(local[1]) < openings[n] / 2 + _AROUND
            is_near = is_near and -depth - _AROUND < local[2] < _AROUND and count < _NEAR
            for axis in range(3):
                if i < _FAR:
                    seen[n, _NEAR + i, axis] = local[axis] / _UNIT
                if is_near:
                    seen[n, count, axis] = local[axis] / _UNIT
            count += is_near
        for i in range(count, _NEAR):
            for axis in range(3):
                seen[n, i, axis] = seen[n, i % count if count else _NEAR, axis]
    return seen
