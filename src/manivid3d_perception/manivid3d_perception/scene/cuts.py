"""Cuts one connected cloud in two, where its shape or its colour shows two objects that touch.

The tests look at outlines from above and from the side, and not at creases. Noise hides creases,
and a mug or a bowl is full of them.
"""

from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_core.kernels.signatures import Floats2D, Matrix, Points, Vector
from manivid3d_perception.scene.view import View

CUTS = 4
"""The most cuts, one inside another, of a new surface."""

_ANGLES = np.arange(24) * np.pi / 12
_HEADINGS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])  # The second half is reversed.
_MAX_POINTS = 1500  # that are looked at
_MIN_POINTS = 10  # on each side of a cut
_SLICES = 96  # along a heading or up the height, at most
_SLICE = 0.0025  # metres; the least thickness of one
_NECK = 0.4  # the share of the narrower side's width by which a neck must be narrower still
_NECK_DEPTH = 0.012  # the same in metres, without noise
_DENT = 0.25  # the share of that by which each flank must go in
_HOLLOW = 0.012  # metres by which the middle of a hollow side starts later than its flanks
_THICKNESS = 0.018  # metres that each of two differently coloured things must have
_HUE = 0.1  # the least distance between their shares of red and green
_EXPLAINED = 0.85  # the share of all the variance in those shares that the cut must explain
_LEDGE = 0.025  # metres by which a low thing must stick out from a taller one, without noise
_SHOULDER = 0.3  # the same as a share of its height, which keeps a bottle's neck on its body
_RISE = 0.02  # metres by which the taller one must be taller
_WIDE = 0.02  # metres; a narrower ledge that does not reach down to the table is a handle


class _Resolution(NamedTuple):
    """How finely the camera sees a thing, in metres."""

    pixel: float
    noise: float
    gaps: Array
    """(12,): between two points of a level surface, along each heading."""
    doubts: Array
    """(12,): the noise along each heading."""


def cut(points: Array, view: View, strictness: float = 1.0) -> Array | None:
    """An (N,) mask of one piece of the (6, N) points; None if they seem to be one object.

    With a `strictness` under 1, weaker signs of two objects are enough.
    """
    if points.shape[1] < 2 * _MIN_POINTS:
        return None
    stride = -(-points.shape[1] // _MAX_POINTS)
    some = np.ascontiguousarray(points[:, ::stride])
    seen = _resolution(some, view, stride)
    necks = _necks(some, _HEADINGS, seen.gaps, seen.doubts, strictness)
    for sign, (score, heading, at) in enumerate(necks.tolist()):
        if score and (sign or not _is_ring(some, int(heading), at, seen.noise)):
            return np.asarray(_HEADINGS[int(heading)] @ points[:2] > at)
    return _off_ledge(points, some, view.support, seen, strictness)


def _resolution(points: Array, view: View, stride: int) -> _Resolution:
    ray = points[:3, points.shape[1] // 2] - view.base_from_camera[:3, 3]
    distance = float(np.sqrt(ray @ ray))
    pixel, along = distance / view.focal * np.sqrt(stride), np.abs(_HEADINGS[:12] @ ray[:2])
    noise = view.noise_at(distance)
    gaps = pixel * (1.1 + np.minimum(along / max(abs(ray[2]), 1e-3), 4))
    return _Resolution(pixel, noise, gaps, noise * along / distance)


def _is_ring(points: Array, heading: int, at: float, noise: float) -> bool:
    """Whether both sides are hollow towards the cut, as a bowl's near and far walls are."""
    along, across = _HEADINGS[[heading, heading + 6]] @ points[:2] - [[at], [0]]
    for side in (along > 0, along <= 0):
        away, aside = np.abs(along[side]), across[side]
        middle = np.abs(aside - (aside.min() + aside.max()) / 2) < np.ptp(aside) / 6
        if middle.any() and away[middle].min() < away.min() + _HOLLOW + noise:
            return False
    return True


def _off_ledge(
    points: Array, some: Array, support: Array, seen: _Resolution, strictness: float
) -> Array | None:
    """The points of a low thing that sticks out beside or under a taller one."""
    least = strictness * (_LEDGE + 2 * seen.noise)
    outline = _ledge(some, _HEADINGS, support, seen.pixel / 2 + 2 * seen.noise, least, strictness)
    if not len(outline):
        return None
    low = np.asarray((_HEADINGS @ points[:2] - outline[:, None]).max(0) > seen.pixel / 2)
    if min(low.sum(), (~low).sum()) < _MIN_POINTS:
        return None
    xyz = points[:3, low]
    foot = (support[:3] @ xyz + support[3]).min()
    wide = np.ptp(_HEADINGS[:12] @ xyz[:2], axis=1).min() > _WIDE + 2 * seen.noise
    return low if wide or foot < _RISE else None


@finite_kernel
def _necks(
    points: Floats2D, headings: Matrix, gaps: Vector, doubts: Vector, strictness: float
) -> Array:
    """(2, 3): the score, heading and offset of the best upright cut by width, then by colour."""
    best, total = zeros((2, 3), np.float64), points.shape[1]
    along, hues = empty(total, np.float64), zeros((2, total), np.float64)
    red = green = square = 0.0
    for k in range(total):
        brightness = points[3, k] + points[4, k] + points[5, k] + 30  # Dark hues are noise.
        hues[0, k], hues[1, k] = (points[3, k] + 10) / brightness, (points[4, k] + 10) / brightness
        red, green = red + hues[0, k], green + hues[1, k]
        square += hues[0, k] ** 2 + hues[1, k] ** 2
    variance = square / total - (red / total) ** 2 - (green / total) ** 2
    for h in range(len(gaps)):
        c, s, first, last = headings[h, 0], headings[h, 1], 1e9, -1e9
        for k in range(total):
            along[k] = c * points[0, k] + s * points[1, k]
            first, last = min(first, along[k]), max(last, along[k])
        size = max(_SLICE, (last - first) / (_SLICES - 1))
        count, window = int((last - first) / size) + 1, int(gaps[h] / size) + 1
        # For each slice: its two ends across the heading, its points, and their red and green.
        slices, ends = zeros((count, 5), np.float64), empty((3, 2, count + 1), np.float64)
        for i in range(count):
            slices[i, 0] = slices[i, 1] = -1e9
        for k in range(total):
            i, across = min(int((along[k] - first) / size), count - 1), c * points[1, k]
            across -= s * points[0, k]
            slices[i, 0], slices[i, 1] = max(slices[i, 0], across), max(slices[i, 1], -across)
            slices[i, 2] += 1
            slices[i, 3] += hues[0, k]
            slices[i, 4] += hues[1, k]
        for side in range(2):  # Each window's end, and the farthest before it and after it.
            ends[0, side, 0] = ends[2, side, count] = -1e9
            for i in range(count):
                ends[1, side, i] = -1e9
                for j in range(max(i - window // 2, 0), min(i - window // 2 + window, count)):
                    ends[1, side, i] = max(ends[1, side, i], slices[j, side])
                ends[0, side, i + 1] = max(ends[0, side, i], slices[i, side])
                back = count - 1 - i
                ends[2, side, back] = max(ends[2, side, back + 1], slices[back, side])
        n = reds = greens = 0.0
        for i in range(count):
            n, reds, greens = n + slices[i, 2], reds + slices[i, 3], greens + slices[i, 4]
            if min(n, total - n) < _MIN_POINTS:
                continue
            at, before, after = first + (i + 1) * size, ends[0, :, i + 1], ends[2, :, i + 1]
            sides = max(min(before[0] + before[1], after[0] + after[1]), _SLICE)
            depth = sides - max(ends[1, 0, i] + ends[1, 1, i], 0.0)
            needed = strictness * max(_NECK * sides, _NECK_DEPTH + 2 * doubts[(h + 6) % 12])
            # The front of a bottle is a crescent from above, whose far side alone is dented.
            dent = min(before[0], after[0]) - ends[1, 0, i]
            dent = min(dent, min(before[1], after[1]) - ends[1, 1, i])
            if depth > needed and dent > _DENT * needed and depth / sides > best[0, 0]:
                best[0, 0], best[0, 1], best[0, 2] = depth / sides, h, at
            apart = (reds / n - (red - reds) / (total - n)) ** 2
            apart += (greens / n - (green - greens) / (total - n)) ** 2
            if apart > _HUE**2 and min(at - first, last - at) > _THICKNESS + 2 * doubts[h]:
                explained = apart * n * (total - n) / total**2 / variance
                if explained > max(strictness * _EXPLAINED, best[1, 0]):
                    best[1, 0], best[1, 1], best[1, 2] = explained, h, at
    return best


@finite_kernel
def _ledge(
    points: Points, headings: Matrix, support: Vector, blur: float, least: float, strictness: float
) -> Array:
    """How far the part over the widest ledge reaches along each heading; empty without a ledge."""
    heights, top = empty(points.shape[1], np.float64), 0.0
    for k in range(len(heights)):
        heights[k] = support[3]
        for axis in range(3):
            heights[k] += support[axis] * points[axis, k]
        top = max(top, heights[k])
    size = max(_SLICE, top / (_SLICES - 1))
    count, ends = int(top / size) + 1, empty((_SLICES + 1, len(headings)), np.float64)
    for i in range(count + 1):
        for h in range(len(headings)):
            ends[i, h] = -1e9
    for k in range(len(heights)):
        row = ends[min(max(int(heights[k] / size), 0), count - 1)]
        for h in range(len(headings)):
            row[h] = max(row[h], headings[h, 0] * points[0, k] + headings[h, 1] * points[1, k])
    for i in range(count - 1, -1, -1):  # From here on, a row is the outline of all from it up.
        for h in range(len(headings)):
            ends[i, h] = max(ends[i, h], ends[i + 1, h])
    thickness, rise = int(2 * blur / size) + 1, int(_RISE / 2 / size) + 1
    widest, found = 0.0, -1
    for i in range(thickness, count - int(strictness * _RISE / size)):
        for h in range(len(headings)):
            ledge = ends[i - thickness, h] - ends[i, h]
            # A slope widens as much above this level as below it.
            ledge -= (ends[i, h] - ends[min(i + rise, count - 1), h]) * thickness / rise
            if ledge > max(least, strictness * _SHOULDER * i * size, widest):
                widest, found = ledge, i
    outline = empty(len(headings) if found >= 0 else 0, np.float64)
    for h in range(len(outline)):
        outline[h] = ends[found, h]
    return outline
