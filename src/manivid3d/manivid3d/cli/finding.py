"""What the commands that read frames share: finding the robot, and reporting the pose."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from manivid3d.cli.common import report
from manivid3d_core.errors import InputError

if TYPE_CHECKING:
    from manivid3d_core.arrays import Array
    from manivid3d_perception.camera import Camera
    from manivid3d_perception.pose.calibration import Calibration, Sighting
    from manivid3d_perception.pose.correction import Correction
    from manivid3d_perception.pose.offset_calibration import Reader
    from manivid3d_perception.pose.offsets import Estimate
    from manivid3d_perception.pose.registration import Fit
    from manivid3d_perception.preprocess import Stages

_REFUSED = 3  # the exit status

ROBOT = "A robot from `manivid3d list`, or a URDF, xacro or MJCF file."
JOINTS = "Radians and metres, from the base outwards (Q1,Q2,…) or by name (NAME=Q,…)."
Robot = Annotated[str, Option(help=ROBOT)]
Offsets = Annotated[
    Path | None, Option(help="Correct the readings by this file from `calibrate --joint-offsets`.")
]


class Finder:
    """Looks for one robot in frames. Its imports are late, so that `--help` is quick."""

    def __init__(
        self,
        robot: str,
        seed: int,
        config: Path | None,
        overrides: Sequence[str] | None,
        offsets: Path | None,
        physics: bool = False,
    ) -> None:
        from manivid3d_description.load.joint_lists import JointList
        from manivid3d_description.load.robot_files import load_robot
        from manivid3d_description.offsets import read_offsets
        from manivid3d_perception.pose.calibration import LocateSettings
        from manivid3d_perception.pose.checks.chain import Chain, chain_of

        self.settings = LocateSettings().configured(config, overrides or ())
        self.robot = model = load_robot(robot, physics)
        self._chain = Chain(model, may_lack_hands=True) if physics else chain_of(model)
        self.joint_list, self._seed = JointList(model), seed
        self.robot_name, self._has_file = model.name, offsets is not None
        self.offsets = read_offsets(offsets, model) if offsets else self._vector({})
        """(joints,): what is added to the arm's own readings."""
        self._guesses: Any = lambda *_: ()
        if model.arms:  # A maker's file that was only read has no ViewNet.
            from manivid3d_perception.viewnet.estimator import PoseEstimator

            self._guesses = PoseEstimator.find(model).guesses

    def postures(self, texts: Sequence[str]) -> list["Array"]:
        """The corrected joints for each `--joints`."""
        from manivid3d_description.load.joint_lists import parse_applied, parse_readings

        given = [self.joint_list.joints(parse_readings(text)) for text in texts]
        notes = [parse_applied(text) for text in texts]
        own = [joints - self._vector(note) for joints, note in zip(given, notes, strict=True)]
        return self.corrected(own, next(filter(None, reversed(notes)), {}))

    def corrected(self, own: Sequence["Array"], applied: Mapping[str, float]) -> list["Array"]:
        """The arm's own readings plus the file's offsets, or else those that the driver applied."""
        if not self._has_file:
            self.offsets = self._vector(applied)
        return [joints + self.offsets for joints in own]

    def find(
        self, cloud: "Array", camera: "Camera | None", joints: "Array"
    ) -> tuple["Stages", "Sighting"]:
        from manivid3d_perception.pose.calibration import Sighting, locate
        from manivid3d_perception.pose.checks.audit import Audit
        from manivid3d_perception.pose.verdict import refusal
        from manivid3d_perception.preprocess import run_stages

        if reason := self.joint_list.misfit(joints):
            stages = run_stages(cloud, self.settings.preprocess, self._seed)
            refused = Audit(refusal(reason))
            return stages, Sighting(self._chain, self.joint_list.rest, stages.segmented, refused)
        return locate(self._chain, joints, cloud, camera, self.settings, self._seed, self._guesses)

    def find_offsets(
        self, postures: Sequence["Array"], readers: Sequence["Reader"]
    ) -> tuple["Calibration", "Estimate | None"]:
        from manivid3d_perception.pose.offset_calibration import calibrate_offsets

        return calibrate_offsets(
            self._chain, postures, readers, self.settings, self._seed, self._guesses
        )

    def _vector(self, named: Mapping[str, float]) -> "Array":
        import numpy as np

        return np.array([named.get(name, 0.0) for name in self.joint_list.ranges])


def check_out(out: Path, *suffixes: str) -> None:
    """Before the work, not after it."""
    if out.suffix.lower() not in suffixes:
        raise InputError(f"--out must end in {' or '.join(suffixes)}, not {out.name!r}")
    folder = next(filter(os.path.exists, out.absolute().parents))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise InputError(f"cannot write {out}: {folder} is not a writable folder")


def pose_result(
    root: str, fit: "Fit", correction: "Correction", uncertainty: float, unchecked: Sequence[str]
) -> dict[str, Any]:
    """The keys that describe a pose. `uncertainty` is in metres, and 0 for a refused pose."""
    fitted = fit.uncertainty > 0  # It is 0 for the identity that stands in for no candidate.
    return {
        "base_frame": root,
        "base_from_camera": fit.base_from_camera.tolist(),
        "depth_correction": round(fit.depth_scale * correction.depth_factor, 5),
        "focal_correction": round(correction.focal_factor, 5),
        "other_camera_model": correction.other_model,
        "noise_mm": round(1e3 * fit.noise, 2) if fitted else None,
        "uncertainty_mm": round(1e3 * max(uncertainty, fit.uncertainty), 2) if fitted else None,
        "unchecked": list(unchecked),
    }


def pose_text(result: dict[str, Any]) -> str:
    """An accepted `pose_result`, for people."""
    lines = [f"{result['base_frame']} from the camera's optical frame:"]
    lines += ["".join(f"{value:10.5f}" for value in row) for row in result["base_from_camera"]]
    if result["other_camera_model"]:
        lines.append("the image fits the camera info's other model (P, or K and D), which was used")
    if result["focal_correction"] != 1:
        lines.append(f"the focal length was multiplied by {result['focal_correction']:.4f}")
    lines.append(f"depths were multiplied by {result['depth_correction']:.4f}")
    lines.append(
        f"the uncertainty is {result['uncertainty_mm']:.1f} mm where the arm works, and more at "
        "the camera itself"
    )
    if result["unchecked"]:
        lines.append(f"this cannot check {'; '.join(result['unchecked'])}")
    return "\n".join(lines)


def finish(result: dict[str, Any], text: str, as_json: bool) -> None:
    report(result, as_json, text)
    if result["reason"]:
        print(f"not aligned: {result['reason']}", file=sys.stderr)
        raise Exit(_REFUSED)
