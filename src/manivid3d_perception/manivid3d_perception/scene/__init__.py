"""What an aligned frame shows beside the robot."""

from dataclasses import dataclass, field, replace

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_motion.surroundings import Surroundings


@dataclass(frozen=True, eq=False)
class Scene:
    """The points that a policy is shown of one frame."""

    objects: tuple[Array, ...]
    """(N, 3) metres in the base frame, for each kind of object. An unseen kind has no points.

    A policy that does not tell objects apart gets one cloud.
    """
    surroundings: Surroundings = field(default_factory=Surroundings)
    eye: Array | None = None
    """(3,): where the camera is in the base frame, if that is known."""

    @property
    def points(self) -> Array:
        """(N, 3): those of all the objects."""
        return np.vstack(self.objects)

    def without(self, kind: int) -> "Scene":
        objects = tuple(p[:0] if k == kind else p for k, p in enumerate(self.objects))
        return replace(self, objects=objects)

    def rows(self) -> Array:
        """As messages carry it: (N, 3) or, with several kinds, (N, 4) with each point's kind."""
        if len(self.objects) == 1:
            return self.objects[0]
        kinds = np.repeat(np.arange(len(self.objects)), [len(p) for p in self.objects])
        return np.column_stack([self.points, kinds]).astype(np.float32)

    @classmethod
    def from_rows(cls, rows: Array, kinds: int) -> "Scene":
        """The reverse of `rows`, for a policy that knows so many kinds."""
        if len(rows) and (rows.shape[1] > 3) != (kinds > 1):
            raise InputError(
                f"the policy knows {kinds} kind(s) of object, and the cloud is sorted otherwise; "
                "give align the same bundle"
            )
        if rows.shape[1] == 3:
            return cls((rows,) * kinds)
        return cls(tuple(rows[rows[:, 3] == kind, :3] for kind in range(kinds)))
