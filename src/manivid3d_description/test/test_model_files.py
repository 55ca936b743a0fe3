"""A robot's look, read from URDF and MJCF files."""

from dataclasses import replace

import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_core.transforms import apply
from manivid3d_description.load.look import with_look
from manivid3d_description.model import Drive, Joint, Link, find_robot, sphere
from manivid3d_description.urdf_export import to_urdf

AIRBOT = find_robot("airbot-play")
HINGE = Joint("hinge", "revolute", "base", (0, 0, 0.5), drive=Drive(-1, 1, 1, 1, 1, 1, 1))
ROBOT = replace(AIRBOT, links=(Link("base", visuals=(sphere(1),)), Link("arm", HINGE)), arms=())
WEDGE = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def visual(filename, scale="0.1 0.2 0.3"):
    mesh = f'<mesh filename="{filename}" scale="{scale}"/>'
    return f'<visual><origin xyz="1 0 0"/><geometry>{mesh}</geometry></visual>'


def urdf(arm, base="", height=0.5):
    return f"""<robot name="r"><link name="base">{base}</link><link name="arm">{arm}
      <collision><geometry><mesh filename="absent.stl"/></geometry></collision></link>
      <joint name="any" type="continuous"><origin xyz="0 0 {height}"/>
      <parent link="base"/><child link="arm"/></joint></robot>"""


def mjcf(arm, assets=""):
    return f"""<mujoco><asset>{assets}</asset><worldbody><geom type="plane" size="1 1 1"/>
      <body name="base" pos="1 2 3" euler="0 0 90"><body name="arm" pos="0 0 0.5"><joint/>{arm}
      </body></body></worldbody></mujoco>"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def bounds(link):
    (shape,) = link.visuals
    points = apply(shape.link_from_shape, shape.mesh.vertices * shape.half_size)
    return pytest.approx(np.append(points.min(axis=0), points.max(axis=0)), abs=1e-5)


@pytest.mark.parametrize(
    ("filename", "place"),
    [
        ("../meshes/part.obj", "pkg/meshes"),
        ("file://{root}/other/part.obj", "other"),
        ("package://pkg/meshes/part.obj", "pkg/meshes"),
        ("package://renamed/meshes/part.obj", "pkg/meshes"),
        ("package://sibling/meshes/part.obj", "sibling/meshes"),
        ("package://installed/meshes/part.obj", "prefix/share/installed/meshes"),
        ("package://any/meshes/part.obj", "meshes/urdf"),
        ("C:/somewhere/part.obj", "pkg/urdf"),
        ("$(find pkg)/meshes/part.obj", "pkg/meshes"),
        ("file://$(find sibling)/meshes/part.obj", "sibling/meshes"),
        ("model://sibling/meshes/part.obj", "sibling/meshes"),
        ("/home/ada/ws/install/pkg/share/pkg/meshes/visual/part.obj", "pkg/meshes/visual"),
        ("file:///opt/ros/share/installed/meshes/part.obj", "prefix/share/installed/meshes"),
        ("file://{root}/my%20meshes/part.obj", "my meshes"),
        ("..\\meshes\\part.obj", "pkg/meshes"),
        ("D:\\CAD\\export\\PART.OBJ", "pkg/meshes"),
        ("package://pkg/Meshes/Part.OBJ", "pkg/meshes"),
        ("package://pkg/meshes/visual/part.obj", "pkg/urdf"),
    ],
)
def test_a_urdfs_meshes_are_found_scaled_and_placed(tmp_path, monkeypatch, filename, place):
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "prefix"))
    write(tmp_path / place / "part.obj", WEDGE)
    path = write(tmp_path / "pkg/urdf/r.urdf", urdf(visual(filename.format(root=tmp_path))))
    base, arm = with_look(ROBOT, path).links
    assert base.visuals == ()
    assert bounds(arm) == [1, 0, 0, 1.1, 0.2, 0.3]


def test_meshes_of_one_name_stay_apart(tmp_path):
    write(tmp_path / "a/part.obj", WEDGE)
    write(tmp_path / "b/part.obj", WEDGE.replace("v 1 0 0", "v 2 0 0"))
    text = urdf(visual("a/part.obj"), visual("b/part.obj", "-1 1 1"))
    base, arm = with_look(ROBOT, write(tmp_path / "r.urdf", text)).links
    assert (bounds(base), bounds(arm)) == ([-1, 0, 0, 1, 1, 1], [1, 0, 0, 1.1, 0.2, 0.3])


def test_an_mjcfs_mesh_is_found_in_another_letter_case(tmp_path):
    write(tmp_path / "assets/part.obj", WEDGE)
    text = mjcf('<geom type="mesh" mesh="Part"/>', '<mesh file="Assets/Part.OBJ"/>')
    assert bounds(with_look(ROBOT, write(tmp_path / "r.xml", text)).links[1]) == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    "geometry",
    [
        '<box size="0 0 0"/>',
        '<sphere radius="0"/>',
        '<cylinder radius="0.1" length="0"/>',
        '<mesh filename="part.obj" scale="0 0 0"/>',
        '<mesh filename="frame.stl"/>',
    ],
)
def test_a_shape_of_no_size_is_skipped_and_its_link_named(tmp_path, caplog, geometry):
    write(tmp_path / "part.obj", WEDGE)
    write(tmp_path / "frame.stl", "solid frame".ljust(80))
    text = urdf(f"<visual><geometry>{geometry}</geometry></visual>" + visual("part.obj"))
    arm = with_look(ROBOT, write(tmp_path / "r.urdf", text)).links[1]
    assert bounds(arm) == [1, 0, 0, 1.1, 0.2, 0.3]
    assert "a shape of arm that has no size" in caplog.text


def test_a_transparent_shape_is_drawn_only_if_its_link_has_no_other(tmp_path):
    ball = """<visual><geometry><sphere radius="{}"/></geometry>
      <material name="{}"><color rgba="1 1 1 {}"/></material></visual>"""
    text = urdf(ball.format(1, "a", 0), ball.format(2, "a", 0) + ball.format(3, "b", 1))
    links = with_look(ROBOT, write(tmp_path / "r.urdf", text)).links
    assert [[shape.half_size[0] for shape in link.visuals] for link in links] == [[3], [1]]


def test_our_own_urdf_gives_back_the_robot(tmp_path):
    found = with_look(AIRBOT, write(tmp_path / "r.urdf", to_urdf(AIRBOT)))
    for link, true in zip(found.links, AIRBOT.links, strict=True):
        assert replace(link, visuals=true.visuals) == true
        for shape, expected in zip(link.visuals, true.visuals, strict=True):
            assert (shape.kind, shape.half_size) == (
                expected.kind,
                pytest.approx(expected.half_size),
            )
            np.testing.assert_allclose(shape.link_from_shape, expected.link_from_shape, atol=1e-7)


def test_mjcf_shows_what_mujoco_shows_and_folds_in_fixed_parts(tmp_path):
    write(tmp_path / "part.obj", WEDGE)
    arm = """<geom type="mesh" mesh="part" pos="0 1 0"/>
      <geom size="9" group="3"/><geom size="9" rgba="1 1 1 0"/>
      <body pos="0.2 0 0"><geom type="capsule" size="0.01 0.1" euler="0 90 0"/></body>"""
    path = write(tmp_path / "r.xml", mjcf(arm, '<mesh file="part.obj" scale=".1 .1 .1"/>'))
    link = with_look(ROBOT, path).links[1]
    assert [shape.kind for shape in link.visuals] == ["cylinder", "sphere", "sphere", "mesh"]
    centres = [shape.xyz for shape in link.visuals[:3]]
    np.testing.assert_allclose(centres, [(0.2, 0, 0), (0.3, 0, 0), (0.1, 0, 0)], atol=1e-9)
    assert bounds(replace(link, visuals=link.visuals[3:])) == [0, 1, 0, 0.1, 1.1, 0.1]


@pytest.mark.parametrize(
    ("arm", "cause"),
    [("", "no visual"), (visual("gone.dae"), "cannot find"), (visual("r.urdf"), "must be STL")],
)
def test_collision_shapes_stand_in_for_visual_ones(tmp_path, caplog, arm, cause):
    write(tmp_path / "part.obj", WEDGE)
    text = urdf(arm, visual("part.obj")).replace("absent.stl", "part.obj")
    base, arm = with_look(ROBOT, write(tmp_path / "r.urdf", text)).links
    assert (bounds(base), bounds(arm)) == ([1, 0, 0, 1.1, 0.2, 0.3], [0, 0, 0, 1, 1, 1])
    assert "collision shapes of arm:" in caplog.text
    assert cause in caplog.text


def test_a_collision_margin_fixed_to_a_drawn_link_is_not_drawn(tmp_path):
    write(tmp_path / "part.obj", WEDGE)
    margin = """<link name="sc"><collision><geometry><sphere radius="1"/></geometry></collision>
      </link><joint name="sc" type="fixed"><parent link="arm"/><child link="sc"/></joint></robot>"""
    path = write(tmp_path / "r.urdf", urdf(visual("part.obj")).replace("</robot>", margin))
    assert [shape.kind for shape in with_look(ROBOT, path).links[1].visuals] == ["mesh"]


@pytest.mark.parametrize(
    ("arm", "radii"),
    [
        ('<geom size=".2"/><geom size=".15" contype="0" conaffinity="0"/>', [0.15]),
        ('<geom size=".2"/><geom size=".01" contype="0" conaffinity="0"/>', [0.2, 0.01]),
        ('<geom size=".2" group="3"/>', [0.2]),
    ],
    ids=["visual", "marker", "hidden"],
)
def test_mjcf_prefers_visual_geoms_to_colliding_ones(tmp_path, arm, radii):
    link = with_look(ROBOT, write(tmp_path / "r.xml", mjcf(arm))).links[1]
    assert [shape.half_size[0] for shape in link.visuals] == radii


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot read"),
        ("", "cannot use"),
        ("<robot><link", "cannot use"),
        ("<sdf/>", "neither URDF nor MJCF"),
        ('<robot xmlns:xacro="urn:xacro"><xacro:arm/></robot>', "unknown macro name: xacro:arm"),
        (urdf("").replace("collision>", "other>"), "no visual or collision shapes"),
        (urdf(""), "cannot find the mesh 'absent.stl'"),
        ('<!DOCTYPE a [<!ENTITY b "c">]>' + urdf(""), "entities"),
        (urdf(visual("package://p/gone.stl")), "cannot find the mesh 'package://p/gone.stl'"),
        (urdf(visual("part.obj", "1000 1000 1000")), "scale of 0.001"),
        (urdf(visual("part.obj"), height=0.51), "arm in .* is 10.0 mm"),
        (urdf(visual("part.obj")).replace('"arm"', '"limb"'), "lacks links .*: arm"),
        (urdf(visual("part.obj")).replace('parent link="base"', 'parent link="x"'), "cannot use"),
        (mjcf('<geom type="mesh" mesh="gone"/>', '<mesh file="gone.stl"/>'), "gone.stl"),
        (mjcf('<body name="thumb"><joint/><geom size="1"/></body>'), "moving link 'thumb'"),
    ],
    ids=range(15),
)
def test_a_bad_model_is_explained(tmp_path, text, message):
    write(tmp_path / "part.obj", WEDGE)
    if text is not None:
        write(tmp_path / "model", text).rename(tmp_path / "r.xml")
    with pytest.raises(InputError, match=message):
        with_look(ROBOT, tmp_path / "r.xml")
