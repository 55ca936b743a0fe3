"""Which of a URDF's shapes stand for each link, and their mesh files."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from manivid3d_core.errors import InputError
from manivid3d_description.meshes import check_count, read_mesh, weld
from manivid3d_description.model import Mesh

_PARENTS_SEARCHED = 4
_log = logging.getLogger(__name__)


def choose_shapes(root: Element, folder: Path) -> dict[str, Mesh]:
    """Leave each link only `<visual>` shapes, its collision shapes if need be; give the meshes."""
    meshes: dict[str, Mesh] = {}

    def keep(link: Element, tag: str) -> None:
        files = link.findall(f"{tag}/geometry/mesh")
        found = []
        triangles = sum(len(mesh.faces) for mesh in meshes.values())
        for file in files:
            read = read_mesh(_find_mesh(file.get("filename", ""), folder))
            check_count("the model", triangles := triangles + len(read.faces))
            found.append(weld(read.vertices[read.faces]))
        for file, mesh in zip(files, found, strict=True):
            meshes[name := f"mesh{len(meshes)}"] = mesh
            file.set("filename", f"{name}.stl")  # MuJoCo names a mesh after its file's stem
        link[:] = link.findall(tag)
        for shape in link:
            shape.tag, shape.attrib = "visual", {}  # MuJoCo refuses a name that is used twice

    dressed, replaced, cause = _dressed_links(root), [], ""
    for link in root.findall("link"):
        name, fault = link.get("name", ""), None
        has_collisions = link.find("collision") is not None
        if link.find("visual") is not None or name in dressed or not has_collisions:
            try:
                keep(link, "visual")
                continue
            except InputError as error:
                if not has_collisions:
                    raise
                fault, cause = error, cause or str(error)
        try:
            keep(link, "collision")
        except InputError as error:
            raise fault or error from None
        replaced.append(name)
    warn_of_collisions(replaced, cause)
    return meshes


def warn_of_collisions(links: Sequence[str], cause: str = "") -> None:
    if links:
        why = cause or "they have no visual ones"
        _log.warning("warning: using the collision shapes of %s: %s", ", ".join(links), why)


def _dressed_links(root: Element) -> set[str | None]:
    """Those with visuals, or fixed to one: Franka's `*_sc` links are margins, and no surface."""
    found = {link.get("name") for link in root.findall("link[visual]")}
    pairs = [
        {end.get("link") for end in joint if end.tag in ("parent", "child")}
        for joint in root.findall("joint[@type='fixed']")
    ]
    while more := [pair for pair in pairs if pair & found and pair - found]:
        found = found.union(*more)
    return found


def _find_mesh(name: str, folder: Path) -> Path:
    package, relative = "", Path(name.removeprefix("file://"))
    if name.startswith("package://"):
        package, _, rest = name.removeprefix("package://").partition("/")
        relative = Path(rest)
    places = [folder / relative]
    if package:
        for parent in (folder, *folder.parents[:_PARENTS_SEARCHED]):
            # Some collections keep a robot's meshes in a folder named like its URDF's.
            by_robot = relative.parent / folder.name / relative.name
            places += [parent / package / relative, parent / relative, parent / by_robot]
        for variable, below in (("AMENT_PREFIX_PATH", "share"), ("ROS_PACKAGE_PATH", "")):
            roots = filter(None, os.environ.get(variable, "").split(os.pathsep))
            places += [Path(root, below, package, relative) for root in roots]
    for place in [*places, folder / relative.name]:
        if os.path.isfile(place):  # noqa: PTH113 (Path.is_file raises where it may not look)
            return place
    raise InputError(
        f"cannot find the mesh {name!r}; put it in {folder}, or source its package's workspace"
    )
