"""The driver's rules, on a clock that the tests turn."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from manivid3d_airbot_driver.arm import ArmState
from manivid3d_airbot_driver.driver import LONGEST_STEP, Driver, State
from manivid3d_airbot_driver.settings import DriverSettings
from manivid3d_core.errors import InputError
from manivid3d_description.model import find_robot

ROBOT = find_robot("airbot-play")
HOME = np.array(ROBOT.home)
CLOSED = np.append(HOME[:-1] + 0.1, 0.0)
FAR = np.append(HOME[:-2], [10, 0.0])
SPEED = np.array([0.35 * np.pi] * 3 + [0.7 * np.pi] * 3 + [0.08])
TICK, RAMP, CUBE = 0.01, 0.08, 0.02


class Bench:
    """The driver, and an arm that follows it exactly, except that a cube stops its fingers."""

    trouble = ""

    def __init__(self, start=HOME, enabled=True, **changes):
        self.now, self.positions, self.sent = 100.0, start.copy(), []
        self.blocked = self.halted = self.controlled = False
        self.driver = Driver(self, DriverSettings().updated(changes), lambda: self.now)
        if enabled:
            self.run(TICK)
            self.driver.enable()

    def poll(self): ...

    def close(self): ...

    def acquire(self):
        self.controlled = True

    def release(self):
        self.controlled = False

    def halt(self, engaged):
        self.halted = engaged

    def send(self, positions):
        assert self.controlled and not self.halted
        self.sent.append(positions.copy())
        if not self.blocked:
            opening = max(positions[-1], min(self.positions[-1], CUBE))
            self.positions = np.append(positions[:-1], opening)

    def run(self, seconds, target=None, readings=True):
        for _ in range(round(seconds / TICK)):
            self.now += TICK
            if readings:
                self.driver.observe(ArmState(self.now, self.positions))
            self.driver.tick()
            if target is not None:
                self.driver.command(self.now, target)


@pytest.fixture
def bench():
    return Bench()


def assert_smooth(start, commands, pace=1.0):
    """From rest at `start`, within the speed and acceleration limits."""
    velocities = np.diff([start, start, *commands], axis=0) / TICK
    assert (np.abs(velocities) <= SPEED * np.append([pace] * 6, 1) + 1e-6).all()
    assert (np.abs(np.diff(velocities, axis=0))[:, :-1] / TICK <= SPEED[:-1] / RAMP + 1e-4).all()


def test_nothing_moves_until_it_is_enabled_and_then_commanded():
    bench = Bench(enabled=False)
    with pytest.raises(InputError, match="no joint state"):
        bench.driver.enable()
    for order in (bench.driver.home, lambda: bench.run(TICK, CLOSED)):
        with pytest.raises(InputError, match="disabled"):
            order()
    assert not bench.controlled
    bench.driver.enable()
    bench.run(1)
    assert (bench.sent, bench.driver.holding) == ([], "no command has arrived")


def test_it_follows_within_the_limits(bench):
    bench.run(2.5, FAR)
    assert bench.driver.holding is None
    assert_smooth(HOME, bench.sent)
    np.testing.assert_allclose(bench.sent[-1], np.append(HOME[:-2], [3.0107, 0]), atol=1e-8)


def test_a_late_tick_takes_no_long_step(bench):
    bench.run(0.3, FAR)
    bench.now += 0.12
    bench.driver.tick()
    assert np.abs(bench.sent[-1] - bench.sent[-2])[5] == pytest.approx(SPEED[5] * LONGEST_STEP)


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
    bench.run(0.5, CLOSED)
    with pytest.raises(InputError, match=cause):
        bench.driver.command(bench.now - age, target)
    bench.run(0.1)
    np.testing.assert_allclose(bench.sent[-1], CLOSED, atol=1e-9)
    bench.run(TICK, HOME)
    assert bench.driver.holding is None


def test_rejected_commands_do_not_feed_the_watchdog(bench):
    bench.run(TICK, CLOSED)
    frozen = bench.now
    for _ in range(3):
        bench.run(0.07)
        with pytest.raises(InputError):
            bench.driver.command(frozen, CLOSED)
    assert "no valid command" in bench.driver.holding


@pytest.mark.parametrize("readings", [True, False])
def test_at_full_speed_it_is_at_rest_and_silent_within_the_deadline(bench, readings):
    bench.run(0.5, FAR)
    bench.run(0.14, readings=readings)
    assert bench.driver.holding is None
    bench.run(0.15, readings=readings)
    assert ("no valid command" if readings else "no fresh joint state") in bench.driver.holding
    count = len(bench.sent)
    bench.run(1)
    assert len(bench.sent) == count  # the old target is forgotten
    bench.run(0.2, FAR)
    assert_smooth(HOME, bench.sent)
    assert max(command[-1] for command in bench.sent[50:]) == 0


def test_an_arm_moved_during_a_hold_stays_there_and_resumes_from_there(bench):
    bench.run(0.5, CLOSED)
    bench.run(0.6)
    bench.positions, bench.sent = HOME.copy(), []
    bench.run(0.5)
    assert bench.sent == []
    bench.run(0.5, CLOSED)
    assert_smooth(HOME, bench.sent)


def test_a_sagging_arm_resumes_from_its_command(bench):
    bench.run(0.5, CLOSED)
    bench.blocked, bench.positions = True, bench.positions - np.append([0.02] * 6, 0)
    bench.run(1)
    bench.run(0.1, CLOSED)
    assert_smooth(HOME, bench.sent)


def test_an_arm_nudged_while_disabled_resumes_from_where_it_is(bench):
    bench.run(0.5, CLOSED)
    bench.driver.disable()
    bench.run(1)
    nudged = CLOSED + np.append([0.04] * 6, 0)
    bench.positions, bench.sent = nudged.copy(), []
    bench.run(TICK)
    bench.driver.enable()
    bench.run(0.1, CLOSED)
    assert_smooth(nudged, bench.sent)


@pytest.mark.parametrize("used", [False, True], ids=["new driver", "last left open"])
def test_a_grip_that_another_program_made_lasts_until_home_is_reached(bench, used):
    bench.run(0.2 * used, HOME)
    bench.run(1)
    bench.positions, bench.sent = np.append(CLOSED[:-1], CUBE), []
    bench.run(TICK)
    bench.driver.home()
    bench.run(2)
    on_the_way = [command[-1] for command in bench.sent if abs(command[0] - HOME[0]) > 1e-4]
    assert max(on_the_way) < CUBE - 0.003
    np.testing.assert_allclose(bench.sent[-1], HOME, atol=1e-6)


def test_a_new_driver_keeps_a_grip_that_it_is_asked_to_keep():
    bench = Bench(np.append(HOME[:-1], CUBE))
    bench.run(0.1, CLOSED)
    assert max(command[-1] for command in bench.sent) < CUBE - 0.003


@pytest.mark.parametrize(("jump", "cause"), [(-50, "jumped back"), (50, "jumped forward")])
def test_a_time_jump_holds_and_later_commands_work(bench, jump, cause):
    bench.run(0.2, FAR)
    bench.now += jump
    with pytest.raises(InputError, match="just jumped"):
        bench.run(TICK, FAR)
    bench.run(0.5)
    assert cause in bench.driver.holding
    bench.run(0.1, FAR)
    assert bench.driver.holding is None
    assert_smooth(HOME, bench.sent)


def test_readings_in_degrees_are_not_trusted():
    bench = Bench(np.degrees(HOME), enabled=False)
    bench.run(TICK)
    with pytest.raises(InputError, match=r"joint2 reads -67\.6"):
        bench.driver.enable()


def test_an_emergency_stop_lasts_until_a_reset_and_an_enable(bench):
    bench.run(0.5, FAR)
    bench.driver.stop("emergency stop")
    with pytest.raises(InputError, match="not come to rest"):
        bench.driver.reset()
    bench.run(RAMP + TICK)
    assert bench.halted
    bench.driver.disable()
    for order in (bench.driver.enable, bench.driver.home, lambda: bench.run(5 * TICK, HOME)):
        with pytest.raises(InputError, match="stopped until it is reset: emergency stop"):
            order()
    bench.driver.reset()
    assert (bench.driver.state, bench.halted, bench.controlled) == (State.DISABLED, False, False)
    bench.driver.enable()
    bench.run(0.2, CLOSED)
    assert_smooth(HOME, bench.sent)


def test_a_blocked_arm_stops_the_driver_which_stops_pushing(bench):
    bench.run(0.5, FAR)
    bench.blocked = True
    with pytest.raises(InputError, match=r"joint6 is 0\.1\d rad from its commands"):
        bench.run(0.3, FAR)
    bench.run(1)
    assert bench.driver.state is State.STOPPED
    np.testing.assert_allclose(bench.sent[-1], np.append(bench.positions[:-1], 0), atol=1e-6)
    assert_smooth(HOME, bench.sent)


def test_a_false_reading_draws_the_arm_nowhere_new(bench):
    bench.run(0.5, CLOSED)
    bench.blocked, bench.positions = True, bench.positions + np.eye(7)[0]
    bench.run(1)
    assert bench.driver.state is State.STOPPED
    assert max(command[0] for command in bench.sent) <= CLOSED[0] + 1e-4


def test_an_arm_that_merely_lags_is_not_stopped(bench):
    bench.blocked = True
    for _ in range(100):
        bench.run(TICK, FAR)
        bench.positions = bench.sent[-18] if len(bench.sent) > 18 else HOME
    assert bench.driver.state is State.FOLLOWING


@pytest.mark.parametrize("rival", [1, 501, 9000])
def test_two_commanders_hold_the_arm_until_one_is_alone(bench, rival):
    for number in range(3):
        for sender in (500, rival):
            bench.driver.hear(sender + number)
        with pytest.raises(InputError, match="more than one node"):
            bench.driver.hear(500 + number) or bench.run(0.1, FAR)
    for number in range(503, 515):
        bench.run(0.1)
        assert "more than one node" in bench.driver.holding
        bench.driver.hear(number)
    bench.run(TICK, FAR)
    assert bench.driver.holding is None


def test_lost_messages_and_a_restarted_commander_are_no_rivals(bench):
    for pause, number in ((0.1, 500), (0.1, 503), (1.1, 1), (0.1, 2)):
        bench.run(pause)
        bench.driver.hear(number)
        bench.run(TICK, CLOSED)
        assert bench.driver.holding is None


def test_it_goes_home_slowly_from_folded_and_then_opens():
    folded = np.zeros(7)
    bench = Bench(folded)
    bench.driver.home()
    with pytest.raises(InputError, match="on its way to the start pose"):
        bench.run(TICK, CLOSED)
    bench.run(5.5)
    assert bench.driver.holding == "at the start pose"
    np.testing.assert_allclose(bench.positions, HOME, atol=1e-6)
    assert_smooth(folded, bench.sent, pace=0.25)
    opening = [command for command in bench.sent if command[-1] > 0]
    np.testing.assert_allclose(opening[0][:-1], HOME[:-1], atol=1e-6)


def test_a_blocked_way_home_is_refused_before_anything_moves():
    bench = Bench(np.zeros(7), **{"guard.workspace": (0, -0.05, 0, 0.5, 0.05, 0.5)})
    with pytest.raises(InputError, match="blocked by the workspace's lowest y"):
        bench.driver.home()
    bench.run(0.1)
    assert bench.sent == []


@pytest.mark.parametrize(
    ("pose", "cause"), [((0.0,) * 6, "shape"), ((0, 1, 0, 0, 0, 0, 0), "joint2")]
)
def test_a_bad_start_pose_is_refused(pose, cause):
    with pytest.raises(InputError, match=cause):
        Bench(start_pose=pose)


@pytest.mark.parametrize(
    ("tool", "cause"),
    [((0.3, 0, 0.1, 0), "shape"), ((2, 0, 0.1, 0, 1), "cannot reach"), ((0.3, 0, 0.1, 0, 2), "-1")],
)
def test_a_bad_start_tool_is_refused(tool, cause):
    with pytest.raises(InputError, match=cause):
        Bench(start_tool=tool)


def test_a_hand_that_stands_off_its_synergy_is_drawn_onto_it_without_a_jump():
    robot = find_robot("ur5e-allegro")
    home, speeds = np.array(robot.home), [drive.speed for drive in robot.drives.values()]
    pointing = home + np.isin(robot.joint_names, ["ffj0", "ffj1", "thj3"]) * (-0.4)
    bench = Bench(pointing, robot=robot.name)
    bench.send = lambda positions: bench.sent.append(positions.copy())
    bench.driver.home()
    bench.run(2)
    assert bench.driver.holding == "at the start pose"
    assert (np.abs(np.diff([pointing, *bench.sent], axis=0)) / TICK <= np.add(speeds, 1e-6)).all()
    np.testing.assert_allclose(bench.sent[-1], home, atol=1e-6)


ORDERS = st.sampled_from(["enable", "enable", "disable", "stop", "reset", "home", "gap", "jump"])
TARGETS = st.lists(st.floats(-4, 4), min_size=7, max_size=7)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(ORDERS | TARGETS, st.integers(1, 25)), min_size=8, max_size=16))
def test_no_sequence_of_orders_and_faults_makes_the_commands_jump(events):
    bench = Bench()
    for event, ticks in events:
        with suppress(InputError):
            if isinstance(event, list):
                bench.driver.command(bench.now, np.array(event))
            elif event == "jump":
                bench.now += (-1) ** ticks * 30
            elif event != "gap":
                getattr(bench.driver, event)(*["stop"] * (event == "stop"))
        bench.run(ticks * TICK, readings=event != "gap")
    assert_smooth(HOME, bench.sent)
