"""Cube Lift."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import from_xyz_wxyz
from manivid3d_description.model import Shape, box, cylinder
from manivid3d_sim.task import Placement, Prop, Start, State, Task

_EDGE = 0.04
_LIFT = 0.08
_CUBE = box((_EDGE, _EDGE, _EDGE))
_OTHERS = (
    cylinder(0.021, 0.04),
    box((0.03, 0.05, 0.036)),
    box((0.03, 0.03, 0.048)),
    cylinder(0.026, 0.032),
    box((0.03, 0.03, 0.03)),
)


class CubeLift(Task):
    """Pick up a cube and hold it 8 cm above the table.

    The cube's edge is 3.5 to 4.5 cm. It lies anywhere in 18×24 cm, at any yaw. Success needs both
    fingers on it and its lowest corner 8 cm up.
    """

    name = "cube-lift"
    robot = "airbot-play"
    seconds = 5.0
    object_size = (0.035, 0.045, 0.064)

    def __init__(self, shape: Shape = _CUBE) -> None:
        self.props = (Prop("cube", (shape,), mass=0.05),)
        self._half = np.array(shape.half_size)

    def instances(self) -> list[Task]:
        return [CubeLift(shape) for shape in _OTHERS]

    def draw(self, rng: np.random.Generator) -> Start:
        edge = rng.uniform(0.035, 0.045)
        x, y, yaw = rng.uniform((0.21, -0.12, -np.pi), (0.39, 0.12, np.pi))
        scale, turn = edge / _EDGE, (np.cos(yaw / 2), 0, 0, np.sin(yaw / 2))
        cube = Placement(from_xyz_wxyz(np.array([x, y, scale * self._half[2], *turn])), scale)
        tool = rng.uniform((0.26, -0.03, 0.13, -0.1, 1), (0.32, 0.03, 0.16, 0.1, 1))
        return Start(tool, {"cube": cube})

    def achieved(self, state: State) -> Array:
        return np.asarray(state.props["cube"].touched.all(1) & (self._clearance(state) >= _LIFT))

    def reward(self, state: State, action: Array) -> Array:
        offset, grasped = state.props["cube"].position - state.tool[:, :3], _grasped(state)
        aside = np.hypot(offset[:, 0], offset[:, 1])
        # The goal rises while the tool is off centre, so that no finger lands on the cube's top.
        distance = np.hypot(aside, offset[:, 2] + np.clip(2 * (aside - 0.008), 0, 0.04))
        near = 1 - (np.tanh(distance / 0.15) + np.tanh(distance / 0.025)) / 2
        near *= 0.85 + 0.15 * _misalignment(state).real
        around = grasped | (np.linalg.norm(offset, axis=1) < 0.018)
        ready = np.where(around, 1, (state.tool[:, 4] + 1) / 2)  # open until it is around the cube
        lifted = np.clip(self._clearance(state) / (_LIFT + 0.03), 0, 1)
        effort = np.square(action[:, :4]).mean(1)
        return np.asarray((near + 0.2 * ready + grasped * (0.4 + 1.4 * lifted) - 0.05 * effort) / 3)

    def critic_state(self, state: State) -> Array:
        cube = state.props["cube"]
        offset, turn = cube.position - state.tool[:, :3], _misalignment(state)
        features = [
            offset / 0.1,
            np.tanh(offset / 0.02),
            (cube.position - (0.3, 0, 0.05)) / 0.1,
            np.clip(cube.velocity / 0.3, -2, 2),
            np.column_stack([turn.real, turn.imag, self._clearance(state) / 0.05, _grasped(state)]),
            (cube.scale[:, None] - 1) / 0.1,
            cube.touched,
        ]
        return np.concatenate(features, axis=1)

    def _clearance(self, state: State) -> Array:
        """The height of the lowest corner of the box around the object."""
        cube = state.props["cube"]
        below = np.abs(cube.base_from_prop[:, 2, :3] * self._half).sum(1) * cube.scale
        return np.asarray(cube.position[:, 2] - below)


def _grasped(state: State) -> Array:
    """Both fingers touch, and are too far apart to be merely pressing on the top."""
    return np.asarray(state.props["cube"].touched.all(1) & (state.tool[:, 4] > -0.25))


def _misalignment(state: State) -> Array:
    """exp(4i × the cube's yaw from the tool's), which is the same whichever face is up."""
    rotation = state.props["cube"].base_from_prop[:, :3, :3]
    edges = (rotation[:, 0] + 1j * rotation[:, 1]) * np.exp(-1j * state.tool[:, 3:4])
    return np.asarray((edges**4).sum(1) / 2)
