"""Cube Lift."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.layout import Layout, ObjectSettings
from manivid3d_description.model import box
from manivid3d_motion.actions import OPEN, SHUT
from manivid3d_policy.supervision.finish import Finish
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.task import State, Task
from manivid3d_sim.tasks import shaping

_LIFT = 0.08  # metres from the table to the cube's lowest corner, for a success
_AROUND = 0.018  # metres from the cube's centre within which the fingers should shut
_NARROWEST = 0.675  # the share of the cube's edge below which fingers cannot be around it
# Shapes and sizes, in metres, of the objects that training never sees.
_OTHERS = (
    ("cylinder", (0.042, 0.042, 0.04)),
    ("box", (0.03, 0.05, 0.036)),
    ("box", (0.03, 0.03, 0.048)),
    ("cylinder", (0.052, 0.052, 0.032)),
    ("box", (0.03, 0.03, 0.03)),
)


class CubeLift(Task):
    """Pick up a cube and hold it 8 cm above the table.

    The cube's edge is 3.5 to 4.5 cm. It lies anywhere in 18×24 cm, at any yaw. Success needs both
    fingers on it and its lowest corner 8 cm up.
    """

    name = "cube-lift"
    robot = "airbot-play"
    seconds = 5.0
    props = (
        Prop(
            "cube",
            (box((0.04, 0.04, 0.04)),),
            mass=0.05,
            x=(0.21, 0.39),
            y=(-0.12, 0.12),
            sizes=(0.875, 1.125),
        ),
    )
    tool_starts = (0.26, -0.03, 0.13, -0.1, OPEN), (0.32, 0.03, 0.16, 0.1, OPEN)
    settings = {
        "algo": "distil",
        "control.headings": shaping.SQUARE_HEADINGS,
        "control.turn": shaping.QUICK_TURN,
    }
    tuning = {
        "sac": {"steps": 80_000},
        "distil": {"steps": 64_000, "teacher_share": 0.65, "sketched": 0.9},
    }
    finish = Finish(grip="holding", lifted=0.09)

    def instances(self) -> list[Task]:
        stated = self.layout.objects.get("cube", ObjectSettings())
        kept = stated.model_dump(exclude={"mesh", "scale"})
        kept["scale"] = self.scale
        cubes = [{"cube": kept | {"shape": shape, "size": size}} for shape, size in _OTHERS]
        around = {"table": self.layout.table, "others": self.layout.others}
        layouts = [Layout.parse(around | {"objects": cube}) for cube in cubes]
        return [CubeLift(layout, self.robot_model) for layout in layouts]

    def achieved(self, state: State) -> Array:
        cube = state.props["cube"]
        return np.asarray(cube.touched.all(1) & (cube.clearance >= _LIFT))

    def reward(self, state: State, action: Array) -> Array:
        cube, grasped = state.props["cube"], self._grasped(state)
        offset = cube.position - state.gripper.position
        near = shaping.nearness(shaping.length(shaping.from_above(offset, 0.008, 0.04)))
        near *= 0.85 + 0.15 * shaping.misalignment(cube, state.gripper.yaw).real
        around = grasped | (shaping.length(offset) < _AROUND)
        ready = shaping.readiness(around, state.tool, action)
        lifted = np.clip(cube.clearance / (_LIFT + 0.03), 0, 1)
        # A single swinging jaw pushes the cube off the tool's centre, which must cost nothing.
        earned = np.maximum(near, grasped) + 0.2 * ready + grasped * (0.4 + 1.4 * lifted)
        return np.asarray((earned - 0.05 * shaping.effort(action)) / 3.2)

    def risk(self, state: State) -> Array:
        cube = state.props["cube"]
        offset = cube.position - state.gripper.position
        around = self._grasped(state) | (shaping.length(offset) < _AROUND)
        return np.asarray(0.625 * ~around * shaping.hasty(cube, offset, state.gripper))

    def critic_state(self, state: State) -> Array:
        cube = state.props["cube"]
        turn = shaping.misalignment(cube, state.gripper.yaw)
        features = [
            shaping.offset_features(cube.position - state.gripper.position),
            (cube.position - (0.3, 0, 0.05)) / 0.1,
            np.clip(cube.velocity / 0.3, -2, 2),
            np.column_stack([turn.real, turn.imag, cube.clearance / 0.05, self._grasped(state)]),
            (cube.scale[:, None] - 1) / 0.1,
            cube.touched,
        ]
        return np.concatenate(features, axis=1)

    def expert(self, state: State) -> Array:
        cube, tool = state.props["cube"], state.tool
        up = state.gripper.position.copy()
        up[:, 2] += _LIFT + 0.03 - cube.clearance
        lift = shaping.tool_goal(up, state.gripper.yaw, SHUT)
        return shaping.choose(
            self._grasped(state), lift, shaping.grasp_goal(cube, tool, 0.008, 0.05)
        )

    def _grasped(self, state: State) -> Array:
        """Both fingers touch, and are too far apart to be merely pressing on the top."""
        cube = state.props["cube"]
        gap = shaping.openness(state.tool) * self.robot_model.arms[0].max_opening
        least = _NARROWEST * np.ptp(cube.prop.bounds, axis=0)[:2].min()
        return np.asarray(cube.touched.all(1) & (gap > least))
