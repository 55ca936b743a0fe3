"""Sketches: each of a task's objects drawn alone, much as the pipeline would show it.

One costs a small share of a frame, since nothing is aligned or mapped. It has the map's faults:
noise, an offset and missing parts. The map mostly remembers what the arm hides, so the arm hides
things in only some episodes.
"""

from collections.abc import Sequence

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty
from manivid3d_description.render import render_depth
from manivid3d_perception.scene import Scene
from manivid3d_perception.stages.sampling import farthest_points
from manivid3d_policy.settings import TrainSettings
from manivid3d_sim.batch import BatchSim

_SIDE = 24  # pixels of the image of one object
_LOWEST = 0.006  # metres over the table, under which the map takes a point for the table's
_NOISE = (0.0005, 0.003)  # metres along a ray
_OFFSET = 0.001  # metres by which an episode's camera pose is wrong, along each axis
_CUT_SHARE = 0.4  # of the objects, of which something hides a part for a whole episode
_SHADOWED_SHARE = 0.5  # of the episodes, in which the arm hides things after their first frame
_MOST_CUT = 0.75  # of an object's points


class Sketches:
    """Stands in for `Cameras`."""

    def __init__(self, sim: BatchSim, settings: TrainSettings) -> None:
        self._sim, self._settings, props = sim, settings, sim.task.props
        self._own = [sim.objects_seen(0)[: len(sim.owners)] == k for k in range(len(props))]
        self._robot, self._is_shadowed = ~sim.is_prop, np.zeros(sim.worlds, bool)
        self._rngs = [np.random.default_rng(0)] * sim.worlds
        self._noise, self._offsets = np.zeros(sim.worlds), np.zeros((sim.worlds, 3))
        self._cuts = np.zeros((sim.worlds, len(props), 2))
        """The side of the image from which each object is hidden, in radians, and the share."""

    def reset(self, worlds: Sequence[int], rngs: Sequence[np.random.Generator]) -> None:
        for world, rng in zip(worlds, rngs, strict=True):
            self._rngs[world], self._noise[world] = rng, rng.uniform(*_NOISE)
            self._offsets[world] = rng.normal(0, _OFFSET, 3)
            self._is_shadowed[world] = rng.random() < _SHADOWED_SHARE
            for cut in self._cuts[world]:
                share = rng.uniform(0, _MOST_CUT) * (rng.random() < _CUT_SHARE)
                cut[:] = rng.uniform(0, 2 * np.pi), share

    def scenes(self) -> list[list[Scene | None]]:
        sim, paired = self._sim, self._settings.paired_worlds
        cameras = [(w, c) for w in range(sim.worlds) for c in range(1 + (w < paired))]
        clouds = zip(*(self._draw(kind, cameras) for kind in range(len(self._own))), strict=True)
        scenes: list[list[Scene | None]] = [[] for _ in range(sim.worlds)]
        for (world, _), objects in zip(cameras, clouds, strict=True):
            scenes[world].append(Scene(objects))
        return scenes

    def _draw(self, kind: int, cameras: Sequence[tuple[int, int]]) -> list[Array]:
        """(N, 3) points of one object in the base frame, for each world and camera."""
        sim, align = self._sim, self._settings.align
        solids, image = sim.solids.only(self._own[kind]), np.empty((_SIDE, _SIDE), np.float32)
        robots, before, clouds = sim.solids.only(self._robot), np.empty_like(image), []
        is_shadowed = self._is_shadowed & (sim.seconds > 0)
        for world, camera in cameras:
            own, pose = solids.world(world), sim.base_from_camera[world, camera]
            lens = _framing(own.world_from_solid, own.half_sizes, pose)
            render_depth(own, pose, lens, image)
            if is_shadowed[world]:
                render_depth(robots.world(world), pose, lens, before)
                image[(before > 0) & (before < image)] = 0
            noise = self._noise[world] * self._rngs[world].standard_normal(image.shape)
            faults = noise, self._offsets[world], *self._cuts[world, kind]
            xyz = _points(image, lens, pose, align.table + _LOWEST, *faults)
            clouds.append(xyz.T[farthest_points(xyz, align.points)])
        return clouds


@finite_kernel
def _framing(poses: Array, halves: Array, camera: Array) -> Array:
    """The (3, 3) lens whose image just holds the boxes around some solids."""
    lens = np.eye(3)
    for axis in range(2):
        low, high = 1e3, -1e3
        for solid in range(len(poses)):
            for corner in range(8):
                aside = ahead = 0.0
                for i in range(3):
                    at = poses[solid, i, 3] - camera[i, 3]
                    for k in range(3):
                        at += poses[solid, i, k] * halves[solid, k] * (2 * (corner >> k & 1) - 1)
                    aside, ahead = aside + at * camera[i, axis], ahead + at * camera[i, 2]
                low, high = min(low, aside / max(ahead, 0.05)), max(high, aside / max(ahead, 0.05))
        lens[axis, axis] = _SIDE / max(high - low, 1e-3)
        lens[axis, 2] = -low * lens[axis, axis] - 0.5
    return lens


@finite_kernel
def _points(
    depth: Array,
    lens: Array,
    pose: Array,
    lowest: float,
    noise: Array,
    offset: Array,
    side: float,
    hidden: float,
) -> Array:
    """(3, N) points in the base frame, less about the share `hidden` towards that `side`."""
    found, count, middle = empty((depth.size, 3), np.float32), 0, (_SIDE - 1) / 2
    for v in range(_SIDE):
        for u in range(_SIDE):
            along = ((u - middle) * np.cos(side) + (v - middle) * np.sin(side)) / _SIDE
            if depth[v, u] > 0 and (hidden == 0 or along < 0.5 - hidden):
                x, y = (u - lens[0, 2]) / lens[0, 0], (v - lens[1, 2]) / lens[1, 1]
                for i in range(3):
                    ray = pose[i, 0] * x + pose[i, 1] * y + pose[i, 2]
                    found[count, i] = pose[i, 3] + offset[i] + ray * (depth[v, u] + noise[v, u])
                count += found[count, 2] > lowest
    xyz = empty((3, count), np.float32)
    for i in range(3):
        for k in range(count):
            xyz[i, k] = found[k, i]
    return xyz
