"""PLY files, read by trimesh once their header has been checked. A mesh gives its vertices."""

import io
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError, unknown_name
from manivid3d_core.storage import write_atomically
from manivid3d_perception.frames import check_size
from manivid3d_perception.readers import parsing
from manivid3d_perception.readers.parsing import damaged, whole

_ENCODINGS = ("ascii", "binary_little_endian", "binary_big_endian")
_BYTES = {
    "char": 1, "uchar": 1, "short": 2, "ushort": 2, "int": 4, "uint": 4, "float": 4, "double": 8,
    "int8": 1, "uint8": 1, "int16": 2, "uint16": 2, "int32": 4, "uint32": 4,
    "int64": 8, "uint64": 8, "float32": 4, "float64": 8,
}  # fmt: skip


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
    from trimesh.exchange.ply import load_ply

    lines, body = parsing.split_header(data, "PLY", "end_header")
    encoding, counts, properties = _parse_header(lines)
    if "vertex" not in counts:
        raise InputError(
            f"its elements are {[*counts]!r:.200}; save the points as `element vertex`"
        )
    check_size(counts["vertex"])
    parsing.check_xyz([line.split()[-1] for line in properties["vertex"]])
    has_lists = any(" list " in line for line in properties["vertex"])
    # Where the vertices can be cut out, trimesh gets them alone: faces are slow, and may vary.
    if encoding == "ascii":
        rows, promised = parsing.text_rows(body), sum(counts.values())
        if len(rows) != promised:
            raise damaged(f"its header promises {promised:,} rows, and it has {len(rows):,}")
        start = sum([*counts.values()][: [*counts].index("vertex")])
        rows, counts = rows[start : start + counts["vertex"]], {"vertex": counts["vertex"]}
        if not has_lists:
            parsing.check_rows(rows, len(properties["vertex"]))
        body = b"\n".join(rows)
    elif next(iter(counts)) == "vertex" and not has_lists:
        length = counts["vertex"] * sum(_BYTES[line.split()[1]] for line in properties["vertex"])
        parsing.check_length(
            body[:length] if sum(counts.values()) > counts["vertex"] else body, length
        )
        body, counts = body[:length], {"vertex": counts["vertex"]}
    if not counts["vertex"]:
        return np.empty((0, 3), np.float32)

    header = ["ply", f"format {encoding} 1.0"]
    for name in filter(counts.get, counts):  # Renaming keeps trimesh from building a mesh.
        header += [f"element {name}{'_' * (name != 'vertex')} {counts[name]}", *properties[name]]
    with parsing.reporting_damage(OverflowError), np.errstate(all="ignore"):
        file = io.BytesIO("\n".join([*header, "end_header\n"]).encode() + body)
        points: Array = load_ply(file, skip_materials=True)["vertices"]
        return points.astype(float) if points.dtype == object else points


def _parse_header(lines: list[list[str]]) -> tuple[str, dict[str, int], dict[str, list[str]]]:
    """The encoding, and each element's number of rows and `property` lines."""
    if lines[:1] != [["ply"]]:
        raise InputError("not a PLY file: its first line must be `ply`")
    encoding, name = "", ""
    counts: dict[str, int] = {}
    properties: dict[str, list[str]] = {}
    for words in lines[1:-1]:
        match words:
            case ["comment" | "obj_info", *_]:
                pass
            case ["format", encoding, _]:
                if encoding not in _ENCODINGS:
                    raise unknown_name("PLY format", encoding[:40], _ENCODINGS)
            case ["element", name, rows] if encoding:
                counts[name], properties[name] = whole(rows, f"the size of element {name}"), []
            case ["property", kind, _] | ["property", "list", _, kind, _] if (
                counts and kind in _BYTES
            ):
                properties[name].append(" ".join(words))
            case _:
                raise damaged(f"its header line {' '.join(words)!r:.80} is unknown or out of place")
    return encoding, counts, properties
