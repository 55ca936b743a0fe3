"""Our arms and hands against their makers' MJCF models, and how parts are joined."""

import tarfile
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from manivid3d_core.transforms import angle_between, apply, from_xyz_rpy
from manivid3d_description.comparison import (
    PARTS,
    VisualModel,
    frame_errors,
    random_poses,
    surface_gaps,
)
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import Link
from manivid3d_description.robots.assembly import mount

MM = 1e-3
each_part = pytest.mark.parametrize("name", PARTS)


@pytest.fixture(scope="module")
def folder(reference_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for name in {part.archive for part in PARTS.values()}:
        with tarfile.open(reference_data / "robots" / name) as archive:
            archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def makers(folder):
    return cache(lambda name: PARTS[name].maker(folder))


@each_part
def test_link_frames_match(makers, name):
    robot, maker = PARTS[name].robot, makers(name)
    lean = np.radians(2) if name == "robotiq-2f85" else 1e-4  # our pads stay parallel
    distances, angles = frame_errors(robot, maker, poses=30)
    assert distances.max() < 0.5 * MM
    assert angles.max() < lean
    kinematics = Kinematics(robot)
    for pose in random_poses(robot, np.random.default_rng(1), 10):
        ours = kinematics.forward(np.array([pose[joint] for joint in robot.joint_names]))
        for link, true in maker.frames(pose).items():
            found = ours[robot.link_index(link)]
            assert np.linalg.norm(found[:3, 3] - true[:3, 3]) < 0.5 * MM, link
            assert angle_between(found, true) < lean, link


@each_part
def test_visible_surface_matches(makers, name):
    gaps = surface_gaps(PARTS[name].robot, makers(name), poses=2, rays=30_000)
    for way in ("maker_to_ours", "ours_to_maker"):
        assert len(gaps[way].distances) > 1000
        assert gaps[way].distances.mean() < (3.5 if name == "panda" else 2.5) * MM


@each_part
def test_limits_lie_inside_the_makers(makers, name):
    for joint, drive in PARTS[name].robot.drives.items():
        lower, upper = makers(name).model.joint(joint).range
        assert lower <= drive.lower < drive.upper <= upper, joint


@each_part
def test_masses_and_inertias_are_the_makers(folder, name):
    def tensor(body):
        axes = Rotation.from_quat(np.roll(body.iquat, -1)).as_matrix()
        return (axes * body.inertia @ axes.T)[(0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)]

    maker = PARTS[name].spec(folder).compile()  # with solid meshes, unlike a `VisualModel`
    ours = {link.name: link.inertial for link in PARTS[name].links}
    assert np.count_nonzero(maker.body_mass) >= 3
    for body in np.flatnonzero(maker.body_mass):
        true = maker.body(body)
        found = ours[true.name]
        np.testing.assert_allclose(found.mass, true.mass, rtol=1e-3, err_msg=true.name)
        np.testing.assert_allclose(found.centre, true.ipos, atol=0.1 * MM, err_msg=true.name)
        slack = 2e-3 * true.inertia.max()
        np.testing.assert_allclose(found.inertia, tensor(true), atol=slack, err_msg=true.name)


@pytest.mark.parametrize("name", ["ur5e", "panda"])
def test_an_arm_does_not_reach_into_the_table(name):
    part = replace(PARTS[name], links=PARTS[name].links[:2])
    below = np.array([(x, 0, -1.0) for x in np.linspace(-0.15, 0.05, 21)])
    nearest, _ = VisualModel.from_robot(part.robot).surface({}).closest(below)
    assert nearest[:, 2].min() == pytest.approx(0, abs=1e-6)


# In the link's frame: rays at the pad from in front, and at the tip from beyond.
_FRANKA = [(0.006, -0.01, z, 0, 1, 0) for z in (0.039, 0.051)] + [(0, 0.004, 0.07, 0, 0, -1)]
_ROBOTIQ = [(0, -0.02, z, 0, 1, 0) for z in (0.002, 0.035)] + [(0, -0.003, 0.05, 0, 0, -1)]


@pytest.mark.parametrize(
    ("name", "link", "rays"),
    [
        ("franka-hand", "left_finger", _FRANKA),
        ("franka-hand", "right_finger", _FRANKA),
        ("robotiq-2f85", "left_pad", _ROBOTIQ),
        ("robotiq-2f85", "right_pad", _ROBOTIQ),
        ("allegro", "ff_tip", [(0.03, 0, 0.028, -1, 0, 0), (0, 0, 0.06, 0, 0, -1)]),
        ("allegro", "th_tip", [(0.03, 0, 0.044, -1, 0, 0), (0, 0, 0.07, 0, 0, -1)]),
    ],
)
def test_fingers_collide_at_the_real_pad_and_tip(makers, name, link, rays):
    robot, maker, rays = PARTS[name].robot, makers(name), np.array(rays)
    links = tuple(replace(each, visuals=each.collisions) for each in robot.links)
    colliding = VisualModel.from_robot(replace(robot, links=links))
    pose = {"finger_joint1": 0.03, "finger_joint2": 0.03} if name == "franka-hand" else {}
    frame = maker.frames(pose)[link]
    rays = np.hstack([apply(frame, rays[:, :3]), rays[:, 3:] @ frame[:3, :3].T])
    found, true = (model.surface(pose).visible(rays)[0] for model in (colliding, maker))
    assert len(true) == len(rays)
    np.testing.assert_allclose(found, true, atol=0.7 * MM)


def test_two_mounted_hands_move_independently():
    hand, xyz, rpy = PARTS["franka-hand"], (0.1, 0.2, 0.3), (0.4, 0.5, 0.6)
    first, second = (mount(hand.links, "table", xyz, rpy, prefix) for prefix in ("a_", "b_"))
    robot = replace(hand.robot, links=(Link("table"), *first, *second))
    assert robot.joint_names == ["a_finger_joint1", "b_finger_joint1"]
    openings = np.array([[0.01], [0.03]])
    alone = Kinematics(hand.robot).forward(openings).reshape(-1, 4, 4)
    found = Kinematics(robot).forward(openings.ravel())[1:]
    np.testing.assert_allclose(found, from_xyz_rpy(xyz, rpy) @ alone, atol=1e-12)
