"""DP3's parts against the library and the published count, and one tiny real run."""

import itertools
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional

from manivid3d_baselines.dp3.actor import Dp3Actor, MinMax, PointEncoder
from manivid3d_baselines.dp3.learner import Dp3, Dp3Settings, windows
from manivid3d_baselines.dp3.settings import DiffusionSettings
from manivid3d_baselines.dp3.unet import ShortConv, UNet
from manivid3d_core.errors import InputError, MissingDependencyError
from manivid3d_policy.bundle import load_agent
from manivid3d_policy.learning.dataset import Samples
from manivid3d_policy.learning.learner import Moment
from manivid3d_sim.demonstrations import read_demonstrations, record
from manivid3d_sim.evaluation.experts import ExpertSettings
from manivid3d_sim.task import find_task
from manivid3d_sim.training.policy import train
from manivid3d_sim.training.recipe import train_settings


@pytest.mark.parametrize(("kernel", "stride"), [(1, 1), (3, 2), (5, 1)])
def test_the_short_convolution_is_the_librarys(kernel, stride):
    torch.manual_seed(0)
    ours, x = ShortConv(3, 6, kernel, stride), torch.randn(2, 3, 4)
    theirs = functional.conv1d(x, ours.weight, ours.bias, stride, kernel // 2)
    torch.testing.assert_close(ours(x), theirs)


def test_going_back_over_the_winning_points_alone_gives_the_whole_gradient():
    torch.manual_seed(0)
    encoder, points, mix = PointEncoder([8, 16], 8), torch.randn(3, 100, 3), torch.randn(3, 8)
    plain = encoder.project(encoder.layers(points).amax(1))
    ours, theirs = (
        torch.autograd.grad((features * mix).sum(), list(encoder.parameters()))
        for features in (encoder(points), plain)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_the_published_sizes_fit_together():
    with torch.device("meta"):
        unet = UNet(5, 256, (512, 1024, 2048), 5, 128)
        assert unet(torch.zeros(2, 16, 5), torch.zeros(2), torch.zeros(2, 256)).shape == (2, 16, 5)
    assert round(sum(weight.numel() for weight in unet.parameters()) / 1e6) == 255


def test_ranges_become_plus_and_minus_one_and_constants_zero():
    values, scale = torch.tensor([[2.0, 7], [3, 7], [6, 7]]), MinMax(2)
    scale.fit(values)
    assert scale(values).tolist() == [[-1, 0], [-0.5, 0], [1, 0]]
    assert torch.equal(scale.undo(scale(values)), values)


def test_windows_stay_in_their_episode_and_look_back_over_no_hold():
    first, asked = np.isin(np.arange(9), [0, 4]), np.arange(9) != 5
    samples = Samples(*[None] * 4, asked, None, first)
    past, planned = windows(samples, np.array([0, 2, 4, 6, 8]), 2, 4)
    assert past.tolist() == [[0, 0], [1, 2], [4, 4], [6, 6], [7, 8]]
    assert planned[:, 2:].tolist() == [[1, 2], [3, 3], [5, 6], [7, 8], [8, 8]]
    assert (planned[:, :2] == past).all()


def test_it_learns_both_of_two_ways_and_not_their_mean():
    """The cloud decides the first number; the second is either 0.2 or 0.8."""
    rng, every = np.random.default_rng(0), np.ones(200, bool)
    side, way = rng.choice([-0.5, 0.5], 200), rng.choice([0.2, 0.8], 200)
    points = (0.1 * side[:, None, None] + rng.normal(0, 0.005, (200, 4, 3))).astype(np.float32)
    body, action = np.zeros((200, 11), np.float32), np.zeros((200, 5), np.float32)
    action[:, 0], action[:, 1] = side, way
    small = {"horizon": 1, "observations": 1, "executed": 1, "widths": [32], "kernel": 1}
    settings = Dp3Settings(steps=150, learning_rate=5e-3, diffusion=DiffusionSettings(**small))
    torch.manual_seed(0)
    learner = Dp3(settings, Moment(*[body] * 6))
    learner.dataset.add(Samples(points, points[:, :0], body, action, every, ~every, every))
    for step in range(settings.steps):
        learner.learn(step)
    with torch.no_grad():
        seen = torch.tensor(points[:, None]), torch.tensor(body[:, None])
        drawn = learner.actor(*seen, torch.Generator().manual_seed(0))[:, 0].numpy()
    assert np.abs(drawn[:, 0] - side).mean() < 0.08
    assert min((np.abs(drawn[:, 1] - mode) < 0.12).mean() for mode in (0.2, 0.8)) > 0.25


def test_a_resumed_run_gives_the_same_bundle_whose_agent_follows_its_plans(tmp_path):
    task, calls = find_task("reach"), itertools.count()
    record(task, task.control, ExpertSettings(episodes=1, views="paper"), tmp_path / "demos")
    tiny = ["algo=dp3", f"demonstrations={tmp_path / 'demos'}", "steps=4", "batch_size=2"]
    tiny += ["diffusion.passes=2", "diffusion.horizon=4", "diffusion.executed=2"]
    settings = train_settings(overrides=[*tiny, "diffusion.observations=2"], task="reach")
    train("reach", tmp_path / "a", settings)
    assert train("reach", tmp_path / "b", settings, cancelled=lambda: next(calls) > 2).step == 2
    train("reach", tmp_path / "b", settings, resume=True)
    assert len({(tmp_path / run / "actor.safetensors").read_bytes() for run in "ab"}) == 1

    agent, plans = load_agent(tmp_path / "b"), []
    agent.bundle.actor.register_forward_hook(lambda _, seen, plan: plans.append((seen[1], plan)))
    episode = next(read_demonstrations(tmp_path / "demos"))
    actions = [agent.act(episode.observation(step)) for step in range(3)]
    assert len(plans) == 2
    planned = np.clip([*plans[0][1][0, 1:3], plans[1][1][0, 1]], -1, 1)
    # Reach allows the actor no turn, so the agent takes that out.
    np.testing.assert_array_equal(np.delete(actions, 3, axis=1), np.delete(planned, 3, axis=1))
    heights = 0.1 * plans[1][0][0, :, 2].numpy()  # the oldest comes first
    truth = agent.control.tool_state(episode.joints[1:3])[:, 2]
    np.testing.assert_allclose(np.diff(heights), np.diff(truth), atol=1e-6)
    agent.decide(None, episode.joints[3])  # a hold drops the rest of the plan
    agent.act(episode.observation(4))
    assert len(plans) == 3
    agent.reset()
    np.testing.assert_array_equal(agent.act(episode.observation(0)), actions[0])
    agent.reset()
    assert 0 < np.abs(agent.targets(episode.observation(0)) - episode.joints[0]).max() < 0.25


@pytest.mark.parametrize(
    ("override", "fault"),
    [
        ("demonstrations=", "needs --set demonstrations"),
        ("diffusion.horizon=7", "multiple of 2"),
        ("diffusion.executed=9", "at least observations"),
        ("diffusion.kernel=4", "odd"),
        ("diffusion.passes=101", "at most"),
        ("diffusion.widths=32,60", "multiple of 8"),
        ("losses.weight=1", "must be 0"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, override, fault):
    with pytest.raises(InputError, match=fault):
        train(
            "reach",
            tmp_path,
            train_settings(None, None, ["algo=dp3", "demonstrations=.", override]),
        )


def test_without_diffusers_it_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "diffusers.schedulers.scheduling_ddim", None)
    with pytest.raises(MissingDependencyError, match=r"manivid3d\[baselines\]"):
        Dp3Actor(DiffusionSettings(), 5, 5)
