"""Props in a ManiSkill scene: an actor for each plain one, an articulation for each with a part."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import sapien
import trimesh
from mani_skill.utils.structs import Actor
from sapien import physx
from scipy.spatial.transform import Rotation

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import compose, from_xyz_rpy
from manivid3d_description.model import Shape
from manivid3d_sim.objects.convex import vertices
from manivid3d_sim.objects.props import Part, Prop

FRICTION = 0.6
"""Of the table and the robot."""
X_UP = from_xyz_rpy((0, 0, 0), (0, -np.pi / 2, 0))
"""The axis of PhysX's planes and cylinders is x."""

_JOINTS = {"revolute": "revolute_unwrapped", "prismatic": "prismatic"}
_RED = (0.8, 0.2, 0.2)  # of every prop, for SAPIEN's own cameras
_CREEP = 1e-5  # metres or radians a second, of a part that bears nearly all of its drag


class Rigid:
    """A prop without a part, of (B,) sizes, in every world of a scene."""

    def __init__(self, scene: Any, prop: Prop, scales: Array) -> None:
        self._scene, self._prop, self._copies = scene, prop, []
        self._folder = TemporaryDirectory() if prop.pieces else None  # SAPIEN reads meshes as files
        self._pieces: list[str] = []
        for index, piece in enumerate(prop.pieces):
            assert self._folder and piece.mesh
            self._pieces.append(str(Path(self._folder.name, f"{index}.stl")))
            trimesh.Trimesh(vertices(piece), piece.mesh.faces).export(self._pieces[-1])
        for world, scale in enumerate(scales):
            builder = self._builder(scale, 1.0).set_initial_pose(sapien.Pose([0, 0, 1]))
            copy = builder.set_scene_idxs([world]).build(f"{prop.name}-{world}")
            _weigh(copy._bodies[0], prop.mass)
            scene.remove_from_state_dict_registry(copy)
            self._copies.append(copy)
        self.whole = Actor.merge(self._copies, prop.name)
        """ManiSkill's view of it."""
        self.pieces = [self.whole]
        """Its own body, and then its part's."""
        scene.add_to_state_dict_registry(self.whole)

    def renew(self, scale: float, mass: float, friction: float) -> list[Any]:
        """On the CPU: resize and stop it, with multiples of its mass and friction.

        Returns what to keep alive until the next step, since SAPIEN's contacts still point at it.
        """
        builder, entity = self._builder(scale, friction), self.whole._objs[0]
        retired = list(entity.components)
        for component in retired:
            entity.remove_component(component)
        body = builder.build_physx_component()
        _weigh(body, self._prop.mass * mass)
        entity.add_component(body)
        if builder.visual_records:
            entity.add_component(builder.build_render_component())
        self.whole._bodies[0] = self._copies[0]._bodies[0] = body
        return retired

    def _builder(self, scale: float, friction: float) -> Any:
        builder, material = self._scene.create_actor_builder(), _material(self._prop, friction)
        shapes, visible = () if self._pieces else self._prop.shapes, self._scene.can_render()
        _add_shapes(builder, shapes, scale, material, visible)
        for file in self._pieces:
            builder.add_convex_collision_from_file(file, scale=[scale] * 3, material=material)
            if visible:
                builder.add_visual_from_file(file, scale=[scale] * 3, material=_RED)
        return builder


class Jointed:
    """A prop with a part, as `Rigid`. Its size never varies, and PhysX keeps the two apart."""

    def __init__(self, scene: Any, prop: Prop, part: Part) -> None:
        self._prop, self._material = prop, _material(prop, 1.0)
        builder = scene.create_articulation_builder()
        builder.set_initial_pose(sapien.Pose([0, 0, 1]))
        own = builder.create_link_builder()
        moving = builder.create_link_builder(own)
        for link, name, shapes in ((own, "body", prop.shapes), (moving, "part", part.shapes)):
            link.set_name(f"{prop.name}_{name}")  # GPU contact queries are cached by name
            _add_shapes(link, shapes, 1.0, self._material, scene.can_render())
        along = Rotation.align_vectors(part.axis, (1, 0, 0))[0].as_matrix()  # joints move along x
        frames = (sapien.Pose(compose(along, origin)) for origin in (part.xyz, (0, 0, 0)))
        moving.set_joint_name("joint")
        moving.set_joint_properties(_JOINTS[part.kind], [[0, part.travel]], *frames)
        self.whole = builder.build(prop.name, fix_root_link=False)
        self.pieces = self.whole.links
        for copy in self.whole._objs:
            for link, mass in zip(copy.links, (prop.mass, part.mass), strict=True):
                _weigh(link, mass)
            _resist(copy, part)

    def renew(self, scale: float, mass: float, friction: float) -> list[Any]:
        """See `Rigid`. As on MuJoCo, the part keeps its mass."""
        copy, grip = self.whole._objs[0], _coefficient(self._prop, friction)
        _weigh(copy.root, self._prop.mass * mass)
        self._material.static_friction = self._material.dynamic_friction = grip
        copy.qvel = np.zeros(1)
        copy.root_linear_velocity = copy.root_angular_velocity = np.zeros(3)
        return []


def thing_body(scene: Any, thing: Prop, held: bool) -> Any:
    """A free body that is in no scene yet. Its own friction counts, even if it is the less."""
    builder, friction = scene.create_actor_builder(), max(2 * thing.friction - FRICTION, 0.0)
    _add_shapes(builder, thing.shapes, 1.0, physx.PhysxMaterial(friction, friction, 0.0), False)
    body = builder.build_physx_component()
    _weigh(body, thing.mass)
    body.disable_gravity = held
    return body


def _resist(articulation: Any, part: Part) -> None:
    """Give the joint its spring, damping and dry friction."""
    (joint,) = articulation.active_joints
    joint.friction = 0.0  # PhysX's own grows with the load that the joint bears
    if not part.drag:
        joint.set_drive_properties(part.stiffness, part.damping)
        joint.set_drive_target(part.rest)
        return
    # Dry friction is a very stiff damper of limited force. That takes up the joint's one drive.
    joint.set_drive_properties(0.0, part.drag / _CREEP, part.drag)
    if part.stiffness or part.damping:
        spring = {"rest_length": part.rest, "stiffness": part.stiffness, "damping": part.damping}
        articulation.create_fixed_tendon(articulation.links, [0, 1], [0, 1], **spring)


def _coefficient(prop: Prop, factor: float) -> float:
    # PhysX takes the mean of two frictions and MuJoCo the larger; this mean is that larger one.
    return max(2 * factor * max(prop.friction, FRICTION) - FRICTION, 0.0)


def _material(prop: Prop, factor: float) -> Any:
    friction = _coefficient(prop, factor)
    return physx.PhysxMaterial(friction, friction, 0.0)


def _add_shapes(
    builder: Any, shapes: Sequence[Shape], scale: float, material: Any, visible: bool
) -> None:
    for shape in shapes:
        half, frame = np.multiply(shape.half_size, scale), shape.link_from_shape
        frame[:3, 3] *= scale
        pose = sapien.Pose(frame @ X_UP if shape.kind == "cylinder" else frame)
        size = {"box": [half], "cylinder": half[::2], "sphere": half[:1]}[shape.kind]
        getattr(builder, f"add_{shape.kind}_collision")(pose, *size, material=material)
        if visible:
            getattr(builder, f"add_{shape.kind}_visual")(pose, *size, material=_RED)


def _weigh(body: Any, mass: float) -> None:
    body.inertia, body.mass, body.angular_damping = body.inertia * mass / body.mass, mass, 0.0
