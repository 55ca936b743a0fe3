"""Eight float32 numbers as one value, inside kernels only.

Numba vectorises long loops, but a shape or a triangle is a few pixels wide. These types name LLVM's
portable vectors directly. Arithmetic operators work, and a plain number stands for eight copies.
Memory is reached through bare pointers, which cost no reference counts and have no bounds checks.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from manivid3d_core.kernels.allocation import zeros
from manivid3d_core.kernels.dispatch import Kernel

F = TypeVar("F", bound=Callable[..., Any])
Lanes: TypeAlias = Any
Pointer: TypeAlias = Any

WIDTH = 8
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INDEX = ir.IntType(32)
_ZEROS = ir.Constant(_VECTOR, None)
_FLAGS = ("nnan", "nsz", "contract")


class _LanesType(types.Type):
    """What Numba calls such a value."""


_LANES = _LanesType("Lanes")
_POINTER = types.CPointer(types.float32)
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def inlined(function: F) -> F:
    """Compile a piece of a kernel, for finite input, that only other kernels can call."""
    options = {"fastmath": True, "forceinline": True, "no_cpython_wrapper": True}
    return cast(F, Kernel(function, cached=False, **options))


def outlined(function: F) -> F:
    """As `inlined`, for a large piece with several callers, which share one copy of it."""
    return cast(F, Kernel(function, cached=False, fastmath=True, no_cpython_wrapper=True))


def merged(function: F) -> F:
    """As `inlined`, but with no compiled copy of its own, which would hold all that it calls."""
    return cast(F, Kernel(function, cached=False, inline="always"))


@inlined
def aligned_zeros(count: int) -> Any:
    """So many float32 from the start of a cache line, so that no run of eight straddles two."""
    spare = zeros(count + 16, np.float32)
    skip = np.int64(-np.int64(spare.ctypes.data) % 64 // 4)
    return spare[skip : skip + count]


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code that spreads any plain numbers over the lanes, then calls `emit(builder, *values)`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def spread(value: Any, kind: Any) -> Any:
            if kind == _LANES:
                return value
            number = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(_ZEROS, number, _INDEX(0))
            return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))

        return emit(builder, *map(spread, values, signature.args))

    return lower


def _operator(function: Any, instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
    lower = _lowering(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FLAGS))
    for kinds in ((_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES)):
        lower_builtin(function, *kinds)(lower)


def _unary(name: str) -> Any:
    def emit(builder: Any, a: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
        return builder.call(function, [a])

    return intrinsic(lambda _, a: (_LANES(a), _lowering(emit)))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, a, b: (_LANES(a, b), _lowering(emit)))


_operator(operator.add, "fadd")
_operator(operator.sub, "fsub")
_operator(operator.mul, "fmul")
_operator(operator.truediv, "fdiv")
sqrt, floor, ceil, absolute = map(_unary, ("sqrt", "floor", "ceil", "fabs"))
least = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
most = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
where = _binary(lambda builder, a, b: builder.select(_passes(builder, a), b, _ZEROS))
"""`where(test, value)`: the value in lanes whose test is at least zero, and zero in the others."""


def _passes(builder: Any, test: Any) -> Any:
    return builder.fcmp_ordered(">=", test, _ZEROS)


def _at(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), _VECTOR.as_pointer())


def _passing(_: Any, test: Any) -> Any:
    """An integer with a bit set for each lane whose test is at least zero."""

    def emit(builder: Any, test: Any) -> Any:
        bits = builder.bitcast(_passes(builder, test), ir.IntType(WIDTH))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(test), _lowering(emit)


def _shuffled(builder: Any, a: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, a, ir.VectorType(_INDEX, WIDTH)(order))


def _following(_: Any, a: Any) -> Any:
    """Each lane takes the value of the next one, and the last keeps its own."""
    order = [*range(1, WIDTH), WIDTH - 1]
    return _LANES(a), _lowering(lambda builder, a: _shuffled(builder, a, order))


def _largest(_: Any, a: Any) -> Any:
    """The largest of the lanes, as a plain number."""

    def emit(builder: Any, a: Any) -> Any:
        for bit in (4, 2, 1):
            b = _shuffled(builder, a, [lane ^ bit for lane in range(WIDTH)])
            a = builder.select(builder.fcmp_ordered(">", a, b), a, b)
        return builder.extract_element(a, _INDEX(0))

    return types.float32(a), _lowering(emit)


def _short_loops(_: Any) -> Any:
    """Keep the compiler from unrolling and vectorising the calling function's loops."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.function.attributes.add("optsize")

    return types.void(), lower


def _ramp(_: Any) -> Any:
    """0, 1, … 7."""
    return _LANES(), _lowering(lambda _: _VECTOR([float(lane) for lane in range(WIDTH)]))


def _address(_: Any, array: Any) -> Any:
    """A pointer to a contiguous float32 array, which the caller keeps alive."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return (_POINTER(array), lower) if (array.dtype, array.layout) == (types.float32, "C") else None


def _scratch(_: Any, count: Any) -> Any:
    """A pointer to a constant number of float32 on the calling kernel's stack."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once(builder, ir.FloatType(), count.literal_value)

    return _POINTER(count), lower


def _load(_: Any, pointer: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_at(builder, *values), align=4)

    return _LANES(_POINTER, types.intp), lower


def _store(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _at(builder, *values[:2]), align=4)

    return types.void(_POINTER, types.intp, _LANES), lower


def _intrinsic(typer: Any) -> Any:
    return intrinsic(prefer_literal=typer is _scratch)(typer)


passing, ramp, address = map(_intrinsic, (_passing, _ramp, _address))
scratch, load, store = map(_intrinsic, (_scratch, _load, _store))
following, largest, short_loops = map(_intrinsic, (_following, _largest, _short_loops))
lowest_bit: Any = trailing_zeros
"""The first lane in a result of `passing`."""
