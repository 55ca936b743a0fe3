"""The rigid warp of a voxel grid (Eq. 4), and Umeyama's alignment.

A grid's coordinates run from -1 to 1: x along its width, y down its height and z into its depth.
A pose is (α, β, γ, x, y, z): radians about the fixed x, y and z axes in that order, then a shift.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from manivid3d_core.arrays import Array


def rotations(poses: Tensor) -> Tensor:
    """(B, 3, 3) of (B, 6)."""
    (cx, cy, cz), (sx, sy, sz) = poses[:, :3].cos().T, poses[:, :3].sin().T
    entries = (
        *(cz * cy, cz * sy * sx - sz * cx, cz * sy * cx + sz * sx),
        *(sz * cy, sz * sy * sx + cz * cx, sz * sy * cx - cz * sx),
        *(-sy, cy * sx, cy * cx),
    )
    return torch.stack(entries, 1).view(-1, 3, 3)


def inverses(poses: Tensor) -> Tensor:
    """(B, 3, 4): the maps that take Rp + t back to p."""
    back = rotations(poses).mT
    return torch.cat([back, -back @ poses[:, 3:, None]], 2)


def warped(voxels: Tensor, poses: Tensor) -> Tensor:
    """(B, C, D, H, W), with what was at p now at Rp + t. What comes from outside is zero."""
    with torch.autocast(voxels.device.type, enabled=False):
        grid = functional.affine_grid(inverses(poses.float()), list(voxels.shape), False)
        return functional.grid_sample(voxels.float(), grid, align_corners=False)


def umeyama(source: Array, target: Array) -> tuple[float, Array, Array]:
    """The scale, rotation and shift that take (N, 3) `source` nearest to `target`."""
    ours, theirs = source - source.mean(0), target - target.mean(0)
    left, values, right = np.linalg.svd(theirs.T @ ours)
    signs = np.array([1, 1, np.sign(np.linalg.det(left @ right))])  # never a reflection
    rotation, spread = (left * signs) @ right, float(np.square(ours).sum())
    scale = float(values @ signs) / spread if spread else 0.0
    return scale, rotation, target.mean(0) - scale * rotation @ source.mean(0)
