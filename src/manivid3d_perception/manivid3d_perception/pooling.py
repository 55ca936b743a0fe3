"""Pooling and neighbour searches for point networks. Kernels find the winning points."""

import numpy as np
import torch
from torch import Tensor

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel


def ball_max(xyz: Tensor, values: Tensor, centres: int, radius: float) -> Tensor:
    """(B, centres, C): the greatest (B, N, C) values within `radius` of the first points."""
    if xyz.device.type != "cpu":
        outside = torch.cdist(xyz[:, :centres], xyz) > radius
        return values[:, None].masked_fill(outside[..., None], -torch.inf).amax(2)
    winners = _ball_winners(_array(xyz), _array(values), centres, radius)
    return values.gather(1, torch.from_numpy(winners).long())


def cloud_max(values: Tensor) -> Tensor:
    """(B, C): the greatest of (B, N, C) values; on a CPU, much quicker to train through."""
    if values.device.type != "cpu" or not values.requires_grad:
        return values.amax(1)
    return ball_max(torch.zeros(*values.shape[:2], 3), values, 1, 1.0)[:, 0]


def nearest_points(queries: Tensor, cloud: Tensor) -> Tensor:
    """(B, M, 3): for each of (B, M, 3) queries, its nearest point in the (B, N, 3) clouds."""
    if cloud.device.type != "cpu":
        nearest = torch.cdist(queries.detach(), cloud.detach()).argmin(2)
    else:
        nearest = torch.from_numpy(_nearest_indices(_array(queries), _array(cloud))).long()
    return cloud.gather(1, nearest[..., None].expand(-1, -1, 3))


def _array(tensor: Tensor) -> Array:
    return tensor.detach().float().contiguous().numpy()


@finite_kernel
def _ball_winners(clouds: Array, values: Array, centres: int, radius: float) -> Array:
    batch, total, channels = values.shape
    winners = np.zeros((batch, centres, channels), np.int32)
    best, squares = np.empty(channels, np.float32), np.empty(total, np.float32)
    members, limit = np.empty(total, np.int32), np.float32(radius * radius)
    for b in range(batch):
        xyz = clouds[b].T.copy()
        xs, ys, zs = xyz[0], xyz[1], xyz[2]
        for centre in range(centres):
            x, y, z, found, count = (
                xs[centre],
                ys[centre],
                zs[centre],
                winners[b, centre],
                np.uint64(0),
            )
            for i in range(total):
                squares[i] = (xs[i] - x) ** 2 + (ys[i] - y) ** 2 + (zs[i] - z) ** 2
            for i in range(total):
                members[count] = i
                count += np.uint64(squares[i] <= limit)
            for c in range(channels):
                best[c] = -1e30
            for member in members[: int(count)]:
                row = values[b, member]
                for c in range(channels):
                    found[c] = member if row[c] > best[c] else found[c]
                    best[c] = max(best[c], row[c])
    return winners


@finite_kernel
def _nearest_indices(queries: Array, clouds: Array) -> Array:
    nearest = np.empty(queries.shape[:2], np.int32)
    best = np.empty(queries.shape[1], np.float32)
    for b in range(len(queries)):
        xyz, found = queries[b].T.copy(), nearest[b]
        xs, ys, zs = xyz[0], xyz[1], xyz[2]
        for i in range(len(xs)):
            best[i] = 1e30
        for j in range(clouds.shape[1]):
            x, y, z = clouds[b, j, 0], clouds[b, j, 1], clouds[b, j, 2]
            for i in range(len(xs)):
                square = (xs[i] - x) ** 2 + (ys[i] - y) ** 2 + (zs[i] - z) ** 2
                found[i] = np.int32(j) if square < best[i] else found[i]
                best[i] = min(best[i], square)
    return nearest
