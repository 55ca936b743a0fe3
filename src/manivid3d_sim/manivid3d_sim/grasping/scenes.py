"""One generated thing, one gripper of any size, and what a noisy camera shows of the thing."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import compose
from manivid3d_description.distance import signed_distance
from manivid3d_description.solids import Solids
from manivid3d_perception.camera import Frame
from manivid3d_perception.pose.correction import UNCORRECTED
from manivid3d_perception.pose.registration import Fit
from manivid3d_perception.preprocess import PreprocessSettings, preprocess
from manivid3d_perception.scene.view import Reach, Viewer
from manivid3d_policy.pick.grasps import Grasps, Target, propose
from manivid3d_policy.pick.gripper import LARGEST, SMALLEST, Gripper
from manivid3d_sim.grasping.trials import Trial
from manivid3d_sim.objects.generator import generate
from manivid3d_sim.sensors.depth_models import MODELS
from manivid3d_sim.sensors.views import VIEWS

_FORCES = 12.0, 40.0  # newtons of each finger
_LAID = 0.4  # the share of the things that are laid on a side
_DISTANCES = 0.5, 1.3  # metres from the camera to the thing
_SIZE = 320, 240  # pixels of the camera's images
_MOST_FRAMES = 3  # whose depths are averaged
_POSE_ERROR = 0.002  # metres along each axis: the deviation of the alignment's error
_CLEARANCES = 0.004, 0.012  # metres that the fingers keep over the table
_OWN = 0.02  # metres from a thing within which a noisy point is taken for its own
_FEWEST = 8  # points of a thing, below which it counts as unseen
_SETTINGS = PreprocessSettings(max_depth=3.0)


class GraspScene(NamedTuple):
    kind: str
    """Of the thing, as in the generator."""
    trial: Trial
    gripper: Gripper
    target: Target
    grasps: Grasps
    """Those proposed; there may be none."""


def draw_scene(rng: np.random.Generator, proposals: int) -> GraspScene:
    thing, gripper = generate(rng), Gripper(*rng.uniform(SMALLEST, LARGEST).tolist())
    trial, is_laid = Trial(thing, gripper, rng.uniform(*_FORCES)), rng.random() < _LAID
    side = rng.choice(((0, 1), (1, 0), (0, 2))) * np.pi / 2 * is_laid
    turn = Rotation.from_euler("xyz", (*side, rng.uniform(-np.pi, np.pi)))
    trial.lay(turn, rng.uniform((0.2, -0.2), (0.5, 0.2)), is_laid)
    points, eye, noise = _look(trial.solids, trial.pose[:3, 3], rng)
    target = Target.of(points, eye, 0.0, noise, rng)
    grasps = Grasps(np.empty((0, 4, 4)), np.empty(0))
    if len(points) >= _FEWEST:
        grasps = propose(target, gripper, proposals, rng.uniform(*_CLEARANCES), rng)
    return GraspScene(thing.name, trial, gripper, target, grasps)


def _look(thing: Solids, at: Array, rng: np.random.Generator) -> tuple[Array, Array, float]:
    """The thing's (N, 3) points as the scene's map gets them, the camera's place, and its noise."""
    sensor = list(MODELS.values())[rng.integers(len(MODELS))].draw(rng, _SIZE)
    turn, distance = VIEWS["orbit"].draw(rng).rotation, rng.uniform(*_DISTANCES)
    pose = compose(turn, at - distance * turn[:, 2])
    # Alignment corrects the camera's depth scale.
    fit = Fit(compose(turn / sensor.scale, pose[:3, 3] + rng.normal(0, _POSE_ERROR, 3)))
    viewer, no_robot = Viewer(at, Reach(0.0, 1.0), 0.0, 0.008), thing.only(thing.kinds < 0)
    for index in range(rng.integers(_MOST_FRAMES) + 1):
        frame = Frame.from_depth(sensor.capture(thing, pose, rng), sensor.intrinsics, index / 10)
        view = viewer.look(preprocess(frame, _SETTINGS).segmented, None, fit, UNCORRECTED, no_robot)
    xyz = view.points[:3]
    return xyz.T[signed_distance(thing, xyz) < _OWN], pose[:3, 3], view.noise
