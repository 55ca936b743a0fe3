"""Whole set-ups: their grips, and tool control judged by MuJoCo's forward kinematics."""

import numpy as np
import pytest

from manivid3d_core import registry
from manivid3d_description.comparison import VisualModel
from manivid3d_description.grips import Grips
from manivid3d_description.model import find_robot
from manivid3d_motion.actions import ControlSettings, ToolControl

each_robot = pytest.mark.parametrize("name", registry.names("robot"))


def tools(robot, joints):
    """(N, arms, 4, 4) for (N, joints). No tool hangs on a mimic joint."""
    model = VisualModel.from_robot(robot)
    frames = [model.frames(dict(zip(robot.joint_names, row, strict=True))) for row in joints]
    return np.array([[frame[arm.tool] for arm in robot.arms] for frame in frames])


@each_robot
def test_an_opening_moves_its_own_grip_from_shut_to_open_and_is_read_back(name):
    robot, rng = find_robot(name), np.random.default_rng(0)
    grips, joints = Grips(robot), rng.normal(size=(20, len(robot.home)))
    openings = rng.uniform(-1, 1, (20, len(robot.arms)))
    expected = joints.copy()
    for arm, opening in zip(robot.arms, openings.T, strict=True):
        for grip in arm.grip:
            drive, ends = robot.drives[grip.joint], (grip.shut, grip.open)
            assert drive.lower <= min(ends) and max(ends) <= drive.upper, grip.joint
            expected[:, robot.joint_names.index(grip.joint)] = np.interp(opening, (-1, 1), ends)
    np.testing.assert_allclose(grips.opened(joints, openings), expected, atol=1e-12)
    np.testing.assert_allclose(grips.openings(expected), openings, atol=1e-12)
    assert grips.openings(np.array(robot.home)) == pytest.approx(1)


@each_robot
def test_each_tool_reaches_all_of_its_box_pointing_down(name):
    robot, rng = find_robot(name), np.random.default_rng(0)
    control = ToolControl(robot, ControlSettings())
    low, high = (
        [[*arm.workspace[i], 0.9 * s, s] for arm in robot.arms] for i, s in [(0, -1), (1, 1)]
    )
    states = rng.uniform(low, high, (100, len(robot.arms), 5))
    joints = control.solve(states.reshape(100, -1))
    lower, upper = np.array([(drive.lower, drive.upper) for drive in robot.drives.values()]).T
    assert ((lower <= joints) & (joints <= upper)).all()
    found = tools(robot, [robot.home, *joints])
    turns = found[1:, :, :3, :3] @ found[0, :, :3, :3].swapaxes(1, 2)
    np.testing.assert_allclose(found[..., 2, 2], -1, atol=1e-3)
    np.testing.assert_allclose(found[1:, :, :3, 3], states[..., :3], atol=1e-3)
    yaws = np.arctan2(turns[..., 1, 0], turns[..., 0, 0])
    np.testing.assert_allclose(yaws, states[..., 3], atol=0.005)
    np.testing.assert_allclose(control.tool_state(joints), states.reshape(100, -1), atol=0.005)


@pytest.mark.parametrize(("moved", "still"), [(0, "taker_"), (1, "giver_")])
def test_each_half_of_an_action_moves_one_of_two_arms_within_its_own_box(moved, still):
    robot = find_robot("dual-panda")
    control, (low, high) = ToolControl(robot, ControlSettings()), robot.arms[moved].workspace
    middles = [[*np.mean(arm.workspace, axis=0), 0, 1] for arm in robot.arms]
    path, action = [control.solve(np.ravel(middles))], np.array([[0, 0, 0, 0, 1.0]] * 2)
    action[moved] = 0.1, 1 - 2 * moved, -0.05, 0, -1  # towards the other arm
    for _ in range(10):
        path.append(control.targets(path[-1], action.ravel()))
    steps = np.outer(range(11), 0.03 * action[moved, :3])
    expected = np.clip(middles[moved][:3] + steps, low, high)
    assert expected[-1, 1] == expected[-2, 1]  # it has come to the edge
    np.testing.assert_allclose(tools(robot, path)[:, moved, :3, 3], expected, atol=1e-3)
    others = np.char.startswith(robot.joint_names, still)
    np.testing.assert_allclose(path[-1][others], path[0][others], atol=1e-3)
    assert control.grips.openings(path[-1]) == pytest.approx(action[:, 4])


def numbered(stem, first, last):
    return " ".join(f"{stem}{number}" for number in range(first, last + 1))


def prefixed(prefix, names):
    return " ".join(prefix + name for name in names.split())


FINGERS = ("ff", "mf", "rf", "th")
LINKAGE = "driver coupler spring_link pin follower pad silicone_pad"
# Each part's links, and its driven joints.
UR5E = (
    "base shoulder_link upper_arm_link forearm_link wrist_1_link wrist_2_link wrist_3_link flange",
    "shoulder_pan_joint shoulder_lift_joint elbow_joint wrist_1_joint wrist_2_joint wrist_3_joint",
)
PANDA = f"{numbered('link', 0, 7)} flange", numbered("joint", 1, 7)
FRANKA_HAND = "hand left_finger right_finger", "finger_joint1"
ROBOTIQ = (
    f"base_mount base {prefixed('right_', LINKAGE)} {prefixed('left_', LINKAGE)}",
    "right_driver_joint",
)
ALLEGRO = (
    "spacer palm "
    + " ".join(prefixed(f"{f}_", "base proximal medial distal tip") for f in FINGERS),
    " ".join(numbered(f"{finger}j", 0, 3) for finger in FINGERS),
)
TOOL, BASE = ("tool", ""), ("base", "")
PROMISED = {  # each arm's workspace, and the parts in order with their prefixes
    "ur5e-2f85": (
        [((0.35, -0.22, 0.025), (0.8, 0.22, 0.28))],
        [("", UR5E), ("gripper_", ROBOTIQ), ("", TOOL)],
    ),
    "ur5e-allegro": (
        [((0.4, -0.22, 0.026), (0.76, 0.22, 0.28))],
        [("", UR5E), ("", ALLEGRO), ("", TOOL)],
    ),
    "panda-allegro": (
        [((0.36, -0.3, 0.026), (0.64, 0.3, 0.26))],
        [("", PANDA), ("", ALLEGRO), ("", TOOL)],
    ),
    "dual-panda": (
        [((0.38, -0.5, 0.015), (0.62, -0.08, 0.28)), ((0.38, 0.09, 0.08), (0.62, 0.4, 0.28))],
        [
            ("", BASE),
            *(("giver_", part) for part in (PANDA, FRANKA_HAND, TOOL)),
            *(("taker_", part) for part in (PANDA, ALLEGRO, TOOL)),
        ],
    ),
}


@pytest.mark.parametrize("name", PROMISED)
def test_a_set_up_keeps_what_bundles_know_only_by_its_name(name):
    """The networks' inputs are scaled and ordered by these. Other values need another name."""
    robot, (workspaces, parts) = find_robot(name), PROMISED[name]
    links, joints = ([p + n for p, part in parts for n in part[i].split()] for i in (0, 1))
    assert [arm.workspace for arm in robot.arms] == workspaces
    assert robot.camera_distance == 1.4
    assert [link.name for link in robot.links] == links
    assert robot.joint_names == joints
