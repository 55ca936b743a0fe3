"""What a person would click on: the truth about which object each pixel shows."""

from typing import Any

import numpy as np
from scipy.ndimage import distance_transform_edt

from manivid3d_core.arrays import Array
from manivid3d_core.errors import unknown_name
from manivid3d_core.transforms import apply
from manivid3d_description.render import render_depth
from manivid3d_sim.batch import BatchSim, Camera
from manivid3d_sim.objects.props import Prop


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
    depth = visible_depth(sim, world, sim.objects_seen(world) == (names.index(name) if name else 0))
    if not depth.any():
        return None
    inside = distance_transform_edt(np.pad(depth > 0, 1))[1:-1, 1:-1]
    v, u = np.unravel_index(inside.argmax(), depth.shape)
    point = np.linalg.solve(sim.intrinsics(world), (u, v, 1)) * depth[v, u]
    return (int(u), int(v)), apply(sim.base_from_camera[world, Camera.RANDOM], point[None])[0]


def goal_for(sim: BatchSim, world: int, pixels: bool = True) -> dict[str, Any]:
    """The `pick` and `place` that name the task's objects, in a scene that may hold their twins.

    Each is a pixel of the next frame. For an object that the camera cannot see, and without
    `pixels`, it is the middle of the object's top.
    """
    if not any(sim.extras):
        return {}
    goal: dict[str, Any] = {}
    for key, (name, state) in zip(("pick", "place"), sim.state.props.items(), strict=False):
        seen = point_at(sim, world, name) if pixels else None
        goal[key] = seen[0] if seen else tuple(state.point(_top(state.prop))[world].tolist())
    return goal


def _top(prop: Prop) -> Array:
    """(3,) in the prop's own frame: over its middle, as high as it reaches with its part shut."""
    low, high = prop.bounds
    return np.append((low + high)[:2] / 2, high[2])
