"""The audit's searches for neighbours, against SciPy's tree."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from manivid3d_perception.pose.checks.matching import nearest, seen_through


@pytest.mark.parametrize("spread", [(1, 1, 1), (1, 0, 1), (0.01, 5, 0)])
@pytest.mark.parametrize("count", [1, 7, 2000])
def test_the_nearest_point_is_found_wherever_the_queries_lie(spread, count):
    rng = np.random.default_rng(count)
    points = (rng.normal(size=(count, 3)) * spread).astype(np.float32)
    queries = rng.normal(0, 2, (300, 3)).astype(np.float32)
    found = points[nearest(queries.T.copy(), points.T.copy())]
    gaps = KDTree(points).query(queries)[0]
    np.testing.assert_allclose(np.linalg.norm(found - queries, axis=1), gaps, rtol=1e-3)


def test_a_point_sticks_out_by_its_distance_to_the_rays_that_did_not_pass_it():
    rng, spacing = np.random.default_rng(0), 0.03
    rays = rng.uniform(0, 1, (3, 1500)).astype(np.float32)
    rays[2] = np.where(rays[0] > 0.5, 2, 1)
    model = (rng.uniform(-0.1, 1.1, (3, 400)) * [[1], [1], [0]] + [[0], [0], [1]]).astype("f4")
    apart, ray = KDTree(rays[:2].T).query(model[:2].T)
    to_stopped = KDTree(rays[:2, rays[2] == 1].T).query(model[:2].T)[0]
    passed = (apart < spacing) & (rays[2, ray] == 2)
    expected = passed * (to_stopped - spacing / 2).clip(min=0)
    np.testing.assert_allclose(seen_through(model, rays, spacing, 0.1)[0], expected, atol=1e-3)
