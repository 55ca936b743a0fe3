"""The driver among things, on a clock that the tests turn. Its links' shapes are the judge."""

import time
from contextlib import suppress

import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import find_robot
from manivid3d_description.surface import body_of
from manivid3d_driver.arm import ArmState
from manivid3d_driver.driver import Driver, State
from manivid3d_driver.settings import DriverSettings
from manivid3d_motion.surroundings import Surroundings

ROBOT = find_robot("airbot-play")
HOME = np.array(ROBOT.home)
ASIDE = HOME + np.eye(7)[0] * 1.1
TICK = 0.02
NOTHING = Surroundings()


def ball(joints, radius=0.03):
    """Points on a ball that is where the tool would be."""
    around = np.random.default_rng(0).normal(size=(600, 3))
    around *= radius / np.linalg.norm(around, axis=1, keepdims=True)
    return (Kinematics(ROBOT).tool(joints)[:3, 3] + around).astype(np.float32)


BETWEEN = ball((HOME + ASIDE) / 2)


class Bench:
    """An arm that follows exactly, and a camera that shows `scene`, unless that is None."""

    trouble = ""

    def __init__(self, start, scene=NOTHING, **changes):
        self.now, self.sent, self.scene = 100.0, [start], scene
        self.driver = Driver(self, ROBOT, DriverSettings(**changes), lambda: self.now)
        self.run(TICK)
        self.driver.enable()

    def poll(self): ...

    def acquire(self): ...

    def send(self, positions):
        self.sent.append(positions.copy())

    def run(self, seconds, target=None):
        for _ in range(round(seconds / TICK)):
            self.now += TICK
            self.driver.observe(ArmState(self.now, self.sent[-1]))
            if self.scene:
                self.driver.see(self.now, self.scene, self.sent[-1])
            self.driver.tick()
            if target is not None:
                with suppress(InputError):
                    self.driver.command(self.now, target)

    def until_it_holds(self):
        while self.driver.state is State.HOMING:
            self.run(TICK)
            time.sleep(0.002 * self.driver.own_motion.pausing)  # Another thread plans.
        return self.driver.holding

    def gap(self, points):
        """The least metres between the arm and the points, over all that was sent."""
        body, xyz = body_of(ROBOT), np.ascontiguousarray(points.T)
        return min(
            body.at(joints).distances(xyz)[0].min() for joints in np.unique(self.sent, axis=0)
        )


def test_a_thing_that_enters_the_way_stops_the_arm_until_it_has_gone():
    bench = Bench(HOME)
    bench.run(0.14, ASIDE)
    bench.scene = Surroundings(BETWEEN)
    bench.run(1, ASIDE)
    assert "a thing that the camera sees" in bench.driver.guard.obstacle()
    assert bench.sent[-1][0] > HOME[0] + 0.05 and bench.gap(BETWEEN) > 0.005
    bench.scene = NOTHING
    bench.run(2, ASIDE)
    np.testing.assert_allclose(bench.sent[-1], ASIDE, atol=1e-6)


def test_with_no_scene_only_the_ways_that_its_reason_names_move_the_arm():
    bench = Bench(ASIDE, None, home_pace=1.0)
    for order in (bench.driver.home, lambda: bench.driver.command(bench.now, HOME)):
        with pytest.raises(InputError, match=r"no fresh scene.*blind:=true.*arm home --blind"):
            order()
    assert len(bench.sent) == 1 and "no fresh scene" in bench.driver.holding
    bench.driver.home(blind=True)
    assert bench.until_it_holds().startswith("at the start pose")
    bench.driver.resume()
    bench.run(0.5, ASIDE)  # That order has not made later motion blind.
    np.testing.assert_allclose(bench.sent[-1], HOME, atol=1e-6)

    bench = Bench(HOME, Surroundings(BETWEEN), blind=True)
    bench.run(1, ASIDE)
    assert bench.gap(BETWEEN) > 0.005
    bench.scene = None
    bench.run(3, ASIDE)
    np.testing.assert_allclose(bench.sent[-1], ASIDE, atol=1e-6)


@pytest.mark.parametrize(("seconds", "waits"), [(0.6, False), (1.4, True)])
def test_a_lost_scene_stops_a_commander_that_goes_on(seconds, waits):
    bench = Bench(HOME)
    bench.run(0.2, ASIDE)
    bench.scene = None
    bench.run(0.3, ASIDE)
    rest = bench.sent[-1]
    bench.run(seconds - 0.3, ASIDE)
    assert (bench.sent[-1] == rest).all() and "no fresh scene" in bench.driver.holding
    bench.scene = NOTHING
    bench.run(0.2, ASIDE)
    assert (bench.sent[-1] == rest).all() == bench.driver.waiting == waits


def test_an_old_frame_is_no_fresh_scene():
    bench = Bench(HOME, None)
    with pytest.raises(InputError, match=r"0\.40 s old"):
        bench.driver.see(bench.now - 0.4, NOTHING, HOME)
    assert "no fresh scene" in bench.driver.holding


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (Surroundings(BETWEEN), Surroundings(BETWEEN)),
        (Surroundings(touchable=BETWEEN), Surroundings(touchable=BETWEEN)),
        (NOTHING, Surroundings(BETWEEN)),
    ],
    ids=["an obstacle", "the task's object", "a thing that comes later"],
)
def test_home_goes_round(before, after):
    bench = Bench(ASIDE, before, home_pace=0.5)
    bench.driver.home()
    bench.run(0.2)
    bench.scene = after
    assert bench.until_it_holds() == "at the start pose"
    np.testing.assert_allclose(bench.sent[-1], HOME, atol=1e-6)
    assert bench.gap(BETWEEN) > 0.005


def test_home_stays_and_says_why_if_there_is_no_way():
    bench = Bench(ASIDE, Surroundings(ball(HOME, 0.05)))
    bench.driver.home()
    assert "no way to the start pose: at the goal" in bench.until_it_holds()
    assert np.ptp(bench.sent, axis=0)[:-1].max() == 0


@pytest.mark.parametrize(("seconds", "ending"), [(0.6, "at the start pose"), (1.2, "was lost")])
def test_home_waits_a_moment_for_a_lost_scene(seconds, ending):
    bench = Bench(ASIDE, home_pace=1.0)
    bench.driver.home()
    bench.run(0.2)
    bench.scene = None
    bench.run(0.3)
    rest = bench.sent[-1]
    bench.run(seconds - 0.3)
    assert (bench.sent[-1] == rest).all()
    bench.scene = NOTHING
    assert ending in bench.until_it_holds()


@pytest.mark.parametrize("times", [{"command_timeout": 2.0}, {"max_hold": 0.05}])
def test_a_scene_is_obeyed_for_as_long_as_it_counts_as_fresh(times):
    bench = Bench(HOME, Surroundings(BETWEEN), **times)
    bench.run(0.1, ASIDE)
    bench.scene = None
    bench.run(3, ASIDE)
    assert bench.gap(BETWEEN) > 0.005


def test_with_no_scene_a_command_for_the_fingers_alone_is_rejected_too():
    bench = Bench(HOME, None)
    bench.driver.command(bench.now, HOME)
    bench.run(TICK)
    with pytest.raises(InputError, match="no fresh scene"):
        bench.driver.command(bench.now, HOME * ([1] * 6 + [0]))
