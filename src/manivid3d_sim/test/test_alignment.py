"""The shipped ViewNet and the refinement, against the simulator's true camera poses."""

import numpy as np
import pytest

from manivid3d_core.transforms import apply, invert
from manivid3d_perception.align import Aligner, AlignSettings
from manivid3d_perception.frames import deproject
from manivid3d_perception.preprocess import PreprocessSettings, run_stages
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_sim.alignment_error import measure_alignment
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.task import find_task
from manivid3d_sim.training.viewnet_data import occlude
from manivid3d_sim.views import View


@pytest.fixture(scope="module")
def viewnet():
    return PoseEstimator.find("airbot-play")


@pytest.fixture
def sim():
    sim = BatchSim(find_task("cube-lift"), 1)
    sim.reset([0], [np.random.default_rng(0)])
    return sim


def align(aligner, sim, view, joint_error=0):
    sim.move_camera(0, view)
    done = run_stages(deproject(sim.capture(0), sim.sensor.intrinsics), PreprocessSettings())
    return aligner.align(done.segmented, done.summary, sim.state.joints[0] + joint_error)


def test_unseen_orbit_views_are_aligned(viewnet):
    result = measure_alignment(viewnet, frames=80, seed=11)
    assert result["viewnet"]["median_mm"] < 10
    assert result["viewnet"]["median_degrees"] < 2.5
    assert result["refined"]["median_mm"] < 1.5
    assert result["refined"]["accepted"] >= 78
    assert result["refined"]["accepted_over_30_mm"] == 0


def test_a_camera_that_jumps_is_found_again_in_one_frame_and_shows_just_the_cube(viewnet, sim):
    aligner, cube = Aligner(viewnet, AlignSettings()), sim.state.props["cube"]
    for yaw in (0, 1.6, -1.6):
        found = align(aligner, sim, View(yaw, roll=0.2))
        assert found.base_from_camera == pytest.approx(sim.base_from_camera[0, 0], abs=0.01)
        reach = np.abs(apply(invert(cube.base_from_prop[0]), found.points)).max(1)
        assert len(reach) == 32
        assert reach == pytest.approx(0.02 * cube.scale[0], abs=0.008)


@pytest.mark.parametrize("joint", [1, 2])
def test_a_joint_reading_that_is_wrong_is_refused(viewnet, sim, joint):
    error = np.radians(30) * np.eye(7)[joint]
    found = align(Aligner(viewnet, AlignSettings()), sim, View(1.0), error)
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
    aligner = Aligner(viewnet, AlignSettings())
    align(aligner, sim, View(0.8))
    found = align(aligner, sim, View(0.8 + bump, aim_offset=(0, bump / 2, 0)))
    cube = sim.state.props["cube"].position
    seen = apply(found.base_from_camera @ invert(sim.base_from_camera[0, 0]), cube)
    assert np.linalg.norm(seen - cube) < 0.003
