"""Whether two convex shapes keep a gap, by the algorithm of Gilbert, Johnson and Keerthi (GJK).

The answer is yes only once a plane that parts them has been found. So rounding, or a search that
does not settle, can only refuse shapes that are apart.
"""

import numpy as np

from manivid3d_core.kernels.lanes import (
    WIDTH,
    Pointer,
    inlined,
    largest,
    load,
    most,
    outlined,
    ramp,
    where,
)
from manivid3d_core.kernels.triples import Triple, cross, dot, minus, plus, scaled
from manivid3d_motion.collision.tables import BLOCK_SIZE, CYLINDER, FIRST, HIGH, KIND

_STEPS = 32  # only shapes within micrometres of the gap need more
_TINY = 1e-30  # keeps a division finite
_SETTLED = 1e-10  # metres by which a measured distance may be too long


@inlined
def triple(table: Pointer, at: int, stride: int) -> Triple:
    return np.float64(table[at]), np.float64(table[at + stride]), np.float64(table[at + 2 * stride])


@inlined
def _corner(nodes: Pointer, vertices: Pointer, node: int, towards: Triple) -> Triple:
    """The vertex of a hull that lies farthest in a direction."""
    x, y, z = towards
    at = first = int(nodes[node + FIRST])
    best, blocks = ramp() - 1e30, ramp() * 0
    block = blocks
    for _ in range(int(nodes[node + KIND])):
        along = load(vertices, at) * x + load(vertices, at + WIDTH) * y
        along = along + load(vertices, at + 2 * WIDTH) * z
        blocks, best = most(blocks, where(along - best, block)), most(best, along)
        at, block = at + BLOCK_SIZE, block + BLOCK_SIZE
    at = int(largest(where(best - largest(best), blocks + ramp())))
    return triple(vertices, first + at, WIDTH)


@inlined
def _farthest(nodes: Pointer, vertices: Pointer, node: int, towards: Triple) -> Triple:
    """The point of any leaf that lies farthest in a direction."""
    if nodes[node + KIND] > 0:
        return _corner(nodes, vertices, node, towards)
    x, y, z = towards
    low, high = triple(nodes, node, 1), triple(nodes, node + HIGH, 1)
    height = high[2] if z > 0 else low[2]
    if nodes[node + KIND] == CYLINDER:
        scale = high[0] / np.sqrt(x * x + y * y + _TINY)
        return x * scale, y * scale, height
    return high[0] if x > 0 else low[0], high[1] if y > 0 else low[1], height


@inlined
def _nearest(
    new: Triple, a: Triple, b: Triple, c: Triple, count: int
) -> tuple[Triple, Triple, Triple, int]:
    """The point nearest the origin in the hull of `new` and the first `count` of the others.

    Also returns the one or two others that it needs beside `new`, and how many those are.
    """
    best, least, first, second, kept, inside = new, dot(new, new), a, b, 0, 0
    for turn in range(count):
        u, v = minus(a, new), minus(b, new)
        uu, reach = dot(u, u), -dot(new, u)
        if 0 < reach < uu:
            point = plus(new, u, reach / uu)
            square = dot(point, point)
            if square < least:
                best, least, first, kept = point, square, a, 1
        if count == 3 or turn + 1 < count:
            normal = cross(u, v)
            area, height = dot(normal, normal), dot(normal, new)
            inside += height * dot(normal, minus(c, new)) < 0
            uv, other = dot(u, v), -dot(new, v)
            s, t = reach * dot(v, v) - other * uv, other * uu - reach * uv
            if s > 0 and t > 0 and s + t < area and height * height < least * area:
                best, least = scaled(normal, height / area), height * height / area
                first, second, kept = a, b, 2
        a, b, c = b, c, a
    if inside == 3:
        best = (0.0, 0.0, 0.0)
    return best, first, second, kept


@outlined
def apart(
    nodes: Pointer,
    vertices: Pointer,
    moving: int,
    other: int,
    poses: Pointer,
    lane: int,
    count: int,
    gap: float,
    plane: Pointer,
    measure: bool,
) -> bool:
    """Whether the hull of the node `moving`, at `count` poses, keeps a gap from the node `other`.

    Nodes are offsets into `nodes`. `poses` holds (3, 4, lanes) `other_from_moving`, from `lane` on.
    If so, `plane` receives a unit normal, and the level above which anything keeps that gap.
    If not, and with `measure`, `plane[3]` receives the distance, which is 0 for an overlap.
    """
    centre = scaled(plus(triple(nodes, moving, 1), triple(nodes, moving + HIGH, 1), 1.0), 0.5)
    point = triple(poses, lane + 3 * WIDTH, 4 * WIDTH)
    for axis in range(3):
        point = plus(point, triple(poses, lane + axis * WIDTH, 4 * WIDTH), centre[axis])
    low, high = triple(nodes, other, 1), triple(nodes, other + HIGH, 1)
    away = (
        point[0] - min(max(point[0], low[0]), high[0]),
        point[1] - min(max(point[1], low[1]), high[1]),
        point[2] - min(max(point[2], low[2]), high[2]) + 1e-9,
    )
    a = b = c = away
    corners = 0
    for _ in range(_STEPS):
        lowest = 1e30
        for at in range(lane, lane + count):
            x, y = triple(poses, at, 4 * WIDTH), triple(poses, at + WIDTH, 4 * WIDTH)
            z = triple(poses, at + 2 * WIDTH, 4 * WIDTH)
            own = _corner(nodes, vertices, moving, (-dot(x, away), -dot(y, away), -dot(z, away)))
            placed = plus(triple(poses, at + 3 * WIDTH, 4 * WIDTH), x, own[0])
            placed = plus(plus(placed, y, own[1]), z, own[2])
            along = dot(placed, away)
            if along < lowest:
                point, lowest = placed, along
        support = _farthest(nodes, vertices, other, away)
        new = minus(point, support)
        along = dot(new, away)
        if along > 0 and along * along > gap * gap * dot(away, away):
            away = scaled(away, 1 / np.sqrt(dot(away, away)))
            plane[0], plane[1], plane[2] = away
            plane[3] = dot(support, away) + gap
            return True
        if measure and corners:
            square = dot(away, away)
            if square - along <= _SETTLED * np.sqrt(square):
                break
        away, b, c, corners = _nearest(new, a, b, c, corners)
        a, corners = new, corners + 1
        if dot(away, away) <= (_SETTLED if measure else gap) ** 2:
            break
    plane[3] = np.sqrt(dot(away, away))
    return False
