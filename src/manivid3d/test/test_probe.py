import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from manivid3d.cli import app
from manivid3d_core.bundles import locate
from manivid3d_core.errors import InputError
from manivid3d_policy.agent import open_bundle
from manivid3d_sim.evaluation import probe as probing
from manivid3d_sim.evaluation.embeddings import Embeddings, embed_episodes
from manivid3d_sim.evaluation.probe import fit_probes
from manivid3d_sim.sensors.views import View

EPISODES, STEPS = 60, 6


@pytest.fixture(scope="module")
def scores():
    """One head holds the offset from the tool and each episode's signature, the other the yaw."""
    rng = np.random.default_rng(0)
    episode, step = np.divmod(np.arange(EPISODES * STEPS), STEPS)
    yaw = rng.uniform(-np.pi, np.pi, EPISODES)[episode]
    place, offset = rng.normal(0, 0.1, (EPISODES, 3))[episode], rng.normal(0, 0.02, (len(yaw), 3))
    blurred = offset + rng.normal(0, 0.01, offset.shape)
    heads = {
        "invariant": np.hstack([blurred, np.eye(EPISODES)[episode]]),
        "dependent": np.column_stack([np.cos(yaw), np.sin(yaw)]) @ rng.normal(size=(2, 5)),
    }
    seen = Embeddings("expert", len(yaw), heads, episode, step, yaw, place, place - offset)
    return fit_probes(seen)


def test_a_probe_reads_what_a_head_holds_and_no_more(scores):
    assert scores["dependent"]["yaw"]["r2"] > 0.999
    assert scores["dependent"]["yaw"]["median_degrees"] < 0.1
    assert scores["dependent"]["object_from_tool"]["r2"] < 0.01
    # Gaussian algebra: R² is 0.02² / (0.02² + 0.01²), and the error is 8.94 mm × χ₃'s median.
    found = scores["invariant"]["object_from_tool"]
    assert found["r2"] == pytest.approx(0.8, abs=0.05)
    assert found["median_mm"] == pytest.approx(8.94 * 1.538, rel=0.15)
    assert found["r2"] - 0.05 < found["r2_ci95"][0] < found["r2"] < found["r2_ci95"][1] < 0.85


def test_nothing_leaks_between_the_frames_of_an_episode(scores):
    """A split by frames would read both perfectly from the signature."""
    assert scores["invariant"]["yaw"]["r2"] < 0.02
    assert scores["invariant"]["object_in_base"]["r2"] < 0.02


def test_chance_is_the_training_mean(scores):
    assert scores["chance"]["object_from_tool"]["r2"] == pytest.approx(0, abs=0.02)
    assert scores["chance"]["object_from_tool"]["median_mm"] == pytest.approx(20 * 1.538, rel=0.1)
    assert scores["chance"]["yaw"]["median_degrees"] > 60


@pytest.mark.slow
def test_every_policy_is_shown_the_same_states_in_any_batch():
    bundle = open_bundle(locate("reach"))
    torch.manual_seed(0)
    other = replace(bundle, actor=bundle.new_actor(bundle.settings, 1))
    ours = embed_episodes(bundle, 0, [3, 4], lambda rng: [View(rng.uniform(-1, 1))])
    rows = ours.episode == 4
    theirs = embed_episodes(other, 0, [4], lambda rng: [View(rng.uniform(-1, 1))])
    assert rows.sum() > 5 and np.ptp(theirs.tool[:, 2]) > 0.02
    for name in ("yaw", "tool", "object"):
        assert getattr(theirs, name) == pytest.approx(getattr(ours, name)[rows], abs=1e-6)
    assert not np.allclose(theirs.heads["invariant"], ours.heads["invariant"][rows])
    with pytest.raises(InputError, match="no invariant"):
        embed_episodes(replace(bundle, actor=torch.nn.Linear(1, 1)), 0, [0], lambda _: [View()])


@pytest.mark.slow
def test_the_command_finds_the_object_in_a_trained_head(monkeypatch):
    monkeypatch.setattr(probing, "CAMERAS", 1)
    options = ["--episodes", "6", "--views", "reference", "--json"]
    result = json.loads(CliRunner().invoke(app, ["probe", "reach", *options]).stdout)
    invariant, chance = result["probes"]["invariant"], result["probes"]["chance"]
    assert invariant["object_from_tool"]["median_mm"] < chance["object_from_tool"]["median_mm"] / 2
    assert invariant["yaw"]["r2"] is None  # that camera never moves
    assert "invariant" in probing.describe(result)
