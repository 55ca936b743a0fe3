"""The triangles of a COLLADA document, placed as ROS places them."""

from collections.abc import Iterator
from functools import cache
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from manivid3d_core.arrays import Array

_MAX_NODES = 100_000  # instances of instances multiply, and may go round in a circle


@np.errstate(all="ignore")  # the caller refuses what is not finite
def collada_corners(root: Element, limit: int) -> Array:
    """(F, 3, 3) in metres, or a `ValueError`. As in RViz, `up_axis` turns nothing."""
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag != "COLLADA":
        raise ValueError("it is not COLLADA")
    # Exporters reuse one id for things of different kinds.
    named = {(element.tag, f"#{element.get('id')}"): element for element in root.iter()}

    def linked(instance: Element) -> Element:
        key = instance.tag.removeprefix("instance_"), instance.get("url", "")
        if key not in named:
            raise ValueError(f"it lacks the {key[0]} {key[1]!r}")
        return named[key]

    chosen = root.find("scene/instance_visual_scene")
    scene = root.find(".//visual_scene") if chosen is None else linked(chosen)
    unit = root.find("asset/unit[@meter]")
    metres = 1.0 if unit is None else float(unit.attrib["meter"].replace(",", "."))
    waiting = [] if scene is None else [(scene, np.diag([metres, metres, metres, 1]))]
    parts, triangles, nodes, read = [np.empty((0, 3, 3))], 0, 0, cache(_geometry)
    while waiting:
        node, pose = waiting.pop()
        if (nodes := nodes + len(node)) > _MAX_NODES:
            raise ValueError(f"its scene has over {_MAX_NODES:,} parts, or contains itself")
        for child in node:
            pose = pose @ _transform(child)
        waiting += [(child, pose) for child in node.findall("node")]
        waiting += [(linked(child), pose) for child in node.findall("instance_node")]
        for instance in node.findall("instance_geometry"):
            corners = read(linked(instance), limit)
            _check(triangles := triangles + len(corners), limit)
            parts.append(corners @ pose[:3, :3].T + pose[:3, 3])
    return np.concatenate(parts)


def _check(triangles: int, limit: int) -> None:
    if triangles > limit:
        raise ValueError(f"it has over {limit:,} triangles")


def _numbers(text: str | None, kind: type = float) -> Array:
    return np.array((text or "").replace(",", ".").split(), kind)  # some locales' decimal commas


def _transform(element: Element) -> Array:
    pose = np.eye(4)
    match element.tag:
        case "matrix":
            pose = _numbers(element.text).reshape(4, 4)
        case "translate":
            pose[:3, 3] = _numbers(element.text)
        case "scale":
            pose[:3, :3] *= _numbers(element.text)
        case "rotate":
            axis, (angle,) = np.split(_numbers(element.text), [3])
            turn = axis * np.radians(angle) / (np.linalg.norm(axis) or 1)
            pose[:3, :3] = Rotation.from_rotvec(turn).as_matrix()
    return pose


def _geometry(geometry: Element, limit: int) -> Array:
    parts, triangles = [np.empty((0, 3, 3))], 0
    for mesh in geometry.findall("mesh"):
        points = None
        for faces in _faces(mesh):
            points = _positions(mesh) if points is None else points
            _check(triangles := triangles + len(faces), limit)
            if faces.min() < 0 or faces.max() >= len(points):
                raise ValueError("a face names a vertex that it does not have")
            parts.append(points[faces])
    return np.concatenate(parts)


def _positions(mesh: Element) -> Array:
    wanted = [each.get("source") for each in mesh.findall("vertices/input[@semantic='POSITION']")]
    for source in mesh.findall("source"):
        if f"#{source.get('id')}" in wanted:
            accessor = source.find("technique_common/accessor")
            layout = {} if accessor is None else accessor.attrib
            values = _numbers(source.findtext("float_array"))[int(layout.get("offset", 0)) :]
            if (stride := int(layout.get("stride", 3))) >= 3:
                return values.reshape(-1, stride)[:, :3]
    raise ValueError("a mesh has no positions")


def _faces(mesh: Element) -> Iterator[Array]:
    """(F, 3) vertex numbers for each group of surfaces. Polygons become fans."""
    for group in mesh:
        vertex = group.find("input[@semantic='VERTEX']")
        if vertex is None or group.tag in ("lines", "linestrips"):
            continue
        # Each corner lists its vertex among its normal, texture coordinates and so on.
        stride = 1 + max(int(each.get("offset", 0)) for each in group.findall("input"))
        first = int(vertex.get("offset", 0))
        rings = [_numbers(p.text, np.int64)[first::stride] for p in group.iter("p")]
        indices = np.concatenate([np.empty(0, np.int64), *rings])
        if group.tag == "triangles":
            faces = indices.reshape(-1, 3)
        elif group.tag == "tristrips":
            faces = np.array([ring[i : i + 3] for ring in rings for i in range(len(ring) - 2)])
        else:
            listed = group.findtext("vcount")
            sizes = _numbers(listed, np.int64) if listed else np.array([*map(len, rings)], int)
            if sizes.sum(dtype=float) != len(indices):
                raise ValueError("its polygons and their corners do not add up")
            starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
            (last,) = np.nonzero(np.arange(len(indices)) >= starts + 2)
            faces = indices[np.column_stack([starts[last], last - 1, last])]
        if len(faces):
            yield faces
