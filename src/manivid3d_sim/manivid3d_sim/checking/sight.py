"""Whether cameras see each object, and whether its points reach the policy."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import parallel_map
from manivid3d_core.transforms import apply, invert
from manivid3d_description.render import render_depth
from manivid3d_description.surface import body_of
from manivid3d_perception.frames import columns
from manivid3d_perception.pose.aligner import Alignment
from manivid3d_perception.pose.registration import Fit
from manivid3d_perception.pose.verdict import settle
from manivid3d_perception.preprocess import Segmented, preprocess
from manivid3d_perception.scene import Scene
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.selection import Selection
from manivid3d_perception.scene.view import BEHIND_ROBOT
from manivid3d_perception.stages.clusters import clusters
from manivid3d_policy.settings import AgentSettings
from manivid3d_sim.batch import BatchSim, Camera
from manivid3d_sim.checking.findings import Finding, judged
from manivid3d_sim.task import PropState

_VISIBLE = 0.7  # of the starts must show each object; the arm scouts, so the rest do no harm
_SURVIVING = 0.8  # of those must give the object's points to the policy
_RECOGNISED = 0.8  # of the views must fix the camera's pose
_PIXELS = 10  # the fewest of a visible object
_SHOWING = 1 / 3  # the least share of a visible object that is not hidden
_POINTS = 5  # the fewest of an object that reach the policy
_PURITY = 0.7  # the least share that they are of all the points that are taken for its kind
_FRAMES = 3  # of a still scene, since one noisy frame may mislead
_PIECE = 0.012  # metres; points that lie closer belong to one piece
_WHOLE = 0.8  # the share of an object's points in one piece, unless they are scattered
_ON = 0.012  # metres from an object's box within which a noisy point is the object's


class _Look(NamedTuple):
    """Causes of failure in one world, empty for none; the lists have one for each prop."""

    robot: str
    hidden: list[str]
    lost: list[str]
    points: list[int]


def sight(sim: BatchSim, settings: AgentSettings) -> Iterator[Finding]:
    """From each world's random camera. The pose is refined from the true one, not ViewNet's."""
    looks = parallel_map(lambda world: _look(sim, world, settings), range(sim.worlds))
    refusals = [look.robot for look in looks]
    yield judged("robot", "recognised", refusals, _RECOGNISED, "of the views fix the camera's pose")
    for index, prop in enumerate(sim.task.props):
        hidden = [look.hidden[index] for look in looks]
        yield judged(prop.name, "visible", hidden, _VISIBLE, "of the starts show it")
        if shown := [look for look in looks if not look.hidden[index]]:
            points = np.median([look.points[index] for look in shown])
            detail = f"of those give the policy its points ({points:.0f} in the median)"
            lost = [look.lost[index] for look in shown]
            yield judged(prop.name, "survives", lost, _SURVIVING, detail)


def _look(sim: BatchSim, world: int, settings: AgentSettings) -> _Look:
    truth, joints = sim.base_from_camera[world, Camera.RANDOM], sim.state.joints[world]
    surface, align = body_of(sim.robot).at(joints), settings.align
    frames = [
        preprocess(
            sim.frame(world, index / 10),
            settings.preprocess,
        )
        for index in range(_FRAMES)
    ]
    # Refinement also finds the sensor's depth scale, without which the robot would not be cut out.
    verdict = settle(surface, frames[0].segmented, truth, align)
    fit = Fit(truth) if verdict.reason else verdict.fit
    scene_map = SceneMap(sim.robot, align.table, align.tolerance)
    selection, last = Selection(sim.robot, align), frames[-1].segmented
    for frame in frames:
        scene_map.update(frame, surface, joints, fit)
        scene = Scene(selection.update(scene_map, frame, Alignment(fit, 1.0, "")))
    look = _Look(verdict.reason and _refused(sim, settings, truth), _hidden(sim, world), [], [])
    states = list(sim.state.props.values())
    apart = settings.align.slots == len(states)
    for index, state in enumerate(states):
        given = scene.objects[index] if apart else scene.points
        count = int(_on(state, world, given).sum())
        pure = count >= _PURITY * len(given) or not (apart and settings.align.sought)
        survives = count >= min(_POINTS, settings.align.points) and pure
        cause = "" if survives else _lost(sim, world, index, settings, last, fit, scene)
        verdict_on = scene_map.view.judge(columns(state.position[[world]]))[0][0]
        if cause and verdict_on == BEHIND_ROBOT:  # Its outline is widened, and scouting moves it.
            look.hidden[index] = look.hidden[index] or _covered("the robot", state.prop.name)
        look.lost.append(cause)
        look.points.append(count)
    return look


def _refused(sim: BatchSim, settings: AgentSettings, base_from_camera: Array) -> str:
    """Why even the true pose may not convince."""
    if (
        invert(base_from_camera)[2, 3] + sim.robot.camera_distance / 4
        > settings.preprocess.max_depth
    ):
        return "it is cropped as too far from the camera: raise preprocess.max_depth"
    if sim.task.layout.table.height > 0:
        return "its base is sunk in the table: lower layout.table.height"
    return "too little of it shows: change its camera_distance, or move what hides it"


def _hidden(sim: BatchSim, world: int) -> list[str]:
    """Why each prop cannot be seen, from exact images of each thing alone."""
    props, stage, solids = sim.task.props, sim.stages[world], sim.seen(world)
    owners = sim.objects_seen(world).clip(max=len(props))
    things = [solids.only(owners == i) for i in (*range(len(props) + 1), -1)]
    things += [stage.scenery] if stage.scenery else []
    names = [
        *(f"the {prop.name}" for prop in props),
        "another object",
        "the robot",
        "the scene's furniture",
    ]
    camera, lens = sim.base_from_camera[world, Camera.RANDOM], sim.intrinsics(world)
    depths = np.empty((len(things), *stage.sensor.shape), np.float32)
    for thing, depth in zip(things, depths, strict=True):
        render_depth(thing, camera, lens, depth)
    causes = []
    for index, prop in enumerate(props):
        rays, key = depths[:, depths[index] > 0], f"layout.objects.{prop.name}"
        covered = (rays > 0) & (rays < rays[index] - 1e-4)
        x, y, z = lens @ apply(invert(camera), sim.state.props[prop.name].position[[world]])[0]
        if (~covered.any(0)).sum() >= max(_PIXELS, _SHOWING * rays.shape[1]):
            causes.append("")
        elif rays.shape[1] >= _PIXELS:
            causes.append(_covered(names[covered.sum(1).argmax()], prop.name))
        elif 0 < x < z * depths.shape[2] and 0 < y < z * depths.shape[1]:
            causes.append(f"it covers fewer than {_PIXELS} pixels: raise {key}.size or .scale")
        else:
            causes.append(f"it is out of the picture: bring {key}.x and .y nearer the workspace")
    return causes


def _covered(cover: str, name: str) -> str:
    return f"{cover} hides it: change layout.objects.{name}.x and .y, or the task's tool_starts"


def _lost(
    sim: BatchSim,
    world: int,
    index: int,
    settings: AgentSettings,
    frame: Segmented,
    fit: Fit,
    scene: Scene,
) -> str:
    """The first stage that drops a prop's points."""
    states, align = list(sim.state.props.values()), settings.align
    state, key = states[index], f"layout.objects.{states[index].prop.name}"
    at = state.position[world]
    if apply(invert(fit.base_from_camera), at[None])[0, 2] > settings.preprocess.max_depth:
        return "it is cropped as too far from the camera: raise preprocess.max_depth"
    dense = apply(fit.base_from_cloud, frame.dense)
    own = dense[_on(state, world, dense)]
    if len(own) < 2 * _POINTS:
        return (
            f"it is removed with the table, whose noise it does not rise above: raise {key}.size, "
            "or lower preprocess.plane_threshold to less than its height"
        )
    low, high = np.array(sim.robot.workspace)[:, :2]
    if (np.maximum(low - at[:2], at[:2] - high) > align.reach).any():
        return f"it is outside the policy's crop: raise align.reach, or change {key}.x and .y"
    if np.bincount(clusters(columns(own.astype(np.float32)), _PIECE)[0]).max() < _WHOLE * len(own):
        return (
            "from so far, or with such noise, its points fall into pieces: choose nearer `views` "
            f"or a quieter `scene`, raise {key}.size or .scale, or set by_size=false"
        )
    for other, rival in enumerate(states if align.slots == len(states) else ()):
        if other != index and _on(state, world, scene.objects[other]).sum() >= _POINTS:
            return (
                f"it is taken for the {rival.prop.name}, and objects are told apart by size alone: "
                f"change {key}.size or .scale, keep their ranges apart, or set by_size=false"
            )
    if state.prop.by_colour:
        return f"it is not taken for a thing of its size and hue: change {key}.colour or .size"
    return (
        f"what shows of it is not taken for a thing of its size: raise {key}.size or .scale, keep "
        "it clear of the robot and of other objects, state align.kinds, or set by_size=false"
    )


def _on(state: PropState, world: int, points: Array) -> Array:
    """An (N,) mask of the (N, 3) points of the base frame that lie in the box around a prop."""
    outlines = state.prop.outlines * state.scale[world]
    local = apply(invert(state.base_from_prop[world]), points)
    inside = (outlines[:, 0].min(0) - _ON < local) & (local < outlines[:, 1].max(0) + _ON)
    return np.asarray(inside.all(1))
