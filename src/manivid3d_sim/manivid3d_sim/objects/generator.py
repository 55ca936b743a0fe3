"""Household things of many kinds, generated from primitives. Metres and kilograms.

Each thing rests on a level table as it is given, with its origin at half its height.
"""

import colorsys
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from manivid3d_core.errors import unknown_name
from manivid3d_description.meshes import as_vector
from manivid3d_description.model import Shape, Vector, box, cylinder, sphere
from manivid3d_sim.objects.props import Prop

FEWEST_THINGS = 3
"""The fewest generated things in a scene that has clutter."""
MAX_THINGS = 6
"""The most."""
MAX_SHAPES = 13
"""The most primitives in one thing: a bowl's bottom, and the 12 boxes of its wall."""
VOLUMES = {"box": 8.0, "cylinder": 2 * math.pi, "sphere": 4 / 3 * math.pi}
"""Of each primitive whose half sizes are 1."""

_MASSES = (0.01, 1.0)  # kilograms, from a pen to a full bottle
_FRICTIONS = (0.4, 1.2)  # from smooth plastic to rubber
_BOTTOM = 0.006  # metres: the thickness of a vessel's bottom
_WALL = 0.004  # metres: the thickness of its wall
_STYLE = 24  # numbers that choose a thing's proportions, enough for a union of four shapes
_ALONG_X = (0.0, math.pi / 2, 0.0)  # lays a cylinder down

Style = Sequence[float]
"""Numbers from 0 to 1 that choose among the things of one kind and size."""


def _between(least: float, most: float, share: float) -> float:
    return least + share * (most - least)


def _box(size: Vector, _: Style) -> list[Shape]:
    return [box(size)]


def _can(size: Vector, _: Style) -> list[Shape]:
    return [cylinder(size[0] / 2, size[2])]


def _ball(size: Vector, _: Style) -> list[Shape]:
    return [sphere(size[0] / 2)]


def _bottle(size: Vector, style: Style) -> list[Shape]:
    radius, height = size[0] / 2, size[2]
    body, neck = height * _between(0.55, 0.7, style[0]), radius * _between(0.3, 0.5, style[1])
    shoulder, cap = min(radius, 0.25 * height), 0.08 * height
    return [
        cylinder(radius, body, (0, 0, (body - height) / 2)),
        sphere(shoulder, (0, 0, body - height / 2)),
        cylinder(neck, height - body - cap, (0, 0, (body - cap) / 2)),
        cylinder(1.15 * neck, cap, (0, 0, (height - cap) / 2)),
    ]


def _vessel(foot: float, rim: float, height: float, sides: int) -> list[Shape]:
    """A round bottom, and a wall of flat boxes that leans out from the radius `foot` to `rim`."""
    lean, radius = math.atan2(rim - foot, height), (foot + rim - _WALL) / 2
    size = _WALL, 2 * math.tan(math.pi / sides) * rim, (height - _WALL) / math.cos(lean)
    shapes = [cylinder(foot, _BOTTOM, (0, 0, (_BOTTOM - height) / 2))]
    for side in range(sides):
        heading = 2 * math.pi * side / sides
        place = radius * math.cos(heading), radius * math.sin(heading), 0.0
        shapes.append(box(size, place, (0, lean, heading)))
    return shapes


def _bowl(size: Vector, style: Style) -> list[Shape]:
    rim = size[0] / 2
    return _vessel(rim * _between(0.6, 0.85, style[0]), rim, size[2], MAX_SHAPES - 1)


def _cup(size: Vector, style: Style) -> list[Shape]:
    """Half of all cups are straight mugs, whose handles stand out beyond their size."""
    rim, height = size[0] / 2, size[2]
    if style[0] < 0.5:
        return _vessel(rim * _between(0.7, 0.95, style[1]), rim, height, MAX_SHAPES - 1)
    out, bar = rim * _between(0.55, 0.8, style[1]), 0.2 * rim
    return [
        *_vessel(rim, rim, height, MAX_SHAPES - 4),
        *(box((out, 1.5 * bar, bar), (rim + out / 2, 0, z * height)) for z in (-0.27, 0.27)),
        box((bar, 1.5 * bar, 0.54 * height), (rim + out - bar / 2, 0, 0)),
    ]


def _tool(size: Vector, style: Style) -> list[Shape]:
    """A marker, a screwdriver, a hammer or a spanner, lying along x."""
    length, width, height = size
    if style[0] < 0.25:
        return [cylinder(height / 2, length, rpy=_ALONG_X)]
    if style[0] < 0.5:
        grip = length * _between(0.45, 0.6, style[1])
        return [
            cylinder(height / 2, grip, ((grip - length) / 2, 0, 0), _ALONG_X),
            cylinder(height / 8, length - grip, (grip / 2, 0, 0), _ALONG_X),
        ]
    head = length * _between(0.12, 0.2, style[1])
    end = (length - head) / 2
    if style[0] < 0.75:
        handle = box((length - head, 0.3 * width, 0.7 * height), (-head / 2, 0, -0.15 * height))
        return [handle, box((head, width, height), (end, 0, 0))]
    return [
        box((length - 2 * head, 0.4 * width, height), (-head, 0, 0)),
        box((head, width, height), (end - head, 0, 0)),
        *(box((head, 0.3 * width, height), (end, y * width, 0)) for y in (-0.35, 0.35)),
    ]


def _union(size: Vector, style: Style) -> list[Shape]:
    """A block, and one to three shapes that stand beside it or stick out of its top."""
    x, y, height = size
    low = height * _between(0.3, 0.6, style[0])
    shapes = [box((0.6 * x, 0.6 * y, low), (0, 0, (low - height) / 2))]
    for first in range(2, 2 + 7 * (1 + int(2.999 * style[1])), 7):
        kind, where, heading, a, b, c, tilt = style[first : first + 7]
        heading *= 2 * math.pi
        width, depth = (min(x, y) * _between(0.25, 0.5, share) for share in (a, b))
        tall = width if kind > 0.8 else height * _between(0.3, 0.9, c)
        # Each shape stands on the table or over the block's middle, so the whole cannot tip.
        if where < 0.6 or math.hypot(width, depth, tall) > 2 * low:
            way = math.cos(heading), math.sin(heading)
            out = 0.3 / max(map(abs, way))
            place, turn = (out * x * way[0], out * y * way[1], (tall - height) / 2), (0.0, 0.0)
        else:
            place, turn = (0.2 * x * (a - 0.5), 0.2 * y * (b - 0.5), low - height / 2), (tilt, c)
        if kind > 0.8:
            shapes.append(sphere(width / 2, place))
        elif kind > 0.45:
            shapes.append(cylinder(width / 2, tall, place, (*turn, heading)))
        else:
            shapes.append(box((width, depth, tall), place, (*turn, heading)))
    return shapes


class Kind(NamedTuple):
    shapes: Callable[[Vector, Style], list[Shape]]
    least: Vector
    """The least lengths along x, y and z."""
    most: Vector
    densities: tuple[float, float]
    """The range of kilograms in a cubic metre of its shapes."""
    equal: int = 1
    """How many of its first lengths are equal, because it is round."""


KINDS = {
    "box": Kind(_box, (0.015, 0.03, 0.012), (0.09, 0.16, 0.2), (150, 1100)),
    "can": Kind(_can, (0.03, 0.03, 0.025), (0.1, 0.1, 0.17), (150, 1100), equal=2),
    "bottle": Kind(_bottle, (0.04, 0.04, 0.13), (0.085, 0.085, 0.28), (80, 1000), equal=2),
    "ball": Kind(_ball, (0.025, 0.025, 0.025), (0.09, 0.09, 0.09), (150, 1100), equal=3),
    "cup": Kind(_cup, (0.055, 0.055, 0.06), (0.095, 0.095, 0.12), (300, 2400), equal=2),
    "bowl": Kind(_bowl, (0.1, 0.1, 0.035), (0.18, 0.18, 0.075), (400, 2400), equal=2),
    "tool": Kind(_tool, (0.1, 0.03, 0.012), (0.22, 0.08, 0.03), (700, 3500)),
    "union": Kind(_union, (0.04, 0.04, 0.03), (0.13, 0.13, 0.12), (300, 1500)),
}


def generate(rng: np.random.Generator, kind: str | None = None) -> Prop:
    """A thing of one of `KINDS`, by default any, with a random size, mass, friction and colour."""
    kind = kind or list(KINDS)[rng.integers(len(KINDS))]
    return _thing(kind, rng.random(8 + _STYLE).tolist())


def usual(kind: str, size: Vector | None = None) -> Prop:
    """The thing of that kind that has middling properties, or else these lengths."""
    return _thing(kind, [0.5] * (8 + _STYLE), size)


def _thing(name: str, shares: list[float], size: Vector | None = None) -> Prop:
    if name not in KINDS:
        raise unknown_name("kind of thing", name, KINDS)
    kind, (density, friction, hue, saturation, value) = KINDS[name], shares[3:8]
    lengths = [a * (b / a) ** s for a, b, s in zip(kind.least, kind.most, shares, strict=False)]
    lengths[: kind.equal] = lengths[:1] * kind.equal
    shapes = tuple(kind.shapes(size or as_vector(lengths), shares[8:]))
    volume = sum(VOLUMES[shape.kind] * math.prod(shape.half_size) for shape in shapes)
    light, heavy = kind.densities
    mass = min(max(volume * light * (heavy / light) ** density, _MASSES[0]), _MASSES[1])
    colour = colorsys.hsv_to_rgb(hue, saturation, _between(0.2, 0.95, value))
    return Prop(name, shapes, mass, _between(*_FRICTIONS, friction), colour=colour)
