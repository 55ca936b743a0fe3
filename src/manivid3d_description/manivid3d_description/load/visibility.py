"""Which sides of a mesh's triangles can be seen from outside it."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_description.model import Mesh

_AXES = 64  # each is looked along both ways
_SIDES = (64, 768)  # the least and most pixels across a mesh


def outer_faces(mesh: Mesh, pixel: float) -> Array:
    """(F, 3) faces, wound so that each side that shows from some direction is a front.

    So inner parts go, inside-out parts are turned, a sheet gets two sides, and culling back faces
    is safe whatever the file held. The views are parallel ones, with pixels of about `pixel`.
    """
    radius = np.linalg.norm(np.ptp(mesh.vertices, axis=0)) / 2
    pixel = np.clip(pixel, 2 * radius / _SIDES[1], 2 * radius / _SIDES[0])
    seen = np.zeros((2, len(mesh.faces)), bool)
    for index in range(_AXES):  # a Fibonacci spiral over a hemisphere
        z, turn = (index + 0.5) / _AXES, index * np.pi * (3 - np.sqrt(5))
        ahead = np.append(np.sqrt(1 - z * z) * np.array([np.cos(turn), np.sin(turn)]), z)
        right = np.array([-np.sin(turn), np.cos(turn), 0])
        view = mesh.vertices @ np.stack([right, np.cross(ahead, right), ahead], axis=1) / pixel
        view -= view.min(axis=0) - 0.37  # a pixel centre on the very outline would see backs
        width, height, _ = view.max(axis=0).astype(int) + 1
        _look_both_ways(view, mesh.faces, width, height, seen)
    return np.vstack([mesh.faces[seen[0]], mesh.faces[seen[1], ::-1]])


@finite_kernel
def _look_both_ways(view: Array, faces: Array, width: int, height: int, seen: Array) -> None:
    """Mark in (2, F) `seen` the fronts and backs that are first or last along a pixel's z."""
    depths = np.full((height, width, 2), 1e30)
    owners = np.full((height, width, 2), -1, np.int32)  # twice the face, plus one for its back
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        x, y, z = view[a, 0], view[a, 1], view[a, 2]
        bx, by, bz = view[b, 0] - x, view[b, 1] - y, view[b, 2] - z
        cx, cy, cz = view[c, 0] - x, view[c, 1] - y, view[c, 2] - z
        area = bx * cy - by * cx
        if abs(area) < 1e-9:
            continue
        left, right = int(np.ceil(x + min(0.0, bx, cx))), int(x + max(0.0, bx, cx))
        top, bottom = int(np.ceil(y + min(0.0, by, cy))), int(y + max(0.0, by, cy))
        inverse = 1 / area
        for row in range(max(top, 0), min(bottom + 1, height)):
            for column in range(max(left, 0), min(right + 1, width)):
                s = ((column - x) * cy - (row - y) * cx) * inverse
                t = ((row - y) * bx - (column - x) * by) * inverse
                if min(s, t, 1 - s - t) >= 0:
                    for way in range(2):
                        back = (area > 0) != (way == 1)
                        # Where a front and a back coincide, the front is enough.
                        depth = (1 - 2 * way) * (z + s * bz + t * cz) + 1e-7 * back
                        if depth < depths[row, column, way]:
                            depths[row, column, way] = depth
                            owners[row, column, way] = 2 * face + back
    for owner in owners.ravel():
        if owner >= 0:
            seen[owner & 1, owner >> 1] = True
