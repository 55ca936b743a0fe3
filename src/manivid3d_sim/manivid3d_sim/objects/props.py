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
from manivid3d_description.meshes import as_vector, mesh, read_mesh
from manivid3d_description.model import Shape, Vector
from manivid3d_sim.objects.convex import convex_decomposition

Range = tuple[float, float]
USUAL_COLOURS = (0.85, 0.15, 0.12), (0.15, 0.35, 0.85), (0.15, 0.7, 0.25), (0.9, 0.8, 0.15)
"""Of a task's props that state none, in their order."""

_MESH_SIZES = 9  # MuJoCo cannot enlarge a mesh between episodes, so it holds so many copies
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
        xyz, shapes = as_vector(np.multiply(self.xyz, factor)), scaled_shapes(self.shapes, factor)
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
    colour: Vector | None = None
    """Red, green and blue, from 0 to 1."""
    by_colour: bool = False
    """Whether a policy tells it from things of its size by that colour."""
    margin: float = 0.02
    """Metres that its origin keeps inside the tool's box, in scenes that put it anywhere."""
    pieces: tuple[Shape, ...] = ()
    """Convex meshes that collide instead of `shapes`, which then only give its size."""
    delicate: bool = False
    """It is so thin or so light that fingers would sink into it, and needs stiffer contacts."""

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

    @property
    def mesh_sizes(self) -> Array:
        """The only factors by which a prop that has `pieces` is enlarged."""
        return np.unique(np.linspace(*self.sizes, _MESH_SIZES))

    def changed(self, settings: ObjectSettings, section: str = "layout.objects") -> "Prop":
        """The prop with the changes that a user states in that `section` of the settings."""
        prop, stated = self, settings.model_dump(exclude_none=True)
        if settings.size or settings.shape or settings.mesh:
            prop = self._reshaped(settings, section)
        elif settings.scale != 1:
            groups = self.shapes, self.visuals, self.pieces
            shapes, visuals, pieces = (scaled_shapes(group, settings.scale) for group in groups)
            part = self.part and self.part.scaled(settings.scale)
            prop = replace(self, shapes=shapes, visuals=visuals, part=part, pieces=pieces)
        lengths = np.ptp(prop.bounds, axis=0)
        if lengths.min() < LENGTHS[0] * 0.999 or lengths.max() > LENGTHS[1] * 1.001:
            raise InputError(
                f"{self.name} would measure {' × '.join(f'{n:.3g}' for n in lengths)} m, and the "
                f"limits are {LENGTHS[0]} to {LENGTHS[1]:g} m; set {section}.{self.name}."
                "scale, which is 0.001 for a mesh in millimetres"
            )
        if settings.mesh and not settings.shape:  # This is slow, so it follows the test of size.
            path, (look,) = Path(settings.mesh), prop.visuals
            pieces = _pieces(path, path.stat().st_mtime_ns, settings.scale)
            shifted = (replace(s, xyz=as_vector(np.add(s.xyz, look.xyz))) for s in pieces)
            prop = replace(prop, pieces=tuple(shifted))
        if settings.colour:
            prop = replace(prop, colour=settings.colour, by_colour=True)
        names = stated.keys() & {"mass", "friction", "x", "y", "yaw", "sizes"}
        return replace(prop, **{name: stated[name] for name in names})

    def _reshaped(self, settings: ObjectSettings, section: str) -> "Prop":
        if len(self.shapes) > 1 or self.part:
            raise InputError(f"{self.name} has several shapes, so only its scale can be changed")
        if settings.mesh and settings.size:
            raise InputError(f"{self.name} has both a mesh and a size; a mesh takes a scale")
        kind, visuals = settings.shape or self.shapes[0].kind, tuple[Shape, ...]()
        kind = "box" if settings.mesh and not settings.shape else kind
        before = np.ptp(self.bounds, axis=0)
        half = np.multiply(settings.size or before, settings.scale / 2)
        if settings.mesh:
            visuals = (self._mesh(Path(settings.mesh), settings.scale, section),)
            half = np.array(visuals[0].half_size)
        equal = {"cylinder": 2, "sphere": 3}.get(kind, 1)
        if not settings.mesh and np.ptp(half[:equal]) > 1e-9:
            raise InputError(f"{self.name} is a {kind}, whose first {equal} lengths must be equal")
        half[:equal] = half[:equal].max()
        # A task may read the frame's origin as the middle, or as the foot; it stays what it was.
        middle = as_vector(self.bounds.mean(0) * 2 * half / before)
        visuals = tuple(replace(look, xyz=middle) for look in visuals)
        shapes = (Shape(kind, as_vector(half), middle),)
        return replace(self, shapes=shapes, visuals=visuals, pieces=())

    def _mesh(self, path: Path, scale: float, section: str) -> Shape:
        try:
            written = path.stat().st_mtime_ns
        except (OSError, ValueError):
            raise InputError(
                f"the mesh of {self.name}, {path}, is not there; correct "
                f"{section}.{self.name}.mesh in the config, or in a trained bundle.json"
            ) from None
        return _simplified(path, written, scale)


@lru_cache(maxsize=8)
def _simplified(path: Path, written: int, scale: float) -> Shape:
    """Each batch of an evaluation makes its task anew, and a large mesh takes seconds."""
    return mesh(path, scale)


@lru_cache(maxsize=8)
def _pieces(path: Path, written: int, scale: float) -> tuple[Shape, ...]:
    """Around the middle of the mesh that cameras see."""
    middle = _simplified(path, written, scale).xyz
    return convex_decomposition(read_mesh(path) * scale - middle, str(path))


def scaled_shapes(shapes: tuple[Shape, ...], factor: float) -> tuple[Shape, ...]:
    """The shapes, enlarged about their frame's origin."""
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
