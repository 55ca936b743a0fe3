"""`np.empty` and `np.zeros` for kernels, which must name the element type.

Numba compiles its own anew for each shape's and element's type, in a tenth of a second each. These
emit the allocation in place.
"""

from collections.abc import Callable
from typing import Any, cast

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from manivid3d_core.arrays import Array

_ALIGNMENT = 32  # bytes, as for Numba's own arrays


def _allocator(zeroed: bool) -> Callable[[Any, type], Array]:
    def typer(_: Any, shape: Any, element: Any) -> Any:
        is_tuple = isinstance(shape, types.BaseTuple)
        axes = list(shape) if is_tuple else [shape]
        kind = types.Array(element.instance_type, len(axes), "C")

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = cgutils.unpack_tuple(builder, values[0]) if is_tuple else values[:1]
            pairs = zip(given, axes, strict=True)
            lengths = [context.cast(builder, length, axis, types.intp) for length, axis in pairs]
            item = context.get_data_type(kind.dtype)
            strides = [context.get_constant(types.intp, context.get_abi_sizeof(item))]
            for length in reversed(lengths):
                strides.insert(0, builder.mul(strides[0], length))
            size, *strides = strides
            memory = context.nrt.meminfo_alloc_aligned(builder, size, _ALIGNMENT)
            data = context.nrt.meminfo_data(builder, memory)
            if zeroed:
                cgutils.memset(builder, data, size, 0)
            array = context.make_array(kind)(context, builder)
            items = builder.bitcast(data, item.as_pointer())
            layout = {"shape": lengths, "strides": strides, "itemsize": strides[-1]}
            context.populate_array(array, data=items, meminfo=memory, **layout)
            return array._getvalue()

        return kind(shape, element), lower

    return cast(Callable[[Any, type], Array], intrinsic(typer))


empty = _allocator(zeroed=False)
zeros = _allocator(zeroed=True)
