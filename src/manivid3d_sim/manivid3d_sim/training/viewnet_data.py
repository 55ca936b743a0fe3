"""Scenes for ViewNet: the arm anywhere that its tasks can take it, among random objects.

No task or policy is involved, so one ViewNet serves all of a robot's tasks at every stage of them.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import from_xyz_rpy
from manivid3d_description.load.look import with_look
from manivid3d_description.model import Robot, box, cylinder
from manivid3d_description.solids import Figure, Solids
from manivid3d_motion.actions import ControlSettings, ToolControl, ToolState
from manivid3d_perception.frames import deproject
from manivid3d_perception.preprocess import PreprocessSettings, Segmented, segment
from manivid3d_sim.scenes import Stage, Stager
from manivid3d_sim.sensors.views import View, Views

_OBJECTS = (box((1, 1, 1)), box((1.6, 1, 0.6)), cylinder(0.6, 1))
_LARGE = (box((1, 1.2, 0.8)), box((0.06, 1.55, 1)))  # a cabinet, and a lid
_LARGE_SIZES = (0.1, 0.22)
_OBJECT_CHANCES = (0.85, 0.3, 0.3)  # that each of those objects is in a scene
_OBJECT_SIZES = ((0.025, 0.03, 0.03), (0.06, 0.1, 0.1))  # metres: the least, and the greatest
_HELD_CHANCE = 0.25
_JOINT_NOISE = 0.06  # radians, so that the tool does not always point straight down
_BLOCK_CHANCE = 0.3  # that a block of a cloud is hidden
_BLOCK_SHARE = (0.2, 0.4)  # of the cloud's points that the block holds


@dataclass(frozen=True)
class Scene:
    joints: Array
    solids: Solids
    tool: Array
    """(3,): where the tool is, or the middle of several."""


class SceneMaker:
    """Cameras see the robot as in the URDF or MJCF file `robot_model`, if there is one."""

    def __init__(self, robot: Robot, points: int, robot_model: Path | None = None) -> None:
        self.robot = robot
        self.preprocess = PreprocessSettings(
            points=points, backdrops=True, max_depth=robot.max_depth
        )
        self._control = ToolControl(robot, ControlSettings())
        seen = robot if robot_model is None else with_look(robot, robot_model)
        self._figure = Figure(
            [link.visuals for link in seen.links] + [[s] for s in _OBJECTS + _LARGE]
        )

    def draw(
        self, count: int, rng: np.random.Generator, large: float = 0.0, margin: float = 0.0
    ) -> list[Scene]:
        """A share `large` of the scenes also has something as big as a laptop in the workspace.

        The tool goes up to `margin` metres beyond the workspace's sides.
        """
        low, high = np.array(self.robot.workspace)
        lows, highs = self._control.boxes.swapaxes(0, 1) + np.multiply.outer(
            [[-1], [1]], (margin, margin, 0)
        )
        ends = [[*a, -1.2, -1] for a in lows], [[*b, 1.2, 1.5] for b in highs]
        tool = ToolState(rng.uniform(*ends, (count, *np.shape(ends[0]))).reshape(count, -1))
        tool.opening = np.minimum(tool.opening, 1)
        joints = self._control.solve(tool.array)
        arm = ~self._control.grips.mask
        joints += arm * rng.normal(0, _JOINT_NOISE, joints.shape) * rng.random((count, 1))
        links = self._control.kinematics.forward(joints)
        sizes = rng.uniform(*_OBJECT_SIZES, (count, len(_OBJECTS)))
        places = rng.uniform(low, high, (*sizes.shape, 3))
        places[..., 2] = sizes * [shape.half_size[2] for shape in _OBJECTS]
        held = rng.random(count) < _HELD_CHANCE
        places[held, 0] = links[held, self.robot.tools[0], :3, 3]
        places[rng.random(sizes.shape) > _OBJECT_CHANCES, 2] = -1  # under the table
        turns = rng.uniform(-np.pi, np.pi, (sizes.size, 1)) * (0, 0, 1)
        objects = from_xyz_rpy(places.reshape(-1, 3), turns).reshape(*sizes.shape, 4, 4)
        bulks = rng.uniform(*_LARGE_SIZES, (count, len(_LARGE)))
        spots = rng.uniform(low, high, (*bulks.shape, 3))
        spots[..., 2] = bulks * [shape.half_size[2] for shape in _LARGE]
        spots[rng.random((count, 1)) // (large / len(_LARGE) + 1e-9) != range(len(_LARGE)), 2] = -1
        turns = rng.normal(0, 0.5, (bulks.size, 1)) * (0, 0, 1)
        bulky = from_xyz_rpy(spots.reshape(-1, 3), turns).reshape(*bulks.shape, 4, 4)
        scales = np.concatenate([np.ones(links.shape[:2]), sizes, bulks], axis=1)
        solids = self._figure.place(np.concatenate([links, objects, bulky], axis=1), scales)
        return [Scene(joints[i], solids.world(i), tool.position[i].mean(0)) for i in range(count)]

    def stage(self, name: str, scene: Scene, view: View, rng: np.random.Generator) -> Stage:
        """Surroundings of that name for one view."""
        return Stager(name, self.robot, Views()).draw(rng, view, scene.tool, scene.tool[None])

    def look(
        self, scene: Scene, stage: Stage, base_from_camera: Array, rng: np.random.Generator
    ) -> Segmented:
        depth = stage.capture(scene.solids, base_from_camera, rng)
        return segment(deproject(depth, stage.sensor.intrinsics), self.preprocess, rng)


def occlude(cloud: Array, rng: np.random.Generator) -> Array:
    """For 30% of (N, 3) clouds, drop the 20 to 40% of points in a block around one of them."""
    if rng.random() >= _BLOCK_CHANCE or not len(cloud):
        return cloud
    reach = np.abs(cloud - cloud[rng.integers(len(cloud))]).max(1)
    return cloud.compress(reach > np.quantile(reach, rng.uniform(*_BLOCK_SHARE)), axis=0)
