import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from manivid3d_core.transforms import apply
from manivid3d_perception.pooling import ball_max, cloud_max
from manivid3d_perception.viewnet.estimator import level_from_camera
from manivid3d_perception.viewnet.loss import chamfer, viewnet_loss
from manivid3d_perception.viewnet.network import ViewNet, ViewNetSettings


def equation_8(a, b):
    squares = cdist(a, b, "sqeuclidean")
    return squares.min(1).mean() + squares.min(0).mean()


@pytest.mark.parametrize("seed", range(3))
def test_the_loss_is_equations_7_and_8(seed):
    rng = np.random.default_rng(seed)
    warped, world, reference = (rng.normal(size=(2, n, 3)) for n in (37, 37, 50))
    wanted = [
        (np.square(a - b).sum(1).mean() + equation_8(a, c)) / 2
        for a, b, c in zip(warped, world, reference, strict=True)
    ]
    loss = viewnet_loss(*map(torch.tensor, (warped, world, reference)))
    assert loss.tolist() == pytest.approx(wanted)


def test_the_chamfer_gradient_matches_finite_differences():
    torch.manual_seed(0)
    clouds = [torch.randn(1, n, 3, dtype=torch.float64, requires_grad=True) for n in (6, 9)]
    assert torch.autograd.gradcheck(chamfer, clouds)


def test_pooling_and_its_gradient_match_a_masked_maximum():
    torch.manual_seed(0)
    xyz, values = torch.rand(3, 40, 3), torch.randn(3, 40, 11, requires_grad=True)
    outside = (torch.cdist(xyz[:, :10], xyz) > 0.4)[..., None]
    in_balls = values[:, None].masked_fill(outside, -torch.inf).amax(2)
    for ours, truth in (
        (ball_max(xyz, values, 10, 0.4), in_balls),
        (cloud_max(values), values.amax(1)),
    ):
        torch.testing.assert_close(ours, truth)
        slopes = [torch.autograd.grad(pooled.square().sum(), values) for pooled in (ours, truth)]
        torch.testing.assert_close(*slopes)


def test_the_head_gives_a_similarity():
    torch.manual_seed(0)
    points = torch.randn(4, 256, 3)
    found = ViewNet(ViewNetSettings(), context=5)(points, torch.randn(4, 5))
    torch.testing.assert_close(found.rotation @ found.rotation.mT, torch.eye(3).expand(4, 3, 3))
    torch.testing.assert_close(found.rotation.det(), torch.ones(4))
    spans = [cloud.diff(dim=1).norm(dim=-1) for cloud in (found.warp(points), points)]
    torch.testing.assert_close(spans[0], found.scale[:, None] * spans[1])


@pytest.mark.parametrize("normal", [(0, -0.8, -0.6), (0.6, 0, -0.8), (0, 0, -1)])
def test_levelling_turns_distance_from_the_plane_into_height(normal):
    plane, centre = np.array([*normal, 0.9]), np.array([0, 0, 0.7])
    levelling, points = level_from_camera(plane, centre), np.random.default_rng(0).random((9, 3))
    assert np.linalg.det(levelling) == pytest.approx(1)
    assert apply(levelling, points)[:, 2] == pytest.approx(points @ plane[:3] + plane[3])
    assert apply(levelling, centre[None])[0, :2] == pytest.approx([0, 0])
