"""Behaviour cloning on a made-up dataset."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from manivid3d_description.model import find_robot
from manivid3d_motion.actions import ControlSettings, ToolControl
from manivid3d_policy.learning.cloning import Cloning, CloningSettings
from manivid3d_policy.learning.dataset import Dataset, Samples
from manivid3d_policy.learning.learner import Moment
from manivid3d_policy.learning.variation import (
    VariationSettings,
    move_scene,
    perturb_body,
    twist_tools,
)


def approaches(rows, seed=0):
    """The action leads to a small blob. So did the previous one, which invites copying."""
    rng = np.random.default_rng(seed)
    way = rng.uniform(-0.06, 0.06, (rows, 3))
    points = (way[:, None] + rng.normal(0, 0.002, (rows, 8, 3))).astype(np.float32)
    action = np.column_stack([way / 0.1, np.zeros((rows, 2))]).astype(np.float32)
    body = np.column_stack([np.zeros((rows, 5)), action, np.ones(rows)]).astype(np.float32)
    every = np.ones(rows, bool)
    return Samples(points, points.copy(), body, action, every, every, every)


def cloned(samples, **changes):
    settings = CloningSettings().updated({"align.points": 8, "batch_size": 32, **changes})
    torch.manual_seed(0)
    learner = Cloning(settings, Moment(*[samples.body] * 6))
    learner.dataset.add(samples)
    return learner, [learner.learn(step) for step in range(settings.steps)][-1]


def test_a_checkpoint_gives_the_dataset_back(tmp_path):
    learner, _ = cloned(samples := approaches(40), steps=1)
    resumed = Cloning(learner.settings, Moment(*[samples.body] * 6))
    resumed.restore(learner.state(), tmp_path)
    np.testing.assert_array_equal(resumed.dataset.all.points, samples.points)


def test_it_looks_at_the_points_and_learns_only_where_it_is_asked():
    good, other = approaches(400), approaches(50, seed=1)
    asked = np.arange(400) < 150  # the rest, which are most, show the opposite
    action = np.where(asked[:, None], good.action, -good.action)
    samples = Samples(**vars(good) | {"action": action, "asked": asked, "paired": asked})
    learner, _ = cloned(samples, steps=120, **{"losses.weight": 0})
    mean, _ = learner.actor(torch.tensor(other.points), torch.tensor(other.body[::-1].copy()))
    assert np.abs(mean.tanh().detach().numpy() - other.action)[:, :3].mean() < 0.08  # of 0.3
    np.testing.assert_array_equal(learner.dataset.all.points, good.points)  # none was changed


@pytest.mark.parametrize("pairs", [0, 1, 2, 40])
def test_the_view_dependent_head_is_trained_only_if_there_are_pairs(pairs):
    samples = Samples(**vars(approaches(40)) | {"paired": np.arange(40) < pairs})
    (short, _), (longer, losses) = (cloned(samples, steps=steps) for steps in (1, 3))
    before, after = (each.actor.encoder.dependent.point.weight for each in (short, longer))
    assert ("loss/invariant" in losses) == (pairs > 1) == (not torch.equal(before, after))


def test_a_moved_scene_is_one_rigid_motion_of_points_tools_and_actions():
    rng = np.random.default_rng(0)
    before = rng.normal(size=(6, 7, 3)), rng.normal(size=(6, 21)), rng.uniform(-0.7, 0.7, (6, 10))
    points, body, action = (array.copy() for array in before)
    move_scene([points], body, action, VariationSettings(turn=3, shift=0.05), rng)
    for row in range(6):
        old_points, old_body, old_action = (array[row] for array in before)
        angle = body[row, 3] - old_body[3]
        turn = Rotation.from_euler("z", angle).apply
        assert 0 < abs(angle) < 3
        assert body[row, 8] == pytest.approx(old_body[8] + angle)
        assert 0 < np.abs(body[row, :2] - old_body[:2]).max() <= 0.5
        for new, old in [
            (points[row], old_points),
            (body[row, 5:8] - body[row, :3], old_body[5:8] - old_body[:3]),
            (body[row, 10:20].reshape(2, 5)[:, :3], old_body[10:20].reshape(2, 5)[:, :3]),
            (action[row].reshape(2, 5)[:, :3], old_action.reshape(2, 5)[:, :3]),
        ]:
            np.testing.assert_allclose(new, turn(old), atol=1e-5)
    np.testing.assert_array_equal(action[:, [3, 4, 8, 9]], before[2][:, [3, 4, 8, 9]])
    np.testing.assert_array_equal(body[:, [2, 4, 9, 20]], before[1][:, [2, 4, 9, 20]])


def test_a_twisted_tool_gets_the_action_that_leads_to_the_same_goal():
    rng, control = (
        np.random.default_rng(0),
        ToolControl(find_robot("dual-panda"), ControlSettings()),
    )
    goal, tools = rng.uniform(-0.3, 0.3, (2, 40, 10))
    body, action = np.hstack([tools, np.zeros((40, 11))]), control.action_towards(goal, tools, 0.7)
    twist_tools(body, action, control.settings.turn, VariationSettings(), rng)
    assert np.flatnonzero((body[:, :10] != tools).any(0)).tolist() == [3, 8]
    np.testing.assert_allclose(action, control.action_towards(goal, body[:, :10], 0.7))


def test_perturbing_changes_only_the_openings_and_the_previous_actions():
    rng = np.random.default_rng(0)
    before = rng.normal(size=(50, 21))
    perturb_body(body := before.copy(), 2, VariationSettings(), rng)
    assert np.flatnonzero((body != before).any(0)).tolist() == [4, 9, *range(10, 20)]


def test_a_dataset_keeps_every_row_as_it_grows():
    dataset, parts = Dataset(), [approaches(rows, seed=rows) for rows in (3, 1, 9, 2)]
    for samples in parts:
        dataset.add(samples)
    np.testing.assert_array_equal(dataset.all.points, np.vstack([p.points for p in parts]))
