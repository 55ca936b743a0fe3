"""What the drawing kernels share. They work in inverse depth, 1/z, where 0 is infinitely far.

Across an image, a plane's inverse depth is a `Form`, so that flat faces need no division, and the
nearer of two surfaces is the greater number.
"""

from typing import TypeAlias

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.kernels.lanes import WIDTH, Lanes, Pointer, inlined, load, most, store, where
from manivid3d_core.kernels.triples import Triple

NEAR = 0.02
"""The least depth, in metres, at which a surface is seen."""
FAR = 10.0
"""The greatest such depth."""

Form: TypeAlias = Triple
"""The a, b and c of a·u + b·v + c, a linear function of a pixel's column and row."""
Canvas: TypeAlias = tuple[Pointer, int, int]
"""An image of inverse depths, its width (at least `WIDTH`) and its height."""
Window: TypeAlias = tuple[int, int, int, int]
"""A first and last column, and a first and last row."""


@inlined
def at(form: Form, u: Lanes, v: Lanes) -> Lanes:
    """Loops run down a column, so that the bracket is worked out once."""
    return form[1] * v + (form[0] * u + form[2])


@inlined
def single(form: Form) -> Form:
    """The form in float32."""
    return np.float32(form[0]), np.float32(form[1]), np.float32(form[2])


@inlined
def run_start(canvas: Canvas, column: int) -> int:
    """A row's last run steps back to stay inside it; painting a pixel twice does no harm."""
    return min(column, canvas[1] - WIDTH)


@inlined
def paint(canvas: Canvas, column: int, row: int, test: Lanes, inverse_depth: Lanes) -> None:
    """In a run of pixels, where `test` is at least zero, keep the nearer surface."""
    pixels, index = canvas[0], row * canvas[1] + column
    store(pixels, index, most(load(pixels, index), where(test, inverse_depth)))


@inlined
def pixel_ray(axis: Triple, intrinsics: Array) -> Form:
    """How far each pixel's ray moves along a camera-frame `axis` for each metre of depth."""
    a, b = axis[0] / intrinsics[0, 0], axis[1] / intrinsics[1, 1]
    return a, b, axis[2] - a * intrinsics[0, 2] - b * intrinsics[1, 2]
