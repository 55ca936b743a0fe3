import numpy as np
import pytest

from manivid3d_description.model import find_robot
from manivid3d_motion.actions import resting_action
from manivid3d_perception.scene import Scene
from manivid3d_perception.scene.objects import ObjectKind
from manivid3d_perception.scene.workspace import WorkspaceSettings
from manivid3d_policy.observation import Observer

CUBE = np.random.default_rng(0).uniform(-0.02, 0.02, (32, 3)) + np.array([0.3, 0, 0.02])
NOTHING = np.empty((0, 3))


@pytest.fixture
def observer():
    return Observer(find_robot("airbot-play"), WorkspaceSettings(points=32))


def scene_after(observer, seen, height=0.02, opening=1.0, command=1.0):
    tool = np.array([[0.3, 0, height, 0, opening]])
    points, _ = observer.observe([Scene((seen,))], tool, np.array([[0, 0, 0, 0, command]]), None)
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


BOWL = 3 * CUBE[:8] - (0.6, -0.03, 0)  # around the cube, so within a grasp's radius
KINDS = tuple(ObjectKind(low=0, high=1, width=1, carried=carried) for carried in (True, False))


def labelled(*clouds):
    return Scene(clouds)


@pytest.fixture
def dual():
    return Observer(find_robot("dual-panda"), WorkspaceSettings(points=8, kinds=KINDS), cameras=2)


def slots_after(observer, scenes, first, second, commands=(1, 1)):
    """The first camera's (slots, points, 3), in the base frame, for two tool states."""
    tool, previous = np.tile([*first, *second], (2, 1)), np.zeros((2, 10))
    previous[:, 4::5] = commands
    return observer.observe(scenes, tool, previous, None)[0][0].reshape(2, 8, 3) + first[:3]


def test_each_kind_has_its_own_slot_and_memory(dual):
    tools = (0.4, -0.2, 0.2, 0, 1), (0.5, 0.2, 0.2, 0, 1)
    slots_after(dual, [labelled(CUBE[:8], NOTHING)] * 2, *tools)
    assert dual.blank.tolist() == [True, True]
    slots = slots_after(dual, [labelled(NOTHING, BOWL), None], *tools)
    assert slots == pytest.approx(np.array([CUBE[:8], BOWL]), abs=1e-6)
    assert dual.blank.tolist() == [False, True]


def test_the_body_holds_both_tools_the_last_action_and_how_full_each_slot_is(dual):
    middle, previous = np.mean(find_robot("dual-panda").workspace, axis=0), np.linspace(-1, 1, 10)
    tool = np.array([*middle, 0.3, 1, *np.add(middle, (0, 0.2, 0.05)), -0.2, 0.5])
    _, body = dual.observe(
        [labelled(CUBE[:2], BOWL)], *np.array([[tool] * 2, [previous] * 2]), None
    )
    assert body[0] == pytest.approx([0, 0, 0, 0.3, 1, 0, 2, 0.5, -0.2, 0.5, *previous, 0.25, 1])


@pytest.mark.parametrize("holder", [0, 1])
def test_only_what_is_carried_moves_and_only_with_the_arm_that_squeezes_it(dual, holder):
    tools, commands = np.array([[0.3, 0, 0.02, 0, 0.0]] * 2), np.where(np.eye(2)[holder], -1, 0)
    slots_after(dual, [labelled(CUBE[:8], BOWL)], *tools, commands)
    moves = np.array([(0, 0, 0.03), (0, 0.02, 0)])
    tools[:, :3] += moves
    cube, bowl = slots_after(dual, [None], *tools, commands)
    assert cube == pytest.approx(CUBE[:8] + moves[holder], abs=1e-6)
    assert bowl == pytest.approx(BOWL, abs=1e-6)


def test_resting_keeps_each_arms_opening():
    tool = np.array([0.4, -0.2, 0.2, 0.3, -0.4, 0.5, 0.2, 0.2, 0.1, 1.02])
    assert resting_action(tool).tolist() == [0, 0, 0, 0, -0.4, 0, 0, 0, 0, 1]
