"""PLY files, ascii and binary. A mesh is read as its vertices."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError, unknown_name
from manivid3d_core.storage import write_atomically
from manivid3d_perception.frames import check_size
from manivid3d_perception.readers import parsing
from manivid3d_perception.readers.parsing import damaged, whole

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {  # codes that NumPy and `struct` read alike
    "char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I",
    "int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I",
    "int64": "q", "uint64": "Q", "float": "f", "double": "d", "float32": "f", "float64": "d",
}  # fmt: skip


class _Property(NamedTuple):
    name: str
    code: str
    size: int
    length_code: str | None
    """For a list, the type of the length that leads it."""


@dataclass
class _Element:
    name: str
    rows: int
    properties: list[_Property]

    @property
    def scalars(self) -> list[_Property]:
        return [field for field in self.properties if field.length_code is None]


def write_ply(path: Path, cloud: ArrayLike) -> None:
    """Write (N, 3) points as little-endian float32, atomically."""
    points = checked("cloud", cloud, (None, 3), "<f4", finite=False)
    header = (
        f"ply\nformat binary_little_endian 1.0\nelement vertex {len(points)}\n"
        "property float x\nproperty float y\nproperty float z\nend_header\n"
    )
    write_atomically(path, header.encode() + points.tobytes())


def decode(data: bytes) -> Array:
    """The (N, 3) vertices, in their stored order and unit."""
    lines, body = parsing.split_header(data, "PLY", "end_header")
    encoding, elements = _parse_header(lines)
    names = [element.name for element in elements]
    if "vertex" not in names:
        raise InputError(f"its elements are {names!r:.200}; save the points as `element vertex`")
    position = names.index("vertex")
    vertex, before, after = elements[position], elements[:position], elements[position + 1 :]
    check_size(vertex.rows)
    xyz = parsing.xyz_indices([field.name for field in vertex.scalars])
    types = [vertex.scalars[i].code for i in xyz]

    if encoding == "ascii":
        rows, promised = parsing.text_rows(body), sum(element.rows for element in elements)
        if len(rows) != promised:
            raise damaged(f"its header promises {promised:,} rows, and it has {len(rows):,}")
        rows = rows[sum(element.rows for element in before) :][: vertex.rows]
        if vertex.scalars != vertex.properties:
            rows = [_text_scalars(row, vertex) for row in rows]
        return parsing.text_points(rows, len(vertex.scalars), xyz, types)
    start = 0
    for element in before:
        _, start = _binary_scalars(body, start, element)
    records, end = _binary_scalars(body, start, vertex)
    parsing.check_length(body, end, is_last=not any(element.rows for element in after))
    sizes = [field.size for field in vertex.scalars]
    offsets = [sum(sizes[:i]) for i in xyz]
    return parsing.binary_points(records, vertex.rows, sum(sizes), offsets, types)


def _parse_header(lines: list[list[str]]) -> tuple[str, list[_Element]]:
    if lines[:1] != [["ply"]]:
        raise InputError("not a PLY file: its first line must be `ply`")
    encoding, order = "", ""
    elements: list[_Element] = []
    for words in lines[1:-1]:
        match words:
            case ["comment" | "obj_info", *_]:
                pass
            case ["format", encoding, _]:
                if encoding not in _BYTE_ORDERS:
                    raise unknown_name("PLY format", encoding[:40], _BYTE_ORDERS)
                order = _BYTE_ORDERS[encoding]
            case ["element", name, rows] if order:
                elements.append(_Element(name, whole(rows, f"the size of element {name}"), []))
            case ["property", kind, name] if elements and kind in _TYPES:
                code = order + _TYPES[kind]
                elements[-1].properties.append(_Property(name, code, struct.calcsize(code), None))
            case ["property", "list", length, kind, name] if (
                elements and kind in _TYPES and _TYPES.get(length, "f") not in "fd"
            ):
                code, length_code = order + _TYPES[kind], order + _TYPES[length]
                field = _Property(name, code, struct.calcsize(code), length_code)
                elements[-1].properties.append(field)
            case _:
                raise damaged(f"its header line {' '.join(words)!r:.80} is unknown or out of place")
    return encoding, elements


def _text_scalars(row: str, element: _Element) -> str:
    """One row without its lists."""
    words, kept = row.split(), []
    for field in element.properties:
        if not words:
            raise damaged(f"the row {row!r:.80} ends before its {field.name}")
        if field.length_code is None:
            kept.append(words.pop(0))
        else:
            del words[: 1 + whole(words[0], f"the length of {field.name}")]
    return " ".join(kept + words)


def _binary_scalars(body: bytes, start: int, element: _Element) -> tuple[bytes, int]:
    """The rows of the element at `start` without their lists, and where it ends."""
    if element.scalars == element.properties:
        end = start + element.rows * sum(field.size for field in element.properties)
        parsing.check_length(body, end, is_last=False)
        return body[start:end], end
    kept = bytearray()
    for _ in range(element.rows):
        for _, _, size, length_code in element.properties:
            if length_code is None:
                kept += body[start : start + size]
                start += size
                continue
            items = start + struct.calcsize(length_code)
            if items > len(body) or (length := struct.unpack_from(length_code, body, start)[0]) < 0:
                raise damaged(f"a list in element {element.name} cannot be read")
            start = items + length * size
    return bytes(kept), start
