"""`replay`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from manivid3d.cli.common import Config, Json, Overrides, progress_bar, report
from manivid3d_core.errors import InputError
from manivid3d_core.storage import Format

REPLAY = Format("replay", 1)
_FOUND = "  [default: the only likely one]"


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
    frames_topic: Annotated[str, Option(help=f"Of depth images or clouds.{_FOUND}")] = "",
    info_topic: Annotated[str, Option(help=f"Of the images' CameraInfo.{_FOUND}")] = "",
    joints_topic: Annotated[str, Option(help=f"Of joint states.{_FOUND}")] = "",
    out: Annotated[Path | None, Option(help="A .json file for each frame's results.")] = None,
    config: Config = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Run a ROS 2 bag through the pipeline, with no need for ROS, and compare the commands."""
    from manivid3d.recording.bag import Bag
    from manivid3d.recording.topics import Topics, find_topics

    if out and out.suffix != ".json":
        raise InputError(f"--out must be a .json file, not {out}")
    bag = Bag(path)
    topics = find_topics(bag, Topics(frames_topic, info_topic, joints_topic))

    from manivid3d.recording.replay import Replay, load_bundle  # PyTorch takes seconds to import

    bundle, settings = load_bundle(bag, task, policy)
    job = Replay(bag, topics, bundle, settings.configured(config, overrides or ()), all_frames)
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
    if result["missing"]:
        lines.append(f"{result['missing']} frames that the live graph aligned are lost or unusable")
    if result["cut_short"]:
        lines.append("the file was cut short; all that it holds was read")
    lines += [f"dropped {count}: {cause}" for cause, count in result["dropped"].items()]
    return "\n".join(lines)
