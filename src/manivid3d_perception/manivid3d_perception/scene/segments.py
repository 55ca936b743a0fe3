"""Groups a view's pixels into surfaces, and gives each the label that is remembered there."""

from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_core.kernels.lanes import inlined
from manivid3d_core.kernels.signatures import Bytes, Floats2D, Integers32
from manivid3d_perception.scene.view import DEPTH, FIRM, ROBOT, SEEN, THING, View, linked

LABELS = 128
"""Objects have the labels from 1 up to this. 0 marks points of no object, when all are taken."""
STRAY = -1

_MIN_PIXELS = 6  # of a surface that nothing remembered lies on
_MIN_FIRM = 4  # of those pixels must stand clear of the noise
_MIN_VOTES = 3  # points that an object needs on a surface where another has more
_MIN_SHARE = 0.15  # the same, as a share of all its points that were seen again
_ROUNDS = 6  # pixels by which labels spread where objects touch


class Segments(NamedTuple):
    labels: Array
    """(N,) int32, for the view's points: an object's, `STRAY`, or from `LABELS` on a new one's."""
    partners: Array
    """(LABELS,): another object that shares a surface with each, or 0."""
    shown: Array
    """(LABELS,): each object's pixels."""
    covered: Array
    """(LABELS,): those of them that border on the robot or on something nearer."""
    behind: Array
    """(M,): the label that is seen at each remembered point's pixel."""
    new: int
    """How many new surfaces there are."""


def segment(view: View, labels: Array, verdicts: Array, pixels: Array) -> Segments:
    """`verdicts` and `pixels` are what the view says of M remembered points with those labels."""
    image = view.layers, view.things, view.width
    surfaces, index, covered, count = _connect(*image, view.focal, view.shows)
    seeds = np.where(verdicts == SEEN, labels, np.int32(0))
    firm = (view.shows.take(view.things) == FIRM).view(np.uint8)
    return Segments(*_vote(*image, surfaces, index, count, firm, covered, seeds, pixels))


@inlined
def _root(parents: Array, k: int) -> int:
    while parents[k] != k:
        parents[k] = parents[parents[k]]
        k = parents[k]
    return k


@finite_kernel
def _connect(
    layers: Floats2D, things: Integers32, width: int, focal: float, shows: Bytes
) -> tuple[Array, Array, Array, int]:
    """Each point's surface, each pixel's point plus 1, the covered points, and the surfaces."""
    index, parents = zeros(len(shows), np.int32), empty(len(things), np.int64)
    covered, per_depth = zeros(len(things), np.uint8), np.float32(1 / focal)
    for k in range(len(things)):
        i = things[k]
        index[i], parents[k], own = k + 1, k, k
        for j in (i - 1, i - width - 1, i - width, i - width + 1):
            if index[j] and linked(layers, np.uint32(i), np.uint32(j), per_depth):
                other = _root(parents, index[j] - 1)
                parents[max(own, other)], own = min(own, other), min(own, other)
        nearer = layers[DEPTH, i] * (np.float32(1) - np.float32(8) * per_depth)
        for j in (i - 1, i + 1, i - width, i + width):
            covered[k] |= (shows[j] == ROBOT) | ((shows[j] >= THING) & (layers[DEPTH, j] < nearer))
    surfaces, count = empty(len(things), np.int32), 0
    for k in range(len(things)):  # A point's parent comes before it.
        surfaces[k] = count if parents[k] == k else surfaces[parents[k]]
        count += parents[k] == k
    return surfaces, index, covered, count


@finite_kernel
def _vote(
    layers: Floats2D,
    things: Integers32,
    width: int,
    surfaces: Integers32,
    index: Integers32,
    count: int,
    firm: Bytes,
    covered: Bytes,
    seeds: Integers32,
    pixels: Integers32,
) -> tuple[Array, Array, Array, Array, Array, int]:
    labels, totals, used = zeros(len(things), np.int32), zeros(LABELS, np.int32), 1
    for m in range(len(seeds)):
        if seeds[m] > 0 and pixels[m] >= 0 and index[pixels[m]]:
            labels[index[pixels[m]] - 1], used = seeds[m], max(used, seeds[m] + 1)
    votes, sizes = zeros((count, used), np.int32), zeros((count, 2), np.int32)
    for k in range(len(things)):
        votes[surfaces[k], labels[k]] += 1
        totals[labels[k]] += 1
        sizes[surfaces[k], 0] += 1
        sizes[surfaces[k], 1] += firm[k]
    winners, partners, new = zeros(count, np.int32), zeros(LABELS, np.int32), 0
    for s in range(count):
        votes[s, 0] = 0  # From here on, this says whether objects share the surface.
        for label in range(1, used):
            winners[s] = label if votes[s, label] > votes[s, winners[s]] else winners[s]
        for label in range(1, used):
            if label != winners[s]:
                if votes[s, label] >= max(_MIN_VOTES, _MIN_SHARE * totals[label]):
                    votes[s, 0], partners[label], partners[winners[s]] = 1, winners[s], label
                else:
                    votes[s, label] = 0
        if not winners[s]:
            real = sizes[s, 0] >= _MIN_PIXELS and sizes[s, 1] >= _MIN_FIRM
            winners[s], new = LABELS + new if real else STRAY, new + real
    open_points, spread, waiting = empty(len(things), np.int32), zeros(len(things), np.int32), 0
    for k in range(len(things)):
        if not votes[surfaces[k], 0]:
            labels[k] = winners[surfaces[k]]
        elif not (labels[k] and votes[surfaces[k], labels[k]]):
            labels[k], open_points[waiting], waiting = 0, k, waiting + 1
    for left in range(_ROUNDS, -1, -1):
        for n in range(waiting):
            k, least = open_points[n], np.float32(1e3)
            i = things[k]
            for j in (i - 1, i + 1, i - width, i + width):
                other, step = index[j] - 1, abs(layers[DEPTH, i] - layers[DEPTH, j])
                joins = other >= 0 and surfaces[other] == surfaces[k] and labels[other] > 0
                if joins and step < least and not labels[k]:
                    spread[n], least = labels[other], step
        for n in range(waiting):
            k = open_points[n]
            labels[k] = spread[n] if spread[n] or left else winners[surfaces[k]]
    shown, borders = zeros(LABELS, np.int32), zeros(LABELS, np.int32)
    behind = zeros(len(seeds), np.int32)
    for k in range(len(things)):
        if 0 < labels[k] < LABELS:
            shown[labels[k]] += 1
            borders[labels[k]] += covered[k]
    for m in range(len(seeds)):
        if pixels[m] >= 0 and index[pixels[m]]:
            behind[m] = labels[index[pixels[m]] - 1]
    return labels, partners, shown, borders, behind, new
