"""The paper's preset, and the ablations' settings, in tiny real runs."""

import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_core.transforms import apply
from manivid3d_core.weights import part
from manivid3d_description.surface import body_of
from manivid3d_perception.frames import columns
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.agent import agent_for
from manivid3d_policy.bundle import Bundle, load_agent
from manivid3d_policy.learning.drq import DrqV2
from manivid3d_policy.settings import AgentSettings
from manivid3d_sim.batch import Camera
from manivid3d_sim.evaluation.experts import ExpertSettings, measure
from manivid3d_sim.evaluation.players import CloudPlayers
from manivid3d_sim.evaluation.protocol import EvalSettings, run_episodes
from manivid3d_sim.gym_env import TaskEnv
from manivid3d_sim.task import find_task
from manivid3d_sim.training.collector import Collector
from manivid3d_sim.training.policy import train
from manivid3d_sim.training.recipe import fitted_to, train_settings
from manivid3d_sim.training.run import CHECKPOINT

REACH = find_task("reach")
VIEWNET = PoseEstimator.find("airbot-play")
TINY = ["worlds=2", "warmup_steps=8", "batch_size=4", "steps=24", "scene=clean"]


def settings_of(*overrides, preset="fast", task="reach"):
    settings = train_settings(overrides=overrides, preset=preset, task=task)
    return fitted_to(find_task(task), settings)


def untrained(*overrides):
    settings = settings_of(*overrides).for_agent(AgentSettings)
    return Bundle("reach", settings, VIEWNET, Bundle.new_actor(settings, 1), {})


def test_the_paper_preset_has_the_authors_sizes_and_sees_the_arm_where_it_is():
    settings = settings_of("worlds=2", preset="paper")
    collector = Collector(REACH, VIEWNET, settings)
    moment, sim = collector.moment, collector.sim
    learner = DrqV2(settings, moment)

    def millions(*modules):
        return round(sum(w.numel() for m in modules for w in m.parameters()) / 1e6, 2)

    # Both figures are worked out from the layers of the authors' code.
    assert millions(learner.actor.encoder) == pytest.approx(0.61, abs=0.011)
    assert millions(learner.actor, learner.critic, learner.target, learner.projectors[0]) == 8.25
    assert moment.points.shape == moment.reference.shape == (2, 3 * 1024, 3)
    assert learner.act(moment, settings.warmup_steps).shape == (2, 5)
    arm, middle = body_of(sim.robot).at(sim.state.joints[0]), np.mean(sim.robot.workspace, axis=0)
    for cloud in (moment.points[0], moment.reference[0]):
        assert np.median(abs(arm.distances(columns(cloud + middle.astype(np.float32)))[0])) < 0.005


def test_the_small_preset_trains_resumes_and_acts_on_joints_in_gymnasium(tmp_path):
    settings = train_settings(overrides=TINY, preset="paper-small", task="reach")
    train("reach", tmp_path, settings)
    longer = train_settings({"steps": 28}, resume=tmp_path)
    assert "loss/invariant" in train("reach", tmp_path, longer, resume=True).metrics
    env, agent = TaskEnv("reach", policy=tmp_path), load_agent(tmp_path)
    before, _ = env.reset(seed=0)
    assert env.action_space.contains(agent.act(before))
    for _ in range(3):
        after = env.step(np.array([1, 0, 0, 0, 1]))[0]
    moved = after["joints"] - before["joints"]
    assert moved[0] > 0.05 > 20 * np.abs(moved[1:5]).max()


def test_a_presets_learner_can_be_swapped_and_its_joints_suit_the_robot():
    assert settings_of("algo=sac", preset="paper").frames == 3
    assert len(settings_of(preset="paper", task="drawer-open").control.joints) == 6


@pytest.mark.parametrize(("task", "preset"), [("reach", "paper-small"), ("cube-lift", "paper")])
def test_joint_increments_can_do_the_task(task, preset):
    control = settings_of(preset=preset, task=task).control
    assert measure(find_task(task), control, ExpertSettings(episodes=4))["successes"] == 4


def test_an_arm_never_gets_the_papers_trust_in_every_pose():
    trained = settings_of(preset="paper").align
    assert (trained.refine, trained.min_confidence) == (False, 0)
    assert (trained.for_arm().refine, trained.for_arm().min_confidence) == (True, 0.5)


@pytest.mark.parametrize(
    ("override", "fault"), [("replay_size=5000000", "57 GiB"), ("losses.worlds=0.5", "anchored")]
)
def test_the_paper_preset_refuses_what_cannot_run(override, fault):
    with pytest.raises(InputError, match=fault):
        settings_of(override, preset="paper").check()


def test_the_blind_control_refuses_to_swap_the_arm():
    with pytest.raises(InputError, match="sees the arm"):
        run_episodes(untrained("align.show=whole"), EvalSettings(blind=True), [0])


@pytest.mark.parametrize("show", ["whole", "workspace"])
def test_the_blind_spots_do_not_stop_a_policy_that_tells_no_objects_apart(show, monkeypatch):
    """The expert grasps in the arm's shadow, or has its cube hidden."""
    bundle = with_expert_for_actor("cube-lift", show, monkeypatch)
    episodes = run_episodes(bundle, EvalSettings(views="orbit"), [2, 6, 28])
    assert [each.success for each in episodes] == [True] * 3


@pytest.mark.parametrize("show", ["whole", "workspace"])
def test_a_policy_that_tells_no_objects_apart_may_touch_its_own_large_object(show, monkeypatch):
    bundle = with_expert_for_actor("laptop-close", show, monkeypatch)
    episodes = run_episodes(bundle, EvalSettings(views="paper"), [0, 1, 2])
    assert [each.success for each in episodes] == [True] * 3


def with_expert_for_actor(task, show, monkeypatch):
    settings = settings_of(f"align.show={show}", task=task).for_agent(AgentSettings)
    act = CloudPlayers.act

    def act_as_expert(players, worlds):
        for agent, action in zip(players._agents, players._sim.expert_actions(), strict=True):
            agent._choose = lambda *_, action=action: action
        return act(players, worlds)

    monkeypatch.setattr(CloudPlayers, "act", act_as_expert)
    return Bundle(task, settings, VIEWNET, Bundle.new_actor(settings, 1), {})


def test_only_a_policy_of_true_poses_reads_one():
    obs, info = TaskEnv("reach", views="paper").reset(seed=0)
    wrong = info["base_from_camera"].copy()
    wrong[0, 3] += 0.05
    told, usual = agent_for(untrained("align.pose=true")), agent_for(untrained())
    with pytest.raises(InputError, match="true base_from_camera"):
        told.act(obs)
    for agent in (told, usual):
        agent.act(obs | {"base_from_camera": wrong})
    np.testing.assert_allclose(told.percept.alignment.base_from_camera, wrong, atol=1e-9)
    np.testing.assert_allclose(
        usual.percept.alignment.base_from_camera, info["base_from_camera"], atol=0.01
    )


def test_an_unaligned_cloud_turns_with_the_camera():
    """So the same point of the arm lands elsewhere; aligned, it does not."""
    env = TaskEnv("reach", views="orbit")
    env.reset(seed=0)
    sim, gaps = env.sim, {}
    sim.move_camera(0, type(sim.views[0])(yaw=1.5))
    obs = {"depth": sim.capture(0), "intrinsics": sim.intrinsics(0), "joints": sim.state.joints[0]}
    for pose in ("camera", "viewnet"):
        agent = agent_for(untrained("align.show=whole", f"align.pose={pose}"))
        agent.act(obs)
        (found, scene), truth = agent.percept, sim.base_from_camera[0, Camera.RANDOM]
        really = apply(truth @ np.linalg.inv(found.base_from_camera), scene.points)
        gaps[pose] = np.linalg.norm(really - scene.points, axis=1).mean()
    assert gaps["viewnet"] < 0.003 < 0.1 < gaps["camera"]


@pytest.mark.parametrize(
    ("views", "yaw", "wanted"), [("paper", 75, {-75, 75}), ("lateral", 150, {-90, -150})]
)
def test_an_evaluation_stands_at_the_yaw_asked_for(views, yaw, wanted):
    class Enough(Exception):
        pass

    def stop(sim, _):
        raise Enough(sim)

    with pytest.raises(Enough) as stopped:
        run_episodes(untrained(), EvalSettings(views=views, yaw=yaw), range(6), stop)
    (sim,) = stopped.value.args
    offsets = sim.base_from_camera[..., :2, 3] - np.mean(sim.robot.workspace, axis=0)[:2]
    random, reference = np.degrees(np.arctan2(offsets[..., 1], offsets[..., 0])).round().T
    assert (set(random), set(reference)) == (wanted, {60 * (views == "lateral")})


def test_a_critic_without_privilege_trains_an_encoder_of_its_own(tmp_path):
    train("cube-lift", tmp_path, train_settings(overrides=[*TINY, "privileged=false"]))
    networks = part(CHECKPOINT.read_tensors(tmp_path / "checkpoint.safetensors")[0], "networks")
    own, slow, actors = (
        networks[f"{name}.encoder.shared.0.weight"] for name in ("critic", "target", "actor")
    )
    assert (own != slow).any() and (own != actors).any()
    assert networks["critic.weights.0"].shape[1] == 64 + 11 + 5  # embedding, body and action


def test_a_run_can_borrow_the_teacher_of_one_that_sees_otherwise(tmp_path):
    def run(name, *more, task="pick-place", **options):
        tiny = [*TINY, "algo=distil", "student_batch_size=4", *more]
        train(task, tmp_path / name, train_settings(overrides=tiny, task=task), **options)
        return CHECKPOINT.read_tensors(tmp_path / name / "checkpoint.safetensors")[0]

    borrowed = f"teacher={tmp_path / 'lender'}"
    run("lender", cancelled=lambda: True)
    with pytest.raises(InputError, match="not trained yet"):
        run("early", borrowed)
    lender = run("lender", resume=True)
    stored = (tmp_path / "lender/checkpoint.safetensors").read_bytes()
    run("lender", resume=True)
    assert (tmp_path / "lender/checkpoint.safetensors").read_bytes() == stored
    student = run("student", borrowed, "align.show=whole")
    with pytest.raises(InputError, match="borrowed its teacher"):
        run("student", borrowed, "align.show=whole", "steps=100", resume=True)
    assert "replay/points" not in student
    first = "networks/teacher.0.weight"
    np.testing.assert_array_equal(student[first][:, :-1], lender[first][:, :-2])
    with pytest.raises(InputError, match="another `control`"):
        run("other", borrowed, "control.step=0.02")
    with pytest.raises(InputError, match="no `distil` run of reach"):
        run("other", borrowed, task="reach")
    assert not (tmp_path / "other").exists()
