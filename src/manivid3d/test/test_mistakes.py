"""Users' mistakes with `align` and `calibrate`, on MuJoCo's pictures and on real frames."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from manivid3d_core.transforms import apply, compose, invert
from manivid3d_description.load.model_files import read_spec
from manivid3d_description.load.robot_files import load_robot
from manivid3d_description.model import cylinder, find_robot
from manivid3d_description.render.opengl import MujocoCamera
from manivid3d_description.surface import body_of
from manivid3d_description.urdf_export import to_urdf
from manivid3d_sim.sensors.views import View

ARM = """<robot name="arm">
<link name="base"><visual><origin xyz="-0.02 0 0.05"/><geometry><box size="0.2 0.14 0.1"/>
</geometry></visual></link>
<link name="upper"><visual><origin xyz="0 0 0.17"/><geometry><box size="0.06 0.09 0.34"/>
</geometry></visual></link>
<link name="fore"><visual><origin xyz="0 0.02 0.14"/><geometry><box size="0.05 0.06 0.28"/>
</geometry></visual></link>
<joint name="j1" type="revolute"><parent link="base"/><child link="upper"/><origin xyz="0 0 0.1"/>
<axis xyz="0 1 0"/><limit lower="-2" upper="2" effort="1" velocity="1"/></joint>
<joint name="j2" type="revolute"><parent link="upper"/><child link="fore"/><origin xyz="0 0 0.34"/>
<axis xyz="0 1 0"/><limit lower="-2" upper="2" effort="1" velocity="1"/></joint></robot>"""
JOINTS, EYE = (0.3, 1.2), np.array([0.7, -0.7, 0.65])
LENS = np.array([[260, 0, 159.5], [0, 260, 119.5], [0, 0, 1]])
AIRBOT = find_robot("airbot-play")
TOUR = np.array([AIRBOT.home] * 3) + np.outer([0.1, 0.45, -0.3], [1, 0.3, -0.3, 0, 0, 1, 0])


def render(file, names, joints, pose):
    with closing(MujocoCamera(read_spec(file), 320, 240, floor=0.0)) as camera:
        scene = camera.scene(dict(zip(names, joints, strict=True)), pose, LENS)
        depth = camera.render(scene, np.empty((240, 320), np.float32))
    noise = np.random.default_rng(0).normal(1, 0.001, depth.shape)
    return np.where(depth < 6, depth * noise, 0)


def save(depth, matrix=LENS, name="depth.png", **more):
    """Words for the command line, with both files in the working folder."""
    Image.fromarray(np.rint(1000 * depth).clip(0, 65535).astype(np.uint16)).save(name)
    info = {"height": len(depth), "width": len(depth[0]), "k": np.ravel(matrix).tolist(), **more}
    Path("camera.yaml").write_text(yaml.safe_dump(info))
    return name, "--camera-info", "camera.yaml"


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    """The options that name a two-joint arm, and a picture of it from `EYE`."""
    (file := tmp_path_factory.mktemp("arm") / "arm.urdf").write_text(ARM)
    ahead = ((0.1, 0, 0.25) - EYE) / np.linalg.norm((0.1, 0, 0.25) - EYE)
    right = np.cross(ahead, (0, 0, 1)) / np.hypot(*ahead[:2])
    pose = compose(np.array([right, np.cross(ahead, right), ahead]).T, EYE)
    return ("--robot", file), render(file, ("j1", "j2"), JOINTS, pose)


@pytest.fixture(scope="module")
def tour(tmp_path_factory):
    """Pictures in `TOUR`'s postures, the camera's pose, and a round-based AIRBOT's file."""
    base = replace(AIRBOT.links[0], visuals=(cylinder(0.05, 0.07, (0, 0, 0.035)),))
    robot = replace(AIRBOT, links=(base, *AIRBOT.links[1:]))
    (file := tmp_path_factory.mktemp("airbot") / "arm.urdf").write_text(to_urdf(robot))
    pose, names = View(0.9, 0.5).base_from_camera(AIRBOT), [*AIRBOT.joint_names, "g2_right_joint"]
    return [render(file, names, [*joints, joints[-1]], pose) for joints in TOUR], pose, file


def zoomed(factor):
    return LENS * [[factor, 1, 1], [1, factor, 1], [1, 1, 1]]


@pytest.mark.parametrize(
    ("depth_factor", "focal_factor"), [(1, 1), (1, 0.96), (1, 1.07), (1.04, 1), (0.93, 1)]
)
def test_a_wrong_depth_scale_or_focal_length_is_corrected(
    aligning, arm, depth_factor, focal_factor
):
    frame = save(arm[1] * depth_factor, zoomed(focal_factor))
    status, found = aligning("align", *frame, *arm[0], joints=[JOINTS])
    error = np.linalg.norm(np.array(found["base_from_camera"])[:3, 3] - EYE)
    assert status == 0
    assert found["depth_correction"] * depth_factor == pytest.approx(1, abs=0.005)
    assert found["focal_correction"] * focal_factor == pytest.approx(1, abs=0.005)
    assert 1e3 * error < min(5, 2 * found["uncertainty_mm"])


@pytest.mark.parametrize("flag", [(), ("--rectified",)])
def test_a_rectified_image_is_read_by_p(aligning, arm, flag):
    raw = [[280, 0, 156], [0, 280, 123], [0, 0, 1]]
    frame = save(arm[1], raw, d=[-0.2, 0.05, 0, 0, 0], p=(LENS @ np.eye(3, 4)).ravel().tolist())
    status, found = aligning("align", *frame, *arm[0], *flag, joints=[JOINTS])
    assert (status, found["other_camera_model"], found["focal_correction"]) == (0, not flag, 1)
    assert np.array(found["base_from_camera"])[:3, 3] == pytest.approx(EYE, abs=0.003)


def test_a_cropped_image_with_its_own_matrix_is_accepted(aligning, arm):
    frame = save(arm[1][:, 90:], LENS - [[0, 0, 90], [0, 0, 0], [0, 0, 0]])
    status, found = aligning("align", *frame, *arm[0], joints=[JOINTS])
    assert status == 0
    assert np.array(found["base_from_camera"])[:3, 3] == pytest.approx(EYE, abs=0.003)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"joints": (0.38, 1.2)}, "j1 reads 22°, but the camera sees it at about 17°"),
        (
            {"joints": (0.3, -1.2)},
            "j2 reads -69°, but the camera sees it at about 69°; check its sign",
        ),
        ({"depth": np.fliplr}, "mirrored"),
        ({"depth": np.flipud}, "mirrored"),
        ({"depth": lambda depth: 4 * depth}, "multiply the depth scale by 0.25"),
        ({"depth": lambda depth: 10 * depth}, "multiply the depth scale by 0.1"),
        ({"matrix": LENS * [[2 / 3], [2 / 3], [1]]}, "principal point"),
        ({"matrix": LENS * [[1.15, 1, 1], [1, 1, 1], [1, 1, 1]]}, "fx over fy should be 0.87"),
        ({"matrix": zoomed(1.4)}, "focal length"),
    ],
)
def test_other_mistakes_are_refused_by_name(aligning, arm, change, cause):
    frame = save(change.get("depth", np.copy)(arm[1]), change.get("matrix", LENS))
    status, found = aligning("align", *frame, *arm[0], joints=[change.get("joints", JOINTS)])
    assert (status, found["aligned"], found["confidence"]) == (3, False, 0)
    assert cause in found["reason"]


def calibrate(aligning, tour, postures, *options):
    files = [save(depth, name=f"{index}.png") for index, depth in enumerate(tour[0])]
    words = *(file[0] for file in files), *files[0][1:], "--robot", tour[2], *options
    return aligning("calibrate", *words, joints=postures)


def test_align_says_what_one_frame_cannot_check_and_calibrate_checks_it(aligning, tour):
    found = aligning("align", *save(tour[0][1]), "--robot", tour[2], joints=[TOUR[1]])[1]
    assert any("sign of joint1" in line for line in found["unchecked"])
    assert any("twin" in line for line in found["unchecked"])
    assert not any("joint2" in line for line in found["unchecked"])
    status, found = calibrate(aligning, tour, TOUR)
    assert (status, found["unchecked"]) == (0, ["the zero of joint1"])
    assert found["base_from_camera"] == pytest.approx(tour[1], abs=0.003)


@pytest.mark.parametrize("joint", [0, 5])
def test_calibrate_names_a_joint_whose_sign_is_flipped(aligning, tour, tmp_path, joint):
    status, found = calibrate(aligning, tour, TOUR * (1 - 2 * np.eye(7)[joint]), "--out", "a.yaml")
    assert (status, (tmp_path / "a.yaml").exists()) == (3, False)
    assert f"joint{joint + 1} " in found["reason"]
    assert "check its sign" in found["reason"]


def test_calibrate_keeps_every_file_that_it_replaces(aligning, arm, tmp_path):
    frame, out = save(arm[1]), tmp_path / "pose.yaml"
    (tmp_path / "pose.1.yaml").write_text("older")
    out.write_text("old")
    found = aligning("calibrate", *frame, *arm[0], "--out", out, joints=[JOINTS])[1]
    assert found["earlier"] == str(tmp_path / "pose.2.yaml")
    assert [(tmp_path / f"pose.{n}.yaml").read_text() for n in (1, 2)] == ["older", "old"]
    assert yaml.safe_load(out.read_text())["command"] == found["command"]


def real(aligning, xarm, name, depth=np.copy, matrix=1, turn=0):
    models, folder, reference = xarm
    joints, file = np.array(reference["joints"][name]), models / "xarm7_nohand.xml"
    lens = np.reshape(yaml.safe_load((folder / "camera_info.yaml").read_text())["k"], (3, 3))
    frame = save(depth(np.array(Image.open(folder / name)) / 1000), lens * matrix)
    status, found = aligning("align", *frame, "--robot", file, joints=[joints + turn], quick=False)
    skin = body_of(load_robot(str(file), physics=False)).at(joints).skin.points
    moved = np.array(found["base_from_camera"]) @ invert(np.array(reference["base_from_camera"]))
    return status, found, 1e3 * np.linalg.norm(apply(moved, skin) - skin, axis=1).mean()


@pytest.mark.parametrize(
    ("name", "factor"),
    [pytest.param("depth_2.png", 0.97, marks=pytest.mark.slow), ("depth_3.png", 1.03)],
)
def test_a_real_frames_depth_scale_is_corrected(aligning, xarm, name, factor):
    status, found, mm = real(aligning, xarm, name, lambda depth: factor * depth)
    assert status == 0
    assert found["depth_correction"] * factor == pytest.approx(1, abs=0.02)
    assert mm < min(22, 2 * found["uncertainty_mm"])


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("depth_0.png", {"turn": np.radians(15) * np.eye(7)[2]}, "joint3 reads"),
        pytest.param(
            "depth_2.png",
            {"matrix": [[2 / 3], [2 / 3], [1]]},
            "principal point",
            marks=pytest.mark.slow,
        ),
        ("depth_0.png", {"depth": np.fliplr}, "mirrored"),
    ],
)
def test_a_real_frame_with_a_mistake_is_refused_by_name(aligning, xarm, name, change, cause):
    status, found, _ = real(aligning, xarm, name, **change)
    assert status == 3
    assert cause in found["reason"]
