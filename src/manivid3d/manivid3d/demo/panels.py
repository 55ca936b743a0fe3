"""The demos' animation: the camera's path, and the scene beside its raw and aligned clouds."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from manivid3d import drawing
from manivid3d_core.arrays import Array
from manivid3d_core.storage import write_atomically
from manivid3d_core.transforms import angle_between, apply, from_xyz_rpy
from manivid3d_description.model import box, cylinder
from manivid3d_description.render import pinhole
from manivid3d_description.solids import Figure
from manivid3d_perception.frames import deproject
from manivid3d_perception.pipeline import Percept
from manivid3d_sim.batch import BatchSim, Camera
from manivid3d_sim.sensors.views import View

_PANEL = 320  # pixels along each side of a panel
_BAR = 30  # pixels of height for the titles, and for the notes
_SIZE = 2 * _PANEL  # drawn large, then reduced, for smooth edges
_DRAWN_FOR = 0.9  # metres to the reference camera; the lengths below grow with it
_ARM = (225, 230, 238)  # red, green and blue
_OBJECT = (255, 140, 40)
_THING = (120, 135, 175)
_CAMERA = (90, 220, 150)
_TITLES = (
    "Scene, with the moving camera",
    "Raw cloud, in the camera's frame",
    "Aligned, without calibration",
)
_SECONDS_PER_LAP = 6.5


def circling(seconds: float) -> View:
    """A path through the `orbit` views that also rises, falls and rolls."""
    turn = 2 * np.pi * seconds / _SECONDS_PER_LAP
    elevation, roll = 36 + 12 * np.sin(2 * turn), 12 * np.sin(3 * turn)
    return View(turn, np.radians(elevation), np.radians(roll), distance=1.05)


def write_gif(out: Path, frames: list[Image.Image], rate: float) -> None:
    gif = io.BytesIO()
    frames[0].save(
        gif, "GIF", save_all=True, append_images=frames[1:], duration=1000 / rate, loop=0
    )
    write_atomically(out, gif.getvalue())


def solid_colours(sim: BatchSim, arm: tuple[int, int, int]) -> Array:
    """(S, 3), for world 0's `seen` solids: the robot's, the task's objects', and all others'."""
    objects = sim.objects_seen(0)[:, None]
    return np.where(objects < 0, arm, np.where(objects < len(sim.task.props), _OBJECT, _THING))


class Painter:
    """Draws world 0 of a simulation. Its props may have their `own_colours`, if each states one."""

    def __init__(self, sim: BatchSim, own_colours: bool = False) -> None:
        self._sim, self._own_colours = sim, own_colours
        self._camera = Figure([[box((0.11, 0.04, 0.04), (0, 0, -0.04)), cylinder(0.016, 0.04)]])
        self._lens = pinhole(_SIZE, _SIZE, np.radians(30))
        reach = sim.robot.camera_distance
        self._scale = scale = reach / _DRAWN_FOR
        far, near = (0, 0, 0.2 * scale), (-0.11 * scale, 0, 0.08 * scale)
        self._far = View(-0.9, 0.45, 0, 3.7, far).base_from_camera(sim.robot)
        self._near = View(-0.9, 0.45, 0, 1.45, near).base_from_camera(sim.robot)
        # In the camera's own frame: from behind it and a little above, so that depth shows.
        self._behind = from_xyz_rpy(np.array([0.4, -0.45, -1.25]) * reach, (-0.17, -0.18, 0))
        self._far_table = drawing.table(self._far, self._lens, _SIZE, scale)
        self._near_table = drawing.table(self._near, self._lens, _SIZE, scale)
        self._font = ImageFont.load_default(15)

    def paint(self, depth: Array, percept: Percept, score: str) -> Image.Image:
        sim, (alignment, scene) = self._sim, percept
        truth = sim.base_from_camera[0, Camera.RANDOM]
        cloud = deproject(depth, sim.sensor.intrinsics)
        cloud = cloud[(cloud[:, 2] > 0) & (cloud[:, 2] < 2 * self._scale)]
        aligned = apply(alignment.base_from_camera, cloud)
        raised = aligned[:, 2] > sim.task.layout.table.height + 0.012
        panels = [
            self._scene(truth),
            self._raw(cloud, raised),
            self._aligned(aligned[raised], scene.points if scene else aligned[:0]),
        ]
        strip = Image.fromarray(np.concatenate(panels, axis=1)).reduce(2)
        frame = Image.new("RGB", (strip.width, _PANEL + 2 * _BAR), (14, 17, 23))
        frame.paste(strip, (0, _BAR))
        shift = np.linalg.norm((alignment.base_from_camera - truth)[:3, 3])
        turn = np.degrees(angle_between(alignment.base_from_camera, truth))
        found = f"camera found to {1e3 * shift:.1f} mm, {turn:.2f}°"
        yaw = f"camera at {np.degrees(sim.views[0].yaw) % 360:.0f}°"
        notes = (score, yaw, found if alignment.aligned else "camera not found: holding")
        pen = ImageDraw.Draw(frame)
        for i, (title, note) in enumerate(zip(_TITLES, notes, strict=True)):
            middle = (i + 0.5) * _PANEL
            pen.text((middle, _BAR / 2), title, _ARM, self._font, anchor="mm")
            pen.text((middle, _PANEL + 1.5 * _BAR), note, (160, 170, 188), self._font, anchor="mm")
            pen.line([(i * _PANEL, 0), (i * _PANEL, frame.height)], (14, 17, 23), 3)
        return frame.quantize(96, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)

    def _scene(self, base_from_camera: Array) -> Array:
        world, camera = self._sim.seen(0), self._camera.place(base_from_camera[None])
        colours = [*solid_colours(self._sim, _ARM), _CAMERA, _CAMERA]
        for index, prop in enumerate(self._sim.objects_seen(0) if self._own_colours else ()):
            if prop >= 0:
                colours[index] = 70 + 185 * np.array(self._sim.props[prop].colour)
        picture = self._far_table.copy()
        drawing.shade(picture, world.joined(camera), np.array(colours), self._far, self._lens)
        sight = apply(base_from_camera, np.linspace(0.04, 0.4, 10)[:, None] * (0, 0, 1))
        drawing.splat(picture, drawing.project(sight, self._far, self._lens), np.array(_CAMERA), 3)
        return picture

    def _raw(self, cloud: Array, raised: Array) -> Array:
        picture = np.tile(drawing.BACKGROUND, (_SIZE, _SIZE, 1))
        reach = self._sim.robot.camera_distance
        pixels = drawing.project(cloud, self._behind, self._lens)
        colours = drawing.ramp(-cloud[:, 2], -1.5 * reach, -0.55 * reach)
        colours[~raised] = 0.25 * colours[~raised] + 0.75 * drawing.BACKGROUND  # the table
        drawing.splat(picture, pixels, colours, 4)
        return picture

    def _aligned(self, points: Array, chosen: Array) -> Array:
        picture = self._near_table.copy()
        pixels = drawing.project(points, self._near, self._lens)
        drawing.splat(picture, pixels, drawing.ramp(points[:, 2], 0, 0.4 * self._scale), 3)
        pixels = drawing.project(chosen, self._near, self._lens)
        drawing.splat(picture, pixels, np.array(_OBJECT), 6)
        return picture
