"""The ManiSkill back end, against our kinematics, our renderer and MuJoCo."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import gymnasium
import numpy as np
import pytest

from manivid3d_core import registry
from manivid3d_core.errors import InputError, MissingDependencyError
from manivid3d_core.transforms import from_xyz_rpy
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.layout import Layout
from manivid3d_description.model import box, cylinder, find_robot, sphere
from manivid3d_motion.limits import MotionLimiter
from manivid3d_sim.backends.base import find_backend
from manivid3d_sim.batch import BatchSim, Camera, Purpose, episode_rng
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.sensors.depth import DepthSensor
from manivid3d_sim.task import find_task

if not find_spec("mani_skill"):
    pytest.skip("the maniskill extra is not installed", allow_module_level=True)

ROBOT = find_robot("airbot-play")
ENVS = "manivid3d_sim.backends.maniskill:ManiVID3D-{}-v0"
ENV = ENVS.format("cube-lift")
NO_SUCH_DRIVER = {"VK_ICD_FILENAMES": os.devnull, "VK_DRIVER_FILES": os.devnull}


def started(backend, worlds=6, task="cube-lift", **options):
    sim = BatchSim(find_task(task), worlds, backend=backend, threads=1, **options)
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


def follow_expert(sim):
    """When each world first succeeds, or infinity."""
    seconds = np.full(sim.worlds, np.inf)
    while np.isinf(seconds).any() and not sim.out_of_time.all():
        sim.step(sim.expert_actions())
        seconds = np.minimum(seconds, np.where(sim.success, sim.seconds, np.inf))
    return seconds


def changed(task, **fields):
    """A task's first prop, with other values for its part."""
    prop = find_task(task).props[0]
    return replace(prop, part=replace(prop.part, **fields))


def let_go(backend, prop, travel, seconds):
    """A prop alone on the table: its part's travel at each tick, and how far the prop went."""
    physics, world, home = find_backend(backend)(ROBOT, [prop], 1, 1), np.array([0]), [ROBOT.home]
    pose, travels = from_xyz_rpy((1, 0, 0), (0, 0, 0.4)), []
    physics.reset(world, np.array(home), pose[None, None], np.ones((1, 1)), np.array([[travel]]))
    for _ in range(round(seconds * 50)):
        physics.run(np.array([home]))
        travels.append(physics.travels()[0, 0])
    return np.array(travels), np.linalg.norm(physics.props()[0][0, 0, :2, 3] - (1, 0))


def run_python(code, **environment):
    command, variables = [sys.executable, "-c", code], os.environ | environment
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize(
    "task", ["cube-lift", "drawer-open", "reach-dex", "pick-place-dex", "hand-over-dual"]
)
def test_link_poses_agree_with_our_kinematics(task):
    agent = gymnasium.make(ENVS.format(task)).unwrapped.agent
    robot, rng = agent.description, np.random.default_rng(0)
    limits = MotionLimiter(robot)
    for joints in rng.uniform(limits.lower, limits.upper, (5, len(robot.home))):
        agent.robot.set_qpos(agent.controller.spread(joints))
        links = [agent.robot.links_map[link.name] for link in robot.links]
        theirs = [link.pose.sp.to_transformation_matrix() for link in links]
        np.testing.assert_allclose(theirs, Kinematics(robot).forward(joints), atol=1e-5)


@pytest.mark.parametrize("task", registry.names("task"))
def test_every_expert_succeeds_about_as_soon_as_on_mujoco(task):
    ours, theirs = (
        follow_expert(started(backend, 2, task, strict=True))
        for backend in ("mujoco", "maniskill-cpu")
    )
    assert np.isfinite(theirs).all()
    np.testing.assert_allclose(theirs, ours, rtol=0.25)


def test_a_lid_holds_by_friction_and_a_cap_springs_back():
    travels, moved = let_go("maniskill-cpu", changed("laptop-close"), 0.3, 5)
    np.testing.assert_allclose(travels, 0.3, atol=1e-3)
    assert moved < 1e-4
    travels, _ = let_go("maniskill-cpu", changed("button-press"), 0.03, 0.2)
    assert travels[0] > 0.015 and abs(travels[-1]) < 1e-4


@pytest.mark.parametrize(
    ("task", "start", "fields"),
    [
        ("laptop-close", 1.0, {"drag": 0.08}),
        ("laptop-close", 1.0, {"drag": 0.0, "damping": 0.1}),
        ("laptop-close", 0.3, {"drag": 0.1, "damping": 0.1, "stiffness": 0.5, "rest": 1.8}),
        ("drawer-open", 0.0, {"damping": 20.0, "stiffness": 20.0, "rest": 0.25}),
    ],
)
def test_parts_fall_and_spring_as_on_mujoco(task, start, fields):
    prop = changed(task, **fields)
    ours, theirs = (let_go(b, prop, start, 1)[0] for b in ("mujoco", "maniskill-cpu"))
    assert np.ptp(ours) > 0.4 * prop.part.travel
    np.testing.assert_allclose(theirs, ours, atol=0.08 * prop.part.travel)


@pytest.mark.parametrize("backend", ["mujoco", "maniskill-cpu"])
def test_mass_friction_and_gains_vary(backend):
    """The pads press with 10 N each, so they lift 10 N times twice the friction, and no more."""

    def varied(*arguments):
        physics = find_backend(backend)(*arguments)
        physics.vary(np.arange(4), np.array([(16, 1, 1), (16, 0.32, 1), (50, 1, 1), (16, 1, 0.6)]))
        return physics

    sim = started(varied, 4)
    sim.reset(range(4), [episode_rng(Purpose.EVALUATION, 0, 0) for _ in range(4)])
    for _ in range(20):
        sim.step(sim.expert_actions())
    held = sim.state.joints.copy()
    held[:, -1] = 0
    targets = sim.control.solve(sim.state.tool * (1, 1, 0, 1, 0) + (0, 0, 0.12, 0, -1), held)
    for share in np.minimum(np.arange(70) / 50, 1):
        sim.servo(held + share * (targets - held))
    assert (sim.state.props["cube"].clearance > 0.03).tolist() == [True, False, False, True]
    sag = 0.12 - sim.state.tool[:, 2]
    assert sag[3] == pytest.approx(sag[0] / 0.6, rel=0.1)


def test_the_2f85_keeps_its_pads_parallel_on_a_knob():
    env = gymnasium.make(ENVS.format("drawer-open")).unwrapped
    env.reset(seed=0)
    for _ in range(18):
        env.step(env.sim.expert_actions())
    cabinet, linkage = env.sim.state.props["cabinet"], env.agent.robot.qpos[0, 6:].numpy()
    assert cabinet.touched.all() and cabinet.travel > 0.02
    assert len(linkage) == 6 and np.ptp(linkage) < 0.01
    # By virtual work, from the servo's 4 N m and the 37×44 mm link that carries each pad.
    lever = 0.044 * np.cos(linkage[0]) + 0.037 * np.sin(linkage[0])
    for finger in range(2):
        links, drawer = [link for f, link in env.fingers if f == finger], env.built[0].pieces[1]
        force = sum(env.scene.get_pairwise_contact_forces(link, drawer) for link in links)
        assert force.norm().item() == pytest.approx(4 / 2 / lever, rel=0.15)


@pytest.mark.parametrize("backend", ["mujoco", "maniskill-cpu"])
def test_a_script_lifts_cubes_of_every_size(backend):
    sim = started(backend)
    for _ in range(2):
        cube = sim.state.props["cube"]
        assert not cube.touched.any() and np.ptp(cube.scale) > 0.1
        lift(sim)
        assert sim.success.all()
        width = 2 * sim.state.joints[:, -1]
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
    physics.reset(np.array([0]), home, poses, np.full((1, 3), 1.5), np.zeros((1, 3)))
    for _ in range(25):
        physics.run(home[:, None])
    np.testing.assert_allclose(physics.props()[0][0, :, 2, 3], 0.03, atol=5e-4)
    np.testing.assert_allclose(physics.joints(), home, atol=1e-4)


@pytest.mark.parametrize("task", ["cube-lift", "laptop-close", "pick-place-dex"])
def test_the_adapter_for_gpus_matches_the_fast_one_on_a_cpu(task):
    find_backend("maniskill")
    from manivid3d_sim.backends.maniskill_physics import BatchedPhysics

    def batched(robot, props, worlds, *_):
        return BatchedPhysics(robot, props, worlds, "physx_cpu")

    sims = started(batched, 1, task), started("maniskill-cpu", 1, task)
    touches = differences = 0
    while not (sims[1].success | sims[1].out_of_time).all():
        action = sims[1].expert_actions()
        for sim in sims:
            sim.step(action)
        for theirs, ours in zip(*(sim.state.props.values() for sim in sims), strict=True):
            differences += (theirs.touched != ours.touched).sum()
            np.testing.assert_allclose(theirs.travel, ours.travel, atol=1e-3)
            np.testing.assert_allclose(theirs.position, ours.position, atol=1e-3)
            touches += ours.touched.sum()
    assert sims[0].success.all() and touches > 10
    assert differences <= 1  # A second finger may just graze a lid.
    np.testing.assert_allclose(sims[0].state.joints, sims[1].state.joints, atol=1e-3)


def test_a_world_that_cannot_be_resized_reports_and_rests_the_size_that_it_keeps(monkeypatch):
    env = gymnasium.make(ENV).unwrapped
    kept = env.scales.copy()
    monkeypatch.setattr(env, "renew", lambda scales: None)  # as on a GPU
    env.reset(seed=1)
    cube = env.sim.state.props["cube"]
    assert cube.scale == kept[0]
    np.testing.assert_allclose(cube.position[:, 2], 0.02 * kept[0], atol=1e-6)


def test_a_registered_environment_takes_another_robot():
    env = gymnasium.make(ENV, robot="ur5e-2f85").unwrapped
    env.reset(seed=0)
    assert env.agent.description.name == env.sim.robot.name == "ur5e-2f85"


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


@pytest.mark.parametrize("task", ["laptop-close", "hand-over-dual"])
@pytest.mark.parametrize("mode", ["tool_delta", "pd_joint_pos"])
def test_environments_act_with_their_tasks_own_control(task, mode):
    env = gymnasium.make(ENVS.format(task), control_mode=mode)
    info, sim = env.reset(seed=0)[1], env.unwrapped.sim
    while not info["success"]:
        action = sim.expert_actions()
        action[:, 3] += task == "laptop-close"  # which allows no turn
        if mode == "pd_joint_pos":
            action = sim.control.targets(sim.state.joints, action)
        assert action[0].shape == env.action_space.shape
        _, reward, _, truncated, info = env.step(action[0])
        assert np.isfinite(reward.item()) and not truncated
        assert task != "laptop-close" or abs(sim.state.tool[0, 3]) < 0.05


def test_an_environment_follows_its_tasks_table_and_rate(monkeypatch):
    task = find_task("button-press", Layout.parse({"table": {"height": -0.04}}))
    find_backend("maniskill")
    monkeypatch.setattr("manivid3d_sim.backends.maniskill_env.find_task", lambda *_: task)
    task.settings = {"control.rate": 5}
    env = gymnasium.make(ENVS.format(task.name)).unwrapped
    for _ in range(12):
        info = env.step(env.sim.expert_actions())[4]
    assert info["success"] and env.sim.seconds == pytest.approx(2.4)
    assert env.built[0].whole.pose.p[0, 2].item() == pytest.approx(-0.04, abs=1e-3)
    task.settings = {"control.rate": 12.5}
    with pytest.raises(InputError, match=r"whole control\.rate"):
        gymnasium.make(ENVS.format(task.name))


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


@pytest.mark.parametrize(("task", "steps"), [("cube-lift", 1), ("laptop-close", 8)])
def test_a_saved_state_can_be_restored(task, steps):
    env = gymnasium.make(ENVS.format(task)).unwrapped
    observation, saved = env.reset(seed=0)[0], env.get_state()
    for _ in range(steps):
        env.step(env.sim.expert_actions())
    assert not np.allclose(env.get_obs(), observation, atol=0.01)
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
import manivid3d_sim.evaluation.protocol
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


@pytest.mark.parametrize("task", ["cube-lift", "laptop-close"])
def test_sapiens_cameras_agree_with_our_renderer(task):
    try:
        env = gymnasium.make(ENVS.format(task), cameras="sapien", obs_mode="depth", views="orbit")
    except MissingDependencyError as error:
        pytest.skip(str(error))
    env.reset(seed=1)
    observation, sim = env.step(np.ones(5))[0], env.unwrapped.sim
    sensor, solids, rng = DepthSensor(noise=0), sim.solids.world(0), np.random.default_rng(0)
    for camera in Camera:
        theirs = observation["sensor_data"][f"{camera.name.lower()}_camera"]["depth"][0, ..., 0]
        pose = sim.base_from_camera[0, camera]
        ours = sensor.capture(solids, pose, rng)
        agree = np.abs(theirs.numpy() / 1000 - ours) < 0.002
        prop = ours != sensor.capture(solids.only(~sim.is_prop), pose, rng)
        assert agree[(ours > 0) & (ours < 3)].mean() > 0.995
        assert prop.sum() > 30 and agree[prop].mean() > 0.95


def test_gpu_physics_does_tasks_and_keeps_sizes_in_a_partial_reset():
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
for task in ("button-press", "laptop-close", "drawer-open", "hand-over-dual"):
    assert test["follow_expert"](test["started"]("maniskill", 2, task)).max() < 10, task
"""
    result = run_python(code)
    assert result.returncode == 0, result.stderr
