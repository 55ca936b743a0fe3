"""A robot and its props as a MuJoCo model."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from manivid3d_core.errors import InputError
from manivid3d_core.transforms import from_xyz_rpy, quaternion_wxyz
from manivid3d_description.load.mujoco_log import disable_log_file
from manivid3d_description.model import Joint, Robot, Shape, box
from manivid3d_sim.backends.base import NO_EXTRAS, TICK, Extras
from manivid3d_sim.objects.convex import convex_visuals, solid_all_over, vertices
from manivid3d_sim.objects.generator import MAX_SHAPES
from manivid3d_sim.objects.props import Prop

disable_log_file()

TIMESTEP = TICK / 2

GEOMS = {
    "box": mujoco.mjtGeom.mjGEOM_BOX,
    "cylinder": mujoco.mjtGeom.mjGEOM_CYLINDER,
    "sphere": mujoco.mjtGeom.mjGEOM_SPHERE,
}
_JOINTS = {"revolute": mujoco.mjtJoint.mjJNT_HINGE, "prismatic": mujoco.mjtJoint.mjJNT_SLIDE}
_STIFF = (2 * TIMESTEP, 1.0)  # the hardest constraint that is stable at this time step
# MuJoCo's contacts give more the lighter a body is. Fingers would sink between a light mesh's
# pieces, and stick there.
_RIGID = (0.995, 0.9995)
_MEMORY = 1 << 18  # bytes for the contacts of each further object
_HIDDEN_GROUP = 3  # the first group of geoms that MuJoCo does not draw


def table_spec() -> mujoco.MjSpec:
    """A bare table, with the physics that every scene has."""
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    spec.option.timestep = TIMESTEP
    # With implicitfast, one cube in 60 that is pinched by its edges shoots out of the fingers.
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_DISCRETE
    # Without these two, a pinched object creeps out of the fingers.
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.option.impratio = 10
    spec.option.tolerance = 1e-6
    spec.memory = 1 << 20  # each world has its own
    # Props change size between episodes, which their bounding-volume trees would not follow.
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_MIDPHASE.value
    spec.default.geom.solref = _STIFF
    spec.default.geom.solimp[:2] = (0.95, 0.99)
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), friction=(0.6, 0, 0))
    return spec


def build_spec(
    robot: Robot, props: Sequence[Prop], visuals: bool = False, extras: Extras = NO_EXTRAS
) -> mujoco.MjSpec:
    """The scene. Our renderer needs no `visuals` in it; MuJoCo's own does."""
    spec = table_spec()
    spec.compiler.fusestatic = True
    # A prop that lies still costs nothing until something touches it.
    spec.option.enableflags |= mujoco.mjtEnableBit.mjENBL_SLEEP.value
    spec.option.sleep_tolerance = 1e-3
    for link in robot.links:
        if any(shape.mesh for shape in link.collisions):
            raise InputError(f"{link.name} must collide as primitives; meshes are only for cameras")
    _add_robot(spec, robot, visuals)
    if any(prop.pieces or prop.delicate for prop in props):
        _damp_fingers(spec, robot)
    own = len(props) - extras.added
    for prop in props[:own]:
        _add_prop(spec, robot, prop)
    if not visuals:  # Code that draws the scene deletes geoms, which would break named pairs.
        apart = [
            {"world", body_name(robot.links[0].name)},
            *({p.name, part_name(p)} for p in props),
        ]
        _list_pairs(spec, apart)
    if any(extras):
        _add_extras(spec, robot, props[:own], props[own:], extras.slots)
    return spec


def robot_spec(robot: Robot) -> mujoco.MjSpec:
    """The robot alone, with shapes on all its parts, which collide with one another."""
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    spec.compiler.boundmass = spec.compiler.boundinertia = 1e-6  # only its kinematics are used
    # The boxes around a maker's wrist are so loose that they would meet in ordinary postures.
    links = (replace(k, collisions=convex_visuals(k) or k.collisions) for k in robot.links)
    _add_robot(spec, replace(robot, links=tuple(links)), visuals=False)
    for geom in spec.geoms:
        geom.conaffinity = 1
    return spec


def slot_name(slot: int) -> str:
    """Of the body that holds a thing. No prop's name has a colon."""
    return f"slot:{slot}"


def piece_name(prop: Prop, piece: int, size: int) -> str:
    """Of the mesh of one of a prop's pieces, at one of its `mesh_sizes`."""
    return f"{prop.name}:{piece}:{size}"


def part_name(prop: Prop) -> str:
    """Of the body and the joint of a prop's moving part."""
    return f"{prop.name}_part"


def add_shape(body: Any, shape: Shape, **options: Any) -> Any:
    """A primitive."""
    x, y, z = shape.half_size
    return body.add_geom(
        type=GEOMS[shape.kind],
        size=(x, z, 0) if shape.kind == "cylinder" else (x, y, z),
        pos=shape.xyz,
        quat=quaternion_wxyz(shape.link_from_shape),
        **options,
    )


def body_name(link: str) -> str:
    """Many a URDF has a link named `world`, which is the name of MuJoCo's own first body."""
    return "world:link" if link == "world" else link


def _add_robot(spec: mujoco.MjSpec, robot: Robot, visuals: bool) -> None:
    for link in robot.links:
        joint = link.joint
        # Real arms' servos carry the arm's own weight, so the links feel no gravity.
        body = (spec.body(body_name(joint.parent)) if joint else spec.worldbody).add_body(
            name=body_name(link.name), gravcomp=1, explicitinertial=True
        )
        if link.inertial:
            body.mass, body.ipos = link.inertial.mass, link.inertial.centre
            body.fullinertia = link.inertial.inertia
        for shape in link.collisions:  # they touch the table and the props, not one another
            _add_collider(spec, body, shape)
        for shape in link.visuals if visuals else ():
            add_shape(body, shape, contype=0, conaffinity=0)
        if joint:
            body.pos, body.quat = joint.xyz, quaternion_wxyz(from_xyz_rpy(joint.xyz, joint.rpy))
            _add_joint(spec, body, joint)


def _add_collider(spec: mujoco.MjSpec, body: Any, shape: Shape) -> None:
    options = {"conaffinity": 0, "group": _HIDDEN_GROUP, "friction": (0.6, 0, 0)}
    if shape.mesh:
        mesh = spec.add_mesh(name=f"hull {len(spec.meshes)}", uservert=vertices(shape).ravel())
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=mesh.name, **options)
    else:
        add_shape(body, shape, **options)


def _add_joint(spec: mujoco.MjSpec, body: Any, joint: Joint) -> None:
    drive = joint.drive
    if drive is None:
        return
    added = body.add_joint(name=joint.name, type=_JOINTS[joint.kind], axis=joint.axis)
    added.range, added.armature = (drive.lower, drive.upper), drive.armature
    if joint.mimic:
        terms = (*joint.terms, 0, 0, 0)[:5]
        tie = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=joint.name, name2=joint.mimic)
        tie.data[:5], tie.solref, tie.solimp[:2] = terms, _STIFF, (0.98, 0.999)
        return
    servo = spec.add_actuator(name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    servo.set_to_position(kp=drive.stiffness, kv=drive.damping)
    servo.forcerange = (-drive.effort, drive.effort)


def _damp_fingers(spec: mujoco.MjSpec, robot: Robot) -> None:
    """Hold fingers to twice their rated speed at full force.

    A mesh's contacts come and go. A finger that lost its own for one step would leap into the mesh.
    """
    for grip in (grip for arm in robot.arms for grip in arm.grip):
        drive = robot.drives[grip.joint]
        spec.joint(grip.joint).damping[0] = drive.effort / (2 * drive.speed)


def _add_prop(spec: mujoco.MjSpec, robot: Robot, prop: Prop) -> None:
    body = spec.worldbody.add_body(name=prop.name)
    body.add_freejoint(name=prop.name)
    if prop.pieces:
        add_pieces(spec, body, prop)
    else:
        add_solid(body, prop.shapes, prop.mass, prop.friction)
    for geom in body.geoms if prop.pieces or prop.delicate else ():
        geom.solimp[:2] = _RIGID
    if part := prop.part:
        moving = body.add_body(name=part_name(prop), pos=part.xyz)
        add_solid(moving, part.shapes, part.mass, prop.friction)
        joint = moving.add_joint(name=part_name(prop), type=_JOINTS[part.kind], axis=part.axis)
        joint.range, joint.frictionloss, joint.springref = (0, part.travel), part.drag, part.rest
        joint.damping[0], joint.stiffness[0] = part.damping, part.stiffness
        # With MuJoCo's soft defaults, a lid creeps shut under its own weight.
        joint.solref_limit = joint.solref_friction = _STIFF
        joint.solimp_limit[:2], joint.solimp_friction[:2] = (0.99, 0.999), (0.9999, 0.9999)
    for finger in robot.fingers:
        _sense_contact(spec, finger, prop.name)


def _sense_contact(spec: mujoco.MjSpec, first: str, second: str) -> None:
    """Between two bodies, each with all the bodies beyond it."""
    spec.add_sensor(
        type=mujoco.mjtSensor.mjSENS_CONTACT,
        objtype=mujoco.mjtObj.mjOBJ_XBODY,
        objname=first,
        reftype=mujoco.mjtObj.mjOBJ_XBODY,
        refname=second,
        intprm=(1, 0, 1),  # the count of contacts, unreduced, in one slot
    )


def add_pieces(spec: mujoco.MjSpec, body: Any, prop: Prop) -> None:
    """The geoms have the prop's own size, and the model holds their meshes at every size."""
    volumes = np.array([ConvexHull(vertices(piece)).volume for piece in prop.pieces])
    for index, piece in enumerate(prop.pieces):
        for size, factor in enumerate([*prop.mesh_sizes, 1.0]):
            name = piece_name(prop, index, size)
            spec.add_mesh(name=name, uservert=factor * vertices(piece).ravel())
        options = {"mass": prop.mass * volumes[index] / volumes.sum(), "meshname": name}
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, friction=(prop.friction, 0, 0), **options)


def _add_extras(
    spec: mujoco.MjSpec, robot: Robot, own: Sequence[Prop], added: Sequence[Prop], slots: int
) -> None:
    """These are too many for named pairs. They look for contacts, and all else can be found."""
    for geom in spec.geoms:
        geom.contype = 1
    for link, whole in zip(robot.links, solid_all_over(robot).links, strict=True):
        for shape in () if link.collisions else whole.collisions:
            _add_collider(spec, spec.body(body_name(link.name)), shape)
    for prop in added:
        _add_prop(spec, robot, prop)
    for slot in range(slots):
        # MuJoCo takes short cuts for frames that coincide, so none of these do.
        body = spec.worldbody.add_body(name=slot_name(slot), pos=(slot, 0, 10))
        body.add_freejoint(align=False)
        for index in range(MAX_SHAPES):
            shape = box((0.05, 0.04, 0.03), (0.01, 0.002 * index, 0.003 * index), (index, 1, 2))
            add_shape(body, shape, priority=1)  # Its own friction counts, even if it is the less.
    spec.memory += (len(added) + slots) * _MEMORY
    for toucher in (body_name(robot.links[0].name), *(prop.name for prop in own)):
        for other in (*(prop.name for prop in added), *map(slot_name, range(slots))):
            _sense_contact(spec, toucher, other)


def add_solid(
    body: Any, shapes: Sequence[Shape], mass: float, friction: float, **options: Any
) -> None:
    """Primitives that share a mass."""
    volumes = np.array([np.prod(shape.half_size) for shape in shapes])
    for shape, share in zip(shapes, volumes / volumes.sum(), strict=True):
        add_shape(body, shape, mass=mass * share, friction=(friction, 0, 0), **options)


def _list_pairs(spec: mujoco.MjSpec, apart: Sequence[set[str]]) -> None:
    """Name every pair that may touch: among so few shapes, finding them costs more than trying."""
    geoms = [geom for geom in spec.geoms if geom.contype]
    for index, geom in enumerate(geoms):
        geom.name = f"shape{index}"
    for a, b in combinations(geoms, 2):
        bodies = {a.parent.name, b.parent.name}
        if (a.conaffinity or b.conaffinity) and len(bodies) == 2 and bodies not in apart:
            pair, grip = (
                spec.add_pair(geomname1=a.name, geomname2=b.name),
                max(a.friction[0], b.friction[0]),
            )
            pair.friction[:2], pair.solref = grip, a.solref
            pair.solimp = np.maximum(a.solimp, b.solimp)
    for geom in geoms:
        geom.contype = geom.conaffinity = 0
