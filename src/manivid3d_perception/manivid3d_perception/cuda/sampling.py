"""Twins of farthest-point sampling and percentile normalisation."""

import math

import numpy as np
import torch
from numba import cuda, float32
from torch import Tensor

from manivid3d_core.arrays import Array, Scalar
from manivid3d_core.cuda import THREADS, Kernel, check_tensor, device_function
from manivid3d_perception.cuda.clouds import Clouds, point, squared_distance
from manivid3d_perception.stages.sampling import _MIN_SCALE

_ZERO = np.float32(0)


def percentile_box(clouds: Clouds, percentile: float) -> tuple[Tensor, Tensor]:
    """The (B, 3) centres and (B,) half longest sides between a percentile and its mirror."""
    ordered = torch.where(clouds.filled[:, None], clouds.xyz, math.inf).sort(2).values
    last = (clouds.counts.double() - 1).clamp(min=0)[:, None, None].expand(-1, 3, 1)
    places = torch.cat([last * (percentile / 100), last * (1 - percentile / 100)], 2)
    below, above = ordered.gather(2, places.long()), ordered.gather(2, places.ceil().long())
    low, high = below.lerp(above, places.frac().float()).unbind(2)
    scales, empty = ((high - low).amax(1) / 2).clamp(min=_MIN_SCALE), clouds.counts == 0
    return torch.where(empty[:, None], 0.0, (low + high) / 2), torch.where(empty, 1.0, scales)


def farthest_points(clouds: Clouds, count: int, first: Tensor | None = None) -> Clouds:
    """Up to `count` points of each cloud, each the farthest from those before it.

    Sampling starts from the (B,) int32 indices `first`, or else from each cloud's first point.
    """
    first = torch.zeros_like(clouds.counts) if first is None else first
    check_tensor("the first indices", first, (len(clouds),), torch.int32)
    sample = Clouds(clouds.xyz.new_zeros((len(clouds), 3, count)), first.new_zeros(len(clouds)))
    gaps, groups = clouds.xyz.new_empty((len(clouds), clouds.capacity)), math.isqrt(THREADS)
    arguments = clouds.xyz, clouds.counts, first, groups, gaps, sample.xyz, sample.counts
    _farthest(len(clouds), 1, *arguments, shared=8 * (THREADS + groups))
    return sample


@Kernel
def _farthest(
    xyz: Array, counts: Array, first: Array, groups: int, gaps: Array, out: Array, sizes: Array
) -> None:
    """One block for each cloud. A thread owns every `threads`th point, and its gap to the sample.

    Each thread bids its widest gap, each group's leader takes the best of its threads' bids, and
    all read the leaders'. A barrier parts every write of a bid from its reads, before and after.
    All threads find the same winner, so they leave the loop together.
    """
    bids = cuda.shared.array(0, float32)  # pairs of a squared gap and its point, exact below 2²⁴
    cloud, thread, threads = cuda.blockIdx.y, cuda.threadIdx.x, cuda.blockDim.x
    count = counts[cloud]
    chosen = max(min(first[cloud], count - 1), 0)
    for step in range(min(count, out.shape[2])):
        here = point(xyz, cloud, chosen)
        if thread == 0:
            out[cloud, 0, step], out[cloud, 1, step], out[cloud, 2, step] = here
            sizes[cloud] = step + 1
        widest, owner, i = _ZERO, 0, int(thread)
        while i < count:
            gap = squared_distance(xyz, cloud, i, here)
            gaps[cloud, i] = gap = min(gap, gaps[cloud, i]) if step else gap
            if gap > widest:
                widest, owner = gap, i
            i += threads
        bids[2 * thread], bids[2 * thread + 1] = widest, np.float32(owner)
        cuda.syncthreads()
        if thread < groups:
            slot = threads + thread
            bids[2 * slot], bids[2 * slot + 1] = _best(bids, thread, threads, groups)
        cuda.syncthreads()
        widest, winner = _best(bids, threads, threads + groups, 1)
        if widest == _ZERO:  # only copies of chosen points are left
            break
        chosen = int(winner)


@device_function
def _best(bids: Array, start: int, stop: int, stride: int) -> tuple[Scalar, Scalar]:
    """The widest of some bids. The lower index wins a tie, so the block's size changes nothing."""
    widest, winner, slot = _ZERO, _ZERO, int(start)
    while slot < stop:
        gap, index = bids[2 * slot], bids[2 * slot + 1]
        if gap > widest or (gap == widest and index < winner):
            widest, winner = gap, index
        slot += stride
    return widest, winner
