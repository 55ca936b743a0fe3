"""Matches a frame with the robot's surface, under a depth camera's own kind of noise.

A depth camera is unsure of range and sure of direction. Distances here count for less along a ray
than across it, so an outline tells far more than it does in ordinary registration. All points are
(3, N) float32 metres in optical axes.
"""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_core.kernels.lanes import inlined
from manivid3d_core.kernels.signatures import Integers, Matrices, Matrix, Points

MOST = 4096
"""The most points or rays among which the nearest is sought."""

_STRIPS = 64


def facing(
    points: Array, normals: Array, links: Array, camera_from_link: Array, fattening: float
) -> tuple[Array, Array, Array]:
    """The points, normals and links of a skin, given as (M, 3) rows, that face the camera.

    `fattening` is the metres by which the camera widens outlines.
    """
    at, out, owners, count = _facing(points, normals, links, camera_from_link, fattening)
    return at[:, :count].copy(), out[:, :count].copy(), owners[:count]


@finite_kernel
def _facing(
    points: Matrix, normals: Matrix, links: Integers, camera_from_link: Matrices, fattening: float
) -> tuple[Array, Array, Array, int]:
    at, out = empty((3, len(links)), np.float32), empty((3, len(links)), np.float32)
    owners, count = empty(len(links), np.int64), 0
    for i in range(len(links)):
        square = along = 0.0
        for a in range(3):
            position, direction = camera_from_link[links[i], a, 3], 0.0
            for b in range(3):
                position += camera_from_link[links[i], a, b] * points[i, b]
                direction += camera_from_link[links[i], a, b] * normals[i, b]
            at[a, count], out[a, count] = position, direction
            square, along = square + position * position, along + position * direction
        if at[2, count] > 0.05 and along < 0.1 * np.sqrt(square):
            for a in range(3):
                at[a, count] += fattening * (out[a, count] - along * at[a, count] / square)
            owners[count] = links[i]
            count += 1
    return at, out, owners, count


@finite_kernel
def flattened(xyz: Points, distance: float, flatten: float) -> Array:
    """Each point's place in an image `distance` away, then its depth times `flatten`."""
    flat = empty(xyz.shape, np.float32)
    for i in range(xyz.shape[1]):
        flat[0, i], flat[1, i] = distance * xyz[0, i] / xyz[2, i], distance * xyz[1, i] / xyz[2, i]
        flat[2, i] = flatten * xyz[2, i]
    return flat


@finite_kernel
def nearest(queries: Points, points: Points) -> Array:
    """The index of each query's nearest among up to `MOST` points.

    The points move at every step, so a tree would not pay. They are only sorted into level strips.
    The answer to the query before, which is usually a neighbour, says which strips can matter.
    """
    found, squares = empty(queries.shape[1], np.int64), empty(points.shape[1], np.float32)
    (xs, ys, zs), order, starts, top, scale = _in_strips(points)
    j = 0
    for i in range(len(found)):
        x, y, z = queries[0, i], queries[1, i], queries[2, i]
        bound = np.sqrt((xs[j] - x) ** 2 + (ys[j] - y) ** 2 + (zs[j] - z) ** 2)
        first, last = _strips_near(starts, (y - top) * scale, bound * scale)
        for k in range(np.uint64(first), np.uint64(last)):
            squares[k] = (xs[k] - x) ** 2 + (ys[k] - y) ** 2 + (zs[k] - z) ** 2
        j = first + _least(squares[first:last])
        found[i] = order[j]
    return found


@finite_kernel
def to_discs(
    xyz: Points, centres: Points, normals: Points, radius: float, flatten: float
) -> tuple[Array, Array]:
    """Each point's (N,) distance to its own disc, and the (3, N) gradient of that distance.

    Lengths along a point's ray are multiplied by `flatten` first.
    """
    gaps, gradients = empty(xyz.shape[1], np.float64), empty(xyz.shape, np.float64)
    ray, offset, normal = empty(3, np.float64), empty(3, np.float64), empty(3, np.float64)
    for i in range(len(gaps)):
        reach = np.sqrt(xyz[0, i] ** 2 + xyz[1, i] ** 2 + xyz[2, i] ** 2)
        offset_along = normal_along = 0.0
        for a in range(3):
            ray[a], offset[a] = xyz[a, i] / reach, xyz[a, i] - centres[a, i]
            offset_along += offset[a] * ray[a]
            normal_along += normals[a, i] * ray[a]
        length = np.sqrt(1 + (1 / flatten**2 - 1) * normal_along**2)
        height = square = 0.0
        for a in range(3):
            offset[a] += (flatten - 1) * offset_along * ray[a]
            normal[a] = (normals[a, i] + (1 / flatten - 1) * normal_along * ray[a]) / length
            height, square = height + offset[a] * normal[a], square + offset[a] ** 2
        aside = np.sqrt(max(square - height**2, 1e-18))
        beyond = max(aside - radius, 0.0)
        gaps[i], along = np.sqrt(height**2 + beyond**2) + 1e-9, 0.0
        for a in range(3):
            sideways = (offset[a] - height * normal[a]) / aside
            offset[a] = (height * normal[a] + beyond * sideways) / gaps[i]
            along += offset[a] * ray[a]
        for a in range(3):
            gradients[a, i] = offset[a] + (flatten - 1) * along * ray[a]
    return gaps, gradients


@finite_kernel
def seen_through(model: Points, rays: Points, spacing: float, margin: float) -> tuple[Array, Array]:
    """How far each of the model's points sticks out into space that the camera saw to be empty.

    Both are `flattened` with their depths kept. A ray proves that it passed a point if it ended
    `margin` beyond it, and comes within the rays' `spacing` of it. The result is (N,) metres, and
    the (3, N) directions towards the nearest rays that did not pass.
    """
    gaps, gradients = zeros(model.shape[1], np.float64), zeros(model.shape, np.float64)
    squares = empty(rays.shape[1], np.float32)
    (xs, ys, zs), _, starts, top, scale = _in_strips(rays)
    for i in range(len(gaps) if len(xs) else 0):
        x, y, limit = model[0, i], model[1, i], model[2, i] + np.float32(margin)
        first, last = _strips_near(starts, (y - top) * scale, spacing * scale)
        for k in range(np.uint64(first), np.uint64(last)):
            squares[k] = (xs[k] - x) ** 2 + (ys[k] - y) ** 2
        j = first + _least(squares[first:last])
        if first < last and zs[j] > limit and squares[j] < spacing**2:
            for j in range(len(xs)):
                squares[j] = (xs[j] - x) ** 2 + (ys[j] - y) ** 2 + np.float32(zs[j] > limit)
            j = _least(squares)
            gap = np.sqrt(squares[j]) + 1e-9
            gaps[i] = max(gap - 0.5 * spacing, 0.0)
            gradients[0, i], gradients[1, i] = (xs[j] - x) / gap, (ys[j] - y) / gap
    return gaps, gradients


@inlined
def _in_strips(points: Array) -> tuple[tuple[Array, Array, Array], Array, Array, float, float]:
    """The points sorted by y, their indices, each strip's start, the least y and strips a metre."""
    count, top, bottom = points.shape[1], 1e9, -1e9
    for k in range(count):
        top, bottom = min(top, points[1, k]), max(bottom, points[1, k])
    scale = (_STRIPS - 1) / max(bottom - top, 1e-6)
    starts, order = zeros(_STRIPS + 2, np.int64), empty(count, np.int64)
    for k in range(count):
        starts[int((points[1, k] - top) * scale) + 2] += 1
    for strip in range(2, len(starts)):
        starts[strip] += starts[strip - 1]
    ordered = empty((3, count), np.float32)
    for k in range(count):
        strip = int((points[1, k] - top) * scale) + 1
        order[starts[strip]] = k
        for axis in range(3):
            ordered[axis, starts[strip]] = points[axis, k]
        starts[strip] += 1
    return (ordered[0], ordered[1], ordered[2]), order, starts, top, scale


@inlined
def _strips_near(starts: Array, at: float, reach: float) -> tuple[int, int]:
    """The range of the sorted points that holds all within `reach` of `at`, both in strips."""
    low, high = at - reach - 0.01, at + reach + 1.01  # Rounding must not lose a point.
    return starts[int(min(max(low, 0), _STRIPS))], starts[int(min(max(high, 0), _STRIPS))]


@inlined
def _least(squares: Array) -> int:
    """`argmin`, in a form that vectorises.

    Positive floats sort as their bits do, so the index can ride in the lowest of them.
    """
    best = np.int32(0x7FFFFFFF)
    for j in range(len(squares)):
        bits = np.float32(squares[j]).view(np.int32)
        best = min(best, np.int32(bits & np.int32(-MOST) | np.int32(j)))
    return int(best & (MOST - 1))
