"""Steering round things, for a scripted actor that is shown their true points. MuJoCo judges."""

import numpy as np
import pytest

from manivid3d_description.layout import Layout
from manivid3d_motion.actions import OPEN, SHUT, ToolState, control_for, resting_action
from manivid3d_motion.scene_guard import SceneGuard
from manivid3d_motion.surroundings import Surroundings
from manivid3d_policy.steering.forecast import forecast
from manivid3d_policy.steering.handling import Handling
from manivid3d_policy.steering.pilot import Pilot
from manivid3d_policy.steering.sliding import slide
from manivid3d_policy.supervision.probing import Probe
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.task import find_task
from manivid3d_sim.tasks.reach import Reach


class Across(Reach):
    seconds = 6.0
    tool_starts = ((0.3, -0.14, 0.1, 0, OPEN),) * 2


def can_points(x, y, radius, height):
    angles, heights = np.meshgrid(np.arange(0, 2 * np.pi, 0.1), np.arange(height, 0, -0.005))
    wall = np.stack([radius * np.cos(angles), radius * np.sin(angles), heights], -1)
    top = [wall[0] * (share, share, 1) for share in np.arange(0, 1, 0.15)]
    return np.vstack([*wall, *top]) + np.array([x, y, 0])


def play(cans, sees=True, **control):
    """Cans are (x, y, radius, height). The actor heads straight for its goal."""
    others = {
        f"can{i}": {"like": "can", "size": (2 * r, 2 * r, h), "x": x, "y": y, "mass": 0.05}
        for i, (x, y, r, h) in enumerate(cans)
    }
    task = Across(Layout.parse({"objects": {"cube": {"x": 0.3, "y": 0.12}}, "others": others}))
    sim = BatchSim(task, 1, control=task.control.updated(control), strict=True, threads=1)
    sim.reset([0], [np.random.default_rng(0)])
    points = np.vstack([can_points(*can) for can in cans]).astype(np.float32)
    pilot, goal = (
        Pilot(sim.control, SceneGuard(sim.robot, sim.control.settings.guard)),
        np.array([0.3, 0.12, 0.06, 0, OPEN]),
    )

    def actor(tool, _):
        return sim.control.action_towards(goal, tool, 0.7)

    action = resting_action(sim.state.tool[0])
    while not (sim.success[0] or sim.out_of_time[0]):
        tool, joints = sim.state.tool[0], sim.state.joints[0]
        pilot.see(Surroundings(points[: sees * len(points)]), tool, joints, action)
        wanted = pilot.detour(
            lambda *told: forecast(actor, sim.control, *told, False, np.empty((0, 3)))
        )
        if wanted is None:
            wanted = pilot.follow(actor(*pilot.believed(tool, action)))
        if (action := pilot.amended(wanted)) is None:
            action = resting_action(tool)
        sim.step(action[None])
    return sim, pilot


@pytest.mark.parametrize("height", [0.12, 0.25], ids=["over", "round"])
def test_the_hand_passes_a_can_that_it_would_have_struck(height):
    cans = [(0.3, 0.0, 0.025, height)]
    assert play(cans, sees=False)[0].touched_other[0]
    sim, _ = play(cans)
    assert sim.success[0] and not sim.touched_other[0]


def test_the_hand_turns_to_fit_beside_a_can_or_else_says_what_blocks_it():
    cans = [(0.3, 0.19, 0.025, 0.16)]
    sim, _ = play(cans)
    assert sim.success[0] and not sim.touched_other[0]
    assert abs(ToolState(sim.state.tool, 0).yaw[0]) > 0.6
    sim, pilot = play(cans, headings=())
    assert not (sim.success[0] or sim.touched_other[0])
    assert "too near a thing that the camera sees" in pilot.fault


def test_an_actor_turns_no_farther_than_it_could_in_training():
    sim = BatchSim(Reach(), 1, threads=1)
    sim.reset([0], [np.random.default_rng(0)])
    pilot, asked = (
        Pilot(sim.control, SceneGuard(sim.robot, sim.control.settings.guard)),
        np.array([0, 0, 0, 1.0, OPEN]),
    )
    for _ in range(5):
        pilot.see(Surroundings(), sim.state.tool[0], sim.state.joints[0], asked)
        sim.step((action := pilot.follow(asked))[None])
    assert abs(sim.state.gripper.yaw[0]) < 0.01
    # It is told the turn that it asked for, as it was in training.
    assert pilot.believed(sim.state.tool[0], action)[1][3] == 1


def handling():
    task = find_task("pick-place")
    return Handling(control_for(task.robot_model, task.control), 0.015, task.kinds)


CUBE, NO_LOAD = can_points(0.3, 0, 0.02, 0.04), np.empty((0, 3))


@pytest.mark.parametrize(("height", "rises"), [(0.055, True), (0.15, False)])
def test_fingers_stay_open_over_their_cube_and_back_off_if_they_have_landed(height, rises):
    reflexes, tool = handling(), np.array([0.3, 0, height, 0, OPEN])
    actions, asked = [resting_action(tool)], np.array([0, 0, -1.0, 0, SHUT])
    for _ in range(16):
        actions.append(reflexes.amended(asked, tool, actions[-1], [CUBE, CUBE[:0]], NO_LOAD))
    steps, openings = np.array(actions)[1:, [2, 4]].T
    assert (openings == OPEN).all() and (steps > 0).any() == rises
    assert steps[-2] < 0  # A rise that is blocked does not go on for ever.
    around = np.array([0.3, 0, 0.03, 0, OPEN])
    assert handling().amended(asked, around, actions[0], [CUBE, CUBE[:0]], NO_LOAD)[4] == SHUT


@pytest.mark.parametrize("openings", [(1, 0.6, 0.15, 0.14), (0.94, 0.82, 0.5, 0.49)])
def test_a_hand_rises_only_once_its_fingers_have_met_the_cube(openings):
    reflexes, asked = handling(), np.array([0, 0, 1.0, 0, SHUT])
    tools = [np.array([0.3, 0, 0.03, 0, opening]) for opening in openings]
    rises = [reflexes.amended(asked, tool, asked, [CUBE, CUBE[:0]], NO_LOAD)[2] for tool in tools]
    assert rises == [0, 0, 0, 1]
    wide = [reflexes.amended(asked, tools[0], asked, [CUBE, CUBE[:0]], NO_LOAD) for _ in range(5)]
    assert [action[2] for action in wide] == [0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("y", "z", "rises"), [(0.11, 0.06, True), (0.11, 0.12, False), (0.02, 0.06, False)]
)
def test_a_load_rises_before_it_crosses_a_rim(y, z, rises):
    bowl, load = can_points(0.3, 0, 0.073, 0.07), np.array([[0, 0, 0.025]])
    asked, tool = np.array([0, -1.0, 0, 0, SHUT]), np.array([0.3, y, z, 0, 0])
    action = handling().amended(asked, tool, asked, [CUBE, bowl], load)
    assert action.tolist() == ([0, 0, 1, 0, SHUT] if rises else asked.tolist())


def test_nothing_slides_nearer_to_an_action_that_already_rests():
    robot, control = (task := Reach()).robot_model, task.control
    rest, guard = np.array([0, 0, 0, 0, OPEN]), SceneGuard(robot, control.guard)
    assert slide(control_for(robot, control), guard, np.array(robot.home), rest, rest) is None


@pytest.mark.parametrize("seed", range(3))
def test_a_blocked_joint_action_is_only_slowed_and_never_turned_back(seed):
    robot = (task := Reach()).robot_model
    settings = task.control.updated({"joints": "joint1,joint2,joint3,joint5"})
    control, guard = control_for(robot, settings), SceneGuard(robot, settings.guard)
    pilot, joints, slowed = Pilot(control, guard), control.home, 0
    # The wrist folds until it meets the forearm, while the other joints go on.
    wanted = np.array([*np.random.default_rng(seed).uniform(0.05, 0.15, 3), -0.8, OPEN])
    for _ in range(25):
        tool = control.tool_state(joints)
        pilot.see(Surroundings(), tool, joints, resting_action(tool))
        if (action := pilot.amended(wanted)) is None:
            break
        assert (action / wanted >= 0).all() and (action / wanted <= 1).all()
        target = control.targets(joints, action)
        assert guard.allows(joints, target)
        joints, slowed = target, slowed + (action is not wanted)
    assert slowed


@pytest.mark.parametrize("side", [-1, 1])
def test_the_test_motion_goes_to_the_side_that_has_room(side):
    control, tool = control_for(Reach().robot_model, Reach().control), np.array([0.3, 0, 0.1, 0, 1])
    probe = Probe(control, lambda action: action[1] * side > 0)
    assert probe.action(tool, resting_action(tool))[1] * side > 0
