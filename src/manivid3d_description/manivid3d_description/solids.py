"""Shapes placed in the world, as the flat arrays that kernels on any device can take."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.lanes import WIDTH
from manivid3d_description.model import Mesh, Shape

BOX, CYLINDER, SPHERE, MESH = range(4)
_KINDS = {"box": BOX, "cylinder": CYLINDER, "sphere": SPHERE}


class Triangles(NamedTuple):
    """M meshes, each in units of its half size. Corners are written out, so nothing is gathered."""

    blocks: Array
    """(N, 3, 3, 8) float32: corner, axis and triangle. Zeros pad each mesh's last block."""
    starts: Array
    """(M + 1,) int64: each mesh's first block, then N."""


def _pack(meshes: Sequence[Mesh]) -> Triangles:
    starts = np.cumsum([0] + [-(-len(mesh.faces) // WIDTH) for mesh in meshes])
    corners = np.zeros((starts[-1] * WIDTH, 3, 3), np.float32)
    for mesh, start in zip(meshes, starts, strict=False):
        corners[start * WIDTH :][: len(mesh.faces)] = mesh.vertices[mesh.faces]
    return Triangles(np.moveaxis(corners.reshape(-1, WIDTH, 3, 3), 1, 3).copy(), starts)


_NO_TRIANGLES = _pack([])


@dataclass(frozen=True)
class Solids:
    """S shapes, in one world or, with a leading axis, in each of a batch of worlds."""

    kinds: Array
    """(S,) int32. The kind `MESH + m` is mesh m of `triangles`."""
    world_from_solid: Array
    """(..., S, 4, 4) float32."""
    half_sizes: Array
    """(..., S, 3) float32, metres."""
    triangles: Triangles = _NO_TRIANGLES

    def world(self, index: int) -> "Solids":
        """One world of a batch."""
        poses, halves = self.world_from_solid[index], self.half_sizes[index]
        return Solids(self.kinds, poses, halves, self.triangles)

    def only(self, which: Array) -> "Solids":
        """The shapes that an (S,) mask picks."""
        return Solids(
            self.kinds[which],
            np.ascontiguousarray(self.world_from_solid[..., which, :, :]),
            np.ascontiguousarray(self.half_sizes[..., which, :]),
            self.triangles,
        )


class Figure:
    """The shapes of some rigid bodies, ready to be placed many times."""

    def __init__(self, bodies: Sequence[Sequence[Shape]]) -> None:
        shapes = [shape for body in bodies for shape in body]
        self.owners = np.array([index for index, body in enumerate(bodies) for _ in body])
        """(S,): the body that each shape belongs to."""
        meshes = list(dict.fromkeys(shape.mesh for shape in shapes if shape.mesh))
        kinds = [MESH + meshes.index(s.mesh) if s.mesh else _KINDS[s.kind] for s in shapes]
        self._kinds, self._triangles = np.array(kinds, np.int32), _pack(meshes)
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
        return Solids(self._kinds, poses @ local, self._half_sizes * factor, self._triangles)
