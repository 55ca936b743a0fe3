"""Makes the chosen object whole. The map readily cuts a thing at its neck, as at a hammer's head.

A wrong cut is worse here than a missed one: the other piece would seem to pin the thing down.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from manivid3d_core.arrays import Array
from manivid3d_perception.scene.cuts import cut
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.tracks import Track
from manivid3d_perception.scene.view import BACKGROUND
from manivid3d_policy.pick.containers import Container
from manivid3d_policy.pick.load import level_axes

_TOUCHING = 0.0085  # metres between two surfaces that are one, without noise
_BRIDGED = 0.03  # metres more by which the two ends of a long, low thing may lie apart
_HANDLE, _STEM, _LONGEST = 0.048, 0.014, 0.28  # metres of such a thing: its widths, and its length
_END = 0.06  # metres of a long thing that give the direction of its end
_ASKEW = 0.2  # metres by which it may bend from that, in each metre
_STEP = 0.004  # metres between the places at which a gap is looked through
_SLENDER = 2.2  # the least factor by which such an end is longer than it is wide
_FOOT = 0.02  # metres over the table within which a thing that stands on it begins
_TALL = 0.07  # metres; a thing that is so high stands, and no longer lies
_CHUNKY = 2.2  # the most that a thing's length exceeds its height, if it is no part of a tool
_SIDE_BY_SIDE = 0.65  # the share of their mean width by which two things' middles are apart
_ROUND = 1.2  # the most that one thing's length, from piece to piece, exceeds its width
_RIM = 0.012  # metres under a vessel's top that count as its rim
_WIDEST = 0.22  # metres across a vessel
_BROAD = 0.06  # metres of width from which a piece is no handle
_ONE = 0.085  # metres across a thing whose near face may show apart from its top
_SOLID = 0.007  # metres between two points, which no gap between things is as narrow as
_CRUMB = 15  # points, which are too few to say what they are


class _Piece(NamedTuple):
    middle: Array
    """(2,)."""
    foot: float
    height: float
    width: float
    length: float

    @classmethod
    def of(cls, points: Array, table: float) -> "_Piece":
        low, high = np.percentile(points, (2, 98), axis=0)
        across, along = level_axes(points) @ points[:, :2].T
        width = np.ptp(np.percentile(across, (5, 95))) / 0.9  # A few strays would double it.
        return cls((low + high)[:2] / 2, low[2] - table, high[2] - table, width, np.ptp(along))


def make_whole(scene: SceneMap, track: Track, box: Container | None = None) -> None:
    """Take its neighbours out of an object, and join its pieces to it, but no `box`."""
    noise = scene.view.noise_near(track.centre)
    _split_at_gaps(scene, track, noise)
    while piece := _attached(scene, track, noise, box):
        scene.join(track, piece)
    _split_off_tall(scene, track)
    _split_at_neck(scene, track)
    track.is_jointed = True


def gap_in_line(points: Array, place: Array, table: float) -> float:
    """Metres from the end of a low, slender cloud to a (3,) place; infinite if not in its line."""
    gaps = np.hypot(*(points - place).T[:2])
    end = points[gaps < gaps.min() + _END]
    if (
        np.ptp(gaps) < _END
        or len(end) < _CRUMB // 2
        or max(end[:, 2].max(), place[2]) > table + _TALL
    ):
        return np.inf
    level = end[:, :2] - (middle := end[:, :2].mean(0))
    across, along = level_axes(end)
    is_slender = np.ptp(level @ along) > _ROUND * np.ptp(level @ across)
    is_ahead = abs((place[:2] - middle) @ across) < _TOUCHING + _ASKEW * gaps.min()
    return float(gaps.min()) if is_slender and is_ahead else np.inf


def _split_at_gaps(scene: SceneMap, track: Track, noise: float) -> None:
    points = scene.points(track)
    pairs = KDTree(points).query_pairs(_TOUCHING + noise, output_type="ndarray").T
    links = coo_array((np.ones(pairs.shape[1]), pairs), shape=(len(points),) * 2)
    count, parts = connected_components(links, directed=False)
    is_large = np.bincount(parts)[parts] >= min(_CRUMB, np.bincount(parts).max())
    own = parts[np.where(is_large, np.square(points - track.anchor).sum(1), np.inf).argmin()]
    pieces = [points[parts == k] for k in range(count)]
    apart = {k for k in range(count) if k != own and _are_two(pieces[own], pieces[k], scene)}
    if np.ptp(points[:, :2], axis=0).max() > _WIDEST and not track.was_held:
        # Long things may lie side by side too, which only the table between them shows.
        left, reached = set(range(count)) - apart - {own}, [own]
        for k in reached:
            reached += [m for m in left if not _shows_between(pieces[k], pieces[m], scene)]
            left -= set(reached)
        apart |= left if is_large[np.isin(parts, list(left))].any() else set()
    if apart:
        scene.split(track, np.isin(parts, list(apart)))


def _split_off_tall(scene: SceneMap, track: Track) -> None:
    """Noise may bridge the gap between a low thing that was pointed at and a tall one."""
    points = scene.points(track)
    is_high = points[:, 2] > max(track.anchor[2] + 2 * _FOOT, scene.table + _TALL)
    if is_high.sum() < _CRUMB or track.was_held:
        return
    gaps = KDTree(points[is_high, :2]).query(np.vstack([points, track.anchor])[:, :2])[0]
    is_own = gaps[:-1] > _TOUCHING
    if gaps[-1] > _TOUCHING and _are_two(points[is_own], points[~is_own], scene):
        scene.split(track, ~is_own)


def _split_at_neck(scene: SceneMap, track: Track) -> None:
    """The map has had no time to review an object that a new view has just merged."""
    points = scene.points(track)
    if track.was_held or (side := cut(np.vstack([points.T, 0 * points.T]), scene.view)) is None:
        return
    side ^= side[np.square(points - track.anchor).sum(1).argmin()]
    gap = KDTree(points[side]).query(points[~side])[0].min()
    if gap > _TOUCHING and _are_two(points[~side], points[side], scene):
        scene.split(track, side)


def _shows_between(first: Array, second: Array, scene: SceneMap) -> bool:
    """Whether the camera sees through the gap where two clouds are nearest."""
    gaps, nearest = KDTree(first).query(second)
    is_near, view = gaps < gaps.min() + _TOUCHING / 2, scene.view
    line = np.linspace(second[is_near], first[nearest[is_near]], 3 + int(gaps.min() / _STEP))
    u, v, depth = np.moveaxis(np.insert(line[1:-1], 3, 1, 2) @ view.pixel_from_base.T, 2, 0)
    pixels = (np.rint(v / depth) * view.width + np.rint(u / depth)).astype(int)
    return bool((view.shows.take(pixels, mode="clip") == BACKGROUND).any(0).mean() > 0.5)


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
        meets = (gaps < reach).sum() > min(2, len(theirs) // _CRUMB) or _is_solid(gaps)
        if not meets and tops[1] < scene.table + _TALL and gaps.min() < reach + _BRIDGED:
            meets = _are_in_line(points, theirs, noise) or _hides_joint(points, theirs, scene)
        if meets and not _are_two(points, theirs, scene):
            return other
    return None


def are_joined(first: Array, second: Array, scene: SceneMap) -> bool:
    """Whether one surface plainly runs on from one cloud into the other."""
    return _is_solid(KDTree(first).query(second)[0]) and not _are_two(first, second, scene)


def _is_solid(gaps: Array) -> bool:
    return bool((gaps < _SOLID).sum() >= 2)


def _hides_joint(first: Array, second: Array, scene: SceneMap) -> bool:
    """Whether two clouds are like limbs of one thick thing, of which one hides where they meet."""
    a, b = _Piece.of(first, scene.table), _Piece.of(second, scene.table)
    is_alike = abs(a.height - b.height) < _RIM and min(a.length, b.length) > 2 * _BROAD
    is_limb = min(a.width, b.width) < _BROAD and min(a.height, b.height) > 2 * _FOOT
    return is_alike and is_limb and not _shows_between(first, second, scene)


def _are_in_line(first: Array, second: Array, noise: float) -> bool:
    """Whether two clouds are the ends of one long thing, whose thin middle does not show."""
    both = np.vstack([first, second])[:, :2]
    across, along = level_axes(both)
    widths, lengths = (
        [np.ptp(each[:, :2] @ way) for each in (first, second)] for way in (across, along)
    )
    is_narrow = np.ptp(both @ across) < min(max(widths) + _TOUCHING / 2, _HANDLE) + 2 * noise
    is_slender = any(a > _SLENDER * b for a, b in zip(lengths, widths, strict=True))
    # Had the middle been thick, it would show. So one of the two tapers towards it.
    ends = []
    for own, other in ((first, second), (second, first)):
        gaps = np.abs((own[:, :2] - other[:, :2].mean(0)) @ along)
        ends.append(np.ptp(own[gaps < gaps.min() + _STEM, :2] @ across))
    is_short = np.ptp(both @ along) < _LONGEST
    return bool(is_narrow and is_slender and is_short and min(ends) < _STEM + 2 * noise)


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
    if along < _ONE and any(each.width < each.height / 2 for each in pieces):
        return False  # One is the other's face.
    if min(a.width, b.width) > _BROAD:  # Broad parts of one thing have a broad joint.
        gaps = KDTree(first).query(second)[0]
        joint = second[gaps < max(gaps.min() + _STEP, _TOUCHING), :2]
        if np.hypot(*np.ptp(joint, axis=0)) < _BROAD / 2:
            return True
    if max(a.height, b.height) > _TALL:
        # A mug's handle is thin, and hangs in the air.
        return all(each.foot < _FOOT or each.length > 0.045 for each in pieces)
    return all(each.length < _CHUNKY * each.height for each in pieces)
