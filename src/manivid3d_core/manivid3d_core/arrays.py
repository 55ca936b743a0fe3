"""Array types, and the shape check used at public boundaries."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from manivid3d_core.errors import InputError

Array: TypeAlias = NDArray[Any]
Scalar: TypeAlias = Any
"""A number inside a kernel, whose width the compiler infers and a type checker cannot."""


def checked(
    name: str,
    value: ArrayLike,
    shape: tuple[int | None, ...],
    dtype: DTypeLike = np.float64,
    finite: bool = True,
) -> Array:
    """`value` as an array of `shape` (None: any length), or an error that says what arrived."""
    try:
        array = np.asarray(value, dtype=dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    sizes = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(want not in (None, got) for want, got in sizes):
        wanted = ", ".join("N" if size is None else str(size) for size in shape)
        raise InputError(f"{name} must have shape ({wanted}), not {array.shape}")
    if finite and not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity")
    return array


def aligned_empty(shape: tuple[int, ...]) -> Array:
    """A float32 array that starts on a cache line, so that no vector store straddles two."""
    spare = np.empty(math.prod(shape) + 16, np.float32)
    skip = -spare.__array_interface__["data"][0] % 64 // 4
    return spare[skip : skip + len(spare) - 16].reshape(shape)
