"""What the map gains by measuring the camera's noise, against two fixed settings.

    MANIVID3D_DATA=FOLDER python benchmarks/denoising.py

It writes results/denoising/result.json. The camera's pose is given: the true one in simulation, and
the publishers' estimate for the real frames.
"""

import json
import tarfile
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from sensor_noise import PATCHES

from manivid3d.bench.harness import data_file
from manivid3d.cli.common import RESULT
from manivid3d_core.arrays import Array
from manivid3d_core.provenance import commit
from manivid3d_description.distance import signed_distance
from manivid3d_description.load.robot_files import load_robot
from manivid3d_description.model import Robot, box, find_robot
from manivid3d_description.solids import Figure
from manivid3d_description.surface import body_of
from manivid3d_perception.camera import Frame
from manivid3d_perception.pose.correction import UNCORRECTED
from manivid3d_perception.pose.registration import Fit
from manivid3d_perception.preprocess import PreprocessSettings, preprocess
from manivid3d_perception.readers.camera import read_camera
from manivid3d_perception.scene import view as views
from manivid3d_perception.scene.scene_map import reach_of
from manivid3d_sim.sensors.depth import DepthSensor
from manivid3d_sim.sensors.depth_models import MODELS
from manivid3d_sim.sensors.statistics import patch_noise
from manivid3d_sim.sensors.views import VIEWS

ASSUMED = {"measured": None, "fixed at 2 mm": 0.002, "fixed at 15 mm": 0.015}
MIDDLE = np.array([0.3, 0, 0.1])  # where both arms work
SCENES, FRAMES = 40, 6
FALSE = 0.03  # metres from every true thing, beyond which a point is false
FOUND = 10  # points that a thing needs
BARE_TABLE = np.s_[630:700, 660:850]  # model-labelled from the depth images


class Viewer(views.Viewer):
    """With `assumed`, it takes that many metres for the noise, and measures none."""

    def __init__(self, robot: Robot, assumed: float | None) -> None:
        super().__init__(MIDDLE, reach_of(robot), 0.0, 0.008)
        self._body, self._assumed = body_of(robot), assumed

    def show(self, frames: Iterable[tuple[Frame, Array]], pose: Array) -> list[views.View]:
        """For each frame with its joints."""
        seen = [(preprocess(frame, PreprocessSettings()), joints) for frame, joints in frames]
        return [
            self.look(frame.segmented, None, Fit(pose), UNCORRECTED, self._body.at(joints).solids)
            for frame, joints in seen
        ]

    def _levels(self, depth: Array, robot: Array, slopes: Array, least: float) -> Any:
        levels = super()._levels(depth, robot, slopes, least)
        if self._assumed is None:
            return levels
        return levels._replace(single=self._assumed, lasting=self._assumed / 3, rougher=1.0)


def simulated(noisy: bool, assumed: float | None) -> dict[str, float]:
    """A 4 cm cube and a slab 1.2 cm high, on either side of the AIRBOT's hand."""
    robot, worst = find_robot("airbot-play"), max(MODELS["d435"].noise)
    shapes = box((0.04,) * 3, (0.33, 0.15, 0.02)), box((0.06, 0.06, 0.012), (0.33, -0.15, 0.006))
    things = [Figure([[shape]]).place(np.eye(4)[None]) for shape in shapes]
    home, rows = np.array(robot.home), []
    world = body_of(robot).at(home).solids.joined(things[0]).joined(things[1])
    for rng in map(np.random.default_rng, range(SCENES)):
        pose = VIEWS["paper"].draw(rng).base_from_camera(robot)
        model = replace(MODELS["d435"], noise=(worst, worst))
        sensor = model.draw(rng) if noisy else DepthSensor(640, 480)
        depths = [
            sensor.capture(world, pose, rng) / getattr(sensor, "scale", 1) for _ in range(FRAMES)
        ]
        frames = [(Frame.from_depth(depth, sensor.intrinsics), home) for depth in depths]
        xyz = np.ascontiguousarray(Viewer(robot, assumed).show(frames, pose)[-1].points[:3])
        cube, slab = (np.abs(signed_distance(thing, xyz)) for thing in things)
        error = 1e3 * np.sqrt(np.square(cube[cube < FALSE]).sum() / max((cube < FALSE).sum(), 1))
        found = [(gaps < 0.006).sum() >= FOUND for gaps in (cube, slab)]
        rows.append([(np.minimum(cube, slab) > FALSE).sum(), error, *found])
    names = "false_points", "cube_error_mm", "cube_found", "slab_found"
    return dict(zip(names, np.mean(rows, axis=0).round(3).tolist(), strict=True))


def real(robot: Robot, assumed: float | None) -> dict[str, Any]:
    """The three frames, one after another, as if the arm had moved between them in a moment."""
    folder = data_file("depth/xarm")
    reference = json.loads((folder / "reference.json").read_text())
    lens, pose = read_camera(folder / "camera_info.yaml").intrinsics, reference["base_from_camera"]
    frames = [
        (Frame.from_depth(np.array(Image.open(folder / name)) / 1000, lens), np.array(joints))
        for name, joints in reference["joints"].items()
    ]
    seen, false, walls = Viewer(robot, assumed).show(frames, np.array(pose)), [], []
    for view, (_, joints) in zip(seen, frames, strict=True):
        stride = lens[0, 0] / view.focal

        def within(image: Array, patch: tuple[slice, slice], by: float = stride) -> Array:
            return image[tuple(slice(int(s.start / by), int(s.stop / by)) for s in patch)]

        is_thing = view.shows.reshape(-1, view.width) >= views.THING
        gaps = body_of(robot).at(joints).distances(np.ascontiguousarray(view.points[:3]))[0]
        on_arm = (gaps < FALSE) & (view.points[2] > 0.1)
        false.append([within(is_thing, BARE_TABLE).mean(), on_arm.sum()])
        depth = view.layers[views.DEPTH].reshape(-1, view.width)
        walls.append(patch_noise(within(depth, PATCHES["the left wall"]), view.focal)._asdict())
    table, arm = np.mean(false, axis=0).round(4).tolist()
    measured = [round(1e3 * view.noise, 1) for view in seen]
    return {"table_as_things": table, "arm_as_things": arm, "wall": walls, "noise_mm": measured}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        with tarfile.open(data_file("robots/ufactory_xarm7.tar.xz")) as archive:
            archive.extractall(scratch, filter="data")
        xarm = load_robot(f"{scratch}/ufactory_xarm7/xarm7_nohand.xml", physics=False)
        result = {
            name: {
                "clean": simulated(False, noise),
                "noisiest d435": simulated(True, noise),
                "real": real(xarm, noise),
            }
            for name, noise in ASSUMED.items()
        }
    print(json.dumps(result))
    path = Path(__file__).parent / "results/denoising/result.json"
    RESULT.write_json(path, {"commit": commit(), **result})
