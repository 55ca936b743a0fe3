"""`export`, `export-lerobot` and `import-lerobot`: files for other people's tools."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from manivid3d.cli.arguments import existing_file
from manivid3d.cli.common import Config, Json, Overrides, Robot, Task, progress_bar, report
from manivid3d.cli.finding import check_out
from manivid3d.cli.recording import InfoTopic, JointsTopic, describe_episodes
from manivid3d.cli.tasks import _as_trained
from manivid3d_core.errors import InputError, MissingDependencyError

_UNITS = "radians (and metres), or LeRobot's degrees or normalised (±100)."
JointUnits = Literal["radians", "degrees", "normalised"]
Calibration = Annotated[
    Path | None,
    Option(callback=existing_file, help="The follower's file from `lerobot-calibrate`."),
]
Gripper = Annotated[
    str, Option(metavar="SHUT,OPEN", help="What the data set's gripper reads at its two ends.")
]


def export(
    policy: Annotated[
        str,
        Argument(
            metavar="POLICY",
            help="pick, a task with a shipped policy, a bundle's folder or a ViewNet's.",
        ),
    ],
    out: Annotated[Path, Option(help="FILE.onnx. A bundle's ViewNet goes to FILE.viewnet.onnx.")],
    robot: Robot = None,
    as_json: Json = False,
) -> None:
    """Write a policy's networks as ONNX, each checked under ONNX Runtime."""
    from manivid3d_core.bundles import is_bundle, locate, shipped

    check_out(out, ".onnx")
    folder = Path(policy).expanduser()
    if policy in shipped() or not (folder / "viewnet.safetensors").is_file():
        folder = locate(policy)
    if robot and not is_bundle(folder):
        raise InputError(f"{folder} holds only a ViewNet, which cannot be carried to --robot")
    _require("onnx", "onnx", "onnxruntime")
    from manivid3d.exporting.writer import export_networks
    from manivid3d_policy.retarget import bundle_for

    result = export_networks(bundle_for(folder, robot), out)
    lines = [
        "{file}: the {network}, from {} to {}, within {max_difference:.1g}".format(
            ", ".join(file["inputs"]), ", ".join(file["outputs"]), **file
        )
        for file in result["files"]
    ]
    report(result, as_json, "\n".join(lines))


def export_lerobot(
    sources: Annotated[
        list[Path],
        Argument(metavar="SOURCE...", help="Folders of demonstrations, or else ROS 2 bags."),
    ],
    out: Annotated[Path, Option(help="A new or empty folder for the data set.")],
    robot: Robot = None,
    instruction: Annotated[
        str, Option(help="What the episodes do, in words.  [default: their task's name]")
    ] = "",
    joint_units: Annotated[JointUnits, Option(help=_UNITS)] = "radians",
    calibration: Calibration = None,
    gripper: Gripper = "",
    with_reference: Annotated[
        bool, Option("--with-reference", help="Add simulated episodes' second camera.")
    ] = False,
    fps: Annotated[
        int | None,
        Option(min=1, max=240, help="Of bags.  [default: their policy's, or else their camera's]"),
    ] = None,
    from_motion: Annotated[
        bool, Option("--from-motion", help="Take a bag's next readings as its actions.")
    ] = False,
    frames_topic: Annotated[str, Option(help="Of depth images.  [default: the likely one]")] = "",
    info_topic: InfoTopic = "",
    joints_topic: JointsTopic = "",
    commands_topic: Annotated[
        str, Option(help="Of target positions, as JointState.  [default: joint_command, if any]")
    ] = "",
    image_topic: Annotated[str, Option(help="Of colour.  [default: as our recorder noted]")] = "",
    colour: Annotated[bool, Option(help="Add a bag's colour images, as video.")] = True,
    rectified: Annotated[
        bool | None, Option("--rectified", help="A bag's images are undistorted already.")
    ] = None,
    depth_scale: Annotated[
        float | None, Option(help="A bag's metres per count.  [default: as our recorder noted]")
    ] = None,
    allow_repeats: Annotated[
        bool | None, Option("--allow-repeats", help="Take a bag's identical frames.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write demonstrations or recordings as a LeRobot v3 data set, with depth in millimetres."""
    for source in sources:
        existing_file(source)
    _require("lerobot", "pyarrow", "av")
    from manivid3d.lerobot.exporting import export_data_set
    from manivid3d.lerobot.source import ExportSettings
    from manivid3d_perception.bags.topics import Topics

    units = {"joint_units": joint_units, "calibration": calibration, "gripper": gripper or None}
    options = {"robot": robot, "instruction": instruction, "with_reference": with_reference}
    bags = {"fps": fps, "from_motion": from_motion, "colour": colour}
    camera = {"depth_scale": depth_scale, "rectified": rectified, "allow_repeats": allow_repeats}
    settings = ExportSettings.parse(units | options | bags | camera, "options")
    topics = Topics(frames_topic, info_topic, joints_topic, "", commands_topic, image_topic)
    with progress_bar(0, "frame", "exporting") as bar:
        result = export_data_set(sources, topics, settings, out, bar.update)
    lines = []
    for source in result["sources"]:
        lines.append(
            "{source}: {episodes} episodes, actions from the {actions_from}".format(**source)
        )
        lines += [f"  {note}" for note in source["notes"]]
    total = "{episodes} episodes of {frames} frames in all, at {fps:g} a second, are in {out}"
    report(result, as_json, "\n".join([*lines, total.format(**result)]))


def import_lerobot(
    name: Task,
    folder: Annotated[
        Path, Argument(metavar="DATASET", help="The folder that holds meta/info.json.")
    ],
    out: Annotated[Path, Option(help="A new or empty folder for the demonstrations.")],
    robot: Robot = None,
    camera_info: Annotated[
        Path | None,
        Option(callback=existing_file, help="The depth's intrinsics.  [default: the data set's]"),
    ] = None,
    rectified: Annotated[
        bool, Option("--rectified", help="The images are undistorted already.")
    ] = False,
    depth: Annotated[str, Option(help="The depth's feature.  [default: the only one]")] = "",
    depth_scale: Annotated[
        float | None,
        Option(help="Metres per unit that the camera gave.  [default: as the files say]"),
    ] = None,
    joints: Annotated[
        str,
        Option(help="The data set's name or column for each of the robot's joints, with commas."),
    ] = "",
    joint_units: Annotated[
        JointUnits | None, Option(help=f"{_UNITS}  [default: as our export noted]")
    ] = None,
    calibration: Calibration = None,
    gripper: Gripper = "",
    from_motion: Annotated[
        bool, Option("--from-motion", help="Derive the actions without the data set's own.")
    ] = False,
    keep_unfit: Annotated[
        bool, Option("--keep-unfit", help="Also keep episodes that leave the action space.")
    ] = False,
    lead: Annotated[
        float | None,
        Option(help="Seconds beyond a period that actions aim ahead.  [default: the robot's lag]"),
    ] = None,
    config: Config = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Turn a LeRobot v3 data set with depth into demonstrations. Nothing is downloaded."""
    from manivid3d.lerobot.info import Info

    info = Info.read(folder)
    depth = info.depth_feature(depth)
    _require("lerobot", "pyarrow", "av")
    from manivid3d.lerobot.importing import ImportSettings, import_data_set
    from manivid3d_policy.settings import for_clouds

    options: dict[str, Any] = {"from_motion": from_motion, "keep_unfit": keep_unfit, "lead": lead}
    options |= {"camera_info": camera_info, "rectified": rectified, "depth_scale": depth_scale}
    options |= {"joint_units": joint_units, "calibration": calibration, "gripper": gripper or None}
    settings = ImportSettings.parse(options | {"depth": depth, "joints": joints}, "options")
    task, asked = _as_trained(name, {"robot": robot}, config, overrides or ())
    with progress_bar(0, "frame", "importing") as bar:
        result = import_data_set(task, for_clouds(asked), info, settings, out, bar.update)
    head = (
        "{data_set}: {depth} at {depth_scale:g} m a unit, joints in {joint_units}, actions from "
        "the {actions_from}"
    )
    total = "{episodes} episodes of {steps} steps in all are in {out}; {left_out} left out"
    lines = describe_episodes(result["details"], "episode {index}")
    if result["missing"]:
        lines.append(f"  {result['missing']} more episodes are listed, but their files are absent")
    report(result, as_json, "\n".join([head.format(**result), *lines, total.format(**result)]))
    raise Exit(int(not result["episodes"]))


def _require(extra: str, *modules: str) -> None:
    """They are only sought, because ONNX Runtime must be told to stay silent before it loads."""
    if absent := [module for module in modules if not find_spec(module)]:
        raise MissingDependencyError(
            f"this needs {' and '.join(absent)}; install the extra manivid3d[{extra}]"
        )
