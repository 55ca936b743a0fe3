"""Colour images of a batch's worlds, each episode with its own colours, textures and light."""

from collections.abc import Sequence

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.render.colour import Appearance, render_colour
from manivid3d_sim.batch import BatchSim, Camera

# The usual colours, as red, green and blue from 0 to 1.
_ARM = (0.8, 0.8, 0.82)
_FINGER = (0.15, 0.15, 0.18)
_TABLE = (0.55, 0.47, 0.38)
_PROPS = (0.85, 0.15, 0.12), (0.15, 0.35, 0.85), (0.15, 0.7, 0.25), (0.9, 0.8, 0.15)
# The direction of the sun, then the colours of the sun, of the ambient light and of the sky.
_LIGHT = (0.35, 0.25, 0.9), (0.6, 0.6, 0.6), (0.5, 0.5, 0.5), (0.7, 0.75, 0.8)
_LIGHTING = (0.6, 0.15, 0.1, 0.2)  # the most by which an episode changes each row of `_LIGHT`
_TINT = 0.15  # the most by which an episode changes a colour
_CONTRAST = 0.08  # the most by which a texture departs from its colour
_CYCLES = 12.0  # the most waves of a texture in a metre, along each axis


class ColourCamera:
    """It shares the depth camera's place and lens, as a registered RGB-D pair does."""

    def __init__(self, sim: BatchSim) -> None:
        self._sim, robot = sim, sim.robot
        fingers = {name for finger in robot.fingers for name in robot.carried_by(finger)}
        links = [_FINGER if link.name in fingers else _ARM for link in robot.links]
        others = np.resize(_PROPS, (sim.owners.max() + 1 - len(links), 3))
        self._bodies = np.vstack([links, others])
        self._appearances: dict[int, Appearance] = {}

    def reset(
        self, worlds: Sequence[int], rngs: Sequence[np.random.Generator], variety: float = 1.0
    ) -> None:
        """Call this after the worlds' reset. It leaves `rngs` alone, so episodes stay paired."""
        for world, parent in zip(worlds, rngs, strict=True):
            rng, scenery = parent.spawn(1)[0], self._sim.stages[world].scenery
            furniture = rng.uniform(0.25, 0.75, (len(scenery.kinds) if scenery else 0, 3))
            usual = np.vstack([self._bodies, furniture, _TABLE])
            usual += variety * rng.uniform(-_TINT, _TINT, usual.shape)
            grain = variety * rng.uniform(-_CONTRAST, _CONTRAST, (len(usual), 1))
            colours = np.stack([usual - grain, usual + grain], 1).clip(0, 1)
            waves = rng.uniform(-_CYCLES, _CYCLES, colours.shape)
            light = _LIGHT + variety * rng.uniform(-1, 1, (4, 3)) * np.c_[list(_LIGHTING)]
            light[0] /= np.linalg.norm(light[0])
            rows = np.r_[self._sim.owners, len(self._bodies) : len(usual)]
            parts = colours[rows], waves[rows], light
            self._appearances[world] = Appearance(*(part.astype(np.float32) for part in parts))

    def capture(
        self,
        world: int,
        base_from_camera: Array | None = None,
        window: tuple[slice, slice] | None = None,
    ) -> Array:
        """(H, W, 3) uint8 RGB, by default from the random camera. A `window` draws only that."""
        sim, stage = self._sim, self._sim.stages[world]
        if base_from_camera is None:
            base_from_camera = sim.base_from_camera[world, Camera.RANDOM]
        lens, shape = sim.intrinsics(world), stage.sensor.shape
        if window:
            rows, columns = window
            lens = lens - np.outer((columns.start, rows.start, 0), (0, 0, 1))
            shape = rows.stop - rows.start, columns.stop - columns.start
        solids, appearance = stage.around(sim.solids.world(world)), self._appearances[world]
        return render_colour(solids, appearance, base_from_camera, lens, shape, stage.floor)
