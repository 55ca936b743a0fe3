"""Registers a cloud against the robot's own shape, and measures how well the two then agree."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.transforms import apply
from manivid3d_description.distance import signed_distance, surface_normals
from manivid3d_description.render import render_depth
from manivid3d_description.solids import Solids
from manivid3d_perception.frames import columns, deproject
from manivid3d_perception.preprocess import Segmented

_POINTS = 512
_GATES = (0.05, 0.04, 0.03, 0.02, 0.015, 0.012, 0.01, 0.01)  # metres within which points pull
_GRID = 48
_MIN_CELLS = 16
_CLEARANCE = 0.02  # plane removal takes the robot's foot, so its absence proves nothing


def refine(robot: Solids, cloud: Array, base_from_camera: Array) -> Array:
    """A better `base_from_camera`: robust Gauss-Newton on the cloud's distance to the robot."""
    xyz = columns(cloud[:: -(-len(cloud) // _POINTS)])
    for gate in _GATES:
        moved = columns(apply(base_from_camera, xyz.T))
        distance, normals = surface_normals(robot, moved)
        eye = base_from_camera[:3, 3].copy()
        hessian, gradient = _normal_equations(moved, distance, normals, eye, gate)
        base_from_camera = _motion(np.linalg.solve(hessian, -gradient)) @ base_from_camera
    return base_from_camera


def agreement(
    robot: Solids, segmented: Segmented, base_from_camera: Array, tolerance: float
) -> float:
    """The share of the robot, as this camera should see it, that the cloud shows where expected.

    Counting from the model's side means that a pose which explains a few points well, or a frame
    with no robot in it, still scores low.
    """
    left, right, top, bottom = segmented.field_of_view
    if min(right - left, bottom - top) <= 0:
        return 0.0
    fx, fy = _GRID / (right - left), _GRID / (bottom - top)
    lens = np.array([[fx, 0, -left * fx - 0.5], [0, fy, -top * fy - 0.5], [0, 0, 1]])
    depth = render_depth(robot, base_from_camera, lens, np.empty((_GRID, _GRID), np.float32))
    height = deproject(depth, lens) @ base_from_camera[2, :3] + base_from_camera[2, 3]
    expected = (depth > 0) & (height.reshape(depth.shape) > _CLEARANCE)
    distance = signed_distance(robot, columns(apply(base_from_camera, segmented.dense)))
    votes = _vote(columns(segmented.dense), np.abs(distance) < tolerance, lens)
    return float((votes[expected] > 0).sum() / max(expected.sum(), _MIN_CELLS))


@finite_kernel
def _normal_equations(
    xyz: Array, distance: Array, normals: Array, eye: Array, gate: float
) -> tuple[Array, Array]:
    hessian, gradient, row = np.zeros((6, 6)), np.zeros(6), np.zeros(6)
    for i in range(len(distance)):
        facing = 0.0
        for a in range(3):
            b, c = (a + 1) % 3, (a + 2) % 3
            row[a] = xyz[b, i] * normals[c, i] - xyz[c, i] * normals[b, i]
            row[3 + a] = normals[a, i]
            facing += normals[a, i] * (eye[a] - xyz[a, i])
        # A camera cannot have seen a surface from behind, so such a match is a false one.
        if abs(distance[i]) < gate and facing > -0.05:
            weight = (1 - (distance[i] / gate) ** 2) ** 2
            for a in range(6):
                gradient[a] += weight * row[a] * distance[i]
                for b in range(6):
                    hessian[a, b] += weight * row[a] * row[b]
    for a in range(6):  # what the points leave free stays where it is
        hessian[a, a] += 0.01 if a < 3 else 0.1
    return hessian, gradient


@finite_kernel
def _motion(twist: Array) -> Array:
    """The transform for a small rotation and translation, exactly rigid (Cayley's map)."""
    motion = np.zeros((4, 4))
    square = twist[0] ** 2 + twist[1] ** 2 + twist[2] ** 2
    for a in range(3):
        b, c = (a + 1) % 3, (a + 2) % 3
        motion[a, a] = (4 - square + 2 * twist[a] ** 2) / (4 + square)
        motion[a, b] = (2 * twist[a] * twist[b] - 4 * twist[c]) / (4 + square)
        motion[a, c] = (2 * twist[a] * twist[c] + 4 * twist[b]) / (4 + square)
        motion[a, 3] = twist[3 + a]
    motion[3, 3] = 1.0
    return motion


@finite_kernel
def _vote(xyz: Array, agrees: Array, lens: Array) -> Array:
    """For each cell of the grid, its points that agree less those that do not."""
    votes = np.zeros((_GRID, _GRID), np.int32)
    for i in range(len(agrees)):
        u = int(lens[0, 0] * xyz[0, i] / xyz[2, i] + lens[0, 2] + 0.5)
        v = int(lens[1, 1] * xyz[1, i] / xyz[2, i] + lens[1, 2] + 0.5)
        votes[min(max(v, 0), _GRID - 1), min(max(u, 0), _GRID - 1)] += 1 if agrees[i] else -1
    return votes
