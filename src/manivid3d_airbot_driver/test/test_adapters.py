"""The driver on each SDK's stand-in, on a clock that the tests turn."""

import re
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from manivid3d_airbot_driver.airbot import AirbotSettings
from manivid3d_core.errors import InputError, MissingDependencyError
from manivid3d_description.model import find_robot
from manivid3d_driver import arms
from manivid3d_driver.arm import ArmError
from manivid3d_driver.driver import Driver, State

ROBOT = find_robot("airbot-play")
HOME = np.array(ROBOT.home)
WIDTH = np.array([1, 1, 1, 1, 1, 1, 2])
TARGET = np.append(HOME[:-1] + 0.05, 0.03)
both = pytest.mark.parametrize("kind", ["arm_sdk", "airbot_py"])


def probe(kind, **settings):
    return arms.probe(ROBOT, AirbotSettings.parse({"arm": kind, **settings}))


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parent / "stand_ins")
    from arm_server import VARIABLE, Server

    monkeypatch.setenv(VARIABLE, str(tmp_path / "arm"))
    server = Server(tmp_path / "arm")
    server.position = HOME * WIDTH
    yield server
    for name in ("arm_sdk", "airbot_py", "airbot_py.arm"):
        sys.modules.pop(name, None)


class Bench:
    def __init__(self, server, kind, **settings):
        self.server, self.now, self.read = server, 100.0, 0.0
        settings = AirbotSettings(arm=kind, blind=True, **settings)
        self.arm = arms.open_arm(ROBOT, settings, lambda: self.now)
        self.driver = Driver(self.arm, ROBOT, settings, lambda: self.now)
        self.arm.listen(self.observe)
        self.run(0.01)

    def observe(self, state):
        self.read = state.stamp
        self.driver.observe(state)

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            self.driver.tick()
            time.sleep(0.0002)

    def run(self, seconds, target=None):
        for _ in range(round(seconds / 0.01)):
            self.now += 0.01
            if target is not None:
                self.driver.command(self.now, target)
            self.until(lambda: self.read == self.now)
            self.server.position = self.server.command


@both
def test_nothing_is_sent_or_taken_before_it_is_enabled_and_commanded(server, kind):
    bench = Bench(server, kind)
    bench.run(0.1)
    assert not server.lease and not server.servo
    bench.driver.enable()
    bench.run(0.1)
    assert server.servo and server.count == 0


@both
def test_it_sends_the_whole_width_with_every_command_and_streams_while_it_holds(server, kind):
    bench = Bench(server, kind)
    bench.driver.enable()
    bench.run(0.3, TARGET)
    bench.run(0.3)
    assert bench.driver.state is State.HOLDING
    count = server.count
    bench.run(0.05)
    assert server.count > count
    np.testing.assert_allclose(server.command, TARGET * WIDTH, atol=1e-9)
    assert server.commands[: min(server.count, 4096), 6].min() > 0.0599


@both
def test_a_dry_run_takes_no_control(server, kind):
    bench = Bench(server, kind, dry_run=True)
    bench.driver.enable()
    bench.run(0.5, np.append(HOME[:-1] + 0.15, 0))
    assert bench.driver.state is State.FOLLOWING
    np.testing.assert_allclose(bench.driver.commanded[:-1], HOME[:-1] + 0.15)
    bench.driver.stop("emergency stop")
    bench.run(0.1)
    assert not (server.count or server.lease or server.servo or server.halted)


@both
def test_shutting_down_delivers_the_braking_and_lets_go(server, kind):
    bench = Bench(server, kind)
    bench.driver.enable()
    bench.run(0.2, np.append(HOME[:-1] - 1, 0.036))
    moving = bench.driver.commanded
    bench.driver.shut_down(lambda _: None)
    assert np.abs(bench.driver.commanded - moving).max() > 0.01
    np.testing.assert_array_equal(server.command, bench.driver.commanded * WIDTH)
    assert not server.lease


def test_a_lease_that_another_program_holds_is_explained(server):
    server.lease = 1
    bench = Bench(server, "arm_sdk")
    with pytest.raises(ArmError, match="another program"):
        bench.driver.enable()
    assert bench.driver.state is State.DISABLED


def test_an_emergency_stop_reaches_the_arm_and_a_reset_clears_it(server):
    bench = Bench(server, "arm_sdk")
    bench.driver.enable()
    bench.run(0.05, TARGET)
    bench.driver.stop("emergency stop")
    bench.run(0.1)
    assert server.halted
    bench.driver.reset()
    bench.run(0.02)
    assert not server.halted and not server.lease
    bench.driver.enable()
    bench.driver.resume()
    bench.run(0.3, TARGET)
    np.testing.assert_allclose(server.command, TARGET * WIDTH, atol=1e-9)


@both
@pytest.mark.parametrize(("joint", "angle"), [(1, 0.176), (2, -0.09), (3, 2.9)])
def test_an_arm_at_a_stop_goes_home_by_commands_that_the_server_takes(server, kind, joint, angle):
    server.position = np.where(np.arange(7) == joint, angle, 0.0)
    bench = Bench(server, kind, home_pace=1.0)
    bench.driver.enable()
    bench.driver.home()
    bench.run(3)
    assert bench.driver.holding == "at the start pose"
    np.testing.assert_allclose(server.position, HOME * WIDTH, atol=1e-6)


@pytest.mark.parametrize(
    ("motor", "code", "cause"), [(1, 7, "joint2 reports fault 0x07"), (6, 14, "gripper.*overload")]
)
def test_a_motors_fault_disables_the_arm_for_as_long_as_it_lasts(server, motor, code, cause):
    bench = Bench(server, "arm_sdk")
    bench.driver.enable()
    bench.run(0.1, TARGET)
    assert server.grip_current == 6
    server.motor_faults[motor] = code
    bench.until(lambda: bench.driver.state is State.DISABLED)
    assert re.search(cause, bench.driver.holding)
    bench.now += 0.2
    with pytest.raises(InputError, match=cause):
        bench.driver.enable()
    server.motor_faults[motor] = 0
    bench.run(0.02)
    bench.driver.enable()


def test_airbot_pys_cache_is_not_taken_for_fresh_readings(server):
    bench = Bench(server, "airbot_py")
    bench.driver.enable()
    bench.run(0.1, TARGET)
    server.goes_stale = True
    bench.until(lambda: "nothing new" in bench.arm.trouble)
    for _ in range(3):
        bench.now, bench.arm.trouble = bench.now + 0.06, ""
        bench.until(lambda: "nothing new" in bench.arm.trouble)
    assert "no fresh joint state" in bench.driver.holding


@pytest.mark.parametrize(("settings", "scale"), [({}, 1.0), ({"speed_profile": "slow"}, 0.05)])
def test_airbot_pys_servo_runs_at_full_speed_only_while_we_have_it(server, settings, scale):
    bench = Bench(server, "airbot_py", **settings)
    bench.driver.enable()
    assert server.servo_scale == scale
    bench.driver.shut_down(lambda _: None)
    assert server.servo_scale == 0.1


@both
@pytest.mark.parametrize("ending", ["enable", "disable", "shut_down"])
def test_gravity_compensation_lasts_from_its_own_order_to_the_next(server, kind, ending):
    bench = Bench(server, kind)
    bench.driver.enable()
    bench.run(0.3, TARGET)
    with pytest.raises(InputError, match="moving"):
        bench.driver.freedrive()
    bench.driver.disable()
    bench.run(0.3)
    assert not server.gravity_compensation
    bench.driver.freedrive()
    count = server.count
    bench.run(0.1)
    assert server.gravity_compensation and server.count == count
    with pytest.raises(InputError, match="freedrive"):
        bench.driver.resume()
    getattr(bench.driver, ending)(*[lambda _: None] * (ending == "shut_down"))
    bench.until(lambda: not server.gravity_compensation)
    assert (server.servo, server.count) == (ending == "enable", count)


@both
def test_a_probe_reads_without_taking_control(server, kind):
    np.testing.assert_allclose(probe(kind), HOME)
    assert not server.lease and not server.servo


@pytest.mark.parametrize(
    ("kind", "fault", "cause"),
    [
        ("airbot_py", "no_gripper", "no gripper"),
        ("airbot_py", "disconnected", "no airbot_server answers at localhost:50051"),
        ("arm_sdk", "returns_nothing", "returns nothing"),
    ],
)
def test_a_probe_says_what_is_wrong(server, monkeypatch, kind, fault, cause):
    monkeypatch.setattr(arms, "_PATIENCE", 0.3)
    setattr(server, fault, True)
    with pytest.raises(ArmError, match=cause):
        probe(kind)


@both
def test_a_missing_sdk_and_a_bad_port_are_explained(monkeypatch, kind):
    monkeypatch.setitem(sys.modules, kind, None)
    with pytest.raises(MissingDependencyError, match="the maker's wheel"):
        probe(kind)
    with pytest.raises(InputError, match="port"):
        probe(kind, port=0)
