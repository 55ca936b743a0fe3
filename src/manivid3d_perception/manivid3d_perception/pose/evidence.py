"""How well a frame bears out a camera pose.

The robot is drawn as that camera should see it, and each surveyed ray is asked what it met.
Counting from the model's side means that a pose which explains a few points well, or a frame with
no robot in it, still scores low. A ray that stopped short proves nothing: something was in front.
Rays count by the area that they cover, or an elbow next to the lens would outweigh the whole arm.
"""

from dataclasses import dataclass

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_core.kernels.signatures import (
    Bytes,
    Bytes2D,
    Floats,
    Floats2D,
    Floats3D,
    Indices,
    Integers,
    Mask,
    Matrix,
    Points,
)
from manivid3d_description.render import render_depth
from manivid3d_description.surface import Body, Surface
from manivid3d_perception.frames import columns
from manivid3d_perception.pose.registration import Fit, evenly, moved_by
from manivid3d_perception.preprocess import Segmented
from manivid3d_perception.stages.crop import flagged, flags

_GRID = 128  # cells along each side of the robot's drawing
_RAYS = 4096  # the most that are followed
_FOOT = 0.02  # metres; the robot's lowest part cannot be told from the table
_MIN_RAYS = 30  # the least divisor of a share, so that a few rays cannot score high
_MIN_LINK_RAYS = 10  # a link that fewer rays can judge is left unjudged
_MIN_LINK_SHARE = 0.03  # the same, as a share of the rays that the whole robot should stop
_MAX_TOLERANCE = 0.02  # of the range
_MAX_WEIGHT = 2.0  # of a ray, against one at the robot's mean range
_AGREE, _THROUGH, _BESIDE = range(3)
_OUTSIDE, _OUTLINE, _INSIDE = range(3)


@dataclass(frozen=True)
class Evidence:
    seen: float = 0.0
    """The share of the robot's outline, in or out of the picture, that shows its surface."""
    consistent: float = 0.0
    """Of the rays that can tell, the share that met the robot, and neither passed nor grazed it."""
    weakest: float = 0.0
    """The same for the link of the arm that fits worst."""
    link: str = ""
    """That link."""
    framed: float = 1.0
    """The share of the robot's outline that is in the picture."""

    @property
    def merit(self) -> float:
        """From 0 to 1. The less of the robot shows, the better that must fit."""
        return self.seen * self.consistent**3


def weigh(
    surface: Surface, segmented: Segmented, fit: Fit, tolerance: float, tracked: bool = False
) -> Evidence:
    """`tolerance` is the least distance, in metres, within which a point is on the robot.

    If the pose is `tracked` from one already trusted, what lies beside the wrist and the hand is
    taken for the thing that they work on.
    """
    left, right, top, bottom = segmented.field_of_view
    pose, survey = fit.base_from_camera, columns(segmented.survey)
    lens, distance = framing(surface, pose, _GRID)
    if min(right - left, bottom - top, distance) <= 0:
        return Evidence()
    tolerance = max(tolerance, min(2.5 * fit.noise, _MAX_TOLERANCE * distance))
    depth = render_depth(surface.solids, pose, lens, np.empty((_GRID, _GRID), np.float32))
    zones, area, framed, square = _zones(depth, lens, pose, *segmented.picture)
    chosen = flagged(_flag_in_window(survey, lens))
    some = evenly(chosen, _RAYS)
    met, states = _follow(survey, some, lens, depth, zones, pose, fit.depth_scale, tolerance)
    flat = _on_planes(met, segmented.boundaries, fit.depth_scale, max(tolerance, _FOOT))
    body, placed = surface.body, moved_by(pose, met)
    gaps, links = surface.distances(placed)
    votes = _vote(placed[2], met[2], square, flat, states, gaps, links, tolerance, len(body.names))
    if tracked:
        votes[_BESIDE] *= body.is_arm
    density = segmented.ray_density * len(some) / max(len(chosen), 1)
    expected = max(area * density / (lens[0, 0] * lens[1, 1]), _MIN_RAYS)
    return _summed(votes, expected, framed / max(area, 1), body)


def _summed(votes: Array, expected: float, framed: float, body: Body) -> Evidence:
    """From the (3, links) votes, and the number of rays that the whole robot should stop."""
    agree, through, beside = votes.tolist()  # For so few numbers, lists are quicker than arrays.
    told = [a + t + b / 2 for a, t, b in zip(agree, through, beside, strict=True)]
    tool = body.is_tool.nonzero()[0].tolist()
    if sum(agree[k] for k in tool) < sum(told[k] for k in tool) / 2:  # the real robot has another
        expected = max(expected - sum(through[k] for k in tool), _MIN_RAYS)
        for link in tool:
            agree[link] = told[link] = 0.0
    least = max(_MIN_LINK_RAYS, _MIN_LINK_SHARE * expected)
    links = zip(agree, told, body.is_arm.tolist(), strict=True)
    shares = [met / rays if is_arm and rays >= least else 1.0 for met, rays, is_arm in links]
    seen, consistent = min(sum(agree) / expected, 1.0), sum(agree) / max(sum(told), _MIN_RAYS)
    weakest, framed = min(shares), max(framed, float(seen))  # Far parts weigh more in `seen`.
    return Evidence(float(seen), consistent, weakest, body.names[shares.index(weakest)], framed)


def framing(surface: Surface, base_from_camera: Array, side: int) -> tuple[Array, float]:
    """A lens whose square image just holds the robot, and the robot's mean depth."""
    solids = surface.solids
    return _framing(solids.world_from_solid, solids.half_sizes, base_from_camera, side)


@finite_kernel
def _framing(poses: Floats3D, halves: Floats2D, camera: Matrix, side: int) -> tuple[Array, float]:
    low, high, mean, at = empty(2, np.float64), empty(2, np.float64), 0.0, empty(3, np.float64)
    low[0], low[1], high[0], high[1] = 3.0, 3.0, -3.0, -3.0
    for solid in range(len(poses)):
        for axis in range(3):
            at[axis] = 0.0
            for k in range(3):
                at[axis] += camera[k, axis] * (poses[solid, k, 3] - camera[k, 3])
        radius = np.sqrt(halves[solid, 0] ** 2 + halves[solid, 1] ** 2 + halves[solid, 2] ** 2)
        mean, z = mean + at[2] / len(poses), max(at[2], 0.05)
        for axis in range(2):
            low[axis] = max(min(low[axis], (at[axis] - radius - 0.02) / z), -3.0)
            high[axis] = min(max(high[axis], (at[axis] + radius + 0.02) / z), 3.0)
    lens = zeros((3, 3), np.float64)
    for axis in range(2):
        lens[axis, axis] = side / max(high[axis] - low[axis], 1e-3)
        lens[axis, 2] = -low[axis] * lens[axis, axis] - 0.5
    lens[2, 2] = 1.0
    return lens, mean


@finite_kernel
def _zones(
    depth: Floats2D, lens: Matrix, pose: Matrix, left: float, right: float, top: float, low: float
) -> tuple[Array, int, int, float]:
    """Each cell's zone; the robot's cells, in all and in the picture; their mean squared depth."""
    zones, area, framed, square = zeros((_GRID, _GRID), np.uint8), 0, 0, 0.0
    for v in range(1, _GRID - 1):
        for u in range(1, _GRID - 1):
            if depth[v, u] > 0:
                x, y = (u - lens[0, 2]) / lens[0, 0], (v - lens[1, 2]) / lens[1, 1]
                height = depth[v, u] * (pose[2, 0] * x + pose[2, 1] * y + pose[2, 2]) + pose[2, 3]
                if abs(height) > _FOOT:
                    around = min(depth[v - 1, u], depth[v + 1, u], depth[v, u - 1], depth[v, u + 1])
                    zones[v, u], area = _INSIDE if around > 0 else _OUTLINE, area + 1
                    square += depth[v, u] ** 2
                    framed += (left <= x) & (x <= right) & (top <= y) & (y <= low)
    return zones, area, framed, square / area if area else 1.0


@finite_kernel
def _flag_in_window(xyz: Points, lens: Matrix) -> Array:
    keep = flags(xyz.shape[1])
    middle = np.float32((_GRID - 1) / 2)
    fx, cx = np.float32(lens[0, 0]), np.float32(lens[0, 2]) - middle
    fy, cy = np.float32(lens[1, 1]), np.float32(lens[1, 2]) - middle
    for i in range(xyz.shape[1]):
        x, y, z = xyz[0, i], xyz[1, i], xyz[2, i]
        keep[i] = max(abs(fx * x + cx * z), abs(fy * y + cy * z)) < middle * z
    return keep


@finite_kernel
def _follow(
    xyz: Points,
    rays: Indices,
    lens: Matrix,
    depth: Floats2D,
    zones: Bytes2D,
    pose: Matrix,
    scale: float,
    tolerance: float,
) -> tuple[Array, Array]:
    """Where each ray ended or, if that was well behind the robot, passed through it.

    The states are the ray's zone, plus 4 if it ended behind the surface, plus 8 if far behind.
    A ray that passed the robot and ended on the table has no vote, and is left out.
    """
    met, states = empty((3, len(rays)), np.float32), empty(len(rays), np.uint8)
    count = 0
    for i in range(len(rays)):
        x, y, z = xyz[0, rays[i]] * scale, xyz[1, rays[i]] * scale, xyz[2, rays[i]] * scale
        u = min(max(int(lens[0, 0] * x / z + lens[0, 2] + 0.5), 0), _GRID - 1)
        v = min(max(int(lens[1, 1] * y / z + lens[1, 2] + 0.5), 0), _GRID - 1)
        beyond = z - depth[v, u] if zones[v, u] == _INSIDE else 0.0
        back = depth[v, u] / z if beyond > 4 * tolerance else 1.0
        met[0, count], met[1, count], met[2, count] = x * back, y * back, z * back
        states[count] = zones[v, u] + 4 * (beyond > tolerance) + 8 * (back < 1)
        height = pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z + pose[2, 3]
        count += (zones[v, u] != _OUTSIDE) | (abs(height) > _FOOT)
    kept = empty((3, count), np.float32)
    for axis in range(3):
        for i in range(count):
            kept[axis, i] = met[axis, i]
    return kept, states[:count]


@finite_kernel
def _on_planes(xyz: Points, planes: Matrix, scale: float, margin: float) -> Array:
    flat = zeros(xyz.shape[1], np.bool_)
    for k in range(len(planes)):
        a, b = np.float32(planes[k, 0]), np.float32(planes[k, 1])
        c, d = np.float32(planes[k, 2]), np.float32(planes[k, 3])
        for i in range(len(flat)):
            flat[i] |= abs(a * xyz[0, i] + b * xyz[1, i] + c * xyz[2, i] + d * scale) < margin
    return flat


@finite_kernel
def _vote(
    heights: Floats,
    depths: Floats,
    square: float,
    flat: Mask,
    states: Bytes,
    distance: Floats,
    links: Integers,
    tolerance: float,
    count: int,
) -> Array:
    """`square` is the robot's mean squared depth. A `flat` point is a wall's or a table's."""
    votes = zeros((3, count), np.float64)
    for i in range(len(states)):
        weight = min(depths[i] * depths[i] / square, _MAX_WEIGHT)
        gap = abs(distance[i]) / max(weight, 1.0)  # noise grows with range too
        if states[i] & 8 or (states[i] & 4 and gap >= tolerance):
            votes[_THROUGH, links[i]] += weight
        elif gap < tolerance:
            votes[_AGREE, links[i]] += weight * (states[i] != _OUTSIDE and not flat[i])
        elif gap < 3 * tolerance and abs(heights[i]) > 1.5 * _FOOT:  # as if sunk in a wall or a box
            votes[_BESIDE, links[i]] += weight
    return votes
