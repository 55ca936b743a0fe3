"""The triangle rasteriser.

Eight triangles at a time are projected, culled and turned into edge equations. Most cover a pixel
or two, and are tested side by side; larger ones are filled one by one, eight pixels at a time.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from manivid3d_core.arrays import Scalar
from manivid3d_core.kernels.lanes import (
    WIDTH,
    Lanes,
    Pointer,
    absolute,
    ceil,
    floor,
    inlined,
    least,
    load,
    lowest_bit,
    most,
    passing,
    ramp,
    scratch,
    store,
)
from manivid3d_core.kernels.triples import Triple, cross, dot, plus, scaled
from manivid3d_description.render.canvas import (
    NEAR,
    Canvas,
    Form,
    Window,
    at,
    paint,
    run_start,
    single,
)

Row: TypeAlias = tuple[Scalar, Scalar, Scalar, Scalar]
Projection: TypeAlias = tuple[Row, Row, Row]
"""The 3×4 matrix that takes a vertex to (u·z, v·z, z)."""

_BLOCK = 9 * WIDTH
_SEAM = 1e-3  # pixels by which triangles overlap, so that rounding opens no crack between them
_NO_AREA = 1e-9
_SMALL = 4  # pixels each way
_SCRATCH = (17 + 2 * _SMALL) * WIDTH


class _Setup(NamedTuple):
    """One triangle, or eight. Pixels count from `left` and `top`, so that float32 is enough."""

    edges: tuple[Form, Form, Form]
    plane: Form
    limits: Triple
    """The greatest inverse depth that is drawn, and the last column and row."""
    left: Lanes
    top: Lanes


@inlined
def rasterise(
    blocks: Pointer, first: int, end: int, projection: Projection, window: Window, canvas: Canvas
) -> None:
    """Draw some blocks of `Triangles`, all of which lie in `window`."""
    spare = scratch(_SCRATCH)
    for start in range(first * _BLOCK, end * _BLOCK, _BLOCK):
        u0, v0, w0, z0 = _project(blocks, start, projection)
        u1, v1, w1, z1 = _project(blocks, start + 3 * WIDTH, projection)
        u2, v2, w2, z2 = _project(blocks, start + 6 * WIDTH, projection)
        ahead = passing(least(least(z0, z1), z2) - NEAR)
        crossing = passing(most(most(z0, z1), z2) - NEAR) & ~ahead
        area = (u2 - u0) * (v1 - v0) - (u1 - u0) * (v2 - v0)  # doubled; positive from the front
        drawn = ahead & passing(area - _NO_AREA)
        if drawn:
            setup = _set_up((u0, u1, u2), (v0, v1, v2), (w0, w1, w2), area, window)
            _, right, bottom = setup.limits
            drawn &= passing(least(right, bottom))
            small = drawn & passing(_SMALL - 1 - most(right, bottom))
            _spill(setup, spare)
            _dot_in(setup, small, 0, spare, canvas)
            tall = small & passing(bottom - 2)
            if tall:
                _dot_in(setup, tall, 2, spare, canvas)
            large = drawn & ~small
            while large:
                _fill(_lane(spare, lowest_bit(large)), canvas)
                large &= large - 1
        while crossing:
            _fill_crossing(blocks, start + lowest_bit(crossing), projection, window, canvas)
            crossing &= crossing - 1


@inlined
def _set_up(u: Triple, v: Triple, w: Triple, area: Lanes, window: Window) -> _Setup:
    left = most(ceil(least(least(u[0], u[1]), u[2]) - _SEAM), window[0])
    right = least(floor(most(most(u[0], u[1]), u[2]) + _SEAM), window[1])
    top = most(ceil(least(least(v[0], v[1]), v[2]) - _SEAM), window[2])
    bottom = least(floor(most(most(v[0], v[1]), v[2]) + _SEAM), window[3])
    a, b, c = (u[0] - left, v[0] - top), (u[1] - left, v[1] - top), (u[2] - left, v[2] - top)
    edges = _edge(b, c), _edge(c, a), _edge(a, b)
    inverse = 1 / most(area, _NO_AREA)
    du, dv, _ = plus(scaled(edges[1], (w[1] - w[0]) * inverse), edges[2], (w[2] - w[0]) * inverse)
    # A sliver's plane is ill defined, so it may not come nearer than its corners.
    limits = most(most(w[0], w[1]), w[2]) * 1.0001, right - left, bottom - top
    return _Setup(edges, (du, dv, w[0] - du * a[0] - dv * a[1]), limits, left, top)


@inlined
def _cover(setup: _Setup, u: Lanes, v: Lanes) -> tuple[Lanes, Lanes]:
    """A test that is at least zero where a pixel is drawn, and the pixel's inverse depth."""
    (a, b, c), (nearest, right, _), w = setup.edges, setup.limits, at(setup.plane, u, v)
    inside = least(least(at(a, u, v), at(b, u, v)), least(at(c, u, v), nearest - w))
    return least(inside, right - u), w


@inlined
def _dot_in(setup: _Setup, lanes: int, first_row: int, spare: Pointer, canvas: Canvas) -> None:
    """Two rows of small triangles, one to a lane: a loop for each would be mispredicted."""
    (pixels, width, _), hits = canvas, 0
    for row in range(2):
        v = np.float32(first_row + row)
        within = lanes & passing(setup.limits[2] - v)
        for column in range(_SMALL):
            test, w = _cover(setup, np.float32(column), v)
            store(spare, (17 + row * _SMALL + column) * WIDTH, w)
            hits |= (within & passing(test)) << (row * _SMALL + column) * WIDTH
    while hits:
        hit = lowest_bit(hits)
        lane, place = hit & WIDTH - 1, hit // WIDTH
        row = int(spare[16 * WIDTH + lane]) + first_row + place // _SMALL
        index = row * width + int(spare[15 * WIDTH + lane]) + place % _SMALL
        pixels[index] = max(pixels[index], spare[17 * WIDTH + hit])
        hits &= hits - 1


@inlined
def _fill(setup: _Setup, canvas: Canvas) -> None:
    """One triangle, one pixel to a lane."""
    left, top = int(setup.left), int(setup.top)
    # Runs start at the triangle, not at a multiple of eight: most triangles then need only one.
    start, right, bottom = left, left + int(setup.limits[1]), top + int(setup.limits[2])
    while start <= right:
        column = run_start(canvas, start)
        u, v, row = ramp() + (column - left), ramp() * 0, top
        while row <= bottom:
            test, w = _cover(setup, u, v)
            paint(canvas, column, row, least(test, u), w)
            v, row = v + 1, row + 1
        start += WIDTH


@inlined
def _fill_crossing(
    blocks: Pointer, start: int, projection: Projection, window: Window, canvas: Canvas
) -> None:
    """One triangle that crosses the near plane.

    In homogeneous coordinates its edges need no projected corners, and the limit on inverse depth
    clips it pixel by pixel.
    """
    a = _corner(blocks, start, projection, window)
    b = _corner(blocks, start + 3 * WIDTH, projection, window)
    c = _corner(blocks, start + 6 * WIDTH, projection, window)
    p, q, r = cross(c, b), cross(a, c), cross(b, a)
    volume = dot(a, p)  # positive from the front
    if volume > _NO_AREA:
        plane = single(scaled(plus(plus(p, q, 1.0), r, 1.0), 1 / volume))
        limits = single((1 / NEAR, window[1] - window[0], window[3] - window[2]))
        edges = single(p), single(q), single(r)
        _fill(_Setup(edges, plane, limits, window[0], window[2]), canvas)


@inlined
def _project(blocks: Pointer, start: int, m: Projection) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Column, row, inverse depth and depth of one corner of each of a block's triangles."""
    x, y, z = load(blocks, start), load(blocks, start + WIDTH), load(blocks, start + 2 * WIDTH)
    depth = _apply(m[2], x, y, z)
    w = 1 / most(depth, NEAR)
    return _apply(m[0], x, y, z) * w, _apply(m[1], x, y, z) * w, w, depth


@inlined
def _corner(blocks: Pointer, start: int, m: Projection, window: Window) -> Triple:
    """One corner in float64 homogeneous coordinates, measured from the window's corner."""
    x, y, z = scaled((blocks[start], blocks[start + WIDTH], blocks[start + 2 * WIDTH]), 1.0)
    depth = _apply(m[2], x, y, z)
    return (
        _apply(m[0], x, y, z) - window[0] * depth,
        _apply(m[1], x, y, z) - window[2] * depth,
        depth,
    )


@inlined
def _apply(row: Row, x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    return row[0] * x + (row[1] * y + (row[2] * z + row[3]))


@inlined
def _edge(p: tuple[Lanes, Lanes], q: tuple[Lanes, Lanes]) -> Form:
    """The form that is positive on the triangle's side of the edge from p to q."""
    a, b = q[1] - p[1], p[0] - q[0]
    return a, b, _SEAM * (absolute(a) + absolute(b)) - a * p[0] - b * p[1]


@inlined
def _spill(setup: _Setup, spare: Pointer) -> None:
    """Lay the 17 numbers of each triangle out in memory, where `_lane` can pick one's."""
    a, b, c = setup.edges
    values = a + b + c + setup.plane + setup.limits + (setup.left, setup.top)
    for field in range(17):
        store(spare, field * WIDTH, values[field])


@inlined
def _lane(spare: Pointer, lane: int) -> _Setup:
    edges = _three(spare, 0, lane), _three(spare, 3, lane), _three(spare, 6, lane)
    left, top = spare[15 * WIDTH + lane], spare[16 * WIDTH + lane]
    return _Setup(edges, _three(spare, 9, lane), _three(spare, 12, lane), left, top)


@inlined
def _three(spare: Pointer, field: int, lane: int) -> Triple:
    index = field * WIDTH + lane
    return spare[index], spare[index + WIDTH], spare[index + 2 * WIDTH]
