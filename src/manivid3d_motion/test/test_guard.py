"""The guard against the shapes' exact lowest points, which it never computes itself."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from manivid3d_core.errors import InputError
from manivid3d_description.distance import signed_distance
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import find_robot
from manivid3d_description.solids import BOX, Figure
from manivid3d_motion.actions import ControlSettings, ToolControl
from manivid3d_motion.guard import GuardSettings, MotionGuard
from manivid3d_motion.limits import MotionLimiter

ROBOT = find_robot("airbot-play")
CONTROL, RATED = ToolControl(ROBOT, ControlSettings()), MotionLimiter(ROBOT)
HOME = np.array(ROBOT.home)
ROOMY = (-2.0, -2.0, -2.0, 2.0, 2.0, 2.0)
VARIANTS = [
    GuardSettings(),
    GuardSettings(workspace=ROOMY),
    GuardSettings(speed=1, ramp=0.4, smoothing=0, table=0.03, workspace=ROOMY),
    GuardSettings(speed=1, ramp=0.02, margin=0.02),
]


@cache
def guard_for(variant, worlds):
    return MotionGuard(ROBOT, variant, worlds)


def lowest(joints):
    """(...,): the height of the lowest point of any moving shape."""
    frames, heights = CONTROL.kinematics.forward(joints), []
    for index, link in enumerate(ROBOT.links[1:], 1):
        for shape in link.visuals + link.collisions:
            row = frames[..., index, 2, :] @ shape.link_from_shape
            x, y, z = np.moveaxis(np.abs(row[..., :3]) * shape.half_size, -1, 0)
            heights.append(row[..., 3] - z - (x + y if shape.kind == "box" else np.hypot(x, y)))
    return np.min(heights, axis=0)


def assert_within_limits(variant, path, ticks):
    """`path` is (B, T + 1, joints), starting at rest, and `ticks` is (T,) seconds."""
    speed = RATED.speed * np.append([variant.speed] * 6, 1)
    velocity = np.diff(path, axis=1) / ticks[:, None]
    change = (
        np.diff(velocity, axis=1, prepend=0) / ((ticks + np.append(0, ticks[:-1])) / 2)[:, None]
    )
    assert (np.abs(velocity) <= speed + 1e-9).all()
    assert (np.abs(change) <= speed / variant.ramp + 1e-6)[..., :-1].all()
    assert ((path >= RATED.lower - 1e-12) & (path <= RATED.upper + 1e-12)).all()
    dense = np.concatenate([path, (path[:, 1:] + path[:, :-1]) / 2], axis=1)  # between ticks too
    assert lowest(dense).min() >= variant.table + variant.clearance - 1e-9
    grown = np.add(ROBOT.workspace, [[-variant.margin], [variant.margin]])
    low, high = np.reshape(variant.workspace, (2, 3)) if variant.workspace else grown
    tool = CONTROL.kinematics.tool(dense)[..., :3, 3]
    assert ((tool >= low - 1e-9) & (tool <= high + 1e-9)).all()


def drive(guard, start, moves):
    guard.reset(range(len(start)), start)
    path, ticks = [start[:, None]], []
    for targets, count, seconds, pace in moves:
        path.append(guard.plan(targets, count, seconds, pace))
        ticks += [seconds] * count
    return np.concatenate(path, axis=1), np.array(ticks)


NUMBERS = st.floats(-4, 4) | st.floats(allow_nan=False, allow_infinity=False)
MOVES = st.tuples(
    st.lists(NUMBERS, min_size=7, max_size=7).map(lambda values: np.array([values])),
    st.integers(1, 40),
    st.floats(0.001, 0.1),
    st.sampled_from([1.0, 1.0, 0.3, 0.0]),
)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(VARIANTS), st.lists(MOVES, min_size=1, max_size=10))
def test_no_sequence_of_commands_breaks_a_limit(variant, moves):
    assert_within_limits(variant, *drive(guard_for(variant, 1), HOME[None], moves))


@pytest.mark.parametrize("variant", VARIANTS)
def test_arms_that_are_flung_at_the_table_stop_just_short_of_it(variant):
    rng, worlds = np.random.default_rng(0), 32
    pool = HOME + rng.normal(0, 0.5, (3000, 7))
    beneath = pool[lowest(pool) < -0.05]
    moves = [
        (
            rng.choice(beneath if i % 3 else pool, worlds),
            rng.integers(5, 30),
            rng.uniform(0.005, 0.05),
            1,
        )
        for i in range(18)
    ]
    path, ticks = drive(guard_for(variant, worlds), np.tile(HOME, (worlds, 1)), moves)
    assert_within_limits(variant, path, ticks)
    assert lowest(path).min() < variant.table + variant.clearance + 0.001


def test_policy_steps_become_an_even_motion_down_to_a_grasp():
    guard, heights = MotionGuard(ROBOT, GuardSettings()), []
    for _ in range(10):
        targets = CONTROL.targets(guard.commands, np.array([[0, 0, -1.0, 0, 1]]))
        heights += list(CONTROL.tool_state(guard.plan(targets, 10, 0.01)[0])[:, 2])
        assert guard.obstacle() is None
    cruising = np.array(heights[10:])
    speeds = -np.diff(cruising[cruising > 0.04]) / 0.01
    asked = CONTROL.settings.step * CONTROL.settings.rate
    assert 0.6 * asked < speeds.min() < speeds.max() < 1.1 * asked
    assert lowest(guard.commands[0]) == pytest.approx(0.01, abs=3e-4)


@pytest.mark.parametrize("name", ["airbot-play", "ur5e-2f85", "ur5e-allegro", "panda-allegro"])
def test_a_tool_that_is_pushed_down_slides_along_above_the_table(name):
    robot = find_robot(name)
    control, guard = ToolControl(robot, ControlSettings()), MotionGuard(robot, GuardSettings())
    for way in [0] * 12 + [0.5] * 6:
        guard.plan(control.targets(guard.commands, np.array([[0, way, -1.0, 0, 1]])), 5, 0.02)
    _, y, z = control.tool_state(guard.commands[0])[:3]
    assert y - control.tool_state(control.home)[1] > 0.06
    assert z == pytest.approx(control.boxes[0, 0, 2], abs=5e-4)


def test_a_blocked_arm_says_why_and_its_gripper_still_moves():
    guard = MotionGuard(ROBOT, GuardSettings())
    guard.plan(CONTROL.solve(np.array([[0.3, 0, -0.05, 0, -1]])), 100, 0.02)
    assert (guard.obstacle(), guard.commands[0, -1]) == ("the table", pytest.approx(0))
    np.testing.assert_allclose(guard.plan(HOME[None], 100, 0.02)[0, -1], HOME, atol=1e-8)


def test_braking_takes_the_ramp_and_keeps_the_gripper():
    guard = MotionGuard(ROBOT, GuardSettings())
    grip = guard.plan(np.append(HOME[:-2], [3, 0])[None], 20, 0.01)[0, -1, -1]
    guard.brake(7, 0.01)
    assert guard.moving[0]
    guard.brake(2, 0.01)
    assert not guard.moving[0] and guard.commands[0, -1] == grip


def test_an_arm_that_starts_in_the_table_may_only_rise():
    guard, sunk = (
        MotionGuard(ROBOT, GuardSettings()),
        CONTROL.solve(np.array([[0.3, 0, 0.0, 0, 1]])),
    )
    guard.reset([0], sunk)
    deeper = CONTROL.solve(np.array([[0.3, 0, -0.03, 0, 1]]))
    np.testing.assert_array_equal(guard.plan(deeper, 20, 0.02)[:, -1], sunk)
    np.testing.assert_allclose(guard.plan(HOME[None], 100, 0.02)[0, -1], HOME, atol=1e-8)


@pytest.mark.parametrize("name", ["ur5e-allegro", "dual-panda"])
def test_a_hand_keeps_to_its_synergy_and_its_speeds_whatever_it_is_sent(name):
    robot, rng = find_robot(name), np.random.default_rng(0)
    grip, home = robot.arms[-1].grip, np.tile(robot.home, (8, 1))
    hand = [robot.joint_names.index(finger.joint) for finger in grip]
    shut, opened = np.array([(finger.shut, finger.open) for finger in grip]).T
    moves = [(home.copy(), 20, 0.02, 1) for _ in range(6)]
    for (targets, *_), spread in zip(moves, (0.5, 1, 3, 1e300, 1, 0), strict=True):
        targets[:, hand] = shut + spread * rng.uniform(-1, 1, (8, 16))
    fingers = drive(MotionGuard(robot, GuardSettings(), 8), home, moves * 2)[0][..., hand]
    share = (fingers[..., 1:2] - shut[1]) / (opened[1] - shut[1])
    np.testing.assert_allclose(fingers, shut + share * (opened - shut), atol=1e-9)
    assert (share.min(), share.max()) == pytest.approx((0, 1), abs=1e-9)
    assert (
        np.abs(np.diff(fingers, axis=1)) <= 0.02 * MotionLimiter(robot).speed[hand] + 1e-9
    ).all()


def between_the_pandas(robot, poses):
    """The least distance from points on the taker's shapes to the giver's shapes, in any pose."""
    figure = Figure([link.visuals + link.collisions for link in robot.links])
    givers = np.array([robot.links[owner].name.startswith("giver") for owner in figure.owners])
    cube = np.indices((5, 5, 5)).reshape(3, -1) / 2 - 1
    ball, least = cube / np.maximum(np.linalg.norm(cube, axis=0), 1), np.inf
    for frames in Kinematics(robot).forward(poses):
        solids = figure.place(frames)
        taker = solids.only(~givers)
        local = (
            np.where(taker.kinds[:, None, None] == BOX, cube, ball) * taker.half_sizes[..., None]
        )
        points = taker.world_from_solid[:, :3, :3] @ local + taker.world_from_solid[:, :3, 3:]
        gaps = signed_distance(solids.only(givers), np.hstack(points, dtype=np.float32))
        least = min(least, gaps.min())
    return least


@pytest.mark.parametrize("variant", [GuardSettings(), GuardSettings(speed=1, ramp=0.3, margin=2)])
def test_two_arms_cannot_be_brought_to_meet_and_can_part_again(variant):
    robot, rng, worlds = find_robot("dual-panda"), np.random.default_rng(0), 8
    control, guard = ToolControl(robot, ControlSettings()), MotionGuard(robot, variant, worlds)
    home = np.tile(robot.home, (worlds, 1))

    def one_spot():
        tool = rng.uniform((0.4, -0.05, 0.15, -1, -1), (0.6, 0.05, 0.3, 1, 1), (worlds, 5))
        return control.solve(np.tile(tool, 2))

    targets = one_spot()
    assert between_the_pandas(robot, targets) < 0
    path = drive(guard, home, [(targets, 100, 0.02, 1)])[0]
    assert {guard.obstacle(world) for world in range(worlds)} == {"the other arm"}
    assert 0 < between_the_pandas(robot, path[:, -1]) < 0.03
    np.testing.assert_allclose(guard.plan(home, 150, 0.02)[:, -1], home, atol=1e-6)
    flung = [
        (one_spot() + rng.normal(0, 0.1 * (i % 4), home.shape), 8, rng.uniform(0.01, 0.1), 1)
        for i in range(8)
    ]
    assert between_the_pandas(robot, np.concatenate(drive(guard, home, flung)[0])) > 0


def test_bad_input_is_refused_and_changes_nothing():
    guard = MotionGuard(ROBOT, GuardSettings())
    for targets, seconds in ((HOME[None] * np.nan, 0.01), (HOME, 0.01), (HOME[None], np.nan)):
        with pytest.raises(InputError):
            guard.plan(targets, 1, seconds)
    np.testing.assert_array_equal(guard.commands[0], HOME)
    with pytest.raises(InputError, match="lowest x, y and z"):
        GuardSettings.parse({"workspace": (1, 0, 0, 0, 1, 1)})
