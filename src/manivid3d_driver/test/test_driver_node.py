"""The installed driver as a process, with the test playing the arm, the policy and the clock.

Its faults are in manivid3d's test_faults.py.
"""

import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from manivid3d_core.messages import wire
from manivid3d_core.messages.applied_offsets import from_note
from manivid3d_core.ros import messages
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import find_robot
from manivid3d_description.offsets import CALIBRATION

ROBOT = find_robot("airbot-play")
NAMES, HOME = ROBOT.joint_names, np.array(ROBOT.home)
THEIRS, WIDTH = [*NAMES[:-1], "eef"], np.array([1, 1, 1, 1, 1, 1, 2])
TARGET = np.append(HOME[:-1] + 0.05, 0.03)


class World:
    """Its time moves only with `step`, so the driver's deadlines do not depend on machine load."""

    def __init__(self, probe):
        self.probe, self.now = probe, 100.0
        self.commands = probe.record(JointState, "left/arm/joint_command")
        self.states = probe.record(JointState, "left/joint_states")
        self.targets = probe.record(PoseStamped, "left/commanded/target")
        self.reports = probe.record(DiagnosticArray, "/diagnostics")
        self.services = {
            name: probe.node.create_client(Trigger, f"left/driver/{name}")
            for name in ("enable", "reset", "resume")
        }
        self.clock = probe.publisher(Clock, "/clock")
        self.arm = probe.publisher(JointState, "left/arm/joint_states")
        self.policy = probe.publisher(JointState, "left/joint_command")
        # The driver passes a reading on only once, and perhaps before it has discovered the probe.
        probe.until(lambda: self._read(1e-5) and self.states, "a first reading on joint_states")

    def _read(self, seconds):
        """Move the clock on, and send the arm's reading for that time."""
        self.now += seconds
        header = messages.make_header(self.now)
        self.clock.publish(Clock(clock=header.stamp))
        for part in (slice(6, 7), slice(5, None, -1)):  # the gripper has a driver of its own
            self.arm.publish(messages.vector_to_joints((HOME * WIDTH)[part], THEIRS[part], header))
        return header

    def step(self, target=None):
        header = self._read(0.01)
        self.probe.until(
            lambda: self._read(0).stamp == self.states[-1].header.stamp,
            "the reading on joint_states",
        )
        if target is not None:
            self.policy.publish(messages.vector_to_joints(target[::-1], NAMES[::-1], header))

    def call(self, service):
        caller = self.services[service]
        self.probe.until(caller.service_is_ready)
        return self.probe.until(caller.call_async(Trigger.Request()).result)

    def run_until(self, condition, target=None):
        self.probe.until(lambda: self.step(target) or condition())

    @property
    def status(self):
        if not self.reports:
            return {}
        status = self.reports[-1].status[0]
        return {"name": status.name, "message": status.message} | {
            v.key: v.value for v in status.values
        }


def test_it_drives_another_arm_by_its_own_names_in_a_namespace(start_node, probe):
    theirs = {"topic.joint_names": THEIRS, "topic.gripper_scale": 2.0, "topic.send_speeds": True}
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    button = probe.node.create_publisher(Bool, "left/emergency_stop", latched)
    button.publish(Bool(data=True))  # before the driver is there to hear it
    driver = start_node(
        "manivid3d_airbot_driver",  # it offers the same node
        "driver",
        "-r",
        "__ns:=/left",
        use_sim_time=True,
        arm="topic",
        blind=True,
        grip_current=4.0,  # another arm's, as a shared parameter file would hold
        **theirs,
    )
    world = World(probe)
    world.run_until(lambda: world.status.get("state") == "stopped")
    assert "still true" in world.call("reset").message
    button.publish(Bool(data=False))
    probe.until(lambda: world.call("reset").success)
    world.run_until(lambda: "disabled" in world.status.get("last_rejection", ""), TARGET)
    assert (world.commands, world.status["name"]) == ([], "/left/driver")
    assert (world.states[-1].name, list(world.states[-1].position)) == (NAMES, HOME.tolist())

    assert world.call("enable").success
    world.run_until(lambda: "waits for a person" in world.status["last_rejection"], TARGET)
    assert (world.commands, world.status["waiting"]) == ([], "True")
    assert world.call("resume").success
    there = lambda: world.commands and np.allclose(world.commands[-1].position, TARGET * WIDTH)  # noqa: E731
    world.run_until(lambda: there() and world.targets and world.status["latency_ms"], TARGET)
    assert world.commands[-1].name == THEIRS
    assert world.commands[-1].velocity[0] == pytest.approx(0.35 * np.pi)
    at = world.targets[-1].pose.position
    np.testing.assert_allclose([at.x, at.y, at.z], Kinematics(ROBOT).tool(TARGET)[:3, 3])

    world.policy.publish(JointState(name=["joint1"], position=[0.0]))
    probe.until(lambda: "no position for joint2" in world.status["last_rejection"])

    probe.node.create_publisher(JointState, "left/joint_states", 1)  # as ros2_control would

    def ignores_readings():
        world.now += 0.01
        header = messages.make_header(world.now)
        world.clock.publish(Clock(clock=header.stamp))
        world.arm.publish(messages.vector_to_joints(HOME * WIDTH, THEIRS, header))
        return "probe publishes on our /left/joint_states" in world.status["message"]

    probe.until(ignores_readings)
    assert wire.stamp_to_seconds(world.states[-1].header.stamp) < world.now - 0.1
    driver.process.terminate()
    assert driver.wait() == 0
    assert "Traceback" not in driver.log


def test_offsets_are_added_to_readings_and_taken_from_commands(start_node, probe, tmp_path):
    file, offsets = tmp_path / "arm.yaml", np.array([0, 0.12, -0.1, 0, 0, 0, 0])
    stored = {"robot": ROBOT.name, "joint_offsets": {"joint2": 0.12, "joint3": -0.1}}
    CALIBRATION.write_json(file, stored)
    given = {
        "blind": True,
        "topic.joint_names": THEIRS,
        "topic.gripper_scale": 2.0,
        "joint_offsets": str(file),
    }
    start_node(
        "manivid3d_driver", "driver", "-r", "__ns:=/left", use_sim_time=True, arm="topic", **given
    )
    world = World(probe)
    world.step()
    state = world.states[-1]
    assert list(state.position) == pytest.approx(HOME + offsets)
    assert list(from_note(state.header.frame_id, state.name).values()) == offsets.tolist()
    assert world.call("enable").success
    there = lambda: world.commands and np.allclose(world.commands[-1].position, TARGET * WIDTH)  # noqa: E731
    world.run_until(there, TARGET + offsets)
    assert list(world.commands[0].position)[:6] == pytest.approx(HOME[:6], abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-p", "comand_timeout:=1"], "did you mean 'command_timeout'"),
        (["-p", "robot:=airbot"], "unknown robot 'airbot'"),
        (["--params-file", "absent.yaml"], "absent.yaml"),
        (["-p", "arm:=topic", "-r", "arm/joint_states:=/joint_states"], "both the arm's topic"),
        (["-p", "arm:=topic", "-r", "arm/joint_command:=/joint_command"], "both the arm's topic"),
    ],
)
def test_bad_arguments_get_a_message_and_status_2(start_node, arguments, cause):
    driver = start_node("manivid3d_driver", "driver", *arguments)
    assert driver.wait() == 2
    assert cause in driver.log.splitlines()[-1]
    assert "Traceback" not in driver.log
