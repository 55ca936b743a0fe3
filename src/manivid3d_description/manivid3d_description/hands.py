"""Where a robot's arms end and its grippers or hands begin, also if no `Arm` says so."""

from functools import cache
from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.grips import Grips
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import PIVOT, Robot
from manivid3d_description.solids import Figure, bounding_box

_FINGER_SHARE = 0.3  # the most of the robot's size that a finger spans
_FINGER_SIZE = 0.3  # metres; a longer branch is a limb, however large the robot is


class Hands(NamedTuple):
    finger_joints: Array
    """(joints,): which driven joints move fingers."""
    optional_links: Array
    """(links,): which belong to a tool that a file shows, but the real robot may not carry."""


@cache
def hands_of(robot: Robot) -> Hands:
    """As the robot's `arms` state them, or else as its tree of links and their sizes suggest."""
    names = np.array([link.name for link in robot.links])
    if robot.arms:
        return Hands(Grips(robot).mask, np.zeros(len(names), bool))
    moving = {link.name: link.joint for link in robot.links if link.joint and link.joint.drive}
    moves = np.array([np.isin(names, robot.carried_by(name)) for name in moving])
    # The arm is the chain of joints up to the first fork.
    count = next((i for i, own in enumerate(moves) if (moves[i:] & ~own).any()), len(moves))
    if not count or not _are_fingers(robot, moves[count:]):
        return Hands(np.zeros(len(robot.drives), bool), np.zeros(len(names), bool))
    fingers = [joint.name for joint in moving.values()][count:]
    flange = list(moving)[count - 1].removesuffix(PIVOT)
    return Hands(np.isin(robot.joint_names, fingers), np.isin(names, robot.carried_by(flange)[1:]))


def _are_fingers(robot: Robot, branches: Array) -> bool:
    """Whether each of the (branches, links) sets of links is too small to be a limb."""
    figure = Figure([link.visuals for link in robot.links])
    joints = np.array(robot.home or [0.0] * len(robot.drives))
    solids = figure.place(Kinematics(robot).forward(joints))

    def span(links: Array) -> float:
        own = links[figure.owners]
        box = bounding_box(solids.only(own)) if own.any() else np.zeros((2, 3))
        return float(np.linalg.norm(box[1] - box[0]))

    limit = min(_FINGER_SHARE * span(np.ones(len(robot.links), bool)), _FINGER_SIZE)
    return all(span(links) < limit for links in branches)
