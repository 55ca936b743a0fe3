"""Frames that a person takes for `calibrate`, and the command that uses them."""

import io
import shlex
import time
import uuid
from pathlib import Path

import numpy as np
import yaml

from manivid3d.view.cell import Outfit
from manivid3d.view.sight import Sight
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.storage import write_atomically
from manivid3d_description.grips import Grips
from manivid3d_perception.camera import Camera
from manivid3d_perception.pose.calibration import MAX_FRAMES

ENOUGH = 3
"""Frames, for joint offsets."""

_SAME_POSTURE = 0.05  # radians
_MOVED = 0.05  # metres by which the camera may seem to move, since wrong offsets shift it too


class Captures:
    """One set of frames, in a new folder under `parent`. Another arm or camera begins another."""

    def __init__(self, parent: Path) -> None:
        self._parent = parent.expanduser().absolute()
        self._begin(None)

    def _begin(self, source: tuple[str, str | None] | None) -> None:
        self._source = source
        self._folder = self._parent / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"
        self._postures: list[Array] = []
        self._eyes: list[Array] = []
        self._lines: list[list[str]] = []

    @property
    def count(self) -> int:
        return len(self._postures)

    @property
    def command(self) -> str:
        """For a shell; empty until there are enough frames."""
        return shlex.join(["sh", str(self._folder / "calibrate.sh")]) * (self.count >= ENOUGH)

    def add(self, outfit: Outfit, sight: Sight, is_still: bool) -> None:
        """A frame need not be aligned, since wrong offsets are a reason for its refusal."""
        frame, joints, pose = sight.frame, sight.joints, sight.base_from_camera
        if frame is None or joints is None:
            raise InputError("a capture needs a frame and the joints; see the steps above")
        if not is_still:
            raise InputError("the arm is moving; let it rest for a second, and capture again")
        lens = _camera_file(frame.camera) if frame.camera else None
        eyes = [] if pose is None else [pose[:3, 3]]
        has_moved = any(np.linalg.norm(a - b) > _MOVED for a in eyes for b in self._eyes[-1:])
        if has_moved or self._source != (outfit.robot.name, lens):
            self._begin((outfit.robot.name, lens))
        arm = ~Grips(outfit.robot).mask
        if any(np.abs(joints - each)[arm].max() < _SAME_POSTURE for each in self._postures):
            raise InputError("this posture has been captured; move the arm to another")
        if self.count == MAX_FRAMES:
            raise InputError(f"calibrate takes at most {MAX_FRAMES} frames")
        stored, name, camera = io.BytesIO(), f"frame-{self.count + 1:02}.npy", frame.camera
        np.save(stored, frame.points[:, 2].reshape(camera.height, -1) if camera else frame.points)
        write_atomically(self._folder / name, stored.getvalue())
        # As a printed message, which tells `calibrate` of any offsets that the driver has added.
        readings = f"name: {outfit.robot.joint_names} position: {joints.round(6).tolist()}"
        lines = [*self._lines, [name, f"--joints=header: {sight.offsets_note} {readings}"]]
        self._write_script(outfit, lens, lines)
        self._lines, self._eyes = lines, self._eyes + eyes
        self._postures.append(joints)

    def _write_script(self, outfit: Outfit, lens: str | None, frames: list[list[str]]) -> None:
        command = ["manivid3d", "calibrate", "--robot", str(outfit.bundle.absolute())]
        command += ["--joint-offsets", "--out", "calibration.yaml"]
        if lens:
            write_atomically(self._folder / "camera.yaml", lens.encode())
            command += ["--camera-info", "camera.yaml"]
        script = " \\\n  ".join([*map(shlex.join, [command, *frames]), '"$@"'])
        text = f'#!/bin/sh\ncd "$(dirname "$0")" || exit\nexec {script}\n'
        write_atomically(self._folder / "calibrate.sh", text.encode())


def _camera_file(camera: Camera) -> str:
    """In the layout of ROS's `CameraInfo`."""
    info = {"width": camera.width, "height": camera.height, "k": camera.intrinsics.ravel().tolist()}
    if any(camera.distortion):
        info |= {"d": list(camera.distortion), "distortion_model": camera.distortion_model}
    return yaml.safe_dump(info, default_flow_style=None)
