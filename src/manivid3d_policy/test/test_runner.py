import numpy as np
import pytest

from manivid3d_core.bundles import locate
from manivid3d_core.errors import InputError
from manivid3d_description.model import find_robot
from manivid3d_perception.scene import Scene
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_perception.viewnet.network import ViewNetSettings
from manivid3d_policy.agent import PointCloudAgent
from manivid3d_policy.bundle import Bundle
from manivid3d_policy.networks.encoder import Actor
from manivid3d_policy.runner import Runner
from manivid3d_policy.settings import AgentSettings

SCENE = Scene((np.array([[0.3, 0.05, 0.04]], np.float32),))
NOTHING = Scene((np.empty((0, 3), np.float32),))


@pytest.fixture
def agent():
    return PointCloudAgent.load(locate("cube-lift"))


def opened(agent, opening):
    return np.append(agent.control.home[:-1], opening)


def squeezing(agent, monkeypatch):
    """A runner whose last command shut the gripper on something 2 cm from its middle."""
    runner = Runner(agent, max_gap=0.5)
    with monkeypatch.context() as patch:
        patch.setattr(agent, "decide", lambda *_: np.array([0.0, 0, 0, 0, -1]))
        assert runner.targets(0.0, SCENE, opened(agent, 0.02))[-1] == 0
    return runner


@pytest.mark.parametrize("camera_rate", [5, 10, 15, 30, 90])
def test_it_acts_at_the_control_rate_or_on_every_frame(agent, camera_rate):
    runner, count = Runner(agent, 0.5), 5 * camera_rate
    stamps = np.arange(count) / camera_rate + np.random.default_rng(0).uniform(0, 0.01, count)
    actions = sum(runner.targets(t, SCENE, agent.control.home) is not None for t in stamps)
    assert actions == pytest.approx(5 * min(camera_rate, agent.control.settings.rate), abs=1)


def test_a_hold_keeps_the_grip_and_does_not_follow_a_sagging_arm(agent, monkeypatch):
    runner, joints = squeezing(agent, monkeypatch), opened(agent, 0.02)
    for stamp, sag in ((0.1, 0.0), (0.2, 0.001)):
        assert runner.targets(stamp, None, joints - sag).tolist() == opened(agent, 0).tolist()


def test_a_first_hold_moves_nothing_even_outside_the_workspace(agent):
    folded = np.zeros_like(agent.control.home)
    assert Runner(agent, 0.5).targets(0.0, None, folded).tolist() == folded.tolist()


@pytest.mark.parametrize("scene", [None, NOTHING])
def test_a_gap_does_not_drop_the_object(agent, monkeypatch, scene):
    targets = squeezing(agent, monkeypatch).targets(2.0, scene, opened(agent, 0.02))
    assert targets.tolist() == opened(agent, 0).tolist()


@pytest.mark.parametrize("stamp", [2.0, -2.0])
def test_after_a_gap_an_opened_gripper_starts_afresh(agent, monkeypatch, stamp):
    home = agent.control.home
    fresh = Runner(agent, 0.5).targets(0.0, NOTHING, home)
    runner = squeezing(agent, monkeypatch)
    runner.targets(0.1, SCENE, opened(agent, 0.02))
    assert runner.targets(stamp, NOTHING, home).tolist() == fresh.tolist()


@pytest.mark.parametrize("scene", [None, NOTHING])
def test_a_new_process_does_not_let_go_of_what_it_finds_in_the_gripper(agent, scene):
    targets = Runner(agent, 0.5).targets(0.0, scene, opened(agent, 0.02))
    assert targets.tolist() == opened(agent, 0).tolist()


def test_a_restart_acts_at_once_and_keeps_the_grip(agent, monkeypatch):
    runner, joints = squeezing(agent, monkeypatch), opened(agent, 0.02)
    assert runner.targets(0.01, NOTHING, joints) is None
    runner.restart()
    assert runner.targets(0.02, NOTHING, joints).tolist() == opened(agent, 0).tolist()


def test_with_two_arms_and_two_kinds_each_grip_is_kept_until_the_load_is_seen():
    robot, size = find_robot("dual-panda"), {"low": 0.02, "high": 0.1, "width": 0.1}
    settings = AgentSettings.parse({"align": {"kinds": [size | {"carried": False}, size]}})
    viewnet, actor = PoseEstimator(robot, ViewNetSettings()), Actor(settings.network, 2, 2)
    agent = PointCloudAgent(Bundle("any", settings, viewnet, actor, {}))
    runner, hand = Runner(agent, 0.5), robot.arms[1].grip
    joints, squeezed = np.array(robot.home), np.array(robot.home)
    joints[-16:] = [(finger.shut + finger.open) / 2 for finger in hand]
    squeezed[-16:] = [finger.shut for finger in hand]
    both = np.array([[0.5, 0, 0.05, 0], [0.5, 0.2, 0.1, 1]], np.float32)
    with pytest.raises(InputError, match="knows 2 kind"):
        Scene.from_rows(SCENE.rows(), 2)
    both = Scene.from_rows(both, 2)
    np.testing.assert_allclose(runner.targets(0.0, both.without(1), joints), squeezed, atol=1e-12)
    assert not np.allclose(runner.targets(0.1, both, joints), squeezed)
