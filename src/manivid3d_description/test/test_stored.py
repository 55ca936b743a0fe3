"""A robot as a bundle stores it."""

from dataclasses import replace

import numpy as np
import pytest

from manivid3d_core import registry
from manivid3d_core.errors import InputError
from manivid3d_description.load.robot_files import read_robot
from manivid3d_description.model import find_robot
from manivid3d_description.stored import ROBOT, restore_robot, store_robot

WEDGE = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
MJCF = """<mujoco><asset><mesh file="wedge.obj"/></asset><worldbody><body name="base">
  <body name="a"><joint name="a"/><geom size="1"/>
  <body name="b"><joint name="b"/><geom type="mesh" mesh="wedge"/></body></body></body></worldbody>
  <equality><joint joint1="b" joint2="a" polycoef="0.1 2 3 0 0"/></equality></mujoco>"""


@pytest.mark.parametrize("name", registry.names("robot"))
def test_a_shipped_robot_comes_back_the_same(tmp_path, name):
    store_robot(find_robot(name), tmp_path / "robot")
    assert restore_robot(tmp_path / "robot") == find_robot(name)


def test_meshes_endless_joints_and_mimics_come_back(tmp_path):
    (tmp_path / "wedge.obj").write_text(WEDGE)
    (tmp_path / "r.xml").write_text(MJCF)
    store_robot(robot := read_robot(tmp_path / "r.xml"), tmp_path / "robot")
    found = restore_robot(tmp_path / "robot")
    assert (found.links[:2], found.moving_joints) == (robot.links[:2], robot.moving_joints)
    for kind in ("visuals", "collisions"):
        (ours,), (theirs,) = (getattr(each.links[2], kind) for each in (robot, found))
        assert replace(theirs, mesh=ours.mesh) == ours
        np.testing.assert_equal(vars(theirs.mesh), vars(ours.mesh))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda robot: robot.pop("links"), "links"),
        (lambda robot: robot["links"].reverse(), "tool does not come after a parent"),
        (lambda robot: robot["links"].pop(), "it names tool"),
        (lambda robot: robot["home"].pop(), "needs 7 positions"),
        (lambda robot: robot["links"][1]["joint"].update(kind="ball"), "joint.kind"),
        (lambda robot: robot["links"][1]["joint"].update(mimic="gone"), "it names gone"),
        (lambda robot: robot["links"][1]["visuals"][0].update(kind="mesh", mesh=0), "range"),
    ],
)
def test_a_damaged_description_is_explained(tmp_path, damage, cause):
    store_robot(find_robot("airbot-play"), tmp_path / "robot")
    damage(content := ROBOT.read_content(tmp_path / "robot"))
    ROBOT.write_tensors(tmp_path / "robot", {}, content)
    with pytest.raises(InputError, match=f"does not describe a robot: .*{cause}"):
        restore_robot(tmp_path / "robot")
