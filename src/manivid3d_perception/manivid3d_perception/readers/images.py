"""Depth images in PNG, TIFF and OpenEXR files. Each decoder gives (H, W, 1) stored values."""

import io
import struct
import warnings

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_perception.frames import check_size
from manivid3d_perception.readers.parsing import MAX_BYTES, reporting_damage

_EXR_BACKGROUND = 65504
"""The largest half float. Renderers write it, or more, where a ray hits nothing."""


def decode_png(data: bytes) -> Array:
    from PIL.PngImagePlugin import PngImageFile

    if not data.startswith(b"\x89PNG"):
        raise InputError("not a PNG file; save the depth as a 16-bit greyscale PNG")
    with reporting_damage(struct.error):
        PngImageFile(io.BytesIO(data)).verify()  # decoding alone skips the pixels' checksums
        image = PngImageFile(io.BytesIO(data))
        _check_depth(image.size, image.mode)
        return np.asarray(image)[..., None]


def decode_tiff(data: bytes) -> Array:
    from PIL.TiffImagePlugin import TiffImageFile

    if not data.startswith((b"II", b"MM")):
        raise InputError("not a TIFF file; save the depth as a TIFF of one channel")
    # Pillow only warns of a directory that is cut short.
    with (
        reporting_damage(struct.error, UserWarning, EOFError, OverflowError),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("error", UserWarning)
        try:
            image = TiffImageFile(io.BytesIO(data))
        except SyntaxError as error:
            raise InputError(
                f"this TIFF cannot be read ({error}); "
                "save one channel of 16-bit integers or 32-bit floats"
            ) from None
        _check_depth(image.size, image.mode)
        if image.is_animated:
            raise InputError("this TIFF holds several images; save the depth image alone")
        return np.asarray(image)[..., None]


def _check_depth(size: tuple[int, int], mode: str) -> None:
    check_size(size[0] * size[1])
    if not mode.startswith(("I", "F")):
        raise InputError(
            f"this is an 8-bit or colour picture (mode {mode}), not a depth image; "
            "save the sensor's raw counts as 16-bit greyscale"
        )


def decode_exr(data: bytes) -> Array:
    """The channel named Z or depth, or else the only one that differs from the rest."""
    import OpenEXR

    if not data.startswith(b"v/1\x01"):
        raise InputError("not an EXR file; save the depth as an OpenEXR image")
    with reporting_damage(RuntimeError):
        values = 0
        for part in OpenEXR.File(io.BytesIO(data), header_only=True).parts:
            (left, top), (right, bottom) = (map(int, at) for at in part.header["dataWindow"])
            pixels = (right - left + 1) * (bottom - top + 1)
            check_size(pixels)
            values += pixels * len(part.header["channels"])
            if 4 * values > MAX_BYTES or "deep" in str(part.header.get("type")):
                raise InputError(
                    "it is a deep image, or unpacks to over 1 GiB; save only the depth"
                )
        parts = OpenEXR.File(io.BytesIO(data), separate_channels=True).parts
        channels = {name: c.pixels for part in parts for name, c in part.channels.items()}
    if not channels:
        raise InputError("its pixels are truncated or damaged; save or copy it again")
    if {"X", "Y", "Z"} <= channels.keys():
        return np.stack([channels[axis].ravel() for axis in "XYZ"]).T
    names = [name for name in channels if name.upper() == "Z" or "depth" in name.lower()]
    images = [channels[name] for name in names or channels if name.rpartition(".")[2] != "A"]
    images = [image for image in images if image.any()] or images
    if not images or not all(np.array_equal(images[0], other, equal_nan=True) for other in images):
        raise InputError(
            f"none of its channels ({', '.join(channels):.200}) is plainly the depth; "
            "save the depth alone, or in a channel named Z"
        )
    depth = images[0][..., None]
    return np.where(depth < _EXR_BACKGROUND, depth, np.nan) if depth.dtype.kind == "f" else depth
