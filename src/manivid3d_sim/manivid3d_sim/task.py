"""What a task is: a scene as plain data, and functions of named, batched state."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from manivid3d_core import registry
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_description.model import Shape

HOLD_SECONDS = 0.5
"""How long a task must stay achieved to count as a success."""


@dataclass(frozen=True)
class Prop:
    """A free rigid object on the table."""

    name: str
    shapes: tuple[Shape, ...]
    """The primitives that collide."""
    mass: float
    friction: float = 1.0
    visuals: tuple[Shape, ...] = ()
    """What cameras see instead of `shapes`; meshes are allowed here."""

    def __post_init__(self) -> None:
        if any(shape.mesh for shape in self.shapes):
            raise InputError(f"{self.name} cannot collide as a mesh; put the mesh in its visuals")


@dataclass(frozen=True)
class Placement:
    base_from_prop: Array
    """(4, 4)."""
    scale: float = 1.0


@dataclass(frozen=True)
class Start:
    """The beginning of one episode."""

    tool: Array
    """(5,): the tool's position and yaw, and the gripper's opening in ±1."""
    props: dict[str, Placement]


@dataclass(frozen=True)
class PropState:
    """One prop in each of B worlds."""

    base_from_prop: Array
    """(B, 4, 4)."""
    velocity: Array
    """(B, 3) metres a second."""
    scale: Array
    """(B,)."""
    touched: Array
    """(B, fingers): which fingers are in contact with it."""

    @property
    def position(self) -> Array:
        return self.base_from_prop[:, :3, 3]


@dataclass(frozen=True)
class State:
    """B worlds, in the robot's base frame. The table's top is z = 0."""

    joints: Array
    """(B, joints)."""
    tool: Array
    """(B, 5), as in `Start`."""
    props: dict[str, PropState]


class Task(ABC):
    name: ClassVar[str]
    robot: ClassVar[str]
    props: tuple[Prop, ...]
    seconds: ClassVar[float]
    """The time limit of an episode."""
    object_size: ClassVar[tuple[float, float, float] | None] = None
    """The least and greatest height, and the greatest width, of a prop that stands on the table.

    A policy is not shown things of clearly another size. None shows it everything.
    """

    def instances(self) -> Sequence["Task"]:
        """The same task with other objects, which training never sees."""
        return ()

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Start:
        """A random start."""

    @abstractmethod
    def achieved(self, state: State) -> Array:
        """(B,) bool: the physical success test, which owes nothing to the reward."""

    @abstractmethod
    def reward(self, state: State, action: Array) -> Array:
        """(B,), at most 1, for the (B, 5) actions that led to `state`."""

    @abstractmethod
    def critic_state(self, state: State) -> Array:
        """(B, N) features of about unit size. Only a critic sees them, and only in training."""


def find_task(name: str) -> Task:
    """The installed task of that name."""
    task: Task = registry.find("task", name)()
    return task
