"""Whether bodies are apart, by the stretch that each covers along some fixed directions.

Two bodies are at least as far apart as their spans are along any direction. So a gap that is
found here is certain, and a hollow body counts as filled.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array
from manivid3d_description.model import Shape
from manivid3d_description.solids import CYLINDER, SPHERE, Figure

_PLACES = 3  # that are tested at once, which costs little more than one
_ROUNDS = 20  # of such tests, before an object is taken to have no room
_HEADINGS = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_RING = np.column_stack([np.cos(_HEADINGS), np.sin(_HEADINGS), np.zeros_like(_HEADINGS)])
_UP = np.array([0.0, 0.0, 1.0])
# (3, D): up, then level, then 30° and 60° upwards. A span covers the opposite direction too.
_DIRECTIONS = np.vstack(
    [_UP, _RING[:8], *(np.cos(tilt) * _RING + np.sin(tilt) * _UP for tilt in np.radians((30, 60)))]
).T
SHAPE = 2, _DIRECTIONS.shape[1]
"""Of one body's spans."""


def spans(kinds: Array, poses: Array, halves: Array) -> Array:
    """(..., 2, D): where each solid starts and ends along each direction, of which up is the first.

    The arrays are as in `Solids`. A mesh counts as the box around it.
    """
    along = poses[..., :3, :].swapaxes(-1, -2) @ _DIRECTIONS
    x, y, z = np.moveaxis(np.abs(along[..., :3, :]) * halves[..., None], -2, 0)
    reach = np.where(kinds[..., None] == CYLINDER, np.sqrt(x * x + y * y), x + y) + z
    reach = np.where(kinds[..., None] == SPHERE, halves[..., :1], reach)
    return np.stack([along[..., 3, :] - reach, along[..., 3, :] + reach], axis=-2)


def united(solids: Array, firsts: ArrayLike = (0,)) -> Array:
    """(N, 2, D) spans of bodies, from the (S, 2, D) of their solids and each one's first solid."""
    starts = np.asarray(firsts)
    ends = np.minimum.reduceat(solids[:, 0], starts), np.maximum.reduceat(solids[:, 1], starts)
    return np.stack(ends, axis=1)


def moved(body: Array, by: Array) -> Array:
    """(..., 2, D): a body's spans after each of (..., 3) translations."""
    return np.asarray(body + by[..., None, :] @ _DIRECTIONS)


def gaps(bodies: Array, others: Array) -> Array:
    """(N,) metres that each of (N, 2, D) bodies is at least from all (M, 2, D) others."""
    apart = np.maximum(bodies[:, None, 0] - others[:, 1], others[:, 0] - bodies[:, None, 1])
    return np.asarray(apart.max(2).min(1, initial=np.inf))


def footprint(body: Array) -> Array:
    """(..., 2, 2): a body's least x and y, then its greatest."""
    return body[..., [1, 1 + len(_HEADINGS) // 4]]


def free_place(
    rng: np.random.Generator, body: Array, area: Array, taken: list[Array], gap: float
) -> Array | None:
    """A (3,) level translation within the area that puts a body's spans clear of those taken."""
    others, places = np.concatenate(taken), np.zeros((_PLACES, 3))
    for _ in range(_ROUNDS):
        places[:, :2] = area[0] + (area[1] - area[0]) * rng.random((_PLACES, 2))
        free = gaps(moved(body, places), others) >= gap
        if free.any():
            return np.asarray(places[free.argmax()])
    return None


def of_shapes(shapes: Sequence[Shape], pose: Array) -> Array:
    """(2, D): the spans of one body at a (4, 4) pose."""
    solids = Figure([shapes]).place(pose[None])
    return np.asarray(united(spans(solids.kinds, solids.world_from_solid, solids.half_sizes))[0])


def of_points(points: Array) -> Array:
    """(2, D): the spans of the hull of (N, 3) points."""
    along = points @ _DIRECTIONS
    return np.array([along.min(0), along.max(0)])
