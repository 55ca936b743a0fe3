"""Whether the tool can get to each object and close around it, and whether starts are free."""

from collections.abc import Iterator, Sequence

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply
from manivid3d_description.distance import signed_distance
from manivid3d_description.inverse_kinematics import FREEDOMS
from manivid3d_description.model import Robot, Shape
from manivid3d_description.solids import Figure, Solids
from manivid3d_description.surface import body_of
from manivid3d_motion.actions import ToolControl, ToolState
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.checking.findings import Finding, judged
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.task import Placement, Start

_NEARLY_ALL = 0.99  # the share of the starts that must pass
_NEAR = 0.005  # metres from its goal within which a tool has reached it
_UPRIGHT = np.cos(np.radians(5))  # of the greatest tilt at which a tool still points down
_ALOFT = 0.03  # metres over its lowest, from where a five-joint arm's tool may tilt
_PLAY = 0.004  # metres by which the fingers must open wider than an object, and reach down it
_SUNK = 0.002  # metres by which two things must enter each other to overlap
_LATTICE = np.indices((5, 5, 5)).reshape(3, -1).T / 2 - 1


def reach(sim: BatchSim, starts: Sequence[Start]) -> Iterator[Finding]:
    """Reach is tested on all `starts`, and overlaps on those that `sim`'s worlds are at."""
    control, tools = sim.control, ToolState(np.array([start.tool for start in starts]))
    low, high = control.boxes.swapaxes(0, 1)
    outside = (np.abs(tools.position - tools.position.clip(low, high)) > _NEAR).any((1, 2))
    causes = np.select(
        [outside, ~_solvable(control, sim.robot, tools).all(1)],
        [
            "the tool starts outside its box: change the task's tool_starts, or control.workspace",
            "the joints cannot put the tool there, pointing down: change the task's tool_starts",
        ],
        "",
    )
    yield judged(
        "robot", "starts", causes.tolist(), _NEARLY_ALL, "of the tool's starts are in reach"
    )
    overlaps = [_overlaps(sim, world) for world in range(sim.worlds)]
    for index, prop in enumerate(sim.task.props):
        places = [start.props[prop.name] for start in starts]
        far, arms = _out_of_reach(sim, prop, places)
        yield judged(
            prop.name, "reachable", far.tolist(), _NEARLY_ALL, "of its places are in reach"
        )
        # A mug or a bowl may be held by a part of itself, which only the expert can show.
        if prop.carried and len(prop.pieces or prop.shapes) == 1:
            yield _graspable(sim, prop, places, arms)
        crowded = [found[index] for found in overlaps]
        yield judged(prop.name, "clear", crowded, 1.0, "of the starts leave it room")


def _solvable(control: ToolControl, robot: Robot, goals: ToolState) -> Array:
    """(N, arms): whether inverse kinematics reaches each of N tool states."""
    joints = control.solve(goals.array, control.solve(goals.array))
    tools = control.kinematics.forward(joints)[:, robot.tools]
    there = np.linalg.norm(tools[..., :3, 3] - goals.position, axis=-1) < _NEAR
    tilts = [len(robot.chain(arm.tool)) < FREEDOMS for arm in robot.arms]
    aloft = goals.position[..., 2] > control.boxes[:, 0, 2] + _ALOFT
    return np.asarray(there & ((-tools[..., 2, 2] > _UPRIGHT) | (tilts & aloft)))


def _out_of_reach(sim: BatchSim, prop: Prop, places: Sequence[Placement]) -> tuple[Array, Array]:
    """(N,) causes and nearest arms. A tool must reach a carried thing's middle, else any part."""
    control, key = sim.control, f"layout.objects.{prop.name}"
    least, most = prop.outlines[:, 0].min(0), prop.outlines[:, 1].max(0)
    local = (least + most + (np.zeros((1, 3)) if prop.carried else _LATTICE) * (most - least)) / 2
    spots = np.array([apply(place.base_from_prop, place.scale * local) for place in places])
    low, high = control.boxes.swapaxes(0, 1)
    nearest = spots[:, :, None].clip(low, high)  # (N, spots, arms, 3)
    gaps = np.linalg.norm((nearest - spots[:, :, None])[..., :2], axis=-1)
    goals = ToolState(np.tile(control.tool_state(control.home), (len(places), 1)))
    goals.position = spots.mean(1)[:, None].clip(low, high)
    arms, rows = gaps.min(1).argmin(1), np.arange(len(places))
    box = " or ".join(
        f"x {a[0]:g} to {b[0]:g}, y {a[1]:g} to {b[1]:g}" for a, b in control.boxes.round(3)
    )
    causes = np.select(
        [gaps.min((1, 2)) > _NEAR, ~_solvable(control, sim.robot, goals)[rows, arms]],
        [
            f"it lies outside the tool's box ({box}): change {key}.x and .y, or control.workspace",
            f"the joints cannot put the tool there, pointing down: change {key}.x and .y",
        ],
        "",
    )
    return causes, arms


def _graspable(sim: BatchSim, prop: Prop, places: Sequence[Placement], arms: Array) -> Finding:
    key, scales = f"layout.objects.{prop.name}", np.array([place.scale for place in places])
    sizes = np.outer(scales, np.ptp(prop.bounds, axis=0))
    widths = sizes[:, :2].min(1)
    gaps, tips = np.array([_hand(sim, arm) for arm in range(len(sim.robot.arms))])[arms].T
    lowest = sim.control.boxes[arms, 0, 2] - tips - sim.task.layout.table.height
    causes = np.select(
        [widths + _PLAY > gaps, sizes[:, 2] < np.maximum(lowest, 0) + _PLAY],
        [
            f"it is too wide for the fingers: lower {key}.size, .scale or .sizes",
            f"it is too flat for the fingers, which stop {1e3 * max(lowest.max(), 0):.0f} mm above "
            f"the table: raise {key}.size",
        ],
        "",
    )
    detail = (
        f"of its sizes fit the grip (up to {1e3 * widths.max():.0f} mm wide; "
        f"it opens to {1e3 * gaps.min():.0f})"
    )
    return judged(prop.name, "graspable", causes.tolist(), _NEARLY_ALL, detail)


def _hand(sim: BatchSim, arm: int) -> tuple[float, float]:
    """Metres between the open fingers at the tool, and from it down to their tips at most."""
    robot, control = sim.robot, sim.control
    figure, names = Figure([link.collisions for link in robot.links]), robot.arms[arm].fingers
    links = [[robot.link_index(link) for link in robot.carried_by(name)] for name in names]
    masks = [np.isin(figure.owners, finger) for finger in links]
    openings = np.multiply.outer((1.0, 0.0, -1.0), np.ones(len(robot.arms)))
    frames = control.kinematics.forward(control.grips.opened(control.home, openings))
    solids, tool = figure.place(frames), frames[0, robot.tools[arm], :3, 3]
    *others, thumb = (_distances(solids.world(0).only(m), tool[None])[0] for m in masks)
    fingers = solids.only(np.any(masks, axis=0))
    poses = fingers.world_from_solid
    lowest = poses[..., 2, 3] - (np.abs(poses[..., 2, :3]) * fingers.half_sizes).sum(-1)
    return float(thumb + min(others, default=0)), float(tool[2] - lowest.min())


def _overlaps(sim: BatchSim, world: int) -> list[str]:
    """What is in each prop's way at the start."""
    bodies = []
    for state in sim.state.props.values():
        part, poses = state.prop.part, [state.base_from_prop[world]]
        shapes: list[Sequence[Shape]] = [state.prop.shapes]
        if part:
            shapes, poses = [*shapes, part.shapes], [*poses, state.base_from_part[world]]
        bodies.append(Figure(shapes).place(np.array(poses), state.scale[[world] * len(poses)]))
    points = [_filling(body) for body in bodies]
    robot, table = body_of(sim.robot).at(sim.state.joints[world]), sim.task.layout.table
    causes = []
    for index, prop in enumerate(sim.task.props):
        own, key = points[index], f"layout.objects.{prop.name}"
        met = [
            other.name
            for i, other in enumerate(sim.task.props)
            if i != index and (_enters(own, bodies[i]) or _enters(points[i], bodies[index]))
        ]
        at, edges = sim.state.props[prop.name].position[world], (table.x, table.y)
        in_robot, _ = robot.distances(np.ascontiguousarray(own.T, np.float32))
        if met:
            causes.append(f"it overlaps the {met[0]}: change {key}.x and .y to keep them apart")
        elif _enters(robot.skin.points, bodies[index]) or in_robot.min() < -_SUNK:
            causes.append(
                f"it overlaps the robot: change {key}.x and .y, or the task's tool_starts"
            )
        elif any(ends and not ends[0] < x < ends[1] for ends, x in zip(edges, at, strict=False)):
            causes.append(f"it is off the table: change layout.table.x and .y, or {key}.x and .y")
        else:
            causes.append("")
    return causes


def _filling(body: Solids) -> Array:
    """(N, 3) points on and in some primitives."""
    pairs = zip(body.world_from_solid, body.half_sizes, strict=True)
    points = np.vstack([apply(pose, _LATTICE * half) for pose, half in pairs])
    return np.asarray(points[_distances(body, points) < 1e-4])  # not a round shape's corners


def _enters(points: Array, body: Solids) -> bool:
    return bool(_distances(body, points).min() < -_SUNK)


def _distances(body: Solids, points: Array) -> Array:
    return signed_distance(body, np.ascontiguousarray(points.T, np.float32))
