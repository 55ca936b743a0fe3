"""Picks the policy's points out of an aligned frame: what is in reach, and is not the robot."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.settings import Settings
from manivid3d_description.model import Robot
from manivid3d_description.render import render_depth
from manivid3d_description.surface import Surface
from manivid3d_perception.frames import columns
from manivid3d_perception.preprocess import Segmented
from manivid3d_perception.registration import Fit, evenly, inside, moved_by
from manivid3d_perception.stages.clusters import clusters
from manivid3d_perception.stages.crop import field_of_view, take
from manivid3d_perception.stages.outliers import has_neighbours
from manivid3d_perception.stages.sampling import farthest_points

STRAY_NEIGHBOURS, STRAY_RADIUS = 3, 0.015
_POINTS = 6000
_TABLE = 0.015  # metres; cut here if the plane that preprocessing removed was not the robot's table
_LEVEL = np.cos(np.radians(5))
_CONTEXT = 0.08  # metres beyond the box, so that a large thing that it cuts does not seem small
_PIXEL, _MAX_SIDE = 0.003, 256  # of the robot's shadow
_CELL = 0.012
_IN_HAND = 0.045
_LOWER, _HIGHER, _WIDER = 0.72, 1.28, 1.2  # how far an object may seem to be from its stated size
_MIN_POINTS, _AMPLE = 5, 25
_GONE = 0.2  # the share of its weight that a thing keeps when it is seen to be absent
_SAME, _FADING, _FORGOTTEN = 0.035, 0.9, 0.05  # metres between sightings; a share; a weight


class WorkspaceSettings(Settings):
    reach: float = Field(0.05, ge=0, le=1)
    """Metres around the tool's workspace that the policy also sees."""
    points: int = Field(32, ge=1, le=4096)
    """Points that the policy gets."""
    objects: int = Field(0, ge=0, le=64)
    """Show only so many things, those nearest the size below; 0 shows all that is in reach."""
    object_low: float = Field(0.0, ge=0, le=2)
    """The least height, in metres, of an object that stands on the table."""
    object_high: float = Field(2.0, gt=0, le=2)
    """Its greatest height."""
    object_width: float = Field(2.0, gt=0, le=2)
    """Its greatest width."""


@dataclass
class _Thing:
    """Something of the objects' size. Noise makes such things too, but not frame after frame."""

    centre: Array
    weight: float = 0.0


class Workspace:
    """Follows one scene."""

    def __init__(self, robot: Robot, settings: WorkspaceSettings, tolerance: float) -> None:
        self._settings, self._tolerance = settings, tolerance
        self._box = np.add(robot.workspace, [[-settings.reach], [settings.reach]])
        self._tool = robot.link_index(robot.tool)
        self._things: list[_Thing] = []

    def points(self, surface: Surface, segmented: Segmented, fit: Fit) -> Array:
        """(at most `points`, 3) in the base frame."""
        settings, pose, seen = self._settings, fit.base_from_cloud, columns(segmented.dense)
        seen = take(
            seen, evenly(inside(pose, seen, self._box, _CONTEXT * bool(settings.objects)), _POINTS)
        )
        xyz = moved_by(pose, seen)
        keep = surface.distances(xyz)[0] > self._tolerance
        plane = segmented.plane
        if plane is None or plane[:3] @ pose[2, :3] < _LEVEL or abs(plane[3] - pose[2, 3]) > 0.03:
            keep &= xyz[2] > _TABLE
        xyz = xyz.compress(keep, axis=1)
        if settings.objects and xyz.size:
            margin = self._tolerance + 4 * segmented.roughness
            xyz = xyz.compress(_unshaded(surface, seen.compress(keep, axis=1), fit, margin), axis=1)
        # Farthest-point sampling would seek out the stray points that noise leaves.
        xyz = xyz.compress(has_neighbours(xyz, STRAY_NEIGHBOURS, STRAY_RADIUS), axis=1)
        self._forget_gone(surface, fit, xyz)
        if settings.objects and xyz.size:
            tool = surface.base_from_link[self._tool, :3, 3]
            xyz = xyz.compress(self._objects(xyz, tool, segmented.roughness), axis=1)
        return xyz.take(farthest_points(xyz, settings.points), axis=1).T

    def _forget_gone(self, surface: Surface, fit: Fit, xyz: Array) -> None:
        """A thing whose place is empty and in plain view must not outrank itself in a new place."""
        for thing in self._things:
            if thing.weight > 1 and not (np.abs(xyz.T - thing.centre).max(1) < _SAME).any():
                at = np.linalg.solve(fit.base_from_cloud, np.append(thing.centre, 1))[:3, None]
                if at[2, 0] > _SAME and _unshaded(surface, at.astype(np.float32), fit, 0.0)[0]:
                    thing.weight *= _GONE

    def _objects(self, xyz: Array, tool: Array, noise: float) -> Array:
        """An (N,) mask of the things that have the objects' size, or that the gripper may hold."""
        settings, (labels, count) = self._settings, clusters(xyz, _CELL)
        low, high, widest = settings.object_low, settings.object_high, settings.object_width
        for thing in self._things:  # what the gripper hides is still there
            thing.weight *= 1.0 if np.linalg.norm(thing.centre - tool) < _IN_HAND else _FADING
        sightings: dict[int, _Thing] = {}
        shown = np.zeros(count, bool)
        for label, (size, top, width, *at) in enumerate(_measure(xyz, labels, count).tolist()):
            if size < _MIN_POINTS or width > _WIDER * widest + 3 * noise:
                continue
            centre = np.array(at)
            held = np.linalg.norm(centre - tool) < _IN_HAND
            tall = _LOWER * low + noise / 2 <= top <= _HIGHER * high + noise
            if (held or tall) and ((self._box[0] < centre) & (centre < self._box[1])).all():
                misfit = 0.0 if held else max(low - top, top - high - noise, 0) / high
                misfit += max(width - widest - noise, 0) / widest
                thing = sightings[label] = self._recognised(centre)
                shown[label] = held
                thing.weight += min(size / _AMPLE, 1) * np.exp(-np.square(misfit / 0.12))
        self._things.sort(key=lambda thing: -thing.weight)
        best = set(map(id, self._things[: settings.objects]))
        self._things = [thing for thing in self._things if thing.weight > _FORGOTTEN]
        shown[[label for label, thing in sightings.items() if id(thing) in best]] = True
        return shown.take(labels)

    def _recognised(self, centre: Array) -> _Thing:
        for thing in self._things:
            if np.linalg.norm(thing.centre - centre) < _SAME:
                thing.centre = centre
                return thing
        self._things.append(_Thing(centre))
        return self._things[-1]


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


@finite_kernel
def _measure(xyz: Array, labels: Array, count: int) -> Array:
    """(count, 6): each cluster's points, top, width and centre. A few strays change little."""
    sums, heights = np.zeros((count, 7)), np.zeros((count, 256), np.int32)
    for i in range(len(labels)):
        k, x, y, z = labels[i], np.float64(xyz[0, i]), np.float64(xyz[1, i]), np.float64(xyz[2, i])
        for column, value in enumerate((1.0, x, y, z, x * x, y * y, x * y)):
            sums[k, column] += value
        heights[k, min(max(int(z * 500), 0), 255)] += 1
    sizes = np.empty((count, 6))
    for k in range(count):
        n, level, above = sums[k, 0], 256, 0
        while above < 0.12 * n:
            level -= 1
            above += heights[k, level]
        x, y, z = sums[k, 1] / n, sums[k, 2] / n, sums[k, 3] / n
        xx, yy, xy = sums[k, 4] / n - x * x, sums[k, 5] / n - y * y, sums[k, 6] / n - x * y
        longest = (xx + yy) / 2 + np.sqrt((xx - yy) ** 2 / 4 + xy * xy)
        width = np.sqrt(12 * max(longest, 0.0))  # of a bar with that variance
        for column, value in enumerate((n, (level + 0.5) / 500, width, x, y, z)):
            sizes[k, column] = value
    return sizes
