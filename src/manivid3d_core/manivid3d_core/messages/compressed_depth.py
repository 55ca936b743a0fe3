"""Depth in a `CompressedImage`, as image_transport's `compressedDepth` and `compressed` send it.

The format field reads `ENCODING; TRANSPORT`. `compressedDepth` starts with 12 bytes: a code, and
two floats A and B. Then come 16-bit counts, as a PNG or as RVL. For 32FC1, a count c stands for
A / (c - B) metres. `compressed` is a plain image file.
"""

import io
import struct
from collections.abc import Callable

import numpy as np
from PIL import Image, UnidentifiedImageError

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError

TRANSPORTS = ("/compressedDepth", "/compressed")
"""What image_transport appends to an image's topic to name its compressed forms."""

_HEADER = struct.Struct("<iff")
_RVL_SIZE = struct.Struct("<II")  # width and height
_RVL_BYTES = 3  # bytes for one pixel, in the worst case
_RVL_NIBBLES = 9  # nibbles in the longest number, the pixel count of the largest image
_PIXELS = {"I;16": np.uint16, "I;16B": np.uint16, "I": np.uint16, "F": np.float32}
_ADVICE = "use the depth image's own topic, or its compressedDepth"


def decompress(form: str, data: memoryview, check_size: Callable[[int, int], None]) -> Array:
    """(H, W) uint16 counts or float32 metres. `check_size(width, height)` precedes decoding."""
    encoding, _, transport = (part.strip() for part in form.partition(";"))
    if "compressedDepth" not in form:
        if "jpeg" in form or "jpg" in form:
            raise InputError(f"the image is a JPEG, which cannot hold depth; {_ADVICE}")
        return _image_file(data, check_size)
    if len(data) <= _HEADER.size + _RVL_SIZE.size:
        raise InputError(f"the compressed depth image is truncated: it has {len(data)} bytes")
    _, quantum, offset = _HEADER.unpack_from(data)
    decode = _rvl if transport.endswith("rvl") else _image_file
    counts = decode(data[_HEADER.size :], check_size)
    if not encoding.startswith("32F"):
        return counts
    with np.errstate(all="ignore"):
        metres = np.float32(quantum) / (counts.astype(np.float32) - np.float32(offset))
    return np.where(counts > 0, metres, np.float32(0))


def _image_file(data: memoryview, check_size: Callable[[int, int], None]) -> Array:
    try:
        with Image.open(io.BytesIO(data), formats=("PNG", "TIFF")) as image:
            check_size(*image.size)
            if image.mode not in _PIXELS:
                raise InputError(f"the image has 8-bit pixels, which hold no depth; {_ADVICE}")
            return np.asarray(image).astype(_PIXELS[image.mode], copy=False)
    except InputError:
        raise
    except UnidentifiedImageError:
        raise InputError(f"the compressed image is no PNG or TIFF; {_ADVICE}") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"the compressed depth image cannot be decoded: {error}") from None


def _rvl(data: memoryview, check_size: Callable[[int, int], None]) -> Array:
    """Wilson's run-length, variable-length code (2017).

    Its numbers come in runs: how many pixels are empty, how many are not, and then each of those
    as its difference from the one before.
    """
    width, height = _RVL_SIZE.unpack_from(data)
    check_size(width, height)
    pixels = width * height
    numbers = _rvl_numbers(data[_RVL_SIZE.size :][: _RVL_BYTES * pixels + 4])
    listed, runs, place, done = numbers.data, [], 0, 0
    while done < pixels and place + 1 < len(listed) and (run := listed[place] + listed[place + 1]):
        runs.append(place)
        place, done = place + 2 + listed[place + 1], done + run
    if done != pixels or place > len(numbers):
        raise InputError("the compressed depth image cannot be decoded: its RVL data is damaged")
    lengths = np.add.outer(runs, [0, 1]).ravel()
    folded = np.delete(numbers[:place], lengths)  # the lowest bit is the sign
    counts = np.zeros(pixels, np.uint16)
    filled = np.repeat(np.tile([False, True], len(runs)), numbers[lengths])
    counts[filled] = np.cumsum((folded >> 1) ^ -(folded & 1), dtype=np.int32)
    return counts.reshape(height, width)


def _rvl_numbers(data: memoryview) -> Array:
    """Each nibble holds three bits of a number, lowest first, and a fourth if more follow."""
    packed = np.frombuffer(data, "<u4", len(data) // 4).astype(">u4").view(np.uint8)
    nibbles = np.stack([packed >> 4, packed & 15], 1).ravel()
    ends = np.flatnonzero(nibbles < 8)
    numbers = nibbles[ends].astype(np.int32)
    sizes = np.diff(ends, prepend=-1)
    longer = np.flatnonzero(sizes > 1)
    for back in range(1, _RVL_NIBBLES):
        numbers[longer] = numbers[longer] << 3 | nibbles[ends[longer] - back] & 7
        longer = longer[sizes[longer] > back + 1]
    return numbers
