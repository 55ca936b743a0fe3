"""Scenes for ViewNet: the arm anywhere that its tasks can take it, among random objects.

No task or policy is involved, so one ViewNet serves all of a robot's tasks at every stage of them.
"""

from dataclasses import dataclass

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import from_xyz_rpy
from manivid3d_description.control import ControlSettings, ToolControl
from manivid3d_description.model import Robot, box, cylinder
from manivid3d_description.solids import Figure, Solids
from manivid3d_perception.frames import deproject
from manivid3d_perception.preprocess import PreprocessSettings, Segmented, segment
from manivid3d_sim.scenes import Stage, Stager
from manivid3d_sim.views import View, Views

_OBJECTS = (box((1, 1, 1)), box((1.6, 1, 0.6)), cylinder(0.6, 1))
_OBJECT_CHANCES, _OBJECT_SIZES = (0.85, 0.3, 0.3), ((0.025, 0.03, 0.03), (0.06, 0.1, 0.1))
_HELD_CHANCE = 0.25
_JOINT_NOISE = 0.06  # radians, so that the tool does not always point straight down
_BLOCK_CHANCE, _BLOCK_SHARE = 0.3, (0.2, 0.4)


@dataclass(frozen=True)
class Scene:
    joints: Array
    solids: Solids
    tool: Array
    """(3,): where the tool is."""


class SceneMaker:
    def __init__(self, robot: Robot, preprocess: PreprocessSettings) -> None:
        self.robot, self.preprocess = robot, preprocess
        self._control = ToolControl(robot, ControlSettings())
        self._figure = Figure([link.visuals for link in robot.links] + [[s] for s in _OBJECTS])

    def draw(self, count: int, rng: np.random.Generator) -> list[Scene]:
        low, high = np.array(self.robot.workspace)
        tool = rng.uniform([*low, -1.2, -1], [*high, 1.2, 1.5], (count, 5))
        tool[:, 4] = np.minimum(tool[:, 4], 1)
        joints = self._control.solve(tool)
        arm = np.arange(joints.shape[1]) != self._control.gripper
        joints += arm * rng.normal(0, _JOINT_NOISE, joints.shape) * rng.random((count, 1))
        links = self._control.kinematics.forward(joints)
        sizes = rng.uniform(*_OBJECT_SIZES, (count, len(_OBJECTS)))
        places = rng.uniform(low, high, (*sizes.shape, 3))
        places[..., 2] = sizes * [shape.half_size[2] for shape in _OBJECTS]
        held = rng.random(count) < _HELD_CHANCE
        places[held, 0] = links[held, self.robot.link_index(self.robot.tool), :3, 3]
        places[rng.random(sizes.shape) > _OBJECT_CHANCES, 2] = -1  # under the table
        turns = rng.uniform(-np.pi, np.pi, (sizes.size, 1)) * (0, 0, 1)
        objects = from_xyz_rpy(places.reshape(-1, 3), turns).reshape(*sizes.shape, 4, 4)
        scales = np.concatenate([np.ones(links.shape[:2]), sizes], axis=1)
        solids = self._figure.place(np.concatenate([links, objects], axis=1), scales)
        return [Scene(joints[i], solids.world(i), tool[i, :3]) for i in range(count)]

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
