"""Generated things, one gripper of any size, and what a noisy camera shows of one of the things."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import compose, from_xyz_rpy
from manivid3d_description.distance import signed_distance
from manivid3d_description.model import box
from manivid3d_description.solids import Figure, Solids
from manivid3d_perception.camera import Frame
from manivid3d_perception.pose.correction import UNCORRECTED
from manivid3d_perception.pose.registration import Fit
from manivid3d_perception.preprocess import PreprocessSettings, preprocess
from manivid3d_perception.scene.separation import things_in
from manivid3d_perception.scene.view import BEHIND_ROBOT, Reach, View, Viewer
from manivid3d_policy.pick.grasps import Target
from manivid3d_policy.pick.gripper import LARGEST, SMALLEST, Gripper
from manivid3d_sim.grasping.compounds import compound
from manivid3d_sim.grasping.trials import Trial
from manivid3d_sim.objects import spans
from manivid3d_sim.objects.generator import generate
from manivid3d_sim.objects.props import Prop, scaled_shapes
from manivid3d_sim.sensors.depth_models import MODELS
from manivid3d_sim.sensors.views import VIEWS

_FORCES = 12.0, 40.0  # newtons of each finger
_SCALES = 0.6, 1.25  # the range of a factor on a thing's size, which is then held to 1
_LAYOUTS = {"standing": 0.42, "laid": 0.3, "packed": 0.1, "heap": 0.18}  # and their shares
_COMPOUNDS = 0.35  # the share of the things that have several parts
_CROWDED = 0.6  # the factor on their size among other things
_CROWD = 4  # things that are packed, or in a heap
_PACKED = 0.07, 0.002  # metres from the middle within which they stand, and between them
_STREWN = 0.035  # metres from the middle over which they are dropped
_DISTANCES = 0.5, 1.3  # metres from the camera to the things
_SIZE = 320, 240  # pixels of the camera's images
_MOST_FRAMES = 20  # whose depths are averaged
_POSE_ERROR = 0.0003, 0.002  # metres: the range of the deviation of the alignment's error
_NOISY_POSE = 0.25  # the share of the averaged noise that is added to it
_TWO_VIEWS = 0.4  # the share of lone things of which an earlier view is remembered
_SCREENED = 0.15  # the share of the views in which something hides a part
_CLEARANCES = 0.003, 0.008  # metres that the fingers keep over the table
_OWN = 0.02  # metres from a lone thing within which a noisy point is taken for its own
_FEWEST = 8  # points of a thing, below which it counts as unseen
_SETTINGS = PreprocessSettings(max_depth=3.0)
_NOTHING = np.empty((0, 3), np.float32)


class GraspScene(NamedTuple):
    kind: str
    """Of a lone thing, as in the generator; or `packed`, or `heap`."""
    trial: Trial
    gripper: Gripper
    target: Target | None
    """None if the camera shows none."""
    clearance: float


def draw_scene(rng: np.random.Generator) -> GraspScene:
    layout = str(rng.choice(list(_LAYOUTS), p=list(_LAYOUTS.values())))
    is_crowd, at = layout in ("packed", "heap"), rng.uniform((0.2, -0.2, 0), (0.5, 0.2, 0))
    things = [_thing(rng, is_crowd) for _ in range(_CROWD if is_crowd else 1)]
    things, poses = (_heaped if layout == "heap" else _stood)(things, layout == "laid", rng)
    gripper = Gripper(*rng.uniform(SMALLEST, LARGEST).tolist())
    trial = Trial(things, gripper, rng.uniform(*_FORCES))
    trial.lay(compose(np.eye(3), at) @ poses, {"laid": 0.8, "heap": 1.5}.get(layout, 0.15))
    target = (_one_of_many if is_crowd else _lone)(trial.solids, trial.poses[0, :3, 3], rng)
    kind = layout if is_crowd else things[0].name
    return GraspScene(kind, trial, gripper, target, rng.uniform(*_CLEARANCES))


def _thing(rng: np.random.Generator, is_crowd: bool) -> Prop:
    is_compound, scale = rng.random() < _COMPOUNDS, min(rng.uniform(*_SCALES), 1.0)
    thing = compound(rng) if is_compound else generate(rng)
    scale *= _CROWDED if is_compound and is_crowd else 1
    return replace(thing, shapes=scaled_shapes(thing.shapes, scale), mass=thing.mass * scale**2)


def _stood(things: list[Prop], laid: bool, rng: np.random.Generator) -> tuple[list[Prop], Array]:
    """Those that find room on the table, upright or on a side, and their (N, 4, 4) poses."""
    stood, poses, taken = [], [], [np.empty((0, *spans.SHAPE))]
    for thing in things:
        side = rng.choice(((0, 1), (1, 0), (0, 2))) * np.pi / 2 * laid
        pose = from_xyz_rpy(np.zeros(3), (*side, rng.uniform(-np.pi, np.pi)))
        pose[2, 3] = -spans.of_shapes(thing.shapes, pose)[0, 0]
        body, area = spans.of_shapes(thing.shapes, pose), np.outer((-1, 1), [_PACKED[0]] * 2)
        if (place := spans.free_place(rng, body, area, taken, _PACKED[1])) is not None:
            stood.append(thing)
            poses.append(compose(np.eye(3), place) @ pose)
            taken.append(spans.moved(body, place)[None])
    return stood, np.array(poses)


def _heaped(things: list[Prop], _: bool, rng: np.random.Generator) -> tuple[list[Prop], Array]:
    """Each lies over the one before, from where it is to fall."""
    poses, top = [], 0.0
    for thing in things:
        turn = Rotation.from_quat(rng.normal(size=4)).as_matrix()
        poses.append(pose := compose(turn, (*rng.uniform(-_STREWN, _STREWN, 2), 0)))
        low, high = spans.of_shapes(thing.shapes, pose)[:, 0]
        pose[2, 3], top = top - low, top + high - low
    return things, np.array(poses)


def _lone(thing: Solids, at: Array, rng: np.random.Generator) -> Target | None:
    """As the scene's map has it, which remembers what the latest view does not show."""
    points = _NOTHING
    for _ in range(1 + (rng.random() < _TWO_VIEWS)):
        view = _look(thing, at, rng, rng.random() < _SCREENED)
        hidden = points[view.judge(np.ascontiguousarray(points.T))[0] >= BEHIND_ROBOT]
        xyz = view.points[:3]
        points = np.vstack([xyz.T[signed_distance(thing, xyz) < _OWN], hidden])
    return Target.of(points, _NOTHING, view, rng) if len(points) >= _FEWEST else None


def _one_of_many(things: Solids, at: Array, rng: np.random.Generator) -> Target | None:
    """Things that touch may be taken for one, and one for two."""
    view = _look(things, at, rng, False)
    if not (found := [each for each in things_in(view) if len(each) >= _FEWEST]):
        return None
    weights = np.sqrt([len(each) for each in found])
    points = found.pop(rng.choice(len(found), p=weights / weights.sum()))
    return Target.of(points, np.vstack([_NOTHING, *found]), view, rng)


def _look(things: Solids, at: Array, rng: np.random.Generator, is_screened: bool) -> View:
    """Two frames from a quieter camera stand for the many that the map would average."""
    sensor = list(MODELS.values())[rng.integers(len(MODELS))].draw(rng, _SIZE)
    frames = int(rng.integers(_MOST_FRAMES)) + 1
    sensor.noise /= np.sqrt(frames / min(frames, 2))
    turn, distance = VIEWS["orbit"].draw(rng).rotation, rng.uniform(*_DISTANCES)
    pose = compose(turn, at - distance * turn[:, 2])
    error = rng.uniform(*_POSE_ERROR) + _NOISY_POSE * sensor.noise * distance
    # Alignment corrects the camera's depth scale.
    fit = Fit(compose(turn / sensor.scale, pose[:3, 3] + rng.normal(0, error, 3)))
    viewer, no_robot = Viewer(at, Reach(0.0, 1.0), 0.0, 0.008), things.only(things.kinds < 0)
    if is_screened:
        before = pose @ from_xyz_rpy(np.zeros(3), (0, 0, rng.uniform(-np.pi, np.pi)))
        screen = box((0.08, 0.15, 0.01), (0.04 + rng.uniform(0, 0.025), 0, distance - 0.2))
        things = things.joined(Figure([[screen]]).place(before[None]))
    for index in range(min(frames, 2)):
        frame = Frame.from_depth(sensor.capture(things, pose, rng), sensor.intrinsics, index / 10)
        view = viewer.look(preprocess(frame, _SETTINGS).segmented, None, fit, UNCORRECTED, no_robot)
    return view
