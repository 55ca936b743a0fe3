"""The exported URDF, as MuJoCo reads it."""

from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from manivid3d_core import registry
from manivid3d_core.transforms import compose
from manivid3d_description.comparison import VisualModel, random_poses
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import Link, Robot, box, cylinder, find_robot, sphere
from manivid3d_description.urdf_export import to_urdf

ROBOT = find_robot("airbot-play")
SHAPES = (
    box((0.1, 0.2, 0.3), (0.01, 0.02, 0.03), (0.3, -0.5, 0.7)),
    cylinder(0.04, 0.5, (-0.1, 0, 0.2), (1.1, 0.2, -0.4)),
    sphere(0.06, (0, 0.3, 0)),
)


def statue(name="statue", **shapes):
    return Robot(name, (Link("base", **shapes),), arms=(), home=(), camera_distance=1.0)


@pytest.mark.parametrize("role", ["visuals", "collisions"])
def test_shapes_keep_their_kind_size_and_place(role):
    robot = statue(**{role: SHAPES})
    if role == "visuals":
        model = VisualModel.from_robot(robot).model
    else:
        model = mujoco.MjModel.from_xml_string(to_urdf(robot))
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    kinds = [mujoco.mjtGeom(kind).name for kind in model.geom_type]
    assert kinds == ["mjGEOM_BOX", "mjGEOM_CYLINDER", "mjGEOM_SPHERE"]
    assert model.geom_contype.tolist() == [role == "collisions"] * 3
    np.testing.assert_allclose(model.geom_size, [(0.05, 0.1, 0.15), (0.04, 0.25, 0), (0.06, 0, 0)])
    frames = compose(data.geom_xmat.reshape(-1, 3, 3), data.geom_xpos)
    np.testing.assert_allclose(frames, [shape.link_from_shape for shape in SHAPES], atol=1e-9)


@pytest.mark.parametrize("name", registry.names("robot"))
def test_every_link_moves_as_in_our_kinematics(name):
    robot = find_robot(name)
    exported, kinematics = VisualModel.from_robot(robot), Kinematics(robot)
    for pose in random_poses(robot, np.random.default_rng(0), 20):
        frames = exported.frames(pose)
        ours = kinematics.forward(np.array([pose[joint] for joint in robot.joint_names]))
        np.testing.assert_allclose([frames[link.name] for link in robot.links], ours, atol=1e-9)


def test_limits_survive():
    urdf = to_urdf(ROBOT)
    model, root = mujoco.MjModel.from_xml_string(urdf), ElementTree.fromstring(urdf)
    for name, drive in ROBOT.drives.items():
        np.testing.assert_allclose(model.joint(name).range, (drive.lower, drive.upper))
        assert model.jnt_actfrcrange[model.joint(name).id, 1] == pytest.approx(drive.effort)
        speed = root.find(f"joint[@name='{name}']/limit").get("velocity")
        assert float(speed) == pytest.approx(drive.speed)


def test_masses_and_inertias_survive():
    spec = mujoco.MjSpec.from_string(to_urdf(ROBOT))
    spec.compiler.fusestatic = False
    model = spec.compile()
    for link in ROBOT.links[:-1]:  # the tool has none
        body, (xx, yy, zz, xy, xz, yz) = model.body(link.name), link.inertial.inertia
        axes = Rotation.from_quat(np.roll(body.iquat, -1)).as_matrix()
        assert [*body.mass, *body.ipos] == pytest.approx(
            [link.inertial.mass, *link.inertial.centre]
        )
        tensor = [[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]]
        np.testing.assert_allclose(axes * body.inertia @ axes.T, tensor, atol=1e-5 * max(xx, yy))


def test_only_the_second_finger_mimics():
    joints = ElementTree.fromstring(to_urdf(ROBOT)).findall("joint[mimic]")
    assert {joint.get("name"): joint.find("mimic").attrib for joint in joints} == {
        "g2_right_joint": {"joint": "g2_left_joint", "multiplier": "1", "offset": "0"}
    }


def test_names_are_escaped():
    name = 'R&D <"arm">'
    assert ElementTree.fromstring(to_urdf(statue(name))).get("name") == name
