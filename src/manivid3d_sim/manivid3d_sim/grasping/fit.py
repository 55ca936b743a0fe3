"""Whether a thing has a part that fits a gripper, from its true shape."""

import numpy as np
from scipy.spatial import KDTree

from manivid3d_description.solids import Figure
from manivid3d_description.surface import scan
from manivid3d_sim.objects.props import Prop

PLAY = 0.005
"""Metres by which a part must be narrower than the open fingers."""

_SPACING = 0.003  # metres between points on the thing, for each 10 cm of its size
_OPPOSED = 0.94  # the cosine within which two faces look at each other
_LEVEL = 0.6  # the most by which the line between them rises, for each metre
_LOWEST = 0.005  # metres over the table, which fingers do not reach
_FINGER = 0.006, 0.012  # metres outside a face that must be free
_AREA = 0.03  # the share of the surface that such faces must have; a can's lip has less
_TRIED = 400  # points


def fits(thing: Prop, opening: float) -> bool:
    """Whether two opposite faces of the standing thing are near enough, and free for fingers."""
    spacing = _SPACING * max(np.ptp(thing.bounds, axis=0).max() / 0.1, 0.5) ** 0.5
    points, normals = scan(Figure([thing.visuals or thing.shapes]).place(np.eye(4)[None]), spacing)
    tree, count = KDTree(points), len(points)
    is_free = np.all([tree.query(points + out * normals)[0] > 0.7 * out for out in _FINGER], axis=0)
    usable = (
        is_free & (np.abs(normals[:, 2]) < _LEVEL) & (points[:, 2] > thing.bounds[0, 2] + _LOWEST)
    )
    points, normals = points[usable], normals[usable]
    step = len(points) // _TRIED + 1
    ways = points[::step, None] - points
    depths = (ways * normals[::step, None]).sum(2)
    is_behind = np.square(ways).sum(2) - depths**2 < (1.5 * spacing) ** 2
    opposed = normals[::step] @ normals.T < -_OPPOSED
    pinched = (is_behind & opposed & (depths > 0) & (depths < opening - PLAY)).any(1)
    return bool(pinched.sum() * step > _AREA * count)
