"""The colours that the image and the 3D view share. The page's legend repeats them."""

from collections.abc import Sequence

from manivid3d.view.sight import Sight
from manivid3d_core.arrays import Array

Colour = tuple[int, int, int]

MODEL = 70, 220, 130
THINGS = 80, 160, 255
CHOSEN = 255, 170, 60
GRASP = 255, 235, 80
PATH = 255, 90, 200
PLACE = 90, 240, 240


def marked(sight: Sight, marks: Sequence[Array]) -> list[tuple[Array, Colour]]:
    """The clicks' (3,) points and their colours. Once a plan has a place, only that is marked."""
    if len(sight.sketch.place):
        return [(sight.sketch.place[0], PLACE)]
    return list(zip(marks, (CHOSEN, PLACE)[sight.is_laden :], strict=False))
