"""The installed driver as a process, with the test playing the arm, the policy and the clock."""

import signal

import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState

from manivid3d_core.ros import messages
from manivid3d_description.model import find_robot

ROBOT = find_robot("airbot-play")
NAMES, HOME = ROBOT.joint_names, np.array(ROBOT.home)
TARGET = np.append(HOME[:-1] + 0.2, 0.03)


class World:
    """Its time moves only with `step`, so the driver's deadlines do not depend on machine load."""

    def __init__(self, probe):
        self.probe, self.now = probe, 100.0
        self.commands = probe.record(JointState, "arm/joint_command")
        self.states = probe.record(JointState, "joint_states")
        self.reports = probe.record(DiagnosticArray, "/diagnostics")
        self.clock = probe.publisher(Clock, "/clock")
        self.arm = probe.publisher(JointState, "arm/joint_states")
        self.policy = probe.publisher(JointState, "joint_command")

    def joints(self, positions):
        return messages.vector_to_joints(
            positions[::-1], NAMES[::-1], messages.make_header(self.now)
        )

    def step(self, target=None):
        self.now += 0.01
        self.clock.publish(Clock(clock=messages.seconds_to_stamp(self.now)))
        reading = self.joints(HOME)

        def forwarded():
            self.arm.publish(reading)
            return self.states and self.states[-1].header.stamp == reading.header.stamp

        self.probe.until(forwarded, "the reading on joint_states")
        if target is not None:
            self.policy.publish(self.joints(target))

    def run_until(self, condition, target=None):
        self.probe.until(lambda: self.step(target) or condition())

    @property
    def status(self):
        return self.reports[-1].status[0] if self.reports else DiagnosticStatus()

    def commanded(self, positions):
        return bool(self.commands) and np.allclose(self.commands[-1].position, positions)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_follows_rejects_holds_and_stops(start_node, probe, stop):
    driver = start_node("manivid3d_airbot_driver", "driver", use_sim_time=True, rate=50)
    world = World(probe)
    world.run_until(lambda: world.status.message == "holding: no command has arrived")
    assert world.commands == []
    assert (world.states[-1].name, list(world.states[-1].position)) == (NAMES, HOME.tolist())

    world.run_until(lambda: world.commanded(TARGET), TARGET)
    probe.until(lambda: world.status.message == "following commands")
    assert world.status.level == DiagnosticStatus.OK

    probe.until(
        lambda: (
            world.policy.publish(JointState(name=["joint1"], position=[0.0]))
            or "no position for joint2" in world.status.values[1].value
        )
    )

    world.run_until(lambda: world.status.message == "holding: no valid command for 0.3 s")
    assert world.status.level == DiagnosticStatus.WARN
    probe.until(lambda: world.commanded(np.append(HOME[:-1], TARGET[-1])), "the hold command")
    commands, reports = len(world.commands), len(world.reports)
    world.run_until(lambda: len(world.reports) > reports + 1)
    assert len(world.commands) == commands

    world.run_until(lambda: world.commanded(TARGET), TARGET)
    driver.process.send_signal(stop)
    assert driver.wait() == 0
    probe.until(lambda: world.commanded(np.append(HOME[:-1], TARGET[-1])), "the last hold")
    assert "Traceback" not in driver.log


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-p", "comand_timeout:=1"], "did you mean 'command_timeout'"),
        (["-p", "robot:=airbot"], "unknown robot 'airbot'"),
        (["--params-file", "absent.yaml"], "absent.yaml"),
    ],
)
def test_bad_arguments_get_a_message_and_status_2(start_node, arguments, cause):
    driver = start_node("manivid3d_airbot_driver", "driver", *arguments)
    assert driver.wait() == 2
    assert cause in driver.log.splitlines()[-1]
    assert "Traceback" not in driver.log
