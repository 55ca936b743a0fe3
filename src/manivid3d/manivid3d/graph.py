"""The ROS graph as plain data, which both `ros2 launch` and `manivid3d bringup` start.

`ros2` runs on the system's Python, so nothing here may need more than the standard library.
"""

import json
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from manivid3d_core import registry
from manivid3d_core.errors import InputError, unknown_name
from manivid3d_core.messages import CHECKED_STATES

TOPICS = {
    "depth_topic": "camera/depth",
    "camera_info_topic": "camera/camera_info",
    "cloud_topic": "camera/points",
    "image_topic": "camera/image",
    "arm_states_topic": "arm/joint_states",
    "arm_command_topic": "arm/joint_command",
}
"""Each of these launch arguments remaps a topic."""


def _images(folder: str, image: str) -> dict[str, str]:
    return {"depth_topic": f"{folder}/{image}", "camera_info_topic": f"{folder}/camera_info"}


CAMERAS: dict[str, dict[str, str]] = {
    "realsense": {},
    "realsense-ros": _images("/camera/camera/depth", "image_rect_raw"),
    "realsense-ros-cloud": {"cloud_topic": "/camera/camera/depth/color/points"},
    "orbbec": _images("/camera/depth", "image_raw"),
    "orbbec-cloud": {"cloud_topic": "/camera/depth/points"},
    "zed": _images("/zed/zed_node/depth", "depth_registered"),
    "zed-cloud": {
        "cloud_topic": "/zed/zed_node/point_cloud/cloud_registered",
        "cloud_axes": "x-forward",
    },
    "azure-kinect": _images("/depth", "image_raw"),
    "azure-kinect-cloud": {"cloud_topic": "/points2"},
}
"""The launch arguments that each preset stands for. `realsense` starts our own camera node."""

ROS_ARMS = ("sim", "topic", "ros2_control")
"""The arms that the driver reaches through topics. Importing their plug-ins needs ROS."""
ARM_PRESETS = ("franka", "ur", "ur-2f85", "xarm")
"""Each is a parameter file in the config folder."""
WATCHER = "view_watcher"
"""The node that subscribes for the live page, and exists only while one is open."""


class Argument(NamedTuple):
    default: str
    description: str
    pattern: str = ".*"
    wanted: str = ""
    """What `pattern` means, if it is not a list of choices."""


_PATHS = ("policy", "record", "replay", "camera_file", "arm_calibration")
_SIMULATED_TOPICS = {"depth_topic", "image_topic", "camera_info_topic"}
_DISPLAYS = ("rviz", "view")
_DEPTH_ONLY = (
    "camera_file",
    "camera",
    "depth_topic",
    "cloud_topic",
    "record",
    "replay",
    *_DISPLAYS,
)
_OBJECTS = ("pick", "place")
_FLAG = "true|false"
_NAME = r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*"
_IMAGE_NAME = r"\w+(/compressedDepth|/compressed)?$"  # A transport's topic is below the image's.
_TOPIC = f"({_NAME})?", "a ROS name such as /camera/depth"
_COUNT = r"\d{1,18}", "a whole number, 0 or more"
_NUMBER = r"\d{1,9}(\.\d*)?|\.\d+", "a number, 0 or more"

ARGUMENTS = {
    "task": Argument("", "The task to perform, or pick. Empty: the policy's, or else cube-lift."),
    "policy": Argument("", "A bundle's folder. Empty: the one shipped for the task."),
    "robot": Argument(
        "", "Another arm: its name, its file, or a robot_description topic. Empty: the policy's."
    ),
    "sim": Argument(
        "auto",
        "Simulate the camera and the arm; with arm:=ros2_control, behind a stand-in for it. "
        "auto: unless a camera, an arm or a replay is named.",
        "auto|true|false",
    ),
    "camera": Argument("", f"A preset: {', '.join(CAMERAS)}."),
    "depth_topic": Argument("", "Any depth images: 16UC1 or 32FC1. Empty: camera/depth.", *_TOPIC),
    "camera_info_topic": Argument("", "Their CameraInfo. Empty: camera_info beside them.", *_TOPIC),
    "cloud_topic": Argument("", "Any PointCloud2, in place of depth images.", *_TOPIC),
    "image_topic": Argument(
        "",
        "Any colour images: registered to the depth, or for a policy that sees only those.",
        *_TOPIC,
    ),
    "cloud_axes": Argument("", "That cloud's axes. Empty: optical.", "|optical|x-forward"),
    "camera_qos": Argument("best_effort", "How to subscribe to frames.", "best_effort|reliable"),
    "camera_file": Argument("", "A RealSense recording for camera:=realsense to play."),
    "arm": Argument(
        "",
        "How the arm is reached, as in `manivid3d list`. Empty: sim when simulating, else topic.",
    ),
    "arm_preset": Argument(
        "", f"For arm:=ros2_control: {', '.join(ARM_PRESETS)}.", "|".join(["", *ARM_PRESETS])
    ),
    "arm_states_topic": Argument("", "For arm:=topic. Empty: arm/joint_states.", *_TOPIC),
    "arm_command_topic": Argument("", "For arm:=topic. Empty: arm/joint_command.", *_TOPIC),
    "arm_host": Argument("", "Where the arm's SDK server runs. Empty: localhost."),
    "arm_port": Argument("", "That server's port, if not the usual one; or the arm's serial port."),
    "arm_calibration": Argument("", "LeRobot's file for arm:=so101. Empty: the only one it keeps."),
    "joint_offsets": Argument("", "A file from `calibrate --joint-offsets`, for the driver."),
    "dry_run": Argument("false", "Do everything but send to the arm.", _FLAG),
    "autostart": Argument(
        "",
        "Start the task without a goal. Empty: when replaying, or simulating without view.",
        f"|{_FLAG}",
    ),
    "pick": Argument("", "For autostart, the task's first object: a pixel U,V or a point X,Y,Z."),
    "place": Argument("", "The same for its second object."),
    "blind": Argument(
        "false", "Let the arm move without a fresh scene, and so into things.", _FLAG
    ),
    "record": Argument("", "A new file to record to.", r"|.+\.mcap", "a file named *.mcap"),
    "replay": Argument("", "A bag to play in place of the camera, the driver and the arm."),
    "rviz": Argument("false", "Show the clouds, the robot, the camera and the target.", _FLAG),
    "view": Argument("false", "Serve the live page, and print its link.", _FLAG),
    "view_port": Argument(
        "", "Its port on 127.0.0.1; 0 for any. Empty: 8765.", r"\d{0,5}", "a port such as 8765"
    ),
    "views": Argument(
        "", "Where the simulated camera may stand. Empty: orbit, or an image policy's own."
    ),
    "scene": Argument("clean", "The simulated scene: clean or hard."),
    "seed": Argument("0", "The seed of the simulated episodes.", *_COUNT),
    "episodes": Argument("0", "Stop after this many simulated episodes. 0: never.", *_COUNT),
    "camera_jump": Argument(
        "0", "Degrees by which the simulated camera jumps.", f"-?({_NUMBER[0]})", "a number"
    ),
    "cover_lens": Argument("0", "Seconds for which its lens is covered.", *_NUMBER),
    "box_gap": Argument("0", "Metres ahead of the moving arm at which a box is put.", *_NUMBER),
    "disturb_at": Argument("0.6", "Seconds into each episode at which these happen.", *_NUMBER),
    "namespace": Argument(
        "", "Of every node and relative topic.", f"({_NAME})?/?", "a ROS name such as left_arm"
    ),
    "use_sim_time": Argument("false", "Follow /clock.", _FLAG),
    "params_file": Argument("", "A ROS parameter file. Empty: the installed config/bringup.yaml."),
}

Parameters = dict[str, str | int | float | list[float]]


class Node(NamedTuple):
    """One process of the graph. When any ends that is not `optional`, the rest are stopped."""

    package: str
    executable: str
    parameters: Parameters
    remappings: Mapping[str, str]
    params_files: tuple[Path, ...]
    """A later one overrules an earlier one."""
    finishes: bool = False
    """Whether ending with status 0 means that the job is done, rather than that the node died."""
    optional: bool = False
    arguments: tuple[str, ...] = ()
    """The program's own, which ROS does not read."""

    def ros_arguments(self) -> list[str]:
        """What follows `--ros-args` on the node's command line."""
        arguments = [part for file in self.params_files for part in ("--params-file", str(file))]
        for name, value in self.parameters.items():
            # Quoted, or ROS would refuse an empty string and read a folder called 1 as a number.
            arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
        for name, target in self.remappings.items():
            arguments += ["-r", f"{name}:={target}"]
        return arguments


def resolve(given: Mapping[str, str]) -> dict[str, str]:
    """Every launch argument, checked, with presets and automatic values filled in."""
    values = {name: argument.default for name, argument in ARGUMENTS.items()}
    values |= {name: _checked(name, value) for name, value in given.items()}
    if not values["policy"]:
        values["task"] = values["task"] or "cube-lift"
    _check_sight(values)
    if values["arm"]:
        registry.known("arm", values["arm"])
    values["views"] = values["views"] or _colour_views(values["policy"]) or "orbit"
    if values["camera_file"]:
        if values["camera"] not in ("", "realsense"):
            raise InputError("camera_file is a RealSense recording; for a ROS bag, use replay")
        values["camera"] = "realsense"
    if values["arm_preset"]:
        if values["arm"] not in ("", "ros2_control"):
            raise InputError("arm_preset is for arm:=ros2_control")
        values["arm"] = "ros2_control"
    named = [name for name in ("camera", *TOPICS, "replay", "arm_preset") if values[name]]
    stands_in = values["arm"] == "ros2_control" and values["sim"] == "true"
    named += ["arm"] * (values["arm"] not in ("", "sim") and not stands_in)
    if values["sim"] == "true" and (real := set(named) - _SIMULATED_TOPICS):
        raise InputError(f"sim:=true simulates the camera and the arm; leave out {min(real)}")
    # An xArm 6 has the AIRBOT's joint names, so a shipped policy would drive it as an AIRBOT.
    if values["arm_preset"] and not (values["robot"] or values["policy"]):
        raise InputError(
            "arm_preset does not say which model the arm is; add robot:=/robot_description or "
            "robot:=FILE, or a policy:= that was trained for it"
        )
    if values["sim"] == "auto":
        values["sim"] = "false" if named else "true"
    _apply_preset(values)
    simulated, replayed = values["sim"] == "true", bool(values["replay"])
    if replayed and (values["arm"] or values["camera_file"]):
        raise InputError("replay takes the place of the camera and the arm; name neither")
    if replayed and _picks(values):
        raise InputError(
            "pick goes by what its arm does, so it has no replay; use `manivid3d pick`"
        )
    if replayed and values["joint_offsets"]:
        raise InputError("the driver applies joint_offsets, and a replay has no driver")
    if values["camera_file"] and values["dry_run"] != "true":
        raise InputError("a recorded camera cannot see the arm that it moves; add dry_run:=true")
    values["arm"] = values["arm"] or ("sim" if simulated else "topic")
    viewed = values["view"] == "true"
    if values["view_port"] and not viewed:
        raise InputError("view_port is for view:=true")
    if int(values["view_port"] or 0) > 65535:
        raise InputError(f"view_port must be at most 65535, not {values['view_port']}")
    values["autostart"] = values["autostart"] or json.dumps((simulated and not viewed) or replayed)
    # A replay keeps to itself, or a live graph would hear its joints and commands.
    values["namespace"] = values["namespace"].strip("/") or ("replay" if replayed else "")
    _check_arm_topics(values)
    for name in _OBJECTS:
        if pixel_or_point(name, values[name]) and values["autostart"] != "true":
            raise InputError(f"{name} is for autostart:=true; or give `manivid3d arm run --{name}`")
    if _colour_views(values["policy"]) and values["blind"] != "true":
        if not simulated and values["dry_run"] != "true":
            raise InputError(
                "a policy for colour images gives the driver no scene, so nothing keeps the arm "
                "from hitting things; clear its reach, and add blind:=true"
            )
        values["blind"] = "true"
    return values


def pixel_or_point(name: str, text: str) -> list[float]:
    """The numbers of `U,V` or of `X,Y,Z`, with or without brackets. An empty text has none."""
    try:
        numbers = [float(part) for part in re.findall(r"[^\s,\[\]()]+", text)]
    except ValueError:
        numbers = []
    if text and not (len(numbers) in (2, 3) and all(map(math.isfinite, numbers))):
        raise InputError(
            f"{name} must be a pixel U,V, or a point X,Y,Z in metres in the base frame, "
            f"not {text!r:.60}"
        )
    return numbers


def nodes(given: Mapping[str, str], config: Path) -> list[Node]:
    """The graph for the `given` launch arguments. `config` is the installed config folder.

    For a `robot`, the caller gives that robot's bundle as the `policy`; see `bringup.bundle_of`.
    """
    values = resolve(given)
    assert not values["robot"]
    files = parameter_files(values, config)
    path = {
        name: values[name] and str(Path(values[name]).expanduser().absolute()) for name in _PATHS
    }
    if path["record"] and Path(path["record"]).exists():
        raise InputError(f"record: {path['record']} exists, and is never overwritten")
    for name in ("replay", "camera_file"):
        if path[name] and not Path(path[name]).exists():
            raise InputError(f"{name}: {path[name]} does not exist")

    on = {name for name, value in values.items() if value == "true"}
    namespace, replayed = values["namespace"], bool(values["replay"])
    remappings = {"__ns": f"/{namespace}"} if namespace else {}
    if replayed:
        remappings["/clock"] = "clock"
    else:
        remappings |= {topic: values[name] for name, topic in TOPICS.items() if values[name]}
        remappings |= own_topics(values)
    clock: Parameters = {"use_sim_time": True} if replayed or "use_sim_time" in on else {}

    def node(package: str, executable: str, parameters: Parameters) -> Node:
        return Node(package, executable, parameters | clock, remappings, files)

    bundle: Parameters = {"policy": path["policy"]}
    if values["task"]:  # Otherwise each node takes the policy's task.
        bundle["task"] = values["task"]
    source: Parameters = {
        "source": "cloud" if values["cloud_topic"] else "depth",
        "camera_qos": values["camera_qos"],
    }
    intake: Parameters = {"frame": f"{namespace}/estimated_camera"} if namespace else {}
    intake |= {"cloud_axes": values["cloud_axes"]} if values["cloud_axes"] else {}
    acting, colour = bundle | {"autostart": "autostart" in on}, _colour_views(values["policy"])
    acting |= {name: pixel_or_point(name, values[name]) for name in _OBJECTS if values[name]}
    if colour:
        acting |= {"camera_qos": values["camera_qos"]}
        acting |= {"allow_repeats": True} if "sim" in on else {}
        graph = [node("manivid3d_baselines", "image_policy", acting)]
    elif _picks(values):
        graph = [
            node("manivid3d_perception", "preprocess", bundle | source | intake),
            node("manivid3d_policy", "pick", acting),
        ]
    else:
        graph = [
            node("manivid3d_perception", "preprocess", bundle | source | intake),
            node("manivid3d_perception", "align", bundle),
            node("manivid3d_policy", "policy", acting | ({"replay": True} if replayed else {})),
        ]
    if replayed:
        graph.append(node("manivid3d", "play", bundle | source | _play(values, path["replay"])))
    else:
        graph.append(node("manivid3d_driver", "driver", bundle | driver_parameters(values)))
    if "sim" in on:
        shown: Parameters = {"colour": True} if colour else {}
        if "autostart" in on and not (colour or values["pick"] or values["place"]):
            shown["clicks"] = True
        if "view" in on and "autostart" not in on and values["episodes"] == "0":
            shown["endless"] = True  # A person at the page is given no time limit.
        graph.append(node("manivid3d_sim", "sim", bundle | _sim(values) | shown))
        if values["arm"] == "ros2_control":
            graph.append(node("manivid3d_driver", "stand_in", bundle))
    if values["camera"] == "realsense" and not replayed:
        played: Parameters = {"file": path["camera_file"]} if path["camera_file"] else {}
        graph.append(node("manivid3d_perception", "camera", played))
    if path["record"]:
        graph.append(node("manivid3d", "record", source | {"file": path["record"]}))
    if "view" in on:
        page: Parameters = {"port": int(values["view_port"])} if values["view_port"] else {}
        page |= {"replay": True} if replayed else {}
        # It is not optional, so the graph never runs on behind a page whose stop button is dead.
        graph.append(Node("manivid3d", "view", bundle | page, remappings, files))
    if "rviz" in on:
        window = node("rviz2", "rviz2", {})._replace(arguments=("-d", f"{config}/manivid3d.rviz"))
        graph += [node("manivid3d", "display", bundle), window]
    return [
        member._replace(
            finishes=member.executable in ("sim", "play", "camera"),
            optional=member.executable in ("display", "rviz2"),
        )
        for member in graph
    ]


def parameter_files(values: Mapping[str, str], config: Path) -> tuple[Path, ...]:
    """The arm's preset, if any, and then the user's file."""
    file = Path(values["params_file"] or config / "bringup.yaml").expanduser()
    if not file.is_file():
        raise InputError(f"params_file: {file} is not a file")
    return (config / f"{values['arm_preset']}.yaml", file) if values["arm_preset"] else (file,)


def own_topics(values: Mapping[str, str]) -> dict[str, str]:
    """Other names for those of our topics that the arm's own ROS driver is likely to have."""
    moved = {"joint_states": CHECKED_STATES} if values["arm"] in ("topic", "ros2_control") else {}
    if values["arm"] == "ros2_control":  # A controller manager would take ours for its hardware's.
        moved["robot_description"] = "policy_robot_description"
    return moved


def driver_parameters(values: Mapping[str, str]) -> Parameters:
    """What resolved launch arguments tell the driver. The rest is left to the parameter file."""
    link: Parameters = {"arm": values["arm"]}
    if values["arm"] == "ros2_control" and values["sim"] == "true":
        link["ros2_control.simulated"] = True
    if host := values["arm_host"]:
        link["host"] = host
    if port := values["arm_port"]:
        link["port"] = int(port) if re.fullmatch(_COUNT[0], port, re.ASCII) else port
    if calibration := values["arm_calibration"]:
        link["calibration"] = calibration
    if offsets := values["joint_offsets"]:
        link["joint_offsets"] = os.path.abspath(os.path.expanduser(offsets))  # noqa: PTH100, PTH111
    # Never false, which would overrule a parameter file that asks for a dry run.
    return link | {name: True for name in ("dry_run", "blind") if values[name] == "true"}


def environment(config: Path) -> dict[str, str]:
    """What every node's environment gains: our DDS profile, unless the user chose another."""
    name = "FASTRTPS_DEFAULT_PROFILES_FILE"
    return {name: os.environ.get(name, str(config / "fastdds.xml"))}


def _colour_views(policy: str) -> str:
    """The views that an image policy's bundle was trained on; empty for any other folder.

    If the bundle is unreadable, the nodes report that themselves.
    """
    try:
        manifest = json.loads(_manifest(policy).read_bytes())
        colour = policy and "image" in manifest["settings"]
        trained = manifest["provenance"].get("settings", {})
        return str(trained.get("views", "reference")) if colour else ""
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError):
        return ""


def _picks(values: Mapping[str, str]) -> bool:
    try:
        task = values["task"] or json.loads(_manifest(values["policy"]).read_bytes())["task"]
    except (OSError, ValueError, LookupError, TypeError, RuntimeError):
        return False
    return bool(task == "pick")


def _manifest(policy: str) -> Path:
    return Path(policy, "bundle.json").expanduser()


def _check_sight(values: Mapping[str, str]) -> None:
    if _colour_views(values["policy"]):
        for name in (
            name for name in (*_DEPTH_ONLY, *_OBJECTS) if values[name] != ARGUMENTS[name].default
        ):
            raise InputError(
                f"{name} is for depth, and {values['policy']} holds a policy for colour images; "
                "leave it out, and name any camera's topic as image_topic"
            )


def _check_arm_topics(values: Mapping[str, str]) -> None:
    """An arm that listened on one of our topics would get commands that no guard has seen."""
    scope = f"/{values['namespace']}".rstrip("/")
    ours = {f"{scope}/{n}" for n in (CHECKED_STATES, "joint_command", "commanded/joint_states")}
    for name in ("arm_states_topic", "arm_command_topic"):
        if topic := values[name]:
            if values["arm"] != "topic" or values["replay"]:
                raise InputError(f"{name} is for arm:=topic")
            if (topic if topic.startswith("/") else f"{scope}/{topic}") in ours:
                raise InputError(
                    f"{name}: our own nodes use {topic}; give the arm's topic in full, and move "
                    "ours with namespace:=NAME"
                )


def _checked(name: str, value: str) -> str:
    if name not in ARGUMENTS:
        raise unknown_name("launch argument", name, ARGUMENTS)
    _, _, pattern, wanted = ARGUMENTS[name]
    if pattern.endswith(_FLAG):
        value = value.lower()
    if not re.fullmatch(pattern, value, re.ASCII | re.DOTALL):
        choices = " or ".join(filter(None, pattern.split("|")))
        raise InputError(f"{name} must be {wanted or choices}, not {value!r}")
    return value


def _apply_preset(values: dict[str, str]) -> None:
    """Fill in a camera preset's arguments, except the topics that the user named."""
    if values["camera"] and values["camera"] not in CAMERAS:
        raise unknown_name("camera", values["camera"], CAMERAS)
    images = values["image_topic"] if _colour_views(values["policy"]) else values["depth_topic"]
    if images and not values["camera_info_topic"]:
        values["camera_info_topic"] = re.sub(_IMAGE_NAME, "camera_info", images, count=1)
    for name, value in CAMERAS.get(values["camera"], {}).items():
        values[name] = values[name] or value
    if values["cloud_topic"] and (values["depth_topic"] or values["camera"] == "realsense"):
        raise InputError("name depth images or a cloud_topic, not both")
    if values["cloud_topic"] and values["image_topic"]:
        raise InputError("image_topic goes with depth images; a cloud carries its own colour")
    if values["cloud_axes"] and not values["cloud_topic"]:
        raise InputError("cloud_axes applies to a cloud_topic; depth images are always optical")


def _sim(values: Mapping[str, str]) -> Parameters:
    return {
        **{name: values[name] for name in ("views", "scene")},
        **{name: int(values[name]) for name in ("seed", "episodes")},
        **{
            name: float(values[name])
            for name in ("camera_jump", "cover_lens", "box_gap", "disturb_at")
        },
    }


def _play(values: Mapping[str, str], file: str) -> Parameters:
    topics = {
        "frames_topic": values["cloud_topic"] or values["depth_topic"],
        "info_topic": values["camera_info_topic"],
        "image_topic": values["image_topic"],
        "awaits": WATCHER if values["view"] == "true" else "",
    }
    return {"file": file, **{name: topic for name, topic in topics.items() if topic}}
