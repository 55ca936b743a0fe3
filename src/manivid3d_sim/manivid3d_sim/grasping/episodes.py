"""The scenes of `eval pick`: a thing among others, and the order that a person would give."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.registry import PICK
from manivid3d_core.transforms import apply, compose, from_xyz_rpy, invert
from manivid3d_description.inverse_kinematics import levelled
from manivid3d_description.layout import Layout
from manivid3d_description.model import Robot
from manivid3d_description.render import render_depth
from manivid3d_description.solids import Figure
from manivid3d_motion.actions import ToolControl
from manivid3d_motion.collision.checker import CollisionChecker
from manivid3d_motion.guard import GuardSettings
from manivid3d_policy.pick.gripper import jaws_of
from manivid3d_policy.pick.moves import Moves
from manivid3d_sim.batch import BatchSim, Camera
from manivid3d_sim.grasping.fit import fits
from manivid3d_sim.objects import spans
from manivid3d_sim.objects.convex import solid_all_over, vertices
from manivid3d_sim.objects.generator import generate
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.sensors.pointing import point_on
from manivid3d_sim.task import Placement, Start, State, Task
from manivid3d_sim.tasks.cube_lift import CubeLift

SCENE = "d435+l515+room+dynamics+delay+moving-camera"
"""`hard`, whose things this module stands itself."""
NEAR = 0.05
"""Metres from its place within which the target must rest."""

_OTHERS = 4
_TALL = 0.15  # metres
_TWINS = 0.25  # the share of the scenes that hold the target's twin
_GAP = 0.01  # metres between any two bodies
_TABLE = 0.15  # metres that every table reaches beyond the workspace
_CELL = 0.02  # metres between the places that are tested for reach
_REACHED = (
    (0.04, 0.1),
    (0.12, 0.5),
)  # metres of the tool's height, and radians that it may tilt there
_FARTHER = 0.08  # metres from the target to its place, at least
_PLACES = 300  # that are drawn, of which the first that will do is taken
_AT_REST = 0.02  # metres a second


class PickTask(Task):
    """One episode: the first thing is to rest at `place`, and the others are to stay."""

    name = PICK
    robot = CubeLift.robot
    seconds = 30.0
    props: tuple[Prop, ...] = ()
    tool_starts = CubeLift.tool_starts

    def __init__(self, layout: Layout | None, robot: Robot) -> None:
        super().__init__(layout, robot)
        self.place = np.full(3, np.inf)
        """(3,) in the base frame."""

    def arrange(
        self, things: Sequence[Prop], rng: np.random.Generator, around: float = _TABLE
    ) -> None:
        """Stand them anywhere in reach, within so many metres of the workspace."""
        robot, tool = self.robot_model, self._raised(rng.uniform(*self.tool_starts))
        control = ToolControl(robot, self.control)
        arm = Figure([link.collisions for link in solid_all_over(robot).links])
        solids = arm.place(control.kinematics.forward(control.solve(tool)))
        taken = [spans.spans(solids.kinds, solids.world_from_solid, solids.half_sizes)]
        named = [
            replace(thing, name=f"{k}-{thing.name}", delicate=True)
            for k, thing in enumerate(things)
        ]
        placed: dict[str, Placement] = {}
        for thing in named:
            pose = from_xyz_rpy(np.zeros(3), (0, 0, rng.uniform(*thing.yaw)))
            pose[2, 3] = self.layout.table.height - spans_of(thing, pose)[0, 0]
            # A small arm's reach may have no room left, and then a thing stands beside it.
            corners = np.add(robot.workspace, [[-_TABLE], [_TABLE]]) * (1, 1, 0)
            beside = rng.uniform(corners[0], corners[1], (_PLACES * bool(placed), 3))
            places = np.vstack([places_in_reach(robot, around, rng), beside])
            bodies = spans.moved(spans_of(thing, pose), places)
            if not (free := spans.gaps(bodies, np.concatenate(taken)) >= _GAP).any():
                raise InputError(f"there is no room for the {thing.name} in {robot.name}'s reach")
            placed[thing.name] = Placement(compose(np.eye(3), places[free.argmax()]) @ pose)
            taken.append(bodies[None, free.argmax()])
        self.props, self.added, self._start = (
            tuple(named[:1]),
            tuple(named[1:]),
            Start(tool, placed),
        )

    def draw(self, rng: np.random.Generator) -> Start:
        return self._start

    def achieved(self, state: State) -> Array:
        (target,) = state.props.values()
        is_there = np.hypot(*(target.point(target.prop.bounds.mean(0)) - self.place).T[:2]) < NEAR
        rests = np.linalg.norm(target.velocity, axis=1) < _AT_REST
        return np.asarray(is_there & rests & ~target.touched.any(1))

    def reward(self, state: State, action: Array) -> Array:
        return self.achieved(state).astype(float)


class Stock:
    """The things that scenes are drawn from: some `scans`, or else generated ones.

    A target fits the robot's gripper, and weighs under `payload` kilograms.
    """

    def __init__(self, robot: Robot, scans: Sequence[Prop] = (), payload: float = np.inf) -> None:
        self._scans, self._payload = scans, payload
        self._opening = jaws_of(robot).gripper.opening

    @cached_property
    def targets(self) -> list[Prop]:
        """Among the scans."""
        targets = list(filter(self._may_be_target, self._scans))
        if self._scans and not targets:
            raise InputError(
                f"no object is light enough, and fits {100 * self._opening:.1f} cm fingers"
            )
        return targets

    def draw(self, rng: np.random.Generator) -> list[Prop]:
        """The target, the tall thing, and the others."""
        target = self.target(rng)
        others = [self._any(rng, self._scans) for _ in range(_OTHERS)]
        if rng.random() < _TWINS:
            others[0] = target
        tall = [scan for scan in self._scans if _height(scan) > _TALL]
        while _height(thing := self._any(rng, tall)) <= _TALL:
            pass
        return [target, thing, *others]

    def target(self, rng: np.random.Generator) -> Prop:
        for _ in range(1000):
            thing = self._any(rng, self.targets)
            if self._scans or self._may_be_target(thing):
                return thing
        raise InputError(
            f"no generated thing fits the gripper, and weighs under {self._payload} kg"
        )

    def _may_be_target(self, thing: Prop) -> bool:
        return thing.mass < self._payload and fits(thing, self._opening)

    @staticmethod
    def _any(rng: np.random.Generator, scans: Sequence[Prop]) -> Prop:
        return scans[int(rng.integers(len(scans)))] if scans else generate(rng)


def places_in_reach(robot: Robot, around: float, rng: np.random.Generator) -> Array:
    """(N, 3) random places at z = 0 that the tool gets to, `around` its workspace."""
    cells = _cells_in_reach(robot, around)
    places = rng.choice(cells, _PLACES) + rng.uniform(-_CELL / 2, _CELL / 2, (_PLACES, 2))
    return np.asarray(np.insert(places, 2, 0, axis=1))


@cache
def _cells_in_reach(robot: Robot, around: float) -> Array:
    """(N, 2): where the tool can point down, both at the table and at the height of a lift."""
    moves, (low, high) = Moves(robot, GuardSettings(margin=2.0)), np.array(robot.workspace)
    x, y = (
        np.arange(low[axis] - around, high[axis] + around, _CELL) + _CELL / 2 for axis in (0, 1)
    )
    cells, home = np.stack(np.meshgrid(x, y), -1).reshape(-1, 2), np.array(robot.home)
    down, checker = levelled(moves.tool(home)), CollisionChecker(moves.model)
    headings = np.arctan2(cells[:, 1], cells[:, 0]) - np.arctan2(*moves.tool(home)[1::-1, 3])
    turns = from_xyz_rpy(np.zeros(3), np.outer(headings, (0, 0, 1)))[:, :3, :3] @ down
    good = np.ones(len(cells), bool)
    for height, tilt in _REACHED:
        joints, reached = moves.postures(compose(turns, np.insert(cells, 2, height, 1)), home, tilt)
        good &= reached & checker.free(joints)
    return np.asarray(cells[good])


def spans_of(thing: Prop, pose: Array) -> Array:
    if not thing.pieces:
        return spans.of_shapes(thing.shapes, pose)
    return spans.of_points(apply(pose, np.vstack([vertices(piece) for piece in thing.pieces])))


def give_order(
    sim: BatchSim, task: PickTask, rng: np.random.Generator, pixels: bool = True
) -> dict[str, Array]:
    """The `pick` and `place` of world 0, as pixels of its next frame; it sets the task's `place`.

    What the camera does not show is named by its point, as is everything without `pixels`.
    """
    (target,) = sim.state.props.values()
    middle = target.point(target.prop.bounds.mean(0))[0]
    # Holes come and go, but a stereo camera's shadows stay.
    has_depth = np.mean([sim.capture(0) > 0 for _ in range(5)], axis=0) > 0.5
    pixel, point = point_on(sim, 0, 0, has_depth) or (None, middle)
    places = places_in_reach(sim.robot, _TABLE, rng) + np.array([0, 0, task.layout.table.height])
    body = spans.moved(spans_of(target.prop, target.base_from_prop[0]), -middle * (1, 1, 0))
    others = np.array(list(map(spans_of, task.added, sim.state.others.base_from_thing[0])))
    room = spans.gaps(spans.moved(body, places * (1, 1, 0)), others).clip(None, _GAP)
    shown, is_bare = _pixels_of(sim, places, has_depth)
    is_apart = np.hypot(*(places - middle).T[:2]) > _FARTHER
    best = (room + is_bare + 2 * is_apart).argmax()
    task.place = places[best]
    pick = np.array(pixel if pixels and pixel else point)
    return {"pick": pick, "place": shown[best] if pixels and is_bare[best] else task.place}


def _pixels_of(sim: BatchSim, places: Array, has_depth: Array) -> tuple[Array, Array]:
    """The (N, 2) pixels of (N, 3) places on the table, and whether the table shows around each."""
    stage, pose, lens = sim.stages[0], sim.base_from_camera[0, Camera.RANDOM], sim.intrinsics(0)
    depth = np.empty(stage.sensor.shape, np.float32)
    render_depth(stage.around(sim.seen(0)), pose, lens, depth, stage.floor)
    u, v, z = lens @ apply(invert(pose), places).T
    pixels = np.rint([u / z, v / z]).astype(int).T
    around = pixels + 3 * np.mgrid[-1:2, -1:2].reshape(2, -1).T[:, None]
    inside = around.clip(0, np.subtract(depth.shape[::-1], 1))
    is_bare = np.abs((depth * has_depth)[inside[..., 1], inside[..., 0]] - z) < 0.03 * z
    return pixels, (is_bare & (inside == around).all(2)).all(0)


def _height(thing: Prop) -> float:
    return float(np.ptp(thing.bounds[:, 2]))
