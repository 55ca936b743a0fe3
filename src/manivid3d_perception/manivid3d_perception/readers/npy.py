"""NumPy's NPY files, holding a depth image or a cloud. Nothing is unpickled."""

import io
import math
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy_format

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_perception.frames import MAX_POINTS, check_size
from manivid3d_perception.readers.parsing import check_length, damaged


def decode(data: bytes) -> Array:
    """An (H, W, 1) image from (H, W) or (H, W, 1); an (N, 3) cloud from (N, 3) or (H, W, 3)."""
    if not data.startswith(npy_format.MAGIC_PREFIX):
        raise InputError("not an NPY file; write one array with numpy.save")
    file = io.BytesIO(data)
    try:  # the header alone, because `np.load` allocates whatever it claims
        if npy_format.read_magic(file) == (1, 0):
            shape, fortran_order, dtype = npy_format.read_array_header_1_0(file)
        else:
            shape, fortran_order, dtype = npy_format.read_array_header_2_0(file)
    except (ValueError, TypeError, SyntaxError, TokenError):
        raise damaged("its header cannot be read") from None
    if dtype.kind not in "iuf" or dtype.itemsize == 1:
        raise InputError(
            f"the array holds {dtype}, not depth; save plain floats, or integers of 16 bits or more"
        )
    is_cloud = len(shape) in (2, 3) and shape[-1] == 3
    is_image = len(shape) >= 2 and shape[2:] in ((), (1,))
    check_size(math.prod(shape) // (3 if is_cloud else 1))
    if not (is_cloud or is_image) or not all(0 <= size <= MAX_POINTS for size in shape):
        raise InputError(
            f"the array has shape {shape}; save a depth image as (H, W) or (H, W, 1), "
            "or a cloud as (N, 3) or (H, W, 3)"
        )
    body = file.read()
    check_length(body, math.prod(shape) * dtype.itemsize)
    array = np.ndarray(shape, dtype, body, order="F" if fortran_order else "C")
    return array.reshape((-1, 3) if is_cloud else (*shape[:2], 1))
