"""Tiny real runs. Whether they learn is a benchmark's business."""

import itertools

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from manivid3d_core.errors import InputError
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.bundle import Bundle
from manivid3d_sim.task import find_task
from manivid3d_sim.training.policy import sized_for, train, train_settings
from manivid3d_sim.training.run import CHECKPOINT
from manivid3d_sim.training.viewnet import ViewNetRunSettings, train_viewnet

TINY = {
    "sac": ["steps=96", "worlds=4", "warmup_steps=16", "batch_size=8"],
    "ppo": ["steps=96", "worlds=4", "algo=ppo", "rollout=4", "epochs=1"],
}


def after(calls):
    counter = itertools.count()
    return lambda: next(counter) >= calls


@pytest.mark.parametrize("algo", TINY)
def test_the_seed_alone_decides_the_weights(tmp_path, algo):
    def weights(name, *overrides):
        train("cube-lift", tmp_path / name, train_settings(overrides=[*TINY[algo], *overrides]))
        return (tmp_path / name / "actor.safetensors").read_bytes()

    assert weights("a", "threads=1") == weights("b", "threads=2") != weights("c", "seed=1")


@pytest.mark.parametrize("algo", TINY)
@pytest.mark.parametrize("stop", [0, 12])
def test_a_cancelled_run_resumes_with_its_own_settings(tmp_path, algo, stop):
    settings = train_settings(overrides=TINY[algo])
    assert train("cube-lift", tmp_path, settings, cancelled=after(stop)).step == 4 * stop
    assert not (tmp_path / "bundle.json").exists()
    before = CHECKPOINT.read_tensors(tmp_path / "checkpoint.safetensors")[0]
    train("cube-lift", tmp_path, settings, resume=True, cancelled=after(0))
    kept = CHECKPOINT.read_tensors(tmp_path / "checkpoint.safetensors")[0]
    assert before.keys() == kept.keys()
    assert all((before[name] == kept[name]).all() for name in before)

    assert train_settings(resume=tmp_path) == settings
    assert train("cube-lift", tmp_path, settings, resume=True).finished
    assert Bundle.load(tmp_path).provenance["settings"] == settings.model_dump()
    assert Bundle.load(tmp_path).settings.align.object_high == 0.045  # the task's
    made = (tmp_path / "bundle.json").read_bytes()
    train("cube-lift", tmp_path, settings, resume=True)  # with nothing left to do
    assert (tmp_path / "bundle.json").read_bytes() == made
    with pytest.raises(InputError, match="already run 96"):
        train("cube-lift", tmp_path, settings.updated({"steps": 8}), resume=True)
    assert train_settings(config=tmp_path / "config.yaml") == settings
    curves = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tags()["scalars"]
    assert {"success", "loss/critic", "loss/invariant", "loss/dependent"} <= set(curves)


def test_a_run_is_never_overwritten_or_resumed_as_another(tmp_path):
    settings = train_settings(overrides=TINY["sac"])
    with pytest.raises(InputError, match="no checkpoint"):
        train("cube-lift", tmp_path, settings, resume=True)
    train("cube-lift", tmp_path, settings, cancelled=after(1))
    with pytest.raises(InputError, match="not empty"):
        train("cube-lift", tmp_path, settings)
    with pytest.raises(InputError, match="seed=0, not 1"):
        train("cube-lift", tmp_path, settings.updated({"seed": 1}), resume=True)
    with pytest.raises(InputError, match="holds a run of cube-lift"):
        train_viewnet("airbot-play", tmp_path, ViewNetRunSettings(), resume=True)


def test_viewnet_learns_and_resumes_to_the_same_weights(tmp_path):
    settings = ViewNetRunSettings(steps=200, scenes=2, batch_size=4, learning_rate=0.005)
    seen = []
    train_viewnet("airbot-play", tmp_path / "whole", settings, on_progress=seen.append)
    errors = [progress.metrics["error_mm"] for progress in seen if "error_mm" in progress.metrics]
    assert errors[-1] < 60  # an untrained network is off by about 300
    assert not train_viewnet(
        "airbot-play", tmp_path / "cut", settings, cancelled=after(40)
    ).finished
    train_viewnet("airbot-play", tmp_path / "cut", settings, resume=True)
    whole, cut = (PoseEstimator.load(tmp_path / name).network for name in ("whole", "cut"))
    assert all(a.equal(b) for a, b in zip(whole.parameters(), cut.parameters(), strict=True))


def test_a_stated_object_size_outranks_the_tasks():
    asked = train_settings(overrides=["align.object_high=0.06"])
    align = sized_for(find_task("cube-lift"), asked).align
    assert (align.objects, align.object_low, align.object_high) == (1, 0.035, 0.06)
