"""Vector algebra for kernels, on tuples of three numbers, which live in registers."""

from typing import TypeAlias

from manivid3d_core.arrays import Scalar
from manivid3d_core.kernels.lanes import inlined

Triple: TypeAlias = tuple[Scalar, Scalar, Scalar]


@inlined
def dot(a: Triple, b: Triple) -> Scalar:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def scaled(a: Triple, factor: Scalar) -> Triple:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inlined
def minus(a: Triple, b: Triple) -> Triple:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def plus(a: Triple, b: Triple, factor: Scalar) -> Triple:
    """a + factor·b."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]
