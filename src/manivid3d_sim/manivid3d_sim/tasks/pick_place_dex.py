"""Pick & Place Dex."""

from math import pi

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import box
from manivid3d_motion.actions import OPEN, ToolState
from manivid3d_policy.supervision.finish import Finish
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.task import Start, State
from manivid3d_sim.tasks import shaping
from manivid3d_sim.tasks.pick_place import PickPlace

_SIDE = 0.26  # metres across the tray
_WALL = 0.008  # metres: the thickness of its walls
_RIM = 0.035  # metres: their height
_EDGE = (_SIDE - _WALL) / 2
_TRAY = (
    box((_SIDE, _SIDE, 0.006), (0, 0, 0.003)),
    *(box((_WALL, _SIDE, _RIM - 0.006), (x, 0, _RIM / 2 + 0.003)) for x in (-_EDGE, _EDGE)),
    *(box((_SIDE, _WALL, _RIM - 0.006), (0, y, _RIM / 2 + 0.003)) for y in (-_EDGE, _EDGE)),
)


class PickPlaceDex(PickPlace):
    """Put a 6.5 cm cube on a 26 cm tray with an Allegro hand. Each lies within ±6 cm.

    The cube has any yaw. Success needs it at rest on the tray's bottom, and the hand open, not
    touching it, and above it.
    """

    name = "pick-place-dex"
    robot = "panda-allegro"
    seconds = 10.0
    props = (
        Prop("cube", (box((0.065,) * 3),), mass=0.1, x=(0.44, 0.56), y=(0.13, 0.25)),
        Prop(
            "tray",
            _TRAY,
            mass=0.5,
            carried=False,
            x=(0.44, 0.56),
            y=(-0.25, -0.13),
            yaw=(-pi / 12, pi / 12),
        ),
    )
    tool_starts = (0.46, -0.04, 0.18, -0.1, OPEN), (0.54, 0.04, 0.24, 0.1, OPEN)
    settings = {
        "algo": "distil",
        "preprocess.max_depth": 3.0,
        "control.workspace": (0.36, -0.3, 0.04, 0.64, 0.3, 0.26),  # the shut fingers clear the tray
        "align.reach": 0.1,
        "align.points": 24,
    }
    tuning = {
        "distil": {
            "steps": 290_000,
            "teacher_share": 0.69,
            "sketched": 0.87,
            "student_steps_per_update": 3.0,
            "batch_size": 96,
            "critic_width": 128,
            "discount": 0.9,
            "wander": 0.05,
            "practice": 0.3,
        }
    }
    finish = Finish(target=1, grip="released", moved=0.05, aside=0.13, above=(0.065, 1))
    slack = 0.01
    rise = 0.08
    tips = 0.022
    shallowest = 0.02
    pinch = 0.016  # where the thumb meets the first two fingers

    def practise(self, rng: np.random.Generator, start: Start) -> Start:
        """The open hand is over the cube or around it, and nearly square to it."""
        tool, pose = ToolState(start.tool, 0), start.props["cube"].base_from_prop
        yaw = np.angle((pose[0, 0] + 1j * pose[1, 0]) ** 4) / 4
        pinch = self.pinch * np.array([-np.sin(yaw), np.cos(yaw), 0])
        rise = max(rng.uniform(-0.03, self.rise), 0.01)
        tool.position = pose[:3, 3] - pinch + (*rng.normal(0, self.slack / 3, 2), rise)
        tool.yaw = yaw + rng.normal(0, 0.05)
        return start

    def risk(self, state: State) -> Array:
        """Fingers that close early, or sweep the cube along the table, grasp it only by luck."""
        cube, offset = state.props["cube"], self._offset(state)
        lies = (cube.clearance < 0.005) & ~self._over(state)
        shoved = np.clip(shaping.aside(cube.velocity) / 0.05, 0, 1)
        is_far = ~self._grasped(state) & (shaping.length(offset) > 2.5 * self.slack)
        early = is_far * (1 - state.gripper.opening.clip(0, 1))
        return np.asarray(self.caution * lies * (shoved + early))
