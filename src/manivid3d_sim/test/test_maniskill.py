"""The ManiSkill back end, against our kinematics, our renderer and MuJoCo."""

import os
import subprocess
import sys
from functools import partial
from importlib.util import find_spec

import gymnasium
import numpy as np
import pytest

from manivid3d_core.errors import InputError, MissingDependencyError
from manivid3d_core.transforms import from_xyz_rpy
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.limits import MotionLimiter
from manivid3d_description.model import box, cylinder, find_robot, sphere
from manivid3d_sim.backends.base import find_backend
from manivid3d_sim.batch import BatchSim, Camera, Purpose, episode_rng
from manivid3d_sim.sensor import DepthSensor
from manivid3d_sim.task import Prop, find_task

if not find_spec("mani_skill"):
    pytest.skip("the maniskill extra is not installed", allow_module_level=True)

ROBOT = find_robot("airbot-play")
ENV = "manivid3d_sim.backends.maniskill:ManiVID3D-cube-lift-v0"
NO_SUCH_DRIVER = {"VK_ICD_FILENAMES": os.devnull, "VK_DRIVER_FILES": os.devnull}


def started(backend, worlds=6):
    sim = BatchSim(find_task("cube-lift"), worlds, backend=backend, threads=1)
    sim.reset(range(worlds), [episode_rng(Purpose.EVALUATION, 0, i) for i in range(worlds)])
    return sim


def scripted(state, step):
    """Hover, descend, close, lift."""
    cube, action = state.props["cube"], np.zeros((len(state.tool), 5))
    yaw = np.arctan2(cube.base_from_prop[:, 1, 0], cube.base_from_prop[:, 0, 0])
    action[:, :3] = (
        cube.position + np.array([0, 0, 0.06 * (step < 10)]) - state.tool[:, :3]
    ) / 0.03
    action[:, 3] = ((yaw - state.tool[:, 3] + np.pi / 4) % (np.pi / 2) - np.pi / 4) / 0.15
    action[:, 4] = 1 if step < 19 else -1
    if step >= 24:
        action[:, :4] = (0, 0, 1, 0)
    return np.clip(action, -1, 1)


def lift(sim):
    for step in range(45):
        sim.step(scripted(sim.state, step))


def run_python(code, **environment):
    command, variables = [sys.executable, "-c", code], os.environ | environment
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)


def test_link_poses_agree_with_our_kinematics():
    agent = gymnasium.make(ENV).unwrapped.agent
    limits, rng = MotionLimiter(ROBOT), np.random.default_rng(0)
    for joints in rng.uniform(limits.lower, limits.upper, (5, len(ROBOT.home))):
        agent.robot.set_qpos(joints[agent.controller.leaders])
        links = [agent.robot.links_map[link.name] for link in ROBOT.links]
        theirs = [link.pose.sp.to_transformation_matrix() for link in links]
        np.testing.assert_allclose(theirs, Kinematics(ROBOT).forward(joints), atol=1e-5)


@pytest.mark.parametrize("backend", ["mujoco", "maniskill-cpu"])
def test_a_script_lifts_cubes_of_every_size(backend):
    sim = started(backend)
    for _ in range(2):
        cube = sim.state.props["cube"]
        assert not cube.touched.any() and np.ptp(cube.scale) > 0.1
        lift(sim)
        assert sim.success.all()
        width = 2 * sim.state.joints[:, sim.control.gripper]
        np.testing.assert_allclose(width, 0.04 * cube.scale, atol=0.002)  # contacts are soft
        sim.reset(range(sim.worlds), [np.random.default_rng(i) for i in range(sim.worlds)])


def test_the_same_actions_give_nearby_paths_on_both_engines():
    ours, theirs = started("mujoco"), started("maniskill-cpu")
    for step in range(45):
        action = scripted(ours.state, step)
        np.testing.assert_allclose(theirs.step(action), ours.step(action), atol=0.25)
        np.testing.assert_allclose(theirs.state.tool[:, :3], ours.state.tool[:, :3], atol=0.008)
        np.testing.assert_allclose(theirs.state.tool[:, 3:], ours.state.tool[:, 3:], atol=0.06)
    assert theirs.success.all()


def test_a_reset_leaves_the_other_worlds_alone():
    disturbed, calm = started("maniskill-cpu", 2), started("maniskill-cpu", 2)
    for step in range(30):
        disturbed.reset([1], [np.random.default_rng(step)])
        for sim in (disturbed, calm):
            sim.step(scripted(sim.state, step))
    np.testing.assert_array_equal(disturbed.state.joints[0], calm.state.joints[0])
    assert disturbed.state.props["cube"].touched.tolist() == [[True, True], [False, False]]


def test_every_kind_of_shape_rests_at_its_scaled_height_and_the_arm_does_not_sag():
    shapes = (box((0.02, 0.03, 0.04)), cylinder(0.03, 0.04), sphere(0.01, (0, 0, -0.01)))
    props = [Prop(shape.kind, (shape,), 0.1) for shape in shapes]
    physics, home = find_backend("maniskill-cpu")(ROBOT, props, 1, 1), np.array([ROBOT.home])
    poses = np.array([[from_xyz_rpy((0.6, y, 0.035)) for y in (-0.2, 0, 0.2)]])
    physics.reset(np.array([0]), home, poses, np.full((1, 3), 1.5))
    for _ in range(25):
        physics.run(home[:, None])
    np.testing.assert_allclose(physics.props()[0][0, :, 2, 3], 0.03, atol=5e-4)
    np.testing.assert_allclose(physics.joints(), home, atol=1e-4)


def test_the_adapter_for_gpus_matches_the_fast_one_on_a_cpu():
    find_backend("maniskill")
    from manivid3d_sim.backends.maniskill_physics import BatchedPhysics

    def batched(robot, props, worlds, threads):
        return BatchedPhysics(robot, props, worlds, "physx_cpu")

    sims = started(batched, 1), started("maniskill-cpu", 1)
    for sim in sims:
        lift(sim)
        assert sim.success.all()
    np.testing.assert_allclose(sims[0].state.joints, sims[1].state.joints, atol=1e-3)


def test_a_world_that_cannot_be_resized_reports_and_rests_the_size_that_it_keeps(monkeypatch):
    env = gymnasium.make(ENV).unwrapped
    kept = env.scales.copy()
    monkeypatch.setattr(env, "resize", lambda scales: None)  # as on a GPU
    env.reset(seed=1)
    cube = env.sim.state.props["cube"]
    assert cube.scale == kept[0]
    np.testing.assert_allclose(cube.position[:, 2], 0.02 * kept[0], atol=1e-6)


def test_the_registered_environment_runs_an_episode_to_success():
    env = gymnasium.make(ENV)
    first, info = env.reset(seed=3)
    sim, rewards = env.unwrapped.sim, []
    while not info["success"]:
        action = scripted(sim.state, len(rewards))[0]
        observation, reward, terminated, truncated, info = env.step(action)
        rewards.append(reward.item())
        assert rewards[-1] == pytest.approx(sim.task.reward(sim.state, action[None])[0], abs=1e-6)
        assert terminated == info["success"] and not truncated
    assert observation.shape == env.observation_space.shape
    assert rewards[0] < 0.5 < rewards[-1] <= 1
    size = sim.state.props["cube"].scale
    env.reset()
    assert sim.state.props["cube"].scale != size
    np.testing.assert_allclose(env.reset(seed=3)[0], first, atol=1e-5)


def test_joint_targets_are_limited_and_episodes_time_out():
    env = gymnasium.make(ENV, control_mode="pd_joint_pos", obs_mode="state_dict")
    start = env.reset(seed=0)[0]["agent"]["qpos"][0, 0]
    target = np.array([100.0, *ROBOT.home[1:]])
    turned = env.step(target)[0]["agent"]["qpos"][0, 0]
    assert 0 < turned - start <= 0.1 * ROBOT.drives["joint1"].speed
    ends = [env.step(target)[3].item() for _ in range(49)]
    assert ends == [False] * 48 + [True]
    edge = ROBOT.workspace[0][0] - 0.15  # of the guard's box, which the tool meets first
    assert env.unwrapped.sim.state.tool[0, 0] == pytest.approx(edge, abs=0.002)


def test_a_saved_state_can_be_restored():
    env = gymnasium.make(ENV).unwrapped
    observation, saved = env.reset(seed=0)[0], env.get_state()
    env.step(np.ones(5))
    env.set_state(saved)
    np.testing.assert_allclose(env.get_obs(), observation, atol=1e-5)


def test_depth_observations_show_the_table_where_their_calibration_says():
    observation, _ = gymnasium.make(ENV, obs_mode="depth", width=80, height=60).reset(seed=0)
    assert set(observation["extra"]) == {"tool"}
    for name in ("random_camera", "reference_camera"):
        depth = observation["sensor_data"][name]["depth"]
        assert depth.shape == (1, 60, 80, 1)
        calibration = {key: value[0] for key, value in observation["sensor_param"][name].items()}
        corner = np.linalg.solve(calibration["intrinsic_cv"], (0, 59, 1)) * depth[0, 59, 0].item()
        rotation, translation = np.split(calibration["extrinsic_cv"].numpy(), [3], axis=1)
        assert abs((rotation.T @ (corner / 1000 - translation[:, 0]))[2]) < 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"obs_mode": "rgb"}, "cameras='sapien'"),
        ({"cameras": "sapein"}, "did you mean 'sapien'"),
        ({"sim_config": {"control_freq": 20, "sim_freq": 100}}, "must divide 50"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(InputError, match=message):
        gymnasium.make(ENV, **options)


def test_a_missing_gpu_library_is_never_downloaded(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setenv("HOME", str(tmp_path))
    find_backend("maniskill")
    monkeypatch.setattr("sapien.physx.enable_gpu", partial(pytest.fail, "it would download"))
    with pytest.raises(MissingDependencyError, match="enable_gpu"):
        gymnasium.make(ENV, num_envs=4)
    assert started("maniskill", 2).step(np.zeros((2, 5))).shape == (2,)
    assert "using CPU physics" in caplog.text


def test_it_is_optional_silent_and_needs_no_vulkan():
    code = f"""
import sys, gymnasium, numpy, pytest
from manivid3d_core.errors import MissingDependencyError
import manivid3d_sim.evaluation
from manivid3d_sim.backends.base import find_backend
assert not {{"mani_skill", "sapien"}} & set(sys.modules)
sys.modules["sapien"] = None
with pytest.raises(MissingDependencyError, match="maniskill extra"):
    find_backend("maniskill")
del sys.modules["sapien"]
env = gymnasium.make({ENV!r}, obs_mode="depth")
env.reset(seed=0)
env.step(numpy.zeros(5))
with pytest.raises(MissingDependencyError, match="Vulkan"):
    gymnasium.make({ENV!r}, cameras="sapien")
"""
    result = run_python(code, **NO_SUCH_DRIVER)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr


def test_sapiens_cameras_agree_with_our_renderer():
    try:
        env = gymnasium.make(ENV, cameras="sapien", obs_mode="depth", views="orbit")
    except MissingDependencyError as error:
        pytest.skip(str(error))
    env.reset(seed=1)
    observation, sim = env.step(np.ones(5))[0], env.unwrapped.sim
    sim.sensor = DepthSensor(noise=0)
    for camera in Camera:
        theirs = observation["sensor_data"][f"{camera.name.lower()}_camera"]["depth"][0, ..., 0]
        ours = sim.capture(0, camera)
        agree = np.abs(theirs.numpy() / 1000 - ours) < 0.002
        pose, solids = sim.base_from_camera[0, camera], sim.solids.world(0).only(~sim.is_prop)
        cube = ours != sim.sensor.capture(solids, pose, np.random.default_rng(0))
        assert agree[(ours > 0) & (ours < 3)].mean() > 0.995
        assert cube.sum() > 30 and agree[cube].mean() > 0.95


def test_gpu_physics_lifts_cubes_and_keeps_sizes_in_a_partial_reset():
    find_backend("maniskill")
    from manivid3d_sim.backends.maniskill import why_no_gpu

    if reason := why_no_gpu():
        pytest.skip(reason)
    # A process that has used PhysX on the CPU can no longer use it on the GPU.
    code = f"""
import runpy, numpy
test = runpy.run_path({__file__!r})
sim = test["started"]("maniskill")
sizes = sim.state.props["cube"].scale
assert numpy.array_equal(sizes, test["started"]("mujoco").state.props["cube"].scale)
sim.reset([4, 1], [numpy.random.default_rng(i) for i in range(2)])
assert numpy.array_equal(sizes, sim.state.props["cube"].scale)
test["lift"](sim)
assert sim.success.all()
env = test["gymnasium"].make({ENV!r}, num_envs=4)
env.reset(seed=0)
for step in range(45):
    info = env.step(test["scripted"](env.unwrapped.sim.state, step))[4]
assert info["success"].all()
"""
    result = run_python(code)
    assert result.returncode == 0, result.stderr
