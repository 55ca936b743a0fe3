"""Pieces of rewards, success tests and scripted experts, for batches of B worlds."""

import numpy as np
from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array
from manivid3d_motion.actions import OPEN as OPEN  # Users' tasks get these two from here.
from manivid3d_motion.actions import SHUT as SHUT
from manivid3d_motion.actions import ToolAction, ToolState
from manivid3d_sim.task import PropState

ANY_HEADING = (0.4, -0.4, 0.8, -0.8, 1.2, -1.2, 1.57, -1.57)
"""`control.headings` for a task in which the hand's yaw does not matter."""
SQUARE_HEADINGS = (0.25, -0.25, 1.32, -1.32, 1.57, -1.57, 1.82, -1.82)
"""The same for grasping a cube: by its other faces too, and a little askew, which turns it."""
QUICK_TURN = 0.3
"""A `control.turn` with which the hand takes such a heading in under a second."""


def aside(offset: Array) -> Array:
    """(B,): the level length of (B, 3) offsets."""
    return np.asarray(np.hypot(offset[:, 0], offset[:, 1]))


def nearness(distance: Array) -> Array:
    """1 at no distance and 0 far away, with a slope both across the table and in the last mm."""
    return np.asarray(1 - (np.tanh(distance / 0.15) + np.tanh(distance / 0.025)) / 2)


def from_above(offset: Array, slack: float, rise: float) -> Array:
    """(B, 3) offsets to a goal that rises, by `rise` at most, while they are `slack` off centre.

    So the way there leads down onto it, and no finger lands on an object or sweeps it aside.
    """
    raised = offset.copy()
    raised[:, 2] += np.clip(2 * (aside(offset) - slack), 0, rise)
    return raised


def length(offset: Array) -> Array:
    return np.asarray(np.linalg.norm(offset, axis=1))


def openness(tool: Array) -> Array:
    """(B,), from 0 to 1, of the first arm's tool states or tool actions."""
    return np.asarray(np.clip((ToolState(tool, arm=0).opening + 1) / 2, 0, 1))


def readiness(around: Array, tool: Array, action: Array) -> Array:
    """(B,), from 0 to 2: be open on the way, and ask to shut once `around` the object.

    The command is rewarded, since fingers need several steps to shut, which seldom come by chance.
    """
    return np.where(around, 2 - openness(action), openness(tool))


def effort(action: Array) -> Array:
    """(B,): the mean square of the actions' increments, without the openings."""
    return np.asarray(np.square(ToolAction(action).motion).mean((1, 2)))


def pinched(touched: Array) -> Array:
    """(B,): whether, of a hand's (B, fingers) contacts, the last finger and another both touch."""
    return np.asarray(touched[:, -1] & touched[:, :-1].any(1))


def pinching(width: float, max_opening: float) -> float:
    """The opening, in ±1, with which fingers that start around a thing press on it."""
    return 2 * (width - 0.004) / max_opening - 1


def misalignment(cube: PropState, yaw: Array) -> Array:
    """exp(4i × a cube's yaw from the tool's), which is the same whichever face is up."""
    rotation = cube.base_from_prop[:, :3, :3]
    edges = (rotation[:, 0] + 1j * rotation[:, 1]) * np.exp(-1j * yaw[:, None])
    return np.asarray((edges**4).sum(1) / 2)


def askew(cube: PropState, yaw: Array) -> Array:
    """(B,): 0 if the tool is square to a cube's faces, and 1 if it is turned to its corners."""
    return np.asarray((1 - misalignment(cube, yaw).real) / 2)


def skimming(cube: PropState, offset: Array, yaw: Array) -> Array:
    """(B,), from 0 to 1: how far open fingers are under a steep funnel down around a cube."""
    turned = askew(cube, yaw)  # A turned cube is wider between the fingers.
    funnel = np.clip(6 * (aside(offset) + 0.006 * turned - 0.008), 0, 0.06)
    return np.asarray(np.clip((funnel + offset[:, 2]) / 0.03, 0, 1))


def hasty(cube: PropState, offset: Array, gripper: ToolState) -> Array:
    """(B,), from 0 to 2: `skimming`, and fingers that close before they are around the cube.

    A hand that closes on its way down lands on the cube whenever the guard slows it.
    """
    return np.asarray(skimming(cube, offset, gripper.yaw) + (1 - gripper.opening.clip(0, 1)))


def offset_features(offset: Array) -> Array:
    """(B, 6) of about unit size, which tell both far and near offsets apart."""
    return np.hstack([offset / 0.1, np.tanh(offset / 0.02)])


def tool_goal(position: Array, yaw: ArrayLike, opening: ArrayLike) -> Array:
    """(B, 5) tool states, from (B, 3) positions."""
    return ToolState.of(position, yaw, opening).array


def choose(condition: Array, then: Array, otherwise: Array) -> Array:
    """Rows of one (B, N) array or of the other."""
    return np.where(condition[:, None], then, otherwise)


def grasp_goal(cube: PropState, tool: Array, slack: float, rise: float) -> Array:
    """An expert's (B, 5) goal: turn to a cube's faces, come down around it, and shut."""
    gripper = ToolState(tool, arm=0)
    offset, turn = cube.position - gripper.position, np.angle(misalignment(cube, gripper.yaw)) / 4
    way = from_above(offset, slack, rise)
    way[:, 2] += np.clip(0.2 * (np.abs(turn) - 0.15), 0, rise / 2)
    # The face nearest the tool's home heading, which the tool can always turn to.
    yaw = np.angle(misalignment(cube, 0.8 * gripper.yaw)) / 4 + 0.8 * gripper.yaw
    yaw = np.where(np.abs(yaw) > 0.88, yaw - np.sign(yaw) * np.pi / 2, yaw)
    return tool_goal(gripper.position + way, yaw, np.where(length(offset) < 2 * slack, SHUT, OPEN))
