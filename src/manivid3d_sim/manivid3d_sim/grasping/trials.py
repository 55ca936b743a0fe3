"""A floating gripper that tries grasps on one generated thing, in MuJoCo."""

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import (
    angle_between,
    compose,
    from_xyz_wxyz,
    quaternion_wxyz,
)
from manivid3d_description.model import box
from manivid3d_description.solids import Figure, Solids, bounding_box
from manivid3d_policy.pick.gripper import PALM, Gripper
from manivid3d_sim.backends.mujoco_model import TIMESTEP, add_shape, add_solid, table_spec
from manivid3d_sim.objects.props import Prop

_SETTLING = 0.8  # seconds for which a thing that is laid on its side may roll
_BACK = 0.06, 0.04, 0.02, 0.01, 0.0  # metres before the grasp at which the hand must touch nothing
_CLOSING = 0.12  # metres a second of each finger
_CLOSING_SECONDS = 0.5
# The hand's velocities in metres a second, and their seconds: it lifts, shakes and rests.
_MOTION = ((0, 0, 0.25), 0.4), ((0.12, 0.12, 0), 0.1), ((0, 0, 0), 0.25)
_SHIFTED = 0.025  # metres by which the fingers may push a thing, and by which it may then slip
_TWISTED = 0.4  # radians by which it may turn in the hand, unless it is a ball
_TABLE = 0  # the index of its body
_HAND_MASS, _HAND_GAIN = 2.0, 150.0  # kilograms; newtons for each metre a second of error


class Trial:
    """One thing at rest on the plane z = 0. The fingers squeeze with `force` newtons each."""

    def __init__(self, thing: Prop, gripper: Gripper, force: float) -> None:
        self._figure = Figure([thing.shapes])
        is_ball = [shape.kind for shape in thing.shapes] == ["sphere"]
        self._most_twist = np.inf if is_ball else _TWISTED
        self._model = model = _spec(thing, gripper, force).compile()
        self._data, self._force = mujoco.MjData(model), force
        self._hand, self._rest = model.body("hand").id, model.qpos0.copy()
        self._fingers = {model.body(name).id for name in ("left", "right")}
        self.pose = np.eye(4)
        """(4, 4) of the thing at rest."""

    @property
    def solids(self) -> Solids:
        return self._figure.place(self.pose[None])

    def lay(self, turn: Rotation, at: Array, settles: bool) -> None:
        """Put the thing on the table, over a (2,) place. If it `settles`, it may first topple."""
        self.pose = compose(turn.as_matrix(), (*at, 0))
        self.pose[2, 3] -= bounding_box(self.solids)[0, 2]
        self._rest[:7] = *self.pose[:3, 3], *quaternion_wxyz(self.pose)
        self._begin(compose(np.eye(3), (0, 0, 5.0)), 0.02)
        mujoco.mj_step(self._model, self._data, round((_SETTLING if settles else 0.05) / TIMESTEP))
        self._rest[:7] = self._data.qpos[:7]
        self.pose = from_xyz_wxyz(self._rest[:7])

    def holds(self, grasp: Array, opening: float) -> bool:
        """Whether the hand gets to a (4, 4) grasp untouched, and then lifts the thing firmly."""
        model, data = self._model, self._data
        self._begin(grasp, opening)
        for back in _BACK:
            data.qpos[7:10] = 0, 0, -back
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            if (model.geom_bodyid[data.contact.geom] >= self._hand).any():
                return False
        data.ctrl[3:] = -self._force
        mujoco.mj_step(model, data, round(_CLOSING_SECONDS / TIMESTEP))
        gripped = from_xyz_wxyz(data.qpos[:7])
        for velocity, seconds in _MOTION:
            data.ctrl[:3] = velocity @ grasp[:3, :3]
            mujoco.mj_step(model, data, round(seconds / TIMESTEP))
        touching = set(model.geom_bodyid[data.contact.geom].ravel().tolist())
        held = from_xyz_wxyz(data.qpos[:7])
        held[:3, 3] -= grasp[:3, :3] @ data.qpos[7:10]
        pushed, slipped = np.linalg.norm(
            np.diff([self.pose, gripped, held], axis=0)[:, :3, 3], axis=1
        )
        is_firm = (
            max(pushed, slipped) < _SHIFTED and angle_between(held, gripped) < self._most_twist
        )
        return bool(is_firm and self._fingers <= touching and _TABLE not in touching)

    def _begin(self, grasp: Array, opening: float) -> None:
        model, data = self._model, self._data
        model.body_pos[self._hand], model.body_quat[self._hand] = (
            grasp[:3, 3],
            quaternion_wxyz(grasp),
        )
        mujoco.mj_resetData(model, data)
        data.qpos[:], data.qpos[10:] = self._rest, opening / 2


def _spec(thing: Prop, gripper: Gripper, force: float) -> mujoco.MjSpec:
    """Its positions are the thing's seven, the hand's three in its own axes, and the fingers'."""
    spec, slide = table_spec(), mujoco.mjtJoint.mjJNT_SLIDE
    body = spec.worldbody.add_body()
    body.add_freejoint(align=False)
    add_solid(body, thing.shapes, thing.mass, thing.friction, priority=1)
    opening, depth, width, thickness = gripper
    hand = spec.worldbody.add_body(name="hand", gravcomp=1)
    palm = box((2 * PALM, opening + 2 * thickness, 0.04), (0, 0, -depth - 0.02))
    add_shape(hand, palm, mass=_HAND_MASS, conaffinity=0)
    for name, axis in zip("xyz", np.eye(3), strict=True):
        hand.add_joint(name=name, type=slide, axis=axis)
        servo = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        servo.set_to_velocity(kv=_HAND_GAIN)
    for name, side in (("left", -1), ("right", 1)):
        finger = hand.add_body(name=name, gravcomp=1)
        pad = box((width, thickness, depth), (0, side * thickness / 2, -depth / 2))
        add_shape(finger, pad, mass=0.05, conaffinity=0)
        joint = finger.add_joint(name=name, type=slide, axis=(0, side, 0), range=(0, opening))
        joint.damping[0], joint.armature = force / _CLOSING, 0.5
        spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    tie = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1="left", name2="right")
    tie.data[:5], tie.solref, tie.solimp[:2] = (
        (0, 1, 0, 0, 0),
        spec.default.geom.solref,
        (0.98, 0.999),
    )
    return spec
