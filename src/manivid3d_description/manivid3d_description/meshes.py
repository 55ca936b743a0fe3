"""Mesh shapes: reading STL, OBJ and COLLADA files, and making their triangles quick to draw."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_core.storage import read_bytes
from manivid3d_core.transforms import apply, from_xyz_rpy
from manivid3d_description.collada import collada_corners
from manivid3d_description.model import ZERO, Mesh, Shape, Vector
from manivid3d_description.simplify import simplify
from manivid3d_description.visibility import outer_faces

TOLERANCE = 0.0005
"""Metres that a simplified surface may lie from the original."""
MAX_BYTES = 256 << 20
MAX_TRIANGLES = 2_000_000
MAX_EXTENT = 20.0
"""Metres. Anything larger is most likely in millimetres."""

_WELD = 1e-6
_STL_RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])


def mesh(
    path: Path,
    scale: float | Vector = 1.0,
    xyz: Vector = ZERO,
    rpy: Vector = ZERO,
    tolerance: float = TOLERANCE,
) -> Shape:
    """A mesh file as a shape. `scale` takes its units to metres; then it is placed."""
    read = read_mesh(path)
    vertices = apply(from_xyz_rpy(xyz, rpy), read.vertices * np.asarray(scale))
    return mesh_shape(vertices[read.faces], str(path), tolerance)


def mesh_shape(corners: Array, name: str = "the mesh", tolerance: float = TOLERANCE) -> Shape:
    """What shows of (F, 3, 3) triangles, in metres in their link's frame, simplified."""
    corners = checked(name, corners, (None, 3, 3))
    if not _WELD * 10 <= tolerance <= 1:
        raise InputError(f"the tolerance must be from {_WELD * 10:g} to 1 m, not {tolerance}")
    check_count(name, len(corners))
    low, high = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    check_extent(name, (high - low).max())
    welded = weld(corners - low)
    simple = simplify(welded, tolerance) if len(welded.faces) else welded
    faces = outer_faces(simple, 2 * tolerance) if len(simple.faces) else simple.faces
    if not len(faces):
        raise InputError(f"{name} has no triangle with any area")
    first, last = simple.vertices.min(axis=0), simple.vertices.max(axis=0)
    middle, half = (first + last) / 2, (last - first) / 2 + 10 * _WELD
    unit = Mesh((simple.vertices - middle) / half, _by_normal(simple.vertices, faces))
    return Shape("mesh", as_vector(half), as_vector(low + middle), mesh=unit)


def read_mesh(path: Path) -> Mesh:
    """An STL or OBJ file, unchanged and in its own units, or a COLLADA file's scene in metres."""
    readers = {".stl": _read_stl, ".obj": _read_obj, ".dae": _read_dae}
    if path.suffix.lower() not in readers:
        raise InputError(f"cannot read {path}: meshes must be STL, OBJ or COLLADA; convert it")
    data = read_bytes(path, MAX_BYTES)
    try:
        vertices, faces = readers[path.suffix.lower()](data)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    check_count(str(path), len(faces))
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise InputError(f"{path} is damaged: a face names a vertex that it does not have")
    return Mesh(checked(str(path), vertices, (None, 3)), faces)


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
        raise InputError(f"{name} has {triangles:,} triangles; it needs 1 to {MAX_TRIANGLES:,}")


def check_extent(name: str, extent: float) -> None:
    if extent > MAX_EXTENT:
        raise InputError(
            f"{name} is {extent:.4g} m across, and the limit is {MAX_EXTENT:g}; "
            "if it is in millimetres, give it a scale of 0.001"
        )


def as_vector(values: Array | Sequence[float]) -> Vector:
    x, y, z = map(float, values)
    return x, y, z


def _by_normal(vertices: Array, faces: Array) -> Array:
    """Sort faces by direction, then size, so that those drawn side by side are culled together."""
    a, b, c = vertices[faces.T]
    normals = np.cross(b - a, c - a)
    cells = np.rint(2 * normals / np.abs(normals).max(axis=1, keepdims=True))
    return faces[np.lexsort([np.ptp([a, b, c], axis=0).max(axis=1), *cells.T])]


def _read_stl(data: bytes) -> tuple[Array, Array]:
    # Binary files too may start with "solid", so the length decides.
    count = int.from_bytes(data[80:84], "little")
    if 0 <= len(data) - 84 - count * _STL_RECORD.itemsize < _STL_RECORD.itemsize:
        vertices = np.frombuffer(data, _STL_RECORD, count, 84)["corners"].reshape(-1, 3)
    elif b"endsolid" in data[-1024:].lower():
        vertices = np.array(re.findall(rb"(?i)vertex\s+(\S+)\s+(\S+)\s+(\S+)", data), float)
    else:
        raise ValueError("it is cut short, or is not STL")
    return vertices, np.arange(len(vertices)).reshape(-1, 3)


def _read_obj(data: bytes) -> tuple[Array, Array]:
    vertices: list[list[bytes]] = []
    faces: list[tuple[int, int, int]] = []
    for line in re.sub(rb"\\\r?\n|#.*", b" ", data).splitlines():
        kind, *words = line.split() or [b""]
        if kind == b"v":
            vertices.append(words[:3])
        elif kind == b"f":
            # Vertices count from 1, or back from the latest. Polygons become fans.
            numbers = [int(word.partition(b"/")[0]) for word in words]
            ring = [n - 1 if n >= 0 else len(vertices) + n for n in numbers]
            faces += [(ring[0], b, c) for b, c in pairwise(ring[1:])]
    return np.array(vertices, float), np.array(faces, np.int64)


def _read_dae(data: bytes) -> tuple[Array, Array]:
    vertices = collada_corners(parse_xml(data), MAX_TRIANGLES).reshape(-1, 3)
    return vertices, np.arange(len(vertices)).reshape(-1, 3)


def weld(corners: Array) -> Mesh:
    """Share the corners that coincide, and drop the faces that collapse."""
    points = corners.reshape(-1, 3)
    cells = np.rint(points / _WELD).astype(np.int64)
    order = np.lexsort(cells.T)
    fresh = np.append(True, np.diff(cells[order], axis=0).any(axis=1))
    faces = np.empty((len(corners), 3), np.int64)
    faces.flat[order] = np.cumsum(fresh) - 1
    return Mesh(points[order[fresh]], faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)])
