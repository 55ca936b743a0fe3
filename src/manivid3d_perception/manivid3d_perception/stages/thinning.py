"""Thinning to one point in each cell of a grid.

It takes from dense surfaces and leaves sparse ones whole. Random thinning would lose small or
distant things, which are what farthest-point sampling seeks out.
"""

import math
from dataclasses import dataclass

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_core.kernels.lanes import inlined
from manivid3d_core.kernels.signatures import Floats, Points
from manivid3d_perception.stages.blocks import bounds
from manivid3d_perception.stages.crop import take

_MIN_CELL = 1e-4  # metres; finer than any depth camera
_FITTING_ROUNDS = 6  # at most; two or three are usual


@dataclass(frozen=True)
class Thinning:
    """What the points of a thinned cloud stand for."""

    counts: Array
    """(N,) float32: the original points in each one's cell."""
    cell: float
    """A cell's side, in metres."""

    def take(self, indices: Array) -> "Thinning":
        return Thinning(self.counts.take(indices), self.cell)


def thin(
    xyz: Array, least: int, most: int, earlier: Thinning | None = None
) -> tuple[Array, Thinning, Array]:
    """At most `most` of some finite (3, N) points and, if the cloud allows, about `least` or more.

    The last result gives, for each of the N, which of those kept stands for it.
    """
    counts = earlier.counts if earlier else np.ones(xyz.shape[1], np.float32)
    cell = _fit_cell(xyz, least, most)
    bits = max(4 * most, len(counts)).bit_length()  # No size of cell can fill such a table.
    while (merged := _merge(xyz, counts, cell, bits))[0] > most:
        cell *= 1.1
    found, firsts, sums, owners = merged
    thinning = Thinning(sums[:found], max(cell, earlier.cell if earlier else 0.0))
    return take(xyz, firsts[:found]), thinning, owners


def _fit_cell(xyz: Array, least: int, most: int) -> float:
    """Seek the cell's size by the secant method on logarithms."""
    (low, high), wanted = bounds(xyz), (least + most) / 2
    cell = max(0.7 * float((high - low).max()) / math.sqrt(wanted), _MIN_CELL)
    power, last_cell, last_found = 2.0, 0.0, 0.0
    for _ in range(_FITTING_ROUNDS):
        found = _count_cells(xyz, cell, most.bit_length() + 1)
        if abs(found - wanted) < 0.4 * (most - least) or (found < wanted and cell == _MIN_CELL):
            break
        if last_cell and last_cell != cell:
            power = min(max(math.log(found / last_found) / math.log(last_cell / cell), 0.5), 3.0)
        last_cell, last_found = cell, found
        cell = max(cell * (found / wanted) ** (1 / power), _MIN_CELL)
    return cell


@finite_kernel
def _count_cells(xyz: Points, cell: float, bits: int) -> float:
    """An estimate, good to about a percent, from how much of a hash table the cells fill."""
    slots, filled, occupied = _hash(xyz, cell, bits)[1], zeros(1 << bits, np.uint8), np.int32(0)
    for i in range(len(slots)):
        filled[slots[i]] = 1
    for slot in range(len(filled)):
        occupied = np.int32(occupied + filled[slot])
    return -len(filled) * math.log(1 - occupied / (len(filled) + 1))


@inlined
def _hash(xyz: Points, cell: float, bits: int) -> tuple[Array, Array]:
    """Each point's cell, and that cell's slot in a table. Cells a thousand apart share a name."""
    total, scale, shift = xyz.shape[1], np.float32(1 / cell), np.uint32(32 - bits)
    names, slots = empty(total, np.uint32), empty(total, np.uint32)
    for i in range(total):
        x, y = np.int32(np.floor(xyz[0, i] * scale)), np.int32(np.floor(xyz[1, i] * scale))
        names[i] = name = np.uint32(x + (y << 11) + (np.int32(np.floor(xyz[2, i] * scale)) << 22))
        mixed = np.uint32(name * np.uint32(0x9E3779B1))
        slots[i] = np.uint32(np.uint32(mixed ^ mixed >> 15) * np.uint32(0x85EBCA6B)) >> shift
    return names, slots


@finite_kernel
def _merge(xyz: Points, counts: Floats, cell: float, bits: int) -> tuple[int, Array, Array, Array]:
    """The number of cells, each cell's first point and its count, and each point's cell."""
    (names, owners), total = _hash(xyz, cell, bits), len(counts)
    table, mask = zeros(1 << bits, np.uint32), np.uint32((1 << bits) - 1)
    for i in range(1, total):  # point 0 stands alone, so that 0 can mark an empty slot
        slot, name = owners[i], names[i]
        while min(table[slot], np.uint32(names[table[slot]] ^ name)):  # one, predictable, branch
            slot = np.uint32(slot + np.uint32(1)) & mask
        table[slot] = owners[i] = table[slot] | np.uint32(i * (table[slot] == 0))
    firsts, numbers = empty(total, np.uint32), empty(total, np.uint32)
    sums, found, owners[0] = zeros(total, np.float32), np.uint64(0), 0
    for i in range(total):  # Every point is written as a new cell, and kept only if it is one.
        firsts[found], numbers[i], owner = i, found, owners[i]
        found += np.uint64(owner == i)
        owners[i] = number = numbers[owner]
        sums[number] += counts[i]
    return int(found), firsts, sums, owners
