import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml

import manivid3d_core
from manivid3d import graph
from manivid3d.bringup import parse
from manivid3d.cli import app
from manivid3d_core.errors import InputError
from manivid3d_perception.io.realsense import L515_RELEASE

CONFIG = Path(__file__).parents[3] / "config"


def nodes(**given):
    return {node.executable: node for node in graph.nodes(given, CONFIG)}


def test_only_the_simulator_is_optional_and_may_finish():
    assert [name for name, node in nodes().items() if node.finishes] == ["sim"]
    assert list(nodes(sim="false")) == ["preprocess", "align", "policy", "driver"]


@pytest.mark.parametrize(
    ("given", "task", "policy"),
    [({}, "cube-lift", ""), ({"task": "reach"}, "reach", ""), ({"policy": "/mine"}, None, "/mine")],
)
def test_every_node_gets_the_same_task_and_policy(given, task, policy):
    for node in nodes(**given).values():
        assert (node.parameters.get("task"), node.parameters["policy"]) == (task, policy)


def test_another_camera_is_a_remapping_and_turns_the_simulator_off():
    started = nodes(depth_topic="/zed/depth")
    wanted = {"camera/depth:=/zed/depth", "camera/camera_info:=/zed/camera_info"}
    assert wanted <= set(started["preprocess"].ros_arguments())
    assert "sim" not in started


def test_colour_beside_a_preset_leaves_the_camera_info_to_the_depth():
    remappings = nodes(camera="orbbec", image_topic="/camera/color/image_raw")["align"].remappings
    assert remappings["camera/image"] == "/camera/color/image_raw"
    assert remappings["camera/camera_info"] == "/camera/depth/camera_info"


@pytest.mark.parametrize("typed", ["0.3,-1e-1,0", "[0.3, -0.1, 0]", " 0.3\t-0.1 0\r"])
def test_a_point_may_be_typed_in_any_usual_way(typed):
    started = nodes(pick=typed)
    assert "pick:=[0.3, -0.1, 0.0]" in started["policy"].ros_arguments()
    assert "clicks" not in started["sim"].parameters


def test_compressed_depth_has_the_camera_info_of_its_image():
    remappings = nodes(depth_topic="/cam/depth/image_raw/compressedDepth")["preprocess"].remappings
    assert remappings["camera/camera_info"] == "/cam/depth/camera_info"


@pytest.mark.parametrize("given", [{"arm": "topic"}, {"arm_states_topic": "/joint_states"}])
def test_beside_another_arms_driver_no_node_uses_its_joint_states(given):
    started = nodes(**given, record="new.mcap")
    assert started["driver"].parameters["arm"] == "topic"
    assert started["driver"].remappings.get("arm/joint_states") == given.get("arm_states_topic")
    for node in started.values():
        assert "joint_states:=checked_joint_states" in node.ros_arguments()


def test_ros2_control_is_simulated_only_when_that_is_asked_for():
    real, simulated = nodes(arm="ros2_control"), nodes(arm="ros2_control", sim="true")
    assert set(simulated) - set(real) == {"sim", "stand_in"}
    assert simulated["driver"].parameters["ros2_control.simulated"] is True
    assert real["driver"].parameters.keys() == {"task", "policy", "arm"}
    assert real["policy"].parameters["autostart"] is False
    assert real["align"].remappings["joint_states"] == "checked_joint_states"


def test_a_preset_gives_way_to_a_topic_and_reaches_the_recorder():
    started = nodes(camera="zed-cloud", cloud_topic="/mine", record="new.mcap")
    assert started["preprocess"].parameters["cloud_axes"] == "x-forward"
    for name in ("preprocess", "record"):
        assert {"camera/points:=/mine", 'source:="cloud"'} <= set(started[name].ros_arguments())


@pytest.mark.parametrize("given", [{"camera": "realsense"}, {"arm": "arm_sdk"}, {"sim": "false"}])
def test_nothing_real_starts_by_itself(given):
    started = nodes(**given)
    assert started["policy"].parameters["autostart"] is False
    assert started["driver"].parameters["arm"] != "sim"
    assert ("camera" in started, "sim" in started) == ("camera" in given, False)


def test_a_replay_has_no_driver_and_keeps_to_its_own_namespace_and_clock():
    started = nodes(replay=__file__, camera="orbbec")
    assert list(started) == ["preprocess", "align", "policy", "play"]
    assert started["play"].parameters["frames_topic"] == "/camera/depth/image_raw"
    for node in started.values():
        assert node.remappings == {"__ns": "/replay", "/clock": "clock"}
        assert node.parameters["use_sim_time"] is True


def test_the_rviz_window_may_be_closed():
    started = nodes(rviz="True")
    assert [name for name, node in started.items() if node.optional] == ["display", "rviz2"]
    assert Path(started["rviz2"].arguments[1]).is_file()


def test_the_containers_run_commands_that_exist():
    compose = yaml.safe_load((CONFIG.parent / "docker/compose.yaml").read_text())
    commands = typer.main.get_command(app).commands
    for service in compose["services"].values():
        if "command" in service:
            _, name, *arguments = service["command"]
            commands[name].make_context(name, list(arguments))
    hardware = parse(compose["services"]["hardware"]["command"][2:])
    assert nodes(**hardware)["driver"].parameters["dry_run"] is True
    assert f"pyrealsense2=={L515_RELEASE}" in (CONFIG.parent / "docker/Dockerfile").read_text()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"epsiodes": "1"}, "did you mean 'episodes'"),
        ({"episodes": "-1"}, "episodes must be a whole number"),
        ({"sim": "yes"}, "sim must be auto or true or false"),
        ({"namespace": "left arm"}, "namespace must be"),
        ({"depth_topic": "a b"}, "depth_topic must be"),
        ({"camera": "realsence"}, "did you mean 'realsense'"),
        ({"camera": "zed", "cloud_topic": "/points"}, "not both"),
        ({"camera": "zed", "cloud_axes": "x-forward"}, "applies to a cloud_topic"),
        ({"sim": "true", "arm": "arm_sdk"}, "leave out arm"),
        ({"replay": __file__, "arm": "airbot_py"}, "name neither"),
        ({"replay": __file__, "joint_offsets": "arm.yaml"}, "a replay has no driver"),
        ({"replay": "absent.mcap"}, "does not exist"),
        ({"camera_file": __file__, "arm": "arm_sdk"}, "add dry_run:=true"),
        ({"arm_command_topic": "/joint_command"}, "our own nodes use"),
        ({"arm_command_topic": "joint_command", "namespace": "left"}, "our own nodes use"),
        ({"arm_states_topic": "/joint_states", "arm": "arm_sdk"}, "is for arm:=topic"),
        ({"arm": "ros2control"}, "did you mean 'ros2_control'"),
        ({"arm_preset": "ur", "arm": "topic"}, "is for arm:=ros2_control"),
        ({"arm_preset": "ur", "sim": "true"}, "leave out arm_preset"),
        ({"arm_preset": "xarm", "task": "cube-lift"}, "which model the arm is"),
        ({"pick": "412"}, "pick must be a pixel U,V, or a point"),
        ({"place": "0.3,nan,0"}, "place must be a pixel"),
        ({"pick": "412,260", "arm": "arm_sdk"}, "arm run --pick"),
        ({"camera": "zed-cloud", "image_topic": "/rgb"}, "carries its own colour"),
        ({"record": "run.bag"}, "a file named"),
        ({"params_file": "absent.yaml"}, "absent.yaml is not a file"),
    ],
)
def test_a_bad_argument_is_refused_by_name(given, cause):
    with pytest.raises(InputError, match=cause):
        nodes(**given)


def test_a_recording_is_never_overwritten(tmp_path):
    (tmp_path / "old.mcap").touch()
    with pytest.raises(InputError, match="never overwritten"):
        nodes(record=str(tmp_path / "old.mcap"))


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
