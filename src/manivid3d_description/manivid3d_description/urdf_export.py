"""A robot as URDF, for rviz and ManiSkill."""

from math import isinf
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from manivid3d_core.errors import InputError
from manivid3d_description.model import ZERO, Inertial, Joint, Robot, Shape, Vector

_MATERIAL = "grey"


def to_urdf(robot: Robot) -> str:
    """A self-contained document. URDF has no place for a drive's gains or armature."""
    root = Element("robot", name=robot.name)
    SubElement(SubElement(root, "material", name=_MATERIAL), "color", rgba="0.75 0.75 0.75 1")
    for link in robot.links:
        element = SubElement(root, "link", name=link.name)
        if link.inertial:
            _add_inertial(element, link.inertial)
        for shape in link.visuals:
            SubElement(_add_shape(element, "visual", shape), "material", name=_MATERIAL)
        for shape in link.collisions:
            _add_shape(element, "collision", shape)
        if link.joint:
            _add_joint(root, link.joint, link.name)
    indent(root)
    return f'<?xml version="1.0"?>\n{tostring(root, encoding="unicode")}\n'


def _add_inertial(link: Element, inertial: Inertial) -> None:
    element = SubElement(link, "inertial")
    _add_origin(element, inertial.centre, ZERO)
    SubElement(element, "mass", value=_text(inertial.mass))
    names = ("ixx", "iyy", "izz", "ixy", "ixz", "iyz")
    SubElement(element, "inertia", dict(zip(names, map(_text, inertial.inertia), strict=True)))


def _add_shape(link: Element, tag: str, shape: Shape) -> Element:
    if shape.mesh:
        raise InputError(f"{link.get('name')} has a mesh; only primitives are exported as URDF")
    element = SubElement(link, tag)
    _add_origin(element, shape.xyz, shape.rpy)
    x, y, z = shape.half_size
    dimensions = {
        "box": {"size": _text(2 * x, 2 * y, 2 * z)},
        "cylinder": {"radius": _text(x), "length": _text(2 * z)},
        "sphere": {"radius": _text(x)},
    }
    SubElement(SubElement(element, "geometry"), shape.kind, dimensions[shape.kind])
    return element


def _add_joint(root: Element, joint: Joint, child: str) -> None:
    drive = joint.drive
    endless = joint.kind == "revolute" and drive and isinf(drive.upper)
    kind = "continuous" if endless else joint.kind
    element = SubElement(root, "joint", name=joint.name, type=kind)
    _add_origin(element, joint.xyz, joint.rpy)
    SubElement(element, "parent", link=joint.parent)
    SubElement(element, "child", link=child)
    if drive:
        SubElement(element, "axis", xyz=_text(*joint.axis))
        limits = {"lower": drive.lower, "upper": drive.upper}
        limits |= {"effort": drive.effort, "velocity": drive.speed}
        # A URDF must state its limits, and writes 0 where there is none.
        SubElement(element, "limit", {k: _text(0 if isinf(v) else v) for k, v in limits.items()})
    if joint.curve:
        raise InputError(f"{joint.name} follows {joint.mimic} along a curve, which URDF cannot say")
    if joint.mimic:
        terms = {"multiplier": _text(joint.multiplier), "offset": _text(joint.offset)}
        SubElement(element, "mimic", {"joint": joint.mimic} | terms)


def _add_origin(parent: Element, xyz: Vector, rpy: Vector) -> None:
    SubElement(parent, "origin", xyz=_text(*xyz), rpy=_text(*rpy))


def _text(*numbers: float) -> str:
    return " ".join(f"{number:.12g}" for number in numbers)
