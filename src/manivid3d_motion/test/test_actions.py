"""Inverse kinematics and tool control, judged by forward kinematics."""

from dataclasses import replace

import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_core.transforms import angle_between, from_xyz_rpy
from manivid3d_description.inverse_kinematics import InverseKinematics
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import find_robot
from manivid3d_motion.actions import (
    ControlSettings,
    ToolAction,
    ToolControl,
    ToolState,
    control_for,
)
from manivid3d_motion.limits import MotionLimiter

ROBOT = find_robot("airbot-play")
SETTINGS = ControlSettings()
CONTROL, LIMITS = ToolControl(ROBOT, SETTINGS), MotionLimiter(ROBOT)
KINEMATICS = CONTROL.kinematics
LOW = np.append(ROBOT.workspace[0], (-SETTINGS.max_yaw, -1))
LOW[2] = 0.025  # the fingers reach 15 mm below the tool, and keep 10 mm from the table
HIGH = np.append(ROBOT.workspace[1], (SETTINGS.max_yaw, 1))
REACH = np.array([SETTINGS.step] * 3 + [SETTINGS.turn])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def within_limits(joints):
    return ((LIMITS.lower <= joints) & (joints <= LIMITS.upper)).all()


def test_inverse_undoes_forward(rng):
    true = np.clip(CONTROL.home + rng.uniform(-0.4, 0.4, (4, 50, 7)), LIMITS.lower, LIMITS.upper)
    goals, start = KINEMATICS.tool(true), true + rng.uniform(-0.1, 0.1, true.shape)
    solution = CONTROL.inverse.solve(goals, start)
    found = solution.joints
    assert solution.reached.tolist() == [[True] * 50] * 4
    np.testing.assert_allclose(KINEMATICS.tool(found), goals, atol=1e-4)
    np.testing.assert_allclose(found[..., :6], true[..., :6], atol=1e-3)
    np.testing.assert_array_equal(found[..., 6], np.clip(start, LIMITS.lower, LIMITS.upper)[..., 6])
    np.testing.assert_allclose(CONTROL.inverse.solve(goals[1, 2], start[1, 2]).joints, found[1, 2])


@pytest.mark.parametrize("joint", range(6))
def test_the_other_joints_make_up_for_one_at_its_limit(joint):
    start, beyond = CONTROL.home.copy(), CONTROL.home.copy()
    start[joint], beyond[joint] = LIMITS.upper[joint], LIMITS.upper[joint] + 0.05
    goal = KINEMATICS.tool(beyond)
    found = CONTROL.inverse.solve(goal, start).joints
    before, after = (
        np.hypot(np.linalg.norm((tool - goal)[:3, 3]), 0.1 * angle_between(tool, goal))
        for tool in KINEMATICS.tool(np.array([start, found]))
    )
    assert within_limits(found)
    assert after < before


def test_inverse_says_which_goals_it_missed_and_by_how_much():
    goals = np.tile(KINEMATICS.tool(CONTROL.home), (3, 1, 1))
    goals[1, 0, 3] += 2  # out of reach
    goals[2, :3, 1:3] *= -1  # half a turn away, where the orientation's error has no slope
    solution = CONTROL.inverse.solve(goals, np.tile(CONTROL.home, (3, 1)))
    goals[:] = 0  # The residuals, which are computed late, must not depend on the caller's array.
    assert solution.reached.tolist() == [True, False, False]
    assert 1.5 < solution.position_error[1] < 2
    assert solution.position_error[[0, 2]] == pytest.approx(0, abs=1e-6)
    assert solution.orientation_error[[0, 2]] == pytest.approx([0, np.pi], abs=1e-6)
    assert within_limits(solution.joints)


def test_inverse_allows_for_a_mimic_joints_multiplier():
    links = list(ROBOT.links)
    geared = replace(links[3].joint, mimic="joint2", multiplier=-3.0, offset=0.1)
    links[3] = replace(links[3], joint=geared)
    robot, start = replace(ROBOT, links=tuple(links)), np.delete(CONTROL.home, 2)
    goal = Kinematics(robot).tool(start - 0.05)
    assert InverseKinematics(robot).solve(goal, start).reached


def test_the_whole_workspace_is_reached_pointing_down(rng):
    states = rng.uniform(LOW, HIGH, (300, 5))
    joints = CONTROL.solve(states)
    tools = KINEMATICS.tool(joints)
    assert within_limits(joints)
    np.testing.assert_allclose(tools[:, :3, 3], states[:, :3], atol=1e-3)
    np.testing.assert_allclose(tools[:, 2, 2], -1, atol=1e-3)
    turns = angle_between(tools, KINEMATICS.tool(CONTROL.home))
    np.testing.assert_allclose(turns, np.abs(states[:, 3]), atol=0.02)
    np.testing.assert_allclose(CONTROL.tool_state(joints), states, atol=2e-3)


def test_an_action_is_a_clipped_increment_that_stops_at_the_workspace(rng):
    joints, actions = CONTROL.solve(rng.uniform(LOW, HIGH, (300, 5))), rng.normal(0, 1, (300, 5))
    expected = np.clip(actions, -1, 1)
    expected[:, :4] = CONTROL.tool_state(joints)[:, :4] + REACH * expected[:, :4]
    found = CONTROL.tool_state(CONTROL.targets(joints, actions))
    assert (np.clip(expected, LOW, HIGH) != expected).any(axis=0)[:4].all()
    np.testing.assert_allclose(found, np.clip(expected, LOW, HIGH), atol=1e-3)


def test_an_arm_outside_the_workspace_comes_back_a_step_at_a_time():
    outside = np.array([0.3, HIGH[1] + 3 * SETTINGS.step, 0.1, 0, 0])
    targets = CONTROL.targets(CONTROL.solve(outside), np.array([0, 1, 0, 0, 0]))
    np.testing.assert_allclose(
        CONTROL.tool_state(targets) - outside, (0, -SETTINGS.step, 0, 0, 0), atol=1e-4
    )


@pytest.mark.parametrize("joints", ["", "joint1"])
def test_a_resting_action_moves_no_joint_even_outside_the_workspace(joints):
    control, folded = control_for(ROBOT, ControlSettings(joints=joints)), np.zeros(7)
    resting = control.resting(control.tool_state(folded))
    assert control.targets(folded, resting).tolist() == folded.tolist()


def test_joint_actions_move_the_named_joints_and_draw_the_others_home():
    control = control_for(ROBOT, ControlSettings(joints="joint5,joint1", joint_step=0.1))
    joints = np.add(CONTROL.home, (0.3, 0.04, -0.5, 0, 0.2, 0, -0.02))
    moved = control.targets(joints, np.array([0.5, -3, -1])) - joints
    assert moved == pytest.approx([-0.1, -0.04, 0.1, 0, 0.05, 0, -0.016])
    assert control.resting(np.array([0.3, 0, 0.1, 0.2, 0.7])).tolist() == [0, 0, 0.7]


@pytest.mark.parametrize("lean", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("motion", [(0, 0.3, 0, 0), (0.2, 0, -0.3, 0), (0, 0, 0, 0.2), (0,) * 4])
def test_a_nudge_of_a_leaning_tool_moves_it_only_as_asked(lean, motion):
    control = control_for(ROBOT, ControlSettings(joints=ROBOT.joint_names[:6]))
    joints = np.add(CONTROL.home, (0.2, 0, 0, 0, lean, 0, 0))
    target = control.targets(joints, control.nudge(np.array([*motion, 1.0]), joints))
    before, after = KINEMATICS.forward(np.array([joints, target]))[:, ROBOT.tools[0]]
    *step, turn = REACH * motion
    assert after[:3, 3] - before[:3, 3] == pytest.approx(step, abs=5e-4)
    turned = from_xyz_rpy((0, 0, 0), (0, 0, turn)) @ before
    assert after[:3, :3] == pytest.approx(turned[:3, :3], abs=5e-3)


def test_a_reward_reads_a_joint_action_as_the_tools_motion():
    control = control_for(ROBOT, ControlSettings(joints="joint1", joint_step=0.05))
    radius = CONTROL.tool_state(CONTROL.home)[0]
    x, y = radius * (np.cos(0.05) - 1) / SETTINGS.step, radius * np.sin(0.05) / SETTINGS.step
    read = control.as_tool_action(np.array([1, -0.4]), CONTROL.home)
    assert read == pytest.approx([x, y, 0, 0.05 / SETTINGS.turn, -0.4], abs=2e-3)


@pytest.mark.parametrize("joints", ["joint9", "g2_left_joint", "joint1,joint1"])
def test_joints_that_cannot_be_steered_are_refused(joints):
    with pytest.raises(InputError, match=r"control\.joints"):
        control_for(ROBOT, ControlSettings(joints=joints))


def test_named_fields_are_views_of_each_arms_numbers():
    array = np.arange(20.0).reshape(2, 10)
    both, second = ToolState(array), ToolState(array, arm=1)
    assert both.position[1].tolist() == [[10, 11, 12], [15, 16, 17]]
    assert (second.yaw.tolist(), second.opening.tolist()) == ([8, 18], [9, 19])
    second.opening = -1
    assert array[0].tolist() == [0, 1, 2, 3, 4, 5, 6, 7, 8, -1]


def test_a_step_that_is_too_long_keeps_its_direction_and_the_other_fields():
    action = ToolAction(np.array([4.0, -2, 1, 3, 1, 0.5, 0, 0, 0, -1]))
    action.limit_step()
    assert action.array.tolist() == [1, -0.5, 0.25, 3, 1, 0.5, 0, 0, 0, -1]
