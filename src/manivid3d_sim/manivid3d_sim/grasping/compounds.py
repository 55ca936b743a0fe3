"""Things of several parts, which only the grasp model trains on. Metres and kilograms.

The generator's kinds are mostly small and compact. A model that knows only those doubts every
handle of a large thing.
"""

import math

import numpy as np

from manivid3d_description.model import Shape, box, cylinder, sphere
from manivid3d_sim.objects.generator import VOLUMES
from manivid3d_sim.objects.props import Prop

_DENSITIES = 250, 2000  # kilograms in a cubic metre
_MASSES = 0.01, 1.2
_FRICTIONS = 0.5, 1.2


def compound(rng: np.random.Generator) -> Prop:
    """It rests on a level table as it is given."""
    name = str(rng.choice(list(_KINDS), p=(0.55, 0.2, 0.25)))
    shapes = tuple(_KINDS[name](rng))
    volume = sum(VOLUMES[shape.kind] * math.prod(shape.half_size) for shape in shapes)
    mass = float(np.clip(volume * _log_uniform(rng, *_DENSITIES), *_MASSES))
    return Prop(name, shapes, mass, rng.uniform(*_FRICTIONS))


def _branched(rng: np.random.Generator) -> list[Shape]:
    """A bar that lies, with up to three more across it or at its ends: an L, a T, a Y or a U."""
    length, girth = rng.uniform(0.08, 0.3), _log_uniform(rng, 0.012, 0.055)
    shapes = [_bar(rng, (0.0, 0.0), 0.0, length, girth)]
    for _ in range(rng.integers(1, 4)):
        root = length * rng.choice((-0.45, 0.45, rng.uniform(-0.4, 0.4)))
        heading = rng.choice((-1, 1)) * rng.choice((np.pi / 2, rng.uniform(0, np.pi)))
        own = rng.uniform(0.03, min(0.18, 1.2 * length))
        out = own * rng.uniform(0, 0.45)
        middle = root + out * math.cos(heading), out * math.sin(heading)
        shapes.append(_bar(rng, middle, heading, own, min(girth * rng.uniform(0.5, 1.6), 0.07)))
    return shapes


def _looped(rng: np.random.Generator) -> list[Shape]:
    """A ring that lies, as a roll of tape does, or one that ends a handle."""
    radius, girth = rng.uniform(0.02, 0.06), _log_uniform(rng, 0.006, 0.02)
    height, side = _log_uniform(rng, 0.01, 0.05), 2 * math.tan(math.pi / 8) * radius
    shapes = []
    for heading in np.arange(8) * math.pi / 4:
        at = radius * math.cos(heading), radius * math.sin(heading), height / 2
        shapes.append(box((girth, side, height), at, (0.0, 0.0, heading)))
    for heading in rng.uniform(-0.5, 0.5, rng.integers(3)):
        out = radius + (length := rng.uniform(0.04, 0.13)) / 2
        middle = out * math.cos(heading), out * math.sin(heading)
        shapes.append(_bar(rng, middle, heading, length, min(height, 2 * girth)))
    return shapes


def _stacked(rng: np.random.Generator) -> list[Shape]:
    """Sections on top of each other, as of a jug, a toy or a bottle with a trigger."""
    foot, shapes, top = _log_uniform(rng, 0.03, 0.11), [], 0.0
    for level in range(rng.integers(2, 5)):
        x, y = foot * rng.uniform(0.6 if level == 0 else 0.25, 1.0, 2)
        height = foot * rng.uniform(0.3, 1.5 if level == 0 else 0.7)
        at = rng.uniform(-0.1, 0.1) * foot * bool(level), 0.0, top + height / 2
        if (kind := rng.random()) < 0.45:
            shapes.append(box((x, y, height), at))
        elif kind < 0.85 or not level:
            shapes.append(cylinder(x / 2, height, at))
        else:
            shapes.append(sphere(max(x, height) / 2, at))
        top += height
    return shapes


def _bar(
    rng: np.random.Generator,
    middle: tuple[float, float],
    heading: float,
    length: float,
    girth: float,
) -> Shape:
    """Round or square, on the plane z = 0."""
    if rng.random() < 0.5:
        return cylinder(girth / 2, length, (*middle, girth / 2), (0.0, math.pi / 2, heading))
    height = girth * rng.uniform(0.5, 1.2)
    return box((length, girth, height), (*middle, height / 2), (0.0, 0.0, heading))


def _log_uniform(rng: np.random.Generator, least: float, most: float) -> float:
    return float(least * (most / least) ** rng.random())


_KINDS = {"branched": _branched, "looped": _looped, "stacked": _stacked}
