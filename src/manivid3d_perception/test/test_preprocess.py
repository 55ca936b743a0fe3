"""The whole of preprocessing, on simulated frames, real frames and degenerate clouds."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from manivid3d.bench.open3d_stages import filter_and_sample
from manivid3d.bench.scenes import observations
from manivid3d_core.errors import InputError
from manivid3d_perception.frames import deproject
from manivid3d_perception.preprocess import PreprocessSettings, run_stages, segment, summarise
from manivid3d_perception.readers import read_cloud

SETTINGS = PreprocessSettings()
MUG, CARTON = "table_scene_mug_stereo_textured.pcd", "milk_cartoon_all_small_clorox.pcd"
GRID = np.stack(np.meshgrid(np.linspace(-1, 1, 200), np.linspace(-1, 1, 200), 1.0), -1).reshape(
    -1, 3
)
RANDOM = np.random.default_rng(0).random((40_000, 3))

DEGENERATE = {  # a cloud, whether it has a plane, and the size of its sample
    "empty": (np.empty((0, 3)), False, 0),
    "one point": ([[0, 0, 1]], False, 1),
    "tiny": (RANDOM[:5], False, 5),
    "all NaN": (GRID * np.nan, False, 0),
    "all zero": (GRID * 0, False, 0),
    "all infinite": (np.full((100, 3), np.inf), False, 0),
    "some infinite": (np.where(np.eye(9, 3), [np.inf, -np.inf, np.inf], RANDOM[:9]), False, 6),
    "huge": (GRID * [1e30, 1e30, 1], False, 0),
    "behind": (-GRID, False, 0),
    "beyond the crop": (3 * GRID, False, 0),
    "all plane": (GRID, True, 0),
    "collinear": (np.outer(RANDOM[:, 0], [0.3, 0.2, 1]), False, 1024),
    "all identical": (np.ones((40_000, 3)), False, 1),
    "a few thousand identical": (np.ones((3000, 3)), False, 1),
    "a fog, and one point far aside": (np.vstack([RANDOM, [900, 0, 1]]), False, 1024),
}


@pytest.fixture(scope="module")
def simulated():
    frames = observations(8) + observations(4, 640, 480)
    return [deproject(frame["depth"], frame["intrinsics"]) for frame in frames]


@pytest.fixture(scope="module")
def real(reference_data):
    clouds = {}
    for path in sorted(reference_data.glob("depth/*/*.p[cn][dg]")):
        scale = 1e-4 if path.parent.name == "shelf" else None
        clouds[path.name] = read_cloud(path, next(path.parent.glob("*.yaml"), None), scale)
    assert len(clouds) >= 7
    return clouds


def coverage(cloud, sizes):
    """For each size, our sample's radius over Open3D's, on the points that Open3D keeps.

    Both sides remove the same plane, as two runs of RANSAC differ about the points at its edge.
    """
    o3d = pytest.importorskip("open3d", reason="needs manivid3d[open3d]")
    stages = run_stages(cloud, SETTINGS)
    plane = stages.segmented.plane
    raised = stages.cropped[np.abs(stages.cropped @ plane[:3] + plane[3]) > 0.02]
    raised = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(raised.astype(np.float64)))
    for size in sizes:
        settings = PreprocessSettings(points=size)
        kept, theirs, _ = filter_and_sample(raised, settings)
        ours = run_stages(cloud, settings).summary.metric
        yield KDTree(ours).query(kept)[0].max() / KDTree(theirs).query(kept)[0].max()


def test_shortcuts_keep_coverage_on_simulated_frames(simulated):
    assert max(ratio for cloud in simulated for ratio in coverage(cloud, [256, 1024])) <= 1.25


def test_shortcuts_keep_coverage_on_real_frames(real):
    names = MUG, "depth_0.png", "depth_04.png"  # One of each camera, since Open3D takes seconds.
    ratios = {name: max(coverage(real[name], [1024])) for name in names}
    assert max(ratios.values()) <= 1.25, ratios


def test_every_real_frame_gives_a_full_sample_of_its_own_points(real):
    for cloud in real.values():
        stages = run_stages(cloud, SETTINGS)
        assert stages.points_in == np.count_nonzero(cloud[:, 2] > 0)
        assert len(stages.segmented.dense) <= SETTINGS.max_dense
        assert stages.summary.sample.shape == (1024, 3)
        assert KDTree(stages.filtered).query(stages.summary.metric)[0].max() < 1e-6


@pytest.mark.parametrize(
    ("name", "support", "standing"),
    [  # (row, column) pixels of the 640×480 clouds, model-labelled from their colour pictures
        (MUG, [(250, 560), (440, 580), (430, 300)], [(320, 385)]),
        (
            CARTON,
            [(400, 320), (250, 60), (300, 560), (140, 360)],
            [(230, 140), (150, 280), (170, 450)],
        ),
    ],
)
def test_the_support_is_the_table_or_the_carpet(real, name, support, standing):
    image = real[name].reshape(480, 640, 3)
    for seed in range(3):
        plane = segment(real[name], SETTINGS, np.random.default_rng(seed)).plane
        height = image @ plane[:3] + plane[3]
        assert np.linalg.norm(plane[:3]) == pytest.approx(1)
        assert all(abs(height[pixel]) < 0.01 for pixel in support)
        assert all(height[pixel] > 0.03 for pixel in standing)


def test_each_stage_keeps_a_part_of_the_one_before(simulated):
    stages = run_stages(simulated[1], SETTINGS)
    clouds = stages.cropped, stages.segmented.dense, stages.off_plane, stages.filtered
    sets = [set(map(tuple, cloud.tolist())) for cloud in clouds]
    assert sets[0] > sets[1] > sets[2] > sets[3]
    assert stages.cropped[:, 2].max() <= 2
    plane = stages.segmented.plane
    assert np.abs(stages.off_plane @ plane[:3] + plane[3]).min() > 0.02 - 1e-6
    low, high = np.percentile(stages.normalised, [5, 95], axis=0)
    np.testing.assert_allclose([*(low + high), (high - low).max()], [0, 0, 0, 2], atol=1e-4)


def test_thinning_keeps_the_centre_and_the_scale(simulated):
    cloud = simulated[-2]
    whole = run_stages(cloud, PreprocessSettings(points=4096, max_dense=200_000))
    thinned = run_stages(cloud, PreprocessSettings(points=256, max_dense=12_000))
    assert len(thinned.off_plane) < len(thinned.segmented.dense) < len(whole.off_plane) / 2
    np.testing.assert_allclose(thinned.summary.centre, whole.summary.centre, atol=0.005)
    assert thinned.summary.scale == pytest.approx(whole.summary.scale, rel=0.03)


@pytest.mark.parametrize("frame", [1, -2])
def test_flying_pixels_stay_out_of_the_sample(simulated, frame):
    cloud, rng = simulated[frame].copy(), np.random.default_rng(0)
    surfaces = KDTree(run_stages(cloud, SETTINGS).segmented.dense)
    cloud[rng.choice(len(cloud), 60)] *= rng.uniform(0.3, 0.8, (60, 1))
    flying = [
        np.count_nonzero(surfaces.query(run_stages(cloud, settings).summary.metric)[0] > 0.02)
        for settings in (SETTINGS, PreprocessSettings(outlier_group=1))
    ]
    assert flying[0] <= flying[1] + 1 <= 6


def test_the_seed_and_the_points_alone_decide_the_result(simulated):
    cloud, rng = simulated[-2], np.random.default_rng(3)
    sample = summarise(segment(cloud, SETTINGS, rng), SETTINGS, rng).sample
    for same in (cloud, np.ascontiguousarray(cloud), cloud.astype(np.float64)):
        np.testing.assert_array_equal(run_stages(same, SETTINGS, 3).summary.sample, sample)
    assert not np.array_equal(run_stages(cloud, SETTINGS, 4).summary.sample, sample)


def test_a_shuffled_cloud_gives_much_the_same(simulated):
    cloud = simulated[-2]
    ordered = run_stages(cloud, SETTINGS)
    shuffled = run_stages(np.random.default_rng(0).permutation(cloud), SETTINGS)
    np.testing.assert_allclose(shuffled.segmented.plane, ordered.segmented.plane, atol=2e-3)
    assert KDTree(shuffled.summary.metric).query(ordered.summary.metric)[0].max() < 0.02


@pytest.mark.parametrize("name", DEGENERATE)
def test_a_degenerate_cloud_gives_a_result(name):
    cloud, has_plane, size = DEGENERATE[name]
    stages = run_stages(cloud, SETTINGS)
    summary = stages.summary
    assert (stages.segmented.plane is not None, summary.sample.shape) == (has_plane, (size, 3))
    assert np.isfinite([*summary.sample.ravel(), *summary.centre, 1 / summary.scale]).all()


@pytest.mark.parametrize(
    "extreme",
    [
        {"points": 1, "max_dense": 64, "neighbours": 256, "percentile": 49.9},
        {"points": 65_536, "neighbours": 2, "outlier_group": 16, "std_ratio": 1e-9},
        {"plane_iterations": 1, "plane_threshold": 1e-9, "max_depth": 100},
    ],
)
def test_extreme_settings_give_a_result(simulated, extreme):
    settings = PreprocessSettings(**extreme)
    assert 0 < len(run_stages(simulated[1], settings).summary.sample) <= settings.points


def test_a_cloud_of_the_wrong_shape_is_named():
    with pytest.raises(InputError, match=r"the cloud must have shape \(N, 3\), not \(5, 4\)"):
        run_stages(np.ones((5, 4)), SETTINGS)
