"""What the simulator needs of a physics engine."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Protocol

from manivid3d_core.arrays import Array
from manivid3d_core.errors import unknown_name
from manivid3d_description.model import Robot
from manivid3d_sim.objects.props import Prop

TICK = 0.02
"""Seconds between joint commands."""

BACKENDS = {
    "mujoco": ("manivid3d_sim.backends.mujoco", "MujocoPhysics"),
    "maniskill": ("manivid3d_sim.backends.maniskill", "best_physics"),
    "maniskill-cpu": ("manivid3d_sim.backends.maniskill", "CpuPhysics"),
}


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


Backend = Callable[[Robot, Sequence[Prop], int, int], Physics]
"""An engine's constructor, which takes the robot, the props, B and a number of threads."""


def find_backend(name: str) -> Backend:
    """The engine of that name."""
    if name not in BACKENDS:
        raise unknown_name("backend", name, BACKENDS)
    module, constructor = BACKENDS[name]
    return getattr(import_module(module), constructor)  # type: ignore[no-any-return]
