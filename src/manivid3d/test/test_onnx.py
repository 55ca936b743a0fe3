"""`export`, under ONNX Runtime. benchmarks/exports.py plays an episode of every shipped bundle."""

import json
import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import manivid3d
from manivid3d.cli import app
from manivid3d.exporting import writer
from manivid3d.exporting.runtime import open_session
from manivid3d_baselines.dexpoint import DexPointBundle
from manivid3d_baselines.dp3.agent import Dp3Bundle
from manivid3d_baselines.images.actor import ImageActor
from manivid3d_baselines.images.agent import ImageBundle
from manivid3d_baselines.images.settings import ImageAgentSettings
from manivid3d_core.bundles import locate, shipped
from manivid3d_core.errors import InputError
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import find_robot
from manivid3d_perception.preprocess import Summary
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_perception.viewnet.network import ViewNetSettings
from manivid3d_policy.bundle import Bundle, save_policy
from manivid3d_policy.pick.bundle import PickBundle
from manivid3d_policy.pick.search import Search
from manivid3d_sim.grasping.scenes import draw_scene
from manivid3d_sim.gym_env import TaskEnv

ROBOT = find_robot("airbot-play")


def export(policy, out):
    """Each file's session and metadata, by its network's name."""
    words = ["export", str(policy), "--out", str(out), "--json"]
    files = json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)["files"]
    sessions = {file["network"]: open_session(file["file"]) for file in files}
    return {
        name: (session, json.loads(session.get_modelmeta().custom_metadata_map["manivid3d"]))
        for name, session in sessions.items()
    }


@pytest.fixture(scope="module")
def lift(tmp_path_factory):
    return export("cube-lift", tmp_path_factory.mktemp("onnx") / "lift.onnx")


def test_the_actor_gives_the_agents_actions_from_a_body_built_by_its_metadata(lift, monkeypatch):
    (session, about), agent, asked = lift["actor"], manivid3d.load("cube-lift"), []
    choose = agent._choose
    monkeypatch.setattr(agent, "_choose", lambda *seen: asked.append(seen) or choose(*seen))
    env = TaskEnv("cube-lift")
    obs, _ = env.reset(seed=0)
    while len(asked) < 3:
        tool, first = agent.control.tool_state(obs["joints"]), len(asked)
        obs = env.step(agent.act(obs))[0]
        assert not agent.outcome
    for points, body in asked:
        (action,) = session.run(None, {"points": points[None], "body": body[None]})
        np.testing.assert_allclose(action[0], choose(points, body), atol=1e-4)
    told = dict(zip(about["inputs"]["body"]["columns"], asked[first][1], strict=True))
    position = 0.1 * np.array([told[f"tool.{axis}"] for axis in "xyz"]) + about["middle"]
    np.testing.assert_allclose(position, tool[:3], atol=1e-5)
    assert about["outputs"]["action"]["columns"] == ["x", "y", "z", "yaw", "opening"]
    assert (about["format"], about["version"]) == ("manivid3d/onnx", 1)
    assert (about["control"]["rate"], about["joint_names"]) == (agent.rate, agent.joint_names)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_the_viewnet_and_its_metadata_give_the_estimators_pose(lift):
    (session, about), estimator = lift["viewnet"], PoseEstimator.load(locate("cube-lift"))
    rng, plane = np.random.default_rng(0), np.array([0, -0.6, -0.8, 0.9])
    joints = ROBOT.home + rng.uniform(-0.4, 0.4, 7) * ([1] * 6 + [0])
    summary = Summary(rng.uniform(-1, 1, (256, 3)), np.array([0, 0, 0.9]), 0.2)
    levelling, cloud = estimator.inputs(summary, plane)
    frames = Kinematics(ROBOT).forward(joints)
    anchor = frames[ROBOT.link_index(about["anchor_link"])] @ about["link_from_anchor"]
    near, unit = np.linalg.inv(anchor) @ frames, about["unit"]
    context = [near[:, :3, 3].ravel() / unit, near[0, :2, 0], near[ROBOT.tools, :3, :3].ravel()]
    feed = {"points": cloud[None], "context": np.concatenate(context, dtype=np.float32)[None]}
    rotation, translation, scale = (part[0] for part in session.run(None, feed))
    middle = unit * (scale * rotation @ cloud.mean(0) + translation)
    expected = estimator.estimate(summary, plane, joints) @ np.linalg.inv(levelling)
    np.testing.assert_allclose(anchor[:3, :3] @ rotation, expected[:3, :3], atol=1e-4)
    np.testing.assert_allclose(
        anchor @ (*middle, 1), expected @ (*unit * cloud.mean(0), 1), atol=1e-4
    )


def test_the_grasp_model_scores_any_number_of_real_grasps(tmp_path):
    session, about = export("pick", tmp_path / "pick.onnx")["grasps"]
    model, calls = PickBundle.load().model, []
    model.register_forward_hook(lambda _, sights, logits: calls.append((sights, logits)))
    _, _, gripper, target, clearance = draw_scene(rng := np.random.default_rng(1))
    Search(target, gripper, model.chances, clearance, rng).best()
    assert max(len(logits) for _, logits in calls) > 8
    for sights, logits in calls:
        feed = {name: part.numpy() for name, part in zip(about["inputs"], sights, strict=True)}
        np.testing.assert_allclose(session.run(None, feed)[0], logits.sigmoid(), atol=1e-4)


def test_a_file_that_differs_from_its_network_is_not_written(tmp_path, monkeypatch):
    def shifted(bundle):
        network = actor_network(bundle)
        return replace(network, original=lambda *seen: [network.graph(*seen)[0] + 2e-4])

    actor_network = writer.actor_network
    monkeypatch.setattr(writer, "actor_network", shifted)
    with pytest.raises(InputError, match="nothing was written"):
        export("reach", tmp_path / "reach.onnx")
    with pytest.raises(InputError, match=r"must end in \.onnx"):
        export("reach", tmp_path / "bundle.json")
    assert not list(tmp_path.iterdir())


def untrained(kind, changes, folder):
    settings, viewnet = kind.Settings().updated(changes), PoseEstimator(ROBOT, ViewNetSettings())
    viewnet.is_trained = False
    bundle = kind("reach", settings, viewnet, kind.new_actor(settings, 1), {})
    bundle.save(folder)
    return bundle


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(shipped()))
def test_every_shipped_bundle(name, tmp_path):
    assert len(export(name, tmp_path / "policy.onnx")) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        (Bundle, {"network.published": True, "align.show": "whole", "frames": 3}),
        (Bundle, {"network.transformer": True, "align.show": "whole", "align.pose": "camera"}),
        (Bundle, {"proprioception": False, "align.show": "whole"}),
        (Bundle, {"control.joints": "joint1,joint2"}),
        (DexPointBundle, {}),
    ],
)
def test_other_actors(kind, changes, tmp_path):
    untrained(kind, changes, tmp_path)
    ((session, about),) = export(tmp_path, tmp_path / "policy.onnx").values()
    assert [port.name for port in session.get_inputs()] == ["points", "body"]
    assert len(about["outputs"]["action"]["columns"]) == (3 if "control.joints" in changes else 5)


@pytest.mark.slow
def test_dp3_denoises_as_its_actor_does(tmp_path):
    actor = untrained(Dp3Bundle, {}, tmp_path).actor
    session, about = export(tmp_path, tmp_path / "dp3.onnx")["actor"]
    shapes, rng = [port["shape"] for port in about["inputs"].values()], torch.Generator()
    inputs = [torch.randn(shape, generator=rng.manual_seed(5)) for shape in shapes]
    with torch.no_grad():
        expected = actor(*inputs[:2], rng.manual_seed(5)).clamp(-1, 1)
    feed = {name: value.numpy() for name, value in zip(about["inputs"], inputs, strict=True)}
    np.testing.assert_allclose(session.run(None, feed)[0], expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes", [{"image.depth": True, "keypoints": 8}, {"encoder.model": "resnet18"}]
)
def test_an_image_policy(changes, tmp_path):
    settings = ImageAgentSettings().updated(changes)
    save_policy(ImageBundle("reach", settings, ROBOT, ImageActor(settings, 1), {}), tmp_path)
    assert list(export(tmp_path, tmp_path / "image.onnx")["actor"][1]["inputs"]) == [
        "images",
        "body",
    ]


@pytest.mark.slow
def test_a_folder_with_the_published_viewnet_alone(tmp_path):
    PoseEstimator(ROBOT, ViewNetSettings(published=True, width=8)).save(tmp_path)
    assert list(export(tmp_path, tmp_path / "viewnet.onnx")["viewnet"][1]["inputs"]) == ["points"]
