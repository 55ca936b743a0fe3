"""The simulated depth camera on a GPU, for a batch of worlds."""

import torch
from torch import Tensor

from manivid3d_core.arrays import Array
from manivid3d_core.cuda import upload
from manivid3d_description.cuda.render import render_depth
from manivid3d_description.cuda.solids import CudaSolids
from manivid3d_description.solids import Solids
from manivid3d_sim.sensors.depth import DepthSensor


def capture(
    sensor: DepthSensor,
    solids: Solids,
    base_from_camera: Array,
    device: torch.device,
    generator: torch.Generator,
) -> Tensor:
    """(B, C, H, W) float32 metres, with 0 for no return, of B worlds from (B, C, 4, 4) poses."""
    on_card, poses = CudaSolids.upload(solids, device), upload(base_from_camera, device)
    depth = render_depth(on_card, poses, sensor.intrinsics, sensor.shape, floor=0.0)
    return add_noise(depth, sensor.noise, generator)


def add_noise(depth: Tensor, sigma: float, generator: torch.Generator) -> Tensor:
    """In place, Gaussian noise of `sigma` metres on each pixel that has a return."""
    noise = torch.randn(depth.shape, generator=generator, device=depth.device)
    return depth.addcmul_(noise, depth.sign(), value=sigma)
