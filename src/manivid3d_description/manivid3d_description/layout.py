"""How a user's table and objects differ from a task's own. Metres, kilograms and radians."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from manivid3d_core.errors import InputError
from manivid3d_core.settings import FILE, Settings, listed

LENGTHS = (0.002, 1.0)
"""Metres: the least and the greatest length of an object."""
MAX_OTHERS = 16
"""The most objects that a layout may add."""


def _numbers(count: int, meaning: str) -> BeforeValidator:
    """Takes a list of that many, or one number that stands for them all."""

    def spread(value: Any) -> Any:
        values = listed(value)
        values = values if isinstance(values, list | tuple) else [value]
        if len(values) not in (1, count) or any(isinstance(each, bool) for each in values):
            raise ValueError(f"must be one number or {meaning}, with decimal points and no units")
        return list(values) * (count // len(values))

    return BeforeValidator(spread)


def _measured(unit: str, least: float, most: float) -> AfterValidator:
    """Names the unit, since a number out of range is most often in another."""

    def check(value: float) -> float:
        if not least <= value <= most:
            raise ValueError(f"must be in {unit}, from {least:g} to {most:g}")
        return value

    return AfterValidator(check)


def _ordered(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError("must give the least value, then the greatest")
    return ends


_Length = Annotated[float, _measured("metres", *LENGTHS)]
_Place = Annotated[float, _measured("metres", -5, 5)]
_Angle = Annotated[float, _measured("radians", -6.3, 6.3)]
_Factor = Annotated[float, Field(ge=0.2, le=5)]
_Share = Annotated[float, _measured("shares of full brightness", 0, 1)]
_Pair, _Ordered = _numbers(2, "[least, greatest]"), AfterValidator(_ordered)
_Places = Annotated[tuple[_Place, _Place], _Pair, _Ordered]


class ObjectSettings(Settings):
    """What is left out stays as the task has it."""

    size: Annotated[tuple[_Length, _Length, _Length], _numbers(3, "[x, y, z]")] | None = None
    """Its lengths along x, y and z, or one for all three. Only for an object of one shape."""
    shape: Literal["box", "cylinder", "sphere"] | None = None
    """What it collides as. Only for an object of one shape."""
    mesh: Annotated[str, FILE] = ""
    """An STL, OBJ or COLLADA file, z up. It collides as its convex pieces, or a stated `shape`."""
    scale: float = Field(1.0, ge=1e-4, le=100)
    """Enlarges any object, or its mesh: 0.001 for a mesh in millimetres."""
    mass: float | None = Field(None, ge=0.001, le=100)
    """Kilograms."""
    friction: float | None = Field(None, ge=0.6, le=3)
    """Against the fingers and the table, whose own 0.6 counts if it is the greater."""
    x: _Places | None = None
    """The range of its position along the base frame's x. One number fixes it, as in any range."""
    y: _Places | None = None
    """The same along y."""
    yaw: Annotated[tuple[_Angle, _Angle], _Pair, _Ordered] | None = None
    """The range of its heading, in radians."""
    sizes: Annotated[tuple[_Factor, _Factor], _Pair, _Ordered] | None = None
    """The range of the factor by which each episode enlarges it."""
    colour: Annotated[tuple[_Share, _Share, _Share], _numbers(3, "[red, green, blue]")] | None = (
        None
    )
    """Red, green and blue, from 0 to 1. A policy then tells the task's own object by it."""

    def __repr__(self) -> str:
        """Only what is stated, for the message that refuses a resumed run's other layout."""
        return repr(self.model_dump(mode="json", exclude_defaults=True))


class OtherSettings(ObjectSettings):
    """An object beside the task's own. Without x and y, it stands anywhere in the tool's box."""

    like: str = ""
    """One of the task's objects to copy, or box, can, bottle, ball, cup, bowl, tool or union."""
    count: int = Field(1, ge=1, le=MAX_OTHERS)
    """How many there are."""


class TableSettings(Settings):
    height: float = Field(0.0, ge=-0.1, le=0.05)
    """Of its top in the base frame: negative if the robot stands on a plate."""
    x: _Places | None = None
    """Where its edges are along x, in scenes with a room; by default each episode draws them."""
    y: _Places | None = None
    """The same along y."""

    @field_validator("x", "y")
    @classmethod
    def _wide(cls, edges: tuple[float, float] | None) -> tuple[float, float] | None:
        if edges and edges[1] - edges[0] < 0.1:
            raise ValueError("must give two edges at least 0.1 m apart")
        return edges


class Layout(Settings):
    table: TableSettings = TableSettings()
    scale: float | None = Field(None, ge=0.1, le=10)
    """Enlarges all the task's objects. By default they shrink to suit a narrower gripper."""
    objects: dict[str, ObjectSettings] = Field({})
    """By the name that the task gives each; `manivid3d check TASK` lists them."""
    others: dict[str, OtherSettings] = Field({})
    """Objects to add, by names of your own. Moving one by 2 cm fails the episode."""

    @field_validator("others")
    @classmethod
    def _few(cls, others: dict[str, OtherSettings]) -> dict[str, OtherSettings]:
        if sum(other.count for other in others.values()) > MAX_OTHERS:
            raise ValueError(f"may add {MAX_OTHERS} objects at most")
        return others

    def for_policy(self, trained: "Layout", policy: str) -> "Layout":
        """This layout as a test of a policy, which must keep its table and its objects' scale."""
        if self.table.height != trained.table.height:
            raise InputError(f"{policy} was trained for a table at {trained.table.height} m")
        return self.model_copy(update={"scale": self.scale or trained.scale})
