"""Our AIRBOT Play against its maker's URDF and meshes."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from manivid3d_core.transforms import angle_between, apply, invert
from manivid3d_description.comparison import VisualModel, frame_errors, random_poses, surface_gaps
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import find_robot

ROBOT = find_robot("airbot-play")
MM = 1e-3
URDF = "models/mjcf/manipulator/airbot_play_force/_play_force.urdf"


@pytest.fixture(scope="module")
def maker(airbot_reference):
    meshes = airbot_reference / "models/meshes/airbot_play_force"
    return VisualModel.from_urdf((airbot_reference / URDF).read_text(), meshes)


@pytest.fixture(scope="module")
def gaps(maker):
    return surface_gaps(ROBOT, maker, poses=8)


def test_link_frames_match(maker):
    distances, angles = frame_errors(ROBOT, maker, poses=100)
    assert distances.shape == (100, len(ROBOT.links) - 1)  # all but the tool
    assert distances.max() < 0.5 * MM
    assert angles.max() < 1e-3


def test_our_kinematics_match(maker):
    poses = list(random_poses(ROBOT, np.random.default_rng(1), 100))
    joints = np.array([[pose[name] for name in ROBOT.joint_names] for pose in poses])
    for pose, ours in zip(poses, Kinematics(ROBOT).forward(joints), strict=True):
        for name, true in maker.frames(pose).items():
            found = ours[ROBOT.link_index(name)]
            assert np.linalg.norm(found[:3, 3] - true[:3, 3]) < 0.5 * MM, name
            assert angle_between(found, true) < 1e-3, name


@pytest.mark.parametrize("way", ["maker_to_ours", "ours_to_maker"])
def test_visible_surface_matches(gaps, way):
    assert len(gaps[way].distances) > 20_000
    assert gaps[way].distances.mean() < 1.5 * MM


def test_the_real_gripper_is_not_taken_for_an_object(gaps):
    outside = gaps["maker_outside_ours"]
    distances = outside.distances[np.isin(outside.links, ["g2_base_link", *ROBOT.fingers])]
    assert np.percentile(distances, 99) < 4 * MM
    assert distances.max() < 6 * MM


def test_limits_lie_inside_the_makers(maker):
    drives = {link.joint.name: link.joint.drive for link in ROBOT.links[1:] if link.joint.drive}
    assert len(drives) == maker.model.njnt
    for name, drive in drives.items():
        lower, upper = maker.model.joint(name).range
        assert lower <= drive.lower < drive.upper <= upper, name


def test_home_lies_inside_the_limits():
    for drive, position in zip(ROBOT.drives.values(), ROBOT.home, strict=True):
        assert drive.lower <= position <= drive.upper


def test_masses_and_inertias_are_the_makers(airbot_reference):
    """From the file's text, since a `VisualModel` keeps no inertials."""
    links = ElementTree.parse(airbot_reference / URDF).findall("link[inertial]")
    ours = {link.name: link.inertial for link in ROBOT.links if link.inertial}
    assert ours.keys() == {link.get("name") for link in links} >= {"base_link", *ROBOT.fingers}
    for link in links:
        name = link.get("name")
        origin, mass, inertia = (link.find(f"inertial/{t}") for t in ("origin", "mass", "inertia"))
        xyz, rpy = (np.array(origin.get(key).split(), float) for key in ("xyz", "rpy"))
        moments = [float(inertia.get(f"i{axes}")) for axes in ("xx", "yy", "zz", "xy", "xz", "yz")]
        assert not rpy.any(), name  # so the tensor is in link axes, as ours is
        assert ours[name].mass == pytest.approx(float(mass.get("value"))), name
        np.testing.assert_allclose(ours[name].centre, xyz, atol=1e-9, err_msg=name)
        np.testing.assert_allclose(ours[name].inertia, moments, atol=1e-10, err_msg=name)


@pytest.mark.parametrize("finger", ROBOT.fingers)
def test_fingers_collide_at_the_real_pad_and_tip(maker, finger):
    links = tuple(replace(link, visuals=link.collisions) for link in ROBOT.links)
    colliding = VisualModel.from_robot(replace(ROBOT, links=links))
    pose = {"g2_left_joint": 0.03, "g2_right_joint": 0.03}
    base_from_finger = maker.frames(pose)[finger]
    # In the finger's frame: from between the fingers at the pad, and from beyond at the tip.
    rays = [(x, 0, -0.01, 0, 0, 1) for x in np.linspace(0.015, 0.083, 12)]
    rays = np.array([*rays, (0.1, 0, 0.001, -1, 0, 0)])
    rays = np.hstack(
        [apply(base_from_finger, rays[:, :3]), rays[:, 3:] @ base_from_finger[:3, :3].T]
    )
    found, true = (
        apply(invert(base_from_finger), model.surface(pose).visible(rays)[0])
        for model in (colliding, maker)
    )
    assert len(true) == len(rays)
    np.testing.assert_allclose(found, true, atol=0.7 * MM)
