"""Objects that are not a task's own, against MuJoCo's compiler, distances and rays, and PhysX."""

from importlib.util import find_spec
from itertools import combinations

import mujoco
import numpy as np
import pytest
import trimesh

from manivid3d_core.errors import InputError
from manivid3d_core.transforms import apply, from_xyz_rpy, invert
from manivid3d_description.layout import Layout
from manivid3d_description.model import box, find_robot
from manivid3d_sim.backends.base import find_backend
from manivid3d_sim.backends.mujoco_model import add_shape
from manivid3d_sim.backends.self_contact import SelfContact
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.evaluation.experts import ExpertSettings, measure
from manivid3d_sim.intruder import put_box
from manivid3d_sim.objects import convex
from manivid3d_sim.objects.generator import KINDS, generate
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.objects.things import Things
from manivid3d_sim.sensors.colour import ColourCamera
from manivid3d_sim.sensors.depth import DepthSensor
from manivid3d_sim.sensors.pointing import point_at, visible_depth
from manivid3d_sim.task import find_task

NO_MANISKILL = pytest.mark.skipif(not find_spec("mani_skill"), reason="needs the maniskill extra")
each_engine = pytest.mark.parametrize(
    "backend", ["mujoco", pytest.param("maniskill-cpu", marks=NO_MANISKILL)]
)
CUBE = {"cube": {"x": 0.36, "y": 0.14, "yaw": 0, "sizes": 1}}


def start(sim, first=0):
    rngs = [episode_rng(Purpose.TRAINING, 0, first + i) for i in range(sim.worlds)]
    sim.reset(range(sim.worlds), rngs)
    return rngs


def started(scene="clean", worlds=1, task="cube-lift", backend="mujoco", **layout):
    options = {"sensor": DepthSensor(noise=0), "backend": backend, "threads": 1, "strict": True}
    sim = BatchSim(find_task(task, Layout.parse(layout)), worlds, scene=scene, **options)
    start(sim)
    return sim


def drive(sim, steps, way=(0, 0, 0)):
    action = sim.control.resting(sim.state.tool)
    action[:, :3] = way
    for _ in range(steps):
        sim.step(action)


def in_mujoco(sim, world):
    batch = sim._physics._batch
    model, data = batch.get_model(world), batch.get_data(world)
    mujoco.mj_kinematics(model, data)
    geoms = [
        model.body_geomadr[body] + index
        for body in np.flatnonzero(model.body_contype)
        for index in range(model.body_geomnum[body])
    ]
    return model, data, geoms


@pytest.mark.parametrize("kind", KINDS)
def test_a_thing_follows_its_seed_and_has_the_inertia_that_mujoco_computes(kind):
    thing, same, other = (generate(np.random.default_rng(seed), kind) for seed in (3, 3, 4))
    assert thing == same
    assert all(
        getattr(thing, key) != getattr(other, key) for key in ("shapes", "friction", "colour")
    )
    spec = mujoco.MjSpec()
    body = spec.worldbody.add_body()
    for shape in thing.shapes:
        add_shape(body, shape)
    model, axes = spec.compile(), np.zeros(9)
    mujoco.mju_quat2Mat(axes, model.body_iquat[1])
    expected = axes.reshape(3, 3) * model.body_inertia[1] @ axes.reshape(3, 3).T
    (mass,), (centre,), (inertia,) = Things.of([thing]).inertias()
    np.testing.assert_allclose(centre, model.body_ipos[1], atol=1e-9)
    np.testing.assert_allclose(inertia / mass, expected / model.body_mass[1], atol=1e-8)


@each_engine
def test_things_of_every_kind_start_at_rest_in_episode_after_episode(backend):
    sim, kinds = started("clutter", 4, backend=backend, table={"height": -0.02}), set()
    for first in (4, 8, 12):
        start(sim, first)
        drive(sim, 5)
        kinds |= {thing.name for row in sim.clutter.things for thing in row if thing}
        others = sim.state.others
        assert others.present.sum(1).min() >= 3
        assert others.moved.max() < 0.002  # PhysX's cylinders are prisms, which roll onto a side.
        assert not (others.toppled.any() or sim.touched_other.any() or sim.touched_itself.any())
    assert kinds == {*KINDS, "twin"}


def test_objects_start_a_centimetre_apart_and_the_bowl_on_either_side():
    table = {"x": [-0.1, 0.5]}
    sim = started("clutter+anywhere", 8, "pick-place", others={"cup": {}}, table=table)
    least = []
    for world in range(sim.worlds):
        model, data, geoms = in_mujoco(sim, world)
        owners = model.body_rootid[model.geom_bodyid]
        pairs = [(a, b) for a, b in combinations(geoms, 2) if 0 != owners[a] != owners[b]]
        least.append(min(mujoco.mj_geomDistance(model, data, a, b, 0.05, None) for a, b in pairs))
    assert 0.0099 < min(least) < 0.02
    cube, bowl = (prop.position[:, 1] for prop in sim.state.props.values())
    assert 0 < (cube < bowl).sum() < sim.worlds
    assert sim.state.others.base_from_thing[:, 1:, 0, 3].max() < 0.5


def test_an_episode_is_the_same_in_any_batch_and_after_any_other():
    many, one = started("hard", 3), started("hard")
    drive(one, 3, (1, 1, -1))
    start(one, 2)
    for sim in (many, one):
        drive(sim, 6, (1, -1, -1))
    np.testing.assert_array_equal(many.seen(2).world_from_solid, one.seen(0).world_from_solid)


def test_both_cameras_show_the_things_where_mujocos_rays_meet_them():
    sim = started("clutter", 2)
    camera = ColourCamera(sim)
    camera.reset(range(2), start(sim), variety=0)
    for world in range(2):
        (model, data, _), pose = in_mujoco(sim, world), sim.base_from_camera[world, 0]
        depth, image, objects = sim.capture(world), camera.capture(world), sim.objects_seen(world)
        assert objects.max() >= 3
        for slot in range(objects.max()):
            pixels = np.argwhere(visible_depth(sim, world, objects == 1 + slot))[::20]
            for v, u in pixels:
                ray, geom = np.linalg.solve(sim.intrinsics(world), (u, v, 1)), np.zeros(1, np.int32)
                eye = pose[:3, 3].copy()
                met = mujoco.mj_ray(model, data, eye, pose[:3, :3] @ ray, None, 1, -1, geom)
                assert model.body(model.geom_bodyid[geom[0]]).name == f"slot:{slot}"
                assert depth[v, u] == pytest.approx(met, abs=2e-4)
                colour = np.array(sim.clutter.things[world][slot].colour)
                shown = image[v, u] / image[v, u].max()
                np.testing.assert_allclose(shown, colour / colour.max(), atol=0.04)


@each_engine
def test_a_bottle_in_the_way_is_touched_and_knocked_over(backend):
    bottle = {"size": [0.05, 0.05, 0.25], "x": 0.3, "y": -0.14}
    others = {"bottle": bottle, "can": {"x": 0.4, "y": 0.3}}
    sim = started(backend=backend, objects=CUBE, others=others)
    drive(sim, 6, (0, -1, 0))
    drive(sim, 8)
    assert sim.touched_other[0]
    assert sim.state.others.toppled.tolist() == [[True, False]]
    assert (sim.state.others.moved > 0.02).tolist() == [[True, False]]
    for _ in range(40):
        sim.step(sim.expert_actions())
    assert sim.task.achieved(sim.state)[0]
    assert not sim.success[0]
    start(sim)
    assert not (sim.touched_other[0] or sim.moved_other[0] or sim.state.others.touched.any())


@each_engine
def test_the_forearm_and_a_carried_cube_touch_things_too(backend):
    sim = started("intruder", 2, backend=backend, objects=CUBE)
    while not sim.success.all():
        assert not sim.out_of_time[0]
        sim.step(sim.expert_actions())
    forearm = sim.control.kinematics.forward(sim.state.joints[0])[sim.robot.link_index("link3")]
    beside = forearm[:3] @ (0, 0.14, 0, 1) + (0, -0.045, 0)
    below = sim.state.props["cube"].position[1] - (0, 0, 0.04)
    for world, place in enumerate((beside, below)):
        sim.put_thing(world, Prop("die", (box((0.02,) * 3),), 0.05), from_xyz_rpy(place))
    drive(sim, 2)
    assert not sim.touched_other.any()
    assert sim.state.others.moved.max() < 1e-4
    for _ in range(3):
        sim.step(np.array([(0, -1, 0, 0, -1), (0, 0, -0.5, 0, -1)]))
    assert sim.touched_other.all()


def test_a_box_is_put_just_ahead_of_a_moving_arm_which_then_meets_it():
    sim = started("intruder")
    assert put_box(sim, 0) is None
    drive(sim, 1, (0, 1, 0))
    middle = put_box(sim, 0, gap=0.03)
    model, data, geoms = in_mujoco(sim, 0)
    *others, intruder = geoms
    gap = min(mujoco.mj_geomDistance(model, data, g, intruder, 1, None) for g in others)
    assert 0.03 <= gap < 0.045
    assert middle[1] > sim.state.gripper.position[0, 1] + 0.07
    assert visible_depth(sim, 0, sim.objects_seen(0) == 1).any()
    drive(sim, 5, (0, 1, 0))
    assert sim.touched_other[0]
    with pytest.raises(InputError, match="intruder"):
        started().put_thing(0, sim.task.props[0], np.eye(4))


def test_an_arm_that_folds_into_its_base_touches_itself():
    robot = find_robot("airbot-play")
    sim = started()
    goals = [
        (x, 0, z, 0, opening)
        for x, z, opening in ((0.3, 0.1, -1), (0.18, 0.03, 1), (0.06, 0.03, 1))
    ]
    assert SelfContact(robot)(sim.control.solve(np.array(goals))).tolist() == [False, False, True]


def test_copies_are_identical_and_the_pixel_is_on_the_one_that_is_named():
    sim = started(worlds=2, others={"spare": {"like": "cube", "count": 2}})
    cubes = sim.solids.only(sim.is_prop)
    assert np.ptp(cubes.half_sizes, axis=1).max() == 0 < np.ptp(cubes.half_sizes)
    for index, name in enumerate(("", "spare-1", "spare-2")):
        (u, v), point = point_at(sim, 0, name)
        own = apply(invert(cubes.world_from_solid[0, index]), point[None])
        assert np.abs(own).max() == pytest.approx(cubes.half_sizes[0, index, 0], abs=1e-4)
        seen = apply(invert(sim.base_from_camera[0, 0]), point[None])[0]
        assert sim.capture(0)[v, u] == pytest.approx(seen[2], abs=1e-5)
    sim.base_from_camera[0, 0, :3, 1:3] *= -1  # The camera looks the other way.
    assert point_at(sim, 0) is None


def test_an_evaluation_reports_what_was_disturbed():
    beside = {"bottle": {"size": [0.06, 0.06, 0.2], "x": 0.38, "y": 0.07}}
    keys = "successes", "moved_other", "touched_other", "touched_itself"
    for others, expected in ((beside, [0, 1, 1, 0]), ({}, [2, None, None, None])):
        task = find_task("cube-lift", Layout.parse({"objects": CUBE, "others": others}))
        result = measure(task, task.control, ExpertSettings(episodes=2))
        assert [result[key] for key in keys] == expected


@pytest.mark.parametrize(
    ("others", "words"),
    [
        ({"thing": {}}, "needs a size, a mesh, or `like`"),
        ({"a": {"like": "botle"}}, "did you mean 'bottle'"),
        ({"cube": {"size": 0.04}}, "has its own cube"),
        ({"can": {"count": 2}, "can-1": {"like": "can"}}, "two objects are called can-1"),
        ({"can": {"size": [0.05, 0.1, 0.1]}}, "first 2 lengths must be equal"),
        ({"can": {"count": 9}, "cup": {"count": 9}}, "16 objects at most"),
        ({"can": {"colour": [255, 0, 0]}}, "from 0 to 1"),
        ({"a": {"mesh": "gone.stl"}}, "layout.others.a.mesh"),
        ({"can": {"x": 0, "y": 0}}, "no room for the can"),
    ],
)
def test_a_faulty_added_object_is_refused(others, words):
    with pytest.raises(InputError, match=words):
        started(others=others)


@pytest.fixture(scope="module")
def trough(tmp_path_factory):
    """8 cm wide and 4 cm high, with a bottom and two walls that are 1 cm thick."""
    ends = [((-3, -3, 0), (3, 3, 1)), ((-4, -3, 0), (-3, 3, 4)), ((3, -3, 0), (4, 3, 4))]
    path = tmp_path_factory.mktemp("meshes") / "trough.stl"
    trimesh.util.concatenate([trimesh.creation.box(bounds=each) for each in ends]).export(path)
    return {"mesh": str(path), "scale": 0.01, "sizes": [0.5, 1.5]}


@each_engine
def test_a_mesh_is_hollow_at_every_size(backend, trough):
    task = find_task("cube-lift", Layout.parse({"objects": {"cube": trough}}))
    props = task.props[0], Prop("die", (box((0.01,) * 3),), 0.02)
    physics, scales = find_backend(backend)(task.robot_model, props, 2, 1), np.array([0.75, 1.5])
    poses = from_xyz_rpy([[(0.3, 0.3, 0.02 * s), (0.3, 0.3, 0.01 * s + 0.01)] for s in scales])
    home = np.tile(task.robot_model.home, (2, 1))
    physics.reset(np.arange(2), home, poses, np.c_[scales, (1, 1)], np.zeros((2, 2)))
    physics.run(np.tile(home[:, None], (1, 25, 1)))
    heights = physics.props()[0][..., 2, 3]
    np.testing.assert_allclose(heights, np.c_[0.02 * scales, 0.01 * scales + 0.005], atol=0.002)


def test_a_meshs_pieces_are_found_once_and_a_convex_one_is_whole(monkeypatch):
    block, calls = trimesh.creation.box((0.02, 0.03, 0.04)), []
    monkeypatch.setattr(convex, "_decomposed", lambda c: calls.append(c) or [block.vertices] * 2)
    (whole,) = convex.convex_decomposition(block.triangles, "block")
    np.testing.assert_allclose(whole.half_size, (0.01, 0.015, 0.02), atol=1e-4)
    two = np.vstack([block.triangles, block.triangles + 0.05])
    assert [len(convex.convex_decomposition(two, "blocks")) for _ in range(2)] == [2, 2]
    assert len(calls) == 1
