import json
import os
import signal
import sys

import numpy as np
import pytest
from PIL import Image

from manivid3d.cli import main
from manivid3d_perception.readers import read_cloud
from manivid3d_sim.training.run import Run


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs a command with --json in a scratch folder; its exit status and its one JSON object."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        monkeypatch.setattr(sys, "argv", ["manivid3d", *line.split(), *map(str, more), "--json"])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, json.loads(capsys.readouterr().out)

    return run


def table_with_a_box():
    x, y = np.meshgrid(*[np.linspace(-0.4, 0.4, 120)] * 2)
    return np.stack([x, y, np.where(np.maximum(abs(x), abs(y)) < 0.15, 0.9, 1)], -1).reshape(-1, 3)


def test_list(cli):
    status, result = cli("list")
    assert (status, result["version"]) == (0, 1)
    assert "cube-lift" in set(result["tasks"]) & set(result["policies"])


def test_preprocess_writes_a_metric_sample_and_every_stage(cli, tmp_path):
    np.save("in.npy", table_with_a_box())
    status, result = cli("preprocess in.npy --out out.ply --stages stages")
    assert (status, result["points_in"], result["points_out"]) == (0, 14400, 1024)
    assert result["support_plane"] == pytest.approx([0, 0, -1, 1], abs=1e-5)
    assert read_cloud(tmp_path / "out.ply")[:, 2] == pytest.approx(0.9)
    assert {path.stem for path in (tmp_path / "stages").iterdir()} == set(result["stages"])
    assert "overwrite" in cli("preprocess out.ply --out out.ply")[1]["error"]


@pytest.mark.parametrize(
    ("cloud", "status", "words"),
    [
        (np.empty((0, 3)), 2, "no valid point"),
        (np.full((50, 3), np.nan), 2, "no valid point"),
        (table_with_a_box() * 5, 2, "--depth-scale"),
        (table_with_a_box() * 1000, 2, "--depth-scale"),
        (table_with_a_box()[:3000], 0, "every point lies on the plane"),
        (table_with_a_box()[:2], 0, '"points_out": 2, "support_plane": null'),
    ],
)
def test_a_degenerate_cloud_gets_a_result_or_its_cause(cli, cloud, status, words):
    np.save("in.npy", cloud)
    got, result = cli("preprocess in.npy --out out.ply")
    assert got == status
    assert words in json.dumps(result)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("eval cube-lfit", "did you mean 'cube-lift'"),
        ("eval cube-lift --views above", "choose from"),
        ("eval cube-lift --episodes 0", "episodes"),
        ("eval cube-lift --policy nowhere", "nowhere"),
        ("eval cube-lift --seed -1", "bad arguments"),
        ("train cube-lift --out run --set control.rate=30", "must divide 50"),
        ("eval-viewnet ur99", "unknown robot"),
        ("demo --out film.mp4", ".gif"),
        ("preprocess missing.pcd", "missing.pcd"),
        (f"preprocess {os.devnull} --set neighbors=9", "did you mean 'neighbours'"),
        ("train cube-lift --out run --set warmup_step=1", "did you mean 'warmup_steps'"),
        ("train cube-lift --out run --set views=round", "unknown views"),
        ("train cube-lift --out run --algo dqn", "unknown learner"),
        ("train cube-lift --out run --device abacus", "abacus"),
        ("train cube-lift --out run --resume", "no checkpoint"),
        ("train-viewnet airbot-play --out run --steps 0", "steps"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing_behind(cli, tmp_path, line, words):
    status, result = cli(line)
    assert status == 2
    assert words in result["error"]
    assert not list(tmp_path.iterdir())


def test_the_demo_writes_a_moving_picture(cli):
    status, result = cli("demo cube-lift --episodes 1")
    assert (status, result["successes"]) == (0, 1)
    with Image.open("demo.gif") as gif:
        assert gif.n_frames == result["frames"] > 10  # Pillow merges frames that are alike


def test_an_interrupted_training_resumes_and_its_bundle_evaluates(cli, tmp_path, monkeypatch):
    handlers, log = {}, Run.log  # Training would take over Ctrl-C for good.
    monkeypatch.setattr(signal, "signal", handlers.__setitem__)

    def interrupted(run):
        if callable(handler := handlers[signal.SIGINT]):
            handler(signal.SIGINT, None)
        return log(run)

    line = "train cube-lift --scene clean --set worlds=2 --set warmup_steps=8 --out"
    with monkeypatch.context() as patch:
        patch.setattr(Run, "log", interrupted)
        status, stopped = cli(line, tmp_path)
    assert (status, stopped["finished"]) == (130, False)
    status, result = cli(
        "train cube-lift --resume --out", tmp_path, "--steps", stopped["steps"] + 20
    )
    assert (status, result["finished"]) == (0, True)
    status, result = cli("eval cube-lift --episodes 1 --policy", tmp_path)
    assert (status, result["episodes"], result["successes"], result["success_rate"]) == (0, 1, 0, 0)


@pytest.mark.parametrize("name", ["sac", "ppo", "distil", "viewnet", "preprocess"])
def test_every_setting_is_listed_with_its_meaning(cli, name):
    listed = cli("settings", name)[1]["settings"]
    assert len(listed) > 5
    assert all(entry["meaning"] for entry in listed.values())
