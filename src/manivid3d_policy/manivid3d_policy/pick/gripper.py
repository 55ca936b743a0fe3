"""A two-fingered gripper as the grasp model knows it, and how a robot's own is measured.

A grasp's frame has its origin midway between the fingertips. Its z points the way that the hand
comes, and the fingers close along its y.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.transforms import apply, compose, invert
from manivid3d_description.grips import Grips
from manivid3d_description.model import Robot
from manivid3d_description.surface import body_of, scan

_SPACING = 0.002  # metres between the points on which a hand is measured
_TIP = 0.015  # metres at the end of a finger that count as its tip
_COARSE = 0.015  # metres between the points of its body
_FINGERS = 0.07  # metres from its tips beyond which all counts as that body
_OPENINGS = np.linspace(-1, 1, 9)  # at which it is measured


class Gripper(NamedTuple):
    """Metres."""

    opening: float
    """Between the fingertips, at most."""
    depth: float
    """From the fingertips to the palm."""
    width: float
    """Of a fingertip, along x."""
    thickness: float
    """Of a fingertip, along y."""


SMALLEST = Gripper(0.045, 0.03, 0.008, 0.004)
LARGEST = Gripper(0.11, 0.08, 0.032, 0.018)
"""The model is trained on grippers between these two."""
PALM = 0.025
"""Metres that a hand is taken to reach to either side along x, until its own shapes are tested."""


class Jaws:
    """A robot's gripper. A jaw that swings, or a linkage, moves the grasp's frame as it opens."""

    def __init__(self, robot: Robot) -> None:
        if len(robot.arms) != 1 or len(robot.fingers) != 2:
            raise InputError(
                f"picking needs one arm with a two-fingered gripper, and {robot.name} has "
                f"{len(robot.arms)} with {len(robot.fingers)} fingers"
            )
        self._grips = Grips(robot)
        self.fingers = self._grips.mask
        """(joints,): which are the gripper's."""
        hands = _hands(robot)
        tips = [[_tip(finger) for finger in fingers] for *fingers, _ in hands]
        middle = len(tips) // 2
        x, y, _ = tips[middle][1].mean(0) - tips[middle][0].mean(0)
        x, y = np.array([x, y]) / np.hypot(x, y)
        self._turn = np.array([[y, x, 0], [-x, y, 0], [0, 0, 1]])
        tips = [[tip @ self._turn for tip in pair] for pair in tips]
        faces = np.array([(near[:, 1].max(), far[:, 1].min()) for near, far in tips])
        self._gaps = np.maximum.accumulate(faces[:, 1] - faces[:, 0])
        self._centres = faces.mean(1)
        both = np.vstack(tips[middle])
        self._across = (both[:, 0].min() + both[:, 0].max()) / 2
        self._reach = min(tip[:, 2].max() for tip in tips[middle])
        width, thickness = np.max([np.ptp(tip, axis=0)[:2] for tip in tips[middle]], axis=0)
        hand = hands[-1][2] @ self._turn - (self._across, self._centres[-1], self._reach)
        opening = min(self._gaps[-1], robot.arms[0].max_opening)
        palm = hand[(np.abs(hand[:, :2]) < (width, opening / 4)).all(1), 2]
        depth = -palm.max(initial=-LARGEST.depth)
        _, firsts = np.unique((hand // _COARSE).astype(int), axis=0, return_index=True)
        self.body = hand[firsts][hand[firsts, 2] < -min(depth, _FINGERS)]
        """(N, 3) points on the open hand in a grasp's frame, but for its fingers."""
        self.gripper = Gripper(*map(float, (opening, depth, width, thickness)))

    def tool_from_grasp(self, gap: Array | float) -> Array:
        """(..., 4, 4), with the fingertips (...) metres apart."""
        middle = np.broadcast_arrays(
            self._across, np.interp(gap, self._gaps, self._centres), self._reach
        )
        return compose(self._turn, np.stack(middle, -1) @ self._turn.T)

    def drift(self, wide: float, narrow: float) -> float:
        """Metres that the fingertips' middle moves between two gaps."""
        return float(np.ptp(np.interp((wide, narrow), self._gaps, self._centres)))

    def opened(self, joints: Array, gap: Array | float) -> Array:
        """(..., joints) with the fingertips (...) metres apart. At 0, they are fully shut."""
        openings = np.where(np.equal(gap, 0), -1, np.interp(gap, self._gaps, _OPENINGS))
        return self._grips.opened(joints, openings[..., None])

    def gap(self, joints: Array) -> float:
        """Metres by which the fingertips are farther apart than when they are shut."""
        return float(
            np.interp(self._grips.openings(joints)[0], _OPENINGS, self._gaps - self._gaps[0])
        )


@cache
def jaws_of(robot: Robot) -> Jaws:
    return Jaws(robot)


def _hands(robot: Robot) -> list[tuple[Array, Array, Array]]:
    """At each opening, (N, 3) points in the tool's frame: each finger's, and the whole hand's."""
    body, grips, (arm,) = body_of(robot), Grips(robot), robot.arms
    hand = set(robot.moved_with(arm.tool))
    # A fixed jaw is a part of the wrist, which carries the moving one.
    first, second = (set(robot.moved_with(finger)) for finger in arm.fingers)
    groups = (first - second or first), (second - first or second), hand
    shapes = body.figure.place(np.tile(np.eye(4), (len(robot.links), 1, 1)))
    skins = {
        name: scan(shapes.only(own), _SPACING)[0]
        for name in sorted(hand)
        if (own := body.figure.owners == robot.link_index(name)).any()
    }
    hands = []
    for opening in _OPENINGS:
        frames = body.frames(grips.opened(np.array(robot.home), np.array([opening])))
        frames = invert(frames[robot.tools[0]]) @ frames
        placed = {name: apply(frames[robot.link_index(name)], skin) for name, skin in skins.items()}
        near, far, whole = (np.vstack([placed[n] for n in placed if n in each]) for each in groups)
        hands.append((near, far, whole))
    return hands


def _tip(finger: Array) -> Array:
    return np.asarray(finger[finger[:, 2] > finger[:, 2].max() - _TIP])
