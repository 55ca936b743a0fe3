"""What releases stored and named still works. Mend the code, never the files in `released/`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import typer
import yaml
from typer.testing import CliRunner

import manivid3d
from manivid3d.cli import app
from manivid3d.cli.calibration import CALIBRATION
from manivid3d_baselines.rl3d.scene import SceneModel
from manivid3d_core.settings import read_yaml
from manivid3d_description.model import find_robot
from manivid3d_perception.preprocess import Summary
from manivid3d_sim.demonstrations import read_demonstrations
from manivid3d_sim.evaluation.protocol import EvalSettings
from manivid3d_sim.sweep.results import SWEEP
from manivid3d_sim.training.policy import train
from manivid3d_sim.training.recipe import train_settings
from manivid3d_sim.training.run import CHECKPOINT, stored_step

RELEASED = Path(__file__).parent / "released"
FIRST = RELEASED / "0.1.0"
(POLICY,) = FIRST.glob("sweep/runs/*/policy")
SECOND = RELEASED / "0.2.0"
THIRD = RELEASED / "0.3.0"
JOINTS = np.array([0.2, -0.8, 0.9, 1.5, -1.2, -1.4, 0.03])
CLOUD = np.sin(np.arange(64)[:, None] * (1, 2, 3) + 1)
"""Within ±1, from no generator that a library could change."""
IMAGE = (128 + 100 * CLOUD[:, None] * CLOUD[::-1]).astype(np.uint8)


def run(*words):
    ran = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    return json.loads(ran.stdout)


def test_a_bundle_still_acts_the_same():
    agent, scene = manivid3d.load(POLICY), (0.3, 0.02, 0.02) + 0.02 * CLOUD[:6]
    actions = [agent.decide(scene, JOINTS) for _ in range(2)]  # the second reads the first
    expected = [
        [-0.3406732, -0.279529, 0.2719073, -0.0382908, -0.0912435],
        [-0.3551517, -0.3022043, 0.2649929, -0.0114876, -0.1101941],
    ]
    np.testing.assert_allclose(actions, expected, atol=2e-5)


def test_a_bundle_of_two_objects_still_acts_the_same_and_keeps_its_layout():
    agent = manivid3d.load(SECOND / "run")
    scene = np.column_stack([(0.3, 0.02, 0.04) + 0.03 * CLOUD[:12], np.arange(12) % 2])
    actions = [agent.decide(scene, JOINTS) for _ in range(2)]
    expected = [
        [-0.0837111, -0.0592593, -0.007352, 0.250376, -0.2845832],
        [-0.0784154, -0.0596498, -0.0112653, 0.2569517, -0.2796001],
    ]
    np.testing.assert_allclose(actions, expected, atol=2e-5)
    assert agent.bundle.settings.layout.objects["cube"].mass == 0.04


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rl3d", [-0.330673, -0.011974, 0.236287, 0.447475, -0.294709]),
        ("maniwhere", [-0.378032, 0.102099, 0.154602, 0.379044, -0.333901]),
    ],
)
def test_an_image_bundle_still_acts_the_same(name, expected):
    obs = {"image": IMAGE, "depth": IMAGE[..., 0] / 200, "joints": JOINTS}
    obs["intrinsics"] = [[60, 0, 31], [0, 60, 32], [0, 0, 1]]
    np.testing.assert_allclose(manivid3d.load(THIRD / name).act(obs), expected, atol=1e-4)


def test_a_bundle_of_the_papers_recipe_still_acts_the_same():
    action = manivid3d.load(THIRD / "drqv2").decide((0.3, 0, 0.1) + 0.1 * CLOUD[:48], JOINTS)
    np.testing.assert_allclose(action, [-0.001, -0.001, 0.001, 0.001, -0.001], atol=1e-4)


@torch.no_grad()
def test_a_scene_model_still_gives_the_same_pose_and_view():
    model, source = SceneModel.load(THIRD / "rl3d"), torch.tensor(IMAGE[::4, ::4])
    source = source.permute(2, 0, 1)[None] / 255
    pose = model.pose_net(source, source.flip(3))
    found = [*pose[0, :3], *model(source, pose)[0, :, 5, 9]]
    np.testing.assert_allclose(
        found, [0.017267, 0.017484, -0.005789, 0.317099, 0.698688, 0.458785], atol=1e-4
    )


def test_an_image_learners_checkpoint_resumes(tmp_path):
    folder = shutil.copytree(THIRD / "rl3d", tmp_path / "run")
    assert train("reach", folder, train_settings({"steps": 12}, resume=folder), True).step == 12
    files = (f / "checkpoint.safetensors" for f in (THIRD / "rl3d", folder))
    old, new = (CHECKPOINT.read_tensors(file)[0] for file in files)
    np.testing.assert_array_equal(new["replay/images"][:4], old["replay/images"])
    assert new["scene/0.step"] > old["scene/0.step"] > 0


def test_a_viewnet_still_gives_the_same_pose():
    summary, plane = Summary(CLOUD, np.array([0.1, 0, 0.9]), 0.2), np.array([0, -0.8, -0.6, 0.7])
    pose = manivid3d.load(POLICY).bundle.viewnet.estimate(summary, plane, JOINTS)
    expected = [
        [-0.69545, -0.43482, 0.57208, -0.43469],
        [-0.71857, 0.42245, -0.55244, 0.5805],
        [-0.00146, -0.79528, -0.60624, 0.75841],
    ]
    np.testing.assert_allclose(pose[:3], expected, atol=1e-4)


def test_a_robot_keeps_what_bundles_know_only_by_its_name():
    """The networks' inputs are scaled and ordered by these. Other values need another name."""
    robot = find_robot("airbot-play")
    assert robot.workspace == ((0.17, -0.18, 0.017), (0.43, 0.18, 0.17))
    assert robot.camera_distance == 0.9
    assert " ".join(link.name for link in robot.links) == (
        "base_link link1 link2 link3 link4 link5 link6 eef_connect_base_link g2_base_link "
        "g2_left_link g2_right_link tool"
    )


@pytest.mark.parametrize(
    ("name", "kept"), yaml.safe_load((SECOND / "robots.yaml").read_text()).items()
)
def test_so_do_the_other_robots(name, kept):
    robot = find_robot(name)
    np.testing.assert_array_equal(robot.workspace, kept["workspace"])
    assert robot.camera_distance == kept["camera_distance"]
    assert [link.name for link in robot.links] == kept["links"].split()


def test_a_checkpoint_resumes(tmp_path):
    folder = shutil.copytree(POLICY, tmp_path / "run")
    assert stored_step(folder) == 24
    settings = train_settings({"steps": 28}, resume=folder)
    assert train("cube-lift", folder, settings, resume=True).step == 28
    old, new = (CHECKPOINT.read_tensors(f / "checkpoint.safetensors")[0] for f in (POLICY, folder))
    np.testing.assert_array_equal(new["replay/points"][:12], old["replay/points"])
    assert new["actor/0.step"] > old["actor/0.step"] > 0
    before, after = (manivid3d.load(f).bundle.settings for f in (POLICY, folder))
    assert after.align.sought == before.align.sought
    assert after.control.model_copy(update={"start": None}) == before.control


def test_a_students_checkpoint_resumes(tmp_path):
    folder = shutil.copytree(SECOND / "run", tmp_path / "run")
    settings = train_settings({"steps": 28}, resume=folder)
    assert train("pick-place", folder, settings, resume=True).step == 28
    files = (f / "checkpoint.safetensors" for f in (SECOND / "run", folder))
    old, new = (CHECKPOINT.read_tensors(file)[0] for file in files)
    kept = old["seen/points"]
    np.testing.assert_array_equal(new["seen/points"][: len(kept)], kept)
    assert new["student/0.step"] > old["student/0.step"] > 0


@pytest.mark.parametrize("folder", [POLICY, SECOND / "run"], ids=["sac", "distil"])
def test_a_config_gives_the_settings_of_its_run(folder):
    assert train_settings(config=folder / "config.yaml") == train_settings(resume=folder)


def test_a_demonstration_opens():
    (shown,) = read_demonstrations(SECOND)
    assert (shown.source.task, shown.depth.shape) == ("reach", (3, 2, 12, 12))
    assert shown.depth.sum() == 1_438_632
    np.testing.assert_allclose(shown.rewards, [0.36312854, 0.4597683])


def test_a_calibration_opens():
    path = FIRST / "calibration.yaml"
    assert CALIBRATION.unstamp(path, read_yaml(path))["aligned"]


def test_a_sweep_finds_its_work_done(tmp_path):
    out = shutil.copytree(FIRST / "sweep", tmp_path / "sweep")
    (before,) = SWEEP.read_json(out / "results.json")["runs"]
    options = ["--out", out, "--config", POLICY / "config.yaml", "--episodes", 1, "--dry-run"]
    (after,) = run("sweep", "cube-lift", *options)["runs"]
    for key in ("status", "policy", "started_at_steps"):
        assert after[key] == before[key]
    assert after["status"] == "finished"
    assert after["evaluations"]["default"].keys() >= before["evaluations"]["default"].keys()


@pytest.mark.parametrize("file", sorted(RELEASED.glob("*/names.yaml")), ids=lambda f: f.parent.name)
def test_no_released_flag_or_setting_is_gone(file):
    released, commands = yaml.safe_load(file.read_text()), typer.main.get_command(app).commands
    for name, flags in released["flags"].items():
        today = {flag for p in commands[name].params for flag in (*p.opts, *p.secondary_opts)}
        assert set(flags.split()) <= today, name
    for kind, names in released["settings"].items():
        today = EvalSettings.model_fields if kind == "eval" else run("settings", kind)["settings"]
        assert set(names.split()) <= set(today), kind
