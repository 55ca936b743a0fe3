import numpy as np
import pytest
import torch

from manivid3d_policy.encoder import Actor
from manivid3d_policy.observation import BODY_SIZE
from manivid3d_policy.settings import NetworkSettings
from manivid3d_policy.single import SingleActor


@pytest.mark.parametrize("seed", range(3))
def test_it_acts_as_pytorch_does(seed):
    torch.manual_seed(seed)
    actor = Actor(NetworkSettings(point_width=8 + seed, features=16, hidden=24))
    for weight in actor.requires_grad_(False).parameters():
        weight += 0.1 * torch.randn_like(weight)
    points, body = 0.05 * torch.randn(1, 20, 3), torch.randn(1, BODY_SIZE)
    ours = SingleActor(actor)(points[0].numpy(), body[0].numpy())
    np.testing.assert_allclose(ours, actor(points, body)[0][0].tanh(), atol=1e-5)
