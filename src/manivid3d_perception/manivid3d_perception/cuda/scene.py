"""The twin of `Aligner.scene_points`: the policy's points, for cameras whose poses are known.

It serves bare tables, so it does not pick objects by their size.
"""

import numpy as np
import torch
from numba import cuda
from torch import Tensor

from manivid3d_core.arrays import Array, Scalar, checked
from manivid3d_core.cuda import Kernel, check_tensor
from manivid3d_core.errors import InputError
from manivid3d_description.cuda.distance import signed_distance
from manivid3d_description.cuda.solids import CudaSolids
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import Robot
from manivid3d_description.solids import Figure
from manivid3d_perception.cuda.clouds import Clouds, point
from manivid3d_perception.cuda.outliers import has_neighbours
from manivid3d_perception.cuda.sampling import farthest_points
from manivid3d_perception.pose.aligner import AlignSettings
from manivid3d_perception.scene.workspace import STRAY_NEIGHBOURS, STRAY_RADIUS


class ScenePicker:
    """Picks what is in a robot's workspace and is not the robot."""

    def __init__(self, robot: Robot, settings: AlignSettings) -> None:
        if any(shape.mesh for link in robot.links for shape in link.visuals):
            raise InputError(
                f"{robot.name} has meshes, but on CUDA a robot's points are told from the scene's "
                "by primitive shapes only; use the device cpu"
            )
        self._settings, self._joints = settings, len(robot.home)
        self._kinematics = Kinematics(robot)
        self._figure = Figure([link.visuals for link in robot.links])
        low, high = np.array(robot.workspace)
        self._box = tuple(map(np.float32, [*low - settings.reach, *high + settings.reach]))

    def points(self, dense: Clouds, base_from_camera: Tensor, joints: Array) -> Clouds:
        """Samples in the base frame, given (B, 4, 4) poses and, on the host, (B, joints) joints."""
        check_tensor("the cameras' poses", base_from_camera, (len(dense), 4, 4))
        links = self._kinematics.forward(checked("the joints", joints, (len(dense), self._joints)))
        robot = CudaSolids.upload(self._figure.place(links), dense.xyz.device)
        moved = Clouds(dense.xyz.new_zeros(dense.xyz.shape), dense.counts)
        mask = dense.xyz.new_zeros((len(dense), dense.capacity), dtype=torch.bool)
        seen = dense.xyz, dense.counts, base_from_camera
        shapes = robot.kinds, robot.world_from_solid, robot.half_sizes
        limits = self._box, float(self._settings.tolerance)
        _pick(len(dense), dense.capacity, *seen, *shapes, *limits, moved.xyz, mask)
        scene = moved.select(mask)
        # Farthest-point sampling would seek out the stray points that noise leaves.
        scene = scene.select(has_neighbours(scene, STRAY_NEIGHBOURS, STRAY_RADIUS))
        return farthest_points(scene, self._settings.points)


@Kernel
def _pick(
    xyz: Array,
    counts: Array,
    base_from_camera: Array,
    kinds: Array,
    poses: Array,
    halves: Array,
    box: Scalar,
    tolerance: float,
    moved: Array,
    mask: Array,
) -> None:
    cloud = cuda.blockIdx.y
    m = base_from_camera[cloud]
    for i in range(cuda.grid(1), counts[cloud], cuda.gridsize(1)):
        a, b, c = point(xyz, cloud, i)
        x = m[0, 0] * a + m[0, 1] * b + m[0, 2] * c + m[0, 3]
        y = m[1, 0] * a + m[1, 1] * b + m[1, 2] * c + m[1, 3]
        z = m[2, 0] * a + m[2, 1] * b + m[2, 2] * c + m[2, 3]
        moved[cloud, 0, i], moved[cloud, 1, i], moved[cloud, 2, i] = x, y, z
        if box[0] < x < box[3] and box[1] < y < box[4] and box[2] < z < box[5]:
            mask[cloud, i] = signed_distance(kinds, poses, halves, cloud, (x, y, z)) > tolerance
