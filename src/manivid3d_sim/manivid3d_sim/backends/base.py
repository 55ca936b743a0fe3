"""What the simulator needs of a physics engine."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NamedTuple, Protocol

from manivid3d_core.arrays import Array
from manivid3d_core.errors import unknown_name
from manivid3d_description.model import Robot
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.objects.things import Things

TICK = 0.02
"""Seconds between joint commands."""

BACKENDS = {
    "mujoco": ("manivid3d_sim.backends.mujoco", "MujocoPhysics"),
    "maniskill": ("manivid3d_sim.backends.maniskill", "best_physics"),
    "maniskill-cpu": ("manivid3d_sim.backends.maniskill", "CpuPhysics"),
}


class Extras(NamedTuple):
    """The N objects of each world that are not the task's own. They meet the whole arm."""

    added: int = 0
    """So many of the props, the last ones."""
    slots: int = 0
    """Places for things that differ from episode to episode."""


NO_EXTRAS = Extras()


class Physics(Protocol):
    """B worlds, each with the robot's base at the origin of a table at z = 0, and P props."""

    def reset(
        self, worlds: Array, joints: Array, base_from_prop: Array, scales: Array, travels: Array
    ) -> Array:
        """Put n of the worlds at rest: (n, joints), (n, P, 4, 4), and (n, P) scales and travels.

        Returns the scales that the props now have, since not every engine can always resize them.
        """

    def vary(self, worlds: Array, factors: Array) -> None:
        """Before a reset: (n, 3) multiples of props' mass and friction, and of servos' gains."""

    def run(self, commands: Array) -> None:
        """Servo towards each of (B, ticks, joints) positions for `TICK` seconds."""

    def joints(self) -> Array:
        """(B, joints) positions."""

    def props(self) -> tuple[Array, Array, Array]:
        """(B, P, 4, 4) `base_from_prop`, (B, P, 3) velocities and (B, P, fingers) contacts."""

    def travels(self) -> Array:
        """(B, P): the position of each prop's part, or 0."""

    def put(self, worlds: Array, slots: Array, things: Things, poses: Array, held: bool) -> None:
        """Put n things at rest at (n, 4, 4) poses, each into its slot of its world.

        After a reset, every slot must be filled or emptied. A `held` thing has no weight.
        """

    def others(self) -> tuple[Array, Array, Array]:
        """The slots' (B, slots, 4, 4) poses, and what has touched the `Extras` in the last `run`.

        That is (B, N) for the robot, and (B, own, N) for each of the task's own props.
        """


Backend = Callable[[Robot, Sequence[Prop], int, int, Extras], Physics]
"""An engine's constructor, which takes the robot, the props, B, a number of threads and extras."""


def find_backend(name: str) -> Backend:
    """The engine of that name."""
    if name not in BACKENDS:
        raise unknown_name("backend", name, BACKENDS)
    module, constructor = BACKENDS[name]
    return getattr(import_module(module), constructor)  # type: ignore[no-any-return]
