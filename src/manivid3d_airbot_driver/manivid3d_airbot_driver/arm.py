"""The interface between the driver and any arm, real or simulated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from manivid3d_core.arrays import Array


@dataclass(frozen=True)
class ArmState:
    """One reading of the arm."""

    stamp: float
    """When it was measured, in seconds on the driver's clock."""
    positions: Array
    """Finite radians or metres, in the order of the robot's `joint_names`."""


class Arm(Protocol):
    """A position-controlled arm that stays at its last command when no more arrive."""

    def listen(self, callback: Callable[[ArmState], None]) -> None:
        """Call `callback` with every reading from now on, on the driver's thread."""

    def send(self, positions: Array) -> None:
        """Command every joint, the gripper's too."""
