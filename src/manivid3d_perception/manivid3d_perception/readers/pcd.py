"""The Point Cloud Library's PCD files: ascii, binary and binary_compressed.

VIEWPOINT is not applied, as in PCL and Open3D: files set it as a hint for viewers, while their
points are already in optical axes.
"""

from itertools import accumulate

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError, unknown_name
from manivid3d_perception.frames import check_size
from manivid3d_perception.readers import lzf, parsing
from manivid3d_perception.readers.parsing import damaged, whole

_ENCODINGS = ("ascii", "binary", "binary_compressed")
_TYPES = ("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")


def decode(data: bytes) -> Array:
    """The (N, 3) points, in their stored order and unit."""
    lines, body = parsing.split_header(data, "PCD", "DATA")
    header = {words[0]: words[1:] for words in lines if words}
    encoding = " ".join(header.get("data", []))
    if encoding not in _ENCODINGS:
        raise unknown_name("DATA encoding", encoding[:40], _ENCODINGS)
    points = _point_count(header)
    xyz = parsing.xyz_indices(header.get("fields", []))
    types, counts = _fields(header)
    xyz_types = ["<" + types[field] for field in xyz]
    if any(counts[field] != 1 for field in xyz):
        raise damaged("x, y and z must each have a COUNT of 1")
    sizes = [int(code[1]) * count for code, count in zip(types, counts, strict=True)]
    stride = sum(sizes)
    if max(points, 1) * stride > parsing.MAX_BYTES:
        raise InputError("its header claims more than 1 GiB of data; save only x, y and z")

    if encoding == "ascii":
        rows = parsing.text_rows(body)
        if len(rows) != points:
            raise damaged(f"its header promises {points:,} points, and it has {len(rows):,}")
        columns = [sum(counts[:field]) for field in xyz]
        return parsing.text_points(rows, sum(counts), columns, xyz_types)
    starts = [0, *accumulate(sizes)]
    if encoding == "binary" or points == 0:
        parsing.check_length(body, points * stride)
        return parsing.binary_points(body, points, stride, [starts[i] for i in xyz], xyz_types)
    plain = _unpack(body, points * stride)  # field after field, not point after point
    return np.stack(
        [np.frombuffer(plain, "<" + types[i], points, points * starts[i]) for i in xyz]
    ).T


def _point_count(header: dict[str, list[str]]) -> int:
    keys = header.keys() & {"points", "width", "height"}
    given = {key: whole(" ".join(header[key]), key.upper()) for key in sorted(keys)}
    claims = {given["points"]} if "points" in given else set()
    if "width" in given:
        claims.add(given["width"] * given.get("height", 1))
    check_size(max(claims, default=0))
    if len(claims) != 1:
        raise damaged(f"its header needs POINTS equal to WIDTH times HEIGHT, and has {given}")
    return claims.pop()


def _fields(header: dict[str, list[str]]) -> tuple[list[str], list[int]]:
    """Each field's NumPy type code and number of values."""
    fields = len(header["fields"])
    kinds, sizes = header.get("type", []), header.get("size", [])
    counts = header.get("count", ["1"] * fields)
    if not fields == len(kinds) == len(sizes) == len(counts):
        raise damaged(f"TYPE, SIZE and COUNT must each have {fields} entries, as FIELDS has")
    types = [kind + size for kind, size in zip(kinds, sizes, strict=True)]
    for code in types:
        if code not in _TYPES:
            raise damaged(f"TYPE and SIZE {code.upper()!r:.40} name no number")
    return types, [whole(count, "COUNT") for count in counts]


def _unpack(body: bytes, size: int) -> bytes:
    packed_size, plain_size = (int.from_bytes(body[at : at + 4], "little") for at in (0, 4))
    parsing.check_length(body, 8 + packed_size, is_last=False)
    if plain_size != size:
        raise damaged(f"its header promises {size:,} bytes of data, and it packs {plain_size:,}")
    return lzf.decompress(body[8 : 8 + packed_size], size)
