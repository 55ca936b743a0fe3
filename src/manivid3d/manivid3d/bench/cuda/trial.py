"""The worlds that the CUDA kernels are checked and timed on."""

import numpy as np
import torch
from torch import Tensor

from manivid3d.bench.scenes import TASK, RandomActions
from manivid3d_core.transforms import from_xyz_rpy
from manivid3d_description.model import Mesh, Shape
from manivid3d_description.render import pinhole
from manivid3d_description.solids import Figure, Solids
from manivid3d_perception.preprocess import PreprocessSettings
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.sensors.cuda import capture
from manivid3d_sim.sensors.depth import DepthSensor
from manivid3d_sim.task import find_task


class Trial(RandomActions):
    """Cube Lift under random actions, in the paper's setting or `tiny` enough for the simulator."""

    def __init__(self, worlds: int, backend: str, device: torch.device, tiny: bool) -> None:
        sensor, self.settings = DepthSensor(), PreprocessSettings()
        if tiny:  # zoomed in, so that the cube still has enough pixels
            sensor = DepthSensor(29, 35)
            sensor.intrinsics = pinhole(29, 35, np.radians(20))
            self.settings = PreprocessSettings(neighbours=8, points=12, plane_iterations=36)
        super().__init__(BatchSim(find_task(TASK), worlds, "paper", sensor=sensor, backend=backend))
        self.device = device
        self.generator = torch.Generator(device if device.type == "cuda" else "cpu").manual_seed(0)
        self.step(3)

    def capture(self) -> Tensor:
        """(2B, H, W): each world's two noisy images, on the card."""
        sim = self.sim
        depth = capture(sim.sensor, sim.solids, sim.base_from_camera, self.device, self.generator)
        return depth.flatten(0, 1)

    def oddities(self) -> Solids:
        """What the task lacks: meshes, a sphere, and shapes that reach behind the random camera."""
        corners = np.concatenate([np.eye(3), -np.eye(3)])
        faces = np.array([(x, y, z) for x in (0, 3) for y in (1, 4) for z in (2, 5)])
        inward = np.linalg.det(corners[faces]) < 0
        diamond = Mesh(corners, np.where(inward[:, None], faces[:, ::-1], faces))
        shapes = [
            Shape("mesh", (0.06, 0.08, 0.05), (0.0, -0.06, 0.6), (0.3, 0.5, 0.2), diamond),
            Shape("mesh", (0.03, 0.05, 0.7), (0.06, 0.0, 0.2), mesh=diamond),
            Shape("sphere", (0.04, 0.04, 0.04), (-0.03, 0.0, 0.6)),
            Shape("box", (0.03, 0.02, 0.5), (0.0, 0.09, 0.2)),
            Shape("cylinder", (0.02, 0.02, 0.5), (-0.09, 0.0, 0.2)),
        ]
        rolled = self.sim.base_from_camera[:, :1] @ from_xyz_rpy((0, 0, 0), (0, 0, 0.2))
        return Figure([shapes]).place(rolled)
