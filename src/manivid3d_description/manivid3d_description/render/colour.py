"""The colour renderer: the depth renderer's surfaces, textured and lit. It casts no shadows."""

from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array, checked
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty
from manivid3d_core.kernels.lanes import WIDTH, inlined
from manivid3d_core.kernels.triples import Triple, dot, minus, scaled
from manivid3d_description.render import draw_floor, draw_meshes, draw_primitives
from manivid3d_description.render.canvas import FAR
from manivid3d_description.solids import BOX, CYLINDER, MESH, Solids


class Appearance(NamedTuple):
    """Of S solids, then the floor. Colours are RGB from 0 to 1, and all is float32."""

    colours: Array
    """(S + 1, 2, 3): the two between which each one's texture varies."""
    waves: Array
    """(S + 1, 2, 3): two wave vectors in its own frame, in cycles a metre; crossed, a chequer."""
    light: Array
    """(4, 3): the unit vector to the sun, in the world; the sun's, ambient and sky's colours."""


def render_colour(
    solids: Solids,
    appearance: Appearance,
    world_from_camera: Array,
    intrinsics: Array,
    shape: tuple[int, int],
    floor: float = 0.0,
) -> Array:
    """An (H, W, 3) uint8 image of one world over an endless floor, pixel for pixel as its depth."""
    count, (blocks, starts) = len(solids.kinds), solids.triangles
    camera = np.ascontiguousarray(checked("the camera's pose", world_from_camera, (4, 4)))
    lens = np.ascontiguousarray(checked("intrinsics", intrinsics, (3, 3)))
    poses = np.ascontiguousarray(solids.world_from_solid, np.float32)
    halves = np.ascontiguousarray(solids.half_sizes, np.float32)
    sizes = [part.shape for part in (poses, halves, *appearance)]
    if sizes != [(count, 4, 4), (count, 3), (count + 1, 2, 3), (count + 1, 2, 3), (4, 3)]:
        raise ValueError(f"one world's {count} solids and their appearance cannot be {sizes}")
    nearness = np.empty((shape[0], max(shape[1], WIDTH)), np.float32)
    owners = _draw(solids.kinds, poses, halves, camera, lens, floor, nearness)
    for index in np.flatnonzero(solids.kinds >= MESH):
        one, before = slice(index, index + 1), nearness.copy()
        mesh = solids.kinds[one], poses[one], halves[one], blocks, starts
        draw_meshes(*mesh, camera, lens, nearness)
        owners[nearness > before] = index
    image = _shade(solids.kinds, poses, halves, *appearance, camera, lens, nearness, owners)
    return np.ascontiguousarray(image[:, : shape[1]])


@finite_kernel
def _draw(
    kinds: Array, poses: Array, halves: Array, camera: Array, lens: Array, floor: float, out: Array
) -> Array:
    """Fills `out` with inverse depths, and returns the solid that each pixel shows."""
    draw_floor(camera, lens, camera[2, 3] - floor, out)
    before, owners = out.copy(), np.full(out.shape, len(kinds), np.int32)
    for solid in range(len(kinds)):
        one = slice(solid, solid + 1)
        left, right, top, bottom = draw_primitives(
            kinds[one], poses[one], halves[one], camera, lens, out
        )
        for v in range(top, bottom + 1):
            for u in range(left, right + 1):
                if out[v, u] > before[v, u]:
                    before[v, u], owners[v, u] = out[v, u], solid
    return owners


@finite_kernel
def _shade(
    kinds: Array,
    poses: Array,
    halves: Array,
    colours: Array,
    waves: Array,
    light: Array,
    camera: Array,
    lens: Array,
    nearness: Array,
    owners: Array,
) -> Array:
    image = empty((*nearness.shape, 3), np.uint8)
    sun = float(light[0, 0]), float(light[0, 1]), float(light[0, 2])
    for v in range(nearness.shape[0]):
        for u in range(nearness.shape[1]):
            w, solid = nearness[v, u], owners[v, u]
            if w <= 1 / FAR:
                for c in range(3):
                    image[v, u, c] = min(255 * light[3, c] + 0.5, 255)
                continue
            ray = (u - lens[0, 2]) / lens[0, 0], (v - lens[1, 2]) / lens[1, 1], 1.0
            point = _turned(camera, scaled(ray, 1 / w))
            point = point[0] + camera[0, 3], point[1] + camera[1, 3], point[2] + camera[2, 3]
            lit = sun[2]
            if solid < len(kinds):
                pose = poses[solid]
                point = _unturned(pose, minus(point, (pose[0, 3], pose[1, 3], pose[2, 3])))
                if kinds[solid] < MESH:
                    normal = _turned(pose, _normal(kinds[solid], point, halves[solid]))
                else:
                    normal = _turned(camera, _facing(nearness, owners, u, v, lens))
                lit = dot(normal, sun) / np.sqrt(dot(normal, normal))
            mix = _texture(point, waves[solid], 1 / (w * lens[1, 1]))
            for c in range(3):
                albedo = colours[solid, 0, c] + mix * (colours[solid, 1, c] - colours[solid, 0, c])
                shade = light[2, c] + light[1, c] * max(lit, 0.0)
                image[v, u, c] = min(max(255 * albedo * shade + 0.5, 0), 255)
    return image


@inlined
def _normal(kind: int, point: Triple, half: Array) -> Triple:
    """Outwards at a point of a primitive's surface, in its own frame; of any length."""
    x, y, z = point[0] / half[0], point[1] / half[1], point[2] / half[2]
    if kind == BOX:
        most = max(abs(x), abs(y), abs(z))
        x, y, z = x * (abs(x) == most), y * (abs(y) == most), z * (abs(z) == most)
    elif kind == CYLINDER:
        x, y, z = (0.0, 0.0, z) if z * z > x * x + y * y else (x, y, 0.0)
    return x / half[0], y / half[1], z / half[2]


@inlined
def _facing(nearness: Array, owners: Array, u: int, v: int, lens: Array) -> Triple:
    """A mesh's normal in the camera's frame, from the slope of its inverse depth."""
    a, b = _slope(nearness[v], owners[v], u), _slope(nearness[:, u], owners[:, u], v)
    level = nearness[v, u] - a * (u - lens[0, 2]) - b * (v - lens[1, 2])
    return -a * lens[0, 0], -b * lens[1, 1], -level


@inlined
def _slope(line: Array, owners: Array, at: int) -> float:
    before = at - (at > 0 and owners[at - 1] == owners[at])
    after = at + (at + 1 < len(line) and owners[at + 1] == owners[at])
    return float(line[after] - line[before]) / max(after - before, 1)


@inlined
def _texture(point: Triple, waves: Array, pixel: float) -> float:
    """From 0 to 1. It fades where a `pixel`, in metres, is too coarse for it."""
    value = 0.5
    for i in range(2):
        wave = waves[i, 0], waves[i, 1], waves[i, 2]
        phase = dot(wave, point)
        triangle = 4 * abs(phase - np.floor(phase) - 0.5) - 1
        value *= min(max(3 * triangle, -1.0), 1.0) * max(1 - 60 * pixel**2 * dot(wave, wave), 0.0)
    return value + 0.5


@inlined
def _turned(pose: Array, vector: Triple) -> Triple:
    return (
        dot((pose[0, 0], pose[0, 1], pose[0, 2]), vector),
        dot((pose[1, 0], pose[1, 1], pose[1, 2]), vector),
        dot((pose[2, 0], pose[2, 1], pose[2, 2]), vector),
    )


@inlined
def _unturned(pose: Array, vector: Triple) -> Triple:
    return _turned(pose.T, vector)
