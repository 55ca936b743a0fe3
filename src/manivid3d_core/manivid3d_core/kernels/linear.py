"""Small linear systems inside kernels, where LAPACK's call alone takes longer than the work."""

from manivid3d_core.kernels.lanes import inlined
from manivid3d_core.kernels.signatures import OutMatrix


@inlined
def solve_in_place(system: OutMatrix) -> None:
    """Gauss-Jordan on n positive definite equations, (n, n + 1). The last column becomes x."""
    size = len(system)
    for pivot in range(size):
        for row in range(size):
            factor = system[row, pivot] / system[pivot, pivot] if row != pivot else 0.0
            for column in range(pivot, size + 1):
                system[row, column] -= factor * system[pivot, column]
    for row in range(size):
        system[row, size] /= system[row, row]
