import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from manivid3d_core import registry
from manivid3d_core.bundles import Manifest, locate, locate_for
from manivid3d_core.errors import InputError
from manivid3d_core.weights import weights_of
from manivid3d_description.model import find_robot
from manivid3d_description.render import pinhole
from manivid3d_description.stored import bundle_robot
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.bundle import Bundle, load_agent


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(locate("cube-lift"), tmp_path / "bundle")


def test_saving_a_loaded_bundle_changes_nothing(folder, tmp_path):
    def content(bundle):
        """Not the files' bytes, which gain each setting that is newer than the bundle."""
        parts = [(b.settings, b.provenance) for b in (bundle, bundle.viewnet)]
        weights = [weights_of(network) for network in (bundle.actor, bundle.viewnet.network)]
        return bundle.task, bundle.robot, parts, weights

    (bundle := Bundle.load(folder)).save(tmp_path / "again")
    np.testing.assert_equal(content(Bundle.load(tmp_path / "again")), content(bundle))


def test_a_bundle_keeps_its_robot_when_the_installed_one_changes(folder, monkeypatch):
    Bundle.load(folder).save(folder)
    trained, find = find_robot("airbot-play"), registry.find
    changed = replace(trained, camera_distance=2.0, home=(0.0,) * 7)
    monkeypatch.setattr(
        registry, "find", lambda k, name: changed if k == "robot" else find(k, name)
    )
    assert load_agent(folder).bundle.robot == PoseEstimator.load(folder).robot == trained
    assert PoseEstimator.find("airbot-play", folder).robot == changed  # for a new training run


def test_a_bundle_of_version_1_gets_the_robot_that_it_names():
    old = Path(__file__).parents[2] / "manivid3d/test/released/v1/earlier/distil"
    assert json.loads((old / "bundle.json").read_text())["version"] == 1
    assert bundle_robot(old) is find_robot(Manifest.read(old).robot)


@pytest.mark.parametrize(
    "name", ["bundle.json", "actor.safetensors", "viewnet.safetensors", "robot.safetensors"]
)
@pytest.mark.parametrize("fault", ["missing", "truncated"])
def test_a_damaged_file_is_named(folder, name, fault):
    Bundle.load(folder).save(folder)
    data = (folder / name).read_bytes()
    (folder / name).unlink()
    if fault == "truncated":
        (folder / name).write_bytes(data[: len(data) // 2])
    with pytest.raises(InputError, match=name):
        load_agent(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "later release"),
        ({"joints": ["a"]}, "with joints"),
        ({"agent": "other"}, "unknown agent"),
        ({"task": "reach"}, "trained for reach"),
        ({"settings": {"network": {"hidden": 7}}}, "does not match its settings"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(folder, change, message):
    manifest = folder / "bundle.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load_agent(locate_for("cube-lift", folder))


@pytest.fixture
def agent():
    return load_agent("cube-lift")


def observation(agent, depth):
    return {"depth": depth, "intrinsics": pinhole(80, 60, 1.0), "joints": agent.control.home}


@pytest.mark.parametrize("value", [0, np.nan, np.inf, -1, 0.8, 900, "clutter"])
def test_the_agent_holds_when_it_sees_no_robot(agent, value):
    depth = np.full((60, 80), 0.9 if value == "clutter" else value, float)
    if value == "clutter":
        depth[15:45, 25:55] = np.random.default_rng(0).uniform(0.6, 0.8, (30, 30))
    assert agent.act(observation(agent, depth)).tolist() == pytest.approx([0, 0, 0, 0, 1])
    assert agent.percept.alignment.reason


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"joints": [0] * 6}, r"joints must have shape \(7\)"),
        ({"joints": [np.nan] * 7}, "NaN"),
        ({"depth": np.ones((4, 4, 3))}, "depth must have shape"),
        ({"depth": np.full((60, 80), 900, np.uint16)}, "floats in metres"),
        ({"intrinsics": np.zeros((3, 3))}, "focal"),
    ],
)
def test_a_malformed_observation_is_explained(agent, change, message):
    with pytest.raises(InputError, match=message):
        agent.act(observation(agent, np.ones((60, 80))) | change)
