"""A task's objects as plain data. Metres, kilograms, newtons and radians."""

import re
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.transforms import apply, compose
from manivid3d_description.layout import LENGTHS, ObjectSettings
from manivid3d_description.meshes import as_vector, mesh
from manivid3d_description.model import Shape, Vector

Range = tuple[float, float]
_CORNERS = np.array(list(product((-1.0, 1.0), repeat=3)))


@dataclass(frozen=True)
class Part:
    """A piece of a prop that turns or slides on it, from 0 to `travel`: a lid, a cap, a drawer."""

    kind: Literal["revolute", "prismatic"]
    xyz: Vector
    """Where its own frame is in the prop's, at 0. The two have the same axes there."""
    axis: Vector
    """The unit vector about which it turns, or along which it slides."""
    travel: float
    shapes: tuple[Shape, ...]
    """These collide with everything but the prop itself."""
    mass: float
    drag: float = 0.0
    """Dry friction, as a force or a torque."""
    damping: float = 0.0
    stiffness: float = 0.0
    """The stiffness of a spring that pushes the part towards `rest`."""
    rest: float = 0.0

    def prop_from_part(self, travel: Array) -> Array:
        """(..., 4, 4) at (...,) positions."""
        way = np.multiply.outer(travel, self.axis)
        if self.kind == "prismatic":
            return compose(np.eye(3), way + self.xyz)
        return compose(Rotation.from_rotvec(way).as_matrix(), self.xyz)

    def scaled(self, factor: float) -> "Part":
        stretch = factor if self.kind == "prismatic" else 1.0
        xyz, shapes = as_vector(np.multiply(self.xyz, factor)), _scaled(self.shapes, factor)
        return replace(self, xyz=xyz, travel=self.travel * stretch, shapes=shapes)


@dataclass(frozen=True)
class Prop:
    """A free object on the table, and where episodes put it: ranges in the base frame."""

    name: str
    shapes: tuple[Shape, ...]
    """The primitives that collide."""
    mass: float
    friction: float = 1.0
    visuals: tuple[Shape, ...] = ()
    """What cameras see instead of `shapes`; meshes are allowed here."""
    part: Part | None = None
    carried: bool = True
    """Whether the robot picks it up. Perception remembers the hidden sides of the others."""
    x: Range = (0.0, 0.0)
    y: Range = (0.0, 0.0)
    yaw: Range = (-np.pi, np.pi)
    sizes: Range = (1.0, 1.0)
    """The range of the factor that enlarges the prop."""
    travel: Range = (0.0, 0.0)
    """The range of its part's position at the start."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]+", self.name):  # it becomes a part of settings' dotted names
            raise InputError(f"an object's name is letters, digits, - and _, not {self.name!r}")
        if not (isinstance(self.shapes, tuple) and self.shapes):
            raise InputError(f"{self.name} needs a tuple of shapes; write one as `(shape,)`")
        if any(shape.mesh for shape in self.shapes + (self.part.shapes if self.part else ())):
            raise InputError(f"{self.name} cannot collide as a mesh; put the mesh in its visuals")
        if self.part and self.sizes != (1, 1):
            raise InputError(f"{self.name} has a moving part, so its size cannot vary; use `scale`")

    @cached_property
    def bounds(self) -> Array:
        """(2, 3): the lowest and highest corner of its own shapes, in its own frame."""
        return _bounds(_corners(self.shapes))

    @cached_property
    def outlines(self) -> Array:
        """(N, 2, 3): the `bounds` with its part, at some positions over the whole travel."""
        if self.part is None:
            return self.bounds[None]
        poses = self.part.prop_from_part(np.linspace(0, self.part.travel, 9))
        moved = _corners(self.part.shapes)
        return np.array([_bounds(np.vstack([self.bounds, apply(pose, moved)])) for pose in poses])

    def changed(self, settings: ObjectSettings) -> "Prop":
        """The prop with the changes that a user's layout states."""
        prop, stated = self, settings.model_dump(exclude_none=True)
        if settings.size or settings.shape or settings.mesh:
            prop = self._reshaped(settings)
        elif settings.scale != 1:
            shapes, visuals = (_scaled(s, settings.scale) for s in (self.shapes, self.visuals))
            part = self.part and self.part.scaled(settings.scale)
            prop = replace(self, shapes=shapes, visuals=visuals, part=part)
        lengths = np.ptp(prop.bounds, axis=0)
        if lengths.min() < LENGTHS[0] * 0.999 or lengths.max() > LENGTHS[1] * 1.001:
            raise InputError(
                f"{self.name} would measure {' × '.join(f'{n:.3g}' for n in lengths)} m, and the "
                f"limits are {LENGTHS[0]} to {LENGTHS[1]:g} m; set layout.objects.{self.name}."
                "scale, which is 0.001 for a mesh in millimetres"
            )
        names = stated.keys() & {"mass", "friction", "x", "y", "yaw", "sizes"}
        return replace(prop, **{name: stated[name] for name in names})

    def _reshaped(self, settings: ObjectSettings) -> "Prop":
        if len(self.shapes) > 1 or self.part:
            raise InputError(f"{self.name} has several shapes, so only its scale can be changed")
        if settings.mesh and settings.size:
            raise InputError(f"{self.name} has both a mesh and a size; a mesh takes a scale")
        kind, visuals = settings.shape or self.shapes[0].kind, tuple[Shape, ...]()
        before = np.ptp(self.bounds, axis=0)
        half = np.multiply(settings.size or before, settings.scale / 2)
        if settings.mesh:
            visuals = (self._mesh(Path(settings.mesh), settings.scale),)
            half = np.array(visuals[0].half_size)
        equal = {"cylinder": 2, "sphere": 3}.get(kind, 1)
        if not settings.mesh and np.ptp(half[:equal]) > 1e-9:
            raise InputError(f"{self.name} is a {kind}, whose first {equal} lengths must be equal")
        half[:equal] = half[:equal].max()
        # A task may read the frame's origin as the middle, or as the foot; it stays what it was.
        middle = as_vector(self.bounds.mean(0) * 2 * half / before)
        visuals = tuple(replace(look, xyz=middle) for look in visuals)
        return replace(self, shapes=(Shape(kind, as_vector(half), middle),), visuals=visuals)

    def _mesh(self, path: Path, scale: float) -> Shape:
        try:
            written = path.stat().st_mtime_ns
        except (OSError, ValueError):
            raise InputError(
                f"the mesh of {self.name}, {path}, is not there; correct "
                f"layout.objects.{self.name}.mesh in the config, or in a trained bundle.json"
            ) from None
        return _simplified(path, written, scale)


@lru_cache(maxsize=8)
def _simplified(path: Path, written: int, scale: float) -> Shape:
    """Each batch of an evaluation makes its task anew, and a large mesh takes seconds."""
    return mesh(path, scale)


def _scaled(shapes: tuple[Shape, ...], factor: float) -> tuple[Shape, ...]:
    return tuple(
        replace(
            shape,
            half_size=as_vector(np.multiply(shape.half_size, factor)),
            xyz=as_vector(np.multiply(shape.xyz, factor)),
        )
        for shape in shapes
    )


def _corners(shapes: tuple[Shape, ...]) -> Array:
    return np.vstack([apply(s.link_from_shape, _CORNERS * s.half_size) for s in shapes])


def _bounds(points: Array) -> Array:
    return np.array([points.min(0), points.max(0)])
