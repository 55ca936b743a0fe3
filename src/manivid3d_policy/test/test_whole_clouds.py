"""Policies that see the arm too: stacked frames, no proprioception, the spatial transformer."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist

from manivid3d_core.errors import InputError
from manivid3d_description.model import find_robot
from manivid3d_perception.scene import Scene
from manivid3d_policy.bundle import Bundle
from manivid3d_policy.learning.learner import Moment
from manivid3d_policy.learning.replay_buffer import Replay
from manivid3d_policy.networks.transformer import Transformer
from manivid3d_policy.settings import AgentSettings

ROBOT = find_robot("airbot-play")
MIDDLE = np.mean(ROBOT.workspace, axis=0)
WHOLE = AgentSettings().updated({"align.show": "whole", "align.points": 4, "frames": 3})


def observe(observer, scenes):
    return observer.observe(
        [Scene((points,)) for points in scenes], *np.zeros((2, len(scenes), 5)), None
    )


def test_the_latest_frames_are_merged_and_never_cross_a_reset():
    observer = Bundle.new_observer(WHOLE, ROBOT)

    def heights(height):
        scene = np.full((4 * bool(height), 3), height) + MIDDLE
        return observe(observer, [scene])[0][0, :3, 2].round(3).tolist()

    assert [heights(h) for h in (1, 2, 3, 0)] == [[1, 1, 1], [2, 1, 1], [3, 2, 1], [3, 3, 2]]
    observer.reset([0])
    assert heights(5) == [5, 5, 5]


@pytest.mark.parametrize("restored", [False, True])
def test_the_replay_keeps_each_frame_once_and_gives_back_what_was_seen(restored):
    rng, worlds = np.random.default_rng(0), 3
    observer, replay, seen = Bundle.new_observer(WHOLE, ROBOT, worlds), Replay(20 * worlds, 3), []
    for time in range(50):
        points, body = observe(observer, list(rng.random((worlds, 4, 3))))
        last = rng.random(worlds) < 0.2
        state = np.full((worlds, 1), time)
        replay.add(Moment(points, -points, body, state, state[:, 0], last), np.zeros((worlds, 5)))
        observer.reset(np.flatnonzero(last))
        seen.append(points)
    assert replay.state()["points"].shape == (20, worlds, 4, 3)
    if restored:
        stored, replay = replay.state(), Replay(20 * worlds, 3)
        replay.restore(stored)
    chosen = rng.integers(worlds, size=300)
    batch = replay.sample(chosen, 3, 0.9, rng)
    for moment in (batch.start, batch.end):
        times = moment.state[:, 0].astype(int)
        whole = times >= 32  # older ones have lost their earlier frames to the ring
        np.testing.assert_array_equal(moment.points[whole], np.array(seen)[times, chosen][whole])
        np.testing.assert_array_equal(moment.reference, -moment.points)


@pytest.mark.parametrize("published", [False, True])
@pytest.mark.parametrize("felt", [False, True])
def test_without_proprioception_the_body_changes_nothing(published, felt):
    torch.manual_seed(0)
    settings = WHOLE.updated({"proprioception": felt, "network.published": published})
    actor, points = Bundle.new_actor(settings, 1), torch.randn(2, 12, 3) / 10
    one, other = (actor(points, torch.randn(2, 11))[0] for _ in range(2))
    assert torch.equal(one, other) != felt


def test_the_transformer_starts_as_the_identity_and_is_always_a_similarity():
    torch.manual_seed(0)
    transformer, points = Transformer(8), torch.randn(3, 20, 3) / 10
    torch.testing.assert_close(transformer(points), points)
    torch.nn.init.normal_(transformer.output.weight, std=3)
    for before, after in zip(points.numpy(), transformer(points).detach().numpy(), strict=True):
        assert np.abs(after - before).max() > 0.05
        assert np.ptp(pdist(after) / pdist(before)) < 1e-4
        assert np.linalg.det(after[1:4] - after[0]) / np.linalg.det(before[1:4] - before[0]) > 0


@pytest.mark.parametrize(
    "change",
    [
        {"frames": 2},
        {"proprioception": False},
        {"network.transformer": 1},
        {"align.pose": "camera"},
    ],
)
def test_settings_that_need_the_whole_cloud_say_so(change):
    with pytest.raises(InputError, match=r"align\.show=whole"):
        AgentSettings().updated(change).check()
    WHOLE.updated(change).check()
