"""MuJoCo physics for a batch of worlds, on all cores."""

from collections.abc import Sequence

import numpy as np
from mujoco.batch import Batch

from manivid3d_core.arrays import Array
from manivid3d_core.compute import cores
from manivid3d_core.transforms import from_xyz_wxyz, quaternion_wxyz
from manivid3d_description.model import Robot
from manivid3d_sim.backends.base import TICK
from manivid3d_sim.backends.mujoco_model import TIMESTEP, build_spec, part_name
from manivid3d_sim.objects.props import Prop

_LENGTHS = ("geom_size", "geom_pos", "geom_rbound", "geom_aabb")


class MujocoPhysics:
    """See `Physics`."""

    def __init__(self, robot: Robot, props: Sequence[Prop], worlds: int, threads: int) -> None:
        model = self._model = build_spec(robot, props).compile()
        self._masses = np.ones(worlds)
        self._batch = Batch(model, worlds, min(threads or cores(), worlds), persistent=True)
        self._qpos, self._qvel = self._batch.bind("qpos"), self._batch.bind("qvel")
        self._ctrl, self._contacts = self._batch.bind("ctrl"), self._batch.bind("sensordata")
        self._robot = robot
        self._moving = [model.joint(joint.name).qposadr[0] for joint in robot.moving_joints]
        self._driven = [model.joint(name).qposadr[0] for name in robot.joint_names]
        free = [model.joint(prop.name) for prop in props]
        self._poses = np.array([joint.qposadr[0] + np.arange(7) for joint in free])
        self._velocities = np.array([joint.dofadr[0] + np.arange(3) for joint in free])
        self._bodies = [model.body(prop.name).id for prop in props]
        self._jointed = [index for index, prop in enumerate(props) if prop.part]
        self._parts = np.array(
            [model.joint(part_name(props[i])).qposadr[0] for i in self._jointed], int
        )

    def reset(
        self, worlds: Array, joints: Array, base_from_prop: Array, scales: Array, travels: Array
    ) -> Array:
        self._resize(worlds, scales)
        self._batch.reset(worlds, stage=0)
        positions = self._robot.positions(joints).values()
        self._qpos[np.ix_(worlds, self._moving)] = np.column_stack(list(positions))
        poses = np.concatenate([base_from_prop[..., :3, 3], quaternion_wxyz(base_from_prop)], -1)
        self._qpos[worlds[:, None, None], self._poses] = poses
        self._qpos[worlds[:, None], self._parts] = travels[:, self._jointed]
        self._ctrl[worlds] = joints
        self._batch.forward(worlds)
        return scales

    def vary(self, worlds: Array, factors: Array) -> None:
        model, (mass, friction, gain) = self._model, factors.T
        on_props = np.isin(model.body_rootid[model.geom_bodyid], self._bodies)
        self._masses[worlds] = mass
        for field, rows, multiples in (
            ("body_mass", self._bodies, mass),
            (
                "pair_friction",
                np.flatnonzero(on_props[model.pair_geom1] | on_props[model.pair_geom2]),
                friction,
            ),
            ("actuator_gainprm", range(model.nu), gain),
            ("actuator_biasprm", range(model.nu), gain),
        ):
            scaled = np.multiply.outer(multiples, getattr(model, field)[rows])
            self._batch.expand(field)[np.ix_(worlds, np.asarray(rows, int))] = scaled

    def run(self, commands: Array) -> None:
        controls = commands.repeat(round(TICK / TIMESTEP), axis=1)
        self._batch.rollout(controls.shape[1], controls, record=())

    def joints(self) -> Array:
        return np.array(self._qpos[:, self._driven])

    def props(self) -> tuple[Array, Array, Array]:
        poses = self._qpos[:, self._poses]
        return (
            from_xyz_wxyz(poses),
            self._qvel[:, self._velocities],
            self._contacts.reshape(*poses.shape[:2], -1) > 0,
        )

    def travels(self) -> Array:
        travels = np.zeros((len(self._qpos), len(self._bodies)))
        travels[:, self._jointed] = self._qpos[:, self._parts]
        return travels

    def _resize(self, worlds: Array, scales: Array) -> None:
        """Scale each prop's shapes and inertia; its mass stays."""
        for body, factors in zip(self._bodies, scales.T, strict=True):
            geoms = np.flatnonzero(self._model.geom_bodyid == body)
            for field in _LENGTHS:
                scaled = np.multiply.outer(factors, getattr(self._model, field)[geoms])
                self._batch.expand(field)[np.ix_(worlds, geoms)] = scaled
            inertias = factors**2 * self._masses[worlds]
            for field, multiples in (("body_ipos", factors), ("body_inertia", inertias)):
                scaled = np.outer(multiples, getattr(self._model, field)[body])
                self._batch.expand(field)[worlds, body] = scaled
