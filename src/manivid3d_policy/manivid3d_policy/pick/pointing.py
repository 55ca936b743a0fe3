"""What the pointers of a pick name: an object, and a place for it.

A pixel means the point that it showed before the camera moved. Once that is known in the base
frame, any later view may show what is there.
"""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply
from manivid3d_perception.frames import columns
from manivid3d_perception.pose.aligner import Alignment
from manivid3d_perception.preprocess import Segmented
from manivid3d_perception.scene import view as views
from manivid3d_perception.scene.finding import Finder
from manivid3d_perception.scene.goal import Pointer
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.tracks import Track
from manivid3d_policy.pick.containers import container_at
from manivid3d_policy.pick.moves import NoPlanError
from manivid3d_policy.pick.placing import Place
from manivid3d_policy.pick.whole import gap_in_line

_NO_DEPTH = "has no depth; point at another part of it"
_ANYWHERE = np.array([[-np.inf] * 3, [np.inf] * 3])
_MOST_FRAMES = 30  # whose depths at a pixel are kept
_SHIFTED = 0.015  # metres by which what is in view moves, if the camera has been moved
_ACROSS = 0.008  # metres from that ray within which its object shows, without noise
_NEAR = 0.02  # the same for a point, or for a pixel that surely shows something
_DEVIATIONS = 3.5  # of the noise by which a pixel's depth may be off
_THIN_END = 0.07  # metres of a long thing that may not show
_AMID = 0.7  # the share of its half width from its middle within which a point names a thing
_AROUND = 0.015  # metres from a place within which the surface under an object is measured


class Spot:
    """One pointer, followed over the frames. Reasons are raised as `NoPlanError`."""

    def __init__(self, pointer: Pointer) -> None:
        self.pointer, self._is_pixel = pointer, len(pointer.at) == 2
        self._finder = Finder(pointer.at, None, _ANYWHERE)
        self.at = None if self._is_pixel else pointer.at
        """(3,) in the base frame, once that is known."""
        self.is_settled = not self._is_pixel
        """Whether no later frame can change `at`, as when the camera has moved."""
        self.fault = ""
        """Why it will never be known."""
        self._samples: list[Array] = []  # in the camera's frame
        self._ray, self._noise = np.zeros(3), 0.0
        self._first: Array | None = None  # the camera's pose
        self._is_on_robot = False

    def watch(self, frame: Segmented, alignment: Alignment, scene: SceneMap) -> None:
        """Of every frame. If it is aligned, the map has taken it in."""
        if self.is_settled:
            return
        fault, pose = self._finder.pixel_fault(frame), alignment.base_from_camera
        if self._first is not None and not fault:
            if not alignment.aligned:
                return
            self.is_settled = _has_moved(self._first, pose, scene.view)
        if fault or self.is_settled:
            self.is_settled = True
            self.fault = (
                ""
                if self.at is not None
                else f"{self.pointer} {fault if self._first is None else _NO_DEPTH}"
            )
            return
        assert frame.camera is not None
        u, v = np.rint(self.pointer.at).astype(int)
        if 0 < (point := frame.frame[v * frame.camera.width + u])[2] < np.inf:
            self._samples = [*self._samples[-_MOST_FRAMES:], point.copy()]
        if alignment.aligned:
            self._first = pose if self._first is None else self._first
            self._locate(frame, alignment, scene)

    def track(self, scene: SceneMap, thin: bool = False) -> Track:
        """The object that is there. With `thin`, that part of it may be too thin to show."""
        at = self._known()
        if self._is_on_robot or (not self._is_pixel and self._off_robot(scene, at[None]) < 0.004):
            raise NoPlanError(f"{self.pointer} is on the robot")
        if (
            track := self._nearest(scene)
            or self._vessel(scene)
            or (thin and self._partly_seen(scene))
        ):
            if not track.is_compact:
                raise NoPlanError(f"{self.pointer} is on a thing that is {track.size:.1f} m across")
            track.anchor = at
            return track
        if not self._is_pixel:
            why = f"has no object in view within {100 * _NEAR:g} cm; give metres in the base frame"
        elif self._is_level(scene):
            why = "is on the bare table, or on something too flat for this camera"
        elif at[2] < scene.table or np.linalg.norm(at) > scene.reach.radius:
            why = "is on something out of the robot's reach"
        else:
            why = "is on something that is hidden, too small, or too near the robot to tell apart"
        raise NoPlanError(f"{self.pointer} {why}")

    def is_found(self, scene: SceneMap) -> bool:
        """Whether a longer look would change nothing."""
        return self._is_on_robot or bool(self._nearest(scene) or self._vessel(scene))

    def hidden_place(self, scene: SceneMap) -> Array | None:
        """(3,), if the arm may hide an object there. A pixel that shows the table means none."""
        if self.at is None or self._is_on_robot or (self._is_level(scene) and not self.is_settled):
            return None
        is_free = self._off_robot(scene, self.at[None]) > 0.004
        return self.at if is_free and is_behind_robot(scene, self.at, 2 * _AROUND) else None

    def place(self, scene: SceneMap, things: Array) -> Place:
        """On the table, in a container, or on top of some of the (N, 3) points of `things`."""
        at = self._known()
        if self._is_on_robot:
            raise NoPlanError(f"{self.pointer} is on the robot")
        if self._is_pixel and self._is_level(scene) and not self._nearest(scene):
            at = at + self._ray * (scene.view.support_at(at) - at[2]) / self._ray[2]
            at[2] = scene.table
        is_raised = at[2] > scene.table + _ACROSS
        if container := container_at(at, things, scene.table):
            if container.holds(at[None], walls=False)[0]:
                return Place(np.append(at[:2], scene.table), container)
            if is_raised:  # Otherwise it is the table beside the wall, or under the rim.
                return Place(np.append(container.middle, scene.table), container)
        under = things[np.hypot(*(things - at).T[:2]) < _AROUND, 2]
        height = under.max(initial=scene.table) if is_raised else scene.table
        if self._is_pixel and not len(under) and abs(at[2] - height) > _NEAR:
            raise NoPlanError(f"{self.pointer} is off the table, or out of the robot's reach")
        if not self._is_pixel and abs(at[2] - height) > _NEAR:
            raise NoPlanError(
                f"{self.pointer} is on no surface; the camera shows one at z = {height:.3f}"
            )
        return Place(np.append(at[:2], height))

    def _locate(self, frame: Segmented, alignment: Alignment, scene: SceneMap) -> None:
        if not self._samples:
            return
        middle = np.median(self._samples, axis=0)[None].astype(np.float32)
        self.at = at = alignment.to_base(middle, frame.camera)[0].astype(np.float64)
        view = scene.view
        distance = float(np.linalg.norm(ray := at - view.base_from_camera[:3, 3]))
        self._ray = ray / distance
        self._noise = (
            view.noise_at(distance) * max(1.5 * view.frames / len(self._samples), 1) ** 0.5
        )
        along = np.linspace(-1, 1, 9)[:, None] * (_DEVIATIONS * self._noise + _ACROSS / 2)
        self._is_on_robot = self._off_robot(scene, at + along * self._ray) < 0.002

    def _known(self) -> Array:
        if self.at is None:
            raise NoPlanError(self.fault or f"{self.pointer} {_NO_DEPTH}")
        return self.at

    def _is_level(self, scene: SceneMap) -> bool:
        doubt = _ACROSS + _DEVIATIONS * self._noise * abs(self._ray[2])
        return (
            self._is_pixel and abs(self._known()[2] - scene.view.support_at(self._known())) < doubt
        )

    def _nearest(self, scene: SceneMap) -> Track | None:
        at, gaps = self._known(), {}
        across = (_ACROSS if self._is_level(scene) else _NEAR) + self._noise / 2
        along = across + _DEVIATIONS * self._noise
        for track in (track for track in scene.objects if track.encloses(at, along)):
            offsets = scene.points(track) - at
            ahead = offsets @ self._ray
            aside = np.linalg.norm(offsets - np.outer(ahead, self._ray), axis=1)
            gap = float(np.hypot(ahead / along, aside / across).min())
            gaps[track] = min(gap, 1) if not self._is_pixel and is_amid(track.box, at) else gap
        return min(
            (track for track in gaps if gaps[track] <= 1), key=gaps.__getitem__, default=None
        )

    def _vessel(self, scene: SceneMap) -> Track | None:
        """The thing whose bottom is there, which is too thin to tell from the table."""
        at, things = self._known(), {t: scene.points(t) for t in scene.objects if t.is_compact}
        if not (things and container_at(at, np.vstack(list(things.values())), scene.table)):
            return None
        return min(things, key=lambda track: np.median(np.hypot(*(things[track] - at).T[:2])))

    def _partly_seen(self, scene: SceneMap) -> Track | None:
        """A thing whose far side is at the place, or a long, low one that points at it."""
        at = self._known()
        rise = at[2] - scene.view.support_at(at)
        doubt = self._noise * abs(self._ray[2]) if self._is_pixel else scene.view.noise
        if rise < _ACROSS / 2 + 2 * doubt:
            return None
        margin = np.array([[-_NEAR], [_NEAR]])
        around = [t for t in scene.objects if t.is_compact and is_amid(t.box + margin, at, 1.0)]
        if around and rise > 2 * _NEAR:
            return min(around, key=lambda t: np.linalg.norm(scene.points(t) - at, axis=1).min())
        if scene.view.judge(columns(at[None]))[0][0] >= views.BEHIND_ROBOT:
            return None  # A whole thing of its own may be hidden there.
        gaps = {t: gap_in_line(scene.points(t), at, scene.table) for t in scene.objects}
        return min((t for t in gaps if gaps[t] < _THIN_END), key=gaps.__getitem__, default=None)

    @staticmethod
    def _off_robot(scene: SceneMap, places: Array) -> float:
        return float(scene.robot.distances(columns(places))[0].min())


def is_amid(box: Array, place: Array, share: float = _AMID) -> bool:
    """Whether a (3,) place is amid a thing with that (2, 3) box. Its corners may hold others."""
    shares = np.abs(place - box.mean(0)) / np.maximum(np.ptp(box, axis=0) / 2, 1e-6)
    return bool(np.hypot(*shares[:2]) < share and shares[2] < 1)


def _has_moved(before: Array, now: Array, view: views.View) -> bool:
    """Of a camera's two poses. One that circles the workspace keeps only its middle in place."""
    corners = view.distance * np.array([(0.3, 0.3, 1), (-0.3, 0.3, 1), (0, -0.3, 1)])
    shifts = np.linalg.norm(apply(before, corners) - apply(now, corners), axis=1)
    return bool(shifts.max() > _SHIFTED + 2 * view.noise)


def is_behind_robot(scene: SceneMap, place: Array, radius: float) -> bool:
    """Whether the robot hides some of the level square around a (3,) place."""
    around = place + radius * np.mgrid[-1:1:5j, -1:1:5j, :1].reshape(3, -1).T
    return bool((scene.view.judge(columns(around))[0] == views.BEHIND_ROBOT).any())
