"""Registers a cloud against the robot's own shape, and measures how well the two then agree."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_description.distance import signed_distance, surface_normals
from manivid3d_description.render import render_depth
from manivid3d_description.solids import Solids
from manivid3d_perception.frames import columns
from manivid3d_perception.preprocess import Segmented
from manivid3d_perception.stages.crop import flagged, flags, take

_POINTS = 512
_GATES = (0.05, 0.04, 0.03, 0.02, 0.015, 0.012, 0.01, 0.01)  # metres within which points pull
_GRID = 48
_MIN_CELLS = 16
_VOTERS = 32  # in a cell; a 240×240 frame has fewer
_CLEARANCE = 0.02  # plane removal takes the robot's foot, so its absence proves nothing


def refine(robot: Solids, cloud: Array, base_from_camera: Array, close: bool = False) -> Array:
    """A better `base_from_camera`: robust Gauss-Newton on the cloud's distance to the robot.

    A pose that is known to be `close` skips the wide gates.
    """
    xyz = columns(cloud[:: max(-(-len(cloud) // _POINTS), 1)])
    pose = np.ascontiguousarray(base_from_camera, np.float64)
    for gate in _GATES[-2:] if close else _GATES:
        moved = moved_by(pose, xyz)
        pose = _improve(pose, moved, *surface_normals(robot, moved), gate)
    return pose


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
    pose = np.ascontiguousarray(base_from_camera, np.float64)
    expected = _expected(depth, lens, pose)
    voters, cells = _voters(columns(segmented.dense), lens, expected)
    distance = signed_distance(robot, moved_by(pose, voters))
    return _agreeing(cells, distance, tolerance) / max(int(expected.sum()), _MIN_CELLS)


@finite_kernel
def moved_by(a_from_b: Array, xyz: Array) -> Array:
    """Finite (3, N) float32 points of frame b, in frame a."""
    moved = np.empty(xyz.shape, np.float32)
    for axis in range(3):
        a, b = np.float32(a_from_b[axis, 0]), np.float32(a_from_b[axis, 1])
        c, d = np.float32(a_from_b[axis, 2]), np.float32(a_from_b[axis, 3])
        for i in range(xyz.shape[1]):
            moved[axis, i] = a * xyz[0, i] + b * xyz[1, i] + c * xyz[2, i] + d
    return moved


@finite_kernel
def _improve(pose: Array, xyz: Array, distance: Array, normals: Array, gate: float) -> Array:
    """One Gauss-Newton step."""
    rows = np.empty((8, len(distance)), np.float32)  # the Jacobian, the residuals and the weights
    eye = np.float32(pose[0, 3]), np.float32(pose[1, 3]), np.float32(pose[2, 3])
    for i in range(len(distance)):
        x, y, z = xyz[0, i], xyz[1, i], xyz[2, i]
        rows[3, i], rows[4, i], rows[5, i] = a, b, c = normals[0, i], normals[1, i], normals[2, i]
        rows[0, i], rows[1, i], rows[2, i] = y * c - z * b, z * a - x * c, x * b - y * a
        # A camera cannot have seen a surface from behind, so such a match is a false one.
        seen = a * (eye[0] - x) + b * (eye[1] - y) + c * (eye[2] - z) > -0.05
        rows[6, i], rows[7, i] = -distance[i], seen * max(1 - (distance[i] / gate) ** 2, 0) ** 2
    system = np.empty((7, 7))  # the normal equations, with their right-hand side last
    for a in range(6):
        for b in range(a, 7):
            total = np.float32(0)
            for i in range(len(distance)):
                total += rows[7, i] * rows[a, i] * rows[b, i]
            system[a, b] = system[b, a] = total
        system[a, a] += 0.01 if a < 3 else 0.1  # what the points leave free stays where it is
    motion, improved = _motion(_solve(system)), np.zeros((4, 4))
    for a in range(4):
        for b in range(4):
            for c in range(4):
                improved[a, b] += motion[a, c] * pose[c, b]
    return improved


@finite_kernel
def _solve(system: Array) -> Array:
    """Gauss-Jordan on six positive definite equations; LAPACK's call alone takes far longer."""
    for pivot in range(6):
        for row in range(6):
            factor = system[row, pivot] / system[pivot, pivot] if row != pivot else 0.0
            for column in range(7):
                system[row, column] -= factor * system[pivot, column]
    return np.array([system[row, 6] / system[row, row] for row in range(6)])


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
def _expected(depth: Array, lens: Array, pose: Array) -> Array:
    """Whether each cell of the grid should show the robot."""
    expected = np.empty(_GRID * _GRID, np.bool_)
    for v in range(_GRID):
        for u in range(_GRID):
            x, y = (u - lens[0, 2]) / lens[0, 0], (v - lens[1, 2]) / lens[1, 1]
            height = depth[v, u] * (pose[2, 0] * x + pose[2, 1] * y + pose[2, 2]) + pose[2, 3]
            expected[v * _GRID + u] = (depth[v, u] > 0) & (height > _CLEARANCE)
    return expected


@finite_kernel
def _voters(xyz: Array, lens: Array, expected: Array) -> tuple[Array, Array]:
    """The points in expected cells, thinned evenly to about `_VOTERS` in each, and their cells."""
    total, last = xyz.shape[1], np.float32(_GRID - 1)
    fx, cx = np.float32(lens[0, 0]), np.float32(lens[0, 2] + 0.5)
    fy, cy = np.float32(lens[1, 1]), np.float32(lens[1, 2] + 0.5)
    cells, counts = np.empty(total, np.uint32), np.zeros(len(expected), np.uint32)
    for i in range(total):
        u = np.int32(min(max(fx * xyz[0, i] / xyz[2, i] + cx, np.float32(0)), last))
        v = np.int32(min(max(fy * xyz[1, i] / xyz[2, i] + cy, np.float32(0)), last))
        cells[i] = min(np.uint32(v * _GRID + u), np.uint32(_GRID * _GRID - 1))
    for cell in cells:
        counts[cell] += 1
    keep = flags(total)
    for i in range(total):  # multiples of the golden ratio are even, and alias with no row length
        draw = np.uint64(np.uint32(i * 0x9E3779B9)) * np.uint64(counts[cells[i]]) >> np.uint64(32)
        keep[i] = expected[cells[i]] & (draw < _VOTERS)
    voters = flagged(keep)
    return take(xyz, voters), cells[voters]


@finite_kernel
def _agreeing(cells: Array, distance: Array, tolerance: float) -> int:
    """The cells in which more points agree than do not."""
    votes = np.zeros(_GRID * _GRID, np.int32)
    for i in range(len(cells)):
        votes[cells[i]] += 1 if abs(distance[i]) < tolerance else -1
    return int((votes > 0).sum())
