"""Free bodies of a MuJoCo batch whose shapes differ from world to world.

Compiling a model takes longer than a whole episode, so things are written into one model's arrays.
"""

import mujoco
import numpy as np
from mujoco.batch import Batch

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import from_xyz_wxyz, quaternion_wxyz
from manivid3d_description.solids import CYLINDER, SPHERE
from manivid3d_sim.backends.mujoco_model import GEOMS, slot_name
from manivid3d_sim.objects.generator import MAX_SHAPES
from manivid3d_sim.objects.things import NO_SHAPE, Things

# By kind of solid. `NO_SHAPE` is the last.
_TYPES = np.array([GEOMS[kind].value for kind in ("box", "cylinder", "sphere", "sphere")])


class Slots:
    def __init__(self, model: mujoco.MjModel, batch: Batch, count: int) -> None:
        self._batch = batch
        self._bodies = np.array([model.body(slot_name(slot)).id for slot in range(count)], int)
        joints = model.body_jntadr[self._bodies]
        self._geoms = model.body_geomadr[self._bodies, None] + np.arange(MAX_SHAPES)
        self._poses = model.jnt_qposadr[joints, None] + np.arange(7)
        self._dofs = model.jnt_dofadr[joints, None] + np.arange(6)

    def poses(self) -> Array:
        """(B, slots, 4, 4)."""
        return from_xyz_wxyz(self._batch.bind("qpos")[:, self._poses])

    def put(self, worlds: Array, slots: Array, things: Things, poses: Array, held: bool) -> None:
        """See `Physics.put`."""
        rows, expand = worlds[:, None], self._batch.expand
        for field, values in _geom_fields(things).items():
            expand(field)[rows, self._geoms[slots]] = values
        for field, values in _body_fields(things, held).items():
            expand(field)[worlds, self._bodies[slots]] = values
        rows_of_seven = np.hstack([poses[:, :3, 3], quaternion_wxyz(poses)])
        self._batch.bind("qpos")[rows, self._poses[slots]] = rows_of_seven
        # A negative zero is MuJoCo's sign to wake a body.
        self._batch.bind("qvel")[rows, self._dofs[slots]] = -0.0


def _geom_fields(things: Things) -> dict[str, Array]:
    kinds, halves, poses = things.kinds, things.half_sizes, things.thing_from_solid
    x, y, z = np.moveaxis(halves, -1, 0)
    squares = np.select(
        [kinds == SPHERE, kinds == CYLINDER], [x * x, x * x + z * z], x * x + y * y + z * z
    )
    friction = [[(prop.friction if prop else 1.0, 0, 0)] for prop in things.props]
    turns = np.tile((1.0, 0, 0, 0), (*kinds.shape, 1))
    if (used := kinds != NO_SHAPE).any():
        turns[used] = quaternion_wxyz(poses[used])
    return {
        "geom_type": _TYPES[kinds],
        "geom_size": np.stack([x, np.where(kinds == CYLINDER, z, y), z], axis=-1),
        "geom_rbound": np.sqrt(squares),
        "geom_aabb": np.concatenate([np.zeros_like(halves), halves], axis=-1),
        "geom_pos": poses[..., :3, 3],
        "geom_quat": turns,
        "geom_friction": np.array(friction),
    }


def _body_fields(things: Things, held: bool) -> dict[str, Array]:
    masses, centres, inertias = things.inertias()
    moments, axes = np.linalg.eigh(inertias)
    counts = (things.kinds != NO_SHAPE).sum(1)
    return {
        "body_geomnum": np.maximum(counts, 1),
        "body_contype": counts > 0,
        "body_conaffinity": counts > 0,
        "body_gravcomp": (counts == 0) | held,
        "body_mass": masses,
        "body_subtreemass": masses,
        "body_ipos": centres,
        "body_iquat": quaternion_wxyz(axes * np.linalg.det(axes)[:, None, None]),
        "body_inertia": moments,
        "body_invweight0": np.column_stack([1 / masses, (1 / moments).mean(1)]),
    }
