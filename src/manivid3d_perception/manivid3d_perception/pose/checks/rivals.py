"""The usual mistakes with joint readings and camera models, as rival accounts of a frame."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_perception.camera import Camera
from manivid3d_perception.pose.checks.chain import Chain
from manivid3d_perception.pose.correction import MIRROR, UNCORRECTED, Correction

_OFF_CENTRE = 0.1  # of the image's size; real principal points lie within about 0.04 of the middle
_SMALL_OFFSET = 0.3  # radians that a fit covers by itself
_TURNS = np.radians([20, -20, 45, -45, 90, -90, 180])
_SLIDES = (0.05, -0.05, 0.15, -0.15)  # metres
_UNITS = (0.25, 0.1, 4.0)  # an L515's and a D405's counts taken for millimetres, and the reverse
_GROSS = (0.85, 1.18, 0.68, 1.47)  # factors beyond the reach of a fit


@dataclass(frozen=True)
class Rival:
    """Other readings or another camera model, and where the camera may then be."""

    cause: str
    """`joint`, `order`, `mirror`, `model`, `principal point`, `aspect` or `scale`."""
    joints: Array
    correction: Correction = UNCORRECTED
    joint: int | None = None
    """The joint whose reading is in doubt."""
    base_from_camera: Array | None = None
    """None if the robot has to be searched for."""


def off_centre(camera: Camera | None) -> bool:
    """Whether the camera matrix seems to be that of another image."""
    if camera is None or camera.cropped:
        return False
    place = (camera.intrinsics[:2, 2] + 0.5) / (camera.width, camera.height)
    return bool(np.abs(place - 0.5).max() > _OFF_CENTRE)


def near(chain: Chain, joints: Array, camera: Camera | None, pose: Array) -> Iterator[Rival]:
    """Those that fit about where the given pose does, and so may hide behind a good fit."""
    yield Rival("aspect", joints, base_from_camera=pose)
    for joint in chain.arm:
        yield Rival("joint", joints, joint=joint, base_from_camera=pose)
    # The mirror image of an arm is nearly the same arm, seen from the other side of its plane.
    skin = chain.body.at(joints).skin.points[::8]
    across = np.linalg.eigh(np.cov(skin[:, :2].T))[1][:, 0]
    reflection = np.eye(4)
    reflection[:2, :2] -= 2 * np.outer(across, across)
    reflection[:2, 3] = 2 * across * (across @ skin[:, :2].mean(0))
    yield Rival("mirror", joints, MIRROR, None, reflection @ pose @ np.diag([-1, 1, 1, 1]))
    middle = (skin.mean(0) - pose[:3, 3]) @ pose[:3, :3]
    for rival in _other_cameras(joints, camera):
        moved = rival.correction.points(middle[None].astype(np.float32), camera)
        if len(moved):
            shifted = pose.copy()
            shifted[:3, 3] += pose[:3, :3] @ (middle - moved[0])
            yield replace(rival, base_from_camera=shifted)


def bent(chain: Chain, joints: Array, pose: Array, signs_only: bool) -> Iterator[Rival]:
    """Large errors of one joint. The pose may have fitted the links before it, or those after."""
    for joint in chain.arm:
        offsets = () if signs_only else _TURNS if chain.turns[joint] else _SLIDES
        flip = [-2 * joints[joint]] * bool(abs(2 * joints[joint]) > _SMALL_OFFSET)
        for offset in (*flip, *offsets):
            other = joints + offset * (np.arange(len(joints)) == joint)
            yield Rival("joint", other, UNCORRECTED, joint, pose)
            swing = chain.swing(joints, other, chain.child(joint))
            yield Rival("joint", other, UNCORRECTED, joint, swing @ pose)


def far(chain: Chain, joints: Array, camera: Camera | None) -> Iterator[Rival]:
    """Those under which a first pose means nothing, the likeliest first."""
    yield from _other_cameras(joints, camera)
    yield Rival("mirror", joints, MIRROR)
    for joint in chain.arm[1:]:
        if abs(2 * joints[joint]) > _SMALL_OFFSET:
            yield Rival(
                "joint", np.where(np.arange(len(joints)) == joint, -joints, joints), joint=joint
            )
    for order in _orders(chain):
        yield Rival("order", joints[order])
    for factor in (*_UNITS, *_GROSS):
        yield Rival("scale", joints, UNCORRECTED.stretched(np.full(3, factor)))
    for factor in _GROSS:
        yield Rival("scale", joints, UNCORRECTED.stretched(np.array([factor, factor, 1])))


def _orders(chain: Chain) -> Iterator[Array]:
    """For each joint, the place in the readings where a driver may have put it."""
    given, fingers = np.arange(len(chain.names)), len(chain.names) - len(chain.arm)
    by_name = np.argsort(np.argsort(chain.names))
    # UR's drivers report the elbow first, which swaps the first joint and the third.
    swapped = np.r_[given[:3][::-1], given[3:]]
    orders = [np.roll(given, -count) for count in (1, fingers)] + [by_name, swapped]
    orders += [np.r_[given[:j], j + 1, j, given[j + 2 :]] for j in chain.arm[:-1]]
    for order in dict.fromkeys(map(tuple, orders)):
        if order != tuple(given):
            yield np.array(order)


def _other_cameras(joints: Array, camera: Camera | None) -> Iterator[Rival]:
    if camera and camera.other:
        yield Rival("model", joints, Correction(other_model=True))
    if camera and off_centre(camera):
        given, size = camera.intrinsics, np.array([camera.width, camera.height])
        resize = size / 2 / np.maximum(given[:2, 2] + 0.5, size / 8)
        for factors in dict.fromkeys([(1.0, 1.0), (resize[0],) * 2, (resize[1],) * 2]):
            right = given.copy()
            right[[0, 1], [0, 1]] *= factors
            right[:2, 2] = (size - 1) / 2
            yield Rival("principal point", joints, Correction(np.linalg.inv(right) @ given))
