"""`train-gym` and `eval-gym`, on an environment that knows nothing of ManiVID-3D."""

import runpy
from pathlib import Path

import mujoco
import numpy as np
import pytest

import manivid3d
from manivid3d_core.errors import InputError
from manivid3d_core.transforms import from_xyz_rpy
from manivid3d_description.render import pinhole, render_depth
from manivid3d_sim.batch import Purpose
from manivid3d_sim.gym.environments import Environments, Source
from manivid3d_sim.gym.look import Look
from manivid3d_sim.gym.play import Play, survey
from manivid3d_sim.gym.settings import EnvSettings
from manivid3d_sim.sensors.views import View

HERE, ENV = Path(__file__).parent, "gym_sample:Touch-v0"
WORLD_FROM_BASE = from_xyz_rpy((0.1, 0, 0.7), (0, 0, 0))
QUICK = "--set teacher.steps=3200 --set teacher.warmup_steps=400 --set teacher.horizon=12 "
QUICK += "--set teacher.discount=0.7 --set teacher.width=64 --set teacher.learning_rate=0.003 "
QUICK += "--set network.points=24 --set network.hidden=64 --set batch_size=32 --set scene=clean "
QUICK += "--set steps_per_update=1 --set views=reference"


@pytest.fixture(autouse=True)
def beside_the_environment(monkeypatch):
    monkeypatch.chdir(HERE)


@pytest.fixture(scope="module")
def touch():
    return runpy.run_path(str(HERE / "gym_sample.py"))["Touch"]


def depth_by_mujoco(env, base_from_camera, lens, shape):
    """Its own ray casting, of the groups that it draws."""
    pose, rows = WORLD_FROM_BASE @ base_from_camera, []
    shown, geom = np.array([1, 1, 1, 0, 0, 0], np.uint8), np.zeros(1, np.int32)
    for v, u in np.ndindex(shape):
        ray = pose[:3, :3] @ np.linalg.solve(lens, (u, v, 1))
        rows.append(mujoco.mj_ray(env.model, env.data, pose[:3, 3].copy(), ray, shown, 1, -1, geom))
    return np.reshape(rows, shape).clip(0).astype(np.float32)


def test_the_camera_sees_what_mujoco_shows(touch):
    with Environments(Source(ENV), EnvSettings(), 2, Purpose.TRAINING, 0) as envs:
        look = Look(envs.look, survey(envs), EnvSettings())
        play = Play(envs, 10, stops=False)
        play.begin(np.array([(1, -1, 0.5), (0, 0, 0)]))
        play.finish()
    env = touch()
    env.data.qpos[-3:], env.data.qpos[:3] = np.split(play.step.state[0], 2)
    mujoco.mj_kinematics(env.model, env.data)
    assert look.joints(play.step)[0] == pytest.approx([0.1, np.radians(20) - 0.1, 0.05], abs=1e-6)
    assert look.robot.arms[0].tool == "tip" and "door" not in look.robot.joint_names
    assert not look.robot.links[look.robot.link_index("stand")].visuals
    pose, lens = View(-0.7).base_from_camera(look.robot), pinhole(80, 60, 1.2)
    ours = render_depth(look.solids(play.step).world(0), pose, lens, np.empty((60, 80)), look.floor)
    theirs = depth_by_mujoco(env, pose, lens, (60, 80))
    assert (np.abs(ours - theirs) < 0.002)[(theirs > 0) & (theirs < 3)].mean() > 0.995


def test_a_resumed_run_learns_to_see_and_its_agent_drives_the_environment(
    run_line, touch, tmp_path
):
    train = f"train-gym {ENV} --out {tmp_path} --option near=0.07"
    assert run_line(f"{train} --steps 3216 {QUICK}")[0] == 0
    status, trained = run_line(f"{train} --steps 3800 --resume")
    assert status == 0 and trained["steps"] == 3800 and trained["learned"]
    evaluate = f"eval-gym {ENV} --policy {tmp_path} --episodes 12 --views reference"
    seeing, blind = (run_line(evaluate + flag)[1] for flag in ("", " --blind"))
    assert seeing["options"] == {"near": 0.07}
    assert seeing["successes"] >= 10 and blind["successes"] <= 7
    assert seeing["aligned"] > 0.9 and blind["aligned"] == 0
    strict = run_line(f"{evaluate} --option near=0")[1]
    assert strict["options"] == {"near": 0} and strict["successes"] == 0
    status, answer = run_line(f"{evaluate} --option stride=0.2")
    assert status == 2 and "takes them from [-0.2 -0.2 -0.2]" in answer["error"]

    agent, env, lens = manivid3d.load_gym(tmp_path), touch(0.07), pinhole(128, 96, 0.96)
    pose = View(0.1).base_from_camera(agent._policy.robot)
    env.reset(seed=4)
    for _ in range(20):
        joints = {name: env.data.joint(name).qpos[0] for name in sorted(agent.joint_names)}
        obs = {"depth": depth_by_mujoco(env, pose, lens, (96, 128)), "intrinsics": lens}
        if is_done := env.step(agent.act(obs | {"joints": joints}))[-1]["is_success"]:
            break
    assert is_done and not agent.refusal
    with pytest.raises(InputError, match="floats in metres"):
        agent.act(obs | {"joints": joints, "depth": (1e3 * obs["depth"]).astype(np.uint16)})


def test_a_run_says_that_it_has_not_learned_and_does_not_resume_on_a_changed_environment(
    run_line, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    code = (HERE / "gym_sample.py").read_text()
    Path("gym_sample.py").write_text(code)
    train = f"train-gym {ENV} --out run --option near=0"
    status, trained = run_line(f"{train} {QUICK} --set teacher.steps=416 --steps 432")
    assert status == 0 and trained["learned"] is False
    assert "teacher succeeded in 0%" in trained["reason"]
    before = Path("run/checkpoint.safetensors").read_bytes()
    for old, new, cause in (
        ("stride=0.1", "stride=0.25", "learned actions from"),
        ("</worldbody>", "<body/></worldbody>", "other bodies"),
    ):
        Path("gym_sample.py").write_text(code.replace(old, new))
        status, answer = run_line(f"{train} --steps 448 --resume")
        assert status == 2 and cause in answer["error"]
    assert Path("run/checkpoint.safetensors").read_bytes() == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("no_such_module:Touch-v0", "No module named 'no_such_module'"),
        ("CartPole-v1", "no MuJoCo"),
        (f"{ENV} --python /no/such/python", "cannot run the Python"),
        (f"{ENV} --option far=1", ".py, line"),
        (f"{ENV} --option seed=1", "--seed"),
        (f"{ENV} --option loose=true", "fixed base"),
        (f"{ENV} --option hidden=6", "no geom of the robot shows"),
        (f"{ENV} --option girth=0.02 --steps 3216 {QUICK}", "a policy would be blind"),
        (f"{ENV} --set env.table=0.1", "over env.table holds none"),
        (f"{ENV} --option lasts=5", "crashed in an episode"),
        (f"{ENV} --set env.success=done", "is_success"),
        (f"{ENV} --set env.tool=ball", "tip"),
        (f"{ENV} --set env.table=0.7", "over all that"),
        (f"{ENV} --set env.workspace=[2,2,0,3,3,1]", "holds none of the things"),
        (f"{ENV} --set scene=hard", "its own scene"),
        (f"{ENV} --steps 100", "teacher.steps"),
    ],
)
def test_what_cannot_be_trained_is_named_and_leaves_no_folder(run_line, tmp_path, words, cause):
    status, answer = run_line(f"train-gym {words} --out {tmp_path / 'run'}")
    assert status == 2 and cause in answer["error"]
    assert not (tmp_path / "run").exists()
