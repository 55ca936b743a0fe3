"""Bags that others wrote, and bags that are cut short or damaged. Nothing here needs ROS."""

import json
import subprocess
import sys

import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from typer.testing import CliRunner

from manivid3d.cli import app
from manivid3d_core.errors import InputError
from manivid3d_perception.bags.bag import IMAGE, INFO, JOINTS, Bag, BagWriter, Entry
from manivid3d_perception.bags.topics import Topics, find_topics
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.task import find_task

STORE = get_typestore(Stores.ROS2_JAZZY)
FRAMES = 9


def entry(topic, kind, seconds, **fields):
    stamp = STORE.types["builtin_interfaces/msg/Time"](int(seconds), round(seconds % 1 * 1e9))
    message = STORE.types[kind](header=STORE.types["std_msgs/msg/Header"](stamp, ""), **fields)
    return Entry(topic, kind, round(seconds * 1e9), bytes(STORE.serialize_cdr(message, kind)))


@pytest.fixture(scope="module")
def sim():
    made = BatchSim(find_task("cube-lift"), 1, "reference")
    made.reset([0], [np.random.default_rng(0)])
    return made


@pytest.fixture(scope="module")
def entries(sim):
    """A camera at 30 Hz whose fifth frame is garbage, and joints under another's names."""
    info = {"d": np.zeros(5), "k": sim.intrinsics(0).ravel(), "r": np.zeros(9), "p": np.zeros(12)}
    info |= {"distortion_model": "plumb_bob", "binning_x": 0, "binning_y": 0}
    info["roi"] = STORE.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
    size, none = {"height": 240, "width": 240}, np.zeros(0)
    layout = {"encoding": "16UC1", "is_bigendian": 0, "step": 480, **size}
    state = {"name": sim.robot.joint_names[::-1], "position": sim.state.joints[0, ::-1].copy()}
    made = []
    for index in range(FRAMES):
        at = 100 + index / 30
        depth = np.random.default_rng(0).uniform(0, 2, (240, 240)) if index == 4 else sim.capture(0)
        data = np.rint(np.minimum(depth, 60) * 1000).astype("<u2").view("u1").ravel()
        made += [
            entry("/cam/depth/image_raw", IMAGE, at, data=data, **layout),
            entry("/cam/color/image_raw", IMAGE, at, data=data[:0], **layout),
            entry("/cam/depth/camera_info", INFO, at + 0.001, **info, **size),
            entry("/robot/joint_states", JOINTS, at + 0.002, velocity=none, effort=none, **state),
        ]
    return made


def theirs(path, entries, storage):
    with Writer(path, version=9, storage_plugin=storage) as writer:
        kinds = {one.topic: one.kind for one in entries}
        topics = {t: writer.add_connection(t, kind, typestore=STORE) for t, kind in kinds.items()}
        for one in entries:
            writer.write(topics[one.topic], one.time, one.data)
    return path


def ours(path, entries):
    """The file's size after each message was flushed."""
    writer, sizes = BagWriter(path, {}), []
    for one in entries:
        writer.write(one)
        writer.flush()
        sizes.append(path.stat().st_size)
    writer.close()
    return sizes


def test_anyones_bag_replays_without_ros(sim, entries, tmp_path):
    folder = theirs(tmp_path / "bag", entries, StoragePlugin.SQLITE3)
    code = "import sys; sys.modules.update(rclpy=None, sensor_msgs=None, manivid3d_msgs=None)\n"
    code += "from manivid3d.cli import main; main()"
    arguments = ["replay", folder, "--json", "--out", tmp_path / "steps.json"]
    result = json.loads(subprocess.check_output([sys.executable, "-c", code, *arguments]))
    assert [result[key] for key in ("frames", "aligned", "commands", "same")] == [9, 8, 3, None]
    assert ["garbage" in cause for cause in result["dropped"]] == [True]
    steps = json.loads((tmp_path / "steps.json").read_text())["steps"]
    assert np.allclose(steps[-1]["base_from_camera"], sim.base_from_camera[0, 0], atol=0.01)


def test_a_killed_ros2_bag_record_leaves_a_folder_that_still_reads(entries, tmp_path):
    folder = theirs(tmp_path / "bag", entries, StoragePlugin.MCAP)
    assert list(Bag(folder).entries()) == entries
    (folder / "metadata.yaml").unlink()
    file = next(folder.glob("*.mcap"))
    file.write_bytes(file.read_bytes()[:-200])
    assert (list(Bag(folder).entries()), Bag(folder).cut_short) == (entries, True)


def test_a_file_cut_anywhere_gives_all_that_was_flushed(entries, tmp_path):
    sizes = ours(tmp_path / "whole.mcap", entries[:8])
    data, cut = (tmp_path / "whole.mcap").read_bytes(), tmp_path / "cut.mcap"
    for size in [
        8,
        *sizes[::3],
        len(data) - 1,
        *np.random.default_rng(0).integers(8, len(data), 12),
    ]:
        cut.write_bytes(data[:size])
        read = list((bag := Bag(cut)).entries())
        assert bag.cut_short
        assert read == entries[: len(read)]
        assert len(read) >= sum(flushed <= size for flushed in sizes)


def test_what_is_no_usable_bag_is_refused_by_its_cause(entries, tmp_path):
    ours(good := tmp_path / "good.mcap", entries)
    data = bytearray(good.read_bytes())
    data[20_000:20_004] = b"oops"
    (tmp_path / "damaged.mcap").write_bytes(data)
    data[9:12] = b"\xff" * 3  # the first record now claims to run past the end
    (tmp_path / "long.mcap").write_bytes(data)
    (tmp_path / "empty.mcap").touch()
    (tmp_path / "text.db3").write_text("hello")
    ours(tmp_path / "jointless.mcap", [one for one in entries if one.kind != JOINTS])
    later = BagWriter(tmp_path / "later.mcap", {})
    later.note({"version": 99})
    later.close()
    for arguments, cause in [
        (["damaged.mcap"], "damaged by byte"),
        (["long.mcap"], "damaged by byte"),
        (["empty.mcap"], "not a ROS 2 bag"),
        (["absent.mcap"], "No such file"),
        (["text.db3"], "cannot read"),
        (["later.mcap"], "a later release"),
        (["jointless.mcap"], "has no joint states"),
        (["good.mcap", "--frames-topic", "/nope"], "name one of /cam/color/image_raw, /cam/depth"),
        (
            ["good.mcap", "--frames-topic", "/cam/color/image_raw"],
            "none of the 9 frames.*truncated",
        ),
        (["good.mcap", "--out", str(good)], "must be a .json"),
    ]:
        command = ["replay", str(tmp_path / arguments[0]), *arguments[1:]]
        with pytest.raises(InputError, match=cause):
            CliRunner().invoke(app, command, catch_exceptions=False)
    with pytest.raises(InputError, match="File exists"):
        BagWriter(good, {})


def test_two_cameras_need_a_choice(entries, tmp_path):
    second = entries[0]._replace(topic="/wrist/depth/image_raw")
    ours(tmp_path / "two.mcap", [*entries[:4], second])
    bag = Bag(tmp_path / "two.mcap")
    with pytest.raises(InputError, match=r"several topics.*--frames-topic"):
        find_topics(bag, Topics())
    assert find_topics(bag, Topics("cam/depth/image_raw")).info == "/cam/depth/camera_info"
