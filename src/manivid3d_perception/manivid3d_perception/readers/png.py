"""16-bit greyscale PNG depth images."""

import io
import struct

import numpy as np
from PIL.PngImagePlugin import PngImageFile

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_perception.frames import check_size
from manivid3d_perception.readers.parsing import damaged


def decode(data: bytes) -> Array:
    """The (H, W, 1) integer counts."""
    if not data.startswith(b"\x89PNG"):
        raise InputError("not a PNG file; save the depth as a 16-bit greyscale PNG")
    try:
        PngImageFile(io.BytesIO(data)).verify()  # decoding alone skips the pixels' checksums
        image = PngImageFile(io.BytesIO(data))
        check_size(image.width * image.height)
        if image.mode not in ("I;16", "I"):  # older Pillow widens 16 bits to "I"
            raise InputError(
                f"this is an 8-bit or colour picture (mode {image.mode}), not a depth image; "
                "save the sensor's raw counts as a 16-bit greyscale PNG"
            )
        return np.asarray(image)[..., None]
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, IndexError, struct.error) as error:
        raise damaged(str(error)) from None
