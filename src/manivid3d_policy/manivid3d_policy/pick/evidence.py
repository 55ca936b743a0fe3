"""What the camera and the fingers say of a pick: has a thing moved, is it held, has it arrived."""

import numpy as np
from scipy.spatial import KDTree

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply
from manivid3d_perception.frames import columns
from manivid3d_perception.scene import view as views
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.tracks import Track
from manivid3d_policy.pick.load import Load, is_long, middle_of
from manivid3d_policy.pick.placing import Place

_GONE = 0.3  # the share of a thing's points in view whose places must be empty, if it has moved
_FEWEST = 6  # such points
_SAME = 0.01  # metres within which a thing that has stayed shows again
_NEARLY_ALL = 0.85
_STALLED = 0.0025  # metres by which fingers that hold something are wider than they are told to be
_BEYOND = 0.045  # metres, which is more than the unseen side of a thing adds
_BELOW = 0.02  # metres under its place to which a thing reaches, if it is not on it
_NEAR = 0.042, 0.035  # metres from its place within which a thing has arrived; and a long one


def has_moved(scene: SceneMap, points: Array) -> bool:
    """Whether the camera now sees through the (N, 3) points at which a thing was."""
    counts = count_verdicts(scene, points)
    empty, shown = counts[views.EMPTY], counts[views.EMPTY] + counts[views.SEEN]
    return bool(empty >= _FEWEST and empty > _GONE * shown and empty > _GONE / 3 * len(points))


def shows_at(scene: SceneMap, points: Array) -> bool:
    """Whether the camera sees a thing at (N, 3) points, as far as it sees those places."""
    verdicts = scene.view.judge(columns(points))[0]
    shown = points[verdicts <= views.EMPTY]
    gaps = KDTree(scene.view.points[:3].T).query(shown)[0]
    return bool(len(shown) >= _FEWEST and (gaps < _SAME + scene.view.noise).mean() > 1 - _GONE)


def share_hidden(scene: SceneMap, points: Array) -> float:
    """Of (N, 3) places, those of which the view says nothing."""
    return float(count_verdicts(scene, points)[views.BEHIND_ROBOT :].sum() / len(points))


def share_behind_robot(scene: SceneMap, points: Array) -> float:
    return float(count_verdicts(scene, points)[views.BEHIND_ROBOT] / len(points))


def is_held(scene: SceneMap, load: Load, squeeze: float) -> bool:
    """The fingers are `squeeze` metres wider than their command. Only the camera tells a rim."""
    if squeeze > _STALLED:
        return True
    counts = count_verdicts(scene, apply(scene.base_from_tool[0], load.seen))
    shown = counts[views.SEEN] + counts[views.EMPTY]
    return bool(counts[views.SEEN] > 0.6 * shown if shown >= _FEWEST else squeeze > _STALLED / 4)


def is_at(scene: SceneMap, track: Track, place: Place) -> bool:
    points = scene.points(track)
    if place.container:
        return bool(place.container.holds(points[::4]).mean() > 0.5)
    return bool(np.hypot(*(middle_of(points) - place.at[:2])) < _NEAR[is_long(points)])


def has_arrived(scene: SceneMap, track: Track, place: Place) -> bool:
    """`is_at`, unless the thing has fallen from a raised place and stands beside it."""
    has_fallen = place.at[2] > scene.table and track.box[0, 2] < place.at[2] - _BELOW
    return is_at(scene, track, place) and not has_fallen


def lies_on(scene: SceneMap, track: Track, points: Array) -> bool:
    """Whether nearly all that shows of an object is where (N, 3) points have it, from above."""
    gaps = KDTree(points[:, :2]).query(scene.points(track)[:, :2])[0]
    return bool((gaps < _SAME + scene.view.noise).mean() > _NEARLY_ALL)


def is_larger(scene: SceneMap, track: Track, points: Array) -> bool:
    """Whether an object reaches well beyond the (N, 3) points that it was thought to have."""
    gaps = KDTree(points[:, :2]).query(scene.points(track)[:, :2])[0]
    return bool((gaps > _BEYOND).sum() >= 2 * _FEWEST)


def count_verdicts(scene: SceneMap, points: Array) -> Array:
    """How many of (N, 3) places get each of the latest view's verdicts."""
    return np.bincount(scene.view.judge(columns(points))[0], minlength=views.VERDICTS)
