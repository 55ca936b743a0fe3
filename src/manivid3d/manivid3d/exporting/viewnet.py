"""A ViewNet as a network to export."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from manivid3d.exporting.network import Network, Port
from manivid3d_core.transforms import invert
from manivid3d_description.kinematics import Kinematics
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_perception.viewnet.network import SetAbstraction, ViewNet

_SAMPLE = (
    "A farthest-point sample of the robot and what stands near it, in units of `unit` metres. "
)
_LEVELLED = _SAMPLE + (
    "Its origin is on the table's plane, below the cloud's centre. Its z points up, and its x away "
    "from the camera. A short sample is repeated."
)
_CENTRED = _SAMPLE + "It is in optical axes, with its mean at the origin."
_CONTEXT = (
    "The robot's posture in the anchor's frame, which is that of the link `anchor_link` times "
    "`link_from_anchor`: each link's origin, in units of `unit` metres; the x and y of the first "
    "link's x axis; each tool's rotation matrix, row by row."
)
_WARP = (
    "`scale * rotation @ point + translation` is a point of the input in the anchor's frame, in "
    "units of `unit` metres. It is a first guess, which the agent refines and checks."
)


class _PlainLevel(nn.Module):
    """A `SetAbstraction` that pools with a mask, since ONNX cannot hold the CPU's kernel."""

    def __init__(self, level: SetAbstraction) -> None:
        super().__init__()
        self.level = level

    def forward(self, xyz: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
        level = self.level
        count = int(xyz.shape[1]) // level.stride
        centres, offsets = xyz[:, :count], level.offset(xyz / level.radius)
        values = offsets if level.feature is None else offsets + level.feature(features)
        apart = centres[:, :, None] - xyz[:, None]
        outside = (apart * apart).sum(-1, keepdim=True) > level.radius**2
        pooled = torch.where(outside, -1e30, values[:, None]).amax(2) - offsets[:, :count]
        return centres, level.output(torch.cat([pooled, 2 * centres], -1))


def viewnet_network(estimator: PoseEstimator) -> Network:
    robot, network = estimator.robot, estimator.network
    graph: Any = copy.deepcopy(network)
    shape, axes = (1, estimator.settings.points, 3), ("x", "y", "z")
    inputs = [Port("points", shape, _CENTRED, axes)]
    if isinstance(network, ViewNet):
        graph.fine, graph.coarse = _PlainLevel(graph.fine), _PlainLevel(graph.coarse)
        names = [f"{link.name}.{axis}" for link in robot.links for axis in axes]
        names += ["base_heading.x", "base_heading.y"]
        names += [f"{arm.tool}.r{i}{j}" for arm in robot.arms for i in range(3) for j in range(3)]
        inputs = [
            Port("points", shape, _LEVELLED, axes),
            Port("context", (1, len(names)), _CONTEXT, names),
        ]
    outputs = [
        Port("rotation", (1, 3, 3), _WARP),
        Port("translation", (1, 3), "See `rotation`.", axes),
        Port("scale", (1,), "See `rotation`."),
    ]
    return Network("viewnet", graph, network, inputs, outputs, _anchor(estimator))


def _anchor(estimator: PoseEstimator) -> dict[str, Any]:
    """The first link in which the anchor's frame stands still while every joint turns."""
    robot = estimator.robot
    postures = np.add(robot.home, [[0], [1]])
    anchors = np.array([estimator.posture(joints)[0] for joints in postures])
    home, turned = invert(Kinematics(robot).forward(postures)) @ anchors[:, None]
    link = int(np.isclose(home, turned, atol=1e-9).all((1, 2)).argmax())
    return {
        "unit": estimator.unit,
        "anchor_link": robot.links[link].name,
        "link_from_anchor": home[link].round(12).tolist(),
    }
