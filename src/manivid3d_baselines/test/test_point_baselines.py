import numpy as np
import pytest
import torch
from scipy.special import log_softmax

from manivid3d_baselines.dexpoint import DexPointAgentSettings, DexPointBundle
from manivid3d_baselines.maniwhere3d import maniwhere_loss
from manivid3d_description.model import find_robot
from manivid3d_description.surface import body_of
from manivid3d_motion.actions import ControlSettings, ToolControl
from manivid3d_perception.frames import columns
from manivid3d_perception.scene import Scene
from manivid3d_policy.agent import open_bundle
from manivid3d_sim.evaluation.protocol import EvalSettings, run_episodes
from manivid3d_sim.training.policy import train
from manivid3d_sim.training.recipe import train_settings


def test_imagined_points_lie_on_both_fingers_wherever_they_are():
    robot = find_robot("airbot-play")
    tools = np.array([[0.22, 0.1, 0.05, 0.5, 1], [0.38, -0.1, 0.12, -0.4, -0.5]])
    joints = ToolControl(robot, ControlSettings()).solve(tools)
    observer = DexPointBundle.new_observer(DexPointAgentSettings(), robot, 2)
    points, _ = observer.observe([Scene((np.zeros((5, 3)),))] * 2, tools, tools, joints)
    for tool, posture, cloud in zip(tools, joints, points, strict=True):
        hand = (cloud[-16:] + np.mean(robot.workspace, axis=0)).astype(np.float32)
        assert body_of(robot).at(posture).distances(columns(hand))[0].max() < 1e-5
        assert np.linalg.norm(hand - tool[:3], axis=1).max() < 0.11
        np.testing.assert_allclose(hand[:, :2].mean(0), tool[:2], atol=0.012)


def test_maniwheres_loss_is_symmetric_infonce_and_feature_matching():
    features = np.random.default_rng(0).normal(size=(2, 6, 5))
    a, b = features / np.linalg.norm(features, axis=-1, keepdims=True)
    contrast = -sum(np.diag(log_softmax(a @ b.T / 0.1, axis)).mean() for axis in (0, 1)) / 2
    found, _ = maniwhere_loss(torch.tensor(np.concatenate(features)), 0.1, 0.4)
    assert found.item() == pytest.approx(contrast + 0.4 * np.square(np.subtract(*features)).mean())


@pytest.mark.parametrize(
    ("algo", "term", "error"), [("dexpoint", "imitation", 0), ("maniwhere-3d", "matching", None)]
)
def test_a_baseline_trains_and_is_evaluated_like_ours(tmp_path, algo, term, error):
    tiny = ["worlds=2", "warmup_steps=8", "batch_size=4", "student_batch_size=4", "steps=32"]
    settings = train_settings({"algo": algo, "scene": "clean"}, overrides=tiny, task="reach")
    assert settings.teacher_share == train_settings(task="reach").teacher_share
    assert f"loss/{term}" in train("reach", tmp_path, settings).metrics
    (episode,) = run_episodes(open_bundle(tmp_path), EvalSettings(), [0])
    assert (episode.frames, episode.refused_frames, episode.pose_error) == (40, 0, error)
