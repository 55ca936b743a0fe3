"""The guard among things. Distances are judged by the shapes' own distance functions and MuJoCo."""

from itertools import pairwise

import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_core.transforms import apply
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import find_robot
from manivid3d_description.surface import body_of
from manivid3d_motion.actions import ControlSettings, ToolControl
from manivid3d_motion.guard import GuardSettings, MotionGuard
from manivid3d_motion.planning.route import route
from manivid3d_motion.scene_guard import OBSTACLE, TOUCHABLE, SceneGuard
from manivid3d_motion.surroundings import Surroundings
from manivid3d_sim.backends.self_contact import SelfContact

ROBOT = find_robot("airbot-play")
CONTROL = ToolControl(ROBOT, ControlSettings())
SETTINGS = GuardSettings()
TICK = 0.02


def at(x, y, z, opening=1.0):
    return CONTROL.solve(np.array([x, y, z, 0, opening]))


def post(x, y, radius=0.02, top=0.25):
    angle, z = np.meshgrid(np.arange(0, 2 * np.pi, 0.005 / radius), np.arange(0, top, 0.005))
    ring = x + radius * np.cos(angle), y + radius * np.sin(angle), z
    return np.stack(ring, -1).reshape(-1, 3).astype(np.float32)


def guard_at(joints, settings=SETTINGS, **seen):
    guard = MotionGuard(ROBOT, settings, scene=SceneGuard(ROBOT, settings))
    guard.reset([0], joints[None])
    guard.scene.see(Surroundings(**seen), joints)
    return guard


def gap(joints, points):
    return body_of(ROBOT).at(joints).distances(np.ascontiguousarray(points.T))[0].min()


def push(guard, way, ticks=3):
    return np.vstack([guard.plan(target[None], ticks, TICK)[0] for target in way])


def creep(guard, goal, steps=150):
    """Small steps, which come as near to a thing as the guard lets them."""
    for _ in range(steps):
        command = guard.commands[0]
        push(guard, [command + (goal - command).clip(-0.01, 0.01)], 2)
    return guard.commands[0].copy()


LEFT, RIGHT = at(0.3, 0.18, 0.1), at(0.3, -0.18, 0.1)
POST = post(0.3, 0.0)


def test_an_arm_stops_at_its_clearance_and_names_the_thing():
    guard = guard_at(LEFT, obstacles=POST)
    assert gap(creep(guard, RIGHT), POST) == pytest.approx(guard.scene.clearance + 0.002, abs=0.002)
    assert OBSTACLE in guard.obstacle()
    assert np.allclose(push(guard, [LEFT], 80)[-1], LEFT, atol=1e-6) and not guard.obstacle()


def test_a_thing_that_enters_the_way_stops_the_arm_within_its_limits():
    guard = guard_at(LEFT)
    before = push(guard, [RIGHT], 6)
    guard.scene.see(Surroundings(POST), before[-1])
    commands = np.vstack([before, push(guard, [RIGHT], 5)])
    assert not guard.moving[0] and gap(commands[-1], POST) > 0.02
    assert (
        np.abs(np.diff(commands, 2, axis=0)) <= guard.speed / SETTINGS.ramp * TICK**2 * 1.01
    ).all()


def test_an_arm_within_a_clearance_may_only_move_away():
    start = creep(guard_at(LEFT, obstacles=POST), RIGHT)
    nearer = POST + np.float32([0, 0.005, 0])
    guard, first = guard_at(start, obstacles=nearer), gap(start, nearer)
    assert 0 < first < guard.scene.clearance
    assert gap(creep(guard, RIGHT, 20), nearer) >= first - 1e-6
    assert np.allclose(push(guard, [LEFT], 80)[-1], LEFT, atol=1e-6)


def test_a_ghost_inside_the_hand_neither_holds_the_arm_nor_hides_a_thing():
    ghost = Kinematics(ROBOT).tool(LEFT)[:3, 3] + [0, 0, 0.09]
    assert gap(LEFT, np.float32([ghost])) < 0
    guard = guard_at(LEFT, obstacles=np.vstack([POST, ghost]))
    push(guard, [at(0.3, 0.18, 0.28)], 80)
    assert gap(guard.commands[0], np.float32([ghost])) > 0.05
    assert not guard.scene.allows(LEFT, RIGHT)


def test_fingers_do_not_open_into_a_thing_and_the_arm_still_rises():
    shut, wide = at(0.3, 0, 0.03, -1), at(0.3, 0, 0.03)
    thin = post(0.3, 0.045, 0.005, 0.035)
    assert gap(shut, thin) > 0.01 and gap(wide, thin) < 0
    guard = guard_at(shut, obstacles=thin)
    assert gap(push(guard, [wide], 40)[-1], thin) > 0.004 and OBSTACLE in guard.obstacle()
    assert np.allclose(push(guard, [at(0.3, 0, 0.12)], 80)[-1], at(0.3, 0, 0.12), atol=1e-6)


def test_fingers_that_grip_count_as_wide_as_they_are():
    high, low, thin = at(0.3, 0, 0.1, -1), at(0.3, 0, 0.03, -1), post(0.3, 0.045, 0.005, 0.035)
    scene = guard_at(high, obstacles=thin).scene
    assert scene.allows(high, low)
    scene.see(scene.surroundings, at(0.3, 0, 0.1))
    assert not scene.allows(high, low) and OBSTACLE in scene.reason(high, low)


def test_only_a_hand_and_its_load_may_touch_the_tasks_object():
    high, low = at(0.3, 0, 0.2), at(0.3, 0, 0.07)
    load = np.float32([[x, y, z] for x in (-0.02, 0.02) for y in (-0.02, 0.02) for z in (0, 0.06)])
    peg = post(0.3, 0, 0.005, 0.04)
    assert guard_at(high, obstacles=peg).scene.allows(high, low)
    assert "carried" in guard_at(high, obstacles=peg, loads=(load,)).scene.reason(high, low)
    assert guard_at(high, touchable=post(0.3, 0, top=0.12), loads=(load,)).scene.allows(high, low)
    assert TOUCHABLE in guard_at(LEFT, touchable=post(0.15, 0, top=0.5)).scene.reason(LEFT, RIGHT)


def test_no_target_takes_the_arm_into_itself():
    settings, touches = GuardSettings(margin=2, table=-2), SelfContact(ROBOT)
    guard = guard_at(CONTROL.home, settings)
    goals = np.random.default_rng(0).uniform(guard.lower, guard.upper, (300, 7))
    goals = goals[touches(goals)][:3]
    assert len(goals) == 3
    for goal in goals:
        guard.reset([0], CONTROL.home[None])
        commands = np.vstack([push(guard, [goal], 150), creep(guard, goal, 40)])
        assert not touches(commands).any() and np.abs(commands[-1] - CONTROL.home).max() > 0.3


@pytest.mark.parametrize("kind", ["obstacles", "touchable"])
def test_a_route_backs_out_and_goes_round(kind):
    start = creep(guard_at(LEFT, obstacles=POST), RIGHT)
    nearer, goal = POST + np.float32([0, 0.004, 0]), at(0.3, -0.18, 0.1, -1)
    guard = guard_at(start, **{kind: nearer})
    way = route(guard.scene, start, goal)
    assert way and (way.corners[0] == start).all() and (way.corners[-1] == goal).all()
    for _, corner in pairwise(way.corners):
        commands = push(guard, [corner], 100)
        assert np.allclose(commands[-1], corner, atol=1e-6)
        assert min(gap(joints, nearer) for joints in commands[::10]) >= gap(start, nearer) - 1e-4


def test_a_route_says_why_there_is_none():
    way = route(guard_at(LEFT, obstacles=post(0.3, -0.18)).scene, LEFT, RIGHT)
    assert (
        not way and not len(way.corners) and "at the goal" in way.reason and OBSTACLE in way.reason
    )


def test_two_arms_each_carry_their_own_load():
    robot = find_robot("dual-panda")
    scene, home = SceneGuard(robot, SETTINGS), np.array(robot.home)
    control, rod = ToolControl(robot, ControlSettings()), np.float32([[0, 0, 0], [0, 0, 0.1]])
    lower = control.targets(home, np.array([0, 0, -1, 0, 1] * 2))
    below = apply(Kinematics(robot).tool(home, 1), np.float32([[0, 0, 0.12]]))
    for loads, allowed in (((rod, rod[:0]), True), ((rod[:0], rod), False)):
        scene.see(Surroundings(below, loads=loads), home)
        assert scene.allows(home, lower) == allowed
    with pytest.raises(InputError, match="room for 2 loads"):
        scene.see(Surroundings(loads=(rod,) * 3), home)
