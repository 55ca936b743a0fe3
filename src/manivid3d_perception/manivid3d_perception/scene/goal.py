"""How a user names the objects of a task: each by a pixel or by a point."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_perception.scene.workspace import WorkspaceSettings

ROLES = ("pick", "place")
"""What names a task's first object, and its second."""


@dataclass(frozen=True, eq=False)
class Pointer:
    role: str
    at: Array
    """(2,): a column and a row of the next frame. Or (3,): metres in the base frame."""

    @classmethod
    def of(cls, role: str, at: ArrayLike) -> "Pointer":
        """From what a user gave."""
        return cls(role, _checked(role, at))

    @property
    def slot(self) -> int:
        return ROLES.index(self.role)

    def __str__(self) -> str:
        numbers = ", ".join(f"{number:.4g}" for number in self.at)
        return f"the {self.role} {'pixel' if len(self.at) == 2 else 'point'} ({numbers})"


def roles_for(settings: WorkspaceSettings) -> tuple[str, ...]:
    """The `ROLES` that a policy with these settings can follow."""
    apart = settings.show == "objects" and all(kind.count == 1 for kind in settings.sought)
    return ROLES[: settings.slots * apart]


def pointers(
    settings: WorkspaceSettings, pick: ArrayLike | None, place: ArrayLike | None
) -> tuple[Pointer, ...]:
    """Those that are given, if a policy with these settings can follow them."""
    given = [(role, at) for role, at in zip(ROLES, (pick, place), strict=True) if at is not None]
    found = tuple(Pointer.of(role, at) for role, at in given)
    for pointer in found:
        if not roles_for(settings):
            raise InputError(
                f"this policy does not tell objects apart, so it takes no {pointer.role}"
            )
        if pointer.slot >= settings.slots:
            raise InputError("this policy's task has one object, so it takes no place; give pick")
    return found


def _checked(role: str, at: ArrayLike) -> Array:
    try:
        numbers = checked(role, at, (None,))
    except InputError:
        numbers = np.empty(0)
    if len(numbers) not in (2, 3):
        raise InputError(
            f"{role} must be a pixel (u, v) or a point (x, y, z) in the base frame, not {at!r:.60}"
        )
    if len(numbers) == 2 and 0 < np.abs(numbers).max() < 1:
        raise InputError(f"{role} {at!r:.60} is no pixel's column and row; metres need x, y and z")
    return numbers.copy()
