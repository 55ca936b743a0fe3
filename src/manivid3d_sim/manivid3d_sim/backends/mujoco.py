"""MuJoCo physics for a batch of worlds, on all cores."""

from collections.abc import Sequence

import numpy as np
from mujoco.batch import Batch

from manivid3d_core.arrays import Array
from manivid3d_core.compute import cores
from manivid3d_core.transforms import from_xyz_wxyz, quaternion_wxyz
from manivid3d_description.model import Robot
from manivid3d_sim.backends.base import NO_EXTRAS, TICK, Extras
from manivid3d_sim.backends.mujoco_model import TIMESTEP, build_spec, part_name, piece_name
from manivid3d_sim.backends.mujoco_things import Slots
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.objects.things import Things

_LENGTHS = ("geom_size", "geom_pos", "geom_rbound", "geom_aabb")


class MujocoPhysics:
    """See `Physics`."""

    def __init__(
        self,
        robot: Robot,
        props: Sequence[Prop],
        worlds: int,
        threads: int,
        extras: Extras = NO_EXTRAS,
    ) -> None:
        model = self._model = build_spec(robot, props, extras=extras).compile()
        self._props = props
        for prop in props:
            if prop.pieces:  # Each size of a mesh has a frame of its own.
                model.geom_sameframe[model.geom_bodyid == model.body(prop.name).id] = 0
        self._masses = np.ones(worlds)
        self._batch = Batch(model, worlds, min(threads or cores(), worlds), persistent=True)
        self._qpos, self._qvel = self._batch.bind("qpos"), self._batch.bind("qvel")
        self._ctrl, grips = self._batch.bind("ctrl"), len(props) * len(robot.fingers)
        self._contacts = self._batch.bind("sensordata")[:, :grips]
        self._slots = Slots(model, self._batch, extras.slots)
        self._met = np.zeros((worlds, 1 + len(props) - extras.added, sum(extras)), bool)
        """Whether the robot, and then each of the task's own props, has touched each extra."""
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
        scales = self._resize(worlds, scales)
        self._met[worlds] = False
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
        record = ("sensordata",) if self._met.size else ()
        recorded = self._batch.rollout(controls.shape[1], controls, record=record)
        if record:
            counts = recorded["sensordata"][..., self._contacts.shape[1] :]
            self._met = counts.any(1).reshape(self._met.shape)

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

    def put(self, worlds: Array, slots: Array, things: Things, poses: Array, held: bool) -> None:
        self._slots.put(worlds, slots, things, poses, held)

    def others(self) -> tuple[Array, Array, Array]:
        return self._slots.poses(), self._met[:, 0], self._met[:, 1:]

    def _resize(self, worlds: Array, scales: Array) -> Array:
        """Scale each prop's shapes and inertia; its mass stays. Returns the scales achieved."""
        scales = scales.copy()
        for prop, body, factors in zip(self._props, self._bodies, scales.T, strict=True):
            geoms = np.flatnonzero(self._model.geom_bodyid == body)
            if prop.pieces:
                factors[:] = self._swap_meshes(worlds, prop, geoms, factors)
            for field in () if prop.pieces else _LENGTHS:
                scaled = np.multiply.outer(factors, getattr(self._model, field)[geoms])
                self._batch.expand(field)[np.ix_(worlds, geoms)] = scaled
            inertias = factors**2 * self._masses[worlds]
            for field, multiples in (("body_ipos", factors), ("body_inertia", inertias)):
                scaled = np.outer(multiples, getattr(self._model, field)[body])
                self._batch.expand(field)[worlds, body] = scaled
        return scales

    def _swap_meshes(self, worlds: Array, prop: Prop, geoms: Array, factors: Array) -> Array:
        """Give a prop's geoms the meshes of the sizes nearest to `factors`, and return those."""
        model, sizes = self._model, np.abs(prop.mesh_sizes - factors[:, None]).argmin(1)
        first = np.array([model.mesh(piece_name(prop, i, 0)).id for i in range(len(geoms))])
        meshes, nearest = first + sizes[:, None], prop.mesh_sizes[sizes]
        radii = np.outer(nearest, model.geom_rbound[geoms])
        for field, values in {
            "geom_dataid": meshes,
            "geom_pos": model.mesh_pos[meshes],
            "geom_quat": model.mesh_quat[meshes],
            "geom_rbound": radii,
            "geom_aabb": np.multiply.outer(radii, (0, 0, 0, 1, 1, 1)),
        }.items():
            self._batch.expand(field)[np.ix_(worlds, geoms)] = values
        return np.asarray(nearest)
