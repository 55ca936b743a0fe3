import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import manivid3d_core
from manivid3d import graph
from manivid3d_airbot_driver.driver import DriverSettings
from manivid3d_core.errors import InputError

CONFIG = Path(__file__).parents[3] / "config"


def nodes(**given):
    return {node.executable: node for node in graph.nodes(given, CONFIG)}


def test_only_the_simulator_is_optional_and_may_finish():
    assert [name for name, node in nodes().items() if node.finishes] == ["sim"]
    assert list(nodes(sim="false")) == ["preprocess", "align", "policy", "driver"]


def test_another_camera_is_a_remapping():
    preprocess = nodes(sim="false", depth_topic="/zed/depth")["preprocess"]
    assert "camera/depth:=/zed/depth" in preprocess.ros_arguments()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"epsiodes": "1"}, "did you mean 'episodes'"),
        ({"episodes": "-1"}, "episodes must be a whole number"),
        ({"sim": "yes"}, "sim must be true or false"),
        ({"namespace": "left arm"}, "namespace must be"),
        ({"depth_topic": ""}, "depth_topic must be"),
        ({"params_file": "absent.yaml"}, "absent.yaml is not a file"),
    ],
)
def test_a_bad_argument_is_refused_by_name(given, cause):
    with pytest.raises(InputError, match=cause):
        nodes(**given)


def test_the_shipped_parameters_are_the_drivers_defaults():
    shipped = yaml.safe_load((CONFIG / "bringup.yaml").read_text())["/**/driver"]
    assert DriverSettings.parse(shipped["ros__parameters"]) == DriverSettings()


def test_the_users_dds_profile_wins(monkeypatch):
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", "mine.xml")
    assert list(graph.environment(CONFIG).values()) == ["mine.xml"]
    monkeypatch.delenv("FASTRTPS_DEFAULT_PROFILES_FILE")
    assert list(graph.environment(CONFIG).values()) == [str(CONFIG / "fastdds.xml")]


def test_the_graph_loads_on_a_python_without_our_dependencies():
    core = {"PYTHONPATH": str(Path(manivid3d_core.__file__).parents[1])}
    command = [sys.executable, "-S", "-P", graph.__file__]
    result = subprocess.run(command, env=core, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
