"""Mesh shapes: reading STL, OBJ and COLLADA files, and making their triangles quick to draw."""

import io
import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_core.storage import read_bytes
from manivid3d_core.transforms import apply, from_xyz_rpy
from manivid3d_description.load.collada import collada_corners
from manivid3d_description.load.simplify import simplify
from manivid3d_description.load.visibility import outer_faces
from manivid3d_description.model import ZERO, Mesh, Shape, Vector

TOLERANCE = 0.0005
"""Metres that a simplified surface may lie from the original."""
MAX_BYTES = 256 << 20
MAX_TRIANGLES = 2_000_000
MAX_EXTENT = 20.0
"""Metres. Anything larger is most likely in millimetres."""

_WELD = 1e-6  # metres within which two corners count as one
_STL_HEADER = 84  # bytes, of which the last four count the triangles
_STL_TRIANGLE = 50  # bytes


class EmptyMeshError(InputError):
    """A mesh has no triangles. CAD exporters write such files for links that are only frames."""


def mesh(
    path: Path,
    scale: float | Vector = 1.0,
    xyz: Vector = ZERO,
    rpy: Vector = ZERO,
    tolerance: float = TOLERANCE,
) -> Shape:
    """A mesh file as a shape. `scale` takes its units to metres; then it is placed."""
    corners = read_mesh(path) * np.asarray(scale)
    placed = apply(from_xyz_rpy(xyz, rpy), corners.reshape(-1, 3)).reshape(-1, 3, 3)
    return mesh_shape(placed, str(path), tolerance)


def mesh_shape(corners: Array, name: str = "the mesh", tolerance: float = TOLERANCE) -> Shape:
    """What shows of (F, 3, 3) triangles, in metres in their link's frame, simplified."""
    corners = checked(name, corners, (None, 3, 3))
    if not _WELD * 10 <= tolerance <= 1:
        raise InputError(f"the tolerance must be from {_WELD * 10:g} to 1 m, not {tolerance}")
    check_count(name, len(corners))
    low, high = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    check_extent(name, (high - low).max())
    simple = simplify(corners - low, tolerance)
    faces = outer_faces(simple, 2 * tolerance) if len(simple.faces) else simple.faces
    if not len(faces):
        raise InputError(f"{name} has no triangle with any area")
    first, last = simple.vertices.min(axis=0), simple.vertices.max(axis=0)
    middle, half = (first + last) / 2, (last - first) / 2 + 10 * _WELD
    unit = Mesh((simple.vertices - middle) / half, _by_normal(simple.vertices, faces))
    return Shape("mesh", as_vector(half), as_vector(low + middle), mesh=unit)


def read_mesh(path: Path) -> Array:
    """(F, 3, 3) triangles: an STL or OBJ file's in its own units, a COLLADA scene's in metres."""
    readers = {".stl": _read_stl, ".obj": _read_obj, ".dae": _read_dae}
    if path.suffix.lower() not in readers:
        raise InputError(f"cannot read {path}: meshes must be STL, OBJ or COLLADA; convert it")
    data = read_bytes(path, MAX_BYTES)
    try:
        corners = readers[path.suffix.lower()](data)
    except ImportError:  # a library is missing, which is no fault of the file's
        raise
    except Exception as error:  # the libraries raise errors of many kinds on a damaged file
        raise InputError(f"{path} is damaged: {error}") from None
    check_count(str(path), len(corners))
    return checked(str(path), corners, (None, 3, 3))


def parse_xml(data: bytes) -> ElementTree.Element:
    """The root of a document, or a `ValueError`. Entities, which expand, are refused."""
    if b"<!ENTITY" in data.replace(b"\0", b""):  # also in UTF-16
        raise ValueError("it declares XML entities")
    try:
        return ElementTree.fromstring(data.lstrip())
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(error) from None


def check_count(name: str, triangles: int) -> None:
    if not 0 < triangles <= MAX_TRIANGLES:
        kind = InputError if triangles else EmptyMeshError
        raise kind(f"{name} has {triangles:,} triangles; it needs 1 to {MAX_TRIANGLES:,}")


def check_extent(name: str, extent: float) -> None:
    if extent > MAX_EXTENT:
        raise InputError(
            f"{name} is {extent:.4g} m across, and the limit is {MAX_EXTENT:g}; "
            "if it is in millimetres, give it a scale of 0.001"
        )


def as_vector(values: Iterable[float]) -> Vector:
    x, y, z = map(float, values)
    return x, y, z


def _by_normal(vertices: Array, faces: Array) -> Array:
    """Sort faces by direction, then size, so that those drawn side by side are culled together."""
    a, b, c = vertices[faces.T]
    normals = np.cross(b - a, c - a)
    cells = np.rint(2 * normals / np.abs(normals).max(axis=1, keepdims=True))
    return faces[np.lexsort([np.ptp([a, b, c], axis=0).max(axis=1), *cells.T])]


def _read_stl(data: bytes) -> Array:
    # Binary files too may start with "solid", so the length decides. Some end in padding.
    size = _STL_HEADER + int.from_bytes(data[80:_STL_HEADER], "little") * _STL_TRIANGLE
    if 0 <= len(data) - size < _STL_TRIANGLE or len(data) == 80:  # SolidWorks' empty file
        return _load(data[:size].ljust(size, b"\0"), "stl")
    if b"endsolid" not in data[-1024:].lower():
        raise ValueError("it is cut short, or is not STL")
    return _load(data, "stl_ascii")


def _read_obj(data: bytes) -> Array:
    # trimesh misreads tabs, comments after a face, and vertices counted back from the latest.
    lines, vertices = [], 0
    for line in re.sub(rb"\\\r?\n|#.*|/\S*|^\xef\xbb\xbf", b" ", data).splitlines():
        kind, *words = line.split() or [b""]
        if kind == b"v":
            lines.append(b" ".join([kind, *words[:3]]))
            vertices += 1
        elif kind == b"f":
            numbers = [n if n >= 0 else vertices + 1 + n for n in map(int, words)]
            if not all(0 < n <= vertices for n in numbers):
                raise ValueError("a face names a vertex that it does not have")
            lines.append(b"f" + b" %d" * len(numbers) % tuple(numbers))
    return _load(b"\n".join(lines), "obj")


def _read_dae(data: bytes) -> Array:
    return collada_corners(parse_xml(data), MAX_TRIANGLES)


def _load(data: bytes, kind: str) -> Array:
    import trimesh

    if kind != "stl":  # only names may be other than ASCII, and trimesh would guess their encoding
        data = data.decode("ascii", "ignore").encode()
    return np.asarray(trimesh.load_mesh(io.BytesIO(data), kind, process=False).triangles)
