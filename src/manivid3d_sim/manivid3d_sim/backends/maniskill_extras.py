"""The objects that are not a task's own, in one world of PhysX on the CPU."""

from typing import Any

import numpy as np
import sapien

from manivid3d_core.arrays import Array
from manivid3d_description.model import Robot
from manivid3d_sim.backends.base import Extras
from manivid3d_sim.backends.maniskill_props import thing_body
from manivid3d_sim.backends.maniskill_scene import SceneEnv
from manivid3d_sim.objects.props import Prop

# Two shapes collide if the first number of either shares a bit with the second of the other.
_UPPER_ARM = (2, 0)  # meets only the extras; every other shape has (1, 1)
_EXTRA = (1, 3)


class WorldExtras:
    """`env` has shapes on all the robot's parts, and `robot` only on those that meet everything."""

    def __init__(self, env: SceneEnv, robot: Robot, extras: Extras) -> None:
        self._env, self._own = env, len(env.props) - extras.added
        links = {name: link._objs[0] for name, link in env.agent.robot.links_map.items()}
        for name in links.keys() - {link.name for link in robot.links if link.collisions}:
            _set_groups(links[name], _UPPER_ARM)
        self._links = dict.fromkeys(links.values(), 0)
        self._things: list[Any] = [None] * extras.slots
        self._retired: list[Any] = []
        self._rows: dict[Any, int] = {}
        self._columns: dict[Any, int] = {}
        self.met = np.zeros((1 + self._own, sum(extras)), bool)
        """Whether the robot, and then each of the task's own props, has touched each extra."""

    def reset(self) -> None:
        """Call this once the props have their new bodies."""
        self.met[:], self._rows, self._columns = False, dict(self._links), {}
        for index, built in enumerate(self._env.built):
            for body in (piece._bodies[0] for piece in built.pieces):
                if index < self._own:
                    self._rows[body] = 1 + index
                else:
                    self._columns[body] = index - self._own
                    _set_groups(body, _EXTRA)

    def put(self, slot: int, thing: Prop | None, pose: Array, held: bool) -> None:
        scene = self._env.scene.sub_scenes[0]
        if old := self._things[slot]:
            scene.remove_entity(old)
            self._retired.append(old)  # SAPIEN's contacts point at it until the next step.
        self._things[slot] = None
        if thing:
            body = thing_body(self._env.scene, thing, held)
            _set_groups(body, _EXTRA)
            self._things[slot] = entity = sapien.Entity().add_component(body)
            entity.pose = sapien.Pose(pose)
            scene.add_entity(entity)
            self._columns[body] = self.met.shape[1] - len(self._things) + slot

    def note_contacts(self) -> None:
        """Add to `met`, after a step."""
        self._retired.clear()
        for contact in self._env.scene.px.get_contacts():
            pair = contact.bodies
            toucher, other = pair if pair[0] in self._rows else pair[::-1]
            if toucher in self._rows and other in self._columns and pushes(contact):
                self.met[self._rows[toucher], self._columns[other]] = True

    def poses(self) -> Array:
        """(slots, 4, 4)."""
        poses = [e.pose.to_transformation_matrix() if e else np.eye(4) for e in self._things]
        return np.array(poses, np.float64).reshape(-1, 4, 4)


def pushes(contact: Any) -> bool:
    """PhysX also lists shapes that are merely near each other."""
    return any(point.impulse.any() for point in contact.points)


def _set_groups(body: Any, groups: tuple[int, int]) -> None:
    for shape in body.collision_shapes:
        shape.set_collision_groups([*groups, *shape.get_collision_groups()[2:]])
