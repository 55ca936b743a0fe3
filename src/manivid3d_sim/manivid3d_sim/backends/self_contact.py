"""Whether a robot touches itself, by MuJoCo's collision test on the shapes of all its links.

Links pass through each other in both engines, so this judges the joint positions of either.
"""

import mujoco
import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import Robot
from manivid3d_sim.backends.mujoco_model import body_name, robot_spec


class SelfContact:
    """It ignores the two sides of a joint, the parts of one hand, and parts that touch at home."""

    def __init__(self, robot: Robot) -> None:
        self._robot, self._model = robot, robot_spec(robot).compile()
        model, chains = self._model, [tuple(robot.chain(link.name)) for link in robot.links]
        self._data = mujoco.MjData(model)
        self._moving = [model.joint(joint.name).qposadr[0] for joint in robot.moving_joints]
        parts, hands = list(dict.fromkeys(chains)), [chains[tool] for tool in robot.tools]
        of_body = np.zeros(model.nbody, int)
        for link, chain in zip(robot.links, chains, strict=True):
            of_body[model.body(body_name(link.name)).id] = parts.index(chain)
        self._parts = of_body[model.geom_bodyid]

        def joined(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
            return a == b[:-1] or any(a[: len(hand)] == hand == b[: len(hand)] for hand in hands)

        ignored = np.array([[joined(a, b) for a in parts] for b in parts])
        ignored[self._contacts(self._positions(np.array([robot.home]))[0])] = True
        self._counted = ~(ignored | ignored.T)

    def __call__(self, joints: Array) -> Array:
        """(B,) bool, for (B, joints) positions."""
        return np.array([self._counted[self._contacts(q)].any() for q in self._positions(joints)])

    def _positions(self, joints: Array) -> Array:
        return np.column_stack(list(self._robot.positions(joints).values()))

    def _contacts(self, positions: Array) -> tuple[Array, Array]:
        """The two rigid parts of each contact."""
        self._data.qpos[self._moving] = positions
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_collision(self._model, self._data)
        first, second = self._parts[self._data.contact.geom.reshape(-1, 2)].T
        return first, second
