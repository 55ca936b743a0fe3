"""The agent under users' mistakes, in closed loop and against the simulator's own state."""

from dataclasses import replace

import numpy as np
import pytest

from manivid3d_core.transforms import apply, invert
from manivid3d_perception.camera import Frame
from manivid3d_policy.bundle import load_agent
from manivid3d_sim.evaluation.protocol import EvalSettings, run_episodes
from manivid3d_sim.gym_env import TaskEnv
from manivid3d_sim.sensors.pointing import visible_depth
from manivid3d_sim.sensors.views import View
from manivid3d_sim.task import find_task


@pytest.fixture(scope="module")
def agent():
    return load_agent("cube-lift")


def play(agent, seed, change=dict, prepare=lambda sim: None, steps=14, scene="clean"):
    """Whether it succeeded, and the length of the tool's path."""
    env = TaskEnv(agent.bundle.task, "orbit", scene)
    env.reset(seed=seed)
    prepare(env.sim)
    obs, places = env._observe()[0], [env.sim.state.tool[0, :3].copy()]
    agent.reset()
    for _ in range(steps):
        obs, _, success, *_ = env.step(agent.act(change(obs)))
        places.append(env.sim.state.tool[0, :3].copy())
        if success:
            break
    return success, np.linalg.norm(np.diff(places, axis=0), axis=1).sum()


def reading(change):
    return lambda obs: obs | {"joints": change(obs["joints"])}


def add_twin(sim, aside):
    twin = sim.solids.world(0).only(~sim.is_prop)
    twin.world_from_solid[:, 1, 3] += aside
    sim.stages[0] = replace(sim.stages[0], scenery=twin)


@pytest.mark.parametrize(("joint", "degrees"), [(2, 5), (2, -15), (3, -5), (5, 20)])
@pytest.mark.parametrize("background", [True, False])
def test_a_wrong_reading_holds_the_arm_and_is_named(agent, joint, degrees, background):
    def change(obs):
        depth = obs["depth"] if background else obs["depth"] * (obs["depth"] < 1.15)
        return obs | {
            "joints": obs["joints"] + np.radians(degrees) * np.eye(7)[joint - 1],
            "depth": depth,
        }

    assert play(agent, joint, change, lambda sim: sim.move_camera(0, View(1.0)), 2)[1] < 0.002
    assert agent.holding.startswith(f"joint{joint} reads")


@pytest.mark.parametrize("joint", [1, 2, 6])
@pytest.mark.parametrize("scene", ["clean", "d435"])
def test_a_flipped_sign_holds_the_arm_within_3_cm(agent, joint, scene):
    flipped = reading(lambda joints: joints * (1 - 2 * np.eye(7)[joint - 1]))
    assert play(agent, 3, flipped, scene=scene)[1] < 0.03
    assert f"joint{joint} " in agent.holding
    assert "check its sign" in agent.holding


def test_on_a_round_base_only_motion_shows_the_first_joints_sign():
    agent, flipped = load_agent("drawer-open"), reading(lambda joints: joints * [-1, *[1] * 6])
    play(agent, 0, flipped, steps=1)
    assert (agent.holding, agent.percept.alignment.provisional) == ("", True)
    assert play(agent, 0, flipped)[1] < 0.03
    assert "shoulder_pan_joint moves against its readings" in agent.holding


def test_readings_with_the_gripper_first_are_named(agent):
    def prepare(sim):
        sim.move_camera(0, View(0.7))

    # The last joint's angle would be far out of the gripper's range, which is refused sooner.
    change = reading(lambda joints: np.roll(joints * [1, 1, 1, 1, 1, 0, 1], 1))
    assert play(agent, 0, change, prepare, 2)[1] < 0.002
    assert "another order" in agent.holding


@pytest.mark.parametrize("seed", range(5))
def test_a_mirrored_image_is_refused(agent, seed):
    assert play(agent, seed, lambda obs: obs | {"depth": obs["depth"][:, ::-1]}, steps=2)[1] < 0.002
    assert "mirrored" in agent.holding


@pytest.mark.parametrize("seed", range(6))
def test_a_twin_is_never_taken_for_the_robot(agent, seed):
    sims = []
    play(
        agent,
        seed,
        prepare=lambda sim: (add_twin(sim, 0.3 * (-1) ** seed), sims.append(sim)),
        steps=1,
    )
    moved = agent.percept.alignment.base_from_camera @ invert(sims[0].base_from_camera[0, 0])
    assert agent.holding or np.linalg.norm(apply(moved, np.zeros((1, 3)))) < 0.01


def test_an_arm_that_does_not_move_in_the_image_is_not_the_robot(agent):
    still = TaskEnv("cube-lift", "orbit")
    still.reset(seed=1)
    assert play(agent, 1, lambda obs: obs | {"depth": still.sim.capture(0)})[1] < 0.03
    assert "another arm" in agent.holding


def test_a_pause_does_not_clear_what_the_motion_showed(agent):
    still, moving = TaskEnv("cube-lift", "orbit"), TaskEnv("cube-lift", "orbit")
    still.reset(seed=1)
    obs, _ = moving.reset(seed=1)
    agent.reset()
    for _ in range(14):
        obs = moving.step(agent.act(obs | {"depth": still.sim.capture(0)}))[0]
        if agent.holding:
            break
    assert "another arm" in agent.holding
    agent.act(obs | {"depth": still.sim.capture(0), "stamp": 60.0})
    assert "another arm" in agent.holding


@pytest.mark.parametrize(("depth", "focal"), [(1, 1), (1.05, 1), (1, 0.94)])
def test_the_task_is_done_with_a_corrected_camera(agent, depth, focal):
    def change(obs):
        lens = obs["intrinsics"] * [[focal, 1, 1], [1, focal, 1], [1, 1, 1]]
        return obs | {"depth": obs["depth"] * depth, "intrinsics": lens}

    assert play(agent, 0, change, steps=50)[0]
    assert agent.percept.alignment.correction.focal_factor * focal == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("factor", [0.89, 1.13])
def test_a_camera_whose_depth_is_far_off_is_found_again_at_once_after_a_jump(agent, factor):
    env, reasons = TaskEnv("cube-lift"), []
    obs, _ = env.reset(seed=0)
    agent.reset()
    for yaw in (0.6, -1.2, -1.2):
        env.sim.move_camera(0, View(yaw))
        agent.act(obs | {"depth": factor * env.sim.capture(0)})
        reasons.append(agent.holding[:20])
    assert reasons == ["", "the camera has moved", ""]
    assert agent.percept.alignment.correction.depth_factor * factor == pytest.approx(1, abs=0.015)


def test_a_camera_that_circles_from_the_start_is_no_mistake(agent):
    sims, yaws = [], iter(np.arange(0.5, 3, 0.04))

    def change(obs):
        sims[0].move_camera(0, View(next(yaws)))
        return obs | {"depth": sims[0].capture(0)}

    assert play(agent, 0, change, sims.append, steps=50)[0]


def test_an_arm_that_cannot_move_is_never_trusted(agent):
    env = TaskEnv("cube-lift")
    obs, _ = env.reset(seed=0)
    agent.reset()
    for _ in range(80):
        action = agent.act(obs | {"depth": env.sim.capture(0)})
        assert np.linalg.norm(action[:3]) * agent.control.settings.step < 0.017
    assert "check that the arm can move" in agent.holding


def test_where_no_arm_moves_the_policy_is_asked_at_once_and_for_good():
    agent, env = load_agent("cube-lift"), TaskEnv("cube-lift")
    obs, _ = env.reset(seed=0)
    found, scene = agent.perceive(Frame.from_depth(obs["depth"], obs["intrinsics"]), obs["joints"])
    assert found.provisional
    for _ in range(120):
        agent.expect(found.provisional, moves_arm=False)
        action = agent.decide(scene, obs["joints"])
        assert action[2] < -0.3  # down to the cube, which no test motion goes
    assert not agent.holding


def test_a_lid_against_the_arm_is_no_wrong_depth_scale(monkeypatch):
    # From this episode's first view, a robot that is a fifth larger would cover the lid as well.
    settings, reasons = EvalSettings(views="orbit", scene="d435"), []
    monkeypatch.setattr(type(find_task("laptop-close")), "seconds", 1.0)
    bundle = load_agent("laptop-close").bundle
    run_episodes(bundle, settings, [38], lambda _, found: reasons.append(found[0].alignment.reason))
    assert reasons[:6].count("") >= 4
    assert not any("depth scale" in reason for reason in reasons)


def test_a_pose_from_a_sliver_after_a_jump_is_tested_by_the_whole_motion_again(agent):
    env = TaskEnv(agent.bundle.task, "orbit")
    env.reset(seed=0)
    agent.reset()
    sim = env.sim

    def probe(yaw, hidden_percent, frames):
        """The first actions, after the camera has moved, that are made for a provisional pose."""
        sim.move_camera(0, View(yaw))
        actions = []
        for _ in range(frames):
            obs, (_, columns) = env._observe()[0], visible_depth(sim, 0, ~sim.is_prop).nonzero()
            obs["depth"][:, : int(np.percentile(columns, hidden_percent))] = 0.25
            env.step(action := agent.act(obs))
            actions += [action[:4]] * agent.provisional
        return np.array(actions)

    # A sliver's first frames may be refused, and its motion may take a second round.
    first, again = probe(-1.2, 0, 5), probe(1.2, 82, 8)[:4]
    assert first.shape == again.shape == (4, 4)
    assert np.abs(again) == pytest.approx(np.abs(first), abs=0.05)
    assert again.sum(0) == pytest.approx(0, abs=1e-6)
