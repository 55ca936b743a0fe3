"""How a user's table and objects differ from a task's own. Metres, kilograms and radians."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from manivid3d_core.settings import Settings, listed


def _ordered(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError("must give the least value, then the greatest")
    return ends


_Length = Annotated[float, Field(ge=0.002, le=1)]
_Place = Annotated[float, Field(ge=-5, le=5)]
_Angle = Annotated[float, Field(ge=-6.3, le=6.3)]
_Factor = Annotated[float, Field(ge=0.2, le=5)]
_Listed, _Ordered = BeforeValidator(listed), AfterValidator(_ordered)
_Places = Annotated[tuple[_Place, _Place], _Listed, _Ordered]


class ObjectSettings(Settings):
    """What is left out stays as the task has it."""

    size: Annotated[tuple[_Length, _Length, _Length], _Listed] | None = None
    """Its lengths along x, y and z. Only for an object of one shape."""
    shape: Literal["box", "cylinder", "sphere"] | None = None
    """What it collides as. Only for an object of one shape."""
    mesh: str = ""
    """An STL, OBJ or COLLADA file that cameras see, z up. It collides as the `shape` around it."""
    scale: float = Field(1.0, ge=1e-4, le=100)
    """Enlarges any object, or its mesh: 0.001 for a mesh in millimetres."""
    mass: float | None = Field(None, ge=0.001, le=100)
    """Kilograms."""
    friction: float | None = Field(None, ge=0.6, le=3)
    """Against the fingers and the table, whose own 0.6 counts if it is the greater."""
    x: _Places | None = None
    """The range of its position in the base frame."""
    y: _Places | None = None
    """Likewise."""
    yaw: Annotated[tuple[_Angle, _Angle], _Listed, _Ordered] | None = None
    """The range of its heading, in radians."""
    sizes: Annotated[tuple[_Factor, _Factor], _Listed, _Ordered] | None = None
    """The range of the factor by which each episode enlarges it."""


class TableSettings(Settings):
    height: float = Field(0.0, ge=-0.1, le=0.05)
    """Of its top in the base frame: negative if the robot stands on a plate."""
    x: _Places | None = None
    """Where its edges are, in scenes with a room; by default each episode draws them."""
    y: _Places | None = None
    """Likewise."""


class Layout(Settings):
    table: TableSettings = TableSettings()
    objects: dict[str, ObjectSettings] = Field({})
    """By the name that the task gives each; `manivid3d check TASK` lists them."""
