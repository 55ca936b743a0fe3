"""Bags as people record them: compressed depth, and joint states that are split, slow or disputed.

Nothing here needs ROS.
"""

import io
import json

import numpy as np
import pytest
import yaml
from PIL import Image
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from typer.testing import CliRunner

from manivid3d.cli import app
from manivid3d_core.errors import InputError
from manivid3d_perception.bags.bag import CLOUD, COMPRESSED, INFO, JOINTS, Bag, Entry
from manivid3d_perception.bags.stills import read_stills
from manivid3d_perception.bags.topics import Topics, find_topics
from manivid3d_perception.readers import read_cloud
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.task import find_task

STORE = get_typestore(Stores.ROS2_JAZZY)
EPOCH = 1_800_000_000
DEPTH, DEPTH_INFO = "/camera/depth/image_raw/compressedDepth", "/camera/depth/camera_info"
XARM_JOINTS = [f"joint{number}" for number in range(1, 8)]
LENS = np.array([[30, 0, 15.5], [0, 30, 11.5], [0, 0, 1]])


def entry(topic, kind, seconds, frame="", late=0.0, **fields):
    nanoseconds = EPOCH * 10**9 + round(seconds * 1e9)
    stamp = STORE.types["builtin_interfaces/msg/Time"](*divmod(nanoseconds, 10**9))
    message = STORE.types[kind](header=STORE.types["std_msgs/msg/Header"](stamp, frame), **fields)
    data = bytes(STORE.serialize_cdr(message, kind))
    return Entry(topic, kind, nanoseconds + round(late * 1e9), data)


def state(seconds, names, positions, topic="/joint_states", late=0.0, frame=""):
    fields = {"name": list(names), "position": np.array(positions, float)}
    none = np.zeros(0)
    return entry(topic, JOINTS, seconds, frame, late, velocity=none, effort=none, **fields)


def depth(seconds, png, frame=""):
    data = np.frombuffer(bytes(12) + png, np.uint8)
    return entry(
        DEPTH, COMPRESSED, seconds, frame, 0.03, format="16UC1; compressedDepth", data=data
    )


def png(metres):
    counts = np.rint(np.minimum(metres, 60) * 1000).astype(np.uint16)
    Image.fromarray(counts).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def info(seconds, width, height, k, p=(0,) * 12, frame=""):
    fields = {"d": np.zeros(5), "k": np.ravel(k), "r": np.zeros(9), "p": np.array(p, float)}
    fields |= {"distortion_model": "plumb_bob", "binning_x": 0, "binning_y": 0}
    fields["roi"] = STORE.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
    return entry(DEPTH_INFO, INFO, seconds, frame, 0.04, width=width, height=height, **fields)


def write(path, entries, storage=StoragePlugin.MCAP):
    with Writer(path, version=9, storage_plugin=storage) as writer:
        kinds = {one.topic: one.kind for one in entries}
        topics = {t: writer.add_connection(t, kind, typestore=STORE) for t, kind in kinds.items()}
        for one in sorted(entries, key=lambda one: one.time):
            writer.write(topics[one.topic], one.time, one.data)
    return path


def xarm_entries(folder):
    """The real frames, 4 s apart, each with two pairs of joint states just around it."""
    lens = yaml.safe_load((folder / "camera_info.yaml").read_text())
    postures = json.loads((folder / "reference.json").read_text())["joints"]
    frame, made = lens["frame_id"], []
    for index, (name, joints) in enumerate(postures.items()):
        at = 4.0 * index
        made.append(depth(at, (folder / name).read_bytes(), frame))
        made.append(info(at, lens["width"], lens["height"], lens["k"], lens["p"], frame))
        for offset in (-0.03, 0.04):
            made.append(state(at + offset, XARM_JOINTS[:4], joints[:4]))
            made.append(state(at + offset + 0.005, XARM_JOINTS[:3:-1], joints[:3:-1]))
    return made


@pytest.mark.parametrize("storage", list(StoragePlugin))
def test_a_bag_of_the_real_frames_gives_the_files_clouds_and_joints(
    reference_data, tmp_path, storage
):
    folder = reference_data / "depth" / "xarm"
    stills = read_stills(write(tmp_path / "bag", xarm_entries(folder), storage), XARM_JOINTS, 10)
    postures = json.loads((folder / "reference.json").read_text())["joints"]
    assert [still.stamp - EPOCH for still in stills] == [0, 4, 8]
    for still, (name, joints) in zip(stills, postures.items(), strict=True):
        assert list(still.joints.items()) == list(zip(XARM_JOINTS, joints, strict=True))
        assert (still.frame_id, still.camera.width) == ("camera_color_optical_frame", 1280)
        cloud = read_cloud(folder / name, folder / "camera_info.yaml")
        np.testing.assert_array_equal(still.cloud, cloud)


def test_calibrate_finds_the_camera_from_that_bag(aligning, xarm, tmp_path):
    models, folder, reference = xarm
    robot = "--robot", models / "xarm7_nohand.xml"
    status, bagged = aligning("calibrate", write(tmp_path / "bag", xarm_entries(folder)), *robot)
    assert (status, [frame["used"] for frame in bagged["frames"]]) == (0, [True] * 3)
    assert bagged["command"].endswith("camera_color_optical_frame")
    assert bagged["base_from_camera"] == pytest.approx(
        np.array(reference["base_from_camera"]), abs=0.04
    )
    assert aligning("calibrate", tmp_path / "bag", *robot, joints=[[0] * 7])[0] == 2


@pytest.mark.parametrize("offsets", [(0.0,), (-0.02, 0.05), (0.05,), (-0.25, -0.15, -0.05, 0.05)])
def test_that_bag_with_a_second_publisher_is_refused(reference_data, tmp_path, offsets):
    zeros = [state(at + by, XARM_JOINTS, [0] * 7) for at in (0, 4, 8) for by in offsets]
    bag = write(tmp_path / "bag", xarm_entries(reference_data / "depth" / "xarm") + zeros)
    with pytest.raises(InputError, match="joint_state_publisher"):
        read_stills(bag, XARM_JOINTS, 10)


def tour(times, angles):
    """A wall that recedes 1 mm a frame, at 10 Hz, and a joint that passes through those angles."""
    made = [info(0, 32, 24, LENS)]
    for index in range(round(times[-1] * 10)):
        made.append(depth(index / 10 + 0.01, png(np.full((24, 32), 1 + index / 1000))))
    for at in np.arange(0, times[-1], 0.02):
        made.append(state(at, ["a", "b"], [np.interp(at, times, angles), 0.5]))
    return made


def test_stills_are_without_the_offsets_that_a_driver_applied(tmp_path):
    entries = [one for one in tour([0, 2], [0, 0]) if one.kind != JOINTS]
    for at in np.arange(-0.1, 2.1, 0.02):
        entries.append(state(at, ["b", "a"], [0.4, 1.125], frame="offsets=-0.1,0.125"))
    (still,) = read_stills(write(tmp_path / "bag", entries), ["a", "b"], 1)
    assert (still.joints, still.applied) == ({"a": 1, "b": 0.5}, {"a": 0.125, "b": -0.1})


def test_stills_are_of_distinct_postures_in_which_the_arm_stood(tmp_path):
    times, angles = [0, 4, 5, 6, 7, 8, 9, 10, 11], [0, 0, 1, 1, 0.4, 0.4, -1, -1, -2]
    entries = tour(times, angles)
    bag = write(tmp_path / "bag", entries)
    stills = read_stills(bag, ["a", "b"], 4)
    assert [still.joints["a"] for still in stills] == [0, 1, 0.4, -1]
    for still in stills:
        assert still.cloud[0, 2] == pytest.approx(1 + (still.stamp - EPOCH) / 100, abs=2e-4)
    assert [still.joints["a"] for still in read_stills(bag, ["a"], 2)] == [1, -1]
    assert [still.speed for still in read_stills(bag, ["a"], 8)] == [0] * 8
    # Another frame of that posture takes the place of one that is damaged.
    at = stills[1].stamp - EPOCH
    broken = depth(round(at, 3), b"x" * 99)
    entries = [broken if (one.topic, one.time) == (DEPTH, broken.time) else one for one in entries]
    again = read_stills(write(tmp_path / "damaged", entries), ["a"], 4)
    assert [still.joints["a"] for still in again] == [0, 1, 0.4, -1]
    assert again[1].stamp != stills[1].stamp


def test_an_arm_that_never_stops_still_gives_frames_and_so_do_clouds(tmp_path):
    entries = tour([0, 3], [0, 1.5])
    angles = [one.joints["a"] for one in read_stills(write(tmp_path / "bag", entries), ["a"], 4)]
    assert (len(angles), np.diff(angles).min() > 0.1, np.ptp(angles) > 1) == (4, True, True)
    points = np.c_[np.zeros((99, 1)), np.linspace(0, 0.1, 99), np.ones(99)].astype("<f4")
    field = STORE.types["sensor_msgs/msg/PointField"]
    layout = {"fields": [field(name, 4 * i, 7, 1) for i, name in enumerate("xyz")], "width": 99}
    layout |= {
        "height": 1,
        "is_bigendian": False,
        "point_step": 12,
        "row_step": 0,
        "is_dense": True,
    }
    cloud = entry("/points", CLOUD, 1.0, "eye", data=points.view("u1").ravel(), **layout)
    states = [one for one in entries if one.kind == JOINTS]
    (still,) = read_stills(write(tmp_path / "clouds", [cloud, *states]), ["a"], 4)
    assert (still.camera, still.frame_id, still.joints) == (None, "eye", {"a": 0.5})
    np.testing.assert_array_equal(still.cloud, points)


def test_a_bag_without_usable_stills_is_refused_by_its_cause(tmp_path):
    entries = tour([0, 4], [0, 0])
    camera = [one for one in entries if one.kind != JOINTS]
    ahead = [state(2 + i / 50, "a", [0], late=-2) for i in range(200)]
    for index, (messages, names, options, cause) in enumerate(
        [
            (entries, ["a", "elbow"], {}, "no position for elbow"),
            (entries, ["a"], {"depth_scale": 1.0}, "none of the frames.*units"),
            ([*camera, state(5, "a", [0])], ["a"], {}, "nearest joint state"),
            (camera + ahead, ["a"], {}, "later than the frames.*one clock"),
        ]
    ):
        with pytest.raises(InputError, match=cause):
            read_stills(write(tmp_path / str(index), messages), names, 3, **options)


@pytest.mark.parametrize(
    ("topics", "expected"),
    [
        ({"/joint_states": "abc", "/gripper/joint_states": "g"}, ""),
        ({"/arm/joint_states": "abc", "/gripper/joint_states": "g"}, ""),
        ({"/ur/state": "abc", "/robotiq/state": "g"}, ""),
        ({"/joint_states": "ab", "/arm/joint_states": "ab", "/grip_cmd": "g"}, "/joint_states"),
        ({"/joint_states": "abf", "/checked_joint_states": "abg"}, "/checked_joint_states"),
        ({"/leader/joint_states": "ab", "/follower/joint_states": "ab"}, "/follower/joint_states"),
        ({"/left/joint_states": "ab", "/right/joint_states": "ab"}, None),
    ],
)
def test_topics_of_joint_states_are_merged_if_they_give_different_joints(
    topics, expected, tmp_path
):
    states = [state(0, names, [0] * len(names), topic) for topic, names in topics.items()]
    bag = Bag(write(tmp_path / "bag", [depth(0, b""), info(0, 32, 24, LENS), *states]))
    if expected is None:
        with pytest.raises(InputError, match=r"several topics.*--joints-topic"):
            find_topics(bag, Topics())
    else:
        assert find_topics(bag, Topics())[:3] == (DEPTH, DEPTH_INFO, expected or ",".join(topics))
    named = Topics("/camera/depth/image_raw", joints=", ".join(topics))
    assert find_topics(bag, named)[:3] == (DEPTH, DEPTH_INFO, ",".join(topics))


@pytest.fixture(scope="module")
def sim():
    made = BatchSim(find_task("cube-lift"), 1, "reference")
    made.reset([0], [np.random.default_rng(0)])
    return made


def replay(sim, folder, stamps, states):
    camera = [depth(at, png(sim.capture(0))) for at in stamps]
    bag = write(folder, [info(0, 240, 240, sim.intrinsics(0)), *camera, *states])
    arguments = ["replay", str(bag), "--json", "--out", str(out := folder / "steps.json")]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    return json.loads(out.read_text())


def test_every_frame_replays_with_an_arm_at_10_hz_and_a_gripper_at_5(sim, tmp_path):
    (*arm, gripper), joints = sim.robot.joint_names, sim.state.joints[0]
    states = [state(i / 10, [*arm, "wheel"], [*joints[:-1], np.nan]) for i in range(6)]
    states += [state(i / 5 - 0.01, [gripper], joints[-1:], "/hand/joint_states") for i in range(4)]
    result = replay(sim, tmp_path / "bag", np.arange(9) / 30, states)
    assert (result["aligned"], result["dropped"]) == (9, {})
    pose = result["steps"][-1]["base_from_camera"]
    np.testing.assert_allclose(pose, sim.base_from_camera[0, 0], atol=0.01)
    with pytest.raises(InputError, match=f"no position for {gripper}"):
        replay(sim, tmp_path / "armonly", [0.1], states[:6])


def test_a_replay_refuses_every_frame_until_the_second_publisher_has_gone(sim, tmp_path):
    names, joints = sim.robot.joint_names, sim.state.joints[0]
    states = [state(i / 50, names, joints) for i in range(150)]
    states += [state(0.105 + i / 10, names, 0 * joints) for i in range(5)]
    result = replay(sim, tmp_path / "bag", [*np.arange(15) / 30, 2.5, 2.6], states)
    assert [round(step["stamp"] - EPOCH, 1) for step in result["steps"]] == [2.5, 2.6]
    assert result["aligned"] == 2
    ((cause, count),) = result["dropped"].items()
    assert ("two publishers of joint states" in cause, count) == (True, 15)
