"""What the pointers of a pick name in one aligned frame: an object, and a place for it."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply
from manivid3d_perception.pose.aligner import Alignment
from manivid3d_perception.preprocess import Segmented
from manivid3d_perception.scene import view as views
from manivid3d_perception.scene.finding import Finder
from manivid3d_perception.scene.goal import Pointer
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.tracks import Track
from manivid3d_policy.pick.planning import NoPlanError

_ANYWHERE = np.array([[-np.inf] * 3, [np.inf] * 3])
_AROUND = 0.015  # metres from a place within which the surface under an object is measured
_ON = 0.02  # metres from a surface within which a place lies on it


def object_at(pointer: Pointer, scene: SceneMap, frame: Segmented, alignment: Alignment) -> Track:
    finder = Finder(pointer.at, None, _ANYWHERE)
    found = finder.pixel_fault(frame) or finder.find(scene, frame, alignment)
    if not isinstance(found, Track):
        raise NoPlanError(f"{pointer} {found or 'is hidden, or too near the robot to tell apart'}")
    if not found.is_compact:
        raise NoPlanError(f"{pointer} is on a thing that is {found.size:.1f} m across")
    return found


def place_at(
    pointer: Pointer, picked: Track, scene: SceneMap, frame: Segmented, alignment: Alignment
) -> Array:
    """(3,): on the table, or on top of whatever else the camera shows there."""
    place, view = pointer.at, scene.view
    if len(place) == 2:
        if fault := Finder(place, None, _ANYWHERE).pixel_fault(frame):
            raise NoPlanError(f"{pointer} {fault}")
        assert frame.camera is not None
        ray = frame.camera.rays([place]).astype(np.float32)
        ray = alignment.correction.points(ray, frame.camera)
        u, v, _ = np.rint(view.lens @ np.nan_to_num(ray[0] / ray[0, 2], nan=-9.0)).astype(int)
        pixel = (
            v * view.width + u
            if 0 <= u < view.width and 0 <= v < len(view.shows) // view.width
            else -1
        )
        if pixel < 0 or view.shows[pixel] <= views.ROBOT:
            is_robot = pixel >= 0 and view.shows[pixel] == views.ROBOT
            raise NoPlanError(f"{pointer} {'is on the robot' if is_robot else 'has no depth'}")
        place = apply(view.base_from_camera, ray * view.layers[views.DEPTH, pixel] / ray[0, 2])[0]
        is_level = abs(place[2] - scene.table) < _ON + 3 * view.layers[views.NOISE, pixel]
        if view.shows[pixel] == views.BACKGROUND and not is_level:
            raise NoPlanError(f"{pointer} is off the table, or out of the robot's reach")
    things = view.points[:3].T[scene.ids().flat[view.things] != picked.id]
    under = things[np.hypot(*(things - place).T[:2]) < _AROUND, 2]
    height = under.max(initial=scene.table)
    if len(pointer.at) == 3 and abs(place[2] - height) > _ON:
        raise NoPlanError(f"{pointer} is on no surface; the camera shows one at z = {height:.3f}")
    return np.append(place[:2], height)
