from dataclasses import replace

import numpy as np
import pytest

from manivid3d_core.bundles import locate
from manivid3d_motion.actions import ToolState
from manivid3d_motion.surroundings import Surroundings
from manivid3d_perception.scene import Scene
from manivid3d_policy.agent import PointCloudAgent
from manivid3d_policy.bundle import Bundle

BEHIND, ABOVE = np.array([-0.4, 0.1, 0.6]), np.array([0.9, 0, 0.9])
CUBE = np.random.default_rng(0).uniform((0.28, -0.02, 0), (0.32, 0.02, 0.04), (32, 3))


def seen(points, eye=BEHIND):
    return Scene((np.array(points, np.float32),), eye=eye)


@pytest.fixture
def agent():
    return PointCloudAgent.load(locate("cube-lift"))


def path_of(agent, scene, opening=0.036, steps=110):
    joints, path = np.append(agent.control.home[:-1], opening), []
    for _ in range(steps):
        joints = agent.control.targets(joints, agent.decide(scene, joints))
        path.append(agent.control.tool_state(joints))
    assert joints[-1] == pytest.approx(opening, abs=1e-6)
    return np.array(path)


@pytest.mark.parametrize("opening", [0.0, 0.036])
def test_it_looks_high_and_with_its_grip_and_then_says_that_it_sees_nothing(agent, opening):
    path, (low, high) = path_of(agent, seen(CUBE[:0]), opening)[6:], agent.control.boxes[0]
    assert np.ptp(path[:, 1]) > 0.65 * (high - low)[1]
    assert path[:, 2] == pytest.approx(high[2], abs=0.002)
    assert np.ptp(path[-10:], axis=0).max() < 1e-9 and "sees no object" in agent.holding


def test_it_goes_less_far_for_a_camera_from_which_it_hides_less(agent):
    ways = []
    for eye in BEHIND, ABOVE:
        agent.reset()
        ways.append(np.abs(np.diff(path_of(agent, seen(CUBE[:0], eye))[:, :2], axis=0)).sum())
    assert ways[1] < ways[0] / 2


def test_a_glimpse_prolongs_the_look_but_never_interrupts_the_actor(agent):
    joints = agent.control.home
    agent.decide(seen(np.add(CUBE[:5], (0.03, -0.02, 0))), joints)
    assert agent.scouts and not agent.holding
    assert agent.decide(seen(CUBE), joints)[2] < -0.3
    for hidden in CUBE[:0], np.add(CUBE[:5], (0.02, 0, 0)):
        agent.decide(seen(hidden), joints)
        assert not (agent.scouts or agent.holding)


@pytest.mark.parametrize("scout", [True, False])
def test_a_policy_that_sees_the_whole_cloud_looks_until_a_thing_first_shows(agent, scout):
    settings = agent.bundle.settings.updated({"align.show": "whole", "scout": scout})
    agent = PointCloudAgent(
        replace(agent.bundle, settings=settings, actor=Bundle.new_actor(settings, 1))
    )
    cloud = np.random.default_rng(0).uniform(-0.05, 0.05, (settings.align.points, 3))
    bare, looks = seen(cloud), []
    with_cube = replace(bare, surroundings=Surroundings(touchable=CUBE.astype(np.float32)))
    for scene in bare, bare, with_cube, bare:
        agent.decide(scene, agent.control.home)
        looks.append(agent.scouts)
    assert looks == [scout, scout, False, False]


def test_both_arms_make_way_until_most_of_a_long_object_has_shown():
    agent = PointCloudAgent.load(locate("hand-over-dual"))
    bar = np.linspace((0.5, -0.5, 0.04), (0.5, -0.1, 0.04), agent.bundle.settings.align.points)
    end, joints, beyond_taker = (
        (bar + 3 * bar[0]) / 4,
        agent.control.home,
        np.array([0.5, 1.3, 0.6]),
    )
    start = ToolState(agent.control.tool_state(joints)).position
    for _ in range(4):
        joints = agent.control.targets(joints, agent.decide(seen(end, beyond_taker), joints))
        assert agent.scouts
    moved = ToolState(agent.control.tool_state(joints)).position - start
    assert (np.hypot(*moved.T[:2]) > 0.01).all()
    agent.decide(seen(bar, beyond_taker), joints)
    assert not agent.scouts
