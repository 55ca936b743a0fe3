"""Primitives placed in the world, as the flat arrays that kernels on any device can take."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import Shape

BOX, CYLINDER, SPHERE = range(3)
_KINDS = {"box": BOX, "cylinder": CYLINDER, "sphere": SPHERE}


@dataclass(frozen=True)
class Solids:
    """S primitives, in one world or, with a leading axis, in each of a batch of worlds."""

    kinds: Array
    """(S,) int32."""
    world_from_solid: Array
    """(..., S, 4, 4) float32."""
    half_sizes: Array
    """(..., S, 3) float32, metres."""

    def world(self, index: int) -> "Solids":
        """One world of a batch."""
        return Solids(self.kinds, self.world_from_solid[index], self.half_sizes[index])

    def only(self, which: Array) -> "Solids":
        """The primitives that an (S,) mask picks."""
        return Solids(
            self.kinds[which],
            np.ascontiguousarray(self.world_from_solid[..., which, :, :]),
            np.ascontiguousarray(self.half_sizes[..., which, :]),
        )


class Figure:
    """The shapes of some rigid bodies, ready to be placed many times."""

    def __init__(self, bodies: Sequence[Sequence[Shape]]) -> None:
        shapes = [shape for body in bodies for shape in body]
        self.owners = np.array([index for index, body in enumerate(bodies) for _ in body])
        """(S,): the body that each primitive belongs to."""
        self._kinds = np.array([_KINDS[shape.kind] for shape in shapes], np.int32)
        self._body_from_solid = np.array([shape.link_from_shape for shape in shapes], np.float32)
        self._half_sizes = np.array([shape.half_size for shape in shapes], np.float32)

    def place(self, world_from_body: Array, scales: Array | None = None) -> Solids:
        """Put the bodies at (..., bodies, 4, 4) poses, enlarged by (..., bodies) factors."""
        poses = world_from_body.astype(np.float32).take(self.owners, axis=-3)
        factor = np.ones((*poses.shape[:-2], 1), np.float32)
        local = self._body_from_solid
        if scales is not None:
            factor[..., 0] = scales.take(self.owners, axis=-1)
            local = np.broadcast_to(local, poses.shape).copy()
            local[..., :3, 3] *= factor
        return Solids(self._kinds, poses @ local, self._half_sizes * factor)
