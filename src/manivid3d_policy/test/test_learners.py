from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist

from manivid3d_core.weights import load_moments, moments_of, weights_of
from manivid3d_policy.learning.adam import adam
from manivid3d_policy.learning.augment import augment
from manivid3d_policy.learning.learner import Moment, find_learner
from manivid3d_policy.learning.point_update import PointUpdate
from manivid3d_policy.learning.ppo import advantages
from manivid3d_policy.learning.replay_buffer import Replay
from manivid3d_policy.learning.sac import Sac
from manivid3d_policy.learning.supervised import imitation_loss
from manivid3d_policy.networks.encoder import Actor
from manivid3d_policy.observation import body_size
from manivid3d_policy.settings import AugmentSettings, NetworkSettings

WORLDS = 16


def moment(rng, reward=None, last=None, state=None):
    points = rng.normal(0, 0.03, (2, WORLDS, 8, 3)).astype(np.float32)
    return Moment(
        *points,
        np.zeros((WORLDS, body_size(1, 1)), np.float32),
        np.zeros((WORLDS, 1)) if state is None else state,
        np.zeros(WORLDS) if reward is None else reward,
        np.zeros(WORLDS, bool) if last is None else last,
    )


def make(algo, **changes):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    small = {"rollout": 4, "epochs": 3} if algo == "ppo" else {"warmup_steps": 0, "batch_size": 32}
    settings = find_learner(algo).Settings().updated({"worlds": WORLDS, **small, **changes})
    return find_learner(algo)(settings, moment(np.random.default_rng(0)))


@pytest.mark.parametrize("algo", ["sac", "ppo"])
def test_a_learner_finds_the_rewarded_action(algo):
    learner, rng = make(algo, steps=800, discount=0.1), np.random.default_rng(0)
    reward = np.zeros(WORLDS)
    for step in range(0, 800, WORLDS):
        action = learner.act(moment(rng, reward), step)
        learner.learn(step)
        reward = action[:, 0] - action[:, 1]
    assert reward.mean() > 1.2


def test_wandering_holds_its_share_of_the_numbers_for_six_steps():
    learner, rng = make("sac", wander=0.25), np.random.default_rng(0)
    actions = np.array([learner.act(moment(rng), WORLDS * step) for step in range(120)])
    spells = actions.reshape(20, 6, WORLDS, 5)
    held = (spells == spells[:, :1]).all(1)
    assert held.mean() == pytest.approx(0.25, abs=0.04)
    assert (held[1:] & held[:-1]).mean() < 0.1  # each spell picks afresh
    assert spells[:, 0][held].std() == pytest.approx(3**-0.5, abs=0.05)  # uniform over ±1


@pytest.mark.parametrize(("share", "step", "led"), [(0.5, 0, 8), (0.5, 500, 0), (0, 0, 0)])
def test_the_expert_drives_its_share_of_the_worlds_until_half_time(share, step, led):
    learner, rng = make("sac", demonstrated=share, steps=1000), np.random.default_rng(0)
    shown = np.resize([1.0, -1.0], (WORLDS, 5))
    learner.expert = lambda: shown
    actions = np.array([learner.act(moment(rng), step + i) for i in range(30)])
    assert ((actions * shown).mean((0, 2)) > 0.6).sum() == led
    np.testing.assert_allclose(learner.state()["replay/action"][:30], actions, atol=1e-6)


def test_a_blind_teacher_learns_from_reward_and_its_student_learns_to_see():
    """The rewarded way is in the state for the one, and in the points for the other."""
    learner = make("distil", steps=1280, teacher_share=0.5, discount=0.1, student_batch_size=32)
    rng, ways = np.random.default_rng(0), np.resize([-1.0, 1.0], WORLDS)

    def facing(way, reward=None):
        plain = moment(rng, reward, state=way[:, None])
        plain.body[:, -1] = 1  # the object has been seen
        shift = np.outer(way, (0.06, 0, 0)).astype(np.float32)[:, None]
        return replace(plain, points=plain.points + shift, reference=plain.reference + shift)

    def stage(steps, learning, resting):
        before, reward = {k: v.copy() for k, v in weights_of(resting).items()}, None
        for step in steps:
            seen = facing(way := rng.permutation(ways), reward)
            if not learner.looks(learner.settings, step):
                seen = replace(seen, points=seen.points[:, :0], reference=seen.points[:, :0])
            reward = way * learner.act(seen, step)[:, 0]
            losses = learner.learn(step)
        assert learning in losses
        np.testing.assert_equal(weights_of(resting), before)

    @torch.no_grad()
    def actions():
        seen = facing(ways)
        student = learner.actor(torch.tensor(seen.points), torch.tensor(seen.body))[0]
        return learner.teacher(learner.privileged(seen))[
            :, :5
        ].tanh().numpy(), student.tanh().numpy()

    stage(range(0, 640, WORLDS), "loss/critic", resting=learner.actor)
    teacher, untaught = actions()
    assert (ways * teacher[:, 0]).min() > 0.5
    stage(range(640, 1280, WORLDS), "loss/imitation", resting=learner.teacher)
    student = actions()[1]
    assert (ways * student[:, 0]).min() > 0.5
    assert np.abs(student - teacher).mean() < 0.25 * np.abs(untaught - teacher).mean()


def test_the_teachers_written_out_gradients_are_autograds():
    rng, (ours, oracle) = np.random.default_rng(0), (make("distil") for _ in range(2))
    for step in range(6):
        seen = moment(rng, rng.normal(size=WORLDS), state=rng.normal(size=(WORLDS, 1)))
        ours.act(replace(seen, body=rng.normal(size=seen.body.shape)), step)
    batch = ours.replay.sample(np.arange(32) % WORLDS, 2, 0.9, rng)
    for learner in ours, oracle:
        learner.begin_step(0, 1e-3)
    for _ in range(3):
        losses, wanted = ours.update(batch, 0, 0), Sac.update(oracle, batch, 0, 0)
        assert losses == pytest.approx({k: v.item() for k, v in wanted.items()}, rel=1e-3)
        for (name, own), true in zip(ours.named_parameters(), oracle.parameters(), strict=True):
            torch.testing.assert_close(own, true, atol=3e-4, rtol=0, msg=name)
            if true.grad is not None and true.requires_grad and not name.startswith("actor."):
                assert (own.grad - true.grad).norm() < 0.01 * true.grad.norm(), name


@pytest.mark.parametrize(("arms", "slots"), [(1, 1), (2, 2)])
def test_the_students_written_out_gradients_are_autograds(arms, slots):
    torch.manual_seed(0)
    rng, actor = np.random.default_rng(0), Actor(NetworkSettings(), arms, slots)
    actor.trunk[-1].bias.data[:2] = torch.tensor([3.0, -4.0])  # These are on tanh's flat ends.
    points = rng.normal(0, 0.05, (24, 10 * slots, 3)).astype(np.float32)
    body = rng.normal(size=(24, body_size(arms, slots))).astype(np.float32)
    wanted, asked = rng.uniform(-1, 1, (24, 5 * arms)).astype(np.float32), rng.random(24) > 0.3
    error = PointUpdate(actor).fill(points, body, wanted, asked)
    mean, _ = actor(torch.tensor(points), torch.tensor(body))
    loss, true_error = imitation_loss(mean, torch.tensor(wanted), torch.tensor(asked).float())
    assert error == pytest.approx(true_error.item(), rel=1e-4)
    slopes = torch.autograd.grad(loss, list(actor.parameters()), allow_unused=True)
    for (name, weight), slope in zip(actor.named_parameters(), slopes, strict=True):
        assert (slope is None) == (weight.grad is None) == ("dependent" in name)
        assert slope is None or (weight.grad - slope).norm() < 1e-4 * slope.norm(), name


def test_our_adam_is_pytorchs_and_each_goes_on_from_the_others_checkpoint():
    torch.manual_seed(0)
    start = [torch.randn(5, 3), torch.randn(()), torch.randn(2)]  # The last gets no gradient.
    sides = [[torch.nn.Parameter(weight.clone()) for weight in start] for _ in range(2)]
    makers, moments = [adam, torch.optim.Adam], [{}, {}]
    for _ in range(2):
        optimisers = [make(weights) for make, weights in zip(makers, sides, strict=True)]
        for optimiser, weights, stored in zip(optimisers, sides, moments, strict=True):
            load_moments(optimiser, stored)
            optimiser.param_groups[0]["lr"] = 0.05
            for _ in range(5):
                for weight in weights[:2]:
                    weight.grad = weight.detach() ** 3
                optimiser.step()
        makers, moments = makers[::-1], [moments_of(each) for each in optimisers]
        torch.testing.assert_close(*sides)
    assert (sides[0][0] - start[0]).abs().max() > 0.3 and torch.equal(sides[0][2], start[2])


@pytest.mark.parametrize("algo", ["sac", "ppo"])
@pytest.mark.parametrize("weight", [0, 0.1])
def test_the_disentanglement_loss_trains_all_of_the_actors_encoder(algo, weight):
    learner = make(algo, **{"losses.weight": weight, "losses.start": 0, "losses.beta_min": 1})
    batch = moment(np.random.default_rng(0))
    loss = learner.policy(batch, learner.pairs(0), 0)[2]
    assert loss.requires_grad == bool(weight)
    if weight:
        slopes = torch.autograd.grad(loss, list(learner.actor.encoder.parameters()))
        assert all(slope.abs().max() > 0 for slope in slopes)


def test_the_actor_ignores_the_order_of_points():
    torch.manual_seed(0)
    actor, points, body = Actor(NetworkSettings()), torch.randn(3, 32, 3) / 10, torch.randn(3, 11)
    mean = actor(points, body)[0]
    torch.testing.assert_close(actor(points[:, torch.randperm(32)], body)[0], mean)
    assert not torch.allclose(actor(points + 0.02, body)[0], mean)


def test_the_actor_tells_one_slots_points_from_anothers():
    torch.manual_seed(0)
    actor = Actor(NetworkSettings(), arms=2, slots=2)
    slots, body = torch.randn(3, 2, 16, 3) / 10, torch.randn(3, body_size(2, 2))
    mean = actor(slots.flatten(1, 2), body)[0]
    torch.testing.assert_close(actor(slots[:, :, torch.randperm(16)].flatten(1, 2), body)[0], mean)
    assert not torch.allclose(actor(slots.flip(1).flatten(1, 2), body)[0], mean, atol=1e-3)


@pytest.mark.parametrize("restored", [False, True])
def test_replayed_returns_follow_one_episode_across_the_rings_seam(restored):
    rng, replay = np.random.default_rng(0), Replay(capacity=10 * WORLDS)
    rewards, last = rng.random((27, WORLDS)), np.zeros((27, WORLDS), bool)
    for world in range(WORLDS):
        last[world % 5 :: 5, world] = True
    for t in range(27):
        state = np.column_stack([np.full(WORLDS, t), np.arange(WORLDS)])
        replay.add(moment(rng, rewards[t], last[t], state), np.full((WORLDS, 5), t))
    if restored:
        stored, replay = replay.state(), Replay(capacity=10 * WORLDS)
        replay.restore(stored)
    batch = replay.sample(rng.integers(WORLDS, size=300), 3, 0.5, rng)
    assert set(batch.start.state[:, 0]) == set(range(17, 26))
    for i, (start, world) in enumerate(batch.start.state.astype(int)):
        end = next(t for t in range(start, 27) if last[t, world] or t in (26, start + 3))
        assert end > start
        assert (*batch.end.state[i], batch.action[i, 0]) == (end, world, start)
        earned = rewards[start + 1 : end + 1, world]
        assert batch.reward[i] == pytest.approx(earned @ 0.5 ** np.arange(len(earned)))
        assert batch.discount[i] == 0.5 ** (end - start)


def test_advantages_are_discounted_sums_of_surprises_within_an_episode():
    reward, value = np.random.default_rng(0).random((2, 7, 1))
    last = np.arange(7)[:, None] == 3
    surprise = (reward[1:] + 0.9 * value[1:] - value[:-1])[:, 0]
    ends = [3, 3, 3, 3, 6, 6]
    wanted = [surprise[t:end] @ 0.45 ** np.arange(end - t) for t, end in enumerate(ends)]
    assert advantages(reward, value, last, 0.9, 0.5)[:, 0] == pytest.approx(wanted)


def only(**wanted):
    points = np.random.default_rng(0).uniform(0.1, 0.2, (200, 20, 3)).astype(np.float32)
    settings = AugmentSettings(**dict.fromkeys(AugmentSettings.model_fields, 0) | wanted)
    return points, augment(points, settings, np.random.default_rng(1))


def test_geometric_augmentation_is_a_bounded_similarity():
    before, after = only(rotation=0.1, shift=0.01, scale=0.05)
    ratios = np.array([pdist(b) / pdist(a) for a, b in zip(before, after, strict=True)])
    assert np.ptp(ratios, axis=1).max() < 1e-3
    assert 0.04 < np.abs(ratios - 1).max() < 0.051
    assert 0.009 < np.abs(after.mean(1) - before.mean(1)).max() < 0.0101


def test_dropout_subsampling_and_noise_have_their_stated_sizes():
    for setting, share in (({"dropout": 0.4}, 0.8), ({"subsample": 1}, 0.5)):
        before, after = only(**setting)
        assert np.isin(after, before).all()
        kept = [len(np.unique(cloud, axis=0)) / 20 for cloud in after]
        assert np.mean(kept) == pytest.approx(share, abs=0.03)
    before, after = only(noise=0.002)
    assert (after - before).std() == pytest.approx(0.002, rel=0.05)
