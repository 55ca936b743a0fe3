"""Each world's two depth cameras: where they stand, and what they see."""

from collections.abc import Callable
from enum import IntEnum
from threading import get_ident
from typing import Any, TypeVar

import numpy as np

from manivid3d_core.arrays import Array, aligned_empty
from manivid3d_core.compute import cores, parallel_map
from manivid3d_description.model import Robot
from manivid3d_description.solids import Solids
from manivid3d_perception.frames import deproject
from manivid3d_sim.scenes import Stage, Stager
from manivid3d_sim.sensors.depth import frame_seed
from manivid3d_sim.sensors.views import View, Views

R = TypeVar("R")
Seen = Callable[[int], Solids]
"""Gives all that moves before one world's cameras."""

# Pixels of each camera in one kernel call: enough to keep threads busy, yet within the cache.
_CHUNK_PIXELS = 250_000


class Camera(IntEnum):
    RANDOM = 0
    REFERENCE = 1


class CameraRig:
    """`BatchSim` explains the methods that it passes on."""

    def __init__(
        self, robot: Robot, family: Views, stager: Stager, worlds: int, threads: int
    ) -> None:
        self._robot, self._family, self._stager = robot, family, stager
        self._worlds, self._threads = worlds, threads
        self.stages: list[Stage] = [stager.plain] * worlds
        self.views = [View()] * worlds
        self.base_from_camera = np.tile(family.reference.base_from_camera(robot), (worlds, 2, 1, 1))
        self._rngs = [np.random.default_rng(0)] * worlds

    def reset(self, world: int, rng: np.random.Generator, tools: Array, objects: Array) -> None:
        """Draw an episode's view and stage, for (arms, 3) tools and (P, 3) objects."""
        self._rngs[world], view = rng, self._family.draw(rng)
        self.move(world, view)
        self.stages[world] = self._stager.draw(rng, view, tools, objects)

    def move(self, world: int, view: View) -> None:
        self.views[world] = view
        self.base_from_camera[world, Camera.RANDOM] = view.base_from_camera(self._robot)

    def elapse(self, before: Array, now: Array) -> None:
        """Move the cameras whose stages say so between those (B,) seconds."""
        if "moving-camera" in self._stager.parts:
            for world, stage in enumerate(self.stages):
                if stage.move and before[world] < stage.move[0] <= now[world]:
                    self.move(world, stage.move[1])

    def capture(self, solids: Solids, world: int, camera: int, out: Array | None = None) -> Array:
        pose = self.base_from_camera[world, camera]
        return self.stages[world].capture(solids, pose, self._rngs[world], out)

    def render(self, seen: Seen, out: Array | None) -> Array:
        shape = (self._worlds, 2, *self.stages[0].sensor.shape)
        images = np.empty(shape, np.float32) if out is None else out

        def both(world: int) -> None:
            solids = seen(world)
            for camera in Camera:
                self.capture(solids, world, camera, images[world, camera])

        parallel_map(both, range(self._worlds), self._threads)
        return images

    def look(self, seen: Seen, use: Callable[[int, Any], R], paired: int) -> list[R]:
        def look_at(world: int) -> R:
            solids, lens = seen(world), self.stages[world].sensor.intrinsics
            images = [self.capture(solids, world, camera) for camera in range(1 + (world < paired))]
            return use(world, [deproject(image, lens) for image in images])

        return parallel_map(look_at, range(self._worlds), self._threads)

    def look_fused(self, solids: Solids, use: Callable[[int, Any], R], paired: int) -> list[R]:
        """`look` for bare tables, where one kernel call makes the clouds of several worlds."""
        sensor, share = self._stager.plain.sensor, -(-self._worlds // (self._threads or cores()))
        size = max(min(_CHUNK_PIXELS // int(np.prod(sensor.shape)), share), 1)
        groups = range(paired), range(paired, self._worlds)
        chunks = [group[i : i + size] for group in groups for i in range(0, len(group), size)]
        # All seeds are drawn first, since Python is slow between frames, which flush the caches.
        seeds = np.zeros((self._worlds, len(Camera)), np.uint64)
        seeds[:, Camera.RANDOM] = list(map(frame_seed, self._rngs))
        seeds[:paired, Camera.REFERENCE] = list(map(frame_seed, self._rngs[:paired]))
        # Each thread reuses its own output arrays.
        buffers: dict[tuple[int, int, int], Array] = {}

        def run(worlds: range) -> list[R]:
            first, cameras = worlds[0], 1 + (worlds[0] < paired)
            if (key := (get_ident(), len(worlds), cameras)) not in buffers:
                buffers[key] = aligned_empty((*key[1:], 3, *sensor.shape))
            out = buffers[key]
            sensor.clouds(solids, first, self.base_from_camera[first:], seeds[first:], out)
            return list(map(use, worlds, out.reshape(len(worlds), cameras, 3, -1).swapaxes(2, 3)))

        return [each for results in parallel_map(run, chunks, self._threads) for each in results]
