"""Makes the chosen object whole. The map readily cuts a thing at its neck, as at a hammer's head.

A wrong cut is worse here than a missed one: the other piece would seem to pin the thing down.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from manivid3d_core.arrays import Array
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.tracks import Track
from manivid3d_policy.pick.containers import Container

_TOUCHING = 0.0085  # metres between two surfaces that are one, without noise
_BRIDGED = 0.02  # metres more by which the two ends of a long, low thing may lie apart
_SLENDER = 2.2  # the least factor by which such an end is longer than it is wide
_FOOT = 0.02  # metres over the table within which a thing that stands on it begins
_TALL = 0.07  # metres; a thing that is so high stands, and no longer lies
_CHUNKY = 2.2  # the most that a thing's length exceeds its height, if it is no part of a tool
_SIDE_BY_SIDE = 0.65  # the share of their mean width by which two things' middles are apart
_ROUND = 1.2  # the most that one thing's length, from piece to piece, exceeds its width
_RIM = 0.012  # metres under a vessel's top that count as its rim
_WIDEST = 0.22  # metres across a vessel
_CRUMB = 15  # points, which are too few to say what they are


class _Piece(NamedTuple):
    middle: Array
    """(2,)."""
    foot: float
    height: float
    length: float

    @classmethod
    def of(cls, points: Array, table: float) -> "_Piece":
        low, high = np.percentile(points, (2, 98), axis=0)
        level = points[:, :2] - points[:, :2].mean(0)
        length = np.ptp(level @ np.linalg.eigh(level.T @ level)[1][:, 1])
        return cls((low + high)[:2] / 2, low[2] - table, high[2] - table, length)


def make_whole(scene: SceneMap, track: Track, box: Container | None = None) -> None:
    """Take its neighbours out of an object, and join its pieces to it, but no `box`."""
    points, eye = scene.points(track), scene.view.base_from_camera[:3, 3]
    noise = scene.view.noise_at(float(np.linalg.norm(eye - track.centre)))
    pairs = KDTree(points).query_pairs(_TOUCHING + noise, output_type="ndarray").T
    links = coo_array((np.ones(pairs.shape[1]), pairs), shape=(len(points),) * 2)
    count, parts = connected_components(links, directed=False)
    is_large = np.bincount(parts)[parts] >= min(_CRUMB, np.bincount(parts).max())
    own = parts[np.where(is_large, np.square(points - track.anchor).sum(1), np.inf).argmin()]
    apart = [
        k
        for k in range(count)
        if k != own and _are_two(points[parts == own], points[parts == k], scene)
    ]
    if apart:
        scene.split(track, np.isin(parts, apart))
    while piece := _attached(scene, track, noise, box):
        scene.join(track, piece)
    track.is_jointed = True


def _attached(scene: SceneMap, track: Track, noise: float, box: Container | None) -> Track | None:
    """Another object that is a piece of this one, if any is."""
    points, reach = scene.points(track), _TOUCHING + noise
    for other in (each for each in scene.objects if each is not track and each.is_compact):
        both, tops = np.array([*other.box, *track.box]), np.sort([other.box[1, 2], track.box[1, 2]])
        is_level = np.ptp(tops) < _RIM + 2 * noise and np.ptp(both, axis=0).max() < _WIDEST
        if box and box.holds(scene.points(other)[::8]).mean() > 0.5:
            continue
        if is_level and _is_ring(points, scene.points(other), noise):
            return other
        apart = np.maximum(other.box[0] - track.box[1], track.box[0] - other.box[1])
        if apart[:2].max() > reach + _BRIDGED:
            continue
        # A tall thing's neck may not show, and two views may show different heights of it.
        theirs, is_aloft = scene.points(other), other.box[0, 2] > scene.table + _FOOT
        is_tip = is_aloft and len(theirs) < 3 * _CRUMB and tops[1] < tops[0] + _TALL / 2
        axes = 2 if is_tip or tops[0] > scene.table + _TALL else 3
        gaps = KDTree(points[:, :axes]).query(theirs[:, :axes])[0]
        meets = (gaps < reach).sum() > min(2, len(theirs) // _CRUMB)
        if not meets and tops[1] < scene.table + _TALL and gaps.min() < reach + _BRIDGED:
            meets = _are_in_line(points, theirs, noise)
        if meets and not _are_two(points, theirs, scene):
            return other
    return None


def _are_in_line(first: Array, second: Array, noise: float) -> bool:
    """Whether two clouds are the ends of one long thing, whose thin middle does not show."""
    both = np.vstack([first, second])[:, :2]
    level = both - both.mean(0)
    across, along = np.linalg.eigh(level.T @ level)[1].T
    widths, lengths = (
        [np.ptp(each[:, :2] @ way) for each in (first, second)] for way in (across, along)
    )
    is_narrow = np.ptp(both @ across) < max(widths) + _TOUCHING / 2 + noise
    return bool(is_narrow and any(a > _SLENDER * b for a, b in zip(lengths, widths, strict=True)))


def _is_ring(first: Array, second: Array, noise: float) -> bool:
    """Whether two clouds are a vessel's near and far walls, whose thin sides do not show."""
    rims = [each[each[:, 2] > each[:, 2].max() - _RIM - noise, :2] for each in (first, second)]
    xy = np.vstack(rims) - np.vstack(rims).mean(0)
    middle = np.linalg.lstsq(
        np.column_stack([2 * xy, np.ones(len(xy))]), np.square(xy).sum(1), None
    )[0]
    radii, angles = np.hypot(*(xy - middle[:2]).T), np.arctan2(*(xy - middle[:2]).T)
    sectors = np.unique((angles * 6 / np.pi) // 1)
    is_thin = radii.std() < min(0.003 + noise, 0.12 * radii.mean())
    return bool(min(map(len, rims)) >= 6 and is_thin and len(sectors) >= 8)


def _are_two(first: Array, second: Array, scene: SceneMap) -> bool:
    """Whether two clouds are things that stand side by side, however near they are."""
    if min(len(first), len(second)) < _CRUMB:
        return False
    pieces = a, b = _Piece.of(first, scene.table), _Piece.of(second, scene.table)
    if max(a.foot - b.height, b.foot - a.height) > -_FOOT / 2 and min(a.height, b.height) > _TALL:
        return False  # One is the other's top.
    way = (b.middle - a.middle) / max(float(np.linalg.norm(b.middle - a.middle)), 1e-6)
    widths = [np.ptp(each[:, :2] @ way) for each in (first, second)]
    along, across = np.ptp(
        np.vstack([first, second])[:, :2] @ np.transpose([way, way[::-1] * (1, -1)]), axis=0
    )
    if (b.middle - a.middle) @ way < _SIDE_BY_SIDE * np.mean(widths) or along < _ROUND * across:
        return False
    if max(a.height, b.height) > _TALL:
        # A mug's handle is thin, and hangs in the air.
        return all(each.foot < _FOOT or each.length > 0.045 for each in pieces)
    return all(each.length < _CHUNKY * each.height for each in pieces)
