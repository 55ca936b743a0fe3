"""Rigid transforms as (..., 4, 4) matrices named `a_from_b`. Metres and radians."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from manivid3d_core.arrays import Array


def _quadratic_form() -> Array:
    """(9, 16): a rotation is (w² − v·v) I + 2 v vᵀ + 2 w [v]ₓ. SciPy's call is far slower."""
    form = np.zeros((4, 4, 3, 3))
    form[0, 0] = np.eye(3)
    for i, axis in enumerate(np.eye(3), 1):
        form[i, i] -= np.eye(3)
        form[i, 1:, i - 1] += 2 * np.eye(3)
        form[0, i] = 2 * np.cross(np.eye(3), axis)
    return form.reshape(16, 9).T.copy()


_ROTATION_FROM_PRODUCTS = _quadratic_form()


def compose(rotation: ArrayLike, translation: ArrayLike) -> Array:
    """Transforms from (..., 3, 3) rotations and (..., 3) translations."""
    leading = np.broadcast_shapes(np.shape(rotation)[:-2], np.shape(translation)[:-1])
    a_from_b = np.zeros((*leading, 4, 4))
    a_from_b[..., :3, :3] = rotation
    a_from_b[..., :3, 3] = translation
    a_from_b[..., 3, 3] = 1.0
    return a_from_b


def from_xyz_rpy(xyz: ArrayLike, rpy: ArrayLike = (0.0, 0.0, 0.0)) -> Array:
    """Transforms from positions and URDF's roll, pitch and yaw about fixed axes."""
    return compose(Rotation.from_euler("xyz", rpy).as_matrix(), xyz)


def invert(a_from_b: Array) -> Array:
    """`b_from_a`."""
    rotation = np.swapaxes(a_from_b[..., :3, :3], -1, -2)
    return compose(rotation, -(rotation @ a_from_b[..., :3, 3:])[..., 0])


def apply(a_from_b: Array, points_b: Array) -> Array:
    """(N, 3) points in frame a, with the dtype of `points_b`."""
    a_from_b = a_from_b.astype(points_b.dtype)
    return np.asarray(a_from_b[:3, :3] @ points_b.T + a_from_b[:3, 3:]).T


def from_xyz_wxyz(rows: Array) -> Array:
    """Transforms from (..., 7) positions and unit quaternions, as physics engines keep them."""
    products = (rows[..., 3:, None] * rows[..., None, 3:]).reshape(*rows.shape[:-1], 1, 16)
    # A matrix product would round differently for each batch size.
    rotation = (products * _ROTATION_FROM_PRODUCTS).sum(-1)
    return compose(rotation.reshape(*rows.shape[:-1], 3, 3), rows[..., :3])


def quaternion_xyzw(a_from_b: Array) -> Array:
    """The rotation in ROS's order."""
    return np.asarray(Rotation.from_matrix(a_from_b[..., :3, :3]).as_quat())


def quaternion_wxyz(a_from_b: Array) -> Array:
    """The rotation in MuJoCo's order."""
    return np.roll(quaternion_xyzw(a_from_b), 1, axis=-1)


def angle_between(a_from_b: Array, a_from_c: Array) -> Array:
    """The angle, in radians, of the rotation from one frame to the other."""
    trace = (a_from_b[..., :3, :3] * a_from_c[..., :3, :3]).sum((-1, -2))
    return np.asarray(np.arccos(np.clip((trace - 1) / 2, -1, 1)))
