import numpy as np
import pytest

from manivid3d_description.model import find_robot
from manivid3d_policy.observation import Observer

CUBE = np.random.default_rng(0).uniform(-0.02, 0.02, (32, 3)) + np.array([0.3, 0, 0.02])
NOTHING = np.empty((0, 3))


@pytest.fixture
def observer():
    return Observer(find_robot("airbot-play"), 32)


def scene_after(observer, seen, height=0.02, opening=1.0, command=1.0):
    tool = np.array([[0.3, 0, height, 0, opening]])
    points, _ = observer.observe([seen], tool, np.array([[0, 0, 0, 0, command]]))
    return points[0] + tool[0, :3]


@pytest.mark.parametrize("later", [NOTHING, CUBE[:5] + 0.001])
def test_a_hidden_or_half_hidden_object_is_remembered_whole(observer, later):
    scene_after(observer, CUBE)
    assert scene_after(observer, later, height=0.1) == pytest.approx(CUBE, abs=1e-6)


def test_an_object_that_is_seen_elsewhere_replaces_the_memory(observer):
    scene_after(observer, CUBE)
    assert scene_after(observer, CUBE[:5] + 0.05)[:5] == pytest.approx(CUBE[:5] + 0.05, abs=1e-6)


def test_a_hidden_object_moves_with_the_gripper_that_squeezes_it(observer):
    scene_after(observer, CUBE, opening=0.1, command=-1)
    lifted = scene_after(observer, NOTHING, height=0.05, opening=0.1, command=-1)
    assert lifted == pytest.approx(CUBE + np.array([0, 0, 0.03]), abs=1e-6)


def test_reset_forgets_the_scene(observer):
    scene_after(observer, CUBE)
    observer.reset([0])
    assert np.ptp(scene_after(observer, NOTHING), axis=0).max() == 0
