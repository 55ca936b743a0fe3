"""Unexpanded xacro files, and what they may not do."""

from pathlib import Path

import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.load import documents
from manivid3d_description.load.robot_files import read_robot

SEGMENT = """<xacro:macro name="segment" params="name parent rise:=0.3 *shape">
  <link name="${name}"><visual><geometry><xacro:insert_block name="shape"/></geometry></visual>
  </link><joint name="${name}" type="continuous"><parent link="${parent}"/><child link="${name}"/>
  <origin xyz="0 0 ${rise}"/></joint></xacro:macro>"""
WEDGE = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def write(path, text):
    if path.suffix in (".xacro", ".urdf"):
        text = f'<robot name="r" xmlns:xacro="http://www.ros.org/wiki/xacro">{text}</robot>'
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8-sig")
    return path


def arm(rise):
    return f"""{SEGMENT}<link name="base"/>
      <xacro:segment name="a" parent="base" rise="{rise}"><sphere radius="1"/></xacro:segment>"""


def heights(source):
    robot = read_robot(Path(source))
    return Kinematics(robot).forward(robot.home)[:, 2, 3]


def test_a_urdf_with_an_unused_xacro_tag_is_read(tmp_path):
    text = """<xacro:property name="unused" value="1"/><link name="base"/><link name="a"><visual>
      <geometry><sphere radius="1"/></geometry></visual></link><joint name="a" type="continuous">
      <parent link="base"/><child link="a"/><origin xyz="0 0 2"/></joint>"""
    assert heights(write(tmp_path / "r.urdf", text)) == pytest.approx([0, 2])


def test_a_workspace_is_expanded_without_ros(tmp_path):
    write(tmp_path / "parts-main/package.xml", "<package><name>parts</name></package>")
    write(tmp_path / "parts-main/urdf/segment.xacro", SEGMENT)
    write(tmp_path / "parts-main/meshes/wedge.obj", WEDGE)
    write(tmp_path / "arm/config/long.yaml", "upper: {rise: 0.5, turn: !degrees 90}")
    path = write(
        tmp_path / "arm/urdf/arm.urdf.xacro",
        """<xacro:arg name="model" default="long"/><xacro:arg name="unused"/>
        <xacro:include filename="$(find parts)/urdf/segment.xacro"/>
        <xacro:include filename="$(find absent)/extra.xacro" optional="true"/>
        <xacro:property name="file" value="$(find renamed)/config/$(arg model).yaml"/>
        <xacro:property name="sizes" value="${xacro.load_yaml(file)}"/>
        <gazebo><parameters>$(find absent)/controllers.yaml</parameters></gazebo>
        <link name="base"/>
        <xacro:segment name="${'A'.lower().format()}" parent="base" rise="${sizes.upper.rise}">
          <mesh filename="file://$(find parts)/meshes/wedge.obj"/></xacro:segment>
        <xacro:segment name="b" parent="a" rise="${sizes['upper']['turn'] / math.pi}">
          <sphere radius="$(eval 1 / 10)"/></xacro:segment>""",
    )
    np.testing.assert_allclose(heights(path), [0, 0.5, 1])


def test_an_argument_is_asked_for_by_name_and_follows_the_file(tmp_path):
    path = write(tmp_path / "my arm.xacro", '<xacro:arg name="rise"/>' + arm("$(arg rise)"))
    with pytest.raises(InputError, match=r"needs the argument rise.*arm\.xacro rise:=VALUE"):
        heights(path)
    assert heights(f"{path} rise:=0.7") == pytest.approx([0, 0.7])
    with pytest.raises(InputError, match="unknown argument 'rize'; did you mean 'rise'"):
        heights(f"{path} rise:=0.7 rize:=0.5")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SEGMENT, "makes no link"),
        ('<xacro:include filename="$(find hand)/a.xacro"/>', "a.xacro of the package 'hand'"),
        ('<xacro:macro name="m"><xacro:m/></xacro:macro><xacro:m/>', "without end"),
        (arm("${'a' * 10**10}"), "limit of memory"),
        (arm("${(lambda: ().__class__)()}"), r"may not use \.__class__"),
        (arm("${(x for x in [1]).gi_frame}"), r"may not use \.gi_frame"),
        (arm("${python['vars'](int)}"), "vars"),
        (arm("${('%c0.real%c' % (123, 125)).format(1)}"), r"may not use \.format"),
        (arm("$(eval open)"), "open"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_explained_and_reaches_nothing_of_pythons(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        heights(write(tmp_path / "r.xacro", text))


def test_an_endless_expression_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "XACRO_TIMEOUT", 0.5)
    with pytest.raises(InputError, match="takes too long"):
        heights(write(tmp_path / "r.xacro", arm("${9**9**9}")))
