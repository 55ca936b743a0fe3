"""How far a robot is from the table, its workspace's walls and its other arm, along whole paths."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull

from manivid3d_core.arrays import Array
from manivid3d_core.compute import kernel, subroutine
from manivid3d_core.errors import InputError
from manivid3d_core.kernels.signatures import (
    OutIntegers,
    OutMask,
    OutMatrices,
    OutMatrix,
    OutVector,
)
from manivid3d_core.transforms import invert
from manivid3d_description.grips import Grips
from manivid3d_description.hulls import corners_around
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import Robot
from manivid3d_motion.separation import FAR, gap, link_owners, shadows

_WALLS = [f"the workspace's {end} {axis}" for end in ("lowest", "highest") for axis in "xyz"]
LIMITS = ("the table", *_WALLS, "the other arm")
"""What each of the margins measures the distance to."""

_ARMS = len(LIMITS) - 1  # the index of the margin between the arms
_CLEARANCE = 0.005  # metres between arms where a path is sampled; half of it may go in between
_VERTICAL = 1e-4  # radians by which a file that rounds π may tilt a vertical axis
_OPENINGS = 17  # a fingertip that swings between two of them bulges by under 0.2 mm
_FINEST_SAG = (
    1e-4  # metres; a path is cut into pieces that bend by no more than this, at the finest
)


class Envelope(NamedTuple):
    """One convex body for each joint of the arm, whose z is that joint's axis.

    A body holds the fingers at every opening, so the gripper can never break a limit by itself.
    """

    slots: OutIntegers
    """(J,): each body's joint, as an index into joint vectors. Parents precede their children."""
    parents: OutIntegers
    """(J,): an index into the frames, of which 0 is the base's and j + 1 is body j's."""
    slides: OutMask
    origins: OutMatrices
    """(J, 3, 4): `parent_from_body` with the joint at 0."""
    points: OutMatrix
    """(3, P): the bodies' corners; body j has those from `starts[j]` to `starts[j + 1]`."""
    starts: OutIntegers
    radii: OutVector
    """(J,): from each body's origin to its farthest corner."""
    levers: OutVector
    """(J,): the most metres that any point moves for a unit of each joint."""
    lifts: OutMask
    """(J,): False for a body that only turns on the base, about the vertical. The table, which it
    may almost touch, is no limit to it."""
    tool_bodies: OutIntegers
    """(arms,)."""
    tools: OutMatrix
    """(arms, 3): where each tool is in its body."""
    table: float
    boxes: OutMatrices
    """(arms, 2, 3)."""
    owners: OutIntegers
    """(J + arms,): the arm of each body, or -1 if it is shared; then of each of `stands`."""
    stands: OutMatrices
    """(arms, 2, lines): the `shadows` of the links of each arm that never move."""


def envelope(robot: Robot, table: float, boxes: Array) -> Envelope:
    """For a table at that height, and (arms, 2, 3) boxes for the tools."""
    names, grips = robot.joint_names, Grips(robot)
    openings = np.linspace(-1, 1, _OPENINGS)[:, None].repeat(len(robot.arms), axis=1)
    poses = grips.opened(np.zeros(len(names)), openings)
    base_from_link = Kinematics(robot).forward(poses)
    joints, parents, frames = [], [], [np.eye(4)]
    frame_of: dict[str, int] = {}
    clouds: list[list[Array]] = [[]]
    owner_of, owners = link_owners(robot), []
    stands = [[np.empty((0, 3))] for _ in robot.arms]
    for link, placed in zip(robot.links, base_from_link.swapaxes(0, 1), strict=True):
        joint = link.joint
        frame = frame_of[joint.parent] if joint else 0
        if joint and joint.drive and not grips.mask[names.index(joint.leader)]:
            if joint.is_scaled:
                raise InputError(
                    f"{joint.name} mimics with a multiplier or an offset; the motion guard allows "
                    "that only in a gripper"
                )
            joints.append((names.index(joint.leader), joint.kind == "prismatic"))
            parents.append(frame)
            owners.append(owner_of[link.name])
            frames.append(placed[0] @ z_along(np.array(joint.axis)))
            clouds.append([np.zeros((1, 3))])
            frame = len(joints)
        frame_of[link.name] = frame
        placings = np.linalg.inv(frames[frame]) @ placed
        for shape in link.visuals + link.collisions:
            poses = placings @ shape.link_from_shape
            corners = (
                corners_around(shape) @ poses[:, :3, :3].swapaxes(1, 2) + poses[:, None, :3, 3]
            )
            clouds[frame].append(corners.reshape(-1, 3))
            if frame == 0 and owner_of[link.name] >= 0:
                stands[owner_of[link.name]].append(clouds[0][-1])
    tool_frames = np.array([frame_of[arm.tool] for arm in robot.arms])
    places = base_from_link[0, robot.tools, :, 3:]
    tools = np.linalg.solve(np.array(frames)[tool_frames], places)[:, :3, 0].copy()
    hulls = [_hull(np.concatenate(cloud, dtype=np.float64)) for cloud in clouds[1:]]
    origins = np.array(
        [np.linalg.solve(frames[p], frames[j + 1])[:3] for j, p in enumerate(parents)]
    )
    radii = np.array([np.linalg.norm(hull, axis=1).max() for hull in hulls])
    slots, slides = (np.array(column) for column in zip(*joints, strict=True))
    travel = np.array([max(-drive.lower, drive.upper) for drive in robot.drives.values()])
    reach = np.append(0.0, radii)
    reach[tool_frames] = np.maximum(reach[tool_frames], np.linalg.norm(tools, axis=1))
    for j in reversed(range(len(joints))):
        beyond = np.linalg.norm(origins[j, :, 3]) + slides[j] * travel[slots[j]] + reach[j + 1]
        reach[parents[j]] = max(reach[parents[j]], beyond)
    upright = np.hypot(origins[:, 0, 2], origins[:, 1, 2]) < _VERTICAL
    return Envelope(
        slots=slots,
        parents=np.array(parents),
        slides=slides,
        origins=origins,
        points=np.ascontiguousarray(np.concatenate(hulls).T),
        starts=np.cumsum([0, *map(len, hulls)]),
        radii=radii,
        levers=np.where(slides, 1.0, reach[1:]),
        lifts=slides | ~upright | (np.array(parents) > 0),
        tool_bodies=tool_frames - 1,
        tools=tools,
        table=float(table),
        boxes=np.ascontiguousarray(boxes, np.float64),
        owners=np.array([*owners, *range(len(robot.arms))]),
        stands=shadows([np.concatenate(stand) for stand in stands]),
    )


def hand_depths(robot: Robot) -> Array:
    """(arms,) metres from each tool, pointing down, to its hand's lowest point at any opening."""
    grips = Grips(robot)
    openings = np.linspace(-1, 1, _OPENINGS)[:, None].repeat(len(robot.arms), axis=1)
    base_from_link = Kinematics(robot).forward(grips.opened(np.array(robot.home), openings))
    depths = np.zeros(len(robot.arms))
    for index, arm in enumerate(robot.arms):
        tool_from_link = invert(base_from_link[:, robot.tools[index], None]) @ base_from_link
        for link in map(robot.link_index, robot.moved_with(arm.tool)):
            for shape in robot.links[link].visuals + robot.links[link].collisions:
                down = (tool_from_link[:, link] @ shape.link_from_shape)[:, 2]
                depth = (down[:, :3] @ corners_around(shape).T + down[:, 3:]).max()
                depths[index] = max(depths[index], depth)
    return depths


def z_along(axis: Array) -> Array:
    """(4, 4): a rotation whose z is that axis."""
    z = axis / np.linalg.norm(axis)
    x = np.cross(np.eye(3)[np.argmin(np.abs(z))], z)
    x /= np.linalg.norm(x)
    turn = np.eye(4)
    turn[:3, :3] = np.column_stack([x, np.cross(z, x), z])
    return turn


def _hull(points: Array) -> Array:
    return points[ConvexHull(points).vertices] if len(points) > 1 else points


@kernel
def measure(body: Envelope, joints: Array, frames: Array, margins: Array) -> None:
    """Fill `margins` with the metres inside each of `LIMITS`. `frames` is (J + 1, 3, 4) scratch."""
    for i in range(3):
        for k in range(4):
            frames[0, i, k] = 1.0 if i == k else 0.0
    origins, points = body.origins, body.points
    for j in range(len(body.slots)):
        value, p = joints[body.slots[j]], body.parents[j]
        angle, slide = (0.0, value) if body.slides[j] else (value, 0.0)
        cos, sin = np.cos(angle), np.sin(angle)
        for i in range(3):
            a, b, c = frames[p, i, 0], frames[p, i, 1], frames[p, i, 2]
            x = a * origins[j, 0, 0] + b * origins[j, 1, 0] + c * origins[j, 2, 0]
            y = a * origins[j, 0, 1] + b * origins[j, 1, 1] + c * origins[j, 2, 1]
            z = a * origins[j, 0, 2] + b * origins[j, 1, 2] + c * origins[j, 2, 2]
            at = a * origins[j, 0, 3] + b * origins[j, 1, 3] + c * origins[j, 2, 3]
            frames[j + 1, i, 0], frames[j + 1, i, 1] = cos * x + sin * y, cos * y - sin * x
            frames[j + 1, i, 2], frames[j + 1, i, 3] = z, frames[p, i, 3] + at + slide * z
    lowest = np.inf
    for f in range(len(body.slots), 0, -1):  # the gripper first, since it is usually the lowest
        a, b, c, height = frames[f, 2, 0], frames[f, 2, 1], frames[f, 2, 2], frames[f, 2, 3]
        if body.lifts[f - 1] and height - body.radii[f - 1] < lowest:
            for n in range(np.uint64(body.starts[f - 1]), np.uint64(body.starts[f])):
                z = height + a * points[0, n] + b * points[1, n] + c * points[2, n]
                lowest = z if z < lowest else lowest
    margins[0] = lowest - body.table
    for i in range(3):
        above = below = np.inf
        for arm in range(len(body.tools)):
            f = body.tool_bodies[arm] + 1
            at = frames[f, i, 3]
            for k in range(3):
                at += frames[f, i, k] * body.tools[arm, k]
            above = min(above, at - body.boxes[arm, 0, i])
            below = min(below, body.boxes[arm, 1, i] - at)
        margins[1 + i], margins[4 + i] = above, below
    margins[_ARMS] = FAR
    if len(body.tools) > 1:
        margins[_ARMS] = gap(frames, points, body.starts, body.owners, body.stands) - _CLEARANCE


@subroutine
def _closes(before: float, after: float, travel: float) -> bool:
    """Whether arms with those margins may come too near, if no point goes farther than `travel`."""
    if before < -_CLEARANCE / 2:  # they were put there, and may only part
        return after < before
    return after < min(before, 0.0) or before + after - travel < -_CLEARANCE


@subroutine
def is_short(body: Envelope, start: Array, end: Array, margins: Array) -> bool:
    """Whether no point can go as far as the least of the start's `margins`, so that none breaks."""
    travel, nearest = 0.0, np.inf
    for j in range(len(body.slots)):
        travel += body.levers[j] * abs(end[body.slots[j]] - start[body.slots[j]])
    for limit in range(len(margins)):
        nearest = min(nearest, margins[limit])
    return travel < nearest


@subroutine
def sweep(
    body: Envelope, start: Array, end: Array, margins: Array, frames: Array, scratch: Array
) -> int:
    """The first of `LIMITS` that the straight path between two joint vectors may break, or -1.

    A limit that is broken at the start counts unless the path leads back towards it. `margins`
    holds the start's, and becomes the end's. `scratch` is (2, enough for either).
    """
    # No point's path has a second derivative above `bend`, which bounds its sag between samples.
    bend = turned = travel = 0.0
    for j in range(len(body.slots)):
        move = abs(end[body.slots[j]] - start[body.slots[j]])
        bend += body.levers[j] * move * (move + 2 * turned)
        turned += move
        travel += body.levers[j] * move
    if turned == 0:
        return -1
    nearest = np.inf
    for limit in range(_ARMS):
        nearest = min(nearest, margins[limit])
    pieces = int(np.sqrt(bend / 8 / max(nearest / 4, _FINEST_SAG))) + 1
    pieces = max(pieces, int(travel / (max(margins[_ARMS], 0.0) + _CLEARANCE)) + 1)
    bend /= pieces * pieces
    joints, after = scratch[0], scratch[1]
    for piece in range(1, pieces + 1):
        for slot in range(len(start)):
            joints[slot] = start[slot] + (end[slot] - start[slot]) * piece / pieces
        measure(body, joints, frames, after)
        for limit in range(_ARMS):
            gain = after[limit] - margins[limit]
            if gain < bend / 2:
                s = min(0.5 - gain / bend, 1.0)
                if not margins[limit] + s * gain - bend * s * (1 - s) / 2 >= 0:
                    return limit
            margins[limit] = after[limit]
        if _closes(margins[_ARMS], after[_ARMS], travel / pieces):
            return _ARMS
        margins[_ARMS] = after[_ARMS]
    return -1
