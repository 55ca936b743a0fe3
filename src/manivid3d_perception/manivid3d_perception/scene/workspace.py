"""Picks the policy's points out of an aligned frame: what is in reach, and is not the robot."""

from typing import Literal

import numpy as np
from pydantic import Field

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.settings import Settings
from manivid3d_description.model import Robot
from manivid3d_description.render import render_depth
from manivid3d_description.surface import Surface
from manivid3d_perception.frames import columns
from manivid3d_perception.pose.registration import Fit, evenly, inside, moved_by
from manivid3d_perception.preprocess import Segmented
from manivid3d_perception.scene.objects import Finder, ObjectKind, Parts
from manivid3d_perception.stages.crop import field_of_view, take
from manivid3d_perception.stages.outliers import has_neighbours
from manivid3d_perception.stages.sampling import farthest_points

STRAY_NEIGHBOURS, STRAY_RADIUS = 3, 0.015
_POINTS = 6000
_TABLE = 0.015  # metres; cut here if the plane that preprocessing removed was not the robot's table
_LEVEL = np.cos(np.radians(5))
_CONTEXT = 0.08  # metres beyond the box, so that a large thing that it cuts does not seem small
_PIXEL, _MAX_SIDE = 0.003, 256  # of the robot's shadow
_GONE = 0.2  # the share of its weight that a thing keeps when it is seen to be absent
_BEFORE = 0.035  # metres that a point must lie in front of the camera
_NOTHING = np.empty((3, 0), np.float32)


class WorkspaceSettings(Settings):
    show: Literal["objects", "workspace", "whole"] = "objects"
    """What the policy sees: all in reach but the robot; all in reach; or preprocessing's sample."""
    reach: float = Field(0.05, ge=0, le=1)
    """Metres around the tool's workspace that the policy also sees."""
    points: int = Field(32, ge=1, le=4096)
    """Points that the policy gets, of each kind of object."""
    table: float = Field(0.0, ge=-2, le=2)
    """The height of the table's top in the base frame."""
    kinds: tuple[ObjectKind, ...] = Field((), max_length=8)
    """Show only things of these sizes, each kind apart. Training takes them from the task."""
    objects: int = Field(0, ge=0, le=64)
    """Without `kinds`: show only so many things, those nearest the size below; 0 shows all."""
    object_low: float = Field(0.0, ge=0, le=2)
    """The least height, in metres, of an object that stands on the table."""
    object_high: float = Field(2.0, gt=0, le=2)
    """Its greatest height."""
    object_width: float = Field(2.0, gt=0, le=2)
    """Its greatest width."""

    @property
    def sought(self) -> tuple[ObjectKind, ...]:
        """What is told from clutter; nothing, if all that is in reach is shown."""
        if self.show != "objects":
            return ()
        if self.kinds or not self.objects:
            return self.kinds
        low, high, width = self.object_low, self.object_high, self.object_width
        return (ObjectKind(low=low, high=high, width=width, count=self.objects),)

    @property
    def slots(self) -> int:
        """How many clouds the policy gets."""
        return max(len(self.sought), 1)


def of_kind(scene: Array, kind: int) -> Array:
    """The (N, 3) points of one kind, out of what `Workspace.points` gives."""
    return scene if scene.shape[1] == 3 else scene[scene[:, 3] == kind, :3]


class Workspace:
    """Follows one scene."""

    def __init__(self, robot: Robot, settings: WorkspaceSettings, tolerance: float) -> None:
        self._settings, self._tolerance = settings, tolerance
        self._box = np.add(robot.workspace, [[-settings.reach], [settings.reach]])
        self._box[:, 2] += settings.table
        self._tools = robot.tools
        self._finders = [Finder(kind, self._box) for kind in settings.sought]
        self._shown = [_NOTHING] * len(self._finders)

    def points(self, surface: Surface, segmented: Segmented, fit: Fit) -> Array:
        """(N, 3) in the base frame. With several kinds, a fourth column has each point's kind."""
        if self._settings.show == "whole":  # the aligner has that sample
            return _NOTHING.T
        xyz = self._in_reach(surface, segmented, fit)
        if not self._finders:
            return self._sample(xyz).T
        parts = Parts.of(xyz, self._settings.table)
        tools, free = surface.base_from_link[self._tools, :3, 3], np.ones(len(parts.sizes), bool)
        clouds = [_NOTHING] * len(self._finders)
        # The smallest first, or a large thing would take one beside it for a piece of itself.
        for kind, finder in sorted(enumerate(self._finders), key=lambda pair: pair[1].kind.width):
            _forget_gone(finder, surface, fit, xyz)
            if xyz.size and (own := finder.pick(parts, free, tools, segmented.roughness)).any():
                free &= ~own
                cloud = xyz.compress(own.take(parts.labels), axis=1)
                if not finder.kind.carried:
                    hidden = _hidden(self._shown[kind], cloud, finder.kind.width, surface, fit)
                    cloud = np.hstack([cloud, hidden])
                clouds[kind] = self._shown[kind] = self._sample(cloud)
        if len(clouds) == 1:
            return clouds[0].T
        kinds = np.repeat(np.arange(len(clouds), dtype=np.float32), [c.shape[1] for c in clouds])
        return np.vstack([np.hstack(clouds), kinds]).T

    def _in_reach(self, surface: Surface, segmented: Segmented, fit: Fit) -> Array:
        """(3, N): the points in and around the box that are not table, strays or unwanted robot."""
        pose, seen, table = fit.base_from_cloud, columns(segmented.dense), self._settings.table
        near = inside(pose, seen, self._box, _CONTEXT * bool(self._finders))
        seen = take(seen, evenly(near, _POINTS))
        xyz = moved_by(pose, seen)
        keep = np.ones(xyz.shape[1], bool)
        if self._settings.show == "objects":
            keep = surface.distances(xyz)[0] > self._tolerance
        plane, height = segmented.plane, pose[2, 3] - table
        if plane is None or plane[:3] @ pose[2, :3] < _LEVEL or abs(plane[3] - height) > 0.03:
            keep &= xyz[2] > table + _TABLE
        xyz = xyz.compress(keep, axis=1)
        if self._finders and xyz.size:
            margin = self._tolerance + 4 * segmented.roughness
            xyz = xyz.compress(_unshaded(surface, seen.compress(keep, axis=1), fit, margin), axis=1)
        # Farthest-point sampling would seek out the stray points that noise leaves.
        return xyz.compress(has_neighbours(xyz, STRAY_NEIGHBOURS, STRAY_RADIUS), axis=1)

    def _sample(self, xyz: Array) -> Array:
        return xyz.take(farthest_points(xyz, self._settings.points), axis=1)


def behind_robot(surface: Surface, fit: Fit, xyz: Array) -> Array:
    """An (N,) mask of the (3, N) places in the base frame that the robot hides from the camera."""
    seen = _in_camera(xyz, fit)
    hidden: Array = seen[2] > _BEFORE
    if hidden.any():
        hidden[hidden] = ~_unshaded(surface, seen.compress(hidden, axis=1), fit, 0.0)
    return hidden


def _forget_gone(finder: Finder, surface: Surface, fit: Fit, xyz: Array) -> None:
    """A thing whose place is empty and in plain view must not outrank itself in a new place."""
    for thing in finder.things:
        if thing.weight > 1 and not (np.abs(xyz.T - thing.centre).max(1) < finder.same).any():
            at = _in_camera(thing.centre[:, None], fit)
            if at[2, 0] > _BEFORE and _unshaded(surface, at, fit, 0.0)[0]:
                thing.weight *= _GONE


def _hidden(before: Array, now: Array, width: float, surface: Surface, fit: Fit) -> Array:
    """Those earlier points of an object that the robot hides, lest it seem to shrink."""
    seen = _in_camera(before, fit)
    near = (np.abs(before[:2] - now[:2].mean(1, keepdims=True)).max(0) < width) & (
        seen[2] > _BEFORE
    )
    if not near.any():
        return _NOTHING
    return before[:, near][:, ~_unshaded(surface, seen.compress(near, axis=1), fit, 0.0)]


def _in_camera(xyz: Array, fit: Fit) -> Array:
    return moved_by(np.linalg.inv(fit.base_from_cloud), np.ascontiguousarray(xyz, np.float32))


def _unshaded(surface: Surface, seen: Array, fit: Fit, margin: float) -> Array:
    """An (N,) mask of the camera's points that are not on or behind the robot's outline.

    Those are its own flying pixels and noise, which lie along the rays however far from it.
    """
    left, right, top, bottom = field_of_view(seen)
    focal = min(
        float(seen[2, len(seen[2]) // 2]) / _PIXEL,
        _MAX_SIDE / max(right - left, bottom - top, 1e-3),
    )
    lens = np.array([[focal, 0, 2 - focal * left], [0, focal, 2 - focal * top], [0, 0, 1]])
    image = np.empty((int(focal * (bottom - top)) + 6, int(focal * (right - left)) + 8), np.float32)
    render_depth(surface.solids, fit.base_from_camera, lens, image)
    return _before(seen, lens, image, fit.depth_scale, margin)


@finite_kernel
def _before(xyz: Array, lens: Array, depth: Array, scale: float, margin: float) -> Array:
    clear = np.ones(xyz.shape[1], np.bool_)
    for i in range(len(clear)):
        u = min(
            max(int(lens[0, 0] * xyz[0, i] / xyz[2, i] + lens[0, 2] + 0.5), 1), depth.shape[1] - 2
        )
        v = min(
            max(int(lens[1, 1] * xyz[1, i] / xyz[2, i] + lens[1, 2] + 0.5), 1), depth.shape[0] - 2
        )
        for step in range(9):
            robot = depth[v + step // 3 - 1, u + step % 3 - 1]
            clear[i] &= (robot == 0) | (xyz[2, i] * scale < robot - margin)
    return clear
