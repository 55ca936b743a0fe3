"""`pick`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from manivid3d.cli.arguments import check_frames
from manivid3d.cli.common import Config, Json, Overrides, Policy, Seed, report
from manivid3d.cli.finding import JOINTS, Finder, Offsets, Robot, check_out, finish, pose_result
from manivid3d.cli.frames import CameraInfo, DepthScale, Frame, Rectified, refuse_overwrite
from manivid3d.graph import pixel_or_point
from manivid3d_core.errors import InputError
from manivid3d_core.registry import PICK
from manivid3d_core.storage import write_atomically

if TYPE_CHECKING:
    from manivid3d_core.arrays import Array
    from manivid3d_policy.pick.frame import Outcome


def pick(
    file: Frame,
    robot: Robot,
    joints: Annotated[str, Option(help=JOINTS)],
    at: Annotated[str, Option(help="The object: a pixel U,V, or X,Y,Z metres in the base frame.")],
    to: Annotated[str, Option(help="Where to put it, likewise.  [default: lift it 10 cm]")] = "",
    table: Annotated[
        float, Option(min=-2, max=0.05, help="Metres from the base up to the table's top.")
    ] = 0.0,
    out: Annotated[Path | None, Option(help="A picture of the plan to write.")] = None,
    policy: Policy = None,
    camera_info: CameraInfo = None,
    depth_scale: DepthScale = None,
    rectified: Rectified = False,
    offsets: Offsets = None,
    seed: Seed = 0,
    config: Config = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Plan a pick from one frame. Nothing moves.

    Exit status 3 if the camera's pose is in doubt, and 4 if there is no safe plan.
    """
    goal = pixel_or_point("--at", at), pixel_or_point("--to", to)
    if not goal[0]:
        raise InputError("--at must name the object, by a pixel U,V or a point X,Y,Z")
    if out:
        check_out(out, ".png")
        refuse_overwrite([out], [file])
    check_frames([file], camera_info, robot)
    from manivid3d_core.bundles import locate_for

    locate_for(PICK, policy)
    from manivid3d.pick_picture import draw_pick
    from manivid3d_perception.pose.aligner import Alignment
    from manivid3d_perception.preprocess import Preprocessed
    from manivid3d_perception.readers import read_frame
    from manivid3d_policy.pick.bundle import PickBundle
    from manivid3d_policy.pick.frame import FramePicker
    from manivid3d_policy.pick.moves import NoPlanError

    finder = Finder(robot, seed, config, overrides, offsets, physics=True)
    arm, bundle = finder.robot, PickBundle.load(policy)
    limits = bundle.settings.on_table(table).control.guard
    picker = FramePicker(arm, bundle.model, limits, goal[0], goal[1] or None)
    (posture,) = finder.postures([joints])
    stages, sighting = finder.find(*read_frame(file, camera_info, depth_scale, rectified), posture)
    said, audit = sighting.verdict, sighting.audit
    result: dict[str, Any] = {"aligned": not said.reason, "planned": False, "reason": said.reason}
    result |= pose_result(finder.joint_list.root, said.fit, audit.correction, audit.uncertainty, ())
    del result["unchecked"]
    if said.reason:
        finish(result, "no plan", as_json)
    alignment = Alignment(said.fit, said.confidence, "", audit.correction)
    seen = Preprocessed(stages.segmented, lambda: stages.summary)
    outcome = picker.plan(seen, alignment, posture, seed)
    result |= _described(outcome, finder.offsets) | {"joint_names": arm.joint_names}
    text = outcome.reason or (
        "a grasp {:.1f} cm wide at ({:.3f}, {:.3f}, {:.3f}) m, with a {:.0%} chance of holding"
    ).format(
        100 * result["opening"], *(row[3] for row in result["base_from_tool"][:3]), result["score"]
    )
    if out:
        write_atomically(out, draw_pick(outcome, arm, text))
        result["out"] = str(out)
    report(result, as_json, ("no plan" if outcome.reason else text) + f"\nwrote {out}" * bool(out))
    if outcome.reason:
        print(f"no safe plan: {outcome.reason}", file=sys.stderr)
        raise Exit(NoPlanError.exit_status)


def _described(outcome: "Outcome", offsets: "Array") -> dict[str, Any]:
    """Joints are in the terms of the arm's own readings."""
    found, centre = outcome.pick, outcome.track and outcome.track.centre.tolist()
    result = {"planned": found is not None, "reason": outcome.reason, "object_centre": centre}
    if found is None:
        return result
    return result | {
        "base_from_tool": found.base_from_tool.tolist(),
        "opening": found.opening,
        "score": found.chance,
        "path": (found.path - offsets).tolist(),
        "carry": (outcome.carry - offsets).tolist(),
    }
