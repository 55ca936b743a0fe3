"""A robot's grippers and hands, each of which one number opens: -1 is shut, and 1 is open."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import Robot


class Grips:
    """Joint vectors are (..., joints), and openings (..., arms)."""

    def __init__(self, robot: Robot) -> None:
        names = robot.joint_names
        self.owners = np.full(len(names), -1)
        """(joints,): the arm whose grip each joint belongs to; -1 for an arm's own joints."""
        self._shut, self._travel = np.zeros(len(names)), np.zeros(len(names))
        for index, arm in enumerate(robot.arms):
            for grip in arm.grip:
                slot = names.index(grip.joint)
                self.owners[slot] = index
                self._shut[slot], self._travel[slot] = grip.shut, grip.open - grip.shut
        self.mask = self.owners >= 0
        """(joints,): which are fingers' joints."""
        ways = self._travel * (self.owners == np.arange(len(robot.arms))[:, None])
        self._weights = 2 * ways / np.square(ways).sum(1, keepdims=True).clip(1e-12)

    def openings(self, joints: Array) -> Array:
        """The nearest to the fingers' positions, by least squares."""
        return np.asarray(((joints - self._shut)[..., None, :] * self._weights).sum(-1) - 1)

    def opened(self, joints: Array, openings: Array) -> Array:
        """A copy of `joints`, with the fingers at those openings."""
        fingers = self._shut + self._travel * (openings[..., self.owners] + 1) / 2
        return np.where(self.mask, fingers, joints)
