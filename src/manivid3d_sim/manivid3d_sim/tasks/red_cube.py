"""Red Cube."""

from dataclasses import replace

from manivid3d_description.layout import OtherSettings
from manivid3d_sim.objects.props import USUAL_COLOURS
from manivid3d_sim.task import Task
from manivid3d_sim.tasks.cube_lift import CubeLift

_RED, _BLUE, _GREEN, _ = USUAL_COLOURS


class RedCube(CubeLift):
    """Lift the red one of three cubes, which depth cannot tell apart.

    All three have Cube Lift's sizes and area, and are at least 3 cm apart. Success is as in that
    task, and neither of the others may move by 2 cm.
    """

    name = "red-cube"
    props = (replace(CubeLift.props[0], colour=_RED, by_colour=True),)

    def rivals(self) -> dict[str, OtherSettings]:
        (cube,) = self.props
        alike = {"like": cube.name, "x": cube.x, "y": cube.y, "sizes": cube.sizes}
        colours = {"blue": _BLUE, "green": _GREEN}
        return {name: OtherSettings.parse(alike | {"colour": rgb}) for name, rgb in colours.items()}

    def instances(self) -> list[Task]:
        return [RedCube(other.layout, self.robot_model) for other in super().instances()]
