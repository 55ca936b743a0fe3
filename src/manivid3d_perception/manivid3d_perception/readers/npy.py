"""NumPy's NPY files, holding a depth image or a cloud. Nothing is unpickled."""

import io
import math
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy_format

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_perception.frames import check_size
from manivid3d_perception.readers import parsing

_COLUMNS = (3, 4, 6, 7, 9, 10)
"""The numbers in a point: x, y and z, and then any of intensity, colour and a normal."""

_LONG_ROW = 256
"""An array of a few rows that are at least this long is a cloud with a point in each column."""


def load(data: bytes) -> Array:
    """The array as it is stored. `numpy.load` would allocate whatever the header claims."""
    if not data.startswith(npy_format.MAGIC_PREFIX):
        raise InputError("not an NPY file; write one array with numpy.save")
    file = io.BytesIO(data)
    with parsing.reporting_damage(TokenError, OverflowError):
        if npy_format.read_magic(file) == (1, 0):
            shape, fortran_order, dtype = npy_format.read_array_header_1_0(file)
        else:
            shape, fortran_order, dtype = npy_format.read_array_header_2_0(file)
        if dtype.hasobject or not dtype.itemsize:
            raise InputError(
                f"the array holds {dtype!s:.80}, which is not read; save plain numbers"
            )
        sizes = [size for size in shape if size]  # A million empty rows still take memory.
        if len(sizes) > 1 and min(sizes) in _COLUMNS:
            sizes.remove(min(sizes))
        check_size(math.prod(sizes))
        body = file.read()
        parsing.check_length(body, math.prod(shape) * dtype.itemsize)
        return np.ndarray(shape, dtype, body, order="F" if fortran_order else "C")


def decode(data: bytes) -> Array:
    """An (H, W, 1) image, or an (N, 3) cloud without whatever else its points hold."""
    array = load(data)
    if array.dtype.names:
        names = {name.lower(): name for name in array.dtype.names}
        parsing.check_xyz(list(names))
        with parsing.reporting_damage():
            array = np.stack([array[names[axis]].ravel() for axis in "xyz"]).T
    if array.dtype.kind not in "iuf" or array.itemsize == 1:
        raise InputError(
            f"the array holds {array.dtype}, not depth; "
            "save plain floats, or integers of 16 bits or more"
        )
    shape = array.shape
    while array.ndim > 2 and len(array) == 1:  # a batch of one
        array = array[0]
    if array.ndim == 2 and len(array) in _COLUMNS and array.shape[1] >= _LONG_ROW:
        array = array.T
    if array.ndim in (2, 3) and array.shape[-1] in _COLUMNS:
        return _without_colour(array)
    if array.ndim < 2 or array.shape[2:] not in ((), (1,)):
        raise InputError(
            f"the array has shape {shape}; save a depth image as (H, W), or a cloud as (N, 3) or "
            "(H, W, 3), with any colours after x, y and z"
        )
    return array.reshape(*array.shape[:2], 1)


def _without_colour(array: Array) -> Array:
    first, rest = array[..., :3], array[..., 3:6]
    if array.ndim == 3 and array.shape[-1] == 4 and _is_colour(first):  # RGB-D
        return rest
    is_grey = np.array_equal(first[..., :2], first[..., 1:], equal_nan=True)
    if array.ndim == 3 and is_grey and (first > 0).any():  # depth, repeated in each channel
        return first[..., :1]
    if array.ndim == 3 and array.shape[-1] == 3 and _is_colour(first):
        raise InputError("this is a colour picture, not depth; save the sensor's depth as (H, W)")
    is_colour_first = array.shape[-1] == 6 and _is_colour(first) and not _is_colour(rest)
    return (rest if is_colour_first else first).reshape(-1, 3)


def _is_colour(values: Array) -> bool:
    """Colours run from 0 to 1 or are whole numbers to 255, while x and y take both signs."""
    if not values.any() or not (values >= 0).all():
        return False
    return bool(values.max() <= 1 or (values.max() <= 255 and (values == values.round()).all()))
