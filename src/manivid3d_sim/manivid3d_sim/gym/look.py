"""An environment's robot and all else that it shows, as our shapes."""

import tempfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError, unknown_name
from manivid3d_core.transforms import from_xyz_wxyz
from manivid3d_description.infer.workspace import CAMERA_HEIGHTS, CAMERA_REACHES
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.load.geoms import visuals_of
from manivid3d_description.load.model_files import compile_look
from manivid3d_description.load.robot_files import read_look
from manivid3d_description.meshes import as_vector
from manivid3d_description.model import Arm, Robot, Shape
from manivid3d_description.solids import Figure, Solids, bounding_box
from manivid3d_description.surface import Body
from manivid3d_sim.gym.environments import Step
from manivid3d_sim.gym.settings import EnvSettings

_MARGIN = 0.15  # metres around all that moves, in a workspace that is not stated
_ASTRAY = 0.02  # metres; a body's pose may be one step of the physics older than its joints
_FOOT = 0.01  # metres over the table
_LEVEL = 0.999  # the cosine of a floor's tilt
_PLANE = mujoco.mjtGeom.mjGEOM_PLANE.value
_NO_FLOOR = -1e3  # metres


class Look:
    """Made from `Environments.look`, and from the joined `steps` of a short random play.

    Its frame has the world's axes, and its origin at the robot's first body.
    A policy's `known` robot keeps its workspace, which another random play would change.
    """

    def __init__(
        self, mjcf: str, steps: Step, settings: EnvSettings, known: Robot | None = None
    ) -> None:
        model = compile_look(mujoco.MjSpec.from_string(mjcf), "the environment's model")
        robot, self._origin = _robot_in(mjcf)
        bodies = {model.body(body).name: body for body in range(model.nbody)}
        joints = [model.joint(joint).name for joint in range(model.njnt)]
        self._joints = [joints.index(name) for name in robot.joint_names]
        self._own = {
            i: bodies[link.name] for i, link in enumerate(robot.links) if link.name in bodies
        }
        self._others = sorted(set(bodies.values()) - set(self._own.values()))
        names = [robot.links[index].name for index in self._own]
        if settings.tool and settings.tool not in names:
            raise unknown_name("body of the robot", settings.tool, names)
        tool = settings.tool or _flange(robot, names)
        self._tool = bodies[tool]
        self._check(robot, steps)
        if known and known.joint_names != robot.joint_names:
            raise InputError(f"the policy is for a robot with the joints {known.joint_names}")
        self.robot = known or self._with_arm(
            _without_stand(robot, settings.table), tool, steps, settings
        )
        shapes: list[tuple[Shape, ...]] = [() for _ in bodies]
        for index, body in self._own.items():
            shapes[body] = robot.links[index].visuals
        for body in self._others:
            shapes[body] = visuals_of(model, body, model.body(body).name)
        self._figure = Figure(shapes)
        mujoco.mj_kinematics(model, data := mujoco.MjData(model))
        is_floor = (model.geom_type == _PLANE) & (data.geom_xmat[:, 8] > _LEVEL)
        self.floor = float(data.geom_xpos[is_floor, 2].max(initial=_NO_FLOOR) - self._origin[2])

    def joints(self, step: Step) -> Array:
        """(B, joints), in the order of the robot's `joint_names`."""
        return np.asarray(step.positions[:, self._joints])

    def tool(self, step: Step) -> Array:
        """(B, 3)."""
        return self.places(step, [self._tool])[:, 0]

    def places(self, step: Step, bodies: Array | list[int]) -> Array:
        """(B, bodies, 3)."""
        return np.asarray(step.poses[:, bodies, :3] - self._origin)

    def moving(self, steps: Step) -> Array:
        """The bodies beside the robot that are not always in one place; one of each rigid group."""
        places = self.places(steps, self._others)
        shifts = (places - places[0]).swapaxes(0, 1).reshape(len(self._others), -1).round(5)
        firsts = np.sort(np.unique(shifts, return_index=True, axis=0)[1])
        return np.asarray(np.take(self._others, firsts[shifts[firsts].any(1)]))

    def solids(self, step: Step) -> Solids:
        """Of B worlds."""
        return self._figure.place(from_xyz_wxyz(step.poses - np.append(self._origin, np.zeros(4))))

    def _check(self, robot: Robot, steps: Step) -> None:
        links = Kinematics(robot).forward(self.joints(steps))[..., :3, 3][:, list(self._own)]
        gaps = np.linalg.norm(links - self.places(steps, list(self._own.values())), axis=2)
        if np.median(gaps.max(1)) > _ASTRAY:
            raise InputError(
                "the robot must have a fixed base, and hinges and slides alone, "
                f"and {robot.links[1].name} does not"
            )

    def _check_box(self, box: Array, steps: Step, settings: EnvSettings) -> None:
        """A policy sees only what is in the (2, 3) box and over the table. It must not be blind."""
        things = self.places(steps, self.moving(steps)).reshape(-1, 3)
        top = things[:, 2].max() + _MARGIN if len(things) else box[1, 2]
        if settings.table >= min(top, box[1, 2]):
            raise InputError(
                f"env.table={settings.table:g} is over all that the policy should see; give the "
                "table's height over the robot's first body, not in the world"
            )
        if len(things) and not ((box[0] - _FOOT <= things) & (things <= box[1])).all(1).any():
            low, high = (corner.round(2).tolist() for corner in (things.min(0), things.max(0)))
            at_fault = "env.workspace" if settings.workspace else "the space over env.table"
            raise InputError(
                f"{at_fault} holds none of the things that move, which lie from {low} to {high}"
            )

    def _with_arm(self, robot: Robot, tool: str, steps: Step, settings: EnvSettings) -> Robot:
        places = self.places(steps, [self._tool, *self.moving(steps)]).reshape(-1, 3)
        box = np.array([places.min(0) - _MARGIN, places.max(0) + _MARGIN])
        box[0, 2] = settings.table
        box = np.reshape(settings.workspace, (2, 3)) if settings.workspace else box
        self._check_box(box, steps, settings)
        own = self.places(steps, list(self._own.values()))
        reach = np.linalg.norm(own, axis=2).max()
        distance = max(CAMERA_REACHES * reach, CAMERA_HEIGHTS * own[0, :, 2].max())
        return replace(
            robot,
            arms=(Arm(tool, (), (), (as_vector(box[0]), as_vector(box[1]))),),
            home=tuple(self.joints(steps)[0].round(2).tolist()),
            camera_distance=round(float(distance), 1),
        )


def _robot_in(mjcf: str) -> tuple[Robot, Array]:
    """The tree of bodies with the most joints, on a base of its own, and that base's (3,) place.

    Nothing else may count as the robot, since the policy is told the robot's joints.
    """
    document = ElementTree.fromstring(mjcf)
    (world,) = document.findall("worldbody")
    if world.find(".//joint") is None:
        raise InputError("the environment's model has no hinge or slide, and so no robot")
    root = max(world.findall("body"), key=lambda body: len(body.findall(".//joint")))
    if root.find(".//geom") is None:
        raise InputError("no geom of the robot shows: each is transparent, or in group 3 or above")
    origin = np.array(root.attrib.pop("pos").split(), float)
    world.clear()
    ElementTree.SubElement(world, "body", name="#base").append(root)
    with tempfile.TemporaryDirectory() as folder:
        ElementTree.ElementTree(document).write(path := Path(folder, "robot.xml"))
        return read_look(path), origin


def _without_stand(robot: Robot, table: float) -> Robot:
    """What is fixed under the table seldom shows, and alignment would miss it."""
    links, body = list(robot.links), Body(robot)
    solids = body.at(np.array(robot.home)).solids
    for index in np.unique(body.figure.owners):
        middle = bounding_box(solids.only(body.figure.owners == index)).mean(0)
        if middle[2] < table + _FOOT and not robot.chain(links[index].name):
            links[index] = replace(links[index], visuals=())
    return replace(robot, links=tuple(links))


def _flange(robot: Robot, names: list[str]) -> str:
    """The last body that carries all the ends which the most joints move, such as two fingers."""
    most = max(len(robot.chain(name)) for name in names)
    ends = {n for n in names if len(robot.chain(n)) == most and robot.carried_by(n) == [n]}
    return [name for name in names if ends <= set(robot.carried_by(name))][-1]
