"""`agent.reset(pick=…, place=…)`, from the public interface to the simulator's truth."""

import numpy as np
import pytest

import manivid3d
from manivid3d_core.kernels.dispatch import Kernel
from manivid3d_core.transforms import apply, invert
from manivid3d_description.layout import Layout
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.gym_env import TaskEnv
from manivid3d_sim.sensors.pointing import point_at, visible_depth
from manivid3d_sim.sensors.views import View
from manivid3d_sim.task import find_task


@pytest.fixture(scope="module")
def agent():
    return manivid3d.load("cube-lift")


@pytest.fixture(scope="module")
def env():
    return TaskEnv("cube-lift", "reference", colour=True)


def pixel(sim, place):
    u, v, w = sim.intrinsics(0) @ apply(invert(sim.base_from_camera[0, 0]), np.array([place]))[0]
    return u / w, v / w


def observe(sim):
    return {"depth": sim.capture(0), "intrinsics": sim.intrinsics(0), "joints": sim.state.joints[0]}


@pytest.mark.parametrize(("y", "by_pixel"), [(-0.09, True), (0.09, False)])
def test_the_chosen_one_of_two_like_cubes_is_lifted(agent, monkeypatch, y, by_pixel):
    places = {"objects": {"cube": {"x": 0.33, "y": y}}}
    places["others"] = {"twin": {"like": "cube", "x": 0.33, "y": -y}}
    task = find_task("cube-lift", Layout.parse(places))
    sim = BatchSim(task, 1, "reference", agent.control.settings, strict=True)
    sim.reset([0], [episode_rng(Purpose.EVALUATION, 0, 0)])
    place = sim.state.props["cube"].position[0]
    sim.step(np.array([[0, 0, 0, 0, 1.0]]))
    obs = observe(sim)
    agent.reset(pick=pixel(sim, place) if by_pixel else place)
    monkeypatch.setattr(Kernel, "add_overload", lambda kernel, _: pytest.fail(f"{kernel} is late"))
    while not (sim.success[0] or sim.out_of_time[0]):
        sim.step(agent.act(obs)[None])
        obs = observe(sim)
    assert sim.success[0]


def test_pick_and_place_name_a_tasks_two_objects():
    agent, env = manivid3d.load("pick-place"), TaskEnv("pick-place", "paper")
    obs, _ = env.reset(seed=0)
    cube, bowl = (prop.position[0] for prop in env.sim.state.props.values())
    agent.reset(pick=cube, place=pixel(env.sim, cube))
    agent.act(obs)
    assert agent.outcome == "failed" and "same object" in agent.holding
    agent.reset(pick=pixel(env.sim, cube), place=np.add(bowl, (0, 0, 0.04)))
    done = late = False
    while not (done or late):
        obs, _, done, late, _ = env.step(agent.act(obs))
    assert done


@pytest.mark.parametrize(
    ("where", "answer"),
    [
        ("outside", "outside the 240x240 image"),
        ("robot", "on the robot"),
        ("table", "bare table"),
        ("hole", "no depth"),
        ("base", "on the robot"),
        ("floor", "under the table"),
        ("air", "no object"),
    ],
)
def test_a_goal_that_names_nothing_fails_with_its_reason_and_no_motion(agent, env, where, answer):
    obs, _ = env.reset(seed=0)
    sim, home = env.sim, obs["joints"]
    u, v = map(round, pixel(sim, (0, 0.35, 0)))
    goals = {"outside": (240, 10), "robot": pixel(sim, (0, 0, 0.05)), "hole": (u, v)}
    goals |= {"base": (0, 0, 0.08), "floor": (0.3, 0, -0.1)}
    agent.reset(pick=(goals | {"table": pixel(sim, (0.5, 0.2, 0)), "air": (0.4, 0.2, 0.1)})[where])
    for _ in range(10):
        obs = observe(sim) | {"image": obs["image"]}
        obs["depth"][v - 4 : v + 5, u - 4 : u + 5] = 0
        assert agent.targets(obs) == pytest.approx(home, abs=1e-6)
        assert answer in agent.holding
    assert agent.outcome == "failed"


def test_a_pixel_on_a_sliver_beside_the_arm_still_names_its_cube(agent):
    env = TaskEnv("cube-lift", "reference", width=640, height=480)
    env.reset(seed=0)
    sim = env.sim
    for yaw in np.radians(np.arange(180, 90, -0.5)):  # from behind the arm, until the cube shows
        sim.move_camera(0, View(yaw, elevation=0.5))
        if np.count_nonzero(visible_depth(sim, 0, sim.is_prop)) > 30:
            break
    obs, done, late = observe(sim), False, False
    agent.reset(pick=point_at(sim, 0)[0])
    agent.act(obs)
    assert not len(agent.percept.scene.points)
    while not (done or late):
        obs, _, done, late, _ = env.step(agent.act(obs))
    assert done


def test_a_pixel_with_no_depth_names_the_cube_on_its_ray(agent, env):
    obs, _ = env.reset(seed=0)
    cube = env.sim.state.props["cube"].position[0]
    u, v = map(round, pixel(env.sim, cube))
    obs["depth"][v - 1 : v + 2, u - 1 : u + 2] = 0
    agent.reset(pick=(u, v))
    agent.act(obs)
    assert np.linalg.norm(agent.percept.scene.points.mean(0) - cube) < 0.025


@pytest.mark.parametrize("height", [0.03, 0.15])
def test_a_bottle_is_refused_as_a_cube_wherever_it_is_pointed_at(agent, height):
    bottle = {"size": (0.06, 0.06, 0.2), "x": 0.36, "y": -0.12}
    task = find_task("cube-lift", Layout.parse({"others": {"bottle": bottle}}))
    sim = BatchSim(task, 1, "reference")
    sim.reset([0], [episode_rng(Purpose.EVALUATION, 0, 0)])
    agent.reset(pick=pixel(sim, (0.39, -0.12, height)))
    for _ in range(10):
        assert agent.targets(observe(sim)) == pytest.approx(sim.state.joints[0], abs=1e-6)
    assert agent.outcome == "failed" and "at most 4.5 cm" in agent.holding


def test_a_point_on_the_table_beside_the_bowl_does_not_name_it():
    agent, env = manivid3d.load("pick-place"), TaskEnv("pick-place", "reference")
    obs, _ = env.reset(seed=0)
    agent.reset(place=env.sim.state.props["bowl"].position[0] + (0.125, 0, 0))
    agent.act(obs)
    assert "has no object in view" in agent.holding


def test_metres_without_a_height_are_not_taken_for_a_pixel(agent):
    with pytest.raises(manivid3d.ManividError, match="metres need x, y and z"):
        agent.reset(pick=(0.3, 0.1))


def test_a_pixel_is_void_once_the_camera_has_moved(agent, env):
    obs, _ = env.reset(seed=0)
    agent.reset(pick=pixel(env.sim, env.sim.state.props["cube"].position[0]))
    agent.act(obs | {"depth": np.ascontiguousarray(obs["depth"][::-1])})
    agent.act(obs)
    assert agent.outcome == "failed" and "point again" in agent.holding


def test_the_arm_holds_once_the_chosen_object_has_gone(agent, env):
    obs, _ = env.reset(seed=0)
    sim = env.sim
    agent.reset(pick=sim.state.props["cube"].position[0])
    obs = env.step(agent.act(obs))[0]
    for _ in range(8):
        bare, rng = sim.solids.world(0).only(~sim.is_prop), env.np_random
        obs["depth"] = sim.sensor.capture(bare, sim.base_from_camera[0, 0], rng)
        obs = env.step(agent.act(obs))[0]
    assert "has gone" in agent.holding


@pytest.mark.parametrize("pick", [5, (1,), (1, 2, 3, 4), "cube", (np.nan, 1), [[1, 2]]])
def test_a_malformed_goal_is_refused_at_once(agent, pick):
    with pytest.raises(manivid3d.ManividError, match=r"pick must be a pixel \(u, v\) or a point"):
        agent.reset(pick=pick)


def test_a_task_with_one_object_takes_no_place(agent):
    with pytest.raises(manivid3d.ManividError, match="takes no place"):
        agent.reset(place=(1, 2))


def test_an_image_of_another_size_is_refused_only_with_a_goal(agent, env):
    obs = env.reset(seed=0)[0] | {"image": np.zeros((10, 10, 3), np.uint8)}
    agent.reset()
    agent.act(obs)
    agent.reset(pick=(1, 2))
    with pytest.raises(manivid3d.ManividError, match="registered to the depth"):
        agent.act(obs)
