"""The steps of a first run. Each says what it found and, if it fails, what to do."""

import math
import re
from typing import Literal, NamedTuple

import numpy as np

from manivid3d.view.cell import Status
from manivid3d.view.sight import Sight
from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply
from manivid3d_description.model import Robot
from manivid3d_description.render import render_depth
from manivid3d_description.surface import body_of
from manivid3d_perception.frames import columns, deproject

_STILL = 0.01, 0.5  # radians within which the joints of a resting arm stay, and for what seconds
_EVERY = 1.0  # seconds between comparisons of the model with the cloud
_COMPARED_WIDTH = 320  # pixels, at most
_HIDDEN = 0.04  # metres before the model from which a point is another thing that hides it
_FEWEST = 30  # pixels of a link, for it to be judged
_TOLERANCE = 0.012  # metres

_FIX_CAMERA = (
    "Start the camera's driver, and name it to bringup with camera:= or depth_topic:=. "
    "`manivid3d doctor` lists the cameras that it finds."
)
_FIX_JOINTS = (
    "Switch the arm on, and name it to bringup with arm:=. `manivid3d doctor` with the same "
    "arguments reads its joints."
)
_FIX_OFFSETS = "Check that joint and those before it, or capture frames below for the offsets."
_FIXES = {
    "colour": "Give bringup a coloured cloud, or an image_topic:= that is registered to the depth. "
    "Or name the object with `manivid3d arm run --pick`.",
    "contradict": "Check the robot's file, and the joints' order and signs. " + _FIX_OFFSETS,
    "is not where": _FIX_OFFSETS,
    "of the robot shows": "Move the camera back, or clear its view of the arm.",
    "fixes the pose only": "Bring the camera nearer, or bend the arm.",
    "two places": "Move one of the two like robots to another posture.",
    "would lean": "Check the shoulder's angle. For a tilted base, raise align's max_tilt.",
    "stamp|clock": "The camera and the arm must both stamp with this machine's clock.",
    "align node": "Wait for it to load. The terminal shows its log.",
    "camera has moved": "Hold the camera still for a moment.",
    "": "Point the camera at the whole arm and the table, from about a metre. A folded arm is hard "
    "to find: clear its reach, and give `manivid3d arm home --blind`.",
}


class Step(NamedTuple):
    title: str
    status: Literal["ok", "fail", "waiting"]
    detail: str
    fix: str = ""


class Guide:
    def __init__(self) -> None:
        self.is_still = False
        """Whether the arm rests, so that its frames and its joints surely belong together."""
        self._posture: Array | None = None
        self._moved_at = self._compared_at = -math.inf
        self._gaps: dict[str, float] | None = None

    def see(self, robot: Robot, sight: Sight, now: float) -> None:
        joints, before = sight.joints, self._posture
        if (
            joints is None
            or before is None
            or joints.shape != before.shape
            or np.abs(joints - before).max() > _STILL[0]
        ):
            self._posture, self._moved_at = joints, now
        self.is_still = now - self._moved_at > _STILL[1]
        if sight.base_from_camera is None or sight.image is None:
            self._gaps, self._compared_at = None, -math.inf
        elif self.is_still and now - self._compared_at > _EVERY:
            self._gaps, self._compared_at = link_gaps(robot, sight), now

    def steps(self, robot: Robot, status: Status, sight: Sight) -> list[Step]:
        camera, joints = _camera(status, sight), _joints(robot, status, sight)
        found = _found(sight, can_tell=camera.status == joints.status == "ok")
        return [camera, joints, found, self._fit(can_tell=found.status == "ok")]

    def _fit(self, can_tell: bool) -> Step:
        title, gaps = "Does the model lie on the cloud?", self._gaps
        if not can_tell or gaps is None:
            return Step(title, "waiting", "This needs the robot found, and at rest.")
        if not gaps:
            return Step(title, "fail", "Too little of any link shows.", "Bring the camera nearer.")
        worst = max(gaps, key=gaps.__getitem__)
        if gaps[worst] > _TOLERANCE:
            detail = f"{worst} is {1e3 * gaps[worst]:.0f} mm from where the model has it."
            return Step(title, "fail", detail, _FIX_OFFSETS)
        detail = f"The {len(gaps)} links that show are within {1e3 * gaps[worst]:.1f} mm in depth."
        return Step(title, "ok", f"{detail} The green outline should hug the arm in the image.")


def link_gaps(robot: Robot, sight: Sight) -> dict[str, float]:
    """For each link that shows: metres by which the depths miss the model's, as a median."""
    image, pose = sight.image, sight.base_from_camera
    assert image and image.camera and pose is not None and sight.joints is not None
    step, surface = -(-image.camera.width // _COMPARED_WIDTH), body_of(robot).at(sight.joints)
    lens = image.camera.intrinsics / [[step], [step], [1]]
    shape = image.camera.height // step, image.camera.width // step
    model = render_depth(surface.solids, pose, lens, np.empty(shape, np.float32))
    points = deproject(model, lens)[model.ravel() > 0]
    placed = apply(pose, points)
    pixels, size = np.rint(sight.to_pixels(placed)), (image.camera.width, image.camera.height)
    inside = ((pixels >= 0) & (pixels < size)).all(1)
    depths = image.points[(pixels[inside] @ (1, size[0])).astype(int), 2] * sight.corrections[0]
    gaps, links = depths - points[inside, 2], surface.distances(columns(placed[inside]))[1]
    shows = (depths > 0) & (gaps > -_HIDDEN) & np.isfinite(gaps)
    return {
        robot.links[link].name: abs(float(np.median(own)))
        for link in np.unique(links).tolist()
        if len(own := gaps[shows & (links == link)]) >= _FEWEST
    }


def _camera(status: Status, sight: Sight) -> Step:
    title, frame = "Is the camera there?", sight.frame
    if status.camera_fault:
        return Step(title, "fail", status.camera_fault, _FIX_CAMERA)
    if frame is None:
        return Step(title, "waiting", "No frame has come yet.")
    kind = f"{frame.camera.width}×{frame.camera.height} depth images" if frame.camera else "Clouds"
    return Step(title, "ok", f"{kind} arrive.")


def _joints(robot: Robot, status: Status, sight: Sight) -> Step:
    title = "Do the joints arrive?"
    if status.joints_fault:
        return Step(title, "fail", status.joints_fault, _FIX_JOINTS)
    if sight.joints is None:
        return Step(title, "waiting", "No reading has come yet.")
    return Step(title, "ok", f"All {len(sight.joints)} joints of {robot.name} are read.")


def _found(sight: Sight, can_tell: bool) -> Step:
    title = "Is the robot found?"
    if not can_tell:
        return Step(title, "waiting", "This needs the camera and the joints.")
    if sight.base_from_camera is None:
        fix = next(fix for cause, fix in _FIXES.items() if re.search(cause, sight.reason))
        return Step(title, "fail", sight.reason, fix)
    x, y, z = sight.base_from_camera[:3, 3]
    where = f"The camera is at x {x:.2f}, y {y:.2f}, z {z:.2f} m from the base"
    return Step(title, "ok", f"{where}, with {sight.confidence:.0%} confidence.")
