"""The measuring code, on models whose differences are known."""

from dataclasses import replace

import numpy as np
import pytest

from manivid3d_description.comparison import VisualModel, frame_errors, surface_gaps
from manivid3d_description.model import Link, box, cylinder, find_robot, sphere

ROBOT = find_robot("airbot-play")


def solid(shape):
    return replace(ROBOT, links=(Link("base", visuals=(shape,)),))


@pytest.mark.parametrize(
    "make",
    [sphere, lambda r: cylinder(r, 2 * r, rpy=(1, 0, 0)), lambda r: box((2 * r, 2 * r, 2 * r))],
    ids=["sphere", "cylinder", "box"],
)
def test_a_shape_grown_by_3_mm_is_3_mm_away(make):
    small, large = solid(make(0.1)), solid(make(0.103))
    for ours, maker, outside in ((small, large, 0.003), (large, small, 0.0)):
        gaps = surface_gaps(ours, VisualModel.from_robot(maker), poses=1, rays=5000)
        assert {way: found.distances.mean() for way, found in gaps.items()} == pytest.approx(
            {"maker_to_ours": 0.003, "ours_to_maker": 0.003, "maker_outside_ours": outside},
            abs=1e-4,
        )


def test_a_misplaced_joint_moves_every_link_after_it():
    base, first, *rest = ROBOT.links
    x, y, z = first.joint.xyz
    raised = replace(first, joint=replace(first.joint, xyz=(x, y, z + 0.002)))
    wrong = replace(ROBOT, links=(base, raised, *rest))
    distances, angles = frame_errors(wrong, VisualModel.from_robot(ROBOT), poses=5)
    np.testing.assert_allclose(distances[:, 0], 0)
    np.testing.assert_allclose(distances[:, 1:], 0.002)
    assert angles.max() < 1e-6
