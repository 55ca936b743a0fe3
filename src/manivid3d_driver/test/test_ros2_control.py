"""What is particular to ros2_control. Its faults are in manivid3d's test_arm_contract.py."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("control_msgs.action")
sys.path.append(str(Path(__file__).parent / "stand_ins"))

from arm_bench import CUBE, ROBOT, START, Bench
from builtin_interfaces.msg import Duration, Time
from ros2_control_stand_in import Ros2ControlStandIn
from std_msgs.msg import Float64MultiArray, Header, String
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from manivid3d import graph
from manivid3d.driver_settings import driver_settings
from manivid3d_core.errors import InputError
from manivid3d_core.ros import qos
from manivid3d_description.model import Drive, Grip, Joint, Link, Robot, find_robot
from manivid3d_description.urdf_export import to_urdf
from manivid3d_driver.driver import State
from manivid3d_driver.nodes.ros2_control.model_check import mismatch
from manivid3d_driver.nodes.ros2_control.settings import Ros2ControlSettings, joint_map

APART = np.append(START[:-1] + np.arange(1, 7) / 100, 0.03)
SHUT = np.append(START[:-1], 0)
THEIRS = [f"their_joint{number}" for number in range(1, 7)]


@pytest.fixture
def make_bench(ros, tmp_path):
    with ExitStack() as cleanup:

        def make(stand_in=None, **own):
            changes = {f"ros2_control.{name}": value for name, value in own.items()}
            bench = Bench(Ros2ControlStandIn(ROBOT, tmp_path, **stand_in or {}), **changes)
            cleanup.callback(bench.close)
            return bench

        yield make


def test_a_forward_controller_gets_the_joints_in_its_own_order(make_bench):
    bench = make_bench({"controller": "position", "parallel_gripper": False})
    assert not bench.refusal()
    bench.run(0.4, APART)
    np.testing.assert_allclose(bench.joints, APART, atol=1e-3)


@pytest.mark.parametrize(
    ("stand_in", "own", "words"),
    [
        ({"controller": "velocity"}, {}, "arm_controller takes no positions"),
        ({}, {"prefix": ""}, "joint6; the other joints there are their_g2_left_joint, "),
        ({}, {"controllers": ["other"]}, "no controller commands their_joint1, their_joint2"),
        ({}, {"manager": "/absent"}, "/sim/control/absent/activity; start the arm's driver"),
        ({}, {"gripper_action": "/absent"}, "/sim/control/absent has no server"),
        ({}, {"gripper_range": None}, "far outside its range"),
    ],
)
def test_an_arm_that_does_not_match_is_refused_with_the_names(make_bench, stand_in, own, words):
    bench = make_bench(stand_in, **own)
    assert words in bench.refusal(words)
    assert (bench.driver.state, bench.sent) == (State.DISABLED, [])


def enlarged(robot, factor):
    def moved(joint):
        return joint and replace(joint, xyz=tuple(factor * x for x in joint.xyz))

    return replace(robot, links=tuple(replace(k, joint=moved(k.joint)) for k in robot.links))


@pytest.mark.parametrize(("factor", "words"), [(1.005, ""), (1.3, "apart in the arm's robot_desc")])
def test_a_larger_arm_with_the_same_joint_names_is_refused(make_bench, factor, words):
    bench = make_bench()
    urdf = to_urdf(enlarged(ROBOT, factor)).replace('<joint name="', '<joint name="their_')
    out = bench.node.create_publisher(String, "sim/control/robot_description", qos.LATCHED)
    out.publish(String(data=urdf))
    if words:
        assert words in bench.refusal(words)
        assert (bench.driver.state, bench.sent) == (State.DISABLED, [])
    else:
        assert not bench.refusal()


def test_the_makers_urdf_is_the_same_arm_as_ours(airbot_reference):
    urdf = next(airbot_reference.rglob("_play_force.urdf")).read_text()
    assert not mismatch(ROBOT, ROBOT.joint_names, urdf)
    assert "joint1 and joint3 are 250 mm apart" in mismatch(
        enlarged(ROBOT, 1.1), ROBOT.joint_names, urdf
    )


def test_the_gripper_gets_few_goals_and_stalling_on_an_object_is_no_fault(make_bench):
    bench = make_bench()
    assert not bench.refusal()
    bench.run(1.5, SHUT)
    gripper = bench.stand_in.manager.gripper
    assert not gripper.running, "the controller has not reported the stall yet"
    assert bench.driver.state is State.FOLLOWING
    assert bench.sent[-1][-1] < 0.001 and 2 <= gripper.goals <= 5


@pytest.mark.parametrize("works", [True, False])
def test_a_hand_that_must_be_told_the_objects_width_is_told_it_once(make_bench, works):
    """Franka's takes one goal at a time, and aborts unless the fingers end within 2.5 mm of it."""
    bench = make_bench(gripper_preempts=False, gripper_step=0.05)
    gripper, asked = bench.stand_in.manager.gripper, []
    gripper.update = lambda *_: {}
    assert not bench.refusal()
    for _ in range(8):
        goals = gripper.goals
        bench.run(0.12, SHUT)
        assert gripper.goals <= goals + 1
        if gripper.running:
            asked.append(0.036 * (1 - gripper.target / 0.8))
            gripper.end("reached" if works and abs(asked[-1] - CUBE) < 0.0025 else "failed")
    assert min(asked) < 0.002 and CUBE - 0.0025 < asked[-1] < CUBE
    assert bench.driver.state is (State.FOLLOWING if works else State.DISABLED)
    assert works or "aborted a goal" in bench.driver.holding


def test_the_stand_in_drops_what_a_trajectory_controller_refuses(make_bench):
    bench = make_bench()
    topic = "sim/control/arm_controller/joint_trajectory"
    out = bench.node.create_publisher(JointTrajectory, topic, 10)
    point = lambda **fields: JointTrajectoryPoint(positions=APART[:6].tolist(), **fields)  # noqa: E731
    bench.step(done=out.get_subscription_count)
    for names, points, stamp in [
        (THEIRS[:5], [JointTrajectoryPoint(positions=[0.0] * 5)], 0),
        ([*THEIRS[:5], "other"], [point()], 0),
        (THEIRS, [], 0),
        (THEIRS, [point(velocities=[0.1] * 6)], 0),
        (THEIRS, [point(), point()], 0),
        (THEIRS, [point(effort=[1.0] * 6)], 0),
        (THEIRS, [point()], 50),
    ]:
        header = Header(stamp=Time(sec=stamp))
        out.publish(JointTrajectory(header=header, joint_names=names, points=points))
        bench.run(0.04)
    assert bench.sent == []
    out.publish(
        JointTrajectory(joint_names=THEIRS, points=[point(time_from_start=Duration(sec=1))])
    )
    bench.run(0.5)
    np.testing.assert_allclose(bench.joints[:6], (START + APART)[:6] / 2, atol=0.003)


def test_the_stand_ins_forward_controller_ends_on_a_command_of_the_wrong_size(make_bench):
    bench = make_bench({"controller": "position"})
    assert not bench.refusal()
    out = bench.node.create_publisher(Float64MultiArray, "sim/control/arm_controller/commands", 1)
    bench.step(done=out.get_subscription_count)
    out.publish(Float64MultiArray(data=[0.0] * 7))
    bench.run(0.1)
    assert bench.sent == [] and "arm_controller is inactive" in bench.driver.holding


def named(joints, gripper, shut, opened):
    """A robot of which only the joints' names and the gripper's range matter."""
    drive = Drive(min(shut, opened), max(shut, opened), 1, 1, 1, 1, 0)
    links = [Link(n, Joint(n, "revolute", "base", drive=drive)) for n in [*joints, gripper]]
    arm = replace(ROBOT.arms[0], grip=(Grip(gripper, shut, opened),))
    return Robot("arm", (Link("base"), *links), (arm,))


SEVEN = [f"joint{number}" for number in range(1, 8)]
FR3 = [f"fr3_{name}" for name in SEVEN]
UR = ["shoulder_pan_joint", "shoulder_lift_joint", "elbow_joint", "wrist_1_joint"]


@pytest.mark.parametrize(
    ("preset", "ours", "theirs"),
    [
        ("franka", (SEVEN, "finger_joint1", 0, 0.04), (FR3, "fr3_finger_joint1", 0, 0.04)),
        ("franka", (FR3, "fr3_finger_joint1", 0, 0.04), (FR3, "fr3_finger_joint1", 0, 0.04)),
        ("xarm", (SEVEN, "left_driver_joint", 0.85, 0), (SEVEN, "drive_joint", 0.85, 0)),
        ("ur", (UR, "finger", 0, 0.025), (UR, "finger", 0, 0.025)),
        ("ur-2f85", (UR, "finger", 0, 0.0425), (UR, "robotiq_85_left_knuckle_joint", 0.7929, 0)),
    ],
)
def test_a_preset_leads_from_the_files_names_and_units_to_the_drivers(preset, ours, theirs):
    config = Path(__file__).parents[3] / "config"
    settings = driver_settings(graph.resolve({"arm_preset": preset, "robot": "arm.urdf"}), config)
    joints = joint_map(named(*ours), settings.ros2_control)
    assert joints.names == [*theirs[0], theirs[1]]
    for our_end, their_end in zip(ours[2:], theirs[2:], strict=True):
        pose = np.append(np.ones(len(ours[0])), our_end)
        np.testing.assert_allclose(joints.to_arm(pose), [*pose[:-1], their_end], atol=1e-12)


@pytest.mark.parametrize(
    ("robot", "given", "cause"),
    [
        ("airbot-play", {"renames": ["jiont1=a"]}, "did you mean 'joint1'"),
        ("airbot-play", {"renames": ["joint1=joint2"]}, "two joints one name"),
        ("airbot-play", {"renames": ["joint1"]}, "renames"),
        ("airbot-play", {"gripper_range": [1, 1]}, "two different positions"),
        ("airbot-play", {"states": ["joint states"]}, "states"),
        ("ur5e-allegro", {"gripper_joint": "finger"}, "one gripper with one joint"),
    ],
)
def test_bad_names_are_refused(robot, given, cause):
    with pytest.raises(InputError, match=cause):
        joint_map(find_robot(robot), Ros2ControlSettings.parse(given))
