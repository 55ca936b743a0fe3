"""The table's plane, freed of the low and flat things that tilt a first fit."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import zeros
from manivid3d_core.kernels.signatures import Floats, Vector

_BAND = 0.03  # metres from the first fit within which a point may be the table's
_ROUNDS = 5  # of fitting, each to fewer points
_ABOVE = 2.0  # deviations over the plane beyond which a point is on a thing
_BELOW = 4.0  # and under it, beyond which it is a stray or the table's edge
_LEAST = 0.0005  # metres; the least deviation
_FEWEST = 30  # points that a fit needs
_STRIDE = 6  # pixels between those that are used


@finite_kernel
def refitted(depth: Floats, width: int, slopes: Vector) -> Array:
    """New `slopes`, by which a pixel's height is `(s[0] * u + s[1] * v + s[2]) * depth + s[3]`.

    Things stand only above the table, so the points below it measure its noise.
    """
    s, deviation, rows = zeros(4, np.float64), _BAND, len(depth) // width
    for k in range(4):
        s[k] = slopes[k]
    for _ in range(_ROUNDS):
        m, below, count = zeros((3, 4), np.float64), 0.0, 0
        for v in range(0, rows, _STRIDE):
            for u in range(v % 5, width, _STRIDE):
                z = np.float64(depth[v * width + u])
                height = (s[0] * u + s[1] * v + s[2]) * z + s[3]
                low, high = min(_BELOW * deviation, _BAND), min(_ABOVE * deviation, _BAND)
                if z > 0 and -low < height < high:
                    # Divided by the depth, a height is linear in the pixel's place.
                    terms = np.float64(u), np.float64(v), 1.0, height / z
                    for i in range(3):
                        for j in range(4):
                            m[i, j] += terms[i] * terms[j]
                    below, count = below - min(height, 0.0), count + (height < 0)
        if count < _FEWEST:
            break
        deviation = max(1.25 * below / count, _LEAST)  # A normal error's mean size is 0.8 of it.
        for i in range(3):  # Gauss-Jordan elimination
            for row in range(3):
                factor = m[row, i] / max(m[i, i], 1e-9) * (row != i)
                for j in range(4):
                    m[row, j] -= factor * m[i, j]
        for i in range(3):
            s[i] -= m[i, 3] / max(m[i, i], 1e-9)
    return s
