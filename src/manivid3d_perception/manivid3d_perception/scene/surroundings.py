"""A scene map as the guard needs it, with the sides of things that the camera cannot see.

A thing is taken to stand on the table, and to fill its own shadow until it is as deep as it is
wide. That fits what is round or square, and errs on the safe side for a slab that faces the camera.
"""

from collections.abc import Collection

import numpy as np
from scipy.spatial import KDTree

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_core.kernels.signatures import Floats2D, Vector
from manivid3d_description.surface import Surface
from manivid3d_motion.surroundings import Surroundings
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.summaries import first_in_cell
from manivid3d_perception.scene.tracks import Track, level_gaps
from manivid3d_perception.scene.view import BEHIND_ROBOT

_SPACING = 0.007  # metres between the points of a hidden side
_DEEPEST = 0.12  # metres; a wider thing is deeper than this only if it is seen to be
_MOST_CELLS = 40  # along either side of a thing; a larger thing gets larger cells
_FEWEST = 12  # points with which a thing gets hidden sides; fewer are often noise
_TOUCHING = 0.002  # metres from the robot within which nothing can be
_WRONG = 0.025  # metres from the robot within which a guess that touches it is dropped
_UNNOTICED = 7.0  # deviations of the table's height, up to which some of a thing may be missed
_GRID = 0.01  # metres between the points of that floor
_PATCH = _GRID * np.mgrid[-12:13, -12:13].reshape(2, -1).T  # more than a hand crosses in a frame
_LOW_HAND = 0.2  # metres over the table beyond which a tool cannot reach that floor in a frame
_ROOM = 0.06  # metres around the task's objects that the floor leaves to the fingers
_AT_LID = 0.1  # metres from a tool within which its hand and its wrist may be pushing a lid
_LOW = 0.06  # metres over the table; a few points that are higher may be a cable on the robot
_FAR = 0.15  # metres from the box around the robot, which no link crosses in one frame
_COARSE = 0.03  # metres between the points of a large thing that is farther than that
_NONE = np.float32(-1e3)  # metres; the height of an empty cell


def surroundings_of(
    scene: SceneMap, touchable: Collection[Track] = (), floor: bool = True
) -> Surroundings:
    """Whatever a gripper holds is a load. Of the other objects, a hand may touch `touchable`.

    The `floor` keeps an empty hand as high as what the table's noise could hide.
    """
    eye, nothing = scene.view.base_from_camera[:3, 3].copy(), np.empty((3, 0), np.float32)
    seen, hidden, targets = [nothing], [nothing], [nothing]
    for track in scene.objects:
        if track.arm is not None:
            continue
        xyz = np.ascontiguousarray(scene.points(track).T)
        if track in touchable:
            targets.append(_without_lid(xyz, track, scene))
        elif track.count < _FEWEST and not _is_sliver(track, scene.table):
            seen.append(xyz)
        else:
            shown, xyz = xyz, np.hstack([xyz, track.beyond])
            sides = scene.shadow.never_empty(_hidden_sides(xyz, eye, scene.view.support), shown)
            seen.append(xyz if track.is_compact else _thinned(xyz, scene.robot))
            hidden.append(sides if track.is_compact else _thinned(sides, scene.robot))
    guessed, own = np.hstack(hidden), np.hstack(targets)
    guessed = guessed.compress(scene.view.judge(guessed)[0] >= BEHIND_ROBOT, axis=1)
    seen += [_off_robot(guessed, scene.robot), _noise_floor(scene, touchable) if floor else nothing]
    seen.append(scene.blind_spots.away_from([t for t in touchable if t.arm is None]))
    return Surroundings(np.hstack(seen).T.copy(), own.T.copy(), tuple(scene.loads))


def _without_lid(xyz: Array, track: Track, scene: SceneMap) -> Array:
    """A lid gives way to the hand that shuts it, so the wrist need not keep clear of it then."""
    if track.folds_above < np.inf and scene.is_handled(track, _AT_LID):
        return xyz.compress(xyz[2] < scene.table + track.folds_above, axis=1)
    return xyz


def _is_sliver(track: Track, table: float) -> bool:
    """Whether a few points may be the edge of a thing that stands behind the robot."""
    return bool(track.beyond.size and track.born < track.seen and track.box[0, 2] < table + _LOW)


def _thinned(xyz: Array, robot: Surface) -> Array:
    """A wall has most of a room's points. Those far from the robot need only stop a whole hand."""
    kept = first_in_cell(np.ascontiguousarray(xyz), _COARSE) | _is_near(xyz, robot, _FAR)
    return xyz.compress(kept, axis=1)


def _is_near(xyz: Array, robot: Surface, margin: float) -> Array:
    low, high = (robot.bounds + np.array([[-margin], [margin]])).astype(np.float32)[..., None]
    return np.asarray(((low < xyz) & (xyz < high)).all(0))


def _off_robot(guessed: Array, robot: Surface) -> Array:
    """A guess that runs through the robot is wrong there, and would lock it in."""
    near = np.flatnonzero(_is_near(guessed, robot, _WRONG))
    xyz = guessed.take(near, axis=1)
    gaps = robot.distances(xyz)[0]
    if not (inside := gaps < _TOUCHING).any():
        return guessed
    close = np.flatnonzero(gaps < _WRONG)
    apart = KDTree(xyz.T[inside]).query(xyz.T[close], distance_upper_bound=2 * _WRONG)[0]
    return np.delete(guessed, near[close[np.isfinite(apart)]], axis=1)


def _noise_floor(scene: SceneMap, targets: Collection[Track]) -> Array:
    """(3, N) points under each empty hand, as high as a thing that the table's noise could hide."""
    view, patches = scene.view, [np.empty((3, 0), np.float32)]
    for tool, load in zip(scene.base_from_tool[:, :3, 3], scene.loads, strict=True):
        ray = view.base_from_camera[:3, 3] - (*tool[:2], scene.table)
        distance = float(np.linalg.norm(ray))
        height = _UNNOTICED * view.noise_at(distance) * ray[2] / distance - _GRID / 2
        if height > _GRID / 2 and tool[2] - scene.table < _LOW_HAND and not len(load):
            xy = _PATCH + _GRID * np.round(tool[:2] / _GRID)
            xy = xy[level_gaps(xy.T, targets) > _ROOM]
            z = height - (xy @ view.support[:2] + view.support[3]) / view.support[2]
            patches.append(np.vstack([xy.T, z]).astype(np.float32))
    return np.hstack(patches)


@finite_kernel
def _hidden_sides(xyz: Floats2D, eye: Vector, support: Vector) -> Array:
    """(3, M) points on the outside of the solid that a thing's (3, N) points may belong to.

    The solid is a map of heights. Its rows are level rays from under the camera.
    """
    count, x, y = xyz.shape[1], 0.0, 0.0
    for k in range(count):
        x, y = x + (xyz[0, k] - eye[0]) / count, y + (xyz[1, k] - eye[1]) / count
    distance = np.sqrt(x * x + y * y) + 1e-9
    cos, sin = (x + 1e-9) / distance, y / distance
    places = empty((count, 2), np.float64)
    near = left = 1e9
    far = right = -1e9
    for k in range(count):
        x, y = xyz[0, k] - eye[0], xyz[1, k] - eye[1]
        along, across = x * cos + y * sin, y * cos - x * sin
        places[k, 0], places[k, 1] = along, across
        near, far = min(near, along), max(far, along)
        left, right = min(left, across), max(right, across)
    far = max(far, near + min(right - left, _DEEPEST))
    cell = max(_SPACING, max(far - near, right - left) / _MOST_CELLS)
    # The outermost cells' middles are on the thing's outline, and an empty cell lies beyond them.
    rows, columns = int((right - left) / cell + 0.5) + 3, int((far - near) / cell + 0.5) + 3
    row_step = max(right - left, 1e-6) / max(rows - 3, 1)
    step = max(far - near, 1e-6) / max(columns - 3, 1)
    tops, fronts = zeros((rows, columns), np.float32), zeros(rows, np.int64)
    for row in range(rows):
        fronts[row] = columns
        for column in range(columns):
            tops[row, column] = _NONE
    for k in range(count):
        row = min(int((places[k, 1] - left) / row_step + 1.5), rows - 2)
        column = min(int((places[k, 0] - near) / step + 1.5), columns - 2)
        tops[row, column] = max(tops[row, column], xyz[2, k])
        fronts[row] = min(fronts[row], column)
    room = 0
    for row in range(1, rows - 1):
        # The back mirrors the front if the thing is round, and is the front turned if it is a box.
        back = columns - 1 - min(fronts[row], fronts[rows - 1 - row])
        for column in range(fronts[row] + 1, back + 1):
            top = tops[row, column - 1]
            fall = max(eye[2] - top, 0.0) / max(near + (column - 2) * step, step)
            tops[row, column] = max(tops[row, column], top - fall * step)
        for column in range(columns):
            room += int(max(tops[row, column] + support[3] + 0.1, 0.0) / cell) + 1
    points, made = empty((3, room), np.float32), 0
    for row in range(1, rows - 1):
        for column in range(1, columns - 1):
            along, across = near + (column - 1) * step, left + (row - 1) * row_step
            x, y = eye[0] + along * cos - across * sin, eye[1] + along * sin + across * cos
            beside = min(tops[row - 1, column], tops[row + 1, column], tops[row, column + 1])
            if column > fronts[row]:
                beside = min(beside, tops[row, column - 1])
            table = -(support[0] * x + support[1] * y + support[3]) / support[2]
            z = np.float64(tops[row, column])
            lowest = max(min(beside + cell / 2, z), table + cell / 2)
            while z >= lowest and made < room:
                points[0, made], points[1, made], points[2, made] = x, y, z
                z, made = z - cell, made + 1
    return points[:, :made]
