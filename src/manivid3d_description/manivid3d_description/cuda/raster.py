"""The triangle rasteriser's twin. A thread fills one triangle, so it suits many small ones."""

import math

import numpy as np
from numba import cuda
from torch import Tensor

from manivid3d_core.arrays import Array, Scalar
from manivid3d_core.cuda import Kernel, device_function
from manivid3d_description.render import NEAR
from manivid3d_description.solids import MESH

_NEAR = np.float32(NEAR)
_ZERO, _ONE, _HUGE = np.float32(0), np.float32(1), np.float32(1e9)
_SEAM = np.float32(1e-3)  # pixels by which triangles overlap, so that rounding opens no crack


def rasterise(
    kinds: Tensor, triangles: tuple[Tensor, Tensor], projections: Tensor, depth: Tensor
) -> None:
    """Keep the nearer surface in (I, H, W) images.

    The (I, S, 3, 4) `projections` take each solid's vertices to (u·z, v·z, z).
    """
    blocks, starts = triangles
    typical = -(-len(blocks) * blocks.shape[3] // (len(starts) - 1))
    _rasterise(len(depth), typical, kinds, blocks, starts, projections, depth)


@device_function
def span(low: Scalar, high: Scalar, size: int) -> tuple[int, int]:
    """The first and last of `size` pixel centres between two coordinates, whatever those are."""
    edge = np.float32(size)
    first = int(math.ceil(min(max(low - _SEAM, _ZERO), edge)))  # noqa: RUF046
    last = int(math.floor(max(min(high + _SEAM, edge), -_ONE)))  # noqa: RUF046
    return max(first, 0), min(last, size - 1)


@Kernel
def _rasterise(
    kinds: Array, blocks: Array, starts: Array, projections: Array, depth: Array
) -> None:
    image, (_, height, width), lanes = cuda.blockIdx.y, depth.shape, blocks.shape[3]
    for solid in range(len(kinds)):
        mesh = kinds[solid] - MESH
        if not 0 <= mesh < len(starts) - 1:
            continue
        projection, end = projections[image, solid], starts[mesh + 1] * lanes
        for triangle in range(starts[mesh] * lanes + cuda.grid(1), end, cuda.gridsize(1)):
            block, lane = blocks[triangle // lanes], triangle % lanes
            a, b = _corner(projection, block, 0, lane), _corner(projection, block, 1, lane)
            c = _corner(projection, block, 2, lane)
            least, most = min(min(a[2], b[2]), c[2]), max(max(a[2], b[2]), c[2])
            if most < _NEAR:
                continue
            left, right = _extent(a, b, c, 0, least, width)
            top, bottom = _extent(a, b, c, 1, least, height)
            # Homogeneous edges need no clipping. From the triangle's corner, float32 is enough.
            a, b, c = _moved(a, left, top), _moved(b, left, top), _moved(c, left, top)
            p, q, r = _edge(c, b), _edge(a, c), _edge(b, a)
            volume = a[0] * p[0] + a[1] * p[1] + a[2] * p[2]
            if volume <= _ZERO:  # seen from behind, or padding
                continue
            for v in range(top, bottom + 1):
                for u in range(left, right + 1):
                    x, y = np.float32(u - left), np.float32(v - top)
                    i, j, k = _at(p, x, y), _at(q, x, y), _at(r, x, y)
                    if i >= -p[3] and j >= -q[3] and k >= -r[3] and i + j + k > _ZERO:
                        # A sliver's plane is ill defined, so it stays between its corners.
                        z = min(max(volume / (i + j + k), least), most)
                        if z > _NEAR:
                            cuda.atomic.min(depth, (image, v, u), z)


@device_function
def _corner(m: Array, block: Array, corner: int, lane: int) -> Scalar:
    x, y, z = block[corner, 0, lane], block[corner, 1, lane], block[corner, 2, lane]
    return (
        m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3],
        m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3],
        m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3],
    )


@device_function
def _extent(
    a: Scalar, b: Scalar, c: Scalar, axis: int, least: Scalar, size: int
) -> tuple[int, int]:
    """The columns (axis 0) or rows (1) of a triangle; all, if it crosses the near plane."""
    if least < _NEAR:
        return span(-_HUGE, _HUGE, size)
    p, q, r = a[axis] / a[2], b[axis] / b[2], c[axis] / c[2]
    return span(min(min(p, q), r), max(max(p, q), r), size)


@device_function
def _moved(corner: Scalar, left: int, top: int) -> Scalar:
    x, y, z = corner
    return x - np.float32(left) * z, y - np.float32(top) * z, z


@device_function
def _edge(a: Scalar, b: Scalar) -> Scalar:
    """The a·u + b·v + c that is positive on the triangle's side of an edge, and its seam."""
    du, dv = a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2]
    return du, dv, a[0] * b[1] - a[1] * b[0], _SEAM * (abs(du) + abs(dv))


@device_function
def _at(edge: Scalar, u: Scalar, v: Scalar) -> Scalar:
    return edge[0] * u + edge[1] * v + edge[2]
