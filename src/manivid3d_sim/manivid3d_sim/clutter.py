"""The objects that are not a task's own, in each world of a batch, and what befalls them."""

from collections.abc import Sequence

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.solids import Solids
from manivid3d_sim.backends.base import Physics
from manivid3d_sim.objects.generator import MAX_SHAPES
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.objects.things import NO_SHAPE, Things
from manivid3d_sim.task import Others


class Clutter:
    """Each world has the objects that a layout has `added`, and then `slots` for things.

    Poses are in the base frame, in which the table's top is at the height `table`.
    """

    def __init__(self, physics: Physics, worlds: int, added: int, slots: int, table: float) -> None:
        self._physics, self._added, self._table = physics, added, table
        self.things: list[list[Prop | None]] = [[None] * slots for _ in range(worlds)]
        """What each world has in each slot."""
        self._kinds = np.full((worlds, slots, MAX_SHAPES), NO_SHAPE, np.int32)
        self._thing_from_solid = np.zeros((*self._kinds.shape, 4, 4))
        self._half_sizes = np.zeros((*self._kinds.shape, 3), np.float32)
        self._starts = np.tile(np.eye(4), (worlds, added + slots, 1, 1))
        self._poses = self._starts[:, added:].copy()

    def reset(
        self,
        worlds: Array,
        base_from_added: Array,
        things: Sequence[Sequence[Prop | None]],
        base_from_thing: Array,
    ) -> None:
        """After the engine's reset of n worlds. Slots beyond each one's `things` are emptied."""
        self._starts[worlds, : self._added] = base_from_added
        if count := self._kinds.shape[1]:
            poses = np.tile(np.eye(4), (len(worlds), count, 1, 1))
            poses[:, : base_from_thing.shape[1]] = base_from_thing
            padded = [thing for row in things for thing in [*row, *[None] * count][:count]]
            slots = np.tile(np.arange(count), len(worlds))
            self.put(worlds.repeat(count), slots, padded, poses.reshape(-1, 4, 4))

    def put(
        self,
        worlds: Array,
        slots: Array,
        things: Sequence[Prop | None],
        base_from_thing: Array,
        held: bool = False,
    ) -> None:
        """See `Physics.put`."""
        packed, at = Things.of(things), (worlds, slots)
        _, self._kinds[at], self._thing_from_solid[at], self._half_sizes[at] = packed
        self._starts[worlds, self._added + slots] = base_from_thing
        for world, slot, thing in zip(worlds.tolist(), slots.tolist(), things, strict=True):
            self.things[world][slot] = thing
        over_table = base_from_thing.copy()
        over_table[:, 2, 3] -= self._table
        self._physics.put(worlds, slots, packed, over_table, held)

    def read(self, base_from_added: Array, held: Array) -> Others:
        """The state now. `held` is (B, P): which of the task's own objects a finger touches."""
        self._poses, by_robot, by_props = self._physics.others()
        self._poses[..., 2, 3] += self._table
        present = np.ones(by_robot.shape, bool)
        present[:, self._added :] = self._kinds[..., 0] != NO_SHAPE
        poses = np.concatenate([base_from_added, self._poses], axis=1)
        poses = np.where(present[..., None, None], poses, self._starts)
        touched = by_robot | (by_props & held[..., None]).any(1)
        return Others(present, poses, self._starts.copy(), touched)

    def solids(self, world: int) -> Solids:
        """The shapes of one world's things, where they were last read."""
        used = self._kinds[world] != NO_SHAPE
        poses = self._poses[world, self.owners(world)] @ self._thing_from_solid[world, used]
        halves = self._half_sizes[world, used]
        return Solids(self._kinds[world, used], poses.astype(np.float32), halves)

    def owners(self, world: int) -> Array:
        """(S,): the slot of each of `solids`."""
        return np.nonzero(self._kinds[world] != NO_SHAPE)[0]
