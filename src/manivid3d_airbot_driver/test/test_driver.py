"""The driver's rules, on a clock that the tests turn."""

import numpy as np
import pytest

from manivid3d_airbot_driver.arm import ArmState
from manivid3d_airbot_driver.driver import LONGEST_STEP, Driver, DriverSettings
from manivid3d_core.errors import InputError
from manivid3d_description.limits import MotionLimiter
from manivid3d_description.model import find_robot

ROBOT = find_robot("airbot-play")
LIMITS = MotionLimiter(ROBOT)
HOME = np.array(ROBOT.home)
CLOSED = np.append(HOME[:-1] + 0.1, 0.0)
FAR = np.append(HOME[:-1] + 10, 0.0)
TICK, CUBE = 0.01, 0.02


class Bench:
    """The driver, and an arm that follows it exactly, except that a cube stops its fingers."""

    def __init__(self):
        self.now, self.positions, self.sent = 100.0, HOME.copy(), []
        self.driver = Driver(self, DriverSettings(), lambda: self.now)

    def send(self, positions):
        self.sent.append(positions.copy())
        self.positions = np.append(positions[:-1], max(positions[-1], CUBE))

    def run(self, seconds, target=None, readings=True):
        for _ in range(round(seconds / TICK)):
            self.now += TICK
            if readings:
                self.driver.observe(ArmState(self.now, self.positions))
            if target is not None:
                self.driver.command(self.now, target)
            self.driver.tick()


@pytest.fixture
def bench():
    return Bench()


def assert_smooth(*commands, seconds=TICK):
    assert (np.abs(np.diff(commands, axis=0)) <= LIMITS.speed * seconds + 1e-9).all()


def test_starting_never_moves_the_arm(bench):
    bench.run(1, readings=False)
    assert "no joint state" in bench.driver.holding
    with pytest.raises(InputError, match="no joint state"):
        bench.driver.command(bench.now, CLOSED)
    bench.run(1)
    assert (bench.sent, bench.driver.holding) == ([], "no command has arrived")


@pytest.mark.parametrize("target", [CLOSED, FAR])
def test_it_follows_within_the_limits(bench, target):
    bench.run(3, target)
    assert bench.driver.holding is None
    assert_smooth(HOME, *bench.sent)
    np.testing.assert_allclose(bench.sent[-1], np.clip(target, LIMITS.lower, LIMITS.upper))


def test_a_late_tick_takes_no_long_step(bench):
    bench.run(TICK, FAR)
    bench.now += 0.2
    bench.driver.tick()
    assert len(bench.sent) == 2
    assert_smooth(*bench.sent, seconds=LONGEST_STEP)


@pytest.mark.parametrize(
    ("age", "target", "cause"),
    [
        (0.0, HOME[:-1], "shape"),
        (0.0, HOME * np.nan, "NaN"),
        (0.0, HOME + np.inf, "infinity"),
        (0.31, HOME, "old"),
        (np.nan, HOME, "old"),
        (-1.0, HOME, "future"),
        (0.0, HOME, "out of order"),
        (0.1, HOME, "out of order"),
    ],
)
def test_a_rejected_command_changes_nothing(bench, age, target, cause):
    bench.run(1, CLOSED)
    with pytest.raises(InputError, match=cause):
        bench.driver.command(bench.now - age, target)
    bench.run(0.1)
    np.testing.assert_allclose(bench.sent[-1], CLOSED)
    bench.run(TICK, HOME)
    assert bench.driver.holding is None


def test_rejected_commands_do_not_feed_the_watchdog(bench):
    bench.run(TICK, CLOSED)
    frozen = bench.now
    for _ in range(4):
        bench.run(0.08)
        with pytest.raises(InputError):
            bench.driver.command(frozen, CLOSED)
    assert "no valid command" in bench.driver.holding


def test_stale_commands_stop_the_arm_where_it_is_and_keep_the_grip(bench):
    bench.run(1, CLOSED)
    bench.run(0.29)
    assert bench.driver.holding is None
    count, bench.positions = len(bench.sent), np.append(CLOSED[:-1] - 0.05, CUBE)  # it is blocked
    bench.now += 0.02
    bench.run(1)
    assert bench.driver.holding == "no valid command for 0.3 s"
    np.testing.assert_allclose(bench.sent[count:], [np.append(CLOSED[:-1] - 0.05, 0)], atol=1e-12)


def test_lost_readings_stop_the_arm_without_pulling_it_back(bench):
    bench.run(TICK, FAR)
    with pytest.raises(InputError, match="no fresh joint state"):
        bench.run(0.32, FAR, readings=False)
    assert "no fresh joint state" in bench.driver.holding
    np.testing.assert_array_equal(bench.sent[-1], bench.sent[-2])
    count = len(bench.sent)
    bench.run(1)
    assert len(bench.sent) == count  # the old target is forgotten


def test_resuming_keeps_the_squeeze(bench):
    bench.run(1, CLOSED)
    count = len(bench.sent)
    bench.run(1)
    bench.run(1, CLOSED)
    np.testing.assert_allclose([command[-1] for command in bench.sent[count:]], 0, atol=1e-12)


def test_an_arm_moved_during_a_hold_stays_there_and_resumes_from_there(bench):
    bench.run(1, CLOSED)
    bench.run(0.5)
    bench.positions, bench.sent = HOME.copy(), []
    bench.run(1)
    assert bench.sent == []
    bench.run(1, CLOSED)
    assert_smooth(HOME, *bench.sent)
    np.testing.assert_allclose(bench.sent[-1], CLOSED)


@pytest.mark.parametrize("jump", [-50, 50])
def test_a_time_jump_holds_and_later_commands_work(bench, jump):
    bench.run(0.1, FAR)
    bench.now += jump
    bench.run(TICK)
    assert bench.driver.holding
    bench.run(0.1, FAR)
    assert bench.driver.holding is None
    assert_smooth(HOME, *bench.sent)
