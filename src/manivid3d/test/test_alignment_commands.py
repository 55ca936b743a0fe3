"""`align`, `calibrate` and `inspect`, on real frames and on MuJoCo's pictures of a URDF robot."""

import shlex
from contextlib import closing

import mujoco
import numpy as np
import pytest
import yaml
from PIL import Image
from scipy.spatial.transform import Rotation

from manivid3d_core.transforms import angle_between, apply, compose, invert
from manivid3d_description.load.joint_lists import JointList
from manivid3d_description.load.model_files import read_spec
from manivid3d_description.load.robot_files import load_robot
from manivid3d_description.model import find_robot
from manivid3d_description.render import pinhole
from manivid3d_description.render.opengl import MujocoCamera
from manivid3d_description.surface import body_of
from manivid3d_description.urdf_export import to_urdf
from manivid3d_perception.frames import deproject
from manivid3d_sim.sensors.views import View

ROBOT = find_robot("airbot-play")
POSTURES = [ROBOT.home, (0.6, -0.8, 1.3, 1, -1, 0, 0.02), (-0.7, -1.3, 0.9, 2, -1.2, 1, 0)]
CAMERA = View(1.0, 0.5, 0.2, 1.1).base_from_camera(ROBOT)


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """A URDF file, and clouds of its postures with depths 0.5% short; the last from elsewhere."""
    folder, lens, rng = (
        tmp_path_factory.mktemp("drawn"),
        pinhole(320, 240, 1),
        np.random.default_rng(0),
    )
    (folder / "arm.urdf").write_text(to_urdf(ROBOT))
    shots = [(joints, CAMERA) for joints in POSTURES] + [
        (ROBOT.home, View(-1).base_from_camera(ROBOT))
    ]
    with closing(MujocoCamera(read_spec(folder / "arm.urdf"), 320, 240, floor=0.0)) as camera:
        for index, (joints, pose) in enumerate(shots):
            named = dict(zip(ROBOT.joint_names, joints, strict=True), g2_right_joint=joints[-1])
            depth = camera.render(camera.scene(named, pose, lens), np.empty((240, 320), np.float32))
            depth *= rng.normal(0.995, 0.002, depth.shape)
            np.save(folder / f"{index}.npy", deproject(depth, lens))
    return folder


@pytest.mark.parametrize("robot", ["airbot-play", "arm.urdf"])
def test_align_finds_the_camera_and_the_depth_scale(aligning, drawn, robot):
    robot = drawn / robot if "." in robot else robot
    status, found = aligning("align", drawn / "1.npy", "--robot", robot, joints=[POSTURES[1]])
    assert (status, found["aligned"], found["base_frame"]) == (0, True, "base_link")
    assert found["base_from_camera"] == pytest.approx(CAMERA, abs=0.005)
    assert found["joints"] == dict(zip(ROBOT.joint_names, POSTURES[1], strict=True))
    assert found["uncertainty_mm"] > 0
    assert found["depth_correction"] == pytest.approx(1.005, abs=0.003)


def test_a_files_kinematics_are_mujocos_from_its_root_link_with_mimics(drawn, xarm):
    joints = np.array(POSTURES[1])
    ours, filed = (
        body_of(load_robot(name, physics=False))
        for name in ("airbot-play", str(drawn / "arm.urdf"))
    )
    assert filed.frames(joints)[[filed.names.index(name) for name in ours.names]] == pytest.approx(
        ours.frames(joints), abs=1e-6
    )
    robot = load_robot(str(xarm[0] / "scene.xml"), physics=False)
    data = mujoco.MjData(model := mujoco.MjModel.from_xml_path(str(xarm[0] / "xarm7.xml")))
    data.qpos[:7] = angles = xarm[2]["joints"]["depth_0.png"]
    mujoco.mj_kinematics(model, data)
    flange = body_of(robot).frames(JointList(robot).joints(angles))[robot.link_index("link7")]
    assert flange[:3, 3] == pytest.approx(data.body("link7").xpos - (0, 0, 0.12))


def test_calibrate_leaves_out_a_frame_from_elsewhere_and_writes_a_transform(
    aligning, drawn, tmp_path
):
    files = [drawn / f"{index}.npy" for index in range(4)]
    options = "--robot", "airbot-play", "--out", "camera.yaml", "--camera-frame", "my cam; ls"
    status, found = aligning("calibrate", *files, *options, joints=[*POSTURES, ROBOT.home])
    assert (status, [frame["used"] for frame in found["frames"]]) == (0, [True] * 3 + [False])
    stored = yaml.safe_load((tmp_path / "camera.yaml").read_text())
    assert (stored["format"], stored["version"]) == ("manivid3d/calibration", 1)
    words = shlex.split(stored["command"])[4:]
    flags = dict(zip(words[::2], words[1::2], strict=True))
    turn = Rotation.from_quat([float(flags[f"--q{axis}"]) for axis in "xyzw"])
    pose = compose(turn.as_matrix(), [float(flags[f"--{axis}"]) for axis in "xyz"])
    assert pose == pytest.approx(CAMERA, abs=0.004)
    assert (flags["--frame-id"], flags["--child-frame-id"]) == ("base_link", "my cam; ls")


def test_calibrate_writes_nothing_if_the_camera_moved(aligning, drawn, tmp_path):
    options = "--robot", "airbot-play", "--out", "camera.yaml"
    status, found = aligning(
        "calibrate", drawn / "0.npy", drawn / "3.npy", *options, joints=[ROBOT.home]
    )
    assert (status, found["aligned"]) == (3, False)
    assert "did the camera move" in found["reason"]
    assert not (tmp_path / "camera.yaml").exists()


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        ("camera.json", ".yaml or .yml"),
        ("file/camera.yml", "not a writable folder"),
        ("folder.yaml", "static_transform_publisher --x"),
    ],
)
def test_a_bad_out_costs_no_calibration(aligning, drawn, tmp_path, out, cause):
    (tmp_path / "file").touch()
    (tmp_path / "folder.yaml").mkdir()
    options = "--robot", "airbot-play", "--out", out
    status, found = aligning("calibrate", drawn / "1.npy", *options, joints=[POSTURES[1]])
    assert status == 2
    assert cause in found["error"]


@pytest.mark.parametrize("command", ["align", "calibrate", "inspect"])
@pytest.mark.parametrize("cause", ["joint2 is 2", "no point"])
def test_a_refusal_without_a_candidate_claims_no_accuracy(
    aligning, drawn, tmp_path, command, cause
):
    empty = cause == "no point"
    cloud = np.load(drawn / "0.npy")
    far_table = 10 * cloud[apply(CAMERA, cloud)[:, 2] < 0.01]
    np.save(tmp_path / "frame.npy", far_table if empty else cloud)
    joints = ROBOT.home if empty else (0, 2, 0, 0, 0, 0)
    status, found = aligning(command, "frame.npy", "--robot", "airbot-play", joints=[joints])
    assert (status, found["aligned"], cause in found["reason"]) == (3, False, True)
    assert (found["noise_mm"], found["uncertainty_mm"]) == (None, None)
    assert found["base_from_camera"] == np.eye(4).tolist()


def test_two_robots_in_one_posture_are_refused(aligning, drawn, tmp_path):
    cloud = np.load(drawn / "0.npy")
    arm = cloud[(cloud[:, 2] > 0) & (apply(CAMERA, cloud)[:, 2] > 0.02)]
    turn = compose(Rotation.from_euler("y", 0.75).as_matrix(), (0, 0, 0))
    np.save(tmp_path / "two.npy", np.vstack([apply(turn, arm), arm]))
    status, found = aligning("align", "two.npy", "--robot", "airbot-play", joints=[ROBOT.home])
    assert (status, "two places" in found["reason"]) == (3, True)


def test_inspect_draws_a_refused_frame_too(aligning, drawn, tmp_path):
    status, found = aligning(
        "inspect", drawn / "1.npy", "--robot", "airbot-play", joints=[POSTURES[2]]
    )
    picture = np.array(Image.open(tmp_path / found["out"]))
    assert (status, picture.shape) == (3, (972, 1760, 3))
    assert (picture[486:, :440] == (255, 170, 60)).all(-1).sum() > 100  # the model's outline
    assert aligning("inspect", drawn / "1.npy")[0] == 0
    assert Image.open(tmp_path / "inspect.png").size == (1760, 486)


@pytest.mark.parametrize(
    ("joints", "cause"),
    [
        ("0,1", "takes 6 to 7: joint1"),
        ("0,-68,68,90,-90,-90", "not degrees"),
        ("0,a,0,0,0,0", "takes numbers"),
        ("0,nan,0,0,0,0", "NaN"),
        ("joint1=0,jiont2=0", "did you mean 'joint2'"),
        ("joint1=0,0,0,0,0,0", "name every joint"),
    ],
)
def test_bad_joints_are_named(aligning, drawn, joints, cause):
    status, found = aligning("align", drawn / "0.npy", "--robot", "airbot-play", joints=[joints])
    assert status == 2
    assert cause in found["error"]


def test_joints_may_be_pasted_from_a_list_or_given_by_name(aligning, drawn):
    named = ", ".join(
        f"{n} = {q}" for n, q in [*zip(ROBOT.joint_names, ROBOT.home, strict=True)][::-1]
    )
    results = [
        aligning("align", drawn / "0.npy", "--robot", "airbot-play", joints=[text])
        for text in (str(list(ROBOT.home)), named)
    ]
    assert results[0] == results[1]
    assert results[0][0] == 0


@pytest.mark.parametrize(("frame", "model"), [(0, "xarm7_nohand"), (2, "xarm7")])
def test_the_real_xarm_is_found(aligning, xarm, frame, model):
    models, frames, reference = xarm
    name, file = f"depth_{frame}.png", models / f"{model}.xml"
    joints, truth = reference["joints"][name], np.array(reference["base_from_camera"])
    options = "--camera-info", frames / "camera_info.yaml", "--robot", file
    # The audit of so noisy a frame is a close call, which a processor's rounding can tip.
    for seed in ("--seed=0", "--seed=1"):
        words = "align", frames / name, *options, seed
        status, found = aligning(*words, joints=[joints], quick=False)
        if "too noisy to rule out" not in found["reason"]:
            break
    pose, robot = np.array(found["base_from_camera"]), load_robot(str(file), physics=False)
    skin = body_of(robot).at(JointList(robot).joints(joints)).skin.points
    assert status == 0
    assert np.linalg.norm(apply(pose @ invert(truth), skin) - skin, axis=1).mean() < 0.025
    assert np.degrees(angle_between(pose, truth)) < 6


@pytest.mark.parametrize(
    "case", [pytest.param("another robot", marks=pytest.mark.slow), "no robot"]
)
def test_real_frames_that_do_not_match_are_refused(aligning, reference_data, case):
    frames = reference_data / "depth"
    frame = [frames / "tabletop/table_scene_mug_stereo_textured.pcd"]
    if case == "another robot":
        frame = [frames / "xarm/depth_0.png", "--camera-info", frames / "xarm/camera_info.yaml"]
    options = "--robot", "airbot-play"
    status, found = aligning("align", *frame, *options, joints=[ROBOT.home], quick=False)
    assert (status, found["aligned"], bool(found["reason"])) == (3, False, True)
    assert found["confidence"] < 0.5
