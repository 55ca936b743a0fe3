"""The ROS graph as plain data, which both `ros2 launch` and `manivid3d bringup` start.

`ros2` runs on the system's Python, so nothing here may need more than the standard library.
"""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from manivid3d_core.errors import InputError, unknown_name

DEPTH_TOPIC = "camera/depth"
CAMERA_INFO_TOPIC = "camera/camera_info"


class Argument(NamedTuple):
    default: str
    description: str


ARGUMENTS = {
    "task": Argument("cube-lift", "The task to perform."),
    "policy": Argument("", "A bundle's folder. Empty: the one shipped for the task."),
    "sim": Argument("true", "true: simulate the camera and the arm. false: others publish them."),
    "views": Argument("orbit", "Where the simulated camera may stand: paper or orbit."),
    "seed": Argument("0", "The seed of the simulated episodes."),
    "episodes": Argument("0", "Stop after this many simulated episodes. 0: never."),
    "namespace": Argument("", "The namespace of every node and relative topic."),
    "params_file": Argument("", "A ROS parameter file. Empty: the installed config/bringup.yaml."),
    "depth_topic": Argument(DEPTH_TOPIC, "The depth images: 16UC1 or 32FC1."),
    "camera_info_topic": Argument(CAMERA_INFO_TOPIC, "The depth camera's CameraInfo."),
}


class Node(NamedTuple):
    """One process of the graph. When any of them ends, the rest are stopped."""

    package: str
    executable: str
    parameters: Mapping[str, str | int]
    remappings: Mapping[str, str]
    params_file: Path
    finishes: bool = False
    """Whether ending with status 0 means that the job is done, rather than that the node died."""

    def ros_arguments(self) -> list[str]:
        """What follows `--ros-args` on the node's command line."""
        arguments = ["--params-file", str(self.params_file)]
        for name, value in self.parameters.items():
            # Quoted, or ROS would refuse an empty string and read a folder called 1 as a number.
            arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
        for name, target in self.remappings.items():
            arguments += ["-r", f"{name}:={target}"]
        return arguments


def nodes(given: Mapping[str, str], config: Path) -> list[Node]:
    """The graph for the `given` launch arguments. `config` is the installed config folder."""
    for name in given:
        if name not in ARGUMENTS:
            raise unknown_name("launch argument", name, ARGUMENTS)
    values = {name: argument.default for name, argument in ARGUMENTS.items()} | dict(given)
    _check(values)
    file = Path(values["params_file"] or config / "bringup.yaml").expanduser()
    if not file.is_file():
        raise InputError(f"params_file: {file} is not a file")

    folder = values["policy"] and str(Path(values["policy"]).expanduser().absolute())
    bundle = {"task": values["task"], "policy": folder}
    counts = {name: int(values[name]) for name in ("seed", "episodes")}
    episodes: dict[str, str | int] = {"task": values["task"], "views": values["views"], **counts}
    namespace = values["namespace"].strip("/")
    scope = {"__ns": f"/{namespace}"} if namespace else {}
    camera = scope | {
        DEPTH_TOPIC: values["depth_topic"],
        CAMERA_INFO_TOPIC: values["camera_info_topic"],
    }
    graph = [
        Node("manivid3d_perception", "preprocess", bundle, camera, file),
        Node("manivid3d_perception", "align", bundle, scope, file),
        Node("manivid3d_policy", "policy", bundle, scope, file),
        Node("manivid3d_airbot_driver", "driver", {}, scope, file),
    ]
    if values["sim"].lower() == "true":
        graph.append(Node("manivid3d_sim", "sim", episodes, camera, file, finishes=True))
    return graph


def environment(config: Path) -> dict[str, str]:
    """What every node's environment gains: our DDS profile, unless the user chose another."""
    name = "FASTRTPS_DEFAULT_PROFILES_FILE"
    return {name: os.environ.get(name, str(config / "fastdds.xml"))}


def _check(values: Mapping[str, str]) -> None:
    ros_name = r"/?[a-z_]\w*(/[a-z_]\w*)*"
    for names, pattern, wanted in (
        (["sim"], "true|false", "true or false"),
        (["seed", "episodes"], r"\d{1,18}", "a whole number, 0 or more"),
        (["namespace"], f"({ros_name})?/?", "a ROS name such as left_arm"),
        (["depth_topic", "camera_info_topic"], ros_name, "a ROS name such as /camera/depth"),
    ):
        for name in names:
            if not re.fullmatch(pattern, values[name], re.ASCII | re.IGNORECASE):
                raise InputError(f"{name} must be {wanted}, not {values[name]!r}")
