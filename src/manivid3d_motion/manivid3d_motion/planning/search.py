"""RRT-Connect (Kuffner and LaValle, 2000), and the shortening of its path, in one kernel.

The trees grow by edges that are tested at eight configurations only. Once they meet, the edges of
that path get the full test, and one that fails it is cut off with all that grew from it.
"""

from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty
from manivid3d_core.kernels.lanes import (
    WIDTH,
    Pointer,
    address,
    inlined,
    largest,
    load,
    merged,
    most,
    ramp,
    short_loops,
    store,
    where,
)
from manivid3d_core.kernels.signatures import Matrix
from manivid3d_motion.collision.kernels import (
    ALL_LANES,
    Context,
    free_lanes,
    motion_free,
    pose_between,
    prepared,
)
from manivid3d_motion.collision.tables import Tables

MAX_NODES = 16384
"""In each tree. The search for the nearest node visits them all."""

_EXTENSION = 1.25  # radians; the longest edge towards a sample
_CONNECTION = 2.0  # radians; the longest edge towards the other tree
_DOMAIN = 3.0  # radians; a node that has been blocked ignores samples from farther away
_LOCAL_SHARE = 0.6  # of the samples are drawn near a node, which finds the way out of a shelf
_LOCAL_SPREAD = 1.5  # radians by which each joint of such a sample may differ from the node's
_CORNER = 0.1  # radians that a shortcut must save, since it may add a corner at which the arm stops
_FAR = 1e9  # a position from which no node is ever the nearest
_UNTESTED = 0
_FREE = 1
_CUT = 2


class _Trees(NamedTuple):
    """The start's tree has the first `MAX_NODES` nodes, and the goals' tree has the rest."""

    positions: Pointer
    """(blocks, joints, lanes): eight nodes to a block."""
    parents: Pointer
    """A root has none, and holds -1 less its row among the ends."""
    edges: Pointer
    """What is known of the edge from each node's parent."""
    domains: Pointer
    tops: Pointer
    """For each tree, the node that it will add next."""
    joints: int


@inlined
def _uniform(state: Array) -> float:
    """From 0 to 1, by Knuth's linear congruential generator."""
    state[0] = state[0] * 6364136223846793005 + 1442695040888963407
    return float((state[0] >> 40 & 0xFFFFFF) / 0x1000000)


@inlined
def _offset(trees: _Trees, node: int) -> int:
    """Of a node's first joint among the positions."""
    return (node & -WIDTH) * trees.joints + (node & (WIDTH - 1))


@inlined
def _read(trees: _Trees, node: int, out: Pointer) -> None:
    short_loops()
    for j in range(trees.joints):
        out[j] = trees.positions[_offset(trees, node) + j * WIDTH]


@inlined
def _add(trees: _Trees, side: int, parent: int, position: Pointer) -> int:
    short_loops()
    node = int(trees.tops[side])
    for j in range(trees.joints):
        if node % WIDTH == 0:
            store(trees.positions, _offset(trees, node) + j * WIDTH, ramp() + _FAR)
        trees.positions[_offset(trees, node) + j * WIDTH] = position[j]
    trees.parents[node], trees.domains[node] = parent, _FAR
    trees.edges[node], trees.tops[side] = _FREE if parent < 0 else _UNTESTED, node + 1
    return node


@inlined
def _nearest(trees: _Trees, side: int, point: Pointer) -> tuple[int, float]:
    short_loops()
    best, index = ramp() - 1e30, ramp()
    for first in range(side * MAX_NODES, int(trees.tops[side]), WIDTH):
        closeness = ramp() * 0
        for j in range(trees.joints):
            offset = load(trees.positions, first * trees.joints + j * WIDTH) - point[j]
            closeness = closeness - offset * offset
        index, best = most(index, where(closeness - best, ramp() + first)), most(best, closeness)
    top = largest(best)
    return int(largest(where(best - top, index))), np.sqrt(np.float64(-top))


@merged
def _seems_free(context: Context, start: Pointer, end: Pointer) -> bool:
    """By eight configurations. The end comes first, since it is the likeliest to touch."""
    pose_between(context, end, start, ramp() * (1 / WIDTH))
    return free_lanes(context, ALL_LANES, True) != 0


@merged
def _branch_free(context: Context, trees: _Trees, leaf: int, a: Pointer, b: Pointer) -> bool:
    """Test the edges from a root to a leaf in full, and cut off the first that fails."""
    while trees.edges[leaf] == _UNTESTED:
        node = leaf
        while trees.edges[int(trees.parents[node])] == _UNTESTED:
            node = int(trees.parents[node])
        _read(trees, int(trees.parents[node]), a)
        _read(trees, node, b)
        trees.edges[node] = _FREE if motion_free(context, a, b, 0) else _CUT
        if trees.edges[node] == _CUT:
            for later in range(node, int(trees.tops[node // MAX_NODES])):
                if later == node or trees.edges[int(trees.parents[later])] == _CUT:
                    trees.edges[later], trees.positions[_offset(trees, later)] = _CUT, _FAR
    return bool(trees.edges[leaf] == _FREE)


@merged
def _connect(
    context: Context, trees: _Trees, bounds: Matrix, samples: int, random: Array, work: Array
) -> tuple[int, int]:
    """The node of each tree at which they meet, or -1 for both."""
    target, near, new = address(work[0]), address(work[1]), address(work[2])
    side, aim = 1, 0  # While `aim` is a node, the tree of `side` grows towards it.
    while trees.tops[0] < MAX_NODES and trees.tops[1] < 2 * MAX_NODES:
        if aim >= 0:
            _read(trees, aim, target)
        elif samples > 0:
            samples, side = samples - 1, int(trees.tops[1] - MAX_NODES <= trees.tops[0])
            local, first = _uniform(random) < _LOCAL_SHARE, side * MAX_NODES
            _read(trees, first + int(_uniform(random) * (trees.tops[side] - first)), near)
            for j in range(trees.joints):
                low, high = bounds[0, j], bounds[1, j]
                if local and near[0] < _FAR:
                    low, high = (
                        max(low, near[j] - _LOCAL_SPREAD),
                        min(high, near[j] + _LOCAL_SPREAD),
                    )
                target[j] = low + _uniform(random) * (high - low)
        else:
            break
        parent, distance = _nearest(trees, side, target)
        if aim < 0 and distance > trees.domains[parent]:
            continue
        left = max(1 - (_EXTENSION if aim < 0 else _CONNECTION) / (distance + 1e-9), 0.0)
        _read(trees, parent, near)
        for j in range(trees.joints):
            new[j] = target[j] + (near[j] - target[j]) * left
        if not _seems_free(context, near, new):
            if aim < 0:
                trees.domains[parent] = _DOMAIN
            aim = -1
            continue
        node = _add(trees, side, parent, new)
        if aim < 0:
            side, aim = 1 - side, node
        elif left == 0:
            tree = 1  # The goal is more often in a tight place.
            while tree >= 0 and _branch_free(
                context, trees, node if tree == side else aim, near, new
            ):
                tree -= 1
            if tree < 0:
                return min(node, aim), max(node, aim)
            aim = -1
    return -1, -1


@inlined
def _depth(trees: _Trees, node: int) -> int:
    edges = 0
    while trees.parents[node] >= 0:
        edges, node = edges + 1, int(trees.parents[node])
    return edges


@inlined
def _distance(path: Array, a: int, b: int) -> float:
    short_loops()
    square = 0.0
    for j in range(path.shape[1]):
        square += (path[a, j] - path[b, j]) * (path[a, j] - path[b, j])
    return float(np.sqrt(square))


@inlined
def _copy(path: Array, source: int, target: int) -> None:
    short_loops()
    for j in range(path.shape[1]):
        path[target, j] = path[source, j]


@merged
def _is_free(context: Context, path: Array, a: int, b: int) -> bool:
    start, end = address(path[a]), address(path[b])
    return _seems_free(context, start, end) and motion_free(context, start, end, 0)


@merged
def _skip_corners(context: Context, path: Array, count: int) -> int:
    """Go from each corner to the last one that it can reach directly. Returns the new count."""
    kept, at = 0, 0
    while at < count - 1:
        to = count - 1
        while to > at + 1 and not _is_free(context, path, kept, to):
            to -= 1
        kept, at = kept + 1, to
        _copy(path, to, kept)
    return kept + 1


@merged
def _cut_across(context: Context, path: Array, count: int, random: Array) -> int:
    """Try a straight way between points on two edges. The last two rows are for those points."""
    first = int(_uniform(random) * (count - 2))
    last = first + 1 + int(_uniform(random) * (count - 2 - first))
    a, b = len(path) - 2, len(path) - 1
    for row, edge in ((a, first), (b, last)):
        share = _uniform(random)
        for j in range(path.shape[1]):
            path[row, j] = path[edge, j] + (path[edge + 1, j] - path[edge, j]) * share
    saving = _distance(path, a, first + 1) + _distance(path, last, b) - _distance(path, a, b)
    for edge in range(first + 1, last):
        saving += _distance(path, edge, edge + 1)
    if saving < _CORNER or not _is_free(context, path, a, b):
        return count
    shift = first + 2 - last
    for i in range(last + 1, count):
        row = count + last - i if shift > 0 else i
        _copy(path, row, row + shift)
    _copy(path, a, first + 1)
    _copy(path, b, first + 2)
    return count + shift


@finite_kernel
def search(
    tables: Tables, ends: Matrix, ranges: Matrix, samples: int, shortcuts: int, seed: int
) -> Array:
    """(N, joints): a path from the first of `ends` to any other, or no rows if none is found.

    Samples lie within (2, joints) `ranges`, widened to hold the ends. An end that is not free is
    passed over.
    """
    short_loops()
    joints, nodes = ends.shape[1], 2 * MAX_NODES
    context, memory = prepared(tables, joints)
    notes, work = empty((joints + 4) * nodes, np.float32), empty((3, joints), np.float32)
    parents, edges = address(notes[nodes:]), address(notes[2 * nodes :])
    domains, positions = address(notes[3 * nodes :]), address(notes[4 * nodes :])
    trees = _Trees(positions, parents, edges, domains, address(notes), joints)
    trees.tops[0], trees.tops[1] = 0, MAX_NODES
    bounds, random, end = empty((2, joints), np.float64), empty(1, np.int64), address(work)
    random[0] = seed
    for row in range(len(ends)):
        for j in range(joints):
            end[j] = ends[row, j]
            bounds[0, j] = min(bounds[0, j] if row else ranges[0, j], ends[row, j])
            bounds[1, j] = max(bounds[1, j] if row else ranges[1, j], ends[row, j])
        pose_between(context, end, end, ramp())
        if free_lanes(context, 1, True):
            _add(trees, min(row, 1), -1 - row, end)
    own = other = -1
    if trees.tops[0] > 0 and trees.tops[1] > MAX_NODES:
        own, other = _connect(context, trees, bounds, samples, random, work)
    if own < 0:
        return empty((0, joints), np.float64)
    middle = _depth(trees, own)
    count, node = middle + 1 + _depth(trees, other), own
    path = empty((count + shortcuts + 2, joints), np.float32)
    for side in range(2):
        node, row = other if side else own, middle
        while node >= 0:
            _read(trees, node, address(path[row]))
            node, row = int(parents[node]), row + 2 * side - 1
    for turn in range(shortcuts):
        if count > 2 and (turn == 0 or turn == shortcuts - 1):
            count = _skip_corners(context, path, count)
        elif count > 2:
            count = _cut_across(context, path, count, random)
    exact = empty((count, joints), np.float64)  # This undoes the rounding to float32.
    for j in range(joints):
        for row in range(1, count - 1):
            exact[row, j] = min(max(np.float64(path[row, j]), bounds[0, j]), bounds[1, j])
        exact[0, j], exact[count - 1, j] = ends[0, j], ends[-1 - node, j]
    memory[0] = notes[0] = 0  # A use keeps the arrays alive, which the pointers do not.
    return exact
