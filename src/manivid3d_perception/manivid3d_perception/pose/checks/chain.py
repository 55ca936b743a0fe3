"""What the checks need to know of a robot: its shapes, and which joints move its arms."""

import math
from copy import copy
from functools import cache, cached_property
from statistics import fmean

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, invert
from manivid3d_description.hands import hands_of
from manivid3d_description.model import Robot
from manivid3d_description.surface import body_of

_TOOL_SIZE = 0.04  # metres from a tool's centre at which its turning is measured


class Chain:
    """Joint vectors hold radians and metres, in the order of `names`."""

    def __init__(self, robot: Robot, may_lack_hands: bool = False) -> None:
        """A robot that is to move must show its hands. One that only gets a plan need not."""
        self.body, self.names = body_of(robot), robot.joint_names
        if may_lack_hands:
            hands = [link for arm in robot.arms for link in robot.moved_with(arm.tool)]
            self.body = copy(self.body)
            self.body.is_tool = np.isin(self.body.names, hands)
        self.turns = [joint.kind == "revolute" for joint in robot.moving_joints if not joint.mimic]
        """Whether each joint is revolute."""
        self.arm: list[int] = np.flatnonzero(~hands_of(robot).finger_joints).tolist()
        """The joints that are checked, which are all but the fingers'."""

    @cached_property
    def moves(self) -> Array:
        """(joints, links): whether each joint moves each link."""
        zero = np.zeros(len(self.names))
        changes = [self.body.frames(step) - self.body.frames(zero) for step in np.eye(len(zero))]
        return np.asarray(np.abs(changes).max((2, 3)) > 1e-9)

    @cached_property
    def first(self) -> list[int]:
        """Each arm's first joint."""
        moves = self.moves[self.arm]
        return [j for i, j in enumerate(self.arm) if not (moves[:i] & moves[i]).any()]

    @cached_property
    def last(self) -> list[int]:
        """Each arm's last joint."""
        moves = self.moves[self.arm]
        return [j for i, j in enumerate(self.arm) if not (moves[i + 1 :] & moves[i]).any()]

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        """Each arm's last link, and (arms, 4, 6) homogeneous points around its load's far end."""
        frames, skin = self.body.frames(np.zeros(len(self.names))), self.body.skin
        ends, around = [], _TOOL_SIZE * np.vstack([np.eye(3), -np.eye(3)])
        for joint in self.last:
            link, carried = self.child(joint), self.moves[joint][skin.links]
            poses = (invert(frames[link]) @ frames)[skin.links[carried]]
            points = (
                np.einsum("nij,nj->ni", poses[:, :3, :3], skin.points[carried]) + poses[:, :3, 3]
            )
            reach = np.linalg.norm(points, axis=1)
            far = points[reach >= np.quantile(reach, 0.8)].mean(0) if len(points) else np.zeros(3)
            ends.append(np.vstack([(far + around).T, np.ones(len(around))]))
        return np.array([self.child(joint) for joint in self.last]), np.array(ends)

    def tools(self, joints: Array) -> Array:
        """(arms × 6, 3): points that ride with each arm's end, in the base frame."""
        links, points = self._ends
        return (
            np.asarray(self.body.frames(joints)[links, :3] @ points).swapaxes(1, 2).reshape(-1, 3)
        )

    def disagreement(self, first: Array, second: Array, joints: Array) -> float:
        """Metres between two `base_from_camera` where the arm works: at its tool, and below it."""
        tools = self.tools(joints)
        work = np.vstack([tools, tools * (1, 1, 0)])
        return float(np.linalg.norm(apply(first @ invert(second), work) - work, axis=1).mean())

    def tool_shift(self, joints: Array, other: Array) -> float:
        """Metres that the tool which moves most moves between two postures."""
        links, points = self._ends
        before, after = self.body.frames(np.array([joints, other])).take(links, 1)
        arms = ((after - before) @ points).tolist()
        return max(fmean(map(math.hypot, *shifts)) for shifts in arms)

    def swing(self, joints: Array, other: Array, link: int) -> Array:
        """(4, 4): how a link moves in the base frame between two postures."""
        return np.asarray(self.body.frames(other)[link] @ invert(self.body.frames(joints)[link]))

    def child(self, joint: int) -> int:
        """The first link that a joint moves."""
        return int(self.moves[joint].argmax())

    def amount(self, joint: int, value: float) -> str:
        return f"{np.degrees(value):.0f}°" if self.turns[joint] else f"{1e3 * value:.0f} mm"


@cache
def chain_of(robot: Robot) -> Chain:
    """One for each robot, so that what it works out is shared."""
    return Chain(robot)
