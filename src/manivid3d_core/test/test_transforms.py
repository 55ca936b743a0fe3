import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from manivid3d_core import transforms


@pytest.fixture
def poses():
    rng = np.random.default_rng(0)
    return transforms.from_xyz_rpy(rng.normal(size=(5, 3)), rng.uniform(-3, 3, (5, 3)))


def test_roll_comes_before_yaw_about_fixed_axes():
    a_from_b = transforms.from_xyz_rpy((1, 2, 3), (np.pi / 2, 0, np.pi / 2))
    expected = [[0, 0, 1, 1], [1, 0, 0, 2], [0, 1, 0, 3], [0, 0, 0, 1]]
    np.testing.assert_allclose(a_from_b, expected, atol=1e-12)


def test_compose_broadcasts_either_argument(poses):
    moved = transforms.compose(np.eye(3), poses[:, :3, 3])
    turned = transforms.compose(poses[:, :3, :3], (0, 0, 0))
    np.testing.assert_allclose(moved @ turned, poses)


def test_invert_is_the_matrix_inverse(poses):
    np.testing.assert_allclose(transforms.invert(poses), np.linalg.inv(poses), atol=1e-12)


def test_apply_is_the_homogeneous_product_and_keeps_the_type(poses):
    points = np.random.default_rng(1).normal(size=(7, 3)).astype(np.float32)
    moved = transforms.apply(poses[0], points)
    assert moved.dtype == np.float32
    np.testing.assert_allclose(moved, (np.c_[points, np.ones(7)] @ poses[0].T)[:, :3], atol=1e-6)


def test_quaternion_orders():
    yawed = transforms.from_xyz_rpy((0, 0, 0), (0, 0, 0.6))
    np.testing.assert_allclose(transforms.quaternion_xyzw(yawed), [0, 0, np.sin(0.3), np.cos(0.3)])
    np.testing.assert_allclose(transforms.quaternion_wxyz(yawed), [np.cos(0.3), 0, 0, np.sin(0.3)])


@pytest.mark.parametrize("angle", [0, 0.01, 2, np.pi])
def test_angle_between_recovers_a_turn(poses, angle):
    rotation = Rotation.from_rotvec(angle * np.array([0.6, 0, 0.8])).as_matrix()
    turned = poses @ transforms.compose(rotation, (1, 2, 3))
    np.testing.assert_allclose(transforms.angle_between(poses, turned), angle, atol=1e-7)
