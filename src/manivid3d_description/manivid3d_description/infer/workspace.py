"""Where a maker's arm works: a box over the table, a home pose in it, and the camera's distance."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.transforms import apply, compose, from_xyz_rpy, invert
from manivid3d_description.grips import Grips
from manivid3d_description.hulls import NORMALS, points_on
from manivid3d_description.infer.collisions import part_points
from manivid3d_description.infer.dynamics import random_postures
from manivid3d_description.inverse_kinematics import InverseKinematics, levelled, pointing_down
from manivid3d_description.kinematics import REVOLUTE, Kinematics
from manivid3d_description.meshes import as_vector
from manivid3d_description.model import Robot

# The shipped AIRBOT's box, in shares of its reach.
_NEAR = 0.213
_LENGTH = 0.326
_WIDTH = 0.452
_HEIGHT = 0.213
_FLOOR = 0.012  # metres: the tool's lowest, for a small object. The guard may raise it
_LEAST_TOP = 0.16  # metres that the tasks need of any arm, since their heights are not scaled
_SHIFTS = (0.0, 0.05, 0.1, 0.15, 0.2, 0.3)  # shares of the reach by which a box may move outwards
_SIZES = (1.0, 0.9, 0.8, 0.65, 0.5)  # factors by which it may shrink, if no shift helps
_FACINGS = (0.0, np.pi / 2, -np.pi / 2, np.pi)  # radians from +x to the box
_SWING = 0.8  # radians that the first joint turns each way to the box's near corners
_YAW = 0.9  # radians each way that actions may turn the tool by default
_INNER = 0.66  # the share of the box's length and width, where objects lie, that needs that yaw
_HOME_HEIGHT = 0.85  # as a share of the box's top: over the objects
_GRASP_HEIGHT = 0.04  # metres up to which even a five-joint arm must point straight down
_UPRIGHT = 0.03  # radians of tilt that count as none
_MOST_TILT = 1.0  # radians, higher up

_SEEDS = 100  # random postures from which homes are sought
_ROUNDS = 12  # of drawing them towards the middle of the ranges, and back to the goal
_FOLDED = 0.03  # the share of the reach by which a folded wrist's hand is behind its forearm's end
_FOLD_COST = 0.2  # less than that of a low elbow
_HOMES = 6  # of the best that are tried for each box
_HEADING_STEP = np.pi / 12  # radians; rounding to it undoes the scatter of the pads' points
_PART_POINTS = 200  # on each rigid part, for the test of collisions
_APART = 3  # joints between two parts that are tested; nearer ones nest in each other
_CLEARANCE = 0.01  # metres between two parts, and from the table

CAMERA_REACHES = 1.13  # the camera's distance, in reaches, as for the shipped AIRBOT
CAMERA_HEIGHTS = 1.8  # and in heights of the arm at home, so that a tall arm is in view
_NEAREST_CAMERA = 0.6  # metres; depth cameras see nothing much nearer than half of this


def reach(robot: Robot) -> float:
    """The greatest level distance, in metres, from the first joint to the tool."""
    kinematics, chain = Kinematics(robot), robot.chain(robot.arms[0].tool)
    postures = random_postures(robot, _SEEDS)
    centre = kinematics.forward(postures[0])[chain[0], :2, 3]
    best, trials = 0.0, postures
    for slot in [*kinematics.tree[2][chain]] * 4:  # Each joint in turn goes where it is best.
        distances = np.linalg.norm(kinematics.tool(trials)[:, :2, 3] - centre, axis=1)
        best, trials = distances.max(), np.tile(trials[distances.argmax()], (_SEEDS, 1))
        trials[1:, slot] = postures[1:, slot]
    return float(best)


def with_workspace(robot: Robot) -> Robot:
    """`robot`, from `with_dynamics`, with a home, a workspace and a camera's distance.

    Those that it has are kept. An empty home, a box with no size and a distance of 0 are none.
    """
    (arm,) = robot.arms
    search = _Search(robot)
    home, box = np.array(robot.home), np.array(arm.workspace)
    if not np.ptp(box, axis=0).any():
        home, box = search.home_and_box()
    elif not len(home):
        home = search.home_in(box)
    height = search.kinematics.forward(home)[:, 2, 3].max()
    distance = max(CAMERA_REACHES * search.reach, CAMERA_HEIGHTS * height, _NEAREST_CAMERA)
    return replace(
        robot,
        arms=(replace(arm, workspace=(as_vector(box[0]), as_vector(box[1]))),),
        home=tuple(home.tolist()),
        camera_distance=robot.camera_distance or round(float(distance), 2),
    )


class _Search:
    """Boxes are (2, 3): the lowest and the highest corner."""

    def __init__(self, robot: Robot) -> None:
        self.kinematics, self.reach = Kinematics(robot), reach(robot)
        self._robot, self._inverse = robot, InverseKinematics(robot)
        self._chain = robot.chain(robot.arms[0].tool)
        _, kinds, slots, _, _, _ = self.kinematics.tree
        self._slots, self._turning = slots[self._chain], kinds[self._chain] == REVOLUTE
        self._lower, self._upper = np.array([(d.lower, d.upper) for d in robot.drives.values()]).T
        rest = Grips(robot).opened(np.clip(0, self._lower, self._upper), np.ones(1))
        self._seeds = np.tile(rest, (_SEEDS, 1))
        self._seeds[:, self._slots] = random_postures(robot, _SEEDS)[:, self._slots]
        self._middle = (self._lower + self._upper)[self._slots] / 2
        self._at_rest = self.kinematics.forward(rest)
        self._centre = self._at_rest[self._chain[0], :3, 3] * (1, 1, 0)
        self._parts = {}
        for order, part in enumerate([0, *self._chain]):
            points = part_points(robot, part, invert(self._at_rest[part]) @ self._at_rest)
            if len(points):
                few = points[:: len(points) // _PART_POINTS + 1]
                self._parts[order] = part, few, (points @ NORMALS.T).max(0)
        # Parts that always seem to touch are concave, or are drawn one inside the other.
        frames = self.kinematics.forward(self._seeds[:: _SEEDS // 20])
        pairs = [(a, b) for a, b in combinations(self._parts, 2) if b - a >= _APART]
        self._pairs = [pair for pair in pairs if self._gaps(frames, *pair).max() > _CLEARANCE]

    def _boxes(self) -> Iterator[Array]:
        """The best first: ahead along +x, as large and as near as the shipped AIRBOT's."""
        facings = sorted(_FACINGS, key=self._cramp)
        return (self._box(*choice) for choice in product(facings, _SIZES, _SHIFTS))

    def _box(self, facing: float, size: float, shift: float) -> Array:
        near, side = _NEAR + shift, size * _WIDTH / 2
        box = self.reach * np.array([(near, -side, 0), (near + size * _LENGTH, side, 0)])
        box[:, 2] = _FLOOR, max(size * _HEIGHT * self.reach, _LEAST_TOP)
        turned = apply(from_xyz_rpy(self._centre, (0, 0, facing)), box)
        return np.asarray(np.sort(turned, axis=0).round(3) + 0.0)

    def _cramp(self, facing: float) -> tuple[float, float]:
        """The swing that the first joint lacks to work on that side, then the home's cost there."""
        home, first = next(self._homes(self._box(facing, 1, _SHIFTS[1])), None), self._slots[0]
        if home is None:
            return np.inf, 0.0
        room = min(home[first] - self._lower[first], self._upper[first] - home[first])
        lack = max(_SWING - room, 0) if self._turning[0] else 0.0
        return lack, float(self._costs(home[None])[0]) if facing else -np.inf

    def home_in(self, box: Array) -> Array:
        """For a user's box, which need not be wholly in reach: `check` reports that for a task."""
        homes = list(self._homes(box))
        if not homes:
            raise InputError(
                f"{self._robot.name} cannot point its tool down in the middle of its `workspace`; "
                "correct that, or state `home`, in the robot's YAML"
            )
        return next((home for home in homes if self._serves(home, box)), homes[0])

    def home_and_box(self) -> tuple[Array, Array]:
        """The best box that the arm can work all over, and the best home for it."""
        for box in self._boxes():
            for home in [np.array(self._robot.home)] if self._robot.home else self._homes(box):
                if self._serves(home, box):
                    return home, box
        raise InputError(
            f"found no home and workspace in which {self._robot.name}, standing on a table, can "
            f"point its tool down and turn it by ±{_YAW} rad; that takes five joints or more. "
            "State both `home` and `workspace` in the robot's YAML"
        )

    def _homes(self, box: Array) -> Iterator[Array]:
        """Postures over the box, the best first: with the fingers closing along y, then x."""
        place = (*box.mean(0)[:2], box[0, 2] + _HOME_HEIGHT * (box[1, 2] - box[0, 2]))
        for crosswise in (0, np.pi / 2):
            headings = self._closing() + np.pi / 2 + crosswise + np.pi * (np.arange(_SEEDS) % 2)
            goals, joints = compose(pointing_down(headings), place), self._seeds.copy()
            for done in range(_ROUNDS):
                away = joints[:, self._slots] - self._middle
                away = np.where(self._turning, (away + np.pi) % (2 * np.pi) - np.pi, away)
                joints[:, self._slots] = self._middle + away * (0.8 if done < _ROUNDS - 2 else 1)
                solution = self._inverse.solve(goals, joints)
                joints = solution.joints
            joints = joints[solution.reached & (solution.orientation_error < _MOST_TILT)]
            if len(joints):
                joints = joints[np.argsort(self._costs(joints))]
                _, distinct = np.unique(np.round(joints / 0.2), axis=0, return_index=True)
                yield from joints[np.sort(distinct)[:_HOMES]].round(4) + 0.0

    def _closing(self) -> float:
        """Radians from the tool's x to the line between the pads."""
        robot, ends = self._robot, []
        tool_from_link = invert(self._at_rest[robot.tools[0]]) @ self._at_rest
        for finger in (robot.fingers[0], robot.fingers[-1]):
            links = map(robot.link_index, robot.carried_by(finger))
            pads = [apply(tool_from_link[i], points_on(robot.links[i].collisions)) for i in links]
            ends.append(np.vstack(pads).mean(0))
        x, y, _ = ends[1] - ends[0]
        return float(np.round(np.arctan2(y, x) / _HEADING_STEP) * _HEADING_STEP)

    def _costs(self, joints: Array) -> Array:
        """(N,): low for a high elbow, an open wrist, and joints near the middle of their ranges."""
        frames = self.kinematics.forward(joints)
        heights = frames[:, self._chain, 2, 3].sum(1) / self.reach
        # An offset wrist can fold back under the forearm, where the hand has little room.
        out = np.linalg.norm(frames[..., :2, 3][:, self._chain[-3:]] - self._centre[:2], axis=-1)
        folded = out[:, 0] - out[:, -1] > _FOLDED * self.reach
        away = joints[:, self._slots] - self._middle
        shares = 2 * away / (self._upper - self._lower)[self._slots]
        # Mirror images would tie, and then rounding would choose another on each machine.
        lean = 1e-3 * away @ 0.5 ** np.arange(len(self._slots))
        return np.asarray(
            (0.01 * away**2 + 0.3 * shares**4).sum(1) + _FOLD_COST * folded - heights - lean
        )

    def _serves(self, home: Array, box: Array) -> bool:
        """Whether the tool gets from `home` all over the box, turning, and touches nothing."""
        heights = (box[0, 2], _GRASP_HEIGHT + box[0, 2] - _FLOOR, box[1, 2])
        states = np.array(list(product((-1, 0, 1), (-1, 0, 1), heights, (-_YAW, 0, _YAW))))
        states[:, :2] *= np.where(states[:, 3:], _INNER, 1) * np.ptp(box, axis=0)[:2] / 2
        states[:, :2] += box.mean(0)[:2]
        turns = from_xyz_rpy(states[:, :3], states[:, 3:] * (0, 0, 1))
        goals = turns @ compose(levelled(self.kinematics.tool(home)), (0, 0, 0))
        # `ToolControl.solve` makes the same two attempts.
        near = self._inverse.solve(goals, np.tile(home, (len(goals), 1))).joints
        solution = self._inverse.solve(goals, near)
        allowed = np.where(states[:, 2] < box[1, 2], _UPRIGHT, _MOST_TILT)
        if not (solution.reached & (solution.orientation_error < allowed)).all():
            return False
        frames = self.kinematics.forward(np.vstack([home, solution.joints]))
        for order, (part, points, _) in self._parts.items():
            lowest = (frames[:, part, 2, :3] @ points.T + frames[:, part, 2, 3:]).min()
            if 1 < order < len(self._chain) and lowest < _CLEARANCE:
                return False
        return all(self._gaps(frames, *pair).min() > _CLEARANCE for pair in self._pairs)

    def _gaps(self, frames: Array, first: int, second: int) -> Array:
        """(N,): about the metres between two parts, for (N, links, 4, 4) `base_from_link`."""
        gaps = np.full(len(frames), np.inf)
        for a, b in ((first, second), (second, first)):
            (outer, _, offsets), (inner, points, _) = self._parts[a], self._parts[b]
            planes = NORMALS @ (invert(frames[:, outer]) @ frames[:, inner])[:, :3]
            beyond = planes[..., :3] @ points.T + planes[..., 3:] - offsets[:, None]
            gaps = np.minimum(gaps, beyond.max(1).min(1))
        return gaps
