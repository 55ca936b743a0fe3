"""Bags written from simulated experts, whose true actions are known. Nothing here needs ROS."""

import io
import json
import tarfile
from typing import NamedTuple

import av
import numpy as np
import pytest
from PIL import Image
from pyarrow import parquet
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from manivid3d.cli import app
from manivid3d.recording import episodes, survey
from manivid3d.recording.motion import Motion, Track, intended_openings
from manivid3d.recording.pictures import Pictures
from manivid3d_core.errors import InputError
from manivid3d_description.load.robot_files import load_robot
from manivid3d_description.model import find_robot
from manivid3d_motion.actions import ToolControl
from manivid3d_perception.bags.bag import CLOUD, IMAGE, INFO, JOINTS, Bag, BagWriter, Entry
from manivid3d_perception.bags.topics import Topics
from manivid3d_perception.frames import deproject
from manivid3d_perception.io.intake import IntakeSettings
from manivid3d_sim.backends.base import TICK
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.demonstrations import read_demonstrations
from manivid3d_sim.task import find_task

STORE = get_typestore(Stores.ROS2_JAZZY)
TASK = find_task("pick-place")
ROBOT = find_robot(TASK.robot)
CONTROL = ToolControl(ROBOT, TASK.control)
LENS = np.array([[30, 0, 15.5], [0, 30, 11.5], [0, 0, 1]])
EPOCH = 1_800_000_000
DEPTH, DEPTH_INFO = "/cam/depth/image_raw", "/cam/depth/camera_info"


class Logged(BatchSim):
    """Keeps the joints of every tick."""

    def __init__(self):
        super().__init__(TASK, 1, "reference", strict=True, threads=1)
        self.reset([0], [np.random.default_rng(3)])
        self.log = [self.state.joints[0]]

    def elapse(self, ticks):
        super().elapse(ticks)
        self.log.append(self.state.joints[0])


class Truth(NamedTuple):
    joints: np.ndarray
    actions: np.ndarray
    targets: np.ndarray


@pytest.fixture(scope="module")
def truth():
    sim, actions, targets = Logged(), [], []
    while not sim.success[0]:
        assert not sim.out_of_time[0]
        actions.append(sim.expert_actions()[0])
        # No command can show by how much the expert aims below the floor of the tool's box.
        room = CONTROL.boxes[0, 0, 2] - CONTROL.tool_state(sim.state.joints[0])[2]
        actions[-1][2] = max(actions[-1][2], room / TASK.control.step)
        targets.append(sim.control.targets(sim.state.joints[0], actions[-1]))
        sim.step(actions[-1][None])
    return Truth(np.array(sim.log), np.array(actions), np.array(targets))


def replayed(actions):
    """Whether they do the task with no feedback, and the tool's path."""
    sim, done = Logged(), False
    for action in [*actions, *[actions[-1] * (0, 0, 0, 0, 1)] * 5]:
        sim.step(action[None])
        done |= sim.success[0]
    return done, CONTROL.tool_state(np.array(sim.log))[:, :3]


def entry(topic, kind, seconds, frame="", late=0.0, **fields):
    nanoseconds = EPOCH * 10**9 + round(seconds * 1e9)
    stamp = STORE.types["builtin_interfaces/msg/Time"](*divmod(nanoseconds, 10**9))
    message = STORE.types[kind](header=STORE.types["std_msgs/msg/Header"](stamp, frame), **fields)
    data = bytes(STORE.serialize_cdr(message, kind))
    return Entry(topic, kind, nanoseconds + round(late * 1e9), data)


def state(topic, seconds, joints, frame="", part=slice(None, None, -1)):
    named = {"name": ROBOT.joint_names[part], "position": joints[part].copy()}
    return entry(topic, JOINTS, seconds, frame, velocity=np.zeros(0), effort=np.zeros(0), **named)


def image(seconds, pixels):
    """It reaches the recorder well after its capture."""
    height, width = pixels.shape
    encoding = "16UC1" if pixels.dtype == np.uint16 else "32FC1"
    layout = {"height": height, "width": width, "step": pixels.strides[0], "is_bigendian": 0}
    data = pixels.view("u1").ravel()
    return entry(DEPTH, IMAGE, seconds, late=0.07, encoding=encoding, data=data, **layout)


def info(seconds, shape=(24, 32), lens=LENS, distortion=(0, 0, 0, 0, 0)):
    fields = {"d": np.array(distortion, float), "k": lens.ravel(), "distortion_model": "plumb_bob"}
    fields |= {"r": np.zeros(9), "p": np.zeros(12), "binning_x": 0, "binning_y": 0}
    fields["roi"] = STORE.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
    return entry(DEPTH_INFO, INFO, seconds, height=shape[0], width=shape[1], **fields)


def stream(joints, start=0.0, rate=30, phase=0.0, tick=TICK):
    """Each image is a wall that tells its own time: 500 mm, and 1 mm more for each 10 ms."""
    made = [state("/joint_states", start + i * tick, row) for i, row in enumerate(joints)]
    for at in start + np.arange(phase, (len(joints) - 1) * tick + 1e-6, 1 / rate):
        made.append(image(at, np.full((24, 32), 500 + round(100 * at), np.uint16)))
    return [*made, info(start + 0.2)]


def commands(truth, start=0.0):
    """As our policy node sends them."""
    rows = enumerate([*truth.targets, truth.targets[-1]])
    return [state("/joint_command", start + i / 10, row, "" if i else "start") for i, row in rows]


def resting(joints, before, after):
    return np.pad(joints, ((round(before / TICK), round(after / TICK)), (0, 0)), "edge")


def bag(path, entries):
    writer = BagWriter(path, {})
    for one in sorted(entries, key=lambda one: one.time):
        writer.write(one)
    writer.close()
    return path


def invoke(*arguments):
    command = ["import-demos", TASK.name, *map(str, arguments)]
    return CliRunner().invoke(app, command, catch_exceptions=False)


def imported(folder, entries, *options):
    folder.mkdir(exist_ok=True)
    ran = invoke(bag(folder / "bag.mcap", entries), "--out", folder / "out", "--json", *options)
    return json.loads(ran.stdout)["bags"][0], list(read_demonstrations(folder / "out"))


def test_measured_motion_gives_the_experts_actions(truth, tmp_path):
    about, (shown,) = imported(tmp_path, stream(resting(truth.joints, 1, 3)))
    steps = min(len(shown.actions), len(truth.actions))
    assert abs(len(shown.actions) - len(truth.actions)) <= 5  # the idle 40 are gone
    assert (about["actions_from"], about["episodes"][0]["misfits"]) == ("motion", {})
    np.testing.assert_allclose(shown.joints[:steps], truth.joints[::5][:steps], atol=1e-5)
    assert np.abs(shown.actions[:steps, :4] - truth.actions[:steps, :4]).mean() < 0.03
    np.testing.assert_array_equal(shown.actions[:steps, 4], truth.actions[:steps, 4])
    assert CONTROL.grips.openings(shown.joints).min() > -0.2  # though the cube kept it open
    assert shown.depth.shape[1:] == (1, 24, 32)
    assert shown.depth[:, 0, 5, 5].tolist() == [600 + 10 * i for i in range(len(shown.joints))]
    assert (shown.base_from_camera, shown.rewards, shown.source.seed) == (None, None, None)
    np.testing.assert_array_equal(shown.intrinsics, LENS)


def test_derived_actions_do_the_task_and_plain_differences_do_not(truth, tmp_path):
    entries = stream(resting(truth.joints, 0.5, 0), phase=0.013)
    _, (shown,) = imported(tmp_path / "ours", entries)
    done, path = replayed(shown.actions)
    assert done
    true_path = CONTROL.tool_state(truth.joints)[:, :3]
    assert np.linalg.norm(path[: len(true_path)] - true_path, axis=1).max() < TASK.control.step / 2
    _, (plain,) = imported(tmp_path / "plain", entries, "--lead", 0)
    assert not replayed(plain.actions)[0]


def test_a_policys_commands_give_its_actions_and_its_starts_split(truth, tmp_path):
    later = (len(truth.joints) + 4) * TICK  # one step on, so that there is no gap
    entries = stream(np.vstack([resting(truth.joints, 0, 4 * TICK), truth.joints]))
    about, both = imported(tmp_path, entries + commands(truth) + commands(truth, later))
    assert (about["actions_from"], len(both)) == ("commands", 2)
    for shown in both:
        assert len(shown.actions) >= len(truth.actions) - 2
        np.testing.assert_allclose(shown.actions, truth.actions[: len(shown.actions)], atol=0.02)


def test_commands_that_are_followed_closely_are_read_ahead(truth, tmp_path):
    """As from a controller without our guard: each lies only 20 ms ahead of the arm."""
    grips = CONTROL.grips.mask
    targets = np.where(grips, truth.targets.repeat(5, axis=0), truth.joints[1:])
    sent = [state("/leader", i * TICK, row) for i, row in enumerate(targets)]
    _, (shown,) = imported(tmp_path, stream(truth.joints) + sent, "--commands-topic", "leader")
    steps = len(shown.actions)
    assert np.abs(shown.actions[:, :4] - truth.actions[:steps, :4]).mean() < 0.03
    assert shown.actions[:, 4].min() == -1


def test_gaps_split_episodes_and_bad_frames_are_counted(truth, tmp_path):
    still, garbage = truth.joints[[0] * 30], np.random.default_rng(0).integers(2000, size=(24, 32))
    entries = stream(truth.joints[:60]) + stream(still, 3) + stream(truth.joints[:40], 6, rate=15)
    about, shown = imported(tmp_path, [*entries, image(0.51, garbage.astype(np.uint16))])
    assert [len(one.actions) for one in shown] == [11, 7]
    assert [one["left_out"] for one in about["episodes"]] == ["", "the arm stands still", ""]
    assert ["garbage" in cause for cause in about["dropped"]] == [True]


def test_slow_readings_and_split_commands_give_the_same_demonstration(truth, tmp_path):
    arm, gripper = slice(-1), slice(-1, None)
    joints = resting(truth.joints, 0, 0.4)
    entries = [one for one in stream(joints) if one.kind != JOINTS]
    entries += [state("/joint_states", i / 10, row, part=arm) for i, row in enumerate(joints[::5])]
    entries += [
        state("/hand/state", i / 5, row, part=gripper) for i, row in enumerate(joints[::10])
    ]
    for i, row in enumerate([*truth.targets, truth.targets[-1]]):
        entries += [state("/joint_command", i / 10, row, part=part) for part in (arm, gripper)]
    about, (shown,) = imported(tmp_path, entries)
    assert about["topics"]["joints"] == "/joint_states,/hand/state"
    assert len(shown.actions) >= len(truth.actions) - 2
    np.testing.assert_allclose(shown.actions, truth.actions[: len(shown.actions)], atol=0.02)
    np.testing.assert_allclose(shown.joints, joints[::5][: len(shown.joints)], atol=0.005)


def test_a_second_publisher_of_joint_states_spoils_no_demonstration(truth, tmp_path):
    zeros = [state("/joint_states", 0.003 + i / 10, 0 * truth.joints[0]) for i in range(12)]
    with pytest.raises(InputError, match="two publishers of joint states"):
        imported(tmp_path, stream(truth.joints[:60]) + zeros)


def line(start, end, seconds):
    return CONTROL.solve(np.linspace(start, end, round(seconds / TICK) + 1))


@pytest.mark.parametrize(
    ("cause", "start", "end", "seconds"),
    [
        ("", (0.3, -0.1, 0.1, 0, 1), (0.3, 0.1, 0.1, 0.5, 1), 1.5),
        ("too_fast", (0.3, -0.1, 0.1, 0, 1), (0.3, 0.1, 0.1, 0, 1), 0.6),
        ("outside", (0.3, 0, 0.15, 0, 1), (0.3, 0, 0.21, 0, 1), 1),
        ("turned", (0.3, 0, 0.1, 0.8, 1), (0.3, 0, 0.1, 1.2, 1), 1),
        ("tilted", (0.3, -0.05, 0.1, 0, 1), (0.3, 0.05, 0.1, 0, 1), 1),
    ],
)
def test_each_way_to_leave_the_action_space_is_named(cause, start, end, seconds):
    joints = line(start, end, seconds)
    if cause == "tilted":
        goals = CONTROL.kinematics.forward(joints)[:, ROBOT.tools[0]]
        goals[:, :3, :3] = Rotation.from_euler("y", -15, True).as_matrix() @ goals[:, :3, :3]
        joints = CONTROL.inverse.solve(goals, joints).joints
    motion, track = Motion(ROBOT, TASK.control, None), Track(TICK * np.arange(len(joints)), joints)
    stamps, seen = track.stamps[::5], joints[::5]
    assert "".join(motion.misfits(stamps, seen, motion.from_readings(stamps, track))) == cause


@pytest.mark.slow
def test_an_arm_of_five_joints_may_lean_as_its_controller_does(reference_data, tmp_path):
    with tarfile.open(reference_data / "robots" / "so101.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    robot = load_robot(str(tmp_path / "so101" / "so101_new_calib.urdf"))
    control, motion = ToolControl(robot, TASK.control), Motion(robot, TASK.control, None)
    states = np.tile(control.tool_state(control.home), (21, 1))
    states[:, 2] = np.linspace(states[0, 2], 0.03, 21)
    joints, stamps, actions = control.solve(states), np.arange(21) / 10, np.zeros((20, 5))
    up = control.kinematics.tool(joints)[:, 2, :3]
    assert np.degrees(np.arccos(up[0] @ up[-1])) > 12
    assert "tilted" not in motion.misfits(stamps, joints, actions)
    joints[:, robot.joint_names.index("wrist_flex")] -= np.radians(35)
    assert motion.misfits(stamps, joints, actions)["tilted"] > 10


def test_an_unfit_episode_is_left_out_unless_it_is_asked_for(tmp_path):
    entries = stream(line((0.25, -0.1, 0.1, 0, 1), (0.35, 0.1, 0.1, 0, 1), 0.6))
    ran = invoke(bag(tmp_path / "fast.mcap", entries), "--out", tmp_path / "none")
    assert (ran.exit_code, (tmp_path / "none").exists()) == (1, False)
    assert "steps too fast" in ran.stdout
    _, (shown,) = imported(tmp_path, entries, "--keep-unfit")
    np.testing.assert_allclose(shown.actions[0], (0.5, 1, 0, 0, 1), atol=0.02)


@pytest.mark.parametrize(
    ("measured", "intended"),
    [
        ([1, 0.98, 1, 0.6, 0.2, 0.21, 0.19, 0.2], [1, 1, -1, -1, -1, -1, -1]),
        ([0.4, 0, -0.4, -0.25, -0.25], [-1, -1, -1, -1]),  # the object pushes back
        ([0.3, 0.31, 0.3], [-1, -1]),  # it holds something from the start
        ([-1, -1, -0.6, -0.2, -0.2], [-1, -0.2, -0.2, -0.2]),  # it opens part of the way
        ([1, 0.6, *[0.6] * 5, 0.2, -0.2, -0.2], [*[0.6] * 5, -1, -1, -1, -1]),  # it pauses
    ],
)
def test_a_gripper_that_stalls_means_shut(measured, intended):
    assert intended_openings(np.array(measured, float), 0.4).tolist() == intended


@pytest.mark.parametrize("distortion", [(0, 0, 0, 0, 0), (-0.2, 0.05, 0.002, 0, 0)])
def test_a_large_image_is_stored_small_and_undistorted(distortion, tmp_path):
    """A slanted wall, drawn through the plumb_bob model, must come out flat."""
    lens, (k1, k2, p1, _, _) = np.array([[900, 0, 640.0], [0, 900, 360], [0, 0, 1]]), distortion
    seen_y, seen_x = (np.indices((720, 1280), np.float32) - [[[360]], [[640]]]) / 900
    x, y = seen_x, seen_y
    for _ in range(8 * any(distortion)):
        square = x * x + y * y
        gain = 1 + k1 * square + k2 * square**2
        x, y = (seen_x - 2 * p1 * x * y) / gain, (seen_y - p1 * (square + 2 * y * y)) / gain
    wall = (1 / (1 + 0.5 * x)).astype(np.float32)
    entries = [info(0, wall.shape, lens, distortion), image(0, wall)]
    written = Bag(bag(tmp_path / "bag.mcap", entries))
    pictures = Pictures(written, Topics(DEPTH, DEPTH_INFO), IntakeSettings())
    counts = pictures.counts(entries[1], stored := pictures.lens())
    cloud = deproject(counts / 1000, stored.intrinsics)[counts.ravel() > 0]
    assert counts.shape == (360, 640)
    assert len(cloud) > (0.8 if any(distortion) else 0.9999) * counts.size
    assert np.abs(cloud @ (0.5, 0, 1) - 1).max() < 0.0015


def test_what_cannot_be_imported_is_refused_before_anything_is_written(
    truth, tmp_path, monkeypatch
):
    good = stream(truth.joints[:30])
    camera = [one for one in good if one.kind != JOINTS]
    states = [one for one in good if one.kind == JOINTS]
    empty = {"height": 0, "width": 0, "fields": [], "point_step": 0, "row_step": 0}
    empty |= {"is_bigendian": False, "is_dense": False, "data": np.zeros(0, np.uint8)}
    stray = state("/joint_states", -5, truth.joints[3])._replace(time=good[9].time)
    first, out = bag(tmp_path / "good.mcap", good), tmp_path / "out"
    for index, (entries, cause) in enumerate(
        [
            ([*states, entry("/cam/points", CLOUD, 0, **empty)], "holds clouds"),
            (stream(truth.joints[:60], rate=6), "6.0 usable frames a second"),
            (stream(np.degrees(truth.joints[:30])), "no usable joint state.*radians"),
            ([*camera, state("/joint_states", 50, truth.joints[0])], "one clock"),
            ([*good, state("/joint_command", 50, truth.joints[0])], "--from-motion"),
            ([*good, stray], "go back by 5"),
        ]
    ):
        with pytest.raises(InputError, match=cause):
            invoke(first, bag(tmp_path / f"{index}.mcap", entries), "--out", out)
    for arguments, cause in [
        ([first, "--out", out], "given twice"),
        (["--out", tmp_path], "not an empty folder"),
        (["--out", out, "--max-gap", 0], "max_gap"),
        (["--out", out, "--depth-scale", 1], "no usable depth image.*units"),
        (["--out", out, "--commands-topic", "/nope"], "no joint commands on /nope"),
    ]:
        with pytest.raises(InputError, match=cause):
            invoke(first, *arguments)
    monkeypatch.setattr(episodes, "MAX_BYTES", 2 * 24 * 32 * 3)
    assert "record shorter episodes" in invoke(first, "--out", out).stdout
    monkeypatch.setattr(survey, "MAX_STATES", 29)
    with pytest.raises(InputError, match="more than 29 messages"):
        invoke(first, "--out", out)
    assert not out.exists()


def exported(folder, entries, *options):
    """The result of `export-lerobot`, and its rows."""
    source, out = bag(folder / "bag.mcap", entries), folder / "set"
    words = [source, "--out", out, "--robot", ROBOT.name, "--instruction", "Put it in", *options]
    ran = CliRunner().invoke(
        app, ["export-lerobot", *map(str, words), "--json"], catch_exceptions=False
    )
    rows = parquet.read_table(out / "data/chunk-000/file-000.parquet").to_pydict()
    return json.loads(ran.stdout), rows


def test_a_policys_bag_keeps_its_actions_through_a_lerobot_data_set(truth, tmp_path):
    result, rows = exported(tmp_path, stream(truth.joints) + commands(truth))
    assert (result["fps"], result["episodes"]) == (10, 1)
    np.testing.assert_allclose(rows["action"][:-1], truth.targets, atol=1e-6)
    np.testing.assert_allclose(rows["observation.state"], truth.joints[::5], atol=1e-5)
    words = ["import-lerobot", TASK.name, str(tmp_path / "set"), "--out", str(tmp_path / "out")]
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    (shown,) = read_demonstrations(tmp_path / "out")
    assert len(shown.actions) >= len(truth.actions) - 2
    np.testing.assert_allclose(shown.actions, truth.actions[: len(shown.actions)], atol=0.02)
    assert shown.depth[:, 0, 5, 5].tolist() == [500 + 10 * i for i in range(len(shown.joints))]


def test_a_bags_export_keeps_its_rate_colour_and_lens_and_fills_in_a_lost_frame(truth, tmp_path):
    def colour(seconds):
        pixels = np.full((18, 26, 3), (round(400 * seconds), 100, 30), np.uint8)
        layout = {"height": 18, "width": 26, "step": 78, "is_bigendian": 0, "encoding": "rgb8"}
        return entry("/cam/colour", IMAGE, seconds, data=pixels.ravel(), **layout)

    entries = stream(truth.joints[:26])[:-1]
    del entries[26 + 6]
    entries += [info(0, distortion=(0.01, 0, 0, 0, 0)), *map(colour, np.arange(16) / 30)]
    result, rows = exported(tmp_path, entries, "--image-topic", "/cam/colour", "--fps", 30)
    assert result["sources"][0]["notes"] == ["repeated 1 frames in place of lost ones"]
    assert (result["frames"], result["sources"][0]["actions_from"]) == (16, "motion")
    times = np.array([0, 1, 2, 3, 4, 5, 5, *range(7, 16)]) / 30
    walls = [Image.open(io.BytesIO(cell["bytes"])) for cell in rows["observation.images.depth"]]
    assert [wall.getpixel((0, 0)) for wall in walls] == (500 + np.rint(100 * times)).tolist()
    np.testing.assert_allclose(np.ravel(rows["camera.stamp"]), times, atol=1e-5)
    np.testing.assert_allclose(rows["action"][2], rows["observation.state"][3], atol=1e-5)
    np.testing.assert_allclose(rows["camera.distortion"][0], [0.01, *[0] * 7])
    with av.open(tmp_path / "set/videos/observation.images.colour/chunk-000/file-000.mp4") as file:
        seen = [frame.to_ndarray(format="rgb24")[9, 13] for frame in file.decode(video=0)]
    np.testing.assert_allclose(seen, [(400 * time, 100, 30) for time in times], atol=5)
    result, _ = exported(tmp_path / "plain", entries, "--image-topic", "/cam/colour", "--no-colour")
    assert "observation.images.colour" not in result["features"]
