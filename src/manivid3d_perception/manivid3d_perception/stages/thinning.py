"""Thinning to one point in each cell of a grid.

It takes from dense surfaces and leaves sparse ones whole. Random thinning would lose small or
distant things, which are what farthest-point sampling seeks out.
"""

from dataclasses import dataclass

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_perception.stages.blocks import extent
from manivid3d_perception.stages.crop import flagged, flags, take

_MIN_CELL = 1e-4
_FITTING_ROUNDS = 6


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
    while len((merged := _merge(xyz, counts, cell, most))[0]) > most:
        cell *= 1.1
    firsts, counts, owners = merged
    return take(xyz, firsts), Thinning(counts, max(cell, earlier.cell if earlier else 0.0)), owners


@finite_kernel
def _fit_cell(xyz: Array, least: int, most: int) -> float:
    """Seek the cell's size by the secant method on logarithms."""
    wanted, side = (least + most) / 2, 0.0
    for axis in range(3):
        low, high = extent(xyz, axis, 0, xyz.shape[1])
        side = max(side, high - low)
    cell, power, last_cell, last_found = max(0.7 * side / np.sqrt(wanted), _MIN_CELL), 2.0, 0.0, 0.0
    for _ in range(_FITTING_ROUNDS):
        found = _count_cells(xyz, cell, most)
        if abs(found - wanted) < 0.4 * (most - least) or (found < wanted and cell == _MIN_CELL):
            break
        if last_cell:
            power = min(max(np.log(found / last_found) / np.log(last_cell / cell), 0.5), 3.0)
        last_cell, last_found = cell, found
        cell = max(cell * (found / wanted) ** (1 / power), _MIN_CELL)
    return cell


@finite_kernel
def _count_cells(xyz: Array, cell: float, expected: int) -> float:
    """An estimate, good to about a percent, from how much of a hash table the cells fill."""
    bits = int(np.log2(expected)) + 2
    filled, occupied = np.zeros(1 << bits, np.uint8), np.int32(0)
    for slot in _hash(xyz, cell, bits)[1]:
        filled[slot] = 1
    for slot in range(len(filled)):
        occupied = np.int32(occupied + filled[slot])
    return float(-len(filled) * np.log(1 - occupied / (len(filled) + 1)))


@finite_kernel
def _hash(xyz: Array, cell: float, bits: int) -> tuple[Array, Array]:
    """Each point's cell, and that cell's slot in a table. Cells a thousand apart share a name."""
    total, scale, shift = xyz.shape[1], np.float32(1 / cell), np.uint32(32 - bits)
    names, slots = np.empty(total, np.uint32), np.empty(total, np.uint32)
    for i in range(total):
        x, y = np.int32(np.floor(xyz[0, i] * scale)), np.int32(np.floor(xyz[1, i] * scale))
        names[i] = name = np.uint32(x + (y << 11) + (np.int32(np.floor(xyz[2, i] * scale)) << 22))
        mixed = np.uint32(name * np.uint32(0x9E3779B1))
        slots[i] = np.uint32(np.uint32(mixed ^ mixed >> 15) * np.uint32(0x85EBCA6B)) >> shift
    return names, slots


@finite_kernel
def _merge(xyz: Array, counts: Array, cell: float, expected: int) -> tuple[Array, Array, Array]:
    """Each cell's first point and its count, and each point's cell."""
    total = xyz.shape[1]
    bits = int(np.log2(max(4 * expected, total))) + 1  # it cannot fill, whatever the cell's size
    names, owners = _hash(xyz, cell, bits)
    table, mask = np.zeros(1 << bits, np.uint32), np.uint32((1 << bits) - 1)
    for i in range(1, total):  # point 0 stands alone, so that 0 can mark an empty slot
        slot, name = owners[i], names[i]
        while min(table[slot], np.uint32(names[table[slot]] ^ name)):  # one, predictable, branch
            slot = np.uint32(slot + np.uint32(1)) & mask
        table[slot] = owners[i] = table[slot] | np.uint32(i * (table[slot] == 0))
    owners[0], first = 0, flags(total)
    for i in range(total):
        first[i] = owners[i] == i
    firsts = flagged(first)
    sums, numbers = np.zeros(len(firsts), np.float32), np.empty(total, np.uint32)
    for number in range(len(firsts)):
        numbers[firsts[number]] = number
    for i in range(total):
        owners[i] = numbers[owners[i]]
        sums[owners[i]] += counts[i]
    return firsts, sums, owners
