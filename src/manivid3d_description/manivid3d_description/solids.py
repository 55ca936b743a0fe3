"""Shapes placed in the world, as the flat arrays that kernels on any device can take."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_core.kernels.lanes import WIDTH
from manivid3d_core.kernels.signatures import Floats2D, Floats3D, Integers, Matrices2D, Matrix
from manivid3d_description.model import Mesh, Shape

BOX = 0
CYLINDER = 1
SPHERE = 2
MESH = 3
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

    def joined(self, primitives: "Solids") -> "Solids":
        """One world's shapes, and then some more."""
        return Solids(
            np.concatenate([self.kinds, primitives.kinds]),
            np.concatenate([self.world_from_solid, primitives.world_from_solid]),
            np.concatenate([self.half_sizes, primitives.half_sizes]),
            self.triangles,
        )


class Figure:
    """The shapes of some rigid bodies, ready to be placed many times."""

    def __init__(self, bodies: Sequence[Sequence[Shape]]) -> None:
        shapes = [shape for body in bodies for shape in body]
        self.owners = np.array([index for index, body in enumerate(bodies) for _ in body])
        """(S,): the body that each shape belongs to."""
        self._bodies = len(bodies)
        meshes = list(dict.fromkeys(shape.mesh for shape in shapes if shape.mesh))
        kinds = [MESH + meshes.index(s.mesh) if s.mesh else _KINDS[s.kind] for s in shapes]
        self._kinds, self._triangles = np.array(kinds, np.int32), _pack(meshes)
        self._body_from_solid = np.array([shape.link_from_shape for shape in shapes], np.float32)
        self._half_sizes = np.array([shape.half_size for shape in shapes], np.float32)

    def place(self, world_from_body: Array, scales: Array | None = None) -> Solids:
        """Put the bodies at (..., bodies, 4, 4) poses, enlarged by (..., bodies) factors."""
        leading, count = world_from_body.shape[:-3], world_from_body.shape[-3]
        if count < self._bodies:
            raise ValueError(f"{self._bodies} bodies need poses, not {count}")
        bodies = np.ascontiguousarray(world_from_body, np.float64).reshape(-1, count, 4, 4)
        factors = np.ones(bodies.shape[:2])
        if scales is not None:
            factors[:] = scales.reshape(factors.shape)
        poses, halves = _place(
            bodies, factors, self.owners, self._body_from_solid, self._half_sizes
        )
        poses, halves = poses.reshape(*leading, -1, 4, 4), halves.reshape(*leading, -1, 3)
        return Solids(self._kinds, poses, halves, self._triangles)


def bounding_box(solids: Solids) -> Array:
    """(2, 3): the lowest and the highest corner, for one world."""
    return _bounds(solids.world_from_solid, solids.half_sizes)


@finite_kernel
def _bounds(poses: Floats3D, halves: Floats2D) -> Array:
    box = empty((2, 3), np.float64)
    for axis in range(3):
        box[0, axis], box[1, axis] = 1e9, -1e9
    for solid in range(len(poses)):
        for axis in range(3):
            reach = 0.0
            for k in range(3):
                reach += abs(poses[solid, axis, k]) * halves[solid, k]
            box[0, axis] = min(box[0, axis], poses[solid, axis, 3] - reach)
            box[1, axis] = max(box[1, axis], poses[solid, axis, 3] + reach)
    return box


@finite_kernel
def _place(
    bodies: Matrices2D, factors: Matrix, owners: Integers, local: Floats3D, sizes: Floats2D
) -> tuple[Array, Array]:
    poses = zeros((len(bodies), len(owners), 4, 4), np.float32)
    halves = empty((len(bodies), len(owners), 3), np.float32)
    for world in range(len(bodies)):
        for solid in range(len(owners)):
            body = owners[solid]
            for i in range(3):
                a, b, c = (
                    bodies[world, body, i, 0],
                    bodies[world, body, i, 1],
                    bodies[world, body, i, 2],
                )
                for j in range(4):
                    turned = (
                        a * local[solid, 0, j] + b * local[solid, 1, j] + c * local[solid, 2, j]
                    )
                    moved = turned * factors[world, body] + bodies[world, body, i, 3]
                    poses[world, solid, i, j] = moved if j == 3 else turned
                halves[world, solid, i] = sizes[solid, i] * factors[world, body]
            poses[world, solid, 3, 3] = 1
    return poses, halves
