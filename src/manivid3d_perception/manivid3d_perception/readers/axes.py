"""Turn a camera's cloud into optical axes, from whichever axes it was saved in."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError

_AXES = (
    ([0, 1, 2], [1, 1, 1]),  # z forward, y down: optical already
    ([0, 1, 2], [1, -1, -1]),  # z backward, y up: the RealSense Viewer and OpenGL
    ([1, 2, 0], [-1, -1, 1]),  # x forward, z up: a ROS camera link and the ZED's ROS driver
    ([0, 2, 1], [1, -1, 1]),  # y forward, z up: the ZED SDK's right-handed z-up system
)
"""The stored column and the sign that give optical x, y and z. Each is a rotation, not a mirror."""

_USUAL_VIEW = 62
"""Degrees. The widest depth cameras see 60° to each side, so such a cloud is optical already."""

_WIDEST_VIEW = 80
"""Degrees. A cloud that spreads further than this about every axis is no camera's."""

_EDGE_ON = 0.25
"""The largest share of a camera's points that falls in one of 64 rows of its view."""

_SAMPLE = 4096
"""About how many points are examined."""


def to_optical(cloud: Array) -> Array:
    """The (N, 3) float cloud with x right, y down and z forward.

    A camera's points fill a frustum about its forward axis, which shows which axis that is.
    """
    points = cloud[np.isfinite(cloud).all(axis=1) & cloud.any(axis=1)]
    points = points[:: len(points) // _SAMPLE + 1]
    if not len(points):
        return cloud
    turned = [points[:, columns] * signs for columns, signs in _AXES]
    angles = [_half_angle(candidate) for candidate in turned]
    for index in [0] if angles[0] < _USUAL_VIEW else np.argsort(angles).tolist():
        if angles[index] < _WIDEST_VIEW and not (index and _is_edge_on(turned[index])):
            columns, signs = _AXES[index]
            return cloud[:, columns] * np.array(signs, cloud.dtype) if index else cloud
    raise InputError(
        "the points do not lie in front of a camera at the origin, along z, -z, x or y; save the "
        "cloud in the camera's own frame, not the world's or the robot's, and from one view"
    )


def _half_angle(points: Array) -> float:
    """The degrees to each side of the z axis within which nine tenths of the points lie."""
    angles = np.arctan2(np.abs(points[:, :2]).max(axis=1), points[:, 2])
    return float(np.degrees(np.percentile(angles, 90)))


def _is_edge_on(points: Array) -> bool:
    """Whether many points share a row, as a table's do in the frame of the robot standing on it."""
    if len(points) < _SAMPLE // 8:
        return False
    rows = np.arctan2(points[:, 1], points[:, 2])
    low, high = np.percentile(rows, [1, 99])
    counts, _ = np.histogram(rows, 64, (low - 1e-3, high + 1e-3))
    return bool(counts.max() > _EDGE_ON * len(rows))
