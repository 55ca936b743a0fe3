"""Pooling and neighbour searches for point networks. Kernels find the winning points."""

import torch
from torch import Tensor

from manivid3d_core.arrays import Array
from manivid3d_perception.stages.winners import ball_winners, nearest_indices


def ball_max(xyz: Tensor, values: Tensor, centres: int, radius: float) -> Tensor:
    """(B, centres, C): the greatest (B, N, C) values within `radius` of the first points."""
    if xyz.device.type != "cpu":
        outside = torch.cdist(xyz[:, :centres], xyz) > radius
        return values[:, None].masked_fill(outside[..., None], -torch.inf).amax(2)
    winners = ball_winners(_array(xyz.mT), _array(values), centres, radius)
    return values.gather(1, torch.from_numpy(winners).long())


def cloud_max(values: Tensor) -> Tensor:
    """(B, C): the greatest of (B, N, C) values; on a CPU, much quicker to train through."""
    if values.device.type != "cpu" or not values.requires_grad:
        return values.amax(1)
    return values.gather(1, cloud_winners(values)[:, None])[:, 0]


def cloud_winners(values: Tensor) -> Tensor:
    """(B, C): where the greatest of (B, N, C) values are."""
    if values.device.type != "cpu":
        return values.argmax(1)
    origin = _array(torch.zeros(len(values), 3, values.shape[1]))
    return torch.from_numpy(ball_winners(origin, _array(values), 1, 1.0)[:, 0]).long()


def nearest_points(queries: Tensor, cloud: Tensor) -> Tensor:
    """(B, M, 3): for each of (B, M, 3) queries, its nearest point in the (B, N, 3) clouds."""
    if cloud.device.type != "cpu":
        nearest = torch.cdist(queries.detach(), cloud.detach()).argmin(2)
    else:
        nearest = torch.from_numpy(nearest_indices(_array(queries.mT), _array(cloud))).long()
    return cloud.gather(1, nearest[..., None].expand(-1, -1, 3))


def _array(tensor: Tensor) -> Array:
    return tensor.detach().float().contiguous().numpy()
