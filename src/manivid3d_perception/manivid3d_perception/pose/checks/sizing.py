"""Corrects the depth scale or the focal length, from the robot's size in a frame.

Either error makes the robot too wide or too narrow, which a frame shows well. Only a wrong depth
scale changes the robot's relief too, which a frame shows far less well. The two put the camera at
different distances, so it matters which it is.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from manivid3d_core.arrays import Array
from manivid3d_perception.frames import columns
from manivid3d_perception.pose.checks import reasons
from manivid3d_perception.pose.checks.fitting import (
    MAX_FATTENING,
    Explanation,
    Shot,
    clear_gain,
    fit,
    lens_axes,
)
from manivid3d_perception.pose.registration import FINE, refine

_TRUE = 0.013  # a smaller error of size is left to the registration
_USUAL = 0.052  # depth cameras' own scales are off by up to this much, and their lenses seldom
_ODDS = 5.0  # the log odds on the focal length, if it leads the depth scale by a clear gain
_QUIET = 0.005  # metres of noise beyond which such a lead says less
_BIAS = 0.3  # the log odds on the depth scale before any evidence
_SURE = 0.12  # a smaller chance is taken for none
_MAX_DOUBT = 0.027  # metres
_GROSS = 0.15  # a larger error is the user's to put right
_LEAST_DOUBT = 0.003  # of the distance; no frame shows the robot's size better
_STEPS = (2.5, 2.5, 2, 1.5, 1, 1)
_THIN = 0.003  # metres of fattening up to which outlines are trusted
_FAT = 0.007  # metres of fattening from which they are not trusted at all
_FAT_BY_NOISE = 0.25, 0.6  # the same, as shares of the camera's noise
_SIZE_NOISE = 1.2  # times the noise over the robot's size: an error that may be noise alone
# Fattening of this share of the root of the robot's area makes it look larger by a factor of e.
_FAT_LEVER = 0.65


@dataclass(frozen=True)
class Sizing:
    state: Explanation
    """With the stretch that corrects the camera, if there is a `cause`."""
    cause: str = ""
    """`depth scale` or `focal length`; empty if the robot has its true size."""
    doubt: float = 0.0
    """Metres by which the camera's distance is left in doubt."""
    true_outlines: bool = False
    """Whether the camera draws outlines where they are, so that `state` can be relied on."""
    reason: str = ""
    """Why no correction can be trusted; empty if one can, or none is needed."""


def resize(shot: Shot, state: Explanation, noise: float) -> Sizing:
    """From a fit whose stretches were free. `noise` is the camera's, in metres."""
    across, along = axes = lens_axes(len(shot.joints))
    state = fit([shot], state, noise, axes, _STEPS)
    # Noise alone looks like some fattening, and like some change of size.
    thin, thick = np.maximum((_THIN, _FAT), np.multiply(_FAT_BY_NOISE, noise))
    fat = float(np.clip((state.fattening - thin) / (thick - thin), 0, 1))
    true = max(_TRUE, (1 - fat) * _SIZE_NOISE * noise / math.sqrt(shot.body.area))
    width = state.stretch[1]
    size = width ** (1 - fat) * _registered_size(shot, state, noise) ** fat if fat else width
    error, distance = abs(math.log(size)), _distance(shot, state)
    if error <= true:
        return Sizing(
            restretched(shot, state, np.ones(3)),
            doubt=max(error, fat * _TRUE, _LEAST_DOUBT) * distance,
            true_outlines=fat < 0.5,
        )
    depth, focal = (
        fit(
            [shot], restretched(shot, state, np.array([width, width, z])), noise, free[None], _STEPS
        )
        for z, free in ((width, across + along), (1.0, across))
    )
    lead = (focal.score - depth.score) / clear_gain(state)
    # A camera that fattens outlines distorts relief too much to tell the two apart.
    blind = fat > 0.5
    chance = 0.0 if blind else float(expit(_ODDS * lead * min(_QUIET / noise, 1.0) - _BIAS))
    sure = min(chance, 1 - chance) < _SURE
    cause = "focal length" if chance > 0.5 else "depth scale"
    # In doubt the camera is put between its two places, and may be this far from the true one.
    doubt = (
        error
        * distance
        * (1.0 if blind else min(chance, 1 - chance) if sure else max(chance, 1 - chance))
    )
    if error > _USUAL if blind else not sure and doubt > _MAX_DOUBT:
        return Sizing(state, reason=reasons.scale(size, ""))
    if error > _GROSS:
        return Sizing(state, reason=reasons.scale(size, cause))
    relief = size ** (1 - (round(chance) if sure else chance))
    corrected = restretched(shot, state, np.array([size, size, relief]))
    return Sizing(corrected, cause, max(doubt, 1.5 * _LEAST_DOUBT * distance), not blind)


def restretched(shot: Shot, state: Explanation, stretch: Array) -> Explanation:
    """The same fit under other (3,) stretches, with the camera moved to keep the robot in place."""
    pose = state.base_from_camera.copy()
    pose[:3, 3] += pose[:3, :3] @ (_middle(shot, state) * (1 - stretch / state.stretch))
    return replace(state, base_from_camera=pose, stretch=stretch)


def _registered_size(shot: Shot, state: Explanation, noise: float) -> float:
    """The size by the robot's whole surface, not its outline, less what fattening adds to it."""
    size = state.stretch[1]
    pose = restretched(shot, state, np.full(3, size)).base_from_camera * [size, size, size, 1]
    view = [(shot.body.at(shot.joints + state.offsets), columns(shot.segmented.dense))]
    found = refine(view, pose, FINE * 4, 1536, noise=_FAT, scale_spread=1.0)
    # Fattening trades off against size in the fit, and the noise is a steadier measure of it.
    fattening = max(state.fattening, min(noise, MAX_FATTENING))
    return found.depth_scale * math.exp(fattening / (_FAT_LEVER * math.sqrt(shot.body.area)))


def _middle(shot: Shot, state: Explanation) -> Array:
    """Of the robot, in the corrected camera's axes."""
    pose = state.base_from_camera
    return np.asarray((shot.body.at(shot.joints).bounds.mean(0) - pose[:3, 3]) @ pose[:3, :3])


def _distance(shot: Shot, state: Explanation) -> float:
    return float(np.linalg.norm(_middle(shot, state)))
