"""LZF decompression, as compressed PCD files need it."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import kernel
from manivid3d_perception.readers.parsing import damaged


def decompress(packed: bytes, size: int) -> bytes:
    """The `size` bytes that `packed` stands for."""
    plain = np.empty(size, np.uint8)
    if not _decompress(np.frombuffer(packed, np.uint8), plain):
        raise damaged(f"its compressed data does not unpack to {size:,} bytes")
    return plain.tobytes()


@kernel
def _decompress(packed: Array, plain: Array) -> bool:
    """Whether `packed` fills `plain` exactly. Numba checks no index, so each run is checked."""
    read = written = 0
    while read < packed.size:
        control = int(packed[read])
        read += 1
        if control < 32:  # literal bytes
            length = control + 1
            if read + length > packed.size or written + length > plain.size:
                return False
            for i in range(length):
                plain[written + i] = packed[read + i]
            read += length
        else:  # a repeat of earlier output, which may overlap what it writes
            length = (control >> 5) + 2
            if read + (length == 9) >= packed.size:
                return False
            if length == 9:
                length += int(packed[read])
                read += 1
            start = written - ((control & 31) << 8) - int(packed[read]) - 1
            read += 1
            if start < 0 or written + length > plain.size:
                return False
            for i in range(length):
                plain[written + i] = plain[start + i]
        written += length
    return written == plain.size
