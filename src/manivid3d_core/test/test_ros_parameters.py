import json
from pathlib import Path

import pytest
from pydantic import Field

pytest.importorskip("rclpy")

import rclpy

from manivid3d_core.errors import InputError
from manivid3d_core.ros.parameters import declare
from manivid3d_core.settings import Settings


class Crop(Settings):
    reach: float = Field(2.0, gt=0)
    """Metres from the camera."""
    corner: tuple[float, float] = (0.0, 1.0)


class Example(Settings):
    crop: Crop = Crop()
    out: Path = Path("runs")
    steps: int | None = None
    boxes: tuple[tuple[int, int], ...] = ((1, 2),)
    crops: tuple[Crop, ...] = ()
    named: dict[str, Crop] = Field({})


@pytest.fixture
def node_with(probe):
    nodes = []

    def create(*parameters):
        arguments = ["--ros-args", *(word for p in parameters for word in ("-p", p))]
        nodes.append(rclpy.create_node("example", context=probe.node.context, cli_args=arguments))
        return nodes[-1]

    yield create
    for node in nodes:
        node.destroy_node()


def test_defaults_are_declared_with_their_descriptions(node_with):
    node = node_with()
    assert declare(node, Example()) == Example()
    assert node.get_parameter("out").value == "runs"
    descriptor = node.describe_parameter("crop.reach")
    assert (descriptor.description, descriptor.read_only) == ("Metres from the camera.", True)
    (span,) = descriptor.floating_point_range
    assert 0 < span.from_value < 1e-300 and span.to_value > 1e300


def test_given_values_take_the_settings_types(node_with):
    node = node_with("crop.reach:=3", "crop.corner:=[4, 5]", "steps:=6", "use_sim_time:=true")
    assert declare(node, Example()) == Example(crop=Crop(reach=3, corner=(4, 5)), steps=6)
    assert repr(node.get_parameter("crop.reach").value) == "3.0"


def test_what_ros_cannot_hold_is_given_and_shown_as_json(node_with):
    node = node_with("""crops:='[{"reach": 1}]'""", """named:='{"near": {"reach": 3}}'""")
    settings = declare(node, Example())
    assert settings == Example(crops=(Crop(reach=1),), named={"near": Crop(reach=3)})
    assert json.loads(node.get_parameter("crops").value) == [{"reach": 1, "corner": [0, 1]}]


@pytest.mark.parametrize(
    ("parameter", "cause"),
    [
        ("crop.raech:=3", "'crop.raech'; did you mean 'crop.reach'"),
        ("crop.reach:=-1", "crop.reach: .*greater than 0"),
        ("crops:='[{'", "crops: .*tuple"),
        ("steps:=many", "steps: .*'many'"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(node_with, parameter, cause):
    with pytest.raises(InputError, match=cause):
        declare(node_with(parameter), Example())
