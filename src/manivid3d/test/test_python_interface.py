import json
import shutil

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

import manivid3d
from manivid3d_core.bundles import locate


def test_the_environment_keeps_gymnasiums_contract():
    check_env(gymnasium.make("manivid3d/cube-lift-v0").unwrapped, skip_render_check=True)


@pytest.mark.parametrize("size", [{}, {"width": 640, "height": 480}])
def test_the_shipped_agent_lifts_the_cube(size):
    env = gymnasium.make("manivid3d/cube-lift-v0", views="orbit", scene="clean", **size)
    agent = manivid3d.load("cube-lift")
    obs, info = env.reset(seed=0)
    agent.reset()
    assert set(obs) == {"depth", "intrinsics", "joints"}
    terminated = truncated = False
    while not (terminated or truncated):
        obs, _, terminated, truncated, info = env.step(agent.act(obs))
    assert info["success"]


def test_the_environment_can_take_a_bundles_action_scale_and_training_seeds(tmp_path):
    manifest = json.loads((locate("cube-lift") / "bundle.json").read_text())
    manifest["settings"]["control"]["step"] = 0.01
    shutil.copy(locate("cube-lift") / "robot.safetensors", tmp_path)
    (tmp_path / "bundle.json").write_text(json.dumps(manifest))
    usual = gymnasium.make("manivid3d/cube-lift-v0")
    other = gymnasium.make("manivid3d/cube-lift-v0", policy=tmp_path, training=True)
    assert other.unwrapped.sim.control.settings.step == 0.01
    assert (usual.reset(seed=0)[0]["joints"] != other.reset(seed=0)[0]["joints"]).any()
