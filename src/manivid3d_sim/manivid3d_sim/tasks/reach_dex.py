"""Reach Dex."""

from manivid3d_description.model import box
from manivid3d_motion.actions import OPEN
from manivid3d_policy.supervision.finish import Finish
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.tasks.reach import Reach


class ReachDex(Reach):
    """Hold an Allegro hand over a 5 cm cube, which lies anywhere in 20×30 cm.

    The palm faces down, 10 cm over the tool. Success needs it within 2 cm of the point 14 cm above
    the cube, where the fingertips just clear it, and the cube within 5 mm of where it lay.
    """

    name = "reach-dex"
    robot = "ur5e-allegro"
    props = (
        Prop(
            "cube", (box((0.05,) * 3),), mass=0.08, carried=False, x=(0.48, 0.68), y=(-0.15, 0.15)
        ),
    )
    tool_starts = (0.5, -0.04, 0.22, 0, OPEN), (0.58, 0.04, 0.27, 0, OPEN)
    settings = {**Reach.settings, "preprocess.max_depth": 3.0, "control.headings": ()}
    finish = Finish(aside=0.018, above=(0.025, 0.055))
    above = 0.04
