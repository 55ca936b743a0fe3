"""Colour images of a batch's worlds, each episode with its own colours, textures and light."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.render.colour import Appearance, render_colour
from manivid3d_sim.objects.props import USUAL_COLOURS
from manivid3d_sim.sensors.rig import Camera

if TYPE_CHECKING:
    from manivid3d_sim.batch import BatchSim

# The usual colours, as red, green and blue from 0 to 1.
_ARM = (0.8, 0.8, 0.82)
_FINGER = (0.15, 0.15, 0.18)
_TABLE = (0.55, 0.47, 0.38)
_INTRUDER = (0.75, 0.6, 0.4)  # cardboard, for a thing that is put in after the episode's start
# The direction of the sun, then the colours of the sun, of the ambient light and of the sky.
_LIGHT = (0.35, 0.25, 0.9), (0.6, 0.6, 0.6), (0.5, 0.5, 0.5), (0.7, 0.75, 0.8)
_LIGHTING = (0.6, 0.15, 0.1, 0.2)  # the most by which an episode changes each row of `_LIGHT`
_TINT = 0.15  # the most by which an episode changes a colour
_CONTRAST = 0.08  # the most by which a texture departs from its colour
_CYCLES = 12.0  # the most waves of a texture in a metre, along each axis


class ColourCamera:
    """It shares the depth camera's place and lens, as a registered RGB-D pair does."""

    def __init__(self, sim: "BatchSim") -> None:
        self._sim, robot = sim, sim.robot
        fingers = {name for finger in robot.fingers for name in robot.carried_by(finger)}
        links = [_FINGER if link.name in fingers else _ARM for link in robot.links]
        others = np.resize(USUAL_COLOURS, (sim.owners.max() + 1 - len(links), 3))
        for index, prop in enumerate(sim.props):
            others[index] = prop.colour or others[index]
        self._bodies = np.vstack([links, others])
        self._appearances: dict[int, Appearance] = {}
        """With a row for each body, slot for a thing and piece of furniture, and for the floor."""

    def reset(
        self, worlds: Sequence[int], rngs: Sequence[np.random.Generator], variety: float = 1.0
    ) -> None:
        """Call this after the worlds' reset. It leaves `rngs` alone, so episodes stay paired."""
        for world, parent in zip(worlds, rngs, strict=True):
            rng, scenery = parent.spawn(1)[0], self._sim.stages[world].scenery
            furniture = rng.uniform(0.25, 0.75, (len(scenery.kinds) if scenery else 0, 3))
            things = [
                (thing and thing.colour) or _INTRUDER for thing in self._sim.clutter.things[world]
            ]
            usual = np.vstack([self._bodies, *things, furniture, _TABLE])
            usual += variety * rng.uniform(-_TINT, _TINT, usual.shape)
            grain = variety * rng.uniform(-_CONTRAST, _CONTRAST, (len(usual), 1))
            colours = np.stack([usual - grain, usual + grain], 1).clip(0, 1)
            waves = rng.uniform(-_CYCLES, _CYCLES, colours.shape)
            light = _LIGHT + variety * rng.uniform(-1, 1, (4, 3)) * np.c_[list(_LIGHTING)]
            light[0] /= np.linalg.norm(light[0])
            parts = colours, waves, light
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
        solids, (colours, waves, light) = stage.around(sim.seen(world)), self._appearances[world]
        things, still = (
            len(self._bodies) + sim.clutter.owners(world),
            len(self._bodies) + sim.extras.slots,
        )
        each = np.concatenate([sim.owners, things, np.arange(still, len(colours))])
        appearance = Appearance(colours[each], waves[each], light)
        return render_colour(solids, appearance, base_from_camera, lens, shape, stage.floor)
