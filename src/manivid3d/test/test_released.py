"""What releases stored still works. Mend the code, never the files in `released/`."""

import json
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
import yaml
from typer.testing import CliRunner

import manivid3d
from manivid3d.cli import app
from manivid3d.cli.recording import REPLAY
from manivid3d.recording.replay import load_bundle
from manivid3d.report.sources import read_sources
from manivid3d_baselines.rl3d.scene import SceneModel
from manivid3d_core import registry
from manivid3d_core.bundles import Manifest, shipped
from manivid3d_core.settings import Settings, read_yaml
from manivid3d_description.model import find_robot
from manivid3d_description.offsets import CALIBRATION
from manivid3d_perception.bags.bag import Bag
from manivid3d_perception.preprocess import Summary
from manivid3d_perception.scene import Scene
from manivid3d_perception.scene.objects import ObjectKind
from manivid3d_policy.learning.learner import find_learner
from manivid3d_sim.demonstrations import read_demonstrations
from manivid3d_sim.grasping.training import GraspRunSettings
from manivid3d_sim.sweep import worker
from manivid3d_sim.sweep.folder import claim
from manivid3d_sim.sweep.index import INDEX, INDEX_FILE, recognise, record
from manivid3d_sim.sweep.plan import make_plan
from manivid3d_sim.sweep.results import SWEEP, gather
from manivid3d_sim.sweep.schedule import Sweep
from manivid3d_sim.training.policy import train
from manivid3d_sim.training.recipe import train_settings
from manivid3d_sim.training.run import CHECKPOINT, stored_step
from manivid3d_sim.training.viewnet import ViewNetRunSettings

V1 = Path(__file__).parent / "released" / "v1"
EARLIER = V1 / "earlier"
(POLICY,) = V1.glob("sweep/runs/*/policy")
(FIRST_POLICY,) = EARLIER.glob("sweep/runs/*/policy")
JOINTS = np.array([0.2, -0.8, 0.9, 1.5, -1.2, -1.4, 0.03])
CLOUD = np.sin(np.arange(64)[:, None] * (1, 2, 3) + 1)
"""Within ±1, from no generator that a library could change."""
IMAGE = (128 + 100 * CLOUD[:, None] * CLOUD[::-1]).astype(np.uint8)


def run(*words):
    ran = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    return json.loads(ran.stdout)


def without_reflexes(folder):
    """They amend every policy's actions alike, and would hide its actor's opening."""
    agent = manivid3d.load(folder)
    agent._pinches = False
    return agent


def defaulted(settings, prefix=""):
    """The names of the settings that parsing had to take from today's defaults."""
    names = [
        prefix + name for name in type(settings).model_fields.keys() - settings.model_fields_set
    ]
    for name, value in settings:
        entries = value.values() if isinstance(value, dict) else value
        for entry in entries if isinstance(value, dict | tuple) else [value]:
            if isinstance(entry, Settings) and name in settings.model_fields_set:
                names += defaulted(entry, f"{prefix}{name}.")
    return names


STATE_IT = "state in manivid3d_core/migrations.py which value older files get"


@pytest.mark.parametrize(
    "file", sorted([*V1.glob("started/*"), *V1.rglob("checkpoint.*")]), ids=lambda f: f.stem
)
def test_no_checkpoint_depends_on_a_default(file):
    """So a default may change freely, and a new setting fails here until it has a migration."""
    stored = CHECKPOINT.read_content(file)["settings"]
    kind = find_learner(stored["algo"]).Settings if "algo" in stored else ViewNetRunSettings
    assert not defaulted(kind.parse(stored)), STATE_IT


@pytest.mark.parametrize(
    "folder",
    [*sorted(file.parent for file in V1.rglob("bundle.json")), *sorted(shipped().values())],
    ids=lambda folder: folder.name,
)
def test_no_bundle_depends_on_a_default(folder):
    manifest = Manifest.read(folder)
    acting = registry.find("agent", manifest.agent).load(folder).bundle.settings
    trained = manifest.provenance["settings"]
    assert not defaulted(type(acting).parse(manifest.settings)), STATE_IT
    kind = GraspRunSettings if manifest.agent == "pick" else find_learner(trained["algo"]).Settings
    assert not defaulted(kind.parse(trained)), STATE_IT
    assert acting.control.guard.clearance > 0  # Safety fixes apply to old policies.


@pytest.mark.parametrize(
    ("folder", "kind", "expected"),
    [
        (
            POLICY,
            ObjectKind(low=0.03, high=0.05, width=0.07),
            [
                [-0.3399071, -0.2773115, 0.2838791, -0.0367616, -0.0968688],
                [-0.35322, -0.2985027, 0.2774379, -0.0114296, -0.1156556],
            ],
        ),
        (
            FIRST_POLICY,
            ObjectKind(low=0.035, high=0.045, width=0.064),
            [
                [-0.3406732, -0.279529, 0.2719073, -0.0382908, -0.0912435],
                [-0.3551517, -0.3022043, 0.2649929, -0.0114876, -0.1101941],
            ],
        ),
    ],
)
def test_a_bundles_actor_still_acts_the_same_and_seeks_the_same_object(folder, kind, expected):
    agent, scene = without_reflexes(folder), Scene(((0.3, 0.02, 0.02) + 0.02 * CLOUD[:6],))
    actions = [agent.decide(scene, JOINTS) for _ in range(2)]  # The second reads the first.
    np.testing.assert_allclose(actions, expected, atol=2e-5)
    assert agent.bundle.settings.align.kinds == (kind,)
    assert agent.bundle.settings.align.hidden is False


def test_a_bundle_of_two_objects_still_acts_the_same_and_keeps_its_layout():
    agent, points = without_reflexes(EARLIER / "distil"), (0.3, 0.02, 0.04) + 0.03 * CLOUD[:12]
    actions = [agent.decide(Scene((points[::2], points[1::2])), JOINTS) for _ in range(2)]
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
    np.testing.assert_allclose(manivid3d.load(EARLIER / name).act(obs), expected, atol=1e-4)


def test_a_bundle_of_the_papers_recipe_still_acts_the_same():
    scene = Scene(((0.3, 0, 0.1) + 0.1 * CLOUD[:48],))
    action = manivid3d.load(EARLIER / "drqv2").decide(scene, JOINTS)
    np.testing.assert_allclose(action, [-0.001, -0.001, 0.001, 0.001, -0.001], atol=1e-4)


@torch.no_grad()
def test_a_scene_model_still_gives_the_same_pose_and_view():
    model, source = SceneModel.load(V1 / "scene"), torch.tensor(IMAGE[::4, ::4])
    source = source.permute(2, 0, 1)[None] / 255
    pose = model.pose_net(source, source.flip(3))
    found = [*pose[0, :3], *model(source, pose)[0, :, 5, 9]]
    np.testing.assert_allclose(
        found, [-0.010082, -0.006331, -0.046151, 0.468804, 0.663773, 0.409987], atol=1e-4
    )


def test_an_image_learners_checkpoint_resumes(tmp_path):
    folder = shutil.copytree(EARLIER / "rl3d", tmp_path / "run")
    assert train("reach", folder, train_settings({"steps": 12}, resume=folder), True).step == 12
    files = (f / "checkpoint.safetensors" for f in (EARLIER / "rl3d", folder))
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


@pytest.mark.parametrize(("name", "kept"), yaml.safe_load((V1 / "robots.yaml").read_text()).items())
def test_so_do_the_other_robots(name, kept):
    robot = find_robot(name)
    np.testing.assert_array_equal(robot.workspace, kept["workspace"])
    assert robot.camera_distance == kept["camera_distance"]
    assert [link.name for link in robot.links] == kept["links"].split()


@pytest.mark.parametrize("stored", [POLICY, FIRST_POLICY])
def test_a_checkpoint_resumes(tmp_path, stored):
    folder = shutil.copytree(stored, tmp_path / "run")
    assert stored_step(folder) == 24
    settings = train_settings({"steps": 28}, resume=folder)
    assert train("cube-lift", folder, settings, resume=True).step == 28
    old, new = (CHECKPOINT.read_tensors(f / "checkpoint.safetensors")[0] for f in (stored, folder))
    np.testing.assert_array_equal(new["replay/points"][:12], old["replay/points"])
    assert new["actor/0.step"] > old["actor/0.step"] > 0
    before, after = (manivid3d.load(f).bundle.settings for f in (stored, folder))
    assert after.align.kinds[0].model_copy(update={"span": 0.0}) == before.align.kinds[0]
    assert after.control.model_copy(update={"start": before.control.start}) == before.control


def test_a_checkpoint_that_states_one_size_takes_the_others_from_its_task():
    stored = CHECKPOINT.read_content(V1 / "started/one-size.safetensors")["settings"]
    (kind,) = stored["align"]["kinds"]
    assert (kind["low"], kind["high"], kind["count"]) == (0.035, 0.06, 1)


def test_a_students_checkpoint_resumes(tmp_path):
    folder = shutil.copytree(EARLIER / "distil", tmp_path / "run")
    settings = train_settings({"steps": 28}, resume=folder)
    assert train("pick-place", folder, settings, resume=True).step == 28
    files = (f / "checkpoint.safetensors" for f in (EARLIER / "distil", folder))
    old, new = (CHECKPOINT.read_tensors(file)[0] for file in files)
    kept = old["seen/points"]
    np.testing.assert_array_equal(new["seen/points"][: len(kept)], kept)
    assert new["student/0.step"] > old["student/0.step"] > 0


@pytest.mark.parametrize("folder", [POLICY, FIRST_POLICY, EARLIER / "distil"])
def test_a_config_gives_the_settings_of_its_run(folder):
    assert train_settings(config=folder / "config.yaml") == train_settings(resume=folder)


def test_a_demonstration_opens():
    (shown,) = read_demonstrations(V1)
    assert (shown.source.task, shown.depth.shape) == ("reach", (3, 2, 12, 12))
    assert shown.depth.sum() == 1_438_632
    np.testing.assert_allclose(shown.rewards, [0.36312854, 0.4597683])
    assert not defaulted(shown.source), STATE_IT
    assert shown.source.control.guard.clearance == 0  # As the episode was played.


def test_a_recording_replays_with_its_nodes_parameters(tmp_path):
    (kind,) = load_bundle(Bag(V1 / "recording.mcap"), None, None)[1].align.kinds
    assert kind == ObjectKind(low=0.035, high=0.05, width=0.064)
    run("replay", V1 / "recording.mcap", "--out", tmp_path / "replay.json")
    before, after = (REPLAY.read_json(folder / "replay.json") for folder in (V1, tmp_path))
    for key in ("frames", "aligned", "commands", "joints"):
        assert after[key] == before[key]
    assert after["topics"] == before["topics"] | {"image": ""}
    poses = [result["steps"][0]["base_from_camera"] for result in (before, after)]
    np.testing.assert_allclose(*poses, atol=0.005)


def test_a_calibration_opens():
    path = V1 / "calibration.yaml"
    stored = CALIBRATION.unstamp(path, read_yaml(path))
    np.testing.assert_allclose([*stored["translation"].values()], [1.078, 0, 0.542], atol=0.002)


@pytest.mark.parametrize("policy", [POLICY, FIRST_POLICY])
def test_a_sweep_finds_its_work_done(tmp_path, policy):
    out = shutil.copytree(policy.parents[2], tmp_path / "sweep")
    (before,) = SWEEP.read_json(out / "results.json")["runs"]
    options = ["--out", out, "--config", policy / "config.yaml", "--episodes", 1, "--dry-run"]
    (after,) = run("sweep", "cube-lift", *options)["runs"]
    for key in ("status", "policy", "started_at_steps"):
        assert after[key] == before[key]
    assert after["status"] == "finished"
    assert after["evaluations"]["default"].keys() >= before["evaluations"]["default"].keys()


def test_a_stopped_sweep_goes_on_in_its_folders(tmp_path):
    out = shutil.copytree(V1 / "sweep", tmp_path / "sweep")
    (policy,) = out.glob("runs/*/policy")
    (policy / "bundle.json").unlink()  # As if it had been stopped just before the end of training.
    plan = recognise(make_plan(["cube-lift"], config=POLICY / "config.yaml", episodes=1), out)
    (job,) = Sweep(plan, out).next_jobs(plan.runs[0])
    with claim(out) as ticket, patch("sys.argv"):
        record(plan, out)
        assert worker.work(ticket, cores=1, **job.arguments) is None
    assert recognise(make_plan(["cube-lift"], config=POLICY / "config.yaml"), out).runs == plan.runs
    (after,) = gather(plan, out, {})["runs"]
    assert (out / after["policy"], after["started_at_steps"]) == (policy, [0, 24])
    assert Manifest.read(policy).task == "cube-lift"


def as_if_hard(file):
    file.write_text(file.read_text().replace('"scene": "clean"', '"scene": "hard"'))


def test_a_sweep_does_anew_what_it_did_among_clutter_without_physics(tmp_path, caplog):
    out = shutil.copytree(V1 / "sweep", tmp_path / "sweep")
    as_if_hard(out / INDEX_FILE)
    options = {"config": POLICY / "config.yaml", "overrides": ["scene=hard"]}
    plan = recognise(make_plan(["cube-lift"], evaluations=["scene=hard"], **options), out)
    stored = INDEX.read_json(out / INDEX_FILE)
    assert plan.runs[0].identity.digest != stored["runs"][0]["digest"]
    assert plan.evaluations[0].identity.digest != stored["evaluations"][0]["digest"]
    assert "clutter had no physics" in caplog.text


def test_a_report_keeps_clutter_without_physics_apart(tmp_path):
    out = shutil.copytree(V1 / "sweep", tmp_path / "sweep")
    (policy,) = out.glob("runs/*/policy")
    as_if_hard(out / "results.json")
    as_if_hard(policy / "bundle.json")
    (row,), _ = read_sources([str(out), str(policy)])
    assert row.recipe["scene"] == "hard (clutter without physics)"
    assert [*map(str, row.conditions)] == ["paper, hard, clutter without physics"]


def test_a_run_that_began_among_clutter_without_physics_says_so_for_good(tmp_path, caplog):
    folder = shutil.copytree(POLICY, tmp_path / "run")
    file = folder / "checkpoint.safetensors"
    file.write_bytes(file.read_bytes().replace(rb"scene\": \"clean", rb"scene\":  \"hard", 1))
    train("cube-lift", folder, train_settings({"steps": 28}, resume=folder), resume=True)
    assert "clutter had no physics" in caplog.text
    assert Manifest.read(folder).provenance["still_clutter"]


def test_a_report_joins_a_sweep_with_its_bundle_and_a_result(monkeypatch):
    monkeypatch.chdir(V1)  # The result names its policy from there.
    (row,), notes = read_sources(["sweep", str(POLICY), "eval.json"])
    (only,) = row.runs
    assert (only.folder, len(only.outcomes), notes) == (POLICY.resolve(), 2, [])
    assert row.recipe["align.kinds"][0]["high"] == 0.05
