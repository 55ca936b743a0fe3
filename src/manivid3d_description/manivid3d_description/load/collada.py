"""The triangles of a COLLADA document, read by pycollada and placed as ROS places them."""

import io
from functools import cache
from typing import Any
from xml.etree.ElementTree import Element, tostring

import numpy as np

from manivid3d_core.arrays import Array

_MAX_NODES = 100_000  # instances of instances multiply
# Exporters often leave faults in these, and none of them changes the surface.
_UNUSED = {
    *("bind_material", "extra", "linestrips", "library_animations", "library_controllers"),
    *("library_cameras", "library_effects", "library_images", "library_lights"),
    *("library_materials", "instance_camera", "instance_controller", "instance_light"),
}
_NUMBERS = {"float_array", "matrix", "rotate", "scale", "translate"}


@np.errstate(all="ignore")  # the caller refuses what is not finite
def collada_corners(root: Element, limit: int) -> Array:
    """(F, 3, 3) in metres, at most `limit` of them. As in RViz, `up_axis` turns nothing."""
    import collada

    for element in root.iter():
        element.tag = collada.common.tag(_name(element))  # some files lack the namespace
        element[:] = [child for child in element if _name(child) not in _UNUSED]
        if _name(element) in _NUMBERS and element.text:  # some locales write decimal commas
            element.text = element.text.replace(",", ".")
    unit = root.find("{*}asset/{*}unit[@meter]")
    metres = 1.0 if unit is None else float(unit.attrib["meter"].replace(",", "."))
    try:
        document = collada.Collada(io.BytesIO(tostring(root)))
    except collada.DaeBrokenRefError as error:
        raise ValueError(f"its scene lacks a part, or contains itself: {error.msg}") from None
    except collada.DaeError as error:
        raise ValueError(error.msg) from None
    scene = document.scene or next(iter(document.scenes), None)
    waiting = [(node, np.diag([metres] * 3 + [1])) for node in (scene.nodes if scene else ())]
    parts, triangles, nodes, read = [np.empty((0, 3, 3))], 0, 0, cache(_corners)
    while waiting:
        node, pose = waiting.pop()
        if (nodes := nodes + 1) > _MAX_NODES:
            raise ValueError(f"its scene has over {_MAX_NODES:,} parts")
        if isinstance(node, collada.scene.GeometryNode):
            corners = read(node.geometry)
            if (triangles := triangles + len(corners)) > limit:
                raise ValueError(f"it has over {limit:,} triangles")
            parts.append(corners @ pose[:3, :3].T + pose[:3, 3])
        else:
            waiting += [(child, pose @ node.matrix) for child in node.children]
    return np.concatenate(parts)


def _corners(geometry: Any) -> Array:
    parts = [np.empty((0, 3, 3))]
    for group in filter(len, geometry.primitives):
        if hasattr(group, "vcounts"):  # polygons
            if group.vcounts.min() < 0 or group.vcounts.sum() != len(group.index):
                raise ValueError("its polygons and their corners do not add up")
            group = group.triangleset()
        if len(group) and group.vertex_index.shape[1] == 3:  # lines have two corners
            parts.append(group.vertex[group.vertex_index])
    return np.concatenate(parts)


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]
