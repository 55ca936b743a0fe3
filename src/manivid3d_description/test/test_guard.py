"""The guard against the shapes' exact lowest points, which it never computes itself."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from manivid3d_core.errors import InputError
from manivid3d_description.control import ControlSettings, ToolControl
from manivid3d_description.guard import GuardSettings, MotionGuard
from manivid3d_description.limits import MotionLimiter
from manivid3d_description.model import find_robot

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
    assert lowest(dense).min() >= variant.table - 1e-9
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
    assert lowest(path).min() < variant.table + 0.001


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
    assert heights[-1] == pytest.approx(0.017, abs=3e-4)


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


def test_bad_input_is_refused_and_changes_nothing():
    guard = MotionGuard(ROBOT, GuardSettings())
    for targets, seconds in ((HOME[None] * np.nan, 0.01), (HOME, 0.01), (HOME[None], np.nan)):
        with pytest.raises(InputError):
            guard.plan(targets, 1, seconds)
    np.testing.assert_array_equal(guard.commands[0], HOME)
    with pytest.raises(InputError, match="lowest x, y and z"):
        GuardSettings.parse({"workspace": (1, 0, 0, 0, 1, 1)})
