"""Each point's mean distance to its nearest neighbours, for eight points at a time."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels import lanes
from manivid3d_core.kernels.allocation import empty
from manivid3d_core.kernels.lanes import WIDTH, Lanes, Pointer, inlined, load, most, where
from manivid3d_core.kernels.signatures import (
    Floats,
    Floats2D,
    Integers,
    Integers32,
    Points,
)
from manivid3d_perception.stages.blocks import PADDING, build_blocks, extent, lowest_bit

_BLOCK = 32  # points in a block at most, so that one integer has a bit for each
_RUN = 32  # points in image order that share a box
_FIRST_REACH = 1.5  # a margin on the squared radius that is expected to hold the neighbours
_WIDENING = 2.5  # the factor on that squared radius, each time it holds too few
_INTERPOLATIONS = 6  # passes that guess the k-th distance from the counts; later ones bisect
_MAX_PASSES = 80  # more than bisection needs to exhaust a float32


def mean_distances(xyz: Array, counts: Array, k: int, tolerance: float) -> Array:
    """(N,) metres to the `k` nearest, itself included. A point counts as `counts` points.

    A mean may fall short by `tolerance` times the distance to the k-th.
    Each block gathers the points within a reach of it, and widens that until all are served.
    """
    return _mean_distances(*build_blocks(xyz, _BLOCK), counts, k, tolerance)


@finite_kernel
def _mean_distances(
    points: Points,
    order: Integers32,
    starts: Integers32,
    boxes: Floats2D,
    counts: Floats,
    k: int,
    tolerance: float,
) -> Array:
    total, room = len(order), points.shape[1]
    means, memory = empty(total, np.float32), empty((17, room), np.float32)
    for i in range(room):
        memory[0, i], memory[1, i], memory[2, i] = points[0, i], points[1, i], points[2, i]
    for i in range(total):
        memory[3, i] = counts[np.uint32(order[i])]
    cloud, near = lanes.address(memory), lanes.address(memory[4:])
    shares, squares = lanes.address(memory[8:]), lanes.address(memory[9:])
    found = lanes.scratch(8)
    for block in range(len(starts) - 1):
        start, stop, diagonal, held = starts[block], starts[block + 1], 0.0, 0.0
        for axis in range(3):
            diagonal += (boxes[3 + axis, block] - boxes[axis, block]) ** 2
        for i in range(np.uint64(start), np.uint64(stop)):
            held += memory[3, i]
        # From the squared radius that holds k points, were the block a square patch of surface.
        reach = max(_FIRST_REACH * diagonal * k / (6 * held), 1e-6)
        waiting = (1 << (stop - start)) - 1
        while waiting:
            count = _gather(cloud, room, starts, boxes, block, reach, near)
            for offset in range(0, stop - start, WIDTH):
                wanted = waiting >> offset & 0xFF
                if not wanted:
                    continue
                first = start + offset
                queries = (
                    load(cloud, first),
                    load(cloud, room + first),
                    load(cloud, 2 * room + first),
                )
                size = _measure(queries, near, 0, count, reach, squares, shares, 0)
                within = _count(squares, shares, size, lanes.ramp() * 0 + reach)
                served = wanted & lanes.passing(within - k)
                if served:
                    mean = _mean_of_smallest(
                        squares, shares, size, k, reach, within, served, tolerance
                    )
                    lanes.store(found, 0, mean)
                    for lane in range(WIDTH):
                        if served >> lane & 1:
                            means[np.uint32(order[first + lane])] = found[lane]
                    waiting ^= served << offset
            reach *= _WIDENING
    memory[0, 0] = 0  # the pointers into it do not keep it alive
    return means


@finite_kernel
def least_mean_distances(
    xyz: Points, counts: Floats, queries: Integers, k: int, radius: float
) -> Array:
    """As `mean_distances`, for a few indices, with points beyond `radius` counted as at it."""
    total, reach = len(counts), radius * radius
    memory = empty((13, total + PADDING), np.float32)
    near, shares = lanes.address(memory), lanes.address(memory[4:])
    squares, eight = lanes.address(memory[5:]), lanes.scratch(24)
    for i in range(total):
        near[4 * i], near[4 * i + 1], near[4 * i + 2] = xyz[0, i], xyz[1, i], xyz[2, i]
        near[4 * i + 3] = counts[i]
    boxes = empty((6, (total + _RUN - 1) // _RUN), np.float32)  # runs of an image are compact
    for run in range(boxes.shape[1]):
        for axis in range(3):
            limits = extent(xyz, axis, _RUN * run, min(_RUN * (run + 1), total))
            boxes[axis, run], boxes[3 + axis, run] = limits
    means = empty(len(queries) + WIDTH, np.float32)
    for first in range(0, len(queries), WIDTH):
        for i in range(3 * WIDTH):
            eight[i] = xyz[i // WIDTH, queries[min(first + i % WIDTH, len(queries) - 1)]]
        x, y, z = load(eight, 0), load(eight, WIDTH), load(eight, 2 * WIDTH)
        size = 0
        for run in range(boxes.shape[1]):
            a = most(most(boxes[0, run] - x, x - boxes[3, run]), 0)
            b = most(most(boxes[1, run] - y, y - boxes[4, run]), 0)
            c = most(most(boxes[2, run] - z, z - boxes[5, run]), 0)
            if lanes.passing(reach - a * a - b * b - c * c):
                start, stop = _RUN * run, min(_RUN * (run + 1), total)
                size = _measure((x, y, z), near, start, stop, reach, squares, shares, size)
        within = _count(squares, shares, size, lanes.ramp() * 0 + reach)
        mean = _mean_of_smallest(squares, shares, size, k, reach, within, 0xFF, 0.02)
        lanes.store(lanes.address(means), first, mean)
    memory[0, 0] = 0  # the pointers into it do not keep it alive
    return means[: len(queries)]


@inlined
def _gather(
    cloud: Pointer, row: int, starts: Array, boxes: Array, block: int, reach: float, near: Pointer
) -> int:
    """List x, y, z and weight of the points within a squared distance of a block's box."""
    x0, y0, z0 = boxes[0, block], boxes[1, block], boxes[2, block]
    x1, y1, z1 = boxes[3, block], boxes[4, block], boxes[5, block]
    box, blocks, count = lanes.address(boxes), boxes.shape[1], 0
    for base in range(0, blocks, WIDTH):
        a = most(most(x0 - load(box, 3 * blocks + base), load(box, base) - x1), 0)
        b = most(most(y0 - load(box, 4 * blocks + base), load(box, blocks + base) - y1), 0)
        c = most(most(z0 - load(box, 5 * blocks + base), load(box, 2 * blocks + base) - z1), 0)
        close = lanes.passing(reach - a * a - b * b - c * c)
        while close:
            other, close = np.uint64(base + lowest_bit(close)), close & (close - 1)
            start, stop, inside = starts[other], starts[other + np.uint64(1)], 0
            for i in range(start, stop, WIDTH):
                x, y, z = load(cloud, i), load(cloud, row + i), load(cloud, 2 * row + i)
                a, b = most(most(x0 - x, x - x1), 0), most(most(y0 - y, y - y1), 0)
                c = most(most(z0 - z, z - z1), 0)
                inside |= lanes.passing(reach - a * a - b * b - c * c) << (i - start)
            inside &= (1 << (stop - start)) - 1
            while inside:
                i, inside = start + lowest_bit(inside), inside & (inside - 1)
                for field in range(4):
                    near[4 * count + field] = cloud[field * row + i]
                count += 1
    return count


@inlined
def _measure(
    queries: tuple[Lanes, ...],
    near: Pointer,
    start: int,
    stop: int,
    reach: float,
    squares: Pointer,
    shares: Pointer,
    size: int,
) -> int:
    """Add to the list the squared distances from eight points to those within reach of any."""
    x, y, z = queries
    for i in range(4 * start, 4 * stop, 4):
        a, b, c = x - near[i], y - near[i + 1], z - near[i + 2]
        square = a * a + b * b + c * c
        lanes.store(squares, WIDTH * size, square)
        shares[size] = near[i + 3]
        size += lanes.passing(reach - square) != 0
    return size


@inlined
def _count(squares: Pointer, shares: Pointer, size: int, level: Lanes) -> Lanes:
    """How much of the list is at or under each lane's level."""
    count = level * 0
    for spare in range(size, size + 3):  # it is read in fours
        lanes.store(squares, WIDTH * spare, level)
        shares[spare] = 0
    for i in range(0, size, 4):
        a = where(level - load(squares, WIDTH * i), shares[i])
        b = where(level - load(squares, WIDTH * (i + 1)), shares[i + 1])
        c = where(level - load(squares, WIDTH * (i + 2)), shares[i + 2])
        d = where(level - load(squares, WIDTH * (i + 3)), shares[i + 3])
        count = count + ((a + b) + (c + d))
    return count


@inlined
def _mean_of_smallest(
    squares: Pointer,
    shares: Pointer,
    size: int,
    k: int,
    reach: float,
    above: Lanes,
    served: int,
    tolerance: float,
) -> Lanes:
    """The mean root of the k smallest squares, of which `above` are within `reach`.

    That mean is the peak of t - Σ max(t - distance, 0) / k, which is concave in t and flat at the
    k-th distance. So a few counts bracket t well enough, and counting vectorises as sorting cannot.
    """
    low = below = above * 0
    high = low + reach
    for attempt in range(_MAX_PASSES):
        error = lanes.least(above - k, k - below) * (high - low)
        if not served & ~lanes.passing((high + 1e-10) * (tolerance * k) - error):
            break
        # On a surface the count grows in line with the squared distance.
        share = lanes.least(most((k + 0.25 - below) / most(above - below, 1), 0.1), 0.9)
        level = low + (high - low) * (share if attempt < _INTERPOLATIONS else share * 0 + 0.5)
        count = _count(squares, shares, size, level)
        enough, short = count - k, k - 0.5 - count
        low, below = most(low, where(short, level)), most(below, where(short, count))
        high = where(enough, level) + where(short, high)
        above = where(enough, count) + where(short, above)
    edge = lanes.sqrt(most(low, where(2 * k - above - below, high)))
    shortfall = edge * 0
    for i in range(size):
        shortfall = shortfall + most(edge - lanes.sqrt(load(squares, WIDTH * i)), 0) * shares[i]
    return most(edge - shortfall / k, 0)
