"""Messages built as image_transport's plugins build them."""

import io
import itertools
import struct
import tracemalloc
from types import SimpleNamespace as Fields

import numpy as np
import pytest
from PIL import Image

from manivid3d_core.errors import InputError
from manivid3d_core.messages.wire import image_to_depth

HEADER = bytes(4) + b"\xff" * 8  # for integer depth, the two floats are left uninitialised


def saved(pixels, kind="PNG"):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind)
    return file.getvalue()


def rvl(pixels):
    numbers, previous = [], 0
    runs = [list(run) for _, run in itertools.groupby(pixels.ravel().tolist(), bool)]
    runs = [[]] * bool(pixels.flat[0]) + runs
    for empty, filled in itertools.zip_longest(runs[::2], runs[1::2], fillvalue=[]):
        numbers += [len(empty), len(filled)]
        for value in filled:
            numbers.append(2 * abs(value - previous) - (value < previous))
            previous = value
    text = ""
    for number in numbers:
        *lower, highest = f"{number:o}"[::-1]
        text += "".join(f"{8 + int(digit):x}" for digit in lower) + highest
    words = [int(text[i : i + 8].ljust(8, "0"), 16) for i in range(0, len(text), 8)]
    return struct.pack(f"<{2 + len(words)}I", *pixels.shape[::-1], *words)


def counts(seed=0):
    rng = np.random.default_rng(seed)
    pixels = rng.normal(900, 30, (24, 40)).astype(np.uint16)
    pixels[rng.random(pixels.shape) < 0.3], pixels[5:15], pixels[20, :2] = 0, 0, (1, 65535)
    return pixels


def decoded(form, data, scale=0.0):
    return image_to_depth(Fields(format=form, data=data), scale)


@pytest.mark.parametrize("seed", range(4))
def test_integer_depth_comes_back_exactly(seed):
    pixels = counts(seed)
    for form, data in [
        ("16UC1; compressedDepth", HEADER + saved(pixels)),
        ("16UC1; compressedDepth png", HEADER + saved(pixels)),
        ("mono16; compressedDepth rvl", HEADER + rvl(pixels)),
        ("16UC1; png compressed ", saved(pixels)),
        ("16UC1; tiff compressed ", saved(pixels, "TIFF")),
        ("png", saved(pixels)),
    ]:
        np.testing.assert_array_equal(decoded(form, data), np.float32(pixels / 1000))
        np.testing.assert_array_equal(decoded(form, data, 0.00025), np.float32(pixels / 4000))


def test_rvl_worked_by_hand():
    """Runs of 1 and 2, +5 and -1, then runs of 1 and 0: the nibbles 1 2 A 1 1 1 0."""
    data = HEADER + struct.pack("<III", 2, 2, 0x12A11100)
    assert decoded("16UC1; compressedDepth rvl", data, 1.0).tolist() == [[0, 5], [4, 0]]


def test_float_depth_comes_back_within_its_quantisation():
    metres = np.linspace(0.2, 3, 960, dtype=np.float32).reshape(24, 40)
    metres[3] = 0
    a = 100.0 * 101  # the plugin's defaults: depth_quantization 100 and depth_max 10
    b = 1 - a / 10
    inverse = np.where(metres > 0, a / np.maximum(metres, 0.1) + b, 0).astype(np.uint16)
    for name, encode in [("png", saved), ("rvl", rvl)]:
        data = struct.pack("<iff", 0, a, b) + encode(inverse)
        np.testing.assert_allclose(decoded(f"32FC1; compressedDepth {name}", data), metres, 3e-4)
    np.testing.assert_array_equal(decoded("32FC1; tiff compressed ", saved(metres, "TIFF")), metres)


def test_what_holds_no_depth_is_refused_by_its_cause():
    grey, png = np.zeros((4, 4), np.uint8), HEADER + saved(counts())
    for form, data, cause in [
        ("16UC1; jpeg compressed mono8", saved(grey, "JPEG"), "JPEG.*compressedDepth"),
        ("mono8; png compressed ", saved(grey), "8-bit"),
        ("16UC1; compressedDepth", b"", "truncated"),
        ("16UC1; compressedDepth", png[:200], "cannot be decoded"),
        ("16UC1; compressedDepth", bytes(100), "no PNG"),
        ("16UC1; compressedDepth rvl", HEADER + rvl(counts())[:-40], "damaged"),
        ("16UC1; compressedDepth rvl", HEADER + struct.pack("<II", 9, 9) + bytes(99), "damaged"),
    ]:
        with pytest.raises(InputError, match=cause):
            decoded(form, data)


def test_an_image_past_the_size_limit_is_refused_from_its_header():
    png = saved(np.zeros((4097, 4096), np.uint16))
    tracemalloc.start()
    for name, data in [("png", png), ("rvl", struct.pack("<III", 4096, 4097, 0))]:
        with pytest.raises(InputError, match="4096×4097; the limit"):
            decoded(f"16UC1; compressedDepth {name}", HEADER + data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000
