"""The scene's map against the renderer's truth, on seeded tables of five generated things.

    python benchmarks/scene_map.py

It writes results/scene/map.json. The arm sweeps over the things, one of them slides away, and the
camera jumps. The map gets the true pose with a few millimetres of error, not the aligner's.
"""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, from_xyz_rpy
from manivid3d_description.distance import nearest_solid
from manivid3d_description.model import Shape, box, cylinder, find_robot, sphere
from manivid3d_description.render import render_depth
from manivid3d_description.solids import Figure, Solids
from manivid3d_description.surface import body_of
from manivid3d_motion.actions import ControlSettings, control_for
from manivid3d_perception.camera import Frame
from manivid3d_perception.pose.registration import Fit
from manivid3d_perception.preprocess import PreprocessSettings, preprocess
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_sim.sensors.depth import DepthSensor
from manivid3d_sim.sensors.depth_models import MODELS
from manivid3d_sim.sensors.views import VIEWS

ROOT = Path(__file__).resolve().parents[1]
ROBOT = find_robot("airbot-play")
SCENES = 20  # for each camera and each spacing
FRAMES = 30
SLIDES = range(8, 14)  # the frames in which a thing slides, 2 cm in each
JUMP = 20  # the frame at which the camera is moved
JUDGED = (7, 19, 29)  # frames
POSE_ERROR = 0.003  # metres along each axis, for each place of the camera; a third of it each frame
GHOST = 0.03  # metres from every true surface, beyond which a point is a ghost
SHOWN = 40  # pixels of the map's view that a thing must fill, to be judged
WHOLE = 0.8  # the least overlap, as intersection over union, of a thing that is found whole


def thing(rng: np.random.Generator) -> tuple[list[Shape], float]:
    """The shapes of a box, can, ball, bottle, cup or bowl, and its radius on the table."""
    kind, (radius, height) = rng.integers(6), rng.uniform((0.02, 0.03), (0.04, 0.14))
    if kind == 0:
        x, y = rng.uniform(0.03, 0.09, 2)
        return [box((x, y, height), (0, 0, height / 2))], np.hypot(x, y) / 2
    if kind == 1:
        return [cylinder(radius, height, (0, 0, height / 2))], radius
    if kind == 2:
        return [sphere(radius, (0, 0, radius))], radius
    if kind == 3:
        return [cylinder(radius, 0.13, (0, 0, 0.065)), cylinder(0.012, 0.05, (0, 0, 0.155))], radius
    radius, height = (radius + 0.01, 0.09) if kind == 4 else (radius + 0.04, 0.05)
    staves = [
        box((0.004, 0.4 * radius, height), (x, y, height / 2), (0, 0, np.arctan2(y, x)))
        for x, y in ((radius * np.cos(a), radius * np.sin(a)) for a in np.arange(16) * np.pi / 8)
    ]
    return [cylinder(radius, 0.004, (0, 0, 0.002)), *staves], radius + 0.003


def places(rng: np.random.Generator, radii: list[float], gap: float) -> Array:
    """(things, 2). Each thing's circle is `gap` from an earlier one's, and no nearer to any."""
    found = [rng.uniform((0.3, -0.05), (0.35, 0.05))]
    while len(found) < len(radii):
        own, other, angle = radii[len(found)], rng.integers(len(found)), rng.uniform(0, 2 * np.pi)
        at = found[other] + (own + radii[other] + gap) * np.array([np.cos(angle), np.sin(angle)])
        clear = np.linalg.norm(found - at, axis=1) - radii[: len(found)] - own > gap - 1e-9
        found += [at] * bool(clear.all() and at[0] > 0.17)
    return np.array(found)


@dataclass
class Moment:
    scene: SceneMap
    things: Solids
    owners: Array

    def truth(self, xyz: Array) -> tuple[Array, Array]:
        """For (3, N) points: the metres to the nearest thing, and which that is."""
        solids = self.things.kinds, self.things.world_from_solid, self.things.half_sizes
        gaps, nearest = nearest_solid(*solids, np.ascontiguousarray(xyz, np.float32))
        return gaps, self.owners[nearest]


def episode(camera: str, gap: float, seed: int) -> Iterator[tuple[Moment, Array]]:
    """The map in each judged frame, and the thing that each pixel of its view shows, or -1."""
    rng = np.random.default_rng(seed)
    shapes, radii = zip(*(thing(rng) for _ in range(5)), strict=True)
    at, yaws, figure = places(rng, list(radii), gap), rng.uniform(0, np.pi, 5), Figure(shapes)
    away = at - at.mean(0)
    slider = np.argmax(np.linalg.norm(away, axis=1) * (away[:, 0] > -0.03))
    views = [VIEWS["orbit"].draw(rng).base_from_camera(ROBOT) for _ in range(2)]
    errors = rng.normal(0, POSE_ERROR, (2, 3))
    sensor = MODELS[camera].draw(rng) if camera in MODELS else DepthSensor(640, 480)
    scene, control = SceneMap(ROBOT), control_for(ROBOT, ControlSettings())
    raised = control.solve(np.array([0.33, 0, 0.25, 0, 1]))
    for frame in range(FRAMES):
        at[slider] += 0.02 * (frame in SLIDES) * away[slider] / np.linalg.norm(away[slider])
        poses = [from_xyz_rpy((*xy, 0), (0, 0, yaw)) for xy, yaw in zip(at, yaws, strict=True)]
        things, joints = figure.place(np.array(poses)), raised.copy()
        joints[0] = 0.8 * np.cos(frame / 5)
        surface, pose = body_of(ROBOT).at(joints), views[frame >= JUMP]
        world = surface.solids.joined(things)
        depth = sensor.capture(world, pose, rng)
        seen = preprocess(
            Frame.from_depth(depth, sensor.intrinsics, frame / 10), PreprocessSettings()
        )
        guess = pose / ([getattr(sensor, "scale", 1.0)] * 3 + [1])
        guess[:3, 3] += errors[int(frame >= JUMP)] + rng.normal(0, POSE_ERROR / 3, 3)
        scene.update(seen, surface, joints, Fit(guess))
        if frame in JUDGED:
            moment, lens = Moment(scene, things, figure.owners), scene.view.lens
            exact = render_depth(world, pose, lens, np.empty(scene.ids().shape, np.float32), 0.0)
            xyz = apply(pose, Frame.from_depth(exact, lens).points).T
            gaps, owners = moment.truth(xyz)
            yield moment, np.where((np.abs(gaps) < 5e-4) & (xyz[2] > 0.01), owners, -1)


def measure(camera: str, gap: float, seeds: range = range(SCENES)) -> dict[str, float]:
    sums: Counter[str] = Counter()
    for seed in seeds:
        names: dict[int, int] = {}
        for moment, truth in episode(camera, gap, seed):
            ids, tracks = moment.scene.ids().ravel(), moment.scene.objects
            obstacles = np.vstack([moment.scene.points(track) for track in tracks])
            ghosts = int((moment.truth(obstacles.T)[0] > GHOST).sum())
            sums.update(frames=1, haunted=int(ghosts > 0), ghosts=ghosts, points=len(obstacles))
            for index in np.flatnonzero(np.bincount(truth + 1)[1:] >= SHOWN):
                own = truth == index
                labelled = ids[own][ids[own] > 0]
                best = int(np.bincount(labelled, minlength=1).argmax())
                union = len(labelled) + ((ids == best) & (truth >= 0) & ~own).sum()
                sums.update(things=1, found=int(best > 0))
                sums["whole"] += int(best > 0 and (labelled == best).sum() > WHOLE * union)
                if best and index in names:
                    sums.update(pairs=1, same=int(names[index] == best))
                names |= {index: best} if best else {}
    return {
        "things": sums["things"],
        "found": sums["found"] / sums["things"],
        "whole": sums["whole"] / sums["things"],
        "same_id": sums["same"] / sums["pairs"],
        "frames_with_ghosts": sums["haunted"] / sums["frames"],
        "ghost_share": sums["ghosts"] / sums["points"],
    }


if __name__ == "__main__":
    from manivid3d.cli.common import RESULT
    from manivid3d_core.provenance import commit

    cases = [(camera, gap) for camera in ("clean", *MODELS) for gap in (0.0, 0.02)]
    rows = [{"camera": camera, "gap": gap} | measure(camera, gap) for camera, gap in cases]
    print(json.dumps(rows, indent=1))
    RESULT.write_json(
        ROOT / "benchmarks/results/scene/map.json", {"commit": commit(), "rows": rows}
    )
