"""Objects that are told by their colour, against the simulator's own truth."""

import numpy as np
import pytest

import manivid3d
from manivid3d_core.errors import InputError
from manivid3d_description.layout import Layout
from manivid3d_perception.pipeline import Pipeline
from manivid3d_perception.scene.objects import ObjectKind
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.gym_env import TaskEnv
from manivid3d_sim.sensors.pointing import goal_for
from manivid3d_sim.task import find_task
from manivid3d_sim.training.recipe import fitted_to, train_settings

WORLDS = 12


def chosen_rightly(task, *overrides):
    settings = fitted_to(task, train_settings(overrides=overrides, task=task.name))
    sim, viewnet, right = BatchSim(task, WORLDS, "paper"), PoseEstimator.find(task.robot), 0
    sim.reset(range(WORLDS), [np.random.default_rng(world) for world in range(WORLDS)])
    for world, true in enumerate(sim.state.props["cube"].position):
        pipeline = Pipeline(viewnet, settings.align, settings.preprocess, checks=False)
        points = pipeline.process(sim.frame(world), sim.state.joints[world]).scene.points
        right += len(points) and np.linalg.norm(points.mean(0) - true) < 0.03
    return right


def test_colour_finds_the_red_cube_where_depth_alone_cannot():
    task = find_task("red-cube")
    assert chosen_rightly(task) >= WORLDS - 1
    assert chosen_rightly(task, "by_colour=false") <= 2 * WORLDS // 3


def test_a_layout_gives_any_tasks_object_a_colour():
    twins = {"twin": {"like": "cube", "count": 2, "colour": [0.85, 0.15, 0.12]}}
    layout = Layout.parse({"objects": {"cube": {"colour": [0.9, 0.8, 0.15]}}, "others": twins})
    assert chosen_rightly(find_task("cube-lift", layout)) >= WORLDS - 1


def test_no_goal_gives_the_red_cube_away_unless_clutter_may_hold_its_twin():
    for scene, roles in ("clean", []), ("clutter", ["pick"]):
        sim = BatchSim(find_task("red-cube"), 1, scene=scene)
        sim.reset([0], [np.random.default_rng(0)])
        assert list(goal_for(sim, 0)) == roles


def test_without_an_image_the_arm_stays_and_says_why():
    env, agent = TaskEnv("red-cube"), manivid3d.load("red-cube")
    obs, _ = env.reset(seed=0)
    assert not agent.act({k: v for k, v in obs.items() if k != "image"})[:4].any()
    assert "no colour image" in agent.holding
    assert agent.act(env.step(np.array([0, 0, 0, 0, 1.0]))[0])[:4].any() and not agent.holding


@pytest.mark.parametrize("spoil", [lambda rgb: rgb / 255, lambda rgb: rgb[::2, ::2]])
def test_an_image_that_cannot_tell_the_red_cube_is_named_as_the_fault(spoil):
    obs, agent = TaskEnv("red-cube").reset(seed=0)[0], manivid3d.load("red-cube")
    with pytest.raises(InputError, match="image"):
        agent.act(obs | {"image": spoil(obs["image"])})


def lift(agent, sim, **goal):
    """Four seconds of a user's loop, with no stamps."""
    agent.reset(**goal)
    for _ in range(40):
        obs = {"depth": sim.capture(0), "intrinsics": sim.intrinsics(0), "image": sim.image(0)}
        sim.glide(agent.targets(obs | {"joints": sim.state.joints[0]})[None], 5)


@pytest.mark.parametrize("seed", range(2))
def test_a_second_episode_keeps_the_red_cube_in_the_hand_and_drops_no_other(seed):
    sim, agent = BatchSim(find_task("red-cube"), 1, "reference"), manivid3d.load("red-cube")
    sim.reset([0], [np.random.default_rng(seed)])
    for _ in range(2):
        lift(agent, sim)
        assert agent.done and sim.state.props["cube"].position[0, 2] > 0.08
    lift(agent, sim, pick=sim.state.others.base_from_thing[0, 0, :3, 3])
    assert "holds another thing" in agent.holding
    assert sim.state.props["cube"].position[0, 2] > 0.08


def test_hue_counts_and_brightness_does_not():
    red = ObjectKind(low=0.04, high=0.04, width=0.06, colour=(0.8, 0.1, 0.12))
    assert min(red.colour_likeness(seen) for seen in [(250, 60, 50), (60, 8, 12)]) > 0.9
    others = (30, 200, 40), (220, 200, 30), (200, 190, 190), (0, 0, 0)
    yellow, orange, wood, pink = (230, 190, 25), (255, 128, 0), (194, 153, 107), (255, 153, 178)
    assert not any(map(red.colour_likeness, (*others, yellow, orange, wood, pink)))
    with pytest.raises(InputError, match="strong colour"):
        find_task("cube-lift", Layout.parse({"objects": {"cube": {"colour": 0.5}}})).kinds  # noqa: B018
