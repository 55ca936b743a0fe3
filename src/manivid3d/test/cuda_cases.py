"""The CUDA kernels against the CPU's. test_cuda.py runs this in the simulator, and on any GPU."""

import json
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
import torch

from manivid3d.bench.cuda import check, describe
from manivid3d.bench.cuda.trial import Trial
from manivid3d_core import cuda
from manivid3d_core.errors import InputError
from manivid3d_description import render
from manivid3d_description.cuda.render import render_depth
from manivid3d_description.cuda.solids import CudaSolids
from manivid3d_description.model import Shape
from manivid3d_description.solids import Figure
from manivid3d_perception import frames, preprocess
from manivid3d_perception.cuda import outliers, plane, sampling
from manivid3d_perception.cuda.clouds import Clouds, deproject
from manivid3d_perception.cuda.preprocess import segment, summarise
from manivid3d_perception.pose.aligner import AlignSettings
from manivid3d_perception.stages import outliers as cpu_outliers
from manivid3d_perception.stages import sampling as cpu_sampling
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_perception.viewnet.network import ViewNetSettings
from manivid3d_policy.settings import LossSettings, TrainSettings
from manivid3d_sim.sensors.cuda import add_noise
from manivid3d_sim.training.cameras import Cameras
from manivid3d_sim.training.collector import _cameras_for
from manivid3d_sim.training.cuda_cameras import CudaCameras

CARD = cuda.find_card()
SIZE = 37 if cuda.SIMULATED else 40_001  # more than a launch has threads for, and odd
SETTINGS = preprocess.PreprocessSettings(neighbours=5, points=6, plane_iterations=80)


def generator():
    return torch.Generator(CARD).manual_seed(0)


def batch(*clouds):
    xyz = np.zeros((len(clouds), 3, max(map(len, clouds)) + 2))
    for padded, cloud in zip(xyz, clouds, strict=True):
        padded[:, : len(cloud)] = cloud.T
    return Clouds(cuda.upload(xyz, CARD), cuda.upload([*map(len, clouds)], CARD, np.int32))


def blob(count, seed=0):
    return np.random.default_rng(seed).normal((0, 0, 1), 0.1, (count, 3)).astype(np.float32)


def test_the_check_passes_and_times_only_a_gpu():
    result = json.loads(json.dumps(check(seconds=0)))
    assert result["agrees"], describe(result)
    assert ("env" in result) == ("milliseconds" in result) == (not cuda.SIMULATED)
    assert "DIFFERS" not in describe(result)


def test_each_camera_sees_its_own_world_without_a_floor():
    rng, lens = np.random.default_rng(0), render.pinhole(11, 9, 0.5)
    balls = [Shape("sphere", (0.06,) * 3, tuple(rng.uniform(-0.2, 0.2, 3))) for _ in range(18)]
    bodies, cameras = np.tile(np.eye(4), (2, 1, 1, 1)), np.tile(np.eye(4), (2, 2, 1, 1))
    bodies[:, 0, 2, 3], cameras[:, 1, 0, 3], cameras[1, 0, 2, 3] = (0.8, 1.1), 0.1, 2.0
    solids = Figure([balls]).place(bodies)
    ours = render_depth(CudaSolids.upload(solids, CARD), cuda.upload(cameras, CARD), lens, (9, 11))
    for index in np.ndindex(2, 2):
        image = np.empty((9, 11), np.float32)
        render.render_depth(solids.world(index[0]), cameras[index], lens, image)
        assert image.any() == (index != (1, 0))  # that camera has the balls behind it
        np.testing.assert_allclose(ours[index].cpu(), image, atol=1e-4)


def test_noise_leaves_holes_empty():
    depth = add_noise(cuda.upload([[0.0, 1.0]] * 9, CARD), 0.002, generator())
    assert not depth[:, 0].any() and 0 < depth[:, 1].std() < 0.01


def test_selection_keeps_order_and_thins_evenly():
    points = np.arange(3.0 * SIZE).reshape(-1, 3)
    clouds, keep = batch(points, points, points), np.zeros((3, SIZE + 2), bool)
    keep[0, 1:SIZE:2], keep[1, [0, SIZE - 1]] = True, True
    mask = cuda.upload(keep, CARD, bool)
    for cloud, row in zip(clouds.select(mask).download(), keep, strict=True):
        np.testing.assert_array_equal(cloud, points[row[:SIZE]])
    thinned = clouds.select(mask, cuda.upload([0, 0.5, 1], CARD))
    kept, runs = points[1::2], np.arange(4) * (SIZE // 2) // 3
    np.testing.assert_array_equal(thinned.download()[0], kept[[0, sum(runs[1:3]) // 2, -1]])
    assert thinned.counts.tolist() == [3, 2, 0]
    assert not thinned.xyz[1, :, 2:].any() and not thinned.xyz[2].any()


def test_cropping_drops_what_is_no_depth():
    depth = cuda.upload([[[0, np.nan, np.inf, -1, 2.5, 2, 0.5]]], CARD)
    mask = plane.in_range(deproject(depth, render.pinhole(7, 1, 0.1)), 2)
    assert mask.tolist() == [[False] * 5 + [True] * 2]


def test_a_plane_among_clutter_takes_more_samples_and_a_line_is_none():
    table, line = blob(14, 1), blob(20, 2) * (1, 0.01, 0) + (0, 0, 1)
    table[:, 2] = 1 + 0.75 * table[:, 0]
    clouds = batch(np.concatenate([blob(56) - (0, 0, 0.5), table]), line, table[:9], table[:0])
    planes, roughness = plane.fit_plane(clouds, 0.002, 1500, generator())
    none = [0, 0, 0, plane.NO_PLANE]
    np.testing.assert_allclose(planes.cpu(), [[0.6, 0, -0.8, 0.8], none, none, none], atol=1e-4)
    np.testing.assert_allclose(roughness.cpu(), 0, atol=1e-5)


def test_neighbours_of_ragged_clouds():
    clouds = [blob(SIZE), blob(4), blob(1), blob(0), blob(3).repeat(4, 0)]
    on_card = batch(*clouds)
    means = outliers.mean_neighbour_distance(on_card, 6).cpu().numpy()
    for i, xyz in enumerate(map(frames.columns, clouds)):
        count = xyz.shape[1]
        assert not means[i, count:].any()
        if count:
            expected = cpu_outliers.mean_neighbour_distance(xyz, 6)
            np.testing.assert_allclose(means[i, :count], expected, atol=1e-5)


def test_samples_and_boxes_of_ragged_clouds():
    clouds, first = [blob(SIZE), blob(4), blob(1), blob(0), blob(3).repeat(4, 0)], [9, 3, 0, 0, 5]
    on_card = batch(*clouds)
    samples = sampling.farthest_points(on_card, 7, cuda.upload(first, CARD, np.int32)).download()
    boxes = np.column_stack([part.cpu() for part in sampling.percentile_box(on_card, 5)])
    assert [len(sample) for sample in samples] == [7, 4, 1, 0, 3]
    for i, xyz in enumerate(map(frames.columns, clouds)):
        expected = clouds[i][cpu_sampling.farthest_points(xyz, 7, first[i])]
        np.testing.assert_array_equal(samples[i], expected)
        box = np.append(*cpu_sampling.percentile_box(xyz, 5))
        np.testing.assert_allclose(boxes[i], box, atol=1e-6)


def test_sampling_with_the_block_that_a_gpu_gets(monkeypatch):
    for module in (cuda, sampling):
        monkeypatch.setattr(module, "THREADS", 256)
    cloud = blob(300)
    expected = cloud[cpu_sampling.farthest_points(frames.columns(cloud), 3)]
    np.testing.assert_array_equal(sampling.farthest_points(batch(cloud), 3).download()[0], expected)


def test_both_steps_match_and_an_empty_frame_gives_nothing():
    table = blob(50, 1) * (1, 1, 0) + (0, 0, 1.5)
    cloud = np.concatenate([table, blob(20), table[:3] - (0, 0, 0.01), [(0.9, 0.9, 0.5)]])
    seen = segment(batch(cloud, cloud[:0]), SETTINGS, generator())
    (ours, empty), rng = seen.download(), np.random.default_rng(0)
    theirs = preprocess.segment(cloud, SETTINGS, rng)
    np.testing.assert_array_equal(ours.dense, theirs.dense)
    np.testing.assert_allclose(ours.plane, theirs.plane, atol=1e-5)
    np.testing.assert_allclose(ours.field_of_view, theirs.field_of_view, atol=1e-6)
    summary, nothing = summarise(seen, SETTINGS, generator()).download()
    expected = preprocess.summarise(theirs, SETTINGS, rng)
    np.testing.assert_allclose(summary.centre, expected.centre, atol=1e-6)
    assert summary.scale == pytest.approx(expected.scale, abs=1e-6)
    gaps = np.linalg.norm(summary.metric[:, None] - blob(20), axis=2)
    assert gaps.min(1).max() < 1e-6 and len(set(gaps.argmin(1))) == SETTINGS.points
    assert (empty.plane, len(empty.dense), len(nothing.sample), nothing.scale) == (None, 0, 0, 1)


def test_cameras_on_the_card_see_what_the_cpus_see():
    trial = Trial(2, "mujoco", CARD, tiny=cuda.SIMULATED)
    sim = trial.sim
    sim.sensor.noise = 0.0
    settings = TrainSettings(
        worlds=2,
        threads=1,
        device="cuda",
        scene="clean",
        preprocess=trial.settings.model_copy(update={"points": 3, "plane_iterations": 16}),
        align=AlignSettings(points=4, pose="true"),  # A tiny image is too little for ViewNet.
        losses=LossSettings(worlds=0.5),
    )
    viewnet = PoseEstimator(sim.robot, ViewNetSettings())
    kinds = [_cameras_for(settings.updated({"device": device})) for device in ("cuda:0", "cpu")]
    assert kinds == [CudaCameras, Cameras]
    ours, theirs = (kind(sim, viewnet, settings).look() for kind in kinds)
    assert [len(row) for row in ours] == [2, 1]
    for percept, truth in zip(chain(*ours), chain(*theirs), strict=True):
        assert len(percept.scene.points) == 4
        np.testing.assert_allclose(percept.scene.points, truth.scene.points, atol=1e-4)


def test_tensors_that_a_kernel_would_overrun_are_refused():
    clouds = batch(blob(4))
    with pytest.raises(InputError, match=r"mask must be torch.bool of shape \(1, 6\)"):
        clouds.select(clouds.filled[:, :4])
    with pytest.raises(InputError, match=r"not torch\.float64"):
        replace(clouds, xyz=clouds.xyz.double())
    with pytest.raises(InputError, match="from 1 to 256"):
        outliers.mean_neighbour_distance(clouds, 257)
    with pytest.raises(InputError, match=r"must be on one .* device"):
        outliers.mean_neighbour_distance(replace(clouds, counts=clouds.counts.to("meta")), 3)
    with pytest.raises(InputError, match="at most 65,535"):
        plane.in_range(deproject(torch.ones((65_536, 1, 1), device=CARD), np.eye(3)), 2)
    with pytest.raises(InputError, match="worlds must be"):
        check(0)
