"""Exact ray casting of the unit box, cylinder and sphere, eight pixels at a time.

A ray is at `origin + direction / w` at inverse depth w. Each face or round wall of a convex solid
bounds w from above (the ray enters) or from below (it leaves), and the ray hits if any w is left.
"""

from typing import TypeAlias

import numpy as np

from manivid3d_core.arrays import Scalar
from manivid3d_core.kernels.lanes import WIDTH, Lanes, inlined, least, most, ramp, sqrt
from manivid3d_core.kernels.triples import Triple, minus, scaled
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
from manivid3d_description.solids import BOX, CYLINDER

Slab: TypeAlias = tuple[Form, Form, Form]
Rows: TypeAlias = tuple[Scalar, Scalar]

_UNBOUNDED = 1e9  # an inverse depth that is nearer than any surface
_TINY = 1e-20  # divides in place of zero
_GRAZING = 1e-5  # a camera this near a surface, or its extension, is taken to be just off it


@inlined
def cast(
    kind: int, origin: Triple, rays: tuple[Form, Form, Form], window: Window, canvas: Canvas
) -> None:
    """Draw a unit solid, given the camera's place and the rays' x, y and z in the solid's frame."""
    (ox, oy, oz), (x, y, z) = origin, rays
    slab_x, slab_y, slab_z = _slab(ox, x), _slab(oy, y), _slab(oz, z)
    if kind == CYLINDER:
        oz, z = 0.0, (0.0, 0.0, 0.0)
    # The round wall: (|o|² - 1) w² + 2 (o·d) w + |d|² = 0. Its discriminant is written as
    # |d|² - |o×d|², because the usual form cancels badly in float32.
    outside = _off_zero(ox * ox + oy * oy + oz * oz - 1)
    closing = single(_mix(-1.0, _mix(ox, x, oy, y), -oz, z))
    yz, zx, xy = _mix(oy, z, -oz, y), _mix(oz, x, -ox, z), _mix(ox, y, -oy, x)
    spread, unbounded = np.float32(1 / abs(outside)), np.float32(0.0 if outside > 0 else _UNBOUNDED)
    clear = min(abs(origin[0]), abs(origin[1]), abs(origin[2])) > 1 + 2 * _GRAZING
    for start in range(window[0], window[1] + 1, WIDTH):
        column = run_start(canvas, start)
        rows = np.float32(window[2]), np.float32(window[3])
        rows = _narrow(_narrow(rows, slab_x, slab_y, column), slab_y, slab_x, column)
        rows = _narrow(_narrow(rows, slab_y, slab_z, column), slab_z, slab_y, column)
        rows = _narrow(_narrow(rows, slab_z, slab_x, column), slab_x, slab_z, column)
        top, bottom = max(int(np.ceil(rows[0])), window[2]), min(int(rows[1]), window[3])
        u, v = ramp() + column, ramp() * 0 + top
        if kind == BOX:
            for row in range(top, bottom + 1):
                enter = least(least(at(slab_x[0], u, v), at(slab_y[0], u, v)), at(slab_z[0], u, v))
                leave = most(most(at(slab_x[2], u, v), at(slab_y[2], u, v)), at(slab_z[2], u, v))
                if not clear:  # the camera is between two opposite faces
                    leave = most(leave, at(slab_x[1], u, v))
                    leave = most(leave, most(at(slab_y[1], u, v), at(slab_z[1], u, v)))
                paint(canvas, column, row, least(enter - leave, 1 / NEAR - enter), enter)
                v = v + 1
        elif kind == CYLINDER:
            for row in range(top, bottom + 1):
                length = _square(x, u, v) + _square(y, u, v)
                test = length - _square(xy, u, v)
                root = at(closing, u, v) + sqrt(most(test, 0))
                enter = least(root * spread + unbounded, at(slab_z[0], u, v))
                # The far root is length / root, a form that cannot cancel near the wall.
                test = least(test, enter * root - length)
                leave = most(at(slab_z[1], u, v), at(slab_z[2], u, v))
                test = least(test, least(enter - leave, 1 / NEAR - enter))
                paint(canvas, column, row, test, enter)
                v = v + 1
        else:
            for row in range(top, bottom + 1):
                length = _square(x, u, v) + _square(y, u, v) + _square(z, u, v)
                test = length - _square(xy, u, v) - _square(yz, u, v) - _square(zx, u, v)
                enter = (at(closing, u, v) + sqrt(most(test, 0))) * spread + unbounded
                paint(canvas, column, row, least(test, 1 / NEAR - enter), enter)
                v = v + 1


@inlined
def _slab(origin: Scalar, ray: Form) -> Slab:
    """The upper bound and two lower bounds on w that keep one coordinate within ±1."""
    side, gap = 1.0 if origin > 0 else -1.0, _off_zero(1 - abs(origin))
    near, far = single(scaled(ray, side / gap)), single(scaled(ray, -side / (1 + abs(origin))))
    return (near, far, far) if gap < 0 else (single((0.0, 0.0, _UNBOUNDED)), near, far)


@inlined
def _narrow(rows: Rows, entered: Slab, left: Slab, column: int) -> Rows:
    """Those rows of a strip in which a ray can enter one slab before it leaves another.

    The six such limits are the outline of the unit box, which holds every solid.
    """
    a, b, c = minus(entered[0], left[2])
    middle = np.float32((WIDTH - 1) / 2)
    best = a * (np.float32(column) + middle) + abs(a) * middle + c
    crossing = -best * (np.float32(1) / (b if b != 0 else np.float32(_TINY)))
    top, bottom = rows
    if b < 0:
        return top, max(min(bottom, crossing), np.float32(-1))
    return min(max(top, crossing), bottom + np.float32(1)), bottom


@inlined
def _square(form: Form, u: Lanes, v: Lanes) -> Lanes:
    value = at(single(form), u, v)
    return value * value


@inlined
def _mix(p: Scalar, a: Form, q: Scalar, b: Form) -> Form:
    return p * a[0] + q * b[0], p * a[1] + q * b[1], p * a[2] + q * b[2]


@inlined
def _off_zero(value: Scalar) -> Scalar:
    return value if abs(value) > _GRAZING else _GRAZING
