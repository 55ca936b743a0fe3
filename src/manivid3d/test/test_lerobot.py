"""LeRobot's data sets, in and out. LeRobot 0.7.1 wrote the sample: benchmarks/lerobot_peer.py."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet
from typer.testing import CliRunner

from manivid3d.cli import app, exchange
from manivid3d.lerobot import tables, writer
from manivid3d.lerobot.info import Feature
from manivid3d.lerobot.units import Units, UnitSettings
from manivid3d_core.errors import InputError, MissingDependencyError
from manivid3d_description.model import Arm, Drive, Grip, Joint, Link, Robot
from manivid3d_motion.actions import ToolControl
from manivid3d_sim.demonstrations import (
    Demonstration,
    Source,
    episode_path,
    read_demonstrations,
    shared_source,
)
from manivid3d_sim.task import find_task

SAMPLE = Path(__file__).parent / "lerobot_sample"
TASK = find_task("cube-lift")
ROBOT = TASK.robot_model
CONTROL = ToolControl(ROBOT, TASK.control)
DATA = "data/chunk-000/file-000.parquet"
VIDEO = "observation.images.front_depth"
CLIP = f"videos/{VIDEO}/chunk-000/file-000.mp4"
LENS = {"width": 48, "height": 32, "fx": 40, "fy": 41, "cx": 23.5, "cy": 15.5}
OPTIONS = {
    "--depth": VIDEO,
    "--camera-info": "camera.json",
    "--joints": "joint1,joint2,joint3,joint4,joint5,joint6,gripper",
    "--joint-units": "degrees",
    "--gripper": "0,100",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SAMPLE, "theirs")
    Path("camera.json").write_text(json.dumps(LENS))


def run(*words):
    ran = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    return json.loads(ran.stdout)


def imported(*flags, **changes):
    options = OPTIONS | {f"--{name.replace('_', '-')}": value for name, value in changes.items()}
    words = [f"{name}={value}" for name, value in options.items() if value]
    return run("import-lerobot", TASK.name, "theirs", "--out", "out", *words, *flags)


def edit_info(change, root="theirs"):
    info = json.loads((path := Path(root, "meta/info.json")).read_text())
    change(info)
    path.write_text(json.dumps(info))


def edit_column(key, change):
    table = parquet.read_table(path := Path("theirs", DATA))
    values = pa.array(change(np.array(table[key].to_pylist())).tolist())
    parquet.write_table(table.set_column(table.schema.get_field_index(key), key, values), path)


def walls(episode):
    """What the sample shows at 10 Hz, in millimetres."""
    wall = 500 + 300 * episode + 30 * np.arange(7)[:, None, None] + np.tile(np.arange(48), (32, 1))
    wall[:, :2, :2] = 0
    return wall


@pytest.mark.parametrize(
    ("key", "error"), [(VIDEO, 1), ("observation.images.side_depth", 0), ("observation.depth", 0)]
)
def test_what_lerobot_wrote_gives_its_depth_joints_and_actions(key, error):
    result = imported(depth=key)
    assert (result["episodes"], result["left_out"], result["actions_from"]) == (2, 0, "commands")
    for episode, shown in enumerate(read_demonstrations(Path("out"))):
        np.testing.assert_allclose(shown.depth[:, 0], walls(episode), atol=error)
        assert not shown.depth[:, 0, :2, :2].any()
        assert shown.intrinsics.tolist() == [[40, 0, 23.5], [0, 41, 15.5], [0, 0, 1]]
        np.testing.assert_allclose(shown.joints[:, 0], np.radians(0.9) * np.arange(7), atol=1e-6)
        np.testing.assert_allclose(shown.joints[:, 6], 0.036 * (1 - 0.12 * np.arange(7)), atol=1e-6)
        turned = CONTROL.targets(shown.joints[:-1], shown.actions)[:, 0] - shown.joints[:-1, 0]
        assert (turned[:4] > np.radians(0.85)).all() and (turned < np.radians(2.5)).all()


def test_a_camera_whose_counts_are_not_millimetres():
    Path("camera.json").write_text(json.dumps(LENS | {"depth_scale": 0.0005}))
    assert imported()["depth_scale"] == 0.0005
    shown = next(read_demonstrations(Path("out")))
    np.testing.assert_allclose(shown.depth[:, 0], walls(0) / 2, atol=1)
    shutil.rmtree("out")
    assert imported(depth="observation.images.side_depth")["depth_scale"] == 1  # It is in metres.


def test_depth_in_the_wrong_unit_is_left_out():
    result = imported(depth="observation.depth", depth_scale=0.01)
    assert (result["episodes"], Path("out").exists()) == (0, False)
    assert "are its units right?" in result["details"][0]["left_out"]


def test_an_episode_with_a_gap_in_its_readings_is_left_out():
    edit_column("observation.state", lambda rows: np.vstack([rows[:-1], rows[-1] * np.nan]))
    edit_info(lambda info: info.update(total_episodes=5))
    result = imported()
    assert (result["episodes"], result["missing"]) == (1, 3)
    assert "NaN" in result["details"][1]["left_out"]


def only_colour(info):
    info["features"] = {key: one for key, one in info["features"].items() if "depth" not in key}
    info["features"]["observation.images.top"] = {"dtype": "video", "shape": [480, 640, 3]}


def feature(key, **changes):
    return lambda: edit_info(lambda info: info["features"][key].update(changes))


def stated(**changes):
    return lambda: edit_info(lambda info: info.update(changes))


REFUSED = [
    ("has no depth, only observation.images.top", lambda: edit_info(only_colour), {"depth": ""}),
    ("several depth cameras", None, {"depth": ""}),
    ("did you mean 'video'", feature(VIDEO, dtype="Video"), {}),
    ("coloured picture", feature(VIDEO, shape=[32, 48, 3]), {}),
    ("does not say how it encodes depth", feature(VIDEO, info={"is_depth_map": True}), {}),
    ("depth_unit must be", feature(VIDEO, info={"depth_unit": ["cm"]}), {}),
    ("limit is 16,777,216", feature(VIDEO, shape=[9000, 9000, 1]), {}),
    ("give them as --camera-info", None, {"camera_info": ""}),
    ("run from -90 to 100; give --joint-units", None, {"joint_units": ""}),
    ("joint1 runs from 0 to 5.4", None, {"joint_units": "radians"}),
    ("--calibration file, or --gripper", None, {"gripper": ""}),
    ("check --gripper SHUT,OPEN", None, {"gripper": "0,1"}),
    ("as --calibration", None, {"joint_units": "normalised"}),
    ("as if they were radians", lambda: edit_column("observation.state", np.radians), {}),
    ("holds joint1.pos, .* and airbot-play has joint1", None, {"joints": ""}),
    ("does not name the joints", feature("action", names=list("xyzabcg")), {}),
    ("does not follow", lambda: edit_column("action", lambda rows: rows - rows[0]), {}),
    (
        "does not follow",
        lambda: edit_column("action", lambda a: np.c_[a[:, :6], 100 - a[:, 6]]),
        {},
    ),
    ("convert_dataset_v21_to_v30", stated(codebase_version="v2.1"), {}),
    ("lower control.rate", stated(fps=5), {}),
    ("names no file in the data set", stated(video_path="../{video_key}.mp4"), {}),
    ("names no file in the data set", stated(video_path="{file_index.real}"), {}),
    ("was its download finished", lambda: Path("theirs", CLIP).write_text("version 1"), {}),
    ("was its recording finished", lambda: Path("theirs", DATA).write_text("PAR1"), {}),
    ("has no frame at", lambda: edit_column("timestamp", lambda t: t + np.arange(38) // 19), {}),
    ("download a hub's data set first", lambda: shutil.rmtree("theirs"), {}),
]


@pytest.mark.parametrize(("words", "spoil", "options"), REFUSED, ids=[row[0] for row in REFUSED])
def test_what_cannot_be_trusted_is_refused_and_leaves_nothing(words, spoil, options):
    if spoil:
        spoil()
    with pytest.raises(InputError, match=words):
        imported(**options)
    assert not Path("out").exists()


def test_joints_by_column_and_actions_from_the_motion():
    feature("observation.state", names=None)()
    edit_column("action", lambda rows: 0 * rows)
    assert imported("--from-motion", joints="0,1,2,3,4,5,6")["episodes"] == 2
    assert (next(read_demonstrations(Path("out"))).actions[:4, 1] > 0.1).all()


def test_too_many_frames_are_refused(monkeypatch):
    monkeypatch.setattr(tables, "MAX_FRAMES", 37)
    with pytest.raises(InputError, match="over 37 frames"):
        imported()


@pytest.mark.parametrize("names", [["a", "b"], {"motors": ["a", "b"]}, {"b": 1, "a": 0}])
def test_each_way_to_name_columns(names):
    assert Feature(dtype="float32", shape=(2,), names=names).columns == ["a", "b"]


@pytest.fixture
def shown():
    """Two episodes with cameras of different sizes, whose arm reaches each target."""
    episodes, rng = [], np.random.default_rng(0)
    for number, (height, width) in enumerate([(24, 40), (30, 32)]):
        actions = np.float32([[0.3, -0.4, -0.5, 0.2, 1 - 0.2 * i] for i in range(4 + number)])
        joints = [CONTROL.solve(np.array([0.3, 0, 0.16, 0, 1]))]
        for action in actions:
            joints.append(CONTROL.targets(joints[-1], action))
        depth = rng.integers(600, 605, (len(joints), 2, height, width), np.uint16)
        lens = np.array([[30.0 + number, 0, width / 2], [0, 30, height / 2], [0, 0, 1]])
        source = Source.parse(shared_source(TASK, TASK.control) | {"episode": number, "seed": 0})
        poses, rewards = np.tile(np.eye(4), (len(joints), 2, 1, 1)), actions[:, 4].copy()
        episodes.append(
            Demonstration(source, depth, lens, poses, np.array(joints), actions, rewards)
        )
        episodes[-1].write(episode_path(Path("shown"), number))
    return episodes


@pytest.mark.parametrize("units", [(), ("--joint-units=degrees", "--gripper=0,100")])
def test_an_export_comes_back_with_no_options(shown, units, monkeypatch):
    monkeypatch.setattr(writer, "_FILE_MIB", 0)  # so that each episode begins a file
    monkeypatch.setattr(writer, "_GROUP_BYTES", 2000)
    run("export-lerobot", "shown", "--out", "ours", "--with-reference", *units)
    assert len(list(Path("ours").glob("data/*/*"))) == 2
    run("import-lerobot", TASK.name, "ours", "--out", "back")
    for before, after in zip(shown, read_demonstrations(Path("back")), strict=True):
        np.testing.assert_array_equal(after.depth, before.depth[:, :1])
        np.testing.assert_array_equal(after.intrinsics, before.intrinsics)
        np.testing.assert_allclose(after.joints, before.joints, atol=1e-6)
        np.testing.assert_allclose(after.actions, before.actions, atol=2e-3)


def test_an_export_has_the_layout_that_lerobot_writes(shown):
    run("export-lerobot", "shown", "--out", "ours", "--instruction", "Lift it")
    ours, theirs = (
        json.loads(Path(root, "meta/info.json").read_text()) for root in ("ours", SAMPLE)
    )
    assert set(ours) == set(theirs)
    assert ours["features"]["action"]["names"] == [f"{name}.pos" for name in ROBOT.joint_names]
    for name in ("meta/tasks.parquet", "meta/episodes/chunk-000/file-000.parquet", DATA):
        own, sample = (parquet.read_schema(Path(root, name)) for root in ("ours", SAMPLE))
        common = [key for key in sample.names if "depth" not in key and key != "task"]
        assert [own.field(key).type for key in common if "stats/" not in key] == [
            sample.field(key).type for key in common if "stats/" not in key
        ]
        assert set(common) <= set(own.names)
    rows = parquet.read_table(Path("ours", DATA)).to_pydict()
    assert (rows["index"], rows["frame_index"]) == ([*range(11)], [*range(5), *range(6)])
    np.testing.assert_array_equal(rows["gym_action"][:4], shown[0].actions)
    np.testing.assert_array_equal(rows["next.reward"][:4], shown[0].rewards)
    depth = np.array([Image.open(io.BytesIO(c["bytes"])) for c in rows["observation.images.depth"]])
    stats = json.loads(Path("ours/meta/stats.json").read_text())["observation.images.depth"]
    expected = {"mean": depth.mean(), "std": depth.std(), "max": 604, "q50": np.median(depth)}
    assert {name: stats[name][0][0][0] for name in expected} == pytest.approx(expected)
    assert not any(b"pytest" in file.read_bytes() for file in Path("ours").rglob("*.*"))


def test_an_export_that_fails_leaves_nothing_and_none_overwrites(shown):
    with pytest.raises(InputError, match="not an empty folder"):
        run("export-lerobot", "shown", "--out", "theirs")
    with pytest.raises(InputError, match="not of ur5e-2f85"):
        run("export-lerobot", "shown", "--out", "ours", "--robot", "ur5e-2f85")
    slower = shown[1].source.updated({"control.step": 0.01})
    Demonstration(**vars(shown[1]) | {"source": slower}).write(episode_path(Path("shown"), 1))
    with pytest.raises(InputError, match="differ in gym_action"):
        run("export-lerobot", "shown", "--out", "ours")
    assert not Path("ours").exists()


def test_other_commands_point_to_the_importer():
    with pytest.raises(InputError, match="import-lerobot"):
        read_demonstrations(Path("theirs"))
    with pytest.raises(InputError, match="import-lerobot"):
        run("import-demos", TASK.name, "theirs", "--out", "out")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(exchange, "find_spec", lambda name: name == "av")
    with pytest.raises(MissingDependencyError, match=r"pyarrow; .* manivid3d\[lerobot\]"):
        imported()
    with pytest.raises(MissingDependencyError, match=r"manivid3d\[onnx\]"):
        run("export", "pick", "--out", "pick.onnx")


@pytest.mark.parametrize(
    ("units", "values"),
    [("degrees", [512 * 360 / 4095, 512 * 360 / 4095, 25]), ("normalised", [40, -50, 25])],
)
def test_a_calibration_turns_lerobots_values_into_radians(units, values):
    """Each joint is 512 steps, an eighth of a turn, from its zero. The second is reversed."""
    ranges = {"pan": (720, 3280), "lift": (1000, 3048), "gripper": (2000, 4048)}
    links, entries = [Link("base")], {}
    for name, (low, high) in ranges.items():
        drive = Drive(-1.5, 1.5, 4.0, 2.0, 10.0, 0.5, 0.03)
        links.append(Link(name, Joint(name, "revolute", links[-1].name, drive=drive)))
        entries[name] = {"id": len(links), "drive_mode": int(name == "lift"), "homing_offset": 9}
        entries[name] |= {"range_min": low, "range_max": high}
    arm = Arm("lift", (Grip("gripper", -0.2, 1.0),), ("gripper",), ((0, 0, 0), (1, 1, 1)))
    Path("arm.json").write_text(json.dumps(entries))
    settings = UnitSettings(joint_units=units, calibration=Path("arm.json"))
    converter, eighth = Units(Robot("arm", tuple(links), (arm,)), settings), np.pi / 4
    positions = np.array([eighth, -eighth, eighth - 0.2])
    np.testing.assert_allclose(converter.to_robot(np.array(values)), positions)
    np.testing.assert_allclose(converter.to_values(positions), values)
