"""Annotations that give a kernel its one signature, so that it can be compiled before any call.

Each names the element type and the number of axes of a C-contiguous array. A kernel may not write
to such an array unless the annotation says so. `int`, `float` and `bool` have their usual widths.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeAlias, get_args, get_origin

from numba import types

from manivid3d_core.arrays import Array


def _input(element: Any, axes: int) -> Any:
    return types.Array(element, axes, "C", readonly=True)


Points: TypeAlias = Annotated[Array, _input(types.float32, 2)]
"""(3, N) float32."""
Floats: TypeAlias = Annotated[Array, _input(types.float32, 1)]
Floats2D: TypeAlias = Points
Floats3D: TypeAlias = Annotated[Array, _input(types.float32, 3)]
Vector: TypeAlias = Annotated[Array, _input(types.float64, 1)]
Matrix: TypeAlias = Annotated[Array, _input(types.float64, 2)]
Matrices: TypeAlias = Annotated[Array, _input(types.float64, 3)]
Matrices2D: TypeAlias = Annotated[Array, _input(types.float64, 4)]
"""A batch of stacks of matrices."""
Indices: TypeAlias = Annotated[Array, _input(types.uint32, 1)]
"""Unsigned, so that a kernel need not test for an index that counts from the end."""
Integers: TypeAlias = Annotated[Array, _input(types.int64, 1)]
Integers32: TypeAlias = Annotated[Array, _input(types.int32, 1)]
Bytes: TypeAlias = Annotated[Array, _input(types.uint8, 1)]
Bytes2D: TypeAlias = Annotated[Array, _input(types.uint8, 2)]
Words: TypeAlias = Annotated[Array, _input(types.uint64, 1)]
Mask: TypeAlias = Annotated[Array, _input(types.boolean, 1)]
OutBytes: TypeAlias = Annotated[Array, types.uint8[::1]]
OutVector: TypeAlias = Annotated[Array, types.float64[::1]]
OutMatrix: TypeAlias = Annotated[Array, types.float64[:, ::1]]
OutMatrices: TypeAlias = Annotated[Array, types.float64[:, :, ::1]]
OutIntegers: TypeAlias = Annotated[Array, types.int64[::1]]
OutMask: TypeAlias = Annotated[Array, types.boolean[::1]]
OutImage: TypeAlias = Annotated[Array, types.float32[:, ::1]]

_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean}


def declared_types(function: Callable[..., Any]) -> tuple[Any, ...] | None:
    """Numba's types for the parameters, or None if an annotation leaves one of them open."""
    code = function.__code__
    names = code.co_varnames[: code.co_argcount]
    found = tuple(_numba_type(function.__annotations__.get(name)) for name in names)
    return None if None in found else found


def _numba_type(annotation: Any) -> Any:
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[1]
    if get_origin(annotation) is tuple:
        parts = [_numba_type(part) for part in get_args(annotation)]
        return None if None in parts else types.Tuple(parts)
    if hasattr(annotation, "_fields"):  # Numba converts no named tuple, so its arrays are `Out`.
        parts = [_numba_type(part) for part in annotation.__annotations__.values()]
        return None if None in parts else types.BaseTuple.from_types(parts, annotation)
    return _NUMBERS.get(annotation)
