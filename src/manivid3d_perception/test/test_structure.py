"""The support among other planes, and connected parts."""

import json

import numpy as np
import pytest
from scipy import ndimage

from manivid3d_core.transforms import apply, from_xyz_rpy
from manivid3d_description.model import box, cylinder, find_robot
from manivid3d_description.render import pinhole, render_depth
from manivid3d_description.solids import Figure
from manivid3d_perception.frames import deproject
from manivid3d_perception.preprocess import PreprocessSettings, segment
from manivid3d_perception.readers import read_cloud
from manivid3d_perception.stages.clusters import clusters
from manivid3d_sim.sensors.views import View

TABLE, MUG = box((0.7, 0.9, 0.04), (0.3, 0, -0.02)), cylinder(0.04, 0.1, (0.45, 0.25, 0.05))
WALL = box((0.1, 9, 5), (-0.1, 0, 0))
LAPTOP = (
    box((0.24, 0.36, 0.015), (0.35, 0, 0.008)),
    box((0.01, 0.36, 0.26), (0.19, 0, 0.13), (0, -0.3, 0)),
)
ROOMS = {  # the shapes, the camera's elevation and its distance
    "a wall": ([TABLE, MUG, WALL], 0.3, 1.2),
    "the floor": ([TABLE, MUG], 1.0, 1.5),
    "a laptop's lid": ([TABLE, MUG, *LAPTOP], 0.2, 0.3),
    "a box's top": ([TABLE, MUG, box((0.36, 0.42, 0.12), (0.3, 0, 0.06))], 1.0, 0.5),
}


def look(shapes, elevation, distance, roll=0.0):
    pose = View(0.1, elevation, 0, distance).base_from_camera(find_robot("airbot-play"))
    pose, lens = pose @ from_xyz_rpy((0, 0, 0), (0, 0, roll)), pinhole(320, 240, 0.96)
    solids = Figure([shapes]).place(np.eye(4)[None])
    depth = render_depth(solids, pose, lens, np.empty((240, 320), np.float32), -0.45)
    return deproject(
        depth + np.random.default_rng(0).normal(0, 0.002, depth.shape) * (depth > 0), lens
    ), pose


@pytest.mark.parametrize("larger", ROOMS)
def test_the_table_is_the_support_although_another_plane_is_larger(larger):
    (cloud, pose), rng = look(*ROOMS[larger]), np.random.default_rng(0)
    assert segment(cloud, PreprocessSettings(planes=1), rng).plane != pytest.approx(
        pose[2], abs=0.05
    )
    # The laptop's base is thinner than the plane's threshold, and tilts it by 3°.
    slack = 0.05 if larger == "a laptop's lid" else 0.01
    assert segment(cloud, PreprocessSettings(), rng).plane == pytest.approx(pose[2], abs=slack)


@pytest.mark.parametrize("roll", [np.pi / 2, np.pi])
def test_a_camera_on_its_side_or_upside_down_tells_the_table_from_the_floor(roll):
    cloud, pose = look(*ROOMS["the floor"], roll)
    plane = segment(cloud, PreprocessSettings(), np.random.default_rng(0)).plane
    assert plane == pytest.approx(pose[2], abs=0.01)


def test_backdrops_go_and_a_lid_stays():
    cloud, pose = look([TABLE, WALL, *LAPTOP], 0.35, 0.7)
    left = apply(
        pose, segment(cloud, PreprocessSettings(backdrops=True), np.random.default_rng(0)).dense
    )
    assert (left[:, 0] < -0.04).mean() < 0.01
    assert (left[:, 2] > 0.1).sum() > 4000


def test_the_bench_is_the_support_in_the_real_frames(reference_data):
    folder = reference_data / "depth" / "xarm"
    up = np.array(json.loads((folder / "reference.json").read_text())["base_from_camera"])[2, :3]
    paths = sorted(folder.glob("*.png"))
    assert len(paths) >= 3
    for path in paths:
        cloud = read_cloud(path, folder / "camera_info.yaml")
        for seed in range(3):
            assert (
                segment(cloud, PreprocessSettings(), np.random.default_rng(seed)).plane[:3] @ up
                > 0.97
            )


@pytest.mark.parametrize("seed", range(4))
def test_clusters_are_scipys_connected_components(seed):
    grid = np.random.default_rng(seed).random((12, 9, 7)) < 0.08
    grid[0, 0, 0] = True
    cells = np.array(np.nonzero(grid))
    labels, count = clusters(np.ascontiguousarray(cells * 0.0101, np.float32), 0.01)
    expected, number = ndimage.label(grid, np.ones((3, 3, 3)))
    assert count == number == len(set(zip(labels, expected[grid], strict=True)))
