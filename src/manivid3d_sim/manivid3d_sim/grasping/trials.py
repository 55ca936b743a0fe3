"""A floating gripper that tries grasps on generated things, in MuJoCo."""

from collections.abc import Sequence

import mujoco
import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import (
    angle_between,
    compose,
    from_xyz_wxyz,
    quaternion_wxyz,
)
from manivid3d_description.model import box
from manivid3d_description.solids import Figure, Solids
from manivid3d_policy.pick.gripper import PALM, Gripper
from manivid3d_sim.backends.mujoco_model import TIMESTEP, add_shape, add_solid, table_spec
from manivid3d_sim.objects.props import Prop

_BACK = 0.06, 0.04, 0.02, 0.01, 0.0  # metres before the grasp at which the hand must touch nothing
_CLOSING = 0.12  # metres a second of each finger
_CLOSING_SECONDS = 0.5
# The hand's velocities in metres a second, and their seconds: it lifts, shakes and rests.
_MOTION = ((0, 0, 0.25), 0.4), ((0.12, 0.12, 0), 0.1), ((0, 0, 0), 0.25)
_SHIFTED = 0.025  # metres by which the fingers may push a thing, and by which it may then slip
_TWISTED = 0.4  # radians by which it may turn in the hand, unless it is a ball
_OWN = 5  # positions of the hand and its fingers, which come before the things'
_TABLE = 0  # the index of its body
_HAND_MASS, _HAND_GAIN = 2.0, 150.0  # kilograms; newtons for each metre a second of error


class Trial:
    """Things on the plane z = 0. The fingers squeeze with `force` newtons each."""

    def __init__(self, things: Sequence[Prop], gripper: Gripper, force: float) -> None:
        self._figure = Figure([thing.shapes for thing in things])
        self._is_ball = [[shape.kind for shape in t.shapes] == ["sphere"] for t in things]
        self._model = model = _spec(things, gripper, force).compile()
        self._data, self._force = mujoco.MjData(model), force
        self._hand, self._rest = model.body("hand").id, model.qpos0.copy()
        self._fingers = [model.body(name).id for name in ("left", "right")]
        self.poses = np.tile(np.eye(4), (len(things), 1, 1))
        """(things, 4, 4) at rest."""

    @property
    def solids(self) -> Solids:
        return self._figure.place(self.poses)

    def lay(self, poses: Array, seconds: float) -> None:
        """Let the things go at (things, 4, 4) poses, and give them so long to come to rest."""
        self._rest[_OWN:] = np.hstack([poses[:, :3, 3], quaternion_wxyz(poses)]).ravel()
        self._begin(compose(np.eye(3), (0, 0, 5.0)), 0.02)
        mujoco.mj_step(self._model, self._data, round(seconds / TIMESTEP))
        self._rest[_OWN:], self.poses = self._data.qpos[_OWN:], self._poses()

    def holds(self, grasp: Array, opening: float) -> bool:
        """Whether the hand gets to a (4, 4) grasp untouched, and then lifts one thing firmly."""
        model, data = self._model, self._data
        self._begin(grasp, opening)
        for back in _BACK:
            data.qpos[:3] = 0, 0, -back
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            if any(map(self._touched_by, (self._hand, *self._fingers))):
                return False
        data.ctrl[3:] = -self._force
        mujoco.mj_step(model, data, round(_CLOSING_SECONDS / TIMESTEP))
        gripped = self._poses()
        for velocity, seconds in _MOTION:
            if not self._pinched():
                return False
            data.ctrl[:3] = velocity @ grasp[:3, :3]
            mujoco.mj_step(model, data, round(seconds / TIMESTEP))
        if len(pinched := self._pinched()) != 1 or _TABLE in self._touched_by(*pinched):
            return False
        thing = pinched.pop() - self._fingers[-1] - 1
        held = self._poses()[thing]
        held[:3, 3] -= grasp[:3, :3] @ data.qpos[:3]
        moves = np.diff([self.poses[thing], gripped[thing], held], axis=0)[:, :3, 3]
        is_steady = self._is_ball[thing] or angle_between(held, gripped[thing]) < _TWISTED
        return bool(is_steady and np.linalg.norm(moves, axis=1).max() < _SHIFTED)

    def _poses(self) -> Array:
        return from_xyz_wxyz(self._data.qpos[_OWN:].reshape(-1, 7))

    def _touched_by(self, body: int) -> set[int]:
        pairs = self._model.geom_bodyid[self._data.contact.geom]
        return set(pairs[(pairs == body).any(1)].ravel().tolist()) - {body}

    def _pinched(self) -> set[int]:
        return set.intersection(*map(self._touched_by, self._fingers)) - {_TABLE}

    def _begin(self, grasp: Array, opening: float) -> None:
        model, data = self._model, self._data
        model.body_pos[self._hand] = grasp[:3, 3]
        mujoco.mju_mat2Quat(model.body_quat[self._hand], grasp[:3, :3].ravel())
        mujoco.mj_resetData(model, data)
        data.qpos[:], data.qpos[3:_OWN] = self._rest, opening / 2


def _spec(things: Sequence[Prop], gripper: Gripper, force: float) -> mujoco.MjSpec:
    """Its positions are the hand's three in its own axes, the fingers', and each thing's seven."""
    spec, slide = table_spec(), mujoco.mjtJoint.mjJNT_SLIDE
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
    for thing in things:
        body = spec.worldbody.add_body()
        body.add_freejoint(align=False)
        add_solid(body, thing.shapes, thing.mass, thing.friction, priority=1)
    return spec
