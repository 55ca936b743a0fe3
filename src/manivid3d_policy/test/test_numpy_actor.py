import numpy as np
import pytest
import torch

from manivid3d_policy.networks.encoder import Actor, Senses
from manivid3d_policy.networks.numpy_actor import NumpyActor
from manivid3d_policy.observation import body_size
from manivid3d_policy.settings import NetworkSettings


@pytest.mark.parametrize(("arms", "slots"), [(1, 1), (1, 2), (2, 1), (2, 4)])
@pytest.mark.parametrize("senses", [Senses(), Senses(origin="middle"), Senses(False, "unknown")])
def test_it_acts_as_pytorch_does(arms, slots, senses):
    torch.manual_seed(0)
    actor = Actor(
        NetworkSettings(point_width=8 + slots, features=16, hidden=24), arms, slots, senses
    )
    for weight in actor.requires_grad_(False).parameters():
        weight += 0.1 * torch.randn_like(weight)
    points, body = 0.05 * torch.randn(1, 20, 3), torch.randn(1, body_size(arms, slots))
    ours = NumpyActor(actor)(points[0].numpy(), body[0].numpy())
    assert ours.shape == (5 * arms,)
    np.testing.assert_allclose(ours, actor(points, body)[0][0].tanh(), atol=1e-5)
