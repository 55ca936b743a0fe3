"""What an episode holds beside its task: the protocol's scenes, and the parts that make them up."""

from dataclasses import dataclass, field, replace

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError, unknown_name
from manivid3d_core.transforms import compose
from manivid3d_description.layout import TableSettings
from manivid3d_description.model import Robot, Shape
from manivid3d_description.solids import Figure, Solids
from manivid3d_sim.backends.base import TICK
from manivid3d_sim.objects import furniture
from manivid3d_sim.sensors.depth import DepthSensor
from manivid3d_sim.sensors.depth_models import MODELS
from manivid3d_sim.sensors.views import View, Views
from manivid3d_sim.task import Task

MAX_DELAY = round(0.1 / TICK)
"""The longest delay of a command, in ticks."""

PARTS = (
    *MODELS,
    "noisiest",
    "room",
    "clutter",
    "anywhere",
    "dynamics",
    "delay",
    "moving-camera",
    "robot-shape",
    "occlude-object",
    "occlude-robot",
    "intruder",
)
SCENES = {
    "clean": (),
    "hard": (*MODELS, "room", "clutter", "anywhere", "dynamics", "delay", "moving-camera"),
}
PHYSICAL_PARTS = frozenset({"dynamics", "delay", "clutter", "anywhere", "intruder"})
"""The parts that matter even if no camera looks."""

_DYNAMICS = 0.2  # the share by which mass, friction and gains may differ from the model's
_MOVE_SECONDS = (0.5, 1.5)  # the range of the time at which the camera is moved
_DEFORMATION = 0.0015  # metres by which each of the robot's shapes may differ in size and place


def scene_parts(scene: str) -> frozenset[str]:
    """The parts of a name such as `hard`, `clutter` or `hard+occlude-robot`."""
    parts: set[str] = set()
    for name in map(str.strip, scene.split("+")):
        if name not in (*SCENES, *PARTS):
            raise unknown_name("scene", name, (*SCENES, *PARTS))
        parts.update(SCENES.get(name, (name,)))
    if "noisiest" in parts and not parts & MODELS.keys():
        raise InputError(f"noisiest needs a sensor model, as in d435+noisiest, not {scene}")
    return frozenset(parts)


@dataclass(frozen=True)
class Stage:
    """One episode's surroundings, camera and dynamics."""

    sensor: DepthSensor
    scenery: Solids | None = None
    """All that stands still, in the base frame."""
    floor: float = 0.0
    """The height of the endless plane."""
    factors: tuple[float, ...] = (1.0, 1.0, 1.0)
    """The factors on mass, on friction and on the servos' gains."""
    delay: int = 0
    """Ticks from a command to the servos."""
    move: tuple[float, View] | None = None
    """When the camera is moved, and where to."""
    deformation: Array = field(default_factory=lambda: np.zeros((2, 0, 3), np.float32))
    """(2, S, 3) metres added to the half sizes and the positions of the first S solids."""

    def around(self, solids: Solids) -> Solids:
        """What a camera sees of one world's robot and props."""
        if count := self.deformation.shape[1]:
            halves, poses = solids.half_sizes.copy(), solids.world_from_solid.copy()
            halves[:count] = np.maximum(halves[:count] + self.deformation[0], halves[:count] / 2)
            poses[:count, :3, 3] += self.deformation[1]
            solids = replace(solids, half_sizes=halves, world_from_solid=poses)
        return solids if self.scenery is None else solids.joined(self.scenery)

    def capture(
        self,
        solids: Solids,
        base_from_camera: Array,
        rng: np.random.Generator,
        out: Array | None = None,
    ) -> Array:
        """`DepthSensor.capture`, in these surroundings."""
        return self.sensor.capture(self.around(solids), base_from_camera, rng, out, self.floor)


class Stager:
    """Draws stages. A `sensor` that is given fixes the images' size in every scene.

    A `clean_share` of the stages leaves out every part of theirs but the delay. A `task`'s clutter
    has physics, so `BatchSim` holds it, in those episodes too. Without a task, it is scenery.
    """

    def __init__(
        self,
        scene: str,
        robot: Robot,
        views: Views,
        sensor: DepthSensor | None = None,
        clean_share: float = 0.0,
        task: Task | None = None,
    ) -> None:
        self.clean_share = clean_share
        self.parts, self._robot, self._views = scene_parts(scene), robot, views
        self._size = sensor.shape[::-1] if sensor else None
        self._table = task.layout.table if task else TableSettings()
        self._still = task is None
        self.plain = Stage(sensor or DepthSensor(), floor=self._table.height)

    def draw(self, rng: np.random.Generator, view: View, tools: Array, objects: Array) -> Stage:
        """For the first `view`, and the (arms, 3) and (P, 3) positions of tools and objects."""
        parts, robot, stage = self.parts, self._robot, self.plain
        if self.clean_share and parts - {"delay"} and rng.random() < self.clean_share:
            parts &= {"delay"}
        if not parts:
            return stage
        views = [view, self._views.reference]
        if "moving-camera" in parts:
            views.append(self._views.draw(rng))
            stage = replace(stage, move=(rng.uniform(*_MOVE_SECONDS), views[-1]))
        if models := [model for name, model in MODELS.items() if name in parts]:
            model = models[rng.integers(len(models))]
            model = replace(model, noise=(max(model.noise),) * 2) if "noisiest" in parts else model
            stage = replace(stage, sensor=model.draw(rng, self._size))
        if "dynamics" in parts:
            stage = replace(stage, factors=tuple(1 + rng.uniform(-_DYNAMICS, _DYNAMICS, 3)))
        if "delay" in parts:
            stage = replace(stage, delay=int(rng.integers(MAX_DELAY + 1)))
        if "robot-shape" in parts:
            count = sum(len(link.visuals) for link in robot.links)
            change = rng.uniform(-_DEFORMATION, _DEFORMATION, (2, count, 3)).astype(np.float32)
            stage = replace(stage, deformation=change)
        eyes = np.array([view.base_from_camera(robot)[:3, 3] for view in views])
        shapes: list[Shape] = []
        tools, height = np.atleast_2d(tools), self._table.height
        if "room" in parts:
            shapes, floor = furniture.room(rng, robot, eyes, self._table)
            stage = replace(stage, floor=floor + height)
        for eye in eyes[::2]:  # the random camera's places
            if "occlude-object" in parts:
                shapes.append(furniture.post_before(rng, eye, objects[0], edge_on=True))
            if "occlude-robot" in parts:
                shapes.append(furniture.post_before(rng, eye, tools[0] * rng.uniform(0.2, 0.6)))
        scenery = _placed(shapes, height)
        if self._still and "clutter" in parts:
            things = furniture.still_things(rng, robot, tools)
            scenery = scenery.joined(things) if scenery else things
        return replace(stage, scenery=scenery)


def _placed(shapes: list[Shape], height: float) -> Solids | None:
    return Figure([shapes]).place(compose(np.eye(3), [(0, 0, height)])) if shapes else None
