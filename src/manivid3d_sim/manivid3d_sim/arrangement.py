"""Where objects stand when an episode starts: at rest, and clear of each other and of the arm.

A place is drawn again only if something is already there, never because it makes the task hard.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_description.layout import ObjectSettings
from manivid3d_description.meshes import as_vector
from manivid3d_description.model import box
from manivid3d_description.solids import Figure
from manivid3d_motion.actions import ToolControl
from manivid3d_sim.objects import spans
from manivid3d_sim.objects.convex import solid_all_over
from manivid3d_sim.objects.generator import FEWEST_THINGS, MAX_SHAPES, MAX_THINGS, generate
from manivid3d_sim.objects.props import USUAL_COLOURS, Prop, scaled_shapes
from manivid3d_sim.objects.things import NO_SHAPE, Things
from manivid3d_sim.task import Placement, Start, Task

_TWINS = 0.25  # the share of the scenes in which one thing is a copy of the task's first object
_NEAR_SHARE = 0.75  # the share of the things that stand in or near the workspace
_NEAR = 0.05  # metres around the workspace that count as near it
_TABLE = 0.15  # metres that every table reaches beyond the workspace and the robot's base
_GAP = 0.01  # metres between any two bodies
_OWN_GAP = 0.03  # metres around a task's own objects; any nearer, and a push is already done
_STARTS = 200  # that are drawn before a layout is taken to be impossible


class Arrangement(NamedTuple):
    """The beginnings of n episodes."""

    starts: list[Start]
    """With the task's added objects among their props."""
    things: list[list[Prop | None]]
    """Rows of `MAX_THINGS`, or empty ones if the scene has no things. None is an absent one."""
    base_from_thing: Array
    """(n, things, 4, 4)."""


class Arranger:
    """With `anywhere`, a task's own objects leave their areas. With `things`, clutter is added."""

    def __init__(self, task: Task, control: ToolControl, anywhere: bool, things: bool) -> None:
        self._task, self._control, self._things = task, control, MAX_THINGS * things
        robot, self._table = task.robot_model, task.layout.table
        self._arm = Figure([link.collisions for link in solid_all_over(robot).links])
        self._rivals = task.rivals()
        self._figures = {prop.name: _room_for(prop) for prop in (*task.props, *task.added)}
        # A task that has its own `draw` or two arms may need its objects just where it puts them.
        free = anywhere and type(task).draw is Task.draw and len(robot.arms) == 1
        self._areas = {prop.name: self._reached(prop) for prop in task.props if free}
        low, high = np.array(robot.workspace)[:, :2]
        self._near = np.array([low - _NEAR, high + _NEAR])
        self._whole = np.array([np.minimum(low, 0) - _TABLE, high + _TABLE])
        self._edges = _stated(self._whole, self._table.x, self._table.y)
        """(2, 2): the corners of the smallest table that a room can have."""

    def draw(self, rngs: Sequence[np.random.Generator], starts: Sequence[Start]) -> Arrangement:
        """Complete the starts that the task has drawn, each from its own generator."""
        starts, taken = list(starts), [[arm] for arm in self._arm_spans(starts)]
        for row, rng in enumerate(rngs):
            starts[row] = self._complete(rng, starts[row], taken[row])
        first = self._task.props[0].name
        rows = zip(rngs, starts, strict=True)
        things = [self._draw_things(rng, start.props[first].scale) for rng, start in rows]
        poses = np.tile(np.eye(4), (len(starts), self._things, 1, 1))
        if self._things:
            yaws = np.array([rng.uniform(-np.pi, np.pi, self._things) for rng in rngs])
            poses[..., 0, 0] = poses[..., 1, 1] = np.cos(yaws)
            poses[..., 1, 0], poses[..., 0, 1] = np.sin(yaws), -np.sin(yaws)
            self._stand(rngs, things, poses, taken)
        return Arrangement(starts, things, poses)

    def _arm_spans(self, starts: Sequence[Start]) -> Array:
        joints = self._control.solve(np.array([start.tool for start in starts]))
        arm = self._arm.place(self._control.kinematics.forward(joints))
        return spans.spans(arm.kinds, arm.world_from_solid, arm.half_sizes)

    def _complete(self, rng: np.random.Generator, start: Start, taken: list[Array]) -> Start:
        """The start with all props placed, or another start if this one leaves a prop no room."""
        for _ in range(_STARTS):
            placed = dict(start.props)
            if not (crowded := self._place_props(rng, placed, taken)):
                return Start(start.tool, placed)
            start = self._task.draw(rng)
            taken[:] = self._arm_spans([start])
        own = crowded in [prop.name for prop in self._task.props]
        gap = _OWN_GAP if own or crowded in self._rivals else _GAP
        raise InputError(
            f"there is no room for the {crowded}: wherever it may stand, it is within "
            f"{100 * gap:g} cm of the arm's start or of another object; change its x and y in "
            f"layout.{'objects' if own else 'others'}"
        )

    def _reached(self, prop: Prop) -> Array:
        """(2, 2): the corners of the area in which the tool can do the task with that prop."""
        own, tool = np.transpose([prop.x, prop.y]), self._control.boxes[0, :, :2]
        low, high = tool[0] + prop.margin, tool[1] - prop.margin
        area = np.array([np.minimum(own[0], low), np.maximum(own[1], high)])
        if prop.part and np.ptp(prop.yaw) < np.pi:  # A lid or a drawer keeps its distance.
            ahead = np.abs(tool.mean(0)).argmax()
            area[:, ahead] = own[:, ahead]
        stated = self._task.layout.objects.get(prop.name, ObjectSettings())
        return _stated(area, stated.x, stated.y)

    def _place_props(
        self, rng: np.random.Generator, placed: dict[str, Placement], taken: list[Array]
    ) -> str:
        """Extend `placed` and the `taken` spans. Returns the name of a prop that has no room."""
        task = self._task
        for prop in task.props:
            place = placed[prop.name]
            if prop.name in self._areas:
                if (found := self._moved(rng, prop, place, self._areas[prop.name], taken)) is None:
                    return prop.name
                placed[prop.name] = found
            taken.append(self._spans(prop, placed[prop.name])[None])
        for prop in (prop for prop in task.added if prop.name not in placed):
            stated = task.others[prop.name]
            twin = None if stated.sizes else placed.get(stated.like)
            place = task.draw_placement(rng, prop, twin.scale if twin else None)
            area = _stated(self._control.boxes[0, :, :2], stated.x, stated.y)
            gap = _OWN_GAP if prop.name in self._rivals else _GAP
            if (found := self._moved(rng, prop, place, area, taken, gap)) is None:
                return prop.name
            placed[prop.name] = found
            taken.append(self._spans(prop, found)[None])
        return ""

    def _spans(self, prop: Prop, place: Placement) -> Array:
        solids = self._figures[prop.name].place(place.base_from_prop[None], np.array([place.scale]))
        each = spans.spans(solids.kinds, solids.world_from_solid, solids.half_sizes)
        return np.asarray(spans.united(each)[0])

    def _moved(
        self,
        rng: np.random.Generator,
        prop: Prop,
        place: Placement,
        area: Array,
        taken: list[Array],
        gap: float = _OWN_GAP,
    ) -> Placement | None:
        """The placement at a free place in the area, if there is one."""
        pose = place.base_from_prop.copy()
        pose[:2, 3] = 0
        at = spans.free_place(
            rng, self._spans(prop, Placement(pose, place.scale)), area, taken, gap
        )
        if at is None:
            return None
        pose[:3, 3] += at
        return replace(place, base_from_prop=pose)

    def _draw_things(self, rng: np.random.Generator, scale: float) -> list[Prop | None]:
        """`scale` is that of the task's first object."""
        if not self._things:
            return []
        things = [generate(rng) for _ in range(rng.integers(FEWEST_THINGS, MAX_THINGS + 1))]
        if rng.random() < _TWINS:
            things[0] = _twin(self._task.props[0], scale)
        return [*things, *[None] * (MAX_THINGS - len(things))]

    def _stand(
        self,
        rngs: Sequence[np.random.Generator],
        things: list[list[Prop | None]],
        poses: Array,
        taken: list[list[Array]],
    ) -> None:
        """Move each thing's pose to a free place on the table. Remove a thing that finds none."""
        packed = Things.of([thing for row in things for thing in row])
        used = packed.kinds != NO_SHAPE
        turned = poses.reshape(-1, 4, 4)[used.nonzero()[0]] @ packed.thing_from_solid[used]
        solids = spans.spans(packed.kinds[used], turned, packed.half_sizes[used])
        counts, present = used.sum(1), np.flatnonzero(used[:, 0])
        bodies = spans.united(solids, (counts.cumsum() - counts)[present])
        lifts = np.outer(self._table.height - bodies[:, 0, 0], (0, 0, 1))
        bodies, rooms = spans.moved(bodies, lifts), self._edges - spans.footprint(bodies)
        for index, body, lift, (low, high) in zip(present, bodies, lifts, rooms, strict=True):
            row, slot = divmod(int(index), self._things)
            area = (self._near if rngs[row].random() < _NEAR_SHARE else self._whole).clip(low, high)
            fits = low[0] <= high[0] and low[1] <= high[1]
            at = spans.free_place(rngs[row], body, area, taken[row], _GAP) if fits else None
            if at is None:
                things[row][slot] = None
            else:
                poses[row, slot, :3, 3] = at + lift
                taken[row].append(spans.moved(body, at)[None])


def _stated(area: Array, x: tuple[float, float] | None, y: tuple[float, float] | None) -> Array:
    """The (2, 2) corners of an area, with the ranges that a user has stated in place of its own."""
    return np.transpose([x or area[:, 0], y or area[:, 1]])


def _room_for(prop: Prop) -> Figure:
    """A prop's shapes, and the boxes through which its part must be able to move."""
    swept = prop.outlines if prop.part else ()
    boxes = [box(as_vector(np.ptp(ends, axis=0)), as_vector(ends.mean(0))) for ends in swept]
    return Figure([[*prop.shapes, *boxes]])


def _twin(prop: Prop, scale: float) -> Prop:
    """A rigid copy. Of a mesh, it has only the primitive around it."""
    shapes = scaled_shapes(prop.shapes[:MAX_SHAPES], scale)
    return Prop("twin", shapes, prop.mass, prop.friction, colour=prop.colour or USUAL_COLOURS[0])
