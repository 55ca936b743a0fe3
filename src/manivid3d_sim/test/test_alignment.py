"""The shipped ViewNet and the refinement, against the simulator's true camera poses."""

from types import SimpleNamespace

import numpy as np
import pytest

from manivid3d_core.transforms import angle_between, apply, from_xyz_rpy, invert
from manivid3d_description.layout import Layout
from manivid3d_description.surface import body_of
from manivid3d_perception.camera import Frame
from manivid3d_perception.frames import deproject
from manivid3d_perception.pipeline import Pipeline
from manivid3d_perception.pose import verdict
from manivid3d_perception.pose.aligner import AlignSettings
from manivid3d_perception.pose.evidence import Evidence, weigh
from manivid3d_perception.pose.registration import Fit
from manivid3d_perception.pose.standing import propose_standing
from manivid3d_perception.pose.verdict import VerdictSettings, judge
from manivid3d_perception.preprocess import PreprocessSettings, preprocess, run_stages
from manivid3d_perception.scene.objects import ObjectKind
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.evaluation.alignment_error import measure_alignment
from manivid3d_sim.sensors.pointing import goal_for, visible_depth
from manivid3d_sim.sensors.views import View
from manivid3d_sim.task import find_task
from manivid3d_sim.training.viewnet_data import occlude

CUBE = (ObjectKind(low=0.035, high=0.045, width=0.064),)


@pytest.fixture(scope="module")
def viewnet():
    return PoseEstimator.find("airbot-play")


def started(scene, worlds, **options):
    sim = BatchSim(find_task("cube-lift"), worlds, scene=scene, **options)
    sim.reset(range(worlds), [np.random.default_rng(world) for world in range(worlds)])
    return sim


@pytest.fixture
def sim():
    return started("clean", 1)


def look(pipeline, sim, world, joint_error=0, depth=None):
    frame = Frame.from_depth(sim.capture(world) if depth is None else depth, sim.intrinsics(world))
    seen = preprocess(frame, PreprocessSettings(points=256, backdrops=True))
    found, scene = pipeline.perceive(seen, sim.state.joints[world] + joint_error)
    points = scene.points if scene else ()
    return SimpleNamespace(
        aligned=found.aligned, base_from_camera=found.base_from_camera, points=points
    )


def covered(sim, percent):
    """The depth image, with something in front of so much of the robot, from the left."""
    depth, columns = sim.capture(0), np.nonzero(visible_depth(sim, 0, ~sim.is_prop))[1]
    depth[:, : int(np.percentile(columns, percent))] = 0.25
    return depth


def align(pipeline, sim, view, joint_error=0):
    sim.move_camera(0, view)
    return look(pipeline, sim, 0, joint_error)


def test_unseen_orbit_views_are_aligned(viewnet):
    result = measure_alignment(viewnet, frames=60, seed=11)
    assert result["viewnet"]["median_mm"] < 10
    assert result["viewnet"]["median_degrees"] < 2.5
    assert result["refined"]["median_mm"] < 1.5
    assert result["refined"]["accepted"] >= 59
    assert result["refined"]["accepted_over_30_mm"] == 0


def test_hard_scenes_are_aligned(viewnet):
    result = measure_alignment(viewnet, frames=40, seed=11, scene="hard")
    assert result["viewnet"]["median_mm"] < 10
    assert result["refined"]["median_mm"] < 5
    assert result["refined"]["accepted"] >= 37
    assert result["refined"]["accepted_over_30_mm"] == 0


def test_a_still_cameras_frames_are_fused(viewnet):
    sim, errors = started("d435", 6), []
    for world, truth in enumerate(sim.base_from_camera[:, 0]):
        pipeline = Pipeline(viewnet, AlignSettings())
        poses = [look(pipeline, sim, world).base_from_camera for _ in range(14)]
        singles = [
            look(Pipeline(viewnet, AlignSettings(), checks=False), sim, world).base_from_camera
            for _ in range(3)
        ]
        errors.append([angle_between(np.array(p), truth).mean() for p in (poses[-3:], singles)])
    fused, single = np.mean(errors, axis=0)
    assert fused < 0.7 * single


def test_in_clutter_the_policy_sees_the_named_cube_alone(viewnet):
    sim, right = started("hard", 16, views="paper"), []
    for world, cube in enumerate(sim.state.props["cube"].position):
        pipeline = Pipeline(viewnet, AlignSettings(kinds=CUBE), checks=False)
        pipeline.reset(**goal_for(sim, world))
        found = [look(pipeline, sim, world) for _ in range(2)][-1]
        if found.aligned:
            gaps = np.linalg.norm(found.points - cube, axis=1)
            right.append(len(gaps) > 0 and gaps.max() < 0.06)
    assert len(right) >= 13
    assert np.mean(right) > 0.9


def test_a_room_without_the_robot_is_refused_and_so_is_a_covered_lens(viewnet):
    sim, rng = started("hard", 4), np.random.default_rng(0)
    pipelines = [Pipeline(viewnet, AlignSettings()) for _ in sim.stages]
    for world, (stage, pipeline) in enumerate(zip(sim.stages, pipelines, strict=True)):
        look(pipeline, sim, world)
        props = sim.solids.world(world).only(sim.is_prop)
        empty = stage.capture(props, sim.base_from_camera[world, 0], rng)
        for depth in (empty, 0 * empty, 0 * empty + 0.05):
            assert not look(pipeline, sim, world, depth=depth).aligned


def test_without_viewnets_help_the_search_finds_the_robot(viewnet, sim, monkeypatch):
    monkeypatch.setattr(viewnet, "guesses", lambda *_: iter(()))
    assert not align(Pipeline(viewnet, AlignSettings(search=0)), sim, View(1.0)).aligned
    found = align(Pipeline(viewnet, AlignSettings()), sim, View(1.0))
    assert found.base_from_camera == pytest.approx(sim.base_from_camera[0, 0], abs=0.01)


def test_a_camera_that_jumps_is_trusted_from_its_second_frame_and_shows_just_the_cube(viewnet, sim):
    pipeline, cube = Pipeline(viewnet, AlignSettings()), sim.state.props["cube"]
    for yaw in (0, 1.6, -1.6):
        assert align(pipeline, sim, View(yaw, roll=0.2)).aligned == (yaw == 0)
        found = align(pipeline, sim, View(yaw, roll=0.2))
        assert found.base_from_camera == pytest.approx(sim.base_from_camera[0, 0], abs=0.01)
        reach = np.abs(apply(invert(cube.base_from_prop[0]), found.points)).max(1)
        assert len(reach) == 32
        assert reach == pytest.approx(0.02 * cube.scale[0], abs=0.008)


@pytest.mark.parametrize("joint", [1, 2])
def test_a_joint_reading_that_is_wrong_is_refused(viewnet, sim, joint):
    error = np.radians(30) * np.eye(7)[joint]
    found = align(Pipeline(viewnet, AlignSettings()), sim, View(1.0), error)
    assert not found.aligned
    assert not len(found.points)


def test_block_occlusion_takes_a_contiguous_20_to_40_percent_of_3_clouds_in_10():
    rng, line = np.random.default_rng(0), np.linspace(0, 1, 200)[:, None] * np.ones(3)
    cut = [left for _ in range(1000) if len(left := occlude(line, rng)) < 200]
    assert len(cut) == pytest.approx(300, abs=45)
    assert all(119 <= len(left) <= 161 for left in cut)
    assert all((np.diff(left[:, 0]) > 0.006).sum() <= 1 for left in cut)


@pytest.mark.parametrize("bump", [0, 0.004, 0.01, 0.02, 0.04, 0.1])
def test_a_bumped_camera_is_never_left_at_its_old_pose(viewnet, sim, bump):
    pipeline = Pipeline(viewnet, AlignSettings())
    align(pipeline, sim, View(0.8))
    found = align(pipeline, sim, View(0.8 + bump, aim_offset=(0, bump / 2, 0)))
    cube = sim.state.props["cube"].position
    seen = apply(found.base_from_camera @ invert(sim.base_from_camera[0, 0]), cube)
    assert np.linalg.norm(seen - cube) < 0.003


def test_a_background_without_depth_does_not_inflate_what_is_seen(sim):
    sim.move_camera(0, View(1.5))
    pose, cloud = sim.base_from_camera[0, 0], deproject(sim.capture(0), sim.intrinsics(0))
    surface, (x, _, z) = body_of(sim.robot).at(sim.state.joints[0]), apply(pose, cloud).T
    hidden = np.where((x > 0.1)[:, None] & (z > 0.01)[:, None], 0.8 * cloud, cloud)  # by a screen
    seen = [
        weigh(surface, run_stages(frame, PreprocessSettings()).segmented, Fit(pose), 0.008).seen
        for frame in (hidden, hidden * (z > 0.01)[:, None])
    ]
    assert 0.3 < seen[0] < 0.7
    assert seen[1] == pytest.approx(seen[0], rel=0.2)


def test_a_robot_that_the_picture_crops_is_accepted_but_not_one_hidden_as_much(sim):
    sim.move_camera(0, View(yaw=1.2, distance=1.2))
    truth, surface = sim.base_from_camera[0, 0], body_of(sim.robot).at(sim.state.joints[0])
    depth, lens = sim.capture(0), sim.intrinsics(0)

    def verdict(image):
        seen = preprocess(Frame.from_depth(image, lens), PreprocessSettings())
        return judge(surface, seen.segmented, Fit(truth), VerdictSettings())

    # The columns that hold a quarter of the robot, which is too little if the rest is hidden.
    width = next(n for n in range(60, 240) if verdict(depth[:, :n]).evidence.seen > 0.25)
    cropped, screened = verdict(depth[:, :width]), depth.copy()
    screened[:, width:] = 0.25
    hidden = verdict(screened)
    assert max(cropped.evidence.seen, hidden.evidence.seen) < 0.35
    assert cropped.evidence.framed < 0.35 < 0.9 < hidden.evidence.framed
    assert not cropped.reason
    assert "of the robot shows" in hidden.reason


def test_the_gap_between_poses_is_that_of_the_shapes_corners(sim):
    surface, first = body_of(sim.robot).at(sim.state.joints[0]), sim.base_from_camera[0, 0]
    first, change = first * [1.02, 1.02, 1.02, 1], from_xyz_rpy((0.01, 0, 0.02), (0.1, 0, 2))
    signs, gaps = 2 * np.indices((2, 2, 2)).reshape(3, 8).T - 1, []
    for pose, half in zip(surface.solids.world_from_solid, surface.solids.half_sizes, strict=True):
        shifts = apply(change - np.eye(4), apply(pose, signs * half))
        gaps.append(np.sqrt(np.square(shifts).sum(1).mean()))
    assert Fit(first).gap(Fit(change @ first), surface) == pytest.approx(np.mean(gaps), rel=1e-4)


def test_a_cube_that_is_moved_is_shown_in_its_new_place_at_once(viewnet):
    sim = started("clean", 8, views="reference")
    pipeline, cubes = Pipeline(viewnet, AlignSettings(kinds=CUBE)), sim.state.props["cube"]
    before, after = cubes.position[:, 1].argmin(), cubes.position[:, 1].argmax()
    for world in [before] * 20 + [after] * 2:
        points = look(pipeline, sim, world).points
    assert len(points) == 32
    assert np.linalg.norm(points - cubes.position[after], axis=1).max() < 0.05


@pytest.mark.parametrize(("yaw", "table"), [(0.0, 0.0), (2.2, 0.0), (-1.2, -0.04)])
def test_single_points_find_a_robot_that_stands_on_the_table(yaw, table):
    task = find_task("cube-lift", Layout.parse({"table": {"height": table}}))
    sim = BatchSim(task, 1, scene="l515+room")
    sim.reset([0], [np.random.default_rng(3)])
    sim.move_camera(0, View(yaw))
    frame = Frame.from_depth(sim.capture(0), sim.intrinsics(0))
    seen = preprocess(frame, PreprocessSettings(backdrops=True)).segmented
    surface = body_of(sim.robot).at(sim.state.joints[0])
    guesses, truth = propose_standing(surface, seen, table, 3), Fit(sim.base_from_camera[0, 0])
    assert min(truth.gap(Fit(guess), surface) for guess in guesses) < 0.06


def test_a_pose_that_is_also_uncertain_is_no_mere_misfit(sim, monkeypatch):
    monkeypatch.setattr(verdict, "weigh", lambda *_: Evidence(0.9, 0.8, 0.9))
    frame = Frame.from_depth(sim.capture(0), sim.intrinsics(0))
    seen, joints = preprocess(frame, PreprocessSettings()).segmented, sim.state.joints[0]
    surface, pose = body_of(sim.robot).at(joints), sim.base_from_camera[0, 0]
    sure, vague = (judge(surface, seen, Fit(pose, 0.01, m), VerdictSettings()) for m in (0, 0.05))
    assert sure.reason == vague.reason != "" and sure.is_misfit and not vague.is_misfit


@pytest.mark.parametrize(("turn", "is_kept"), [(0.0, True), (0.15, False)])
def test_a_pose_outlasts_a_cover_over_most_of_the_arm_if_the_camera_stays(
    sim, viewnet, turn, is_kept
):
    strict = AlignSettings(min_confidence=0.51)  # It takes no new pose from so little.
    pipeline, fresh = (Pipeline(viewnet, strict, checks=False) for _ in range(2))
    assert align(pipeline, sim, View(1.2)).aligned
    sim.move_camera(0, View(1.2 + turn))
    depth = covered(sim, 76)
    assert not look(fresh, sim, 0, depth=depth).aligned
    assert look(pipeline, sim, 0, depth=depth).aligned == is_kept


@pytest.mark.parametrize("joint", [None, 1, 2])
def test_a_quarter_of_the_arm_gives_a_new_pose_only_if_it_is_flawless(sim, viewnet, joint):
    sim.move_camera(0, View(1.2))
    depth, error = covered(sim, 76), np.zeros(7)
    truth, joints = Fit(sim.base_from_camera[0, 0]), sim.state.joints[0]
    frame = preprocess(Frame.from_depth(depth, sim.intrinsics(0)), PreprocessSettings()).segmented
    surface = body_of(sim.robot).at(joints)
    assert judge(surface, frame, truth, VerdictSettings()).is_scant
    if joint:
        error[joint] = 0.25
    found = look(Pipeline(viewnet, AlignSettings()), sim, 0, error, depth)
    # The shoulder shows. A wrong elbow is behind the cover, where it does the pose no harm.
    assert found.aligned == (joint != 1)
    assert joint == 1 or Fit(found.base_from_camera).gap(truth, surface) < 0.005


@pytest.mark.parametrize("has_robot", [True, False])
def test_slivers_of_the_arm_beside_a_post_give_its_pose_and_the_post_alone_gives_none(
    viewnet, has_robot
):
    episodes = 1, 12, 38  # The post hides four fifths of the arm, and has most of the points.
    sim = BatchSim(find_task("cube-lift"), len(episodes), "paper", scene="occlude-robot")
    sim.reset(range(sim.worlds), [episode_rng(Purpose.EVALUATION, 11, k) for k in episodes])
    for world, (truth, _) in enumerate(sim.base_from_camera):
        shown = sim.seen(world).only(sim.is_prop | has_robot)
        depth = sim.stages[world].capture(shown, truth, np.random.default_rng(0))
        found = look(Pipeline(viewnet, AlignSettings()), sim, world, depth=depth)
        assert found.aligned == has_robot
        surface = body_of(sim.robot).at(sim.state.joints[world])
        assert not has_robot or Fit(found.base_from_camera).gap(Fit(truth), surface) < 0.005
