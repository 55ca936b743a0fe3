import json
import shutil

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

import manivid3d
from manivid3d_core import registry
from manivid3d_core.bundles import locate

OTHER_TASKS = [task for task in registry.names("task") if task != "cube-lift"]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("cube-lift", {}),
        pytest.param("cube-lift", {"scene": "hard", "colour": True}, marks=pytest.mark.slow),
        *(pytest.param(task, {}, marks=pytest.mark.slow) for task in OTHER_TASKS),
    ],
)
def test_the_environment_keeps_gymnasiums_contract(task, options):
    env = gymnasium.make(f"manivid3d/{task}-v0", render_mode="rgb_array", **options)
    check_env(env.unwrapped)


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
