"""Tiny real runs. Whether they learn is a benchmark's business."""

import itertools
import sys
from dataclasses import replace

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from manivid3d_core.errors import InputError
from manivid3d_description.distance import signed_distance
from manivid3d_description.model import find_robot
from manivid3d_motion.actions import ToolAction, ToolState, resting_action
from manivid3d_perception.frames import columns
from manivid3d_perception.scene import Scene
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_perception.viewnet.network import ViewNetSettings
from manivid3d_policy.bundle import Bundle, load_agent
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.gym_env import TaskEnv
from manivid3d_sim.sensors.views import View
from manivid3d_sim.task import find_task
from manivid3d_sim.training.cameras import Cameras
from manivid3d_sim.training.collector import Collector, _cameras_for
from manivid3d_sim.training.policy import train
from manivid3d_sim.training.recipe import fitted_to, train_settings
from manivid3d_sim.training.run import CHECKPOINT
from manivid3d_sim.training.sketches import Sketches
from manivid3d_sim.training.viewnet import ViewNetRunSettings, train_viewnet

TINY = {
    "sac": ["steps=96", "worlds=4", "warmup_steps=16", "batch_size=8", "scene=clean"],
    "ppo": ["steps=96", "worlds=4", "algo=ppo", "rollout=4", "epochs=1", "scene=clean"],
}
DISTIL = [*TINY["sac"], "algo=distil", "teacher_share=0.5", "student_batch_size=8"]


def after(calls):
    counter = itertools.count()
    return lambda: next(counter) >= calls


@pytest.mark.parametrize("algo", TINY)
def test_the_seed_alone_decides_the_weights(tmp_path, algo):
    def weights(name, *overrides):
        train("cube-lift", tmp_path / name, train_settings(overrides=[*TINY[algo], *overrides]))
        return (tmp_path / name / "actor.safetensors").read_bytes()

    assert weights("a", "threads=1") == weights("b", "threads=2") != weights("c", "seed=1")


@pytest.mark.parametrize("algo", TINY)
@pytest.mark.parametrize("stop", [0, 12])
def test_a_cancelled_run_resumes_with_its_own_settings(tmp_path, algo, stop):
    settings = train_settings(overrides=TINY[algo])
    assert train("cube-lift", tmp_path, settings, cancelled=after(stop)).step == 4 * stop
    assert not (tmp_path / "bundle.json").exists()
    before = CHECKPOINT.read_tensors(tmp_path / "checkpoint.safetensors")[0]
    train("cube-lift", tmp_path, settings, resume=True, cancelled=after(0))
    kept = CHECKPOINT.read_tensors(tmp_path / "checkpoint.safetensors")[0]
    assert before.keys() == kept.keys()
    assert all((before[name] == kept[name]).all() for name in before)

    assert train_settings(resume=tmp_path) == settings
    assert train("cube-lift", tmp_path, settings, resume=True).finished
    assert Bundle.load(tmp_path).provenance["settings"] == settings.model_dump(mode="json")
    assert [kind.high for kind in Bundle.load(tmp_path).settings.align.kinds] == [0.045]
    made = (tmp_path / "bundle.json").read_bytes()
    train("cube-lift", tmp_path, settings, resume=True)  # with nothing left to do
    assert (tmp_path / "bundle.json").read_bytes() == made
    with pytest.raises(InputError, match="already run 96"):
        train("cube-lift", tmp_path, settings.updated({"steps": 8}), resume=True)
    assert train_settings(config=tmp_path / "config.yaml") == settings
    curves = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tags()["scalars"]
    assert {"success", "loss/critic", "loss/invariant", "loss/dependent"} <= set(curves)


@pytest.mark.parametrize(("stop", "kept"), [(6, "replay"), (15, "sketched"), (21, "seen")])
def test_distil_resumes_in_any_stage_with_a_slot_for_each_object(tmp_path, stop, kept):
    def stored():
        return CHECKPOINT.read_tensors(tmp_path / "checkpoint.safetensors")[0]

    settings = train_settings(overrides=[*DISTIL, "sketched=0.5"], task="pick-place")
    train("pick-place", tmp_path, settings, cancelled=after(stop))
    before, looked = stored(), kept != "replay"
    assert ("seen/points" in before, "student/0.step" in before) == (kept == "seen", looked)
    assert train_settings(resume=tmp_path, task="pick-place") == settings
    assert train("pick-place", tmp_path, settings, resume=True).finished
    now = stored()
    rows = [len(now[f"{stage}/state"]) for stage in ("replay", "sketched", "seen")]
    assert rows == [12, 6, 6]  # Each has 4 worlds.
    np.testing.assert_array_equal(now[f"{kept}/state"][:3], before[f"{kept}/state"][:3])
    assert (now["actor/0.step"] == before["actor/0.step"]) == looked  # the teacher's updates
    assert now["student/0.step"] > before.get("student/0.step", 0)
    assert (now["seen/body"][..., -2:] > 0).mean((0, 1)).min() > 0.5  # both objects were seen
    assert Bundle.load(tmp_path).settings.align.kinds == find_task("pick-place").kinds


@pytest.mark.parametrize("name", ["pick-place", "laptop-close"])
def test_a_sketch_lies_on_the_side_of_its_own_object_that_faces_the_camera(name):
    task = find_task(name)
    settings = fitted_to(task, train_settings(overrides=["worlds=12"], task=name))
    sim, rngs = BatchSim(task, 12), [np.random.default_rng(world) for world in range(12)]
    sketches, counts = Sketches(sim, settings), []
    sim.reset(range(12), rngs)
    sketches.reset(range(12), rngs)
    for world, (scene,) in enumerate(sketches.scenes()):
        for index, points in enumerate(scene.objects):
            own = sim.seen(world).only(sim.objects_seen(world) == index)
            assert np.abs(signed_distance(own, columns(points))).max(initial=0) < 0.012
            rays = sim.base_from_camera[world, 0, :3, 3] - points
            nearer = points + 0.015 * rays / np.linalg.norm(rays, axis=1, keepdims=True)
            assert (signed_distance(own, columns(nearer)) > -0.004).all()
            counts.append(len(points))
    assert np.median(counts) == max(counts) == settings.align.points


def test_the_arm_hides_things_in_only_some_sketches_and_never_in_the_first():
    task, rngs = find_task("cube-lift"), [np.random.default_rng(world) for world in range(16)]
    settings = fitted_to(task, train_settings(overrides=["worlds=16"], task=task.name))
    sim = BatchSim(task, 16)
    sim.reset(range(16), rngs)
    (sketches := Sketches(sim, settings)).reset(range(16), rngs)
    for world, (x, y, _) in enumerate(sim.state.props["cube"].position):
        sim.base_from_camera[world, 0] = View(np.arctan2(y, x) + np.pi, 0.05).base_from_camera(
            sim.robot
        )
        sim.base_from_camera[world, 0, :3, 3] = -2 * x, -2 * y, 0.06  # The base is in the way.
    assert all(len(scene.points) for (scene,) in sketches.scenes())
    sim.step(np.zeros((16, 5)))
    assert 4 <= sum(not len(scene.points) for (scene,) in sketches.scenes()) <= 12


@pytest.mark.parametrize(("name", "prop"), [("peg-in-box", "peg"), ("hand-over-dual", "bar")])
def test_practice_starts_at_the_object_can_be_finished_and_count_for_no_success(name, prop):
    settings = train_settings(overrides=["worlds=8", "practice=0.75"], task=name)
    collector = Collector(task := find_task(name), None, fitted_to(task, settings))
    sim, first = collector.sim, collector.sim.state
    aloft = first.props[prop].clearance > 0.01
    beside = first.gripper.position[:, 2] - first.props[prop].position[:, 2] < 0.045
    assert aloft.any() and (aloft | beside).tolist() == [True] * 6 + [False] * 2
    assert aloft[:6].all() == (prop == "peg") and not aloft[6:].any()  # A bar may still lie.
    holding, done = resting_action(first.tool), np.zeros(8, bool)
    ToolAction(holding).opening[ToolState(first.tool).opening < 0.5] = -1
    for step in range(round(10 * task.seconds)):
        collector.step(sim.expert_actions() if step else holding)
        done |= sim.success
        if done[:6].all():
            break
    metrics = collector.metrics()
    assert done[:6].all() and metrics["recent_episodes"] <= done[6:].sum() < metrics["episodes"]


def test_the_hand_over_is_practised_from_before_the_grasp_too():
    settings = train_settings(overrides=["worlds=32", "practice=0.9"], task="hand-over-dual")
    task = find_task("hand-over-dual")
    sim = Collector(task, None, fitted_to(task, settings)).sim
    first = sim.state
    lying = np.flatnonzero(first.props["bar"].clearance[:28] < 0.001)
    assert first.gripper.opening[lying].min() < 0 < 0.9 < first.gripper.opening[lying].max()
    shut = resting_action(first.tool)
    ToolAction(shut, 0).opening = -1
    for _ in range(10):
        sim.step(shut)
    around = first.gripper.position[lying, 2] - first.props["bar"].position[lying, 2] < 0.01
    assert around.sum() >= 3 and sim.state.props["bar"].touched[lying[around], :2].all()


def test_fewer_steps_cannot_skip_the_actors_stage(tmp_path):
    settings = train_settings(overrides=DISTIL)
    train("cube-lift", tmp_path, settings, cancelled=after(6))
    with pytest.raises(InputError, match="yet to train its actor"):
        train("cube-lift", tmp_path, settings.updated({"steps": 24}), resume=True)
    assert train_settings(resume=tmp_path) == settings


@pytest.mark.parametrize("algo", ["distil", "ppo"])
def test_two_arms_train_and_their_bundle_acts_in_the_environment(tmp_path, algo):
    PoseEstimator(find_robot("dual-panda"), ViewNetSettings()).save(tmp_path)  # untrained
    quick = ["steps=32", "align.search=0", "align.refine=false", f"viewnet={tmp_path}"]
    overrides = [*TINY.get(algo, DISTIL), "scene=clean", *quick]
    train(
        "hand-over-dual",
        tmp_path / "run",
        train_settings({}, None, overrides, task="hand-over-dual"),
    )
    env, agent = TaskEnv("hand-over-dual", policy=tmp_path / "run"), load_agent(tmp_path / "run")
    joints = env.reset(seed=0)[0]["joints"]
    action = agent.decide(Scene((env.sim.state.props["bar"].position,)), joints)
    assert action in env.action_space and action.shape == (10,) and action.all()
    assert (env.step(action)[0]["joints"] != joints).any()


def test_demonstrations_come_from_the_tasks_expert_and_need_one(tmp_path, monkeypatch):
    settings = train_settings(overrides=[*TINY["sac"], "demonstrated=1"])
    train("cube-lift", tmp_path / "a", settings, cancelled=after(3))
    actions = CHECKPOINT.read_tensors(tmp_path / "a/checkpoint.safetensors")[0]["replay/action"]
    down, opening = np.median(actions[:3].reshape(-1, 5), axis=0)[[2, 4]]
    assert down < -0.4
    assert opening > 0.7
    monkeypatch.setattr(type(find_task("cube-lift")), "has_expert", False)
    with pytest.raises(InputError, match="no scripted expert"):
        train("cube-lift", tmp_path / "b", settings)
    assert not (tmp_path / "b").exists()


def test_a_run_is_never_overwritten_or_resumed_as_another(tmp_path):
    settings = train_settings(overrides=TINY["sac"])
    with pytest.raises(InputError, match="no checkpoint"):
        train("cube-lift", tmp_path, settings, resume=True)
    train("cube-lift", tmp_path, settings, cancelled=after(1))
    with pytest.raises(InputError, match="not empty"):
        train("cube-lift", tmp_path, settings)
    with pytest.raises(InputError, match="seed=0, not 1"):
        train("cube-lift", tmp_path, settings.updated({"seed": 1}), resume=True)
    with pytest.raises(InputError, match="holds a run of cube-lift"):
        train_viewnet("airbot-play", tmp_path, ViewNetRunSettings(), resume=True)


def test_viewnet_learns_and_resumes_to_the_same_weights(tmp_path):
    settings = ViewNetRunSettings(steps=200, scenes=2, batch_size=4, learning_rate=0.005)
    seen = []
    train_viewnet("airbot-play", tmp_path / "whole", settings, on_progress=seen.append)
    errors = [progress.metrics["error_mm"] for progress in seen if "error_mm" in progress.metrics]
    assert errors[-1] < 120  # Untrained, it is about 300; some processors end at 84.
    assert not train_viewnet(
        "airbot-play", tmp_path / "cut", settings, cancelled=after(40)
    ).finished
    train_viewnet("airbot-play", tmp_path / "cut", settings, resume=True)
    whole, cut = (PoseEstimator.load(tmp_path / name).network for name in ("whole", "cut"))
    assert all(a.equal(b) for a, b in zip(whole.parameters(), cut.parameters(), strict=True))


def test_a_layouts_table_leaves_a_stated_guard_alone():
    asked = train_settings(overrides=["layout.table.height=-0.01", "control.guard.table=0.01"])
    control = fitted_to(find_task("cube-lift", asked.layout), asked).control
    assert (control.table, control.guard.table) == (-0.01, 0.01)
    assert control.start[2] == pytest.approx(0.135)


def test_other_instances_keep_the_layouts_ranges_and_mass():
    asked = train_settings(overrides=["layout.objects.cube.x=0.3", "layout.objects.cube.mass=0.2"])
    others = find_task("cube-lift", asked.layout).instances()
    assert {(task.props[0].x, task.props[0].mass) for task in others} == {((0.3, 0.3), 0.2)}


def test_stated_kinds_outrank_the_tasks():
    asked = train_settings({"align.kinds": [{"low": 0.035, "high": 0.06, "width": 0.07}]})
    assert [kind.high for kind in fitted_to(find_task("cube-lift"), asked).align.kinds] == [0.06]


def test_the_default_scene_is_a_room_except_where_the_method_needs_another():
    assert train_settings(task="cube-lift").scene == train_settings(task="push").scene == "hard"
    assert train_settings(preset="paper", task="reach").scene == "clean"
    assert train_settings({"algo": "sac-image"}, task="reach").scene == "clean"


def test_training_on_cuda_says_when_its_cameras_stay_on_the_cpu(caplog):
    assert _cameras_for(train_settings({"device": "cuda"}, task="cube-lift")) is Cameras
    assert "--scene clean" in caplog.text


def test_a_run_finishes_where_tensorboard_cannot_be_loaded(tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", None)
    settings = train_settings({"steps": 8}, overrides=TINY["sac"][1:])
    assert train("cube-lift", tmp_path, settings).finished
    assert Bundle.load(tmp_path).settings.finish.lifted == find_task("cube-lift").finish.lifted
    assert "tensorboard<2.21" in caplog.text


def test_a_teacher_pays_for_near_misses_only_once_it_succeeds():
    task = find_task("cube-lift")
    settings = train_settings({"algo": "distil", "worlds": 4}, task="cube-lift")
    novice, adept = (Collector(task, None, fitted_to(task, settings)) for _ in range(2))
    adept._recent.extend([(True, 0.0)] * 100)
    for _ in range(8):  # Straight down, beside the cube.
        for collector in (novice, adept):
            collector.step(np.tile([0.0, 0.0, -1.0, 0.0, 1.0], (4, 1)))
    risk = task.risk(adept.sim.state)
    assert risk.max() > 0.5
    assert novice.moment.reward - adept.moment.reward == pytest.approx(risk)


def test_a_finger_over_the_cubes_edge_is_a_risk_and_the_way_down_its_middle_is_none():
    task = find_task("cube-lift")
    sim = BatchSim(task, 1)
    sim.reset([0], [np.random.default_rng(0)])

    def risk(*offset):
        tool = sim.state.tool.copy()
        tool[:, :3] = sim.state.props["cube"].position + offset
        return task.risk(replace(sim.state, tool=tool))[0]

    assert risk(0, 0, 0) == risk(0, 0, 0.05) == risk(0.1, 0, 0.07) == 0
    assert risk(0, 0.025, 0.025) > 0.5


def test_fingers_on_the_caps_rim_are_a_risk_and_the_way_down_its_middle_is_none():
    task = find_task("button-press")
    sim = BatchSim(task, 1)
    sim.reset([0], [np.random.default_rng(0)])
    button = sim.state.props["button"]

    def risk(*offset):
        """Of the fingers' tips, from the top of the cap."""
        tool = sim.state.tool.copy()
        tool[:, :3] = button.point(button.part.xyz) + offset + (0, 0, task.tips)
        return task.risk(replace(sim.state, tool=tool))[0]

    assert risk(0, 0, 0) == risk(0, 0, -0.03) == risk(0.1, 0, 0.03) == 0
    assert risk(0, 0.02, 0) > 0.3


def test_a_shallow_pinch_or_a_tossed_bar_is_a_risk_and_a_firm_hand_over_is_none():
    task = find_task("hand-over-dual")
    sim = BatchSim(task, 1)
    sim.reset([0], [np.random.default_rng(0)])
    while sim.state.props["bar"].clearance[0] < 0.05 and not sim.out_of_time[0]:
        sim.step(sim.expert_actions())

    def risk(rise=0.0, taker=1.0, touched=(0, 1)):
        tool, bar = ToolState(sim.state.tool.copy()), sim.state.props["bar"]
        tool.position[0, 0, 2] = bar.point((0, -0.1, 0))[0, 2] + rise
        tool.opening[0, 1] = taker
        bar = replace(bar, touched=np.isin(range(6), touched)[None])
        return task.risk(replace(sim.state, tool=tool.array, props={"bar": bar}))[0]

    assert risk() == risk(taker=-0.72, touched=(2, 5)) == 0
    assert risk(rise=0.015) > 0.2
    assert risk(taker=-0.3) > 0.4 and risk(touched=()) > 0.4
