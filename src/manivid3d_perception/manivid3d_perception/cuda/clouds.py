"""Batches of clouds on the card. Only the card knows their sizes, so the host never waits."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numba import cuda
from torch import Tensor

from manivid3d_core.arrays import Array, Scalar, checked
from manivid3d_core.cuda import Kernel, check_tensor, device_function
from manivid3d_perception import frames

_ZERO = np.float32(0)


@dataclass(frozen=True)
class Clouds:
    """B clouds of up to N points each."""

    xyz: Tensor
    """(B, 3, N) float32 metres. Zeros follow each cloud's own points."""
    counts: Tensor
    """(B,) int32, none above N."""

    def __post_init__(self) -> None:
        check_tensor("the clouds", self.xyz, (None, 3, None))
        check_tensor("the counts", self.counts, (len(self.xyz),), torch.int32)

    def __len__(self) -> int:
        return len(self.xyz)

    @property
    def capacity(self) -> int:
        return self.xyz.shape[2]

    @property
    def filled(self) -> Tensor:
        """(B, N): which slots hold a point."""
        return torch.arange(self.capacity, device=self.xyz.device) < self.counts[:, None]

    def select(self, mask: Tensor, jitter: Tensor | None = None) -> "Clouds":
        """The points that a (B, N) mask picks, in their order.

        With (M,) `jitter` from 0 to 1, the capacity becomes M, and a cloud with more points than
        that keeps one from each of M equal runs.
        """
        check_tensor("the mask", mask, (len(self), self.capacity), torch.bool)
        jitter = self.xyz.new_zeros(self.capacity) if jitter is None else jitter
        check_tensor("the jitter", jitter, (None,))
        ranks = mask.cumsum(1, dtype=torch.int32)
        xyz = self.xyz.new_empty((len(self), 3, len(jitter)))
        _gather(len(self), len(jitter), self.xyz, ranks, jitter, xyz)
        return Clouds(xyz, ranks[:, -1].clamp(max=len(jitter)))

    def download(self) -> list[Array]:
        """Each cloud as an (n, 3) array. This waits for the card."""
        counts = self.counts.tolist()
        xyz = self.xyz[:, :, : max(counts)].cpu().numpy()
        return [cloud[:, :count].T for cloud, count in zip(xyz, counts, strict=True)]


def deproject(depth: Tensor, intrinsics: Array) -> Clouds:
    """One point per pixel of (B, H, W) images of metres along z, in the cameras' optical axes.

    The (3, 3) intrinsics serve all. A pixel without depth keeps its 0 or NaN as z.
    """
    check_tensor("depth", depth, (None, None, None))
    batch, height, width = depth.shape
    lens = tuple(checked("intrinsics", intrinsics, (3, 3)).flat)
    xyz = depth.reshape(batch, 1, -1) * _rays(lens, height, width, depth.device)
    return Clouds(xyz, depth.new_full((batch,), height * width, dtype=torch.int32))


@lru_cache(8)
def _rays(lens: tuple[float, ...], height: int, width: int, device: torch.device) -> Tensor:
    rays = frames.deproject(np.ones((height, width)), np.reshape(lens, (3, 3))).T
    return torch.tensor(np.ascontiguousarray(rays), device=device)  # waits: any stream may use it


@device_function
def point(xyz: Array, cloud: int, index: int) -> tuple[Scalar, Scalar, Scalar]:
    return xyz[cloud, 0, index], xyz[cloud, 1, index], xyz[cloud, 2, index]


@device_function
def squared_distance(xyz: Array, cloud: int, index: int, to: Scalar) -> Scalar:
    x, y, z = point(xyz, cloud, index)
    return (x - to[0]) * (x - to[0]) + (y - to[1]) * (y - to[1]) + (z - to[2]) * (z - to[2])


@Kernel
def _gather(xyz: Array, ranks: Array, jitter: Array, out: Array) -> None:
    cloud, last, slots = cuda.blockIdx.y, ranks.shape[1] - 1, len(jitter)
    total = int(ranks[cloud, last])
    for slot in range(cuda.grid(1), slots, cuda.gridsize(1)):
        x = y = z = _ZERO
        if slot < total:
            rank, low, high = slot, 0, last
            if total > slots:
                start, stop = slot * total // slots, (slot + 1) * total // slots
                rank = min(start + int(jitter[slot] * np.float32(stop - start)), stop - 1)
            while low < high:
                middle = (low + high) >> 1
                low, high = (low, middle) if ranks[cloud, middle] > rank else (middle + 1, high)
            x, y, z = point(xyz, cloud, low)
        out[cloud, 0, slot], out[cloud, 1, slot], out[cloud, 2, slot] = x, y, z
