"""Tiny real runs of behaviour cloning, on two recorded episodes."""

import itertools
import shutil
from dataclasses import replace

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from manivid3d_core.errors import InputError
from manivid3d_core.weights import part
from manivid3d_perception.camera import Frame
from manivid3d_policy.bundle import load_agent
from manivid3d_sim.demonstrations import episode_path, read_demonstrations, record
from manivid3d_sim.evaluation.experts import ExpertSettings
from manivid3d_sim.task import find_task
from manivid3d_sim.tasks.cube_lift import CubeLift
from manivid3d_sim.training import imitation
from manivid3d_sim.training.policy import train
from manivid3d_sim.training.recipe import train_settings
from manivid3d_sim.training.run import CHECKPOINT


def shortened(episode, steps):
    cut = {name: getattr(episode, name)[: steps + 1] for name in ("depth", "joints")}
    cut |= {name: getattr(episode, name)[:steps] for name in ("actions", "rewards")}
    return replace(episode, base_from_camera=episode.base_from_camera[: steps + 1], **cut)


def imported(episode):
    source = episode.source.updated({"seed": None})
    return replace(
        episode, source=source, depth=episode.depth[:, :1], base_from_camera=None, rewards=None
    )


def written(folder, *episodes):
    for index, episode in enumerate(episodes):
        episode.write(episode_path(folder, index))
    return folder


@pytest.fixture(scope="module")
def episodes(tmp_path_factory):
    folder, task = tmp_path_factory.mktemp("recorded"), find_task("cube-lift")
    record(task, task.control, ExpertSettings(episodes=2, views="paper"), folder)
    return list(read_demonstrations(folder))


@pytest.fixture(scope="module")
def demos(episodes, tmp_path_factory):
    return written(tmp_path_factory.mktemp("demos"), *(shortened(each, 3) for each in episodes))


def settings_for(folder, *overrides):
    tiny = ["algo=bc", f"demonstrations={folder}", "steps=6", "batch_size=8", "worlds=2"]
    return train_settings(
        overrides=[*tiny, "views=paper", "scene=clean", "control.turn=0.3", *overrides]
    )


def dataset(run):
    return part(CHECKPOINT.read_tensors(run / "checkpoint.safetensors")[0], "lessons")


def weights(run):
    return (run / "actor.safetensors").read_bytes()


def after(calls):
    counter = itertools.count()
    return lambda: next(counter) >= calls


def test_it_learns_from_what_the_deployed_agent_would_see(episodes, tmp_path):
    episode = replace(episodes[0], depth=episodes[0].depth.copy())
    episode.depth[0, 0], episode.depth[5, 1] = 0, 0  # each camera is covered once
    train("cube-lift", run := tmp_path / "run", settings_for(written(tmp_path / "in", episode)))
    learnt, agent, shown = dataset(run), load_agent(run), []

    def follow(points, body):
        shown.append((points, body))
        return episode.actions[len(shown)]

    agent._choose, agent._foresees = follow, False
    for step in range(len(episode.actions)):
        # The expert made no test motion, so ask the policy from the first frame on.
        obs = episode.observation(step)
        frame = Frame.from_depth(obs["depth"], obs["intrinsics"], step / 10)
        found, scene = agent.perceive(frame, obs["joints"])
        agent.expect(found.provisional, moves_arm=False)
        agent.decide(scene, obs["joints"])
    assert np.flatnonzero(~learnt["asked"]).tolist() == [0]
    assert np.flatnonzero(~learnt["paired"]).tolist() == [0, 5]
    np.testing.assert_array_equal(learnt["action"], episode.actions)
    np.testing.assert_array_equal(learnt["points"][1:], [points for points, _ in shown])
    np.testing.assert_array_equal(learnt["body"][2:], [body for _, body in shown[1:]])
    apart = (learnt["points"] - learnt["reference"])[learnt["paired"]].mean(1)
    assert 0 < np.abs(apart).max() < 0.03  # two views of one cube
    curves = EventAccumulator(str(run / "tensorboard")).Reload().Tags()["scalars"]
    assert {"loss/imitation", "loss/invariant", "loss/dependent"} <= set(curves)


def test_the_seed_alone_decides_the_weights_however_the_run_is_broken(demos, tmp_path):
    copy = shutil.copytree(demos, tmp_path / "demos")
    settings, broken = settings_for(copy), tmp_path / "broken"
    train("cube-lift", tmp_path / "whole", settings.updated({"threads": 2}))
    train("cube-lift", tmp_path / "other", settings.updated({"seed": 1}))
    assert train("cube-lift", broken, settings, cancelled=after(0)).step == 0  # while it perceives
    assert train("cube-lift", broken, settings, resume=True, cancelled=after(5)).step == 3
    assert not (broken / "bundle.json").exists()
    shutil.rmtree(copy)
    assert train("cube-lift", broken, train_settings(resume=broken), resume=True).finished
    assert weights(tmp_path / "whole") == weights(broken) != weights(tmp_path / "other")


def test_one_camera_trains_without_the_losses_and_says_so(episodes, tmp_path, caplog):
    folder = written(tmp_path / "real", imported(shortened(episodes[0], 3)))
    metrics = train("cube-lift", tmp_path / "run", settings_for(folder)).metrics
    assert "loss/imitation" in metrics and "loss/invariant" not in metrics
    assert "disentanglement losses are off" in caplog.text
    made = load_agent(tmp_path / "run").bundle.provenance
    assert (made["frames_learnt"], made["frames_paired"]) == (3, 0)
    for override, fault in [("camera=reference", "one camera"), ("align.pose=true", "no true")]:
        with pytest.raises(InputError, match=fault):
            train("cube-lift", tmp_path / "refused", settings_for(folder, override))


@pytest.mark.parametrize(("given", "share", "rows"), [(True, 0.5, 6 + 6), (False, 1, 12)])
def test_dagger_adds_the_experts_advice_and_resumes(demos, tmp_path, given, share, rows):
    settings = settings_for(demos if given else "", f"dagger={share}", "dagger_frames=2")
    train("cube-lift", tmp_path, settings, cancelled=after(4 + 2 * given))
    before = dataset(tmp_path)
    assert "success" in train("cube-lift", tmp_path, settings, resume=True).metrics
    learnt = dataset(tmp_path)
    assert (len(before["action"]), len(learnt["action"])) == (rows - 4, rows)
    np.testing.assert_array_equal(learnt["points"][: rows - 4], before["points"])
    assert learnt["paired"][-4:].tolist() == [True, False] * 2  # one world has a second camera
    # So early on, the expert goes down towards the cube with an open hand, whoever drives.
    way, advice = learnt["points"].mean(1)[:, :2], learnt["action"]
    assert (advice[:, 2] < 0).all() and (advice[:, 4] == 1).all()
    assert (way * advice[:, :2]).sum(1).mean() > 0.02


@pytest.mark.parametrize(
    ("task", "override", "fault"),
    [
        ("reach", "seed=0", "the task cube-lift, not reach"),
        ("cube-lift", "control.rate=5", "control.rate=10.0, not 5.0"),
        ("cube-lift", "control.step=0.02", "control.step=0.03, not 0.02"),
        ("cube-lift", "control.joints=joint1", "control.joints="),
        ("cube-lift", "layout.table.height=-0.01", "layout.table.height=0.0, not -0.01"),
        ("cube-lift", "layout.objects.cube.mass=0.1", "layout.objects="),
        ("cube-lift", "demonstrations=", "needs --set demonstrations"),
        ("cube-lift", "demonstrations=nowhere", "holds no demonstrations"),
    ],
)
def test_what_disagrees_is_refused_before_a_folder_is_made(demos, tmp_path, task, override, fault):
    with pytest.raises(InputError, match=fault):
        train(task, tmp_path / "run", settings_for(demos, override))
    assert not (tmp_path / "run").exists()


def test_dagger_needs_an_expert_and_room(demos, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="clouds of DAgger would take"):
        train("cube-lift", tmp_path, settings_for(demos, "dagger=1", "steps=100000000"))
    monkeypatch.setattr(CubeLift, "has_expert", False)
    with pytest.raises(InputError, match="no scripted expert"):
        train("cube-lift", tmp_path, settings_for(demos, "dagger=0.5"))


def test_unusable_demonstrations_are_refused(episodes, demos, tmp_path, monkeypatch):
    short = shortened(episodes[0], 2)
    for name, changes, fault in [
        ("dark", {"depth": 0 * short.depth}, "nothing in .* can be learnt"),
        ("narrow", {"actions": short.actions[:, :4]}, "of 5 numbers"),
        ("large", {"actions": 3 * short.actions}, "within ±1"),
    ]:
        folder = written(tmp_path / name, replace(short, **changes))
        with pytest.raises(InputError, match=fault):
            train("cube-lift", tmp_path / f"{name}-run", settings_for(folder))
    monkeypatch.setattr(imitation, "MAX_BYTES", 4000)
    with pytest.raises(InputError, match="clouds of the demonstrations would take"):
        train("cube-lift", tmp_path / "run", settings_for(demos))
