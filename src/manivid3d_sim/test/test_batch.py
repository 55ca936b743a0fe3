import numpy as np
import pytest

from manivid3d_core.transforms import apply
from manivid3d_description.model import find_robot
from manivid3d_motion.actions import ControlSettings
from manivid3d_perception.frames import deproject
from manivid3d_sim.batch import BatchSim, Camera, Purpose, episode_rng
from manivid3d_sim.sensors.depth import DepthSensor
from manivid3d_sim.sensors.views import VIEWS, View
from manivid3d_sim.task import find_task


def started(episodes, **options):
    control = ControlSettings(step=0.02)
    sim = BatchSim(find_task("cube-lift"), len(episodes), control=control, **options)
    sim.reset(range(sim.worlds), [episode_rng(Purpose.EVALUATION, 0, i) for i in episodes])
    return sim


def repeat(sim, action, steps):
    for _ in range(steps):
        sim.step(np.tile(action, (sim.worlds, 1)))


def grasp(sim):
    for height in [0.06] * 9 + [0] * 6:
        offset = sim.state.props["cube"].position + np.array([0, 0, height]) - sim.state.tool[:, :3]
        sim.step(np.column_stack([offset / 0.02, np.zeros(sim.worlds), np.ones(sim.worlds)]))
    repeat(sim, (0, 0, 0, 0, -1), 4)


def test_a_grasp_is_contact_and_success_needs_half_a_second_8_cm_up():
    sim = started(range(8))
    grasp(sim)
    assert sim.state.props["cube"].touched.all()
    achieved = []
    for height in [0.06] * 12 + [0.12] * 12:
        up = (height + 0.02 - sim.state.tool[:, 2]) / 0.02
        sim.step(np.outer(up, (0, 0, 1, 0, 0)) - (0, 0, 0, 0, 1))
        achieved.append(sim.task.achieved(sim.state))
        assert (sim.success == (np.sum(achieved, axis=0) > 5)).all()
    assert not np.any(achieved[:12])  # held, but only 6 cm up
    assert sim.success.all()
    repeat(sim, (0, 0, 0, 0, 1), 8)
    assert not sim.success.any()
    assert (sim.state.props["cube"].position[:, 2] < 0.04).all()


def test_cubes_vary_as_the_protocol_says_and_rest_at_their_own_size():
    sim = started(range(200))
    repeat(sim, (0, 0, 0, 0, 1), 2)
    cube = sim.state.props["cube"]
    assert np.ptp(cube.position[:, :2], axis=0) == pytest.approx([0.18, 0.24], abs=0.01)
    assert (cube.scale.min(), cube.scale.max()) == pytest.approx((0.875, 1.125), abs=0.01)
    assert cube.position[:, 2] == pytest.approx(0.02 * cube.scale, abs=2e-4)


def test_random_actions_keep_to_the_limits_and_do_not_succeed():
    sim, rng = started(range(16)), np.random.default_rng(0)
    lower, upper = np.array([(d.lower, d.upper) for d in sim.robot.drives.values()]).T
    while not sim.out_of_time.all():
        sim.step(rng.uniform(-3, 3, (16, 5)))
        assert ((sim.state.joints > lower - 0.003) & (sim.state.joints < upper + 0.003)).all()
        assert not sim.success.any()
    assert sim.seconds == pytest.approx(5)


def test_an_episode_is_the_same_in_any_batch_on_any_number_of_threads():
    sims = started([3], threads=1), started([1, 2, 3], threads=2)
    for sim in sims:
        grasp(sim)
    assert np.array_equal(sims[0].render()[0], sims[1].render()[2])


def test_both_cameras_see_the_table_where_it_is_with_2_mm_of_noise():
    exact = started([0], sensor=DepthSensor(noise=0))
    clean, noisy = exact.render()[0], started([0]).render()[0]
    assert clean.shape == (2, 240, 240)
    assert (noisy - clean)[clean > 0].std() == pytest.approx(0.002, rel=0.02)
    for camera in Camera:
        cloud = deproject(clean[camera], exact.sensor.intrinsics)
        heights = apply(exact.base_from_camera[0, camera], cloud[cloud[:, 2] > 0])[:, 2]
        assert np.median(heights) == pytest.approx(0, abs=1e-5)
        assert heights.max() > 0.2


@pytest.mark.parametrize(
    ("name", "yaw", "elevation", "distance", "roll"),
    [("paper", 60, (22.5, 37.5), (0.81, 0.99), 0), ("orbit", 180, (15, 60), (0.63, 1.26), 15)],
)
def test_views_span_the_protocols_ranges(name, yaw, elevation, distance, roll):
    robot, rng = find_robot("airbot-play"), np.random.default_rng(0)
    views = [VIEWS[name].draw(rng) for _ in range(1000)]
    poses = np.array([view.base_from_camera(robot) for view in views])
    aims = np.mean(robot.workspace, axis=0) + np.array([view.aim_offset for view in views])
    back = poses[:, :3, 3] - aims
    length = np.linalg.norm(back, axis=1)
    assert -poses[:, :3, 2] == pytest.approx(back / length[:, None])
    assert (length.min(), length.max()) == pytest.approx(distance, abs=0.005)
    for angles, span in (
        (np.arctan2(back[:, 1], back[:, 0]), (-yaw, yaw)),
        (np.arcsin(back[:, 2] / length), elevation),
        (np.arctan2(poses[:, 2, 0], -poses[:, 2, 1]), (-roll, roll)),
    ):
        assert np.degrees([angles.min(), angles.max()]) == pytest.approx(span, abs=1)
    assert View().base_from_camera(robot)[0, 3] > 1  # the reference camera faces the robot


def test_no_seed_is_shared_between_purposes():
    draws = {episode_rng(p, s, e).random() for p in Purpose for s in range(4) for e in range(4)}
    assert len(draws) == len(Purpose) * 16


@pytest.mark.parametrize("strict", [False, True])
def test_a_strict_hold_must_last_between_steps_too(monkeypatch, strict):
    sim = started([0], strict=strict)
    monkeypatch.setattr(sim.task, "achieved", lambda _: sim.seconds.round(2) != 0.34)
    repeat(sim, (0, 0, 0, 0, 1), 7)
    assert sim.success[0] != strict


@pytest.mark.parametrize("scene", ["clean", "hard"])
def test_looking_gives_the_clouds_of_the_captured_images(scene):
    one, other = (started(range(7), scene=scene) for _ in range(2))
    seen = one.look(lambda _, clouds: [cloud.copy() for cloud in clouds], paired=5)
    assert list(map(len, seen)) == [2] * 5 + [1] * 2
    for world, clouds in enumerate(seen):
        for camera, cloud in enumerate(clouds):
            expected = deproject(other.capture(world, camera), other.intrinsics(world))
            assert np.isclose(cloud, expected, rtol=1e-4, atol=1e-5).all(1).mean() > 0.9999


def test_threads_may_share_the_planning_of_a_large_batch():
    sims = started(range(130), threads=1), started(range(130), threads=2)
    for actions in np.random.default_rng(0).uniform(-1, 1, (3, 130, 5)):
        for sim in sims:
            sim.step(actions)
    np.testing.assert_array_equal(sims[0].state.joints, sims[1].state.joints)
