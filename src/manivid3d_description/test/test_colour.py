"""Colour images against the depth renderer, which MuJoCo's checks, and against Lambert's law."""

import numpy as np
import pytest
from scipy.spatial import ConvexHull

from manivid3d_core.transforms import from_xyz_rpy
from manivid3d_description.model import Mesh, Shape, box, cylinder, sphere
from manivid3d_description.render import pinhole, render_depth
from manivid3d_description.render.colour import Appearance, render_colour
from manivid3d_description.solids import Figure

SHAPE = 70, 90
LENS = pinhole(90, 70, 0.8)
DOWN = from_xyz_rpy((0, 0, 1), (np.pi, 0, 0))
SUN = np.array([0.48, -0.6, 0.64])


def placed(*shapes):
    return Figure([shapes]).place(np.eye(4)[None])


def plain(colours, sun=0.0, ambient=1.0):
    both = np.repeat(np.array(colours, np.float32)[:, None], 2, 1)
    light = np.array([SUN, [sun] * 3, [ambient] * 3, (0.2, 0.4, 0.6)], np.float32)
    return Appearance(both, np.zeros_like(both), light)


def depth_of(solids, pose, floor=None):
    return render_depth(solids, pose, LENS, np.empty(SHAPE, np.float32), floor)


@pytest.mark.parametrize("seed", range(5))
def test_each_pixel_has_the_colour_of_the_nearest_solid_or_the_sky(seed):
    rng = np.random.default_rng(seed)
    places, turns = rng.uniform((-0.1, -0.1, 0.1), 0.2, (3, 3)), rng.uniform(-3, 3, (3, 3))
    shapes = [box((0.2, 0.1, 0.15), places[0], turns[0]), cylinder(0.06, 0.3, places[1], turns[1])]
    shapes.append(sphere(0.08, places[2]))
    pose, colours = from_xyz_rpy((0, -1, 0.3), (-1.7, 0, 0)), [*np.eye(3), (1, 1, 0)]
    image = render_colour(placed(*shapes), plain(colours), pose, LENS, SHAPE)
    alone = [depth_of(placed(shape), pose) for shape in shapes]
    depths = np.array([*alone, depth_of(placed(sphere(0.01, (0, -9, 0))), pose, 0.0)])
    nearest = np.where(depths > 0, depths, np.inf).argmin(0)
    wanted = np.where(depths.any(0)[..., None], np.array(colours)[nearest], (0.2, 0.4, 0.6))
    assert len(np.unique(image.reshape(-1, 3), axis=0)) >= 4
    assert (np.abs(image - 255 * wanted).max(2) <= 1).mean() > 0.998


def test_a_sphere_and_the_floor_are_lit_by_the_cosine_to_the_sun():
    ball = placed(sphere(0.2, (0, 0, 0.3)))
    image = render_colour(ball, plain(np.ones((2, 3)), 0.7, 0.2), DOWN, LENS, SHAPE)[..., 0]
    depth, (v, u) = depth_of(ball, DOWN), np.indices(SHAPE)
    rays = np.stack([u, v, np.ones(SHAPE)], -1) @ np.linalg.inv(LENS).T @ DOWN[:3, :3].T
    normals = (depth[..., None] * rays + (0, 0, 0.7)) / 0.2
    cosine = np.where(depth > 0, normals @ SUN, SUN[2])
    assert np.abs(image - 255 * (0.2 + 0.7 * cosine.clip(0))).max() < 1.5


def test_a_mesh_is_shaded_as_the_box_that_it_bounds():
    corners = 0.15 * (2.0 * np.indices((2, 2, 2)).reshape(3, -1).T - 1)
    hull = ConvexHull(corners)
    a, b, c = corners[hull.simplices.T]
    outwards = (np.cross(b - a, c - a) * hull.equations[:, :3]).sum(1) > 0
    mesh = Mesh(corners, np.where(outwards[:, None], hull.simplices, hull.simplices[:, ::-1]))
    cube, look = box((0.3,) * 3, (0, 0, 0.3), (0.6, 0.5, 0)), plain(np.ones((2, 3)), 0.8, 0.1)
    meshed = Shape("mesh", (1, 1, 1), cube.xyz, cube.rpy, mesh)
    ours, theirs = (render_colour(placed(s), look, DOWN, LENS, SHAPE) for s in (meshed, cube))
    inside = depth_of(placed(cube), DOWN) > 0
    assert len(np.unique(theirs[inside])) > 1
    assert (np.abs(ours.astype(int) - theirs)[inside] <= 2).mean() > 0.85  # all but the edges


def test_a_texture_moves_with_its_solid():
    look = plain(np.zeros((2, 3)))
    look.colours[0, 1], look.waves[0] = 1, ((3, 0, 0), (0, 4, 0))
    moved, slab = from_xyz_rpy((0.37, 0.21, 0), (0, 0, 0.9)), Figure([[box((0.5, 0.5, 0.1))]])
    here, there = (
        render_colour(slab.place(pose[None]), look, pose @ DOWN, LENS, SHAPE).astype(int)
        for pose in (np.eye(4), moved)
    )
    assert here.max() > 200
    assert np.abs(here - there).mean() < 0.2
