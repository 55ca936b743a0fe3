"""Any robot's file as a target: its base, its arm and tool, and the joint lists that it takes."""

import subprocess
import sys
from math import tau

import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_description.load.joint_lists import parse_readings
from manivid3d_description.load.robot_files import find_target

BALL = '<visual><geometry><sphere radius="0.02"/></geometry></visual>'
GEOM = '<geom size="0.02"/>'


def link(name, parent, kind="revolute", rise=0.3, extra="", shapes=BALL):
    return f"""<link name="{name}">{shapes}</link><joint name="{name}" type="{kind}">{extra}
      <parent link="{parent}"/><child link="{name}"/><origin xyz="0 0 {rise}"/>
      <limit lower="-1" upper="1"/></joint>"""


def body(name, inside="", rise=0.3):
    return f'<body name="{name}" pos="0 0 {rise}"><joint name="{name}"/>{GEOM}{inside}</body>'


def urdf(*links, root="base", shapes=BALL):
    return f'<robot name="r"><link name="{root}">{shapes}</link>{"".join(links)}</robot>'


def mjcf(world, rest=""):
    return f"<mujoco><worldbody>{world}</worldbody>{rest}</mujoco>"


def based(inside, rest=""):
    return mjcf(f'<body name="base">{GEOM}{inside}</body>', rest)


ARM = link("a", "base") + link("b", "a")
HAND = link("palm", "b", "fixed", 0.05) + link("left", "palm", "prismatic", 0.05)
HAND += link("right", "palm", "prismatic", 0.05, '<mimic joint="left" multiplier="-1"/>')


@pytest.fixture
def read(tmp_path):
    def target(text):
        (tmp_path / "robot.xml").write_text(text)
        return find_target(str(tmp_path / "robot.xml"))

    return target


@pytest.mark.parametrize(
    ("text", "root", "heights"),
    [
        (urdf(ARM), "base", [0, 0.3, 0.6]),
        (
            urdf(link("base", "world", "fixed", 1), ARM, root="world", shapes=""),
            "world",
            [1, 1.3, 1.6],
        ),
        (
            urdf(link("base", "bare", "fixed", 0), ARM, root="bare", shapes=""),
            "bare",
            [0, 0.3, 0.6],
        ),
        (mjcf(f'<geom type="plane" size="1 1 1"/>{GEOM}' + body("a")), "world", [0, 0.3]),
        (mjcf(GEOM + body("a") + body("b", rise=0.5)), "world", [0, 0.3, 0.5]),
        (mjcf(f'{GEOM}<body name="base" pos="0 0 1">{GEOM}{body("a")}</body>'), "base", [0, 0.3]),
        (based("<freejoint/>" + body("a")), "base", [0, 0.3]),
    ],
    ids=["plain", "world", "massless", "converted", "converted-pair", "scene", "floating"],
)
def test_the_base_is_the_root_link(read, text, root, heights):
    target = read(text)
    assert target.root == root
    assert target.body.at(target.rest).solids.world_from_solid[:, 2, 3] == pytest.approx(heights)


@pytest.mark.parametrize(
    ("text", "needed", "tool"),
    [
        (urdf(ARM, HAND), 2, ["palm", "left", "right"]),
        (urdf(ARM, link("c", "base"), link("d", "c")), 4, []),
        (urdf(ARM, link("c", "b"), link("d", "c"), link("head", "b")), 5, []),
        (urdf(ARM, HAND, link("wheel", "base", "continuous", 0)), 4, []),
        (urdf(link("left", "base"), link("right", "base")), 2, []),
        (based(body("a", '<joint name="a2" axis="1 0 0"/>' + body("b"))), 3, []),
    ],
    ids=["fingers", "two-arms", "torso", "wheeled", "wheels", "two-on-one-body"],
)
def test_only_a_small_fork_is_fingers(read, text, needed, tool):
    target = read(text)
    assert (target.needed, np.array(target.body.names)[target.body.is_tool].tolist()) == (
        needed,
        tool,
    )
    with pytest.raises(InputError, match=f"takes {needed}"):
        target.joints([0.0] * (needed - 1))


def test_joints_are_depth_first_whatever_the_files_order(read):
    target = read(urdf(link("b", "a"), link("a", "base")))
    assert target.named(target.joints([0.1, 0.2])) == {"a": 0.1, "b": 0.2}


def test_followers_are_accepted_and_ignored(read, caplog):
    target = read(urdf(ARM, HAND))
    named = {"right": 9, "left": 0.01, "b": 0.2, "a": 0.1, "other": 0}
    for readings in ([0.1, 0.2, 0.01, 9], named):
        assert target.joints(readings).tolist() == [0.1, 0.2, 0.01]
    assert "lacks: other" in caplog.text
    with pytest.raises(InputError, match="2 to 3: a, b, left; or all 4: a, b, left, right"):
        target.joints([0] * 5)
    assert find_target("airbot-play").joints([0] * 6 + [0.01, 9]).tolist() == [0] * 6 + [0.01]


def test_the_first_of_two_equal_joints_leads_and_followers_may_chain(read):
    ties = '<joint joint1="c" joint2="b"/><joint joint1="a" joint2="b" polycoef="0.1 2 0 0 0"/>'
    target = read(based(body("a", body("b", body("c"))), f"<equality>{ties}</equality>"))
    last = target.body.frames(target.joints({"a": 0.5}))[-1]
    assert np.arctan2(last[1, 0], last[0, 0]) == pytest.approx(0.5 + 0.2 + 0.2)


def test_a_mimic_may_come_before_its_leader_and_mimics_may_chain(read):
    about_z = '<axis xyz="0 0 1"/>'
    first = link("a", "base", extra=about_z + '<mimic joint="b" multiplier="2" offset="0.1"/>')
    second = link("b", "a", extra=about_z + '<mimic joint="c" multiplier="-1"/>')
    target = read(urdf(first, second, link("c", "b", extra=about_z)))
    assert list(target.ranges) == ["c"]
    frames = target.body.frames(target.joints([0.3]))
    assert np.arctan2(frames[1:, 1, 0], frames[1:, 0, 0]) == pytest.approx([-0.5, -0.8, -0.5])


@pytest.mark.parametrize(("leader", "message"), [("b", "mimics itself"), ("x", "joint 'a' is not")])
def test_mimics_without_a_leader_are_refused(read, leader, message):
    first = link("a", "base", extra=f'<mimic joint="{leader}"/>')
    with pytest.raises(InputError, match=message):
        read(urdf(first, link("b", "a", extra='<mimic joint="a"/>')))


def test_a_joint_may_be_tied_to_two_others(read):
    ties = '<joint joint1="b" joint2="c"/><joint joint1="c" joint2="a"/>'
    target = read(based(body("a", body("b", body("c"))), f"<equality>{ties}</equality>"))
    last = target.body.frames(target.joints({"a": 0.5}))[-1]
    assert np.arctan2(last[1, 0], last[0, 0]) == pytest.approx(1.5)


def test_equal_limits_are_no_limits_and_mujoco_leaves_no_log(tmp_path):
    (tmp_path / "r.urdf").write_text(urdf(ARM).replace('"-1" upper="1"', '"0" upper="0"'))
    script = f"from {find_target.__module__} import *; print(find_target('r.urdf').joints([1, 2]))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"[1. 2.]\n"
    assert [file.name for file in tmp_path.iterdir()] == ["r.urdf"]


@pytest.mark.parametrize("reading", [35, 44, 57.3, 100, 255])  # 44 is seven turns
@pytest.mark.parametrize(
    "hand",
    [
        HAND,
        link("left", "b", rise=0.03) + link("right", "b", rise=0.03),
        link("gripper", "b"),
        link("gripper", "b", "continuous").replace('<limit lower="-1" upper="1"/>', ""),
    ],
    ids=["slides", "hinges", "one-jaw", "unlimited"],
)
def test_a_gripper_in_other_units_is_blamed(read, hand, reading):
    target = read(urdf(ARM, hand))
    reason = target.misfit(target.joints([0.1, 0.2, reading]))
    assert f"is {reading}," in reason
    assert "gripper seems to report in other units" in reason
    assert reason.endswith("leave it out") == (target.needed == 2)
    assert target.misfit(target.joints([0.1, 2.5, reading])).startswith("b is 2.5")


def echoed(**positions):
    names, values = ("".join(f"- {x}\n" for x in xs) for xs in (positions, positions.values()))
    return f"header:\n  stamp:\n    sec: 5\n  frame_id: ''\nname:\n{names}position:\n{values}---\n"


def test_nan_matters_only_for_a_joint_that_needs_a_reading(read):
    target = read(urdf(ARM, HAND))
    readings = parse_readings(echoed(wheel=".nan", a=0.1, b=0.2, left=".nan", right=".nan"))
    assert target.joints(readings).tolist() == [0.1, 0.2, 0]
    with pytest.raises(InputError, match="position of b is NaN"):
        target.joints(parse_readings(echoed(a=0.1, b=".nan")))


@pytest.mark.parametrize(
    "text",
    [
        echoed(a=0.1, b=0.2) + echoed(left=0.01),
        echoed(a=0.1, b=0.2).strip() + " " + echoed(left=0.01, a=".nan"),
        echoed(a=0.1001, b=0.2) + echoed(left=0.01) + echoed(a=0.1, b=0.2),
        "name: [a, b]\nposition: [0.1, 0.2]\nname: [wheel]\nposition: []\nvelocity: [1]\n"
        "name: [left]\nposition: [0.01]",
        '{"name": ["a", "b"], "position": [0.1, 0.2]} {"name": ["left"], "position": [0.01]}',
    ],
)
def test_several_messages_are_merged(text):
    assert parse_readings(text) == {"a": 0.1, "b": 0.2, "left": 0.01}


def test_messages_that_disagree_are_refused():
    with pytest.raises(InputError, match=r"a as both 0\.1 and 0;"):
        parse_readings(echoed(a=0.1) + echoed(a=0.0))


def test_whole_turns_are_fine_degrees_are_not_and_the_rest_is_another_robot(read):
    target = read(urdf(ARM, HAND))
    assert target.joints([0.5 + 3 * tau, -0.5 - tau]) == pytest.approx([0.5, -0.5, 0])
    assert target.misfit(target.joints([1.1, 0])) == ""
    assert target.misfit(target.joints([0, 2.5])).startswith("b is 2.5")
    assert target.misfit(target.joints([0, 0, tau])).startswith("left is 6.28")
    for degrees in ([0, 44], [0, 90.5], [44.1, -44.1]):  # 44 is within 0.02 of seven turns
        with pytest.raises(InputError, match="not degrees"):
            target.joints(degrees)


@pytest.mark.parametrize(
    "text",
    [
        "0.1, \u22122e-1",
        "- 0.1\n- -0.2\n---\n",
        "position:\n- 0.1\n- -0.2\nvelocity: []",
        "array('d', [0.1, -0.2])\n---",
        "array([ 0.1, -0.2], dtype=float32)",
        "[np.float64(0.1), np.float64(-0.2)]",
    ],
)
def test_pasted_numbers_are_read(text):
    assert parse_readings(text) == [0.1, -0.2]


@pytest.mark.parametrize(
    "text",
    [
        "b = 0.1, a=-0.2",
        "{'b': 0.1, \"a\":-0.2}",
        "header:\n  stamp:\n    sec: 5\n  frame_id: ''\nname:\n- b\n- a\nposition:\n- 0.1\n- -0.2\n"
        "velocity:\n- .nan\n- .nan\neffort: []\n---\n",
        "JointState(header=Header(frame_id=''), name=['b', 'a'], "
        "position=array('d', [0.1, -0.2]), velocity=[], effort=[])",
    ],
)
def test_pasted_names_are_read(text):
    assert parse_readings(text) == {"b": 0.1, "a": -0.2}


@pytest.mark.parametrize("text", ["0.1, - 0.2", "position: [1]\n---\nposition: [2]", "a=1,a=2"])
def test_a_doubtful_paste_is_refused(text):
    with pytest.raises(InputError, match="joints"):
        parse_readings(text)
