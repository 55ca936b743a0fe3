"""The Point Cloud Library's PCD files, read by pypcd4 once their header has been checked.

VIEWPOINT is not applied, as in PCL and Open3D: files set it as a hint for viewers, while their
points are already in the camera's frame.
"""

import io
import re
import struct

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError, unknown_name
from manivid3d_perception.frames import check_size
from manivid3d_perception.readers import parsing
from manivid3d_perception.readers.parsing import damaged, whole

_ENCODINGS = ("ascii", "binary", "binary_compressed")

_MAX_VALUES = 1 << 12
"""The most numbers that one point may have. PCL's longest descriptor has about 2,000."""


def decode(data: bytes) -> Array:
    """The (N, 3) points, in their stored order and unit."""
    from pypcd4.pypcd4 import PointCloud

    lines, body = parsing.split_header(data, "PCD", "DATA")
    header = {words[0]: words[1:] for words in lines}
    encoding = " ".join(header.get("data", []))
    if encoding not in _ENCODINGS:
        raise unknown_name("DATA encoding", encoding[:40], _ENCODINGS)
    points = _point_count(header)
    values, stride = _point_size(header)
    if values > _MAX_VALUES or points * stride > parsing.MAX_BYTES:
        raise InputError("its header claims more than 1 GiB of data; save only x, y and z")

    if encoding == "ascii":
        rows = parsing.text_rows(body)
        if len(rows) != points:
            raise damaged(f"its header promises {points:,} points, and it has {len(rows):,}")
        parsing.check_rows(rows, values)
        body = b"\n".join(rows)
        if "f" not in header["type"] and b"." in body:
            raise InputError("x, y and z are declared as integers and are not; declare them as F")
    elif encoding == "binary":
        parsing.check_length(body, points * stride)
    elif points and int.from_bytes(body[4:8], "little") != points * stride:
        raise damaged(f"its data does not unpack to the promised {points * stride:,} bytes")
    # pypcd4 needs every one of these lines, which PCL and Open3D let a file leave out.
    text = "".join(f"{key} {' '.join(header[key])}\n" for key in ("fields", "size", "count"))
    text += f"TYPE {' '.join(header['type']).upper()}\nWIDTH {points}\nPOINTS {points}\n"
    with parsing.reporting_damage(RuntimeError, struct.error):
        file = io.BytesIO(f"{text}DATA {encoding}\n".encode() + body)
        records = PointCloud.from_fileobj(file).pc_data.reshape(-1)  # type: ignore[arg-type]
        return np.stack([records[axis] for axis in "xyz"]).T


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


def _point_size(header: dict[str, list[str]]) -> tuple[int, int]:
    """The numbers and the bytes in one point."""
    names = header.get("fields", [])
    parsing.check_xyz(names)
    counts = [whole(word, "COUNT") for word in header.setdefault("count", ["1"] * len(names))]
    sizes = [whole(word, "SIZE") for word in header.get("size", [])]
    if not len(names) == len(header.get("type", [])) == len(sizes) == len(counts):
        raise damaged(f"TYPE, SIZE and COUNT must each have {len(names)} entries, as FIELDS has")
    for code in map("{}{}".format, header["type"], sizes):
        if not re.fullmatch("f[48]|[iu][1248]", code):
            raise damaged(f"TYPE and SIZE {code.upper()!r:.40} name no number")
    if any(counts[names.index(axis)] != 1 for axis in "xyz"):
        raise damaged("x, y and z must each have a COUNT of 1")
    return sum(counts), sum(size * count for size, count in zip(sizes, counts, strict=True))
