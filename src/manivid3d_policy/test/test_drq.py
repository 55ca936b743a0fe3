from dataclasses import replace

import numpy as np
import pytest
import torch

from manivid3d_core.weights import weights_of
from manivid3d_policy.learning.drq import DrqSettings, DrqV2
from manivid3d_policy.learning.learner import Moment
from manivid3d_policy.learning.replay_buffer import Transitions
from manivid3d_policy.observation import body_size

WORLDS = 16
SMALL = {"worlds": WORLDS, "warmup_steps": 0, "batch_size": 32, "align.show": "whole"}
SMALL |= {"proprioception": False, "network.published": True, "network.point_width": 8}
SMALL |= {"network.features": 16, "network.neck": 16, "network.hidden": 32}
STILL = {f"augment.{k}": 0 for k in ("rotation", "shift", "scale", "dropout", "subsample", "noise")}


def moment(rng, way=0.0, reward=0.0):
    """Both clouds lie to one side. The state is NaN, so whatever reads it is spoilt."""
    points = rng.normal(0, 0.02, (2, WORLDS, 8, 3))
    points[..., 0] += 0.06 * np.reshape(way, (-1, 1))
    body, state = np.zeros((WORLDS, body_size(1, 1))), np.full((WORLDS, 1), np.nan)
    rewards = np.broadcast_to(reward, WORLDS)
    return Moment(*points.astype(np.float32), body, state, rewards, np.zeros(WORLDS, bool))


def make(**changes):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    return DrqV2(DrqSettings().updated(SMALL | changes), moment(np.random.default_rng(0)))


def transitions():
    rng = np.random.default_rng(1)
    action, reward = rng.uniform(-1, 1, (WORLDS, 5)), rng.random(WORLDS)
    return Transitions(moment(rng), action, reward, np.full(WORLDS, 0.8), moment(rng))


def test_it_learns_from_the_points_alone_which_way_is_rewarded():
    learner = make(steps=960, discount=0.1, noise_steps=600, learning_rate=3e-3)
    rng, reward = np.random.default_rng(0), 0.0
    for step in range(0, 960, WORLDS):
        way = rng.choice([-1.0, 1.0], WORLDS)
        reward = way * learner.act(moment(rng, way, reward), step)[:, 0]
        learner.learn(step)
    assert reward.mean() > 0.7


def test_the_critics_loss_is_drqs_with_a_quarter_from_the_random_view():
    changes = {"anchored": True, "losses.worlds": 1, "losses.start": 0.5, "noise_clip": 0}
    batch = transitions()

    def expected(learner, share):
        def seen(clouds):
            encoder = learner.actor.encoder
            return encoder.invariant(encoder(torch.tensor(clouds), torch.zeros(WORLDS, 11)))

        end = seen(batch.end.reference)
        then = learner.actor.distribution(end, torch.zeros(WORLDS, 11))[0].tanh()
        wanted = torch.tensor(batch.reward) + 0.8 * torch.minimum(*learner.target(end, then))
        action = torch.tensor(batch.action).float()
        fixed, random = (
            sum((value - wanted).square().mean() for value in learner.critic(seen(clouds), action))
            for clouds in (batch.start.reference, batch.start.points)
        )
        return ((1 - share) * fixed + share * random).item()

    for step, share in ((0, 0), (600, 0.25)):
        learner = make(steps=1000, **changes, **STILL)
        wanted = expected(learner, share)
        found = learner.update(batch, learner.pairs(step), step)["loss/critic"].item()
        assert found == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("anchored", [False, True])
def test_eq_3_is_anchored_on_the_reference_view(anchored):
    """Only equal reference views make every row's positive a perfect match."""
    learner = make(anchored=anchored, **{"losses.worlds": 1, "losses.start": 0}, **STILL)
    batch = transitions()
    same = np.repeat(batch.start.reference[:1], WORLDS, axis=0)
    batch = replace(batch, start=replace(batch.start, reference=same))
    encoder = learner.actor.encoder
    reference, random = (
        torch.nn.functional.normalize(encoder.dependent(encoder(torch.tensor(clouds), None)))
        for clouds in (same, batch.start.points)
    )
    wanted = torch.log1p(((random @ reference[0] - 1) / 0.1).exp().sum()).item()
    assert learner.update(batch, WORLDS, 0)["loss/dependent"].item() == pytest.approx(wanted, 1e-4)


def test_the_actors_loss_leaves_the_encoder_alone():
    learner = make()
    learner.optimisers["critic"].param_groups[0]["lr"] = 0
    before = {name: weight.copy() for name, weight in weights_of(learner.actor).items()}
    learner.update(transitions(), 0, 0)
    moved = {n for n, weight in weights_of(learner.actor).items() if (weight != before[n]).any()}
    assert {name.split(".")[0] for name in moved} == {"neck", "trunk"}


def test_exploration_falls_linearly_and_then_stays():
    learner = make(noise_steps=200_000)
    assert [learner.noise(s) for s in (0, 100_000, 900_000)] == pytest.approx([1, 0.55, 0.1])
