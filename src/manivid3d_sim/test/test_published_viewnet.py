import itertools

import numpy as np
import pytest
import torch

from manivid3d_core.errors import InputError
from manivid3d_core.weights import weights_of
from manivid3d_perception.preprocess import Summary
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_sim.training.viewnet import PRESETS, ViewNetRunSettings, train_viewnet

PAPER = ViewNetRunSettings().updated(PRESETS["paper"])
TINY = PAPER.updated({"network.points": 64, "network.width": 8, "scenes": 2, "batch_size": 4})


def test_the_rate_is_halved_after_every_20_of_200_epochs():
    optimiser = torch.optim.Adam([torch.zeros(1)], 1e-3)
    schedule = torch.optim.lr_scheduler.StepLR(optimiser, 20, 0.5)
    epoch = 8 * PAPER.scenes // PAPER.batch_size
    assert PAPER.steps == 200 * epoch
    for first in range(0, PAPER.steps, epoch):
        assert [
            PAPER.rate_at(first),
            PAPER.rate_at(first + epoch - 1),
        ] == 2 * schedule.get_last_lr()
        optimiser.step()
        schedule.step()


def test_it_learns(tmp_path):
    seen, settings = [], TINY.updated({"steps": 400, "learning_rate": 0.01})
    train_viewnet("airbot-play", tmp_path, settings, on_progress=seen.append)
    errors = [progress.metrics["error_mm"] for progress in seen if "error_mm" in progress.metrics]
    assert min(errors) < 90  # an untrained network is off by about 200


def test_it_resumes_to_the_same_weights_and_estimates_without_dropout(tmp_path):
    settings, calls = TINY.updated({"steps": 10}), itertools.count()
    train_viewnet("airbot-play", tmp_path / "whole", settings)
    cut = train_viewnet(
        "airbot-play", tmp_path / "cut", settings, cancelled=lambda: next(calls) > 4
    )
    assert 0 < cut.step < 10
    train_viewnet("airbot-play", tmp_path / "cut", settings, resume=True)
    both = [PoseEstimator.load(tmp_path / name) for name in ("whole", "cut")]
    np.testing.assert_equal(*(weights_of(one.network) for one in both))
    summary = Summary(np.random.default_rng(0).random((64, 3), np.float32), np.ones(3), 0.2)
    np.testing.assert_equal(*(one.estimate(summary, np.zeros(4), np.zeros(7)) for one in both))


def test_bad_settings_are_refused_before_the_run_begins(tmp_path):
    with pytest.raises(InputError, match="batch_size of 2"):
        TINY.updated({"batch_size": 1})
    with pytest.raises(InputError, match="views"):
        train_viewnet("airbot-play", tmp_path, TINY.updated({"views": "nope"}))
    assert not any(tmp_path.iterdir())
