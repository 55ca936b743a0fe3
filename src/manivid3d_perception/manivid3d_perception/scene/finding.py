"""Finds the object that a pixel or a point names in the scene's map, or says why there is none."""

import math
from itertools import product

import numpy as np
from scipy.spatial.distance import cdist

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply
from manivid3d_description.render import render_depth
from manivid3d_description.surface import Surface
from manivid3d_perception.frames import columns
from manivid3d_perception.pose.aligner import Alignment
from manivid3d_perception.preprocess import Segmented
from manivid3d_perception.scene import view as views
from manivid3d_perception.scene.objects import ObjectKind
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.tracks import Track

_NEAR = 0.02  # metres from a named point within which its object must be
_ON = 0.006  # metres within which a point lies on an object
_CLEAR = 0.015  # metres, without noise, by which a thing must stand off the robot
_SAMPLES = 400  # depths by which a moved camera is noticed before the object is found
_SHIFTED = 0.04  # the median change in them, as a share, at which it has moved
_EDGE = 0.03  # metres between neighbouring depths that show a thing's edge
_LEVEL = 0.1  # the least sine of a ray's slope at which it says where on the table it ends
_ALONG = 12  # places on a ray
_INSIDE = 0.008  # metres by which a pixel must lie within the robot's outline, to be surely on it
_HIDDEN = views.BEHIND_ROBOT, views.BEHIND_THING, views.NO_DEPTH


def tallest(kind: ObjectKind | None, scene: SceneMap) -> float:
    """Metres over the table beyond which a thing is surely not of the kind."""
    return kind.tallest(3 * scene.view.noise) + _ON if kind else math.inf


class Finder:
    """`at` is a (2,) pixel or a (3,) point, of an object that may be of a known `kind`.

    The policy works within the (2, 3) `box`. Reasons are phrased to follow the pointer's name.
    """

    def __init__(self, at: Array, kind: ObjectKind | None, box: Array) -> None:
        self._pixel, self._kind, self._box = at, kind, box
        self.at = at
        """Where the object is sought. A pixel becomes a point if the arm must first move aside."""
        self._ray: Array | None = None
        """(N, 3) places that such a pixel may mean, the nearest to the camera first."""
        self.is_sure = False
        """Whether no later frame can change the reason that `find` has given."""
        self._first: Array | None = None

    def pixel_fault(self, frame: Segmented) -> str:
        """Of every frame, aligned or not: a pixel names its object only while the camera stays."""
        if len(self.at) == 3:
            return ""
        camera, depths = frame.camera, frame.frame[:: len(frame.frame) // _SAMPLES + 1, 2].copy()
        first = self._first = depths if self._first is None else self._first
        u, v = self._pixel.tolist()
        if camera is None:
            return "needs a depth image, and the camera gives a cloud; give a point"
        if not (0 <= round(u) < camera.width and 0 <= round(v) < camera.height):
            return f"is outside the {camera.width}x{camera.height} image"
        if len(first) != len(depths) or _has_shifted(first, depths):
            return "was in a frame from which the camera has since moved; point again"
        return ""

    def find(self, scene: SceneMap, frame: Segmented, alignment: Alignment) -> Track | str:
        """The object, or why there is none; no reason while its place is hidden."""
        if len(self.at) == 2:
            found = self._at_pixel(scene, frame, alignment)
        else:
            found = self._at_point(scene) if self._ray is None else self._on_ray(scene)
        return (self._misfit(found, scene) or found) if isinstance(found, Track) else found

    def _misfit(self, track: Track, scene: SceneMap) -> str:
        """A policy that is given a far taller thing than its own would knock it over."""
        points = scene.points(track)
        aside = np.hypot(*(points - track.anchor).T[:2])
        height = points[aside < aside.min() + _NEAR / 2, 2].max() - scene.table
        if not self._kind or track.was_held or height < tallest(self._kind, scene):
            return ""
        size = f"{100 * scene.size(track)[0]:.0f} cm high"
        return f"is on a thing {size}, and this policy's is at most {100 * self._kind.high:.3g} cm"

    def _at_pixel(self, scene: SceneMap, frame: Segmented, alignment: Alignment) -> Track | str:
        """The object, or why there is none."""
        camera, view, robot = frame.camera, scene.view, scene.robot
        assert camera is not None
        ray = alignment.correction.points(camera.rays([self._pixel]).astype(np.float32), camera)
        ids, no_depth = scene.ids(), "has no depth; point at another part of the object"
        if not (len(ray) and np.isfinite(ray).all()):
            return no_depth
        exact = (view.lens @ ray[0] / ray[0, 2])[1::-1].clip(0, np.subtract(ids.shape, 1))
        # The view is coarser than the frame, so any of the four pixels around this one may show it.
        around = np.array(list(product(*zip(np.floor(exact), np.ceil(exact), strict=True))), int)
        pixels = around[np.square(around - exact).sum(1).argsort()] @ (view.width, 1)
        tracks = {track.id: track for track in scene.objects}
        shows, height = view.shows[pixels[0]], view.layers[views.HEIGHT, pixels[0]]
        heading = view.base_from_camera[:3, :3] @ ray[0] / ray[0, 2]
        for pixel in pixels:
            if track := tracks.get(ids.flat[pixel]):
                anchor = view.points[:3, np.searchsorted(view.things, pixel)]
                if self._may_peep(anchor, pixels, scene) and self._aim(heading, scene):
                    return self._on_ray(scene)
                track.anchor = anchor
                return track
        place = _beside_robot(self.at, frame, alignment, robot, view)
        if shows != views.BACKGROUND and place is not None:
            # A depth so near an edge may be far off, but the ray is sure.
            if place[2] < scene.table + tallest(self._kind, scene) and self._aim(heading, scene):
                return self._on_ray(scene)
            self.at = place
            return self._at_point(scene)
        is_unclear = shows == views.BLANK or (
            shows == views.ROBOT and not _is_on_robot(ray[0], view, robot)
        )
        if is_unclear and self._aim(heading, scene):
            return self._on_ray(scene)
        if shows == views.BACKGROUND and self._kind and self._kind.is_large:
            # The bottom of a bowl, or the base of a laptop, may be lost in the table's noise.
            depth = view.layers[views.DEPTH, pixels[0]]
            at = apply(view.base_from_camera, ray * depth / ray[0, 2])[0]
            if track := self._nearest(at, scene, views.SEEN):
                return track
        if shows == views.ROBOT:
            self.is_sure = True
            return "is on the robot"
        if shows == views.BLANK:
            return no_depth
        if shows >= views.THING:
            return "is on something too small, or too near the robot, to tell from noise"
        if abs(height) < _NEAR + 3 * view.layers[views.NOISE, pixels[0]]:
            return "is on the bare table, or on something too flat or too far away"
        return "is on something out of the robot's reach"

    def _may_peep(self, anchor: Array, pixels: Array, scene: SceneMap) -> bool:
        """Whether some `pixels` lie on the edge of a thing that is too tall to be the object."""
        view = scene.view
        if anchor[2] < scene.table + tallest(self._kind, scene):
            return False
        around = pixels[:, None] + np.array([0, -1, 1, -view.width, view.width])
        depths = view.layers[views.DEPTH].take(around, mode="clip")
        return bool(np.ptp(depths) > _EDGE + 6 * view.noise)

    def _aim(self, heading: Array, scene: SceneMap) -> bool:
        """Keep the part of the pixel's ray in which the object can be, if there is such a part."""
        if not self._kind or heading[2] > -_LEVEL * np.linalg.norm(heading):
            return False
        eye = scene.view.base_from_camera[:3, 3]
        heights = scene.table + np.linspace(self._kind.high, _ON, _ALONG)
        ray = eye + np.outer((heights - eye[2]) / heading[2], heading)
        if not ((self._box[0] < ray) & (ray < self._box[1])).all(1).any():
            return False
        self._ray, self.at = ray, ray.mean(0)
        return True

    def _on_ray(self, scene: SceneMap) -> Track | str:
        """The first thing of the right size that the ray meets; no reason while it is hidden."""
        assert self._kind and self._ray is not None
        met = []
        for track in scene.objects:
            near = any(track.encloses(place, _NEAR) for place in self._ray)
            if near and self._kind.bounds(*scene.size(track)):
                gaps = cdist(self._ray, scene.points(track)).min(1)
                met += [(step, track) for step in np.flatnonzero(gaps < 2 * _ON)[:1]]
        if met:
            step, track = min(met, key=lambda pair: pair[0])
            track.anchor = self._ray[step]
            return track
        verdicts, pixels = scene.view.judge(columns(self._ray))
        if _may_yet_show(verdicts, pixels, scene.view).any():
            return ""
        return "is beside the robot or has no depth, and no object has shown there"

    def _at_point(self, scene: SceneMap) -> Track | str:
        """The object, or why there is none; no reason while the point is hidden."""
        at, view = self.at, scene.view
        (verdict,), (pixel,) = view.judge(xyz := at.astype(np.float32)[:, None])
        if track := self._nearest(at, scene, verdict):
            return track
        if at[2] < scene.table - _NEAR:
            return "is under the table; give metres in the base frame"
        if scene.robot.distances(xyz)[0][0] < _ON:
            return "is on the robot"
        if _may_yet_show(verdict, pixel, view):
            return ""
        return f"has no object in view within {100 * _NEAR:g} cm; give metres in the base frame"

    def _nearest(self, at: Array, scene: SceneMap, verdict: int) -> Track | None:
        """The object that a point means, given the view's `verdict` on that point."""
        gaps = {track: self._gap(at, track, scene, verdict) for track in scene.objects}
        if min(gaps.values(), default=math.inf) == math.inf:
            return None
        track = min(gaps, key=lambda track: gaps[track])
        track.anchor = at
        return track

    def _gap(self, at: Array, track: Track, scene: SceneMap, verdict: int) -> float:
        """Metres from a point to an object; infinite if the point cannot mean that one."""
        kind = self._kind
        # The middle of a large object may be hollow, or hidden by the rest of it.
        around = max(kind.width / 2, _NEAR) if kind else math.inf
        if not track.encloses(at, around if kind and kind.is_large else _NEAR):
            return math.inf
        gap = float(np.linalg.norm(scene.points(track) - at, axis=1).min())
        if gap < _ON:
            return gap
        is_within = math.dist(at[:2], track.centre[:2]) < around
        if kind and kind.is_large and is_within and kind.admits(*scene.size(track)):
            return gap
        # What shows beside a hidden point, or in front of it, may be a neighbour.
        if verdict == views.BEHIND_ROBOT and not track.encloses(at, _ON):
            return math.inf
        if verdict >= views.BEHIND_ROBOT and kind and not kind.bounds(*scene.size(track)):
            return math.inf
        return gap if gap < _NEAR or (gap < around and track.encloses(at, 0)) else math.inf


def _beside_robot(
    pixel: Array, frame: Segmented, alignment: Alignment, robot: Surface, view: views.View
) -> Array | None:
    """The point that a pixel near the robot's outline shows, if it is surely on another thing."""
    assert frame.camera is not None
    (u, v), image = pixel.round().astype(int), frame.frame.reshape(-1, frame.camera.width, 3)
    around = image[max(v - 1, 0) : v + 2, max(u - 1, 0) : u + 2].reshape(-1, 3)
    if image[v, u, 2] > 0:  # Its neighbours may show the robot, or the table behind.
        around = around[np.abs(around[:, 2] - image[v, u, 2]) < _CLEAR + 3 * view.noise]
    around = around[np.isfinite(around).all(1) & (around[:, 2] > 0)]
    places = alignment.to_base(around, frame.camera)
    clear = robot.distances(columns(places))[0] > _CLEAR + 3 * view.noise
    clear &= places @ view.support[:3] + view.support[3] > _ON
    return np.median(places[clear], axis=0) if clear.sum() > len(places) / 2 else None


def _may_yet_show(verdicts: Array, pixels: Array, view: views.View) -> Array:
    """Of judged places. An edge, a sliver of a thing or a hole may yet turn into the object."""
    is_unclear = (pixels < 0) | (view.shows[pixels] >= views.THING)
    return np.asarray(np.isin(verdicts, _HIDDEN) | ((verdicts == views.SEEN) & is_unclear))


def _is_on_robot(ray: Array, view: views.View, robot: Surface) -> bool:
    """Whether the robot's model fills all of a small window around a (3,) ray in optical axes."""
    focal, (x, y) = view.distance / _INSIDE, ray[:2] / ray[2]
    lens = np.array([[focal, 0, 1 - focal * x], [0, focal, 1 - focal * y], [0, 0, 1]])
    window = np.empty((3, 3), np.float32)
    return bool(render_depth(robot.solids, view.base_from_camera, lens, window).all())


def _has_shifted(first: Array, depths: Array) -> bool:
    both = (first > 0) & (depths > 0) & np.isfinite(first + depths)
    return bool(both.any() and np.median(np.abs(depths[both] / first[both] - 1)) > _SHIFTED)
