"""What a person would click on: the truth about which object each pixel shows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.ndimage import distance_transform_edt

from manivid3d_core.arrays import Array
from manivid3d_core.errors import unknown_name
from manivid3d_core.transforms import apply
from manivid3d_description.render import render_depth
from manivid3d_perception.scene.goal import ROLES
from manivid3d_sim.batch import BatchSim, Camera


def visible_depth(sim: BatchSim, world: int, which: Array) -> Array:
    """(H, W) exact depths where the random camera sees those of `sim.seen` that a mask picks.

    It is 0 elsewhere, also where something hides them.
    """
    stage, solids = sim.stages[world], sim.seen(world)
    pose, lens = sim.base_from_camera[world, Camera.RANDOM], sim.intrinsics(world)
    whole, alone = np.empty((2, *stage.sensor.shape), np.float32)
    render_depth(stage.around(solids), pose, lens, whole, stage.floor)
    render_depth(solids.only(which), pose, lens, alone)
    return np.where(np.abs(alone - whole) < 1e-5, alone, 0)


def point_at(sim: BatchSim, world: int, name: str = "") -> tuple[tuple[int, int], Array] | None:
    """The (u, v) pixel deepest inside what shows of an object, and its base-frame point.

    The object is a task's own or an added one, by default the task's first. None if it is hidden.
    """
    names = [prop.name for prop in sim.props]
    if name and name not in names:
        raise unknown_name("object", name, names)
    return point_on(sim, world, names.index(name) if name else 0)


def point_on(
    sim: BatchSim, world: int, index: int, among: Array | bool = True
) -> tuple[tuple[int, int], Array] | None:
    """`point_at`, for any object as `BatchSim.objects_seen` counts them, `among` (H, W) pixels."""
    depth = visible_depth(sim, world, sim.objects_seen(world) == index) * among
    if not depth.any():
        return None
    inside = distance_transform_edt(np.pad(depth > 0, 1))[1:-1, 1:-1]
    v, u = np.unravel_index(inside.argmax(), depth.shape)
    point = np.linalg.solve(sim.intrinsics(world), (u, v, 1)) * depth[v, u]
    return (int(u), int(v)), apply(sim.base_from_camera[world, Camera.RANDOM], point[None])[0]


def goal_for(
    sim: BatchSim, world: int, roles: Sequence[str] = ROLES, pixels: bool = True
) -> dict[str, Any]:
    """Those of `pick` and `place` that name the task's objects, where there are others too.

    Each is a pixel of the next frame or, without `pixels`, its point. An object that the camera
    cannot see is named by its middle.
    """
    goal: dict[str, Any] = {}
    for role, (name, state) in zip(roles, sim.state.props.items(), strict=False):
        if sim.extras.slots or sim.task.layout.others:
            pixel, point = point_at(sim, world, name) or (None, None)
            point = state.point(state.prop.bounds.mean(0))[world] if point is None else point
            goal[role] = pixel if pixel and pixels else tuple(point.tolist())
    return goal
