"""The camera's image, with the model, the marks and the plan drawn over it."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from manivid3d.drawing import BACKGROUND, outline, ramp
from manivid3d.view import palette
from manivid3d.view.sight import Sight
from manivid3d_core.arrays import Array
from manivid3d_description.model import Robot
from manivid3d_description.surface import body_of
from manivid3d_perception.camera import Frame

_WIDEST = 800  # pixels, beyond which rows and columns are skipped
_DEPTHS = np.vstack([BACKGROUND, ramp(np.arange(255), 0, 254)[::-1]]).astype(np.uint8)


def colours_of(frame: Frame, which: Array | slice) -> Array:
    """(N, 3) uint8 for some of a frame's points: its own colours, or else a ramp of depth."""
    if frame.colour is not None:
        return np.asarray(frame.colour[which])
    depths = frame.points[which, 2]
    is_valid, some = (depths > 0) & (depths < np.inf), slice(None, None, len(depths) // 2000 + 1)
    valid = np.sort(depths[some][is_valid[some]]).tolist() or [1.0]
    near, far = valid[len(valid) // 50], valid[-1 - len(valid) // 20]
    with np.errstate(invalid="ignore"):  # The level of a pixel without depth is not used.
        levels = ((depths - near) * (254 / max(far - near, 0.01))).clip(0, 254).astype(np.uint8)
    return np.asarray(_DEPTHS.take((levels + 1) * is_valid, axis=0))


def draw_picture(robot: Robot, sight: Sight, marks: Sequence[Array]) -> bytes:
    """A JPEG file's content; empty if there is no frame. `marks` are (3,) in the base frame."""
    if not (sight.image and (camera := sight.image.camera)):
        return b""
    step = -(-camera.width // _WIDEST)
    whole = colours_of(sight.image, slice(None)).reshape(camera.height, camera.width, 3)
    pixels = whole[::step, ::step].copy()
    if sight.base_from_camera is not None and sight.joints is not None:
        lens = camera.intrinsics / [[step], [step], [1]]
        lens[(0, 1), (0, 1)] *= sight.corrections[1]
        solids = body_of(robot).at(sight.joints).solids
        outline(pixels, solids, palette.MODEL, sight.base_from_camera, lens)
    picture, file = Image.fromarray(pixels), io.BytesIO()
    if sight.base_from_camera is not None:
        _draw_plan(picture, sight, marks, step)
    picture.save(file, "JPEG", quality=85, subsampling=0)
    return file.getvalue()


def _draw_plan(picture: Image.Image, sight: Sight, marks: Sequence[Array], step: int) -> None:
    pen, width = ImageDraw.Draw(picture), max(picture.width // 200, 1)

    def projected(points: Array) -> Array:
        """A point far outside the image is dropped, or its line would take long to draw."""
        pixels = sight.to_pixels(points) / step
        return np.where(np.abs(pixels) < 4 * _WIDEST, pixels, np.nan)

    chosen = projected(sight.surroundings.touchable)
    pen.point(chosen[np.isfinite(chosen).all(1)].ravel().tolist(), palette.CHOSEN)
    path = projected(sight.sketch.path)
    lines = [(ends, palette.PATH) for ends in np.stack([path[:-1], path[1:]], axis=1)]
    lines += [(ends, palette.GRASP) for ends in projected(sight.sketch.grasp).reshape(-1, 2, 2)]
    for ends, colour in lines:
        if np.isfinite(ends).all():
            pen.line(ends.ravel().tolist(), colour, width)
    for point, colour in palette.marked(sight, marks):
        if np.isfinite(at := projected(point[None])[0]).all():
            ring = at + 4 * width * np.array([[-1], [1]])
            pen.ellipse((ring + np.array([[-1], [1]])).ravel().tolist(), None, "black", width + 2)
            pen.ellipse(ring.ravel().tolist(), None, colour, width)
