"""Button Press Dex."""

from dataclasses import replace

from manivid3d_motion.actions import SHUT
from manivid3d_policy.supervision.finish import Finish
from manivid3d_sim.tasks.button_press import BUTTON, ButtonPress


class ButtonPressDex(ButtonPress):
    """Press the cap of Button Press's box with an Allegro hand. It stands anywhere in 20×30 cm.

    Success needs the cap pressed by 80% of its 3 cm travel.
    """

    name = "button-press-dex"
    robot = "ur5e-allegro"
    props = (replace(BUTTON, x=(0.48, 0.68), y=(-0.15, 0.15)),)
    tool_starts = (0.5, -0.04, 0.22, 0, SHUT), (0.58, 0.04, 0.27, 0, SHUT)
    settings = {**ButtonPress.settings, "preprocess.max_depth": 3.0, "control.headings": ()}
    finish = Finish(aside=0.04, above=(0, 0.015))
    tips = 0.011
