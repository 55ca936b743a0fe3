"""`replay` and `import-demos`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from manivid3d.cli.arguments import existing_file
from manivid3d.cli.common import Config, Json, Overrides, Pick, Place, Task, progress_bar, report
from manivid3d.cli.tasks import _as_trained
from manivid3d.graph import pixel_or_point
from manivid3d_core.errors import InputError
from manivid3d_core.storage import Format

REPLAY = Format("replay")
_FOUND = "  [default: the only likely one]"
_NOTED = "  [default: as our recorder noted]"
_MISFITS = {
    "too_fast": "too fast (control.step, control.turn, control.guard.speed)",
    "tilted": "with the tool over 10° from pointing down",
    "outside": "outside the tool's box (control.workspace, layout.table.height)",
    "turned": "turned too far (control.max_yaw)",
}

InfoTopic = Annotated[str, Option(help=f"Of the images' CameraInfo.{_FOUND}")]
JointsTopic = Annotated[
    str, Option(help="Of joint states; commas between several.  [default: the likely ones]")
]


def replay(
    path: Annotated[
        Path, Argument(metavar="BAG", help="An .mcap or .db3 file, or a bag's folder.")
    ],
    task: Annotated[str | None, Option(help="[default: the policy's]")] = None,
    policy: Annotated[
        Path | None, Option(help="A bundle's folder.  [default: the recorded one]")
    ] = None,
    all_frames: Annotated[
        bool, Option("--all-frames", help="Not only those that the live nodes took.")
    ] = False,
    pick: Pick = "",
    place: Place = "",
    frames_topic: Annotated[str, Option(help=f"Of depth images or clouds.{_FOUND}")] = "",
    info_topic: InfoTopic = "",
    joints_topic: JointsTopic = "",
    image_topic: Annotated[str, Option(help=f"Of colour, registered to the depth.{_NOTED}")] = "",
    out: Annotated[Path | None, Option(help="A .json file for each frame's results.")] = None,
    config: Config = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Run a ROS 2 bag through the pipeline, with no need for ROS, and compare the commands."""
    if out and out.suffix != ".json":
        raise InputError(f"--out must be a .json file, not {out}")
    objects = pixel_or_point("--pick", pick), pixel_or_point("--place", place)
    existing_file(path)
    from manivid3d_perception.bags.bag import Bag
    from manivid3d_perception.bags.topics import Topics, find_topics

    bag = Bag(path)
    topics = find_topics(bag, Topics(frames_topic, info_topic, joints_topic, image=image_topic))

    from manivid3d.recording.replay import Replay, load_bundle  # PyTorch takes seconds to import

    bundle, settings = load_bundle(bag, task, policy)
    settings = settings.configured(config, overrides or ())
    job = Replay(bag, topics, bundle, settings, all_frames, *objects)
    with progress_bar(job.frames, "frame", "replaying") as bar:
        outcome = job.run(bar.update)
    if not outcome.steps:
        causes = "; ".join(cause for cause, _ in outcome.dropped.most_common(2))
        why = causes or "the live graph aligned none of them, so try --all-frames"
        raise InputError(f"none of the {outcome.frames} frames in {path} can be replayed: {why}")
    result = outcome.summary() | {"cut_short": bag.cut_short, "topics": topics._asdict()}
    if out:
        steps = [{key: _plain(value) for key, value in vars(s).items()} for s in outcome.steps]
        REPLAY.write_json(out, result | {"joints": outcome.joints, "steps": steps})
    report(result, as_json, _describe(result))


def import_demos(
    name: Task,
    bags: Annotated[
        list[Path], Argument(metavar="BAG...", help=".mcap or .db3 files, or bags' folders.")
    ],
    out: Annotated[Path, Option(help="A new or empty folder for the demonstrations.")],
    frames_topic: Annotated[str, Option(help=f"Of depth images.{_FOUND}")] = "",
    info_topic: InfoTopic = "",
    joints_topic: JointsTopic = "",
    commands_topic: Annotated[
        str, Option(help="Of target positions, as JointState.  [default: joint_command, if any]")
    ] = "",
    from_motion: Annotated[
        bool, Option("--from-motion", help="Derive the actions without the recorded commands.")
    ] = False,
    keep_unfit: Annotated[
        bool, Option("--keep-unfit", help="Also keep episodes that leave the action space.")
    ] = False,
    max_gap: Annotated[float, Option(help="Seconds of silence that end an episode.")] = 0.5,
    lead: Annotated[
        float | None,
        Option(help="Seconds beyond a period that actions aim ahead.  [default: the robot's lag]"),
    ] = None,
    depth_scale: Annotated[float | None, Option(help=f"Metres per count.{_NOTED}")] = None,
    rectified: Annotated[
        bool | None, Option("--rectified", help=f"The images are undistorted already.{_NOTED}")
    ] = None,
    allow_repeats: Annotated[
        bool | None, Option("--allow-repeats", help=f"Take identical frames.{_NOTED}")
    ] = None,
    config: Config = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Turn ROS 2 bags of a teleoperated or hand-guided arm into demonstrations."""
    for bag in bags:
        existing_file(bag)
        if (bag / "meta" / "info.json").is_file():
            raise InputError(f"{bag} is a LeRobot data set, which `import-lerobot` takes")
    from manivid3d.recording.importing import ImportSettings, import_demonstrations
    from manivid3d_perception.bags.topics import Topics
    from manivid3d_policy.settings import for_clouds

    options = {"from_motion": from_motion, "keep_unfit": keep_unfit, "max_gap": max_gap}
    camera = {"depth_scale": depth_scale, "rectified": rectified, "allow_repeats": allow_repeats}
    settings = ImportSettings.parse({**options, **camera, "lead": lead}, "options")
    task, asked = _as_trained(name, {}, config, overrides or ())
    training = for_clouds(asked)
    topics = Topics(frames_topic, info_topic, joints_topic, commands=commands_topic)
    with progress_bar(0, "frame", "importing") as bar:
        result = import_demonstrations(task, training, bags, topics, settings, out, bar.update)
    report(result, as_json, _describe_import(result))
    raise Exit(int(not result["episodes"]))


def _describe_import(result: dict[str, Any]) -> str:
    lines = []
    for bag in result["bags"]:
        lines.append("{bag}: {frames} frames, actions from the {actions_from}".format(**bag))
        lines += ["  the file was cut short; all that it holds was read"] * bag["cut_short"]
        lines += [f"  dropped {count}: {cause}" for cause, count in bag["dropped"].items()]
        lines += describe_episodes(bag["episodes"], "at {start:.1f} s")
    total = "{episodes} episodes of {steps} steps in all are in {out}; {left_out} left out"
    return "\n".join([*lines, total.format(**result)])


def describe_episodes(episodes: list[dict[str, Any]], title: str) -> list[str]:
    """What became of imported episodes. `title` is a template, which each one fills."""
    lines = []
    for one in episodes:
        fate = one["file"] or f"left out: {one['left_out']}"
        lines.append(f"  {title.format(**one)}, {one['steps']} steps: {fate}")
        lines += [f"    {n} steps {_MISFITS[cause]}" for cause, n in one["misfits"].items()]
    return lines


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _describe(result: dict[str, Any]) -> str:
    lines = [
        "{processed} of {frames} frames replayed, {aligned} aligned, {commands} commands".format(
            **result
        )
    ]
    if result["compared"]:
        verdict = "the same as" if result["same"] else "not the same as"
        gap = result["max_difference"]
        detail = "" if gap is None else f" (largest difference {gap:.2g} rad or m)"
        lines.append(f"they are {verdict} the {result['compared']} recorded ones{detail}")
    lines += [result["refusal"]] if result["refusal"] else []
    if result["missing"]:
        lines.append(f"{result['missing']} frames that the live graph aligned are lost or unusable")
    if result["cut_short"]:
        lines.append("the file was cut short; all that it holds was read")
    lines += [f"dropped {count}: {cause}" for cause, count in result["dropped"].items()]
    return "\n".join(lines)
