"""Signed distances and normals against Open3D's nearest points on finely meshed shapes."""

from dataclasses import replace

import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_description.comparison import VisualModel
from manivid3d_description.distance import signed_distance, surface_normals
from manivid3d_description.meshes import mesh_shape
from manivid3d_description.model import Link, box, cylinder, find_robot, sphere
from manivid3d_description.solids import Figure

SHAPES = (
    box((0.06, 0.1, 0.16), (0.15, 0, 0), (0.3, 0.5, 0.7)),
    cylinder(0.04, 0.12, (0, 0.15, 0.02), (1, 0.2, 0)),
    sphere(0.05, (-0.05, -0.05, 0)),
)


@pytest.mark.parametrize("shapes", [*zip(SHAPES), SHAPES], ids=["box", "cylinder", "sphere", "all"])
def test_distances_and_normals(shapes):
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(shape.xyz, 0.05, (3001, 3)) for shape in shapes])
    robot = replace(find_robot("airbot-play"), links=(Link("base", visuals=shapes),))
    model = VisualModel.from_robot(robot)
    offsets = points - model.surface({}).closest(points)[0]
    true = np.linalg.norm(offsets, axis=1) * np.where(model.contains({}, points), -1, 1)
    assert 0.1 < (true < 0).mean() < 0.9

    solids, xyz = Figure([shapes]).place(np.eye(4)[None]), np.array(points.T, "f4", order="C")
    distances, normals = surface_normals(solids, xyz)
    np.testing.assert_allclose(distances, true, atol=2e-4)
    np.testing.assert_array_equal(signed_distance(solids, xyz), distances)
    cosines = ((offsets.T * normals).sum(axis=0) / true)[np.abs(true) > 0.002]
    assert (np.abs(cosines - 1) < 0.01).mean() > 0.995  # the rest lie where two faces are as near


@pytest.mark.parametrize("measure", [signed_distance, surface_normals])
def test_meshes_are_refused(measure):
    solids = Figure([[mesh_shape(np.eye(3)[None] / 10)]]).place(np.eye(4)[None])
    with pytest.raises(InputError, match="meshes"):
        measure(solids, np.zeros((3, 1), np.float32))
