"""`align`, `calibrate` and `inspect`."""

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from manivid3d.cli.common import Config, Json, Overrides, Seed, progress_bar, report
from manivid3d.cli.frames import CameraInfo, DepthScale, Frame, refuse_overwrite
from manivid3d_core.errors import InputError
from manivid3d_core.storage import Format, write_atomically

if TYPE_CHECKING:
    from manivid3d_core.arrays import Array
    from manivid3d_description.robot_files import Target
    from manivid3d_perception.calibration import Calibration, Sighting
    from manivid3d_perception.preprocess import Stages
    from manivid3d_perception.registration import Fit

CALIBRATION = Format("calibration", 1)
_OPTICAL = "camera_depth_optical_frame"
_REFUSED = 3  # the exit status

_ROBOT = "A robot from `manivid3d list`, or a URDF or MJCF file."
_JOINTS = "Radians and metres, from the base outwards (Q1,Q2,…) or by name (NAME=Q,…)."
Robot = Annotated[str, Option(help=_ROBOT)]


def align(
    file: Frame,
    robot: Robot,
    joints: Annotated[str, Option(help=_JOINTS)],
    camera_info: CameraInfo = None,
    depth_scale: DepthScale = None,
    seed: Seed = 0,
    config: Config = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Find where the camera is from one frame of the robot. Exit status 3 if that is in doubt."""
    finder = _Finder(robot, camera_info, depth_scale, seed, config, overrides)
    posture = finder.joints(joints)
    _finish(*_described(finder.find(file, posture)[1], finder.target, posture), as_json)


def calibrate(
    files: Annotated[list[Path], Argument(help="Frames from a camera that stood still.")],
    robot: Robot,
    joints: Annotated[list[str], Option(help=f"Once for each file, or once for all. {_JOINTS}")],
    out: Annotated[Path | None, Option(help="Write the pose here, as YAML.")] = None,
    camera_frame: Annotated[
        str | None,
        Option(help=f"The camera's optical frame.  [default: --camera-info's, or {_OPTICAL}]"),
    ] = None,
    camera_info: CameraInfo = None,
    depth_scale: DepthScale = None,
    seed: Seed = 0,
    config: Config = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Fuse several frames into one camera pose, for ROS's static_transform_publisher."""
    import yaml

    from manivid3d_core.transforms import quaternion_xyzw
    from manivid3d_perception import calibration
    from manivid3d_perception.readers.camera import read_frame_id

    if len(files) > calibration.MAX_FRAMES:
        raise InputError(f"{len(files)} frames were given; the limit is {calibration.MAX_FRAMES}")
    if len(joints) not in (1, len(files)):
        raise InputError(f"there are {len(files)} files, but --joints is given {len(joints)} times")
    if out:
        _check_out(out, ".yaml", ".yml")
    refuse_overwrite([out] if out else [], [*files, Path(robot), camera_info, config])
    finder = _Finder(robot, camera_info, depth_scale, seed, config, overrides)
    postures = [finder.joints(text) for text in joints] * (len(files) // len(joints))
    camera_frame = camera_frame or (read_frame_id(camera_info) if camera_info else "") or _OPTICAL
    found = finder.fuse(files, postures)
    pose, root = found.fit.base_from_camera, finder.target.root
    place = dict(zip("xyz", pose[:3, 3].round(6).tolist(), strict=True))
    turn = dict(zip("xyzw", quaternion_xyzw(pose).round(8).tolist(), strict=True))
    options: dict[str, object] = {**place, **{f"q{axis}": value for axis, value in turn.items()}}
    options |= {"frame-id": root, "child-frame-id": camera_frame}
    words = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    command = shlex.join(["ros2", "run", "tf2_ros", "static_transform_publisher", *words])
    frames = [
        {"file": str(file), "used": not said.reason, "confidence": round(said.confidence, 3)}
        | {"gap_mm": gap and round(1e3 * gap, 1), "reason": said.reason}
        | {"joints": finder.target.named(posture)}
        for file, posture, said, gap in zip(
            files, postures, found.verdicts, found.gaps, strict=True
        )
    ]
    result = {"aligned": not found.reason, "reason": found.reason, **_numbers(found.fit, root)}
    result |= {"camera_frame": camera_frame, "translation": place, "rotation": turn}
    result |= {"command": command, "frames": frames}
    lines = [f"{frame['file']}: {frame['reason'] or 'used'}" for frame in frames]
    lines += [] if found.reason else [_pose_text(found.fit, root), f"Publish it with:\n{command}"]
    if out and not found.reason:
        stored = yaml.safe_dump(CALIBRATION.stamp(result), sort_keys=False)
        try:
            write_atomically(out, stored.encode())
        except InputError as error:  # such as a full disk, which must not cost the result
            raise InputError(f"{error}; the pose is published by: {command}") from None
    _finish(result, "\n".join(lines), as_json)


def inspect(
    file: Frame,
    robot: Annotated[str | None, Option(help=f"{_ROBOT} Without one, only preprocess.")] = None,
    joints: Annotated[str | None, Option(help=_JOINTS)] = None,
    out: Annotated[Path, Option(help="The picture to write.")] = Path("inspect.png"),
    camera_info: CameraInfo = None,
    depth_scale: DepthScale = None,
    seed: Seed = 0,
    config: Config = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Draw every stage of one frame, and the robot's model over the aligned cloud."""
    from manivid3d.inspection import draw_stages
    from manivid3d_perception.calibration import LocateSettings
    from manivid3d_perception.preprocess import run_stages
    from manivid3d_perception.readers import read_cloud

    _check_out(out, ".png")
    if (robot is None) != (joints is None):
        raise InputError("--robot and --joints go together")
    refuse_overwrite([out], [file])
    if robot is None or joints is None:
        settings = LocateSettings().configured(config, overrides or ()).preprocess
        stages = run_stages(read_cloud(file, camera_info, depth_scale), settings, seed)
        write_atomically(out, draw_stages(stages))
        if not stages.points_in:
            print(f"warning: {file} has no valid point", file=sys.stderr)
        report({"out": str(out)}, as_json, f"wrote {out}")
        return
    finder = _Finder(robot, camera_info, depth_scale, seed, config, overrides)
    posture = finder.joints(joints)
    stages, sighting = finder.find(file, posture)
    write_atomically(out, draw_stages(stages, sighting))
    result, text = _described(sighting, finder.target, posture)
    _finish(result | {"out": str(out)}, f"{text}\nwrote {out}", as_json)


class _Finder:
    def __init__(
        self,
        robot: str,
        camera_info: Path | None,
        depth_scale: float | None,
        seed: int,
        config: Path | None,
        overrides: Sequence[str] | None,
    ) -> None:
        from manivid3d_core import registry
        from manivid3d_description.robot_files import find_target
        from manivid3d_perception.calibration import LocateSettings

        self.settings = LocateSettings().configured(config, overrides or ())
        self.target, self._reading, self._seed = (
            find_target(robot),
            (camera_info, depth_scale),
            seed,
        )
        self._viewnet: Any = None
        if robot in registry.names("robot"):
            from manivid3d_perception.viewnet.estimator import PoseEstimator

            with suppress(InputError):  # none is shipped for it
                self._viewnet = PoseEstimator.find(robot)

    def joints(self, text: str) -> "Array":
        from manivid3d_description.joint_lists import parse_readings

        return self.target.joints(parse_readings(text))

    def find(self, file: Path, joints: "Array") -> tuple["Stages", "Sighting"]:
        from manivid3d_perception.calibration import Sighting, locate
        from manivid3d_perception.preprocess import run_stages
        from manivid3d_perception.readers import read_cloud
        from manivid3d_perception.verdict import refusal

        def guesses(*seen: Any) -> Any:
            return self._viewnet.guesses(*seen, joints) if self._viewnet else ()

        cloud, body = read_cloud(file, *self._reading), self.target.body
        if reason := self.target.misfit(joints):
            stages = run_stages(cloud, self.settings.preprocess, self._seed)
            return stages, Sighting(body.at(self.target.rest), stages.segmented, refusal(reason))
        return locate(body.at(joints), cloud, self.settings, self._seed, guesses)

    def fuse(self, files: Sequence[Path], postures: Sequence["Array"]) -> "Calibration":
        from manivid3d_perception import calibration
        from manivid3d_perception.verdict import refusal

        shots, sightings = list(zip(files, postures, strict=True)), []
        for file, posture in shots:
            if reason := self.target.misfit(posture):  # then the model suits none of the frames
                said = refusal(f"for {file}, {reason}")
                count = len(files)
                return calibration.Calibration(
                    said.fit, said.reason, [said] * count, [None] * count
                )
        with progress_bar(len(files), "frame", "calibrate") as bar:
            for file, posture in shots:
                sightings.append(self.find(file, posture)[1])
                bar.update()
        return calibration.calibrate(sightings, self.settings)


def _check_out(out: Path, *suffixes: str) -> None:
    """Before the work, not after it."""
    if out.suffix.lower() not in suffixes:
        raise InputError(f"--out must end in {' or '.join(suffixes)}, not {out.name!r}")
    folder = next(filter(os.path.exists, out.absolute().parents))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise InputError(f"cannot write {out}: {folder} is not a writable folder")


def _numbers(fit: "Fit", root: str) -> dict[str, Any]:
    fitted = fit.uncertainty > 0  # not so for the identity that stands in for no candidate
    return {
        "base_frame": root,
        "base_from_camera": fit.base_from_camera.tolist(),
        "depth_correction": round(fit.depth_scale, 5),
        "noise_mm": round(1e3 * fit.noise, 2) if fitted else None,
        "uncertainty_mm": round(1e3 * fit.uncertainty, 2) if fitted else None,
    }


def _pose_text(fit: "Fit", root: str) -> str:
    rows = ["".join(f"{value:10.5f}" for value in row) for row in fit.base_from_camera]
    notes = [
        f"depths fit best when multiplied by {fit.depth_scale:.4f}",
        f"noise alone leaves {1e3 * fit.uncertainty:.1f} mm of error at the robot; distortion and "
        "the model's faults add to it, and each degree is 17 mm a metre at the camera itself",
    ]
    return "\n".join([f"{root} from the camera's optical frame:", *rows, *notes])


def _described(
    sighting: "Sighting", target: "Target", posture: "Array"
) -> tuple[dict[str, Any], str]:
    said, root = sighting.verdict, target.root
    result = {"aligned": not said.reason, "confidence": said.confidence, "reason": said.reason}
    result |= _numbers(said.fit, root) | {"evidence": vars(said.evidence)}
    result |= {"joints": target.named(posture)}
    text = f"confidence {said.confidence:.2f}"
    return result, text if said.reason else f"{_pose_text(said.fit, root)}\n{text}"


def _finish(result: dict[str, Any], text: str, as_json: bool) -> None:
    report(result, as_json, text)
    if result["reason"]:
        print(f"not aligned: {result['reason']}", file=sys.stderr)
        raise Exit(_REFUSED)
