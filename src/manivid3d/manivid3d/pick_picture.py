"""A pick's plan, drawn over the frame that it was made from."""

import io
import textwrap

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from manivid3d.drawing import BACKGROUND, outline, project, ramp
from manivid3d_description.model import Robot
from manivid3d_description.surface import body_of
from manivid3d_perception.scene import view as views
from manivid3d_policy.pick.frame import Outcome

_WIDTH = 960  # pixels, at least
_CAPTION = 48  # pixels under the picture, for two lines
_OBJECT, _ARM, _PATH, _CARRY = (255, 170, 60), (255, 255, 255), (255, 90, 200), (90, 230, 130)
_LEGEND = "orange: the object; white: the arm at the grasp; pink: the way there; green: the way on"


def draw_pick(outcome: Outcome, robot: Robot, words: str) -> bytes:
    """A PNG file's content. Things and the robot are bright, and all else is dim."""
    scene, track, pick, carry, _ = outcome
    view, body = scene.view, body_of(robot)
    depth, zoom = view.layers[views.DEPTH], -(-_WIDTH // view.width)
    colours = ramp(depth, *np.percentile(depth[depth > 0], (2, 98)))
    colours[view.shows == views.BACKGROUND] *= 0.35
    colours[depth == 0] = BACKGROUND
    colours[scene.ids().ravel() == (track.id if track else -1)] = _OBJECT
    pixels = colours.astype(np.uint8).reshape(-1, view.width, 3).repeat(zoom, 0).repeat(zoom, 1)
    lens = np.array([[zoom, 0, (zoom - 1) / 2], [0, zoom, (zoom - 1) / 2], [0, 0, 1]]) @ view.lens
    if pick:
        outline(pixels, body.at(pick.path[-1]).solids, _ARM, view.base_from_camera, lens)
    height, width = pixels.shape[:2]
    sheet = Image.new("RGB", (width, height + _CAPTION), tuple(BACKGROUND.tolist()))
    sheet.paste(Image.fromarray(pixels))
    pen = ImageDraw.Draw(sheet)
    for path, colour in ((pick.path, _PATH), (carry, _CARRY)) if pick else ():
        # A straight line in joint space takes the tool in an arc.
        places = body.frames(
            np.linspace(path[:-1], path[1:], 12, axis=1).reshape(-1, path.shape[1])
        )[:, robot.tools[0], :3, 3]
        pen.line(project(places, view.base_from_camera, lens)[:, :2].ravel().tolist(), colour, 3)
    caption = f"{words}\n{_LEGEND}" if pick else textwrap.fill(words, 125)
    pen.multiline_text((10, height + 6), caption, "white", ImageFont.load_default(15))
    file = io.BytesIO()
    sheet.save(file, "PNG", compress_level=3)
    return file.getvalue()
