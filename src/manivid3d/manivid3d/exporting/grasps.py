"""The `pick` agent's grasp model as a network to export."""

from torch import Tensor, nn

from manivid3d.exporting.network import Network, Port
from manivid3d_policy.pick.model import GraspModel

_AXES = ("x", "y", "z")
_FRAME = (
    "A grasp's frame has its origin midway between the fingertips. Its z points the way that the "
    "hand comes, and the fingers close along its y."
)
_INPUTS = [
    Port(
        "points",
        ("grasps", 56, 3),
        "In the grasp's frame, in units of 0.03 m: 32 of the object's points within 0.025 m of the "
        "space between the fingers, which repeat if there are fewer; 8 such points of other "
        f"things, or zeros; 16 points of the whole object. {_FRAME}",
        _AXES,
    ),
    Port(
        "gaps",
        ("grasps", 2, 5, 8),
        "For the finger at -y and then that at +y, its face as cells of 0.008 m: 5 along x, about "
        "the middle, by 8 along -z, from one cell beyond the tip. Each holds g / (|g| + 0.015), "
        "where g is the metres to the first point that it would meet, or 1.5 if there is none.",
    ),
    Port(
        "vectors",
        ("grasps", 4, 3),
        "In the grasp's frame: the unit vector up; the unit vector from the object to the camera; "
        "the middle of the object, and its centre of mass if it is solid, in units of 0.03 m.",
        _AXES,
    ),
    Port(
        "numbers",
        ("grasps", 8),
        "Lengths in units of 0.03 m, some times a factor that their name gives. Heights count from "
        "the table, and the noise is that of the depth.",
        (
            "opening",
            "grasp_height/2",
            "finger_depth",
            "fingertip_width*3",
            "fingertip_thickness*3",
            "object_height/2",
            "object_width/2",
            "noise*5",
        ),
        (0, 2),
    ),
]
_CHANCE = (
    "The chance, from 0 to 1, that the grasp lifts its object and holds it. The best of a search "
    "is overrated, so `pick` reports sigmoid(slope * logit(chance) + offset) of it."
)


class _Chances(nn.Module):
    def __init__(self, model: GraspModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, *sights: Tensor) -> tuple[Tensor]:
        return (self.model(*sights).sigmoid(),)


def grasp_network(model: GraspModel) -> Network:
    graph, facts = (
        _Chances(model),
        dict(zip(("slope", "offset"), model.calibration.tolist(), strict=True)),
    )
    return Network("grasps", graph, graph, _INPUTS, [Port("chance", ("grasps",), _CHANCE)], facts)
