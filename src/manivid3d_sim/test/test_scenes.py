"""Hard scenes hold what the protocol lists, and their sensors err as real ones do."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from manivid3d_core.errors import InputError
from manivid3d_core.transforms import apply
from manivid3d_description.distance import signed_distance
from manivid3d_description.model import find_robot
from manivid3d_description.render import render_depth
from manivid3d_perception.frames import columns, deproject
from manivid3d_perception.preprocess import PreprocessSettings, segment
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.scenes import Stager, scene_parts
from manivid3d_sim.sensors.depth_models import MODELS, RealSensor
from manivid3d_sim.sensors.statistics import patch_noise, simulated_noise
from manivid3d_sim.sensors.views import View, Views
from manivid3d_sim.task import find_task

STILL = (0, 0, 0, 0, 1)


def started(scene, worlds, task=None, **options):
    sim = BatchSim(task or find_task("cube-lift"), worlds, scene=scene, **options)
    sim.reset(range(worlds), [episode_rng(Purpose.EVALUATION, 0, i) for i in range(worlds)])
    return sim


def repeat(sim, action, steps):
    for _ in range(steps):
        sim.step(np.tile(action, (sim.worlds, 1)))


def test_names_combine_and_a_misspelt_part_is_named():
    assert scene_parts("clean") == set()
    assert scene_parts("hard + occlude-robot") == scene_parts("hard") | {"occlude-robot"}
    with pytest.raises(InputError, match="did you mean 'clutter'"):
        scene_parts("clean+cluter")


def test_hard_episodes_span_the_protocols_ranges_and_pair_with_clean_ones():
    sim, clean = started("hard", 120), started("clean", 120)
    assert sim.views == clean.views
    spread, usual = (np.ptp(each.state.props["cube"].position[:, :2], 0) for each in (sim, clean))
    assert (spread > usual).all()
    factors, scales = zip(
        *((stage.factors, stage.sensor.scale) for stage in sim.stages), strict=True
    )
    assert [np.min(factors, 0), np.max(factors, 0)] == pytest.approx(
        np.outer([0.8, 1.2], [1] * 3), abs=0.02
    )
    assert [min(scales), max(scales)] == pytest.approx([0.99, 1.01], abs=0.001)
    assert {stage.delay for stage in sim.stages} == set(range(6))
    assert len({stage.sensor.shape for stage in sim.stages}) == 6
    assert set(sim.state.others.present.sum(1)) >= {3, 4, 5, 6}
    before = list(sim.views)
    repeat(sim, STILL, 4)
    assert sim.views == before
    repeat(sim, STILL, 12)
    assert all(old != new for old, new in zip(before, sim.views, strict=True))


def test_a_delay_shifts_the_motion_by_whole_ticks():
    late, prompt = started("delay", 12), started("clean", 12)
    target, paths = late.state.joints + 0.05, []
    for sim in (late, prompt):
        paths.append([(sim.servo(target), sim.state.joints)[1] for _ in range(10)])
    for world, stage in enumerate(late.stages):
        assert paths[0][9][world] == pytest.approx(paths[1][9 - stage.delay][world], abs=1e-5)


@pytest.mark.parametrize("backend", ["mujoco", "maniskill-cpu"])
def test_stiffer_servos_follow_a_step_sooner(backend):
    if backend != "mujoco":
        pytest.importorskip("mani_skill")
    varied, plain = (started(scene, 4, backend=backend) for scene in ("dynamics", "clean"))
    for sim in (varied, plain):
        sim.servo(sim.state.joints + 0.02 * np.eye(7)[0], 2)
    gains = np.array([stage.factors[2] for stage in varied.stages])
    ahead = (varied.state.joints - plain.state.joints)[:, 0]
    assert np.sign(ahead).tolist() == np.sign(gains - 1).tolist()


def test_without_a_task_things_are_scenery_that_stands_on_the_table_clear_of_the_tool():
    stager, rng = Stager("clutter", find_robot("airbot-play"), Views()), np.random.default_rng(0)
    tool = np.array([0.3, 0, 0.03])
    for _ in range(20):
        things = stager.draw(rng, View(), tool, tool[None]).scenery
        assert signed_distance(things, columns(np.array([tool, (0, 0, 0)]))).min() > 0.04
        below = things.world_from_solid[:, :3, 3] * (1, 1, 0) - (0, 0, 0.01)
        assert signed_distance(things, columns(below)).min() == pytest.approx(0.01, abs=0.002)


@pytest.mark.parametrize(("part", "least", "most"), [("object", 0.3, 0.7), ("robot", 0.2, 0.7)])
def test_a_post_hides_a_part_of_its_target(part, least, most):
    sim, hidden = started(f"occlude-{part}", 20, views="paper"), []
    for world, stage in enumerate(sim.stages):
        target = sim.solids.world(world).only(sim.is_prop == (part == "object"))
        view = sim.base_from_camera[world, 0], sim.intrinsics(world)
        alone, behind = (
            render_depth(solids, *view, np.empty((240, 240), np.float32))
            for solids in (target, target.joined(stage.scenery))
        )
        hidden.append((behind != alone)[alone > 0].mean())
    assert least < np.median(hidden) < most


def test_a_varied_robot_is_near_its_model_but_not_on_it():
    sim = started("robot-shape", 1)
    solids, pose = sim.solids.world(0), sim.base_from_camera[0, 0]
    depth = render_depth(
        sim.stages[0].around(solids), pose, sim.intrinsics(0), np.empty((240, 240))
    )
    seen = apply(pose, deproject(depth, sim.intrinsics(0))[depth.ravel() > 0])
    assert 0.0003 < np.abs(signed_distance(solids, columns(seen))).mean() < 0.003


def test_other_instances_rest_on_the_table_and_can_be_lifted():
    tasks = find_task("cube-lift").instances()
    assert len({task.props[0].shapes for task in tasks}) == 5
    for task in tasks:
        sim = started("clean", 3, task)
        start = sim.state.props["cube"].position
        for height, grip in [(0.06, 1)] * 10 + [(0, 1)] * 8 + [(0, -1)] * 6:
            offset = np.add(start, (0, 0, height)) - sim.state.tool[:, :3]
            sim.step(np.column_stack([offset / 0.03, np.zeros(3), np.full(3, grip)]))
        assert sim.state.props["cube"].position[:, 2] == pytest.approx(start[:, 2], abs=0.003)
        repeat(sim, (0, 0, 1, 0, -1), 14)
        assert sim.success.all()


def test_the_support_is_the_table_in_hard_scenes():
    sim, rng, right = started("hard", 100), np.random.default_rng(0), 0
    for world, pose in enumerate(sim.base_from_camera[:, 0]):
        cloud = deproject(sim.capture(world), sim.intrinsics(world))
        right += np.allclose(segment(cloud, PreprocessSettings(), rng).plane, pose[2], atol=0.03)
    assert right >= 99


@pytest.mark.parametrize(("name", "power"), [("d435", 2), ("l515", 1)])
def test_noise_grows_with_range_and_has_the_stated_size_and_scale(name, power):
    sensor, rng = RealSensor(MODELS[name], 424, 240, 0.004, 1.0, 1.01), np.random.default_rng(0)
    for metres in (0.5, 2.0):
        depth = np.full(sensor.shape, metres, np.float32)
        sensor.degrade(depth, rng)
        assert depth[depth > 0].mean() == pytest.approx(1.01 * metres, rel=0.002)
        assert depth[depth > 0].std() == pytest.approx(0.004 * metres**power, rel=0.1)
        assert 0.005 < (depth == 0).mean() < 0.04


def test_an_edge_casts_a_shadow_as_wide_as_its_parallax_and_sheds_flying_pixels():
    sensor = RealSensor(replace(MODELS["d435"], holes=99), 424, 240, 1e-6, 1.0)
    depth = np.full(sensor.shape, 2, np.float32)
    depth[:, 200:300] = 0.5
    sensor.degrade(depth, np.random.default_rng(0))
    width = sensor.intrinsics[0, 0] * 0.05 * (1 / 0.5 - 1 / 2)
    assert (depth[:, :200] == 0).sum(1).mean() == pytest.approx(width, abs=1.5)
    assert depth[:, 301:].all()
    assert 0.15 < ((depth[:, 299] > 0.55) & (depth[:, 299] < 1.95)).mean() < 0.4


@pytest.mark.parametrize("patch", [np.s_[510:700, 10:160], np.s_[20:420, 10:140]])
def test_the_noisiest_d435_is_like_the_real_camera(reference_data, patch):
    depth = np.array(Image.open(reference_data / "depth/xarm/depth_0.png"))[patch] / 1000
    real, ours = (
        patch_noise(depth, 908),
        simulated_noise("d435", MODELS["d435"].noise[1], depth, 908),
    )
    assert ours.at_one_metre == pytest.approx(real.at_one_metre, rel=0.35)
    assert ours.correlation == pytest.approx(real.correlation, rel=0.35)


def test_a_share_of_the_episodes_may_be_clean_but_for_their_delay_and_their_things():
    sim = BatchSim(find_task("cube-lift"), 80, scene="hard", clean_share=0.25)
    sim.reset(range(80), [np.random.default_rng(world) for world in range(80)])
    clean = [stage for stage in sim.stages if stage.scenery is None]
    assert len(clean) == pytest.approx(20, abs=9)
    assert all(stage.sensor is sim.sensor and not stage.move for stage in clean)
    assert any(stage.delay for stage in clean)
    assert sim.state.others.present.any(1).all()
