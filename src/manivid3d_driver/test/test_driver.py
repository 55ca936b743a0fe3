"""The driver's rules, on a clock that the tests turn."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from manivid3d_core.errors import InputError
from manivid3d_description.model import find_robot
from manivid3d_driver.arm import ArmState
from manivid3d_driver.driver import LONGEST_STEP, Driver, State
from manivid3d_driver.settings import DriverSettings
from manivid3d_motion.actions import ControlSettings, ToolControl

ROBOT = find_robot("airbot-play")
HOME = np.array(ROBOT.home)
CLOSED = np.append(HOME[:-1] + 0.1, 0.0)
FAR = np.append(HOME[:-2], [10, 0.0])
SPEED = np.array([0.35 * np.pi] * 3 + [0.7 * np.pi] * 3 + [0.08])
TICK, RAMP, CUBE = 0.01, 0.08, 0.02


class Bench:
    """The driver, and an arm that follows it exactly, except that a cube stops its fingers.

    It has no camera; test_scenes.py has the rules for those.
    """

    trouble = ""

    def __init__(self, start=HOME, enabled=True, **changes):
        self.now, self.positions, self.sent = 100.0, start.copy(), []
        self.blocked = self.halted = self.controlled = False
        own = DriverSettings(blind=True).updated(changes)
        self.driver = Driver(self, find_robot(own.robot), own, lambda: self.now)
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
    bench.driver.resume()
    bench.run(0.2, FAR)
    assert_smooth(HOME, bench.sent)
    assert max(command[-1] for command in bench.sent[50:]) == 0


def test_an_arm_moved_during_a_hold_stays_there_and_resumes_from_there(bench):
    bench.run(0.5, CLOSED)
    bench.run(0.6)
    bench.positions, bench.sent = HOME.copy(), []
    bench.run(0.5)
    assert bench.sent == []
    bench.driver.resume()
    bench.run(0.5, CLOSED)
    assert_smooth(HOME, bench.sent)


def test_a_sagging_arm_resumes_from_its_command(bench):
    bench.run(0.5, CLOSED)
    bench.blocked, bench.positions = True, bench.positions - np.append([0.02] * 6, 0)
    bench.run(1)
    bench.driver.resume()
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
    bench.driver.resume()
    bench.run(0.1, CLOSED)
    assert_smooth(nudged, bench.sent)


@pytest.mark.parametrize("used", [False, True], ids=["new driver", "last left open"])
def test_a_grip_that_another_program_made_outlasts_home_until_it_is_released(bench, used):
    bench.run(0.2 * used, HOME)
    bench.run(1)
    bench.positions, bench.sent = np.append(CLOSED[:-1], CUBE), []
    bench.run(TICK)
    bench.driver.home()
    bench.run(2)
    assert max(command[-1] for command in bench.sent) < CUBE - 0.003
    assert "at the start pose, and still gripping" in bench.driver.holding
    bench.driver.release()
    with pytest.raises(InputError, match="busy opening the gripper"):
        bench.driver.resume()
    bench.run(1)
    assert bench.driver.holding == "the gripper is open"
    np.testing.assert_allclose(bench.sent[-1], HOME, atol=1e-6)


def test_a_new_driver_keeps_a_grip_that_it_is_asked_to_keep():
    bench = Bench(np.append(HOME[:-1], CUBE))
    bench.run(0.1, CLOSED)
    assert max(command[-1] for command in bench.sent) < CUBE - 0.003


@pytest.mark.parametrize(("jump", "cause"), [(-50, "jumped back"), (50, "jumped forward")])
def test_a_time_jump_holds_until_a_person_resumes(bench, jump, cause):
    bench.run(0.2, FAR)
    bench.now += jump
    with pytest.raises(InputError, match="just jumped"):
        bench.run(TICK, FAR)
    bench.run(0.5)
    assert cause in bench.driver.holding
    with pytest.raises(InputError, match="waits for a person"):
        bench.run(TICK, FAR)
    bench.driver.resume()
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
    bench.driver.resume()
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
def test_two_commanders_hold_the_arm_until_one_is_alone_and_a_person_resumes(bench, rival):
    for number in range(3):
        for sender in (500, rival):
            bench.driver.hear(sender + number)
        with pytest.raises(InputError, match="more than one node"):
            bench.driver.hear(500 + number) or bench.run(0.1, FAR)
    for number in range(503, 515):
        bench.run(0.1)
        assert "more than one node" in bench.driver.holding
        bench.driver.hear(number)
    with pytest.raises(InputError, match="waits for a person"):
        bench.run(TICK, FAR)
    bench.driver.resume()
    bench.run(TICK, FAR)
    assert bench.driver.holding is None


def test_lost_messages_and_a_restarted_commander_are_no_rivals(bench):
    for pause, number in ((0.1, 500), (0.1, 503), (1.1, 1), (0.1, 2)):
        bench.run(pause)
        bench.driver.resume()
        bench.driver.hear(number)
        bench.run(TICK, CLOSED)
        assert bench.driver.holding is None


def test_it_goes_home_slowly_from_folded_and_then_opens():
    folded = np.zeros(7)
    bench = Bench(folded)
    bench.driver.home()
    with pytest.raises(InputError, match="busy going to the start pose"):
        bench.run(TICK, CLOSED)
    bench.run(5.5)
    assert bench.driver.holding == "at the start pose"
    np.testing.assert_allclose(bench.positions, HOME, atol=1e-6)
    assert_smooth(folded, bench.sent, pace=0.25)
    opening = [command for command in bench.sent if command[-1] > 0]
    np.testing.assert_allclose(opening[0][:-1], HOME[:-1], atol=1e-6)


@pytest.mark.parametrize("start_tool", [None, (0.29, 0, 0.145, 0, 1)])
@pytest.mark.parametrize(
    ("base", "joint", "angle"),
    [(HOME, 0, 2.09), (HOME, 1, 0.176), (HOME, 3, 2.9), (0, 1, 0.176), (0, 2, -0.09), (0, 3, 2.9)],
)
def test_it_goes_home_from_beyond_our_ranges(joint, angle, base, start_tool):
    start = np.where(np.arange(7) == joint, angle, base)
    bench = Bench(start, start_tool=start_tool, home_pace=1.0)
    bench.driver.home()
    bench.run(4)
    assert bench.driver.holding == "at the start pose"
    assert_smooth(start, bench.sent)


def test_home_keeps_what_a_task_has_picked_up(bench):
    bench.run(1, CLOSED)
    bench.run(0.5)
    bench.sent = []
    for _ in range(2):
        bench.driver.home()
        bench.run(1.5)
    assert max(command[-1] for command in bench.sent) == 0
    np.testing.assert_allclose(bench.positions, np.append(HOME[:-1], CUBE), atol=1e-6)


@pytest.mark.parametrize("release_first", [False, True])
def test_home_opens_a_gripper_that_is_found_half_open_and_empty(release_first):
    bench = Bench(np.append(CLOSED[:-1], CUBE), release_first=release_first)
    bench.send = lambda positions: setattr(bench, "positions", positions.copy())
    bench.driver.home()
    bench.run(2)
    np.testing.assert_allclose(bench.positions, HOME, atol=1e-6)


def test_home_neither_drags_nor_drops_what_may_be_a_knob_or_a_cube():
    bench = Bench(start := np.append(CLOSED[:-1], CUBE), release_first=True)
    bench.driver.home()
    bench.run(2)
    assert "arm release" in bench.driver.holding
    np.testing.assert_allclose(bench.positions, start)


@pytest.mark.parametrize("readings", [True, False])
@pytest.mark.parametrize(("seconds", "waits"), [(0.9, False), (1.1, True), (60, True)])
def test_after_more_than_a_moment_it_waits_for_a_person(bench, seconds, waits, readings):
    bench.run(0.3, FAR)
    bench.run(seconds, readings=readings)
    assert ("arm resume" in bench.driver.holding) == bench.driver.waiting == waits
    bench.sent = []
    for _ in range(20):
        with suppress(InputError):
            bench.run(TICK, FAR)
    assert bool(bench.sent) != waits


@pytest.mark.parametrize("followed", [False, True])
@pytest.mark.parametrize("orders", [["enable"], ["enable", "home"], ["stop", "reset", "enable"]])
def test_no_order_but_resume_starts_a_commander_that_was_already_sending(orders, followed):
    bench = Bench()

    def stream(seconds):
        for _ in range(round(seconds / TICK)):
            with suppress(InputError):
                bench.run(TICK, np.append(CLOSED[:-1], HOME[-1]))

    stream(0.05 * followed)
    bench.driver.disable()
    stream(0.2)
    for order in orders:
        getattr(bench.driver, order)(*["stop"] * (order == "stop"))
    stream(1.5)
    assert "waits for a person" in bench.driver.holding
    assert np.abs(bench.positions - CLOSED)[:-1].min() > 0.03
    bench.driver.resume()
    stream(0.5)
    np.testing.assert_allclose(bench.positions[:-1], CLOSED[:-1], atol=1e-6)


def test_the_first_commander_may_take_its_time_but_a_resume_lapses(bench):
    bench.run(30)
    bench.run(0.1, CLOSED)
    bench.run(2)
    bench.driver.resume()
    bench.run(1.1)
    with pytest.raises(InputError, match="waits for a person"):
        bench.run(TICK, CLOSED)


def test_a_commander_that_was_never_followed_does_not_set_off_later(bench):
    for _ in range(15):
        bench.run(0.1)
        with pytest.raises(InputError, match="old"):
            bench.driver.command(bench.now - 1, CLOSED)
    with pytest.raises(InputError, match="waits for a person"):
        bench.run(TICK, CLOSED)


class Obstacle(Bench):
    """The tool follows with a lag, hangs `sag` metres low, and slides along the walls of `box`."""

    def __init__(self, box=(-9, 9), sag=0.0, lag=0.03):
        self.control = ToolControl(ROBOT, ControlSettings())
        self.box, self.sag, self.share = box, sag, 1 - np.exp(-TICK / lag)
        self.tool = self.wanted = np.array([0.29, 0, 0.13, 0, 1])
        super().__init__(self.control.solve(self.tool))

    def send(self, positions):
        self.wanted = self.control.tool_state(positions)

    def poll(self):
        moved = self.tool + self.share * (self.wanted - (0, 0, self.sag, 0, 0) - self.tool)
        self.tool = np.clip(moved, *self.box)
        self.positions = self.control.solve(self.tool, self.positions)

    def step(self, seconds, way):
        """Command as a policy does: ten steps a second, each from the measured pose."""
        for index in range(round(seconds * 10)):
            if self.driver.state is not State.STOPPED:
                target = self.control.solve(self.tool + way(index), self.positions)
                self.driver.command(self.now, target)
            self.run(0.1)


def walls(axis, low, high):
    return np.where(np.arange(5) == axis, [[low], [high]], [[-9], [9]])


@pytest.mark.parametrize(
    ("box", "way"),
    [
        (walls(2, 0.1, 9), lambda _: (0, 0, -0.005, 0, 0)),
        (walls(2, 0.1, 9), lambda _: (0, 0, -0.015, 0, 0)),
        (walls(2, 0.1, 9), lambda i: (0, 0.01 * np.sin(i), -0.008 - 0.003 * (i % 2), 0, 0)),
        (walls(2, 0, 0.15), lambda _: (0, 0, 0.008, 0, 0)),
        (walls(1, -9, 0.02), lambda _: (0, 0.006, 0, 0, 0)),
        (walls(3, -9, 0.1), lambda _: (0, 0, 0, 0.08, 0)),
    ],
    ids=["5 mm down", "15 mm down", "sliding", "up", "sideways", "turning"],
)
def test_an_arm_that_is_blocked_in_short_steps_stops_pressing_and_says_so(box, way):
    bench = Obstacle(box)
    bench.step(4, way)
    assert bench.driver.state is State.STOPPED
    assert "is the arm blocked?" in bench.driver.holding
    bench.run(0.5)
    np.testing.assert_allclose(bench.wanted, bench.tool, atol=0.002)


def test_an_arm_that_is_pressing_when_its_commands_end_backs_off():
    bench = Obstacle(walls(2, 0.12, 9))
    bench.step(0.5, lambda _: (0, 0, -0.015, 0, 0))
    assert bench.wanted[2] < 0.11
    bench.run(1)
    assert bench.driver.state is State.HOLDING and "backed off" in bench.driver.holding
    assert bench.wanted[2] == pytest.approx(0.12, abs=0.002)


@pytest.mark.parametrize(("sag", "lag"), [(0, 0.15), (0.012, 0.03), (0.008, 0.1)])
def test_a_slow_or_sagging_arm_is_not_taken_to_be_pressing(sag, lag):
    bench = Obstacle(sag=sag, lag=lag)
    for place in ((0.29, 0, 0.13), (0.29, 0.1, 0.2), (0.33, 0, 0.08)):
        bench.run(3, bench.control.solve(np.array([*place, 0, 1])))
    rest = bench.wanted.copy()
    bench.run(0.9)
    assert bench.driver.holding == "no valid command for 0.2 s"
    np.testing.assert_allclose(bench.wanted, rest)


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


ORDERS = st.sampled_from(
    [*["enable", "resume"] * 2, "disable", "stop", "reset", "home", "release", "gap", "jump"]
)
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
